//! Rounding numbers to a decimal place.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use skep_expr::{Args, Typed, Udf, assign, decimal, udf};
use skep_model::{HiveType, MAX_PRECISION, QueryContext, Result};

use super::bind::Param::{Long, Real};
use super::bind::{constant_integer, exactly, with_defaults};
use super::kernel::{long, total, unary, values};
use super::{calendar, scalar};
use crate::Function;
use crate::java::{Digits, Tie};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "round(x[, places])",
        "x rounded to a number of decimal places, 0 by default. A half goes away from zero.",
        1..=2,
        |args, ctx| to_places(ROUND, args, ctx),
    ),
    scalar(
        "bround(x[, places])",
        "As round, but a half goes to the even digit.",
        1..=2,
        |args, ctx| to_places(BROUND, args, ctx),
    ),
    scalar(
        "trunc(x[, places])",
        "x without the digits after a decimal place. With a date and 'MM', 'Q' or 'YYYY', the \
         first day of its month, quarter or year, as text.",
        1..=2,
        |args, ctx| match &args[..] {
            [_, unit] if unit.ty.is_text() => calendar::first_day(args, ctx),
            _ => to_places(TRUNC, args, ctx),
        },
    ),
    scalar("floor(x)", "The greatest whole number not above x.", 1..=1, |args, ctx| {
        to_whole(FLOOR, args, ctx)
    }),
    scalar("ceil(x)", "The least whole number not below x.", 1..=1, |args, ctx| {
        to_whole(CEIL, args, ctx)
    })
    .also(&["ceiling"]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    HalfUp,
    HalfEven,
    Down,
    Floor,
    Ceiling,
}

const ROUND: Udf = udf!("round", |args| round(args, Mode::HalfUp));
const BROUND: Udf = udf!("bround", |args| round(args, Mode::HalfEven));
const TRUNC: Udf = udf!("trunc", |args| round(args, Mode::Down));

const FLOOR: Udf = udf!("floor", |args| match args.result_type() {
    DataType::Int64 => unary::<Float64Type, Int64Type>(args, |x| {
        (x as i64).saturating_sub(i64::from(x < x as i64 as f64))
    }),
    _ => round(args, Mode::Floor),
});

const CEIL: Udf = udf!("ceil", |args| match args.result_type() {
    DataType::Int64 => unary::<Float64Type, Int64Type>(args, |x| {
        (x as i64).saturating_add(i64::from(x > x as i64 as f64))
    }),
    _ => round(args, Mode::Ceiling),
});

fn to_places(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let args = with_defaults(args, 2, [Typed::int(0)]);
    if let HiveType::Decimal(precision, scale) = args[0].ty {
        let places = constant_integer(&args, 1, ctx)?.unwrap_or(0);
        let can_carry = places < scale.into() && udf.name() != TRUNC.name();
        let new_scale = places.clamp(0, MAX_PRECISION.into()) as u8;
        let digits = precision - scale + u8::from(can_carry) + new_scale;
        let [x, places] = exactly(args);
        let ty = HiveType::Decimal(digits.clamp(1, MAX_PRECISION), new_scale);
        return Ok(udf.strict().call([x, Long.convert(places, 1, ctx)?], ty));
    }
    let [x, places] = exactly(args);
    let ty = if x.ty.is_numeric() { x.ty.clone() } else { HiveType::Double };
    let x = if ty.is_integer() { Long } else { Real }.convert(x, 0, ctx)?;
    let wide = x.ty.clone();
    assign(udf.strict().call([x, Long.convert(places, 1, ctx)?], wide), &ty, ctx)
}

fn to_whole(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [x] = exactly(args);
    Ok(match x.ty {
        HiveType::Decimal(precision, scale) => {
            let ty = HiveType::Decimal((precision - scale + 1).min(MAX_PRECISION), 0);
            udf.strict().call([x, Typed::bigint(0)], ty)
        }
        _ => udf.strict().call([Real.convert(x, 0, ctx)?], HiveType::BigInt),
    })
}

