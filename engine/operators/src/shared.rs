//! A subquery that runs once, however often it is read.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt};

use crate::batch;
use crate::exec::{Batches, Exec, Memory, Operator, Plan, Task, partition_count};
use crate::once::{Once, in_parallel};
use crate::spill::Spilled;

/// A plan whose rows are kept, in memory as far as they fit, until all its readers are done.
#[derive(Debug)]
pub struct SharedPlan {
    name: String,
    plan: Plan,
    /// The partitions of all readers.
    readers: AtomicUsize,
    rows: Once<Vec<Kept>>,
}

impl SharedPlan {
    pub fn new(name: String, plan: Plan) -> Arc<Self> {
        Arc::new(Self { name, plan, readers: AtomicUsize::new(0), rows: Once::default() })
    }

    /// The plan itself, which becomes a copy of its own once it is encoded.
    pub fn copy(&self) -> Plan {
        Arc::clone(&self.plan)
    }

    /// Only the first reader has the plan as its input, so that a walk meets the plan once.
    pub fn reader(self: &Arc<Self>) -> Plan {
        let partitions = partition_count(&self.plan);
        let is_first = self.readers.fetch_add(partitions, Relaxed) == 0;
        let inputs = Vec::from_iter(is_first.then(|| Arc::clone(&self.plan)));
        Exec::plan(Reader(Arc::clone(self)), inputs, self.plan.schema(), partitions)
    }
}

/// The rows of one partition: those in memory, and then those in the file.
struct Kept {
    held: Vec<RecordBatch>,
    rest: Spilled,
    _memory: Memory,
}

async fn keep(task: Task, plan: Plan, partition: usize) -> Result<Kept> {
    let mut input = task.read(&plan, partition)?;
    let (memory, mut held, mut bytes) = (task.memory("a WITH query", true), Vec::new(), 0);
    let mut overflow = None;
    while let Some(next) = input.try_next().await? {
        let next = batch::compacted(next)?;
        bytes += batch::bytes(&next);
        if memory.try_resize(bytes).is_err() {
            overflow = Some(next);
            break;
        }
        held.push(next);
    }
    let rest = match overflow {
        Some(next) => futures::stream::iter([Ok(next)]).chain(input).boxed(),
        None => futures::stream::empty().boxed(),
    };
    Ok(Kept { held, rest: Spilled::write(&task, plan.schema(), rest).await?, _memory: memory })
}

#[derive(Debug)]
pub(crate) struct Reader(Arc<SharedPlan>);

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl Operator for Reader {
    const NAME: &str = "Shared";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        vec![]
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let shared = &exec.operator.0;
        let kept = shared.rows.share(shared.readers.load(Relaxed), || {
            let (task, plan) = (task.clone(), Arc::clone(&shared.plan));
            // A task of its own keeps a chain of shared plans from growing one thread's stack.
            in_parallel((0..task.partitions).map(move |at| keep(task.clone(), plan.clone(), at)))
        });
        let batches = async_try_stream(move |mut out| async move {
            let kept = kept.await?;
            for batch in &kept[task.partition].held {
                out.emit(batch.clone()).await;
            }
            let mut rest = kept[task.partition].rest.read()?;
            while let Some(batch) = rest.try_next().await? {
                out.emit(batch).await;
            }
            Ok(())
        });
        Ok(batches.boxed())
    }
}
