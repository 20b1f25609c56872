//! Loops that kernels share: they skip NULL rows, stop at an error, and bound what a call makes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ByteView, ListArray, NullBufferBuilder, PrimitiveArray,
    StringViewArray, make_view,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Int32Type, Int64Type};
use skep_expr::{Arg, Args, INLINE_BYTES};
use skep_model::{Error, Result, bail, list_field};

pub(super) const MAX_VALUE_BYTES: usize = 64 << 20;
const MAX_BATCH_BYTES: usize = 1 << 30;

pub(super) type TextArg<'a> = Arg<&'a StringViewArray>;

pub(super) fn int(args: &Args, index: usize) -> Arg<&PrimitiveArray<Int32Type>> {
    args.primitive(index)
}

pub(super) fn long(args: &Args, index: usize) -> Arg<&PrimitiveArray<Int64Type>> {
    args.primitive(index)
}

/// To be called before making a value whose size the arguments do not bound.
pub(super) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        bail!(Limit, "a function's result is over the limit of {} MiB", MAX_VALUE_BYTES >> 20);
    }
    Ok(())
}

/// Checks the size of a result that is at most as long as `parts` together, in every row.
pub(super) fn check_joined(rows: usize, parts: &[TextArg]) -> Result<()> {
    let length = |part: &TextArg, row| part.array().views()[part.index(row)] as u32 as usize;
    // The usual batch is so small that its rows need not be looked at one by one.
    let longest = |part: &TextArg| part.array().lengths().max().unwrap_or(0) as usize;
    if parts.iter().map(longest).sum::<usize>().saturating_mul(rows) <= MAX_VALUE_BYTES {
        return Ok(());
    }
    let mut budget = Budget::default();
    (0..rows).try_for_each(|row| budget.spend(parts.iter().map(|part| length(part, row)).sum()))
}

/// Fits a fallible computation to the builders of [`Args`], which take none.
struct Rows {
    skipped: Option<NullBuffer>,
    failure: Option<Error>,
}

impl Rows {
    fn skipping(skipped: Option<NullBuffer>) -> Self {
        Self { skipped, failure: None }
    }

    #[inline]
    fn run<T>(&mut self, row: usize, compute: impl FnOnce() -> Result<Option<T>>) -> Option<T> {
        if self.failure.is_some() || self.skipped.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        compute().unwrap_or_else(|error| {
            self.failure = Some(error);
            None
        })
    }

    fn finish(self, array: ArrayRef) -> Result<ArrayRef> {
        self.failure.map_or(Ok(array), Err)
    }
}

/// Counts the bytes of one batch of results.
#[derive(Default)]
struct Budget(usize);

impl Budget {
    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 += bytes;
        if self.0 > MAX_BATCH_BYTES {
            let limit = MAX_BATCH_BYTES >> 30;
            bail!(Limit, "a function's results for one batch of rows are over {limit} GiB");
        }
        check_length(bytes)
    }
}

/// Text for each row with no NULL argument. `write` returns false for NULL.
pub(super) fn texts(
    args: &Args,
    write: impl FnMut(usize, &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    texts_skipping(args, args.nulls(), write)
}

/// As [`texts`], for a function whose result is NULL only in the rows of `skipped`.
pub(super) fn texts_skipping(
    args: &Args,
    skipped: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    let (mut rows, mut budget) = (Rows::skipping(skipped), Budget::default());
    let array = args.build_text(|row, out| {
        rows.run(row, || write(row, out)?.then(|| budget.spend(out.len())).transpose())
    });
    rows.finish(array)
}

/// [`texts`] for a function of one text argument that neither fails nor gives NULL.
pub(super) fn rewrite(args: &Args, mut write: impl FnMut(&str, &mut String)) -> Result<ArrayRef> {
    let text = args.text(0);
    texts(args, |row, out| {
        write(text.value(row), out);
        Ok(true)
    })
}

/// As [`texts`], for BINARY.
pub(super) fn binaries(
    args: &Args,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
) -> Result<ArrayRef> {
    let (mut rows, mut budget) = (Rows::skipping(args.nulls()), Budget::default());
    let array = args.build_binary(|row, out| {
        rows.run(row, || write(row, out)?.then(|| budget.spend(out.len())).transpose())
    });
    rows.finish(array)
}

/// A number, date or timestamp for each row with no NULL argument.
pub(super) fn values<T: ArrowPrimitiveType>(
    args: &Args,
    mut value: impl FnMut(usize) -> Result<Option<T::Native>>,
) -> Result<ArrayRef> {
    let mut rows = Rows::skipping(args.nulls());
    let array = args.build_primitive::<T>(|row| rows.run(row, || value(row)));
    rows.finish(array)
}

pub(super) fn booleans(
    args: &Args,
    mut value: impl FnMut(usize) -> Result<Option<bool>>,
) -> Result<ArrayRef> {
    let mut rows = Rows::skipping(args.nulls());
    let array = args.build_boolean(|row| rows.run(row, || value(row)));
    rows.finish(array)
}

/// The quickest loop: `value` is run on NULL rows too, whose contents are arbitrary.
pub(super) fn total<T: ArrowPrimitiveType>(
    args: &Args,
    value: impl FnMut(usize) -> T::Native,
) -> Result<ArrayRef> {
    let array = PrimitiveArray::<T>::new((0..args.rows()).map(value).collect(), args.nulls());
    Ok(Arc::new(array.with_data_type(args.result_type().clone())))
}

/// [`total`] over the first argument alone, which the compiler can vectorise.
pub(super) fn unary<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    args: &Args,
    value: impl Fn(I::Native) -> O::Native,
) -> Result<ArrayRef> {
    let array = args.array(0)?.as_primitive::<I>().unary::<_, O>(value);
    Ok(Arc::new(array.with_data_type(args.result_type().clone())))
}

