//! Chooses the order of joins, and the side of each that is held in memory (the left).
//!
//! A run of inner, left, semi and anti joins is taken apart into a [`Graph`] of relations and
//! conditions, and put together again in the order with the least estimated work.

mod graph;
mod search;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::{can_hash, conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, Operator, Projection, binary_expr, lit,
};

use self::graph::Graph;
use super::estimate::Estimate;

pub(super) fn reorder_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(reorder(plan)?.0)
}

#[recursive::recursive]
fn reorder(plan: LogicalPlan) -> Result<(LogicalPlan, Estimate)> {
    if graph::starts_at(&plan) {
        let schema = Arc::clone(plan.schema());
        let (graph, outputs) = Graph::of(plan)?;
        let (joined, estimate) = search::best_plan(graph)?;
        let columns = outputs.iter().map(|output| estimate.of_expr(output, joined.schema()));
        let estimate = Estimate::new(estimate.rows, columns.collect::<Vec<_>>());
        return Ok((with_schema(joined, outputs, &schema)?, estimate));
    }
    let mut inputs = Vec::new();
    let plan = plan.map_subqueries(|subquery| Ok(Transformed::yes(reorder(subquery)?.0)))?.data;
    let plan = plan.map_children(|input| {
        let (input, estimate) = reorder(input)?;
        inputs.push(estimate);
        Ok(Transformed::yes(input))
    })?;
    let estimate = Estimate::of(&plan.data, &inputs);
    match plan.data {
        LogicalPlan::Join(join) if inputs[1].rows < inputs[0].rows => {
            let (outputs, conditions) = (columns(&join.schema), conditions(&join));
            let swapped = joined(join.right, join.left, join.join_type.swap(), conditions)?;
            Ok((with_schema(swapped, outputs, &join.schema)?, estimate))
        }
        plan => Ok((plan, estimate)),
    }
}

fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// `outputs` of `input`, under the names in `schema`.
fn with_schema(input: LogicalPlan, outputs: Vec<Expr>, schema: &DFSchema) -> Result<LogicalPlan> {
    let named = outputs.into_iter().zip(schema.columns()).map(|(output, column)| {
        if output.try_as_col() == Some(&column) {
            output
        } else {
            output.alias_qualified(column.relation, column.name)
        }
    });
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(input))?))
}

/// Every condition of a join, its keys included.
fn conditions(join: &Join) -> Vec<Expr> {
    let equality = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.iter().map(|(a, b)| binary_expr(a.clone(), equality, b.clone()));
    keys.chain(join.filter.iter().flat_map(split_conjunction).cloned()).collect()
}

fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty() && columns.iter().all(|column| schema.has_column(column))
}

/// The sides of `condition`, if it is an `equality` between `left` and `right`.
fn as_key(
    condition: &Expr,
    equality: Operator,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(binary) = condition else { return None };
    let sides = [(&binary.left, &binary.right), (&binary.right, &binary.left)];
    let (a, b) = sides.into_iter().find(|(a, b)| reads_only(a, left) && reads_only(b, right))?;
    (binary.op == equality && can_hash(&a.get_type(left).ok()?))
        .then(|| (a.as_ref().clone(), b.as_ref().clone()))
}

/// A join with as many of `conditions` as possible for its keys.
fn joined(
    left: Arc<LogicalPlan>,
    right: Arc<LogicalPlan>,
    kind: JoinType,
    mut conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let (mut keys, mut nulls) = (Vec::new(), NullEquality::NullEqualsNothing);
    for equality in [Operator::Eq, Operator::IsNotDistinctFrom] {
        conditions.retain(|condition| {
            let key = as_key(condition, equality, left.schema(), right.schema());
            key.map(|key| keys.push(key)).is_none()
        });
        if !keys.is_empty() {
            if equality == Operator::IsNotDistinctFrom {
                nulls = NullEquality::NullEqualsNull;
            }
            break;
        }
    }
    let needs_condition = keys.is_empty() && kind != JoinType::Inner;
    let filter = conjunction(conditions).or(needs_condition.then(|| lit(true)));
    Join::try_new(left, right, keys, filter, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}
