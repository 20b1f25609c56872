//! Quartz's cron expressions, which both Oozie and Hive use. Sunday is day 1.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate};
use skep_model::{Result, bail, error};

use crate::time::{self, HOUR, MINUTE, Time, Zone};

const MONTHS: &str = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC";
const WEEKDAYS: &str = "SUN MON TUE WED THU FRI SAT";
/// The longest wait for any day that comes at all, such as a fifth Monday in February.
const LONGEST_GAP_YEARS: i32 = 41;

type Set = BTreeSet<u32>;

#[derive(Clone, Debug)]
pub struct Cron {
    pub text: String,
    seconds: Set,
    minutes: Set,
    hours: Set,
    /// Any one of them is enough; none means every day.
    days: Vec<Days>,
    months: Set,
    years: Option<Set>,
}

#[derive(Clone, Debug)]
enum Days {
    OfMonth(Set),
    /// `L-3`, `15W` or `LW`.
    One {
        number: u32,
        from_end: bool,
        weekday: bool,
    },
    OfWeek(Set),
    /// `6#3`
    Nth(u32, u32),
    /// `6L`
    Last(u32),
}

impl Cron {
    /// Oozie's form: minute, hour, day of the month, month, day of the week.
    pub fn of_minutes(text: &str) -> Result<Self> {
        Self::parse(text, "0", 5..=5)
    }

    /// Quartz's own form: seconds come first, and a year may come last.
    pub fn of_seconds(text: &str) -> Result<Self> {
        Self::parse(text, "", 6..=7)
    }

    fn parse(text: &str, first: &str, wanted: std::ops::RangeInclusive<usize>) -> Result<Self> {
        let read = || {
            if !wanted.contains(&text.split_whitespace().count()) {
                bail!(Invalid, "it needs {} fields", wanted.start());
            }
            let whole = format!("{first} {}", text.to_uppercase());
            let fields: Vec<_> = whole.split_whitespace().collect();
            let cron = Self {
                text: text.into(),
                seconds: set(fields[0], 0, 59, "")?,
                minutes: set(fields[1], 0, 59, "")?,
                hours: set(fields[2], 0, 23, "")?,
                days: of_month(fields[3])?.into_iter().chain(of_week(fields[5])?).collect(),
                months: set(fields[4], 1, 12, MONTHS)?,
                years: fields
                    .get(6)
                    .filter(|f| **f != "*")
                    .map(|f| set(f, 1970, 2199, ""))
                    .transpose()?,
            };
            match cron.after(-1, Zone::Fixed(0)) {
                Some(_) => Ok(cron),
                None => Err(error!(Invalid, "no date matches it")),
            }
        };
        read().map_err(|e| e.context(format!("cron expression '{text}'")))
    }

    pub(crate) fn has_one_time_of_day(&self) -> bool {
        self.hours.len() == 1 && self.minutes.len() == 1
    }

    /// The first match after `time`. A time that the zone's clocks repeat comes once.
    pub fn after(&self, time: Time, zone: Zone) -> Option<Time> {
        let today = time::local(time, zone).date();
        let last_year = self.years.as_ref().and_then(Set::last).map(|year| *year as i32);
        let last_year = last_year.unwrap_or(today.year() + LONGEST_GAP_YEARS);
        let dates = today.iter_days().take_while(|date| date.year() <= last_year);
        dates.filter(|date| self.has(*date)).find_map(|date| {
            let instant = |seconds| time::from_local(time::midnight(date) + seconds, zone);
            let each =
                |set: &Set, unit: i64| set.iter().map(|n| i64::from(*n) * unit).collect::<Vec<_>>();
            let hours =
                each(&self.hours, HOUR).into_iter().filter(|hour| instant(*hour) + 2 * HOUR > time);
            let minutes = hours
                .flat_map(|hour| each(&self.minutes, MINUTE).into_iter().map(move |m| hour + m));
            let minutes = minutes.map(instant).filter(|minute| minute + MINUTE > time);
            minutes
                .flat_map(|minute| self.seconds.iter().map(move |s| minute + i64::from(*s)))
                .find(|t| *t > time)
        })
    }

