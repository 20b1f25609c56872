//! Finds the order of rows by sorting whole numbers.
//!
//! Each key becomes a digit of as few bits as its values need. The digits that fit, and the row's
//! position, make one number. Rows that are still tied are then ordered by the remaining keys.

use std::ops::{BitOr, Shl, Shr};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Int32Array, Int64Array, UInt32Array,
};
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

use crate::exec::pause_if_due;
use crate::group::keys::Keys;
use crate::integers::{self, Integer, with_integer_type};

/// With no more, 128 bits hold a position, the number of its tie and a digit.
pub(super) const MAX_ROWS: usize = 1 << 31;
/// About the most memory that ordering takes for each row.
pub(super) const WORKING_BYTES: usize = 40;

/// A cancel is noticed after this many rows, though never in the midst of sorting one list of numbers.
const PAUSE_ROWS: usize = 8192;

pub(super) struct Key {
    pub values: ArrayRef,
    pub options: SortOptions,
    /// If not, any order will do that keeps equal values together.
    pub is_ordered: bool,
}

struct Digit {
    /// Whole numbers, from `min` to `max`.
    values: ArrayRef,
    min: i128,
    max: i128,
    options: SortOptions,
    bits: u32,
}

trait Word:
    Copy + Ord + From<u64> + Shl<u32, Output = Self> + Shr<u32, Output = Self> + BitOr<Output = Self>
{
    fn low(self) -> u32;
}

impl Word for u64 {
    fn low(self) -> u32 {
        self as u32
    }
}

impl Word for u128 {
    fn low(self) -> u32 {
        self as u32
    }
}

fn bits_of(greatest: u128) -> u32 {
    u128::BITS - greatest.leading_zeros()
}

impl Digit {
    /// `None` if the numbers are too far apart.
    fn of_integers(values: ArrayRef, options: SortOptions) -> Option<Self> {
        let (min, max) = integers::bounds(&values).unwrap_or_default();
        let bits = bits_of(max.abs_diff(min).checked_add((values.null_count() > 0).into())?);
        (bits <= u64::BITS).then_some(Self { values, min, max, options, bits })
    }

    async fn of(Key { values, options, is_ordered }: &Key) -> Result<Self> {
        let integers: Option<ArrayRef> = match values.data_type() {
            DataType::Boolean => Some(cast(values, &DataType::Int8)?),
            DataType::Float32 | DataType::Float64 => {
                let in_order = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
                let doubles = cast(values, &DataType::Float64)?;
                let ordered: Int64Array =
                    doubles.as_primitive::<Float64Type>().unary(|x| in_order(x.to_bits() as i64));
                Some(Arc::new(ordered))
            }
            DataType::Utf8View => {
                let texts = values.as_string_view().clone().to_binary_view();
                Some(ranks(texts, *is_ordered).await?)
            }
            other => with_integer_type!(other, _T => Some(Arc::clone(values)), _ => None),
        };
        if let Some(digit) = integers.and_then(|integers| Self::of_integers(integers, *options)) {
            return Ok(digit);
        }
        let field = SortField::new_with_options(values.data_type().clone(), *options);
        let rows = RowConverter::new(vec![field])?.convert_columns(&[Arc::clone(values)])?;
        let bytes = BinaryViewArray::from_iter_values(rows.iter().map(|row| row.data()));
        let digit = Self::of_integers(ranks(bytes, *is_ordered).await?, SortOptions::default());
        Ok(digit.expect("a rank has 32 bits"))
    }

    fn append_to<W: Word>(&self, words: &mut [W]) {
        let (nulls, bits) = (self.values.nulls().filter(|nulls| nulls.null_count() > 0), self.bits);
        let first = u64::from(nulls.is_some() && self.options.nulls_first);
        let null =
            if first == 1 { 0 } else { (self.max.abs_diff(self.min) as u64).wrapping_add(1) };
        // Flipping all bits turns the order round.
        let (flip, origin) = if self.options.descending { (!0, self.max) } else { (0, self.min) };
        let shift = first.wrapping_sub(origin as u64 ^ flip);
        with_integer_type!(self.values.data_type(), T => {
            let codes = self.values.as_primitive::<T>().values().iter();
            let codes = codes.map(|value| (value.widen() as u64 ^ flip).wrapping_add(shift));
            let pairs = words.iter_mut().zip(codes);
            match nulls {
                None => pairs.for_each(|(word, code)| *word = *word << bits | code.into()),
                Some(nulls) => pairs.zip(nulls).for_each(|((word, code), is_valid)| {
                    *word = *word << bits | if is_valid { code } else { null }.into();
                }),
            }
        }, _ => unreachable!("a digit is a whole number"));
    }
}

