//! The share of rows that a condition keeps.

use datafusion::common::HashMap;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, Operator};

use crate::columns::{Columns, Id};
use crate::estimate::{ColumnEstimate, number};
use crate::expression::{bounded_column, operands, reads};

/// For a comparison or a function of which nothing is known.
pub(crate) const UNKNOWN: f64 = 0.3;
/// A column that is compared with a constant seldom has a different value in every row.
const UNMEASURED_VALUES: f64 = 12.0;
const PATTERN: f64 = 0.08;
const NULLS: f64 = 0.05;

/// How many of `rows` rows pass all `conditions`. Narrows the estimates of their columns.
pub(crate) fn filtered(rows: f64, conditions: &[Expr], columns: &mut Columns) -> f64 {
    let mut narrowing = Narrowing { rows, columns, narrowed: HashMap::new() };
    let share = narrowing.all(conditions);
    narrowing.narrowed.into_iter().for_each(|(id, estimate)| columns.set_estimate(id, estimate));
    (rows * share).max(1.0)
}

struct Narrowing<'a> {
    rows: f64,
    columns: &'a Columns,
    narrowed: HashMap<Id, ColumnEstimate>,
}

impl Narrowing<'_> {
    fn column(&mut self, id: Id) -> &mut ColumnEstimate {
        self.narrowed.entry(id).or_insert_with(|| self.columns.estimate(id))
    }

    fn all<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> f64 {
        let (mut all, mut bounded) = (1.0, Vec::new());
        let terms: Vec<_> = conditions.into_iter().flat_map(split_conjunction).collect();
        let (single, others): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|t| reads(t).len() == 1);
        for term in single {
            let (id, share) = (reads(term)[0], self.share(term));
            let column = self.column(id);
            column.distinct = (column.distinct * share).max(1.0);
            if bounded_column(term).is_some() {
                column.domain = (column.domain * share).max(1.0);
            }
            bounded.push(id);
            all *= share;
        }
        for term in others {
            // The conditions that were derived from it have counted for most of it.
            let is_counted = operands(term, Operator::Or).is_some()
                && reads(term).iter().any(|id| bounded.contains(id));
            all *= if is_counted { 0.5 } else { self.share(term) };
        }
        all
    }

    /// The share of a branch, which narrows nothing.
    fn apart(&self, term: &Expr) -> f64 {
        let own = reads(term).into_iter().filter_map(|id| Some((id, *self.narrowed.get(&id)?)));
        Narrowing { narrowed: own.collect(), ..*self }.all([term])
    }

    fn one_value(&self, expr: &Expr) -> f64 {
        let narrowed = Id::of(expr).and_then(|id| self.narrowed.get(&id).copied());
        let column = narrowed.unwrap_or_else(|| ColumnEstimate::of(expr, self.rows, self.columns));
        let is_plain = column.measured && matches!(expr, Expr::Column(_));
        1.0 / if is_plain { column.distinct } else { column.distinct.min(UNMEASURED_VALUES) }
    }

    #[recursive::recursive]
    fn share(&mut self, term: &Expr) -> f64 {
        let negated_if = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
        let share = match term {
            Expr::BinaryExpr(binary) => match binary.op {
                Operator::Or => {
                    split_binary(term, Operator::Or).into_iter().map(|b| self.apart(b)).sum()
                }
                Operator::Eq | Operator::IsNotDistinctFrom => self.one_value(&binary.left),
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - self.one_value(&binary.left),
                Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                    self.bounded(&binary.left, binary.op, &binary.right).unwrap_or(UNKNOWN)
                }
                _ => UNKNOWN,
            },
            Expr::InList(list) => {
                negated_if(list.negated, self.one_value(&list.expr) * list.list.len() as f64)
            }
            Expr::Like(like) => negated_if(like.negated, PATTERN),
            Expr::ScalarFunction(call) if matches!(call.name(), "like_parts" | "rlike") => PATTERN,
            Expr::Not(inner) => 1.0 - self.apart(inner),
            Expr::IsNull(_) => NULLS,
            Expr::IsNotNull(_) => 1.0 - NULLS,
            _ => UNKNOWN,
        };
        // No guess is trusted to keep nothing.
        if share > 0.0 { share.min(1.0) } else { NULLS }
    }

    /// Narrows the range, so that two bounds on a column count as the interval they make.
    fn bounded(&mut self, value: &Expr, op: Operator, bound: &Expr) -> Option<f64> {
        let (id, bound) = (Id::of(value)?, number(bound.as_literal()?)?);
        let step = if self.columns.field(id).data_type().is_floating() { 0.0 } else { 1.0 };
        let (min, max) = self.column(id).range.as_mut()?;
        let before = *max - *min + step;
        match op {
            Operator::Lt => *max = max.min(bound - step),
            Operator::LtEq => *max = max.min(bound),
            Operator::Gt => *min = min.max(bound + step),
            _ => *min = min.max(bound),
        }
        (before > 0.0).then(|| (*max - *min + step) / before)
    }
}
