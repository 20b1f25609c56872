//! Values from text, as Hive's text SerDe and casts read them. `None` is NULL.

mod datetime;
mod number;

pub(crate) use datetime::{cast_date, cast_timestamp};
pub use datetime::{date, interval_day_time, interval_year_month, timestamp, timestamp_local_tz};
pub(crate) use number::exact_decimal;
pub use number::{decimal, double, float, integer};

/// `true` or `false` in any case.
#[inline]
pub fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else {
        text.eq_ignore_ascii_case(b"false").then_some(false)
    }
}

/// The first `length` characters.
#[inline]
pub fn varchar(text: &str, length: u32) -> &str {
    if text.len() <= length as usize {
        return text;
    }
    text.char_indices().nth(length as usize).map_or(text, |(end, _)| &text[..end])
}

/// The first `length` characters, without trailing spaces.
#[inline]
pub fn char(text: &str, length: u32) -> &str {
    varchar(text, length).trim_end_matches(' ')
}

/// Java's `String.trim`: drops spaces and control characters.
#[inline]
pub(crate) fn trim(mut text: &[u8]) -> &[u8] {
    while let [..=b' ', rest @ ..] | [rest @ .., ..=b' '] = text {
        text = rest;
    }
    text
}

/// Whether the text is negative, and what follows its sign.
#[inline]
fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// The leading digits, and what follows them.
#[inline]
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
