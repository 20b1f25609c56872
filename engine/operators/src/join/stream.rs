//! Runs one partition of a join.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{TryEmitter, async_try_stream};
use datafusion::physical_plan::execute_stream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::load::{Loaded, Loader, Part};
use super::probe::{Probe, build_rows};
use super::table::Table;
use super::{JoinSpec, drops_unmatched_probe_rows};
use crate::exec::{Batches, Exec, Plan, Task};

/// What the partitions of a join share.
pub(crate) enum Built {
    Table { table: Box<Table>, still_probing: AtomicUsize },
    Parts(Mutex<Vec<Part>>),
}

pub(super) fn execute(join: &Exec<JoinSpec>, task: Task) -> Batches {
    let [build_side, probe_side] = [0, 1].map(|side| Arc::clone(&join.inputs[side]));
    let schemas = [build_side.schema(), probe_side.schema()];
    let loader = Loader { spec: Arc::clone(&join.operator), task, schemas };
    let start = || build(loader.clone(), build_side, Arc::clone(&probe_side));
    let built = match loader.spec.is_partitioned {
        true => start().map_ok(Arc::new).boxed(),
        false => join.run.share(loader.task.partitions, start),
    };
    let batches = async_try_stream(move |emitter| async move {
        let mut output = Output { loader: &loader, emitter };
        match built.await?.as_ref() {
            Built::Table { table, still_probing } => {
                if table.rows.num_rows() > 0 || !drops_unmatched_probe_rows(loader.spec.kind) {
                    let rows = loader.task.read(&probe_side, loader.task.partition)?;
                    output.probe(table, rows.boxed()).await?;
                }
                if still_probing.fetch_sub(1, Ordering::AcqRel) == 1 {
                    output.finish(table).await?;
                }
                Ok(())
            }
            Built::Parts(parts) => output.join_parts(parts).await,
        }
    });
    batches.boxed()
}

async fn build(loader: Loader, build: Plan, probe: Plan) -> Result<Built> {
    let Loader { spec, task, .. } = &loader;
    let all = |input| match spec.is_partitioned {
        true => Ok(task.read(&input, task.partition)?.boxed()),
        false => Ok(execute_stream(input, Arc::clone(&task.context))?.boxed()),
    };
    Ok(match loader.load(all(build)?, || all(probe), 0).await? {
        Loaded::Table(table) => {
            table.publish_keys(spec)?;
            let probers = if spec.is_partitioned { 1 } else { task.partitions };
            Built::Table { table: Box::new(table), still_probing: probers.into() }
        }
        Loaded::Parts(parts) => Built::Parts(Mutex::new(parts)),
    })
}

struct Output<'a> {
    loader: &'a Loader,
    emitter: TryEmitter<RecordBatch, DataFusionError>,
}

impl Output<'_> {
    async fn probe(&mut self, table: &Table, mut rows: Batches) -> Result<()> {
        let Loader { spec, task, .. } = self.loader;
        while let Some(batch) = rows.try_next().await? {
            let mut timer = task.time.timer();
            let mut probe = Probe::new(spec, table, batch)?;
            while let Some(joined) = probe.next(task.batch_size())? {
                timer.stop();
                self.emitter.emit(joined).await;
                timer.restart();
            }
        }
        Ok(())
    }

    async fn finish(&mut self, table: &Table) -> Result<()> {
        let (rows, batch_size) = (table.matched.len(), self.loader.task.batch_size());
        for start in (0..rows).step_by(batch_size) {
            let batch = build_rows(&self.loader.spec, table, start..rows.min(start + batch_size))?;
            self.emitter.emit(batch).await;
        }
        Ok(())
    }

    async fn join_parts(&mut self, parts: &Mutex<Vec<Part>>) -> Result<()> {
        loop {
            let Some(Part { build, probe, splits }) = parts.lock().pop() else { return Ok(()) };
            match self.loader.load(build.read()?, || probe.read(), splits).await? {
                Loaded::Table(table) => {
                    self.probe(&table, probe.read()?).await?;
                    self.finish(&table).await?;
                }
                Loaded::Parts(smaller) => parts.lock().extend(smaller),
            }
        }
    }
}
