//! Values as text, as Hive prints them.

mod digits;
mod printer;

pub(crate) use digits::Digits;
pub use printer::{Printer, array};

use crate::Zone;
use crate::time::{SECONDS_PER_DAY, civil_from_days, split_days, split_seconds};

/// `String` or `Vec<u8>`.
pub trait Sink {
    fn put(&mut self, text: &str);
}

impl Sink for String {
    #[inline]
    fn put(&mut self, text: &str) {
        self.push_str(text);
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, text: &str) {
        self.extend_from_slice(text.as_bytes());
    }
}

const ZEROS: &str = "00000000000000000000000000000000000000";

pub fn integer(value: i64, out: &mut impl Sink) {
    out.put(itoa::Buffer::new().format(value));
}

#[inline]
fn two_digits(separator: &str, value: u32, out: &mut impl Sink) {
    const PAIRS: &str = "00010203040506070809101112131415161718192021222324252627282930313233343536\
        37383940414243444546474849505152535455565758596061626364656667686970717273747576777879\
        8081828384858687888990919293949596979899";
    out.put(separator);
    out.put(&PAIRS[value as usize * 2..][..2]);
}

fn zero_padded(value: u32, width: usize, out: &mut impl Sink) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value);
    out.put(&ZEROS[..width.saturating_sub(text.len())]);
    out.put(text);
}

/// As `Float.toString`.
pub fn float(value: f32, out: &mut impl Sink) {
    floating(value.into(), Digits::of_float(value), out);
}

/// As `Double.toString`.
pub fn double(value: f64, out: &mut impl Sink) {
    floating(value, Digits::of_double(value), out);
}

fn floating(value: f64, digits: Option<Digits>, out: &mut impl Sink) {
    if value.is_nan() {
        return out.put("NaN");
    }
    if value.is_sign_negative() {
        out.put("-");
    }
    let Some(digits) = digits else { return out.put("Infinity") };
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(digits.magnitude);
    let point = text.len() as i32 + digits.exponent;
    let mut with_point = |whole: &str, zeros: usize, fraction: &str| {
        for part in [whole, &ZEROS[..zeros], ".", if fraction.is_empty() { "0" } else { fraction }]
        {
            out.put(part);
        }
    };
    match point {
        1..=7 => {
            let (whole, fraction) = text.split_at(text.len().min(point as usize));
            with_point(whole, point as usize - whole.len(), fraction);
        }
        -2..=0 => ["0.", &ZEROS[..-point as usize], text].iter().for_each(|part| out.put(part)),
        _ => {
            with_point(&text[..1], 0, &text[1..]);
            out.put("E");
            integer((point - 1).into(), out);
        }
    }
}

/// With all `scale` digits of fraction.
pub fn decimal(value: i128, scale: u8, out: &mut impl Sink) {
    let mut buffer = itoa::Buffer::new();
    let text = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = text.split_at(text.len().saturating_sub(scale.into()));
    if value < 0 {
        out.put("-");
    }
    out.put(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.put(".");
        out.put(&ZEROS[..usize::from(scale) - fraction.len()]);
        out.put(fraction);
    }
}

/// Without trailing zeros.
pub fn decimal_trimmed(value: i128, scale: u8, out: &mut impl Sink) {
    let (value, scale) = crate::decimal::trim(value, scale);
    decimal(value, scale, out);
}

pub fn date(days: i32, out: &mut impl Sink) {
    let (year, month, day) = civil_from_days(days);
    if let 0..=9999 = year {
        two_digits("", year as u32 / 100, out);
        two_digits("", year as u32 % 100, out);
    } else {
        out.put(if year < 0 { "-" } else { "+" });
        zero_padded(year.unsigned_abs(), 4, out);
    }
    two_digits("-", month, out);
    two_digits("-", day, out);
}

fn time_of_day(seconds: u32, out: &mut impl Sink) {
    two_digits(" ", seconds / 3600, out);
    two_digits(":", seconds / 60 % 60, out);
    two_digits(":", seconds % 60, out);
}

pub fn timestamp(nanos: i128, out: &mut impl Sink) {
    let (days, nanos) = split_days(nanos);
    date(days, out);
    time_of_day((nanos / 1_000_000_000) as u32, out);
    let (mut fraction, mut width) = ((nanos % 1_000_000_000) as u32, 9);
    if fraction > 0 {
        while fraction % 10 == 0 {
            (fraction, width) = (fraction / 10, width - 1);
        }
        out.put(".");
        zero_padded(fraction, width, out);
    }
}

pub fn timestamp_local_tz(nanos: i128, zone: Zone, out: &mut impl Sink) {
    timestamp(zone.to_local(nanos), out);
    out.put(if split_seconds(nanos).1 == 0 { ".0 " } else { " " });
    match zone {
        Zone::Named(zone) => out.put(zone.name()),
        Zone::Fixed(_) => out.put(&zone.to_string()),
    }
}

pub fn interval_year_month(months: i32, out: &mut impl Sink) {
    out.put(if months < 0 { "-" } else { "" });
    zero_padded(months.unsigned_abs() / 12, 1, out);
    out.put("-");
    zero_padded(months.unsigned_abs() % 12, 1, out);
}

pub fn interval_day_time(nanos: i128, out: &mut impl Sink) {
    out.put(if nanos < 0 { "-" } else { "" });
    let (seconds, fraction) = split_seconds(nanos.saturating_abs());
    integer(seconds / SECONDS_PER_DAY, out);
    time_of_day(seconds.rem_euclid(SECONDS_PER_DAY) as u32, out);
    out.put(".");
    zero_padded(fraction, 9, out);
}

/// Padded with spaces to `length` characters.
pub fn char(text: &str, length: u32, out: &mut impl Sink) {
    out.put(text);
    (text.chars().count()..length as usize).for_each(|_| out.put(" "));
}
