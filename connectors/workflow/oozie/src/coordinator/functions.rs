//! The `coord:` functions that are about an action, not about one dataset.

use skep_model::{Properties, Result, bail, error};

use super::{Coordinator, Occurrence, Uris};
use crate::el::{self, Scope, Value, Variables};
use crate::time::{self, Unit, Zone};
use crate::{PartitionUri, USER_NAME};

/// Oozie evaluates a coordinator at submission and again for each action. So a property's value
/// may be an expression, and `${"$"}{MONTH + 0}` is one.
pub(crate) fn expand_twice(text: &str, scope: &dyn Scope) -> Result<String> {
    let once = el::expand(text, scope)?;
    Ok(el::expand(&once, scope).unwrap_or(once))
}

pub(crate) struct Moment<'a> {
    pub(super) coordinator: &'a Coordinator,
    pub properties: &'a Properties,
    pub occurrence: &'a Occurrence,
    /// Inputs and outputs, once they are known.
    pub(super) data: Option<[&'a Uris; 2]>,
}

impl Moment<'_> {
    pub fn offset(&self) -> i32 {
        self.coordinator.schedule.offset
    }

    pub fn zone(&self) -> Zone {
        self.coordinator.schedule.zone
    }

    fn about_event(&self, function: &str, event: &str, argument: &str) -> Result<String> {
        let Some(data) = self.data else { bail!(Invalid, "coord:{function} cannot be used here") };
        let is_output = function.contains("Out");
        let kind = if is_output { "data-out" } else { "data-in" };
        let uris = data[usize::from(is_output)].get(event);
        let uris = uris.ok_or_else(|| error!(Invalid, "there is no <{kind}> named {event}"))?;
        if matches!(function, "dataIn" | "dataOut") {
            return Ok(uris.join(","));
        }
        let all = uris.iter().map(|uri| PartitionUri::parse(uri)).collect::<Result<Vec<_>>>()?;
        let Some(first) = all.first() else { return Ok(String::new()) };
        let values = || all.iter().map(|uri| uri.value(argument)).collect::<Result<Vec<_>>>();
        Ok(match function {
            "databaseIn" | "databaseOut" => first.database.clone(),
            "tableIn" | "tableOut" => first.table.clone(),
            "dataOutPartitions" => format!("'{}'", first.joined(|k, v| format!("{k}={v}"), ",")),
            "dataOutPartitionValue" => first.value(argument)?.into(),
            "dataInPartitionMin" => values()?.into_iter().min().unwrap_or_default().into(),
            "dataInPartitionMax" => values()?.into_iter().max().unwrap_or_default().into(),
            "dataInPartitions" if argument == "hive-export" && all.len() == 1 => {
                first.joined(|k, v| format!("{k}='{v}'"), ",")
            }
            "dataInPartitions" => {
                bail!(Invalid, "coord:{function} takes one partition and 'hive-export'")
            }
            _ => {
                let equals = if argument.eq_ignore_ascii_case("pig") { "==" } else { "=" };
                let filter =
                    |uri: &PartitionUri| uri.joined(|k, v| format!("{k}{equals}'{v}'"), " AND ");
                format!("({})", all.iter().map(filter).collect::<Vec<_>>().join(") OR ("))
            }
        })
    }
}

impl Scope for Moment<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        Variables(self.properties).variable(name)
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        let text = |at: usize| arguments.get(at).map(Value::text).unwrap_or_default();
        let (time, print) = (|| time::parse(&text(0)), |time| time::print(time, self.offset()));
        let processing_zone = Zone::Fixed(self.offset());
        Ok(Value::Text(match function.strip_prefix("coord:").unwrap_or(function) {
            "conf" => return Ok(self.variable(&text(0)).into()),
            "user" => return Ok(self.variable(USER_NAME).into()),
            "name" => self.coordinator.name.clone(),
            "actionId" => self.occurrence.id.clone(),
            "nominalTime" => print(self.occurrence.nominal),
            "actualTime" | "timestamp" => print(self.occurrence.actual),
            "dateOffset" => {
                print(Unit::named(&text(2))?.add(time()?, arguments[1].int()?, processing_zone))
            }
            "dateTzOffset" => {
                let shift = time::offset(time()?, time::zone(&text(1))?) - i64::from(self.offset());
                print(time()? + shift)
            }
            "formatTime" => {
                let zone = if self.offset() == 0 { Zone::default() } else { processing_zone };
                skep_functions::simple_date_format(&text(1), time()?, zone)?
            }
            "epochTime" => (time()? * if arguments[1].boolean()? { 1000 } else { 1 }).to_string(),
            name if name.starts_with("data") || name.starts_with("table") => {
                self.about_event(name, &text(0), &text(1))?
            }
            _ => bail!(Invalid, "{function} cannot be used here"),
        }))
    }
}
