//! A bounded cache of decoded, compact columns of immutable files.
//!
//! A column may push out only those that have gone unused since it was last asked for. So a scan
//! that is larger than the cache, or that runs once, leaves what is there in place.

mod block;
mod encode;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) use block::{Block, Codes, Packed, Rows, with_codes};
use object_store::path::Path;
use parking_lot::Mutex;

/// How many columns that are not held are remembered as having been asked for.
const MAX_MISSES: usize = 1 << 18;

/// One column of one range of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Stands for all that decides how the file's bytes become values.
    pub reading: u128,
    pub file: Arc<Path>,
    pub range: Option<(i64, i64)>,
    pub column: usize,
}

pub(crate) type Blocks = Arc<[Arc<Block>]>;

/// Counts look-ups. Zero is before the first.
pub(crate) type Tick = u64;

pub(crate) enum Lookup {
    Hit(Blocks),
    /// With when it was last asked for.
    Miss(Tick),
}

#[derive(Debug)]
struct Entry {
    blocks: Blocks,
    bytes: usize,
    used: Tick,
}

#[derive(Debug, Default)]
struct State {
    now: Tick,
    entries: HashMap<Key, Entry>,
    by_use: BTreeMap<Tick, Key>,
    misses: HashMap<Key, Tick>,
}

#[derive(Debug)]
pub struct ColumnCache {
    capacity: usize,
    /// What running queries leave of the memory limit.
    room: AtomicUsize,
    /// Those of the entries, and of the columns being filled.
    bytes: AtomicUsize,
    state: Mutex<State>,
    hasher: RandomState,
}

impl ColumnCache {
    pub fn new(capacity: usize) -> Self {
        let (state, hasher) = Default::default();
        Self { capacity, room: capacity.into(), bytes: 0.into(), state, hasher }
    }

    /// A keyed hash, too long to collide.
    pub(crate) fn digest(&self, text: &str) -> u128 {
        let [high, low] = [0, 1].map(|half| u128::from(self.hasher.hash_one((half, text))));
        high << 64 | low
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Those that it holds columns of, or remembers being asked for.
    pub fn files(&self) -> HashSet<Path> {
        let state = self.state.lock();
        let keys = state.entries.keys().chain(state.misses.keys());
        let files: Vec<_> = keys.map(|key| Arc::clone(&key.file)).collect();
        drop(state);
        files.iter().map(|file| Path::clone(file)).collect()
    }

    pub fn forget(&self, files: &HashSet<Path>) {
        let state = &mut *self.state.lock();
        state.misses.retain(|key, _| !files.contains(&key.file));
        for (_, entry) in state.entries.extract_if(|key, _| files.contains(&key.file)) {
            state.by_use.remove(&entry.used);
            self.bytes.fetch_sub(entry.bytes, Relaxed);
        }
    }

    pub(crate) fn set_room(&self, room: usize) {
        self.room.store(room, Relaxed);
        self.make_room(Tick::MAX);
    }

    /// Drops entries last used before `before` until all fits. False if it still does not.
    fn make_room(&self, before: Tick) -> bool {
        while self.bytes() > self.capacity.min(self.room.load(Relaxed)) {
            let mut state = self.state.lock();
            let Some(oldest) = state.by_use.first_entry().filter(|oldest| *oldest.key() < before)
            else {
                return false;
            };
            let key = oldest.remove();
            let bytes = state.entries.remove(&key).map_or(0, |entry| entry.bytes);
            self.bytes.fetch_sub(bytes, Relaxed);
        }
        true
    }

    pub(crate) fn look_up(&self, key: &Key) -> Lookup {
        let state = &mut *self.state.lock();
        state.now += 1;
        if let Some(entry) = state.entries.get_mut(key) {
            let key = state.by_use.remove(&std::mem::replace(&mut entry.used, state.now));
            state.by_use.extend(key.map(|key| (state.now, key)));
            return Lookup::Hit(Arc::clone(&entry.blocks));
        }
        if state.misses.len() == MAX_MISSES {
            state.misses.clear();
        }
        Lookup::Miss(state.misses.insert(key.clone(), state.now).unwrap_or(0))
    }

    /// Whether a column last asked for at `asked` is likely to find room.
    pub(crate) fn would_admit(&self, asked: Tick) -> bool {
        let is_roomy = self.bytes() < self.capacity.min(self.room.load(Relaxed)) / 20 * 19;
        is_roomy
            || self.state.lock().by_use.first_key_value().is_some_and(|(&used, _)| used < asked)
    }
}

/// A column on its way into the cache. Dropped, it gives its room back.
pub(crate) struct Filling {
    cache: Arc<ColumnCache>,
    key: Key,
    asked: Tick,
    blocks: Vec<Arc<Block>>,
    bytes: usize,
}

impl Filling {
    pub fn new(cache: &Arc<ColumnCache>, key: Key, asked: Tick) -> Self {
        let bytes = 2 * size_of::<Key>() + size_of::<Entry>() + Path::as_ref(&key.file).len();
        cache.bytes.fetch_add(bytes, Relaxed);
        Self { cache: Arc::clone(cache), key, asked, blocks: Vec::new(), bytes }
    }

