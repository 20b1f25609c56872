//! Reads values written under one Avro schema as those of another.

use arrow::array::{ArrayRef, BooleanArray, Int8Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type};
use skep_expr::{Options, decimal};
use skep_model::{Error, HiveType, Result};

use super::schema::{Field, Kind, Schema};
use super::write::default_bytes;
use crate::arrays;
use crate::calendar::Clock;
use crate::cells::{self, Cell, Collections};
use crate::evolution::{Matching, convert_leaf, mismatch};
use crate::file::damaged;
use crate::scan::in_column;
use crate::varint::{big_integer, take_signed};

pub(super) fn malformed() -> Error {
    damaged("a value does not follow the file's schema")
}

#[inline]
fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_signed(input)?.try_into().ok()?;
    input.split_off(..length)
}

/// Calls `item` to take each item of an array or a map, which come in counted blocks.
fn take_items<'a>(
    input: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Option<()>,
) -> Option<()> {
    loop {
        let count = take_signed(input)?;
        match count {
            0 => return Some(()),
            ..0 => _ = take_signed(input)?,
            _ => {}
        }
        // Items of no bytes would let a short file count without end.
        let count = Some(count.unsigned_abs()).filter(|&count| count <= input.len() as u64)?;
        (0..count).try_for_each(|_| item(input))?;
    }
}

/// The bytes of the next value.
#[inline]
pub(super) fn take<'a>(input: &mut &'a [u8], schema: &Schema) -> Option<&'a [u8]> {
    let start = *input;
    let schema = match &schema.kind {
        Kind::Union(branches) => branches.get(take_signed(input)? as usize)?,
        _ => schema,
    };
    match &schema.kind {
        Kind::Null => {}
        Kind::Boolean => _ = input.split_off(..1)?,
        Kind::Int | Kind::Long | Kind::Enum(_) => _ = take_signed(input)?,
        Kind::Float => _ = input.split_off(..4)?,
        Kind::Double => _ = input.split_off(..8)?,
        Kind::Bytes | Kind::String => _ = take_bytes(input)?,
        Kind::Fixed(size) => _ = input.split_off(..*size)?,
        nested => skip_nested(input, nested)?,
    }
    Some(&start[..start.len() - input.len()])
}

#[inline(never)]
fn skip_nested(input: &mut &[u8], kind: &Kind) -> Option<()> {
    match kind {
        Kind::Array(items) => take_items(input, |input| take(input, items).map(drop)),
        Kind::Map(values) => {
            take_items(input, |input| take_bytes(input).and_then(|_| take(input, values)).map(drop))
        }
        Kind::Record(fields) => fields.iter().try_for_each(|it| take(input, &it.schema).map(drop)),
        _ => None,
    }
}

/// Takes a record, and fills `row` with its fields.
#[inline]
pub(super) fn take_record<'a>(
    input: &mut &'a [u8],
    fields: &[Field],
    row: &mut [Cell<'a>],
) -> Result<()> {
    for (cell, field) in row.iter_mut().zip(fields) {
        *cell = Some(take(input, &field.schema).ok_or_else(malformed)?);
    }
    Ok(())
}

/// For each of the `wanted` fields, its place among those that were `written`.
pub(super) fn places(wanted: &[&Field], written: &[Field]) -> Vec<Option<usize>> {
    let written: Vec<_> = written.iter().map(|field| field.name.as_str()).collect();
    let names: Vec<_> = wanted.iter().map(|field| field.name.as_str()).collect();
    let by_alias = |field: &Field| {
        field.aliases.iter().find_map(|it| written.iter().position(|name| name == it))
    };
    let by_name = Matching::Name.places(&names, &written);
    by_name
        .into_iter()
        .zip(wanted)
        .map(|(place, field)| place.or_else(|| by_alias(field)))
        .collect()
}

/// The choice of a union that takes a written type: the same one, or else one that it widens to.
fn choice_for(written: &Schema, choices: &[(usize, &Schema)]) -> Option<usize> {
    let find = |test: &dyn Fn(&Schema) -> bool| choices.iter().position(|(_, choice)| test(choice));
    let is_alike = |choice: &Schema| {
        std::mem::discriminant(&choice.kind) == std::mem::discriminant(&written.kind)
    };
    let is_wider = |choice: &Schema| {
        matches!(
            (&written.kind, &choice.kind),
            (Kind::Int, Kind::Long)
                | (Kind::Int | Kind::Long, Kind::Float)
                | (Kind::Int | Kind::Long | Kind::Float, Kind::Double)
                | (Kind::String, Kind::Bytes)
                | (Kind::Bytes, Kind::String)
        )
    };
    find(&|choice| is_alike(choice) && choice.name == written.name)
        .or_else(|| find(&is_alike))
        .or_else(|| find(&is_wider))
}

