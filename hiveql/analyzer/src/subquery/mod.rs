//! Subqueries in expressions, turned into joins.
//!
//! A test that is a whole term of a WHERE clause becomes a semi or anti join. Anywhere else its
//! value becomes a column: through a mark join for EXISTS and IN, and a left join with an
//! aggregate for the rest. DataFusion is left only the scalar subqueries with no correlation.

mod correlation;
mod domain;
mod single_row;

use datafusion::common::{Column, JoinType, Spans};
use datafusion::functions_aggregate::count::{count, count_all};
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::utils::{split_binary, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, lit, when};
use skep_expr::{CompareOp, Typed};
use skep_model::{HiveType, Position, Result, bail};

use self::correlation::{Correlation, outer_columns};
use crate::analyzer::Planner;
use crate::guard::guard;
use crate::plan::{self, Plan};
use crate::scope::Rows;

pub(crate) enum Test {
    Exists,
    Scalar,
    /// Whether the comparison holds for any row. IN is `= ANY`.
    Any(CompareOp, Vec<Typed>),
}

/// A subquery that is yet to be joined to the query around it.
pub(crate) struct Subquery {
    test: Test,
    plan: Plan,
    /// What it selects.
    values: Vec<Typed>,
    /// Each operand of a comparison and its selected value, before they were converted. Hive looks
    /// for NULLs in these, so text that is not a number is just unequal to every number.
    unconverted: Vec<(Expr, Expr)>,
    /// The column that expressions expect its value in.
    result: Column,
    position: Position,
}

fn scalar_subquery(subquery: Plan) -> Expr {
    let (outer_ref_columns, spans) = (vec![], Spans::new());
    Expr::ScalarSubquery(datafusion::logical_expr::Subquery { subquery, outer_ref_columns, spans })
}

impl Subquery {
    /// The subquery's value, and what must be joined in for that to be there.
    pub fn new(
        planner: &Planner,
        mut test: Test,
        rows: Rows,
        position: Position,
    ) -> Result<(Typed, Option<Self>)> {
        let (mut plan, mut values) = (rows.plan, rows.scope.values().collect::<Vec<_>>());
        // Whether there is a row does not depend on how many are kept.
        if let (Test::Exists, LogicalPlan::Limit(limit)) = (&test, plan.as_ref())
            && limit.skip.is_none()
            && limit.fetch.as_deref() != Some(&lit(0_i64))
        {
            plan = limit.input.clone();
        }
        let expected = match &test {
            Test::Exists => values.len(),
            Test::Scalar => 1,
            Test::Any(_, operands) => operands.len(),
        };
        if values.len() != expected {
            bail!(Invalid, "the subquery must select {expected} column(s), not {}", values.len());
        }
        let mut unconverted = Vec::new();
        if let Test::Any(op, operands) = &mut test {
            if operands.len() > 1 && *op != CompareOp::Eq {
                bail!(Unsupported, "several columns can be compared with a subquery only by IN");
            }
            for (operand, value) in operands.iter_mut().zip(&mut values) {
                unconverted.push((operand.expr.clone(), value.expr.clone()));
                (*operand, *value) =
                    skep_expr::comparable(operand.clone(), value.clone(), planner.context)?;
            }
        }
        let ty = if let Test::Scalar = test { values[0].ty.clone() } else { HiveType::Boolean };
        let result = planner.fresh_column("subquery");
        let subquery = Self { test, plan, values, unconverted, result: result.clone(), position };
        if outer_columns(&subquery.plan)?.is_empty() {
            let single_row = match subquery.test {
                Test::Scalar => Some(subquery.only_value(planner)?),
                Test::Exists => {
                    let rows = planner.fresh_column("count");
                    let first = plan::limit(subquery.plan.clone(), None, Some(1));
                    let counted = plan::aggregate(first, vec![], vec![row_count(&rows)])?;
                    Some(plan::project(
                        counted,
                        [(Expr::from(rows).gt(lit(0_i64)), result.clone())],
                    )?)
                }
                Test::Any(..) => None,
            };
            if let Some(single_row) = single_row {
                return Ok((Typed::new(scalar_subquery(single_row), ty), None));
            }
        }
        Ok((Typed::new(result.into(), ty), Some(subquery)))
    }

    /// A plan of at most one row, with the scalar subquery's value as its only column.
    fn only_value(&self, planner: &Planner) -> Result<Plan> {
        if single_row::is_single_row(&self.plan) {
            return Ok(self.plan.clone());
        }
        let (rows, first) = (planner.fresh_column("count"), planner.fresh_column("first"));
        let value = &self.values[0];
        let calls =
            vec![row_count(&rows), (first_value(value.expr.clone(), vec![]), first.clone())];
        let Position { line, column } = self.position;
        let message = format!("the subquery at line {line}:{column} gives more than one row");
        let first = Typed::new(first.into(), value.ty.clone());
        let only = guard(first, Expr::from(rows).gt(lit(1_i64)), message);
        let aggregate = plan::aggregate(self.plan.clone(), vec![], calls)?;
        plan::project(aggregate, [(only.expr, planner.fresh_column("only"))])
    }

