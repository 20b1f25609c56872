//! Removes any correlation, by running the subquery once over all the outer values that it reads.
//!
//! The distinct outer values (the domain) are joined in at the subquery's leaves, and carried to
//! its top. See Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, JoinType};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Aggregate, Expr, Join, Limit, LogicalPlan, Unnest, cast, lit};
use skep_model::{Result, bail};

use super::correlation::{Correlation, Uncorrelated, calls, unsorted};
use crate::plan::{self, Plan};

/// A plan, and the columns in which it carries the domain.
type Carrying = (Plan, Vec<Expr>);

struct Domain<'a> {
    correlation: &'a Correlation<'a>,
    columns: Vec<Column>,
}

fn same(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    left.iter().zip(right).map(|(a, b)| plan::not_distinct(a.clone(), b.clone())).collect()
}

impl Correlation<'_> {
    pub fn evaluate_for_each_value(&self, subquery: &Plan) -> Result<Uncorrelated> {
        // The outer query runs twice, and must give the same values both times.
        if self.outer.exists(|node| Ok(node.expressions().iter().any(is_random)))? {
            bail!(Unsupported, "a subquery correlated in this way cannot follow rand() or uuid()");
        }
        let domain = Domain { correlation: self, columns: self.columns_in(subquery)? };
        let (plan, carried) = domain.push_into(subquery)?;
        let outer: Vec<_> = domain.columns.into_iter().map(Expr::Column).collect();
        Ok((plan, same(&outer, &carried)))
    }
}

fn is_random(expr: &Expr) -> bool {
    let random = |part: &Expr| part.is_volatile_node() && !crate::guard::is_guard(part);
    expr.exists(|part| Ok(random(part))).unwrap_or(true)
}

