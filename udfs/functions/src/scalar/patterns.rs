//! Functions of Java's regular expressions.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;
use skep_expr::{Groups, JavaRegex, Typed, Udf, udf};
use skep_model::{HiveType, QueryContext, Result, bail, error};

use super::bind::Param::{AsText, Int, Text};
use super::bind::{call, convert, with_defaults};
use super::conditional::coalesce;
use super::constructors::make_maps;
use super::kernel::{Lists, Pieces, Prepared, booleans, check_elements, int, pieces, texts};
use super::scalar;
use super::text::append;
use crate::Function;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "rlike(text, regex)",
        "Whether a Java regular expression matches anywhere in text. Also `text RLIKE regex`.",
        2..=2,
        |args, ctx| call(RLIKE, args, &[Text], HiveType::Boolean, ctx),
    )
    .also(&["regexp"]),
    scalar(
        "regexp_extract(text, regex[, group])",
        "A group of the first match: group 1 by default, 0 for all of it. Empty if nothing matches.",
        2..=3,
        |args, ctx| {
            let args = with_defaults(args, 3, [Typed::int(1)]);
            call(EXTRACT, args, &[AsText, AsText, Int], HiveType::String, ctx)
        },
    ),
    scalar(
        "regexp_replace(text, regex, replacement)",
        "Replaces every match. In the replacement, `$1` and `${name}` stand for groups.",
        3..=3,
        |args, ctx| call(REPLACE, args, &[AsText], HiveType::String, ctx),
    ),
    scalar(
        "split(text, regex)",
        "The parts of text between matches, empty ones included.",
        2..=2,
        |args, ctx| call(SPLIT, args, &[AsText], HiveType::array(HiveType::String), ctx),
    ),
    scalar(
        "str_to_map(text[, between_entries[, after_key]])",
        "A map from text such as `a:1,b:2`. The two delimiters are regular expressions.",
        1..=3,
        str_to_map,
    ),
];

/// Most patterns in real queries are one delimiter, which needs no regex engine.
enum Pattern {
    Plain(Box<Finder<'static>>),
    Regex(Arc<JavaRegex>),
}

impl Pattern {
    fn new(pattern: &str) -> Result<Self> {
        Ok(match plain_text(pattern) {
            Some(text) => Self::Plain(Box::new(Finder::new(&text).into_owned())),
            None => Self::Regex(JavaRegex::new(pattern)?),
        })
    }

    fn group_count(&self) -> usize {
        match self {
            Self::Plain(_) => 0,
            Self::Regex(regex) => regex.group_count(),
        }
    }

    /// The first match at or after `from`. Fills `groups`, if it is given.
    #[inline]
    fn find(
        &self,
        text: &str,
        from: usize,
        groups: Option<&mut Groups>,
    ) -> Result<Option<Range<usize>>> {
        match (self, groups) {
            (Self::Plain(finder), _) => {
                let start = finder.find(&text.as_bytes()[from..]).map(|start| from + start);
                Ok(start.map(|start| start..start + finder.needle().len()))
            }
            (Self::Regex(regex), None) => regex.find_at(text, from),
            (Self::Regex(regex), Some(groups)) => {
                Ok(if regex.captures_at(text, from, groups)? { groups[0].clone() } else { None })
            }
        }
    }

    /// Calls `part` with each part of `text` between matches, as `String.split` finds them.
    fn split<'a>(
        &self,
        text: &'a str,
        most_parts: usize,
        mut part: impl FnMut(&'a str) -> Result<()>,
    ) -> Result<()> {
        let (mut from, mut part_start, mut parts) = (0, 0, 1);
        while parts < most_parts
            && from <= text.len()
            && let Some(found) = self.find(text, from, None)?
        {
            from = resume_after(&found, text);
            if found.end > 0 {
                part(&text[part_start..found.start])?;
                (part_start, parts) = (found.end, parts + 1);
            }
        }
        part(&text[part_start..])
    }
}

/// Where the search goes on. After an empty match at the end, that is past the text.
#[inline]
fn resume_after(found: &Range<usize>, text: &str) -> usize {
    let next_character = || text[found.end..].chars().next().map_or(1, char::len_utf8);
    found.end + if found.is_empty() { next_character() } else { 0 }
}

/// The one text that a pattern matches, if it has no operators.
fn plain_text(pattern: &str) -> Option<String> {
    let mut text = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => match characters.next()? {
                't' => '\t',
                'n' => '\n',
                escaped if escaped.is_ascii_punctuation() => escaped,
                _ => return None,
            },
            '.' | '$' | '|' | '(' | ')' | '[' | '{' | '^' | '?' | '*' | '+' => return None,
            plain => plain,
        });
    }
    (!text.is_empty()).then_some(text)
}