    /// `operand = value` for each column of an IN.
    fn equalities(&self) -> Vec<Expr> {
        let Test::Any(_, operands) = &self.test else { return vec![] };
        (operands.iter().zip(&self.values))
            .map(|(a, b)| a.expr.clone().eq(b.expr.clone()))
            .collect()
    }

    fn is_membership(&self) -> bool {
        matches!(self.test, Test::Exists | Test::Any(CompareOp::Eq, _))
    }

    /// Whether `plan` has all that the subquery reads of the query around it.
    fn is_ready(&self, planner: &Planner, plan: &Plan) -> Result<bool> {
        let operands = if let Test::Any(_, operands) = &self.test { &operands[..] } else { &[] };
        Ok(operands.iter().all(|operand| plan::provides(plan, &operand.expr))
            && (outer_columns(&self.plan)?.iter())
                .all(|column| plan.schema().has_column(column) || planner.is_outer(column)))
    }
}

fn row_count(column: &Column) -> plan::Named {
    (count_all().unalias(), column.clone())
}

/// Whether `predicate` uses `column` only under AND and OR, where NULL acts as false does.
fn only_asks_if_true(predicate: &Expr, column: &Column) -> bool {
    match predicate {
        Expr::Column(_) => true,
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => {
            split_binary(predicate, binary.op).into_iter().all(|t| only_asks_if_true(t, column))
        }
        _ => !predicate.column_refs().contains(column),
    }
}

