//! Cutting a file into records and fields.

use std::io::Read;
use std::ops::Range;

use skep_model::{Result, bail, error};

use super::Delimiters;

const READ_BYTES: usize = 256 << 10;
const MAX_RECORD_BYTES: usize = 256 << 20;

pub(crate) struct Record<'a> {
    /// As it stands in the file, without its ending. It is UTF-8.
    pub raw: &'a str,
    text: &'a [u8],
    fields: &'a [Range<usize>],
}

impl<'a> Record<'a> {
    /// Without their enclosures and escapes.
    pub fn fields(
        &self,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + use<'a> {
        let text = self.text;
        self.fields.iter().map(move |field| &text[field.clone()])
    }
}

/// Calls `each` with every record in turn. An error is about the one after the last that passed.
pub(crate) fn read_records(
    mut input: impl Read,
    delimiters: &Delimiters,
    mut each: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let is_plain =
        delimiters.enclosure.or(delimiters.escape).is_none() && delimiters.field.len() == 1;
    let mut splitter = Splitter { delimiters, text: Vec::new(), fields: Vec::new() };
    let (mut buffer, mut is_first) = (Vec::new(), true);
    loop {
        if buffer.len() > MAX_RECORD_BYTES {
            bail!(
                Limit,
                "it is over {} MiB long, or a value's enclosure is never closed",
                MAX_RECORD_BYTES >> 20
            );
        }
        // A long record is gone through again after each read, so reads double.
        let wanted = READ_BYTES.max(buffer.len());
        let is_last = input.by_ref().take(wanted as u64).read_to_end(&mut buffer)? < wanted;
        let mut rest = &buffer[..];
        if std::mem::take(&mut is_first) {
            if rest.starts_with(b"\xFF\xFE") || rest.starts_with(b"\xFE\xFF") {
                return Err(error!(Data, "the file is in UTF-16").with_hint("save it as UTF-8"));
            }
            rest = rest.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(rest);
        }
        while !rest.is_empty() {
            let end = if is_plain {
                splitter.split_plain(rest)
            } else {
                splitter.split(rest, is_last)?
            };
            // The byte after an ending may be a part of it.
            if end + 1 >= rest.len() && !is_last {
                break;
            }
            let raw = simdutf8::basic::from_utf8(&rest[..end])
                .map_err(|_| error!(Data, "it is not UTF-8"))?;
            each(Record {
                raw,
                text: if is_plain { rest } else { &splitter.text },
                fields: &splitter.fields,
            })?;
            let is_pair = delimiters.line == b'\n' && rest[end..].starts_with(b"\r\n");
            rest = rest.get(end + 1 + usize::from(is_pair)..).unwrap_or_default();
        }
        if is_last {
            return Ok(());
        }
        buffer.drain(..buffer.len() - rest.len());
    }
}

/// Each way of splitting finds the fields of the first record, and gives where that ends.
struct Splitter<'a> {
    delimiters: &'a Delimiters,
    text: Vec<u8>,
    fields: Vec<Range<usize>>,
}

impl Splitter<'_> {
    /// For text with no enclosure or escape. The fields are ranges of `input`.
    #[inline]
    fn split_plain(&mut self, input: &[u8]) -> usize {
        let (line, separator) = (self.delimiters.line, self.delimiters.field.as_bytes()[0]);
        let end = memchr::memchr2(line, if line == b'\n' { b'\r' } else { line }, input)
            .unwrap_or(input.len());
        let mut start = 0;
        self.fields.clear();
        for at in memchr::memchr_iter(separator, &input[..end]).chain([end]) {
            self.fields.push(std::mem::replace(&mut start, at + 1)..at);
        }
        end
    }

    fn split(&mut self, input: &[u8], is_last: bool) -> Result<usize> {
        let Delimiters { field: separator, enclosure, escape, null_string, null_other, .. } =
            self.delimiters;
        let (separator, mut at) = (separator.as_bytes(), 0);
        let ends_field = |at: usize| {
            input.get(at).is_none_or(|&byte| {
                self.delimiters.ends_a_line(byte)
                    || (byte == separator[0] && input[at..].starts_with(separator))
            })
        };
        self.text.clear();
        self.fields.clear();
        loop {
            let (start, is_enclosed) =
                (self.text.len(), enclosure.is_some() && input.get(at) == enclosure.as_ref());
            at += usize::from(is_enclosed);
            let raw_start = at;
            while is_enclosed || !ends_field(at) {
                match input[at..] {
                    [] if is_last => bail!(
                        Data,
                        "the enclosure of field {} is never closed",
                        self.fields.len() + 1
                    ),
                    [] => return Ok(at),
                    [byte, next, ..] if is_enclosed && Some(byte) == *enclosure && next == byte => {
                        at += 1
                    }
                    [byte, ..] if is_enclosed && Some(byte) == *enclosure => break,
                    [byte, _, ..] if Some(byte) == *escape && escape != enclosure => at += 1,
                    _ => {}
                }
                self.text.push(input[at]);
                at += 1;
            }
            // The backslash of `\N` escapes nothing.
            if let Some(mark) = [null_string, null_other]
                .iter()
                .find(|mark| mark.as_bytes() == &input[raw_start..at])
            {
                self.text.truncate(start);
                self.text.extend(mark.bytes());
            }
            self.fields.push(start..self.text.len());
            at += usize::from(is_enclosed);
            match () {
                _ if input[at..].starts_with(separator) => at += separator.len(),
                _ if ends_field(at) => return Ok(at),
                _ if !is_last && input.len() - at < separator.len() => return Ok(input.len()),
                _ => {
                    bail!(Data, "text follows the closing enclosure of field {}", self.fields.len())
                }
            }
        }
    }
}
