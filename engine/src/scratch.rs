//! A process's own folder inside the data folder, for spilled rows and programs' files.
//!
//! The process locks its folder. One that is not locked was left by a crash.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use skep_model::{Error, Result};

pub(crate) struct Scratch {
    id: String,
    folder: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn create(data: &Path) -> Result<Self> {
        let parent = data.join("scratch");
        Self::create_in(&parent).map_err(|e| Error::from(e).context(parent.display()))
    }

    fn create_in(parent: &Path) -> std::io::Result<Self> {
        fs::create_dir_all(parent)?;
        // No other process may see the new folder before it is locked.
        let turn = File::open(parent)?;
        turn.lock()?;
        for entry in fs::read_dir(parent)? {
            let path = entry?.path();
            if !is_in_use(&path) {
                _ = fs::remove_dir_all(path);
            }
        }
        let id = uuid::Uuid::new_v4().simple().to_string();
        let folder = parent.join(&id);
        fs::create_dir(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self { id, folder, _lock: lock })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the process that had this id is still running.
    pub fn is_alive(&self, id: &str) -> bool {
        is_in_use(&self.folder.with_file_name(id))
    }

    /// A new folder, which goes when the value is dropped.
    pub fn new_folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::Builder::new().prefix("files-").tempdir_in(&self.folder)?)
    }

    pub fn remove(&self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}

fn is_in_use(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|folder| folder.try_lock_shared().is_err())
}
