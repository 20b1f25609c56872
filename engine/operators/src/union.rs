//! UNION ALL.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt};

use crate::batch;
use crate::exec::{Batches, Exec, Operator, Plan, Task, partition_count};

/// The partitions of all inputs are dealt out among at most `threads`, each of which reads its
/// share one after another. So many inputs take no more memory than a few.
pub fn union(inputs: Vec<Plan>, schema: SchemaRef, threads: usize) -> Plan {
    let partitions = inputs.iter().map(partition_count).sum::<usize>().clamp(1, threads);
    Exec::plan(Union(inputs.len()), inputs, schema, partitions)
}

#[derive(Debug)]
pub(crate) struct Union(usize);

impl fmt::Display for Union {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} inputs", self.0)
    }
}

impl Operator for Union {
    const NAME: &str = "Union";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        vec![]
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let all = (exec.inputs.iter())
            .flat_map(|input| (0..partition_count(input)).map(|at| (Arc::clone(input), at)));
        let share: Vec<_> = all.skip(task.partition).step_by(task.partitions).collect();
        let schema = Arc::clone(&task.schema);
        let streams = futures::stream::iter(share).map(move |(input, at)| task.read(&input, at));
        let renamed = streams.try_flatten().map(move |rows| {
            let (_, columns, count) = rows?.into_parts();
            batch::new(&schema, columns, count)
        });
        Ok(renamed.boxed())
    }
}
