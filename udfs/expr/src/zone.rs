//! Java's time zone ids.

use std::fmt;

use chrono::{DateTime, LocalResult, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;
use skep_model::{QueryContext, Result, error};

use crate::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, split_seconds};

/// A Java time zone. The default is UTC. Prints as its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Named(Tz),
    /// Seconds east of UTC.
    Fixed(i32),
}

/// The three-letter ids of `ZoneId.SHORT_IDS` that the tz database lacks.
const SHORT_IDS: [(&str, Tz); 25] = [
    ("ACT", Tz::Australia__Darwin),
    ("AET", Tz::Australia__Sydney),
    ("AGT", Tz::America__Argentina__Buenos_Aires),
    ("ART", Tz::Africa__Cairo),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CAT", Tz::Africa__Harare),
    ("CNT", Tz::America__St_Johns),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IET", Tz::America__Indiana__Indianapolis),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("MIT", Tz::Pacific__Apia),
    ("NET", Tz::Asia__Yerevan),
    ("NST", Tz::Pacific__Auckland),
    ("PLT", Tz::Asia__Karachi),
    ("PNT", Tz::America__Phoenix),
    ("PRT", Tz::America__Puerto_Rico),
    ("PST", Tz::America__Los_Angeles),
    ("SST", Tz::Pacific__Guadalcanal),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

/// chrono-tz lists changes of offset up to 2099; Java repeats the last rule for ever.
const END_OF_RULES: i64 = 4_102_444_800;
/// In the years from this one to the end of the rules, 1 March falls on every day of the week.
const LAST_CYCLE_YEAR: i32 = 2072;

impl Default for Zone {
    fn default() -> Self {
        Self::Named(Tz::UTC)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Named(zone) => f.write_str(zone.name()),
            Self::Fixed(0) => f.write_str("Z"),
            Self::Fixed(offset) => {
                let (sign, offset) = (if offset < 0 { '-' } else { '+' }, offset.abs());
                write!(f, "GMT{sign}{:02}:{:02}", offset / 3600, offset / 60 % 60)?;
                if offset % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", offset % 60) }
            }
        }
    }
}

impl Zone {
    /// `US/Pacific`, `PST`, `GMT+8`, `+05:30`, `Z`...
    pub fn parse(id: &str) -> Option<Self> {
        if id == "Z" {
            return Some(Self::Fixed(0));
        }
        if let Some((_, zone)) = SHORT_IDS.iter().find(|(short, _)| *short == id) {
            return Some(Self::Named(*zone));
        }
        if let Ok(zone) = id.parse() {
            return Some(Self::Named(zone));
        }
        let offset = ["GMT", "UTC", "UT"].iter().find_map(|prefix| id.strip_prefix(prefix));
        parse_offset(offset.unwrap_or(id)).map(Self::Fixed)
    }

    /// `GMT+8` and `+08:00` are west of Greenwich to PostgreSQL, as to POSIX, and east of it to
    /// Java. So this also turns Java's id into PostgreSQL's.
    pub fn id_from_postgres(id: &str) -> String {
        let offset = id.strip_prefix("GMT").or(id.strip_prefix("UTC")).unwrap_or(id);
        match offset.split_at_checked(1) {
            Some(("+", _)) => id.replacen('+', "-", 1),
            Some(("-", _)) => id.replacen('-', "+", 1),
            _ if id.eq_ignore_ascii_case("utc") => "UTC".into(),
            _ => id.into(),
        }
    }

    pub fn of(ctx: &QueryContext) -> Result<Self> {
        Self::parse(&ctx.time_zone)
            .ok_or_else(|| error!(Invalid, "unknown time zone '{}'", ctx.time_zone))
    }

