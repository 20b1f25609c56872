//! The build side of a join, indexed by its keys.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray,
    make_comparator,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::JoinSpec;
use crate::batch;
use crate::exec::Memory;
use crate::integers::{self, Integer, with_integer_type};
use crate::key_set::{Bitmap, KeySet, hash_rows};

/// Ends a chain of rows.
pub(super) const NO_ROW: u32 = u32::MAX;

/// The most memory that the index takes for each row.
pub(super) const INDEX_BYTES: usize = 48;

/// Finds the first row with a key.
enum Index {
    /// One whole-number key, looked up by position. In a sparse range a key's position is its rank
    /// among the keys, so `ranks` counts the keys before each word of the bitmap.
    Direct { bitmap: Arc<Bitmap>, ranks: Option<Vec<u32>>, firsts: Vec<u32> },
    /// Open addressing. A slot has the high half of the key's hash above the row.
    Hashed { slots: Vec<u64> },
}

const EMPTY_SLOT: u64 = u64::MAX;
const TAG: u64 = !(u32::MAX as u64);

pub(crate) struct Table {
    pub rows: RecordBatch,
    keys: Vec<ArrayRef>,
    index: Index,
    /// The next row with the same key. Empty if no two rows have the same.
    pub next: Vec<u32>,
    /// Empty unless the join tracks its build rows.
    pub matched: Vec<AtomicBool>,
    _memory: Memory,
}

/// Rows of a probe batch, each beside a build row with the same key.
#[derive(Default)]
pub(super) struct Pairs {
    pub probe: Vec<u32>,
    pub build: Vec<u32>,
}

/// The rows in which no key is NULL.
fn complete(keys: &[ArrayRef]) -> Option<NullBuffer> {
    keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()))
}

/// Compares one key of two sets of rows.
enum Equality {
    Narrow(ScalarBuffer<i32>, ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>, ScalarBuffer<i64>),
    Text(StringViewArray, StringViewArray),
    Other(DynComparator),
}

impl Equality {
    /// Unless `nulls_equal`, rows with a NULL may get any answer.
    fn new(left: &ArrayRef, right: &ArrayRef, nulls_equal: bool) -> Result<Self> {
        let heeds_nulls = nulls_equal && left.null_count() + right.null_count() > 0;
        Ok(match left.data_type() {
            DataType::Int32 | DataType::Date32 if !heeds_nulls => {
                Self::Narrow(integers::bits(left), integers::bits(right))
            }
            DataType::Int64 if !heeds_nulls => {
                Self::Wide(integers::bits(left), integers::bits(right))
            }
            DataType::Utf8View if !heeds_nulls => {
                Self::Text(left.as_string_view().clone(), right.as_string_view().clone())
            }
            _ => Self::Other(make_comparator(left, right, SortOptions::default())?),
        })
    }

    #[inline(always)]
    fn holds(&self, a: usize, b: usize) -> bool {
        match self {
            Self::Narrow(left, right) => left[a] == right[b],
            Self::Wide(left, right) => left[a] == right[b],
            Self::Text(left, right) if left.views()[a] as u32 <= MAX_INLINE_VIEW_LEN => {
                left.views()[a] == right.views()[b]
            }
            Self::Text(left, right) => left.value(a) == right.value(b),
            Self::Other(compare) => compare(a, b).is_eq(),
        }
    }
}

fn equality(
    left: &[ArrayRef],
    right: &[ArrayRef],
    nulls_equal: bool,
) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let keys = left.iter().zip(right).map(|(left, right)| Equality::new(left, right, nulls_equal));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    Ok(move |a, b| keys.iter().all(|key| key.holds(a, b)))
}

#[inline(always)]
fn rank(bitmap: &Bitmap, ranks: &[u32], position: usize) -> usize {
    let before = bitmap.words[position / 64] & ((1 << (position % 64)) - 1);
    (ranks[position / 64] + before.count_ones()) as usize
}

/// Links rows with equal keys. Rows are added from the last, so that chains run forward.
struct Chains {
    next: Vec<u32>,
    rows: usize,
}

impl Chains {
    #[inline(always)]
    fn link(&mut self, row: usize, next: u32) {
        if next != NO_ROW {
            self.next.resize(self.rows, NO_ROW);
            self.next[row] = next;
        }
    }
}

impl Table {
    /// `bytes` is the size of the rows.
    pub fn new(spec: &JoinSpec, rows: RecordBatch, bytes: usize, memory: Memory) -> Result<Self> {
        let keys = batch::evaluate(&spec.build_keys, &rows)?;
        let count = rows.num_rows();
        let complete = complete(&keys).filter(|nulls| nulls.null_count() > 0);
        let indexes_nulls = spec.nulls_equal && complete.is_some();
        let indexed = (0..count).rev().filter(|&row| {
            indexes_nulls || complete.as_ref().is_none_or(|complete| complete.is_valid(row))
        });
        let mut chains = Chains { next: Vec::new(), rows: count };
        let bitmap = if keys.len() == 1 && !indexes_nulls { Bitmap::of(&keys[0]) } else { None };
        let index = match bitmap {
            Some(bitmap) => Index::direct(bitmap, &keys[0], indexed, &mut chains),
            None => Index::hashed(&keys, spec.nulls_equal, indexed, &mut chains)?,
        };
        let tracked = if spec.tracks_build_rows() { count } else { 0 };
        let matched = std::iter::repeat_with(AtomicBool::default).take(tracked).collect();
        // Only a few far-apart keys make this more than was reserved, and by at most 6 MB.
        _ = memory
            .try_resize(bytes + index.bytes() + size_of_val(chains.next.as_slice()) + tracked);
        Ok(Self { rows, keys, index, next: chains.next, matched, _memory: memory })
    }