    fn has(&self, date: NaiveDate) -> bool {
        self.months.contains(&date.month())
            && self.years.as_ref().is_none_or(|years| years.contains(&(date.year() as u32)))
            && (self.days.is_empty() || self.days.iter().any(|days| days.has(date)))
    }
}

impl Days {
    fn has(&self, date: NaiveDate) -> bool {
        let (day, last) = (date.day(), u32::from(date.num_days_in_month()));
        let weekday = date.weekday().number_from_sunday();
        match *self {
            Self::OfMonth(ref days) => days.contains(&day),
            Self::OfWeek(ref days) => days.contains(&weekday),
            Self::Nth(wanted, nth) => weekday == wanted && day.div_ceil(7) == nth,
            Self::Last(wanted) => weekday == wanted && day + 7 > last,
            Self::One { number, from_end, weekday: nearest_weekday } => {
                let named = if from_end { last.saturating_sub(number) } else { number };
                let Some(target) = date.with_day(named) else { return false };
                day == match target.weekday().number_from_sunday() {
                    7 if nearest_weekday => {
                        if named == 1 {
                            3
                        } else {
                            named - 1
                        }
                    }
                    1 if nearest_weekday => {
                        if named == last {
                            named - 2
                        } else {
                            named + 1
                        }
                    }
                    _ => named,
                }
            }
        }
    }
}

fn of_month(field: &str) -> Result<Option<Days>> {
    let (day, weekday) = field.strip_suffix('W').map_or((field, false), |day| (day, true));
    Ok(Some(match day.strip_prefix("L-").or((day == "L").then_some("0")) {
        _ if field == "*" || field == "?" => return Ok(None),
        Some(back) => Days::One { number: number(back, 0, 30, "")?, from_end: true, weekday },
        None if weekday => Days::One { number: number(day, 1, 31, "")?, from_end: false, weekday },
        None => Days::OfMonth(set(field, 1, 31, "")?),
    }))
}

fn of_week(field: &str) -> Result<Option<Days>> {
    let day = |text| number(text, 1, 7, WEEKDAYS);
    Ok(Some(match (field.split_once('#'), field.strip_suffix('L')) {
        _ if field == "*" || field == "?" => return Ok(None),
        (Some((weekday, nth)), _) => Days::Nth(day(weekday)?, number(nth, 1, 5, "")?),
        (_, Some("")) => Days::OfWeek([7].into()),
        (_, Some(weekday)) => Days::Last(day(weekday)?),
        _ => Days::OfWeek(set(field, 1, 7, WEEKDAYS)?),
    }))
}

fn number(text: &str, least: u32, most: u32, names: &str) -> Result<u32> {
    let named = names.split_whitespace().zip(1..).find(|(name, _)| *name == text);
    (named.map(|(_, number)| number).or_else(|| text.parse().ok()))
        .filter(|number| (least..=most).contains(number))
        .ok_or_else(|| error!(Invalid, "'{text}' is not a number from {least} to {most}"))
}

/// Reads `1,5-10/2,20/5`. A range may wrap around, as `FRI-MON` does.
fn set(field: &str, least: u32, most: u32, names: &str) -> Result<Set> {
    let (mut set, size) = (Set::new(), most - least + 1);
    let value = |text| number(text, least, most, names);
    for item in field.split(',') {
        let (range, step) =
            item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (value(from)?, value(to)?),
            None if range == "*" || (range.is_empty() && step.is_some()) => (least, most),
            None if step.is_some() => (value(range)?, most),
            None => (value(range)?, value(range)?),
        };
        let step = step.map_or(Ok(1), |step| number(step, 1, size, ""))?;
        let steps = (0..=(to + size - from) % size).step_by(step as usize);
        set.extend(steps.map(|ahead| least + (from - least + ahead) % size));
    }
    Ok(set)
}
