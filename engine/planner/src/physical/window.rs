//! Window functions.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrameUnits, WindowFunctionDefinition};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_planner::create_window_expr_with_name;
use skep_operators::{self as operators, WindowCall, WindowSpec};

use super::Builder;
use super::aggregate::function;
use super::rows::{Rows, Scope, properties};
use crate::node::{Definition, Window};

/// Fewer rows than this are not worth dealing out to threads.
const FEW_ROWS: f64 = 5_000.0;
/// A window without PARTITION BY over more rows than this is streamed if it can be.
const MANY_ROWS: f64 = 1_000_000.0;

impl Builder<'_> {
    pub(super) fn window(
        &mut self,
        window: Window,
        mut input: Rows,
        input_rows: f64,
    ) -> Result<Rows> {
        let Window { partition_by, order_by, calls, top } = window;
        let scope = self.scope(&input.columns)?;
        let keys = scope.columns(&partition_by)?;
        if let Some(count) = top {
            let order = self.sort_keys(&input, &order_by)?;
            input = input.then(|plan| operators::top_candidates(plan, keys.clone(), order, count));
        }
        let is_dealt_out = self.threads > 1 && !keys.is_empty() && input_rows >= FEW_ROWS;
        if is_dealt_out {
            let by_hash = Partitioning::Hash(keys.clone(), self.threads);
            input.plan = Arc::new(RepartitionExec::try_new(input.plan, by_hash)?);
        }
        let order = partition_by.iter().map(|&key| self.columns.expr(key).sort(true, true));
        let order: Vec<_> = order.chain(order_by.iter().cloned()).collect();
        let Rows { plan, mut columns } = self.sort(input, &order, None, !is_dealt_out)?;
        columns.extend(calls.iter().map(|call| call.0));

        if keys.is_empty() && input_rows > MANY_ROWS && top.is_none() {
            let calls = calls.iter().map(|call| self.general(call, &scope));
            let calls = calls.collect::<Result<Vec<_>>>()?;
            if calls.iter().all(|call| call.uses_bounded_memory()) {
                let plan =
                    BoundedWindowAggExec::try_new(calls, plan, InputOrderMode::Sorted, false)?;
                return Ok(Rows { plan: Arc::new(plan), columns });
            }
        }
        let spec = WindowSpec {
            partition_by: keys,
            order_by: scope.exprs(order_by.iter().map(|key| &key.expr))?,
            calls: calls.iter().map(|call| self.call(call, &scope)).collect::<Result<_>>()?,
        };
        Ok(Rows { plan: operators::window(plan, spec, self.columns.schema(&columns)), columns })
    }

    fn general(&self, (id, call): &Definition, scope: &Scope) -> Result<Arc<dyn WindowExpr>> {
        let name = self.columns.field(*id).name();
        create_window_expr_with_name(call, name, &scope.schema, properties(), scope.planning)
    }

    fn call(&self, definition: &Definition, scope: &Scope) -> Result<WindowCall> {
        let other = || self.general(definition, scope).map(WindowCall::Other);
        let (id, Expr::WindowFunction(call)) = definition else { return other() };
        let WindowFunction { fun, params } = call.as_ref();
        if params.filter.is_some() || params.null_treatment == Some(NullTreatment::IgnoreNulls) {
            return other();
        }
        let frame = &params.window_frame;
        let is_whole = (frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded())
            || (frame.units == WindowFrameUnits::Range && params.order_by.is_empty());
        Ok(match (fun, fun.name(), &params.args[..]) {
            (WindowFunctionDefinition::AggregateUDF(aggregate), ..) if is_whole => {
                let (aggregate, args) = (Arc::clone(aggregate), params.args.clone());
                let call = AggregateFunction::new_udf(
                    aggregate,
                    args,
                    params.distinct,
                    None,
                    vec![],
                    None,
                );
                WindowCall::Total(function(&call, self.columns.field(*id).name(), scope)?)
            }
            (_, "row_number", _) => WindowCall::RowNumber,
            (_, "rank", _) => WindowCall::Rank,
            (_, "dense_rank", _) => WindowCall::DenseRank,
            (
                _,
                name @ ("lag" | "lead"),
                [value, Expr::Literal(ScalarValue::Int64(Some(rows)), _), rest @ ..],
            ) => {
                let default = rest.first().and_then(Expr::as_literal).cloned();
                WindowCall::Shift {
                    value: scope.expr(value)?,
                    offset: if name == "lag" { -rows } else { *rows },
                    default: default.unwrap_or(ScalarValue::Null),
                }
            }
            _ => other()?,
        })
    }
}
