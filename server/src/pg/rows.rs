//! Results as PostgreSQL's clients expect them, in text or in binary.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::BufMut;
use skep_expr::Options;
use skep_expr::print::{self, Printer};
use skep_expr::time::NANOS_PER_SECOND;
use skep_model::{Column, HiveType, Result};
use skep_pg_catalog::Value;

use super::copy::Writer;
use super::json::JsonPrinter;
use super::numeric;
use super::outcome::Field;
use super::wire::{Format, Formats};

/// PostgreSQL counts from 2000-01-01, and in microseconds.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i128 = EPOCH_DAYS as i128 * 86_400_000_000;

/// Appends one value that is not NULL.
type Encoder<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) + 'a>;

/// The messages that rows go in.
pub enum Layout<'a> {
    Result(&'a Formats),
    Copy(&'a Writer<'a>),
    /// None: the rows are passed over.
    Skip,
}

impl Layout<'_> {
    fn format(&self, index: usize) -> Format {
        match self {
            Self::Result(formats) => formats.of(index),
            Self::Copy(writer) => writer.format(),
            Self::Skip => Format::Text,
        }
    }

    /// `cell` appends a column's value, or returns false for NULL.
    fn row(&self, width: usize, out: &mut Vec<u8>, cell: impl FnMut(usize, &mut Vec<u8>) -> bool) {
        match self {
            Self::Result(_) => message(b'D', out, |out| counted_fields(width, out, cell)),
            Self::Copy(writer) => writer.row(out, cell),
            Self::Skip => {}
        }
    }
}

fn set_length(out: &mut [u8], at: usize, uncounted: usize) {
    let length = (out.len() - at - uncounted) as u32;
    out[at..at + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn message(tag: u8, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.put_u8(tag);
    let start = out.len();
    out.put_u32(0);
    body(out);
    set_length(out, start, 0);
}

/// The number of values, and then each after its length.
pub fn counted_fields(
    width: usize,
    out: &mut Vec<u8>,
    mut cell: impl FnMut(usize, &mut Vec<u8>) -> bool,
) {
    out.put_u16(width as u16);
    for index in 0..width {
        let start = out.len();
        out.put_i32(-1);
        if cell(index, out) {
            set_length(out, start, 4);
        }
    }
}

pub fn encode_batch(
    batch: &RecordBatch,
    columns: &[Column],
    layout: &Layout,
    options: &Options,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut encoders = Vec::with_capacity(columns.len());
    for (index, (column, array)) in columns.iter().zip(batch.columns()).enumerate() {
        let encoder = encoder(array, &column.ty, layout.format(index), options)?;
        encoders.push((array.logical_nulls(), encoder));
    }
    for row in 0..batch.num_rows() {
        layout.row(columns.len(), out, |index, out| {
            let (nulls, encode) = &mut encoders[index];
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| encode(row, out))
                .is_some()
        });
    }
    Ok(())
}

pub fn encode_values(
    rows: &[Vec<Value>],
    fields: &[Field],
    layout: &Layout,
    out: &mut Vec<u8>,
) -> Result<()> {
    for row in rows {
        let (start, mut result) = (out.len(), Result::Ok(()));
        layout.row(fields.len(), out, |index, out| {
            let (value, ty) = (&row[index], fields[index].ty);
            match layout.format(index) {
                _ if value.is_null() => return false,
                Format::Text => out.extend(value.to_text(ty).bytes()),
                Format::Binary => result = value.write_binary(ty, out).and(result.clone()),
            }
            true
        });
        result.inspect_err(|_| out.truncate(start))?;
    }
    Ok(())
}

fn encoder<'a>(
    array: &'a dyn Array,
    ty: &'a HiveType,
    format: Format,
    options: &'a Options,
) -> Result<Encoder<'a>> {
    use Format::{Binary, Text};
    Ok(match (ty, format) {
        (HiveType::Boolean, _) => {
            let (values, forms) =
                (array.as_boolean(), if format == Text { *b"ft" } else { [0, 1] });
            Box::new(move |row, out| out.push(forms[usize::from(values.value(row))]))
        }
        (HiveType::Binary, Text) => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, out| {
                out.extend(b"\\x");
                let start = out.len();
                out.resize(start + 2 * values.value(row).len(), 0);
                hex::encode_to_slice(values.value(row), &mut out[start..]).expect("room was made");
            })
        }
        (HiveType::Binary, Binary) => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, out| out.extend(values.value(row)))
        }
        // Drivers fail on more than PostgreSQL's six digits of fraction.
        (HiveType::Timestamp, Text) => each::<Decimal128Type>(array, |nanos, out| {
            print::timestamp(nanos - nanos.rem_euclid(1000), out);
        }),
        (HiveType::TimestampLocalTz, Text) => each::<Decimal128Type>(array, |nanos, out| {
            let local = options.zone.to_local(nanos);
            print::timestamp(local - local.rem_euclid(1000), out);
            put_offset(((local - nanos) / NANOS_PER_SECOND) as i32, out);
        }),
        (HiveType::Timestamp | HiveType::TimestampLocalTz, Binary) => {
            each::<Decimal128Type>(array, |nanos, out| {
                out.put_i64((nanos.div_euclid(1000) - EPOCH_MICROS) as i64);
            })
        }
        (HiveType::TinyInt, Binary) => each::<Int8Type>(array, |n, out| out.put_i16(n.into())),
        (HiveType::SmallInt, Binary) => each::<Int16Type>(array, |n, out| out.put_i16(n)),
        (HiveType::Int, Binary) => each::<Int32Type>(array, |n, out| out.put_i32(n)),
        (HiveType::BigInt, Binary) => each::<Int64Type>(array, |n, out| out.put_i64(n)),
        (HiveType::Float, Binary) => each::<Float32Type>(array, |n, out| out.put_f32(n)),
        (HiveType::Double, Binary) => each::<Float64Type>(array, |n, out| out.put_f64(n)),
        (HiveType::Decimal(_, scale), Binary) => {
            each::<Decimal128Type>(array, |unscaled, out| numeric::encode(unscaled, *scale, out))
        }
        (HiveType::Date, Binary) => {
            each::<Date32Type>(array, |days, out| out.put_i32(days.saturating_sub(EPOCH_DAYS)))
        }
        _ if ty.is_nested() => {
            let (printer, mut scratch) = (JsonPrinter::new(array, ty, options)?, String::new());
            Box::new(move |row, out| printer.write(row, out, &mut scratch))
        }
        _ => {
            let printer = Printer::new(array, ty, options)?;
            Box::new(move |row, out| _ = printer.write(row, out))
        }
    })
}

/// `+01`, `-03:30` or `+00:09:21`.
fn put_offset(seconds: i32, out: &mut Vec<u8>) {
    let (sign, length) = (if seconds < 0 { '-' } else { '+' }, seconds.abs());
    let text = format!("{sign}{:02}:{:02}:{:02}", length / 3600, length / 60 % 60, length % 60);
    out.extend(text.trim_end_matches(":00").bytes());
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    encode: impl Fn(T::Native, &mut Vec<u8>) + 'a,
) -> Encoder<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| encode(values[row], out))
}
