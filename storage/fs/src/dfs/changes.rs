//! The commands that change one path at a time.

use futures::{StreamExt, stream};
use skep_model::{ErrorKind, Result, bail, error};

use super::mode::ModeChange;
use super::{Change, Existing, Item, Run, WriteOptions, missing};
use crate::{Attributes, FileStatus};

impl Run<'_> {
    pub(super) async fn mkdir(&mut self, item: &Item) -> Result<()> {
        match (&item.status, self.flags.has("-p")) {
            (Some(_), _) if !item.is_directory() => return Err(item.fault("Is not a directory")),
            (Some(_), true) => return Ok(()),
            (Some(_), false) => return Err(item.fault("File exists")),
            (None, false) => {
                if let Some(parent) = self.files.missing_parent(item).await? {
                    return Err(missing(&parent.to_string()));
                }
            }
            (None, true) => {}
        }
        self.change(item, Change::Mkdir { mode: self.properties.directory_mode }).await.map(drop)
    }

    pub(super) async fn touch_empty(&mut self, item: &Item) -> Result<()> {
        if item.status.is_some() && item.file()?.size > 0 {
            return Err(item.fault("Not a zero-length file"));
        }
        self.files.check_parent(item).await?;
        let existing = if item.status.is_some() { Existing::Replace } else { Existing::Refuse };
        let options = WriteOptions { existing, ..self.properties.write };
        self.files
            .at(&item.location)
            .write_with(&item.location, options, stream::empty().boxed())
            .await
    }

    pub(super) async fn touch(&mut self, item: &Item, time: i64) -> Result<()> {
        if item.status.is_none() {
            if self.flags.has("-c") {
                return Ok(());
            }
            self.touch_empty(item).await?;
        }
        let (modified, accessed) = (self.flags.has("-m"), self.flags.has("-a"));
        let modified_at = (modified || !accessed).then_some(time);
        let accessed = (accessed || !modified).then_some(time);
        let times = Attributes { modified: modified_at, accessed, ..<_>::default() };
        self.change(item, Change::Set(times)).await.map(drop)
    }

    pub(super) async fn remove(&mut self, item: &Item) -> Result<()> {
        let recursive = self.flags.has("-r") || self.flags.has("-R");
        if !recursive {
            item.file()?;
        }
        if item.location.parent().is_none() {
            return Err(item.fault("The root directory cannot be removed"));
        }
        let trashed = if self.flags.has("-skipTrash") || self.properties.skips_trash {
            self.change(item, Change::Delete { recursive }).await?
        } else {
            self.change(item, Change::Discard).await.map_err(|cause| match cause.kind {
                ErrorKind::Permission | ErrorKind::NotFound => cause,
                _ => error!(Invalid, "{}. Consider using -skipTrash option", cause.message),
            })?
        };
        Ok(match trashed {
            Some(to) => writeln!(self.err, "Moved: '{}' to trash at: {to}", item.location),
            None => writeln!(self.out, "Deleted {}", item.shown),
        }?)
    }

    pub(super) async fn remove_directory(&mut self, item: &Item) -> Result<()> {
        if !item.is_directory() {
            return Err(item.fault("Is not a directory"));
        }
        match self.files.children(item).await?.is_empty() {
            true => self.change(item, Change::Delete { recursive: false }).await.map(drop),
            false if self.flags.has("--ignore-fail-on-non-empty") => Ok(()),
            false => Err(item.fault("Directory is not empty")),
        }
    }

    pub(super) async fn chmod(&mut self, item: &Item, change: &ModeChange) -> Result<()> {
        let old = item.existing()?.mode;
        let mode = Some(change.apply(old, item.is_directory())).filter(|&mode| mode != old);
        self.set(item, "permissions", Attributes { mode, ..<_>::default() }).await
    }

    pub(super) async fn chown(&mut self, item: &Item, new: &Attributes) -> Result<()> {
        let old = item.existing()?;
        let owner = new.owner.clone().filter(|owner| *owner != old.owner);
        let group = new.group.clone().filter(|group| *group != old.group);
        self.set(item, "ownership", Attributes { owner, group, ..<_>::default() }).await
    }

    async fn set(&mut self, item: &Item, what: &str, new: Attributes) -> Result<()> {
        if new != Attributes::default() {
            let changed = self.change(item, Change::Set(new)).await;
            changed.map_err(|e| e.context(format!("changing {what} of '{}'", item.shown)))?;
        }
        Ok(())
    }

    pub(super) async fn replicate(&mut self, item: &Item, copies: u16) -> Result<()> {
        if !item.is_directory() {
            let new = Attributes { replication: Some(copies), ..<_>::default() };
            self.change(item, Change::Set(new)).await?;
            writeln!(self.out, "Replication {copies} set: {}", item.shown)?;
            if self.flags.has("-w") {
                self.change(item, Change::Replicate).await?;
                writeln!(self.out, "Waiting for {} ... done", item.shown)?;
            }
        }
        Ok(())
    }

    pub(super) async fn truncate(&mut self, item: &Item, size: u64) -> Result<()> {
        let FileStatus { size: old, block_size, .. } = *item.file()?;
        if size > old {
            bail!(
                Syntax,
                "Cannot truncate to a larger file size. Current size: {old}, truncate size: {size}."
            );
        }
        self.change(item, Change::Truncate(size)).await?;
        // HDFS takes its time to cut within a block, and scripts see this line.
        if self.flags.has("-w") && size < old && !size.is_multiple_of(block_size) {
            writeln!(self.out, "Waiting for {} ...", item.shown)?;
        }
        Ok(writeln!(self.out, "Truncated {} to length: {size}", item.shown)?)
    }

    pub(super) async fn concat(&mut self, target: &str, sources: &[String]) -> Result<()> {
        let (target, sources) = (self.files.item(target).await?, self.expand(sources).await);
        target.file()?;
        if !self.failed {
            let sources = sources.into_iter().map(|source| source.location).collect();
            self.change(&target, Change::Concat(sources)).await?;
        }
        Ok(())
    }

    pub(super) async fn change_directory(&mut self, item: &Item, change: &Change) -> Result<()> {
        if !item.is_directory() {
            return Err(item.fault("Is not a directory"));
        }
        let Item { shown, location, .. } = item;
        let said = match (self.change(item, change.clone()).await?, change) {
            (Some(snapshot), _) => format!("Created snapshot {}", snapshot.path()),
            (_, Change::AllowSnapshots(true)) => format!("Allowing snapshot on {shown} succeeded"),
            (_, Change::AllowSnapshots(false)) => {
                format!("Disallowing snapshot on {shown} succeeded")
            }
            (_, Change::DeleteSnapshot(name)) => {
                format!("Deleted snapshot {name} under {location}")
            }
            (_, Change::RenameSnapshot { from, to }) => {
                format!("Renamed snapshot {from} to {to} under {location}")
            }
            _ => return Ok(()),
        };
        Ok(writeln!(self.out, "{said}")?)
    }
}
