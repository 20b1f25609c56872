//! Functions of text, arrays and JSON.

use skep_model::{Result, bail};

use super::{Call, Function, function};
use crate::plan::to_text;
use crate::run::Run;
use crate::types::*;
use crate::value::Value;

pub(super) static ALL: &[Function] = &[
    function("lower", &[TEXT], TEXT, |c| Ok(c.text(0).to_lowercase().into())),
    function("upper", &[TEXT], TEXT, |c| Ok(c.text(0).to_uppercase().into())),
    function("length char_length character_length", &[TEXT], INT4, |c| {
        Ok(c.text(0).chars().count().into())
    }),
    function("btrim", &[TEXT, TEXT], TEXT, |c| Ok(c.text(0).trim_matches(trimmed(c)).into()))
        .optional(1),
    function("ltrim", &[TEXT, TEXT], TEXT, |c| Ok(c.text(0).trim_start_matches(trimmed(c)).into()))
        .optional(1),
    function("rtrim", &[TEXT, TEXT], TEXT, |c| Ok(c.text(0).trim_end_matches(trimmed(c)).into()))
        .optional(1),
    function("strpos", &[TEXT, TEXT], INT4, |c| {
        Ok(c.text(0).find(c.text(1)).map_or(0, |at| c.text(0)[..at].chars().count() + 1).into())
    }),
    function("starts_with", &[TEXT, TEXT], BOOL, |c| Ok(c.text(0).starts_with(c.text(1)).into())),
    function("substr", &[TEXT, INT4, INT4], TEXT, |c| {
        let length = if c.values.len() > 2 { c.int(2) } else { u32::MAX.into() };
        Ok(characters(c.text(0), c.int(1)..c.int(1) + length))
    })
    .optional(1),
    function("left", &[TEXT, INT4], TEXT, |c| {
        let from_end = if c.int(1) < 0 { c.text(0).chars().count() as i64 } else { 0 };
        Ok(characters(c.text(0), 1..from_end + c.int(1) + 1))
    }),
    function("right", &[TEXT, INT4], TEXT, |c| {
        let from_end = if c.int(1) < 0 { 0 } else { c.text(0).chars().count() as i64 };
        Ok(characters(c.text(0), from_end - c.int(1) + 1..i64::MAX))
    }),
    function("substring", &[TEXT, TEXT], TEXT, |c| {
        let found = c.run.regex(c.text(1))?.captures(c.text(0));
        Ok(found
            .and_then(|groups| Some(groups.get(usize::from(groups.len() > 1))?.as_str()))
            .into())
    }),
    function("replace", &[TEXT, TEXT, TEXT], TEXT, |c| {
        if c.text(1).is_empty() {
            return Ok(c.get(0).clone());
        }
        c.run.spend(c.text(0).matches(c.text(1)).count().saturating_mul(c.text(2).len()))?;
        Ok(c.text(0).replace(c.text(1), c.text(2)).into())
    }),
    function("regexp_replace", &[TEXT, TEXT, TEXT, TEXT], TEXT, regexp_replace).optional(1),
    function("split_part", &[TEXT, TEXT, INT4], TEXT, |c| {
        let parts = split(c.text(0), c.text(1));
        let index = if c.int(2) < 0 { parts.len() as i64 + c.int(2) } else { c.int(2) - 1 };
        Ok(usize::try_from(index)
            .ok()
            .and_then(|index| parts.get(index).copied())
            .unwrap_or("")
            .into())
    }),
    function("concat", &[ANY], TEXT, |c| Ok(texts(c, 0)?.concat().into()))
        .variadic()
        .taking_nulls(),
    function("concat_ws", &[TEXT, ANY], TEXT, |c| {
        let texts = texts(c, 1)?;
        if c.get(0).is_null() { Ok(Value::Null) } else { join(c.run, texts, c.text(0)) }
    })
    .variadic()
    .taking_nulls(),
    function("format", &[TEXT, ANY], TEXT, format).optional(1).variadic().taking_nulls(),
    function("abs", &[INT8], INT8, |c| Ok(c.int(0).checked_abs().into())),
    function("string_to_array", &[TEXT, TEXT], TEXTS, |c| {
        Ok(split(c.text(0), c.text(1)).into_iter().filter(|_| !c.text(0).is_empty()).collect())
    }),
    function("array_to_string", &[ANYARRAY, TEXT, TEXT], TEXT, |c| {
        let (element, mut texts) = (c.types[0].element().unwrap_or(TEXT), Vec::new());
        for item in c.list(0) {
            texts.extend(match item {
                Value::Null => c.values.get(2).map(|null| null.text().into()),
                _ => Some(to_text(c.run, item, element)?),
            });
        }
        join(c.run, texts, c.text(1))
    })
    .optional(1),
    function("cardinality", &[ANYARRAY], INT4, |c| Ok(c.list(0).len().into())),
    function("array_length", &[ANYARRAY, INT4], INT4, |c| {
        Ok(subscripts(c).last().map(|_| c.list(0).len()).into())
    }),
    function("array_lower", &[ANYARRAY, INT4], INT4, |c| Ok(subscripts(c).next().into())),
    function("array_upper", &[ANYARRAY, INT4], INT4, |c| Ok(subscripts(c).last().into())),
    function("array_position", &[ANYARRAY, ANYELEMENT], INT4, |c| {
        let index = c.list(0).iter().position(|item| item == c.get(1));
        Ok(index.map(|index| index as i64 + c.types[0].lower_bound()).into())
    })
    .taking_nulls(),
    function("array_append", &[ANYARRAY, ANYELEMENT], ANYARRAY, |c| {
        Ok(c.list(0).iter().chain([c.get(1)]).cloned().collect())
    })
    .taking_nulls(),
    function("array_remove", &[ANYARRAY, ANYELEMENT], ANYARRAY, |c| {
        let kept = c.list(0).iter().filter(|item| *item != c.get(1)).cloned();
        Ok((!c.get(0).is_null()).then(|| kept.collect::<Value>()).into())
    })
    .taking_nulls(),
    function("unnest", &[ANYARRAY], ANYELEMENT, |c| Ok(c.get(0).clone())).returning_set(&[]),
    function("generate_subscripts", &[ANYARRAY, INT4], INT4, |c| Ok(subscripts(c).collect()))
        .returning_set(&[]),
    function("generate_series", &[INT4, INT4, INT4], INT4, |c| {
        let (first, step) = (c.int(0), if c.values.len() > 2 { c.int(2) } else { 1 });
        if step == 0 {
            bail!(Data, "step size cannot equal zero");
        }
        let count = ((c.int(1) - first) * step.signum()).div_euclid(step.abs()) + 1;
        c.run.spend(count.max(0) as usize * size_of::<Value>())?;
        Ok((0..count).map(|index| first + index * step).collect())
    })
    .optional(1)
    .returning_set(&[]),
    function("_pg_expandarray", &[ANYARRAY], RECORD, |c| {
        if c.types[0].element().is_none_or(|element| element.category() != "N" || element.is_real())
        {
            bail!(Unsupported, "_pg_expandarray takes only arrays of integers");
        }
        Ok((1..)
            .zip(c.list(0))
            .map(|(n, x)| Value::from_iter([x.clone(), Value::Int(n)]))
            .collect())
    })
    .returning_set(&[("x", INT4), ("n", INT4)]),
    function("to_json", &[ANY], JSON, |c| Ok(to_json(c.run, c.get(0), c.types[0])?.into())),
    function("json_build_object", &[ANY], JSON, |c| {
        let mut members = Vec::new();
        for key in (0..c.values.len()).step_by(2) {
            let Some(ty) = c.types.get(key + 1) else {
                bail!(Invalid, "json_build_object takes pairs")
            };
            let name = serde_json::Value::from(to_text(c.run, c.get(key), c.types[key])?);
            members.push(format!("{name} : {}", to_json(c.run, c.get(key + 1), *ty)?));
        }
        Ok(format!("{{{}}}", members.join(", ")).into())
    })
    .optional(1)
    .variadic()
    .taking_nulls(),
];

