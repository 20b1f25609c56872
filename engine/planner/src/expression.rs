//! Questions about expressions, and their simplification.

use std::hash::Hash;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{HashSet, Result, ScalarValue};
use datafusion::logical_expr::utils::{
    split_binary, split_binary_owned, split_conjunction, split_conjunction_owned,
};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};
use skep_expr::{balanced, constant_value};

use crate::columns::{Id, Ids};

/// Visits `expr` and all its parts.
pub(crate) fn each_part<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Expr)) {
    let walked = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
    walked.expect("the visitor cannot fail");
}

/// Sorted, and each once.
pub(crate) fn reads(expr: &Expr) -> Vec<Id> {
    let mut ids = Vec::new();
    each_part(expr, |part| ids.extend(Id::of(part)));
    ids.sort_unstable();
    ids.dedup();
    ids
}

pub(crate) fn reads_only(expr: &Expr, ids: &Ids) -> bool {
    reads(expr).iter().all(|id| ids.contains(id))
}

pub(crate) fn size(expr: &Expr) -> usize {
    let mut count = 0;
    each_part(expr, |_| count += 1);
    count
}

/// Keeps the first of equal items.
pub(crate) fn without_repeats<T: Eq + Hash>(items: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    let is_new: Vec<_> = items.iter().map(|item| seen.insert(item)).collect();
    drop(seen);
    items.into_iter().zip(is_new).filter_map(|(item, is_new)| is_new.then_some(item)).collect()
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    let mut found = false;
    each_part(expr, |part| found |= matches!(part, Expr::ScalarSubquery(_)));
    found
}

/// Whether it computes some of its parts for some rows only. They may fail for the others.
pub(crate) fn guards(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Case(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })
    )
}

pub(crate) fn substitute(expr: Expr, value: impl Fn(Id) -> Option<Expr>) -> Result<Expr> {
    let replace = |part: Expr| match Id::of(&part).and_then(&value) {
        Some(value) => Ok(Transformed::yes(value)),
        None => Ok(Transformed::no(part)),
    };
    Ok(expr.transform_up(replace)?.data)
}

pub(crate) fn operands(expr: &Expr, operator: Operator) -> Option<[&Expr; 2]> {
    match expr {
        Expr::BinaryExpr(binary) if binary.op == operator => Some([&binary.left, &binary.right]),
        _ => None,
    }
}

/// The two columns that `condition` says are equal.
pub(crate) fn equated(condition: &Expr) -> Option<[Id; 2]> {
    let [left, right] = operands(condition, Operator::Eq)?;
    Some([Id::of(left)?, Id::of(right)?])
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

/// The column that `condition` compares with constants, if that is all it does.
pub(crate) fn bounded_column(condition: &Expr) -> Option<Id> {
    let is_constant = |expr: &Expr| expr.as_literal().is_some();
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            Id::of(left).filter(|_| is_constant(right))
        }
        Expr::InList(list) if list.list.iter().all(is_constant) => Id::of(&list.expr),
        _ => None,
    }
}

fn truth(expr: &Expr) -> Option<bool> {
    match expr {
        Expr::Literal(ScalarValue::Boolean(value), _) => *value,
        _ => None,
    }
}

