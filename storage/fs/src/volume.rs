//! The folder that holds a warehouse's blocks.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use skep_metastore::{Metastore, Segment};
use skep_model::{Result, bail, error};

use crate::block::{Block, CHUNK};
use crate::disk::{self, AtPath, if_found};

const FOLDER: &str = "volume";
const ID_FILE: &str = "warehouse-id";

#[derive(Clone, Debug)]
pub(crate) struct Volume {
    root: PathBuf,
}

impl Volume {
    /// Refuses a data folder whose metastore is gone, before an empty one is made in its place.
    pub fn check_has_metastore(data: &Path) -> Result<()> {
        let root = data.join(FOLDER);
        if root.exists() && !Metastore::exists(data) {
            return Err(error!(Corrupt, "the volume {} has lost its metastore", root.display())
                .with_hint("restore metastore.db, or move the volume away to start afresh"));
        }
        Ok(())
    }

    pub async fn open(metastore: &Metastore) -> Result<Self> {
        let volume = Self { root: metastore.folder().join(FOLDER) };
        let root = volume.root.display();
        if !volume.root.exists() {
            if !metastore.snapshot().await?.has_segments().await? {
                volume.create(metastore)?;
            } else if !volume.root.exists() {
                bail!(Corrupt, "the metastore has files, but their volume {root} is missing");
            }
        }
        let path = volume.root.join(ID_FILE);
        let found = if_found(fs::read_to_string(&path)).at(&path)?;
        let (found, ours) = (found.as_deref().map_or("none", str::trim), metastore.warehouse_id());
        if found != ours {
            bail!(
                Corrupt,
                "the volume {root} has warehouse id {found}, but the metastore has {ours}"
            );
        }
        Ok(volume)
    }

    /// The volume appears whole or not at all. Of several that create it at once, the first wins.
    fn create(&self, metastore: &Metastore) -> Result<()> {
        let draft = self.root.with_extension(uuid::Uuid::new_v4().simple().to_string());
        fs::create_dir(&draft).at(&draft)?;
        for shard in 0..=u8::MAX {
            fs::create_dir(draft.join(format!("{shard:02x}"))).at(&draft)?;
        }
        let id = format!("{}\n", metastore.warehouse_id());
        disk::write_synced(&draft.join(ID_FILE), id.as_bytes())?;
        disk::sync(&draft)?;
        if let Err(e) = fs::rename(&draft, &self.root) {
            fs::remove_dir_all(&draft).at(&draft)?;
            if !self.root.exists() {
                return Err(e).at(&self.root);
            }
        }
        disk::sync(metastore.folder())
    }

    /// The folder for the ids that start like this one.
    pub fn shard(&self, id: &str) -> PathBuf {
        self.root.join(id.get(..2).unwrap_or(id))
    }

    pub fn block_path(&self, file_id: &str, index: u64) -> PathBuf {
        self.shard(file_id).join(format!("{file_id}.{index}"))
    }

    pub fn block_paths(&self, file: &Segment) -> Vec<PathBuf> {
        let blocks = 0..file.size.div_ceil(file.block_size);
        blocks.map(|index| self.block_path(&file.id, index)).collect()
    }

    /// Reads and verifies a range that lies within the file, with no copy but the kernel's.
    pub fn read(&self, file: &Segment, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let len = (range.end - range.start) as usize;
        let skipped = (range.start % file.block_size % CHUNK) as usize;
        let mut buffer =
            Vec::with_capacity((skipped + len + CHUNK as usize).min(file.size as usize));
        for index in range.start / file.block_size..range.end.div_ceil(file.block_size) {
            let start = index * file.block_size;
            let len = file.block_size.min(file.size - start);
            let path = self.block_path(&file.id, index);
            let within = range.start.saturating_sub(start)..len.min(range.end - start);
            Block { path: &path, file_id: &file.id, index, len }
                .read_chunks(within, &mut buffer)?;
        }
        Ok(Bytes::from(buffer).slice(skipped..skipped + len))
    }
}
