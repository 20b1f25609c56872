//! Moves a subquery's references to the query around it into the conditions of a join.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator};
use skep_model::Result;

use crate::analyzer::Planner;
use crate::nodes::KeepOrder;
use crate::plan::{self, Named, Plan};

/// A plan, and the conditions on which its rows belong to a row of the outer query.
pub(super) type Uncorrelated = (Plan, Vec<Expr>);

/// The columns of any query around `plan` that it reads.
pub(super) fn outer_columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::OuterReferenceColumn(_, column) = part
                    && !columns.contains(column)
                {
                    columns.push(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(columns)
}

/// The input of a sort that has no bearing on a subquery's result.
pub(super) fn unsorted(plan: &LogicalPlan) -> Option<&Plan> {
    match plan {
        LogicalPlan::Sort(sort) => Some(&sort.input),
        LogicalPlan::Extension(extension) => {
            extension.node.as_any().downcast_ref::<KeepOrder>().map(|sort| &sort.input)
        }
        _ => None,
    }
}

/// The aliased expressions of an aggregate or window node.
pub(super) fn calls(exprs: &[Expr]) -> Vec<Named> {
    let named =
        |expr: &Expr| (expr.clone().unalias(), Column::new_unqualified(expr.qualified_name().1));
    exprs.iter().map(named).collect()
}

/// References to `outer`. Those to queries further out are left for those queries to remove.
pub(super) struct Correlation<'a> {
    pub planner: &'a Planner<'a>,
    pub outer: Plan,
}

impl<'a> Correlation<'a> {
    pub fn new(planner: &'a Planner<'a>, outer: &Plan) -> Self {
        Self { planner, outer: outer.clone() }
    }

    pub fn remove(&self, subquery: &Plan) -> Result<Uncorrelated> {
        match self.pull_up(subquery)? {
            Some((plan, conditions)) => Ok((plan, self.localize_all(conditions)?)),
            None => self.evaluate_for_each_value(subquery),
        }
    }

    fn reference<'e>(&self, expr: &'e Expr) -> Option<&'e Column> {
        match expr {
            Expr::OuterReferenceColumn(_, column) if self.outer.schema().has_column(column) => {
                Some(column)
            }
            _ => None,
        }
    }

    pub fn is_in(&self, expr: &Expr) -> bool {
        expr.exists(|part| Ok(self.reference(part).is_some())).unwrap_or(true)
    }

    pub fn columns_in(&self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        let mut columns = outer_columns(plan)?;
        columns.retain(|column| self.outer.schema().has_column(column));
        Ok(columns)
    }

    /// `expr`, for a place that has the outer query's columns.
    pub fn localize(&self, expr: Expr) -> Result<Expr> {
        plan::replace(expr, |part| Some(self.reference(part)?.clone().into()))
    }

    pub fn localize_all(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.localize(expr)).collect()
    }

    /// The common case: all references are in filters that can run after the rest of the plan.
    #[recursive::recursive]
    fn pull_up(&self, plan: &Plan) -> Result<Option<Uncorrelated>> {
        if self.columns_in(plan)?.is_empty() {
            return Ok(Some((plan.clone(), vec![])));
        }
        if let Some(input) = unsorted(plan) {
            return self.pull_up(input);
        }
        let split = |predicate: Option<&Expr>| -> (Vec<Expr>, Vec<Expr>) {
            let terms = predicate.into_iter().flat_map(split_conjunction);
            terms.cloned().partition(|term| self.is_in(term))
        };
        Ok(match plan.as_ref() {
            LogicalPlan::Filter(filter) => {
                let Some((input, mut pulled)) = self.pull_up(&filter.input)? else {
                    return Ok(None);
                };
                let (correlated, own) = split(Some(&filter.predicate));
                pulled.extend(correlated);
                Some((plan::filter(input, own)?, pulled))
            }
            LogicalPlan::Projection(projection)
                if !projection.expr.iter().any(|e| self.is_in(e)) =>
            {
                let Some((input, pulled)) = self.pull_up(&projection.input)? else {
                    return Ok(None);
                };
                let mut exprs = projection.expr.clone();
                let read =
                    |column: &Column| pulled.iter().any(|c| c.column_refs().contains(column));
                let needed = (input.schema().columns().into_iter())
                    .filter(|column| read(column) && !projection.schema.has_column(column));
                exprs.extend(needed.map(Expr::Column));
                Some((plan::select(input, exprs)?, pulled))
            }
            LogicalPlan::Join(join)
                if !matches!(join.join_type, JoinType::Right | JoinType::Full) =>
            {
                let (Some((left, mut pulled)), Some((right, from_right))) =
                    (self.pull_up(&join.left)?, self.pull_up(&join.right)?)
                else {
                    return Ok(None);
                };
                let (correlated, own) = split(join.filter.as_ref());
                if join.join_type != JoinType::Inner && from_right.len() + correlated.len() > 0 {
                    return Ok(None);
                }
                pulled.extend(from_right.into_iter().chain(correlated));
                Some((plan::join(left, right, join.join_type, own)?, pulled))
            }
            LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => {
                self.pull_through(aggregate)?
            }
            _ => None,
        })
    }

    /// Groups also by what the subquery equates with the outer query's values. Outer rows that
    /// match no row get no group.
    pub fn pull_through(&self, aggregate: &Aggregate) -> Result<Option<Uncorrelated>> {
        let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
        if has_sets || aggregate.aggr_expr.iter().any(|call| self.is_in(call)) {
            return Ok(None);
        }
        let Some((input, mut conditions)) = self.pull_up(&aggregate.input)? else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        for condition in conditions.iter_mut().filter(|condition| condition.any_column_refs()) {
            let Expr::BinaryExpr(equality) = condition else { return Ok(None) };
            if self.is_in(&equality.left) {
                std::mem::swap(&mut equality.left, &mut equality.right);
            }
            if !matches!(equality.op, Operator::Eq | Operator::IsNotDistinctFrom)
                || self.is_in(&equality.left)
                || equality.right.any_column_refs()
            {
                return Ok(None);
            }
            let key = self.planner.fresh_column("correlation");
            keys.push((std::mem::replace(equality.left.as_mut(), key.clone().into()), key));
        }
        let mut group_by = aggregate.group_expr.clone();
        group_by.extend(keys.iter().map(|(_, key)| Expr::from(key.clone())));
        let input: Arc<LogicalPlan> = plan::extend(input, keys)?;
        Ok(Some((plan::aggregate(input, group_by, calls(&aggregate.aggr_expr))?, conditions)))
    }
}
