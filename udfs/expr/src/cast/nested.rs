//! Casts of arrays, maps, structs and unions, member by member.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::DataType;
use skep_model::{HiveType, Result};

use super::{cannot_cast, cast_array};
use crate::Options;

pub(super) fn cast(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    let (fields, columns) = match (from, to, to.to_arrow()) {
        (HiveType::Array(from), HiveType::Array(to), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            let values = cast_array(list.values(), from, to, options)?;
            return Ok(Arc::new(ListArray::try_new(field, list.offsets().clone(), values, nulls)?));
        }
        (HiveType::Map(from_key, from), HiveType::Map(to_key, to), _) => {
            let map = array.as_map();
            let keys = cast_array(map.keys(), from_key, to_key, options)?;
            return with_entries(map, keys, cast_array(map.values(), from, to, options)?);
        }
        (HiveType::Struct(from), HiveType::Struct(to), DataType::Struct(fields)) => {
            let columns = array.as_struct().columns().iter().zip(from.iter().zip(to));
            let columns = columns.map(|(column, (f, t))| cast_array(column, &f.1, &t.1, options));
            (fields, columns.collect::<Result<_>>()?)
        }
        (HiveType::Union(from), HiveType::Union(to), DataType::Struct(fields)) => {
            let columns = array.as_struct().columns();
            let choices = columns[1..].iter().zip(from.iter().zip(to));
            let choices = choices.map(|(column, (from, to))| cast_array(column, from, to, options));
            (fields, std::iter::once(Ok(columns[0].clone())).chain(choices).collect::<Result<_>>()?)
        }
        _ => return Err(cannot_cast(from, to)),
    };
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, array.len())?))
}

/// `map` with other keys and values, and without the entries whose key is NULL.
pub(crate) fn with_entries(
    map: &MapArray,
    mut keys: ArrayRef,
    mut values: ArrayRef,
) -> Result<ArrayRef> {
    let mut offsets = map.offsets().clone();
    if keys.logical_null_count() > 0 {
        let kept = is_not_null(&keys)?;
        let count = |ends: &[i32]| {
            kept.values().slice(ends[0] as usize, (ends[1] - ends[0]) as usize).count_set_bits()
        };
        let (first, last) = (offsets[0] as usize, offsets[map.len()] as usize);
        let used = |array: &dyn Array| {
            filter(&array.slice(first, last - first), &kept.slice(first, last - first))
        };
        (keys, values) = (used(&keys)?, used(&values)?);
        offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(count));
    }
    let field = skep_model::map_field(keys.data_type().clone(), values.data_type().clone());
    let DataType::Struct(fields) = field.data_type().clone() else { unreachable!() };
    let entries = StructArray::try_new(fields, vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, map.nulls().cloned(), false)?))
}
