//! The fields of a day and a time, on Java's two calendars.

use chrono::{Offset, TimeZone};
use chrono_tz::OffsetComponents;
use skep_expr::Zone;
use skep_expr::time::{self, SECONDS_PER_DAY};

use super::{Field, Length};

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// 1582-10-15.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1 March of the year 0 on the Julian calendar, which starts a cycle of four years.
const JULIAN_ORIGIN: i32 = -719_470;
/// 1900-01-01, before which `java.util.TimeZone` knows nothing of a zone.
const FIRST_ZONED_SECOND: i64 = -2_208_988_800;
/// Keeps day numbers far inside 32 bits.
const MAX_YEAR: i64 = 250_000;
pub(super) const MAX_SECONDS: i64 = MAX_YEAR * 365 * SECONDS_PER_DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calendar {
    Gregorian,
    /// Julian before 15 October 1582.
    Hybrid,
}

impl Calendar {
    /// The year, and the month and day from 1.
    #[inline]
    pub(crate) fn civil(self, days: i32) -> (i32, u32, u32) {
        if self == Self::Gregorian || days >= FIRST_GREGORIAN_DAY {
            return time::civil_from_days(days);
        }
        let since = days - JULIAN_ORIGIN;
        let year = (4 * since + 3).div_euclid(1461);
        let of_year = (since - (1461 * year).div_euclid(4)) as u32;
        let from_march = (5 * of_year + 2) / 153;
        let day = of_year - (153 * from_march + 2) / 5 + 1;
        (year + i32::from(from_march >= 10), (from_march + 2) % 12 + 1, day)
    }

    /// A month or day out of range rolls over.
    pub(super) fn days(self, year: i64, month: i64, day: i64) -> Option<i32> {
        let months = year.checked_mul(12)?.checked_add(month - 1)?;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
        if year.abs() > MAX_YEAR || day.abs() > MAX_YEAR * 365 {
            return None;
        }
        let gregorian = time::days_from_civil(year as i32, month as u32, 1) + day as i32 - 1;
        if self == Self::Gregorian || gregorian >= FIRST_GREGORIAN_DAY {
            return Some(gregorian);
        }
        let (year, from_march) = (year - i64::from(month <= 2), (month + 9) % 12);
        Some(
            JULIAN_ORIGIN
                + ((1461 * year).div_euclid(4) + (153 * from_march + 2) / 5 + day - 1) as i32,
        )
    }
}

/// From 1 for Monday.
#[inline]
pub(crate) fn iso_weekday(days: i32) -> i32 {
    (days.rem_euclid(7) + 3) % 7 + 1
}

/// The year and number of a day's ISO week.
pub(crate) fn iso_week(days: i32) -> (i32, i32) {
    week_holding(days.saturating_add(4 - iso_weekday(days)), Calendar::Gregorian)
}

/// The year and number of a week, from the day of it that decides its year.
fn week_holding(days: i32, calendar: Calendar) -> (i32, i32) {
    let year = calendar.civil(days).0;
    (year, (days - calendar.days(year.into(), 1, 1).unwrap_or(days)) / 7 + 1)
}

/// The Sunday on or before a day.
pub(super) fn week_start(days: i32) -> i32 {
    days - iso_weekday(days) % 7
}

/// The zone's offset today, outside summer time.
pub(super) fn standard_offset(zone: Zone) -> i32 {
    match zone {
        Zone::Named(zone) => {
            let offset = zone.offset_from_utc_datetime(&chrono::Utc::now().naive_utc());
            offset.fix().local_minus_utc() - offset.dst_offset().num_seconds() as i32
        }
        Zone::Fixed(offset) => offset,
    }
}

/// As `java.util.TimeZone` has it.
#[inline]
pub(super) fn old_offset_at(zone: Zone, instant: i64) -> i32 {
    if instant < FIRST_ZONED_SECOND { standard_offset(zone) } else { zone.offset_at(instant) }
}

/// As `java.util.Calendar` has it, which takes the later of two instants with one wall-clock time.
pub(super) fn old_instant(zone: Zone, local: i64) -> i64 {
    if local < FIRST_ZONED_SECOND {
        return local - i64::from(standard_offset(zone));
    }
    let later = zone.offset_at(local + SECONDS_PER_DAY);
    let fits = zone.offset_at(local - i64::from(later)) == later;
    local - i64::from(if fits { later } else { zone.offset_at_local(local) })
}

