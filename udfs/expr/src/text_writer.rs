//! Builds an array of text piece by piece, with no copy in between.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};

use crate::Arg;

/// The longest text that a view holds in itself.
pub const INLINE_BYTES: usize = 12;
/// A view's offset has 32 bits.
const MOST_BUFFER_BYTES: usize = 1 << 30;

pub struct TextWriter {
    views: Vec<u128>,
    full: Vec<Buffer>,
    bytes: Vec<u8>,
    /// Where in `bytes` the row being written starts.
    start: usize,
}

impl TextWriter {
    pub fn new(rows: usize) -> Self {
        Self { views: Vec::with_capacity(rows), full: vec![], bytes: vec![], start: 0 }
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Appends one row of an argument.
    #[inline]
    pub fn push_row(&mut self, text: Arg<&StringViewArray>, row: usize) {
        let view = text.array().views()[text.index(row)];
        let length = view as u32 as usize;
        if length > INLINE_BYTES {
            return self.push(text.value(row));
        }
        // A copy of a fixed size needs no call.
        let end = self.bytes.len() + length;
        self.bytes.extend_from_slice(&(view >> 32).to_le_bytes());
        self.bytes.truncate(end);
    }

    #[inline]
    pub fn end_row(&mut self) {
        let length = self.bytes.len() - self.start;
        if length <= INLINE_BYTES {
            self.bytes.extend_from_slice(&[0; 16]);
            let padded = self.bytes[self.start..].first_chunk().copied().unwrap_or_default();
            self.views.push(u128::from_le_bytes(padded) << 32 | length as u128);
            return self.bytes.truncate(self.start);
        }
        let prefix = self.bytes[self.start..].first_chunk().copied().unwrap_or_default();
        let words = [length as u32, u32::from_le_bytes(prefix), self.full.len() as u32];
        let view = words.iter().rfold(self.start as u128, |view, &word| view << 32 | word as u128);
        self.views.push(view);
        if self.views.len() == 1 {
            // The first row is the best guess at the others.
            self.bytes.reserve(length.min(64) * self.views.capacity());
        }
        if self.bytes.len() > MOST_BUFFER_BYTES {
            self.full.push(Buffer::from_vec(std::mem::take(&mut self.bytes)));
        }
        self.start = self.bytes.len();
    }

    /// Has `change` rewrite all rows, many at a time, if they are ASCII and it leaves them so.
    pub fn rewrite_ascii(&mut self, change: impl Fn(u8) -> u8) -> bool {
        let mut seen = 0_u8;
        let mut rewrite = |byte: u8| {
            let changed = change(byte);
            seen |= byte | changed;
            if byte.is_ascii() { changed & 0x7F } else { byte }
        };
        self.bytes.iter_mut().for_each(|byte| *byte = rewrite(*byte));
        for view in &mut self.views {
            const WORD: u128 = u32::MAX as u128;
            let length = *view as u32 as usize;
            // Padding must stay zero, and a long view holds only four bytes of text.
            let text = if length <= INLINE_BYTES { (1 << (8 * length)) - 1 } else { WORD } << 32;
            let changed = u128::from_le_bytes((*view & text).to_le_bytes().map(&mut rewrite));
            *view = *view & !text | changed & text;
        }
        seen.is_ascii() && self.full.is_empty()
    }

    #[expect(unsafe_code, reason = "the checked constructor would read all the text again")]
    pub fn finish(mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        if !self.bytes.is_empty() {
            self.full.push(Buffer::from_vec(self.bytes));
        }
        // SAFETY: each row is a run of whole `str`s, in which only ASCII was replaced, by ASCII.
        // `end_row` made its view from where it lies.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), self.full, nulls) })
    }
}
