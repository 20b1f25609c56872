//! A later level for a column with few values, or with whole numbers that are close together.
//!
//! The values are numbered by themselves first. A pair is then two small numbers, which can often
//! be looked up by position.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::level::{Level, NONE};

pub(super) struct Coded {
    values: Box<dyn Level>,
    codes: Vec<usize>,
    /// The parent and the code of each id.
    pairs: Vec<[u32; 2]>,
    index: Index,
}

enum Index {
    /// At the parent shifted by `bits`, plus the code.
    Dense {
        ids: Vec<u32>,
        bits: u32,
    },
    Sparse(Sparse),
}

/// A later key often follows from the earlier ones, so only a parent's later values are hashed.
struct Sparse {
    /// By parent, the code and the id of its first pair.
    firsts: Vec<[u32; 2]>,
    /// Open addressing. A slot has a parent, a code and their id.
    slots: Vec<[u32; 3]>,
    used: usize,
    /// The rows of a batch that are not their parent's first pair.
    others: Vec<u32>,
}

impl Sparse {
    fn of(pairs: &[[u32; 2]], parents: usize) -> Self {
        let (firsts, slots) = (vec![[NONE; 2]; parents], vec![[NONE; 3]; 256]);
        let mut sparse = Self { firsts, slots, used: 0, others: Vec::new() };
        (0..).zip(pairs).for_each(|(id, &pair)| _ = sparse.id(pair, id));
        sparse
    }