    /// Seconds east of UTC at an instant, in seconds from the epoch.
    pub fn offset_at(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(Tz::UTC) => 0,
            Self::Named(zone) => {
                zone.offset_from_utc_datetime(&within_rules(instant)).fix().local_minus_utc()
            }
        }
    }

    /// Seconds east of UTC at a wall-clock time; in a gap or an overlap, the earlier offset.
    pub fn offset_at_local(self, local: i64) -> i32 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(Tz::UTC) => 0,
            Self::Named(zone) => match zone.offset_from_local_datetime(&within_rules(local)) {
                LocalResult::Single(offset) | LocalResult::Ambiguous(offset, _) => {
                    offset.fix().local_minus_utc()
                }
                LocalResult::None => self.offset_at(local - SECONDS_PER_DAY),
            },
        }
    }

    /// Nanoseconds of an instant to nanoseconds of wall-clock time.
    pub fn to_local(self, instant: i128) -> i128 {
        instant + i128::from(self.offset_at(split_seconds(instant).0)) * NANOS_PER_SECOND
    }

    pub fn to_instant(self, local: i128) -> i128 {
        local - i128::from(self.offset_at_local(split_seconds(local).0)) * NANOS_PER_SECOND
    }
}

/// A time with the same offset as `seconds`, in the years that the tables cover.
fn within_rules(seconds: i64) -> NaiveDateTime {
    use crate::time::{civil_from_days, days_from_civil};

    let mut seconds = seconds.clamp(-END_OF_RULES * 100, END_OF_RULES * 10_000);
    if seconds >= END_OF_RULES {
        let march = |year| i64::from(days_from_civil(year, 3, 1));
        let (year, ..) = civil_from_days((seconds / SECONDS_PER_DAY) as i32);
        let mut shifts =
            (LAST_CYCLE_YEAR..LAST_CYCLE_YEAR + 27).map(|like| march(year) - march(like));
        seconds -= shifts.find(|days| days % 7 == 0).unwrap_or(0) * SECONDS_PER_DAY;
    }
    DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc()
}

/// `+8`, `-08`, `+8:00`, `+0800`, `+08:00:30`.
fn parse_offset(text: &str) -> Option<i32> {
    let (sign, text) = match text.split_at_checked(1)? {
        ("+", rest) => (1, rest),
        ("-", rest) => (-1, rest),
        _ => return None,
    };
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let (hours, rest) = match text.split_once(':') {
        Some(parts) => parts,
        None if text.len() <= 2 => (text, "00"),
        None => text.split_at(2 - text.len() % 2),
    };
    let (minutes, seconds) = rest.split_at_checked(2)?;
    let seconds = if seconds.is_empty() { "00" } else { seconds.trim_start_matches(':') };
    let part = |text: &str, limit| text.parse().ok().filter(|&n: &i32| text.len() < 3 && n < limit);
    Some(sign * (part(hours, 24)? * 3600 + part(minutes, 60)? * 60 + part(seconds, 60)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::days_from_civil;

    fn at(year: i32, month: u32, day: u32, minutes: i64) -> i64 {
        i64::from(days_from_civil(year, month, day)) * SECONDS_PER_DAY + minutes * 60
    }

    #[test]
    fn reads_java_ids() {
        for (id, hours) in [("GMT+8", 8.0), ("+05:30", 5.5), ("UTC-0330", -3.5), ("PST", -8.0)] {
            let zone = Zone::parse(id).unwrap();
            assert_eq!(zone.offset_at(0), (hours * 3600.0) as i32, "{id}");
            assert_eq!(Zone::parse(&zone.to_string()), Some(zone));
        }
        for id in ["", "Mars/Olympus", "GMT+", "GMT+25", "+1:2", "+é"] {
            assert_eq!(Zone::parse(id), None, "{id}");
        }
    }

    #[test]
    fn gaps_and_overlaps_take_the_earlier_offset() {
        let zone = Zone::parse("US/Pacific").unwrap();
        assert_eq!(zone.offset_at_local(at(2021, 3, 14, 150)), -8 * 3600);
        assert_eq!(zone.offset_at_local(at(2021, 11, 7, 90)), -7 * 3600);
    }

    #[test]
    fn daylight_saving_never_ends() {
        let zone = Zone::parse("US/Pacific").unwrap();
        assert_eq!(zone.offset_at(at(9999, 7, 1, 0)), -7 * 3600);
        assert_eq!(zone.offset_at(at(9999, 12, 31, 0)), -8 * 3600);
    }
}
