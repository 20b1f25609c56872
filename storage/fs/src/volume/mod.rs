//! The places that hold blocks: local folders, and directories of remote stores.
//!
//! No table says where a block's copies are. Each block [ranks](set::ranked) the volumes by a hash,
//! writers take the first that work, and readers look in that order. So a copy can be made, moved
//! or lost without a commit, and the [scrub](crate::upkeep) learns the truth by listing.

mod admin;
mod block_writer;
mod copies;
mod set;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_model::{Error, ErrorKind, Result, bail, error};
use tokio::sync::Semaphore;

pub use self::admin::VolumeStatus;
pub(crate) use self::block_writer::{BlockWriter, Pending, PlainFile};
pub(crate) use self::copies::{stored_bytes, verify};
pub(crate) use self::set::{LIST_FILE, Volumes, ranked};
use crate::block::{Block, shards};
use crate::disk::{self, AtPath, blocking, if_found};
use crate::stores::{Stores, once};
use crate::{ByteStream, Location};

/// Holds the ids of the warehouse and of the volume, a line each.
const ID_FILE: &str = "warehouse-id";
/// How long a volume is tried last after it fails, and a remote one trusted after a check.
const MEMORY: Duration = Duration::from_secs(30);
/// How long a remote volume that failed its check is not asked again.
const PATIENCE: Duration = Duration::from_secs(5);
/// The small blocks that are sent to a volume at a time. A large one counts as half of them, which
/// bounds the memory that uploads take.
const UPLOADS: usize = 32;
/// Left free, so that the metastore can still commit a deletion. A small disk keeps a twentieth.
const RESERVED_SPACE: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct VolumeRecord {
    pub id: String,
    /// A URL, or a path from the data folder, so that the folder can be moved.
    pub place: String,
    pub draining: bool,
}

pub(crate) struct Volume {
    pub record: VolumeRecord,
    pub root: Location,
    pub stores: Stores,
    warehouse: String,
    failed: Mutex<Option<Instant>>,
    checked: Mutex<Option<(Instant, Result<()>)>>,
    uploads: Semaphore,
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.folder() {
            Some(folder) => folder.display().fmt(f),
            None => self.root.fmt(f),
        }
    }
}

/// The ids of the warehouse and the volume that a directory is marked with.
pub(crate) async fn ids_at(stores: &Stores, root: &Location) -> Result<Option<[String; 2]>> {
    let file = root.join(ID_FILE);
    let text = match Path::new(file.path()) {
        path if root.is_local() => if_found(std::fs::read(path)).at(path)?,
        _ => stores.get(&file).await?.map(Vec::from),
    };
    Ok(text.map(|text| {
        let text = String::from_utf8_lossy(&text);
        [0, 1].map(|line| text.lines().nth(line).unwrap_or("none").to_owned())
    }))
}

impl Volume {
    pub fn new(record: VolumeRecord, root: Location, warehouse: &str, stores: &Stores) -> Self {
        let (stores, warehouse) = (stores.clone(), warehouse.to_owned());
        let (failed, checked) = <_>::default();
        Self { record, root, stores, warehouse, failed, checked, uploads: Semaphore::new(UPLOADS) }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.root.is_local().then(|| Path::new(self.root.path()))
    }

    pub fn is_at(folder: &Path) -> bool {
        folder.join(ID_FILE).exists()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.record.id == other.record.id
    }

    /// Makes a directory this volume. It may be done twice.
    pub async fn format(&self) -> Result<()> {
        if let Some(folder) = self.folder().map(Path::to_owned) {
            self.stores.mkdir(&self.root).await?;
            let make = move |shard| std::fs::create_dir_all(folder.join(shard)).at(&folder);
            blocking(move || shards().try_for_each(make)).await?;
        }
        let ids = format!("{}\n{}\n", self.warehouse, self.record.id);
        self.stores.put(&self.root.join(ID_FILE), once(ids)).await
    }

    /// Formats a directory that holds nothing else.
    pub async fn format_empty(&self) -> Result<()> {
        let held = self.stores.list(&self.root).await?;
        if let Some(other) = held.iter().find(|object| object.name != "lost+found") {
            bail!(AlreadyExists, "{self} is not empty: it holds {}", other.name);
        }
        self.format().await
    }

