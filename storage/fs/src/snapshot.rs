//! Finding files.

use std::ops::Deref;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skep_metastore::Entry;
use skep_model::Result;

use crate::glob::{self, Tree};
use crate::outside::View;
use crate::reader::STORED;
use crate::{FileSystem, Location, ReadLease, is_hidden};

/// The modes of what is new, as under Hadoop's usual umask.
pub(crate) const FILE_MODE: u16 = 0o644;
pub(crate) const DIRECTORY_MODE: u16 = 0o755;
pub const PRIVATE_MODE: u16 = 0o700;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStatus {
    pub location: Location,
    /// Names the file's contents: other bytes never have the same id. A directory has none.
    pub id: Option<String>,
    pub size: u64,
    /// Milliseconds since the Unix epoch.
    pub modified: i64,
    pub accessed: i64,
    /// Empty outside the warehouse, as is the group.
    pub owner: String,
    pub group: String,
    pub mode: u16,
    /// 0 for a directory, as is the replication.
    pub block_size: u64,
    pub replication: u16,
}

impl FileStatus {
    /// For a file system that says no more than this.
    pub fn plain(location: Location, id: Option<String>, size: u64, modified: i64) -> Self {
        let (mode, replication) = if id.is_some() { (FILE_MODE, 1) } else { (DIRECTORY_MODE, 0) };
        let (owner, group, accessed) = (String::new(), String::new(), modified);
        let block_size = 0;
        Self { location, id, size, modified, accessed, owner, group, mode, block_size, replication }
    }

    pub fn is_directory(&self) -> bool {
        self.id.is_none()
    }

    pub(crate) fn of(entry: &Entry) -> Self {
        let file = entry.file.as_ref();
        Self {
            location: Location::in_namespace(&entry.path),
            id: file.map(|file| format!("{STORED}{}", file.spans)),
            size: file.map_or(0, |file| file.size),
            modified: entry.modified,
            accessed: entry.accessed,
            owner: entry.owner.clone(),
            group: entry.group.clone(),
            mode: entry.mode,
            block_size: file.map_or(0, |file| file.block_size),
            replication: file.map_or(0, |file| file.replication),
        }
    }
}

/// The catalog, which it derefs to, and the namespace at one moment. Outside locations are listed
/// afresh by every call. It takes a metastore connection: drop it once the statement is planned,
/// and keep its [`lease`](Self::lease).
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) fs: FileSystem,
    pub(crate) catalog: skep_metastore::Snapshot,
    pub(crate) lease: ReadLease,
}

impl Deref for Snapshot {
    type Target = skep_metastore::Snapshot;

    fn deref(&self) -> &Self::Target {
        &self.catalog
    }
}

impl FileSystem {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut lease = self.0.leases.read(self.metastore().known_generation())?;
        let mut catalog = self.metastore().snapshot().await?;
        if lease.generation < catalog.generation() {
            // That lease would hold garbage for longer than it must.
            lease = self.0.leases.read(catalog.generation())?;
            drop(catalog);
            catalog = self.metastore().snapshot().await?;
        }
        lease.generation = catalog.generation();
        Ok(Snapshot { fs: self.clone(), catalog, lease })
    }
}

impl Snapshot {
    /// Hold this for as long as the files listed here are read.
    pub fn lease(&self) -> ReadLease {
        self.lease.clone()
    }

    pub async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        if location.is_outside() {
            let location = location.clone();
            return self.fs.0.outside.read(move |view| view.status(&location)).await;
        }
        Ok(self.entry(location.path()).await?.as_ref().map(FileStatus::of))
    }

    /// The files and directories in a directory, by name. Anything else holds none.
    pub async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        if directory.is_outside() {
            let directory = directory.clone();
            return self.fs.0.outside.read(move |view| view.list(&directory)).await;
        }
        Ok(self.children(directory.path()).await?.iter().map(FileStatus::of).collect())
    }

    /// The files and directories at any depth beneath a directory, by path.
    pub async fn list_recursive(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        if directory.is_outside() {
            let directory = directory.clone();
            return self.fs.0.outside.read(move |view| view.walk(&directory, |_| true)).await;
        }
        Ok(self.trees(&[directory.path()]).await?[0].iter().skip(1).map(FileStatus::of).collect())
    }

    /// The files that hold the rows of a table or partition at `location`, by path: all beneath
    /// it with no [hidden](is_hidden) name on the way, or the file that it names itself.
    pub async fn data_files(&self, location: &Location) -> Result<Vec<FileStatus>> {
        Ok(self.data_files_of(std::slice::from_ref(location)).await?.remove(0))
    }

    /// [`Self::data_files`] for each location. No commit falls between two outside listings.
    pub async fn data_files_of(&self, locations: &[Location]) -> Result<Vec<Vec<FileStatus>>> {
        let inside: Vec<_> =
            locations.iter().filter(|l| !l.is_outside()).map(Location::path).collect();
        let outside: Vec<_> = locations.iter().filter(|l| l.is_outside()).cloned().collect();
        let trees = self.trees(&inside).await?;
        let mut listings = Vec::new();
        if !outside.is_empty() {
            let list = move |view: &View| view.data_files_of(&outside);
            listings = self.fs.0.outside.read(list).await?;
        }
        let (mut trees, mut listings) = (trees.into_iter(), listings.into_iter());
        let files = |location: &Location| {
            if location.is_outside() {
                return listings.next();
            }
            let is_data = |entry: &&Entry| {
                let beneath = &entry.path[location.path().len()..];
                entry.file.is_some() && !beneath.split('/').any(is_hidden)
            };
            Some(trees.next()?.iter().filter(is_data).map(FileStatus::of).collect())
        };
        Ok(locations.iter().filter_map(files).collect())
    }

    /// What matches a Hadoop glob (`*`, `?`, `[a-c]`, `[^a]`, `{a,b}`, `\`), in order.
    pub async fn glob(&self, pattern: &Location) -> Result<Vec<FileStatus>> {
        glob::expand(self, pattern).await
    }
}

#[async_trait]
impl Tree for Snapshot {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        Snapshot::status(self, location).await
    }

    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        Snapshot::list(self, directory).await
    }
}
