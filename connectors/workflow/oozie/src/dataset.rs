//! Datasets, and the instances of them that an action reads or writes.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use chrono::Datelike;
use skep_model::{Properties, Result, bail, error};

use crate::coordinator::{Moment, expand_twice};
use crate::el::{self, Scope, Value, Variables};
use crate::schedule::{Frequency, Series, period};
use crate::time::{self, DAY, HOUR, MINUTE, Time, Unit};
use crate::xml::Element;
use crate::{Checked, PartitionUri};

/// In one event's range, and in one search by `coord:latest` or `coord:future`.
pub(crate) const MAX_INSTANCES: i64 = 100_000;

#[derive(Debug)]
pub(crate) struct Dataset {
    series: Series,
    template: Element,
    done_flag: String,
}

/// Which instances an expression names. Indexes count from the initial instance.
#[derive(Clone, Debug)]
pub(crate) enum Instances {
    /// Newest first.
    Fixed(RangeInclusive<i64>),
    /// Of those that are there, counted from 0 back from the action's creation.
    Latest(RangeInclusive<i64>),
    /// Likewise, counted forward from the nominal time, looking at most this far.
    Future(RangeInclusive<i64>, i64),
    /// A time that is written out, and need not be one of the dataset's.
    At(Time),
}

impl Dataset {
    pub fn read(element: &Element, properties: &Properties) -> Checked<Self> {
        let read = || {
            let setting = |text| period(text, properties).map(|(text, ..)| text);
            let Frequency::Every { count, unit, from_end } =
                Frequency::parse(element.get("frequency"), properties)?
            else {
                bail!(Invalid, "a dataset cannot have a cron frequency")
            };
            let initial = time::parse(&setting(element.get("initial-instance"))?)?;
            let zone = time::zone(&setting(element.get("timezone"))?)?;
            let done_flag = element.child("done-flag").map_or("_SUCCESS", |flag| &flag.text);
            Ok((Series::new(initial, count, unit, from_end, zone), setting(done_flag)?))
        };
        let (series, done_flag) = read().map_err(|e| element.place.fault(e))?;
        Ok(Self { series, template: element.required("uri-template")?.clone(), done_flag })
    }

    pub fn time(&self, index: i64) -> Time {
        self.series.at(index)
    }

    pub fn index(&self, time: Time) -> i64 {
        self.series.floor(time)
    }

    pub fn uri(&self, time: Time, moment: &Moment) -> Checked<String> {
        let scope = UriScope { moment, time: time + i64::from(moment.offset()) };
        expand_twice(&self.template.text, &scope).map_err(|e| self.template.place.fault(e))
    }

    /// What must exist for an instance to be ready.
    pub fn signal(&self, uri: &str) -> String {
        match self.done_flag.is_empty() || PartitionUri::is_one(uri) {
            true => uri.into(),
            false => format!("{}/{}", uri.trim_end_matches('/'), self.done_flag),
        }
    }

    /// What a `<data-in>` or `<data-out>` names.
    pub fn instances(&self, event: &Element, moment: &Moment) -> Checked<Vec<Instances>> {
        let one = |element: &Element, is_start| {
            self.named(&element.text, is_start, moment).map_err(|e| element.place.fault(e))
        };
        if event.child("instance").is_some() {
            return event.all("instance").map(|instance| one(instance, false)).collect();
        }
        let bound = |name, is_start| {
            Ok(match one(event.required(name)?, is_start)? {
                Instances::At(time) => self.rounded(time, is_start),
                other => other,
            })
        };
        let (range, first, last) =
            match (bound("start-instance", true)?, bound("end-instance", false)?) {
                (Instances::Fixed(a), Instances::Fixed(b)) => {
                    (Instances::Fixed(*a.start()..=*b.end()), *a.start(), *b.end())
                }
                (Instances::Latest(a), Instances::Latest(b)) => {
                    (Instances::Latest(*b.start()..=*a.end()), *b.start(), *a.end())
                }
                (Instances::Future(a, _), Instances::Future(b, limit)) => {
                    (Instances::Future(*a.start()..=*b.end(), limit), *a.start(), *b.end())
                }
                _ => {
                    return Err(event.place.invalid(
                        "a range cannot mix coord:latest or coord:future with other functions",
                    ));
                }
            };
        match last - first {
            ..0 => Err(event.place.invalid("start-instance is after end-instance")),
            MAX_INSTANCES.. => Err(event
                .place
                .fault(error!(Limit, "the range has over {MAX_INSTANCES} instances"))),
            _ => Ok(vec![range]),
        }
    }

