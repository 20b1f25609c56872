//! Reads JSON as Hive 4 does. A cell is the JSON text of one value.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use base64::Engine;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use skep_expr::{parse, print};
use skep_model::{Error, HiveType, Result, bail, error};

use super::{Json, flat};
use crate::arrays::{self, utf8};
use crate::cells::{self, Cell, Collections};
use crate::serdes::text_values::JAVA_BASE64;

const SHOWN_CHARACTERS: u32 = 200;

fn unreadable(json: &[u8], why: impl fmt::Display) -> Error {
    error!(Data, "cannot read the JSON `{}`: {why}", parse::varchar(&utf8(json), SHOWN_CHARACTERS))
}

/// Calls a function with each key and value of an object, or each item of an array.
struct Parts<F>(F);

fn cell(value: &RawValue) -> Cell<'_> {
    Some(value.get().as_bytes()).filter(|json| json.first() != Some(&b'n'))
}

impl<'a, F: FnMut(&'a [u8], Cell<'a>)> Visitor<'a> for Parts<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value of the table's type")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some((key, value)) = entries.next_entry::<&RawValue, _>()? {
            self.0(key.get().as_bytes(), cell(value));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(&[], cell(item));
        }
        Ok(())
    }
}

/// `json` is valid UTF-8. As in Hive, whatever follows its first value is ignored.
pub(super) fn split<'a>(
    json: &'a [u8],
    is_array: bool,
    part: impl FnMut(&'a [u8], Cell<'a>),
) -> Result<()> {
    let text = simdutf8::basic::from_utf8(json).map_err(|cause| unreadable(json, cause))?;
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = match is_array {
        true => parser.deserialize_seq(Parts(part)),
        false => parser.deserialize_map(Parts(part)),
    };
    parsed.map_err(|cause| unreadable(json, cause))
}

struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}

/// What is between the quotes of a string, or any other value as it is written.
#[inline]
fn text(json: &[u8]) -> Cow<'_, [u8]> {
    match json {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => inner.into(),
        // Read as bytes, since a `str` could not hold half of a surrogate pair.
        [b'"', ..] => {
            let unescaped = serde_json::Deserializer::from_slice(json).deserialize_bytes(Unescaped);
            unescaped.map_or(json.into(), Cow::Owned)
        }
        _ => json.into(),
    }
}

/// As [`text`], with numbers and nested values written again as Jackson writes them.
#[inline]
fn string(json: &[u8]) -> Cow<'_, [u8]> {
    let rewritten = match json {
        [b'-' | b'0'..=b'9', ..] if json.iter().any(|byte| b".eE".contains(byte)) => {
            let mut printed = Vec::new();
            print::double(double(json), &mut printed);
            Some(printed)
        }
        [b'{' | b'[', ..] => {
            let value = serde_json::from_slice::<serde_json::Value>(json);
            value.ok().map(|value| value.to_string().into_bytes())
        }
        _ => None,
    };
    rewritten.map_or_else(|| text(json), Cow::Owned)
}

/// Jackson takes true for 1, and text that is no number for 0.
#[inline]
fn double(json: &[u8]) -> f64 {
    parse::double(&text(json)).unwrap_or(if json == b"true" { 1.0 } else { 0.0 })
}

#[inline]
fn integer(json: &[u8]) -> i64 {
    parse::integer(&text(json)).unwrap_or_else(|| double(json) as i64)
}

fn boolean(json: &[u8]) -> bool {
    text(json).trim_ascii() == b"true"
        || str::from_utf8(json).is_ok_and(|it| it.parse::<i64>().is_ok_and(|it| it != 0))
}

/// Finds fields by name, without regard to case.
struct Keys<'a> {
    places: HashMap<String, usize>,
    allows_unknown: bool,
    /// The keys of the last object, which the next most likely has too.
    last: Vec<(&'a [u8], Option<usize>)>,
    entries: Vec<(&'a [u8], Cell<'a>)>,
}

impl<'a> Keys<'a> {
    fn new<'n>(names: impl Iterator<Item = &'n String>, json: &Json) -> Self {
        let places = names.map(|name| name.to_lowercase()).zip(0..).collect();
        Self { places, allows_unknown: json.allows_unknown_keys, last: vec![], entries: vec![] }
    }

    #[cold]
    fn place(&self, key: &[u8]) -> Option<usize> {
        let name = utf8(&text(key)).to_lowercase();
        // Old versions of Hive wrote the names that columns have inside a query.
        let position = || name.strip_prefix("_col")?.parse().ok();
        self.places.get(&name).copied().or_else(position).filter(|&it| it < self.places.len())
    }

    fn split(&mut self, object: &'a [u8], fields: &mut [Cell<'a>]) -> Result<()> {
        if flat::split(object, &mut self.entries).is_none() {
            self.entries.clear();
            split(object, false, |key, value| self.entries.push((key, value)))?;
        }
        let mut unknown = None;
        for (ordinal, &(key, value)) in self.entries.iter().enumerate() {
            if self.last.get(ordinal).is_none_or(|(last, _)| *last != key) {
                self.last.truncate(ordinal);
                self.last.push((key, self.place(key)));
            }
            match self.last[ordinal].1 {
                Some(place) => fields.get_mut(place).into_iter().for_each(|field| *field = value),
                None => unknown = Some(key),
            }
        }
        match unknown.filter(|_| !self.allows_unknown) {
            Some(key) => Err(unreadable(object, format_args!("no field is named {}", utf8(key)))),
            None => Ok(()),
        }
    }
}