const RLIKE: Udf = udf!("rlike", |args| {
    let (text, source) = (args.text(0), args.text(1));
    let mut pattern = Prepared::new(source, Pattern::new);
    booleans(args, |row| {
        Ok(Some(match pattern.get(row)? {
            Pattern::Plain(finder) => finder.find(text.value(row).as_bytes()).is_some(),
            Pattern::Regex(_) if source.value(row).is_empty() => false,
            Pattern::Regex(regex) => regex.is_match(text.value(row))?,
        }))
    })
})
.costly();

const EXTRACT: Udf = udf!("regexp_extract", |args| {
    let (source, group) = (args.text(1), int(args, 2));
    let mut pattern = Prepared::new(source, Pattern::new);
    let mut groups = Groups::new();
    pieces(args, |row, text| {
        let (pattern, group) = (pattern.get(row)?, group.value(row));
        let Some(found) = pattern.find(text, 0, (group != 0).then_some(&mut groups))? else {
            return Ok(Some(""));
        };
        match usize::try_from(group) {
            Ok(0) => Ok(Some(&text[found])),
            Ok(group) if group <= pattern.group_count() => {
                Ok(groups[group].clone().map(|range| &text[range]))
            }
            _ => bail!(Data, "regexp_extract: '{}' has no group {group}", source.value(row)),
        }
    })
})
.costly();

