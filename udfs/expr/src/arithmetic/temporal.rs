//! Adding and subtracting dates, timestamps and intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int32Type, IntervalYearMonthType};
use datafusion::logical_expr::{Operator, binary_expr};
use skep_model::{HiveType, Result, bail};

use super::{ArithmeticOp, no_operator};
use crate::cast::convert;
use crate::coerce::is_time;
use crate::time::{add_months, from_days, in_range, split_days, with_seconds_toward_1970};
use crate::{Args, Options, Typed, Udf, Zone, udf, union_type};

// Each kernel takes two operands, the sign of the second, and a zone.
const SHIFT_DAYS: Udf = udf!("shift_days", |args| {
    let (date, days) = (args.primitive::<Date32Type>(0), args.primitive::<Int32Type>(1));
    let (sign, _) = sign_and_zone(args)?;
    Ok(args.build_primitive::<Date32Type>(|row| {
        date.get(row)?.checked_add(days.get(row)?.checked_mul(sign)?)
    }))
});

const SHIFT_MONTHS: Udf = udf!("shift_months", |args| {
    let time = args.primitive::<Decimal128Type>(0);
    let months = args.primitive::<IntervalYearMonthType>(1);
    let (sign, _) = sign_and_zone(args)?;
    Ok(args.build_primitive::<Decimal128Type>(|row| {
        let (days, nanos) = split_days(time.get(row)?);
        Some(from_days(add_months(days, months.get(row)?.checked_mul(sign)?)?) + i128::from(nanos))
    }))
});

const SHIFT_NANOS: Udf = udf!("shift_nanos", |args| {
    let (sign, zone) = sign_and_zone(args)?;
    Ok(try_zip(args, |time, nanos| {
        Some(zone.to_local(in_range(zone.to_instant(time) + nanos * i128::from(sign))?))
    }))
});

const NANOS_BETWEEN: Udf = udf!("nanos_between", |args| {
    let Options { rules, zone } = Options::from_arg(args, 3)?;
    let instant = |local| match zone.to_instant(local) {
        instant if rules.seconds_round_to_1970 => with_seconds_toward_1970(instant),
        instant => instant,
    };
    Ok(try_zip(args, |end, start| Some(instant(end) - instant(start))))
});

const SCALE_NANOS: Udf = udf!("scale_nanos", |args| {
    let (nanos, factor) = (args.primitive::<Decimal128Type>(0), args.primitive::<Float64Type>(1));
    Ok(args.build_primitive::<Decimal128Type>(|row| {
        let (nanos, factor) = (nanos.get(row)?, factor.get(row).filter(|it| it.is_finite())?);
        let micros = (nanos as f64 * factor.fract() / 1e3).round() as i128;
        in_range(nanos.checked_mul(factor as i128)?.checked_add(micros * 1000)?)
    }))
});

const SCALE_MONTHS: Udf = udf!("scale_months", |args| {
    let (months, factor) =
        (args.primitive::<IntervalYearMonthType>(0), args.primitive::<Float64Type>(1));
    let product = |row| Some(f64::from(months.get(row)?) * factor.get(row)?);
    if (0..args.rows()).filter_map(product).any(|months| months.fract() != 0.0) {
        bail!(Data, "an interval cannot have a fraction of a month");
    }
    Ok(args.build_primitive::<IntervalYearMonthType>(|row| (product(row)? as i64).try_into().ok()))
});

/// An interval times a number, which BI tools write for PostgreSQL.
fn scale(left: Typed, right: Typed, options: &Options) -> Result<Typed> {
    let unsupported = no_operator(ArithmeticOp::Multiply, &left.ty, &right.ty);
    let (length, factor) = if left.ty.is_numeric() { (right, left) } else { (left, right) };
    let (udf, ty) = match &length.ty {
        _ if !factor.ty.is_numeric() => return Err(unsupported),
        HiveType::IntervalDayTime => (SCALE_NANOS, HiveType::IntervalDayTime),
        HiveType::IntervalYearMonth => (SCALE_MONTHS, HiveType::IntervalYearMonth),
        _ => return Err(unsupported),
    };
    Ok(udf.call([length, convert(factor, &HiveType::Double, options)?], ty))
}

fn sign_and_zone(args: &Args) -> Result<(i32, Zone)> {
    Ok((args.primitive::<Int32Type>(2).value(0), Options::from_arg(args, 3)?.zone))
}

fn try_zip(args: &Args, combine: impl Fn(i128, i128) -> Option<i128>) -> ArrayRef {
    args.try_zip::<Decimal128Type, Decimal128Type>(combine)
}

pub(super) fn apply(
    op: ArithmeticOp,
    left: Typed,
    right: Typed,
    options: &Options,
) -> Result<Typed> {
    use HiveType::{Date, Int, IntervalDayTime, IntervalYearMonth, Timestamp, Void};

    let (sign, native) = match op {
        ArithmeticOp::Add => (1, Operator::Plus),
        ArithmeticOp::Subtract => (-1, Operator::Minus),
        ArithmeticOp::Multiply => return scale(left, right, options),
        _ => return Err(no_operator(op, &left.ty, &right.ty)),
    };
    let unsupported = no_operator(op, &left.ty, &right.ty);
    let (left, right) = if sign == 1 && is_time(&right.ty) { (right, left) } else { (left, right) };
    let to = |value, ty: &HiveType| convert(value, ty, options);
    // Only a TIMESTAMP is ever read in a zone: the other types are instants or lengths already.
    let call = |udf: Udf, left: Typed, right, ty| {
        let zone = if left.ty == Timestamp { options.timestamp_zone() } else { Zone::default() };
        udf.call([left, right, Typed::int(sign), Options { zone, ..*options }.to_arg()], ty)
    };
    let is_temporal =
        |ty: &HiveType| is_time(ty) || matches!(ty, IntervalYearMonth | IntervalDayTime);
    Ok(match (left.ty.clone(), right.ty.clone()) {
        (Void, ty) | (ty, Void) if is_temporal(&ty) => Typed::null(ty),
        (IntervalYearMonth, IntervalYearMonth) => {
            Typed::new(binary_expr(left.expr, native, right.expr), IntervalYearMonth)
        }
        (IntervalDayTime, IntervalDayTime) => call(SHIFT_NANOS, left, right, IntervalDayTime),
        (Date, days) if days.is_integer() => call(SHIFT_DAYS, left, to(right, &Int)?, Date),
        (ty, IntervalYearMonth) if is_time(&ty) => {
            to(call(SHIFT_MONTHS, to(left, &Timestamp)?, right, Timestamp), &ty)?
        }
        (Date, IntervalDayTime) => call(SHIFT_NANOS, to(left, &Timestamp)?, right, Timestamp),
        (ty, IntervalDayTime) if is_time(&ty) => call(SHIFT_NANOS, left, right, ty),
        (end, start) if sign == -1 && is_time(&end) && is_time(&start) => {
            let ty = union_type(&end, &start).filter(|ty| *ty != Date).unwrap_or(Timestamp);
            call(NANOS_BETWEEN, to(left, &ty)?, to(right, &ty)?, IntervalDayTime)
        }
        _ => return Err(unsupported),
    })
}
