//! Making many renames and removals outside the warehouse one atomic change.
//!
//! A commit writes its steps to a file in the `journal` folder, commits a record of that file's
//! name to the metastore, takes the steps and removes the file, all under the folder's exclusive
//! lock. Listings share that lock. So a journal that anyone else finds was left by a crash: it is
//! finished if the metastore has its record, and discarded if not. Every step may be taken twice.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_metastore::{Metastore, Transaction};
use skep_model::{Error, Result, error};

use super::remote::{RemoteStep, take_all};
use super::{Outside, Plan, View, local};
use crate::Location;
use crate::disk::{self, AtPath, blocking, if_found};
use crate::location::copy_name;
use crate::stores::{Stores, wait};
use crate::volume::Volumes;

/// The namespace of the metastore's records of committed journals.
const COMMITTED: &str = "skep.journal";

/// Tells an entry from another that has since taken its name. A rename does not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Identity {
    /// Anything but a directory.
    File {
        inode: u64,
        modified: (i64, i64),
    },
    Directory {
        inode: u64,
    },
    /// One that a step has yet to make.
    NewDirectory,
}

impl Identity {
    pub fn of(path: &Path) -> Result<Option<Self>> {
        Ok(if_found(fs::symlink_metadata(path)).at(path)?.map(|entry| match entry.is_dir() {
            true => Self::Directory { inode: entry.ino() },
            false => {
                Self::File { inode: entry.ino(), modified: (entry.mtime(), entry.mtime_nsec()) }
            }
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    MakeDirectory(PathBuf),
    Move {
        from: PathBuf,
        to: PathBuf,
        identity: Identity,
    },
    RemoveFile(PathBuf, Identity),
    /// If it is empty.
    RemoveDirectory(PathBuf),
}

impl Step {
    fn paths(&self) -> Vec<&Path> {
        match self {
            Self::MakeDirectory(path) | Self::RemoveFile(path, _) | Self::RemoveDirectory(path) => {
                vec![path]
            }
            Self::Move { from, to, .. } => vec![from, to],
        }
    }

    fn take(&self) -> Result<()> {
        match self {
            Self::MakeDirectory(path) => fs::create_dir_all(path).at(path),
            Self::Move { from, to, identity } if Identity::of(from)? == Some(*identity) => {
                // Another program may have taken the name since it was chosen.
                let name = to.file_name().unwrap_or_default().to_string_lossy();
                let mut names = (0..).map(|n| to.with_file_name(copy_name(&name, n)));
                let free = names.find(|path| path.symlink_metadata().is_err());
                fs::rename(from, free.as_ref().unwrap_or(to)).at(to)
            }
            Self::RemoveFile(path, identity) if Identity::of(path)? == Some(*identity) => {
                disk::remove(path)
            }
            Self::RemoveDirectory(path) => match if_found(fs::remove_dir(path)) {
                Err(e) if e.kind() != io::ErrorKind::DirectoryNotEmpty => Err(e).at(path),
                _ => Ok(()),
            },
            Self::Move { .. } | Self::RemoveFile(..) => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Steps {
    local: Vec<Step>,
    remote: Vec<RemoteStep>,
}

impl Steps {
    fn of(plan: Plan) -> Self {
        Self { remote: plan.remote.steps(), local: plan.steps }
    }

    fn locations(&self) -> impl Iterator<Item = Location> {
        let remote = self.remote.iter().flat_map(RemoteStep::locations).cloned();
        self.local.iter().flat_map(Step::paths).map(local).chain(remote)
    }

    fn changed_folders(&self) -> BTreeSet<Location> {
        self.locations().filter_map(|location| location.parent()).collect()
    }

    fn finish(self, journal: &Path, stores: &Stores) -> Result<(), Box<Unfinished>> {
        let finish = || {
            self.local.iter().try_for_each(Step::take)?;
            for folder in self.changed_folders().iter().filter(|folder| folder.is_local()) {
                let folder = Path::new(folder.path());
                folder.is_dir().then(|| disk::sync(folder)).transpose()?;
            }
            wait(take_all(stores, &self.remote))?;
            disk::remove(journal)
        };
        finish().map_err(|cause| Box::new(Unfinished::new(journal, self, cause)))
    }
}

/// A committed journal that cannot be finished for now. It holds up only the paths it names.
pub(crate) struct Unfinished {
    steps: Steps,
    error: Error,
}

impl Unfinished {
    fn new(journal: &Path, steps: Steps, cause: Error) -> Self {
        let error = cause.context("a committed write could not be finished").with_hint(format!(
            "remove the cause and it finishes by itself; its steps are in {}",
            journal.display()
        ));
        Self { steps, error }
    }

    pub(super) fn check_spares(&self, real: &Location) -> Result<()> {
        match self.steps.locations().any(|other| other.contains(real) || real.contains(&other)) {
            true => Err(self.error.clone()),
            false => Ok(()),
        }
    }
}

impl Outside {
    pub async fn open(metastore: Metastore, volumes: Arc<Volumes>) -> Result<Self> {
        let outside = Self { metastore, volumes };
        let folder = outside.journal_folder();
        if !folder.exists() {
            fs::create_dir_all(&folder).at(&folder)?;
            disk::sync(outside.metastore.folder())?;
        }
        if !disk::entries(&folder)?.is_empty() {
            for Unfinished { error, .. } in outside.finish_journals().await? {
                tracing::warn!(%error, "a location outside the warehouse is unavailable");
            }
        }
        Ok(outside)
    }

    /// Looks at outside locations while no commit is under way.
    pub async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut lock = self.lock(File::lock_shared).await?;
        let mut unfinished = Vec::new();
        if !disk::entries(&self.journal_folder())?.is_empty() {
            drop(lock);
            (unfinished, lock) = self.recover().await?;
        }
        let view = View { outside: self.clone(), unfinished };
        blocking(move || {
            let _lock = lock;
            look(&view)
        })
        .await
    }

    /// Finishes what crashes have left, and tells what could not be finished.
    pub async fn finish_journals(&self) -> Result<Vec<Unfinished>> {
        Ok(self.recover().await?.0)
    }

    pub async fn commit(&self, transaction: Transaction, plan: Plan) -> Result<()> {
        let steps = Steps::of(plan);
        if steps.locations().next().is_none() {
            return transaction.commit().await;
        }
        let _lock = self.lock(File::lock).await?;
        let journal = self.write_journal(transaction, &steps).await?;
        let stores = self.stores().clone();
        blocking(move || steps.finish(&journal, &stores).map_err(|unfinished| unfinished.error))
            .await
    }

    /// The part of a commit that decides it.
    async fn write_journal(&self, transaction: Transaction, steps: &Steps) -> Result<PathBuf> {
        let folder = self.journal_folder();
        for (name, ()) in transaction.records(COMMITTED).await? {
            if !folder.join(&name).exists() {
                transaction.delete_record(COMMITTED, &name).await?;
            }
        }
        let name = uuid::Uuid::new_v4().simple().to_string();
        transaction.put_record(COMMITTED, &name, &()).await?;
        for changed in steps.changed_folders() {
            let key = if changed.is_local() { changed.path().into() } else { changed.to_string() };
            transaction.note_outside_change(&key).await?;
        }
        let text = serde_json::to_vec(steps).map_err(|e| error!(Invalid, "{e}"))?;
        let journal = folder.join(name);
        let path = journal.clone();
        blocking(move || disk::write_synced(&path, &text).and_then(|()| disk::sync(&folder)))
            .await?;
        transaction.commit().await?;
        Ok(journal)
    }

    /// Takes the exclusive lock. Journals that are left never overlap, so their order is free.
    async fn recover(&self) -> Result<(Vec<Unfinished>, File)> {
        let (lock, mut committed) = (self.lock(File::lock).await?, Vec::new());
        for (name, journal) in disk::entries(&self.journal_folder())? {
            match self.metastore.snapshot().await?.record::<()>(COMMITTED, &name).await? {
                Some(()) => committed.extend(disk::read_json(&journal)?.map(|it| (journal, it))),
                None => disk::remove(&journal)?,
            }
        }
        // The lock goes with the work, which outlives a caller that is cancelled.
        let stores = self.stores().clone();
        let finish =
            move |(journal, steps): (PathBuf, Steps)| steps.finish(&journal, &stores).err();
        blocking(move || {
            Ok((committed.into_iter().filter_map(finish).map(|it| *it).collect(), lock))
        })
        .await
    }

    fn journal_folder(&self) -> PathBuf {
        self.metastore.folder().join("journal")
    }

    async fn lock(&self, lock: fn(&File) -> io::Result<()>) -> Result<File> {
        let folder = self.journal_folder();
        blocking(move || {
            File::open(&folder).and_then(|file| lock(&file).map(|()| file)).at(&folder)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{Warehouse, insert, stage};

    /// Commits the journal of an overwrite, and stops as a crash would before its first step.
    async fn interrupted_overwrite(warehouse: &Warehouse, table: &Location) -> (PathBuf, Steps) {
        let fs = &warehouse.fs;
        insert(fs, table, "a", "old").await;
        insert(fs, &table.join("p"), "a", "old").await;
        let mut staged = stage(fs, table, "a", "new").await;
        staged.draft.keep = true;
        staged.draft.lease.abandon();
        let (table, from) = (table.clone(), staged.draft.outside.clone().unwrap());
        let plan = fs.0.outside.read(move |view| {
            let mut plan = Plan::default();
            plan.clear(view, &table)?;
            plan.mkdir(view, &table.join("p"))?;
            plan.add(view, &from, &table.join("p/a")).map(|()| plan)
        });
        let plan = Steps::of(plan.await.unwrap());
        let transaction = fs.metastore().begin().await.unwrap();
        (fs.0.outside.write_journal(transaction, &plan).await.unwrap(), plan)
    }

    #[tokio::test]
    async fn a_crash_after_any_step_is_finished() {
        let warehouse = Warehouse::new().await;
        for taken in 0..=5 {
            let table = warehouse.outside(&format!("t{taken}"));
            let (journal, plan) = interrupted_overwrite(&warehouse, &table).await;
            assert_eq!(plan.local.len(), 5);
            plan.local[..taken].iter().try_for_each(Step::take).unwrap();
            match taken % 3 {
                0 => drop(warehouse.other_process().await),
                1 => warehouse.fs.collect().await.unwrap(),
                _ => drop(warehouse.contents(&table).await),
            }
            assert!(!journal.exists());
            assert_eq!(warehouse.contents(&table).await, ["p/a=new"]);
        }
    }

    #[tokio::test]
    async fn a_journal_that_was_not_committed_is_discarded() {
        let warehouse = Warehouse::new().await;
        let table = warehouse.outside("t");
        let (journal, _) = interrupted_overwrite(&warehouse, &table).await;
        fs::rename(&journal, journal.with_file_name("uncommitted")).unwrap();
        warehouse.other_process().await.collect().await.unwrap();
        assert_eq!(warehouse.contents(&table).await, ["a=old", "p/a=old"]);
        assert_eq!(disk::entries(Path::new(table.path())).unwrap().len(), 2);
    }

    #[tokio::test]
    async fn a_stuck_journal_holds_up_only_its_own_paths() {
        let warehouse = Warehouse::new().await;
        let [table, other] = ["t", "u"].map(|name| warehouse.outside(name));
        let (_, plan) = interrupted_overwrite(&warehouse, &table).await;
        plan.local[..3].iter().try_for_each(Step::take).unwrap();
        fs::write(table.join("p").path(), "in the way").unwrap();

        let fs = warehouse.other_process().await;
        fs.collect().await.unwrap();
        insert(&fs, &other, "a", "1").await;
        let error = fs.snapshot().await.unwrap().data_files(&table).await.unwrap_err();
        assert!(error.message.contains("could not be finished"), "{error}");
        fs::remove_file(table.join("p").path()).unwrap();
        assert_eq!(warehouse.contents(&table).await, ["p/a=new"]);
    }
}
