//! Backing up a warehouse that is in use.
//!
//! A backup place is laid out as a volume. Each backup adds a [bundle](super::bundle), and the
//! blocks of its image that are not there yet: blocks never change, so that is all that is new.

use std::collections::HashSet;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::slice::from_ref;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use skep_metastore::Segment;
use skep_model::{Result, bail, error};

use super::bundle::Bundle;
use super::{checkpoint, scrub};
use crate::block::{Block, segment_of, shards};
use crate::disk::{self, AtPath};
use crate::outside::local;
use crate::volume::{LIST_FILE, Volume, ids_at, verify};
use crate::{FileSystem, Location};

/// The volume id of every backup place.
pub(crate) const BACKUP: &str = "backup";
const LOCK: &str = "backup.lock";
pub(super) const PARALLEL_BLOCKS: usize = 8;
/// The number of a backup's file that lists its segments. The data folder's files follow.
pub(super) const SEGMENTS: usize = 1;

/// What in the data folder is backed up in another form, or means nothing to another warehouse.
const LEFT_OUT: &[&str] = &[
    "generation",
    "journal",
    "leases",
    "repairs",
    "scratch",
    "server.json",
    "spool",
    checkpoint::KEPT_FILE,
    scrub::PROGRESS_FILE,
    LIST_FILE,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct BackupOptions {
    /// Afterwards remove all but so many of the newest backups.
    pub keep: Option<NonZeroUsize>,
    /// Read the blocks that earlier backups left, and replace those that are damaged.
    pub verify: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Backup {
    pub name: String,
    pub blocks: u64,
    pub copied_blocks: u64,
    pub copied_bytes: u64,
}

/// A segment's id, size, block size and replication.
type Listed = (String, u64, u64, u16);

/// The segments of a backup, and the copies that each asks for.
pub(super) async fn segments_of(
    bundle: &Bundle,
    place: &Volume,
    spool: &Path,
) -> Result<Vec<(Segment, u16)>> {
    let path = spool.join("fetched.segments");
    bundle.fetch(place, SEGMENTS, &path).await?;
    let listed: Vec<Listed> = disk::read_json(&path)?.unwrap_or_default();
    disk::remove(&path)?;
    let segment = |(id, size, block_size, copies)| (Segment { id, size, block_size }, copies);
    Ok(listed.into_iter().map(segment).collect())
}

/// Gathers the files beneath a folder, but for those of volumes.
fn other_files(data: &Path, within: &str, found: &mut Vec<(String, PathBuf)>) -> Result<()> {
    for (name, path) in disk::entries(&data.join(within))? {
        let is_left_out = LEFT_OUT.iter().any(|own| name == *own || name == format!("{own}.new"))
            || name.contains("metastore.db")
            || name.ends_with(".lock");
        if within.is_empty() && is_left_out {
            continue;
        }
        if path.is_file() {
            found.push((format!("{within}{name}"), path));
        } else if path.is_dir() && !path.is_symlink() && !Volume::is_at(&path) {
            other_files(data, &format!("{within}{name}/"), found)?;
        }
    }
    Ok(())
}

impl FileSystem {
    /// Adds the warehouse, as of one commit, to the backups at `root`.
    pub async fn backup(&self, root: &Location, options: BackupOptions) -> Result<Backup> {
        let volumes = &self.0.volumes;
        volumes.check_apart(root)?;
        if local(&volumes.data).contains(root) {
            bail!(Invalid, "a backup cannot lie in the data folder");
        }
        let _lock = disk::lock(volumes.data.join(LOCK)).await?;
        let place = volumes.describe(BACKUP.into(), root)?;
        if ids_at(&volumes.stores, root).await?.is_none() {
            place.format_empty().await?;
        }
        place.check().await.map_err(|e| e.with_hint("give each warehouse a place of its own"))?;

        let image = self.image("backup.db").await?;
        let mut backup = Backup { name: image.bundle.name.clone(), ..Backup::default() };
        let mut listed: Vec<Listed> = Vec::new();
        for shard in shards() {
            let mut records = self.metastore().snapshot().await?.segments(&shard).await?;
            records.retain(|record| record.is_held_at(image.bundle.generation));
            let blocks = records.iter().flat_map(|record| Block::all(&record.segment)).collect();
            self.copy_missing(&place, &shard, blocks, options, &mut backup).await?;
            listed.extend(records.into_iter().map(|record| {
                let Segment { id, size, block_size } = record.segment;
                (id, size, block_size, record.replication)
            }));
        }

        let list = volumes.spool()?.join("backup.segments");
        disk::write_json(&list, &listed)?;
        let mut files =
            vec![("metastore.db".into(), image.path.clone()), ("segments".into(), list.clone())];
        other_files(&volumes.data, "", &mut files)?;
        let earlier = match place.bundles().await?.last().filter(|_| !options.verify) {
            Some(name) => Bundle::read(&place, name).await.ok(),
            None => None,
        };
        let stored = image.bundle.clone().store(&place, &files, earlier).await;
        fs::remove_file(&list).at(&list).and(stored)?;
        if let Some(keep) = options.keep {
            self.prune(&place, &backup.name, keep.get()).await?;
        }
        Ok(backup)
    }

    async fn copy_missing(
        &self,
        place: &Arc<Volume>,
        shard: &str,
        blocks: Vec<Block>,
        options: BackupOptions,
        backup: &mut Backup,
    ) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let there = &place.list(shard).await?;
        let copy = |block: Block| async move {
            if there.get(&block.to_string()) == Some(&block.stored_len())
                && (!options.verify || verify(from_ref(place), &block).await.is_ok())
            {
                return Ok(0);
            }
            match place.put(&block, self.0.volumes.stored_bytes(&block)?).await {
                Ok(()) => Ok(block.len),
                Err(e) => Err(error!(Io, "the backup failed: {}", e.message)
                    .with_hint("if a block has no good copy, skep fsck names its file")),
            }
        };
        let mut copies = stream::iter(blocks).map(copy).buffer_unordered(PARALLEL_BLOCKS);
        while let Some(bytes) = copies.try_next().await? {
            backup.blocks += 1;
            backup.copied_blocks += u64::from(bytes > 0);
            backup.copied_bytes += bytes;
        }
        Ok(())
    }

    async fn prune(&self, place: &Volume, newest: &str, keep: usize) -> Result<()> {
        let older = place.bundles().await?.into_iter().rev().filter(|name| name != newest);
        let kept: Vec<_> = older.take(keep - 1).chain([newest.to_owned()]).collect();
        let (mut needed, mut files) = (HashSet::new(), HashSet::new());
        for name in &kept {
            let bundle = Bundle::read(place, name).await?;
            files.extend(bundle.stored_names());
            let segments = segments_of(&bundle, place, &self.0.volumes.spool()?).await?;
            needed.extend(segments.into_iter().map(|(segment, _)| segment.id));
        }
        place.remove_bundles(|name| !files.contains(name)).await?;
        for shard in shards() {
            let names = place.list(&shard).await?.into_keys();
            let unneeded = names.filter(|name| !needed.contains(segment_of(name)));
            place.remove(unneeded.map(|name| format!("{shard}/{name}")).collect()).await?;
        }
        Ok(())
    }
}
