//! GROUP BY.
//!
//! Each partition of the input is aggregated into a [`table`] of its own, and the tables are then
//! merged. One that outgrows its memory is split by hash into files, and starts again empty; the
//! merging is then done part by part ([`filling`]). Rows that seldom share a group go straight to
//! tables that the partitions have in common ([`run`]).

mod filling;
pub(crate) mod keys;
mod level;
mod pairs;
mod run;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod totals;
mod values;
mod views;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::exec::{Batches, Exec, Operator, Plan, Task, listed};
use crate::once::Once;

#[derive(Clone, Debug)]
pub enum CallInput {
    Values {
        args: Vec<PhysicalExprRef>,
        filter: Option<PhysicalExprRef>,
    },
    /// The columns in which an earlier grouping gave its states of this aggregate, and the schema
    /// of the rows that those came from.
    States(Range<usize>, SchemaRef),
}

#[derive(Clone, Debug)]
pub struct GroupCall {
    pub function: Arc<AggregateFunctionExpr>,
    pub input: CallInput,
}

impl GroupCall {
    /// The schema that the function's arguments are over, in a grouping of `input`.
    pub fn reads(&self, input: &Plan) -> SchemaRef {
        match &self.input {
            CallInput::Values { .. } => input.schema(),
            CallInput::States(_, over) => Arc::clone(over),
        }
    }
}

/// The output has the keys, and then each call's result or state.
#[derive(Clone, Debug, Default)]
pub struct GroupSpec {
    /// Columns of the input, best with the one that has the most values first.
    pub keys: Vec<usize>,
    pub calls: Vec<GroupCall>,
    pub gives_states: bool,
    /// The keys of groups that exist even if they have no rows.
    pub certain_groups: Option<RecordBatch>,
    /// Whether each partition is grouped alone. The output then has as many.
    pub is_partitioned: bool,
    /// Whether no two rows have the same keys, so that only the calls are left to finish.
    pub has_unique_keys: bool,
}

pub fn group(input: Plan, spec: GroupSpec, partitions: usize) -> Result<Plan> {
    let nullable = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let input_schema = input.schema();
    let mut results: Vec<_> =
        spec.keys.iter().map(|&at| nullable(&input_schema.fields()[at])).collect();
    let (mut states, mut state_widths) = (results.clone(), Vec::new());
    for GroupCall { function, .. } in &spec.calls {
        let fields = function.state_fields()?;
        state_widths.push(fields.len());
        states.extend(fields.iter().map(nullable));
        results.push(nullable(&function.field()));
    }
    let state_schema = Arc::new(Schema::new(states));
    let schema =
        if spec.gives_states { Arc::clone(&state_schema) } else { Arc::new(Schema::new(results)) };
    let group = Group { spec, schema: Arc::clone(&schema), state_schema, state_widths };
    Ok(Exec::plan(group, vec![input], schema, partitions))
}

#[derive(Debug)]
pub(crate) struct Group {
    pub spec: GroupSpec,
    schema: SchemaRef,
    state_schema: SchemaRef,
    /// The number of columns in each call's state.
    state_widths: Vec<usize>,
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.schema.fields().iter().take(self.spec.keys.len()).map(|key| key.name());
        let calls = self.spec.calls.iter().map(|GroupCall { function, input }| match input {
            CallInput::Values { args, .. } => {
                format!("{}({})", function.fun().name(), listed(args))
            }
            CallInput::States(..) => format!("merge {}", function.name()),
        });
        write!(f, "keys=[{}], calls=[{}]", listed(keys), listed(calls))
    }
}

impl Operator for Group {
    const NAME: &str = "Group";
    type Run = Once<run::Pending>;

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        let of_calls = self.spec.calls.iter().filter_map(|call| match &call.input {
            CallInput::Values { args, filter } => Some(args.iter().chain(filter)),
            CallInput::States(..) => None,
        });
        of_calls.flatten().collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        if exec.operator.spec.has_unique_keys {
            let this = Arc::clone(&exec.operator);
            return task.map(&exec.inputs[0], move |_, rows| table::finish_each(&this, &rows));
        }
        Ok(run::execute(exec, task))
    }
}
