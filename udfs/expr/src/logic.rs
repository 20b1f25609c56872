//! Conditions and CASE.

use std::collections::HashMap;

use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, binary_expr, lit};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::cast::convert;
use crate::compare::{comparison, with_candidates};
use crate::{CompareOp, Options, Typed, Udf, is_castable, unify};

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

/// [`balanced`], for the conditions that a query wrote.
///
/// DataFusion's simplifier turns `a IN (1, 2) AND a IN (3, 4)` into false, though it is NULL where
/// `a` is. So a second list that could cancel the first is hidden from it.
pub fn connect(operator: Operator, terms: Vec<Expr>) -> Expr {
    const OPAQUE: Udf = Udf::new("opaque", |args| Ok(args.raw(0).clone())).strict();
    let mut listed: HashMap<&Expr, bool> = HashMap::new();
    let hidden: Vec<_> = (terms.iter())
        .map(|term| {
            let is_single = matches!(term, Expr::BinaryExpr(test) if !test.op.is_logic_operator());
            let Some((value, negated)) = membership(term).filter(|_| !is_single) else {
                return false;
            };
            let only_adds = negated == (operator == Operator::And);
            let all_add = listed.get(value).copied();
            listed.entry(value).or_insert(only_adds);
            all_add.is_some_and(|all_add| !(all_add && only_adds))
        })
        .collect();
    let hide = |(term, hidden)| match hidden {
        true => OPAQUE.call([Typed::new(term, HiveType::Boolean)], HiveType::Boolean).expr,
        false => term,
    };
    balanced(operator, terms.into_iter().zip(hidden).map(hide).collect())
}

/// The value that `test` looks for among constants, and whether it wants it to be absent.
fn membership(test: &Expr) -> Option<(&Expr, bool)> {
    match test {
        Expr::InList(list) => Some((&list.expr, list.negated)),
        Expr::Not(test) => membership(test).map(|(value, negated)| (value, !negated)),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, &**left, &**right) {
            (Operator::And | Operator::Or, ..) => {
                let (left, right) = (membership(left)?, membership(right)?);
                (left.0 == right.0).then_some((left.0, *op == Operator::And))
            }
            (Operator::Eq | Operator::NotEq, value, Expr::Literal(..))
            | (Operator::Eq | Operator::NotEq, Expr::Literal(..), value) => {
                Some((value, *op == Operator::NotEq))
            }
            _ => None,
        },
        _ => None,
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
