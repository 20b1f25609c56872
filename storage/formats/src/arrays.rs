//! Builds arrays in exactly the Arrow types that Skep gives Hive's.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryBuilder, BooleanArray, Int8Array,
    Int32Array, LargeBinaryArray, ListArray, MapArray, PrimitiveArray, StringViewArray,
    StringViewBuilder, StructArray, UInt32Array, make_view,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Fields};
use arrow::row::{RowConverter, SortField};
use skep_expr::{INLINE_BYTES, decimal, parse};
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
    let mut parsed = vec![T::Native::default(); values.len()];
    let mut is_present = vec![true; values.len()];
    for ((slot, is_present), value) in parsed.iter_mut().zip(&mut is_present).zip(values) {
        match value {
            Some(value) => *slot = value,
            None => *is_present = false,
        }
    }
    let array = PrimitiveArray::<T>::new(parsed.into(), nulls(&is_present));
    Arc::new(array.with_data_type(ty.to_arrow()))
}

fn nulls(is_present: &[bool]) -> Option<NullBuffer> {
    let has_nulls = !is_present.iter().fold(true, |all, &it| all & it);
    has_nulls.then(|| BooleanBuffer::collect_bool(is_present.len(), |row| is_present[row]).into())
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
    let rows = values.len();
    let (mut offsets, mut is_present) = (vec![0; rows + 1], vec![true; rows]);
    let mut bytes = Vec::new();
    for (row, value) in values.enumerate() {
        match value {
            Some(value) => bytes.extend_from_slice(value.as_ref()),
            None => is_present[row] = false,
        }
        offsets[row + 1] = bytes.len() as i64;
        // The first rows tell how much room the rest will need.
        if row + 1 == rows / 16 {
            bytes.reserve(bytes.len() * 16);
        }
    }
    strings_in(ty, OffsetBuffer::new(offsets.into()), bytes.into(), nulls(&is_present))
}

/// As [`strings`], for values that lie end to end. They are checked all at once, and not copied.
pub(crate) fn strings_in(
    ty: &HiveType,
    offsets: OffsetBuffer<i64>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let stored = LargeBinaryArray::new(offsets, bytes, nulls);
    if *ty == HiveType::String
        && let Some(texts) = views(&stored)
    {
        return Arc::new(texts);
    }
    let mut builder = StringViewBuilder::with_capacity(stored.len());
    for text in stored.iter().map(|value| value.map(utf8)) {
        builder.append_option(text.as_deref().map(|text| match ty {
            HiveType::Varchar(length) => parse::varchar(text, *length),
            HiveType::Char(length) => parse::char(text, *length),
            _ => text,
        }));
    }
    Arc::new(builder.finish())
}

/// `None` if a value is not UTF-8, or if there is too much for a view's offset.
#[expect(unsafe_code, reason = "the checked constructor would check each value by itself")]
fn views(stored: &LargeBinaryArray) -> Option<StringViewArray> {
    let (bytes, offsets) = (stored.values(), stored.value_offsets());
    let text =
        simdutf8::basic::from_utf8(bytes).ok().filter(|text| text.len() <= i32::MAX as usize)?;
    if !offsets.iter().fold(true, |all, &at| all & text.is_char_boundary(at as usize)) {
        return None;
    }
    let views = offsets.array_windows().map(|&[start, end]| {
        let (start, length) = (start as usize, (end - start) as usize);
        let Some(ahead) = bytes[start..].first_chunk() else {
            return make_view(&bytes[start..start + length], 0, start as u32);
        };
        let is_inline = length <= INLINE_BYTES;
        let kept = if is_inline { length } else { size_of::<u32>() };
        let place = if is_inline { 0 } else { (start as u128) << 96 };
        (u128::from_le_bytes(*ahead) & ((1 << (8 * kept)) - 1)) << 32 | length as u128 | place
    });
    // SAFETY: each view is of a part of `bytes` that starts and ends between its characters.
    Some(unsafe {
        StringViewArray::new_unchecked(
            views.collect(),
            vec![bytes.clone()],
            stored.nulls().cloned(),
        )
    })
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

/// Which value a key has that comes twice in one map.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeated {
    /// As in Hive's lazy SerDes.
    First,
    Last,
}

/// As in Hive, an entry is dropped if its key is NULL or was seen before in the same map.
pub(crate) fn map(
    mut offsets: OffsetBuffer<i32>,
    [mut keys, mut values]: [ArrayRef; 2],
    nulls: Option<NullBuffer>,
    repeated: Repeated,
) -> Result<ArrayRef> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let (rows, null_keys) = (converter.convert_columns(&[keys.clone()])?, keys.logical_nulls());
    let (mut kept, mut seen) = (Vec::with_capacity(keys.len()), HashMap::new());
    let mut lengths = Vec::with_capacity(offsets.len());
    for bounds in offsets.windows(2) {
        if seen.capacity() > 64 {
            seen = HashMap::new();
        }
        seen.clear();
        for entry in bounds[0]..bounds[1] {
            if null_keys.as_ref().is_some_and(|nulls| nulls.is_null(entry as usize)) {
                continue;
            }
            match *seen.entry(rows.row(entry as usize)).or_insert(kept.len()) {
                place if place == kept.len() => kept.push(entry),
                place if repeated == Repeated::Last => kept[place] = entry,
                _ => {}
            }
        }
        lengths.push(seen.len());
    }
    if kept.len() < keys.len() {
        let kept = Int32Array::from(kept);
        (keys, values) = (take(&keys, &kept, None)?, take(&values, &kept, None)?);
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
