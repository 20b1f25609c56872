//! Reads a build side into a table, or both sides into files if that does not fit.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream as Batches, SpillFile, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{EmptyRecordBatchStream, SpillManager};
use futures::{StreamExt, TryStreamExt};

use super::Spec;
use super::table::{INDEX_BYTES, NO_ROW, Table, evaluate};
use crate::batch;
use crate::key_set::hash_rows;

const PART_BITS: u32 = 4;
/// A part that is still too large after this many splits is mostly one key.
const MAX_SPLITS: u32 = 4;

/// One side's rows of a part.
struct Spilled {
    manager: SpillManager,
    file: Option<Arc<dyn SpillFile>>,
}

impl Spilled {
    fn read(self) -> Result<Batches> {
        match self.file {
            Some(file) => self.manager.read_spill_as_stream(file, None),
            None => Ok(Box::pin(EmptyRecordBatchStream::new(Arc::clone(self.manager.schema())))),
        }
    }
}

/// The rows of both sides whose keys' hashes start alike.
pub(super) struct Part {
    build: Spilled,
    probe: Spilled,
    splits: u32,
}

pub(super) enum Loaded {
    Table(Table),
    Parts(Vec<Part>),
}

#[derive(Clone)]
pub(super) struct Loader {
    pub spec: Arc<Spec>,
    pub context: Arc<TaskContext>,
    pub spills: SpillMetrics,
    pub time: Time,
}

impl Loader {
    /// `probe` is called only to spill its rows.
    pub async fn load(
        &self,
        mut build: Batches,
        probe: impl FnOnce() -> Result<Batches>,
        splits: u32,
    ) -> Result<Loaded> {
        let consumer = MemoryConsumer::new("a join").with_can_spill(true);
        let memory = consumer.register(self.context.memory_pool());
        let (schema, mut held, mut rows, mut bytes) = (build.schema(), Vec::new(), 0, 0);
        while let Some(next) = build.try_next().await? {
            let columns: Vec<_> = next.columns().iter().cloned().map(batch::compact).collect();
            bytes += columns.iter().map(batch::used_bytes).sum::<usize>();
            rows += next.num_rows();
            held.push(batch::new(&schema, columns, next.num_rows())?);
            // The rows are in memory twice while they are put together.
            match memory.try_resize(bytes + bytes.max(rows * INDEX_BYTES)) {
                Ok(()) if rows < NO_ROW as usize => {}
                Err(error) if splits == MAX_SPLITS => return Err(error),
                _ => {
                    let all = futures::stream::iter(held).map(Ok).chain(build);
                    let all = Box::pin(RecordBatchStreamAdapter::new(schema, all));
                    let builds = self.split(all, &self.spec.build_keys, splits).await?;
                    drop(memory);
                    let probes = self.split(probe()?, &self.spec.probe_keys, splits).await?;
                    let part = |(build, probe)| Part { build, probe, splits: splits + 1 };
                    return Ok(Loaded::Parts(builds.into_iter().zip(probes).map(part).collect()));
                }
            }
        }
        let _timer = self.time.timer();
        let all = concat_batches(&schema, &held)?;
        drop(held);
        Table::new(&self.spec, all, memory).map(Loaded::Table)
    }

    /// A part's table and the rows to probe it with, or else the smaller parts that it makes.
    pub async fn load_part(&self, part: Part) -> Result<(Loaded, Option<Batches>)> {
        let mut probe = Some(part.probe);
        let read = || probe.take().map(Spilled::read).expect("a part is split at most once");
        let loaded = self.load(part.build.read()?, read, part.splits).await?;
        Ok((loaded, probe.map(Spilled::read).transpose()?))
    }

    async fn split(
        &self,
        mut input: Batches,
        keys: &[Arc<dyn PhysicalExpr>],
        splits: u32,
    ) -> Result<Vec<Spilled>> {
        let manager =
            SpillManager::new(self.context.runtime_env(), self.spills.clone(), input.schema());
        let mut files = (0..1 << PART_BITS)
            .map(|_| manager.create_in_progress_file("a join"))
            .collect::<Result<Vec<_>>>()?;
        while let Some(next) = input.try_next().await? {
            for (file, rows) in files.iter_mut().zip(scatter(&next, keys, splits)?) {
                if !rows.is_empty() {
                    file.append_batch(&take_record_batch(&next, &UInt32Array::from(rows))?)?;
                }
            }
        }
        let finished = files.iter_mut().map(|file| file.finish());
        finished.map(|file| Ok(Spilled { manager: manager.clone(), file: file? })).collect()
    }
}

/// The rows of each part. Every split goes by the next bits of the hash.
fn scatter(
    batch: &RecordBatch,
    keys: &[Arc<dyn PhysicalExpr>],
    splits: u32,
) -> Result<Vec<Vec<u32>>> {
    let mut parts = vec![Vec::new(); 1 << PART_BITS];
    for (row, hash) in (0..).zip(hash_rows(&evaluate(keys, batch)?, batch.num_rows())?) {
        parts[(hash << (splits * PART_BITS) >> (u64::BITS - PART_BITS)) as usize].push(row);
    }
    Ok(parts)
}
