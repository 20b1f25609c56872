//! `LazySimpleSerDe`, `MultiDelimitSerDe` and `ColumnarSerDe`: text, with one separator for each
//! level of nesting.

use std::borrow::Cow;

use arrow::array::{ArrayRef, RecordBatch};
use memchr::memmem::Finder;
use skep_expr::{parse, print};
use skep_model::{Column, HiveType, Properties, Result, StorageFormat, bail, error};

use super::separators::{each_position, field_ends};
use super::text_values::TextValues;
use super::{ColumnSerde, EndOfRecord, Serde};
use crate::cells::{self, Cell, Collections};
use crate::scan::in_column;
use crate::settings::Settings;
use crate::values::{Value, Values};
use crate::{arrays, class};

#[derive(Debug)]
pub(crate) struct Delimited {
    settings: Settings,
    text: TextValues,
    /// Between columns, then between items, then between a key and its value, and so on.
    separators: Vec<u8>,
    /// Replaces the first of them, for MultiDelimitSerDe.
    long_delimiter: Option<Finder<'static>>,
    null: Vec<u8>,
    escape: Option<u8>,
    needs_escape: [bool; 256],
    last_column_takes_rest: bool,
}

/// A separator is given as a number from -128 to 127, or else by its first character.
pub(crate) fn separator(property: Option<&str>, default: u8) -> u8 {
    let Some(text) = property else { return default };
    match text.parse::<i8>() {
        Ok(number) => number as u8,
        Err(_) => text.encode_utf16().next().map_or(default, |unit| unit as u8),
    }
}

/// The characters that would split a value's row or field, were it written to such a table.
pub fn splitting_characters(storage: &StorageFormat, table: &Properties) -> Vec<char> {
    let property = |key| table.get(key).or(storage.serde_properties.get(key)).map(String::as_str);
    let is_delimited = storage.serde == class::LAZY_SIMPLE_SERDE;
    let escapes = is_delimited && property("escape.delim").is_some();
    let escapes_lines = storage.serde.to_lowercase().contains("json")
        || (escapes
            && property("serialization.escape.crlf")
                .is_some_and(|it| it.eq_ignore_ascii_case("true")));
    let line_ends =
        (storage.input_format == class::TEXT_INPUT && !escapes_lines).then_some(['\n', '\r']);
    let field = separator(property("field.delim").or(property("serialization.format")), 1);
    let field = (is_delimited && !escapes && field.is_ascii()).then_some(char::from(field));
    line_ends.into_iter().flatten().chain(field).collect()
}

/// How many separators a value of this type needs.
fn levels(ty: &HiveType) -> usize {
    match ty {
        HiveType::Array(element) => 1 + levels(element),
        HiveType::Map(key, value) => 2 + levels(key).max(levels(value)),
        HiveType::Struct(fields) => 1 + fields.iter().map(|(_, ty)| levels(ty)).max().unwrap_or(0),
        HiveType::Union(choices) => 1 + choices.iter().map(levels).max().unwrap_or(0),
        _ => 0,
    }
}

impl Delimited {
    pub fn new(settings: &Settings) -> Result<Self> {
        let either = |key, other| settings.property(key).or_else(|| settings.property(other));
        let declared = [
            separator(either("field.delim", "serialization.format"), 1),
            // Hive 2 and earlier misspell this key.
            separator(either("collection.delim", "colelction.delim"), 2),
            separator(settings.property("mapkey.delim"), 3),
        ];
        const MANY_LEVELS: &str = "hive.serialization.extend.additional.nesting.levels";
        let count = match () {
            _ if settings.property_is_true(MANY_LEVELS) => usize::MAX,
            _ if settings.property_is_true("hive.serialization.extend.nesting.levels") => 24,
            _ => 8,
        };
        let deeper = (4..=8).chain([11]).chain(14..=26).chain(28..=31).chain(128..=255);
        let separators: Vec<u8> = declared.into_iter().chain(deeper).take(count).collect();
        if let Some(column) = settings.columns.iter().find(|it| levels(&it.ty) >= separators.len())
        {
            let (name, limit) = (&column.name, separators.len() - 1);
            let error = error!(Limit, "column {name} needs more than {limit} levels of separators");
            return Err(error.with_hint(format!("set the SerDe property {MANY_LEVELS} to true")));
        }

        let escape = settings.property("escape.delim").map(|text| separator(Some(text), b'\\'));
        let line_ends = settings.property_is_true("serialization.escape.crlf").then_some(b"\r\n");
        let mut needs_escape = [false; 256];
        for &byte in separators.iter().chain(&escape).chain(line_ends.into_iter().flatten()) {
            needs_escape[usize::from(byte)] = true;
        }
        Ok(Self {
            settings: settings.clone(),
            text: TextValues::new(settings)?,
            separators,
            long_delimiter: None,
            null: settings.property("serialization.null.format").unwrap_or("\\N").into(),
            escape,
            needs_escape,
            last_column_takes_rest: settings
                .property_is_true("serialization.last.column.takes.rest"),
        })
    }