    /// Hands the keys to the scans that wait for them.
    pub fn publish_keys(&self, spec: &JoinSpec) -> Result<()> {
        for (position, filter) in &spec.key_filters {
            let keys = &self.keys[*position];
            let set = match &self.index {
                Index::Direct { bitmap, .. } => Some(KeySet::Exact(Arc::clone(bitmap))),
                _ if spec.nulls_equal && keys.logical_null_count() > 0 => None,
                _ => KeySet::of(keys)?,
            };
            if let Some(set) = set {
                filter.set(set);
            }
        }
        Ok(())
    }

    /// Each probe row that has a match, with the first one.
    pub(super) fn first_matches(
        &self,
        keys: &[ArrayRef],
        count: usize,
        nulls_equal: bool,
    ) -> Result<Pairs> {
        let mut firsts: Vec<u32> = match &self.index {
            Index::Direct { bitmap, ranks, firsts } => {
                with_integer_type!(keys[0].data_type(), T => {
                let keys = keys[0].as_primitive::<T>().values().iter();
                let positions = keys.map(|key| bitmap.position(key.widen()));
                match ranks {
                    None => positions.map(|position| firsts[position]).collect(),
                    Some(ranks) => positions
                        .map(|position| match bitmap.has_position(position) {
                            true => firsts[rank(bitmap, ranks, position)],
                            false => NO_ROW,
                        })
                        .collect(),
                }
            }, _ => vec![NO_ROW; count])
            }
            Index::Hashed { slots } => {
                let equal = equality(&self.keys, keys, nulls_equal)?;
                let hashes = hash_rows(keys, count)?;
                // A pass of its own lets the processor wait for many slots at once.
                let homes: Vec<_> = hashes.iter().map(|&hash| slots[home(slots, hash)]).collect();
                (hashes.into_iter().zip(homes).enumerate())
                    .map(|(row, (hash, first))| match first {
                        EMPTY_SLOT => NO_ROW,
                        _ => slots[find_slot(slots, hash, |build| equal(build, row))] as u32,
                    })
                    .collect()
            }
        };
        // A hashed index has NULL keys only if they are to match.
        if let Some(complete) = complete(keys)
            && !(nulls_equal && matches!(self.index, Index::Hashed { .. }))
        {
            (!complete.inner()).set_indices().for_each(|row| firsts[row] = NO_ROW);
        }
        let (mut probe, mut found) = (vec![0; count], 0);
        for row in 0..count {
            let first = firsts[row];
            (probe[found], firsts[found]) = (row as u32, first);
            found += usize::from(first != NO_ROW);
        }
        probe.truncate(found);
        firsts.truncate(found);
        Ok(Pairs { probe, build: firsts })
    }
}

#[inline(always)]
fn home(slots: &[u64], hash: u64) -> usize {
    hash as usize & (slots.len() - 1)
}

/// The slot of the row for which `is_key` holds, or else the empty one where it would go.
#[inline(always)]
fn find_slot(slots: &[u64], hash: u64, is_key: impl Fn(usize) -> bool) -> usize {
    let mut at = home(slots, hash);
    loop {
        let slot = slots[at];
        if slot == EMPTY_SLOT || (slot & TAG == hash & TAG && is_key(slot as u32 as usize)) {
            return at;
        }
        at = (at + 1) & (slots.len() - 1);
    }
}

impl Index {
    fn bytes(&self) -> usize {
        match self {
            Self::Direct { bitmap, firsts, .. } => 12 * bitmap.words.len() + 4 * firsts.len(),
            Self::Hashed { slots } => size_of_val(slots.as_slice()),
        }
    }

    fn direct(
        bitmap: Bitmap,
        keys: &ArrayRef,
        rows: impl Iterator<Item = usize>,
        chains: &mut Chains,
    ) -> Self {
        let is_sparse = bitmap.end() > (4 * keys.len()).max(1 << 16);
        let mut distinct = 0;
        let ranks: Option<Vec<u32>> = is_sparse.then(|| {
            let count = |word: &u64| {
                distinct += word.count_ones();
                distinct - word.count_ones()
            };
            bitmap.words.iter().map(count).collect()
        });
        let mut firsts = vec![NO_ROW; if is_sparse { distinct as usize } else { bitmap.end() + 1 }];
        with_integer_type!(keys.data_type(), T => {
            let keys = keys.as_primitive::<T>().values();
            for row in rows {
                let position = bitmap.position(keys[row].widen());
                let at = ranks.as_ref().map_or(position, |ranks| rank(&bitmap, ranks, position));
                chains.link(row, std::mem::replace(&mut firsts[at], row as u32));
            }
        }, _ => ());
        Self::Direct { bitmap: Arc::new(bitmap), ranks, firsts }
    }

    fn hashed(
        keys: &[ArrayRef],
        nulls_equal: bool,
        rows: impl Iterator<Item = usize>,
        chains: &mut Chains,
    ) -> Result<Self> {
        let (equal, hashes) = (equality(keys, keys, nulls_equal)?, hash_rows(keys, chains.rows)?);
        let mut slots = vec![EMPTY_SLOT; (2 * chains.rows).next_power_of_two()];
        for row in rows {
            let at = find_slot(&slots, hashes[row], |other| equal(other, row));
            chains.link(row, slots[at] as u32);
            slots[at] = hashes[row] & TAG | row as u64;
        }
        Ok(Self::Hashed { slots })
    }
}
