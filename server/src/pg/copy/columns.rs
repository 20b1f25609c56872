//! Checking the values of COPY against their columns' types.
//!
//! Hive's casts make NULL of what they cannot read. A load must say so instead, so each value is
//! checked here, and passed on as text that the cast reads exactly.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, RecordBatch, StringViewBuilder};
use serde_json::Value as Json;
use skep_expr::{Rules, Zone, parse, print};
use skep_formats::splitting_characters;
use skep_model::{Column, HiveType, QueryContext, Result, Table, bail, error};
use skep_pg_catalog::Type;

use super::options::{Encoding, Options};
use crate::pg::parameters::{declared_type, decode};
use crate::pg::wire::Format;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

pub struct Cell<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub spells_null: bool,
    pub has_quotes: bool,
}

struct Target {
    column: Column,
    /// The type whose binary form its values have.
    sent_as: Option<HiveType>,
    /// Those that the table's files have no way to hold in it.
    forbidden: Vec<char>,
    is_never_null: bool,
    is_null_in_quotes: bool,
    texts: StringViewBuilder,
}

pub struct Columns {
    /// Those of the batches.
    pub texts: Vec<Column>,
    targets: Vec<Target>,
    is_binary: bool,
    zone: Zone,
    bytes: usize,
}

impl Columns {
    pub fn new(
        table: &Table,
        columns: &[Column],
        options: &Options,
        context: &QueryContext,
    ) -> Result<Self> {
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let (never_null, null_in_quotes) =
            (options.force_not_null.among(&names)?, options.force_null.among(&names)?);
        let target = |(index, column): (usize, &Column)| {
            Ok(Target {
                column: column.clone(),
                sent_as: declared_type(Type::of(&column.ty).0)?,
                forbidden: match table.columns.contains(column)
                    && (column.ty.is_text() || column.ty.is_nested())
                {
                    true => splitting_characters(&table.format, &table.properties),
                    false => Vec::new(),
                },
                is_never_null: never_null[index],
                is_null_in_quotes: null_in_quotes[index],
                texts: StringViewBuilder::new(),
            })
        };
        let texts: Vec<_> = (0..columns.len())
            .map(|index| Column::new(Self::name(index), HiveType::String))
            .collect();
        Ok(Self {
            texts,
            targets: columns.iter().enumerate().map(target).collect::<Result<_>>()?,
            is_binary: options.encoding == Encoding::Binary,
            zone: Zone::of(context)?,
            bytes: 0,
        })
    }

    /// That of a column of the batches.
    pub fn name(index: usize) -> String {
        format!("value_{}", index + 1)
    }

    pub fn width(&self) -> usize {
        self.targets.len()
    }

    pub fn is_full(&self) -> bool {
        self.targets[0].texts.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    pub fn take_batch(&mut self) -> Result<RecordBatch> {
        self.bytes = 0;
        let columns =
            self.targets.iter_mut().map(|target| Arc::new(target.texts.finish()) as ArrayRef);
        Ok(RecordBatch::try_new(Column::schema(&self.texts), columns.collect())?)
    }

    fn check_width(&self, found: usize) -> Result<()> {
        let error = match self.targets.get(found) {
            Some(target) => error!(Data, "missing data for column {}", target.column.name),
            None if found > self.width() => error!(Data, "extra data after the last column"),
            None => return Ok(()),
        };
        Err(error.with_hint("check the FORMAT and the DELIMITER"))
    }

    pub fn check_header<'a>(&self, cells: impl ExactSizeIterator<Item = Cell<'a>>) -> Result<()> {
        self.check_width(cells.len())?;
        for (cell, Target { column, .. }) in cells.zip(&self.targets) {
            let name = String::from_utf8_lossy(&cell.bytes);
            if name.trim().to_lowercase() != column.name {
                bail!(Data, "the header has \"{name}\" where the column is {}", column.name);
            }
        }
        Ok(())
    }

    pub fn add_row<'a>(&mut self, cells: impl ExactSizeIterator<Item = Cell<'a>>) -> Result<()> {
        self.check_width(cells.len())?;
        for (cell, target) in cells.zip(&mut self.targets) {
            if cell.spells_null
                && if cell.has_quotes { target.is_null_in_quotes } else { !target.is_never_null }
            {
                target.texts.append_null();
                continue;
            }
            let Column { name, ty, .. } = &target.column;
            let text: Result<Cow<str>> = match ty {
                _ if self.is_binary => {
                    decode(target.sent_as.as_ref(), Format::Binary, &cell.bytes).map(Cow::from)
                }
                HiveType::Binary => decode(Some(ty), Format::Text, &cell.bytes).map(Cow::from),
                _ => str::from_utf8(&cell.bytes)
                    .map(Cow::from)
                    .map_err(|_| error!(Data, "the value is not UTF-8")),
            };
            let text = text.map_err(|error| error.context(format_args!("column {name}")))?;
            let Some(exact) = checked(&text, ty, self.zone) else {
                let shown = &text[..text.floor_char_boundary(100)];
                bail!(Data, "column {name}: \"{shown}\" is not a valid {ty}");
            };
            if let Some(character) = find_forbidden(&text, ty, &target.forbidden) {
                let error = error!(
                    Data,
                    "column {name}: the table's text files cannot hold {character:?} in a value"
                );
                return Err(error.with_hint("copy into a table that is STORED AS ORC or PARQUET"));
            }
            target.texts.append_value(exact);
            self.bytes += text.len();
        }
        Ok(())
    }
}

