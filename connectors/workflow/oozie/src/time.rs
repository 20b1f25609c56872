//! Oozie's times, and the arithmetic of Java's `Calendar` on them.

use chrono::{DateTime, Datelike, FixedOffset, Months, NaiveDate, NaiveDateTime, NaiveTime};
pub use skep_expr::Zone;
use skep_model::{Result, error};

/// Seconds from the epoch.
pub type Time = i64;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;
/// Arithmetic stops here, after the year 9999, and as long before the epoch.
const FARTHEST: Time = 260_000_000_000;

/// Reads `2009-01-01T08:00Z` or `2009-01-01T08:00+0900`, and gives the offset as well.
pub fn parse_with_offset(text: &str) -> Result<(Time, i32)> {
    let read = || {
        let (date, rest) = NaiveDate::parse_and_remainder(text.trim(), "%Y-%m-%dT").ok()?;
        let (clock, offset) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let offset = match offset {
            "Z" => 0,
            _ => offset.parse::<FixedOffset>().ok()?.local_minus_utc(),
        };
        let seconds = match clock {
            "24:00" => DAY,
            _ => (NaiveTime::parse_from_str(clock, "%H:%M").ok()? - NaiveTime::MIN).num_seconds(),
        };
        (1000..=9999)
            .contains(&date.year())
            .then(|| (midnight(date) + seconds - i64::from(offset), offset))
    };
    read().ok_or_else(|| error!(Invalid, "'{text}' is not a time such as 2024-01-31T08:00Z"))
}

pub fn parse(text: &str) -> Result<Time> {
    Ok(parse_with_offset(text)?.0)
}

/// The form that [`parse`] reads, `offset` seconds east of UTC.
pub fn print(time: Time, offset: i32) -> String {
    let clock = civil(time + i64::from(offset)).format("%Y-%m-%dT%H:%M");
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
    match offset {
        0 => format!("{clock}Z"),
        _ => format!("{clock}{sign}{:02}{:02}", minutes / 60, minutes % 60),
    }
}

pub fn zone(id: &str) -> Result<Zone> {
    Zone::parse(id).ok_or_else(|| error!(Invalid, "there is no time zone '{id}'"))
}

pub(crate) fn civil(seconds: i64) -> NaiveDateTime {
    DateTime::from_timestamp(seconds.clamp(-FARTHEST, FARTHEST), 0).unwrap_or_default().naive_utc()
}

pub(crate) fn midnight(date: NaiveDate) -> i64 {
    date.and_time(NaiveTime::MIN).and_utc().timestamp()
}

pub(crate) fn offset(time: Time, zone: Zone) -> i64 {
    zone.offset_at(time).into()
}

pub(crate) fn local(time: Time, zone: Zone) -> NaiveDateTime {
    civil(time + offset(time, zone))
}

/// As in Java, a repeated time means the later one, and a skipped time moves forward.
pub(crate) fn from_local(seconds: i64, zone: Zone) -> Time {
    let later = offset(seconds + DAY, zone);
    match offset(seconds - later, zone) == later {
        true => seconds - later,
        false => seconds - offset(seconds - DAY, zone),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let units = [Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];
        let unit = units.into_iter().find(|unit| unit.name() == name);
        unit.ok_or_else(|| {
            error!(Invalid, "'{name}' is not MINUTE, HOUR, DAY, WEEK, MONTH or YEAR")
        })
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    /// Its usual length.
    pub(crate) fn seconds(self) -> i64 {
        match self {
            Self::Minute => MINUTE,
            Self::Hour => HOUR,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 30 * DAY,
            Self::Year => 365 * DAY,
        }
    }

    /// Days and longer units keep the time on the zone's clocks.
    pub(crate) fn add(self, time: Time, count: i64, zone: Zone) -> Time {
        let most = 3 * FARTHEST / self.seconds();
        let count = count.clamp(-most, most);
        let plain = (time + count * self.seconds()).clamp(-FARTHEST, FARTHEST);
        match self {
            _ if count == 0 => time,
            Self::Minute | Self::Hour => plain,
            Self::Day | Self::Week => {
                let adjusted = plain + offset(time, zone) - offset(plain, zone);
                let date = civil(plain + offset(time, zone)).date();
                if local(adjusted, zone).date() == date { adjusted } else { plain }
            }
            Self::Year => Self::Month.add(time, count * 12, zone),
            Self::Month => {
                let (from, months) = (local(time, zone), Months::new(count.unsigned_abs() as u32));
                let moved = if count < 0 { from - months } else { from + months };
                from_local(moved.and_utc().timestamp().clamp(-FARTHEST, FARTHEST), zone)
            }
        }
    }

    /// The midnight that ends the day, week or month `count` after the one of `time`.
    pub(crate) fn end(self, time: Time, count: i64, zone: Zone) -> Time {
        let date = local(time, zone).date();
        let days_in = match self {
            Self::Week => date.weekday().num_days_from_sunday(),
            Self::Month => date.day0(),
            _ => 0,
        };
        let start = midnight(date) - i64::from(days_in) * DAY;
        from_local(self.add(start, count.saturating_add(1), Zone::Fixed(0)), zone)
    }
}
