//! Functions that need OVER. They are DataFusion's, with Hive's arguments and result types.

mod hypothetical;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowUDF, cast};
use skep_expr::{Typed, assign, case};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::aggregate::count_argument;
use crate::registry::{Binder, MANY};
use crate::{Call, Function};

const fn window(
    usage: &'static str,
    description: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Call, &QueryContext) -> Result<Typed>,
) -> Function {
    Function::new(usage, description, arity, Binder::Window(bind))
}

pub(crate) static FUNCTIONS: &[Function] = &[
    window("row_number()", "The row's place in its partition, from 1.", 0..=0, |_, _| {
        Ok(position(row_number::row_number_udwf(), vec![]))
    }),
    window(
        "rank()",
        "One more than the number of rows that sort before this one. `rank(x, ...) WITHIN GROUP (ORDER BY ...)` is the rank that such a row would have; the next three have that form too.",
        0..=MANY,
        |call, ctx| ranking(call, ctx, hypothetical::rank, position(rank::rank_udwf(), vec![])),
    ),
    window("dense_rank()", "As `rank`, with no gaps after ties.", 0..=MANY, |call, ctx| {
        ranking(call, ctx, hypothetical::dense_rank, position(rank::dense_rank_udwf(), vec![]))
    }),
    window(
        "percent_rank()",
        "The share of the other rows that sort before this one.",
        0..=MANY,
        |call, ctx| {
            ranking(call, ctx, hypothetical::percent_rank, share(rank::percent_rank_udwf()))
        },
    ),
    window(
        "cume_dist()",
        "The share of the rows that sort before or with this one.",
        0..=MANY,
        |call, ctx| ranking(call, ctx, hypothetical::cume_dist, share(cume_dist::cume_dist_udwf())),
    ),
    window(
        "ntile(n)",
        "Which of `n` runs of nearly equal length the row is in, from 1.",
        1..=1,
        |call, ctx| {
            Ok(position(ntile::ntile_udwf(), vec![count_argument(&call.args, 0, 1, ctx)?.expr]))
        },
    ),
    window(
        "lag(x[, rows[, default]])",
        "`x` in an earlier row, by default the last before this one, or `default` if there is none.",
        1..=3,
        |call, ctx| shifted(lead_lag::lag_udwf(), call, ctx),
    ),
    window("lead(x[, rows[, default]])", "As `lag`, for a later row.", 1..=3, |call, ctx| {
        shifted(lead_lag::lead_udwf(), call, ctx)
    }),
    window(
        "first_value(x[, skip_nulls])",
        "`x` in the first row of the frame.",
        1..=2,
        |call, _| edge(nth_value::first_value_udwf(), call),
    ),
    window("last_value(x[, skip_nulls])", "`x` in the last row of the frame.", 1..=2, |call, _| {
        edge(nth_value::last_value_udwf(), call)
    }),
];

fn node(function: Arc<WindowUDF>, args: Vec<Expr>, ignore_nulls: bool) -> Expr {
    let mut call = WindowFunction::new(function, args);
    call.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
    call.into()
}

fn position(function: Arc<WindowUDF>, args: Vec<Expr>) -> Typed {
    Typed::new(cast(node(function, args, false), DataType::Int32), HiveType::Int)
}

fn share(function: Arc<WindowUDF>) -> Typed {
    Typed::new(node(function, vec![], false), HiveType::Double)
}

/// Over a window, Hive takes arguments and ranks by the ORDER BY keys all the same.
fn ranking(
    call: Call,
    ctx: &QueryContext,
    within_group: fn(&Call, &QueryContext) -> Result<Typed>,
    over_window: Typed,
) -> Result<Typed> {
    if call.within_group.is_empty() { Ok(over_window) } else { within_group(&call, ctx) }
}

fn shifted(function: Arc<WindowUDF>, call: Call, ctx: &QueryContext) -> Result<Typed> {
    let rows =
        if call.args.len() > 1 { count_argument(&call.args, 1, 0, ctx)? } else { Typed::bigint(1) };
    let ty = match (&call.args[0].ty, call.args.get(2)) {
        (HiveType::Void, Some(default)) => default.ty.clone(),
        (ty, _) => ty.clone(),
    };
    let value = assign(call.args[0].clone(), &ty, ctx)?;
    let shift = |args| Typed::new(node(function.clone(), args, call.ignore_nulls), ty.clone());
    let Some(default) = call.args.get(2) else { return Ok(shift(vec![value.expr, rows.expr])) };
    let default = assign(default.clone(), &ty, ctx)?.folded();
    if default.as_literal().is_some() {
        return Ok(shift(vec![value.expr, rows.expr, default.expr]));
    }
    // DataFusion takes only a constant default, so a marker tells whether the other row exists.
    let marker = if call.ignore_nulls { value.expr.clone() } else { value.expr.clone().is_null() };
    let missing =
        Typed::new(shift(vec![marker, rows.expr.clone()]).expr.is_null(), HiveType::Boolean);
    case(None, vec![(missing, default)], Some(shift(vec![value.expr, rows.expr])), ctx)
}

fn edge(function: Arc<WindowUDF>, mut call: Call) -> Result<Typed> {
    let skip_nulls = match call.args.get(1).map(Typed::constant).transpose()? {
        None => call.ignore_nulls,
        Some(Some(ScalarValue::Boolean(Some(skip)))) => skip || call.ignore_nulls,
        Some(_) => bail!(Invalid, "argument 2 must be TRUE or FALSE"),
    };
    let value = call.args.swap_remove(0);
    Ok(Typed::new(node(function, vec![value.expr], skip_nulls), value.ty))
}
