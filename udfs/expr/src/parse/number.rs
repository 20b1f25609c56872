//! Integers, floats and decimals.

use lexical_core::FromLexical;
use skep_model::MAX_PRECISION;

use super::{digits, sign, trim};
use crate::decimal::{fits, precision_of, rescale, to_double};

/// Drops a fraction. No spaces.
#[inline]
pub fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let (negative, unsigned) = sign(text);
    match plain_digits(unsigned) {
        Some(value) => T::try_from(if negative { -value } else { value }).ok(),
        None => any_integer(text),
    }
}

/// The value of eight digits, the first in the lowest byte.
#[inline(always)]
fn eight_digits(word: u64) -> Option<i64> {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let digits = word.wrapping_sub(ZEROS);
    let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    let are_digits =
        (digits | word.wrapping_add(0x4646_4646_4646_4646)) & 0x8080_8080_8080_8080 == 0;
    are_digits.then_some(((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64)
}

/// Up to sixteen digits, read with no loop.
#[inline(always)]
fn plain_digits(text: &[u8]) -> Option<i64> {
    let padded = |word: u64, count: usize| {
        word << (64 - 8 * count) | u64::from_le_bytes([b'0'; 8]).unbounded_shr(8 * count as u32)
    };
    match *text {
        _ if text.len() > 16 => None,
        _ if text.len() > 8 => {
            let [first, last] =
                [text.first_chunk()?, text.last_chunk()?].map(|it| u64::from_le_bytes(*it));
            Some(eight_digits(padded(first, text.len() - 8))? * 100_000_000 + eight_digits(last)?)
        }
        [_, _, _, _, ..] => {
            let [first, last] = [text.first_chunk()?, text.last_chunk()?]
                .map(|it| u64::from(u32::from_le_bytes(*it)));
            eight_digits(padded(first | last << (8 * (text.len() - 4)), text.len()))
        }
        [first, ..] => {
            let at = |index: usize| u64::from(text[index]) << (8 * index);
            eight_digits(padded(
                u64::from(first) | at(text.len() / 2) | at(text.len() - 1),
                text.len(),
            ))
        }
        [] => None,
    }
}

fn any_integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let (negative, unsigned) = sign(text);
    if unsigned.is_empty() || text == b"." {
        return None;
    }
    // Counts downwards, since the least value has no positive counterpart.
    let mut value = 0_i64;
    for (index, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.checked_mul(10)?.checked_sub(i64::from(byte - b'0'))?,
            b'.' if digits(&unsigned[index + 1..]).1.is_empty() => break,
            _ => return None,
        }
    }
    T::try_from(if negative { value } else { value.checked_neg()? }).ok()
}

/// As `Float.parseFloat`.
#[inline]
pub fn float(text: &[u8]) -> Option<f32> {
    floating(text, |value| value as f32)
}

/// As `Double.parseDouble`.
#[inline]
pub fn double(text: &[u8]) -> Option<f64> {
    // Up to 15 digits and their power of ten are both exact, so one division rounds rightly.
    match (text.len() <= 15).then(|| short_decimal(text)).flatten() {
        Some((digits, scale)) if digits != 0 => Some(to_double(digits.into(), scale)),
        _ => floating(text, |value| value),
    }
}

#[inline]
fn floating<F: FromLexical>(text: &[u8], narrow: impl Fn(f64) -> F) -> Option<F> {
    let text = trim(text);
    let (negative, unsigned) = sign(text);
    let signed = |value: f64| narrow(if negative { -value } else { value });
    let number = match text {
        [number @ .., b'd' | b'D' | b'f' | b'F'] => number,
        number => number,
    };
    match unsigned {
        [b'0', b'x' | b'X', ..] => hexadecimal(sign(number).1.get(2..)?).map(signed),
        [b'0'..=b'9' | b'.', ..] => lexical_core::parse(number).ok(),
        b"NaN" => Some(narrow(f64::NAN)),
        b"Infinity" => Some(signed(f64::INFINITY)),
        _ => None,
    }
}

/// What follows `0x` in `0x1.8p3`.
fn hexadecimal(text: &[u8]) -> Option<f64> {
    let (mantissa, exponent) = str::from_utf8(text).ok()?.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let value = digits.try_fold(0.0, |sum, c| Some(sum * 16.0 + f64::from(c.to_digit(16)?)))?;
    Some(value * (f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64).exp2())
}

/// Unscaled digits, rounded half up.
#[inline]
pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    match short_decimal(text) {
        Some((value, written)) if written == scale => {
            fits(value.into(), precision).then_some(value.into())
        }
        Some((value, written)) => rescale(value.into(), written, precision, scale),
        None => Written::read(text)?.at_scale(precision, scale),
    }
}

/// The common case in one pass: at most 18 digits and a point.
#[inline]
fn short_decimal(text: &[u8]) -> Option<(i64, u8)> {
    let (negative, text) = sign(text);
    if !(1..=18).contains(&text.len()) || text == b"." {
        return None;
    }
    let (mut value, mut scale) = (0, None);
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if scale.is_none() => scale = Some((text.len() - index - 1) as u8),
            _ => return None,
        }
    }
    Some((if negative { -value } else { value }, scale.unwrap_or(0)))
}

/// The digits, precision and scale of the narrowest decimal that holds the text, whose fraction
/// is rounded only if there are more than 38 digits.
pub(crate) fn exact_decimal(text: &[u8]) -> Option<(i128, u8, u8)> {
    let written = Written::read(text)?;
    let most = (written.fraction.len() as i64 - written.exponent).clamp(0, MAX_PRECISION.into());
    let (value, scale) = (0..=most as u8)
        .rev()
        .find_map(|scale| Some((written.at_scale(MAX_PRECISION, scale)?, scale)))?;
    let (value, scale) = crate::decimal::trim(value, scale);
    Some((value, precision_of(value, scale), scale))
}

struct Written<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Written<'a> {
    fn read(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = sign(trim(text));
        let (whole, rest) = digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i8>().ok()?,
            _ => return None,
        };
        (whole.len() + fraction.len() > 0 && (-99..=99).contains(&exponent)).then_some(Self {
            negative,
            whole,
            fraction,
            exponent: exponent.into(),
        })
    }

    fn at_scale(&self, precision: u8, scale: u8) -> Option<i128> {
        let Ok(kept) = usize::try_from(self.whole.len() as i64 + self.exponent + i64::from(scale))
        else {
            return Some(0);
        };
        let mut digits = self.whole.iter().chain(self.fraction).chain(std::iter::repeat(&b'0'));
        let value = (digits.by_ref().take(kept))
            .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?
            .checked_add((digits.next() >= Some(&b'5')).into())?;
        rescale(if self.negative { -value } else { value }, scale, precision, scale)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn doubles_are_read_as_the_standard_library_does(text in "[-+]?[0-9]{0,20}[.]?[0-9]{0,20}([eE][-+]?[0-9]{0,4})?") {
            prop_assert_eq!(super::double(text.as_bytes()), text.parse().ok());
        }

        #[test]
        fn both_ways_of_reading_integers_agree(text in "-?[0-9]{0,12}[/:.é ]?[0-9]{0,8}") {
            prop_assert_eq!(super::integer::<i64>(text.as_bytes()), super::any_integer(text.as_bytes()));
        }
    }
}
