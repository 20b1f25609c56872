//! Finds the values that repeat in a batch, so that a costly function runs once for each.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};
use skep_model::Result;

/// The rows after which the search is given up if nearly all were new.
const TRIAL_ROWS: usize = 1024;
const SLOT_BITS: u32 = 13;

pub(crate) struct Repeats {
    /// Each value at least once, and no NULL.
    pub values: ArrayRef,
    /// For each row, its place in `values`, or NULL.
    pub places: UInt32Array,
}

impl Repeats {
    /// `None` unless most rows are repeats. Long texts count as such only if they share their
    /// bytes, as those that were read from a dictionary do.
    pub fn of(array: &ArrayRef) -> Result<Option<Self>> {
        let found = match array.data_type() {
            _ if array.len() < TRIAL_ROWS || array.null_count() == array.len() => None,
            DataType::Utf8View => find(array, array.as_string_view().views(), |view| view),
            DataType::Decimal128(..) => {
                find(array, array.as_primitive::<Decimal128Type>().values(), |n| n as u128)
            }
            DataType::Int64 => {
                find(array, array.as_primitive::<Int64Type>().values(), |n| n as u128)
            }
            DataType::Int32 => {
                find(array, array.as_primitive::<Int32Type>().values(), |n| n as u128)
            }
            DataType::Date32 => {
                find(array, array.as_primitive::<Date32Type>().values(), |n| n as u128)
            }
            _ => None,
        };
        let Some((firsts, places)) = found else { return Ok(None) };
        Ok(Some(Self {
            values: take(array, &UInt32Array::from(firsts), None)?,
            places: UInt32Array::new(places.into(), array.nulls().cloned()),
        }))
    }
}

/// The rows that start a value, and each row's place among them. A value that loses its slot to
/// another starts again, which is cheaper than looking further.
fn find<T: Copy + PartialEq>(
    array: &dyn Array,
    values: &[T],
    bits: impl Fn(T) -> u128,
) -> Option<(Vec<u32>, Vec<u32>)> {
    let nulls = array.nulls();
    let first = (0..values.len()).find(|&row| array.is_valid(row))?;
    let (mut firsts, mut known) = (vec![first as u32], vec![values[first]]);
    let (mut slots, mut places) = (vec![0_u32; 1 << SLOT_BITS], vec![0; values.len()]);
    for (row, (&value, place)) in values.iter().zip(&mut places).enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            continue;
        }
        let bits = bits(value);
        let mixed =
            (bits as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ (bits >> 64) as u64;
        let slot =
            &mut slots[(mixed.wrapping_mul(0xbf58_476d_1ce4_e5b9) >> (64 - SLOT_BITS)) as usize];
        if known[*slot as usize] != value {
            let is_nearly_all = row >= TRIAL_ROWS && known.len() > row - row / 6;
            if is_nearly_all || known.len() > values.len() / 2 {
                return None;
            }
            *slot = known.len() as u32;
            firsts.push(row as u32);
            known.push(value);
        }
        *place = *slot;
    }
    Some((firsts, places))
}