#[inline(always)]
fn round(args: &Args, mode: Mode) -> Result<ArrayRef> {
    let places = long(args, 1);
    // No number has a digit further from the point than this.
    let places = |row| places.value(row).clamp(-400, 400) as i32;
    match (args.raw(0).data_type(), args.result_type()) {
        (&DataType::Decimal128(digits, from), &DataType::Decimal128(precision, to)) => {
            let x = args.primitive::<Decimal128Type>(0);
            let places = places(0).min(from.into());
            let dropped = power_of_ten(i32::from(from) - places);
            let restored = power_of_ten(i32::from(to) - places).unwrap_or(0);
            // With 18 digits or fewer, nothing overflows the result or 64 bits.
            if let (..=18, 1, Some(unit @ ..=0xFFFF_FFFF)) = (digits, restored, dropped)
                && args.constant(1).is_some_and(|places| !places.is_null())
            {
                let divided = |x| divide((x as i64).into(), (unit as i64).into(), mode);
                return unary::<Decimal128Type, Decimal128Type>(args, divided);
            }
            values::<Decimal128Type>(args, |row| {
                let kept = dropped.map_or(0, |unit| divide(x.value(row), unit, mode));
                let result = if restored == 1 { Some(kept) } else { kept.checked_mul(restored) };
                Ok(result.filter(|&result| decimal::fits(result, precision)))
            })
        }
        (DataType::Int64, _) => {
            let x = long(args, 0);
            total::<Int64Type>(args, |row| match (x.value(row), places(row)) {
                (x, 0..) => x,
                (x, places) => power_of_ten(-places)
                    .map_or(0, |unit| (divide(x.into(), unit, mode) * unit) as i64),
            })
        }
        _ => {
            let x = args.primitive::<Float64Type>(0);
            total::<Float64Type>(args, |row| match mode {
                Mode::HalfUp => round_double(x.value(row), places(row), Tie::Up),
                Mode::HalfEven => round_double(x.value(row), places(row), Tie::Even),
                _ => truncate_double(x.value(row), places(row)),
            })
        }
    }
}

fn power_of_ten(exponent: i32) -> Option<i128> {
    u8::try_from(exponent).ok().filter(|&exponent| exponent <= MAX_PRECISION).map(decimal::pow10)
}

#[inline(always)]
fn divide(dividend: i128, divisor: i128, mode: Mode) -> i128 {
    let quotient = match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
        _ => dividend / divisor,
    };
    let remainder = (dividend - quotient * divisor).abs();
    let away = match mode {
        Mode::HalfUp => remainder >= divisor - remainder,
        Mode::HalfEven => remainder + (quotient & 1) > divisor - remainder,
        Mode::Down => false,
        Mode::Floor => dividend < 0 && remainder > 0,
        Mode::Ceiling => dividend > 0 && remainder > 0,
    };
    quotient + if away { dividend.signum() } else { 0 }
}

/// The powers of ten that a double holds exactly.
const EXACT_POWERS: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// Rounds the digits that `x` prints as, not its exact value: 1.005 is 1.01 to two places.
#[inline]
pub(super) fn round_double(x: f64, places: i32, tie: Tie) -> f64 {
    // With at most 15 digits, the half between two results prints as itself. So x prints as
    // above, at or below that half just as it compares with it.
    if let Some(&power) = EXACT_POWERS.get(places as usize)
        && x.abs() * power < 1e14
    {
        let below = (x.abs() * power) as i64;
        let half = (below as f64 + 0.5) / power;
        let up = (x.abs() > half) | (x.abs() == half) & (tie == Tie::Up || below & 1 == 1);
        // Adding zero turns -0.0 into 0.0.
        return ((below + i64::from(up)) as f64 / power).copysign(x) + 0.0;
    }
    round_by_digits(x, places, tie)
}

#[cold]
fn round_by_digits(x: f64, places: i32, tie: Tie) -> f64 {
    if !x.is_finite() {
        return x;
    }
    let mut digits = Digits::of_double(x);
    digits.round_to_places(places, tie);
    digits.to_double().copysign(x) + 0.0
}

/// Cuts the exact value of `x`: the double nearest 0.29 is below it, and gives 0.28.
fn truncate_double(x: f64, places: i32) -> f64 {
    let power = 10f64.powi(places.abs().min(f64::MAX_10_EXP));
    if places < 0 {
        return (x / power).trunc() * power + 0.0;
    }
    let whole = (x.abs() * power).trunc();
    if whole >= 2f64.powi(53) || whole.is_nan() {
        return x;
    }
    let rounded_up = x.abs().mul_add(power, -whole) < 0.0;
    ((whole - f64::from(rounded_up)) / power).copysign(x) + 0.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_quick_rounding_of_doubles_agrees_with_their_digits(
            digits in -99_999_999_999i64..99_999_999_999,
            scale in 0..12usize,
            dropped in 0..3i32,
            nudge in -1..=1i64,
        ) {
            let x = (digits * 5) as f64 / EXACT_POWERS[scale];
            let x = f64::from_bits(x.to_bits().saturating_add_signed(nudge));
            for tie in [Tie::Up, Tie::Even] {
                let places = scale as i32 - dropped;
                prop_assert_eq!(round_double(x, places, tie), round_by_digits(x, places, tie));
            }
        }
    }
}
