//! Rows in temporary files, whole or split by the hash of their keys.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SpillFile;
use datafusion::physical_plan::SpillManager;
use futures::{StreamExt, TryStreamExt};

use crate::batch;
use crate::exec::{Batches, Task};
use crate::key_set::hash_rows;

const PART_BITS: u32 = 4;
pub(crate) const PARTS: usize = 1 << PART_BITS;
/// A part that is still too large after this many splits is mostly one key.
pub(crate) const MAX_SPLITS: u32 = 4;

/// A file, which may be read any number of times. There is none for no rows.
pub(crate) struct Spilled(Option<(SpillManager, Arc<dyn SpillFile>)>);

impl Spilled {
    pub async fn write(task: &Task, schema: SchemaRef, rows: Batches) -> Result<Self> {
        let one_part = |rows: RecordBatch| Ok(vec![rows]);
        Ok(write_parts(task, schema, rows, 1, one_part).await?.remove(0))
    }

    /// [`PARTS`] files, of rows that have been split `splits` times before.
    pub async fn split(
        task: &Task,
        schema: SchemaRef,
        rows: Batches,
        keys: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>>,
        splits: u32,
    ) -> Result<Vec<Self>> {
        write_parts(task, schema, rows, PARTS, |rows| scatter(&rows, &keys(&rows)?, splits)).await
    }

    pub fn read(&self) -> Result<Batches> {
        Ok(match &self.0 {
            Some((manager, file)) => manager.read_spill_as_stream(Arc::clone(file), None)?.boxed(),
            None => futures::stream::empty().boxed(),
        })
    }
}

async fn write_parts(
    task: &Task,
    schema: SchemaRef,
    mut rows: Batches,
    count: usize,
    parts: impl Fn(RecordBatch) -> Result<Vec<RecordBatch>>,
) -> Result<Vec<Spilled>> {
    let manager = task.spill_manager(Arc::clone(&schema));
    let mut files: Vec<_> = (0..count).map(|_| None).collect();
    while let Some(next) = rows.try_next().await? {
        for (file, part) in files.iter_mut().zip(parts(next)?) {
            let (_, columns, count) = part.into_parts();
            let file = match file {
                _ if count == 0 => continue,
                Some(file) => file,
                None => file.insert(manager.create_in_progress_file("a query")?),
            };
            file.append_batch(&batch::new(&schema, columns, count)?)?;
        }
        crate::exec::pause_if_due().await;
    }
    let finished = files.into_iter().map(|file| {
        let file = file.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Spilled(file.map(|file| (manager.clone(), file))))
    });
    finished.collect()
}

/// The rows of each part. Every split goes by the next bits of the hash.
pub(crate) fn scatter(
    rows: &RecordBatch,
    keys: &[ArrayRef],
    splits: u32,
) -> Result<Vec<RecordBatch>> {
    let mut parts = vec![Vec::new(); PARTS];
    for (row, hash) in (0..).zip(hash_rows(keys, rows.num_rows())?) {
        parts[(hash << (splits * PART_BITS) >> (u64::BITS - PART_BITS)) as usize].push(row);
    }
    let taken = parts.into_iter().map(|part| match rows.num_columns() {
        0 => Ok(rows.slice(0, part.len())),
        _ => Ok(take_record_batch(rows, &UInt32Array::from(part))?),
    });
    taken.collect()
}