/// An argument that is STRING or BINARY.
pub(super) enum BytesArg<'a> {
    Text(TextArg<'a>),
    Binary(Arg<&'a BinaryArray>),
}

impl<'a> BytesArg<'a> {
    pub(super) fn new(args: &'a Args, index: usize) -> Self {
        match args.raw(index).data_type() {
            DataType::Binary => Self::Binary(args.binary(index)),
            _ => Self::Text(args.text(index)),
        }
    }

    #[inline]
    pub(super) fn value(&self, row: usize) -> &'a [u8] {
        match self {
            Self::Text(text) => text.value(row).as_bytes(),
            Self::Binary(binary) => binary.value(row),
        }
    }
}

/// As `str::is_ascii`, with no loop for short text.
#[inline]
pub(super) fn is_ascii(text: TextArg, row: usize) -> bool {
    const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
    let view = text.array().views()[text.index(row)];
    if view as u32 as usize <= INLINE_BYTES {
        view & HIGH_BITS == 0
    } else {
        text.value(row).is_ascii()
    }
}

/// Builds text from pieces of an argument's text, without copying them.
pub(super) struct Pieces<'a> {
    source: TextArg<'a>,
    views: Vec<u128>,
    nulls: NullBufferBuilder,
    any_long: bool,
}

impl<'a> Pieces<'a> {
    pub(super) fn new(source: TextArg<'a>, capacity: usize) -> Self {
        let (views, nulls) = (Vec::with_capacity(capacity), NullBufferBuilder::new(capacity));
        Self { source, views, nulls, any_long: false }
    }

    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    /// A long `piece` must lie within the source's text for `row`.
    #[inline]
    pub(super) fn push(&mut self, row: usize, piece: Option<&str>) {
        self.nulls.append(piece.is_some());
        let piece = piece.unwrap_or_default();
        if piece.len() <= INLINE_BYTES {
            self.views.push(make_view(piece.as_bytes(), 0, 0));
            return;
        }
        let whole = self.source.value(row);
        let start = piece.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        assert!(start <= whole.len() && piece.len() <= whole.len() - start);
        let view = ByteView::from(self.source.array().views()[self.source.index(row)]);
        self.views.push(make_view(piece.as_bytes(), view.buffer_index, view.offset + start as u32));
        self.any_long = true;
    }

    #[expect(unsafe_code, reason = "the checked constructor would read all the text again")]
    pub(super) fn finish(mut self) -> ArrayRef {
        let buffers = if self.any_long { self.source.array().data_buffers() } else { &[] };
        // SAFETY: `push` made each view from a `str`, and checked that a long one lies within a
        // value of the source, whose buffers these are.
        Arc::new(unsafe {
            StringViewArray::new_unchecked(self.views.into(), buffers, self.nulls.finish())
        })
    }
}

/// A piece of the first argument for each row with no NULL argument.
pub(super) fn pieces<'a>(
    args: &'a Args,
    mut piece: impl FnMut(usize, &'a str) -> Result<Option<&'a str>>,
) -> Result<ArrayRef> {
    let (text, nulls) = (args.text(0), args.nulls());
    let mut result = Pieces::new(text, args.rows());
    for row in 0..args.rows() {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        result.push(row, if valid { piece(row, text.value(row))? } else { None });
    }
    Ok(result.finish())
}

/// The rows of an array or map result, apart from their elements.
pub(super) struct Lists {
    pub(super) offsets: OffsetBuffer<i32>,
    pub(super) nulls: Option<NullBuffer>,
}

impl Lists {
    /// Calls `append` for each row that is not NULL. It returns the number of elements so far.
    pub(super) fn collect(
        rows: usize,
        nulls: Option<NullBuffer>,
        mut append: impl FnMut(usize) -> Result<usize>,
    ) -> Result<Self> {
        let mut offsets = Vec::with_capacity(rows + 1);
        let mut end = 0;
        offsets.push(0);
        for row in 0..rows {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                end = append(row)?;
            }
            check_elements(end)?;
            offsets.push(end as i32);
        }
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), nulls })
    }

    pub(super) fn of(self, elements: ArrayRef) -> Result<ArrayRef> {
        let field = list_field(elements.data_type().clone());
        Ok(Arc::new(ListArray::try_new(field, self.offsets, elements, self.nulls)?))
    }
}

pub(crate) fn check_elements(count: usize) -> Result<()> {
    const MAX_ELEMENTS: usize = MAX_BATCH_BYTES / size_of::<u128>();
    if count > MAX_ELEMENTS {
        bail!(
            Limit,
            "a function's results for one batch of rows have over {MAX_ELEMENTS} elements"
        );
    }
    Ok(())
}

/// A text argument in compiled form: a pattern, a path or a zone. It is compiled again only in a
/// row where it changes, so a constant is compiled once for a batch.
pub(super) struct Prepared<'a, T, F> {
    source: TextArg<'a>,
    prepare: F,
    last: Option<(&'a str, T)>,
}

impl<'a, T, F: FnMut(&'a str) -> Result<T>> Prepared<'a, T, F> {
    pub(super) fn new(source: TextArg<'a>, prepare: F) -> Self {
        Self { source, prepare, last: None }
    }

    #[inline]
    pub(super) fn get(&mut self, row: usize) -> Result<&mut T> {
        let is_current =
            |(text, _): &(&str, T)| self.source.is_constant() || *text == self.source.value(row);
        if !self.last.as_ref().is_some_and(is_current) {
            let text = self.source.value(row);
            self.last = Some((text, (self.prepare)(text)?));
        }
        Ok(&mut self.last.as_mut().expect("it was just prepared").1)
    }
}
