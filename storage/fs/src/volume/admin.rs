//! Adding and draining volumes.

use std::sync::Arc;
use std::time::Duration;

use skep_model::{Error, Result, bail, error};

use super::{Volume, VolumeRecord, ids_at};
use crate::block::shards;
use crate::disk;
use crate::upkeep::{Health, Scrub};
use crate::{FileSystem, Location};

const LOCK: &str = "volumes.lock";

#[derive(Clone, Debug)]
pub struct VolumeStatus {
    /// A folder or URL.
    pub name: String,
    pub draining: bool,
    /// Why it cannot be used.
    pub failure: Option<Error>,
    /// The size of a local volume's disk, and the bytes that are free on it.
    pub space: Option<(u64, u64)>,
}

impl FileSystem {
    pub async fn volumes(&self) -> Result<Vec<VolumeStatus>> {
        let status = async |volume: Arc<Volume>| VolumeStatus {
            name: volume.to_string(),
            draining: volume.record.draining,
            failure: volume.check().await.err(),
            space: volume.space().ok().flatten(),
        };
        Ok(futures::future::join_all(self.0.volumes.current()?.iter().cloned().map(status)).await)
    }

    /// Makes an empty directory a volume. It also takes back one that is being drained, one that
    /// has moved, and an empty one where a lost one was.
    pub async fn add_volume(&self, root: &Location) -> Result<Health> {
        let volumes = &self.0.volumes;
        let lock = disk::lock(volumes.data.join(LOCK)).await?;
        let mut others = volumes.current()?.to_vec();
        if others.extract_if(.., |other| other.root == *root).count() == 0 {
            volumes.check_apart(root)?;
        }
        let volume = match ids_at(&volumes.stores, root).await? {
            Some([_, id]) => volumes.describe(id, root)?,
            None => {
                let volume = volumes.describe(uuid::Uuid::new_v4().simple().to_string(), root)?;
                volume.format_empty().await?;
                volume
            }
        };
        volume.check().await?;
        if volume.record.id == crate::upkeep::BACKUP {
            bail!(Invalid, "{volume} holds backups");
        }
        // One directory under two names would pass for two copies.
        for same in others.iter().filter(|other| other.is(&volume)) {
            if same.check().await.is_ok() {
                bail!(AlreadyExists, "{volume} is the volume {same}");
            }
        }
        others.retain(|other| !other.is(&volume));
        volumes.save(&records(others.iter().chain([&volume])))?;
        drop(lock);
        self.checkpoint().await?;
        self.scrub(Scrub::REPAIR, shards()).await
    }

    /// Moves a volume's blocks to the others, and forgets it. If it fails, the volume is still
    /// read but takes no new blocks.
    pub async fn drain_volume(&self, root: &Location) -> Result<Health> {
        let volumes = &self.0.volumes;
        let _lock = disk::lock(volumes.data.join(LOCK)).await?;
        let mut others = volumes.current()?.to_vec();
        let volume = others.extract_if(.., |other| other.root == *root).next();
        let volume = volume.ok_or_else(|| error!(NotFound, "{root} is not one of the volumes"))?;
        if others.iter().all(|other| other.record.draining) {
            return Err(
                error!(Invalid, "{volume} is the last volume").with_hint("add another first")
            );
        }
        let draining = VolumeRecord { draining: true, ..volume.record.clone() };
        volumes.save(&[records(others.iter()), vec![draining]].concat())?;

        // Those that began earlier may yet commit blocks that are on it.
        for writer in self.0.leases.writers()? {
            while self.0.leases.is_writing(&writer)? {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        let health = self.scrub(Scrub::REPAIR, shards()).await?;
        if health.undrained > 0 || !health.lost_segments.is_empty() {
            let cause = health.failure.map_or("some have no good copy".into(), |e| e.message);
            return Err(error!(Io, "not all blocks of {volume} could be moved: {cause}")
                .with_hint("skep fsck names the files; mend or delete them, and drain again"));
        }
        volumes.save(&records(others.iter()))?;
        self.checkpoint().await?;
        // It may well be a lost one.
        _ = volume.remove_bundles(|_| true).await;
        Ok(health)
    }
}

fn records<'a>(volumes: impl Iterator<Item = &'a Arc<Volume>>) -> Vec<VolumeRecord> {
    volumes.map(|volume| volume.record.clone()).collect()
}
