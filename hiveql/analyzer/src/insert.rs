//! INSERT: from a query's rows to a table's.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use skep_expr::Typed;
use skep_model::{Column, Error, HiveType, HiveVersion, Result, Table, bail, error};
use skep_syntax::ast::{self, ExprKind, Literal};

use crate::analyzer::Planner;
use crate::guard::guard;
use crate::plan::Plan;
use crate::query::Placement;
use crate::scope::{Rows, ScopeColumn};
use crate::{Analyzed, Analyzer, Constraints, Relation};

#[derive(Clone, Debug)]
pub enum Target {
    /// `static_values` are those of the leading partition columns, as Hive prints them.
    Table {
        table: Arc<Table>,
        static_values: Vec<Option<String>>,
    },
    Directory(ast::Directory),
}

#[derive(Clone, Debug)]
pub struct AnalyzedInsert {
    pub target: Target,
    pub overwrite: bool,
    pub if_not_exists: bool,
    /// For a table: its data columns, then the partition columns that have no static value.
    pub rows: Analyzed,
}

impl Analyzer<'_> {
    /// One result for each branch of the statement.
    pub fn insert(&self, insert: &ast::Insert) -> Result<Vec<AnalyzedInsert>> {
        self.planner().with(&insert.with, |planner| {
            let shared = match &insert.from {
                Some(from) if insert.branches.len() > 1 => {
                    Some(planner.shared(planner.from(Some(from))?)?)
                }
                Some(from) => Some(planner.from(Some(from))?),
                None => None,
            };
            insert.branches.iter().map(|branch| planner.insert(branch, shared.as_ref())).collect()
        })
    }

    /// The values that a PARTITION clause gives to the leading partition columns, as text.
    pub fn static_partition(
        &self,
        table: &Arc<Table>,
        spec: &ast::PartitionSpec,
    ) -> Result<Vec<Option<String>>> {
        let (planner, constraints) = (self.planner(), Constraints::default());
        let destination = Destination { planner, table: table.clone(), constraints };
        destination.static_partition(spec)?.iter().map(|value| destination.printed(value)).collect()
    }
}

/// A table that a statement writes to.
pub(crate) struct Destination<'a> {
    planner: Planner<'a>,
    pub table: Arc<Table>,
    constraints: Constraints,
}

impl<'a> Planner<'a> {
    pub fn destination(&self, name: &ast::ObjectName) -> Result<Destination<'a>> {
        let Relation::Table { table, .. } = self.relation(name)? else {
            let error = error!(Invalid, "{} is a view, and cannot be written to", name.name);
            return Err(error.at(name.position));
        };
        let constraints = self.analyzer.environment.constraints(&table)?;
        Ok(Destination { planner: *self, table, constraints })
    }

    fn insert(&self, branch: &ast::InsertBranch, shared: Option<&Rows>) -> Result<AnalyzedInsert> {
        let (target, rows) = match &branch.target {
            ast::InsertTarget::Directory(directory) => {
                (Target::Directory(directory.as_ref().clone()), self.branch_rows(branch, shared)?)
            }
            ast::InsertTarget::Table(name) => (self.destination(name)?.insert(branch, shared))
                .map_err(|error| error.at(name.position))?,
        };
        let ast::InsertBranch { overwrite, if_not_exists, .. } = *branch;
        Ok(AnalyzedInsert { target, overwrite, if_not_exists, rows: rows.into() })
    }

    fn branch_rows(&self, branch: &ast::InsertBranch, shared: Option<&Rows>) -> Result<Rows> {
        match (shared, &branch.query.body) {
            (Some(shared), ast::QueryBody::Select(select)) => {
                let input = self.lateral_views(shared.clone(), &branch.lateral_views)?;
                self.select(input, select, Some(&branch.query), Placement::Top)
            }
            _ => self.query(&branch.query, Placement::Top),
        }
    }
}

