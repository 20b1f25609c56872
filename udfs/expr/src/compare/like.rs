//! LIKE.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, ByteView, StringViewArray};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;
use skep_model::{HiveType, QueryContext, Result};

use crate::{INLINE_BYTES, Typed, Udf, assign, udf};

/// In Hive a backslash escapes only `%` and `_`; in Arrow it escapes anything.
const PATTERN: Udf = udf!("like_pattern", |args| {
    let patterns = args.text(0);
    Ok(args.build_text(|row, out| {
        let pattern = patterns.get(row)?;
        for (at, c) in pattern.char_indices() {
            if c == '\\' && !pattern[at + 1..].starts_with(['%', '_']) {
                out.push('\\');
            }
            out.push(c);
        }
        Some(())
    }))
});

pub fn like(value: Typed, pattern: Typed, ctx: &QueryContext) -> Result<Typed> {
    let value = assign(value, &HiveType::String, ctx)?;
    let pattern = assign(pattern, &HiveType::String, ctx)?.folded();
    let written = pattern.as_literal().and_then(|pattern| pattern.try_as_str().flatten());
    if written
        .is_some_and(|pattern| !pattern.contains(['_', '\\']) && pattern.split('%').count() > 2)
    {
        return Ok(HAS_PARTS.call([value, pattern], HiveType::Boolean));
    }
    let pattern = PATTERN.call([pattern], HiveType::String);
    Ok(Typed::new(value.expr.like(pattern.folded().expr), HiveType::Boolean))
}

/// For a constant pattern of plain text and two or more `%`, where Arrow would run a regex.
const HAS_PARTS: Udf = udf!("like_parts", |args| {
    let (text, mut parts) = (args.text(0), args.text(1).value(0).split('%'));
    let (start, end) = (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
    let inner: Vec<_> = parts.filter(|part| !part.is_empty()).map(Finder::new).collect();
    let mut scout = inner.iter().max_by_key(|part| part.needle().len()).map(Scout::new);
    let matches = BooleanBuffer::collect_bool(args.rows(), |row| {
        if scout.as_mut().is_some_and(|scout| scout.rules_out(text.array(), text.index(row))) {
            return false;
        }
        let middle = text.value(row).strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        let after = |rest: &[u8], from: usize, part: &Finder| {
            Some(from + part.find(&rest[from..])? + part.needle().len())
        };
        middle.is_some_and(|middle| {
            inner.iter().try_fold(0, |from, part| after(middle.as_bytes(), from, part)).is_some()
        })
    });
    Ok(Arc::new(BooleanArray::new(matches, args.nulls())))
})
.strict();

/// Searches ahead through rows that follow one another in a buffer, since one long search is much
/// quicker than many short ones.
struct Scout<'a> {
    part: &'a Finder<'a>,
    buffer: u32,
    /// Bytes of that buffer within which the part does not lie.
    clear: Range<usize>,
    last_end: usize,
}

impl<'a> Scout<'a> {
    const REACH: usize = 4096;
    /// The most bytes between rows that count as following one another.
    const GAP: usize = 64;

    fn new(part: &'a Finder<'a>) -> Self {
        Self { part, buffer: 0, clear: 0..0, last_end: 0 }
    }

    /// Whether the row is known not to hold the part.
    #[inline]
    fn rules_out(&mut self, array: &StringViewArray, row: usize) -> bool {
        let view = ByteView::from(array.views()[row]);
        let (start, length) = (view.offset as usize, view.length as usize);
        if length <= INLINE_BYTES {
            return length < self.part.needle().len();
        }
        let end = start + length;
        let follows = start.wrapping_sub(std::mem::replace(&mut self.last_end, end)) <= Self::GAP;
        let is_clear = |scout: &Self| {
            scout.buffer == view.buffer_index
                && scout.clear.start <= start
                && end <= scout.clear.end
        };
        if follows && !is_clear(self) {
            let bytes = &array.data_buffers()[view.buffer_index as usize][start..];
            let bytes = &bytes[..bytes.len().min(length + Self::REACH)];
            let clear =
                self.part.find(bytes).map_or(bytes.len(), |at| at + self.part.needle().len() - 1);
            (self.buffer, self.clear) = (view.buffer_index, start..start + clear);
        }
        is_clear(self)
    }
}
