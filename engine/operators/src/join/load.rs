//! Reads a build side into a table, or both sides into files if that does not fit.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt};

use super::JoinSpec;
use super::table::{INDEX_BYTES, NO_ROW, Table};
use crate::batch;
use crate::exec::{Batches, Task};
use crate::spill::{MAX_SPLITS, Spilled};

/// The rows of both sides whose keys' hashes start alike.
pub(crate) struct Part {
    pub build: Spilled,
    pub probe: Spilled,
    pub splits: u32,
}

pub(super) enum Loaded {
    Table(Table),
    Parts(Vec<Part>),
}

#[derive(Clone)]
pub(super) struct Loader {
    pub spec: Arc<JoinSpec>,
    pub task: Task,
    /// Of the build side and the probe side.
    pub schemas: [SchemaRef; 2],
}

impl Loader {
    /// `probe` is called only to spill its rows.
    pub async fn load(
        &self,
        mut build: Batches,
        probe: impl FnOnce() -> Result<Batches>,
        splits: u32,
    ) -> Result<Loaded> {
        let can_split = splits < MAX_SPLITS && !self.spec.build_keys.is_empty();
        let memory = self.task.memory("a join", can_split);
        let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(next) = build.try_next().await? {
            let next = batch::compacted(next)?;
            (bytes, rows) = (bytes + batch::bytes(&next), rows + next.num_rows());
            held.push(next);
            // The rows are in memory twice while they are put together.
            match memory.try_resize(bytes + bytes.max(rows * INDEX_BYTES)) {
                Ok(()) if rows < NO_ROW as usize => {}
                Err(error) if !can_split => return Err(error),
                _ => {
                    let all = futures::stream::iter(held).map(Ok).chain(build).boxed();
                    let builds = self.split(0, all, &self.spec.build_keys, splits).await?;
                    drop(memory);
                    let probes = self.split(1, probe()?, &self.spec.probe_keys, splits).await?;
                    let part = |(build, probe)| Part { build, probe, splits: splits + 1 };
                    return Ok(Loaded::Parts(builds.into_iter().zip(probes).map(part).collect()));
                }
            }
        }
        let _timer = self.task.time.timer();
        let all = batch::concat_rows(&self.schemas[0], &held)?;
        drop(held);
        Table::new(&self.spec, all, bytes, memory).map(Loaded::Table)
    }

    async fn split(
        &self,
        side: usize,
        input: Batches,
        keys: &[PhysicalExprRef],
        splits: u32,
    ) -> Result<Vec<Spilled>> {
        let schema = Arc::clone(&self.schemas[side]);
        Spilled::split(&self.task, schema, input, |rows| batch::evaluate(keys, rows), splits).await
    }
}
