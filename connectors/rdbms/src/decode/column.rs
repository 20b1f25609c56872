//! One column's values, from a database's text to an array of a Hive type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanArray, Decimal128Array, NullBufferBuilder, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use skep_expr::time::split_days;
use skep_expr::{TextWriter, Zone, parse, print};
use skep_model::{HiveType, MAX_PRECISION};

use super::{BATCH_ROWS, time};
use crate::db::Field;

pub(super) struct Builder {
    pub from: Field,
    pub to: HiveType,
    zone: Zone,
    values: Values,
    nulls: NullBufferBuilder,
}

enum Values {
    /// Any type of a fixed width. A float is its bits.
    Numbers(Vec<i128>),
    /// With room in which to print a value.
    Text(TextWriter, String),
    Bytes(BinaryBuilder),
}

impl Values {
    fn of(ty: &HiveType) -> Self {
        match ty {
            HiveType::Binary => Self::Bytes(BinaryBuilder::new()),
            _ if ty.is_text() => Self::Text(TextWriter::new(BATCH_ROWS), String::new()),
            _ => Self::Numbers(Vec::with_capacity(BATCH_ROWS)),
        }
    }
}

/// What Sqoop, PostgreSQL and MySQL write for true and false.
pub(crate) fn boolean(text: &[u8]) -> Option<bool> {
    let is_among =
        |words: [&str; 5]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text));
    match text {
        b"t" | b"1" => Some(true),
        b"f" | b"0" => Some(false),
        _ if is_among(["true", "t", "yes", "y", "on"]) => Some(true),
        _ => is_among(["false", "f", "no", "n", "off"]).then_some(false),
    }
}

/// Whether a number has a digit other than zero past `scale` places.
#[inline]
fn is_finer(text: &[u8], scale: u8) -> bool {
    let point = text.iter().rposition(|&byte| byte == b'.');
    let rest = point.and_then(|point| text.get(point + 1 + usize::from(scale)..));
    rest.is_some_and(|rest| rest.iter().any(|&digit| digit != b'0'))
}

impl Builder {
    pub fn new(from: Field, to: HiveType, zone: Zone) -> Self {
        Self { values: Values::of(&to), nulls: NullBufferBuilder::new(BATCH_ROWS), from, to, zone }
    }

    /// `None` if the type cannot hold the value.
    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) -> Option<()> {
        self.nulls.append(cell.is_some());
        let Self { from, to, zone, .. } = self;
        match (&mut self.values, cell) {
            (Values::Numbers(numbers), None) => numbers.push(0),
            (Values::Numbers(numbers), Some(text)) => numbers.push(number(text, from, to, *zone)?),
            (Values::Bytes(bytes), cell) => bytes.append_option(cell),
            (Values::Text(texts, _), None) => texts.end_row(),
            (Values::Text(texts, room), Some(text)) => {
                let text = as_sqoop_prints(str::from_utf8(text).ok()?, &from.ty, *zone, room);
                texts.push(match *to {
                    HiveType::Varchar(length) => {
                        Some(text).filter(|it| parse::varchar(it, length) == *it)?
                    }
                    HiveType::Char(length) => Some(text.trim_end_matches(' '))
                        .filter(|it| parse::char(it, length) == *it)?,
                    _ => text,
                });
                texts.end_row();
            }
        }
        Some(())
    }

    pub fn finish(&mut self) -> ArrayRef {
        fn narrowed<T: ArrowPrimitiveType>(
            wide: &[i128],
            nulls: Option<NullBuffer>,
            narrow: impl Fn(i128) -> T::Native,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(wide.iter().map(|&it| narrow(it)).collect(), nulls))
        }
        let nulls = self.nulls.finish();
        let wide = match std::mem::replace(&mut self.values, Values::of(&self.to)) {
            Values::Text(texts, _) => return texts.finish(nulls),
            Values::Bytes(mut bytes) => return Arc::new(bytes.finish()),
            Values::Numbers(wide) => wide,
        };
        match self.to {
            HiveType::Boolean => {
                Arc::new(BooleanArray::new(wide.iter().map(|&it| it != 0).collect(), nulls))
            }
            HiveType::TinyInt => narrowed::<Int8Type>(&wide, nulls, |it| it as i8),
            HiveType::SmallInt => narrowed::<Int16Type>(&wide, nulls, |it| it as i16),
            HiveType::Int => narrowed::<Int32Type>(&wide, nulls, |it| it as i32),
            HiveType::BigInt => narrowed::<Int64Type>(&wide, nulls, |it| it as i64),
            HiveType::Date => narrowed::<Date32Type>(&wide, nulls, |it| it as i32),
            HiveType::Float => {
                narrowed::<Float32Type>(&wide, nulls, |it| f32::from_bits(it as u32))
            }
            HiveType::Double => {
                narrowed::<Float64Type>(&wide, nulls, |it| f64::from_bits(it as u64))
            }
            _ => Arc::new(
                Decimal128Array::new(wide.into(), nulls).with_data_type(self.to.to_arrow()),
            ),
        }
    }
}