    pub fn with_long_delimiter(settings: &Settings) -> Result<Self> {
        let Some(delimiter) = settings.property("field.delim").filter(|it| !it.is_empty()) else {
            bail!(Invalid, "MultiDelimitSerDe needs the SerDe property field.delim");
        };
        Ok(Self {
            long_delimiter: Some(Finder::new(delimiter).into_owned()),
            ..Self::new(settings)?
        })
    }

    #[inline]
    fn cell<'a>(&self, bytes: &'a [u8]) -> Cell<'a> {
        // Most cells differ in their first byte, which spares a call.
        let is_null = bytes.len() == self.null.len()
            && bytes.first() == self.null.first()
            && bytes == self.null;
        (!is_null).then_some(bytes)
    }

    /// Calls `piece` with each piece of `bytes`. The piece numbered `last` has all the rest.
    #[inline]
    fn split<'a>(
        &self,
        bytes: &'a [u8],
        level: usize,
        last: usize,
        mut piece: impl FnMut(usize, Cell<'a>),
    ) {
        let separator = self.separators[level];
        let (mut start, mut index) = (0, 0);
        let mut cut = |at: usize, length: usize| {
            let has_room = index < last;
            if has_room {
                piece(index, self.cell(&bytes[start..at]));
                (start, index) = (at + length, index + 1);
            }
            has_room
        };
        match (&self.long_delimiter, self.escape) {
            (Some(finder), _) if level == 0 => {
                finder.find_iter(bytes).all(|at| cut(at, finder.needle().len()));
            }
            (_, Some(escape)) if memchr::memchr(escape, bytes).is_some() => {
                let mut at = 0;
                while at < bytes.len() && (bytes[at] != separator || cut(at, 1)) {
                    at += if bytes[at] == escape && escape != separator { 2 } else { 1 };
                }
            }
            _ => each_position(bytes, separator, |at| cut(at, 1)),
        }
        piece(index, self.cell(&bytes[start..]));
    }

    /// Fills as much of `fields` as `bytes` has. Any more is dropped, or else left in the last.
    #[inline]
    fn split_fields<'a>(
        &self,
        bytes: &'a [u8],
        level: usize,
        takes_rest: bool,
        fields: &mut [Cell<'a>],
    ) {
        self.split(bytes, level, fields.len() - usize::from(takes_rest), |index, cell| {
            if let Some(field) = fields.get_mut(index) {
                *field = cell;
            }
        });
    }

    /// A map's key and value, or a union's tag and value.
    fn pair<'a>(&self, cell: Cell<'a>, level: usize) -> (Cell<'a>, Cell<'a>) {
        let mut pair = [None; 2];
        cell.inspect(|bytes| self.split_fields(bytes, level, true, &mut pair));
        pair.into()
    }

    fn items<'a, T>(
        &self,
        cells: &[Cell<'a>],
        level: usize,
        item: impl Fn(Cell<'a>) -> T,
    ) -> Result<Collections<T>> {
        Collections::split(cells, |bytes, items| {
            if !bytes.is_empty() {
                self.split(bytes, level, usize::MAX, |_, cell| items.push(item(cell)));
            }
            Ok(())
        })
    }

    /// For records in which every separator ends a field.
    fn plain_rows(
        &self,
        records: &[&[u8]],
        wanted: &[usize],
        width: usize,
    ) -> Result<Vec<ArrayRef>> {
        let (ends, mut cells) = (field_ends(records, self.separators[0], width), Vec::new());
        let column = |&index: &usize| {
            cells.clear();
            cells.extend(records.iter().zip(ends.chunks_exact(width)).map(|(record, ends)| {
                let start = index.checked_sub(1).map_or(0, |before| ends[before] + 1);
                self.cell(record.get(start as usize..ends[index] as usize)?)
            }));
            let Column { name, ty, .. } = &self.settings.columns[index];
            self.column(&cells, ty, 1).map_err(|error| in_column(error, name))
        };
        wanted.iter().map(column).collect()
    }

    /// A column of a row is at level 1.
    fn column(&self, cells: &[Cell], ty: &HiveType, level: usize) -> Result<ArrayRef> {
        let inner = |cells: &[Cell], ty: &HiveType| self.column(cells, ty, level + 1);
        match ty {
            HiveType::Array(element) => {
                self.items(cells, level, |item| item)?.into_list(|items| inner(items, element))
            }
            HiveType::Map(key, value) => {
                self.items(cells, level, |entry| self.pair(entry, level + 1))?.into_map(
                    arrays::Repeated::First,
                    |keys| self.column(keys, key, level + 2),
                    |values| self.column(values, value, level + 2),
                )
            }
            HiveType::Struct(_) => {
                let split = |bytes, fields: &mut _| {
                    self.split_fields(bytes, level, false, fields);
                    Ok(())
                };
                cells::structs(cells, ty, split, inner)
            }
            HiveType::Union(_) => {
                let pairs = cells.iter().map(|&cell| self.pair(cell, level));
                let tagged = pairs.map(|(tag, value)| Some((parse::integer(tag?)?, value)));
                cells::unions(&tagged.collect::<Vec<_>>(), ty, inner)
            }
            _ => match self.escape {
                Some(escape) if ty.is_text() => Ok(arrays::strings(
                    ty,
                    cells.iter().map(|cell| Some(unescape((*cell)?, escape))),
                )),
                _ => self.text.parse(cells, ty),
            },
        }
    }

    #[inline]
    fn write(&self, values: &Values, row: usize, level: usize, out: &mut Vec<u8>) {
        match values.get(row) {
            Value::Null => out.extend_from_slice(&self.null),
            value @ Value::Text(_) if self.escape.is_some() => {
                let start = out.len();
                self.text.print(value, values.ty, out);
                self.escape_from(start, out);
            }
            value if values.ty.is_nested() => self.write_nested(value, row, level, out),
            value => self.text.print(value, values.ty, out),
        }
    }

    fn write_nested(&self, value: Value, row: usize, level: usize, out: &mut Vec<u8>) {
        let separate = |index: usize, out: &mut Vec<u8>| {
            out.extend((index > 0).then_some(self.separators[level]));
        };
        match value {
            Value::List(elements, rows) => {
                for (index, row) in rows.enumerate() {
                    separate(index, out);
                    self.write(elements, row, level + 1, out);
                }
            }
            Value::Map([keys, values], rows) => {
                for (index, row) in rows.enumerate() {
                    separate(index, out);
                    self.write(keys, row, level + 2, out);
                    out.push(self.separators[level + 1]);
                    self.write(values, row, level + 2, out);
                }
            }
            Value::Struct(fields) => {
                for (index, field) in fields.iter().enumerate() {
                    separate(index, out);
                    self.write(field, row, level + 1, out);
                }
            }
            Value::Union(tag, choice) => {
                print::integer(tag.into(), out);
                separate(1, out);
                self.write(choice, row, level + 1, out);
            }
            _ => {}
        }
    }

    fn escape_from(&self, start: usize, out: &mut Vec<u8>) {
        let needs_escape = |byte: &u8| self.needs_escape[usize::from(*byte)];
        let Some(first) = out[start..].iter().position(needs_escape) else { return };
        for byte in out.split_off(start + first) {
            if needs_escape(&byte) {
                out.extend(self.escape);
            }
            out.push(match byte {
                b'\r' if needs_escape(&byte) => b'r',
                b'\n' if needs_escape(&byte) => b'n',
                _ => byte,
            });
        }
    }
}

