//! Dates, timestamps and intervals.

use std::ops::RangeInclusive;

use super::{digits, sign, trim};
use crate::decimal::pow10;
use crate::time::{
    MAX_YEAR, NANOS_PER_SECOND, SECONDS_PER_DAY, days_from_civil, days_in_month, from_days,
    from_seconds, split_days,
};
use crate::{Rules, Zone};

/// Numbers of two digits each.
#[inline]
fn pairs<const N: usize>(text: [[u8; 2]; N]) -> Option<[u32; N]> {
    let digits = text.map(|pair| pair.map(|byte| u32::from(byte.wrapping_sub(b'0'))));
    let valid = digits.as_flattened().iter().fold(true, |valid, &digit| valid & (digit < 10));
    valid.then(|| digits.map(|[tens, ones]| tens * 10 + ones))
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    /// Reads as many digits as `length` allows.
    #[inline]
    fn number(&mut self, length: RangeInclusive<usize>) -> Option<i64> {
        let (number, _) = digits(&self.0[..self.0.len().min(*length.end())]);
        self.0 = &self.0[number.len()..];
        (number.len() >= *length.start())
            .then(|| number.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    #[inline]
    fn after(&mut self, separator: u8, length: RangeInclusive<usize>) -> Option<i64> {
        if self.eat(separator) { self.number(length) } else { None }
    }

    /// Nanoseconds, if a point comes next. Digits after the ninth are dropped.
    #[inline]
    fn fraction(&mut self) -> Option<u32> {
        if !self.eat(b'.') {
            return Some(0);
        }
        let before = self.0.len();
        let fraction = self.number(1..=9)?;
        let nanos = fraction * pow10((9 - (before - self.0.len())) as u8) as i64;
        self.0 = digits(self.0).1;
        Some(nanos as u32)
    }

    #[inline]
    fn date(&mut self, rules: Rules) -> Option<i32> {
        if let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = self.0
            && let Some([century @ 1..=99, year, month @ 1..=12, day @ 1..=31]) =
                pairs([[y1, y2], [y3, y4], [m1, m2], [d1, d2]])
            && let year = (century * 100 + year) as i32
            && (day <= 28 || day <= days_in_month(year, month))
        {
            self.0 = rest;
            return Some(days_from_civil(year, month, day));
        }
        self.unusual_date(rules)
    }

    #[inline(never)]
    fn unusual_date(&mut self, rules: Rules) -> Option<i32> {
        let year = if rules.java_sql_dates {
            // There is no year 0 in `java.sql.Date`, and 1 BC prints without its era.
            self.number(4..=4)?.max(1)
        } else if self.eat(b'-') {
            -self.number(1..=10)?
        } else {
            self.number(1..=10)?
        };
        let (month, day) = (self.after(b'-', 1..=2)? as u32, self.after(b'-', 1..=2)? as u32);
        let year = i32::try_from(year).ok().filter(|year| year.abs() <= MAX_YEAR)?;
        if rules.lenient_dates && !rules.java_sql_dates {
            let months = year * 12 + month as i32 - 1;
            let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u32 + 1);
            return Some(days_from_civil(year, month, day));
        }
        let last = if rules.lenient_dates { 31 } else { days_in_month(year, month) };
        ((1..=12).contains(&month) && (1..=last).contains(&day))
            .then(|| days_from_civil(year, month, day))
    }

    /// A date and an optional time, leaving what follows them.
    #[inline]
    fn timestamp(&mut self, rules: Rules) -> Option<i128> {
        let day = from_days(self.date(rules)?);
        if let &[b' ', h1, h2, b':', m1, m2, b':', s1, s2] = self.0
            && let Some([hour @ 0..24, minute @ 0..60, second @ 0..60]) =
                pairs([[h1, h2], [m1, m2], [s1, s2]])
        {
            self.0 = &[];
            return Some(day + from_seconds((hour * 3600 + minute * 60 + second).into(), 0));
        }
        let iso = match self.0 {
            [b' ', b'0'..=b'9', ..] => false,
            [b'T', ..] if !rules.java_sql_dates => true,
            _ => return Some(day),
        };
        self.0 = &self.0[1..];
        let (hour, minute) = (self.number(1..=2)?, self.after(b':', 1..=2)?);
        let (second, nanos) = if iso && !self.0.starts_with(b":") {
            (0, 0)
        } else {
            (self.after(b':', 1..=2)?, self.fraction()?)
        };
        (rules.lenient_dates || (hour < 24 && minute < 60 && second < 60))
            .then(|| day + from_seconds(hour * 3600 + minute * 60 + second, nanos))
    }

    fn zone(&self) -> Option<Zone> {
        Zone::parse(str::from_utf8(trim(self.0)).ok()?)
    }
}

/// Days from the epoch. A time after the date is dropped.
#[inline]
pub fn date(text: &[u8], rules: Rules) -> Option<i32> {
    let mut scanner = Scanner(trim(text));
    let days = scanner.date(rules)?;
    match scanner.0 {
        [] => Some(days),
        _ if rules.java_sql_dates => timestamp(text, rules).map(|_| days),
        [b' ' | b'T', ..] => Some(days),
        _ => rules.text_after_date.then_some(days),
    }
}

/// In Hive 2, CAST reads the time too, which can roll over into the next day.
#[inline]
pub(crate) fn cast_date(text: &[u8], rules: Rules) -> Option<i32> {
    match rules.java_sql_dates {
        true => timestamp(text, rules).map(|nanos| split_days(nanos).0),
        false => date(text, rules),
    }
}

/// Nanoseconds of wall-clock time. A date alone is its midnight.
#[inline]
pub fn timestamp(text: &[u8], rules: Rules) -> Option<i128> {
    let mut scanner = Scanner(trim(text));
    scanner.timestamp(rules).filter(|_| scanner.0.is_empty())
}

/// From Hive 3 on, CAST also drops a zone, and settles for the date if the time is malformed.
pub(crate) fn cast_timestamp(text: &[u8], rules: Rules) -> Option<i128> {
    let mut scanner = Scanner(trim(text));
    match scanner.timestamp(rules) {
        Some(nanos) if scanner.0.is_empty() => Some(nanos),
        _ if rules.java_sql_dates => None,
        Some(nanos) if scanner.zone().is_some() => Some(nanos),
        _ => date(text, rules).map(from_days),
    }
}

/// Nanoseconds of an instant. `zone` is for text that names none.
pub fn timestamp_local_tz(text: &[u8], zone: Zone) -> Option<i128> {
    let mut scanner = Scanner(trim(text));
    let local = scanner.timestamp(Rules::default())?;
    Some(if scanner.0.is_empty() { zone } else { scanner.zone()? }.to_instant(local))
}

/// Months, from `[-]years-months`.
pub fn interval_year_month(text: &[u8]) -> Option<i32> {
    let (negative, text) = sign(text);
    let mut scanner = Scanner(text);
    let (years, months) = (scanner.number(1..=10)?, scanner.after(b'-', 1..=10)?);
    let total = i32::try_from(years * 12 + months).ok()?;
    (months < 12 && scanner.0.is_empty()).then_some(if negative { -total } else { total })
}

/// Nanoseconds, from `[-]days hours:minutes:seconds[.fraction]`.
pub fn interval_day_time(text: &[u8]) -> Option<i128> {
    let (negative, text) = sign(text);
    let mut scanner = Scanner(text);
    let mut seconds = scanner.number(1..=10)? * SECONDS_PER_DAY;
    for (separator, limit, unit) in [(b' ', 24, 3600), (b':', 60, 60), (b':', 60, 1)] {
        seconds += scanner.after(separator, 1..=10).filter(|&part| part < limit)? * unit;
    }
    let total = i128::from(seconds) * NANOS_PER_SECOND + i128::from(scanner.fraction()?);
    scanner.0.is_empty().then_some(if negative { -total } else { total })
}