/// A wall-clock time.
pub(super) struct Moment {
    calendar: Calendar,
    days: i32,
    civil: (i32, u32, u32),
    second_of_day: i64,
    nanos: u32,
}

impl Moment {
    #[inline]
    pub(super) fn new(local_seconds: i64, nanos: u32, calendar: Calendar) -> Self {
        let days = local_seconds.div_euclid(SECONDS_PER_DAY) as i32;
        let second_of_day = local_seconds.rem_euclid(SECONDS_PER_DAY);
        Self { calendar, days, civil: calendar.civil(days), second_of_day, nanos }
    }

    #[inline]
    pub(super) fn get(&self, field: Field) -> i64 {
        let (year, month, day) = self.civil;
        let (year, month, day) = (i64::from(year), i64::from(month), i64::from(day));
        let (hour, nanos) = (self.second_of_day / 3600, i64::from(self.nanos));
        let week = || week_holding(week_start(self.days) + 6, self.calendar);
        match field {
            Field::Era => i64::from(year > 0),
            Field::Year => year,
            Field::YearOfEra => year.max(1 - year),
            Field::WeekYear => week().0.into(),
            Field::Quarter => (month + 2) / 3,
            Field::Month => month,
            Field::WeekOfYear => week().1.into(),
            Field::WeekOfMonth => {
                i64::from(self.days - week_start(self.days - day as i32 + 1)) / 7 + 1
            }
            Field::DayOfYear => {
                i64::from(self.days - self.calendar.days(year, 1, 1).unwrap_or(self.days)) + 1
            }
            Field::Day => day,
            Field::WeekdayOrdinal => (day - 1) / 7 + 1,
            Field::AlignedWeekday => (day - 1) % 7 + 1,
            Field::IsoWeekday => iso_weekday(self.days).into(),
            Field::LocalWeekday => i64::from(iso_weekday(self.days)) % 7 + 1,
            Field::HalfDay => hour / 12,
            Field::Hour0To23 => hour,
            Field::Hour1To24 => (hour + 23) % 24 + 1,
            Field::Hour0To11 => hour % 12,
            Field::Hour1To12 => (hour + 11) % 12 + 1,
            Field::Minute => self.second_of_day / 60 % 60,
            Field::Second => self.second_of_day % 60,
            Field::Milli => nanos / 1_000_000,
            Field::Nano => nanos,
            Field::MilliOfDay => self.second_of_day * 1000 + nanos / 1_000_000,
            Field::NanoOfDay => self.second_of_day * 1_000_000_000 + nanos,
        }
    }
}

/// Each value of a field that has names, and its name.
pub(super) fn names(field: Field, length: Length) -> impl Iterator<Item = (i64, &'static str)> {
    let (first, names): (i64, &[&str]) = match (field, length) {
        (Field::Era, Length::Full) => (0, &["Before Christ", "Anno Domini"]),
        (Field::Era, _) => (0, &["BC", "AD"]),
        (Field::Quarter, Length::Short) => (1, &["Q1", "Q2", "Q3", "Q4"]),
        (Field::Quarter, _) => (1, &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"]),
        (Field::Month, _) => (1, &MONTHS),
        (Field::IsoWeekday, _) => (1, &WEEKDAYS),
        _ => (0, &["AM", "PM"]),
    };
    let most = match length {
        Length::Narrow => 1,
        Length::Short => 3,
        Length::Full => usize::MAX,
    };
    (first..).zip(names.iter().map(move |name| &name[..name.len().min(most)]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ten_days_of_1582_are_missing() {
        assert_eq!(Calendar::Hybrid.civil(FIRST_GREGORIAN_DAY), (1582, 10, 15));
        assert_eq!(Calendar::Hybrid.civil(FIRST_GREGORIAN_DAY - 1), (1582, 10, 4));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_day_comes_back_from_its_fields(days in -1_000_000..3_000_000) {
            for calendar in [Calendar::Gregorian, Calendar::Hybrid] {
                let (year, month, day) = calendar.civil(days);
                prop_assert_eq!(calendar.days(year.into(), month.into(), day.into()), Some(days));
            }
        }
    }
}
