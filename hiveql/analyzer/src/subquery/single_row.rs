//! Subqueries that aggregate all their rows into one.
//!
//! Such a subquery has a row even where nothing matches: `count(*)` is then 0, not NULL. So only
//! its aggregate is joined in, and what stands above that is computed after the join.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, JoinType, ScalarValue};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, lit, when};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::execution_props::ExecutionProps;
use skep_model::{Result, bail};

use super::correlation::{Correlation, unsorted};
use crate::analyzer::Planner;
use crate::plan::{self, Plan};

pub(super) fn is_single_row(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Aggregate(aggregate) => return aggregate.group_expr.is_empty(),
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            other => match unsorted(other) {
                Some(input) => input,
                None => return false,
            },
        };
    }
}

/// The one row of a subquery, in terms of the plan that it has been joined to.
struct JoinedRow {
    plan: Plan,
    values: HashMap<Column, Expr>,
    /// A HAVING clause may remove the row.
    present: Option<Expr>,
}

impl JoinedRow {
    fn restate(&self, correlation: &Correlation, expr: &Expr) -> Result<Expr> {
        let own = |part: &Expr| self.values.get(part.try_as_col()?).cloned();
        correlation.localize(plan::replace(expr.clone().unalias(), own)?)
    }
}

impl Planner<'_> {
    /// Joins in a subquery for which [`is_single_row`] holds, and gives the values of its columns.
    pub(super) fn join_single_row(
        &self,
        input: Plan,
        subquery: &Plan,
    ) -> Result<(Plan, Vec<Expr>)> {
        let row = self.joined_row(&Correlation::new(self, &input), subquery)?;
        let value = |column: Column| {
            let value = row.values[&column].clone();
            Ok(match &row.present {
                Some(present) => when(present.clone(), value).end()?,
                None => value,
            })
        };
        let values = subquery.schema().columns().into_iter().map(value).collect::<Result<_>>()?;
        Ok((row.plan, values))
    }

    #[recursive::recursive]
    fn joined_row(&self, correlation: &Correlation, subquery: &Plan) -> Result<JoinedRow> {
        let columns = subquery.schema().columns().into_iter();
        Ok(match subquery.as_ref() {
            LogicalPlan::Projection(projection) => {
                let row = self.joined_row(correlation, &projection.input)?;
                let values = (columns.zip(&projection.expr))
                    .map(|(column, expr)| Ok((column, row.restate(correlation, expr)?)))
                    .collect::<Result<_>>()?;
                JoinedRow { values, ..row }
            }
            LogicalPlan::Filter(filter) => {
                let mut row = self.joined_row(correlation, &filter.input)?;
                let passes = row.restate(correlation, &filter.predicate)?;
                row.present = row.present.take().into_iter().chain([passes]).reduce(Expr::and);
                row
            }
            LogicalPlan::Aggregate(aggregate) => {
                let outer = correlation.outer.clone();
                let (plan, values) = match correlation.pull_through(aggregate)? {
                    Some((grouped, on)) => {
                        self.join_aggregate(outer, grouped, correlation.localize_all(on)?)?
                    }
                    None => {
                        let (rows, on) = correlation.evaluate_for_each_value(subquery)?;
                        (plan::join(outer, rows, JoinType::Left, on)?, plan::columns(subquery))
                    }
                };
                JoinedRow { plan, values: columns.zip(values).collect(), present: None }
            }
            other => match unsorted(other) {
                Some(input) => self.joined_row(correlation, input)?,
                None => bail!(Internal, "the subquery may have several rows"),
            },
        })
    }

    /// Joins each row of `left` with its group, and gives the values of the aggregates: for a row
    /// without a group, their values over no rows.
    pub(super) fn join_aggregate(
        &self,
        left: Plan,
        grouped: Plan,
        on: Vec<Expr>,
    ) -> Result<(Plan, Vec<Expr>)> {
        let LogicalPlan::Aggregate(aggregate) = grouped.as_ref() else {
            bail!(Internal, "expected an aggregate");
        };
        let results = plan::columns(&grouped).split_off(aggregate.group_expr.len());
        if on.is_empty() {
            return Ok((plan::join(left, grouped, JoinType::Inner, on)?, results));
        }
        let matched = self.fresh_column("matched");
        let values = (results.into_iter().zip(&aggregate.aggr_expr))
            .map(|(result, call)| {
                let empty = value_over_no_rows(aggregate, call)?;
                if empty.is_null() {
                    return Ok(result);
                }
                Ok(when(Expr::from(matched.clone()).is_null(), lit(empty)).otherwise(result)?)
            })
            .collect::<Result<_>>()?;
        let right = plan::extend(grouped, [(lit(true), matched)])?;
        Ok((plan::join(left, right, JoinType::Left, on)?, values))
    }
}

fn value_over_no_rows(aggregate: &Aggregate, call: &Expr) -> Result<ScalarValue> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else {
        bail!(Internal, "expected an aggregate call, found {call}");
    };
    let schema = aggregate.input.schema();
    let args = call.params.args.iter().map(|arg| {
        // Only the type of an argument matters, unless it is a constant.
        let arg = match arg {
            Expr::Literal(..) => arg.clone(),
            _ => lit(ScalarValue::try_new_null(
                &datafusion::logical_expr::ExprSchemable::get_type(arg, schema)?,
            )?),
        };
        create_physical_expr(&arg, schema, &ExecutionProps::new(), &Default::default())
    });
    let physical = AggregateExprBuilder::new(call.func, args.collect::<Result<_, _>>()?)
        .schema(Arc::clone(schema.inner()))
        .alias("empty")
        .build()?;
    Ok(physical.create_accumulator()?.evaluate()?)
}
