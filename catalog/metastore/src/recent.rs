//! Sharing a snapshot among statements, so that a small one need not wait for SQLite at all.
//!
//! Before it commits, a writer of any process puts its generation in a file. While that file
//! names nothing later than a snapshot's generation, the snapshot is the warehouse as it is now.
//! The file needs no sync: a power cut also ends every snapshot.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_model::Result;

use crate::Snapshot;

/// An open snapshot keeps SQLite from folding its log into the database, so not for long.
const KEPT_FOR: Duration = Duration::from_millis(100);

pub(crate) struct Recent {
    file: File,
    snapshot: Mutex<Option<Snapshot>>,
}

impl Recent {
    pub fn open(folder: &Path) -> Result<Arc<Self>> {
        let path = folder.join("generation");
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        Ok(Arc::new(Self { file, snapshot: Mutex::default() }))
    }

    /// The kept snapshot, unless a commit has begun since it was taken.
    pub fn get(&self) -> Result<Option<Snapshot>> {
        let Some(snapshot) = self.snapshot.lock().clone() else { return Ok(None) };
        let mut announced = [0; 8];
        self.file.read_at(&mut announced, 0)?;
        Ok((i64::from_le_bytes(announced) <= snapshot.generation()).then_some(snapshot))
    }

    pub fn keep(self: &Arc<Self>, snapshot: Snapshot) {
        if self.snapshot.lock().replace(snapshot).is_none() {
            let recent = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(KEPT_FOR).await;
                recent.forget();
            });
        }
    }

    pub fn forget(&self) {
        self.snapshot.lock().take();
    }

    /// Call with the write lock held, before the commit.
    pub fn announce(&self, generation: i64) -> Result<()> {
        self.forget();
        Ok(self.file.write_all_at(&generation.to_le_bytes(), 0)?)
    }
}
