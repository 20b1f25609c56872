//! A warehouse's volumes. Their list is a file, since it must outlive the metastore.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use skep_metastore::Metastore;
use skep_model::{ErrorKind, Result, error};

use super::{Volume, VolumeRecord};
use crate::block::Block;
use crate::disk::{self, AtPath};
use crate::outside::local;
use crate::stores::Stores;
use crate::{FileSystem, Location};

/// Without it, the one volume is [`FIRST`].
pub(crate) const LIST_FILE: &str = "volumes.json";
const FIRST: &str = "volume";
/// Has an empty file for each segment whose copies need looking at.
const REPAIRS: &str = "repairs";
/// For files that wait to be sent elsewhere.
const SPOOL: &str = "spool";

type List = Arc<[Arc<Volume>]>;

pub(crate) struct Volumes {
    pub data: PathBuf,
    pub warehouse: String,
    pub stores: Stores,
    list: Mutex<List>,
}

/// The order in which a block uses volumes: rendezvous hashing, so that a volume that comes or goes
/// leaves the others' order as it was. Those that have just failed are last.
pub(crate) fn ranked(volumes: &[Arc<Volume>], block: &Block) -> Vec<Arc<Volume>> {
    let mut ranked = volumes.to_vec();
    ranked.sort_by_cached_key(|volume| {
        (volume.has_failed(), Sha256::digest(format!("{block} {}", volume.record.id)).0)
    });
    ranked
}

impl FileSystem {
    /// Whether a folder has volumes, even if it has lost its metastore.
    pub fn has_blocks(data: &Path) -> bool {
        [FIRST, LIST_FILE].iter().any(|name| data.join(name).exists())
    }
}

impl Volumes {
    /// Refuses a data folder whose metastore is gone, before an empty one is made in its place.
    pub fn check_has_metastore(data: &Path) -> Result<()> {
        if FileSystem::has_blocks(data) && !Metastore::exists(data) {
            return Err(error!(
                Corrupt,
                "the warehouse in {} has lost its metastore",
                data.display()
            )
            .with_hint("put metastore.db back, or run skep restore --checkpoint"));
        }
        Ok(())
    }

    pub fn new(data: &Path, warehouse: &str, stores: Stores) -> Result<Self> {
        let (data, warehouse) = (data.to_owned(), warehouse.to_owned());
        let volumes = Self { data, warehouse, stores, list: <_>::default() };
        volumes.current()?;
        Ok(volumes)
    }

    /// Remote volumes are checked when they are first changed, so that starting needs no network.
    pub async fn open(metastore: &Metastore, stores: Stores) -> Result<Self> {
        let volumes = Self::new(metastore.folder(), metastore.warehouse_id(), stores)?;
        let (list, mut missing) = (volumes.known(), Vec::new());
        for volume in list.iter().filter(|volume| volume.root.is_local()) {
            if !volumes.data.join(LIST_FILE).exists()
                && super::ids_at(&volumes.stores, &volume.root).await?.is_none()
                && !metastore.snapshot().await?.has_segments().await?
            {
                volume.format().await?;
            }
            match volume.check().await {
                Err(foreign) if foreign.kind == ErrorKind::Corrupt => return Err(foreign),
                other => missing.extend(other.err()),
            }
        }
        if missing.len() == list.len() {
            return Err(missing.remove(0));
        }
        Ok(volumes)
    }

    /// The list as it was last read.
    pub fn known(&self) -> List {
        self.list.lock().clone()
    }

    /// The list as it is now: any process may have changed it.
    pub fn current(&self) -> Result<List> {
        let mut list = self.list.lock();
        let path = self.data.join(LIST_FILE);
        let first =
            || vec![VolumeRecord { id: "first".into(), place: FIRST.into(), draining: false }];
        let records: Vec<VolumeRecord> = disk::read_json(&path)?.unwrap_or_else(first);
        if records.iter().all(|record| record.draining) {
            return Err(error!(Corrupt, "{} names no volume to write to", path.display()));
        }
        if !list.iter().map(|volume| &volume.record).eq(&records) {
            *list = records.into_iter().map(|record| self.volume(record)).collect::<Result<_>>()?;
        }
        Ok(list.clone())
    }

    /// Those that take new blocks.
    pub fn active(&self) -> Result<Vec<Arc<Volume>>> {
        Ok(self.current()?.iter().filter(|volume| !volume.record.draining).cloned().collect())
    }

    /// The size of the disks that hold local volumes, and the bytes that are free on them.
    pub fn space(&self) -> Result<(u64, u64)> {
        let disk = |volume: &Arc<Volume>| {
            Some((volume.folder()?.metadata().ok()?.dev(), volume.space().ok()??))
        };
        let disks: HashMap<_, _> = self.active()?.iter().filter_map(disk).collect();
        Ok(disks.values().fold((0, 0), |all, (size, free)| (all.0 + size, all.1 + free)))
    }

    pub fn records(&self) -> Result<Vec<VolumeRecord>> {
        Ok(self.current()?.iter().map(|volume| volume.record.clone()).collect())
    }

    pub fn save(&self, records: &[VolumeRecord]) -> Result<()> {
        disk::write_json(&self.data.join(LIST_FILE), &records)?;
        self.current().map(drop)
    }

    fn folder(&self) -> Location {
        local(&self.data)
    }

    fn volume(&self, record: VolumeRecord) -> Result<Arc<Volume>> {
        let is_url = record.place.contains("://");
        let root = if is_url { record.place.parse()? } else { self.folder().join(&record.place) };
        Ok(Arc::new(Volume::new(record, root, &self.warehouse, &self.stores)))
    }

    /// A volume at `root`, which is not in the list yet.
    pub fn describe(&self, id: String, root: &Location) -> Result<Arc<Volume>> {
        let place = root.relative_to(&self.folder()).map_or(root.to_string(), str::to_owned);
        self.volume(VolumeRecord { id, place, draining: false })
    }

    /// Refuses a place that holds the data folder or a volume, or lies in a volume.
    pub fn check_apart(&self, root: &Location) -> Result<()> {
        let roots = self.current()?.iter().map(|volume| volume.root.clone()).collect::<Vec<_>>();
        let folder = self.folder();
        let held = roots.iter().chain([&folder]).find(|other| root.contains(other));
        match held.or(roots.iter().find(|other| other.contains(root))) {
            Some(other) => {
                Err(error!(Invalid, "{root} overlaps {other}, which the warehouse uses"))
            }
            None => Ok(()),
        }
    }

    pub fn spool(&self) -> Result<PathBuf> {
        let folder = self.data.join(SPOOL);
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(folder)
    }

    /// Asks for a segment's copies to be verified and counted: by the server soon, or as this
    /// command ends. If that fails, the regular scrub comes to them.
    pub fn request_repair(&self, segment: &str) {
        let folder = self.data.join(REPAIRS);
        _ = fs::create_dir_all(&folder).and_then(|()| fs::File::create(folder.join(segment)));
    }

    /// The segments that were asked for, and the files that say so.
    pub fn repair_requests(&self) -> Result<Vec<(String, PathBuf)>> {
        disk::entries(&self.data.join(REPAIRS))
    }
}
