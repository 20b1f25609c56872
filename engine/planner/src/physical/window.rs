//! Window functions.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_planner::create_window_expr_with_name;
use skep_operators::{self as operators, Edge, Reduction, WindowCall, WindowSpec};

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
            input = input.dealt_out(&keys, self.threads)?;
        }
        let order = partition_by.iter().map(|&key| self.columns.expr(key).sort(true, true));
        let order: Vec<_> = order.chain(order_by.iter().cloned()).collect();
        let Rows { plan, mut columns } =
            self.sort(input, &order, None, is_dealt_out.then_some(keys.len()))?;
        columns.extend(calls.iter().map(|call| call.0));

        if keys.is_empty() && input_rows > MANY_ROWS && top.is_none() && !self.rewrites.for_cluster
        {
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
        let (id, Expr::WindowFunction(call)) = definition else {
            return internal_err!("a window computes only window functions");
        };
        let WindowFunction { fun, params } = call.as_ref();
        let ignores_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let other =
            || Ok(WindowCall::Other { call: self.general(definition, scope)?, ignores_nulls });
        if params.filter.is_some() {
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
            ) if !ignores_nulls => {
                let default = rest.first().and_then(Expr::as_literal).cloned();
                WindowCall::Shift {
                    value: scope.expr(value)?,
                    offset: if name == "lag" { -rows } else { *rows },
                    default: default.unwrap_or(ScalarValue::Null),
                }
            }
            (_, name, [value])
                if !params.distinct
                    && let Some(frame) = edges(frame)
                    && let Some(reduction) = reduction(name, frame, ignores_nulls) =>
            {
                WindowCall::Framed { value: scope.expr(value)?, frame, reduction }
            }
            _ => other()?,
        })
    }
}

/// `None` for a RANGE with an offset.
fn edges(frame: &WindowFrame) -> Option<[Edge; 2]> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let rows = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
    let edge = |bound: &WindowFrameBound| match (frame.units, bound) {
        _ if bound.is_unbounded() => Some(Edge::Partition),
        (WindowFrameUnits::Range, CurrentRow) => Some(Edge::Peers),
        (WindowFrameUnits::Rows, CurrentRow) => Some(Edge::Row(0)),
        (WindowFrameUnits::Rows, &Preceding(ScalarValue::UInt64(n))) => Some(Edge::Row(-rows(n?))),
        (WindowFrameUnits::Rows, &Following(ScalarValue::UInt64(n))) => Some(Edge::Row(rows(n?))),
        _ => None,
    };
    Some([edge(&frame.start_bound)?, edge(&frame.end_bound)?])
}

fn reduction(function: &str, frame: [Edge; 2], skips_nulls: bool) -> Option<Reduction> {
    const SHORT_FRAME: u64 = 64;
    Some(match (function, frame) {
        ("count", _) => Reduction::Count,
        ("sum", _) | ("double_sum", [Edge::Partition, _]) => Reduction::Sum,
        ("double_sum", [Edge::Row(a), Edge::Row(b)]) if a.abs_diff(b) < SHORT_FRAME => {
            Reduction::Sum
        }
        ("min" | "double_min", _) => Reduction::Min,
        ("max" | "double_max", _) => Reduction::Max,
        ("first_value", _) => Reduction::First { skips_nulls },
        ("last_value", _) => Reduction::Last { skips_nulls },
        _ => return None,
    })
}
