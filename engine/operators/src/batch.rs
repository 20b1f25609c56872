//! Helpers for batches that an operator builds or holds on to.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, NullBufferBuilder, RecordBatch,
    RecordBatchOptions, StringViewArray,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{HashMap, Result};
use datafusion::physical_expr::PhysicalExprRef;

/// A batch that may have no columns.
pub(crate) fn new(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Copies strings that keep buffers alive of which they use little.
pub(crate) fn compact(array: ArrayRef) -> ArrayRef {
    const SMALL: usize = 64 << 10;
    let Some(strings) = array.as_string_view_opt() else { return array };
    let held: usize = strings.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
    if held > SMALL && held > 2 * strings.total_buffer_bytes_used() {
        Arc::new(strings.gc())
    } else {
        array
    }
}

/// Arrow would list a buffer of strings again for each part that uses it, and copy that list for
/// each batch that is taken from the result.
#[expect(unsafe_code, reason = "the checked constructor would read all the text again")]
fn concat_strings(parts: &[ArrayRef]) -> StringViewArray {
    const MANY_BUFFERS: usize = 256;
    let rows = parts.iter().map(|part| part.len()).sum();
    let (mut views, mut nulls) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
    let (mut buffers, mut places) = (Vec::new(), HashMap::new());
    for part in parts.iter().map(|part| part.as_string_view()) {
        let place = |buffer: &Buffer| {
            *places.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
                buffers.push(buffer.clone());
                buffers.len() as u32 - 1
            })
        };
        let places: Vec<_> = part.data_buffers().iter().map(place).collect();
        views.extend(part.views().iter().map(|&bits| match ByteView::from(bits) {
            view if view.length > MAX_INLINE_VIEW_LEN => {
                view.with_buffer_index(places[view.buffer_index as usize]).into()
            }
            _ => bits,
        }));
        match part.nulls() {
            Some(own) => nulls.append_buffer(own),
            None => nulls.append_n_non_nulls(part.len()),
        }
    }
    // SAFETY: each view is one of a valid array, and names the same buffer as it did there.
    let all = unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls.finish()) };
    if all.data_buffers().len() > MANY_BUFFERS { all.gc() } else { all }
}

/// There is at least one part.
pub(crate) fn concat(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(match parts {
        [first, _, ..] if first.as_string_view_opt().is_some() => Arc::new(concat_strings(parts)),
        _ => compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
    })
}

pub(crate) fn concat_rows(schema: &SchemaRef, parts: &[RecordBatch]) -> Result<RecordBatch> {
    if parts.is_empty() {
        return Ok(RecordBatch::new_empty(Arc::clone(schema)));
    }
    let column = |at| concat(&Vec::from_iter(parts.iter().map(|part| Arc::clone(part.column(at)))));
    let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
    new(schema, columns, parts.iter().map(RecordBatch::num_rows).sum())
}

/// The bytes that the array's own rows take, whatever else its buffers hold.
fn used_bytes(array: &ArrayRef) -> usize {
    match array.as_string_view_opt() {
        Some(strings) => strings.len() * size_of::<u128>() + strings.total_buffer_bytes_used(),
        None => (array.to_data().get_slice_memory_size())
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

/// The bytes that the batch's own rows take.
pub(crate) fn bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(used_bytes).sum()
}

pub(crate) fn compacted(rows: RecordBatch) -> Result<RecordBatch> {
    let (schema, columns, count) = rows.into_parts();
    new(&schema, columns.into_iter().map(compact).collect(), count)
}

pub(crate) fn slices(rows: RecordBatch, size: usize) -> impl Iterator<Item = RecordBatch> {
    let count = rows.num_rows();
    (0..count).step_by(size).map(move |start| rows.slice(start, size.min(count - start)))
}

pub(crate) fn evaluate(exprs: &[PhysicalExprRef], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows())).collect()
}

/// The rows for which `condition` is true.
pub(crate) fn passing(condition: &PhysicalExprRef, rows: &RecordBatch) -> Result<BooleanBuffer> {
    let passes = condition.evaluate(rows)?.into_array(rows.num_rows())?;
    Ok(match (passes.as_boolean_opt(), passes.nulls()) {
        (Some(passes), Some(nulls)) => passes.values() & nulls.inner(),
        (Some(passes), None) => passes.values().clone(),
        (None, _) => BooleanBuffer::new_unset(rows.num_rows()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_that_parts_share_is_listed_once() {
        let texts = [Some("longer than a view"), None, Some("short"), Some("another long text")];
        let [a, b] = [&texts[..3], &texts[1..]]
            .map(|texts| Arc::new(StringViewArray::from(texts.to_vec())) as ArrayRef);
        let all = concat(&[a.slice(0, 1), b.clone(), a, b.slice(2, 1)]).unwrap();
        assert!(all.as_string_view().iter().eq([0, 1, 2, 3, 0, 1, 2, 3].map(|at| texts[at])));
        assert_eq!(all.as_string_view().data_buffers().len(), 2);
    }
}
