//! Removing the blocks that no file, checkpoint, reader or writer holds. The trash and snapshots
//! hold theirs as files, and a backup as a reader.
//!
//! Only blocks known to be garbage go: those of files that a commit dropped, and those that a dead
//! writer never committed. So an older copy of the metastore destroys nothing newer than itself.

use std::collections::HashSet;

use skep_model::Result;

use super::succeeded;
use crate::block::{Block, segment_of, shard_of};
use crate::disk::{self, blocking};
use crate::lease::DeadLease;
use crate::outside::STAGING_PREFIX;
use crate::{FileSystem, Location};

impl FileSystem {
    /// Removes all the garbage that can go now. Any number of processes may do so at once. While
    /// a volume cannot be reached the garbage stays on record, and is removed from the others.
    pub async fn collect(&self) -> Result<()> {
        let mut result = self.collect_released_segments().await;
        for lease in self.0.leases.dead_writers()? {
            result = result.and(self.collect_dead_writer(lease).await);
        }
        result
    }

    async fn collect_released_segments(&self) -> Result<()> {
        // The order matters: see `Leases::read`. A checkpoint is a reader until it is on record.
        let mut garbage = self.metastore().snapshot().await?.released_segments().await?;
        let fs = self.clone();
        let oldest = blocking(move || fs.0.leases.oldest_reader()).await?.unwrap_or(i64::MAX);
        let kept = self.kept_checkpoints()?;
        garbage.retain(|record| record.released <= Some(oldest) && !kept.hold(record));
        if garbage.is_empty() {
            return Ok(());
        }
        let blocks = garbage.iter().flat_map(|record| Block::all(&record.segment));
        let paths: Vec<_> = blocks.map(|block| block.path()).collect();
        let mut result = Ok(());
        for volume in self.0.volumes.current()?.iter() {
            result = result.and(volume.remove(paths.clone()).await);
        }
        result?;
        let transaction = self.metastore().begin().await?;
        transaction.forget_segments(&garbage).await?;
        transaction.commit().await
    }

    async fn collect_dead_writer(&self, lease: DeadLease) -> Result<()> {
        // It is dead before the snapshot is taken, so the snapshot has all that it committed.
        let committed = self.metastore().snapshot().await?.segments(&lease.id).await?;
        let committed: HashSet<_> = committed.into_iter().map(|it| it.segment.id).collect();
        let folders = lease.folders()?;
        if !folders.is_empty() && !self.0.outside.finish_journals().await?.is_empty() {
            // An unfinished journal may yet need the staged files.
            return Ok(());
        }
        for (name, path) in disk::entries(&self.0.volumes.spool()?)? {
            if name.starts_with(&lease.id) {
                disk::remove(&path)?;
            }
        }
        for folder in folders {
            // The write may have failed because the folder can never be reached.
            succeeded("remove staged files", self.remove_staged(&folder, &lease.id).await);
        }
        let (shard, mut result) = (shard_of(&lease.id), Ok(()));
        for volume in self.0.volumes.current()?.iter() {
            let remove = async {
                let mut names = Vec::from_iter(volume.list(shard).await?.into_keys());
                names.retain(|it| it.starts_with(&lease.id) && !committed.contains(segment_of(it)));
                volume.remove(names.iter().map(|name| format!("{shard}/{name}")).collect()).await
            };
            result = result.and(remove.await);
        }
        result.and_then(|()| lease.release())
    }

    async fn remove_staged(&self, folder: &Location, lease: &str) -> Result<()> {
        let (stores, staged) = (&self.0.volumes.stores, format!("{STAGING_PREFIX}{lease}"));
        for object in stores.list(folder).await? {
            if object.name.starts_with(&staged) {
                stores.remove(&folder.join(&object.name)).await?;
            }
        }
        Ok(())
    }
}
