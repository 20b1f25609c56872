//! The names of all functions, and the constants and functions that every file has.

use skep_model::{Result, bail};

use super::{Value, check_length};
use crate::properties;

/// The names of the functions of no argument, then of one, two and three.
type Names = [&'static str; 4];

const BASIC: Names = [
    "timestamp",
    "trim urlEncode toJsonStr toPropertiesStr toConfigurationStr",
    "firstNotNull concat",
    "replaceAll appendAll",
];

const WORKFLOW: Names = [
    "wf:id wf:name wf:appPath wf:user wf:group wf:lastErrorNode wf:run",
    "wf:conf wf:transition wf:errorCode wf:errorMessage wf:actionData wf:actionExternalId \
     wf:actionTrackerUri wf:actionExternalStatus fs:exists fs:isDir fs:dirSize fs:fileSize \
     fs:blockSize hcat:exists hadoop:counters",
    "",
    "",
];

const COORDINATOR: Names = [
    "coord:nominalTime coord:actualTime coord:user coord:name coord:actionId coord:tzOffset",
    "coord:minutes coord:hours coord:days coord:months coord:endOfDays coord:endOfWeeks \
     coord:endOfMonths coord:current coord:latest coord:absolute coord:hoursInDay coord:daysInMonth \
     coord:conf coord:dataIn coord:dataOut coord:databaseIn coord:databaseOut coord:tableIn \
     coord:tableOut coord:dataOutPartitions",
    "coord:offset coord:future coord:formatTime coord:epochTime coord:dateTzOffset \
     coord:dataInPartitionFilter coord:dataInPartitionMin coord:dataInPartitionMax \
     coord:dataInPartitions coord:dataOutPartitionValue",
    "coord:dateOffset",
];

/// The functions of a kind of file.
#[derive(Clone, Copy)]
pub(crate) enum Library {
    Workflow,
    Coordinator,
    All,
}

impl Library {
    pub(super) fn check(self, function: &str, given: usize) -> Result<()> {
        let groups: &[Names] = match self {
            Self::Workflow => &[BASIC, WORKFLOW],
            Self::Coordinator => &[BASIC, COORDINATOR],
            Self::All => &[BASIC, WORKFLOW, COORDINATOR],
        };
        let has = |names: &&str| names.split(' ').any(|name| name == function);
        match groups.iter().find_map(|names| names.iter().position(has)) {
            Some(wanted) if wanted == given => Ok(()),
            Some(wanted) => bail!(Invalid, "{function} takes {wanted} arguments, not {given}"),
            None => bail!(UnknownFunction, "the function {function} is not supported here"),
        }
    }
}

pub(super) fn constant(name: &str) -> Option<Value> {
    if let Some(power) = ["KB", "MB", "GB", "TB", "PB"].iter().position(|unit| *unit == name) {
        return Some(Value::Int(1024 << (10 * power)));
    }
    Some(match name {
        "MINUTES" => Value::Int(1),
        "HOURS" => Value::Int(60),
        "DAYS" => Value::Int(1440),
        "RECORDS" => "org.apache.hadoop.mapred.Task$Counter".into(),
        "MAP_IN" => "MAP_INPUT_RECORDS".into(),
        "MAP_OUT" => "MAP_OUTPUT_RECORDS".into(),
        "REDUCE_IN" => "REDUCE_INPUT_RECORDS".into(),
        "REDUCE_OUT" => "REDUCE_OUTPUT_RECORDS".into(),
        "GROUPS" => "REDUCE_INPUT_GROUPS".into(),
        _ => return None,
    })
}

/// `None` for a function that needs a scope.
pub(super) fn basic(function: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let text = match (function, arguments) {
        ("firstNotNull", [Value::Null, value] | [value, _]) => return Ok(Some(value.clone())),
        ("concat", [a, b]) => a.text() + &b.text(),
        ("trim", [text]) => text.text().trim_matches(|ch| ch <= ' ').into(),
        ("urlEncode", [text]) => {
            url::form_urlencoded::byte_serialize(text.text().as_bytes()).collect()
        }
        ("replaceAll", [text, regex, replacement]) => {
            skep_functions::replace_all(&text.text(), &regex.text(), &replacement.text())?
        }
        ("appendAll", [text, suffix, delimiter]) => {
            let (text, suffix, delimiter) = (text.text(), suffix.text(), delimiter.text());
            let items: Vec<_> = text.trim_end_matches(&delimiter).split(&delimiter).collect();
            check_length(items.len().saturating_mul(suffix.len()))?;
            items.join(&(suffix.clone() + &delimiter)) + &suffix
        }
        ("toJsonStr", [map]) => serde_json::json!(map.properties()?).to_string(),
        ("toPropertiesStr", [map]) => properties::print(&map.properties()?),
        ("toConfigurationStr", [map]) => properties::to_xml(&map.properties()?),
        _ => return Ok(None),
    };
    check_length(text.len())?;
    Ok(Some(text.into()))
}
