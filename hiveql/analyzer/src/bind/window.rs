//! Window calls.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use skep_expr::Typed;
use skep_functions::{Function, Kind};
use skep_model::{HiveType, MAX_PRECISION, Result, bail, error};
use skep_syntax::ast::{self, FrameBound};

use super::{Binder, Clause};
use crate::plan::{self, Named, Plan};
use crate::scope::check_unique;

/// The keys that window calls must share to run in one operator.
#[derive(Clone, PartialEq)]
struct Keys {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
}

#[derive(Default)]
pub(super) struct Windows<'a> {
    named: &'a [(ast::Ident, ast::WindowSpec)],
    /// In the order in which they must run: a call may read the results of earlier operators.
    operators: Vec<(Keys, Vec<Named>)>,
    /// The window of the call whose arguments are being bound.
    around: Option<ast::WindowSpec>,
}

impl<'a> Binder<'a> {
    pub fn define_windows(&mut self, named: &'a [(ast::Ident, ast::WindowSpec)]) -> Result<()> {
        self.windows.named = named;
        check_unique("window", named.iter().map(|(name, _)| name))
    }

    pub(super) fn is_in_window(&self) -> bool {
        self.windows.around.is_some()
    }

    /// Hive lets `lag` and `lead` go without OVER in the arguments of a call that has one.
    pub(super) fn call_without_over(
        &mut self,
        function: &Function,
        call: &ast::Call,
    ) -> Result<Typed> {
        match self.windows.around.clone() {
            Some(around) if matches!(function.name, "lag" | "lead") => {
                self.window_call(function, call, &ast::WindowSpec { frame: None, ..around })
            }
            _ => bail!(Invalid, "window function {} needs an OVER clause", call.name),
        }
    }

    pub(super) fn window_call(
        &mut self,
        function: &Function,
        call: &ast::Call,
        window: &ast::WindowSpec,
    ) -> Result<Typed> {
        if !matches!(self.clause, Clause::Select | Clause::Qualify | Clause::OrderBy) {
            let place = self.clause.description();
            bail!(Invalid, "window function {} is not allowed {place}", call.name);
        }
        let window = self.inherit(window)?;
        let around = self.windows.around.replace(window.clone());
        // Windows run before the select list, so they cannot read its columns.
        let bound = self.in_clause(Clause::Select, |binder| {
            Ok::<_, skep_model::Error>((binder.apply(function, call)?, binder.keys(&window)?))
        });
        self.windows.around = around;
        let (value, (keys, frame)) = bound?;

        let rest = value.expr.transform_up(|node| {
            let mut call = match node {
                Expr::WindowFunction(call) => *call,
                Expr::AggregateFunction(aggregate) => {
                    let mut call = WindowFunction::new(aggregate.func, aggregate.params.args);
                    call.params.distinct = aggregate.params.distinct;
                    call.params.filter = aggregate.params.filter;
                    call.params.null_treatment = aggregate.params.null_treatment;
                    call
                }
                other => return Ok(Transformed::no(other)),
            };
            call.params.partition_by.clone_from(&keys.partition_by);
            call.params.order_by.clone_from(&keys.order_by);
            call.params.window_frame = frame.clone();
            Ok(Transformed::yes(self.add_window(&keys, call)))
        })?;
        let value = Typed::new(rest.data, value.ty);
        let reads_frame = function.kind() == Kind::Aggregate || function.name.ends_with("_value");
        match keys.order_by.first() {
            Some(key) if reads_frame && is_empty_for_null(&frame, key) => {
                let empty = match function.name {
                    "count" => Typed::bigint(0),
                    _ => Typed::null(value.ty.clone()),
                };
                let is_null = Typed::new(key.expr.clone().is_null(), HiveType::Boolean);
                skep_expr::case(None, vec![(is_null, empty)], Some(value), self.planner.context)
            }
            _ => Ok(value),
        }
    }

