//! Hive's decimal arithmetic on unscaled digits.

use arrow::datatypes::i256;
use skep_model::{HiveType, MAX_PRECISION};

use crate::print::Digits;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The powers of ten that a double holds exactly.
const EXACT_DOUBLE_POWERS: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut exponent = 0;
    while exponent < powers.len() {
        powers[exponent] = POWERS_OF_TEN[exponent] as f64;
        exponent += 1;
    }
    powers
};

/// For exponents up to 38.
#[inline]
pub fn pow10(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)]
}

/// For exponents up to 76.
pub(crate) fn wide_pow10(exponent: u8) -> i256 {
    let half = exponent / 2;
    i256::from_i128(pow10(half)).wrapping_mul(i256::from_i128(pow10(exponent - half)))
}

#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < pow10(precision) as u128
}

/// Rounds half away from zero.
#[inline]
pub fn divide_rounded(dividend: i128, divisor: i128) -> i128 {
    let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let quotient = match (u64::try_from(top), u64::try_from(bottom)) {
        (Ok(top), Ok(bottom)) => u128::from(top / bottom),
        _ => top / bottom,
    };
    let rest = top - quotient * bottom;
    let rounded = (quotient + u128::from(rest >= bottom - rest)) as i128;
    if (dividend < 0) == (divisor < 0) { rounded } else { rounded.wrapping_neg() }
}

/// [`divide_rounded`] in 256 bits, if the result has at most `precision` digits.
pub(crate) fn divide_wide(dividend: i256, divisor: i256, precision: u8) -> Option<i128> {
    let (top, bottom) = (dividend.wrapping_abs(), divisor.wrapping_abs());
    let quotient = top.checked_div(bottom)?;
    let rest = top.wrapping_sub(quotient.wrapping_mul(bottom));
    let rounded = quotient.to_i128()?.checked_add((rest >= bottom.wrapping_sub(rest)).into())?;
    let negative = dividend.is_negative() != divisor.is_negative();
    fits(rounded, precision).then_some(if negative { -rounded } else { rounded })
}

/// `dividend * 10^shift / divisor`, rounded. `None` if it overflows or divides by zero.
#[inline]
pub fn divide(dividend: i128, divisor: i128, shift: u8, precision: u8) -> Option<i128> {
    if divisor == 0 {
        return None;
    }
    if shift <= MAX_PRECISION && fits(dividend, MAX_PRECISION - shift) {
        return Some(divide_rounded(dividend * pow10(shift), divisor))
            .filter(|&quotient| fits(quotient, precision));
    }
    let dividend = i256::from_i128(dividend).checked_mul(wide_pow10(shift))?;
    divide_wide(dividend, i256::from_i128(divisor), precision)
}

/// `value * 10^shift`, rounded, if it has at most `precision` digits.
#[inline]
pub(crate) fn shift(value: i128, shift: i32, precision: u8) -> Option<i128> {
    match shift {
        0.. if shift <= i32::from(precision) => {
            fits(value, precision - shift as u8).then(|| value * pow10(shift as u8))
        }
        0.. => (value == 0).then_some(0),
        -38..0 => Some(divide_rounded(value, pow10(-shift as u8))).filter(|&v| fits(v, precision)),
        _ => Some(0),
    }
}

/// Rounds half away from zero. `None` if the value does not fit.
#[inline]
pub fn rescale(value: i128, from_scale: u8, precision: u8, scale: u8) -> Option<i128> {
    shift(value, i32::from(scale) - i32::from(from_scale), precision)
}

/// The nearest double.
#[inline]
pub fn to_double(value: i128, scale: u8) -> f64 {
    match EXACT_DOUBLE_POWERS.get(usize::from(scale)) {
        Some(power) if value.unsigned_abs() < 1 << 53 => value as i64 as f64 / power,
        _ => parse_nearest(value, scale),
    }
}

pub(crate) fn parse_nearest<F: std::str::FromStr + Default>(value: i128, scale: u8) -> F {
    use std::io::Write;

    let mut buffer = [0; 48];
    let mut rest = &mut buffer[..];
    write!(rest, "{}e-{scale}", itoa::Buffer::new().format(value)).expect("48 bytes suffice");
    let length = 48 - rest.len();
    str::from_utf8(&buffer[..length]).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// By the digits that Java prints for the double, as `BigDecimal.valueOf` does.
pub fn from_double(value: f64, precision: u8, scale: u8) -> Option<i128> {
    from_digits(Digits::of_double(value)?, precision, scale)
}

pub fn from_float(value: f32, precision: u8, scale: u8) -> Option<i128> {
    from_digits(Digits::of_float(value)?, precision, scale)
}

fn from_digits(digits: Digits, precision: u8, scale: u8) -> Option<i128> {
    shift(digits.signed(), digits.exponent + i32::from(scale), precision)
}

/// The digits and scale of a value without the zeros that end its fraction.
pub fn trim(mut value: i128, mut scale: u8) -> (i128, u8) {
    while scale > 0 && value % 10 == 0 {
        (value, scale) = (value / 10, scale - 1);
    }
    (value, scale)
}

/// The least precision that holds a value at `scale`.
pub(crate) fn precision_of(value: i128, scale: u8) -> u8 {
    scale.max(value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1)
}

/// The precision and scale that Hive gives `ty` when it meets a decimal.
pub fn shape_of(ty: &HiveType) -> (u8, u8) {
    match ty {
        HiveType::Decimal(precision, scale) => (*precision, *scale),
        HiveType::Void => (1, 0),
        HiveType::TinyInt => (3, 0),
        HiveType::SmallInt => (5, 0),
        HiveType::Int => (10, 0),
        HiveType::BigInt => (19, 0),
        HiveType::Float => (7, 7),
        HiveType::Double => (15, 15),
        _ => (MAX_PRECISION, 18),
    }
}
