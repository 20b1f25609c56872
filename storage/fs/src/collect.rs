//! Removing the blocks that no file, reader or writer holds.
//!
//! Only blocks known to be garbage go: those of files that a commit dropped, and those that a dead
//! writer never committed. The volume is never searched for blocks that the metastore does not
//! know, so an older copy of the metastore destroys nothing newer than itself.

use std::collections::HashSet;
use std::time::Duration;

use skep_metastore::SegmentRecord;
use skep_model::Result;

use crate::FileSystem;
use crate::disk::{self, blocking};
use crate::outside::STAGING_PREFIX;

const INTERVAL: Duration = Duration::from_secs(5);

impl FileSystem {
    /// Removes all the garbage that can go now. Any number of processes may do so at once.
    pub async fn collect(&self) -> Result<()> {
        self.collect_dropped_files().await?;
        self.collect_dead_writers().await
    }

    /// Collects every few seconds: a server's background task.
    pub async fn collect_forever(self) {
        loop {
            self.collect_or_warn().await;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    pub(crate) async fn collect_or_warn(&self) {
        if let Err(error) = self.collect().await {
            tracing::warn!(%error, "could not collect unused blocks");
        }
    }

    async fn collect_dropped_files(&self) -> Result<()> {
        // The order matters: see `Leases::read`.
        let mut garbage = self.metastore().snapshot().await?.released_segments().await?;
        let fs = self.clone();
        let collected = blocking(move || {
            let oldest = fs.0.leases.oldest_reader()?.unwrap_or(i64::MAX);
            garbage.retain(|record| record.released <= Some(oldest));
            let mut shards = HashSet::new();
            for SegmentRecord { segment, .. } in &garbage {
                fs.0.volume.block_paths(segment).iter().try_for_each(|p| disk::remove(p))?;
                shards.insert(fs.0.volume.shard(&segment.id));
            }
            shards.iter().try_for_each(|shard| disk::sync(shard))?;
            Ok(garbage)
        });
        let collected = collected.await?;
        if collected.is_empty() {
            return Ok(());
        }
        let transaction = self.metastore().begin().await?;
        transaction.forget_segments(&collected).await?;
        transaction.commit().await
    }

    async fn collect_dead_writers(&self) -> Result<()> {
        // Each is dead before its snapshot is taken, so that snapshot has all that it committed.
        for lease in self.0.leases.dead_writers()? {
            let snapshot = self.metastore().snapshot().await?;
            let committed: HashSet<_> =
                snapshot.segments(&lease.id).await?.into_iter().map(|it| it.segment.id).collect();
            drop(snapshot);
            let folders = lease.folders()?;
            if !folders.is_empty() && !self.0.outside.finish_journals().await?.is_empty() {
                // An unfinished journal may yet need the staged files.
                continue;
            }
            let shard = self.0.volume.shard(&lease.id);
            blocking(move || {
                for (name, path) in disk::entries(&shard)? {
                    let file_id = name.split_once('.').map_or("", |(id, _)| id);
                    if file_id.starts_with(&lease.id) && !committed.contains(file_id) {
                        disk::remove(&path)?;
                    }
                }
                let staged = format!("{STAGING_PREFIX}{}", lease.id);
                for folder in folders {
                    for (name, path) in disk::entries(&folder)? {
                        if name.starts_with(&staged) {
                            disk::remove(&path)?;
                        }
                    }
                }
                lease.release()
            })
            .await?;
        }
        Ok(())
    }
}
