//! Casts between primitive types.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray, StringViewArray,
    new_null_array,
};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType,
};
use skep_model::{HiveType, MAX_PRECISION, Result};

use super::cannot_cast;
use crate::decimal::{self, pow10, shape_of};
use crate::print::{self, Digits, Printer};
use crate::time::{self, NANOS_PER_SECOND, from_days, split_days, split_seconds};
use crate::udf::{build_boolean, build_primitive, build_text};
use crate::{Options, parse};

pub(super) fn cast(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<ArrayRef> {
    let result = match from {
        _ if to.is_text() => Some(to_text(array, from, to, options)?),
        HiveType::Char(_) if *to == HiveType::Binary => {
            from_text(&print::array(array, from, options)?, to, options)?
        }
        _ if from.is_text() => from_text(array.as_string_view(), to, options)?,
        HiveType::Float | HiveType::Double => from_floating(array, to, options)?,
        HiveType::Decimal(_, scale) => from_decimal(array.as_primitive(), *scale, to, options),
        HiveType::Date => Some(from_date(array.as_primitive(), to, options)),
        HiveType::Timestamp => from_timestamp(array.as_primitive(), to, options)?,
        HiveType::TimestampLocalTz => {
            let local =
                map(array.as_primitive(), &HiveType::Timestamp, |t| options.zone.to_local(t));
            if *to == HiveType::Timestamp {
                Some(local)
            } else {
                from_timestamp(local.as_primitive(), to, options)?
            }
        }
        _ => from_integer(array, from, to, options)?,
    };
    result.ok_or_else(|| cannot_cast(from, to))
}

type Wide = PrimitiveArray<Decimal128Type>;

fn map(array: &Wide, to: &HiveType, convert: impl Fn(i128) -> i128) -> ArrayRef {
    try_map::<_, Decimal128Type>(array, to, |value| Some(convert(value)))
}

fn try_map<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    array: &PrimitiveArray<From>,
    to: &HiveType,
    convert: impl Fn(From::Native) -> Option<To::Native>,
) -> ArrayRef {
    Arc::new(array.unary_opt::<_, To>(convert).with_data_type(to.to_arrow()))
}

fn is_nonzero<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>) -> ArrayRef {
    Arc::new(BooleanArray::from_unary(array, |value| value != T::Native::default()))
}

/// Keeps the low bits, as Java does.
fn wrap(array: &Int64Array, to: &HiveType) -> ArrayRef {
    match to {
        HiveType::TinyInt => Arc::new(array.unary::<_, Int8Type>(|value| value as i8)),
        HiveType::SmallInt => Arc::new(array.unary::<_, Int16Type>(|value| value as i16)),
        HiveType::Int => Arc::new(array.unary::<_, Int32Type>(|value| value as i32)),
        _ => Arc::new(array.clone()),
    }
}

/// A timestamp from each value's nanoseconds after the epoch.
fn to_timestamp<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    options: &Options,
    nanos: impl Fn(T::Native) -> Option<i128>,
) -> ArrayRef {
    let zone = options.timestamp_zone();
    try_map::<T, Decimal128Type>(array, &HiveType::Timestamp, |value| {
        Some(zone.to_local(time::in_range(nanos(value)?)?))
    })
}

/// `digits * 10^exponent` seconds, without what is finer than a nanosecond.
fn seconds_to_nanos(digits: i128, exponent: i32) -> Option<i128> {
    match exponent + 9 {
        shift @ 0.. => decimal::shift(digits, shift, MAX_PRECISION),
        shift => Some(digits / pow10((-shift).min(MAX_PRECISION.into()) as u8)),
    }
}

