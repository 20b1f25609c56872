//! Cutting the data of COPY into rows and values. It comes in pieces that may end anywhere.

use std::ops::Range;

use bytes::Buf;
use skep_model::{Error, Result, bail, error};

use super::SIGNATURE;
use super::columns::{Cell, Columns};
use super::options::{Encoding, Header, Options};

const MAX_ROW_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What the last byte leaves the next to mean.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Plain,
    /// After a backslash, in the text format.
    Escaped,
    Quoted,
    /// After the escape character within quotes, which may also be the closing quote.
    QuotedEscape,
    Return,
    /// After the end marker.
    Ended,
}

pub struct Reader {
    pub columns: Columns,
    options: Options,
    state: State,
    /// The values of the current row; in binary, all that has not been read.
    bytes: Vec<u8>,
    /// Where each finished value is in `bytes`, and whether it had quotes.
    cells: Vec<(Range<usize>, bool)>,
    has_quotes: bool,
    /// Of the line on which the current row started, from 1; in binary, of the row.
    number: u64,
    quoted_lines: u64,
    has_begun: bool,
    /// Whether lines end with a bare carriage return, as the first did.
    ends_with_return: Option<bool>,
    /// In binary, the length that `bytes` must reach before more can be read.
    awaited: usize,
}

impl Reader {
    pub fn new(options: Options, columns: Columns) -> Self {
        Self {
            columns,
            options,
            state: State::Plain,
            bytes: Vec::new(),
            cells: Vec::new(),
            has_quotes: false,
            number: 1,
            quoted_lines: 0,
            has_begun: false,
            ends_with_return: None,
            awaited: 0,
        }
    }

    fn located(&self, error: Error) -> Error {
        let unit = if self.options.encoding == Encoding::Binary { "row" } else { "line" };
        error.context(format_args!("COPY, {unit} {}", self.number))
    }

    pub fn read(&mut self, data: &[u8]) -> Result<()> {
        let result = match self.options.encoding {
            Encoding::Binary => self.read_binary(data),
            _ => data.iter().try_for_each(|byte| self.read_byte(*byte)),
        };
        if self.bytes.len().max(self.awaited) + self.cells.len() > MAX_ROW_BYTES {
            return Err(self.located(error!(
                Limit,
                "a row is over the limit of {} MiB",
                MAX_ROW_BYTES >> 20
            )));
        }
        result.map_err(|error| self.located(error))
    }

    pub fn finish(&mut self) -> Result<()> {
        let is_empty = self.bytes.is_empty() && self.cells.is_empty() && !self.has_quotes;
        let result = match self.state {
            State::Ended => Ok(()),
            _ if self.options.encoding == Encoding::Binary => match is_empty && self.has_begun {
                true => Ok(()),
                false => Err(error!(Data, "the data ends within a row, or lacks its header")),
            },
            State::QuotedEscape if self.options.escape == self.options.quote => self.end_row(),
            State::Quoted | State::QuotedEscape => Err(error!(Data, "a quote is never closed")),
            State::Plain if is_empty => Ok(()),
            State::Plain | State::Escaped | State::Return => self.end_row(),
        };
        result.map_err(|error| self.located(error))
    }

    #[inline]
    fn read_byte(&mut self, byte: u8) -> Result<()> {
        let Options { encoding, delimiter, quote, escape, .. } = self.options;
        match std::mem::replace(&mut self.state, State::Plain) {
            State::Plain if byte == delimiter => self.end_cell(),
            State::Plain if byte == b'\n' => self.end_line(false)?,
            State::Plain if byte == b'\r' => self.state = State::Return,
            State::Plain if encoding == Encoding::Csv && byte == quote => {
                (self.state, self.has_quotes) = (State::Quoted, true);
            }
            State::Plain => {
                self.bytes.push(byte);
                if encoding == Encoding::Text && byte == b'\\' {
                    self.state = State::Escaped;
                }
            }
            State::Escaped => self.bytes.push(byte),
            State::Quoted if byte == escape => self.state = State::QuotedEscape,
            State::Quoted if byte == quote => {}
            State::QuotedEscape if byte != quote && byte != escape => {
                if escape != quote {
                    self.bytes.push(escape);
                    self.state = State::Quoted;
                }
                return self.read_byte(byte);
            }
            State::Quoted | State::QuotedEscape => {
                self.quoted_lines += u64::from(byte == b'\n');
                self.bytes.push(byte);
                self.state = State::Quoted;
            }
            State::Return if byte == b'\n' => self.end_line(false)?,
            State::Return => return self.end_line(true).and_then(|()| self.read_byte(byte)),
            State::Ended => self.state = State::Ended,
        }
        Ok(())
    }

    fn end_cell(&mut self) {
        if !self.has_begun && self.cells.is_empty() && self.bytes.starts_with(BYTE_ORDER_MARK) {
            self.bytes.drain(..BYTE_ORDER_MARK.len());
        }
        let start = self.cells.last().map_or(0, |(range, _)| range.end);
        // One too many is enough to refuse the row.
        if self.cells.len() <= self.columns.width() {
            self.cells.push((start..self.bytes.len(), std::mem::take(&mut self.has_quotes)));
        }
    }