impl Json {
    pub(super) fn read_rows(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let lines: Vec<_> = records.iter().map(|record| utf8(record)).collect();
        let lines: Vec<_> = lines.iter().map(|line| line.as_bytes()).collect();
        let columns = &self.settings.columns;
        let mut keys = Keys::new(columns.iter().map(|column| &column.name), self);
        let allows_empty_lines = self.settings.property_is_true("text.null.empty.line");
        let split = |line, row: &mut _| match <[u8]>::is_empty(line) {
            true if allows_empty_lines => Ok(()),
            true => Err(error!(Data, "a line is empty, and so is no JSON object")
                .with_hint("set the table property text.null.empty.line to true")),
            false => keys.split(line, row),
        };
        cells::rows(&lines, columns, wanted, split, |cells, ty| self.column(cells, ty))
    }

    fn column(&self, cells: &[Cell], ty: &HiveType) -> Result<ArrayRef> {
        let parse = |cells: &[Cell], ty: &HiveType| self.column(cells, ty);
        match ty {
            HiveType::Array(element) => Collections::split(cells, |json, items| {
                split(json, true, |_, item| items.push(item))
            })?
            .into_list(|items| parse(items, element)),
            HiveType::Map(key, value) => Collections::split(cells, |json, entries| {
                split(json, false, |key, value| entries.push((Some(key), value)))
            })?
            .into_map(
                arrays::Repeated::Last,
                |keys| parse(keys, key),
                |values| parse(values, value),
            ),
            HiveType::Struct(fields) => {
                let mut keys = Keys::new(fields.iter().map(|(name, _)| name), self);
                cells::structs(cells, ty, |json, row| keys.split(json, row), parse)
            }
            HiveType::Union(_) => bail!(Unsupported, "JsonSerDe cannot read values of type {ty}"),
            _ => self.leaf(cells, ty),
        }
    }

    fn leaf(&self, cells: &[Cell], ty: &HiveType) -> Result<ArrayRef> {
        macro_rules! numbers {
            ($arrow:ty, $parse:expr) => {
                arrays::primitives::<$arrow>(ty, cells.iter().map(|it| Some($parse((*it)?) as _)))
            };
        }
        let misfit = |json: &[u8]| unreadable(json, format_args!("it is not of type {ty}"));
        if !(self.stringifies && *ty == HiveType::String)
            && let Some(json) = cells.iter().flatten().find(|it| matches!(it, [b'{' | b'[', ..]))
        {
            return Err(misfit(json));
        }
        Ok(match ty {
            HiveType::Boolean => arrays::booleans(cells.iter().map(|cell| cell.map(boolean))),
            HiveType::TinyInt => numbers!(Int8Type, integer),
            HiveType::SmallInt => numbers!(Int16Type, integer),
            HiveType::Int => numbers!(Int32Type, integer),
            HiveType::BigInt => numbers!(Int64Type, integer),
            HiveType::Float => numbers!(Float32Type, double),
            HiveType::Double => numbers!(Float64Type, double),
            HiveType::Binary if self.is_base64 => {
                let decode = |json| JAVA_BASE64.decode(text(json)).map_err(|_| misfit(json));
                let values = cells.iter().map(|cell| cell.map(decode).transpose());
                arrays::binaries(values.collect::<Result<Vec<_>>>()?.into_iter())?
            }
            HiveType::Binary => arrays::binaries(cells.iter().map(|cell| cell.map(text)))?,
            _ if ty.is_text() => arrays::strings(ty, cells.iter().map(|cell| cell.map(string))),
            _ => {
                let texts: Vec<_> = cells.iter().map(|cell| cell.map(text)).collect();
                let array =
                    self.text.parse(&Vec::from_iter(texts.iter().map(Option::as_deref)), ty)?;
                let lost = |(row, cell): (usize, &Cell<'_>)| {
                    cell.filter(|_| array.is_null(row)).map(misfit)
                };
                // A bad decimal is NULL in Hive, but a bad date fails the query.
                match cells.iter().enumerate().filter(|_| !ty.is_numeric()).find_map(lost) {
                    Some(error) => return Err(error),
                    None => array,
                }
            }
        })
    }
}