/// For each text, how many different ones come before it.
async fn ranks(texts: BinaryViewArray, is_ordered: bool) -> Result<ArrayRef> {
    const STEP: usize = 8192;
    let (mut keys, mut ids) = (Keys::new([&DataType::BinaryView])?, Vec::new());
    let mut ranks = Vec::with_capacity(texts.len());
    for start in (0..texts.len()).step_by(STEP) {
        let rows = STEP.min(texts.len() - start);
        keys.intern(&[Arc::new(texts.slice(start, rows))], rows, &mut ids)?;
        ranks.extend(ids.iter().map(|&id| id as i32));
        pause_if_due().await;
    }
    if is_ordered {
        let mut by_id = vec![0; keys.groups()];
        let different = keys.finish()?;
        let sorted = sort_different(different[0].as_binary_view()).await;
        (0..).zip(sorted).for_each(|(rank, (_, id))| by_id[id as usize] = rank);
        ranks.iter_mut().for_each(|id| *id = by_id[*id as usize]);
    }
    Ok(Arc::new(Int32Array::new(ranks.into(), texts.nulls().cloned())))
}

/// The positions of texts that all differ, in order, as the second of each pair. It sorts by seven
/// bytes at a time, so that no comparison follows a pointer.
async fn sort_different(texts: &BinaryViewArray) -> Vec<(u64, u32)> {
    const STEP: usize = 7;
    let valid = (0..texts.len()).filter(|&at| texts.is_valid(at));
    let mut entries: Vec<_> = valid.map(|at| (0, at as u32)).collect();
    let mut pending = vec![(0..entries.len(), 0)];
    let mut unpaused = 0;
    while let Some((range, depth)) = pending.pop() {
        unpaused += range.len();
        if unpaused > PAUSE_ROWS {
            unpaused = 0;
            pause_if_due().await;
        }
        let (mut start, tied) = (range.start, &mut entries[range]);
        for (word, at) in tied.iter_mut() {
            let rest = &texts.value(*at as usize)[depth..];
            *word = match rest.first_chunk() {
                Some(bytes) => u64::from_be_bytes(*bytes) | 0xFF,
                None => (rest.iter().zip((1..8).rev()))
                    .fold(rest.len() as u64, |word, (&byte, at)| {
                        word | u64::from(byte) << (8 * at)
                    }),
            };
        }
        tied.sort_unstable_by_key(|entry| entry.0);
        for run in tied.chunk_by(|a, b| a.0 == b.0) {
            pending.extend((run.len() > 1).then(|| (start..start + run.len(), depth + STEP)));
            start += run.len();
        }
    }
    entries
}

/// Places in an order whose rows are equal so far, each with the number of its run of such rows.
#[derive(Default)]
struct Ties {
    places: Vec<u32>,
    runs: Vec<i32>,
}

fn sort_words<W: Word>(digits: &[Digit], rows: usize, finds_ties: bool) -> (Vec<u32>, Ties) {
    let (mut words, row_bits) = (vec![W::from(0); rows], bits_of(rows as u128));
    digits.iter().for_each(|digit| digit.append_to(&mut words));
    (0..).zip(&mut words).for_each(|(row, word)| *word = *word << row_bits | W::from(row));
    words.sort_unstable();
    let (mut ties, mut start) = (Ties::default(), 0);
    if finds_ties {
        for run in words.chunk_by(|&a, &b| a >> row_bits == b >> row_bits) {
            if run.len() > 1 {
                let number = ties.runs.last().map_or(0, |last| last + 1);
                ties.places.extend(start..start + run.len() as u32);
                ties.runs.resize(ties.places.len(), number);
            }
            start += run.len() as u32;
        }
    }
    let mask = u32::MAX >> (u32::BITS - row_bits);
    (words.iter().map(|word| word.low() & mask).collect(), ties)
}

/// The positions of the rows in sorted order. There is at least one key and one row.
pub(super) async fn order(mut keys: &[Key]) -> Result<Vec<u32>> {
    let rows = keys[0].values.len();
    let (row_bits, mut bits, mut digits) = (bits_of(rows as u128), 0, Vec::new());
    while let [key, later @ ..] = keys {
        // Few ties are likely to be left, and text is costly to rank.
        if bits > row_bits + 4 && !key.values.data_type().is_primitive() {
            break;
        }
        let digit = Digit::of(key).await?;
        pause_if_due().await;
        if bits + digit.bits + row_bits > u128::BITS {
            break;
        }
        (keys, bits) = (later, bits + digit.bits);
        digits.push(digit);
    }
    let sort = if bits + row_bits <= u64::BITS { sort_words::<u64> } else { sort_words::<u128> };
    let (mut positions, Ties { places, runs }) = sort(&digits, rows, !keys.is_empty());
    drop(digits);
    if !places.is_empty() {
        let tied: UInt32Array = places.iter().map(|&place| positions[place as usize]).collect();
        let values = Arc::new(Int32Array::from(runs));
        let mut rest = vec![Key { values, options: SortOptions::default(), is_ordered: true }];
        for key in keys {
            rest.push(Key { values: take(&key.values, &tied, None)?, ..*key });
        }
        let among_tied = Box::pin(order(&rest)).await?;
        for (place, at) in places.into_iter().zip(among_tied) {
            positions[place as usize] = tied.value(at as usize);
        }
    }
    Ok(positions)
}
