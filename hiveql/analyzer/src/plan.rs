//! Builders of plan nodes. Unlike DataFusion's, they neither resolve names nor coerce types.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, Limit, LogicalPlan, Operator, Projection, Sort,
    SortExpr, SubqueryAlias, Union, Window, binary_expr, lit,
};
use skep_expr::balanced;
use skep_model::Result;

pub(crate) type Plan = Arc<LogicalPlan>;

/// An expression, and the column that holds its value.
pub(crate) type Named = (Expr, Column);

pub(crate) fn one_row() -> Plan {
    let schema = Arc::new(DFSchema::empty());
    Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema }))
}

pub(crate) fn columns(plan: &Plan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn aliased(named: impl IntoIterator<Item = Named>) -> impl Iterator<Item = Expr> {
    named.into_iter().map(|(expr, column)| expr.alias(column.name))
}

pub(crate) fn select(input: Plan, exprs: Vec<Expr>) -> Result<Plan> {
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, input)?)))
}

pub(crate) fn project(input: Plan, named: impl IntoIterator<Item = Named>) -> Result<Plan> {
    select(input, aliased(named).collect())
}

/// Keeps the columns of `input`, and adds more.
pub(crate) fn extend(input: Plan, named: impl IntoIterator<Item = Named>) -> Result<Plan> {
    let mut exprs = columns(&input);
    exprs.extend(aliased(named));
    if exprs.len() == input.schema().fields().len() { Ok(input) } else { select(input, exprs) }
}

pub(crate) fn filter(input: Plan, conditions: Vec<Expr>) -> Result<Plan> {
    if conditions.is_empty() {
        return Ok(input);
    }
    Ok(Arc::new(LogicalPlan::Filter(Filter::try_new(balanced(Operator::And, conditions), input)?)))
}

pub(crate) fn join(left: Plan, right: Plan, kind: JoinType, on: Vec<Expr>) -> Result<Plan> {
    // DataFusion takes only an inner join without a condition.
    let filter = (kind != JoinType::Inner || !on.is_empty()).then(|| balanced(Operator::And, on));
    let (constraint, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    let join = Join::try_new(left, right, vec![], filter, kind, constraint, nulls, false)?;
    Ok(Arc::new(LogicalPlan::Join(join)))
}

pub(crate) fn aggregate(input: Plan, keys: Vec<Expr>, calls: Vec<Named>) -> Result<Plan> {
    let calls = aliased(calls).collect();
    Ok(Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(input, keys, calls)?)))
}

pub(crate) fn distinct(input: Plan) -> Result<Plan> {
    let keys = columns(&input);
    aggregate(input, keys, vec![])
}

/// The calls must share their PARTITION BY and ORDER BY.
pub(crate) fn window(input: Plan, calls: Vec<Named>) -> Result<Plan> {
    Ok(Arc::new(LogicalPlan::Window(Window::try_new(aliased(calls).collect(), input)?)))
}

pub(crate) fn sort(input: Plan, keys: Vec<SortExpr>) -> Plan {
    Arc::new(LogicalPlan::Sort(Sort { expr: keys, input, fetch: None }))
}

pub(crate) fn limit(input: Plan, skip: Option<i64>, fetch: Option<i64>) -> Plan {
    let [skip, fetch] = [skip, fetch].map(|count| count.map(|count| Box::new(lit(count))));
    Arc::new(LogicalPlan::Limit(Limit { skip, fetch, input }))
}

/// The inputs must have the same column names and types.
pub(crate) fn union(mut inputs: Vec<Plan>) -> Result<Plan> {
    match inputs.len() {
        1 => Ok(inputs.remove(0)),
        _ => Ok(Arc::new(LogicalPlan::Union(Union::try_new(inputs)?))),
    }
}

pub(crate) fn alias(input: Plan, name: &str) -> Result<Plan> {
    let name = datafusion::common::TableReference::bare(name);
    Ok(Arc::new(LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(input, name)?)))
}

pub(crate) fn not_distinct(left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
    binary_expr(left.into(), Operator::IsNotDistinctFrom, right.into())
}

/// Replaces the outermost parts of `expr` for which `replacement` has something.
pub(crate) fn replace(expr: Expr, replacement: impl Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    use datafusion::common::tree_node::TreeNodeRecursion::Jump;
    let replaced = expr.transform_down(|node| {
        Ok(match replacement(&node) {
            Some(new) => Transformed::new(new, true, Jump),
            None => Transformed::no(node),
        })
    });
    Ok(replaced?.data)
}

/// Whether `plan` has every column that `expr` reads.
pub(crate) fn provides(plan: &Plan, expr: &Expr) -> bool {
    expr.column_refs().into_iter().all(|column| plan.schema().has_column(column))
}
