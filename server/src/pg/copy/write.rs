//! Rows as the data of COPY.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::BufMut;
use skep_model::Result;

use super::SIGNATURE;
use super::options::{Encoding, Header, Options};
use crate::pg::outcome::Field;
use crate::pg::rows::{counted_fields, message};
use crate::pg::wire::Format;

pub struct Writer<'a> {
    options: &'a Options,
    is_always_quoted: Vec<bool>,
    has_begun: AtomicBool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(options: &'a Options, names: &[String]) -> Result<Self> {
        Ok(Self {
            options,
            is_always_quoted: options.force_quote.among(names)?,
            has_begun: false.into(),
        })
    }

    pub fn format(&self) -> Format {
        if self.options.encoding == Encoding::Binary { Format::Binary } else { Format::Text }
    }

    pub(super) fn start(&self, fields: &[Field], out: &mut Vec<u8>) {
        if self.options.header != Header::Absent {
            let plain = Self {
                is_always_quoted: vec![false; fields.len()],
                has_begun: true.into(),
                ..*self
            };
            plain.row(out, |index, out| {
                out.extend(fields[index].name.bytes());
                true
            });
        }
    }

    pub(super) fn finish(&self, out: &mut Vec<u8>) {
        if self.format() == Format::Binary {
            message(b'd', out, |out| {
                self.put_signature(out);
                out.put_i16(-1);
            });
        }
    }

    /// Clients expect it in one message with whatever follows it.
    fn put_signature(&self, out: &mut Vec<u8>) {
        if !self.has_begun.swap(true, Ordering::Relaxed) {
            out.extend(SIGNATURE);
            out.put_u64(0);
        }
    }

    /// `cell` appends a column's value, or returns false for NULL.
    pub fn row(&self, out: &mut Vec<u8>, mut cell: impl FnMut(usize, &mut Vec<u8>) -> bool) {
        let width = self.is_always_quoted.len();
        message(b'd', out, |out| {
            if self.format() == Format::Binary {
                self.put_signature(out);
                return counted_fields(width, out, cell);
            }
            for index in 0..width {
                out.extend((index > 0).then_some(self.options.delimiter));
                let start = out.len();
                match (cell(index, out), self.options.encoding) {
                    (false, _) => out.extend(self.options.null.bytes()),
                    (true, Encoding::Csv) => self.quote(index, start, out),
                    (true, _) => self.escape(start, out),
                }
            }
            out.push(b'\n');
        });
    }

    /// Rewrites the value at the end of `out`, if it needs it.
    fn quote(&self, index: usize, start: usize, out: &mut Vec<u8>) {
        let (&Options { delimiter, quote, escape, .. }, value) = (self.options, &out[start..]);
        let is_ambiguous = value == self.options.null.as_bytes()
            || value == br"\."
            || value.iter().any(|byte| [delimiter, quote, b'\r', b'\n'].contains(byte));
        if is_ambiguous || self.is_always_quoted[index] {
            let value = out.split_off(start);
            out.push(quote);
            for byte in value {
                out.extend((byte == quote || byte == escape).then_some(escape));
                out.push(byte);
            }
            out.push(quote);
        }
    }

    fn escape(&self, start: usize, out: &mut Vec<u8>) {
        let letter = |byte: u8| match byte {
            8..=13 => Some(b"btnvfr"[usize::from(byte) - 8]),
            _ => (byte == b'\\' || byte == self.options.delimiter).then_some(byte),
        };
        if out[start..].iter().any(|byte| letter(*byte).is_some()) {
            for byte in out.split_off(start) {
                out.extend(letter(byte).map(|_| b'\\'));
                out.push(letter(byte).unwrap_or(byte));
            }
        }
    }
}
