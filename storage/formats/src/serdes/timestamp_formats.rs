//! `timestamp.formats`: the ways in which a table's text spells timestamps, besides the usual one.

use skep_expr::time::{NANOS_PER_SECOND, in_range};
use skep_expr::{Zone, parse};
use skep_functions::TimestampPattern;
use skep_model::Result;

const NANOS_PER_MILLI: i128 = NANOS_PER_SECOND / 1000;

#[derive(Debug)]
pub(super) enum TimestampFormat {
    Millis,
    Iso8601,
    Pattern(TimestampPattern),
}

impl TimestampFormat {
    /// Commas separate the formats. A comma within one has a backslash before it.
    pub fn list(property: &str) -> Result<Vec<Self>> {
        let named = |name: &str| match name {
            "millis" => Ok(Self::Millis),
            "iso8601" => Ok(Self::Iso8601),
            "rfc1123" => {
                TimestampPattern::new("[EEE, ]d MMM uuuu HH:mm[:ss] [Z][z]").map(Self::Pattern)
            }
            _ => TimestampPattern::new(&name.replace('\0', ",")).map(Self::Pattern),
        };
        let formats: Result<_> = property.replace("\\,", "\0").split(',').map(named).collect();
        formats.map_err(|error| error.context("timestamp.formats"))
    }

    /// An instant, in nanoseconds. `zone` is for text that names none. Hive keeps only the
    /// milliseconds of these.
    pub fn parse(&self, text: &[u8], zone: Zone) -> Option<i128> {
        let nanos = match self {
            Self::Millis => in_range(i128::from(parse::integer::<i64>(text)?) * NANOS_PER_MILLI),
            Self::Iso8601 => parse::timestamp_local_tz(text, zone).filter(|_| text.contains(&b'T')),
            Self::Pattern(pattern) => pattern.parse(str::from_utf8(text).ok()?, zone),
        }?;
        Some(nanos - nanos.rem_euclid(NANOS_PER_MILLI))
    }
}
