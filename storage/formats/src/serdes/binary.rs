//! `LazyBinarySerDe`, and `LazyBinaryColumnarSerDe`, which has one such value in each cell.
//!
//! Bits tell which fields or items are present, and only those are stored. Strings and nested
//! values come after their length, except in a cell of their own.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalYearMonthType,
};
use skep_expr::hash::{push_timestamp, reverse_nanos};
use skep_expr::time::{NANOS_PER_SECOND, from_seconds, split_seconds};
use skep_expr::{decimal, print};
use skep_model::{Error, HiveType, Result, bail};

use super::{ColumnSerde, EndOfRecord, Serde};
use crate::arrays;
use crate::calendar::Clock;
use crate::cells::{self, Cell, Collections};
use crate::file::damaged;
use crate::settings::Settings;
use crate::values::{Value, Values};
use crate::varint::{self, put_hadoop, take_hadoop};

/// Stands for an empty STRING in a cell, where no bytes mean NULL. It is not valid UTF-8.
const EMPTY_STRING: &[u8] = &[0xBF];

#[derive(Debug)]
pub(super) struct LazyBinary {
    settings: Settings,
    clock: Clock,
}

fn malformed() -> Error {
    damaged("a value is not of its column's type")
}

/// The next value, without the length that comes before it.
#[inline]
fn take<'a>(input: &mut &'a [u8], ty: &HiveType) -> Option<&'a [u8]> {
    let mut rest = *input;
    match ty {
        HiveType::Void => {}
        HiveType::Boolean | HiveType::TinyInt => _ = rest.split_off(..1)?,
        HiveType::SmallInt => _ = rest.split_off(..2)?,
        HiveType::Float => _ = rest.split_off(..4)?,
        HiveType::Double => _ = rest.split_off(..8)?,
        HiveType::Int | HiveType::BigInt | HiveType::Date | HiveType::IntervalYearMonth => {
            take_hadoop(&mut rest)?;
        }
        HiveType::Decimal(..) => _ = take_decimal(&mut rest)?,
        HiveType::Timestamp | HiveType::TimestampLocalTz => _ = take_timestamp(&mut rest)?,
        HiveType::IntervalDayTime => _ = take_duration(&mut rest)?,
        _ if ty.is_nested() => return varint::take_sized(input),
        _ => return varint::take_text(input),
    }
    input.split_off(..input.len() - rest.len())
}

/// The scale and the digits.
#[inline]
fn take_decimal<'a>(input: &mut &'a [u8]) -> Option<(i64, &'a [u8])> {
    Some((take_hadoop(input)?, varint::take_text(input)?))
}

fn take_duration(input: &mut &[u8]) -> Option<i128> {
    Some(i128::from(take_hadoop(input)?) * NANOS_PER_SECOND + i128::from(take_hadoop(input)?))
}

/// The low 31 bits of the seconds. If the top bit is set, the nanoseconds follow; if those are
/// negative, so does the rest of the seconds.
#[inline]
fn take_timestamp(input: &mut &[u8]) -> Option<i128> {
    let first = i32::from_be_bytes(*input.split_off(..4)?.first_chunk()?);
    let (mut seconds, mut nanos) = (i64::from(first & i32::MAX), 0);
    if first < 0 {
        nanos = take_hadoop(input)?;
        if nanos < 0 {
            (seconds, nanos) = (seconds | take_hadoop(input)? << 31, !nanos);
        }
    }
    Some(from_seconds(seconds, reverse_nanos(nanos as u32)))
}

fn put_timestamp(time: i128, out: &mut Vec<u8>) {
    let (seconds, nanos) = split_seconds(time);
    push_timestamp(seconds, nanos, out);
}

