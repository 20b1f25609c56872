//! How readers and writers of any process keep their blocks from being collected.
//!
//! A lease is a locked file in the `leases` folder, so the system ends it with its process.
//! The collector locks a file before it removes it, and a holder that finds its file removed
//! makes it again.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use skep_model::{Result, error};

use crate::Location;
use crate::disk::{self, AtPath, if_found};

const READ: &str = "read-";
const WRITE: &str = "write-";
/// A lease's blocks share one folder of the volume, so a lease is not used for ever.
const FILES_PER_LEASE: u32 = 256;

/// Keeps the files of a snapshot, and of every later one, readable until its last clone is dropped.
#[derive(Clone, Debug)]
pub struct ReadLease {
    _file: Arc<File>,
    /// That of the snapshot. The lease itself may reach further back.
    pub(crate) generation: i64,
}

/// Keeps the uncommitted files whose ids start with its own.
#[derive(Debug)]
pub(crate) struct WriteLease {
    id: String,
    path: PathBuf,
    /// Lists the folders outside the warehouse that have files staged under this lease.
    file: File,
    folders: Mutex<HashSet<Location>>,
    issued: AtomicU32,
    abandoned: AtomicBool,
}

/// A write lease whose holder left without cleaning up, locked against other collectors.
pub(crate) struct DeadLease {
    pub id: String,
    path: PathBuf,
    _file: File,
}

pub(crate) struct Leases {
    folder: PathBuf,
    writing: Mutex<Weak<WriteLease>>,
}

impl Leases {
    pub fn open(data: &Path) -> Result<Self> {
        let folder = data.join("leases");
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(Self { folder, writing: Mutex::default() })
    }

    /// Take it before the snapshot. A collector that misses it then works from a state that is
    /// no newer than the snapshot, and so removes nothing that the snapshot has.
    pub fn read(&self, generation: i64) -> Result<ReadLease> {
        let file = hold(&self.folder.join(format!("{READ}{generation}")))?;
        Ok(ReadLease { _file: Arc::new(file), generation })
    }

    /// An id for a new file, and the lease that covers it.
    pub fn new_file(&self) -> Result<(String, Arc<WriteLease>)> {
        let mut writing = self.writing.lock();
        let lease = match writing.upgrade() {
            Some(lease) if lease.issued.load(Ordering::Relaxed) < FILES_PER_LEASE => lease,
            _ => {
                let id = uuid::Uuid::new_v4().simple().to_string();
                let path = self.folder.join(format!("{WRITE}{id}"));
                Arc::new(WriteLease {
                    id,
                    file: hold(&path)?,
                    path,
                    folders: Mutex::default(),
                    issued: AtomicU32::new(0),
                    abandoned: AtomicBool::new(false),
                })
            }
        };
        *writing = Arc::downgrade(&lease);
        let number = lease.issued.fetch_add(1, Ordering::Relaxed);
        Ok((format!("{}{number:02x}", lease.id), lease))
    }

    /// The oldest generation that any process still reads. Clears away ended read leases.
    pub fn oldest_reader(&self) -> Result<Option<i64>> {
        let mut held = Vec::new();
        for (name, path) in disk::entries(&self.folder)? {
            let Some(Ok(generation)) = name.strip_prefix(READ).map(str::parse) else { continue };
            match seize(&path)? {
                Some(_locked) => disk::remove(&path)?,
                None => held.push(generation),
            }
        }
        Ok(held.into_iter().min())
    }

    /// The ids of all write leases, held or not.
    pub fn writers(&self) -> Result<Vec<String>> {
        let names = disk::entries(&self.folder)?.into_iter().map(|(name, _)| name);
        Ok(names.filter_map(|name| Some(name.strip_prefix(WRITE)?.to_owned())).collect())
    }

    pub fn is_writing(&self, id: &str) -> Result<bool> {
        let path = self.folder.join(format!("{WRITE}{id}"));
        Ok(seize(&path)?.is_none() && path.exists())
    }

    pub fn dead_writers(&self) -> Result<Vec<DeadLease>> {
        let mut dead = Vec::new();
        for id in self.writers()? {
            let path = self.folder.join(format!("{WRITE}{id}"));
            dead.extend(seize(&path)?.map(|_file| DeadLease { id, path, _file }));
        }
        Ok(dead)
    }
}

fn hold(path: &Path) -> Result<File> {
    loop {
        let file = File::options().create(true).append(true).open(path).at(path)?;
        file.lock_shared().at(path)?;
        if file.metadata().at(path)?.nlink() > 0 {
            return Ok(file);
        }
    }
}

/// Locks a lease that no one holds.
fn seize(path: &Path) -> Result<Option<File>> {
    let Some(file) = if_found(File::open(path)).at(path)? else { return Ok(None) };
    match file.try_lock() {
        Ok(()) => Ok((file.metadata().at(path)?.nlink() > 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(e)) => Err(e).at(path),
    }
}

impl WriteLease {
    /// Call before staging a file in a folder outside, so that a collector can find it.
    pub fn note_folder(&self, folder: &Location) -> Result<()> {
        let mut folders = self.folders.lock();
        if !folders.contains(folder) {
            let line =
                serde_json::to_string(folder).map_err(|e| error!(Invalid, "{folder}: {e}"))?;
            (&self.file).write_all(format!("{line}\n").as_bytes()).at(&self.path)?;
            folders.insert(folder.to_owned());
        }
        Ok(())
    }

    /// Leaves it to a collector to find out which of this lease's files were committed.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

impl Drop for WriteLease {
    fn drop(&mut self) {
        if !*self.abandoned.get_mut() {
            _ = fs::remove_file(&self.path);
        }
    }
}

impl DeadLease {
    pub fn folders(&self) -> Result<Vec<Location>> {
        let lines = if_found(fs::read(&self.path)).at(&self.path)?.unwrap_or_default();
        let lines = lines.split(|&byte| byte == b'\n');
        // A line that a crash cut short names a folder where nothing was staged yet.
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    pub fn release(self) -> Result<()> {
        disk::remove(&self.path)
    }
}
