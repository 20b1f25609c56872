//! The rows of an array of any type.

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, IntervalYearMonthType,
};
use skep_model::{HiveType, Result, bail};

use super::Sink;
use crate::udf::build_text;
use crate::{Options, Zone, print};

/// Prints the rows of one array as Hive's CLI and HiveServer2 do: nested values as JSON, CHAR
/// padded, BINARY as (lossy) UTF-8.
pub struct Printer<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Void,
    Boolean(&'a BooleanArray),
    TinyInt(&'a [i8]),
    SmallInt(&'a [i16]),
    Int(&'a [i32]),
    BigInt(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128], u8),
    /// With the length to pad to.
    Text(&'a StringViewArray, u32),
    Binary(&'a BinaryArray),
    Date(&'a [i32]),
    Timestamp(&'a [i128]),
    TimestampLocalTz(&'a [i128], Zone),
    YearMonth(&'a [i32]),
    DayTime(&'a [i128]),
    Array(&'a [i32], Box<Printer<'a>>),
    Map(&'a [i32], Box<[Printer<'a>; 2]>),
    Struct(Vec<(String, Printer<'a>)>),
    Union(&'a [i8], Vec<Printer<'a>>),
}

fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

impl<'a> Printer<'a> {
    pub fn new(array: &'a dyn Array, ty: &HiveType, options: &Options) -> Result<Self> {
        if !array.data_type().equals_datatype(&ty.to_arrow()) {
            bail!(Internal, "a column of type {ty} holds {}", array.data_type());
        }
        Ok(Self::of(array, ty, options.zone))
    }

    fn of(array: &'a dyn Array, ty: &HiveType, zone: Zone) -> Self {
        let wide = || values::<Decimal128Type>(array);
        let values = match ty {
            HiveType::Void => Values::Void,
            HiveType::Boolean => Values::Boolean(array.as_boolean()),
            HiveType::TinyInt => Values::TinyInt(values::<Int8Type>(array)),
            HiveType::SmallInt => Values::SmallInt(values::<Int16Type>(array)),
            HiveType::Int => Values::Int(values::<Int32Type>(array)),
            HiveType::BigInt => Values::BigInt(values::<Int64Type>(array)),
            HiveType::Float => Values::Float(values::<Float32Type>(array)),
            HiveType::Double => Values::Double(values::<Float64Type>(array)),
            HiveType::Decimal(_, scale) => Values::Decimal(wide(), *scale),
            HiveType::String | HiveType::Varchar(_) => Values::Text(array.as_string_view(), 0),
            HiveType::Char(length) => Values::Text(array.as_string_view(), *length),
            HiveType::Binary => Values::Binary(array.as_binary()),
            HiveType::Date => Values::Date(values::<Date32Type>(array)),
            HiveType::Timestamp => Values::Timestamp(wide()),
            HiveType::TimestampLocalTz => Values::TimestampLocalTz(wide(), zone),
            HiveType::IntervalYearMonth => {
                Values::YearMonth(values::<IntervalYearMonthType>(array))
            }
            HiveType::IntervalDayTime => Values::DayTime(wide()),
            HiveType::Array(element) => {
                let list = array.as_list();
                Values::Array(list.offsets(), Box::new(Self::of(list.values(), element, zone)))
            }
            HiveType::Map(key, value) => {
                let map = array.as_map();
                let entry = [Self::of(map.keys(), key, zone), Self::of(map.values(), value, zone)];
                Values::Map(map.offsets(), Box::new(entry))
            }
            HiveType::Struct(fields) => Values::Struct(
                (fields.iter().zip(array.as_struct().columns()))
                    .map(|((name, ty), column)| (name.clone(), Self::of(column, ty, zone)))
                    .collect(),
            ),
            HiveType::Union(choices) => {
                let columns = array.as_struct().columns();
                let choices = choices.iter().zip(&columns[1..]);
                let choices = choices.map(|(ty, column)| Self::of(column, ty, zone)).collect();
                Values::Union(values::<Int8Type>(&columns[0]), choices)
            }
        };
        Self { nulls: array.logical_nulls(), values }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the row's text. For NULL, appends nothing and returns false.
    pub fn write(&self, row: usize, out: &mut impl Sink) -> bool {
        if self.is_null(row) {
            return false;
        }
        match &self.values {
            Values::Void => return false,
            Values::Boolean(array) => out.put(if array.value(row) { "true" } else { "false" }),
            Values::TinyInt(values) => print::integer(values[row].into(), out),
            Values::SmallInt(values) => print::integer(values[row].into(), out),
            Values::Int(values) => print::integer(values[row].into(), out),
            Values::BigInt(values) => print::integer(values[row], out),
            Values::Float(values) => print::float(values[row], out),
            Values::Double(values) => print::double(values[row], out),
            Values::Decimal(values, scale) => print::decimal(values[row], *scale, out),
            Values::Text(array, 0) => out.put(array.value(row)),
            Values::Text(array, length) => print::char(array.value(row), *length, out),
            Values::Binary(array) => out.put(&String::from_utf8_lossy(array.value(row))),
            Values::Date(values) => print::date(values[row], out),
            Values::Timestamp(values) => print::timestamp(values[row], out),
            Values::TimestampLocalTz(values, zone) => {
                print::timestamp_local_tz(values[row], *zone, out);
            }
            Values::YearMonth(values) => print::interval_year_month(values[row], out),
            Values::DayTime(values) => print::interval_day_time(values[row], out),
            Values::Array(offsets, elements) => {
                let indices = offsets[row] as usize..offsets[row + 1] as usize;
                joined("[", indices, "]", out, |index, out| elements.write_json(index, out));
            }
            Values::Map(offsets, entry) => {
                let indices = offsets[row] as usize..offsets[row + 1] as usize;
                joined("{", indices, "}", out, |index, out| {
                    entry[0].write_json(index, out);
                    out.put(":");
                    entry[1].write_json(index, out);
                });
            }
            Values::Struct(fields) => joined("{", fields, "}", out, |(name, field), out| {
                ["\"", name, "\":"].iter().for_each(|part| out.put(part));
                field.write_json(row, out);
            }),
            Values::Union(tags, choices) => {
                out.put("{");
                print::integer(tags[row].into(), out);
                out.put(":");
                match choices.get(tags[row] as usize) {
                    Some(choice) => choice.write_json(row, out),
                    None => out.put("null"),
                }
                out.put("}");
            }
        }
        true
    }

    /// Appends the row as it is printed within a nested value.
    pub fn write_json(&self, row: usize, out: &mut impl Sink) {
        match &self.values {
            _ if self.is_null(row) => out.put("null"),
            Values::Decimal(values, scale) => print::decimal_trimmed(values[row], *scale, out),
            Values::Text(array, length) => {
                out.put("\"");
                print::char(array.value(row), *length, &mut Escaping(out));
                out.put("\"");
            }
            Values::Date(_) | Values::Timestamp(_) | Values::TimestampLocalTz(..) => {
                out.put("\"");
                self.write(row, out);
                out.put("\"");
            }
            _ => _ = self.write(row, out),
        }
    }
}

fn joined<T, S: Sink>(
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: &str,
    out: &mut S,
    write: impl Fn(T, &mut S),
) {
    out.put(open);
    for (index, item) in items.into_iter().enumerate() {
        out.put(if index == 0 { "" } else { "," });
        write(item, out);
    }
    out.put(close);
}

/// Writes the inside of a JSON string.
struct Escaping<'a, S>(&'a mut S);

impl<S: Sink> Sink for Escaping<'_, S> {
    fn put(&mut self, mut text: &str) {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.0.put(&text[..at]);
            match text.as_bytes()[at] {
                b'"' => self.0.put("\\\""),
                b'\\' => self.0.put("\\\\"),
                0x08 => self.0.put("\\b"),
                0x0c => self.0.put("\\f"),
                b'\n' => self.0.put("\\n"),
                b'\r' => self.0.put("\\r"),
                b'\t' => self.0.put("\\t"),
                control => self.0.put(&format!("\\u{control:04x}")),
            }
            text = &text[at + 1..];
        }
        self.0.put(text);
    }
}

/// All rows, as [`Printer`] prints them.
pub fn array(array: &dyn Array, ty: &HiveType, options: &Options) -> Result<StringViewArray> {
    let printer = Printer::new(array, ty, options)?;
    if let Values::Text(text, 0) = printer.values {
        return Ok(text.clone());
    }
    let text = build_text(array.len(), |row, out| printer.write(row, out).then_some(()));
    Ok(text.as_string_view().clone())
}
