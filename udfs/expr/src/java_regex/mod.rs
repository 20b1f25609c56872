//! Java's regular expressions, run by the `regex` crate where it can and by backtracking otherwise.

mod translate;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skep_model::{Error, Result, error};
use translate::{LINE_ENDS, translate};

/// The backtracking steps allowed for one search.
const STEP_LIMIT: usize = 10_000_000;
/// The patterns that a thread keeps compiled.
const CACHE_SIZE: usize = 128;

/// The byte range of each group of a match, from group 0.
pub type Groups = Vec<Option<Range<usize>>>;

/// A `java.util.regex.Pattern`. Matching fails only if backtracking passes its limit.
#[derive(Debug)]
pub struct JavaRegex {
    pattern: String,
    whole: bool,
    /// Reads `$` as the very end, which spares most patterns from backtracking.
    plain: Engine,
    /// Present if the pattern has a `$`; for text that ends in a line break, where it also matches.
    exact: Option<OnceLock<Result<Engine>>>,
}

#[derive(Debug)]
enum Engine {
    Linear(regex::Regex, Mutex<regex::CaptureLocations>),
    Backtracking(fancy_regex::Regex),
}

impl Engine {
    /// Also tells whether the pattern has a `$`.
    fn compile(pattern: &str, whole: bool, exact: bool) -> Result<(Self, bool)> {
        let invalid =
            |cause: &str| error!(Invalid, "invalid regular expression '{pattern}': {cause}");
        let translated = translate(pattern, exact).map_err(|cause| invalid(&cause))?;
        let text = if whole { format!(r"\A(?:{})\z", translated.text) } else { translated.text };
        let engine = if translated.backtracks {
            let mut builder = fancy_regex::RegexBuilder::new(&text);
            let built = builder.backtrack_limit(STEP_LIMIT).build();
            Self::Backtracking(built.map_err(|cause| invalid(&cause.to_string()))?)
        } else {
            // The last line of the crate's message is the cause; the others quote the translation.
            let regex = regex::Regex::new(&text).map_err(|cause| {
                invalid(
                    cause.to_string().lines().last().unwrap_or("").trim_start_matches("error: "),
                )
            })?;
            let locations = Mutex::new(regex.capture_locations());
            Self::Linear(regex, locations)
        };
        Ok((engine, translated.has_end_anchor))
    }
}

impl JavaRegex {
    /// Cached by thread, so a kernel may call this for each batch or row.
    pub fn new(pattern: &str) -> Result<Arc<Self>> {
        Self::cached(pattern, false)
    }

    /// A pattern that must match all of the text, as `Matcher.matches` asks.
    pub fn whole(pattern: &str) -> Result<Arc<Self>> {
        Self::cached(pattern, true)
    }

    fn cached(pattern: &str, whole: bool) -> Result<Arc<Self>> {
        thread_local! {
            static CACHES: RefCell<[HashMap<String, Arc<JavaRegex>>; 2]> = RefCell::default();
        }
        CACHES.with_borrow_mut(|caches| {
            let cache = &mut caches[usize::from(whole)];
            if let Some(regex) = cache.get(pattern) {
                return Ok(regex.clone());
            }
            let (plain, has_end_anchor) = Engine::compile(pattern, whole, false)?;
            let exact = has_end_anchor.then(OnceLock::new);
            let regex = Arc::new(Self { pattern: pattern.into(), whole, plain, exact });
            if cache.len() == CACHE_SIZE {
                cache.clear();
            }
            cache.insert(pattern.into(), regex.clone());
            Ok(regex)
        })
    }

    fn engine(&self, text: &str) -> Result<&Engine> {
        match &self.exact {
            Some(exact) if text.ends_with(LINE_ENDS) => exact
                .get_or_init(|| Ok(Engine::compile(&self.pattern, self.whole, true)?.0))
                .as_ref()
                .map_err(Error::clone),
            _ => Ok(&self.plain),
        }
    }

    fn stopped(&self, cause: fancy_regex::Error) -> Error {
        error!(Limit, "regular expression '{}' was stopped: {cause}", self.pattern)
    }

