//! Numbers the different pairs of a parent, which stands for the earlier keys, and a value.

use std::hash::Hash;

use datafusion::arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;

use super::values::{Fixed, Values};
use crate::integers::{self, Integer};

pub(super) const NONE: u32 = u32::MAX;

pub(super) trait Level: Send {
    /// Turns each row's parent, of which there are `parents`, into the number of its pair.
    fn intern(&mut self, column: &ArrayRef, ids: &mut [usize], parents: usize);
    fn len(&self) -> usize;
    fn bytes(&self) -> usize;
    /// How many pairs it has had to hash.
    fn hashed(&self) -> usize;
    /// Whether it looks values up by position.
    fn is_direct(&self) -> bool {
        false
    }
    /// The value and the parent of each pair. The first level has no parents.
    fn finish(self: Box<Self>, data_type: &DataType) -> Result<(ArrayRef, Vec<u32>)>;
}

/// Open addressing. A slot has half of a hash above an id, so growing reads no value.
struct Slots {
    slots: Vec<u64>,
    used: usize,
}

impl Default for Slots {
    fn default() -> Self {
        Self { slots: vec![Self::EMPTY; 256], used: 0 }
    }
}

impl Slots {
    const EMPTY: u64 = u64::MAX;

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.slots.len() - 1)
    }

    /// The id for which `is_it` holds, or else the empty slot where that would go.
    #[inline(always)]
    fn find(&self, hash: u64, is_it: impl Fn(usize) -> bool) -> Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot == Self::EMPTY {
                return Err(at);
            }
            if (slot ^ hash) >> 32 == 0 && is_it(slot as u32 as usize) {
                return Ok(slot as u32);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    fn fill(&mut self, at: usize, hash: u64, id: u32) {
        self.slots[at] = hash >> 32 << 32 | u64::from(id);
        self.used += 1;
        if self.used * 2 > self.slots.len() {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let factor = if self.slots.len() < 1 << 18 { 4 } else { 2 };
        let larger = vec![Self::EMPTY; self.slots.len() * factor];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot != Self::EMPTY
                && let Err(at) = self.find(slot, |_| false)
            {
                self.slots[at] = slot;
            }
        }
    }
}

/// A later key often follows from the earlier ones, as a name does from an id. So a parent's
/// first value is found by comparing alone, and only its others are hashed.
#[derive(Default)]
pub(super) struct Hashed<V, const FIRST: bool> {
    values: V,
    count: usize,
    parents: Vec<u32>,
    /// These two are by parent.
    firsts: Vec<u32>,
    nulls: Vec<u32>,
    slots: Slots,
    /// How many rows of the last batch needed the slots.
    hashed_rows: usize,
    hashes: Vec<u64>,
}

impl<V: Values, const FIRST: bool> Hashed<V, FIRST> {
    #[inline(always)]
    fn new_id(&mut self, parent: usize) -> u32 {
        if !FIRST {
            self.parents.push(parent as u32);
        }
        self.count += 1;
        (self.count - 1) as u32
    }

    #[inline(always)]
    fn add(&mut self, parent: usize, input: &V::Input, row: usize) -> u32 {
        self.values.push(input, row);
        self.new_id(parent)
    }

    #[inline]
    fn null_id(&mut self, parent: usize) -> usize {
        if self.nulls.len() <= parent {
            self.nulls.resize(parent + 1, NONE);
        }
        if self.nulls[parent] == NONE {
            self.values.push_blank();
            self.nulls[parent] = self.new_id(parent);
        }
        self.nulls[parent] as usize
    }

    #[inline(always)]
    fn id(&mut self, parent: usize, input: &V::Input, row: usize, hash: impl Fn() -> u64) -> usize {
        if !FIRST {
            match self.firsts[parent] {
                NONE => {
                    self.firsts[parent] = self.add(parent, input, row);
                    return self.firsts[parent] as usize;
                }
                first if self.values.equals(first as usize, input, row) => return first as usize,
                _ => self.hashed_rows += 1,
            }
        }
        let hash = hash();
        let is_it = |id: usize| {
            (FIRST || self.parents[id] as usize == parent) && self.values.equals(id, input, row)
        };
        self.slots.find(hash, is_it).unwrap_or_else(|at| {
            let id = self.add(parent, input, row);
            self.slots.fill(at, hash, id);
            id
        }) as usize
    }

    /// For a first level, and for few of its rows.
    #[inline(never)]
    pub fn id_of_row(&mut self, input: &V::Input, row: usize) -> u32 {
        self.id(0, input, row, || V::hash(0, input, row)) as u32
    }

    #[inline(always)]
    pub fn each_row(
        &mut self,
        column: &ArrayRef,
        ids: &mut [usize],
        mut id: impl FnMut(&mut Self, usize, usize) -> usize,
    ) {
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        for (row, parent) in ids.iter_mut().enumerate() {
            *parent = match nulls {
                Some(nulls) if nulls.is_null(row) => self.null_id(*parent),
                _ => id(self, *parent, row),
            };
        }
    }
}