    fn end_line(&mut self, is_bare_return: bool) -> Result<()> {
        if *self.ends_with_return.get_or_insert(is_bare_return) != is_bare_return {
            return Err(error!(Data, "a line break of another kind is within a value")
                .with_hint(r"quote the value in CSV, or write \r and \n in text"));
        }
        self.end_row()
    }

    fn end_row(&mut self) -> Result<()> {
        self.end_cell();
        let Options { encoding, header, null, .. } = &self.options;
        let is_plain_word = matches!(self.cells[..], [(_, false)]);
        if is_plain_word && self.bytes == br"\." {
            self.state = State::Ended;
            return Ok(());
        }
        // In a table of one column, an empty line is a value.
        let is_blank = is_plain_word && self.bytes.is_empty() && self.columns.width() > 1;
        let cells = self.cells.iter().map(|(range, has_quotes)| {
            let raw = &self.bytes[range.clone()];
            let text = if *encoding == Encoding::Text { unescape(raw) } else { raw.into() };
            Cell { bytes: text, spells_null: raw == null.as_bytes(), has_quotes: *has_quotes }
        });
        match header {
            _ if is_blank => {}
            Header::Match if !self.has_begun => self.columns.check_header(cells)?,
            Header::Present if !self.has_begun => {}
            _ => self.columns.add_row(cells)?,
        }
        self.has_begun |= !is_blank;
        self.number += 1 + std::mem::take(&mut self.quoted_lines);
        self.bytes.clear();
        self.cells.clear();
        Ok(())
    }

    fn read_binary(&mut self, data: &[u8]) -> Result<()> {
        self.bytes.extend(data);
        let mut rest = &self.bytes[..];
        while !rest.is_empty() && rest.len() >= self.awaited {
            if self.state == State::Ended {
                bail!(Data, "data follows the end marker");
            }
            let mut fields = Binary { rest, missing: 0 };
            if !self.has_begun {
                self.has_begun = fields.header()?.is_some();
            } else if fields.rest.starts_with(&[0xFF; 2]) {
                (self.state, fields.rest) = (State::Ended, &rest[2..]);
            } else if let Some(cells) = fields.row() {
                self.columns.add_row(cells.into_iter())?;
                self.number += 1;
            }
            (rest, self.awaited) = match fields.missing {
                0 => (fields.rest, 0),
                missing => (rest, rest.len() + missing),
            };
        }
        let read = self.bytes.len() - rest.len();
        self.bytes.drain(..read);
        Ok(())
    }
}

/// Reads from bytes that may stop short, and then notes how many more it needs.
struct Binary<'a> {
    rest: &'a [u8],
    missing: usize,
}

impl<'a> Binary<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.missing = length.saturating_sub(self.rest.len());
        self.rest.split_off(..length)
    }

    fn header(&mut self) -> Result<Option<&'a [u8]>> {
        let Some(header) = self.take(SIGNATURE.len() + 8) else { return Ok(None) };
        // The upper half of the flags are those that a reader may not ignore.
        let Some(mut numbers @ [0, 0, ..]) = header.strip_prefix(SIGNATURE) else {
            bail!(Data, "the data does not start as PostgreSQL's binary format does");
        };
        Ok(self.take(numbers.get_u64() as u32 as usize))
    }

    fn row(&mut self) -> Option<Vec<Cell<'a>>> {
        let count = self.take(2)?.get_u16();
        let cell = |_| {
            let length = Some(self.take(4)?.get_u32()).filter(|length| *length != u32::MAX);
            let bytes = self.take(length.unwrap_or(0) as usize)?.into();
            Some(Cell { bytes, spells_null: length.is_none(), has_quotes: false })
        };
        (0..count).map(cell).collect()
    }
}

fn unescape(raw: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    if !raw.contains(&b'\\') {
        return raw.into();
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(raw.len()), raw);
    while let Some(&byte) = rest.split_off_first() {
        let number = |digits: &[u8], most, radix| {
            let digits = digits.iter().take(most).map_while(|it| char::from(*it).to_digit(radix));
            digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
        };
        let (value, length) = match rest {
            [b'0'..=b'7', ..] if byte == b'\\' => number(rest, 3, 8),
            [b'x', digit, ..] if byte == b'\\' && digit.is_ascii_hexdigit() => {
                let (value, count) = number(&rest[1..], 2, 16);
                (value, count + 1)
            }
            [next, ..] if byte == b'\\' => {
                let control = b"btnvfr".iter().position(|letter| letter == next);
                (control.map_or((*next).into(), |index| 8 + index as u32), 1)
            }
            _ => (byte.into(), 0),
        };
        bytes.push(value as u8);
        rest = &rest[length..];
    }
    bytes.into()
}
