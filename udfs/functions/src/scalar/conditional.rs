//! Choosing among values, and testing them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, nullif};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use skep_expr::{
    Args, CompareOp, Typed, Udf, assign, canonical, case, choose, compare, comparison_type,
    condition, udf, unify,
};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::Primitive;
use super::bind::{convert, exactly, wrong_type};
use super::scalar;
use crate::Function;
use crate::registry::MANY;

/// The largest expression that `coalesce` writes out twice. Nested calls double it at each level.
const MAX_REPEATED_NODES: usize = 100;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "if(condition, then, otherwise)",
        "The second argument if the condition is true, and the third if it is false or NULL.",
        3..=3,
        |args, ctx| {
            let [test, then, otherwise] = exactly(args);
            if !matches!(test.ty, HiveType::Boolean | HiveType::Void) {
                return Err(wrong_type(0, "a boolean", &test.ty));
            }
            case(None, vec![(condition(test)?, then)], Some(otherwise), ctx)
        },
    ),
    scalar("coalesce(value, ...)", "The first value that is not NULL.", 1..=MANY, coalesce)
        .also(&["nvl"]),
    scalar("nullif(a, b)", "NULL if a equals b, and otherwise a.", 2..=2, |args, ctx| {
        let [value, other] = exactly(args);
        let equal = compare(CompareOp::Eq, value.clone(), other, ctx)?;
        let ty = value.ty.clone();
        Ok(NULLIF.call([value, equal], ty))
    }),
    scalar(
        "greatest(value, value, ...)",
        "The greatest value. NULL if any of them is NULL.",
        2..=MANY,
        |args, ctx| extreme(GREATEST, args, ctx),
    ),
    scalar(
        "least(value, value, ...)",
        "The least value. NULL if any of them is NULL.",
        2..=MANY,
        |args, ctx| extreme(LEAST, args, ctx),
    ),
    scalar("isnull(value)", "Whether value is NULL.", 1..=1, |args, _| {
        let [value] = exactly(args);
        Ok(Typed::new(value.expr.is_null(), HiveType::Boolean))
    }),
    scalar("isnotnull(value)", "Whether value is not NULL.", 1..=1, |args, _| {
        let [value] = exactly(args);
        Ok(is_not_null(value))
    }),
    scalar("istrue(value)", "`value IS TRUE`.", 1..=1, |args, ctx| truth(Expr::is_true, args, ctx)),
    scalar("isfalse(value)", "`value IS FALSE`.", 1..=1, |args, ctx| {
        truth(Expr::is_false, args, ctx)
    }),
    scalar("isnottrue(value)", "`value IS NOT TRUE`.", 1..=1, |args, ctx| {
        truth(Expr::is_not_true, args, ctx)
    }),
    scalar("isnotfalse(value)", "`value IS NOT FALSE`.", 1..=1, |args, ctx| {
        truth(Expr::is_not_false, args, ctx)
    }),
    scalar(
        "assert_true(condition)",
        "NULL if the condition is true. Otherwise the statement fails.",
        1..=1,
        |args, ctx| Ok(ASSERT_TRUE.call([truth(Expr::is_true, args, ctx)?], HiveType::Void)),
    ),
];

fn is_not_null(value: Typed) -> Typed {
    Typed::new(value.expr.is_not_null(), HiveType::Boolean)
}

fn truth(test: fn(Expr) -> Expr, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [value] = exactly(convert(args, &[Primitive], ctx)?);
    Ok(Typed::new(test(assign(value, &HiveType::Boolean, ctx)?.expr), HiveType::Boolean))
}

fn node_count(expr: &Expr) -> usize {
    let mut count = 0;
    let counted = expr.apply(|_| {
        count += 1;
        Ok(if count > MAX_REPEATED_NODES {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    counted.map_or(usize::MAX, |_| count)
}

/// CASE computes a later value only for the rows that need it, but each earlier one twice. So it
/// is used only where a later value takes computing, and might fail.
pub(crate) fn coalesce(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let lazy = args[1..].iter().any(|arg| node_count(&arg.clone().folded().expr) > 1);
    let (mut values, ty) = unify("the call", args, ctx)?;
    let can_repeat =
        |value: &Typed| node_count(&value.expr) <= MAX_REPEATED_NODES && !value.expr.is_volatile();
    if values.len() == 1 || values[0].as_literal().is_some_and(|value| !value.is_null()) {
        return Ok(values.swap_remove(0));
    }
    if !lazy || !values[..values.len() - 1].iter().all(can_repeat) {
        return Ok(COALESCE.call(values, ty));
    }
    let last = values.pop();
    let branches = values.into_iter().map(|value| (is_not_null(value.clone()), value));
    case(None, branches.collect(), last, ctx)
}

const COALESCE: Udf = udf!("first_not_null", |args| {
    let mut result = args.array(0)?;
    for index in 1..args.len() {
        match result.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => result = choose(nulls.inner(), &result, args.raw(index))?,
            None => break,
        }
    }
    Ok(result)
});

const NULLIF: Udf =
    udf!("null_where", |args| Ok(nullif(&args.array(0)?, args.array(1)?.as_boolean())?));

fn extreme(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let args = convert(args, &[Primitive], ctx)?;
    let common = args.iter().try_fold(HiveType::Void, |ty, arg| comparison_type(&ty, &arg.ty));
    let ty = common.unwrap_or(HiveType::Double);
    let args = args.into_iter().map(|arg| assign(arg, &ty, ctx)).collect::<Result<Vec<_>>>()?;
    Ok(udf.call(args, ty))
}

fn first_in_order(args: &Args, descending: bool) -> Result<ArrayRef> {
    let mut result = args.array(0)?;
    for index in 1..args.len() {
        let order = SortOptions { descending, nulls_first: true };
        let compare = make_comparator(&canonical(&result)?, &canonical(args.raw(index))?, order)?;
        let mask = if args.constant(index).is_some() { 0 } else { usize::MAX };
        let keep = BooleanBuffer::collect_bool(args.rows(), |row| compare(row, row & mask).is_le());
        result = choose(&keep, &result, args.raw(index))?;
    }
    Ok(result)
}

const GREATEST: Udf = udf!("hive_greatest", |args| first_in_order(args, true));
const LEAST: Udf = udf!("hive_least", |args| first_in_order(args, false));

const ASSERT_TRUE: Udf = udf!("assert_true", |args| {
    let holds: &BooleanArray = args.raw(0).as_boolean();
    if args.rows() > 0 && holds.false_count() > 0 {
        bail!(Data, "ASSERT_TRUE(): assertion failed");
    }
    Ok(Arc::new(NullArray::new(args.rows())))
})
.volatile();