/// Also from BOOLEAN, as 0 or 1.
fn from_integer(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<Option<ArrayRef>> {
    if matches!(to, HiveType::Float | HiveType::Double) {
        return Ok(Some(arrow_cast(array, &to.to_arrow())?));
    }
    let array = arrow_cast(array, &DataType::Int64)?;
    let array = array.as_primitive::<Int64Type>();
    Ok(Some(match *to {
        _ if to.is_integer() => wrap(array, to),
        HiveType::Boolean => is_nonzero(array),
        HiveType::Decimal(precision, scale)
            if from.is_integer() && shape_of(from).0 <= precision - scale =>
        {
            let unit = pow10(scale);
            let scaled = array.unary::<_, Decimal128Type>(|value| i128::from(value) * unit);
            Arc::new(scaled.with_data_type(to.to_arrow()))
        }
        HiveType::Decimal(precision, scale) => try_map::<_, Decimal128Type>(array, to, |value| {
            decimal::rescale(value.into(), 0, precision, scale)
        }),
        HiveType::Timestamp => {
            let in_seconds = options.rules.int_timestamp_in_seconds;
            let unit = if in_seconds { NANOS_PER_SECOND } else { NANOS_PER_SECOND / 1000 };
            to_timestamp(array, options, |value| Some(i128::from(value) * unit))
        }
        _ => return Ok(None),
    }))
}

fn from_floating(array: &ArrayRef, to: &HiveType, options: &Options) -> Result<Option<ArrayRef>> {
    if let (Some(floats), &HiveType::Decimal(precision, scale)) = (array.as_primitive_opt(), to) {
        let convert = |value| decimal::from_float(value, precision, scale);
        return Ok(Some(try_map::<Float32Type, Decimal128Type>(floats, to, convert)));
    }
    let doubles = arrow_cast(array, &DataType::Float64)?;
    let array = doubles.as_primitive::<Float64Type>();
    Ok(Some(match *to {
        HiveType::BigInt => Arc::new(array.unary::<_, Int64Type>(|value| value as i64)),
        // Java saturates at 32 bits before it narrows further.
        _ if to.is_integer() => wrap(&array.unary(|value| i64::from(value as i32)), to),
        HiveType::Boolean => is_nonzero(array),
        HiveType::Float => Arc::new(array.unary::<_, Float32Type>(|value| value as f32)),
        HiveType::Double => doubles.clone(),
        HiveType::Decimal(precision, scale) => try_map::<_, Decimal128Type>(array, to, |value| {
            decimal::from_double(value, precision, scale)
        }),
        HiveType::Timestamp => to_timestamp(array, options, |value| {
            let digits = Digits::of_double(value)?;
            seconds_to_nanos(digits.signed(), digits.exponent)
        }),
        _ => return Ok(None),
    }))
}

fn from_decimal(array: &Wide, scale: u8, to: &HiveType, options: &Options) -> Option<ArrayRef> {
    let unit = pow10(scale);
    let whole = |value: i128| match (i64::try_from(value), i64::try_from(unit)) {
        (Ok(value), Ok(unit)) => Some(value / unit),
        _ => i64::try_from(value / unit).ok(),
    };
    Some(match *to {
        HiveType::TinyInt => try_map::<_, Int8Type>(array, to, |v| whole(v)?.try_into().ok()),
        HiveType::SmallInt => try_map::<_, Int16Type>(array, to, |v| whole(v)?.try_into().ok()),
        HiveType::Int => try_map::<_, Int32Type>(array, to, |v| whole(v)?.try_into().ok()),
        HiveType::BigInt => try_map::<_, Int64Type>(array, to, whole),
        HiveType::Boolean => is_nonzero(array),
        HiveType::Float => {
            try_map::<_, Float32Type>(array, to, |v| Some(decimal::parse_nearest(v, scale)))
        }
        HiveType::Double => {
            Arc::new(array.unary::<_, Float64Type>(|v| decimal::to_double(v, scale)))
        }
        HiveType::Decimal(precision, to_scale) => {
            try_map::<_, Decimal128Type>(array, to, |value| {
                decimal::rescale(value, scale, precision, to_scale)
            })
        }
        HiveType::Timestamp => {
            to_timestamp(array, options, |value| seconds_to_nanos(value, -i32::from(scale)))
        }
        _ => return None,
    })
}

fn from_date(array: &PrimitiveArray<Date32Type>, to: &HiveType, options: &Options) -> ArrayRef {
    match to {
        HiveType::Timestamp => {
            Arc::new(array.unary::<_, Decimal128Type>(from_days).with_data_type(to.to_arrow()))
        }
        HiveType::TimestampLocalTz => try_map::<_, Decimal128Type>(array, to, |days| {
            Some(options.zone.to_instant(from_days(days)))
        }),
        _ => new_null_array(&to.to_arrow(), array.len()),
    }
}

fn from_timestamp(array: &Wide, to: &HiveType, options: &Options) -> Result<Option<ArrayRef>> {
    let zone = options.timestamp_zone();
    let instant = |local| split_seconds(zone.to_instant(local));
    Ok(Some(match to {
        HiveType::Date => Arc::new(array.unary::<_, Date32Type>(|nanos| split_days(nanos).0)),
        HiveType::TimestampLocalTz => map(array, to, |local| options.zone.to_instant(local)),
        _ if to.is_integer() => {
            let seconds = array.unary(|local| instant(local).0);
            if options.rules.timestamp_casts_wrap {
                wrap(&seconds, to)
            } else {
                arrow_cast(&seconds, &to.to_arrow())?
            }
        }
        _ => {
            let seconds = try_map::<_, Float64Type>(array, &HiveType::Double, |local| {
                let (seconds, nanos) = instant(local);
                Some(seconds as f64 + f64::from(nanos) / 1e9)
            });
            return from_floating(&seconds, to, options);
        }
    }))
}

fn from_text(
    array: &StringViewArray,
    to: &HiveType,
    options: &Options,
) -> Result<Option<ArrayRef>> {
    fn each<T: ArrowPrimitiveType>(
        array: &StringViewArray,
        to: &HiveType,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> ArrayRef {
        build_primitive::<T>(array.len(), &to.to_arrow(), |row| {
            if array.is_valid(row) { parse(array.value(row).as_bytes()) } else { None }
        })
    }
    fn integer<T: TryFrom<i64>>(trims: bool) -> impl Fn(&[u8]) -> Option<T> {
        move |text| parse::integer(if trims { parse::trim(text) } else { text })
    }

    let Options { rules, zone } = *options;
    let trims = rules.spaces_around_integers;
    Ok(Some(match *to {
        HiveType::Boolean => build_boolean(array.len(), |row| {
            let text = array.is_valid(row).then(|| array.value(row))?;
            let says_no =
                ["false", "off", "no", "0"].iter().any(|no| no.eq_ignore_ascii_case(text));
            Some(!(text.is_empty() || rules.false_words && says_no))
        }),
        HiveType::TinyInt => each::<Int8Type>(array, to, integer(trims)),
        HiveType::SmallInt => each::<Int16Type>(array, to, integer(trims)),
        HiveType::Int => each::<Int32Type>(array, to, integer(trims)),
        HiveType::BigInt => each::<Int64Type>(array, to, integer(trims)),
        HiveType::Float => each::<Float32Type>(array, to, parse::float),
        HiveType::Double => each::<Float64Type>(array, to, parse::double),
        HiveType::Decimal(precision, scale) => {
            each::<Decimal128Type>(array, to, |text| parse::decimal(text, precision, scale))
        }
        HiveType::Binary => arrow_cast(&array.clone().to_binary_view(), &DataType::Binary)?,
        HiveType::Date => each::<Date32Type>(array, to, |text| parse::cast_date(text, rules)),
        HiveType::Timestamp => {
            each::<Decimal128Type>(array, to, |text| parse::cast_timestamp(text, rules))
        }
        HiveType::TimestampLocalTz => {
            each::<Decimal128Type>(array, to, |text| parse::timestamp_local_tz(text, zone))
        }
        HiveType::IntervalYearMonth => {
            each::<IntervalYearMonthType>(array, to, parse::interval_year_month)
        }
        HiveType::IntervalDayTime => each::<Decimal128Type>(array, to, parse::interval_day_time),
        _ => return Ok(None),
    }))
}

fn to_text(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<ArrayRef> {
    let rows = array.len();
    let text = match *from {
        _ if from.is_text() => array.clone(),
        HiveType::Boolean => {
            let words =
                array.as_boolean().iter().map(|value| Some(["FALSE", "TRUE"][usize::from(value?)]));
            Arc::new(words.collect::<StringViewArray>())
        }
        HiveType::Decimal(_, scale) if !options.rules.padded_decimal_text => {
            let array = array.as_primitive::<Decimal128Type>();
            build_text(rows, |row, out| {
                array.is_valid(row).then(|| print::decimal_trimmed(array.value(row), scale, out))
            })
        }
        _ => {
            let printer = Printer::new(array, from, options)?;
            build_text(rows, |row, out| printer.write(row, out).then_some(()))
        }
    };
    let (shorten, length): (fn(&str, u32) -> &str, _) = match *to {
        HiveType::Char(length) => (parse::char, length),
        HiveType::Varchar(length) => (parse::varchar, length),
        _ => return Ok(text),
    };
    let values = text.as_string_view();
    if values.iter().flatten().all(|value| shorten(value, length).len() == value.len()) {
        return Ok(text);
    }
    Ok(Arc::new(
        values.iter().map(|value| Some(shorten(value?, length))).collect::<StringViewArray>(),
    ))
}