    /// The start of a range moves forward to an instance, and any other time moves back.
    fn rounded(&self, time: Time, is_start: bool) -> Instances {
        let index = if is_start { self.index(time - 1) + 1 } else { self.index(time) };
        Instances::Fixed(index..=index)
    }

    fn named(&self, text: &str, is_start: bool, moment: &Moment) -> Result<Instances> {
        let scope = InstanceScope { dataset: self, moment, is_start, named: RefCell::default() };
        let text = expand_twice(text, &scope)?;
        match scope.named.into_inner() {
            Some((value, instances)) if value == text => Ok(instances),
            _ => time::parse(&text).map(Instances::At),
        }
    }
}

struct UriScope<'a> {
    moment: &'a Moment<'a>,
    /// On the clocks of the processing zone.
    time: i64,
}

impl Scope for UriScope<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        let pattern = match name {
            "YEAR" => "%Y",
            "MONTH" => "%m",
            "DAY" => "%d",
            "HOUR" => "%H",
            "MINUTE" => "%M",
            _ => return Variables(self.moment.properties).variable(name),
        };
        Some(time::civil(self.time).format(pattern).to_string().into())
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        self.moment.call(function, arguments)
    }
}

struct InstanceScope<'a> {
    dataset: &'a Dataset,
    moment: &'a Moment<'a>,
    is_start: bool,
    /// The last call that named an instance, and the text that stood for it.
    named: RefCell<Option<(String, Instances)>>,
}

impl el::Scope for InstanceScope<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        self.moment.variable(name)
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        let Self { dataset, moment, is_start, .. } = *self;
        let Series { count, unit, zone, .. } = dataset.series;
        let nominal = moment.occurrence.nominal;
        let int =
            |at: usize| arguments[at].int().map(|n| n.clamp(i32::MIN.into(), i32::MAX.into()));
        let date = || int(0).map(|n| time::local(unit.add(nominal, count * n, zone), zone).date());
        let end =
            |unit: Unit| int(0).map(|n| dataset.rounded(unit.end(nominal, n, zone), is_start));
        let instances = match function {
            "coord:tzOffset" => {
                let difference = time::offset(nominal, zone) - time::offset(nominal, moment.zone());
                return Ok(Value::Int(difference / MINUTE));
            }
            "coord:daysInMonth" => return Ok(Value::Int(date()?.num_days_in_month().into())),
            "coord:hoursInDay" => {
                let start = time::midnight(date()?);
                let length = time::from_local(start + DAY, zone) - time::from_local(start, zone);
                return Ok(Value::Int((length + HOUR / 2) / HOUR));
            }
            // An action that is earlier than the dataset has no instances of it.
            "coord:current" | "coord:offset" if dataset.index(nominal) < 0 => {
                Instances::Fixed(-1..=-1)
            }
            "coord:current" => {
                let index = dataset.index(nominal) + int(0)?;
                Instances::Fixed(index..=index)
            }
            "coord:offset" => {
                let current = dataset.time(dataset.index(nominal));
                dataset.rounded(
                    Unit::named(&arguments[1].text())?.add(current, int(0)?, zone),
                    is_start,
                )
            }
            "coord:absolute" => Instances::At(time::parse(&arguments[0].text())?),
            "coord:endOfDays" => end(Unit::Day)?,
            "coord:endOfWeeks" => end(Unit::Week)?,
            "coord:endOfMonths" => end(Unit::Month)?,
            "coord:latest" => match -int(0)? {
                back @ 0.. => Instances::Latest(back..=back),
                _ => bail!(Invalid, "coord:latest takes 0 or a negative number"),
            },
            "coord:future" => match (int(0)?, int(1)?) {
                (ahead @ 0.., limit @ 1..MAX_INSTANCES) => Instances::Future(ahead..=ahead, limit),
                _ => bail!(
                    Invalid,
                    "coord:future takes 0 or more, and a limit from 1 to {MAX_INSTANCES}"
                ),
            },
            _ => return moment.call(function, arguments),
        };
        let text = match &instances {
            Instances::Fixed(range) => time::print(dataset.time(*range.start()), moment.offset()),
            Instances::At(time) => time::print(*time, moment.offset()),
            _ => function.into(),
        };
        self.named.replace(Some((text.clone(), instances)));
        Ok(text.into())
    }
}
