//! Drops rows.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;

use crate::batch;
use crate::exec::{Batches, Exec, Operator, Plan, Task, partition_count};

/// The columns at `kept` of the rows for which `condition` is true.
pub fn filter(input: Plan, condition: PhysicalExprRef, kept: Vec<usize>) -> Result<Plan> {
    let (schema, partitions) = (input.schema().project(&kept)?, partition_count(&input));
    Ok(Exec::plan(Filter { condition, kept }, vec![input], Arc::new(schema), partitions))
}

#[derive(Debug)]
pub(crate) struct Filter {
    pub condition: PhysicalExprRef,
    pub kept: Vec<usize>,
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt(f)
    }
}

impl Operator for Filter {
    const NAME: &str = "Filter";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.condition]
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let this = Arc::clone(&exec.operator);
        task.map(&exec.inputs[0], move |schema, rows| {
            let passes = batch::passing(&this.condition, &rows)?;
            let kept = this.kept.iter().map(|&index| Arc::clone(rows.column(index))).collect();
            Ok(filter_record_batch(&batch::new(schema, kept, rows.num_rows())?, &passes.into())?)
        })
    }
}
