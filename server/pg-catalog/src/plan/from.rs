//! FROM and WHERE: the sources of rows, their columns, and the conditions between them.

use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{
    self, BinaryOperator, Expr, JoinConstraint, JoinOperator, TableAlias, TableFactor,
};

use super::call::{arguments, function_name};
use super::join::{Condition, Joins, Kind, Side, Source};
use super::operator::terms;
use super::query::rename;
use super::select::side_by_side;
use super::{
    Binder, Column, Origin, Plan, Records, Slots, Typed, at, evals, name_of, name_parts,
    unsupported,
};
use crate::relations::{self, Relation};
use crate::run::{Eval, Row, Run};
use crate::types::{INT8, OID, RECORD, REGCLASS};
use crate::value::Value;

/// Choosing their order takes time that grows with the cube of their number.
const MAX_SOURCES: usize = 64;

impl Binder {
    /// Adds the sources' columns to the innermost scope.
    pub(super) fn rows_of(
        &mut self,
        from: &[ast::TableWithJoins],
        filter: Option<&Expr>,
    ) -> Result<Source> {
        let mut joins = Joins::default();
        if from.is_empty() {
            let rows: Eval<_> = Rc::new(|_| Ok([Row::Missing].into()));
            joins = Joins::of(Source { slots: vec![self.new_slot()?], reads: Slots::new(), rows });
        }
        for tables in from {
            joins = joins.inner(self.joined(tables)?, Vec::new());
        }
        let conditions = filter.map(|filter| self.conditions(filter)).transpose()?;
        Ok(joins.inner(Joins::default(), conditions.unwrap_or_default()).into_source())
    }

