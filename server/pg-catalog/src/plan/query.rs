//! Queries: WITH, set operations, VALUES and LIMIT.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{self, Expr, LimitClause, OrderByExpr, SetExpr, SetOperator, SetQuantifier};

use super::aggregate::{SortKey, compare};
use super::cast::common_type;
use super::select::selected;
use super::{Binder, Plan, Records, Scope, Slots, convert, evals, known, name_of, unsupported};
use crate::run::{Eval, Record, once};
use crate::types::{INT8, Type};
use crate::value::Value;

pub struct Cte {
    pub name: String,
    pub plan: Plan,
    /// The slots of outer queries that it reads.
    pub reads: Slots,
}

impl Binder {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Plan> {
        let (plan, reads) = self.tracked(|binder| {
            let outer_ctes = binder.ctes.len();
            for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
                binder.define(cte, query.with.as_ref().is_some_and(|with| with.recursive))?;
            }
            let plan = binder.sorted(query)?;
            binder.ctes.truncate(outer_ctes);
            binder.limited(plan, query)
        })?;
        let columns = plan.columns.into_iter().map(|(name, ty)| (name, known(ty))).collect();
        Ok(Plan { columns, rows: if reads.is_empty() { once(plan.rows) } else { plan.rows } })
    }

    fn define(&mut self, cte: &ast::Cte, may_recur: bool) -> Result<()> {
        let (mut plan, reads) = self.tracked(|binder| match &*cte.query.body {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
                if may_recur =>
            {
                if cte.query.with.is_some()
                    || cte.query.order_by.is_some()
                    || cte.query.limit_clause.is_some()
                {
                    return Err(unsupported("WITH, ORDER BY or LIMIT in a recursive query"));
                }
                binder.recursion(&cte.alias, left, right, *set_quantifier == SetQuantifier::All)
            }
            _ => binder.query(&cte.query),
        })?;
        if reads.is_empty() {
            plan.rows = once(plan.rows);
        }
        rename(&mut plan.columns, &cte.alias)?;
        self.ctes.push(Cte { name: name_of(&cte.alias.name), plan, reads });
        Ok(())
    }

    fn recursion(
        &mut self,
        alias: &ast::TableAlias,
        start: &SetExpr,
        step: &SetExpr,
        all: bool,
    ) -> Result<Plan> {
        let Plan { mut columns, rows: start } = self.body(start, &[])?;
        rename(&mut columns, alias)?;
        columns.iter_mut().for_each(|(_, ty)| *ty = known(*ty));
        // What reads the last round's rows seems to read a slot, and so is computed anew each time.
        let (last_round, slot) = (Rc::new(RefCell::new(Records::default())), self.new_slot()?);
        let read = last_round.clone();
        let plan =
            Plan { columns: columns.clone(), rows: Rc::new(move |_| Ok(read.borrow().clone())) };
        self.ctes.push(Cte { name: name_of(&alias.name), plan, reads: [slot].into() });
        let (step, reads) = self.tracked(|binder| binder.body(step, &[]))?;
        self.ctes.pop();
        check_width(&columns, &step.columns)?;
        let types: Vec<_> = columns.iter().map(|(_, ty)| *ty).collect();
        let (step, recurs) = (self.converted(step, &types).rows, reads.contains(&slot));
        let rows: Eval<Records> = Rc::new(move |run| {
            let (mut rows, mut seen, mut next) = (Vec::new(), HashSet::new(), start(run)?);
            for round in 0.. {
                let new = next.iter().filter(|row| all || seen.insert(Record::clone(row)));
                let new: Records = new.cloned().collect();
                rows.extend_from_slice(&new);
                if if recurs { new.is_empty() } else { round == 1 } {
                    break;
                }
                last_round.replace(new);
                next = step(run)?;
            }
            Ok(rows.into())
        });
        Ok(Plan { columns, rows })
    }

    fn sorted(&mut self, query: &ast::Query) -> Result<Plan> {
        match query.order_by.as_ref().map(|order| &order.kind) {
            None => self.body(&query.body, &[]),
            Some(ast::OrderByKind::Expressions(items)) => self.body(&query.body, items),
            Some(_) => Err(unsupported("ORDER BY ALL")),
        }
    }

    fn body(&mut self, body: &SetExpr, order_by: &[OrderByExpr]) -> Result<Plan> {
        // Each operand takes a slot, so the limit on slots stops a long chain before it is descended.
        self.new_slot()?;
        let plan = match body {
            SetExpr::Select(select) => return self.select(select, order_by),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.values(values)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let (left, right) = (self.body(left, &[])?, self.body(right, &[])?);
                self.set_operation([left, right], *op, *set_quantifier == SetQuantifier::All)?
            }
            _ => return Err(unsupported("A statement other than SELECT")),
        };
        if order_by.is_empty() {
            return Ok(plan);
        }
        let names: Vec<_> = plan.columns.iter().map(|(name, _)| name.as_str()).collect();
        let key = |item: &OrderByExpr| match selected(&item.expr, &names)? {
            Some(index) => Ok(SortKey::new(index, item)),
            None => bail!(UnknownColumn, "ORDER BY {} is not a column of the result", item.expr),
        };
        let (keys, unsorted) = (order_by.iter().map(key).collect::<Result<Vec<_>>>()?, plan.rows);
        let rows: Eval<Records> = Rc::new(move |run| {
            let mut rows = unsorted(run)?.to_vec();
            rows.sort_by(|left, right| compare(&keys, left, right));
            Ok(rows.into())
        });
        Ok(Plan { rows, columns: plan.columns })
    }

    fn values(&mut self, values: &ast::Values) -> Result<Plan> {
        self.scopes.push(Scope::default());
        let width = values.rows.first().map_or(0, |row| row.content.len());
        if values.rows.iter().any(|row| row.content.len() != width) {
            bail!(Invalid, "VALUES lists must all be the same length");
        }
        let (mut columns, mut rows) = (Vec::new(), vec![Vec::new(); values.rows.len()]);
        for index in 0..width {
            let cells = self.exprs(values.rows.iter().map(|row| &row.content[index]))?;
            let (ty, cells) = self.unify(cells)?;
            columns.push((format!("column{}", index + 1), ty));
            rows.iter_mut().zip(evals(cells)).for_each(|(row, cell)| row.push(cell));
        }
        self.scopes.pop();
        Ok(Plan {
            columns,
            rows: Rc::new(move |run| rows.iter().map(|row| run.record(row)).collect()),
        })
    }

    fn set_operation(&mut self, sides: [Plan; 2], op: SetOperator, all: bool) -> Result<Plan> {
        check_width(&sides[0].columns, &sides[1].columns)?;
        let pairs = sides[0].columns.iter().zip(&sides[1].columns);
        let types = pairs
            .map(|(left, right)| common_type([left.1, right.1]))
            .collect::<Result<Vec<_>>>()?;
        let [Plan { columns, rows: left }, Plan { rows: right, .. }] =
            sides.map(|side| self.converted(side, &types));
        let rows: Eval<Records> = Rc::new(move |run| {
            let (mut rows, right) = (left(run)?.to_vec(), right(run)?);
            run.spend((rows.len() + right.len()) * size_of::<Record>())?;
            if op == SetOperator::Union {
                rows.extend_from_slice(&right);
            }
            if !all {
                let mut seen = HashSet::new();
                rows.retain(|row| seen.insert(row.clone()));
            }
            if op != SetOperator::Union {
                let mut unmatched = HashMap::<_, i64>::new();
                right.iter().for_each(|row| *unmatched.entry(row.clone()).or_default() += 1);
                rows.retain(|row| {
                    let count = unmatched.entry(row.clone()).or_default();
                    *count -= 1;
                    (*count >= 0) == (op == SetOperator::Intersect)
                });
            }
            Ok(rows.into())
        });
        Ok(Plan { columns, rows })
    }

    pub(super) fn converted(&mut self, plan: Plan, types: &[Type]) -> Plan {
        let pairs: Vec<_> =
            plan.columns.iter().zip(types).map(|((_, from), to)| (*from, *to)).collect();
        if pairs.iter().all(|(from, to)| from == to) {
            return plan;
        }
        pairs.iter().for_each(|(from, to)| self.note_conversion(*from, *to));
        let columns =
            plan.columns.into_iter().zip(types).map(|((name, _), ty)| (name, *ty)).collect();
        let rows: Eval<Records> = Rc::new(move |run| {
            let rows = (plan.rows)(run)?;
            run.spend(rows.len() * pairs.len() * size_of::<Value>())?;
            let row = |row: &Record| {
                let cells = row.iter().zip(&pairs);
                cells.map(|(value, (from, to))| convert(run, value.clone(), *from, *to)).collect()
            };
            rows.iter().map(row).collect()
        });
        Plan { columns, rows }
    }

    fn limited(&mut self, plan: Plan, query: &ast::Query) -> Result<Plan> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return Err(unsupported(other)),
            None => (None, None),
        };
        let limit = match &query.fetch {
            Some(ast::Fetch { with_ties: false, percent: false, quantity: Some(count) }) => {
                Some(count)
            }
            Some(other) => return Err(unsupported(other)),
            None if limit.or(offset).is_none() => return Ok(plan),
            None => limit,
        };
        self.scopes.push(Scope::default());
        let mut bind = |count: Option<&Expr>| count.map(|it| self.typed(it, INT8)).transpose();
        let counts = [bind(offset)?, bind(limit)?];
        self.scopes.pop();
        let rows: Eval<Records> = Rc::new(move |run| {
            let mut count = |index: usize, default| match counts[index]
                .as_ref()
                .map(|it| (it.eval)(run))
                .transpose()?
            {
                Some(Value::Int(..0)) => Err(error!(Data, "LIMIT and OFFSET must not be negative")),
                Some(Value::Int(count)) => Ok(count as usize),
                _ => Ok(default),
            };
            let (offset, limit) = (count(0, 0)?, count(1, usize::MAX)?);
            Ok((plan.rows)(run)?.iter().skip(offset).take(limit).cloned().collect())
        });
        Ok(Plan { columns: plan.columns, rows })
    }
}

fn check_width(left: &[(String, Type)], right: &[(String, Type)]) -> Result<()> {
    if left.len() != right.len() {
        bail!(Invalid, "each side of a set operation must have the same number of columns");
    }
    Ok(())
}

/// Gives the first columns the names that follow a table's alias.
pub fn rename<T>(columns: &mut [(String, T)], alias: &ast::TableAlias) -> Result<()> {
    if alias.columns.len() > columns.len() {
        bail!(Invalid, "{} has {} columns, and more are named", alias.name, columns.len());
    }
    columns.iter_mut().zip(&alias.columns).for_each(|(column, new)| column.0 = name_of(&new.name));
    Ok(())
}