/// A part of a replacement. A group's number is kept as digits, since Java takes as many of them
/// as name a group of the pattern.
enum Part<'a> {
    Text(&'a str),
    Numbered(&'a str),
    Named(&'a str),
    /// Java fails only when there is a match to replace.
    Malformed(&'static str),
}

fn replacement_parts(mut rest: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let malformed = |why| (Part::Malformed(why), "");
        let (part, after) = if let Some(escaped) = rest.strip_prefix('\\') {
            match escaped.split_at(escaped.ceil_char_boundary(1)) {
                ("", _) => malformed("ends in a backslash"),
                (character, after) => (Part::Text(character), after),
            }
        } else if let Some((name, after)) = rest.strip_prefix("${").and_then(|r| r.split_once('}'))
        {
            (Part::Named(name), after)
        } else if let Some(group) = rest.strip_prefix('$') {
            match group.split_at(group.bytes().take_while(u8::is_ascii_digit).count()) {
                ("", _) => malformed("has a $ that names no group; write \\\\$ for a dollar sign"),
                (digits, after) => (Part::Numbered(digits), after),
            }
        } else {
            let (text, after) = rest.split_at(rest.find(['\\', '$']).unwrap_or(rest.len()));
            (Part::Text(text), after)
        };
        parts.push(part);
        rest = after;
    }
    parts
}

impl<'a> Part<'a> {
    /// The group that this part stands for, if any, and the text after it.
    #[inline]
    fn resolve(&self, pattern: &Pattern) -> Result<(Option<usize>, &'a str)> {
        let missing = |group| error!(Data, "regexp_replace: the pattern has no group {group}");
        match (self, pattern) {
            (Self::Text(text), _) => Ok((None, text)),
            (Self::Numbered(digits), _) => (1..=digits.len().min(9))
                .map_while(|end| {
                    let group = digits[..end].parse().ok()?;
                    (group <= pattern.group_count()).then(|| (Some(group), &digits[end..]))
                })
                .last()
                .ok_or_else(|| missing(&digits[..1])),
            (Self::Named(name), Pattern::Regex(regex)) => {
                Ok((Some(regex.group_index(name).ok_or_else(|| missing(name))?), ""))
            }
            (Self::Named(name), Pattern::Plain(_)) => Err(missing(name)),
            (Self::Malformed(why), _) => bail!(Data, "regexp_replace: the replacement {why}"),
        }
    }
}

#[inline]
fn replace(
    text: &str,
    pattern: &Pattern,
    parts: &[Part],
    groups: &mut Groups,
    out: &mut String,
) -> Result<()> {
    let needs_groups = parts.iter().any(|part| !matches!(part, Part::Text(_)));
    let (mut from, mut copied) = (0, 0);
    while from <= text.len()
        && let Some(found) = pattern.find(text, from, needs_groups.then_some(&mut *groups))?
    {
        out.push_str(&text[copied..found.start]);
        for part in parts.iter() {
            let (group, after) = part.resolve(pattern)?;
            let range = |group: usize| {
                if group == 0 { Some(found.clone()) } else { groups[group].clone() }
            };
            if let Some(range) = group.and_then(range) {
                out.push_str(&text[range]);
            }
            append(after, out)?;
        }
        (from, copied) = (resume_after(&found, text), found.end);
    }
    out.push_str(&text[copied..]);
    Ok(())
}

/// Java's `String.replaceAll`.
pub fn replace_all(text: &str, regex: &str, replacement: &str) -> Result<String> {
    let (parts, mut out) = (replacement_parts(replacement), String::new());
    replace(text, &Pattern::new(regex)?, &parts, &mut Groups::new(), &mut out)?;
    Ok(out)
}

const REPLACE: Udf = udf!("regexp_replace", |args| {
    let text = args.text(0);
    let mut pattern = Prepared::new(args.text(1), Pattern::new);
    let mut replacement = Prepared::new(args.text(2), |text| Ok(replacement_parts(text)));
    let mut groups = Groups::new();
    texts(args, |row, out| {
        let (text, pattern, parts) = (text.value(row), pattern.get(row)?, replacement.get(row)?);
        replace(text, pattern, parts, &mut groups, out)?;
        Ok(true)
    })
})
.costly();

const SPLIT: Udf = udf!("split", |args| {
    let text = args.text(0);
    let mut pattern = Prepared::new(args.text(1), Pattern::new);
    let mut parts = Pieces::new(text, args.rows() * 4);
    let lists = Lists::collect(args.rows(), args.nulls(), |row| {
        pattern.get(row)?.split(text.value(row), usize::MAX, |part| {
            parts.push(row, Some(part));
            check_elements(parts.len())
        })?;
        Ok(parts.len())
    })?;
    lists.of(parts.finish())
});

fn str_to_map(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let defaults = [Typed::string(","), Typed::string(":")];
    let mut args = convert(with_defaults(args, 3, defaults.clone()), &[Text], ctx)?;
    for (delimiter, default) in args[1..].iter_mut().zip(defaults) {
        *delimiter = coalesce(vec![delimiter.clone(), default], ctx)?;
    }
    Ok(STR_TO_MAP.call(args, HiveType::map(HiveType::String, HiveType::String)))
}

const STR_TO_MAP: Udf = udf!("str_to_map", |args| {
    let text = args.text(0);
    let mut between = Prepared::new(args.text(1), Pattern::new);
    let mut after_key = Prepared::new(args.text(2), Pattern::new);
    let (mut keys, mut values) = (Pieces::new(text, args.rows()), Pieces::new(text, args.rows()));
    let mut entries = Vec::new();
    let lists = Lists::collect(args.rows(), None, |row| {
        let Some(text) = text.get(row) else { return Ok(keys.len()) };
        entries.clear();
        between.get(row)?.split(text, usize::MAX, |entry| {
            entries.push(entry);
            check_elements(keys.len() + entries.len())
        })?;
        while !text.is_empty() && entries.pop_if(|entry| entry.is_empty()).is_some() {}
        for entry in &entries {
            let (mut key, mut value) = (None, None);
            after_key.get(row)?.split(entry, 2, |part| {
                *if key.is_none() { &mut key } else { &mut value } = Some(part);
                Ok(())
            })?;
            keys.push(row, key);
            values.push(row, value);
        }
        Ok(keys.len())
    })?;
    make_maps(lists, keys.finish(), values.finish())
});
