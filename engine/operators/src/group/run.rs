//! Fills the tables of a grouping, merges them, and hands out the result.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, async_try_stream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::Group;
use super::filling::{Filling, Work};
use super::table::Table;
use crate::batch;
use crate::exec::{Batches, Exec, Plan, Task, partition_count};
use crate::once::in_parallel;
use crate::spill::{PARTS, scatter};

/// What is left to do, for whichever partition of the output is free.
pub(crate) struct Pending(Mutex<VecDeque<Work>>);

pub(super) fn execute(exec: &Exec<Group>, task: Task) -> Batches {
    let (own, partitions, input) = (task.partition, task.partitions, Arc::clone(&exec.inputs[0]));
    let (all, worker) =
        (0..partition_count(&input), Worker { group: Arc::clone(&exec.operator), task });
    let pending = match worker.group.spec.is_partitioned {
        true => worker.aggregate(input, own..own + 1).map_ok(Arc::new).boxed(),
        false => exec.run.share(partitions, || worker.aggregate(input, all)),
    };
    let batches = async_try_stream(move |mut out| async move {
        let pending = pending.await?;
        loop {
            let Some(work) = pending.0.lock().pop_front() else { return Ok(()) };
            match work {
                Work::Emit(batch, _memory) => out.emit(batch).await,
                Work::Merge(mut filling, pieces) => {
                    filling.merge(pieces).await?;
                    let more = filling.finish().await?;
                    let mut pending = pending.0.lock();
                    more.into_iter().rev().for_each(|work| pending.push_front(work));
                }
            }
        }
    });
    batches.boxed()
}

#[derive(Clone)]
struct Worker {
    group: Arc<Group>,
    task: Task,
}

/// A table for each part of the keys' hashes, which all threads fill. They need no merging.
#[derive(Default)]
struct Common([tokio::sync::Mutex<Option<Filling>>; PARTS]);

impl Worker {
    /// So many groups take too little time to merge for it to be shared out.
    fn few_groups(&self) -> usize {
        8 * self.task.batch_size()
    }

    async fn fill(
        self,
        input: Plan,
        partition: usize,
        common: Option<Arc<Common>>,
    ) -> Result<Filling> {
        let mut filling = Filling::new(&self.group, &self.task, 0)?;
        let (mut input, mut seen) = (self.task.read(&input, partition)?, 0);
        while let Some(rows) = input.try_next().await? {
            filling.add(&rows, Table::add_input).await?;
            seen += rows.num_rows();
            if let Some(common) = &common
                && filling.table.groups() > (2 * self.few_groups()).max(seen / 2)
                && !filling.table.keys().is_direct()
            {
                self.fill_common(input, common, partition).await?;
                break;
            }
        }
        if let Some(keys) = self.group.spec.certain_groups.as_ref().filter(|_| partition == 0) {
            filling.add(keys, Table::add_keys).await?;
        }
        Ok(filling)
    }

    /// For rows that are mostly groups of their own, which a merge would handle a second time.
    async fn fill_common(
        &self,
        input: SendableRecordBatchStream,
        common: &Common,
        partition: usize,
    ) -> Result<()> {
        const GATHERED_BYTES: usize = 8 << 20;
        let (mut input, memory) = (input.fuse(), self.task.memory("GROUP BY", true));
        while !input.is_done() {
            let (mut gathered, mut bytes): (Vec<Vec<RecordBatch>>, _) = (Vec::new(), 0);
            while let Some(rows) = input.try_next().await? {
                let _timer = self.task.time.timer();
                let keys = self.group.spec.keys.iter().map(|&at| Arc::clone(rows.column(at)));
                gathered.push(scatter(&rows, &keys.collect::<Vec<_>>(), 0)?);
                bytes += batch::bytes(&rows);
                if bytes > GATHERED_BYTES || memory.try_resize(bytes).is_err() {
                    break;
                }
            }
            let mut waiting: VecDeque<_> =
                (0..PARTS).map(|at| (at + 7 * partition) % PARTS).collect();
            while !waiting.is_empty() {
                let is_free = |&part: &usize| common.0[part].try_lock().is_ok();
                let free = waiting.iter().position(is_free).unwrap_or(0);
                let Some(part) = waiting.remove(free) else { break };
                let mut place = common.0[part].lock().await;
                let mut filling = self.part(place.take())?;
                for rows in gathered.iter().map(|parts| &parts[part]).filter(|r| r.num_rows() > 0) {
                    filling.add(rows, Table::add_input).await?;
                }
                *place = Some(filling);
            }
        }
        Ok(())
    }

    fn part(&self, begun: Option<Filling>) -> Result<Filling> {
        begun.map_or_else(|| Filling::new(&self.group, &self.task, 1), Ok)
    }

    async fn aggregate(self, input: Plan, partitions: Range<usize>) -> Result<Pending> {
        let common = Arc::new(Common::default());
        let shared = (partitions.len() > 1).then_some(&common);
        let fill = |partition| self.clone().fill(Arc::clone(&input), partition, shared.cloned());
        let mut fillings = match partitions.len() {
            1 => vec![fill(partitions.start).await?],
            _ => in_parallel(partitions.map(fill)).await?,
        };
        fillings.sort_by_key(|filling| std::cmp::Reverse(filling.table.groups()));
        let spilled = fillings.iter().any(Filling::has_spilled);
        let others: usize = fillings[1..].iter().map(|filling| filling.table.groups()).sum();
        let largest = fillings[0].table.keys();
        let quickly_merged = if largest.is_mostly_hashed() { 0 } else { 2 * largest.groups() };
        let is_split = spilled || others > self.few_groups().max(quickly_merged);
        let mut parts = Vec::new();
        for part in &common.0 {
            parts.push(part.lock().await.take());
        }
        if parts.iter().all(Option::is_none) && !is_split {
            let mut largest = fillings.remove(0);
            for other in fillings {
                largest.absorb(other).await?;
            }
            return Ok(Pending(Mutex::new(largest.finish().await?.into())));
        }
        let mut pieces: Vec<_> = (0..PARTS).map(|_| Vec::new()).collect();
        for more in in_parallel(fillings.into_iter().map(|f| f.into_parts(spilled))).await? {
            pieces.iter_mut().zip(more).for_each(|(pieces, more)| pieces.extend(more));
        }
        let merge = |(part, pieces)| Ok(Work::Merge(self.part(part)?.into(), pieces));
        Ok(Pending(Mutex::new(parts.into_iter().zip(pieces).map(merge).collect::<Result<_>>()?)))
    }
}