impl Domain<'_> {
    fn fresh_columns(&self) -> Vec<Column> {
        self.columns.iter().map(|c| self.correlation.planner.fresh_column(&c.name)).collect()
    }

    fn values(&self) -> Result<Carrying> {
        let renamed = self.columns.iter().cloned().map(Expr::Column).zip(self.fresh_columns());
        let plan = plan::distinct(plan::project(self.correlation.outer.clone(), renamed)?)?;
        let carried = plan::columns(&plan);
        Ok((plan, carried))
    }

    fn substitute(&self, expr: &Expr, carried: &[Expr]) -> Result<Expr> {
        plan::replace(expr.clone(), |part| {
            let Expr::OuterReferenceColumn(_, column) = part else { return None };
            Some(carried[self.columns.iter().position(|known| known == column)?].clone())
        })
    }

    fn substitute_all(&self, exprs: &[Expr], carried: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.substitute(expr, carried)).collect()
    }

    #[recursive::recursive]
    fn push_into(&self, plan: &Plan) -> Result<Carrying> {
        if self.correlation.columns_in(plan)?.is_empty() {
            let (values, carried) = self.values()?;
            return Ok((plan::join(plan.clone(), values, JoinType::Inner, vec![])?, carried));
        }
        if let Some(input) = unsorted(plan) {
            return self.push_into(input);
        }
        match plan.as_ref() {
            LogicalPlan::Filter(filter) => {
                let (input, carried) = self.push_into(&filter.input)?;
                let predicate = self.substitute(&filter.predicate, &carried)?;
                Ok((plan::filter(input, vec![predicate])?, carried))
            }
            LogicalPlan::Projection(projection) => {
                let (input, carried) = self.push_into(&projection.input)?;
                let mut exprs = self.substitute_all(&projection.expr, &carried)?;
                exprs.extend(carried.iter().cloned());
                Ok((plan::select(input, exprs)?, carried))
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let (input, carried) = self.push_into(&alias.input)?;
                let qualified = (carried.iter().filter_map(Expr::try_as_col))
                    .map(|column| Column::new(Some(alias.alias.clone()), &column.name).into());
                Ok((plan::alias(input, alias.alias.table())?, qualified.collect()))
            }
            LogicalPlan::Window(window) => {
                let (input, carried) = self.push_into(&window.input)?;
                let mut calls = calls(&self.substitute_all(&window.window_expr, &carried)?);
                for (call, _) in &mut calls {
                    if let Expr::WindowFunction(call) = call {
                        call.params.partition_by.extend(carried.iter().cloned());
                    }
                }
                Ok((plan::window(input, calls)?, carried))
            }
            LogicalPlan::Unnest(unnest) => {
                let (input, carried) = self.push_into(&unnest.input)?;
                let new =
                    Unnest::try_new(input, unnest.exec_columns.clone(), unnest.options.clone());
                Ok((Arc::new(LogicalPlan::Unnest(new?)), carried))
            }
            LogicalPlan::Union(union) => {
                let names = self.fresh_columns();
                let branches = union.inputs.iter().map(|branch| {
                    let (input, carried) = self.push_into(branch)?;
                    let mut exprs = plan::columns(branch);
                    exprs.extend(carried.into_iter().zip(&names).map(|(e, to)| e.alias(&to.name)));
                    plan::select(input, exprs)
                });
                let plan = plan::union(branches.collect::<Result<_>>()?)?;
                Ok((plan, names.into_iter().map(Expr::Column).collect()))
            }
            LogicalPlan::Aggregate(aggregate) => self.push_into_aggregate(aggregate),
            LogicalPlan::Join(join) => self.push_into_join(join),
            LogicalPlan::Limit(limit) => self.push_into_limit(limit),
            _ => bail!(Unsupported, "TRANSFORM is not supported in a correlated subquery"),
        }
    }

    /// Numbers the rows of each outer value, and keeps those that LIMIT would.
    fn push_into_limit(&self, limit: &Limit) -> Result<Carrying> {
        let (input, carried) = self.push_into(&limit.input)?;
        let order = match limit.input.as_ref() {
            LogicalPlan::Sort(sort) => sort.expr.clone(),
            _ => vec![],
        };
        let mut call = WindowFunction::new(row_number_udwf(), vec![]);
        (call.params.partition_by, call.params.order_by) = (carried.clone(), order);
        let number = self.correlation.planner.fresh_column("number");
        let kept = plan::columns(&input);
        let numbered = plan::window(input, vec![(call.into(), number.clone())])?;
        let skipped = limit.skip.as_deref().cloned().unwrap_or(lit(0_i64));
        let place = cast(number.into(), DataType::Int64) - skipped;
        let mut bounds = vec![place.clone().gt(lit(0_i64))];
        bounds.extend(limit.fetch.as_deref().map(|count| place.lt_eq(count.clone())));
        Ok((plan::select(plan::filter(numbered, bounds)?, kept)?, carried))
    }

    fn push_into_aggregate(&self, aggregate: &Aggregate) -> Result<Carrying> {
        if aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            bail!(Unsupported, "grouping sets are not supported in a correlated subquery");
        }
        let (input, carried) = self.push_into(&aggregate.input)?;
        let calls = calls(&self.substitute_all(&aggregate.aggr_expr, &carried)?);
        let keys = [&aggregate.group_expr[..], &carried].concat();
        let grouped = plan::aggregate(input, keys, calls)?;
        if !aggregate.group_expr.is_empty() {
            return Ok((grouped, carried));
        }
        // Without keys, it gives a row even for outer values that match nothing.
        let (values, all) = self.values()?;
        let (joined, results) =
            self.correlation.planner.join_aggregate(values, grouped, same(&all, &carried))?;
        let named = results.into_iter().zip(aggregate.schema.columns());
        let mut exprs: Vec<_> = named.map(|(result, column)| result.alias(column.name)).collect();
        exprs.extend(all.iter().cloned());
        Ok((plan::select(joined, exprs)?, all))
    }

    fn push_into_join(&self, join: &Join) -> Result<Carrying> {
        if join.join_type == JoinType::Full {
            bail!(Unsupported, "a FULL JOIN cannot refer to an outer query");
        }
        let keeps_right = join.join_type == JoinType::Right;
        let (kept, other) =
            if keeps_right { (&join.right, &join.left) } else { (&join.left, &join.right) };
        let (kept, carried) = self.push_into(kept)?;
        let mut on = self.substitute_all(join.filter.as_slice(), &carried)?;
        let mut other = other.clone();
        if !self.correlation.columns_in(&other)?.is_empty() {
            let also_carried;
            (other, also_carried) = self.push_into(&other)?;
            on.extend(same(&carried, &also_carried));
        }
        let (left, right) = if keeps_right { (other, kept) } else { (kept, other) };
        Ok((plan::join(left, right, join.join_type, on)?, carried))
    }
}
