//! Reading text as `SimpleDateFormat` does.

use chrono::Datelike;
use skep_expr::Zone;
use skep_expr::time::SECONDS_PER_DAY;

use super::calendar::{MAX_SECONDS, iso_weekday, old_instant, week_start};
use super::scanner::Scanner;
use super::{Calendar, Field, Item, Length, OffsetStyle, zone_names};

pub(super) fn parse(items: &[Item], text: &str, zone: Zone, calendar: Calendar) -> Option<i64> {
    let mut scanner = Scanner::new(text, zone);
    for (index, item) in items.iter().enumerate() {
        if let Item::Text(expected) = item {
            scanner.rest = scanner.rest.strip_prefix(expected.as_bytes())?;
            continue;
        }
        let blanks = scanner.rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        scanner.rest = &scanner.rest[blanks..];
        match *item {
            Item::Number(field, width, _) => {
                // Only a number that another field follows at once is held to its width.
                let held = !matches!(items.get(index + 1), None | Some(Item::Text(_)));
                if held && width > blanks + scanner.rest.len() {
                    return None;
                }
                let most = if held { width.checked_sub(blanks)? } else { usize::MAX };
                let negative = scanner.eat("-");
                let count = scanner.digits_ahead(most.checked_sub(negative.into())?);
                let value = i64::from(scanner.number(count)? as i32);
                let is_year = matches!(field, Field::YearOfEra | Field::WeekYear);
                let value = if is_year && width <= 2 && count == 2 && !negative {
                    near_year(value)
                } else {
                    value
                };
                scanner.set(field, if negative { -value } else { value });
            }
            Item::Name(field, _) => {
                let full =
                    (field != Field::Era).then(|| scanner.name(field, Length::Full)).flatten();
                let value = full.or_else(|| scanner.name(field, Length::Short))?;
                scanner.set(field, value);
            }
            Item::Offset(style) if style.zero.is_some() => {
                scanner.zone = Zone::Fixed(scanner.offset(style)?);
            }
            _ => scanner.zone = Zone::Fixed(general_zone(&mut scanner)?),
        }
    }
    let local = i64::from(day(&scanner, calendar)?) * SECONDS_PER_DAY + second_of_day(&scanner);
    (local.abs() < MAX_SECONDS).then(|| old_instant(scanner.zone, local))
}

/// The year with these last two digits, from 80 years ago to 20 years ahead.
fn near_year(digits: i64) -> i64 {
    let earliest = i64::from(chrono::Utc::now().year()) - 80;
    earliest + (digits - earliest).rem_euclid(100)
}

/// `+0800`, `GMT+8:00` or a name, as an offset.
fn general_zone(scanner: &mut Scanner) -> Option<i32> {
    (scanner.offset(OffsetStyle::PLAIN))
        .or_else(|| {
            scanner.offset(OffsetStyle { hour_width: 1, parts: (2, 2), ..OffsetStyle::GMT })
        })
        .or_else(|| zone_names::read(scanner, Some(scanner.zone)).map(|(_, offset)| offset))
}

fn day(scanner: &Scanner, calendar: Calendar) -> Option<i32> {
    let get = |field| scanner.get(field);
    let weekday = get(Field::IsoWeekday).map(|weekday| weekday.rem_euclid(7));
    let in_week = |first_day: i32, week: i64| {
        i32::try_from(i64::from(week_start(first_day)) + (week - 1) * 7 + weekday.unwrap_or(0)).ok()
    };
    if let (Some(year), None) = (get(Field::WeekYear), get(Field::YearOfEra)) {
        return in_week(calendar.days(year, 1, 1)?, get(Field::WeekOfYear).unwrap_or(1));
    }
    let year = get(Field::YearOfEra).unwrap_or(1970);
    let year = if get(Field::Era) == Some(0) { 1 - year } else { year };
    let month = get(Field::Month).unwrap_or(1);
    match (get(Field::DayOfYear), get(Field::Day)) {
        (Some(day), _) => return calendar.days(year, 1, day),
        (_, Some(day)) => return calendar.days(year, month, day),
        _ => {}
    }
    let first = calendar.days(year, month, 1)?;
    match (get(Field::WeekOfYear), get(Field::WeekOfMonth), get(Field::WeekdayOrdinal)) {
        (Some(week), ..) => in_week(calendar.days(year, 1, 1)?, week),
        (_, Some(week), _) => in_week(first, week),
        (.., None) if weekday.is_none() => Some(first),
        (.., ordinal) => {
            let passed = weekday.unwrap_or(0) < i64::from(iso_weekday(first) % 7);
            in_week(first, ordinal.unwrap_or(1) + i64::from(passed))
        }
    }
}

fn second_of_day(scanner: &Scanner) -> i64 {
    let get = |field| scanner.get(field);
    let from_clock = |field, top| get(field).map(|hour| if hour == top { 0 } else { hour });
    let of_day = get(Field::Hour0To23).or(from_clock(Field::Hour1To24, 24));
    let of_half = get(Field::Hour0To11).or(from_clock(Field::Hour1To12, 12));
    let hour = of_day.unwrap_or(of_half.unwrap_or(0) + 12 * get(Field::HalfDay).unwrap_or(0));
    let [minute, second, milli] =
        [Field::Minute, Field::Second, Field::Milli].map(|f| get(f).unwrap_or(0));
    hour * 3600 + minute * 60 + second + milli.div_euclid(1000)
}
