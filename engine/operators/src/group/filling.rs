//! A table within its memory, and what has been moved out of it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, resources_datafusion_err};
use futures::{StreamExt, TryStreamExt};

use super::Group;
use super::keys::Keys;
use super::table::Table;
use crate::batch;
use crate::exec::{Memory, Task};
use crate::spill::{MAX_SPLITS, PARTS, Spilled, scatter};

/// States of groups whose keys' hashes start alike.
pub(super) enum Piece {
    Held(RecordBatch, Arc<Memory>),
    File(Spilled),
}

pub(super) enum Work {
    /// The memory is that of all batches that were cut from the same table.
    Emit(RecordBatch, Arc<Memory>),
    Merge(Box<Filling>, Vec<Piece>),
}

pub(super) struct Filling {
    group: Arc<Group>,
    task: Task,
    pub table: Table,
    memory: Memory,
    /// Empty, or with the pieces of each part.
    parts: Vec<Vec<Piece>>,
    /// How often its rows have been split by hash.
    splits: u32,
}

impl Filling {
    pub fn new(group: &Arc<Group>, task: &Task, splits: u32) -> Result<Self> {
        let (table, memory) = (Table::new(group)?, task.memory("GROUP BY", true));
        let (group, task) = (Arc::clone(group), task.clone());
        Ok(Self { group, task, table, memory, parts: Vec::new(), splits })
    }

    pub fn has_spilled(&self) -> bool {
        !self.parts.is_empty()
    }

    pub async fn add(
        &mut self,
        rows: &RecordBatch,
        add: fn(&mut Table, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        {
            let _timer = self.task.time.timer();
            add(&mut self.table, rows)?;
        }
        // Half as much again is for growing, and for the arrays that the table is turned into.
        let bytes = self.table.bytes() / 2 * 3;
        let can_split = self.splits < MAX_SPLITS && self.table.groups() > 1;
        let is_full = self.table.groups() >= Keys::MAX_GROUPS;
        match self.memory.try_resize(bytes) {
            Ok(()) if !is_full => Ok(()),
            _ if can_split => self.spill().await,
            _ if is_full => {
                Err(resources_datafusion_err!("GROUP BY has too many groups with one hash"))
            }
            // Spilling would not help, so it may use what is kept for operators that cannot.
            _ => {
                self.memory = self.task.memory("GROUP BY", false);
                self.memory.try_resize(bytes)
            }
        }
    }

    /// `other` has not spilled.
    pub async fn absorb(&mut self, other: Self) -> Result<()> {
        let Self { table, memory: _memory, .. } = other;
        for states in batch::slices(table.states()?, self.task.batch_size()) {
            self.add(&states, Table::add_states).await?;
        }
        Ok(())
    }

    pub async fn merge(&mut self, pieces: Vec<Piece>) -> Result<()> {
        for piece in pieces {
            match piece {
                Piece::Held(states, _memory) => self.add(&states, Table::add_states).await?,
                Piece::File(file) => {
                    let mut batches = file.read()?;
                    while let Some(states) = batches.try_next().await? {
                        self.add(&states, Table::add_states).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_states(&mut self) -> Result<impl Iterator<Item = RecordBatch> + use<>> {
        let states = std::mem::replace(&mut self.table, Table::new(&self.group)?).states()?;
        self.parts.resize_with(PARTS, Vec::new);
        Ok(batch::slices(states, self.task.batch_size() * PARTS / 4))
    }

    async fn spill(&mut self) -> Result<()> {
        let states = futures::stream::iter(self.take_states()?).map(Ok).boxed();
        let (schema, width) = (Arc::clone(&self.group.state_schema), self.group.spec.keys.len());
        let keys = |states: &RecordBatch| Ok(states.columns()[..width].to_vec());
        let files = Spilled::split(&self.task, schema, states, keys, self.splits).await?;
        self.parts.iter_mut().zip(files).for_each(|(part, file)| part.push(Piece::File(file)));
        self.memory.resize(0);
        Ok(())
    }

    /// Splits what is left in the table too, into files if `spills`.
    pub async fn into_parts(mut self, spills: bool) -> Result<Vec<Vec<Piece>>> {
        if spills {
            self.spill().await?;
            return Ok(self.parts);
        }
        let (slices, memory) = (self.take_states()?, Arc::new(self.memory));
        for states in slices {
            let keys = &states.columns()[..self.group.spec.keys.len()];
            for (part, rows) in self.parts.iter_mut().zip(scatter(&states, keys, self.splits)?) {
                part.push(Piece::Held(rows, Arc::clone(&memory)));
            }
        }
        Ok(self.parts)
    }

    pub async fn finish(self) -> Result<Vec<Work>> {
        if self.has_spilled() {
            let (group, task, splits) =
                (Arc::clone(&self.group), self.task.clone(), self.splits + 1);
            let merge = |pieces| Ok(Work::Merge(Self::new(&group, &task, splits)?.into(), pieces));
            return self.into_parts(true).await?.into_iter().map(merge).collect();
        }
        let _timer = self.task.time.timer();
        let output = self.table.output()?;
        self.memory.resize(output.get_array_memory_size());
        let (slices, memory) =
            (batch::slices(output, self.task.batch_size()), Arc::new(self.memory));
        Ok(slices.map(|rows| Work::Emit(rows, Arc::clone(&memory))).collect())
    }
}
