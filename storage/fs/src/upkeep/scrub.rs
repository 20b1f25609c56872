//! Comparing the volumes with the metastore, a shard at a time, and mending what differs.
//!
//! A copy is removed only once as many others as the block asks for have just been verified or
//! written. One scrub has a shard at a time, in any process, so two never remove each other's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::slice::from_ref;
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_metastore::{SegmentRecord, now};
use skep_model::{Error, Result};

use crate::FileSystem;
use crate::block::{Block, segment_of, shard_of};
use crate::disk;
use crate::volume::{Volume, ranked, stored_bytes, verify};

const LOCK: &str = "scrub.lock";
/// The next shard to verify in the background, and when the last was.
pub(super) const PROGRESS_FILE: &str = "scrub.json";
const USUAL_INTERVAL: u64 = 7 * 24 * 3600;
const PARALLEL_BLOCKS: usize = 4;
const SET_ASIDE: &str = "set-aside";

#[derive(Clone, Copy, Debug, Default)]
pub struct Scrub {
    /// Read every copy, rather than trust one of the right size.
    pub verify: bool,
    pub repair: bool,
    /// Also look for blocks that the metastore does not know. A repair sets them aside.
    pub find_unknown: bool,
}

impl Scrub {
    pub(crate) const REPAIR: Self = Self { verify: false, repair: true, find_unknown: false };
    const MEND: Self = Self { verify: true, ..Self::REPAIR };
}

/// What a scrub left behind it, and what it did.
#[derive(Clone, Debug, Default)]
pub struct Health {
    pub blocks: u64,
    pub bytes: u64,
    pub lost_blocks: u64,
    pub under_replicated: u64,
    pub over_replicated: u64,
    pub damaged_copies: u64,
    pub unknown_blocks: u64,
    pub copies_made: u64,
    pub copies_removed: u64,
    pub set_aside: u64,
    /// The last thing that stood in the way of a repair.
    pub failure: Option<Error>,
    /// Blocks that a draining volume may still be needed for.
    pub(crate) undrained: u64,
    pub(crate) lost_segments: BTreeSet<String>,
    pub(crate) weak_segments: BTreeSet<String>,
}

impl Health {
    /// Whether every block has all its copies, and none is damaged.
    pub fn is_healthy(&self) -> bool {
        self.lost_blocks + self.under_replicated + self.damaged_copies == 0
    }

    pub(super) fn log(&self) {
        let Self { copies_made, copies_removed, lost_blocks, under_replicated, .. } = self;
        if copies_made + copies_removed > 0 {
            tracing::info!(copies_made, copies_removed, "repaired blocks");
        }
        if !self.is_healthy() {
            tracing::warn!(lost_blocks, under_replicated, "blocks lack copies: run skep fsck");
        }
    }
}

/// The files of one shard, on each volume that could be listed.
struct Shard<'a> {
    options: Scrub,
    listings: Vec<(Arc<Volume>, HashMap<String, u64>)>,
    /// The volumes that take blocks, whether they work or not.
    active: usize,
    health: &'a Mutex<Health>,
}

impl Shard<'_> {
    async fn examine(&self, record: &SegmentRecord, block: Block) {
        let (name, wanted) = (block.to_string(), self.active.min(record.replication.into()));
        let (mut good, mut bad, mut free) = (Vec::new(), Vec::new(), Vec::new());
        for (volume, files) in &self.listings {
            match files.get(&name) {
                None => free.push(volume.clone()),
                Some(&size) if size == block.stored_len() => good.push(volume.clone()),
                Some(_) => bad.push(volume.clone()),
            }
        }
        let stays = |volume: &&Arc<Volume>| !volume.record.draining;
        let staying = |volumes: &[Arc<Volume>]| volumes.iter().filter(stays).count();
        let has_surplus = good.len() + bad.len() > wanted.min(staying(&good));
        if self.options.verify || self.options.repair && has_surplus {
            for volume in std::mem::take(&mut good) {
                let is_sound = verify(from_ref(&volume), &block).await.is_ok();
                if is_sound { &mut good } else { &mut bad }.push(volume);
            }
        }
        // Copies that are damaged in different places still make a whole.
        let sources = [&good[..], &bad[..]].concat();
        let is_lost = good.is_empty() && verify(&sources, &block).await.is_err();
        if self.options.repair && !is_lost {
            for target in [bad.clone(), ranked(&free, &block)].concat().iter().filter(stays) {
                if staying(&good) < wanted
                    && self.note(target.put(&block, stored_bytes(&sources, &block)).await)
                {
                    bad.retain(|volume| !volume.is(target));
                    good.push(target.clone());
                    self.health.lock().copies_made += 1;
                }
            }
            if has_surplus && staying(&good) >= wanted {
                good = ranked(&good, &block);
                good.sort_by_key(|volume| volume.record.draining);
                for volume in [good.split_off(wanted), std::mem::take(&mut bad)].concat() {
                    if self.note(volume.remove(vec![block.path()]).await) {
                        self.health.lock().copies_removed += 1;
                    }
                }
            }
        }

        let mut health = self.health.lock();
        health.undrained += u64::from(good.len() > staying(&good) || !is_lost && good.is_empty());
        if record.released.is_some() {
            return;
        }
        health.blocks += 1;
        health.bytes += block.len;
        health.damaged_copies += bad.len() as u64;
        health.over_replicated += u64::from(staying(&good) > wanted);
        if is_lost {
            health.lost_blocks += 1;
            health.lost_segments.insert(block.segment);
        } else if good.len() < wanted || !bad.is_empty() {
            health.under_replicated += u64::from(good.len() < wanted);
            health.weak_segments.insert(block.segment);
        }
    }

    /// Keeps a failure, and tells whether there was none.
    fn note(&self, result: Result<()>) -> bool {
        result.map_err(|error| self.health.lock().failure = Some(error)).is_ok()
    }
}