/// Hive puts a map's entries in a `HashMap`, and shows them in the order of its buckets.
fn order_as_java(entries: &mut [(Cell, Cell)]) {
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(16);
    entries.sort_by_cached_key(|(key, _)| {
        let step = |hash: u32, unit| hash.wrapping_mul(31).wrapping_add(u32::from(unit));
        let hash = arrays::utf8(key.unwrap_or_default()).encode_utf16().fold(0, step);
        (hash ^ hash >> 16) as usize % buckets
    });
}

pub(super) struct Reader {
    pub clock: Clock,
    pub options: Options,
}

impl Reader {
    /// The `wanted` fields of some records. `columns` has the cells of each that has a place.
    pub fn fields<'f>(
        &self,
        parents: &[Cell],
        columns: Vec<Vec<Cell>>,
        written: &[Field],
        wanted: impl Iterator<Item = (&'f Field, Option<usize>)>,
    ) -> Result<Vec<ArrayRef>> {
        let mut columns = columns.into_iter();
        let mut read = |field: &Field, place: Option<usize>| {
            if let Some((place, cells)) = place.and_then(|place| Some((place, columns.next()?))) {
                return self.column(&cells, &written[place].schema, &field.schema);
            }
            let default = default_bytes(field)?;
            let cells: Vec<_> =
                parents.iter().map(|parent| parent.and(Some(&default[..]))).collect();
            self.column(&cells, &field.schema, &field.schema)
        };
        wanted
            .map(|(field, place)| read(field, place).map_err(|it| in_column(it, &field.name)))
            .collect()
    }

