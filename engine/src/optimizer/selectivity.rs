//! The share of rows that a predicate keeps.

use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, Operator};

use super::estimate::{Estimate, number};

/// For a comparison or a function of which nothing is known.
pub(super) const UNKNOWN: f64 = 0.3;
/// A column that is compared with a constant seldom has a different value in every row.
const UNMEASURED_VALUES: f64 = 12.0;
const PATTERN: f64 = 0.08;
const NULLS: f64 = 0.05;

/// The estimate for the rows of `input` that pass all `predicates`.
pub(super) fn filtered<'a>(
    input: &Estimate,
    predicates: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Estimate {
    let mut narrowed = input.clone();
    let mut rows = input.rows;
    for term in predicates.into_iter().flat_map(split_conjunction) {
        let share = share(term, &mut narrowed, schema);
        rows *= share;
        if let [column] = Vec::from_iter(term.column_refs())[..]
            && let Some(index) = schema.maybe_index_of_column(column)
        {
            let distinct = &mut narrowed.columns[index].distinct;
            *distinct = (*distinct * share).max(1.0);
        }
    }
    Estimate::new(rows, narrowed.columns)
}

/// Narrows the ranges in `input`, so that two bounds on a column count as the interval they make.
#[recursive::recursive]
fn share(term: &Expr, input: &mut Estimate, schema: &DFSchema) -> f64 {
    let one_value = |input: &Estimate, expr: &Expr| {
        let column = input.of_expr(expr, schema);
        let is_plain = column.measured && matches!(expr, Expr::Column(_));
        1.0 / if is_plain { column.distinct } else { column.distinct.min(UNMEASURED_VALUES) }
    };
    let negated_if = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
    let share = match term {
        Expr::BinaryExpr(binary) => {
            let (left, op, right) = match binary.op.swap() {
                Some(swapped) if binary.left.as_literal().is_some() => {
                    (&binary.right, swapped, &binary.left)
                }
                _ => (&binary.left, binary.op, &binary.right),
            };
            match op {
                Operator::And => filtered(input, [term], schema).rows / input.rows,
                Operator::Or => {
                    let branches = split_binary(term, Operator::Or).into_iter();
                    branches.map(|branch| filtered(input, [branch], schema).rows / input.rows).sum()
                }
                Operator::Eq | Operator::IsNotDistinctFrom => one_value(input, left),
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - one_value(input, left),
                Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                    bounded(left, op, right, input, schema).unwrap_or(UNKNOWN)
                }
                _ => UNKNOWN,
            }
        }
        Expr::InList(list) => {
            negated_if(list.negated, one_value(input, &list.expr) * list.list.len() as f64)
        }
        Expr::Like(like) => negated_if(like.negated, PATTERN),
        Expr::Not(inner) => 1.0 - filtered(input, [inner.as_ref()], schema).rows / input.rows,
        Expr::IsNull(_) => NULLS,
        Expr::IsNotNull(_) => 1.0 - NULLS,
        _ => UNKNOWN,
    };
    // No guess is trusted to keep nothing.
    if share > 0.0 { share.min(1.0) } else { NULLS }
}

fn bounded(
    value: &Expr,
    op: Operator,
    bound: &Expr,
    input: &mut Estimate,
    schema: &DFSchema,
) -> Option<f64> {
    let index = schema.maybe_index_of_column(value.try_as_col()?)?;
    let bound = number(bound.as_literal()?)?;
    let (min, max) = input.columns[index].range.as_mut()?;
    let step = if schema.field(index).data_type().is_floating() { 0.0 } else { 1.0 };
    let before = *max - *min + step;
    match op {
        Operator::Lt => *max = max.min(bound - step),
        Operator::LtEq => *max = max.min(bound),
        Operator::Gt => *min = min.max(bound + step),
        _ => *min = min.max(bound),
    }
    (before > 0.0).then(|| (*max - *min + step) / before)
}
