//! Helpers for batches that an operator builds or holds on to.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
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
