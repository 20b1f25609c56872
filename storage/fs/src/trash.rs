//! Hadoop's trash. What is deleted moves to `.Trash/Current` in a home, under its whole path. When
//! `Current` is one interval old it becomes a checkpoint, named for the time, and after another
//! interval the checkpoint goes. So a file is kept for between one and two intervals.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use skep_metastore::{now, split_path};
use skep_model::{Result, bail};

use crate::{FileSystem, Location, Snapshot, Transaction, is_hidden};

pub(crate) const TRASH: &str = ".Trash";
const CURRENT: &str = "Current";
const CHECKPOINT: &str = "%y%m%d%H%M%S";
/// Kept in the warehouse, so that every process that opens it agrees.
const INTERVAL: (&str, &str) = ("files", "trash-interval");
const DEFAULT_MINUTES: u32 = 24 * 60;
const EMPTIED_EVERY: Duration = Duration::from_secs(60);

/// Which of a trash's directories are to go, or to become a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Emptying {
    WhatIsDue,
    /// And `Current` becomes a checkpoint, whatever its age.
    Checkpoint,
    Everything,
}

impl Location {
    pub fn trash(user: &str) -> Self {
        Self::home(user).join(TRASH)
    }
}

impl Snapshot {
    /// In minutes. With 0, nothing goes to the trash.
    pub async fn trash_interval(&self) -> Result<u32> {
        Ok(self.record(INTERVAL.0, INTERVAL.1).await?.unwrap_or(DEFAULT_MINUTES))
    }

    async fn due_in_trash(
        &self,
        trash: &Location,
        how: Emptying,
        time: i64,
    ) -> Result<Vec<Location>> {
        let held = self.children(trash.path()).await?;
        let mut due = Vec::new();
        let expired = time - i64::from(self.trash_interval().await?) * 60_000;
        for entry in held.iter().filter(|entry| entry.file.is_none()) {
            let name = split_path(&entry.path).1;
            let made = NaiveDateTime::parse_from_str(name, CHECKPOINT);
            let is_due = match made.map(|made| made.and_utc().timestamp_millis()) {
                Ok(made) => how == Emptying::Everything || made <= expired,
                Err(_) => {
                    name == CURRENT && (how != Emptying::WhatIsDue || entry.accessed <= expired)
                }
            };
            due.extend(is_due.then(|| trash.join(name)));
        }
        Ok(due)
    }
}

impl Transaction {
    pub async fn set_trash_interval(&mut self, minutes: u32) -> Result<()> {
        self.put_record(INTERVAL.0, INTERVAL.1, &minutes).await
    }

    /// Deletes by way of a user's trash, and tells where it went. What is outside the warehouse or
    /// in that trash already goes for good, as does everything while the trash is off.
    pub async fn discard(&mut self, location: &Location, user: &str) -> Result<Option<Location>> {
        let trash = Location::trash(user);
        if location.is_outside()
            || trash.contains(location)
            || self.entry(location.path()).await?.is_none()
            || self.view().trash_interval().await? == 0
        {
            return self.delete(location).await.map(|_| None);
        }
        if location.contains(&trash) {
            bail!(Invalid, "Cannot move \"{location}\" to the trash, as it contains the trash");
        }
        let wanted = trash.join(CURRENT).join(location.path());
        let (mut target, mut time) = (wanted.clone(), now());
        // As in Hadoop, a name that is in the way gets the time after it.
        while let Some(last) = self.trail(target.path()).await?.pop()
            && (last.file.is_some() || last.path == target.path())
        {
            let depth = last.path.matches('/').count();
            let rename =
                |(n, name)| if n == depth { format!("{name}{time}") } else { String::from(name) };
            let names: Vec<_> = wanted.path().split('/').enumerate().map(rename).collect();
            target = Location::in_namespace(&names.join("/"));
            if !trash.contains(&target) {
                bail!(AlreadyExists, "the trash cannot be made, as {} is a file", last.path);
            }
            time += 1;
        }
        self.rename(location, &target).await?;
        Ok(Some(target))
    }

    /// Discards what [`Self::clear`] would delete of a directory in the namespace.
    pub async fn discard_contents(&mut self, directory: &Location, user: &str) -> Result<()> {
        if !directory.is_outside() {
            for child in self.children(directory.path()).await? {
                if !is_hidden(split_path(&child.path).1) {
                    self.discard(&Location::in_namespace(&child.path), user).await?;
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn empty_trash(
        &mut self,
        trash: &Location,
        how: Emptying,
        time: i64,
    ) -> Result<()> {
        for directory in self.view().due_in_trash(trash, how, time).await? {
            if directory.name() != CURRENT || how == Emptying::Everything {
                self.delete(&directory).await?;
                continue;
            }
            let taken = self.child_names(trash.path()).await?;
            let seconds = (time / 1000..).filter_map(|second| DateTime::from_timestamp(second, 0));
            let mut names = seconds.map(|time| time.format(CHECKPOINT).to_string());
            if let Some(name) = names.find(|name| !taken.contains(name)) {
                self.rename(&directory, &trash.join(&name)).await?;
            }
        }
        Ok(())
    }
}

impl FileSystem {
    /// Empties every trash of what is due: a server's background task.
    pub async fn empty_trash_forever(self) {
        loop {
            self.empty_trash_or_warn().await;
            tokio::time::sleep(EMPTIED_EVERY).await;
        }
    }

    pub(crate) async fn empty_trash_or_warn(&self) {
        if let Err(error) = self.empty_trash(now()).await {
            tracing::warn!(%error, "could not empty the trash");
        }
    }

    pub(crate) async fn empty_trash(&self, time: i64) -> Result<()> {
        let snapshot = self.snapshot().await?;
        let homes = snapshot.children(Location::home("").path()).await?;
        let trashes: Vec<_> = homes.iter().map(|home| format!("{}/{TRASH}", home.path)).collect();
        let trashes = snapshot.entries(&Vec::from_iter(trashes.iter().map(String::as_str))).await?;
        // One trash that cannot be emptied must not keep the others full.
        let mut result = Ok(());
        for entry in trashes {
            let trash = Location::in_namespace(&entry.path);
            if !snapshot.due_in_trash(&trash, Emptying::WhatIsDue, time).await?.is_empty() {
                let mut transaction = self.begin(&entry.owner).await?;
                match transaction.empty_trash(&trash, Emptying::WhatIsDue, time).await {
                    Ok(()) => transaction.commit().await?,
                    failed => result = failed,
                }
            }
        }
        result
    }
}
