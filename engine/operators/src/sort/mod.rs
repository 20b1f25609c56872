//! A stable sort of each partition.
//!
//! The rows in memory are put in [`order`] all at once. If they outgrow it, each such run goes to
//! a file, and the files are merged.

mod order;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::execution::memory_pool::{MemoryConsumer, UnboundedMemoryPool};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};

use self::order::{Key, MAX_ROWS, WORKING_BYTES, order};
use crate::batch;
use crate::exec::{Batches, Exec, Operator, Plan, Task, partition_count, pause_if_due};
use crate::spill::Spilled;

/// The most files that are merged at once, and the share of a batch that is read of each.
const FAN_IN: usize = 32;
const FILE_BATCH_SHARE: usize = 8;

#[derive(Debug)]
pub struct SortSpec {
    pub keys: LexOrdering,
    /// In this many of the first keys, equal values need only be next to each other.
    pub grouped: usize,
    /// Whether each batch gets a copy of its strings. A merge counts all that a batch keeps alive.
    pub compacts: bool,
}

pub fn sort(input: Plan, spec: SortSpec) -> Plan {
    let (schema, partitions) = (input.schema(), partition_count(&input));
    Exec::plan(spec, vec![input], schema, partitions)
}

impl fmt::Display for SortSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.keys)
    }
}

/// Rows that are yet to be sorted, by column, so that each can be freed once it is put together.
struct Run {
    columns: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl Run {
    fn new(task: &Task) -> Self {
        Self { columns: vec![vec![]; task.schema.fields().len()], rows: 0, bytes: 0 }
    }

    fn push(&mut self, rows: RecordBatch) {
        (self.rows, self.bytes) = (self.rows + rows.num_rows(), self.bytes + batch::bytes(&rows));
        self.columns.iter_mut().zip(rows.into_parts().1).for_each(|(all, more)| all.push(more));
    }

    async fn sorted(self, spec: &SortSpec, task: &Task, size: usize) -> Result<Batches> {
        if self.rows == 0 {
            return Ok(futures::stream::empty().boxed());
        }
        let _timer = task.time.timer();
        let mut columns = Vec::new();
        for parts in self.columns {
            columns.push(batch::concat(&parts)?);
            pause_if_due().await;
        }
        let all = batch::new(&task.schema, columns, self.rows)?;
        let keys = spec.keys.iter().enumerate().map(|(at, key)| {
            let values = key.expr.evaluate(&all)?.into_array(self.rows)?;
            Ok(Key { values, options: key.options, is_ordered: at >= spec.grouped })
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let order = UInt32Array::from(order(&keys).await?);
        let (time, compacts) = (task.time.clone(), spec.compacts);
        let batches = (0..self.rows).step_by(size).map(move |start| {
            let (_timer, rows) = (time.timer(), order.slice(start, size.min(order.len() - start)));
            let columns = all.columns().iter().map(|column| take(column, &rows, None));
            let rows =
                batch::new(all.schema_ref(), columns.collect::<Result<_, _>>()?, rows.len())?;
            if compacts { batch::compacted(rows) } else { Ok(rows) }
        });
        Ok(futures::stream::iter(batches).boxed())
    }
}

impl SortSpec {
    async fn spill(&self, run: Run, task: &Task) -> Result<Spilled> {
        let in_full = Self { keys: self.keys.clone(), grouped: 0, compacts: true };
        let rows = run.sorted(&in_full, task, task.batch_size().div_ceil(FILE_BATCH_SHARE)).await?;
        Spilled::write(task, Arc::clone(&task.schema), rows).await
    }

    fn merge(&self, files: &[Spilled], task: &Task, size: usize) -> Result<Batches> {
        let streams = files.iter().map(|file| {
            Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&task.schema), file.read()?)) as _)
        });
        // It holds a few small batches, for which it should not fail.
        let uncounted = Arc::new(UnboundedMemoryPool::default()) as _;
        let merged = StreamingMergeBuilder::new()
            .with_streams(streams.collect::<Result<_>>()?)
            .with_schema(Arc::clone(&task.schema))
            .with_expressions(&self.keys)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(size)
            .with_reservation(MemoryConsumer::new("a sort").register(&uncounted))
            .with_round_robin_tie_breaker(false);
        Ok(merged.build()?.and_then(|rows| std::future::ready(batch::compacted(rows))).boxed())
    }

    async fn merge_all(&self, mut files: Vec<Spilled>, task: &Task) -> Result<Batches> {
        while files.len() > FAN_IN {
            let mut fewer = Vec::new();
            for some in files.chunks(FAN_IN) {
                let rows = self.merge(some, task, task.batch_size().div_ceil(FILE_BATCH_SHARE))?;
                fewer.push(Spilled::write(task, Arc::clone(&task.schema), rows).await?);
            }
            files = fewer;
        }
        self.merge(&files, task, task.batch_size())
    }
}

impl Operator for SortSpec {
    const NAME: &str = "Sort";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        self.keys.iter().map(|key| &key.expr).collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let (this, mut input) =
            (Arc::clone(&exec.operator), task.read(&exec.inputs[0], task.partition)?);
        let batches = async_try_stream(move |mut out| async move {
            let (memory, mut run, mut files) =
                (task.memory("a sort", true), Run::new(&task), vec![]);
            while let Some(rows) = input.try_next().await? {
                run.push(batch::compacted(rows)?);
                let fits = memory.try_resize(run.bytes + run.rows * WORKING_BYTES).is_ok();
                if !fits || run.rows > MAX_ROWS / 2 {
                    files.push(
                        this.spill(std::mem::replace(&mut run, Run::new(&task)), &task).await?,
                    );
                    memory.resize(0);
                }
            }
            drop(input);
            let mut sorted = if files.is_empty() {
                let kept = run.bytes + run.rows * size_of::<u32>();
                run.sorted(&this, &task, task.batch_size())
                    .await
                    .inspect(|_| memory.resize(kept))?
            } else {
                files.push(this.spill(run, &task).await?);
                memory.resize(0);
                this.merge_all(files, &task).await?
            };
            while let Some(rows) = sorted.try_next().await? {
                out.emit(rows).await;
            }
            Ok(())
        });
        Ok(batches.boxed())
    }
}