    /// Fails unless the volume is there and is ours, as it must be before it is changed. The
    /// error is `Corrupt` if it is another's.
    pub async fn check(&self) -> Result<()> {
        if let Some((at, found)) = self.checked.lock().clone()
            && self.root.is_remote()
            && at.elapsed() < if found.is_ok() { MEMORY } else { PATIENCE }
        {
            return found;
        }
        let found = ids_at(&self.stores, &self.root).await.and_then(|ids| match ids {
            None => bail!(NotFound, "the volume {self} is missing"),
            Some([found, _]) if found != self.warehouse => {
                let ours = &self.warehouse;
                bail!(Corrupt, "{self} has warehouse id {found}, but the metastore has {ours}")
            }
            Some([_, id]) if id != self.record.id => {
                bail!(Corrupt, "{self} holds the volume {id} instead of {}", self.record.id)
            }
            Some(_) => Ok(()),
        });
        *self.checked.lock() = Some((Instant::now(), found.clone()));
        found.inspect_err(|error| self.note_failure(error))
    }

    fn note_failure(&self, error: &Error) {
        if !self.has_failed() {
            tracing::warn!(volume = %self, %error, "a volume has failed");
        }
        self.checked.lock().take_if(|(_, found)| found.is_ok());
        *self.failed.lock() = Some(Instant::now());
    }

    pub fn has_failed(&self) -> bool {
        self.failed.lock().is_some_and(|at| at.elapsed() < MEMORY)
    }

    /// The size of a local volume's disk, and the bytes that are free on it.
    pub fn space(&self) -> Result<Option<(u64, u64)>> {
        let Some(folder) = self.folder() else { return Ok(None) };
        let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from).at(folder)?;
        Ok(Some((disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize)))
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        let Some((size, free)) = self.space()?.filter(|(size, _)| *size > 0) else { return Ok(()) };
        let reserved = self.stores.settings.reserved_space.map(|size| size.0);
        if free < bytes.saturating_add(reserved.unwrap_or(RESERVED_SPACE.min(size / 20))) {
            return Err(error!(Io, "the volume {self} is full").with_hint(
                "add a volume, or delete files past the trash and run skep checkpoint",
            ));
        }
        Ok(())
    }

    /// The sizes of a shard's files, by name.
    pub async fn list(&self, shard: &str) -> Result<HashMap<String, u64>> {
        self.check().await?;
        let objects = self.stores.list(&self.root.join(shard)).await?;
        Ok(objects.into_iter().map(|object| (object.name, object.size)).collect())
    }

    /// As [`Block::read_file`]. A local volume is read on the calling thread.
    async fn read(&self, block: &Block, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if let Some(folder) = self.folder() {
            return block.read_file(&folder.join(block.path()), range, out);
        }
        let file = self.root.join(&block.path());
        let read = async |range: Range<u64>| match self.stores.read(&file, range.clone()).await {
            Ok(Some((bytes, _))) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(Some(_)) => bail!(Corrupt, "it is cut short"),
            Ok(None) => bail!(NotFound, "missing"),
            Err(error) => Err(error),
        };
        let sums = block.trailer_of(range.clone());
        let found = if range == (0..block.len) {
            read(0..sums.end).await.map(|mut all| (all.split_to(block.len as usize), all))
        } else {
            futures::try_join!(read(range.clone()), read(sums))
        };
        let (bytes, trailer) = found.inspect_err(|error| {
            if error.kind == ErrorKind::Io {
                self.note_failure(error);
            }
        })?;
        let unchecked = out.len();
        out.extend_from_slice(&bytes);
        block.verify(range.start, &trailer, out, unchecked)
    }

    /// Stores a copy, trailer included, in place of any other.
    pub async fn put(&self, block: &Block, bytes: ByteStream) -> Result<()> {
        self.check().await?;
        self.check_room(block.len)?;
        let weight = (block.len >> 22).clamp(1, UPLOADS as u64 / 2) as u32;
        let _turn = self.uploads.acquire_many(weight).await.map_err(|e| error!(Internal, "{e}"))?;
        self.stores.put(&self.root.join(&block.path()), bytes).await
    }

    /// Removes files, given by their paths within the volume, where they exist.
    pub async fn remove(&self, paths: Vec<String>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.check().await?;
        if let Some(folder) = self.folder() {
            let paths: Vec<_> = paths.iter().map(|path| folder.join(path)).collect();
            return blocking(move || disk::remove_synced(&paths)).await;
        }
        let remove = async |path: String| self.stores.remove(&self.root.join(&path)).await;
        let removals = futures::stream::iter(paths).map(remove);
        removals.buffer_unordered(crate::stores::PARALLEL_CALLS).try_collect().await
    }
}
