//! Number, date and interval literals.

use arrow::datatypes::{Decimal128Type, Int32Type, IntervalYearMonthType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use skep_model::{HiveType, QueryContext, Result, bail, error};

use crate::cast::convert;
use crate::time::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::{Options, Typed, Udf, parse, udf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalUnit {
    YearToMonth,
    DayToSecond,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

/// `text` is in upper case, and may start with `-` and end with `Y`, `S`, `L`, `BD`, `D` or `F`.
pub fn number_literal(text: &str) -> Result<Typed> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let decimal = || {
        let (value, precision, scale) = parse::exact_decimal(digits.as_bytes())?;
        Some(Typed::wide(value, HiveType::Decimal(precision, scale)))
    };
    let double = || digits.parse().ok().map(Typed::double);
    let bigint = || digits.parse().ok().map(Typed::bigint);
    match &text[digits.len()..] {
        "Y" => digits.parse::<i8>().ok().map(|value| Typed::new(lit(value), HiveType::TinyInt)),
        "S" => digits.parse::<i16>().ok().map(|value| Typed::new(lit(value), HiveType::SmallInt)),
        "L" => bigint(),
        "F" => digits.parse::<f32>().ok().map(|value| Typed::new(lit(value), HiveType::Float)),
        "D" => double(),
        "BD" => decimal().or_else(|| Some(Typed::null(HiveType::Decimal(1, 0)))),
        "" if digits.contains(['E', 'e']) => double(),
        "" => digits.parse().ok().map(Typed::int).or_else(bigint).or_else(decimal).or_else(double),
        _ => None,
    }
    .ok_or_else(|| error!(Invalid, "the number {text} does not fit its type"))
}

/// `DATE '...'`, `TIMESTAMP '...'` or `TIMESTAMPLOCALTZ '...'`. Unlike a cast, it refuses bad text.
pub fn typed_literal(ty: &HiveType, text: &str, ctx: &QueryContext) -> Result<Typed> {
    let options = Options::of(ctx)?;
    let value = match ty {
        HiveType::Timestamp => (parse::timestamp(text.as_bytes(), options.rules))
            .map_or_else(|| Typed::null(ty.clone()), |nanos| Typed::wide(nanos, ty.clone())),
        _ => convert(Typed::string(text), ty, &options)?,
    };
    not_null(value, text)
}

fn not_null(value: Typed, text: impl std::fmt::Display) -> Result<Typed> {
    if value.as_literal().is_some_and(ScalarValue::is_null) {
        bail!(Invalid, "'{text}' is not a valid {}", value.ty);
    }
    Ok(value)
}

/// `INTERVAL value unit`. The value is an integer, or text, or for seconds any number.
pub fn interval(value: Typed, unit: IntervalUnit) -> Result<Typed> {
    const MONTHS: Udf = udf!("interval_of_months", |args| {
        let (count, unit) = (args.primitive::<Int32Type>(0), args.primitive::<Int32Type>(1));
        Ok(args.build_primitive::<IntervalYearMonthType>(|row| {
            count.get(row)?.checked_mul(unit.value(row))
        }))
    });
    const NANOS: Udf = udf!("interval_of_nanos", |args| {
        Ok(args.zip::<Decimal128Type, Decimal128Type>(i128::wrapping_mul))
    });

    let value = value.folded();
    let written = value.as_literal().filter(|literal| !literal.is_null()).cloned();
    let whole = value.ty.is_integer() || value.ty.is_text() || value.ty == HiveType::Void;
    if !(whole || unit == IntervalUnit::Second && value.ty.is_numeric()) {
        bail!(TypeMismatch, "an interval takes an integer or text, not {}", value.ty);
    }
    let value_as = |ty| convert(value, &ty, &Options::default());
    let months = |count, unit| MONTHS.call([count, Typed::int(unit)], HiveType::IntervalYearMonth);
    let nanos = |count, unit| {
        NANOS.call([count, Typed::wide(unit, HiveType::Decimal(38, 0))], HiveType::IntervalDayTime)
    };
    let count = HiveType::Decimal(10, 0);
    let interval = match unit {
        IntervalUnit::YearToMonth => value_as(HiveType::IntervalYearMonth)?,
        IntervalUnit::DayToSecond => value_as(HiveType::IntervalDayTime)?,
        IntervalUnit::Year => months(value_as(HiveType::Int)?, 12),
        IntervalUnit::Month => months(value_as(HiveType::Int)?, 1),
        IntervalUnit::Week => nanos(value_as(count)?, 7 * NANOS_PER_DAY),
        IntervalUnit::Day => nanos(value_as(count)?, NANOS_PER_DAY),
        IntervalUnit::Hour => nanos(value_as(count)?, 3600 * NANOS_PER_SECOND),
        IntervalUnit::Minute => nanos(value_as(count)?, 60 * NANOS_PER_SECOND),
        IntervalUnit::Second => nanos(value_as(HiveType::Decimal(19, 9))?, 1),
    };
    match written {
        Some(text) => not_null(interval.folded(), text),
        None => Ok(interval),
    }
}