fn trimmed<'c>(call: &Call<'c, '_>) -> impl Fn(char) -> bool + use<'c> {
    let set = call.values.get(1).map_or(" ", Value::text);
    move |character| set.contains(character)
}

/// Positions count from 1.
fn characters(text: &str, positions: std::ops::Range<i64>) -> Value {
    let kept = (1..).zip(text.chars()).filter(|(at, _)| positions.contains(at));
    kept.map(|(_, character)| character).collect::<String>().into()
}

fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    if separator.is_empty() { vec![text] } else { text.split(separator).collect() }
}

fn join(run: &mut Run, texts: Vec<String>, separator: &str) -> Result<Value> {
    run.spend(texts.len().saturating_mul(separator.len()))?;
    Ok(texts.join(separator).into())
}

/// The arguments from `first` on that are not NULL.
fn texts(call: &mut Call, first: usize) -> Result<Vec<String>> {
    let arguments = call.values.iter().zip(call.types).skip(first).filter(|it| !it.0.is_null());
    let text = |(value, ty): (&Value, &Type)| {
        call.run.spend(value.size())?;
        to_text(call.run, value, *ty)
    };
    arguments.map(text).collect()
}

/// Those of the first argument, in the dimension that the second names.
fn subscripts(call: &Call) -> std::ops::Range<i64> {
    let first = call.types[0].lower_bound();
    first..first + if call.int(1) == 1 { call.list(0).len() as i64 } else { 0 }
}