    /// Not counting group 0.
    pub fn group_count(&self) -> usize {
        match &self.plain {
            Engine::Linear(regex, _) => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    pub fn group_index(&self, name: &str) -> Option<usize> {
        match &self.plain {
            Engine::Linear(regex, _) => regex.capture_names().position(|found| found == Some(name)),
            Engine::Backtracking(regex) => {
                regex.capture_names().position(|found| found == Some(name))
            }
        }
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine(text)? {
            Engine::Linear(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|e| self.stopped(e)),
        }
    }

    /// The first match that starts at or after byte `start`.
    pub fn find_at(&self, text: &str, start: usize) -> Result<Option<Range<usize>>> {
        Ok(match self.engine(text)? {
            Engine::Linear(regex, _) => regex.find_at(text, start).map(|found| found.range()),
            Engine::Backtracking(regex) => {
                let found = regex.find_from_pos(text, start).map_err(|e| self.stopped(e))?;
                found.map(|found| found.range())
            }
        })
    }

    /// As [`Self::find_at`], filling `groups`, which can be used again.
    pub fn captures_at(&self, text: &str, start: usize, groups: &mut Groups) -> Result<bool> {
        groups.clear();
        match self.engine(text)? {
            Engine::Linear(regex, shared) => {
                let (mut shared, mut own) = (shared.try_lock(), None);
                let locations =
                    shared.as_deref_mut().unwrap_or_else(|| own.insert(regex.capture_locations()));
                if regex.captures_read_at(locations, text, start).is_some() {
                    let spans = (0..locations.len()).map(|group| locations.get(group));
                    groups.extend(spans.map(|span| span.map(|(start, end)| start..end)));
                }
            }
            Engine::Backtracking(regex) => {
                let found = regex.captures_from_pos(text, start).map_err(|e| self.stopped(e))?;
                if let Some(found) = found {
                    groups.extend(found.iter().map(|group| group.map(|group| group.range())));
                }
            }
        }
        Ok(!groups.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use skep_model::ErrorKind;

    use super::*;

    fn find<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
        JavaRegex::new(pattern).unwrap().find_at(text, 0).unwrap().map(|range| &text[range])
    }

    #[test]
    fn matches_as_java_does() {
        for (pattern, text, expected) in [
            (r"\d+", "٣4", Some("4")),
            (r"[\w-.]+", "é a-b.c", Some("a-b.c")),
            (r"[^\s]+", "a\u{a0}b c", Some("a\u{a0}b")),
            (r"(?<=a)b(?!c)", "abc ab", Some("b")),
            (r"a*+a", "aaa", None),
            (r"a{1,2}+a", "aaa", Some("aaa")),
            (r"(a)\1", "aba aa", Some("aa")),
            (r"(?<x>a)\k<x>", "aba aa", Some("aa")),
            (r"\Q.*\E+", "a.**", Some(".**")),
            (r"\<a\>", "<a>", Some("<a>")),
            (r"[[:alpha:]]+", "xal:", Some("al:")),
            (r"[a-z&&[^b]]+", "acb", Some("ac")),
            (r"[]~~]+", "]~", Some("]~")),
            (r"\p{Alpha}+\P{Alpha}", "éab1", Some("ab1")),
            (r"\p{IsHan}\p{L}", "中é", Some("中é")),
            (r"[\u4e00-\u9fa5]+", "a中文b", Some("中文")),
            (r"\uD83D\uDE00\0101\cJ", "😀A\n", Some("😀A\n")),
            (r"a.b", "a\rb", None),
            (r"(?s:a.)b.", "a\rb\n", None),
            (r"b$", "ab\n", Some("b")),
            (r"b$", "ab\n\n", None),
            (r"(?m)^b$", "a\r\nb\r\nc", Some("b")),
            (r"(?i)aé", "AÉ Aé", Some("Aé")),
            (r"(?iu)aé", "AÉ", Some("AÉ")),
            ("(?x) a b # c\n c", "abc", Some("abc")),
            (r"a]}", "a]}", Some("a]}")),
        ] {
            assert_eq!(find(pattern, text), expected, "{pattern}");
        }
    }

    #[test]
    fn whole_patterns_try_every_alternative() {
        let mut groups = Groups::new();
        assert!(JavaRegex::whole("(a)|(ab)").unwrap().captures_at("ab", 0, &mut groups).unwrap());
        assert_eq!(groups, [Some(0..2), None, Some(0..2)]);
    }

    #[test]
    fn refuses_what_java_refuses() {
        for pattern in ["(", "a)", "[a", "*a", "{", r"\y", "a\\", r"\p{Nonsense}", "(?z)", r"\u12"]
        {
            assert_eq!(JavaRegex::new(pattern).unwrap_err().kind, ErrorKind::Invalid, "{pattern}");
        }
    }

    #[test]
    fn stops_a_search_that_blows_up() {
        let regex = JavaRegex::new(r"^(a|aa|(?=a)a)+\1[bc]$").unwrap();
        let text = "a".repeat(60) + "b!b";
        assert_eq!(regex.is_match(&text).unwrap_err().kind, ErrorKind::Limit);
    }
}
