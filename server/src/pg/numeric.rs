//! PostgreSQL's binary form of NUMERIC: four 16-bit fields, then digits in base 10,000.
//!
//! The fields are the count of digits, the power of 10,000 of the first, the sign, and the count
//! of decimal digits after the point.

use std::fmt::Write;

use bytes::BufMut;

const BASE: u128 = 10_000;
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;

pub fn encode(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    // Lowest first. The lowest is padded with zeros, so that the point falls between two digits.
    let mut digits = [0u16; 12];
    let mut count = 0;
    let mut rest = unscaled.unsigned_abs();
    let odd = u32::from(scale % 4);
    if odd > 0 && rest > 0 {
        digits[0] = (rest % 10u128.pow(odd)) as u16 * 10u16.pow(4 - odd);
        rest /= 10u128.pow(odd);
        count = 1;
    }
    while rest > 0 {
        digits[count] = (rest % BASE) as u16;
        rest /= BASE;
        count += 1;
    }
    let zeros = digits[..count].iter().take_while(|digit| **digit == 0).count();
    out.put_u16((count - zeros) as u16);
    out.put_i16(if count == 0 { 0 } else { count as i16 - 1 - i16::from(scale.div_ceil(4)) });
    out.put_u16(if unscaled < 0 { NEGATIVE } else { POSITIVE });
    out.put_u16(scale.into());
    digits[zeros..count].iter().rev().for_each(|digit| out.put_u16(*digit));
}

/// The number as plain decimal text. `None` if it is malformed, infinite or NaN.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (words, []) = bytes.as_chunks::<2>() else { return None };
    let words: Vec<u16> = words.iter().copied().map(u16::from_be_bytes).collect();
    let &[count, weight, sign @ (POSITIVE | NEGATIVE), scale, ref digits @ ..] = &words[..] else {
        return None;
    };
    if digits.len() != usize::from(count) || digits.iter().any(|d| u128::from(*d) >= BASE) {
        return None;
    }
    let weight = i32::from(weight as i16);
    let print = |powers: std::ops::RangeInclusive<i32>| {
        powers.rev().fold(String::new(), |mut text, power| {
            let digit = usize::try_from(weight - power).ok().and_then(|index| digits.get(index));
            let _ = write!(text, "{:04}", digit.unwrap_or(&0));
            text
        })
    };
    let whole = print(0..=weight);
    let whole = Some(whole.trim_start_matches('0')).filter(|w| !w.is_empty()).unwrap_or("0");
    let fraction = &print(-i32::from(scale.div_ceil(4))..=-1)[..scale.into()];
    let sign = if sign == NEGATIVE { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    Some(format!("{sign}{whole}{point}{fraction}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn encodes_as_postgresql_does() {
        let mut bytes = Vec::new();
        encode(-123_456, 1, &mut bytes);
        assert_eq!(bytes, [0, 3, 0, 1, 0x40, 0, 0, 1, 0, 1, 0x09, 0x29, 0x17, 0x70]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn reads_back_as_the_same_number(bits: i128, digits in 0..=38u32, scale in 0..=38u8) {
            let unscaled = bits % 10i128.pow(digits);
            let (mut bytes, mut printed) = (Vec::new(), String::new());
            encode(unscaled, scale, &mut bytes);
            skep_expr::print::decimal(unscaled, scale, &mut printed);
            prop_assert_eq!(decode(&bytes), Some(printed));
        }
    }
}
