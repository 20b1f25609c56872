//! Aggregates that keep each group's values, or its distinct values, in order of arrival.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt32Array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, filter, take};
use arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use parking_lot::Mutex;
use skep_model::{error, list_field};

use super::summary::wanted_rows;
use super::udaf::{Method, Setup};

/// Gives a result for each list, none of which is NULL or holds a NULL.
pub(super) type Finish = fn(&ListArray, &Setup) -> skep_model::Result<ArrayRef>;

pub(super) struct Collector {
    method: Method,
    setup: Setup,
    distinct: bool,
    group_count: usize,
    store: Store,
}

enum Store {
    /// Batches of values with their groups, and their size in bytes.
    All(Vec<[ArrayRef; 2]>, usize),
    /// Pairs of a group and a value. The lock only makes the table `Sync`.
    Distinct(Mutex<Box<dyn GroupValues>>),
    /// A list for each group, as results are made from.
    Lists(ListArray),
}

impl Default for Store {
    fn default() -> Self {
        Self::All(vec![], 0)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collector of {} groups", self.group_count)
    }
}

impl Collector {
    pub fn new(method: Method, setup: Setup, distinct: bool) -> Self {
        Self { method, setup, distinct, group_count: 0, store: Store::default() }
    }

    pub fn emptied(&self) -> Self {
        Self::new(self.method, self.setup.clone(), self.distinct)
    }

    pub fn input_type(&self) -> &DataType {
        &self.setup.input
    }

    fn add(&mut self, groups: ArrayRef, values: ArrayRef) -> Result<()> {
        if let Store::Lists(lists) = &self.store {
            let (groups, values) = flatten(lists, 0..lists.len());
            self.store = Store::default();
            self.add(groups, values)?;
        }
        match &mut self.store {
            _ if values.is_empty() => {}
            Store::Distinct(pairs) => pairs.get_mut().intern(&[groups, values], &mut vec![])?,
            Store::All(batches, size) if !self.distinct => {
                let values = compact(values)?;
                *size += groups.get_buffer_memory_size() + values.get_array_memory_size();
                batches.push([groups, values]);
            }
            _ => {
                let group = Field::new("group", DataType::UInt32, false);
                let schema =
                    Schema::new(vec![group, Field::new("value", self.setup.input.clone(), true)]);
                self.store =
                    Store::Distinct(new_group_values(schema.into(), &GroupOrdering::None)?.into());
                self.add(groups, values)?;
            }
        }
        Ok(())
    }