    fn joined(&mut self, tables: &ast::TableWithJoins) -> Result<Joins> {
        let first = self.scope().columns.len();
        let mut left = self.factor(&tables.relation)?;
        for join in &tables.joins {
            let middle = self.scope().columns.len();
            let right = self.factor(&join.relation)?;
            use JoinOperator::*;
            let (constraint, keeps_left, keeps_right) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) => (on, false, false),
                Left(on) | LeftOuter(on) => (on, true, false),
                Right(on) | RightOuter(on) => (on, false, true),
                FullOuter(on) => (on, true, true),
                _ => return Err(unsupported(join)),
            };
            let on = match constraint {
                JoinConstraint::None => Vec::new(),
                JoinConstraint::On(condition) => self.conditions(condition)?,
                JoinConstraint::Using(names) if !keeps_right => self.using(names, first, middle)?,
                _ => return Err(unsupported(join)),
            };
            left = match (keeps_left, keeps_right) {
                (false, false) => left.inner(right, on),
                (true, false) => left.outer(Kind::Left, right.into_source(), on),
                (false, true) => right.outer(Kind::Left, left.into_source(), on),
                (true, true) => Joins::full(left.into_source(), right.into_source(), on),
            };
        }
        Ok(left)
    }

    fn conditions(&mut self, expr: &Expr) -> Result<Vec<Condition>> {
        let condition = |term: &Expr| {
            let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = term else {
                let (test, reads) = self.tracked(|binder| binder.condition(term))?;
                return Ok(Condition { test: test.eval, reads, sides: None });
            };
            let (left, right) =
                (self.tracked(|it| it.expr(left))?, self.tracked(|it| it.expr(right))?);
            self.equality(left, right)
        };
        terms(expr, &BinaryOperator::And).into_iter().map(condition).collect()
    }

    fn equality(&mut self, left: (Typed, Slots), right: (Typed, Slots)) -> Result<Condition> {
        let [first, second] = self.unify_pair(left.0, right.0)?;
        Ok(Condition {
            test: self.binary(first.clone(), &BinaryOperator::Eq, second.clone())?.eval,
            reads: &left.1 | &right.1,
            sides: Some([
                Side { value: first.eval, reads: left.1 },
                Side { value: second.eval, reads: right.1 },
            ]),
        })
    }

    /// The left side's columns start at `first`, and the right side's at `middle`.
    fn using(
        &mut self,
        names: &[ast::ObjectName],
        first: usize,
        middle: usize,
    ) -> Result<Vec<Condition>> {
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in names.iter().map(|name| name_parts(name).concat()) {
            let (depth, end) = (self.scopes.len() - 1, self.scope().columns.len());
            let mut side = |range: std::ops::Range<usize>| {
                let column = self.scope().columns[range]
                    .iter_mut()
                    .find(|it| it.name == name && !it.is_merged);
                let column = column.ok_or_else(|| {
                    error!(UnknownColumn, "USING column {name} is not on both sides")
                })?;
                let shown = Column { table: String::new(), ..column.clone() };
                column.is_merged = true;
                self.tracked(|binder| Ok(binder.read(depth, shown.clone())))
                    .map(|read| (shown, read))
            };
            let ((shown, left), (_, right)) = (side(first..middle)?, side(middle..end)?);
            conditions.push(self.equality(left, right)?);
            merged.push(shown);
        }
        self.scope().columns.splice(first..first, merged);
        Ok(conditions)
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<Joins> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.joined(table_with_joins)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                let hidden = (!lateral).then(|| std::mem::take(&mut self.scope().columns));
                let (plan, reads) = self.tracked(|binder| binder.query(subquery))?;
                self.scope().columns.extend(hidden.into_iter().flatten());
                self.computed("", alias.as_ref(), plan, reads)
            }
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                let first = name.0.first().and_then(|part| part.as_ident());
                self.named(&name_parts(name), alias.as_ref()).map_err(|error| match first {
                    Some(ident) => at(error, ident),
                    None => error,
                })
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality, .. } => self
                .table_function(
                    &function_name(name),
                    vec![arguments(args)?],
                    alias.as_ref(),
                    *with_ordinality,
                ),
            TableFactor::UNNEST { alias, array_exprs, with_ordinality, .. } => {
                let calls = array_exprs.iter().map(|array| vec![array]).collect();
                self.table_function("unnest", calls, alias.as_ref(), *with_ordinality)
            }
            _ => Err(unsupported(factor)),
        }
    }

    fn named(&mut self, parts: &[String], alias: Option<&TableAlias>) -> Result<Joins> {
        let mut names = parts.iter().rev().map(String::as_str);
        let (name, schema) = (names.next().unwrap_or_default(), names.next());
        if let Some(cte) = self.ctes.iter().rfind(|cte| schema.is_none() && cte.name == name) {
            let (plan, reads) = (cte.plan.clone(), cte.reads.clone());
            self.reads.extend(&reads);
            return self.computed(name, alias, plan, reads);
        }
        match relations::find(schema, name) {
            Some(relation) => self.stored(relation, alias),
            None => Err(error!(UnknownTable, "relation \"{}\" does not exist", parts.join("."))
                .with_hint("a query of the catalogs cannot read other tables")),
        }
    }

    fn stored(&mut self, relation: &'static Relation, alias: Option<&TableAlias>) -> Result<Joins> {
        self.reads_warehouse |= relation.reads_warehouse();
        let slot = self.new_slot()?;
        let column = |(index, &(name, ty, get)): (usize, &relations::Column)| {
            let read = move |run: &mut Run| match run.slots[slot] {
                Row::Numbered(row) => Ok(get(run.catalog, row)),
                _ => Ok(Value::Null),
            };
            (name.into(), Typed { origin: Origin::Column(slot, index), ..Typed::new(ty, read) })
        };
        self.add_columns(
            relation.name,
            alias,
            relation.columns.iter().enumerate().map(column).collect(),
        )?;
        let oid = Typed::new(OID, |run| Ok(run.catalog.find_oid(REGCLASS, relation.name).into()));
        let (table, name) =
            (alias.map_or(relation.name.into(), |it| name_of(&it.name)), "tableoid".into());
        self.scope().columns.push(Column {
            table,
            name,
            value: oid,
            is_merged: true,
            is_system: true,
        });
        let rows = self.shared(|_| {
            Ok(Rc::new(|run| {
                let rows: Rc<[Row]> =
                    (relation.rows)(run.catalog).into_iter().map(Row::Numbered).collect();
                run.spend(size_of_val(&*rows)).map(|()| rows)
            }))
        })?;
        Ok(Joins::of(Source { slots: vec![slot], reads: Slots::new(), rows }))
    }

    fn computed(
        &mut self,
        name: &str,
        alias: Option<&TableAlias>,
        plan: Plan,
        reads: Slots,
    ) -> Result<Joins> {
        let slot = self.new_slot()?;
        let columns = plan.columns.into_iter().enumerate();
        let columns = columns.map(|(index, (name, ty))| (name, Typed::field(ty, slot, index)));
        self.add_columns(name, alias, columns.collect())?;
        let rows: Eval<Rc<[Row]>> =
            Rc::new(move |run| Ok((plan.rows)(run)?.iter().cloned().map(Row::Computed).collect()));
        let rows = if reads.is_empty() { crate::run::once(rows) } else { rows };
        Ok(Joins::of(Source { slots: vec![slot], reads, rows }))
    }

    fn add_columns(
        &mut self,
        name: &str,
        alias: Option<&TableAlias>,
        mut columns: Vec<(String, Typed)>,
    ) -> Result<()> {
        self.scope().sources += 1;
        if self.scope().sources > MAX_SOURCES {
            bail!(Limit, "A catalog query can join at most {MAX_SOURCES} tables in one FROM");
        }
        alias.map(|alias| rename(&mut columns, alias)).transpose()?;
        let table = alias.map_or(name.into(), |alias| name_of(&alias.name));
        let column = |(name, value)| Column {
            table: table.clone(),
            name,
            value,
            is_merged: false,
            is_system: false,
        };
        self.scope().columns.extend(columns.into_iter().map(column));
        Ok(())
    }

    /// Calls a function once for each list of arguments, and puts the results side by side.
    fn table_function(
        &mut self,
        name: &str,
        calls: Vec<Vec<&Expr>>,
        alias: Option<&TableAlias>,
        numbered: bool,
    ) -> Result<Joins> {
        let (calls, reads) = self.tracked(|binder| {
            let call = |args| binder.exprs(args).and_then(|args| binder.apply(name, args));
            calls.into_iter().map(call).collect::<Result<Vec<_>>>()
        })?;
        let Some(&(function, _)) = calls.first() else {
            bail!(Invalid, "{name} needs an argument")
        };
        let is_record = function.result == RECORD;
        let label = alias.filter(|_| calls.len() == 1).map_or(name.into(), |it| name_of(&it.name));
        let mut columns: Vec<_> = match is_record {
            true => function.fields.iter().map(|(name, ty)| (name.to_string(), *ty)).collect(),
            false => calls.iter().map(|(_, value)| (label.clone(), value.ty)).collect(),
        };
        columns.extend(numbered.then(|| ("ordinality".into(), INT8)));
        let calls = evals(calls.into_iter().map(|(_, value)| value));
        let rows: Eval<Records> = Rc::new(move |run| {
            let values = run.values(&calls)?;
            let rows = match function.returns_set {
                true => side_by_side(&values).collect(),
                false => vec![values],
            };
            run.spend(rows.len() * size_of::<[Value; 4]>())?;
            let row = |(number, row): (i64, Vec<Value>)| {
                let fields = if is_record { row[0].list() } else { &row };
                fields.iter().cloned().chain(numbered.then_some(number.into())).collect()
            };
            Ok((1..).zip(rows).map(row).collect())
        });
        self.computed(name, alias, Plan { columns, rows }, reads)
    }
}
