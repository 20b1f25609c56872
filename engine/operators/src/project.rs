//! Computes columns.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt};

use crate::batch;
use crate::exec::{Batches, Exec, Operator, Plan, Task, listed, partition_count};

/// Each row of `input` gives a row for each list of expressions. Grouping sets have several.
pub fn project(input: Plan, lists: Vec<Vec<PhysicalExprRef>>, schema: SchemaRef) -> Plan {
    let partitions = partition_count(&input);
    Exec::plan(Project { lists }, vec![input], schema, partitions)
}

#[derive(Debug)]
pub(crate) struct Project {
    pub lists: Vec<Vec<PhysicalExprRef>>,
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(self.lists.iter().map(|list| format!("[{}]", listed(list)))))
    }
}

impl Operator for Project {
    const NAME: &str = "Project";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        self.lists.iter().flatten().collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let (this, input) =
            (Arc::clone(&exec.operator), task.read(&exec.inputs[0], task.partition)?);
        let copies = input.map_ok(move |rows| {
            let (this, time, schema) = (Arc::clone(&this), task.time.clone(), task.schema.clone());
            futures::stream::iter(0..this.lists.len()).map(move |index| {
                let _timer = time.timer();
                batch::new(&schema, batch::evaluate(&this.lists[index], &rows)?, rows.num_rows())
            })
        });
        Ok(copies.try_flatten().boxed())
    }
}
