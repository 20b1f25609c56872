//! Chooses and makes a block's compact form.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, StringViewArray, UInt32Array,
};
use datafusion::arrow::compute::take;

use super::{Block, Codes, Packed};
use crate::integers::{self, Integer, with_integer_type};
use crate::key_set::hash_rows;

impl Codes {
    /// `None` if the greatest code needs more than 64 bits.
    fn new(greatest: u128, codes: impl Iterator<Item = i128>) -> Option<Self> {
        Some(match u128::BITS - greatest.leading_zeros() {
            0..=8 => Self::U8(codes.map(u8::narrow).collect()),
            9..=16 => Self::U16(codes.map(u16::narrow).collect()),
            17..=32 => Self::U32(codes.map(u32::narrow).collect()),
            33..=64 => Self::U64(codes.map(u64::narrow).collect()),
            _ => return None,
        })
    }
}

impl Block {
    /// The array must own its buffers, strings aside, since a plain block keeps them.
    pub fn encode(array: ArrayRef) -> Self {
        match array.as_string_view_opt() {
            Some(strings) => {
                dictionary(&array, strings).unwrap_or_else(|| Self::Plain(Arc::new(strings.gc())))
            }
            None => packed(&array).map_or(Self::Plain(array), Self::Packed),
        }
    }
}

fn packed(array: &ArrayRef) -> Option<Packed> {
    let (min, max) = integers::bounds(array)?;
    let codes = with_integer_type!(array.data_type(), T => {
        let values = array.as_primitive::<T>().values().iter();
        Codes::new(max.abs_diff(min), values.map(|value| value.widen().wrapping_sub(min)))?
    }, _ => return None);
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
    Some(Packed { data_type: array.data_type().clone(), min, max, codes, nulls })
}

/// `None` unless most values are repeats.
fn dictionary(array: &ArrayRef, strings: &StringViewArray) -> Option<Block> {
    const FREE: u32 = u32::MAX;
    let (rows, views) = (strings.len(), strings.views());
    let same = |a: usize, b: usize| match (strings.is_valid(a), strings.is_valid(b)) {
        (true, true) if views[a] as u32 <= MAX_INLINE_VIEW_LEN => views[a] == views[b],
        (true, true) => strings.value(a) == strings.value(b),
        (a, b) => a == b,
    };
    let mut slots = vec![FREE; (rows + 2).next_power_of_two()];
    let (mut firsts, mut codes) = (Vec::<u32>::new(), Vec::with_capacity(rows));
    for (row, hash) in hash_rows(std::slice::from_ref(array), rows).ok()?.into_iter().enumerate() {
        let mut at = hash as usize & (slots.len() - 1);
        while slots[at] != FREE && !same(firsts[slots[at] as usize] as usize, row) {
            at = (at + 1) & (slots.len() - 1);
        }
        if slots[at] == FREE {
            if firsts.len() >= rows / 2 {
                return None;
            }
            slots[at] = firsts.len() as u32;
            firsts.push(row as u32);
        }
        codes.push(slots[at]);
    }
    let greatest = firsts.len().checked_sub(1)?;
    let values = take(array, &UInt32Array::from(firsts), None).ok()?;
    let codes = Codes::new(greatest as u128, codes.into_iter().map(Integer::widen))?;
    Some(Block::Dictionary { values: Arc::new(values.as_string_view().gc()), codes })
}
