//! Window functions, over rows that come sorted by their PARTITION BY and ORDER BY keys.
//!
//! One window partition at a time must fit in memory. The common functions are computed for many
//! partitions at once ([`calls`]), since partitions of a few rows are the usual case.

mod calls;
mod frames;
mod top;

use std::fmt;
use std::sync::Arc;

pub use calls::WindowCall;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::PhysicalExprRef;
pub use frames::{Edge, Reduction};
use futures::{StreamExt, TryStreamExt};
pub(crate) use top::Top;
pub use top::top_candidates;

use self::calls::Partitions;
use crate::batch;
use crate::exec::{Batches, Exec, Operator, Plan, Task, listed, partition_count};

/// The output has the input's columns, and then each call's.
#[derive(Debug)]
pub struct WindowSpec {
    pub partition_by: Vec<PhysicalExprRef>,
    pub order_by: Vec<PhysicalExprRef>,
    pub calls: Vec<WindowCall>,
}

pub fn window(input: Plan, spec: WindowSpec, schema: SchemaRef) -> Plan {
    let partitions = partition_count(&input);
    Exec::plan(spec, vec![input], schema, partitions)
}

impl WindowSpec {
    /// Where the last window partition of `rows` starts, unless that goes on from `before`.
    fn last_start(
        &self,
        before: Option<&RecordBatch>,
        rows: &RecordBatch,
    ) -> Result<Option<usize>> {
        if self.partition_by.is_empty() {
            return Ok(None);
        }
        let starts = |rows: &RecordBatch| -> Result<usize> {
            let ranges = partition(&batch::evaluate(&self.partition_by, rows)?)?.ranges();
            Ok(ranges.last().map_or(0, |last| last.start))
        };
        Ok(match (starts(rows)?, before) {
            (0, Some(before)) => {
                let ends = [before.slice(before.num_rows() - 1, 1), rows.slice(0, 1)];
                (starts(&batch::concat_rows(&rows.schema(), &ends)?)? > 0).then_some(0)
            }
            (0, None) => None,
            (start, _) => Some(start),
        })
    }

    fn compute(&self, task: &Task, held: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let Some(first) = held.first() else { return Ok(vec![]) };
        let _timer = task.time.timer();
        let rows = batch::concat_rows(&first.schema(), &held)?;
        drop(held);
        let partitions = Partitions::new(self, &rows)?;
        let mut columns = rows.columns().to_vec();
        for (call, field) in self.calls.iter().zip(&task.schema.fields()[columns.len()..]) {
            columns.push(call.evaluate(&partitions, field.data_type())?);
        }
        let output = batch::new(&task.schema, columns, rows.num_rows())?;
        Ok(batch::slices(output, 2 * task.batch_size()).collect())
    }
}

impl fmt::Display for WindowSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition_by, order_by, calls } = self;
        let [partition_by, order_by] = [partition_by, order_by].map(listed);
        write!(f, "[{}], partition_by=[{partition_by}], order_by=[{order_by}]", listed(calls))
    }
}

impl Operator for WindowSpec {
    const NAME: &str = "Window";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        self.partition_by.iter().chain(&self.order_by).collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let (this, mut input) =
            (Arc::clone(&exec.operator), task.read(&exec.inputs[0], task.partition)?);
        let batches = async_try_stream(move |mut out| async move {
            let memory = task.memory("one partition of a window", false);
            let (mut held, mut bytes) = (Vec::new(), 0);
            while let Some(mut rows) = input.try_next().await? {
                if rows.num_rows() == 0 {
                    continue;
                }
                if let Some(start) = this.last_start(held.last(), &rows)? {
                    held.push(rows.slice(0, start));
                    for output in this.compute(&task, std::mem::take(&mut held))? {
                        out.emit(output).await;
                    }
                    (rows, bytes) = (rows.slice(start, rows.num_rows() - start), 0);
                }
                // The rows are in memory twice while they are put together.
                bytes += 2 * batch::bytes(&rows);
                memory.try_resize(bytes)?;
                held.push(rows);
            }
            for output in this.compute(&task, held)? {
                out.emit(output).await;
            }
            Ok(())
        });
        Ok(batches.boxed())
    }
}
