//! Numbers and other values as formatted text.

use arrow::array::Array;
use arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use skep_expr::{Args, Typed, Udf, assign, udf};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::{AsText, Long, Text};
use super::bind::{exactly, wrong_type};
use super::encoding::{LOWER_DIGITS, push_hex};
use super::kernel::{Prepared, check_length, long, texts, texts_skipping};
use super::scalar;
use super::text::append;
use crate::Function;
use crate::java::NumberFormat;
use crate::java::printf::{self, Piece, Value};
use crate::registry::MANY;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "format_number(x, places_or_pattern)",
        "A number with commas and that many places, or by a Java pattern such as '#,##0.0%'. A \
         half goes to the even digit.",
        2..=2,
        format_number,
    ),
    scalar(
        "printf(format, value, ...)",
        "Values formatted as by Java's String.format.",
        1..=MANY,
        printf,
    ),
];

fn format_number(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [number, format] = exactly(args);
    let ty = match &number.ty {
        HiveType::Float | HiveType::Double | HiveType::Void => HiveType::Double,
        ty if ty.is_integer() => HiveType::Decimal(19, 0),
        ty @ HiveType::Decimal(..) => ty.clone(),
        other => return Err(wrong_type(0, "a number", other)),
    };
    let format = if format.ty.is_text() { Text } else { Long }.convert(format, 1, ctx)?;
    Ok(FORMAT_NUMBER.call([assign(number, &ty, ctx)?, format], HiveType::String))
}

const FORMAT_NUMBER: Udf = udf!("format_number", |args| {
    let write = |format: &NumberFormat, row, out: &mut String| match args.raw(0).data_type() {
        DataType::Decimal128(_, scale) => {
            format.write_decimal(
                args.primitive::<Decimal128Type>(0).value(row),
                (*scale).into(),
                out,
            );
        }
        _ => format.write_double(args.primitive::<Float64Type>(0).value(row), out),
    };
    if *args.raw(1).data_type() == DataType::Utf8View {
        let mut format = Prepared::new(args.text(1), NumberFormat::new);
        return texts(args, |row, out| {
            format.get(row).map(|format| write(format, row, out)).map(|()| true)
        });
    }
    let (places, mut last) = (long(args, 1), (0, NumberFormat::with_places(0)));
    texts(args, |row, out| {
        match places.value(row) {
            places @ ..0 => bail!(Data, "format_number: {places} is a negative number of places"),
            places if places == last.0 => {}
            places => {
                last = (places, NumberFormat::with_places(places.try_into().unwrap_or(i32::MAX)))
            }
        }
        write(&last.1, row, out);
        Ok(true)
    })
});

pub(super) fn printf(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let args = args.into_iter().enumerate().map(|(place, arg)| match &arg.ty {
        _ if place == 0 => Text.convert(arg, place, ctx),
        HiveType::Decimal(..) => assign(arg, &HiveType::Double, ctx),
        HiveType::Binary => Ok(SPACED_HEX.call([arg], HiveType::String)),
        ty if ty.is_numeric() || *ty == HiveType::Boolean => Ok(arg),
        _ => AsText.convert(arg, place, ctx),
    });
    Ok(PRINTF.call(args.collect::<Result<Vec<_>>>()?, HiveType::String))
}

/// How Hadoop's `BytesWritable` prints.
const SPACED_HEX: Udf = udf!("spaced_hex", |args| {
    let bytes = args.binary(0);
    texts(args, |row, out| {
        for byte in bytes.value(row) {
            out.extend((!out.is_empty()).then_some(' '));
            push_hex(&[*byte], LOWER_DIGITS, out);
        }
        Ok(true)
    })
});

fn value_at(args: &Args, index: usize, row: usize) -> Value<'_> {
    let integer = |value: Option<i64>, bits| value.map(|value| Value::Integer { value, bits });
    let value = match args.raw(index).data_type() {
        DataType::Boolean => args.boolean(index).get(row).map(Value::Boolean),
        DataType::Int8 => integer(args.primitive::<Int8Type>(index).get(row).map(i64::from), 8),
        DataType::Int16 => integer(args.primitive::<Int16Type>(index).get(row).map(i64::from), 16),
        DataType::Int32 => integer(args.primitive::<Int32Type>(index).get(row).map(i64::from), 32),
        DataType::Int64 => integer(args.primitive::<Int64Type>(index).get(row), 64),
        DataType::Float32 => args.primitive::<Float32Type>(index).get(row).map(Value::Float),
        DataType::Float64 => args.primitive::<Float64Type>(index).get(row).map(Value::Double),
        _ => args.text(index).get(row).map(Value::Text),
    };
    value.unwrap_or(Value::Null)
}

const PRINTF: Udf = udf!("printf", |args| {
    let source = args.text(0);
    let mut format = Prepared::new(source, |format| printf::parse(format, args.len() - 1));
    texts_skipping(args, None, |row, out| {
        if source.get(row).is_none() {
            return Ok(false);
        }
        for piece in format.get(row)?.iter() {
            match piece {
                Piece::Text(text) => append(text, out)?,
                Piece::Value(conversion) => {
                    conversion.write(value_at(args, conversion.argument + 1, row), out)?;
                    check_length(out.len())?;
                }
            }
        }
        Ok(true)
    })
});