    fn add_window(&mut self, keys: &Keys, call: WindowFunction) -> Expr {
        let column = self.planner.fresh_column(call.fun.name());
        let call = Expr::from(call);
        let operators = &mut self.windows.operators;
        let mut known = operators.iter().flat_map(|(_, calls)| calls);
        if let Some((_, column)) = known.find(|(other, _)| *other == call) {
            return column.clone().into();
        }
        let reads = call.column_refs();
        let earliest = (operators.iter())
            .rposition(|(_, calls)| calls.iter().any(|(_, result)| reads.contains(result)))
            .map_or(0, |last_read| last_read + 1);
        match operators[earliest..].iter_mut().find(|(other, _)| other == keys) {
            Some((_, calls)) => calls.push((call, column.clone())),
            None => operators.push((keys.clone(), vec![(call, column.clone())])),
        }
        column.into()
    }

    /// Fills in what `window` takes from the named windows that it is based on.
    fn inherit(&self, window: &ast::WindowSpec) -> Result<ast::WindowSpec> {
        let mut window = window.clone();
        for _ in 0..=self.windows.named.len() {
            let Some(ast::Ident { name, position }) = window.base.take() else { return Ok(window) };
            let Some((_, base)) = self.windows.named.iter().find(|(known, _)| known.name == name)
            else {
                return Err(error!(Invalid, "there is no window named {name}").at(position));
            };
            if window.partition_by.is_empty() {
                window.partition_by.clone_from(&base.partition_by);
            }
            if window.order_by.is_empty() {
                window.order_by.clone_from(&base.order_by);
            }
            window.frame = window.frame.or(base.frame);
            window.base.clone_from(&base.base);
        }
        bail!(Invalid, "a window is defined in terms of itself")
    }

    fn keys(&mut self, window: &ast::WindowSpec) -> Result<(Keys, WindowFrame)> {
        let mut partition_by = Vec::new();
        for expr in &window.partition_by {
            let key = skep_expr::grouping_key(self.bind(expr)?).folded();
            if key.as_literal().is_none() && !partition_by.contains(&key.expr) {
                partition_by.push(key.expr);
            }
        }
        let mut order = Vec::new();
        for item in &window.order_by {
            let key = skep_expr::grouping_key(self.bind(&item.expr)?).folded();
            if key.as_literal().is_none() && key.ty != HiveType::Void {
                order.push((key, self.direction(item)));
            }
        }
        let whole = (FrameBound::Preceding(None), FrameBound::Following(None));
        let ast::Frame { rows, start, end } = window.frame.unwrap_or(ast::Frame {
            rows: false,
            start: whole.0,
            end: FrameBound::CurrentRow,
        });
        check_bounds(start, end)?;
        let count = |offset: Option<u64>| Ok(ScalarValue::UInt64(offset));
        let frame = if rows {
            frame(WindowFrameUnits::Rows, start, end, count)?
        } else if order.is_empty() {
            // With nothing to order by, all rows are peers.
            frame(WindowFrameUnits::Rows, whole.0, whole.1, count)?
        } else {
            self.range_frame(&mut order, start, end)?
        };
        let order_by = (order.into_iter())
            .map(|(key, (ascending, nulls_first))| SortExpr::new(key.expr, ascending, nulls_first))
            .collect();
        Ok((Keys { partition_by, order_by }, frame))
    }

