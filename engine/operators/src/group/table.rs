//! The groups that one thread has met, with the state of each aggregate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::keys::Keys;
use super::{CallInput, Group};
use crate::batch;

pub(crate) fn accumulator(
    function: &Arc<AggregateFunctionExpr>,
) -> Result<Box<dyn GroupsAccumulator>> {
    if let Some(own) = super::totals::accumulator(function) {
        return Ok(own);
    }
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    let function = Arc::clone(function);
    Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
}

impl CallInput {
    fn add(
        &self,
        state: &mut dyn GroupsAccumulator,
        rows: &RecordBatch,
        ids: &[usize],
        groups: usize,
    ) -> Result<()> {
        match self {
            Self::Values { args, filter } => {
                let passing = filter.as_ref().map(|filter| batch::passing(filter, rows));
                let passing = passing.transpose()?.map(BooleanArray::from);
                state.update_batch(&batch::evaluate(args, rows)?, ids, passing.as_ref(), groups)
            }
            Self::States(at, _) => state.merge_batch(&rows.columns()[at.clone()], ids, groups),
        }
    }
}

/// The output for rows that are each a group.
pub(super) fn finish_each(group: &Group, rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns: Vec<_> = group.spec.keys.iter().map(|&at| rows.column(at).clone()).collect();
    let ids = Vec::from_iter(0..rows.num_rows());
    for call in &group.spec.calls {
        let mut state = accumulator(&call.function)?;
        call.input.add(state.as_mut(), rows, &ids, ids.len())?;
        columns.push(state.evaluate(EmitTo::All)?);
    }
    batch::new(&group.schema, columns, ids.len())
}

pub(super) struct Table {
    group: Arc<Group>,
    keys: Keys,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    ids: Vec<usize>,
}

impl Table {
    pub fn new(group: &Arc<Group>) -> Result<Self> {
        let types = group.state_schema.fields().iter().map(|field| field.data_type());
        let accumulators = group.spec.calls.iter().map(|call| match group.spec.keys.len() {
            0 => Ok(Box::new(OneGroup(call.function.create_accumulator()?)) as _),
            _ => accumulator(&call.function),
        });
        Ok(Self {
            group: Arc::clone(group),
            keys: Keys::new(types.take(group.spec.keys.len()))?,
            accumulators: accumulators.collect::<Result<_>>()?,
            ids: Vec::new(),
        })
    }

    pub fn groups(&self) -> usize {
        self.keys.groups()
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.accumulators.iter().map(|state| state.size()).sum::<usize>()
    }

    fn intern(&mut self, keys: &[ArrayRef], rows: usize) -> Result<usize> {
        if !keys.is_empty() {
            self.keys.intern(keys, rows, &mut self.ids)?;
        }
        Ok(self.groups())
    }

    /// Adds a batch of the operator's input.
    pub fn add_input(&mut self, rows: &RecordBatch) -> Result<()> {
        let keys: Vec<_> = self.group.spec.keys.iter().map(|&at| rows.column(at).clone()).collect();
        let groups = self.intern(&keys, rows.num_rows())?;
        for (call, state) in self.group.spec.calls.iter().zip(&mut self.accumulators) {
            call.input.add(state.as_mut(), rows, &self.ids, groups)?;
        }
        Ok(())
    }

    /// Adds what [`Self::states`] gave.
    pub fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, mut rest) = states.columns().split_at(self.group.spec.keys.len());
        let groups = self.intern(keys, states.num_rows())?;
        for (&width, state) in self.group.state_widths.iter().zip(&mut self.accumulators) {
            state.merge_batch(&rest[..width], &self.ids, groups)?;
            rest = &rest[width..];
        }
        Ok(())
    }

    /// Adds groups that have no rows.
    pub fn add_keys(&mut self, keys: &RecordBatch) -> Result<()> {
        let groups = self.intern(keys.columns(), keys.num_rows())?;
        for (call, state) in self.group.spec.calls.iter().zip(&mut self.accumulators) {
            let empty = call.function.create_accumulator()?.state()?;
            let empty = empty.iter().map(|value| value.to_array_of_size(keys.num_rows()));
            state.merge_batch(&empty.collect::<Result<Vec<_>>>()?, &self.ids, groups)?;
        }
        Ok(())
    }

    pub fn states(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.group.state_schema);
        self.finish(schema, |state| state.state(EmitTo::All))
    }

    pub fn output(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.group.schema);
        match self.group.spec.gives_states {
            true => self.states(),
            false => self.finish(schema, |state| Ok(vec![state.evaluate(EmitTo::All)?])),
        }
    }

    fn finish(
        self,
        schema: datafusion::arrow::datatypes::SchemaRef,
        emit: impl Fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let groups = self.groups();
        if groups == 0 {
            return Ok(RecordBatch::new_empty(schema));
        }
        let mut columns = self.keys.finish()?;
        for mut state in self.accumulators {
            columns.extend(emit(state.as_mut())?);
        }
        batch::new(&schema, columns, groups)
    }
}

/// The aggregate of all rows, which needs no group for each.
struct OneGroup(Box<dyn Accumulator>);

impl GroupsAccumulator for OneGroup {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        _: &[usize],
        passing: Option<&BooleanArray>,
        _: usize,
    ) -> Result<()> {
        let Some(passing) = passing else { return self.0.update_batch(values) };
        let values = values.iter().map(|column| filter(column, passing));
        self.0.update_batch(&values.collect::<Result<Vec<_>, _>>()?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], _: &[usize], _: usize) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        self.0.evaluate()?.to_array()
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state()?.iter().map(ScalarValue::to_array).collect()
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("rows are always aggregated")
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