impl Serde for Delimited {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let Some(&last) = wanted.last() else { return Ok(Vec::new()) };
        let columns = &self.settings.columns;
        let takes_rest = self.last_column_takes_rest && last + 1 == columns.len();
        if !takes_rest && self.escape.is_none() && self.long_delimiter.is_none() {
            return self.plain_rows(records, wanted, last + 1);
        }
        let split = |record, fields: &mut _| {
            self.split_fields(record, 0, takes_rest, fields);
            Ok(())
        };
        cells::rows(records, columns, wanted, split, |cells, ty| self.column(cells, ty, 1))
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        let columns = Values::of_batch(batch, &self.settings.columns);
        for row in 0..batch.num_rows() {
            for (index, values) in columns.iter().enumerate() {
                match &self.long_delimiter {
                    _ if index == 0 => {}
                    Some(finder) => out.extend(finder.needle()),
                    None => out.push(self.separators[0]),
                }
                self.write(values, row, 1, out);
            }
            end(out);
        }
        Ok(())
    }
}

impl ColumnSerde for Delimited {
    fn decode_cells(&self, cells: &[&[u8]], ty: &HiveType) -> Result<ArrayRef> {
        self.column(&Vec::from_iter(cells.iter().map(|bytes| self.cell(bytes))), ty, 1)
    }

    fn encode_cell(&self, values: &Values, row: usize, out: &mut Vec<u8>) -> Result<()> {
        self.write(values, row, 1, out);
        Ok(())
    }
}

fn unescape(bytes: &[u8], escape: u8) -> Cow<'_, [u8]> {
    if !bytes.contains(&escape) {
        return bytes.into();
    }
    let mut rest = bytes.iter().copied();
    let plain = std::iter::from_fn(|| match rest.next()? {
        byte if byte == escape => Some(match rest.next() {
            Some(b'r') => b'\r',
            Some(b'n') => b'\n',
            other => other.unwrap_or(escape),
        }),
        byte => Some(byte),
    });
    plain.collect()
}
