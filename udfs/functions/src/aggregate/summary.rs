//! Aggregates that reduce a group to a small state, which travels between stages as bytes.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryBuilder};
use arrow::buffer::NullBuffer;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::udaf::Setup;

pub(super) trait Summary: Clone + Debug + Send + Sync + 'static {
    type Value: Copy;

    /// Reads the rows of an input array.
    fn reader(array: &dyn Array) -> impl Fn(usize) -> Self::Value;
    fn add(&mut self, value: Self::Value);
    fn merge(&mut self, other: &Self);
    fn encode(&self, out: &mut Vec<u8>);
    /// Takes its settings, if it has any, from `self`.
    fn decode(&self, bytes: &[u8]) -> Self;

    fn heap_size(&self) -> usize {
        0
    }
}

/// The `N`-byte words of an encoded summary.
pub(super) fn words<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [u8; N]> {
    bytes.as_chunks().0.iter().copied()
}

/// Gives a result for each summary.
pub(super) type Finish<S> = fn(&[S], &Setup) -> ArrayRef;

pub(super) trait Summaries: GroupsAccumulator {
    /// The same aggregate of one group, from which rows can be taken again if `sliding`.
    fn single(self: Box<Self>, sliding: bool) -> Box<dyn Accumulator>;
}

pub(super) fn summaries<S: Summary>(
    empty: S,
    finish: Finish<S>,
    setup: Setup,
) -> Box<dyn Summaries> {
    Box::new(Groups { empty, finish, setup, groups: vec![], heap_size: 0 })
}

/// The rows that have a value and pass the filter, or `None` if all do.
pub(super) fn wanted_rows(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.and_then(|filter| {
        NullBuffer::union(Some(&NullBuffer::new(filter.values().clone())), filter.nulls())
    });
    NullBuffer::union(values.logical_nulls().as_ref(), passing.as_ref())
        .filter(|wanted| wanted.null_count() > 0)
}

#[inline]
fn for_each_row(values: &dyn Array, filter: Option<&BooleanArray>, visit: impl FnMut(usize)) {
    match wanted_rows(values, filter) {
        Some(wanted) => wanted.valid_indices().for_each(visit),
        None => (0..values.len()).for_each(visit),
    }
}

fn encode<S: Summary>(summaries: impl Iterator<Item = Option<S>>) -> ArrayRef {
    let mut states = LargeBinaryBuilder::with_capacity(summaries.size_hint().0, 0);
    let mut buffer = vec![];
    for summary in summaries {
        buffer.clear();
        states.append_option(summary.map(|summary| summary.encode(&mut buffer)).map(|()| &buffer));
    }
    Arc::new(states.finish())
}

#[derive(Debug)]
struct Groups<S> {
    empty: S,
    finish: Finish<S>,
    setup: Setup,
    groups: Vec<S>,
    heap_size: usize,
}

impl<S: Summary> Groups<S> {
    #[inline]
    fn change(&mut self, group: usize, change: impl FnOnce(&mut S)) {
        let summary = &mut self.groups[group];
        self.heap_size -= summary.heap_size();
        change(summary);
        self.heap_size += summary.heap_size();
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<S> {
        let taken = emit_to.take_needed(&mut self.groups);
        self.heap_size -= taken.iter().map(S::heap_size).sum::<usize>();
        taken
    }

    fn of_value(&self, value: S::Value) -> S {
        let mut summary = self.empty.clone();
        summary.add(value);
        summary
    }
}

impl<S: Summary> Summaries for Groups<S> {
    fn single(self: Box<Self>, sliding: bool) -> Box<dyn Accumulator> {
        let total = self.empty.clone();
        Box::new(Single { kind: *self, total, newer: sliding.then(Vec::new), older: vec![] })
    }
}

impl<S: Summary> GroupsAccumulator for Groups<S> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, self.empty.clone());
        let value = S::reader(&values[0]);
        for_each_row(&values[0], filter, |row| self.change(groups[row], |s| s.add(value(row))));
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, self.empty.clone());
        for (state, &group) in states[0].as_binary::<i64>().iter().zip(groups) {
            if let Some(other) = state.map(|state| self.empty.decode(state)) {
                self.change(group, |summary| summary.merge(&other));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let summaries = self.take(emit_to);
        Ok((self.finish)(&summaries, &self.setup))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![encode(self.take(emit_to).into_iter().map(Some))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (value, wanted) = (S::reader(&values[0]), wanted_rows(&values[0], filter));
        let is_wanted = |row| wanted.as_ref().is_none_or(|wanted| wanted.is_valid(row));
        let rows =
            (0..values[0].len()).map(|row| is_wanted(row).then(|| self.of_value(value(row))));
        Ok(vec![encode(rows)])
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<S>() + self.heap_size
    }
}

/// One group. A sliding frame is a queue made of two stacks, so each row costs a constant time
/// and nothing is ever subtracted, which floating point would not forgive.
#[derive(Debug)]
struct Single<S: Summary> {
    kind: Groups<S>,
    /// Of all rows that are not in `older`.
    total: S,
    /// Those rows one by one, if the frame slides.
    newer: Option<Vec<S>>,
    /// The oldest row is last. Each entry sums up its row and the entries before it.
    older: Vec<S>,
}

impl<S: Summary> Accumulator for Single<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let value = S::reader(&values[0]);
        for_each_row(&values[0], None, |row| self.total.add(value(row)));
        if let Some(newer) = &mut self.newer {
            for_each_row(&values[0], None, |row| newer.push(self.kind.of_value(value(row))));
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].logical_null_count()..values[0].len() {
            if self.older.is_empty() {
                for mut summary in self.newer.iter_mut().flat_map(|newer| newer.drain(..).rev()) {
                    if let Some(later) = self.older.last() {
                        summary.merge(later);
                    }
                    self.older.push(summary);
                }
                self.total = self.kind.empty.clone();
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.newer.is_some()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i64>().iter().flatten() {
            self.total.merge(&self.kind.empty.decode(state));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut state = vec![];
        self.total.encode(&mut state);
        Ok(vec![ScalarValue::LargeBinary(Some(state))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut all = self.older.last().unwrap_or(&self.kind.empty).clone();
        all.merge(&self.total);
        ScalarValue::try_from_array(&(self.kind.finish)(&[all], &self.kind.setup), 0)
    }

    fn size(&self) -> usize {
        let rows = self.older.capacity() + self.newer.as_ref().map_or(0, Vec::capacity);
        size_of::<Self>() + rows * size_of::<S>() + self.total.heap_size()
    }
}