/// Each eight fields follow their byte of presence bits. Those past the end are NULL.
#[inline]
fn split_struct<'a, 't>(
    mut bytes: &'a [u8],
    types: impl Iterator<Item = &'t HiveType>,
    fields: &mut [Cell<'a>],
) -> Result<()> {
    let mut present = 0;
    for (index, (field, ty)) in fields.iter_mut().zip(types).enumerate() {
        if index % 8 == 0 {
            present = bytes.split_off_first().copied().unwrap_or(0);
        }
        if present >> (index % 8) & 1 == 1 {
            *field = Some(take(&mut bytes, ty).ok_or_else(malformed)?);
        }
    }
    Ok(())
}

/// A count of items, then presence bits for the `N` parts of each, then the parts.
fn split_items<'a, const N: usize>(
    mut bytes: &'a [u8],
    types: [&HiveType; N],
    mut push: impl FnMut([Cell<'a>; N]),
) -> Option<()> {
    let count = u32::try_from(take_hadoop(&mut bytes)?).ok()? as usize;
    let present = bytes.split_off(..(count * N).div_ceil(8))?;
    for item in 0..count {
        let mut parts = [None; N];
        for (bit, (part, ty)) in (item * N..).zip(parts.iter_mut().zip(types)) {
            if present[bit / 8] >> (bit % 8) & 1 == 1 {
                *part = Some(take(&mut bytes, ty)?);
            }
        }
        push(parts);
    }
    Some(())
}

impl LazyBinary {
    pub fn new(settings: &Settings) -> Self {
        let is_hybrid = settings.options.rules.hybrid_calendar_files;
        Self { settings: settings.clone(), clock: settings.clock(is_hybrid) }
    }

    fn column(&self, cells: &[Cell], ty: &HiveType) -> Result<ArrayRef> {
        macro_rules! parsed {
            ($arrow:ty, $parse:expr) => {
                arrays::try_primitives::<$arrow>(ty, cells, $parse).ok_or_else(malformed)
            };
        }
        let number = |mut bytes: &[u8]| take_hadoop(&mut bytes).filter(|_| bytes.is_empty());
        let parse = |cells: &[Cell], ty: &HiveType| self.column(cells, ty);
        match ty {
            HiveType::Void => Ok(new_null_array(&ty.to_arrow(), cells.len())),
            HiveType::Boolean => Ok(arrays::booleans(cells.iter().map(|it| Some((*it)? != [0])))),
            HiveType::TinyInt => parsed!(Int8Type, |it| it.try_into().ok().map(i8::from_be_bytes)),
            HiveType::SmallInt => {
                parsed!(Int16Type, |it| it.try_into().ok().map(i16::from_be_bytes))
            }
            HiveType::Int => parsed!(Int32Type, |it| Some(number(it)? as i32)),
            HiveType::BigInt => parsed!(Int64Type, number),
            HiveType::Float => {
                parsed!(Float32Type, |it| it.try_into().ok().map(f32::from_be_bytes))
            }
            HiveType::Double => {
                parsed!(Float64Type, |it| it.try_into().ok().map(f64::from_be_bytes))
            }
            &HiveType::Decimal(precision, scale) => {
                let value = |mut bytes| {
                    let (own_scale, digits) = take_decimal(&mut bytes)?;
                    let own_scale = u8::try_from(own_scale).ok().filter(|&it| it <= 38)?;
                    decimal::rescale(varint::big_integer(digits)?, own_scale, precision, scale)
                };
                Ok(arrays::primitives::<Decimal128Type>(ty, cells.iter().map(|it| value((*it)?))))
            }
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
                Ok(arrays::strings(ty, cells.iter().copied()))
            }
            HiveType::Binary => arrays::binaries(cells.iter().copied()),
            HiveType::Date => parsed!(Date32Type, |it| Some(self.clock.date(number(it)? as i32))),
            HiveType::Timestamp => {
                parsed!(Decimal128Type, |mut it| Some(
                    self.clock.timestamp(take_timestamp(&mut it)?)
                ))
            }
            HiveType::TimestampLocalTz => parsed!(Decimal128Type, |mut it| take_timestamp(&mut it)),
            HiveType::IntervalYearMonth => {
                parsed!(IntervalYearMonthType, |it| Some(number(it)? as i32))
            }
            HiveType::IntervalDayTime => parsed!(Decimal128Type, |mut it| take_duration(&mut it)),
            HiveType::Array(element) => Collections::split(cells, |bytes, items| {
                split_items(bytes, [element], |[item]| items.push(item)).ok_or_else(malformed)
            })?
            .into_list(|items| parse(items, element)),
            HiveType::Map(key, value) => Collections::split(cells, |bytes, entries| {
                split_items(bytes, [key, value], |it| entries.push(it.into())).ok_or_else(malformed)
            })?
            .into_map(
                arrays::Repeated::First,
                |keys| parse(keys, key),
                |values| parse(values, value),
            ),
            HiveType::Struct(fields) => {
                let types = || fields.iter().map(|(_, ty)| ty);
                cells::structs(cells, ty, |bytes, row| split_struct(bytes, types(), row), parse)
            }
            HiveType::Union(choices) => {
                let tagged = cells.iter().map(|cell| {
                    let (&tag, mut rest) = (*cell)?.split_first()?;
                    Some((tag, take(&mut rest, choices.get(usize::from(tag))?)))
                });
                cells::unions(&tagged.collect::<Vec<_>>(), ty, parse)
            }
        }
    }

    /// Writes nothing for NULL.
    #[inline]
    fn write(&self, values: &Values, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        match values.get(row) {
            Value::Null => {}
            Value::Text(text) if !matches!(values.ty, HiveType::Char(_)) => {
                varint::put_text(text.as_bytes(), out);
            }
            Value::Binary(bytes) => varint::put_text(bytes, out),
            Value::Text(_) => {
                self.write_bare(values, row, out);
                let padded = out.split_off(start);
                varint::put_text(&padded, out);
            }
            _ if values.ty.is_nested() => {
                out.extend([0; 4]);
                self.write_bare(values, row, out);
                let length = (out.len() - start - 4) as u32;
                out[start..start + 4].copy_from_slice(&length.to_be_bytes());
            }
            _ => self.write_bare(values, row, out),
        }
    }

    /// Writes a value without its length.
    fn write_bare(&self, values: &Values, row: usize, out: &mut Vec<u8>) {
        match (values.get(row), values.ty) {
            (Value::Null, _) => {}
            (Value::Boolean(value), _) => out.push(value.into()),
            (Value::Integer(value), HiveType::TinyInt) => out.push(value as u8),
            (Value::Integer(value), HiveType::SmallInt) => out.extend((value as i16).to_be_bytes()),
            (Value::Integer(value), _) => put_hadoop(value, out),
            (Value::Float(value), _) => out.extend(value.to_be_bytes()),
            (Value::Double(value), _) => out.extend(value.to_be_bytes()),
            (Value::Decimal(digits, scale), _) => {
                put_hadoop(scale.into(), out);
                varint::with_big_integer(digits, |bytes| varint::put_text(bytes, out));
            }
            (Value::Text(text), HiveType::Char(length)) => print::char(text, *length, out),
            (Value::Text(text), _) => out.extend_from_slice(text.as_bytes()),
            (Value::Binary(bytes), _) => out.extend_from_slice(bytes),
            (Value::Date(days), _) => put_hadoop(self.clock.stored_date(days).into(), out),
            (Value::Timestamp(time), _) => put_timestamp(self.clock.stored_timestamp(time), out),
            (Value::Instant(time), _) => put_timestamp(time, out),
            (Value::Months(months), _) => put_hadoop(months.into(), out),
            (Value::Duration(nanos), _) => {
                put_hadoop((nanos / NANOS_PER_SECOND) as i64, out);
                put_hadoop((nanos % NANOS_PER_SECOND) as i64, out);
            }
            (Value::List(elements, rows), _) => {
                self.write_items(std::slice::from_ref(elements), rows, out);
            }
            (Value::Map(entries, rows), _) => self.write_items(entries, rows, out),
            (Value::Struct(fields), _) => self.write_struct(fields, row, out),
            (Value::Union(tag, choice), _) => {
                out.push(tag);
                self.write(choice, row, out);
            }
        }
    }

    fn write_items(&self, parts: &[Values], rows: std::ops::Range<usize>, out: &mut Vec<u8>) {
        put_hadoop(rows.len() as i64, out);
        let present = out.len();
        out.resize(present + (rows.len() * parts.len()).div_ceil(8), 0);
        let items = rows.flat_map(|row| parts.iter().map(move |part| (part, row)));
        for (bit, (part, row)) in items.enumerate() {
            out[present + bit / 8] |= u8::from(!part.is_null(row)) << (bit % 8);
            self.write(part, row, out);
        }
    }

    fn write_struct(&self, fields: &[Values], row: usize, out: &mut Vec<u8>) {
        for fields in fields.chunks(8) {
            let present = fields.iter().rev().map(|field| u8::from(!field.is_null(row)));
            out.push(present.fold(0, |bits, bit| bits << 1 | bit));
            fields.iter().for_each(|field| self.write(field, row, out));
        }
    }
}

impl Serde for LazyBinary {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let types = || self.settings.columns.iter().map(|column| &column.ty);
        let split = |record, row: &mut _| split_struct(record, types(), row);
        cells::rows(records, &self.settings.columns, wanted, split, |cells, ty| {
            self.column(cells, ty)
        })
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        let columns = Values::of_batch(batch, &self.settings.columns);
        for row in 0..batch.num_rows() {
            self.write_struct(&columns, row, out);
            end(out);
        }
        Ok(())
    }

    fn is_binary(&self) -> bool {
        true
    }
}

impl ColumnSerde for LazyBinary {
    fn decode_cells(&self, cells: &[&[u8]], ty: &HiveType) -> Result<ArrayRef> {
        let cells = cells.iter().map(|&bytes| match bytes {
            [] => None,
            EMPTY_STRING if matches!(ty, HiveType::String) => Some(&bytes[..0]),
            _ => Some(bytes),
        });
        self.column(&cells.collect::<Vec<_>>(), ty)
    }

    fn encode_cell(&self, values: &Values, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.write_bare(values, row, out);
        match values.ty {
            _ if out.len() > start || values.is_null(row) => {}
            HiveType::String => out.extend(EMPTY_STRING),
            HiveType::Binary => bail!(Data, "LazyBinaryColumnarSerDe cannot store an empty BINARY"),
            // As in Hive, an empty VARCHAR becomes NULL.
            _ => {}
        }
        Ok(())
    }
}
