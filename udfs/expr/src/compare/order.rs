//! The order of values within an array.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use skep_model::Result;

use super::key::canonical;

/// Compares two rows of `array`. NULLs come first, and maps go by size, then by sorted entries.
pub fn order(array: &ArrayRef) -> Result<DynComparator> {
    of_canonical(&canonical(array)?)
}

fn of_canonical(array: &dyn Array) -> Result<DynComparator> {
    let values: DynComparator = match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list();
            of_lists(list.offsets().clone(), of_canonical(list.values())?, false)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            of_lists(map.offsets().clone(), of_canonical(map.entries())?, true)
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| of_canonical(field));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |left, right| {
                let mut orders = fields.iter().map(|field| field(left, right));
                orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            })
        }
        _ => return Ok(make_comparator(array, array, SortOptions::default())?),
    };
    let Some(nulls) = array.nulls().cloned() else { return Ok(values) };
    Ok(Box::new(move |left, right| match (nulls.is_valid(left), nulls.is_valid(right)) {
        (true, true) => values(left, right),
        (left, right) => left.cmp(&right),
    }))
}

fn of_lists(offsets: OffsetBuffer<i32>, elements: DynComparator, by_size: bool) -> DynComparator {
    Box::new(move |left, right| {
        let [left, right]: [Range<usize>; 2] =
            [left, right].map(|row| offsets[row] as usize..offsets[row + 1] as usize);
        let sizes = left.len().cmp(&right.len());
        if by_size && sizes.is_ne() {
            return sizes;
        }
        let mut orders = left.zip(right).map(|(left, right)| elements(left, right));
        orders.find(|order| order.is_ne()).unwrap_or(sizes)
    })
}