#[inline]
fn number(text: &[u8], from: &Field, to: &HiveType, zone: Zone) -> Option<i128> {
    let within =
        |bits: u32| integer(text, from, zone).filter(|it| (-1 << bits..1 << bits).contains(it));
    match *to {
        HiveType::Boolean => boolean(text).map(i128::from),
        HiveType::TinyInt => within(7),
        HiveType::SmallInt => within(15),
        HiveType::Int => within(31),
        HiveType::BigInt => within(63),
        HiveType::Float => {
            let is_kept =
                |it: &f32| it.is_finite() || parse::double(text).is_some_and(|it| !it.is_finite());
            parse::float(text).filter(is_kept).map(|it| it.to_bits().into())
        }
        HiveType::Double => parse::double(text).map(|it| it.to_bits().into()),
        // A driver may understate a scale. Only a type that the user chose may round.
        HiveType::Decimal(_, scale) if is_finer(text, scale) && from.ty == *to => None,
        HiveType::Decimal(precision, scale) => parse::decimal(text, precision, scale),
        HiveType::Date => Some(split_days(time::read(text)?.wall).0.into()),
        HiveType::Timestamp => Some(time::read(text)?.wall),
        HiveType::TimestampLocalTz => Some(time::read(text)?.instant(zone)),
        _ => None,
    }
}

#[inline]
fn integer(text: &[u8], from: &Field, zone: Zone) -> Option<i128> {
    const NANOS_PER_MILLI: i128 = 1_000_000;
    const PLACES: u8 = 18;
    match from.ty {
        // Sqoop's Long.
        _ if from.is_temporal() => {
            Some(time::read(text)?.instant(zone).div_euclid(NANOS_PER_MILLI))
        }
        HiveType::Boolean if !text.last()?.is_ascii_digit() => boolean(text).map(i128::from),
        _ if text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-')) => {
            parse::integer::<i64>(text).map(i128::from)
        }
        _ => {
            let (exact, one) =
                (parse::decimal(text, MAX_PRECISION, PLACES)?, skep_expr::decimal::pow10(PLACES));
            (exact % one == 0).then_some(exact / one)
        }
    }
}

/// A value as Java prints it. One that Java has no form for, such as a zero date, stays as it is.
#[inline]
fn as_sqoop_prints<'a>(text: &'a str, ty: &HiveType, zone: Zone, room: &'a mut String) -> &'a str {
    room.clear();
    let bytes = text.as_bytes();
    let printed = match ty {
        HiveType::Boolean => {
            boolean(bytes).map(|it| room.push_str(if it { "true" } else { "false" }))
        }
        HiveType::Float => parse::float(bytes).map(|it| print::float(it, room)),
        HiveType::Double => parse::double(bytes).map(|it| print::double(it, room)),
        HiveType::Timestamp | HiveType::TimestampLocalTz => {
            // Without its offset, such a time would be taken for the second pass.
            let time = time::read(bytes).filter(|time| time.offset.is_none() || !time.recurs(zone));
            time.map(|time| time::print_as_java(time.wall, room))
        }
        _ => None,
    };
    if printed.is_some() { room } else { text }
}

#[cfg(test)]
mod tests {
    use skep_expr::Options;

    use super::*;

    fn converted(text: &str, from: &str, to: &str) -> Option<String> {
        let to: HiveType = to.parse().unwrap();
        let mut builder =
            Builder::new(Field::value("c", from.parse().unwrap()), to.clone(), Zone::default());
        builder.push(Some(text.as_bytes()))?;
        Some(print::array(&builder.finish(), &to, &Options::default()).unwrap().value(0).into())
    }

    #[test]
    fn values_are_converted_or_refused_and_never_bent() {
        for (text, from, to, expected) in [
            ("-128", "int", "tinyint", Some("-128")),
            ("128", "int", "tinyint", None),
            ("18446744073709551615", "decimal(20,0)", "bigint", None),
            ("12.00", "decimal(4,2)", "int", Some("12")),
            ("12.50", "decimal(4,2)", "int", None),
            ("1e+20", "double", "string", Some("1.0E20")),
            ("1e+300", "double", "float", None),
            ("1.255", "decimal(4,2)", "decimal(4,2)", None),
            ("1.255", "decimal(4,3)", "decimal(4,2)", Some("1.26")),
            ("NaN", "decimal(4,2)", "decimal(4,2)", None),
            ("5", "boolean", "boolean", None),
            ("5", "boolean", "tinyint", Some("5")),
            ("t", "boolean", "int", Some("1")),
            ("0000-00-00", "date", "date", None),
            ("0000-00-00", "date", "string", Some("0000-00-00")),
            ("2020-01-01 10:00:00.500", "timestamp", "string", Some("2020-01-01 10:00:00.5")),
            ("1970-01-01 00:00:01", "timestamp", "bigint", Some("1000")),
            ("héllo", "string", "varchar(5)", Some("héllo")),
            ("héllo!", "string", "varchar(5)", None),
        ] {
            assert_eq!(converted(text, from, to).as_deref(), expected, "{text} as {to}");
        }
    }
}