impl Planner<'_> {
    pub fn filter_with_subqueries(
        &self,
        input: Plan,
        predicate: Expr,
        subqueries: Vec<Subquery>,
    ) -> Result<Plan> {
        if subqueries.is_empty() {
            return plan::filter(input, vec![predicate]);
        }
        let kept = plan::columns(&input);
        let (mut plan, mut terms) = (input, split_conjunction_owned(predicate));
        for subquery in subqueries {
            // Fewer rows reach the join, and the joins of the FROM clause get their conditions.
            let ready;
            (ready, terms) = terms.into_iter().partition(|term| plan::provides(&plan, term));
            plan = plan::filter(plan, ready)?;
            plan = (self.filter_by(plan, &subquery, &mut terms))
                .map_err(|error| error.at(subquery.position))?;
        }
        plan::select(plan::filter(plan, terms)?, kept)
    }

    /// Joins `subquery` in, and takes its term from `terms` if the join applies it.
    fn filter_by(&self, input: Plan, subquery: &Subquery, terms: &mut Vec<Expr>) -> Result<Plan> {
        let holds = Expr::from(subquery.result.clone());
        let fails = Expr::Not(holds.clone().into());
        let reads_result = |term: &Expr| term.column_refs().contains(&subquery.result);
        let uses: Vec<_> = terms.iter().filter(|term| reads_result(term)).collect();
        let kind = match uses[..] {
            [term] if subquery.is_membership() && *term == holds => JoinType::LeftSemi,
            [term] if subquery.is_membership() && *term == fails => JoinType::LeftAnti,
            _ => {
                let two_valued = !uses.is_empty()
                    && uses.iter().all(|term| only_asks_if_true(term, &subquery.result));
                return self.attach(input, subquery, two_valued);
            }
        };
        terms.retain(|term| !reads_result(term));
        let (right, mut on) = Correlation::new(self, &input).remove(&subquery.plan)?;
        on.extend(subquery.equalities());
        let joined = plan::join(input, right, kind, on)?;
        if kind == JoinType::LeftSemi || matches!(subquery.test, Test::Exists) {
            return Ok(joined);
        }
        let (joined, unknown) = self.any_unknown(joined, subquery)?;
        plan::filter(joined, vec![Expr::Not(unknown.into())])
    }

    pub fn attach_subqueries(&self, input: Plan, subqueries: Vec<Subquery>) -> Result<Plan> {
        subqueries.iter().try_fold(input, |plan, subquery| {
            self.attach(plan, subquery, false).map_err(|error| error.at(subquery.position))
        })
    }

    /// Attaches those of `subqueries` that need no more than `input` has, and leaves the others.
    pub fn attach_ready_subqueries(
        &self,
        mut input: Plan,
        subqueries: &mut Vec<Subquery>,
    ) -> Result<Plan> {
        for subquery in std::mem::take(subqueries) {
            if subquery.is_ready(self, &input)? {
                input = self.attach_subqueries(input, vec![subquery])?;
            } else {
                subqueries.push(subquery);
            }
        }
        Ok(input)
    }

    /// Adds the subquery's result column. If `two_valued`, false may stand for NULL.
    fn attach(&self, input: Plan, subquery: &Subquery, two_valued: bool) -> Result<Plan> {
        let mut columns = plan::columns(&input);
        let (plan, value) = match &subquery.test {
            Test::Scalar => {
                let (plan, mut values) =
                    self.join_single_row(input, &subquery.only_value(self)?)?;
                (plan, values.remove(0))
            }
            Test::Exists => self.mark(input, &subquery.plan, vec![])?,
            Test::Any(op, operands) => {
                let (plan, found) = match op {
                    CompareOp::Eq => self.mark(input, &subquery.plan, subquery.equalities())?,
                    _ => self.compare_with_extremes(input, subquery, *op, &operands[0])?,
                };
                if two_valued {
                    (plan, found)
                } else {
                    let (plan, unknown) = self.any_unknown(plan, subquery)?;
                    let null = Typed::null(HiveType::Boolean).expr;
                    (plan, when(found, lit(true)).when(unknown, null).otherwise(lit(false))?)
                }
            }
        };
        columns.push(value.alias(&subquery.result.name));
        plan::select(plan, columns)
    }

    /// Whether any row of `subquery` meets `conditions`.
    fn mark(&self, input: Plan, subquery: &Plan, conditions: Vec<Expr>) -> Result<(Plan, Expr)> {
        let (right, mut on) = Correlation::new(self, &input).remove(subquery)?;
        on.extend(conditions);
        // DataFusion calls the new column `mark`, with the qualifier of the right side's columns.
        let name = self.fresh_name("subquery");
        let inner = right.schema().columns();
        let renamed: Vec<_> = inner.iter().map(|column| self.fresh_column(&column.name)).collect();
        let right = plan::project(right, inner.iter().cloned().map(Expr::from).zip(renamed))?;
        let right = plan::alias(right, &name)?;
        let aliased = plan::columns(&right);
        let requalify = |condition| {
            plan::replace(condition, |part| {
                let index = inner.iter().position(|column| Some(column) == part.try_as_col())?;
                Some(aliased[index].clone())
            })
        };
        let on = on.into_iter().map(requalify).collect::<Result<_>>()?;
        let joined = plan::join(input, right, JoinType::LeftMark, on)?;
        let mark = plan::columns(&joined).pop().unwrap_or_default();
        Ok((joined, mark))
    }

    /// Whether the comparison is NULL for some row of the subquery.
    fn any_unknown(&self, input: Plan, subquery: &Subquery) -> Result<(Plan, Expr)> {
        let [(operand, value)] = &subquery.unconverted[..] else {
            let all_equal = skep_expr::balanced(Operator::And, subquery.equalities());
            return self.mark(input, &subquery.plan, vec![all_equal.is_null()]);
        };
        let (plan, [rows, known]) =
            self.summarize(input, subquery, [count_all().unalias(), count(value.clone())])?;
        let has_null = operand.clone().is_null().or(known.lt(rows.clone()));
        Ok((plan, rows.gt(lit(0_i64)).and(has_null)))
    }

    /// Whether an inequality is true for some row: it is then true for the least or the greatest.
    fn compare_with_extremes(
        &self,
        input: Plan,
        subquery: &Subquery,
        op: CompareOp,
        operand: &Typed,
    ) -> Result<(Plan, Expr)> {
        let value = &subquery.values[0];
        let calls =
            [self.call("min", vec![value.clone()])?, self.call("max", vec![value.clone()])?];
        let (plan, extremes) = self.summarize(input, subquery, calls.map(|call| call.expr))?;
        let [least, greatest] = extremes.map(|extreme| {
            let extreme = Typed::new(extreme, value.ty.clone());
            skep_expr::compare(op, operand.clone(), extreme, self.context)
        });
        Ok((plan, least?.expr.or(greatest?.expr).is_true()))
    }

    /// The values of two aggregates over the subquery's rows.
    fn summarize(
        &self,
        input: Plan,
        subquery: &Subquery,
        calls: [Expr; 2],
    ) -> Result<(Plan, [Expr; 2])> {
        let calls = calls.map(|call| (call, self.fresh_column("summary"))).into();
        let aggregate = plan::aggregate(subquery.plan.clone(), vec![], calls)?;
        let (plan, values) = self.join_single_row(input, &aggregate)?;
        let Ok(values) = values.try_into() else { bail!(Internal, "expected two aggregates") };
        Ok((plan, values))
    }
}
