//! `OpenCSVSerde`: quoted text, in which every column is a string and no value spans lines.

use arrow::array::{ArrayRef, RecordBatch};
use skep_model::{Result, bail};

use super::text_values::TextValues;
use super::{EndOfRecord, Serde};
use crate::arrays::utf8;
use crate::cells::{Cell, Columns};
use crate::settings::Settings;
use crate::values::{Value, Values};

#[derive(Debug)]
pub(super) struct OpenCsv {
    settings: Settings,
    text: TextValues,
    separator: char,
    quote: char,
    /// By default Hive doubles a quote when it writes, and also heeds backslashes when it reads.
    written_escape: char,
    read_escape: char,
}

impl OpenCsv {
    pub fn new(settings: &Settings) -> Result<Self> {
        let first = |key| settings.property(key).and_then(|text| text.chars().next());
        let separator = first("separatorChar").unwrap_or(',');
        let quote = first("quoteChar").unwrap_or('"');
        let written_escape = first("escapeChar").unwrap_or('"');
        let read_escape = if written_escape == '"' { '\\' } else { written_escape };
        let is_same = |left: char, right: char| left == right && left != '\0';
        if is_same(separator, quote)
            || is_same(separator, read_escape)
            || is_same(quote, read_escape)
        {
            bail!(Invalid, "separatorChar, quoteChar and escapeChar must all differ");
        }
        let (settings, text) = (settings.clone(), TextValues::new(settings)?);
        Ok(Self { settings, text, separator, quote, written_escape, read_escape })
    }

    /// The usual line, in which nothing is escaped and quotes enclose whole fields. Fills as much
    /// of `fields` as it has. `None` for any other line.
    #[inline]
    fn split_plain<'a>(&self, mut line: &'a [u8], fields: &mut [Cell<'a>]) -> Option<()> {
        let ascii = |character: char| character.is_ascii().then_some(character as u8);
        let (separator, quote) = (ascii(self.separator)?, ascii(self.quote)?);
        let escape = ascii(self.read_escape)?;
        for field in fields {
            let is_quoted = line.first() == Some(&quote);
            let (text, end) = if is_quoted { (&line[1..], quote) } else { (line, separator) };
            let length = text.iter().position(|&it| it == end || it == quote || it == escape);
            let (value, mut rest) = text.split_at(length.unwrap_or(text.len()));
            if is_quoted {
                rest = rest.strip_prefix(&[quote])?;
            }
            *field = Some(value);
            if rest.is_empty() {
                break;
            }
            line = rest.strip_prefix(&[separator])?;
        }
        Some(())
    }

    /// Any line, with the quirks of opencsv 2.3. A field whose quote is never closed is dropped.
    fn split(&self, line: &[u8]) -> Vec<String> {
        let line: Vec<char> = utf8(line).chars().collect();
        let (mut fields, mut field) = (Vec::new(), String::new());
        let (mut is_quoted, mut has_begun, mut at) = (false, false, 0);
        while let Some(&character) = line.get(at) {
            let next = line.get(at + 1).copied();
            let is_escape = character == self.read_escape;
            let escapes = |next| next == self.quote || is_escape && next == self.read_escape;
            if !is_escape && character != self.quote {
                has_begun = is_quoted || character != self.separator;
                match has_begun {
                    true => field.push(character),
                    false => fields.push(std::mem::take(&mut field)),
                }
            } else if (is_quoted || has_begun) && next.is_some_and(escapes) {
                field.extend(next);
                has_begun ^= !is_escape;
                at += 1;
            } else if !is_escape {
                let is_inner = |neighbour| neighbour != self.separator;
                if at > 2 && is_inner(line[at - 1]) && next.is_some_and(is_inner) {
                    match !field.is_empty() && field.chars().all(char::is_whitespace) {
                        true => field.clear(),
                        false => field.push(character),
                    }
                }
                (is_quoted, has_begun) = (!is_quoted, !has_begun);
            }
            at += 1;
        }
        fields.extend((!is_quoted).then_some(field));
        fields
    }

    fn write_quoted(&self, text: &[u8], out: &mut Vec<u8>) {
        // opencsv takes the character 0 for "none".
        let put = |character: char, out: &mut Vec<u8>| match character {
            '\0' => {}
            '\x01'..='\x7F' => out.push(character as u8),
            _ => out.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        };
        let specials = [self.quote, self.written_escape];
        put(self.quote, out);
        if text.iter().all(|&byte| byte.is_ascii() && !specials.contains(&byte.into())) {
            out.extend_from_slice(text);
        } else {
            for character in utf8(text).chars() {
                if specials.contains(&character) {
                    put(self.written_escape, out);
                }
                out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        put(self.quote, out);
    }
}

impl Serde for OpenCsv {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let Some(&last) = wanted.last() else { return Ok(Vec::new()) };
        let (mut columns, mut unusual) =
            (Columns::new(last + 1, wanted, records.len()), Vec::new());
        for (row, line) in records.iter().enumerate() {
            columns.push(|fields| {
                if !line.is_empty() && self.split_plain(line, fields).is_none() {
                    unusual.push((row, self.split(line)));
                }
                Ok(())
            })?;
        }
        let column = |(mut cells, &index): (Vec<_>, &usize)| {
            for (row, fields) in &unusual {
                cells[*row] = fields.get(index).map(String::as_bytes);
            }
            self.text.parse(&cells, &self.settings.columns[index].ty)
        };
        columns.finish().into_iter().zip(wanted).map(column).collect()
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        let (columns, mut printed) = (Values::of_batch(batch, &self.settings.columns), Vec::new());
        let separator = self.separator.to_string();
        for row in 0..batch.num_rows() {
            for (index, values) in columns.iter().enumerate() {
                if index > 0 {
                    out.extend(separator.bytes());
                }
                match values.get(row) {
                    Value::Null => {}
                    Value::Text(text) => self.write_quoted(text.as_bytes(), out),
                    value => {
                        printed.clear();
                        self.text.print(value, values.ty, &mut printed);
                        self.write_quoted(&printed, out);
                    }
                }
            }
            end(out);
        }
        Ok(())
    }
}