fn regexp_replace(call: &mut Call) -> Result<Value> {
    let (text, replacement, flags) = (call.text(0), call.text(2), call.text(3));
    if !flags.chars().all(|flag| "gi".contains(flag)) {
        bail!(Unsupported, "regexp_replace takes only the flags g and i");
    }
    let regex = call.run.regex(&format!(
        "{}{}",
        if flags.contains('i') { "(?i)" } else { "" },
        call.text(1)
    ))?;
    let (mut result, mut end) = (String::new(), 0);
    for groups in regex.captures_iter(text).take(if flags.contains('g') { usize::MAX } else { 1 }) {
        result += &text[end..groups.get_match().start()];
        end = groups.get_match().end();
        let mut chars = replacement.chars().peekable();
        while let Some(next) = chars.next() {
            let before = result.len();
            match chars.next_if(|it| next == '\\' && matches!(it, '1'..='9' | '&' | '\\')) {
                Some('\\') | None => result.push(next),
                Some(group) => {
                    result += groups
                        .get(group.to_digit(10).unwrap_or(0) as usize)
                        .map_or("", |it| it.as_str())
                }
            }
            call.run.spend(result.len() - before)?;
        }
    }
    Ok((result + &text[end..]).into())
}

pub(super) fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\'', "''").replace('\\', r"\\"))
}

fn format(call: &mut Call) -> Result<Value> {
    let (mut result, mut chars, mut used) = (String::new(), call.text(0).chars(), 0);
    while let Some(next) = chars.next() {
        let Some(kind) = (next == '%').then(|| chars.next()).flatten().filter(|kind| *kind != '%')
        else {
            result.push(next);
            continue;
        };
        used += 1;
        let Some(ty) = call.types.get(used) else { bail!(Data, "too few arguments for format()") };
        let text =
            Some(call.get(used)).filter(|it| !it.is_null()).map(|it| to_text(call.run, it, *ty));
        result += &match (kind, text.transpose()?) {
            ('s', text) => text.unwrap_or_default(),
            ('I', Some(name)) => crate::names::quote_ident(&name),
            ('L', text) => text.map_or("NULL".into(), |text| quote_literal(&text)),
            _ => bail!(Unsupported, "format() takes %s, %L, and %I of a value that is not NULL"),
        };
        call.run.spend(call.get(used).size())?;
    }
    Ok((!call.get(0).is_null()).then_some(result).into())
}

pub fn to_json(run: &mut Run, value: &Value, ty: Type) -> Result<String> {
    Ok(match value {
        Value::Null => "null".into(),
        Value::Bool(truth) => truth.to_string(),
        Value::List(items) => {
            let items =
                items.iter().map(|item| to_json(run, item, ty.element().unwrap_or(UNKNOWN)));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(","))
        }
        _ if ty == JSON || ty.is_real() || matches!(ty, INT2 | INT4 | INT8) => value.to_text(ty),
        _ => serde_json::Value::from(to_text(run, value, ty)?).to_string(),
    })
}
