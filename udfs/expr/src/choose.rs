//! Picking each row from one of two arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, PrimitiveArray, StringViewArray, downcast_primitive_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType};
use skep_model::Result;

use crate::INLINE_BYTES;

/// Each row of `first` where `takes_first` is set, and of `second` where it is not. An array of
/// one row stands for a constant.
pub fn choose(
    takes_first: &BooleanBuffer,
    first: &ArrayRef,
    second: &ArrayRef,
) -> Result<ArrayRef> {
    let nulls = || {
        let valid = |array: &ArrayRef| match array.nulls() {
            Some(nulls) if nulls.len() == takes_first.len() => nulls.inner().clone(),
            Some(nulls) if nulls.is_null(0) => BooleanBuffer::new_unset(takes_first.len()),
            _ => BooleanBuffer::new_set(takes_first.len()),
        };
        (first.null_count() + second.null_count() > 0)
            .then(|| {
                NullBuffer::new(&(takes_first & &valid(first)) | &(&!takes_first & &valid(second)))
            })
            .filter(|nulls| nulls.null_count() > 0)
    };
    Ok(downcast_primitive_array!(
        first => numbers(takes_first, first, second.as_primitive(), nulls()),
        DataType::Utf8View => texts(takes_first, first.as_string_view(), second.as_string_view(), nulls()),
        _ => {
            let sides = [first.as_ref(), second.as_ref()];
            let place = |(row, takes_first): (usize, bool)| {
                let side = usize::from(!takes_first);
                (side, row.min(sides[side].len() - 1))
            };
            interleave(&sides, &takes_first.iter().enumerate().map(place).collect::<Vec<_>>())?
        }
    ))
}

/// Copies the side that most rows take and then mends it, which needs no branch that depends on a row.
fn values<T: ArrowNativeType>(
    takes_first: &BooleanBuffer,
    first: &[T],
    second: &[T],
    moved: impl Fn(T) -> T,
) -> ScalarBuffer<T> {
    let rows = takes_first.len();
    let [first_mask, second_mask] =
        [first, second].map(|side| if side.len() == rows { usize::MAX } else { 0 });
    let mut values;
    if takes_first.count_set_bits() > rows / 2 {
        values = if first.len() == rows { first.to_vec() } else { vec![first[0]; rows] };
        (!takes_first).set_indices().for_each(|row| values[row] = moved(second[row & second_mask]));
    } else {
        values = match second {
            &[constant] => vec![moved(constant); rows],
            all => all.iter().map(|&value| moved(value)).collect(),
        };
        takes_first.set_indices().for_each(|row| values[row] = first[row & first_mask]);
    }
    values.into()
}

fn numbers<T: ArrowPrimitiveType>(
    takes_first: &BooleanBuffer,
    first: &PrimitiveArray<T>,
    second: &PrimitiveArray<T>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let rows = takes_first.len();
    let values = match (first.values().as_ref(), second.values().as_ref()) {
        (all, [_]) if all.len() == rows && second.is_null(0) => first.values().clone(),
        (first, second) => values(takes_first, first, second, |value| value),
    };
    Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(first.data_type().clone()))
}

#[expect(unsafe_code, reason = "the checked constructor would read all the text again")]
fn texts(
    takes_first: &BooleanBuffer,
    first: &StringViewArray,
    second: &StringViewArray,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let shift = (first.data_buffers().len() as u128) << 64;
    let moved = |view: u128| if view as u32 as usize > INLINE_BYTES { view + shift } else { view };
    let views = values(takes_first, first.views(), second.views(), moved);
    let buffers = [first.data_buffers(), second.data_buffers()].concat();
    // SAFETY: each view is one of a valid array, and names the same buffer as it did there.
    Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) })
}