    /// Widens the key, if the frame has an offset, to a type in which adding it cannot overflow.
    fn range_frame(
        &self,
        order: &mut [(Typed, (bool, bool))],
        mut start: FrameBound,
        mut end: FrameBound,
    ) -> Result<WindowFrame> {
        let has_offset = |bound: FrameBound| offset(bound).is_some_and(|offset| offset != 0);
        let several_keys = order.len() > 1;
        let key = &mut order[0].0;
        let is_decimal = matches!(key.ty, HiveType::Decimal(..));
        if has_offset(start) || has_offset(end) {
            if several_keys {
                bail!(Invalid, "a RANGE frame with an offset needs exactly one ORDER BY key");
            }
            *key = match key.ty {
                HiveType::Date => {
                    self.planner.call("datediff", vec![key.clone(), Typed::date(0)])?
                }
                // In seconds, as its offsets are.
                HiveType::Timestamp | HiveType::TimestampLocalTz => {
                    self.planner.assign(key.clone(), &HiveType::Decimal(MAX_PRECISION, 9))?
                }
                _ => key.clone(),
            };
            let wide = match key.ty {
                HiveType::Decimal(_, scale) => HiveType::Decimal(MAX_PRECISION, scale),
                HiveType::Float | HiveType::Double => HiveType::Double,
                _ if key.ty.is_integer() => HiveType::BigInt,
                // Hive counts any two different values of other types as too far apart.
                _ => {
                    for bound in [&mut start, &mut end].into_iter().filter(|b| has_offset(**b)) {
                        *bound = FrameBound::CurrentRow;
                    }
                    key.ty.clone()
                }
            };
            *key = self.planner.assign(key.clone(), &wide)?;
        }
        let mut range = frame(WindowFrameUnits::Range, start, end, |offset| {
            let Some(offset) = offset else { return Ok(ScalarValue::UInt64(None)) };
            let offset = Typed::bigint(i64::try_from(offset).unwrap_or(i64::MAX));
            match self.planner.assign(offset, &key.ty)?.constant()? {
                // Hive drops the fraction of the distance between two decimals.
                Some(ScalarValue::Decimal128(Some(digits), precision, scale)) if is_decimal => {
                    let fraction = skep_expr::decimal::pow10(scale as u8) - 1;
                    Ok(ScalarValue::Decimal128(Some(digits + fraction), precision, scale))
                }
                Some(offset) if !offset.is_null() => Ok(offset),
                _ => bail!(Invalid, "the frame's offset does not fit its key, a {}", key.ty),
            }
        })?;
        // Hive leaves out the rows at the near end of a frame that lies to one side of its row.
        if let (WindowFrameBound::Following(near), _) | (_, WindowFrameBound::Preceding(near)) =
            (&mut range.start_bound, &mut range.end_bound)
            && offset(start) != offset(end)
        {
            just_beyond(near);
        }
        Ok(range)
    }

    /// Adds the window operators, once every clause that may hold a window call is bound.
    pub fn plan_windows(&mut self, input: Plan) -> Result<Plan> {
        let operators = std::mem::take(&mut self.windows.operators);
        operators.into_iter().try_fold(input, |plan, (_, calls)| plan::window(plan, calls))
    }
}

fn just_beyond(offset: &mut ScalarValue) {
    /// Enough to survive being added to a key a million times the size of the offset.
    const MARGIN: f64 = 1e-9;
    match offset {
        ScalarValue::Int64(Some(offset)) => *offset = offset.saturating_add(1),
        ScalarValue::Decimal128(Some(offset), ..) => *offset += 1,
        ScalarValue::Float64(Some(offset)) => *offset *= 1.0 + MARGIN,
        _ => {}
    }
}

/// In Hive, a RANGE frame that lies beyond a row with a NULL key leaves out the other such rows.
fn is_empty_for_null(frame: &WindowFrame, key: &SortExpr) -> bool {
    let nulls_lead = key.nulls_first && key.asc;
    let follows = matches!(frame.start_bound, WindowFrameBound::Following(_));
    let precedes = matches!(frame.end_bound, WindowFrameBound::Preceding(_));
    frame.units == WindowFrameUnits::Range
        && if nulls_lead { precedes || follows && !frame.end_bound.is_unbounded() } else { follows }
}

/// How far a bound is from the current row, unless it is unbounded.
fn offset(bound: FrameBound) -> Option<i128> {
    match bound {
        FrameBound::Preceding(count) => count.map(|count| -i128::from(count)),
        FrameBound::CurrentRow => Some(0),
        FrameBound::Following(count) => count.map(i128::from),
    }
}

fn check_bounds(start: FrameBound, end: FrameBound) -> Result<()> {
    let reversed = offset(start).zip(offset(end)).is_some_and(|(start, end)| start > end);
    if reversed || start == FrameBound::Following(None) || end == FrameBound::Preceding(None) {
        bail!(Invalid, "the window's frame ends before it starts");
    }
    Ok(())
}

fn frame(
    units: WindowFrameUnits,
    start: FrameBound,
    end: FrameBound,
    value: impl Fn(Option<u64>) -> Result<ScalarValue>,
) -> Result<WindowFrame> {
    let bound = |bound| {
        Ok::<_, skep_model::Error>(match bound {
            _ if offset(bound) == Some(0) => WindowFrameBound::CurrentRow,
            FrameBound::Preceding(count) => WindowFrameBound::Preceding(value(count)?),
            FrameBound::Following(count) => WindowFrameBound::Following(value(count)?),
            FrameBound::CurrentRow => WindowFrameBound::CurrentRow,
        })
    };
    Ok(WindowFrame::new_bounds(units, bound(start)?, bound(end)?))
}
