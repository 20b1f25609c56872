//! Conditions and CASE.

use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::cast::convert;
use crate::compare::comparison;
use crate::{CompareOp, Options, Typed, unify};

/// A value as the BOOLEAN that WHERE, AND or WHEN needs.
pub fn condition(value: Typed) -> Result<Typed> {
    let ty = &value.ty;
    if !(matches!(ty, HiveType::Boolean | HiveType::Void) || ty.is_numeric() || ty.is_text()) {
        bail!(TypeMismatch, "a condition must be a boolean, not {ty}");
    }
    convert(value, &HiveType::Boolean, &Options::default())
}

/// Joins conditions with AND or OR in a tree whose depth is the logarithm of their number.
pub fn balanced(operator: Operator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or_else(|| lit(operator == Operator::And));
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    binary_expr(balanced(operator, terms), operator, balanced(operator, right))
}

pub fn case(
    operand: Option<Typed>,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
    ctx: &QueryContext,
) -> Result<Typed> {
    let options = Options::of(ctx)?;
    let (tests, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.extend(otherwise);
    let (results, ty) = unify("CASE", results, ctx)?;
    let mut results = results.into_iter().map(|result| Box::new(result.expr));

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
    let branches = tests.into_iter().map(Box::new).zip(results.by_ref()).collect();
    Ok(Typed::new(Expr::Case(Case::new(operand, branches, results.next())), ty))
}