fn find_forbidden(text: &str, ty: &HiveType, forbidden: &[char]) -> Option<char> {
    fn within(json: &Json, find: &dyn Fn(&str) -> Option<char>) -> Option<char> {
        match json {
            Json::String(text) => find(text),
            Json::Array(items) => items.iter().find_map(|item| within(item, find)),
            Json::Object(members) => {
                members.iter().find_map(|(key, it)| find(key).or(within(it, find)))
            }
            _ => None,
        }
    }
    let find = |text: &str| text.matches(forbidden).next()?.chars().next();
    match forbidden {
        [] => None,
        _ if ty.is_nested() => within(&serde_json::from_str(text).ok()?, &find),
        _ => find(text),
    }
}

/// Text that Hive's cast reads as the value that was meant, if there is such a value.
fn checked<'t>(text: &'t str, ty: &HiveType, zone: Zone) -> Option<Cow<'t, str>> {
    let word = text.trim_ascii();
    let printed = |print: &dyn Fn(&mut String)| {
        let mut text = String::new();
        print(&mut text);
        Some(text.into())
    };
    // Too large a number reads as infinity.
    let is_meant = |is_finite: bool| is_finite || !word.contains(|c: char| c.is_ascii_digit());
    let is_valid = match ty {
        HiveType::Boolean => {
            return Some(
                if skep_syntax::postgres_boolean(word)? { "true" } else { "false" }.into(),
            );
        }
        HiveType::TinyInt => word.parse::<i8>().is_ok(),
        HiveType::SmallInt => word.parse::<i16>().is_ok(),
        HiveType::Int => word.parse::<i32>().is_ok(),
        HiveType::BigInt => word.parse::<i64>().is_ok(),
        HiveType::Float | HiveType::Double => {
            let number = word.parse::<f64>().ok()?;
            if !is_meant(if *ty == HiveType::Float {
                (number as f32).is_finite()
            } else {
                number.is_finite()
            }) {
                return None;
            }
            return if number.is_finite() {
                Some(word.into())
            } else {
                printed(&|out| print::double(number, out))
            };
        }
        HiveType::Decimal(precision, scale) => {
            parse::decimal(word.as_bytes(), *precision, *scale).is_some()
        }
        HiveType::Varchar(length) | HiveType::Char(length) => {
            return (text.trim_end_matches(' ').chars().count() <= *length as usize)
                .then_some(text.into());
        }
        HiveType::Date | HiveType::Timestamp => {
            let nanos = parse::timestamp(word.as_bytes(), Rules::default())?;
            return match ty {
                HiveType::Date => {
                    printed(&|out| print::date(skep_expr::time::split_days(nanos).0, out))
                }
                _ => printed(&|out| print::timestamp(nanos, out)),
            };
        }
        HiveType::TimestampLocalTz => parse::timestamp_local_tz(word.as_bytes(), zone).is_some(),
        _ if ty.is_nested() => fits(&serde_json::from_str(text).ok()?, ty, zone),
        _ => return Some(text.into()),
    };
    is_valid.then_some(word.into())
}

fn fits(json: &Json, ty: &HiveType, zone: Zone) -> bool {
    match (json, ty) {
        (Json::Null, _) => true,
        (Json::Array(items), HiveType::Array(element)) => {
            items.iter().all(|item| fits(item, element, zone))
        }
        (Json::Object(members), HiveType::Map(key, value)) => members
            .iter()
            .all(|(name, item)| checked(name, key, zone).is_some() && fits(item, value, zone)),
        (Json::Object(members), HiveType::Struct(fields)) => members.iter().all(|(name, item)| {
            fields.iter().any(|(field, ty)| *field == name.to_lowercase() && fits(item, ty, zone))
        }),
        (Json::Array(_) | Json::Object(_), _) => false,
        _ if ty.is_nested() => false,
        (_, HiveType::Boolean) => json.is_boolean(),
        (Json::String(text), _) => checked(text, ty, zone).is_some(),
        _ => checked(&json.to_string(), ty, zone).is_some(),
    }
}