impl Destination<'_> {
    fn insert(&self, branch: &ast::InsertBranch, shared: Option<&Rows>) -> Result<(Target, Rows)> {
        let fixed = self.static_partition(&branch.partition)?;
        let given = self.listed_columns(&branch.columns, fixed.len())?;
        let rows = match &branch.query.body {
            ast::QueryBody::Values(rows) => self.values(rows, &given, &branch.query)?,
            _ => self.planner.branch_rows(branch, shared)?,
        };
        if rows.scope.columns.len() != given.len() {
            let (table, selected) = (&self.table.name, rows.scope.columns.len());
            bail!(
                Invalid,
                "{table} takes {} columns here, and the query has {selected}",
                given.len()
            );
        }
        let static_values = fixed.iter().map(|value| self.printed(value)).collect::<Result<_>>()?;
        let fixed_count = fixed.len();
        let values = given.into_iter().zip(rows.scope.values());
        let values = values.chain(self.table.partition_columns.iter().zip(fixed)).collect();
        let mut row = self.row(values, lit(true))?;
        row.drain(self.table.columns.len()..self.table.columns.len() + fixed_count);
        let target = Target::Table { table: self.table.clone(), static_values };
        Ok((target, self.planner.output(rows.plan, row)?))
    }

    /// Each cell is converted to its column's type, so rows may differ in type.
    fn values(
        &self,
        rows: &[Vec<ast::SelectItem>],
        columns: &[&Column],
        query: &ast::Query,
    ) -> Result<Rows> {
        let mut cells = self.planner.cells(rows, columns.len(), |index, expr| {
            self.planner.expect_parameter(expr, &columns[index].ty);
            self.or_default(columns[index], expr, |e| self.planner.expression(e, []))
        })?;
        for (index, column) in columns.iter().enumerate() {
            let common = self.common_number(cells.iter().map(|row| &row[index].ty));
            for (row, items) in cells.iter_mut().zip(rows) {
                let cell = row[index].clone();
                let cell = self.planner.assign(cell, common.as_ref().unwrap_or(&row[index].ty))?;
                row[index] =
                    self.convert(column, cell).map_err(|e| e.at(items[index].expr.position))?;
            }
        }
        let columns: Vec<_> = columns.iter().copied().cloned().collect();
        self.planner.order_rows(self.planner.constant_rows(&columns, cells)?, query, Placement::Top)
    }

    /// From Hive 3 on, a column of numbers in VALUES first gets one type: 1 beside 2.5 is 1.0.
    fn common_number<'t>(&self, types: impl Iterator<Item = &'t HiveType>) -> Option<HiveType> {
        let mut types = types.filter(|ty| **ty != HiveType::Void);
        let common = types.try_fold(HiveType::Void, |common, ty| {
            skep_expr::common_type(&common, ty).filter(|_| ty.is_numeric())
        });
        common.filter(|_| self.planner.analyzer.context.version > HiveVersion::V2)
    }

    /// The columns of `INSERT INTO t (a, b)`, or without a list all that have no static value.
    pub fn listed_columns(&self, names: &[ast::Ident], fixed: usize) -> Result<Vec<&Column>> {
        let open = || self.table.columns.iter().chain(&self.table.partition_columns[fixed..]);
        if names.is_empty() {
            return Ok(open().collect());
        }
        let mut columns = Vec::new();
        for ast::Ident { name, position } in names {
            let error = match open().find(|column| column.name == *name) {
                Some(column) if !columns.contains(&column) => {
                    columns.push(column);
                    continue;
                }
                Some(_) => error!(Invalid, "column {name} is given twice"),
                None => error!(UnknownColumn, "{} has no column {name} to set", self.table.name),
            };
            return Err(error.at(*position));
        }
        Ok(columns)
    }

    /// The values that PARTITION gives to the leading partition columns.
    fn static_partition(&self, spec: &[(ast::Ident, Option<ast::Expr>)]) -> Result<Vec<Typed>> {
        let columns = &self.table.partition_columns;
        for (index, (ast::Ident { name, position }, _)) in spec.iter().enumerate() {
            if columns.iter().all(|column| column.name != *name) {
                let error =
                    error!(Invalid, "{name} is not a partition column of {}", self.table.name);
                return Err(error.at(*position));
            }
            if spec[..index].iter().any(|(earlier, _)| earlier.name == *name) {
                return Err(error!(Invalid, "PARTITION names {name} twice").at(*position));
            }
        }
        let mut values = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let given = spec.iter().find(|(name, _)| name.name == column.name);
            let Some((_, Some(expr))) = given else { continue };
            if values.len() < index {
                let dynamic = &columns[values.len()].name;
                bail!(
                    Invalid,
                    "dynamic partition {dynamic} cannot come before static {}",
                    column.name
                );
            }
            values.push(self.partition_value(column, expr).map_err(|e| e.at(expr.position))?);
        }
        Ok(values)
    }

    fn partition_value(&self, column: &Column, expr: &ast::Expr) -> Result<Typed> {
        let is_checked = self.planner.analyzer.context.flag("hive.typecheck.on.insert", true);
        let written = match &expr.kind {
            // Otherwise `hr=08` is the partition 8, even in a text column.
            ExprKind::Literal(Literal::Number(digits)) if !is_checked => Typed::string(digits),
            _ => self.planner.expression(expr, [])?.folded(),
        };
        if !is_checked {
            return Ok(written);
        }
        let text = self.printed(&written)?;
        let value = self.convert(column, written)?.folded();
        if let (Some(text), Some(true)) = (text, value.as_literal().map(ScalarValue::is_null))
            && text != "__HIVE_DEFAULT_PARTITION__"
        {
            bail!(
                TypeMismatch,
                "partition column {} is {}, and '{text}' is not",
                column.name,
                column.ty
            );
        }
        Ok(value)
    }

    fn printed(&self, value: &Typed) -> Result<Option<String>> {
        match self.planner.assign(value.clone(), &HiveType::String)?.constant()? {
            Some(ScalarValue::Utf8View(text)) if value.ty == HiveType::Boolean => {
                Ok(text.map(|text| text.to_lowercase()))
            }
            Some(ScalarValue::Utf8View(text)) => Ok(text),
            _ => bail!(Invalid, "a static partition value must be a constant"),
        }
    }

    /// Binds `expr`, unless it is the word DEFAULT.
    pub fn or_default(
        &self,
        column: &Column,
        expr: &ast::Expr,
        bind: impl FnOnce(&ast::Expr) -> Result<Typed>,
    ) -> Result<Typed> {
        if matches!(expr.kind, ExprKind::Default) { self.default(column) } else { bind(expr) }
    }

    fn default(&self, column: &Column) -> Result<Typed> {
        match self.constraints.defaults.iter().find(|(name, _)| *name == column.name) {
            Some((_, default)) => self.stored_expression(default, []),
            None => Ok(Typed::null(column.ty.clone())),
        }
    }

    fn stored_expression(
        &self,
        expr: &ast::Expr,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> Result<Typed> {
        self.planner.expression(expr, values).map_err(|error| Error { position: None, ..error })
    }

    pub fn convert(&self, column: &Column, value: Typed) -> Result<Typed> {
        let value = self.planner.postgres_literal(&value, &column.ty).unwrap_or(value);
        let converted = check_field_order(&value.ty, &column.ty)
            .and_then(|()| self.planner.assign(value, &column.ty));
        converted.map_err(|error| error.context(format_args!("column {}", column.name)))
    }

    /// A value for every column of the table, converted, with defaults filled in and constraints
    /// checked on the rows for which `is_new` holds.
    fn row(&self, given: Vec<(&Column, Typed)>, is_new: Expr) -> Result<Vec<ScopeColumn>> {
        let mut row = Vec::new();
        for column in self.table.all_columns() {
            let value = match given.iter().find(|(known, _)| known.name == column.name) {
                Some((_, value)) => value.clone(),
                None => self.default(column)?,
            };
            row.push(ScopeColumn::new(&column.name, self.convert(column, value)?));
        }
        let values: Vec<_> = row.iter().map(|c| (c.name.clone(), c.value.clone())).collect();
        for (name, check) in &self.constraints.checks {
            let holds = skep_expr::condition(self.stored_expression(check, values.clone())?)?;
            let message = format!("a row breaks constraint {name} of {}", self.table.name);
            let is_broken = holds.expr.is_false().and(is_new.clone());
            row[0].value = guard(row[0].value.clone(), is_broken, message);
        }
        Ok(row)
    }

    /// A plan of [`Self::row`].
    pub fn rows(&self, input: Plan, given: Vec<(&Column, Typed)>, is_new: Expr) -> Result<Rows> {
        self.planner.output(input, self.row(given, is_new)?)
    }
}

/// Structs convert by position, which would quietly swap fields that are named in another order.
fn check_field_order(from: &HiveType, to: &HiveType) -> Result<()> {
    match (from, to) {
        (HiveType::Array(from), HiveType::Array(to))
        | (HiveType::Map(_, from), HiveType::Map(_, to)) => check_field_order(from, to),
        (HiveType::Struct(given), HiveType::Struct(wanted)) if from != to => {
            for ((name, ty), (expected, expected_ty)) in given.iter().zip(wanted) {
                if name != expected && wanted.iter().any(|(other, _)| other == name) {
                    bail!(
                        TypeMismatch,
                        "cannot convert {from} to {to}: field {name} is out of place"
                    );
                }
                check_field_order(ty, expected_ty)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
