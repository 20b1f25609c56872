//! The queries that `hive.mapred.mode=strict` and `hive.strict.checks.*` refuse.

use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use skep_expr::Typed;
use skep_model::{HiveType, QueryContext, Result, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::plan::{self, Plan};

const MODE: &str = "hive.mapred.mode";

/// Refuses `what` if the check `key` is on. As in Hive, a mode overrides every check's own setting.
pub fn strict_check(context: &QueryContext, key: &str, what: impl std::fmt::Display) -> Result<()> {
    let allowed_by = match context.setting(MODE) {
        Some("strict") => format!("{MODE}=nonstrict"),
        None if context.flag(key, false) => format!("{key}=false"),
        _ => return Ok(()),
    };
    let error = error!(Invalid, "{what} is disabled for safety reasons");
    Err(error.with_hint(format!("if it is meant, SET {allowed_by}")))
}

impl Planner<'_> {
    pub fn check_bounded(&self, query: &ast::Query, skips_rows: bool) -> Result<()> {
        let (key, what, place) = match (query.order_by.first(), &query.limit, &query.offset) {
            (Some(first), None, _) => {
                ("hive.strict.checks.orderby.no.limit", "ORDER BY without LIMIT", &first.expr)
            }
            (None, _, Some(offset)) if skips_rows => {
                ("hive.strict.checks.offset.no.orderby", "OFFSET without ORDER BY", offset)
            }
            _ => return Ok(()),
        };
        strict_check(self.context, key, what).map_err(|error| error.at(place.position))
    }

    /// These types are compared as doubles, which lose digits. A constant is converted exactly.
    pub fn check_comparable(&self, left: &Typed, right: &Typed) -> Result<()> {
        let loses = |exact: &HiveType, other: &HiveType| match exact {
            HiveType::BigInt => other.is_text() || *other == HiveType::Double,
            HiveType::Decimal(..) => other.is_text(),
            _ => false,
        };
        let (a, b) = (&left.ty, &right.ty);
        if left.as_literal().or(right.as_literal()).is_some() || !(loses(a, b) || loses(b, a)) {
            return Ok(());
        }
        let what = format_args!("comparing {a} with {b}");
        strict_check(self.context, "hive.strict.checks.type.safety", what)
    }

    /// Checks that equalities in ON and in `filter` link all the tables of a FROM clause.
    pub fn check_joined(&self, from: &Plan, filter: Option<&Expr>) -> Result<()> {
        let key = "hive.strict.checks.cartesian.product";
        match strict_check(self.context, key, "a Cartesian product (a join with no equality)") {
            Err(refusal) if has_product(from, filter) => Err(refusal),
            _ => Ok(()),
        }
    }
}

#[recursive::recursive]
fn has_product(from: &Plan, filter: Option<&Expr>) -> bool {
    let mut terms: Vec<_> = filter.into_iter().flat_map(split_conjunction).collect();
    let (mut unseen, mut parts) = (vec![from], Vec::new());
    while let Some(plan) = unseen.pop() {
        let LogicalPlan::Join(join) = plan.as_ref() else {
            parts.push(plan);
            continue;
        };
        let on = join.filter.iter().flat_map(split_conjunction);
        if join.join_type == JoinType::Inner {
            terms.extend(on);
            unseen.extend([&join.left, &join.right]);
        } else if on.into_iter().any(|term| links(term, &[&join.left], &join.right))
            && !(has_product(&join.left, filter) || has_product(&join.right, filter))
        {
            parts.push(plan);
        } else {
            return true;
        }
    }
    let mut linked = parts.split_off(parts.len() - 1);
    while let Some(next) =
        parts.iter().position(|part| terms.iter().any(|term| links(term, &linked, part)))
    {
        linked.push(parts.swap_remove(next));
    }
    !parts.is_empty()
}

/// Whether `term` equates a value of `known` with a value of `next`.
fn links(term: &Expr, known: &[&Plan], next: &Plan) -> bool {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq | Operator::IsNotDistinctFrom,
        right,
    }) = term
    else {
        return false;
    };
    let is_known = |column| known.iter().any(|plan| plan.schema().has_column(column));
    left.any_column_refs()
        && right.any_column_refs()
        && [(left, right), (right, left)]
            .into_iter()
            .any(|(a, b)| a.column_refs().into_iter().all(is_known) && plan::provides(next, b))
}
