//! `name=a;status=RUNNING;status=KILLED`

use std::collections::BTreeMap;

use skep_model::{Result, bail, error};
use skep_oozie::time::{self, DAY, HOUR, MINUTE};

use crate::clock::Millis;
use crate::job::{Job, Promise, Run, Status};

/// Any one condition on a name is enough, and every name must have one that holds.
pub struct Filter(BTreeMap<String, Vec<(&'static str, String)>>);

impl Filter {
    pub fn parse(text: &str, names: &str) -> Result<Self> {
        let mut conditions = BTreeMap::<_, Vec<_>>::new();
        for item in text.split(';').filter(|item| !item.trim().is_empty()) {
            let mut operators = ["!=", ">=", "<=", "=", ">", "<"].into_iter();
            let split = operators.find_map(|operator| Some((operator, item.split_once(operator)?)));
            let (operator, (name, value)) =
                split.ok_or_else(|| error!(Invalid, "the filter '{item}' is not NAME=VALUE"))?;
            let (name, mut value) = (name.trim().to_lowercase(), value.trim().to_owned());
            if !names.split(' ').any(|known| known == name) {
                bail!(Unsupported, "the filter {name} is not supported: use one of {names}");
            }
            if name == "status" {
                value.make_ascii_uppercase();
                let known = serde_json::from_value::<Status>(value.as_str().into()).is_ok();
                if !known && !OTHER_STATUSES.split(' ').any(|other| other == value) {
                    bail!(Invalid, "{value} is not a status");
                }
            }
            conditions.entry(name).or_default().push((operator, value));
        }
        Ok(Self(conditions))
    }

    /// `test` is given a name and a value, or for an inequality, its operator and a value.
    fn holds(&self, test: impl Fn(&str, &str) -> Result<bool>) -> Result<bool> {
        for (name, conditions) in &self.0 {
            let mut any = None;
            for (operator, value) in conditions {
                match *operator {
                    "=" => any = Some(any == Some(true) || test(name, value)?),
                    "!=" if test(name, value)? => return Ok(false),
                    "!=" => {}
                    _ if name != "nominaltime" => bail!(Invalid, "the filter {name} takes = or !="),
                    _ if !test(operator, value)? => return Ok(false),
                    _ => {}
                }
            }
            if any == Some(false) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn keep<T>(
        &self,
        items: Vec<T>,
        test: impl Fn(&T, &str, &str) -> Result<bool>,
    ) -> Result<Vec<T>> {
        let kept = |item| {
            self.holds(|name, value| test(&item, name, value)).map(|holds| holds.then_some(item))
        };
        items.into_iter().map(kept).filter_map(Result::transpose).collect()
    }
}

/// Oozie's, which no job here ever has.
const OTHER_STATUSES: &str =
    "SUBMITTED PREMATER PREPPAUSED PREPSUSPENDED PAUSEDWITHERROR SUSPENDEDWITHERROR";

pub const OF_JOBS: &str = "name user id status text frequency unit startcreatedtime endcreatedtime";
pub const OF_RUNS: &str = "status nominaltime";
pub const OF_PROMISES: &str =
    "id parent_id app_name user_name sla_status event_status nominal_start nominal_end";

pub fn job_has(job: &Job, name: &str, value: &str, now: Millis) -> Result<bool> {
    // `-2d`, `-3h` and `-30m` count back from now.
    let time = || {
        let mut units = [("d", DAY), ("h", HOUR), ("m", MINUTE)].into_iter();
        let ago = units.find_map(|(unit, seconds)| {
            Some(i64::from(value.strip_suffix(unit)?.parse::<i32>().ok()?) * seconds)
        });
        ago.map_or_else(|| time::parse(value).map(|time| time * 1000), |ago| Ok(now + ago * 1000))
    };
    let timetable = job.timetable.as_ref();
    Ok(match name {
        "name" => job.name == value,
        "user" => job.user == value,
        "id" => job.id == value,
        "status" => job.state.status.to_string() == value,
        "text" => job.name.contains(value) || job.user.contains(value) || job.id == value,
        "frequency" => timetable.is_some_and(|timetable| timetable.frequency == value),
        "unit" => timetable.is_some_and(|timetable| {
            timetable.unit.eq_ignore_ascii_case(value.trim_end_matches('s'))
        }),
        "startcreatedtime" => job.state.created >= time()?,
        _ => job.state.created <= time()?,
    })
}

pub fn run_has(run: &Run, name: &str, value: &str) -> Result<bool> {
    let order = || time::parse(value).map(|time| run.tick.nominal.cmp(&time));
    Ok(match name {
        "status" => run.state.status.to_string() == value,
        "<" => order()?.is_lt(),
        "<=" => order()?.is_le(),
        ">" => order()?.is_gt(),
        ">=" => order()?.is_ge(),
        _ => order()?.is_eq(),
    })
}

pub fn promise_has(promise: &Promise, name: &str, value: &str, now: Millis) -> Result<bool> {
    let mut listed = value.split(',');
    Ok(match name {
        "id" => promise.id == value,
        "parent_id" => promise.parent.as_deref() == Some(value),
        "app_name" => promise.name == value,
        "user_name" => promise.user == value,
        "sla_status" => listed.any(|status| status == promise.verdict(now)),
        "event_status" => listed.any(|event| promise.misses(now).contains(&event)),
        "nominal_start" => promise.sla.nominal >= time::parse(value)?,
        _ => promise.sla.nominal <= time::parse(value)?,
    })
}
