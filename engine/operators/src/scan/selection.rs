//! The rows of a block that have passed so far: as bits while they are many, then as a list.

use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use multiversion::multiversion;

use crate::cache::Rows;

const WORD: usize = u64::BITS as usize;
/// Testing this many codes at once costs as much as looking one up.
const LANES: usize = 8;

enum State {
    All,
    /// Clear past the last row.
    Bits(Vec<u64>),
    Listed(Vec<u32>),
}

pub(super) struct Selection {
    rows: usize,
    count: usize,
    state: State,
}

/// The bits of the codes that pass, and that are set in `words` already.
#[multiversion(targets(
    "x86_64+avx512bw+avx512vl+avx512f+avx2+bmi2+popcnt",
    "x86_64+avx2+bmi2+popcnt"
))]
fn keep_bits<C: Copy, F: Fn(C) -> bool>(words: &mut [u64], codes: &[C], passes: F) -> usize {
    let (whole, rest) = codes.as_chunks::<WORD>();
    for (word, codes) in words.iter_mut().zip(whole) {
        if *word == 0 {
            continue;
        }
        let mut bytes = [0_u8; WORD];
        for at in 0..WORD {
            bytes[at] = u8::from(passes(codes[at]));
        }
        let mut bits = 0;
        for (at, eight) in bytes.as_chunks::<8>().0.iter().enumerate() {
            // The product gathers the low bits of eight bytes in its top byte.
            bits |=
                u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * at);
        }
        *word &= bits;
    }
    if let Some(last) = words.get_mut(whole.len()) {
        *last &= rest.iter().rfold(0, |bits, &code| bits << 1 | u64::from(passes(code)));
    }
    words.iter().map(|word| word.count_ones() as usize).sum()
}

/// The positions of the set bits of each byte.
static POSITIONS: [[u32; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < table.len() {
        let (mut bits, mut at) = (byte, 0);
        while bits != 0 {
            table[byte][at] = bits.trailing_zeros();
            (bits, at) = (bits & (bits - 1), at + 1);
        }
        byte += 1;
    }
    table
};

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn positions(words: &[u64], count: usize) -> Vec<u32> {
    let (mut rows, mut filled) = (vec![0; count + 8], 0);
    let is_sparse = count < 3 * words.len();
    for (start, &word) in (0..).step_by(WORD).zip(words) {
        if is_sparse {
            // Four at a time, whether there are so many or not, spares most branches.
            let (mut bits, end) = (word, filled + word.count_ones() as usize);
            while {
                for row in &mut rows[filled..filled + 4] {
                    (*row, bits) = (start + bits.trailing_zeros(), bits & bits.wrapping_sub(1));
                }
                filled += 4;
                filled < end
            } {}
            filled = end;
        } else if word != 0 {
            for (offset, byte) in (0..).step_by(8).zip(word.to_le_bytes()) {
                let found = POSITIONS[usize::from(byte)].map(|at| start + offset + at);
                rows[filled..filled + 8].copy_from_slice(&found);
                filled += byte.count_ones() as usize;
            }
        }
    }
    rows.truncate(count);
    rows
}

/// Has no branch that depends on the data.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn keep_listed<F: Fn(usize) -> bool>(rows: &mut Vec<u32>, passes: F) {
    let (mut kept, all) = (0, rows.as_mut_slice());
    for at in 0..all.len() {
        let row = all[at];
        all[kept.min(at)] = row;
        kept += usize::from(passes(row as usize));
    }
    rows.truncate(kept);
}

impl Selection {
    pub fn all(rows: usize) -> Self {
        Self { rows, count: rows, state: State::All }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Readies it for [`Self::slice`].
    pub fn list(&mut self) {
        if let State::Bits(words) = &self.state {
            self.state = match self.count == self.rows {
                true => State::All,
                false => State::Listed(positions(words, self.count)),
            };
        }
    }

    /// Those from the `start`th to before the `end`th.
    pub fn slice(&self, start: usize, end: usize) -> Rows<'_> {
        match &self.state {
            State::All => Rows::Range(start..end),
            State::Listed(rows) => Rows::Listed(&rows[start..end]),
            State::Bits(_) => unreachable!("the rows are listed first"),
        }
    }

    /// `None` if the rows are listed.
    fn words(&mut self) -> Option<&mut [u64]> {
        if let State::All = self.state {
            let mut words = vec![u64::MAX; self.rows / WORD];
            words.push((1 << (self.rows % WORD)) - 1);
            self.state = State::Bits(words);
        }
        if let State::Bits(words) = &mut self.state { Some(words) } else { None }
    }

    fn retain_listed(&mut self, passes: impl Fn(usize) -> bool) {
        if let State::Listed(rows) = &mut self.state {
            keep_listed(rows, passes);
            self.count = rows.len();
        }
    }

    /// `vectorizes` says that `passes` only computes, and looks nothing up.
    pub fn retain_codes<C: Copy>(
        &mut self,
        codes: &[C],
        vectorizes: bool,
        passes: impl Fn(C) -> bool,
    ) {
        if self.count * if vectorizes { LANES } else { 2 } < self.rows {
            self.list();
        }
        match self.words() {
            Some(words) => self.count = keep_bits(words, codes, passes),
            None => self.retain_listed(|row| passes(codes[row])),
        }
    }

    /// `passes` has a bit for each row of the block.
    fn retain_of_all(&mut self, passes: &BooleanBuffer) {
        match self.words() {
            Some(words) => {
                words.iter_mut().zip(passes.bit_chunks().iter_padded()).for_each(|(a, b)| *a &= b);
                self.count = words.iter().map(|word| word.count_ones() as usize).sum();
            }
            None => self.retain_listed(|row| passes.value(row)),
        }
    }

    pub fn retain_valid(&mut self, nulls: Option<&NullBuffer>) {
        nulls.into_iter().for_each(|nulls| self.retain_of_all(nulls.inner()));
    }

    /// `passes` has a bit for each row of the last [`Self::slice`], which was of all selected rows.
    pub fn retain(&mut self, passes: &BooleanBuffer) {
        match &mut self.state {
            State::Listed(rows) => {
                *rows = passes.set_indices().map(|at| rows[at]).collect();
                self.count = rows.len();
            }
            _ => self.retain_of_all(passes),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn keeps_the_rows_that_pass_every_test() {
        let random = &mut StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let rows = [0, 1, 63, 64, 65, 128, 1000][random.random_range(0..7)];
            let (mut selection, mut expected) = (Selection::all(rows), Vec::from_iter(0..rows));
            for _ in 0..random.random_range(1..4) {
                let (codes, limit): (Vec<u8>, _) = (
                    random.random_iter().take(rows).collect(),
                    [3, 40, 200, 255][random.random_range(0..4)],
                );
                match random.random_range(0..3) {
                    0 => selection.retain_codes(&codes, random.random(), |code| code <= limit),
                    1 => selection.retain_valid(Some(&codes.iter().map(|&c| c <= limit).collect())),
                    _ => {
                        selection.list();
                        selection
                            .retain(&expected.iter().map(|&row| codes[row] <= limit).collect());
                    }
                }
                expected.retain(|&row| codes[row] <= limit);
            }
            selection.list();
            let kept = match selection.slice(0, selection.len()) {
                Rows::Range(range) => Vec::from_iter(range),
                Rows::Listed(rows) => rows.iter().map(|&row| row as usize).collect(),
            };
            assert_eq!(kept, expected);
        }
    }
}
