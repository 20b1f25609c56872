//! Reading text as `DateTimeFormatter` does, ignoring case.
//!
//! The text must give a whole date. If it gives no whole time, Hive takes the start of the day.

use std::ops::RangeInclusive;

use skep_expr::Zone;
use skep_expr::time::{self, SECONDS_PER_DAY};

use super::calendar::{MAX_SECONDS, Moment, week_start};
use super::scanner::Scanner;
use super::{Calendar, Digits, Field, Item, OffsetStyle, Resolver, zone_names};

/// Seconds from the epoch, and the nanoseconds after them.
pub(super) fn parse(
    items: &[Item],
    text: &str,
    zone: Zone,
    resolver: Resolver,
) -> Option<(i64, u32)> {
    let mut scanner = Scanner::new(text, zone);
    read(items, &mut scanner).filter(|()| scanner.rest.is_empty())?;
    let mut fields = Fields { scanner, resolver };
    let midnight = i64::from(fields.day()?) * SECONDS_PER_DAY;
    let time = fields.second_of_day()?;
    let local = Some(midnight + time.unwrap_or(0)).filter(|local| local.abs() < MAX_SECONDS)?;
    let agrees = |field| {
        let moment =
            Moment::new(midnight + time.unwrap_or(0) % SECONDS_PER_DAY, 0, Calendar::Gregorian);
        fields.scanner.get(field).is_none_or(|value| value == moment.get(field))
    };
    if !fields.scanner.is_spent() && !CHECKED.into_iter().all(agrees) {
        return None;
    }
    let zone = if time.is_some() { scanner.zone } else { zone };
    let nanos = scanner.get(Field::Nano).unwrap_or(0) as u32;
    Some((local - i64::from(zone.offset_at_local(local)), nanos))
}

/// The fields that must agree with the result, when they took no part in it.
const CHECKED: [Field; 12] = [
    Field::Era,
    Field::YearOfEra,
    Field::WeekYear,
    Field::Quarter,
    Field::Month,
    Field::WeekOfYear,
    Field::WeekOfMonth,
    Field::DayOfYear,
    Field::Day,
    Field::IsoWeekday,
    Field::LocalWeekday,
    Field::HalfDay,
];

fn read(items: &[Item], scanner: &mut Scanner) -> Option<()> {
    for (index, item) in items.iter().enumerate() {
        match *item {
            Item::Text(ref text) => scanner.eat(text).then_some(())?,
            Item::Number(field, width, digits) => {
                let value = number(scanner, width, digits, &items[index + 1..])?;
                record(scanner, field, value)?;
            }
            Item::Name(field, length) => {
                let value = scanner.name(field, length)?;
                record(scanner, field, value)?;
            }
            Item::Offset(style) => scanner.zone = Zone::Fixed(scanner.offset(style)?),
            Item::ZoneName(_) | Item::ZoneId => scanner.zone = zone(scanner)?,
            Item::Optional(ref items) => {
                let mut ahead = *scanner;
                if read(items, &mut ahead).is_some() {
                    *scanner = ahead;
                }
            }
        }
    }
    Some(())
}

fn record(scanner: &mut Scanner, field: Field, value: i64) -> Option<()> {
    scanner.get(field).is_none_or(|earlier| earlier == value).then(|| scanner.set(field, value))
}

#[inline]
fn number(scanner: &mut Scanner, width: usize, digits: Digits, following: &[Item]) -> Option<i64> {
    match digits {
        Digits::Fixed => scanner.number(width),
        Digits::ShortYear => Some(2000 + scanner.number(2)?),
        Digits::Fraction => Some(scanner.number(width)? * 10i64.pow(9 - width as u32)),
        Digits::Open | Digits::Signed => {
            let negative = scanner.eat("-");
            let plus = !negative && digits == Digits::Signed && scanner.eat("+");
            // In `yyyyMMdd`, the year leaves four digits for the fields after it.
            let fixed_width = |item: &Item| match item {
                Item::Number(_, width, Digits::Fixed | Digits::ShortYear | Digits::Fraction) => {
                    Some(*width)
                }
                _ => None,
            };
            let reserved = following.iter().map_while(fixed_width).sum();
            let count = scanner.digits_ahead(usize::MAX).saturating_sub(reserved).max(width);
            if digits == Digits::Signed && !negative && plus != (count > width) {
                return None;
            }
            scanner.number(count).map(|value| if negative { -value } else { value })
        }
    }
}

/// An offset, a region's id or a zone's name.
fn zone(scanner: &mut Scanner) -> Option<Zone> {
    for prefix in ["", "GMT", "UTC"] {
        if let Some(offset) = scanner.offset(OffsetStyle { prefix, zero: None, ..OffsetStyle::GMT })
        {
            return Some(Zone::Fixed(offset));
        }
    }
    let in_id = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let (id, rest) = scanner.rest.split_at(scanner.rest.iter().take_while(in_id).count());
    if (id.contains(&b'/') || id == b"Z")
        && let Some(zone) = str::from_utf8(id).ok().and_then(Zone::parse)
    {
        scanner.rest = rest;
        return Some(zone);
    }
    zone_names::read(scanner, None).map(|(zone, _)| zone)
}

