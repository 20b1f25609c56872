//! HDFS's snapshots: read-only copies of a tree's names under `DIRECTORY/.snapshot/NAME`, which
//! share its blocks. A directory may have them once its `.snapshot` exists.

use skep_metastore::{SNAPSHOTS, is_in_snapshot, split_path};
use skep_model::{Result, bail};

use crate::snapshot::DIRECTORY_MODE;
use crate::{Location, Transaction};

impl Location {
    /// Refuses a place in a snapshot, which is not to be changed.
    pub(crate) fn check_live(&self) -> Result<()> {
        if self.is_outside() || !is_in_snapshot(self.path()) {
            return Ok(());
        }
        if self.name() == SNAPSHOTS {
            bail!(Invalid, "\"{SNAPSHOTS}\" is a reserved name.");
        }
        bail!(Permission, "Modification on a read-only snapshot is disallowed")
    }

    /// What this is a snapshot of, or else itself.
    pub(crate) fn live(&self) -> Self {
        let mut names = self.path().split('/');
        let above: Vec<_> = names.by_ref().take_while(|name| *name != SNAPSHOTS).collect();
        let names: Vec<_> = above.into_iter().chain(names.skip(1)).collect();
        Self::in_namespace(&names.join("/"))
    }
}

impl Transaction {
    pub async fn allow_snapshots(&mut self, directory: &Location, allowed: bool) -> Result<()> {
        let entry = self.editable(directory).await?;
        if entry.file.is_some() {
            bail!(Invalid, "Path is not a directory: {}", entry.path);
        }
        let folder = directory.join(SNAPSHOTS);
        if allowed {
            let describe = |_: &str| Ok((entry.owner.clone(), DIRECTORY_MODE));
            return self.create_directories(&[folder.path()], describe).await.map(drop);
        }
        match self.child_count(folder.path(), "").await? {
            0 => self.remove_tree(folder.path()).await.map(drop),
            count => bail!(
                Invalid,
                "The directory {} has snapshot(s). Please redo the operation after removing all {count}.",
                entry.path
            ),
        }
    }

    pub async fn create_snapshot(&mut self, directory: &Location, name: &str) -> Result<Location> {
        let snapshot = self.free_snapshot(directory, name).await?;
        self.copy_tree(directory.path(), snapshot.path()).await?;
        Ok(snapshot)
    }

    pub async fn rename_snapshot(
        &mut self,
        directory: &Location,
        from: &str,
        to: &str,
    ) -> Result<()> {
        let from = self.existing_snapshot(directory, from, "rename").await?;
        let to = self.free_snapshot(directory, to).await?;
        self.move_tree(from.path(), to.path()).await
    }

    pub async fn delete_snapshot(&mut self, directory: &Location, name: &str) -> Result<()> {
        let snapshot = self.existing_snapshot(directory, name, "delete").await?;
        self.remove_tree(snapshot.path()).await.map(drop)
    }

    /// For a tree that is to move or go: it must have no snapshots.
    pub(crate) async fn check_has_no_snapshots(&self, tree: &Location) -> Result<Vec<String>> {
        tree.check_live()?;
        let folders = self.snapshot_directories(tree.path()).await?;
        for folder in &folders {
            if self.child_count(&folder.path, "").await? > 0 {
                let path = split_path(&folder.path).0;
                bail!(
                    Invalid,
                    "The directory {path} cannot be deleted since {path} is snapshottable and \
                     already has snapshots"
                );
            }
        }
        Ok(folders.into_iter().map(|folder| folder.path).collect())
    }

    async fn snapshot_named(&self, directory: &Location, name: &str) -> Result<(Location, bool)> {
        self.editable(directory).await?;
        if matches!(name, "" | "." | ".." | SNAPSHOTS) || name.contains('/') {
            bail!(Invalid, "{name:?} cannot be the name of a snapshot");
        }
        let folder = directory.join(SNAPSHOTS);
        if self.entry(folder.path()).await?.is_none() {
            bail!(Invalid, "Directory is not a snapshottable directory: {}", directory.path());
        }
        let snapshot = folder.join(name);
        snapshot.check()?;
        let exists = self.entry(snapshot.path()).await?.is_some();
        Ok((snapshot, exists))
    }

    async fn free_snapshot(&self, directory: &Location, name: &str) -> Result<Location> {
        match self.snapshot_named(directory, name).await? {
            (snapshot, false) => Ok(snapshot),
            _ => bail!(
                AlreadyExists,
                "Failed to add snapshot: there is already a snapshot with the same name \"{name}\"."
            ),
        }
    }

    async fn existing_snapshot(
        &self,
        directory: &Location,
        name: &str,
        verb: &str,
    ) -> Result<Location> {
        match self.snapshot_named(directory, name).await? {
            (snapshot, true) => Ok(snapshot),
            _ => bail!(
                NotFound,
                "Cannot {verb} snapshot {name} from path {}: the snapshot does not exist.",
                directory.path()
            ),
        }
    }
}
