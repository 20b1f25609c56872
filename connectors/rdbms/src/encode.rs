//! From batches of Hive's types, and from the fields of text files, to rows for a database.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, Int64Type};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use skep_expr::print::{self, Printer};
use skep_expr::time::{in_range, split_days};
use skep_expr::{Options, Zone};
use skep_extension::Batches;
use skep_model::{HiveType, Result, error};

use crate::db::{Field, Rows};
use crate::decode::boolean;

/// Appends a value that is text already.
#[inline]
pub(crate) fn put_text(text: &[u8], field: &Field, out: &mut Vec<u8>) {
    // Every database takes a digit for a BOOLEAN.
    match matches!(field.ty, HiveType::Boolean).then(|| boolean(text)).flatten() {
        Some(truth) => out.push(b'0' + u8::from(truth)),
        None => out.extend_from_slice(text),
    }
}

/// Appends the value of a row that is not NULL.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

fn writer<'a>(
    array: &'a ArrayRef,
    ty: &HiveType,
    field: &'a Field,
    zone: Zone,
) -> Result<Writer<'a>> {
    const NANOS_PER_MILLI: i128 = 1_000_000;
    let put_instant = move |instant: i128, out: &mut Vec<u8>| match field.ty {
        HiveType::Date => print::date(split_days(zone.to_local(instant)).0, out),
        HiveType::TimestampLocalTz => {
            print::timestamp(instant, out);
            out.extend(b"+00");
        }
        _ => print::timestamp(zone.to_local(instant), out),
    };
    fn infallible<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
        Box::new(move |row, out| {
            write(row, out);
            Ok(())
        })
    }
    Ok(match ty {
        HiveType::Binary => infallible(|row, out| out.extend(array.as_binary::<i32>().value(row))),
        _ if ty.is_text() => {
            let texts = array.as_string_view();
            infallible(move |row, out| put_text(texts.value(row).as_bytes(), field, out))
        }
        HiveType::Boolean if field.ty != HiveType::String => {
            let truths = array.as_boolean();
            infallible(move |row, out| out.push(b'0' + u8::from(truths.value(row))))
        }
        HiveType::TimestampLocalTz => infallible(move |row, out| {
            put_instant(array.as_primitive::<Decimal128Type>().value(row), out)
        }),
        // Sqoop keeps times in Avro and Parquet files as milliseconds.
        HiveType::BigInt if field.is_temporal() => Box::new(move |row, out| {
            let millis = array.as_primitive::<Int64Type>().value(row);
            let instant = in_range(i128::from(millis) * NANOS_PER_MILLI);
            put_instant(
                instant
                    .ok_or_else(|| error!(Data, "{millis} is not a time, for {}", field.name))?,
                out,
            );
            Ok(())
        }),
        _ => {
            let printer = Printer::new(array, ty, &Options { zone, ..Options::default() })?;
            infallible(move |row, out| _ = printer.write(row, out))
        }
    })
}

/// `types` are those of the batches' columns, and each column goes to the field in its place.
pub(crate) fn rows(
    batches: Batches,
    origin: Arc<str>,
    types: Vec<HiveType>,
    fields: Vec<Field>,
    zone: Zone,
) -> BoxStream<'static, Result<Rows>> {
    let mut rows = Rows::new(origin, fields.len());
    let chunks = batches.map(move |batch| -> Result<_> {
        let (batch, mut chunks, mut columns) = (batch?, Vec::new(), Vec::new());
        for ((array, ty), field) in batch.columns().iter().zip(&types).zip(&fields) {
            columns.push((array.logical_nulls(), writer(array, ty, field, zone)?));
        }
        for row in 0..batch.num_rows() {
            for (nulls, write) in &columns {
                let has_value = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                if has_value {
                    write(row, &mut rows.bytes)
                        .map_err(|error| rows.origin.blame(rows.len() as u64, error))?;
                }
                rows.end_cell(has_value);
            }
            if rows.is_full() || row + 1 == batch.num_rows() {
                chunks.push(Ok(rows.take()));
            }
        }
        Ok(stream::iter(chunks))
    });
    chunks.try_flatten().boxed()
}