    #[inline(always)]
    fn home(&self, [parent, code]: [u32; 2]) -> usize {
        let mixed = (u64::from(code) << 32 | u64::from(parent)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as usize
            & (self.slots.len() - 1)
    }

    /// The slot that has the pair, or the empty one where it would go.
    #[inline(always)]
    fn place(&self, pair: [u32; 2]) -> usize {
        let mut at = self.home(pair);
        loop {
            let [parent, code, _] = self.slots[at];
            if [parent, code] == pair || parent == NONE {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    /// The pair's id, which becomes `new` if it has none.
    #[inline(always)]
    fn id(&mut self, pair @ [parent, code]: [u32; 2], new: u32) -> u32 {
        let first = &mut self.firsts[parent as usize];
        if first[0] == NONE {
            *first = [code, new];
        }
        if first[0] == code {
            return first[1];
        }
        let at = self.place(pair);
        if self.slots[at][0] != NONE {
            return self.slots[at][2];
        }
        (self.slots[at], self.used) = ([parent, code, new], self.used + 1);
        if self.used * 2 > self.slots.len() {
            self.grow();
        }
        new
    }

    #[cold]
    fn grow(&mut self) {
        let larger =
            vec![[NONE; 3]; self.slots.len() * if self.slots.len() < 1 << 20 { 4 } else { 2 }];
        for slot @ [parent, code, _] in std::mem::replace(&mut self.slots, larger) {
            if parent != NONE {
                let at = self.place([parent, code]);
                self.slots[at] = slot;
            }
        }
    }

    fn intern(&mut self, codes: &[usize], ids: &mut [usize], pairs: &mut Vec<[u32; 2]>) {
        const CACHED_SLOTS: usize = 1 << 16;
        let (mut others, mut count) = (std::mem::take(&mut self.others), 0);
        others.resize(ids.len(), 0);
        for (row, (id, &code)) in (0..).zip(ids.iter_mut().zip(codes)) {
            let [first, first_id] = self.firsts[*id];
            let is_first = first as usize == code;
            *id = std::hint::select_unpredictable(is_first, first_id as usize, *id);
            others[count] = row;
            count += usize::from(!is_first);
        }
        let pair = |ids: &[usize], row: u32| [ids[row as usize] as u32, codes[row as usize] as u32];
        for rows in others[..count].chunks(512) {
            if self.slots.len() > CACHED_SLOTS {
                // A pass of its own lets the processor wait for many slots at once.
                let homes = rows.iter().map(|&row| self.slots[self.home(pair(ids, row))][0]);
                std::hint::black_box(homes.fold(0, |all, slot| all ^ slot));
            }
            for &row in rows {
                let pair = pair(ids, row);
                let id = self.id(pair, pairs.len() as u32) as usize;
                pairs.extend((id == pairs.len()).then_some(pair));
                ids[row as usize] = id;
            }
        }
        self.others = others;
    }
}

impl Coded {
    /// `values` is a first level.
    pub fn new(values: Box<dyn Level>) -> Self {
        Self { values, codes: vec![], pairs: vec![], index: Index::Dense { ids: vec![], bits: 0 } }
    }

    /// Gives the index room for all parents and values.
    fn adjust(&mut self, parents: usize, rows: usize) {
        let needed = self.values.len().next_power_of_two().ilog2();
        // Less is allowed to start than to go on, so that the two ways do not take turns.
        let sparseness = if matches!(self.index, Index::Dense { .. }) { 16 } else { 8 };
        let is_dense = parents << needed <= sparseness * (self.pairs.len() + rows);
        match &mut self.index {
            Index::Dense { ids, bits } if is_dense && *bits == needed => {
                ids.resize(parents << needed, NONE)
            }
            Index::Sparse(sparse) if !is_dense => sparse.firsts.resize(parents, [NONE; 2]),
            _ if is_dense => {
                let mut ids = vec![NONE; parents << needed];
                for (id, &[parent, code]) in (0..).zip(&self.pairs) {
                    ids[(parent as usize) << needed | code as usize] = id;
                }
                self.index = Index::Dense { ids, bits: needed };
            }
            _ => self.index = Index::Sparse(Sparse::of(&self.pairs, parents)),
        }
    }
}

impl Level for Coded {
    fn intern(&mut self, column: &ArrayRef, ids: &mut [usize], parents: usize) {
        const CACHED_IDS: usize = 1 << 18;
        self.codes.clear();
        self.codes.resize(ids.len(), 0);
        self.values.intern(column, &mut self.codes, 1);
        self.adjust(parents, ids.len());
        let (known, bits) = match &mut self.index {
            Index::Sparse(sparse) => return sparse.intern(&self.codes, ids, &mut self.pairs),
            Index::Dense { ids, bits } => (ids.as_mut_slice(), *bits),
        };
        if known.len() > CACHED_IDS {
            let all =
                ids.iter().zip(&self.codes).map(|(&parent, &code)| known[parent << bits | code]);
            std::hint::black_box(all.fold(0, |all, id| all ^ id));
        }
        for (id, &code) in ids.iter_mut().zip(&self.codes) {
            let known = &mut known[*id << bits | code];
            if *known == NONE {
                *known = self.pairs.len() as u32;
                self.pairs.push([*id as u32, code as u32]);
            }
            *id = *known as usize;
        }
    }

    fn len(&self) -> usize {
        self.pairs.len()
    }

    fn hashed(&self) -> usize {
        self.values.hashed() + if let Index::Sparse(sparse) = &self.index { sparse.used } else { 0 }
    }

    fn bytes(&self) -> usize {
        let index = match &self.index {
            Index::Dense { ids, .. } => ids.capacity(),
            Index::Sparse(Sparse { firsts, slots, .. }) => 2 * firsts.capacity() + 3 * slots.len(),
        };
        self.values.bytes() + (index + 2 * self.pairs.capacity()) * size_of::<u32>()
    }

    fn finish(self: Box<Self>, data_type: &DataType) -> Result<(ArrayRef, Vec<u32>)> {
        let Self { values, pairs, .. } = *self;
        let [parents, codes] = [0, 1].map(|at| Vec::from_iter(pairs.iter().map(|pair| pair[at])));
        Ok((take(&values.finish(data_type)?.0, &UInt32Array::from(codes), None)?, parents))
    }
}
