//! Aggregate functions.
//!
//! DataFusion's own are used where they give Hive's answer. Ours either keep a small [`summary`]
//! of each group or gather its values in a [`collector`], and [`udaf`] runs both kinds for groups and windows.

mod collector;
mod histogram;
mod moments;
mod ngrams;
mod percentile;
mod sort_key;
mod summary;
mod totals;
mod udaf;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::OffsetBuffer;
use datafusion::common::ScalarValue;
use skep_expr::{Typed, assign, grouping_key, make_struct};
use skep_model::{HiveType, QueryContext, Result, bail, list_field};
pub(crate) use totals::{count, count_where};
use udaf::{Method, Udaf};
pub use udaf::{aggregate_result, restore_aggregate};

use crate::registry::{Binder, MANY};
use crate::{Call, Function};

const fn aggregate(
    usage: &'static str,
    description: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Call, &QueryContext) -> Result<Typed>,
) -> Function {
    Function::new(usage, description, arity, Binder::Aggregate(bind))
}

pub(crate) static FUNCTIONS: &[Function] = &[
    aggregate(
        "count(* | x | DISTINCT x, ...)",
        "The number of rows, of values that are not NULL, or of distinct rows of values with no NULL.",
        0..=MANY,
        count,
    ),
    aggregate(
        "approx_distinct(x)",
        "An estimate of the number of distinct values, by HyperLogLog.",
        1..=1,
        totals::approx_distinct,
    ),
    aggregate(
        "sum(x)",
        "The sum: a BIGINT, which wraps, for integers; a DECIMAL of ten more digits, or NULL if it overflows, for decimals; otherwise a DOUBLE.",
        1..=1,
        totals::sum,
    ),
    aggregate("$sum0(x)", "As `sum`, but 0 if there is no value.", 1..=1, |call, ctx| {
        let sum = totals::sum(call, ctx)?;
        let zero = assign(Typed::int(0), &sum.ty, ctx)?;
        crate::scalar::conditional::coalesce(vec![sum, zero], ctx)
    }),
    aggregate(
        "avg(x)",
        "The mean: a DECIMAL with four more digits of fraction for decimals, and otherwise a DOUBLE.",
        1..=1,
        totals::avg,
    ),
    aggregate("min(x)", "The least value.", 1..=1, totals::extreme::<false>),
    aggregate(
        "max(x)",
        "The greatest value. NaN is greater than any number.",
        1..=1,
        totals::extreme::<true>,
    ),
    aggregate(
        "collect_list(x)",
        "An array of the values that are not NULL, in order of arrival.",
        1..=1,
        |call, _| Ok(collect(call)),
    ),
    aggregate(
        "collect_set(x)",
        "An array of the distinct values that are not NULL, in order of arrival.",
        1..=1,
        |call, _| Ok(collect(Call { distinct: true, ..call })),
    ),
    aggregate("var_pop(x)", "The variance of a population.", 1..=1, |call, ctx| {
        moments::of_values(moments::VAR_POP, call, ctx)
    })
    .also(&["variance"]),
    aggregate("var_samp(x)", "The variance of a sample.", 1..=1, |call, ctx| {
        moments::of_values(moments::VAR_SAMP, call, ctx)
    }),
    aggregate("stddev_pop(x)", "The standard deviation of a population.", 1..=1, |call, ctx| {
        moments::of_values(moments::STDDEV_POP, call, ctx)
    })
    .also(&["std", "stddev"]),
    aggregate("stddev_samp(x)", "The standard deviation of a sample.", 1..=1, |call, ctx| {
        moments::of_values(moments::STDDEV_SAMP, call, ctx)
    }),
    aggregate(
        "covar_pop(y, x)",
        "The covariance of a population of pairs. Pairs with a NULL are skipped.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::COVAR_POP, call, ctx),
    ),
    aggregate("covar_samp(y, x)", "The covariance of a sample of pairs.", 2..=2, |call, ctx| {
        moments::of_pairs(moments::COVAR_SAMP, call, ctx)
    }),
    aggregate(
        "corr(y, x)",
        "Pearson's coefficient of correlation, or NULL if either side is constant.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::CORR, call, ctx),
    ),
    aggregate("regr_count(y, x)", "The number of pairs with no NULL.", 2..=2, moments::regr_count),
    aggregate(
        "regr_avgx(y, x)",
        "The mean of x over the pairs with no NULL.",
        2..=2,
        moments::regr_avg::<1>,
    ),
    aggregate(
        "regr_avgy(y, x)",
        "The mean of y over the pairs with no NULL.",
        2..=2,
        moments::regr_avg::<0>,
    ),
    aggregate("regr_slope(y, x)", "The slope of the least-squares line.", 2..=2, |call, ctx| {
        moments::of_pairs(moments::REGR_SLOPE, call, ctx)
    }),
    aggregate(
        "regr_intercept(y, x)",
        "The y of the least-squares line where x is 0.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::REGR_INTERCEPT, call, ctx),
    ),
    aggregate(
        "regr_r2(y, x)",
        "The coefficient of determination of the least-squares line.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::REGR_R2, call, ctx),
    ),
    aggregate(
        "regr_sxx(y, x)",
        "The sum of the squared distances of x from its mean.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::REGR_SXX, call, ctx),
    ),
    aggregate(
        "regr_syy(y, x)",
        "The sum of the squared distances of y from its mean.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::REGR_SYY, call, ctx),
    ),
    aggregate(
        "regr_sxy(y, x)",
        "The sum of the products of the distances of x and y from their means.",
        2..=2,
        |call, ctx| moments::of_pairs(moments::REGR_SXY, call, ctx),
    ),
    aggregate(
        "percentile(integer, p)",
        "The exact percentile, interpolated. `p` is a constant from 0 to 1, or an array of them.",
        2..=2,
        percentile::percentile,
    ),
    aggregate(
        "percentile_cont(x, p)",
        "As `percentile`, for any number. Also `percentile_cont(p) WITHIN GROUP (ORDER BY x)`.",
        1..=2,
        percentile::continuous,
    ),
    aggregate(
        "percentile_disc(x, p)",
        "As `percentile_cont`, but the next value instead of an interpolated one.",
        1..=2,
        percentile::discrete,
    ),
    aggregate(
        "percentile_approx(x, p[, bins])",
        "A percentile estimated from a histogram, by default of 10,000 bins.",
        2..=3,
        histogram::percentile_approx,
    ),
    aggregate(
        "histogram_numeric(x, bins)",
        "A histogram, as an array of each bin's center `x` and height `y`.",
        2..=2,
        histogram::histogram_numeric,
    ),
    aggregate(
        "ngrams(sentences, n, k[, precision])",
        "The `k` commonest sequences of `n` words, with their counts. They are exact, so `precision` has no effect.",
        3..=4,
        ngrams::ngrams,
    ),
    aggregate(
        "context_ngrams(sentences, context, k[, precision])",
        "As `ngrams`, for the words that fill the NULLs of the array `context`.",
        3..=4,
        ngrams::context_ngrams,
    ),
];

