//! Cuts a stream into lines as Hadoop's `LineRecordReader` does.

use std::io::Read;
use std::ops::Range;

use skep_model::{Result, bail};

use super::BATCH_BYTES;
use crate::file::MAX_RECORD_BYTES;

const READ_BYTES: usize = 64 << 10;
/// A batch is gone through once for each column, so it should fit in the processor's cache.
const CACHED_BYTES: usize = 256 << 10;
const FEW_LINES: usize = 1024;

pub(crate) struct Lines<R> {
    input: R,
    /// What ends a line. By default LF, CR and CRLF all do.
    delimiter: Option<Vec<u8>>,
    /// `buffer[next..filled]` is read and not yet handed out.
    buffer: Vec<u8>,
    next: usize,
    filled: usize,
    is_at_end: bool,
    /// Where the buffer starts in the stream.
    offset: u64,
    found: Vec<Range<usize>>,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, offset: u64, delimiter: Option<Vec<u8>>) -> Self {
        let (buffer, found) = Default::default();
        Self { input, delimiter, buffer, next: 0, filled: 0, is_at_end: false, offset, found }
    }

    /// Where the next line starts.
    pub fn position(&self) -> u64 {
        self.offset + self.next as u64
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            match self.read(count.min(8192), u64::MAX, 0)?.len() {
                0 => break,
                skipped => count -= skipped,
            }
        }
        Ok(())
    }

    /// Up to `count` lines that start before `end` and have `footer` more after them.
    /// None are returned only at the end.
    pub fn read(&mut self, count: usize, end: u64, footer: usize) -> Result<Vec<&[u8]>> {
        if self.next >= self.filled / 2 {
            self.buffer.copy_within(self.next..self.filled, 0);
            self.offset += self.next as u64;
            (self.next, self.filled) = (0, self.filled - self.next);
        }
        self.found.clear();
        let first = self.next;
        while self.found.len() < count.saturating_add(footer) && self.position() < end {
            let enough = if self.found.len() < FEW_LINES { BATCH_BYTES } else { CACHED_BYTES };
            if self.found.len() > footer.saturating_mul(2) && self.next - first > enough {
                break;
            }
            match self.find_line()? {
                Some(line) => self.found.push(line),
                None => break,
            }
        }
        let kept = self.found.len().saturating_sub(footer);
        if let Some(held) = self.found.get(kept) {
            self.next = held.start;
            self.found.truncate(kept);
        }
        Ok(self.found.iter().map(|line| &self.buffer[line.clone()]).collect())
    }

    #[inline]
    fn find_line(&mut self) -> Result<Option<Range<usize>>> {
        let start = self.next;
        let mut searched = start;
        loop {
            let rest = &self.buffer[searched..self.filled];
            let ending = match &self.delimiter {
                Some(delimiter) => {
                    memchr::memmem::find(rest, delimiter).map(|at| (at, delimiter.len()))
                }
                None => memchr::memchr2(b'\n', b'\r', rest).and_then(|at| match rest[at..] {
                    [b'\r', b'\n', ..] => Some((at, 2)),
                    [b'\r'] if !self.is_at_end => None,
                    _ => Some((at, 1)),
                }),
            };
            if let Some((at, length)) = ending {
                self.next = searched + at + length;
                return Ok(Some(start..searched + at));
            }
            if self.is_at_end {
                self.next = self.filled;
                return Ok((start < self.filled).then_some(start..self.filled));
            }
            // An ending may lie across two reads.
            let overlap = self.delimiter.as_ref().map_or(1, Vec::len);
            searched = start.max(self.filled.saturating_sub(overlap));
            self.fill()?;
        }
    }

    #[cold]
    fn fill(&mut self) -> Result<()> {
        if self.filled - self.next > MAX_RECORD_BYTES {
            bail!(Limit, "a line is longer than 1 GiB");
        }
        // Most files are small.
        let step = self.buffer.len().clamp(4096, READ_BYTES);
        if self.buffer.len() < self.filled + step {
            self.buffer.resize(self.filled + step, 0);
        }
        let length = self.input.read(&mut self.buffer[self.filled..self.filled + step])?;
        self.filled += length;
        self.is_at_end = length == 0;
        Ok(())
    }
}