    /// `None` if there is no room for the block.
    pub fn push(mut self, block: Arc<Block>) -> Option<Self> {
        let bytes = block.bytes();
        self.bytes += bytes;
        self.cache.bytes.fetch_add(bytes, Relaxed);
        self.blocks.push(block);
        self.cache.make_room(self.asked).then_some(self)
    }

    pub fn finish(mut self) {
        let state = &mut *self.cache.state.lock();
        if !state.entries.contains_key(&self.key) {
            state.now += 1;
            state.misses.remove(&self.key);
            state.by_use.insert(state.now, self.key.clone());
            let (blocks, bytes) =
                (std::mem::take(&mut self.blocks), std::mem::take(&mut self.bytes));
            let entry = Entry { blocks: blocks.into(), bytes, used: state.now };
            state.entries.insert(self.key.clone(), entry);
        }
    }
}

impl Drop for Filling {
    fn drop(&mut self) {
        self.cache.bytes.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::Float64Array;

    use super::*;

    const COLUMN_BYTES: usize = 80_000;

    /// Reads a column through the cache, and tells whether it was there.
    fn read(cache: &Arc<ColumnCache>, column: usize) -> bool {
        let key = Key { reading: 0, file: Path::from("f").into(), range: None, column };
        let Lookup::Miss(asked) = cache.look_up(&key) else { return true };
        let block = Block::encode(Arc::new(Float64Array::from(vec![0.5; COLUMN_BYTES / 8])));
        if let Some(filling) = Filling::new(cache, key, asked).push(Arc::new(block)) {
            filling.finish();
        }
        false
    }

    fn hits(cache: &Arc<ColumnCache>, columns: std::ops::Range<usize>) -> usize {
        columns.filter(|&column| read(cache, column)).count()
    }

    fn cache_of_ten() -> Arc<ColumnCache> {
        Arc::new(ColumnCache::new(COLUMN_BYTES * 21 / 2))
    }

    #[test]
    fn a_repeated_scan_larger_than_the_cache_keeps_its_start() {
        let cache = cache_of_ten();
        assert_eq!([(); 3].map(|()| hits(&cache, 0..30)), [0, 10, 10]);
    }

    #[test]
    fn columns_in_use_replace_those_no_longer_used() {
        let cache = cache_of_ten();
        hits(&cache, 0..10);
        assert_eq!([(); 3].map(|()| hits(&cache, 10..15)), [0, 0, 5]);
    }

    #[test]
    fn it_gives_way_to_queries() {
        let cache = cache_of_ten();
        hits(&cache, 0..10);
        cache.set_room(COLUMN_BYTES * 7 / 2);
        assert!(cache.bytes() <= COLUMN_BYTES * 7 / 2);
        assert_eq!(hits(&cache, 7..10), 3);
    }
}
