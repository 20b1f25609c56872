//! Runs one partition of a join.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{
    SendableRecordBatchStream as Batches, TaskContext, TryEmitter, async_try_stream,
};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::JoinExec;
use super::probe::{Probe, build_rows};
use super::spill::{Loaded, Loader, Part};
use super::table::Table;
use crate::once::Once;

/// What the partitions of a join share.
pub(super) enum Built {
    Table { table: Table, still_probing: AtomicUsize },
    Parts(Mutex<Vec<Part>>),
}

pub(super) type Run = Once<Built>;

pub(super) fn execute(join: &JoinExec, partition: usize, context: Arc<TaskContext>) -> Batches {
    let metrics = BaselineMetrics::new(&join.metrics, partition);
    let loader = Loader {
        spec: Arc::clone(&join.spec),
        context,
        spills: SpillMetrics::new(&join.metrics, partition),
        time: metrics.elapsed_compute().clone(),
    };
    let partitions = join.properties.partitioning.partition_count();
    let built = join.run.share(partitions, || {
        build(loader.clone(), Arc::clone(&join.build), Arc::clone(&join.probe), partitions)
    });
    let probe = Arc::clone(&join.probe);
    let batches = async_try_stream(move |emitter| async move {
        let mut output = Output { loader, metrics, emitter };
        match built.await?.as_ref() {
            Built::Table { table, still_probing } => {
                if table.rows.num_rows() > 0 || !output.loader.spec.drops_unmatched_probe_rows() {
                    let rows = probe.execute(partition, Arc::clone(&output.loader.context))?;
                    output.probe(table, rows).await?;
                }
                if still_probing.fetch_sub(1, Ordering::AcqRel) == 1 {
                    output.finish(table).await?;
                }
                Ok(())
            }
            Built::Parts(parts) => output.join_parts(parts).await,
        }
    });
    // Empty batches are dropped only here, so that a long run of misses can still be cancelled.
    let batches = cooperative(RecordBatchStreamAdapter::new(join.schema(), Box::pin(batches)));
    let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    Box::pin(RecordBatchStreamAdapter::new(join.schema(), batches))
}

async fn build(
    loader: Loader,
    build: Arc<dyn ExecutionPlan>,
    probe: Arc<dyn ExecutionPlan>,
    partitions: usize,
) -> Result<Built> {
    let all = |input| execute_stream(input, Arc::clone(&loader.context));
    Ok(match loader.load(all(build)?, || all(probe), 0).await? {
        Loaded::Table(table) => {
            table.publish_keys(&loader.spec)?;
            Built::Table { table, still_probing: AtomicUsize::new(partitions) }
        }
        Loaded::Parts(parts) => Built::Parts(Mutex::new(parts)),
    })
}

struct Output {
    loader: Loader,
    metrics: BaselineMetrics,
    emitter: TryEmitter<RecordBatch, DataFusionError>,
}

impl Output {
    async fn emit(&mut self, batch: RecordBatch) {
        self.metrics.record_output(batch.num_rows());
        self.emitter.emit(batch).await;
    }

    async fn probe(&mut self, table: &Table, mut rows: Batches) -> Result<()> {
        let Loader { spec, context, time, .. } = self.loader.clone();
        let batch_size = context.session_config().batch_size();
        while let Some(batch) = rows.try_next().await? {
            let mut timer = time.timer();
            let mut probe = Probe::new(&spec, table, batch)?;
            while let Some(joined) = probe.next(batch_size)? {
                timer.stop();
                self.emit(joined).await;
                timer.restart();
            }
        }
        Ok(())
    }

    async fn finish(&mut self, table: &Table) -> Result<()> {
        let (rows, batch_size) =
            (table.matched.len(), self.loader.context.session_config().batch_size());
        for start in (0..rows).step_by(batch_size) {
            let batch = build_rows(&self.loader.spec, table, start..rows.min(start + batch_size))?;
            self.emit(batch).await;
        }
        Ok(())
    }

    async fn join_parts(&mut self, parts: &Mutex<Vec<Part>>) -> Result<()> {
        loop {
            let Some(part) = parts.lock().pop() else { return Ok(()) };
            match self.loader.load_part(part).await? {
                (Loaded::Table(table), rows) => {
                    if let Some(rows) = rows {
                        self.probe(&table, rows).await?;
                    }
                    self.finish(&table).await?;
                }
                (Loaded::Parts(smaller), _) => parts.lock().extend(smaller),
            }
        }
    }
}
