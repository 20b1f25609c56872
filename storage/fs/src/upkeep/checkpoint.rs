//! A copy of the metastore on every volume, since blocks mean nothing without it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_metastore::{SegmentRecord, now};
use skep_model::Result;

use super::bundle::Bundle;
use super::succeeded;
use crate::{FileSystem, ReadLease, disk};

const LOCK: &str = "checkpoint.lock";
pub(super) const KEPT_FILE: &str = "checkpoint.json";
const USUAL_INTERVAL: u64 = 600;

/// The checkpoints whose blocks are kept: the last, and one that is being written.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Kept {
    pub generations: Vec<i64>,
    /// When the last was finished.
    pub time: i64,
}

impl Kept {
    pub fn hold(&self, segment: &SegmentRecord) -> bool {
        self.generations.iter().any(|&generation| segment.is_held_at(generation))
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        disk::write_json(&data.join(KEPT_FILE), self)
    }
}

/// A copy of the metastore in the spool, whose blocks stay for as long as it does.
pub(super) struct Image {
    pub path: PathBuf,
    pub bundle: Bundle,
    _lease: ReadLease,
}

impl Drop for Image {
    fn drop(&mut self) {
        _ = disk::remove(&self.path);
    }
}

impl FileSystem {
    pub(super) fn kept_checkpoints(&self) -> Result<Kept> {
        Ok(disk::read_json(&self.0.volumes.data.join(KEPT_FILE))?.unwrap_or_default())
    }

    /// The caller holds a lock that makes the name its own.
    pub(super) async fn image(&self, name: &str) -> Result<Image> {
        let volumes = &self.0.volumes;
        let bundle = Bundle::new(&volumes.warehouse, 0, volumes.records()?);
        let _lease = self.snapshot().await?.lease();
        let mut image = Image { path: volumes.spool()?.join(name), bundle, _lease };
        for leftover in [name, &format!("{name}-journal")] {
            disk::remove(&image.path.with_file_name(leftover))?;
        }
        image.bundle.generation = self.metastore().write_image(&image.path).await?;
        Ok(image)
    }

    /// Writes a checkpoint in place of the last, and tells its name. One volume is enough.
    pub async fn checkpoint(&self) -> Result<String> {
        let data = &self.0.volumes.data;
        let _lock = disk::lock(data.join(LOCK)).await?;
        let image = self.image("checkpoint.db").await?;
        let Bundle { name, generation, .. } = &image.bundle;
        let before = self.kept_checkpoints()?;
        Kept { generations: [&before.generations[..], &[*generation]].concat(), ..before }
            .save(data)?;

        let files = [("metastore.db".to_owned(), image.path.clone())];
        let (mut holders, mut failure) = (Vec::new(), Ok(()));
        for volume in self.0.volumes.active()? {
            match image.bundle.clone().store(&volume, &files, None).await {
                Ok(()) => holders.push(volume),
                Err(error) => {
                    _ = volume.remove_bundles(|file| file.starts_with(name)).await;
                    failure = Err(error);
                }
            }
        }
        if holders.is_empty() {
            before.save(data)?;
            return failure.map(|()| name.clone());
        }
        succeeded("write the checkpoint to every volume", failure);
        for volume in holders {
            volume.remove_bundles(|file| !file.starts_with(name)).await?;
        }
        Kept { generations: vec![*generation], time: now() }.save(data)?;
        Ok(name.clone())
    }

    /// A server that stops does not wait for the interval to pass.
    pub(super) async fn checkpoint_if_due(&self, is_stopping: bool) -> Result<()> {
        let seconds = self.0.volumes.stores.settings.checkpoint_interval.unwrap_or(USUAL_INTERVAL);
        let kept = self.kept_checkpoints()?;
        let is_time = is_stopping || now().abs_diff(kept.time) / 1000 >= seconds;
        if seconds > 0 && is_time {
            let generation = self.metastore().snapshot().await?.generation();
            if kept.generations != [generation] {
                self.checkpoint().await?;
            }
        }
        Ok(())
    }
}