/// Simplifies a node whose parts are simple already.
pub(crate) fn simplify_node(expr: Expr) -> Expr {
    let is_constant = |part: &Expr| match part.as_literal() {
        Some(_) => Ok(TreeNodeRecursion::Continue),
        None => Ok(TreeNodeRecursion::Stop),
    };
    // A constant that fails is kept, to fail only if it runs.
    if expr.as_literal().is_none()
        && matches!(expr.apply_children(is_constant), Ok(TreeNodeRecursion::Continue))
        && let Ok(Some(value)) = constant_value(&expr)
    {
        return lit(value);
    }
    match expr {
        Expr::Alias(alias) => *alias.expr,
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let decisive = op == Operator::Or;
            match (truth(&left), truth(&right)) {
                (Some(known), _) => *(if known == decisive { left } else { right }),
                (_, Some(known)) => *(if known == decisive { right } else { left }),
                _ => Expr::BinaryExpr(BinaryExpr { left, op, right }),
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if left.as_literal().is_some()
                && is_comparison(op)
                && let Some(swapped) = op.swap() =>
        {
            binary_expr(*right, swapped, *left)
        }
        Expr::Not(inner) => match *inner {
            Expr::Not(value) => *value,
            Expr::IsNull(value) => Expr::IsNotNull(value),
            Expr::IsNotNull(value) => Expr::IsNull(value),
            other => !other,
        },
        other => other,
    }
}

pub(crate) fn simplify(expr: Expr) -> Result<Expr> {
    Ok(expr.transform_up(|part| Ok(Transformed::yes(simplify_node(part))))?.data)
}

/// Conditions that all hold exactly where `condition` does.
pub(crate) fn conjuncts(condition: Expr) -> Vec<Expr> {
    let terms = split_conjunction_owned(condition).into_iter().flat_map(factored);
    terms.filter(|term| truth(term) != Some(true)).collect()
}

/// `a AND (b OR c)` for `a AND b OR a AND c`, and one IN for many ORs of one value.
fn factored(term: Expr) -> Vec<Expr> {
    if operands(&term, Operator::Or).is_none() || term.is_volatile() {
        return vec![term];
    }
    if let Some(list) = as_in_list(&term) {
        return vec![list];
    }
    let branches = split_binary(&term, Operator::Or);
    let mut common = split_conjunction(branches[0]);
    for branch in &branches[1..] {
        let terms: HashSet<_> = split_conjunction(branch).into_iter().collect();
        common.retain(|term| terms.contains(term));
    }
    if common.is_empty() {
        return vec![term];
    }
    let mut common: Vec<_> = common.into_iter().cloned().collect();
    let rests: Vec<_> = (split_binary_owned(term, Operator::Or).into_iter())
        .map(|branch| split_conjunction_owned(branch).into_iter().filter(|t| !common.contains(t)))
        .map(|rest| balanced(Operator::And, rest.collect()))
        .collect();
    if !rests.iter().any(|rest| truth(rest) == Some(true)) {
        common.push(balanced(Operator::Or, rests));
    }
    common
}

fn as_in_list(term: &Expr) -> Option<Expr> {
    const MANY: usize = 5;
    let branches = Some(split_binary(term, Operator::Or)).filter(|all| all.len() >= MANY)?;
    let [value, _] = operands(branches[0], Operator::Eq)?;
    let items = branches.into_iter().map(|branch| {
        let [left, right] = operands(branch, Operator::Eq)?;
        // IN tells the two zeros of a double apart.
        let ty = right.as_literal()?.data_type();
        (left == value && !ty.is_floating() && !ty.is_nested()).then(|| right.clone())
    });
    Some(value.clone().in_list(items.collect::<Option<_>>()?, false))
}

/// A condition on `ids` alone that holds wherever `condition` does.
#[recursive::recursive]
pub(crate) fn implied(condition: &Expr, ids: &Ids) -> Option<Expr> {
    if let Some(sides) = operands(condition, Operator::And) {
        return sides.into_iter().filter_map(|side| implied(side, ids)).reduce(Expr::and);
    }
    if let Some([left, right]) = operands(condition, Operator::Or) {
        return Some(implied(left, ids)?.or(implied(right, ids)?));
    }
    (reads_only(condition, ids) && !condition.is_volatile()).then(|| condition.clone())
}

/// The columns of which any one being NULL makes `value` NULL.
#[recursive::recursive]
pub(crate) fn strict_in(value: &Expr) -> Vec<Id> {
    use Operator::{And, IsDistinctFrom, IsNotDistinctFrom, Or};
    match value {
        Expr::Column(_) => Id::of(value).into_iter().collect(),
        Expr::BinaryExpr(BinaryExpr {
            op: And | Or | IsDistinctFrom | IsNotDistinctFrom, ..
        }) => {
            vec![]
        }
        Expr::BinaryExpr(binary) => [strict_in(&binary.left), strict_in(&binary.right)].concat(),
        Expr::Not(inner) | Expr::Negative(inner) => strict_in(inner),
        Expr::Cast(cast) => strict_in(&cast.expr),
        Expr::TryCast(cast) => strict_in(&cast.expr),
        Expr::Like(like) => strict_in(&like.expr),
        Expr::InList(list) if !list.list.is_empty() => strict_in(&list.expr),
        Expr::ScalarFunction(call) if call.func.is_strict() => {
            call.args.iter().flat_map(strict_in).collect()
        }
        _ => vec![],
    }
}

/// The columns that are not NULL where `condition` holds.
#[recursive::recursive]
pub(crate) fn not_null_under(condition: &Expr) -> Vec<Id> {
    if let Some(sides) = operands(condition, Operator::And) {
        return sides.map(not_null_under).concat();
    }
    if let Some(sides) = operands(condition, Operator::Or) {
        let [mut left, right] = sides.map(not_null_under);
        left.retain(|id| right.contains(id));
        return left;
    }
    match condition {
        Expr::IsNotNull(value) | Expr::IsTrue(value) | Expr::IsFalse(value) => strict_in(value),
        other => strict_in(other),
    }
}
