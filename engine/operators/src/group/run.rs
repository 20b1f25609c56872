//! Fills the tables of a grouping, merges them, and hands out the result.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::async_try_stream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::Group;
use super::keys::Keys;
use super::table::Table;
use crate::batch;
use crate::exec::{Batches, Exec, Memory, Plan, Task, partition_count};
use crate::once::in_parallel;
use crate::spill::{MAX_SPLITS, PARTS, Spilled, scatter};

/// Merging this many groups on one thread takes too little time to share out.
const FEW_GROUPS: usize = 1 << 16;

/// States of groups whose keys' hashes start alike.
enum Piece {
    Held(RecordBatch, Arc<Memory>),
    File(Spilled),
}

enum Work {
    /// The memory is that of all batches that were cut from the same table.
    Emit(RecordBatch, Arc<Memory>),
    Merge {
        pieces: Vec<Piece>,
        splits: u32,
    },
}

/// What is left to do, for whichever partition of the output is free.
pub(crate) struct Pending(Mutex<VecDeque<Work>>);

pub(super) fn execute(exec: &Exec<Group>, task: Task) -> Batches {
    let worker = Worker { group: Arc::clone(&exec.operator), task };
    let input = Arc::clone(&exec.inputs[0]);
    let (own, all) = (worker.task.partition, 0..partition_count(&input));
    let pending = match worker.group.spec.is_partitioned {
        true => worker.clone().aggregate(input, own..own + 1).map_ok(Arc::new).boxed(),
        false => exec.run.share(worker.task.partitions, || worker.clone().aggregate(input, all)),
    };
    let batches = async_try_stream(move |mut out| async move {
        let pending = pending.await?;
        loop {
            let Some(work) = pending.0.lock().pop_front() else { return Ok(()) };
            match work {
                Work::Emit(batch, _memory) => out.emit(batch).await,
                Work::Merge { pieces, splits } => {
                    let more = worker.merge(pieces, splits).await?;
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

/// A table within its memory, and what has been moved out of it.
struct Filling {
    worker: Worker,
    table: Table,
    memory: Memory,
    /// Empty, or with the pieces of each part.
    parts: Vec<Vec<Piece>>,
    splits: u32,
}

impl Filling {
    fn new(worker: &Worker, splits: u32) -> Result<Self> {
        let (table, memory) = (Table::new(&worker.group)?, worker.task.memory("GROUP BY", true));
        Ok(Self { worker: worker.clone(), table, memory, parts: Vec::new(), splits })
    }

    async fn add(
        &mut self,
        rows: &RecordBatch,
        add: fn(&mut Table, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        {
            let _timer = self.worker.task.time.timer();
            add(&mut self.table, rows)?;
        }
        // Half as much again is for growing, and for the arrays that the table is turned into.
        let mut room = self.memory.try_resize(self.table.bytes() / 2 * 3);
        if self.table.groups() >= Keys::MAX_GROUPS {
            room = Err(resources_datafusion_err!("GROUP BY has too many groups with one hash"));
        }
        match room {
            Err(error) if self.splits == MAX_SPLITS || self.table.groups() <= 1 => Err(error),
            Err(_) => self.spill().await,
            Ok(()) => Ok(()),
        }
    }

    fn take_states(&mut self) -> Result<impl Iterator<Item = RecordBatch> + use<>> {
        let states =
            std::mem::replace(&mut self.table, Table::new(&self.worker.group)?).states()?;
        self.parts.resize_with(PARTS, Vec::new);
        Ok(batch::slices(states, self.worker.task.batch_size() * PARTS / 4))
    }

    async fn spill(&mut self) -> Result<()> {
        let states = futures::stream::iter(self.take_states()?).map(Ok).boxed();
        let Worker { group, task } = &self.worker;
        let keys = |states: &RecordBatch| Ok(states.columns()[..group.spec.keys.len()].to_vec());
        let schema = Arc::clone(&group.state_schema);
        let files = Spilled::split(task, schema, states, keys, self.splits).await?;
        self.parts.iter_mut().zip(files).for_each(|(part, file)| part.push(Piece::File(file)));
        self.memory.resize(0);
        Ok(())
    }

    /// Splits what is left in the table too, into files if `spills`.
    async fn into_parts(mut self, spills: bool) -> Result<Vec<Vec<Piece>>> {
        if spills {
            self.spill().await?;
            return Ok(self.parts);
        }
        let (slices, memory) = (self.take_states()?, Arc::new(self.memory));
        for states in slices {
            let keys = &states.columns()[..self.worker.group.spec.keys.len()];
            for (part, rows) in self.parts.iter_mut().zip(scatter(&states, keys, self.splits)?) {
                part.push(Piece::Held(rows, Arc::clone(&memory)));
            }
        }
        Ok(self.parts)
    }

    async fn finish(self) -> Result<Vec<Work>> {
        if !self.parts.is_empty() {
            let splits = self.splits + 1;
            let parts = self.into_parts(true).await?.into_iter();
            return Ok(parts.map(|pieces| Work::Merge { pieces, splits }).collect());
        }
        let _timer = self.worker.task.time.timer();
        let output = self.table.output()?;
        self.memory.resize(output.get_array_memory_size());
        let (slices, memory) =
            (batch::slices(output, self.worker.task.batch_size()), Arc::new(self.memory));
        Ok(slices.map(|rows| Work::Emit(rows, Arc::clone(&memory))).collect())
    }
}

impl Worker {
    async fn fill(self, input: Plan, partition: usize) -> Result<Filling> {
        let (mut filling, mut rows) = (Filling::new(&self, 0)?, self.task.read(&input, partition)?);
        while let Some(rows) = rows.try_next().await? {
            filling.add(&rows, Table::add_input).await?;
        }
        if let Some(keys) = self.group.spec.certain_groups.as_ref().filter(|_| partition == 0) {
            filling.add(keys, Table::add_keys).await?;
        }
        Ok(filling)
    }

    async fn aggregate(self, input: Plan, partitions: Range<usize>) -> Result<Pending> {
        let fill = |partition| self.clone().fill(Arc::clone(&input), partition);
        let mut fillings = match partitions.len() {
            1 => vec![fill(partitions.start).await?],
            _ => in_parallel(partitions.map(fill)).await?,
        };
        fillings.sort_by_key(|filling| std::cmp::Reverse(filling.table.groups()));
        let spilled = fillings.iter().any(|filling| !filling.parts.is_empty());
        let others: usize = fillings[1..].iter().map(|filling| filling.table.groups()).sum();
        let work = if spilled || others > FEW_GROUPS.max(2 * fillings[0].table.groups()) {
            let mut parts: Vec<_> = (0..PARTS).map(|_| Vec::new()).collect();
            for more in in_parallel(fillings.into_iter().map(|f| f.into_parts(spilled))).await? {
                parts.iter_mut().zip(more).for_each(|(part, more)| part.extend(more));
            }
            parts.into_iter().map(|pieces| Work::Merge { pieces, splits: 1 }).collect()
        } else {
            let mut largest = fillings.remove(0);
            for Filling { table, memory: _memory, .. } in fillings {
                for states in batch::slices(table.states()?, self.task.batch_size()) {
                    largest.add(&states, Table::add_states).await?;
                }
            }
            largest.finish().await?
        };
        Ok(Pending(Mutex::new(work.into())))
    }

    async fn merge(&self, pieces: Vec<Piece>, splits: u32) -> Result<Vec<Work>> {
        let mut filling = Filling::new(self, splits)?;
        for piece in pieces {
            match piece {
                Piece::Held(states, _memory) => filling.add(&states, Table::add_states).await?,
                Piece::File(file) => {
                    let mut batches = file.read()?;
                    while let Some(states) = batches.try_next().await? {
                        filling.add(&states, Table::add_states).await?;
                    }
                }
            }
        }
        filling.finish().await
    }
}
