//! Conditions and CASE.

use arrow::array::{Array, AsArray};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::cast::convert;
use crate::coerce::is_time;
use crate::compare::{comparison, with_candidates};
use crate::{CompareOp, Options, Typed, Udf, choose, is_castable, udf, unify};

/// A value as the BOOLEAN that WHERE, AND or WHEN needs. A nested one is true unless it is NULL.
pub fn condition(value: Typed) -> Result<Typed> {
    match &value.ty {
        ty if ty.is_nested() => Ok(Typed::new(value.expr.is_not_null(), HiveType::Boolean)),
        ty if is_castable(ty, &HiveType::Boolean) && *ty != HiveType::Date => {
            convert(value, &HiveType::Boolean, &Options::default())
        }
        ty => bail!(TypeMismatch, "a condition must be a boolean, not {ty}"),
    }
}

/// Joins conditions with AND or OR in a tree whose depth is the logarithm of their number.
pub fn balanced(operator: Operator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or_else(|| lit(operator == Operator::And));
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    binary_expr(balanced(operator, terms), operator, balanced(operator, right))
}

/// Beyond this, computing every branch for every row costs more than it saves.
const MOST_EAGER_RESULTS: usize = 12;

/// A CASE that computes all its branches. Takes the tests, their results, and the last result.
const CHOOSE: Udf = udf!("choose", |args| {
    let branches = args.len() / 2;
    (0..branches).try_rfold(args.raw(2 * branches).clone(), |otherwise, branch| {
        let test = args.array(branch)?;
        let test = test.as_boolean();
        let holds =
            test.nulls().map_or(test.values().clone(), |valid| test.values() & valid.inner());
        choose(&holds, args.raw(branches + branch), &otherwise)
    })
});

/// Whether `expr` cannot fail, and costs about as much as picking out the rows that need it.
fn is_cheap(expr: &Expr) -> bool {
    const CHEAP_CALLS: [&str; 5] =
        ["choose", "grouping_key", "decimal_add", "decimal_subtract", "decimal_multiply"];
    let is_dear = |node: &Expr| {
        Ok(match node {
            Expr::ScalarFunction(call) => !CHEAP_CALLS.contains(&call.name()),
            Expr::BinaryExpr(_) | Expr::Cast(_) | Expr::InList(_) | Expr::Not(_) => false,
            Expr::Column(_) | Expr::Literal(..) | Expr::IsNull(_) | Expr::IsNotNull(_) => false,
            _ => true,
        })
    };
    expr.exists(is_dear).is_ok_and(|dear| !dear)
}

pub fn case(
    operand: Option<Typed>,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
    ctx: &QueryContext,
) -> Result<Typed> {
    let options = Options::of(ctx)?;
    let (tests, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    let (operand, tests) = match operand {
        Some(operand) => {
            let (operand, tests) = with_candidates(operand, tests, &options)?;
            (Some(operand), tests)
        }
        None => (None, tests),
    };
    results.extend(otherwise);
    let (results, ty) = unify("CASE", results, ctx)?;
    let mut results: Vec<_> = results.into_iter().map(|result| result.expr).collect();

    // DataFusion looks the operand up among constants, and evaluates it once.
    let is_plain = |operand: &Typed| {
        (operand.ty.is_integer() || operand.ty == HiveType::String)
            && tests.iter().all(|test| test.ty == operand.ty)
    };
    let (operand, tests) = match operand {
        Some(operand) if is_plain(&operand) => {
            (Some(Box::new(operand.expr)), tests.into_iter().map(|test| test.expr).collect())
        }
        _ => {
            let tests = tests.into_iter().map(|test| match &operand {
                Some(operand) => comparison(CompareOp::Eq, operand.clone(), test, &options),
                None => Ok(condition(test)?.expr),
            });
            (None, tests.collect::<Result<Vec<_>>>()?)
        }
    };
    if ty == HiveType::Void {
        return Ok(Typed::null(ty));
    }
    // DataFusion's CASE filters the batch for each branch, unless there is just one.
    if operand.is_none()
        && (2..=MOST_EAGER_RESULTS).contains(&results.len())
        && (ty.is_numeric() || ty.is_text() || is_time(&ty))
        && tests[1..].iter().chain(&results).all(is_cheap)
    {
        results.resize(tests.len() + 1, Typed::null(ty.clone()).expr);
        let tests = tests.into_iter().map(|test| Typed::new(test, HiveType::Boolean));
        let results = results.into_iter().map(|result| Typed::new(result, ty.clone()));
        return Ok(CHOOSE.call(tests.chain(results), ty.clone()));
    }
    let mut results = results.into_iter().map(Box::new);
    let branches = tests.into_iter().map(Box::new).zip(results.by_ref()).collect();
    Ok(Typed::new(Expr::Case(Case::new(operand, branches, results.next())), ty))
}
