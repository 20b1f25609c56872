//! Builds arrays in exactly the Arrow types that Skep gives Hive's.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryBuilder, BooleanArray, Int8Array,
    ListArray, MapArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder, StructArray,
    UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, take};
use arrow::datatypes::{DataType, Fields};
use arrow::row::{RowConverter, SortField};
use skep_expr::{decimal, parse};
use skep_model::{HiveType, Result, bail, list_field, map_field};

use crate::cells::Cell;

/// Text with each invalid sequence replaced, as Java decodes it.
#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf8_lossy(bytes),
    }
}

#[inline]
pub(crate) fn primitives<T: ArrowPrimitiveType>(
    ty: &HiveType,
    values: impl ExactSizeIterator<Item = Option<T::Native>>,
) -> ArrayRef {
    let mut nulls = NullBufferBuilder::new(values.len());
    let unwrap = |value: Option<T::Native>| {
        nulls.append(value.is_some());
        value.unwrap_or_default()
    };
    let values: Vec<_> = values.map(unwrap).collect();
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(ty.to_arrow()))
}

/// `None` if `parse` refuses a cell.
#[inline]
pub(crate) fn try_primitives<'a, T: ArrowPrimitiveType>(
    ty: &HiveType,
    cells: &[Cell<'a>],
    parse: impl Fn(&'a [u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let array = primitives::<T>(ty, cells.iter().map(|cell| cell.and_then(&parse)));
    let are_null = |count| count == 0 || count == cells.iter().filter(|it| it.is_none()).count();
    are_null(array.null_count()).then_some(array)
}

/// How many bytes hold any decimal of this precision, in two's complement.
pub(crate) fn decimal_bytes(precision: u8) -> usize {
    (decimal::pow10(precision).ilog2() as usize + 2).div_ceil(8)
}

pub(crate) fn booleans(values: impl Iterator<Item = Option<bool>>) -> ArrayRef {
    Arc::new(values.collect::<BooleanArray>())
}

/// STRING, or CHAR or VARCHAR cut to its length.
pub(crate) fn strings<B: AsRef<[u8]>>(
    ty: &HiveType,
    values: impl ExactSizeIterator<Item = Option<B>>,
) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(values.len());
    for value in values {
        let Some(bytes) = value else {
            builder.append_null();
            continue;
        };
        let text = utf8(bytes.as_ref());
        builder.append_value(match ty {
            HiveType::Varchar(length) => parse::varchar(&text, *length),
            HiveType::Char(length) => parse::char(&text, *length),
            _ => &text,
        });
    }
    Arc::new(builder.finish())
}

pub(crate) fn binaries<B: AsRef<[u8]>>(
    values: impl Iterator<Item = Option<B>>,
) -> Result<ArrayRef> {
    let mut builder = BinaryBuilder::new();
    for value in values {
        let length = value.as_ref().map_or(0, |bytes| bytes.as_ref().len());
        if builder.values_slice().len() + length > i32::MAX as usize {
            bail!(Limit, "a batch of BINARY values is larger than 2 GiB");
        }
        builder.append_option(value);
    }
    Ok(Arc::new(builder.finish()))
}

pub(crate) fn list(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = list_field(elements.data_type().clone());
    Ok(Arc::new(ListArray::try_new(field, offsets, elements, nulls)?))
}

/// As in Hive, an entry is dropped if its key is NULL or was seen before in the same map.
pub(crate) fn map(
    mut offsets: OffsetBuffer<i32>,
    mut keys: ArrayRef,
    mut values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let (rows, null_keys) = (converter.convert_columns(&[keys.clone()])?, keys.logical_nulls());
    let (mut keep, mut seen) = (vec![false; keys.len()], HashSet::new());
    let mut lengths = Vec::with_capacity(offsets.len());
    for bounds in offsets.windows(2) {
        let entries = bounds[0] as usize..bounds[1] as usize;
        if seen.capacity() > 64 {
            seen = HashSet::new();
        }
        seen.clear();
        for entry in entries {
            let is_null = null_keys.as_ref().is_some_and(|nulls| nulls.is_null(entry));
            keep[entry] = !is_null && seen.insert(rows.row(entry));
        }
        lengths.push(seen.len());
    }
    if keep.contains(&false) {
        let keep = BooleanArray::from(keep);
        (keys, values) = (filter(&keys, &keep)?, filter(&values, &keep)?);
        offsets = OffsetBuffer::from_lengths(lengths);
    }
    let field = map_field(keys.data_type().clone(), values.data_type().clone());
    let entries = StructArray::try_new(fields_of(field.data_type()), vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

fn fields_of(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) => fields.clone(),
        _ => Fields::empty(),
    }
}

pub(crate) fn structs(
    ty: &HiveType,
    fields: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let names = fields_of(&ty.to_arrow());
    Ok(Arc::new(StructArray::try_new_with_length(names, fields, nulls, rows)?))
}

/// Each choice has a row for every tag, and is NULL where it is not the one chosen.
pub(crate) fn unions(ty: &HiveType, tags: Int8Array, choices: Vec<ArrayRef>) -> Result<ArrayRef> {
    let (nulls, rows) = (tags.nulls().cloned(), tags.len());
    structs(ty, std::iter::once(Arc::new(tags) as ArrayRef).chain(choices).collect(), nulls, rows)
}

/// Puts the values of `dense` at the rows that are present.
pub(crate) fn spread(dense: ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return Ok(dense) };
    if dense.is_empty() {
        return Ok(arrow::array::new_null_array(dense.data_type(), nulls.len()));
    }
    let mut indices = vec![0; nulls.len()];
    nulls.valid_indices().zip(0..).for_each(|(row, index)| indices[row] = index);
    Ok(take(&dense, &UInt32Array::new(indices.into(), Some(nulls.clone())), None)?)
}

/// Replaces every array that is not nested, at any depth. Its type may change.
pub(crate) fn map_leaves(
    array: &ArrayRef,
    leaf: &impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let retype = |field: &arrow::datatypes::FieldRef, array: &ArrayRef| {
        Arc::new(field.as_ref().clone().with_data_type(array.data_type().clone()))
    };
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(_) => {
            let array = array.as_list::<i32>();
            list(array.offsets().clone(), map_leaves(array.values(), leaf)?, nulls)?
        }
        DataType::Map(field, _) => {
            let array = array.as_map();
            let entries = map_leaves(&(Arc::new(array.entries().clone()) as ArrayRef), leaf)?;
            let (field, entries) = (retype(field, &entries), entries.as_struct().clone());
            Arc::new(MapArray::try_new(field, array.offsets().clone(), entries, nulls, false)?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(|field| map_leaves(field, leaf));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields = fields.iter().zip(&columns).map(|(field, array)| retype(field, array));
            Arc::new(StructArray::try_new_with_length(
                fields.collect(),
                columns,
                nulls,
                array.len(),
            )?)
        }
        _ => leaf(array)?,
    })
}