    /// An array of the Hive type of `wanted`.
    fn column(&self, cells: &[Cell], written: &Schema, wanted: &Schema) -> Result<ArrayRef> {
        let (choices, is_union) = (wanted.choices(), matches!(wanted.ty, HiveType::Union(_)));
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; choices.len()];
        let mut tags = vec![None; if is_union { cells.len() } else { 0 }];
        for (index, branch) in written.choices() {
            let own: Vec<_> = match written.kind {
                Kind::Null => continue,
                Kind::Union(_) => {
                    let own = |mut it| (take_signed(&mut it)? == index as i64).then_some(it);
                    cells.iter().map(|cell| cell.and_then(own)).collect()
                }
                _ => cells.to_vec(),
            };
            if own.iter().all(Option::is_none) {
                continue;
            }
            let only = (choices.len() == 1).then_some(0);
            let Some(tag) = only.or_else(|| choice_for(branch, &choices)) else {
                return Err(mismatch(&branch.ty, &wanted.ty));
            };
            let array = self.branch(&own, branch, choices[tag].1)?;
            arrays[tag] = Some(match arrays[tag].take() {
                Some(others) => {
                    let is_own: BooleanArray =
                        own.iter().map(|cell| Some(cell.is_some())).collect();
                    zip(&is_own, &array, &others)?
                }
                None => array,
            });
            let own_tags = tags.iter_mut().zip(&own).filter(|(_, cell)| cell.is_some());
            own_tags.for_each(|(slot, _)| *slot = Some(tag as i8));
        }
        let nulls = |ty: &HiveType| new_null_array(&ty.to_arrow(), cells.len());
        let arrays = arrays.into_iter().zip(&choices);
        let mut arrays = arrays.map(|(array, (_, it))| array.unwrap_or_else(|| nulls(&it.ty)));
        match is_union {
            true => arrays::unions(&wanted.ty, Int8Array::from(tags), arrays.collect()),
            false => Ok(arrays.next().unwrap_or_else(|| nulls(&wanted.ty))),
        }
    }

    /// Neither schema is a union.
    fn branch(&self, cells: &[Cell], written: &Schema, wanted: &Schema) -> Result<ArrayRef> {
        match (&written.kind, &wanted.kind) {
            (Kind::Array(written), Kind::Array(wanted)) => {
                let lists = Collections::split(cells, |mut bytes, items| {
                    let item = |input: &mut _| take(input, written).map(|it| items.push(Some(it)));
                    take_items(&mut bytes, item).ok_or_else(malformed)
                });
                lists?.into_list(|items| self.column(items, written, wanted))
            }
            (Kind::Map(written), Kind::Map(wanted)) => {
                let maps = Collections::split(cells, |mut bytes, entries| {
                    let start = entries.len();
                    let entry = |input: &mut _| {
                        entries.push((Some(take_bytes(input)?), Some(take(input, written)?)));
                        Some(())
                    };
                    take_items(&mut bytes, entry).ok_or_else(malformed)?;
                    order_as_java(&mut entries[start..]);
                    Ok(())
                });
                maps?.into_map(
                    arrays::Repeated::Last,
                    |keys| Ok(arrays::strings(&HiveType::String, keys.iter().copied())),
                    |values| self.column(values, written, wanted),
                )
            }
            (Kind::Record(written), Kind::Record(fields)) => {
                let places = places(&Vec::from_iter(fields), written);
                let stored: Vec<_> = places.iter().flatten().copied().collect();
                let split = |mut bytes, row: &mut _| take_record(&mut bytes, written, row);
                let columns = cells::fields(cells.iter().copied(), written.len(), &stored, split)?;
                let fields = self.fields(cells, columns, written, fields.iter().zip(places))?;
                arrays::structs(&wanted.ty, fields, cells::nulls(cells), cells.len())
            }
            _ if written.ty.is_nested() || wanted.ty.is_nested() => {
                Err(mismatch(&written.ty, &wanted.ty))
            }
            _ => convert_leaf(&self.leaf(cells, written, &wanted.ty)?, &wanted.ty, &self.options),
        }
    }

    /// An array of the type `to`, or of one that can be converted to it.
    fn leaf(&self, cells: &[Cell], written: &Schema, to: &HiveType) -> Result<ArrayRef> {
        macro_rules! parsed {
            ($arrow:ty, $ty:expr, $parse:expr) => {
                arrays::try_primitives::<$arrow>($ty, cells, $parse).ok_or_else(malformed)
            };
        }
        let long = |mut bytes: &[u8]| take_signed(&mut bytes);
        let is_fixed = matches!(written.kind, Kind::Fixed(_));
        let bytes = cells.iter().map(|&it| if is_fixed { it } else { take_bytes(&mut it?) });
        match (&written.kind, to) {
            (Kind::Boolean, _) => Ok(arrays::booleans(cells.iter().map(|it| Some((*it)? != [0])))),
            (Kind::Int, HiveType::Date) => {
                parsed!(Date32Type, to, |it| Some(self.clock.date(long(it)? as i32)))
            }
            (Kind::Int | Kind::Long, HiveType::Timestamp) if written.ty != HiveType::Date => {
                let tick = decimal::pow10(9_u8.saturating_sub(written.scale.unwrap_or(3)));
                parsed!(Decimal128Type, to, |it| Some(
                    self.clock.timestamp(i128::from(long(it)?) * tick)
                ))
            }
            (_, HiveType::Date | HiveType::Timestamp) => Err(mismatch(&written.ty, to)),
            (Kind::Int | Kind::Long, _) => parsed!(Int64Type, &HiveType::BigInt, long),
            (Kind::Float, _) => {
                parsed!(Float32Type, &written.ty, |it| it.try_into().ok().map(f32::from_le_bytes))
            }
            (Kind::Double, _) => {
                parsed!(Float64Type, &written.ty, |it| it.try_into().ok().map(f64::from_le_bytes))
            }
            (Kind::Enum(symbols), _) => {
                let symbol = |it| symbols.get(long(it)? as usize);
                let symbols = cells.iter().map(|it| it.map(|it| symbol(it).ok_or_else(malformed)));
                let symbols: Vec<_> = symbols.map(Option::transpose).collect::<Result<_>>()?;
                Ok(arrays::strings(&HiveType::String, symbols.into_iter()))
            }
            (_, &HiveType::Decimal(precision, scale)) if let Some(own_scale) = written.scale => {
                let value = |it| decimal::rescale(big_integer(it)?, own_scale, precision, scale);
                Ok(arrays::primitives::<Decimal128Type>(to, bytes.map(|it| value(it?))))
            }
            (_, HiveType::Binary) => arrays::binaries(bytes),
            (Kind::Bytes | Kind::Fixed(_), _) if !to.is_text() || written.scale.is_some() => {
                Err(mismatch(&written.ty, to))
            }
            _ => Ok(arrays::strings(&HiveType::String, bytes)),
        }
    }
}
