//! The proleptic Gregorian calendar, on days and nanoseconds from 1970-01-01.

use chrono::{DateTime, NaiveDateTime};

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
pub const NANOS_PER_DAY: i128 = NANOS_PER_SECOND * SECONDS_PER_DAY as i128;

/// Years further from 0 than this are out of range, which keeps days within 32 bits.
pub(crate) const MAX_YEAR: i32 = 5_000_000;

// Both conversions count 400-year eras from 1 March of the year 0, so a leap day ends its year.
const DAYS_PER_ERA: i64 = 146_097;
const DAYS_TO_EPOCH: i64 = 719_468;

/// A day past the month's end rolls over.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> i32 {
    let year = i64::from(year) - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * i64::from((month + 9) % 12) + 2) / 5 + i64::from(day) - 1;
    (era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + day_of_year - DAYS_TO_EPOCH) as i32
}

/// Year, month from 1, day from 1.
#[inline]
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    // Neri and Schneider's method, from a start far enough back that no number is negative.
    const ERAS_BACK: i64 = 15_000;
    let quarters = 4 * (i64::from(days) + DAYS_TO_EPOCH + ERAS_BACK * DAYS_PER_ERA) as u64 + 3;
    let (century, of_century) = (quarters / DAYS_PER_ERA as u64, quarters % DAYS_PER_ERA as u64);
    let years = (of_century | 3) * 2_939_745;
    let from_march = years as u32 / (4 * 2_939_745);
    let (months, is_next_year) = (2141 * from_march + 197_913, from_march >= 306);
    let year = (100 * century + (years >> 32)) as i64 - 400 * ERAS_BACK + i64::from(is_next_year);
    (year as i32, (months >> 16) - 12 * u32::from(is_next_year), (months & 0xFFFF) / 2141 + 1)
}

#[inline]
pub fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Keeps the day of the month, or takes the last if the month is too short.
pub fn add_months(days: i32, months: i32) -> Option<i32> {
    let (year, month, day) = civil_from_days(days);
    let months = (year * 12 + month as i32 - 1).checked_add(months)?;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u32 + 1);
    (year.abs() <= MAX_YEAR)
        .then(|| days_from_civil(year, month, day.min(days_in_month(year, month))))
}

/// Whole seconds, rounded down, and the nanoseconds after them.
#[inline]
pub fn split_seconds(nanos: i128) -> (i64, u32) {
    let (seconds, nanos) = divide(nanos, NANOS_PER_SECOND as i64);
    (seconds, nanos as u32)
}

/// `nanos` as Hive 2 counts its seconds: by milliseconds, rounded toward 1970.
pub fn with_seconds_toward_1970(nanos: i128) -> i128 {
    let is_rounded_up = nanos < 0 && split_seconds(nanos).1 >= 1_000_000;
    nanos + if is_rounded_up { NANOS_PER_SECOND } else { 0 }
}

/// Days, and nanoseconds into the day.
#[inline]
pub fn split_days(nanos: i128) -> (i32, i64) {
    let (days, nanos) = divide(nanos, NANOS_PER_DAY as i64);
    (days as i32, nanos)
}

/// The years 1678 to 2261 fit 64 bits, where division by a constant is a multiplication.
#[inline]
fn divide(nanos: i128, unit: i64) -> (i64, i64) {
    match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(unit), nanos.rem_euclid(unit)),
        Err(_) => (nanos.div_euclid(unit.into()) as i64, nanos.rem_euclid(unit.into()) as i64),
    }
}

#[inline]
pub fn from_seconds(seconds: i64, nanos: u32) -> i128 {
    i128::from(seconds) * NANOS_PER_SECOND + i128::from(nanos)
}

#[inline]
pub fn from_days(days: i32) -> i128 {
    i128::from(days) * NANOS_PER_DAY
}

/// `nanos`, unless it is too far from the epoch for a timestamp.
#[inline]
pub fn in_range(nanos: i128) -> Option<i128> {
    (nanos.unsigned_abs() <= (MAX_YEAR as i128 * 365 * NANOS_PER_DAY) as u128).then_some(nanos)
}

pub fn to_naive(nanos: i128) -> Option<NaiveDateTime> {
    let (seconds, nanos) = split_seconds(nanos);
    Some(DateTime::from_timestamp(seconds, nanos)?.naive_utc())
}

pub fn from_naive(time: NaiveDateTime) -> i128 {
    from_seconds(time.and_utc().timestamp(), time.and_utc().timestamp_subsec_nanos())
}

#[cfg(test)]
mod tests {
    use chrono::Datelike;

    use super::*;

    #[test]
    fn agrees_with_chrono_over_ten_thousand_years() {
        for days in (-720_000..2_933_000).step_by(17) {
            let date = to_naive(from_days(days)).unwrap();
            let (year, month, day) = civil_from_days(days);
            assert_eq!((year, month, day), (date.year(), date.month(), date.day()));
            assert_eq!(days_from_civil(year, month, day), days);
        }
    }

    #[test]
    fn a_short_month_takes_its_last_day() {
        assert_eq!(add_months(days_from_civil(2020, 1, 31), 1), Some(days_from_civil(2020, 2, 29)));
        assert_eq!(add_months(0, i32::MAX), None);
    }
}
