//! Connects each join to the scans that its probe keys come from.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};

use super::{JoinExec, Spec, is_build};
use crate::key_set::KeyFilter;
use crate::scan::ScanSource;

type Plan = Arc<dyn ExecutionPlan>;

/// Makes scans drop the rows that a join above them would drop for their key. It must be the last
/// rewrite, and is for plans that run in one process.
pub fn push_key_filters(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<JoinExec>() else { return Ok(Transformed::no(node)) };
        if !join.spec.drops_unmatched_probe_rows() {
            return Ok(Transformed::no(node));
        }
        let (mut spec, mut probe) = (Spec::clone(&join.spec), Arc::clone(&join.probe));
        for (position, key) in join.spec.probe_keys.iter().enumerate() {
            let filter = KeyFilter::default();
            if let Some(column) = column_of(key)
                && let Some(filtered) = push(&probe, column, &filter)?
            {
                probe = filtered;
                spec.key_filters.push((position, filter));
            }
        }
        Ok(Transformed::yes(Arc::new(JoinExec::new(spec, Arc::clone(&join.build), probe)) as Plan))
    })
    .data()
}

fn column_of(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// `plan` with `filter` on `column` in every scan that can take it, or `None` if none can.
fn push(plan: &Plan, column: usize, filter: &KeyFilter) -> Result<Option<Plan>> {
    let mut children: Vec<Plan> = plan.children().into_iter().cloned().collect();
    if children.is_empty() {
        return Ok(ScanSource::with_key_filter(plan, column, filter));
    }
    let mut changed = false;
    for (child, column) in sources(plan, column) {
        if let Some(filtered) = push(&children[child], column, filter)? {
            (children[child], changed) = (filtered, true);
        }
    }
    changed.then(|| replace_children_if_necessary(Arc::clone(plan), children)).transpose()
}

/// The inputs' columns, as child and position, on which a filter does what it would on `column`.
fn sources(plan: &Plan, column: usize) -> Vec<(usize, usize)> {
    if plan.fetch().is_some() {
        return vec![];
    }
    if let Some(join) = plan.downcast_ref::<JoinExec>() {
        return join_sources(&join.spec, column);
    }
    if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        return (0..plan.children().len()).map(|child| (child, column)).collect();
    }
    let source = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some(filter.projection().as_ref().map_or(column, |kept| kept[column]))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let keys = aggregate.group_expr();
        let is_plain = !keys.has_grouping_set() && aggregate.limit_options().is_none();
        keys.expr().get(column).filter(|_| is_plain).and_then(|(key, _)| column_of(key))
    } else {
        let passes_rows_on = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<CooperativeExec>();
        passes_rows_on.then_some(column)
    };
    Vec::from_iter(source.map(|column| (0, column)))
}

/// A filter on a key goes to both sides: the rows that it takes from the other side could have
/// matched only rows that it takes from this one.
fn join_sources(spec: &Spec, column: usize) -> Vec<(usize, usize)> {
    let output = &spec.outputs[column];
    let (own, other) = (usize::from(!is_build(output)), usize::from(is_build(output)));
    let keys = [&spec.build_keys, &spec.probe_keys];
    let is_padded = match spec.kind {
        JoinType::Left => !is_build(output),
        JoinType::Right => is_build(output),
        kind => kind == JoinType::Full,
    };
    if output.side == JoinSide::None || is_padded {
        return vec![];
    }
    let equal = (keys[own].iter().zip(keys[other]))
        .filter(|(key, _)| column_of(key) == Some(output.index))
        .filter_map(|(_, key)| Some((other, column_of(key)?)));
    std::iter::once((own, output.index)).chain(equal).collect()
}
