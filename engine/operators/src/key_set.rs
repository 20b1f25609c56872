//! The values that a join's build side has in one key, for scans to drop rows by.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};

use crate::integers::{self, Integer, with_integer_type};

/// Set once, when the join has read its build side. Scans beneath the join start after that.
#[derive(Clone, Debug, Default)]
pub struct KeyFilter(Arc<OnceLock<KeySet>>);

impl KeyFilter {
    pub(crate) fn get(&self) -> Option<&KeySet> {
        self.0.get()
    }

    pub(crate) fn set(&self, keys: KeySet) {
        self.0.get_or_init(|| keys);
    }

    /// Whether something holds a copy, and so may read it.
    pub fn is_used(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

pub(crate) fn hash_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, &RandomState::with_seed(0x5ce9), &mut hashes)?;
    Ok(hashes)
}

/// A bit for each whole number from `min` to `max`.
#[derive(Debug)]
pub(crate) struct Bitmap {
    pub min: i128,
    pub max: i128,
    /// Ends with a clear bit, which stands for every number out of range.
    pub words: Vec<u64>,
}

impl Bitmap {
    /// The bitmap of the keys, if they are whole numbers and close enough together.
    pub fn of(keys: &ArrayRef) -> Option<Self> {
        const ALWAYS_WORTHWHILE: u128 = 1 << 25;
        let (min, max) = integers::bounds(keys)?;
        let span = max.abs_diff(min);
        if span >= ALWAYS_WORTHWHILE.max(keys.len() as u128 * 256).min(u32::MAX.into()) {
            return None;
        }
        let mut words = vec![0_u64; (span as usize + 1) / 64 + 1];
        let mut set = |value: i128| {
            let bit = (value - min) as usize;
            words[bit / 64] |= 1 << (bit % 64);
        };
        with_integer_type!(keys.data_type(), T => {
            let keys = keys.as_primitive::<T>();
            match keys.nulls() {
                None => keys.values().iter().for_each(|key| set(key.widen())),
                Some(nulls) => nulls.valid_indices().for_each(|row| set(keys.value(row).widen())),
            }
        }, _ => return None);
        Some(Self { min, max, words })
    }

    /// The position of the bit that stands for numbers out of range.
    #[inline(always)]
    pub fn end(&self) -> usize {
        (self.max - self.min) as usize + 1
    }

    #[inline(always)]
    pub fn position(&self, value: i128) -> usize {
        (value.wrapping_sub(self.min) as u128).min(self.end() as u128) as usize
    }

    #[inline(always)]
    pub fn has_position(&self, position: usize) -> bool {
        self.words[position / 64] >> (position % 64) & 1 == 1
    }
}

#[derive(Debug)]
pub(crate) enum KeySet {
    Exact(Arc<Bitmap>),
    /// A Bloom filter with both bits of a value in one word.
    Hashed(Vec<u64>),
}

fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    ((hash >> 12) as usize & (words - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63))
}

impl KeySet {
    /// `None` if the set would be too large to pay for itself.
    pub fn of(keys: &ArrayRef) -> Result<Option<Self>> {
        const MAX_HASHED: usize = 1 << 20;
        if let Some(bitmap) = Bitmap::of(keys) {
            return Ok(Some(Self::Exact(Arc::new(bitmap))));
        }
        if keys.len() > MAX_HASHED {
            return Ok(None);
        }
        let mut words = vec![0; (keys.len() / 4).next_power_of_two()];
        for hash in hash_rows(std::slice::from_ref(keys), keys.len())? {
            let (word, bits) = bloom_bits(hash, words.len());
            words[word] |= bits;
        }
        Ok(Some(Self::Hashed(words)))
    }

    /// False for NULL, and true for at least every value in the set.
    pub fn may_contain(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let rows = values.len();
        let found = match self {
            Self::Exact(bitmap) => with_integer_type!(values.data_type(), T => {
                let values = values.as_primitive::<T>().values();
                let has = |row: usize| bitmap.has_position(bitmap.position(values[row].widen()));
                BooleanBuffer::collect_bool(rows, has)
            }, _ => BooleanBuffer::new_set(rows)),
            Self::Hashed(words) => {
                let hashes = hash_rows(std::slice::from_ref(values), rows)?;
                BooleanBuffer::collect_bool(rows, |row| {
                    let (word, bits) = bloom_bits(hashes[row], words.len());
                    words[word] & bits == bits
                })
            }
        };
        Ok(match values.logical_nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        })
    }
}