    /// The lists of all groups, which stay in the store.
    fn lists(&mut self) -> Result<ListArray> {
        let columns = match std::mem::take(&mut self.store) {
            Store::Lists(lists) => {
                self.store = Store::Lists(lists.clone());
                return Ok(lists);
            }
            Store::Distinct(pairs) => pairs.into_inner().emit(EmitTo::All)?,
            Store::All(batches, _) if batches.is_empty() => {
                [&DataType::UInt32, &self.setup.input].map(new_empty_array).into()
            }
            Store::All(batches, _) => {
                let column =
                    |at: usize| concat(&batches.iter().map(|b| b[at].as_ref()).collect::<Vec<_>>());
                vec![column(0)?, column(1)?]
            }
        };
        let lists = by_group(
            columns[0].as_primitive::<UInt32Type>().values(),
            &columns[1],
            self.group_count,
        )?;
        self.store = Store::Lists(lists.clone());
        Ok(lists)
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<ListArray> {
        let lists = self.lists()?;
        let count = if let EmitTo::First(count) = emit_to { count } else { lists.len() };
        self.group_count -= count;
        self.store = match self.group_count {
            0 => Store::default(),
            left => Store::Lists(lists.slice(count, left)),
        };
        Ok(lists.slice(0, count))
    }

    fn finish(&self, lists: &ListArray) -> Result<ArrayRef> {
        match self.method {
            Method::Collect(finish) => Ok(finish(lists, &self.setup)?),
            Method::Summarize(start) => {
                let (groups, values) = flatten(lists, 0..lists.len());
                let groups = groups.as_primitive::<UInt32Type>().values();
                let groups: Vec<_> = groups.iter().map(|&group| group as usize).collect();
                let mut summaries = start(self.setup.clone());
                summaries.update_batch(&[values], &groups, None, lists.len())?;
                summaries.evaluate(EmitTo::All)
            }
        }
    }
}

/// A copy that does not keep the rest of the batch alive.
fn compact(values: ArrayRef) -> Result<ArrayRef> {
    if let Some(text) = values.as_string_view_opt() {
        return Ok(Arc::new(text.gc()));
    }
    Ok(take(&values, &UInt32Array::from_iter_values(0..values.len() as u32), None)?)
}

/// The group of each element, given that of each list, and the elements.
fn flatten(lists: &ListArray, groups: impl Iterator<Item = usize>) -> (ArrayRef, ArrayRef) {
    let groups = groups.zip(lists.offsets().lengths());
    let groups = groups.flat_map(|(group, length)| std::iter::repeat_n(group as u32, length));
    let groups = UInt32Array::from(groups.collect::<Vec<_>>());
    let values = lists.values().slice(lists.offsets()[0] as usize, groups.len());
    (Arc::new(groups), values)
}

/// A stable counting sort.
fn by_group(groups: &[u32], values: &ArrayRef, group_count: usize) -> Result<ListArray> {
    if i32::try_from(values.len()).is_err() {
        return Err(error!(Limit, "an aggregate holds more than {} values", i32::MAX).into());
    }
    let mut lengths = vec![0; group_count];
    groups.iter().for_each(|&group| lengths[group as usize] += 1);
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let values = if groups.is_sorted() {
        values.clone()
    } else {
        let (mut next, mut order) = (offsets.to_vec(), vec![0; groups.len()]);
        for (row, &group) in groups.iter().enumerate() {
            order[next[group as usize] as usize] = row as u32;
            next[group as usize] += 1;
        }
        take(values, &UInt32Array::from(order), None)?
    };
    Ok(ListArray::try_new(list_field(values.data_type().clone()), offsets, values, None)?)
}

/// The values that count, and their groups.
fn wanted(
    values: &ArrayRef,
    groups: impl Iterator<Item = usize>,
    passing: Option<&BooleanArray>,
) -> Result<(ArrayRef, ArrayRef)> {
    let groups = UInt32Array::from_iter_values(groups.map(|group| group as u32));
    Ok(match wanted_rows(values, passing) {
        None => (Arc::new(groups), values.clone()),
        Some(wanted) => {
            let wanted = BooleanArray::new(wanted.into_inner(), None);
            (filter(&groups, &wanted)?, filter(values, &wanted)?)
        }
    })
}

impl GroupsAccumulator for Collector {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        let (groups, values) = wanted(&values[0], groups.iter().copied(), filter)?;
        self.add(groups, values)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        let (groups, values) = flatten(states[0].as_list(), groups.iter().copied());
        self.add(groups, values)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let lists = self.emit(emit_to)?;
        self.finish(&lists)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.emit(emit_to)?)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = values[0].len();
        let (groups, values) = wanted(&values[0], 0..rows, filter)?;
        Ok(vec![Arc::new(by_group(groups.as_primitive::<UInt32Type>().values(), &values, rows)?)])
    }

    fn size(&self) -> usize {
        match &self.store {
            Store::All(_, size) => *size,
            Store::Distinct(pairs) => pairs.lock().size(),
            Store::Lists(lists) => lists.get_array_memory_size(),
        }
    }
}

impl Accumulator for Collector {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.group_count = 1;
        Ok(vec![ScalarValue::List(self.lists()?.into())])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.group_count = 1;
        let lists = self.lists()?;
        ScalarValue::try_from_array(&self.finish(&lists)?, 0)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
