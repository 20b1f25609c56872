//! When a coordinator's actions are due, and when a dataset has instances.

use std::cell::Cell;

use serde::{Deserialize, Serialize};
use skep_model::{Properties, Result, bail};

use crate::Cron;
use crate::el::{self, Scope, Value, Variables};
use crate::time::{self, HOUR, Time, Unit, Zone};

#[derive(Clone, Debug)]
pub enum Frequency {
    /// With `from_end`, the first time moves to the end of its day, week or month.
    Every {
        count: i64,
        unit: Unit,
        from_end: bool,
    },
    Cron(Box<Cron>),
}

/// Evaluates `coord:days(2)` and its kin to the count, and notes the unit.
struct Periods<'a> {
    properties: &'a Properties,
    unit: Cell<(Unit, bool)>,
}

impl Scope for Periods<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        Variables(self.properties).variable(name)
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        let (unit, from_end, times) = match function {
            "coord:conf" => return Ok(self.variable(&arguments[0].text()).into()),
            "coord:minutes" => (Unit::Minute, false, 1),
            "coord:hours" => (Unit::Minute, false, 60),
            "coord:days" => (Unit::Day, false, 1),
            "coord:months" => (Unit::Month, false, 1),
            "coord:endOfDays" => (Unit::Day, true, 1),
            "coord:endOfWeeks" => (Unit::Week, true, 1),
            "coord:endOfMonths" => (Unit::Month, true, 1),
            _ => bail!(Invalid, "{function} cannot be used here"),
        };
        self.unit.set((unit, from_end));
        Ok(Value::Int(arguments[0].int()?.saturating_mul(times)))
    }
}

/// The text of a setting that may be a period, and its unit.
pub(crate) fn period(text: &str, properties: &Properties) -> Result<(String, Unit, bool)> {
    let scope = Periods { properties, unit: Cell::new((Unit::Minute, false)) };
    let text = el::expand(&el::expand(text, &scope)?, &scope)?;
    let (unit, from_end) = scope.unit.get();
    Ok((text.trim().into(), unit, from_end))
}

impl Frequency {
    pub(crate) fn parse(text: &str, properties: &Properties) -> Result<Self> {
        let (text, unit, from_end) = period(text, properties)?;
        match text.parse::<i32>() {
            Ok(count @ 1..) => Ok(Self::Every { count: count.into(), unit, from_end }),
            _ if text.contains(' ') => Ok(Self::Cron(Cron::of_minutes(&text)?.into())),
            _ => bail!(
                Invalid,
                "the frequency '{text}' is neither a positive number nor cron's five fields"
            ),
        }
    }
}

/// Times at a fixed distance on a zone's calendar. Each is counted from the first, so that a run
/// on the 31st comes back after February.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Series {
    first: Time,
    pub count: i64,
    pub unit: Unit,
    pub zone: Zone,
}

impl Series {
    pub fn new(start: Time, count: i64, unit: Unit, from_end: bool, zone: Zone) -> Self {
        let first = if from_end { unit.end(start, 0, zone) } else { start };
        Self { first, count, unit, zone }
    }

    pub fn at(&self, index: i64) -> Time {
        self.unit.add(self.first, index.saturating_mul(self.count), self.zone)
    }

    /// The index of the last time that is not after `time`. It is negative before the first.
    pub fn floor(&self, time: Time) -> i64 {
        // Months are taken for 30 days, so the guess is never far off.
        let guess = (time - self.first).div_euclid(self.count * self.unit.seconds());
        let margin = guess.abs() / 32 + 2;
        let (mut low, mut high) = (guess - margin, guess + margin);
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if self.at(middle) <= time { &mut low } else { &mut high }) = middle;
        }
        low
    }
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub frequency: Frequency,
    pub start: Time,
    /// Every action is before it.
    pub end: Time,
    /// The zone whose daylight saving is followed.
    pub zone: Zone,
    /// The offset that `start` is written in. Oozie takes times only in its own processing zone,
    /// so this is that zone: cron's fields, datasets' URIs and printed times are in it.
    pub offset: i32,
}

/// One action's place in a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tick {
    /// From 1.
    pub number: u32,
    pub nominal: Time,
}

impl Schedule {
    /// The first tick, or the one after `previous`.
    pub fn after(&self, previous: Option<Tick>) -> Option<Tick> {
        let index = previous.map_or(0, |tick| tick.number);
        let nominal = match &self.frequency {
            &Frequency::Every { count, unit, from_end } => {
                Series::new(self.start, count, unit, from_end, self.zone).at(index.into())
            }
            Frequency::Cron(cron) => {
                self.next_match(cron, previous.map_or(self.start - 1, |tick| tick.nominal))?
            }
        };
        (nominal < self.end).then_some(Tick { number: index.checked_add(1)?, nominal })
    }

    /// A match at one time of the day keeps the local time that it had at `start`.
    fn next_match(&self, cron: &Cron, after: Time) -> Option<Time> {
        let next = |time: &Time| cron.after(*time, Zone::Fixed(self.offset));
        if !cron.has_one_time_of_day() {
            return next(&after);
        }
        let shifted = |t| t + time::offset(self.start, self.zone) - time::offset(t, self.zone);
        std::iter::successors(next(&(after - 3 * HOUR)), next).map(shifted).find(|t| *t > after)
    }
}
