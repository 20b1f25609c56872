//! `rank(x) WITHIN GROUP (ORDER BY key)` and its kin: where a row would rank if it were added.
//! Each is a count of the rows that sort before it.

use datafusion::logical_expr::{Expr, lit};
use skep_expr::{ArithmeticOp, CompareOp, Typed, arithmetic, case, compare};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::Call;
use crate::aggregate::{count, count_where, tuple};

/// Whether a row sorts before the arguments, or also with them if `or_tied`.
fn sorts_before(call: &Call, or_tied: bool, ctx: &QueryContext) -> Result<Expr> {
    let (given, keys) = (call.args.len(), call.within_group.len());
    if given != keys {
        bail!(Invalid, "there are {given} arguments for {keys} ORDER BY keys");
    }
    call.args.iter().zip(&call.within_group).try_rfold(lit(or_tied), |later_keys, (arg, key)| {
        let test =
            |op| Ok::<_, skep_model::Error>(compare(op, key.value.clone(), arg.clone(), ctx)?.expr);
        // Here NULLS FIRST makes NULL the least value, so DESC puts it last.
        let (first, second) =
            if key.nulls_first == key.ascending { (&key.value, arg) } else { (arg, &key.value) };
        let by_null = first.expr.clone().is_null().and(second.expr.clone().is_not_null());
        let by_value = test(if key.ascending { CompareOp::Lt } else { CompareOp::Gt })?;
        Ok(by_value.or(by_null).or(test(CompareOp::NullSafeEq)?.and(later_keys)))
    })
}

fn plus_one(count: Typed, ctx: &QueryContext) -> Result<Typed> {
    arithmetic(ArithmeticOp::Add, count, Typed::bigint(1), ctx)
}

fn ratio(part: Typed, whole: Typed, ctx: &QueryContext) -> Result<Typed> {
    arithmetic(ArithmeticOp::Divide, skep_expr::assign(part, &HiveType::Double, ctx)?, whole, ctx)
}

pub(super) fn rank(call: &Call, ctx: &QueryContext) -> Result<Typed> {
    plus_one(count_where(sorts_before(call, false, ctx)?, ctx)?, ctx)
}

pub(super) fn dense_rank(call: &Call, ctx: &QueryContext) -> Result<Typed> {
    let before = Typed::new(sorts_before(call, false, ctx)?, HiveType::Boolean);
    let keys = tuple(call.within_group.iter().map(|key| key.value.clone()).collect());
    let keys_before = case(None, vec![(before, keys)], None, ctx)?;
    plus_one(count(Call { distinct: true, ..vec![keys_before].into() }, ctx)?, ctx)
}

pub(super) fn percent_rank(call: &Call, ctx: &QueryContext) -> Result<Typed> {
    ratio(count_where(sorts_before(call, false, ctx)?, ctx)?, count(Call::default(), ctx)?, ctx)
}

pub(super) fn cume_dist(call: &Call, ctx: &QueryContext) -> Result<Typed> {
    let up_to = plus_one(count_where(sorts_before(call, true, ctx)?, ctx)?, ctx)?;
    ratio(up_to, plus_one(count(Call::default(), ctx)?, ctx)?, ctx)
}
