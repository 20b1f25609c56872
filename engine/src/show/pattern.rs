//! The patterns of SHOW.

use regex::{Regex, RegexBuilder};
use skep_model::{HiveVersion, Result, error};

pub(crate) struct Pattern(Regex);

impl Pattern {
    /// SQL's LIKE.
    pub fn like(text: &str) -> Result<Self> {
        Self::new(text, false, |ch| match ch {
            '%' => Some(".*"),
            '_' => Some("."),
            _ => None,
        })
    }

    /// Hive 4 reads SHOW's patterns as LIKE does, and older versions as names with `*` and `|`.
    /// Both work here, except that `_` is a wildcard only for Hive 4. No pattern matches all.
    pub fn of_names(text: Option<&str>, version: HiveVersion) -> Result<Self> {
        let names: Vec<_> = text.unwrap_or("*").split('|').map(str::trim).collect();
        Self::new(&names.join("|").replace(".*", "*"), true, |ch| match ch {
            '*' | '%' => Some(".*"),
            '|' => Some("|"),
            '.' => Some("."),
            '_' if version >= HiveVersion::V4 => Some("."),
            _ => None,
        })
    }

    fn new(
        text: &str,
        any_case: bool,
        wildcard: impl Fn(char) -> Option<&'static str>,
    ) -> Result<Self> {
        let (mut regex, mut chars) = (String::new(), text.chars());
        while let Some(ch) = chars.next() {
            let literal = if ch == '\\' { chars.next().unwrap_or(ch) } else { ch };
            regex +=
                &wildcard(ch).map_or_else(|| regex::escape(&literal.to_string()), str::to_owned);
        }
        let regex =
            RegexBuilder::new(&format!("(?s)^(?:{regex})$")).case_insensitive(any_case).build();
        regex.map(Self).map_err(|_| error!(Limit, "The pattern is too long"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}