impl FileSystem {
    pub(crate) async fn scrub(
        &self,
        options: Scrub,
        shards: impl Iterator<Item = String> + Send,
    ) -> Result<Health> {
        let health = Mutex::default();
        for shard in shards {
            self.scrub_shard(options, &shard, None, &health).await?;
        }
        Ok(health.into_inner())
    }

    pub(super) async fn scrub_segments(
        &self,
        options: Scrub,
        segments: &BTreeSet<String>,
    ) -> Result<Health> {
        let health = Mutex::default();
        for shard in BTreeSet::from_iter(segments.iter().map(|id| shard_of(id))) {
            self.scrub_shard(options, shard, Some(segments), &health).await?;
        }
        Ok(health.into_inner())
    }

    async fn scrub_shard(
        &self,
        options: Scrub,
        shard: &str,
        only: Option<&BTreeSet<String>>,
        health: &Mutex<Health>,
    ) -> Result<()> {
        let _lock = disk::lock(self.0.volumes.data.join(LOCK)).await?;
        let snapshot = self.snapshot().await?;
        let (mut records, _lease) = (snapshot.segments(shard).await?, snapshot.lease());
        drop(snapshot);
        let volumes = self.0.volumes.current()?;
        let active = volumes.iter().filter(|volume| !volume.record.draining).count();
        let kept = self.kept_checkpoints()?;
        records.retain(|record| {
            // A reader may still need a dropped file that lies on a draining volume.
            let matters = record.released.is_none() || kept.hold(record) || active < volumes.len();
            matters && only.is_none_or(|only| only.contains(&record.segment.id))
        });
        let finds_unknown = options.find_unknown && only.is_none();
        if records.is_empty() && !finds_unknown {
            return Ok(());
        }

        // Listed after the snapshot, so they have every block that it names.
        let mut listings = Vec::new();
        for volume in volumes.iter() {
            match volume.list(shard).await {
                Ok(files) => listings.push((volume.clone(), files)),
                Err(error) => health.lock().failure = Some(error),
            }
        }
        let listed = Shard { options, listings, active, health };
        let blocks = records.iter().flat_map(|it| Block::all(&it.segment).map(move |b| (it, b)));
        let checks: Vec<_> = blocks.map(|(record, block)| listed.examine(record, block)).collect();
        stream::iter(checks).buffer_unordered(PARALLEL_BLOCKS).collect::<()>().await;
        if finds_unknown { self.find_unknown(shard, &listed).await } else { Ok(()) }
    }

    async fn find_unknown(&self, shard: &str, listed: &Shard<'_>) -> Result<()> {
        // In this order: a listed block whose writer is gone has been committed by now, if ever.
        let writers = self.0.leases.writers()?;
        let records = self.metastore().snapshot().await?.segments(shard).await?;
        let blocks = records.iter().flat_map(|record| Block::all(&record.segment));
        let known: HashSet<_> = blocks.map(|block| block.to_string()).collect();
        for (volume, files) in &listed.listings {
            for name in files.keys().filter(|name| !known.contains(*name)) {
                let file = volume.root.join(shard).join(name);
                if writers.iter().any(|lease| segment_of(name).starts_with(lease))
                    || volume.stores.status(&file).await?.is_none()
                {
                    continue;
                }
                if listed.options.repair {
                    let aside = volume.root.join(SET_ASIDE);
                    volume.stores.mkdir(&aside).await?;
                    volume.stores.rename(&file, &aside.join(name)).await?;
                    listed.health.lock().set_aside += 1;
                } else {
                    listed.health.lock().unknown_blocks += 1;
                }
            }
        }
        Ok(())
    }

    /// Mends the segments that reads found damaged, and those whose replication was changed.
    pub async fn repair_requested(&self) -> Result<()> {
        let requests: BTreeMap<String, PathBuf> =
            self.0.volumes.repair_requests()?.into_iter().collect();
        // Removed first, so that a request made meanwhile stands.
        requests.values().try_for_each(|request| disk::remove(request))?;
        self.scrub_segments(Scrub::MEND, &requests.into_keys().collect()).await?.log();
        Ok(())
    }

    /// Reads all blocks once in each interval, spread evenly over it and across restarts.
    pub(super) async fn verify_next_shard(&self) -> Result<()> {
        let interval =
            self.0.volumes.stores.settings.scrub_interval.map_or(USUAL_INTERVAL, u64::from);
        let step = (interval.saturating_mul(1000) / 256).max(1);
        let path = self.0.volumes.data.join(PROGRESS_FILE);
        let Ok(Some((next, last))) = disk::read_json::<(u8, i64)>(&path) else {
            return disk::write_json(&path, &(0, now()));
        };
        let due = (now().abs_diff(last) / step).min(256);
        if due == 0 {
            return Ok(());
        }
        let shards = (0..due).map(|n| format!("{:02x}", next.wrapping_add(n as u8)));
        self.scrub(Scrub::MEND, shards).await?.log();
        disk::write_json(&path, &(next.wrapping_add(due as u8), now()))
    }
}
