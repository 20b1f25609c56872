//! Results as PostgreSQL's clients expect them, in text or in binary.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::BufMut;
use pgwire::api::Type;
use pgwire::messages::data::{FieldDescription, RowDescription};
use skep_expr::Options;
use skep_expr::print::{self, Printer};
use skep_model::{Column, HiveType, Result};

use super::json::JsonPrinter;
use super::numeric;
use super::wire::{Format, Formats};

/// PostgreSQL counts from 2000-01-01, and in microseconds.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i128 = EPOCH_DAYS as i128 * 86_400_000_000;

pub fn pg_type(ty: &HiveType) -> Type {
    match ty {
        HiveType::Boolean => Type::BOOL,
        HiveType::TinyInt | HiveType::SmallInt => Type::INT2,
        HiveType::Int => Type::INT4,
        HiveType::BigInt => Type::INT8,
        HiveType::Float => Type::FLOAT4,
        HiveType::Double => Type::FLOAT8,
        HiveType::Decimal(..) => Type::NUMERIC,
        HiveType::Varchar(_) => Type::VARCHAR,
        HiveType::Char(_) => Type::BPCHAR,
        HiveType::Binary => Type::BYTEA,
        HiveType::Date => Type::DATE,
        HiveType::Timestamp => Type::TIMESTAMP,
        _ if ty.is_nested() => Type::JSON,
        _ => Type::TEXT,
    }
}

pub fn describe(columns: &[Column], formats: &Formats) -> RowDescription {
    let field = |(index, column): (usize, &Column)| {
        // A type's modifier counts the four bytes of PostgreSQL's own length header.
        let (size, modifier) = match column.ty {
            HiveType::Boolean => (1, -1),
            HiveType::TinyInt | HiveType::SmallInt => (2, -1),
            HiveType::Int | HiveType::Float | HiveType::Date => (4, -1),
            HiveType::BigInt | HiveType::Double | HiveType::Timestamp => (8, -1),
            HiveType::Decimal(precision, scale) => {
                (-1, (i32::from(precision) << 16 | i32::from(scale)) + 4)
            }
            HiveType::Varchar(length) | HiveType::Char(length) => (-1, length as i32 + 4),
            _ => (-1, -1),
        };
        let (oid, format) = (pg_type(&column.ty).oid(), formats.of(index) as i16);
        FieldDescription::new(column.name.replace('\0', ""), 0, 0, oid, size, modifier, format)
    };
    RowDescription::new(columns.iter().enumerate().map(field).collect())
}

/// Appends one value that is not NULL.
type Encoder<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) + 'a>;

/// Appends a `DataRow` message for each row.
pub fn encode(
    batch: &RecordBatch,
    columns: &[Column],
    formats: &Formats,
    options: &Options,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut encoders = Vec::with_capacity(columns.len());
    for (index, (column, array)) in columns.iter().zip(batch.columns()).enumerate() {
        let encoder = encoder(array, &column.ty, formats.of(index), options)?;
        encoders.push((array.logical_nulls(), encoder));
    }
    let set_length = |out: &mut Vec<u8>, at: usize, uncounted: usize| {
        let length = (out.len() - at - uncounted) as u32;
        out[at..at + 4].copy_from_slice(&length.to_be_bytes());
    };
    for row in 0..batch.num_rows() {
        out.put_u8(b'D');
        let message = out.len();
        out.put_u32(0);
        out.put_u16(columns.len() as u16);
        for (nulls, encode) in &mut encoders {
            let value = out.len();
            out.put_i32(-1);
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                encode(row, out);
                set_length(out, value, 4);
            }
        }
        set_length(out, message, 0);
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
        (HiveType::Timestamp, Binary) => each::<Decimal128Type>(array, |nanos, out| {
            out.put_i64((nanos.div_euclid(1000) - EPOCH_MICROS) as i64);
        }),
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

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    encode: impl Fn(T::Native, &mut Vec<u8>) + 'a,
) -> Encoder<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| encode(values[row], out))
}
