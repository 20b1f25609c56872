//! What the shell, WebHDFS and extensions need of a file system.

use std::ops::Range;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skep_metastore::{Quota, Usage};
use skep_model::Result;

use super::Tree;
use crate::transaction::not_found;
use crate::{Attributes, ByteStream, Location, Need};

/// One atomic change to a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Makes a directory and those above it.
    Mkdir {
        mode: Option<u16>,
    },
    /// Makes the directory for `to`. With `overwrite`, replaces a file or an empty directory.
    Rename {
        to: Location,
        overwrite: bool,
    },
    /// A directory must be empty unless `recursive`.
    Delete {
        recursive: bool,
    },
    /// Deletes by way of the trash, and tells where it went.
    Discard,
    Set(Attributes),
    /// Makes the copies that a file asks for now, instead of in the background.
    Replicate,
    Truncate(u64),
    /// Moves the bytes of these files to the end of this one.
    Concat(Vec<Location>),
    NameQuota(Option<u64>),
    SpaceQuota(Option<u64>),
    AllowSnapshots(bool),
    /// Tells where the snapshot is. Without a name, it is named for the time.
    CreateSnapshot(Option<String>),
    RenameSnapshot {
        from: String,
        to: String,
    },
    DeleteSnapshot(String),
    /// Empties the user's trash of what has expired, or of everything. The path does not matter.
    Expunge {
        everything: bool,
    },
    /// In minutes. The path does not matter.
    TrashInterval(u32),
}

/// What a write does with a file that is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Existing {
    #[default]
    Refuse,
    Replace,
    Append,
}

/// The rest are for a new file, and come from the configuration if they are not given.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriteOptions {
    pub existing: Existing,
    pub block_size: Option<u64>,
    pub replication: Option<u16>,
    pub mode: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub usage: Usage,
    pub quota: Quota,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Capacity {
    pub size: u64,
    pub used: u64,
    pub available: u64,
}

/// Each change is atomic, and checks for itself that it destroys no more than it was asked to.
#[async_trait]
pub trait Backend: Tree {
    /// Reads a path or URI that the user wrote.
    async fn locate(&self, text: &str) -> Result<Location> {
        text.parse()
    }

    /// Fails with `Permission` if the user may not do this. Every other call checks for itself.
    async fn check(&self, location: &Location, need: Need) -> Result<()>;

    async fn change(&self, location: &Location, change: Change) -> Result<Option<Location>>;

    /// As much of a range as the file has.
    async fn read_range(&self, file: &Location, range: Range<u64>) -> Result<ByteStream>;

    /// The bytes appear all at once or not at all. The file's directory is made if need be.
    async fn write_with(
        &self,
        file: &Location,
        options: WriteOptions,
        bytes: ByteStream,
    ) -> Result<()>;

    async fn capacity(&self, location: &Location) -> Result<Capacity>;

    async fn summary(&self, location: &Location) -> Result<Summary> {
        summarize(self, location).await
    }

    async fn mkdir(&self, directory: &Location) -> Result<()> {
        self.change(directory, Change::Mkdir { mode: None }).await.map(drop)
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        self.change(from, Change::Rename { to: to.clone(), overwrite: false }).await.map(drop)
    }

    async fn delete(&self, location: &Location, recursive: bool) -> Result<()> {
        self.change(location, Change::Delete { recursive }).await.map(drop)
    }

    async fn read(&self, file: &Location) -> Result<ByteStream> {
        self.read_range(file, 0..u64::MAX).await
    }

    async fn write(&self, file: &Location, overwrite: bool, bytes: ByteStream) -> Result<()> {
        let existing = if overwrite { Existing::Replace } else { Existing::Refuse };
        self.write_with(file, WriteOptions { existing, ..<_>::default() }, bytes).await
    }
}

/// For a file system that can only be listed.
pub(super) async fn summarize(tree: &(impl Tree + ?Sized), root: &Location) -> Result<Summary> {
    let mut pending = vec![tree.status(root).await?.ok_or_else(|| not_found(root))?];
    let mut usage = Usage::default();
    while let Some(status) = pending.pop() {
        if status.is_directory() {
            usage.directories += 1;
            pending.extend(tree.list(&status.location).await?);
        } else {
            usage.files += 1;
            usage.bytes += status.size;
            usage.space += status.size * u64::from(status.replication);
        }
    }
    Ok(Summary { usage, quota: Quota::default() })
}
