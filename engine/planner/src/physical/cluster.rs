//! What the cluster form does in place of sharing memory.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::limit::GlobalLimitExec;
use skep_operators::{self as operators, CallInput, GroupCall, GroupSpec, Plan, partition_count};

use super::rows::Rows;
use crate::Host;

/// Runs a scalar subquery.
pub(super) async fn only_value(plan: Plan, host: &dyn Host) -> Result<ScalarValue> {
    let null = ScalarValue::try_new_null(plan.schema().field(0).data_type())?;
    let plan =
        Arc::new(GlobalLimitExec::new(Rows { plan, columns: vec![] }.gathered().plan, 0, Some(2)));
    let (plan, context) = host.dispatch(plan)?;
    let mut batches = collect(plan, context).await?;
    batches.retain(|rows| rows.num_rows() > 0);
    match &batches[..] {
        [] => Ok(null),
        [rows] if rows.num_rows() == 1 => ScalarValue::try_from_array(rows.column(0), 0),
        _ => exec_err!("Scalar subquery returned more than one row"),
    }
}

/// Groups each partition, deals the states out by their keys, and merges them.
pub(super) fn group(input: Plan, spec: GroupSpec, partitions: usize) -> Result<Plan> {
    let spec = GroupSpec { is_partitioned: true, ..spec };
    let inputs = partition_count(&input);
    if inputs == 1 {
        return operators::group(input, spec, 1);
    }
    let states = operators::group(
        Arc::clone(&input),
        GroupSpec { gives_states: true, ..spec.clone() },
        inputs,
    )?;
    let (keys, schema) = (Vec::from_iter(0..spec.keys.len()), states.schema());
    let column = |&at: &usize| Arc::new(Column::new(schema.field(at).name(), at)) as _;
    let by = Vec::from_iter(keys.iter().map(column));
    let states = Rows { plan: states, columns: vec![] }.dealt_out(&by, partitions)?.plan;
    let (mut calls, mut start) = (Vec::new(), keys.len());
    for call in spec.calls {
        let (over, function) = (call.reads(&input), call.function);
        let columns = start..start + function.state_fields()?.len();
        start = columns.end;
        calls.push(GroupCall { function, input: CallInput::States(columns, over) });
    }
    let partitions = partition_count(&states);
    operators::group(states, GroupSpec { keys, calls, certain_groups: None, ..spec }, partitions)
}
