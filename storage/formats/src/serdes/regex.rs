//! Hive's two `RegexSerDe`s: each group of a pattern is a column. A line that does not match is a
//! row of NULLs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use skep_expr::{Groups, JavaRegex};
use skep_model::{Column, HiveType, Result, bail, error};

use super::text_values::TextValues;
use super::{EndOfRecord, Serde};
use crate::arrays::{self, utf8};
use crate::cells::{self, Cell};
use crate::settings::Settings;
use crate::values::{Value, Values};

const PATTERN: &str = "input.regex";
const TEMPLATE: &str = "output.format.string";

#[derive(Debug)]
pub(super) struct Regex {
    settings: Settings,
    text: TextValues,
    pattern: Option<Arc<JavaRegex>>,
    /// The contrib one has only strings, allows any number of groups, and can write.
    is_contrib: bool,
}

impl Regex {
    pub fn built_in(settings: &Settings) -> Result<Self> {
        let regex = Self::new(settings, false, |ty| !ty.is_nested())?;
        regex.pattern()?;
        Ok(regex)
    }

    pub fn contrib(settings: &Settings) -> Result<Self> {
        Self::new(settings, true, |ty| *ty == HiveType::String)
    }

    fn new(settings: &Settings, is_contrib: bool, allows: fn(&HiveType) -> bool) -> Result<Self> {
        if let Some(Column { name, ty, .. }) = settings.columns.iter().find(|it| !allows(&it.ty)) {
            bail!(Invalid, "this RegexSerDe cannot read column {name} of type {ty}");
        }
        let flags =
            if settings.property_is_true("input.regex.case.insensitive") { "si" } else { "s" };
        let compile = |pattern| JavaRegex::whole(&format!("(?{flags}){pattern}"));
        let pattern = settings.property(PATTERN).map(compile).transpose()?;
        Ok(Self {
            settings: settings.clone(),
            text: TextValues::without_needing_time(settings)?,
            pattern,
            is_contrib,
        })
    }

    fn pattern(&self) -> Result<&JavaRegex> {
        let missing = || error!(Invalid, "RegexSerDe needs the SerDe property {PATTERN}");
        self.pattern.as_deref().ok_or_else(missing)
    }

    /// Hive uses Java's `valueOf` here, and not the rules of its other text.
    fn column(&self, cells: &[Cell], ty: &HiveType) -> Result<ArrayRef> {
        match ty {
            HiveType::Boolean => {
                let is_true = |text: &[u8]| text.eq_ignore_ascii_case(b"true");
                Ok(arrays::booleans(cells.iter().map(|cell| cell.map(is_true))))
            }
            _ if ty.is_integer() => {
                let whole = cells.iter().map(|cell| cell.filter(|text| !text.contains(&b'.')));
                self.text.parse(&whole.collect::<Vec<_>>(), ty)
            }
            _ => self.text.parse(cells, ty),
        }
    }
}

impl Serde for Regex {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let (pattern, columns) = (self.pattern()?, &self.settings.columns);
        if !self.is_contrib && pattern.group_count() != columns.len() {
            let (groups, columns) = (pattern.group_count(), columns.len());
            bail!(Invalid, "{PATTERN} has {groups} groups, but the table has {columns} columns");
        }
        // Offsets into a line hold only once it is valid UTF-8.
        let lines: Vec<_> = records.iter().map(|record| utf8(record)).collect();
        let lines: Vec<_> = lines.iter().map(|line| line.as_bytes()).collect();
        let mut groups = Groups::new();
        let split = |line, row: &mut _| {
            pattern.captures_at(&utf8(line), 0, &mut groups)?;
            fill(row, line, &groups, columns);
            Ok(())
        };
        cells::rows(&lines, columns, wanted, split, |cells, ty| self.column(cells, ty))
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        let Some(template) = self.settings.property(TEMPLATE).filter(|_| self.is_contrib) else {
            bail!(Unsupported, "only the contrib RegexSerDe can write, and it needs {TEMPLATE}");
        };
        let columns = Values::of_batch(batch, &self.settings.columns);
        let pieces = pieces(template, &columns)?;
        for row in 0..batch.num_rows() {
            for (text, column) in &pieces {
                out.extend(text.as_bytes());
                out.extend(match column.map(|values| values.get(row)) {
                    Some(Value::Text(text)) => text.as_bytes(),
                    Some(_) => b"null",
                    None => b"",
                });
            }
            end(out);
        }
        Ok(())
    }
}

fn fill<'a>(row: &mut [Cell<'a>], line: &'a [u8], groups: &Groups, columns: &[Column]) {
    for ((cell, group), column) in row.iter_mut().zip(groups.iter().skip(1)).zip(columns) {
        // Java reads a missing boolean as false.
        let missing = matches!(column.ty, HiveType::Boolean).then_some(0..0);
        *cell = group.clone().or(missing).map(|group| &line[group]);
    }
}

/// A template of `%s`, `%2$s` and `%%`, as pieces of text and the column that follows each.
fn pieces<'a, T>(template: &'a str, columns: &'a [T]) -> Result<Vec<(&'a str, Option<&'a T>)>> {
    let (mut pieces, mut rest, mut next) = (Vec::new(), template, columns.iter());
    while let Some((text, after)) = rest.split_once('%') {
        if let Some(after) = after.strip_prefix('%') {
            pieces.push((&rest[..=text.len()], None));
            rest = after;
            continue;
        }
        let found = after.split_once('s').and_then(|(place, after)| match place {
            "" => Some((next.next()?, after)),
            _ => {
                let place: usize = place.strip_suffix('$')?.parse().ok()?;
                Some((columns.get(place.checked_sub(1)?)?, after))
            }
        });
        let Some((column, after)) = found else {
            bail!(Unsupported, "{TEMPLATE} may hold only %%, %s and %N$s, for the table's columns");
        };
        pieces.push((text, Some(column)));
        rest = after;
    }
    pieces.push((rest, None));
    Ok(pieces)
}