/// Whether a call of `name` may have WITHIN GROUP.
pub(crate) fn takes_within_group(name: &str) -> bool {
    matches!(
        name,
        "percentile_cont"
            | "percentile_disc"
            | "rank"
            | "dense_rank"
            | "percent_rank"
            | "cume_dist"
    )
}

const COLLECT: Udaf =
    Udaf { name: "collect", method: Method::Collect(|lists, _| Ok(Arc::new(lists.clone()))) };
inventory::submit!(COLLECT);

fn collect(call: Call) -> Typed {
    let (value, distinct) = only_argument(call);
    let value = totals::typed(value);
    let ty = HiveType::array(value.ty.clone());
    COLLECT.call(value, [], distinct, ty)
}

/// The argument, and whether it is DISTINCT.
fn only_argument(mut call: Call) -> (Typed, bool) {
    (call.args.swap_remove(0), call.distinct)
}

pub(crate) fn tuple(values: Vec<Typed>) -> Typed {
    make_struct((0..).map(|place: u32| place.to_string()).zip(values).collect())
}

/// A number, text or timestamp as a DOUBLE, with one zero and one NaN if it is to be `compared`.
fn as_double(value: Typed, compared: bool, ctx: &QueryContext) -> Result<Typed> {
    let ty = &value.ty;
    if !(ty.is_numeric() || ty.is_text() || matches!(ty, HiveType::Timestamp | HiveType::Void)) {
        bail!(TypeMismatch, "the values must be numbers or text, not {ty}");
    }
    let value = assign(value, &HiveType::Double, ctx)?;
    Ok(if compared { grouping_key(value) } else { value })
}

/// A constant integer argument of at least `least`, as a BIGINT literal.
pub(crate) fn count_argument(
    args: &[Typed],
    place: usize,
    least: i64,
    ctx: &QueryContext,
) -> Result<Typed> {
    if args[place].ty.is_integer()
        && let Some(ScalarValue::Int64(Some(count))) =
            assign(args[place].clone(), &HiveType::BigInt, ctx)?.constant()?
        && (least..=i32::MAX.into()).contains(&count)
    {
        return Ok(Typed::bigint(count));
    }
    bail!(Invalid, "argument {} must be a constant INT of at least {least}", place + 1)
}

/// Lists of the given lengths, with NULL for an empty one.
fn lists_or_null(lengths: impl Iterator<Item = usize>, elements: ArrayRef) -> ArrayRef {
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let present = offsets.lengths().map(|length| length > 0).collect();
    let field = list_field(elements.data_type().clone());
    Arc::new(ListArray::new(field, offsets, elements, Some(present)))
}