impl<V: Values, const FIRST: bool> Level for Hashed<V, FIRST> {
    fn intern(&mut self, column: &ArrayRef, ids: &mut [usize], parents: usize) {
        const CACHED_SLOTS: usize = 1 << 16;
        let input = &V::input(column);
        self.firsts.resize(parents, NONE);
        let mostly_hashes = FIRST || std::mem::take(&mut self.hashed_rows) > ids.len() / 2;
        if self.slots.slots.len() <= CACHED_SLOTS || !mostly_hashes {
            return self.each_row(
                column,
                ids,
                #[inline(always)]
                |this, parent, row| {
                    this.id(parent, input, row, || V::hash(parent as u32, input, row))
                },
            );
        }
        let mut hashes = std::mem::take(&mut self.hashes);
        hashes.clear();
        hashes.extend((0..).zip(&*ids).map(|(row, &parent)| V::hash(parent as u32, input, row)));
        // A pass of its own lets the processor wait for many slots at once.
        let homes = hashes.iter().map(|&hash| self.slots.slots[self.slots.home(hash)]);
        std::hint::black_box(homes.fold(0, |all, slot| all ^ slot));
        self.each_row(
            column,
            ids,
            #[inline(always)]
            |this, parent, row| this.id(parent, input, row, || hashes[row]),
        );
        self.hashes = hashes;
    }

    fn len(&self) -> usize {
        self.count
    }

    fn hashed(&self) -> usize {
        self.slots.used
    }

    fn bytes(&self) -> usize {
        let ids = self.parents.capacity() + self.firsts.capacity() + self.nulls.capacity();
        self.values.bytes() + ids * size_of::<u32>() + size_of_val(self.slots.slots.as_slice())
    }

    fn finish(self: Box<Self>, data_type: &DataType) -> Result<(ArrayRef, Vec<u32>)> {
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.count);
            valid.append_n(self.count, true);
            let ids = self.nulls.iter().filter(|&&id| id != NONE);
            ids.for_each(|&id| valid.set_bit(id as usize, false));
            NullBuffer::new(valid.finish())
        });
        Ok((self.values.finish(data_type, nulls)?, self.parents))
    }
}

/// A first level of whole numbers, looked up by position for as long as they are close together.
#[derive(Default)]
pub(super) struct Direct<T> {
    level: Hashed<Fixed<T>, true>,
    seen: Option<(i128, i128)>,
    /// The ids of the numbers from `start` on, each plus one. Empty while the level hashes.
    window: Vec<u32>,
    start: i128,
}

impl<T: ArrowNativeType + Integer + Hash> Direct<T> {
    /// The ids so far, but for that of NULL.
    fn ids(&self) -> impl Iterator<Item = usize> + use<T> {
        let null = self.level.nulls.first().map(|&id| id as usize);
        (0..self.level.count).filter(move |&id| Some(id) != null)
    }

    /// Makes the window cover all numbers seen, or gives it up.
    fn adjust(&mut self, (low, high): (i128, i128), rows: usize) {
        // Less is allowed to start than to go on, so that the two ways do not take turns.
        let sparseness = if self.window.is_empty() { 16 } else { 32 };
        let span = high.abs_diff(low);
        if span >= (sparseness * (self.level.count + rows) as u128).clamp(1 << 14, 1 << 30) {
            if !std::mem::take(&mut self.window).is_empty() {
                let values = self.level.values.0.clone().into();
                for id in self.ids() {
                    let hash = Fixed::hash(0, &values, id);
                    if let Err(at) = self.level.slots.find(hash, |_| false) {
                        self.level.slots.fill(at, hash, id as u32);
                    }
                }
            }
        } else if self.window.is_empty() || low < self.start {
            let slack = if self.window.is_empty() { 0 } else { span as i128 / 2 };
            self.start = low - slack;
            self.window = vec![0; (high - self.start) as usize + 1];
            self.level.slots = Slots::default();
            for id in self.ids() {
                let position = self.level.values.0[id].widen() - self.start;
                self.window[position as usize] = id as u32 + 1;
            }
        } else if high - self.start >= self.window.len() as i128 {
            self.window.resize((high - self.start) as usize + 1, 0);
        }
    }
}

impl<T: ArrowNativeType + Integer + Hash> Level for Direct<T> {
    fn intern(&mut self, column: &ArrayRef, ids: &mut [usize], parents: usize) {
        if let Some((low, high)) = integers::bounds(column) {
            let seen = self.seen.map_or((low, high), |(a, b)| (a.min(low), b.max(high)));
            self.seen = Some(seen);
            self.adjust(seen, ids.len());
        }
        if self.window.is_empty() {
            return self.level.intern(column, ids, parents);
        }
        let (input, start, window) = (&Fixed::<T>::input(column), self.start, &mut self.window[..]);
        self.level.each_row(
            column,
            ids,
            #[inline(always)]
            |level, _, row| {
                let known = &mut window[input[row].widen().wrapping_sub(start) as usize];
                if *known == 0 {
                    *known = level.add(0, input, row) + 1;
                }
                *known as usize - 1
            },
        );
    }

    fn len(&self) -> usize {
        self.level.count
    }

    fn bytes(&self) -> usize {
        self.level.bytes() + self.window.capacity() * size_of::<u32>()
    }

    fn hashed(&self) -> usize {
        self.level.hashed()
    }

    fn is_direct(&self) -> bool {
        !self.window.is_empty()
    }

    fn finish(self: Box<Self>, data_type: &DataType) -> Result<(ArrayRef, Vec<u32>)> {
        Box::new(self.level).finish(data_type)
    }
}
