//! Checking and reading settings.
//!
//! A key in [`table`] is checked and honoured. Any other is kept, for `${hiveconf:...}` and for the
//! file formats to read, unless it claims to be Hive's or Skep's and is not.

mod table;

use std::sync::LazyLock;
use std::time::Duration;

use skep_expr::Zone;
use skep_model::{HiveVersion, Properties, Quoting, Result, bail, error};

use table::{HIVE_FAMILIES, HIVE_VERSION};
pub(crate) use table::{QUOTING, SETTINGS, Setting, TAG, TIME_ZONE, Values};

/// `TZ`, or else the system's zone.
static MACHINE_ZONE: LazyLock<String> = LazyLock::new(|| {
    let from_environment = std::env::var("TZ").ok().map(|id| id.trim_start_matches(':').to_owned());
    let id = from_environment.or_else(|| iana_time_zone::get_timezone().ok());
    id.filter(|id| Zone::parse(id).is_some()).unwrap_or_else(|| "UTC".into())
});

pub(crate) fn find(key: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.key == key)
}

/// The value that has been set, or else the default.
pub(crate) fn value<'a>(settings: &'a Properties, key: &str) -> Option<&'a str> {
    let default = || find(key).map(|setting| setting.default).filter(|value| !value.is_empty());
    settings.get(key).map(String::as_str).or_else(default)
}

pub(crate) fn flag(settings: &Properties, key: &str) -> bool {
    value(settings, key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(crate) fn count(settings: &Properties, key: &str) -> usize {
    value(settings, key).and_then(|value| value.parse().ok()).unwrap_or(usize::MAX)
}

pub(crate) fn timeout(settings: &Properties) -> Option<Duration> {
    duration(settings.get("hive.query.timeout.seconds")?).filter(|limit| !limit.is_zero())
}

pub(crate) fn version(settings: &Properties) -> HiveVersion {
    match value(settings, HIVE_VERSION) {
        Some("2") => HiveVersion::V2,
        Some("3") => HiveVersion::V3,
        _ => HiveVersion::V4,
    }
}

pub(crate) fn quoting(settings: &Properties) -> Quoting {
    let is_standard = |key| settings.get(key).is_some_and(|v| v.eq_ignore_ascii_case("standard"));
    if is_standard(QUOTING) {
        Quoting::Standard
    } else if is_standard("hive.support.quoted.identifiers") {
        Quoting::HiveQuotedNames
    } else {
        Quoting::Hive
    }
}

pub(crate) fn time_zone(settings: &Properties) -> &str {
    value(settings, TIME_ZONE).filter(|id| !is_local(id)).unwrap_or_else(|| &MACHINE_ZONE)
}

fn is_local(zone: &str) -> bool {
    zone.is_empty() || zone.eq_ignore_ascii_case("local")
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let millis: u64 = match unit.to_ascii_lowercase().as_str() {
        "ms" | "msec" => 1,
        "" | "s" | "sec" | "seconds" => 1000,
        "m" | "min" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return None,
    };
    Some(Duration::from_millis(millis.checked_mul(number.trim().parse().ok()?)?))
}

pub(crate) fn check(key: &str, value: &str) -> Result<()> {
    let Some(setting) = find(key) else { return check_unlisted(key) };
    let is = |word: &&str| word.eq_ignore_ascii_case(value);
    let expected = match setting.values {
        Values::Flag if !["true", "false"].iter().any(is) => "true or false".into(),
        Values::Count if value.parse::<usize>().is_err() => "a whole number".into(),
        Values::Duration if duration(value).is_none() => "a time such as 30s or 5m".into(),
        Values::Zone if !is_local(value) && Zone::parse(value).is_none() => {
            "a time zone such as Europe/Paris or GMT+8".into()
        }
        Values::OneOf(words) if !words.iter().any(is) => format!("one of {}", words.join(", ")),
        Values::Fixed if !is(&setting.default) => {
            let refused = error!(Unsupported, "Setting {key} to '{value}' is not supported");
            return Err(refused.with_hint(setting.description));
        }
        _ => return Ok(()),
    };
    bail!(Invalid, "'{value}' is not a value for {key}, which takes {expected}")
}

fn check_unlisted(key: &str) -> Result<()> {
    const OF_ACCESS: [&str; 7] =
        ["key", "keyid", "token", "endpoint", "region", "provider", "algorithm"];
    if key.starts_with("fs.s3") && OF_ACCESS.iter().any(|end| key.to_lowercase().ends_with(end)) {
        let refused = error!(Unsupported, "Setting {key} is not supported");
        return Err(refused.with_hint("S3's address and keys belong in storage.toml"));
    }
    let mut words = key.split('.');
    let known = match (words.next(), words.next()) {
        (Some(""), None) => false,
        (Some("hive"), Some(family)) => HIVE_FAMILIES.split(' ').any(|known| known == family),
        (Some("skep"), Some(_)) => false,
        _ => true,
    };
    if !known {
        let unknown = error!(Invalid, "Configuration {key} does not exist");
        return Err(unknown.with_hint("SET -v lists the settings that have an effect"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_valid() {
        for setting in SETTINGS.iter().filter(|setting| !setting.default.is_empty()) {
            check(setting.key, setting.default).unwrap();
        }
    }

    #[test]
    fn no_key_is_listed_twice() {
        let keys: std::collections::HashSet<_> = SETTINGS.iter().map(|it| it.key).collect();
        assert_eq!(keys.len(), SETTINGS.len());
    }

    #[test]
    fn every_switch_of_a_version_rule_is_listed() {
        for key in skep_expr::Rules::KEYS {
            assert!(find(key).is_some(), "{key}");
        }
    }

    #[test]
    fn every_setting_is_in_the_manual() {
        let manual = include_str!("../../../docs/settings.md");
        for setting in SETTINGS {
            assert!(manual.contains(&format!("`{}`", setting.key)), "{}", setting.key);
        }
    }

    #[test]
    fn durations_have_units() {
        assert_eq!(duration("90"), Some(Duration::from_secs(90)));
        assert_eq!(duration("2 min"), Some(Duration::from_secs(120)));
        assert_eq!(duration("1x"), None);
        assert_eq!(duration("99999999999999999d"), None);
    }
}