struct Fields<'a> {
    scanner: Scanner<'a>,
    resolver: Resolver,
}

impl Fields<'_> {
    /// Takes a field's value, if it has one. The outer `None` is for a value out of range.
    fn within(&mut self, field: Field, range: RangeInclusive<i64>) -> Option<Option<i64>> {
        let lenient = self.resolver == Resolver::Lenient;
        let range = if lenient { i32::MIN.into()..=i32::MAX.into() } else { range };
        let value = self.scanner.take(field);
        value.is_none_or(|value| range.contains(&value)).then_some(value)
    }

    fn year(&mut self) -> Option<i64> {
        if let Some(year) = self.scanner.take(Field::Year) {
            return Some(year);
        }
        let year = self.within(Field::YearOfEra, 1..=i64::MAX)??;
        match self.scanner.take(Field::Era) {
            Some(0) => Some(1 - year),
            None if self.resolver == Resolver::Strict => None,
            _ => Some(year),
        }
    }

    /// The given weekday of a week, counted from the one that holds `first_day`.
    fn in_week(&mut self, first_day: i32, week: i64) -> Option<i32> {
        let iso = self.scanner.take(Field::IsoWeekday).map(|weekday| weekday % 7 + 1);
        let weekday = self.within(Field::LocalWeekday, 1..=7)?.or(iso)?;
        i32::try_from(i64::from(week_start(first_day)) + (week - 1) * 7 + weekday - 1).ok()
    }

    fn day(&mut self) -> Option<i32> {
        let calendar = Calendar::Gregorian;
        let has = |field| self.scanner.get(field).is_some();
        let (by_month, by_day) = (has(Field::Month) && has(Field::Day), has(Field::DayOfYear));
        if has(Field::WeekYear) && has(Field::WeekOfYear) {
            let year = self.scanner.take(Field::WeekYear)?;
            let week = self.within(Field::WeekOfYear, 1..=53)??;
            return self.in_week(calendar.days(year, 1, 1)?, week);
        }
        let year = self.year()?;
        if by_month {
            let (month, day) =
                (self.within(Field::Month, 1..=12)??, self.within(Field::Day, 1..=31)??);
            let days = calendar.days(year, month, day)?;
            if day <= 28 || self.resolver == Resolver::Lenient {
                return Some(days);
            }
            let excess =
                (day as i32 - time::days_in_month(year as i32, month as u32) as i32).max(0);
            return (excess == 0 || self.resolver == Resolver::Smart).then_some(days - excess);
        }
        if !by_day {
            let first = calendar.days(year, self.within(Field::Month, 1..=12)??, 1)?;
            let week = self.within(Field::WeekOfMonth, 1..=6)??;
            return self.in_week(first, week);
        }
        let length = calendar.days(year, 13, 1)? - calendar.days(year, 1, 1)?;
        calendar.days(year, 1, self.within(Field::DayOfYear, 1..=length.into())??)
    }

    /// The outer `None` is for a field out of range, and the inner for too few fields.
    fn second_of_day(&mut self) -> Option<Option<i64>> {
        let smart = self.resolver == Resolver::Smart;
        let from_clock = |hour: i64, top| if hour == top { 0 } else { hour };
        let of_day =
            self.within(Field::Hour1To24, i64::from(!smart)..=24)?.map(|h| from_clock(h, 24));
        let of_day = self.within(Field::Hour0To23, 0..=23 + i64::from(smart))?.or(of_day);
        let of_half =
            self.within(Field::Hour1To12, i64::from(!smart)..=12)?.map(|h| from_clock(h, 12));
        let of_half = self.within(Field::Hour0To11, 0..=11)?.or(of_half);
        let hour = of_day.or_else(|| Some(self.scanner.take(Field::HalfDay)? * 12 + of_half?));
        let (minute, second) =
            (self.within(Field::Minute, 0..=59)?, self.within(Field::Second, 0..=59)?);
        let nano = self.within(Field::Nano, 0..=999_999_999)?;
        if let Some(millis) = self.within(Field::MilliOfDay, 0..=86_399_999)? {
            return Some(Some(millis / 1000));
        } else if let Some(nanos) = self.scanner.take(Field::NanoOfDay) {
            return Some(Some(nanos / 1_000_000_000))
                .filter(|_| nanos < time::NANOS_PER_DAY as i64);
        }
        let has_gap = minute.is_none() && second.is_some() || second.is_none() && nano.is_some();
        let Some(hour) = hour.filter(|_| !has_gap) else { return Some(None) };
        let seconds = hour * 3600 + minute.unwrap_or(0) * 60 + second.unwrap_or(0);
        // The one time past 23:59:59 that is not lenient is 24:00:00.
        let past_day = smart && (seconds, nano.unwrap_or(0)) > (SECONDS_PER_DAY, 0);
        (!past_day).then_some(Some(seconds))
    }
}
