//! What a table shows to those who read it: denied columns, row filters and masks.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, lit};
use skep_model::{Error, HiveType, Policy, Principal, Result, Table, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause};
use crate::nodes::{Barrier, extension};
use crate::scope::{Rows, Visibility};
use crate::{Allowance, Analyzer, Relation};

impl Analyzer<'_> {
    /// Checks a row filter or a mask that is about to be stored.
    pub fn check_policy(
        &self,
        name: &ast::ObjectName,
        policy: &Policy,
        expr: &ast::Expr,
    ) -> Result<()> {
        let planner = Planner { sees_session: false, ..self.planner() };
        let rows = match planner.relation(name)? {
            Relation::Table { table, provider } => planner.table(name, &table, provider)?,
            Relation::View { table, query } => planner.view(&table, &query)?,
        };
        planner.apply_policy(rows, policy, expr).map(drop)
    }
}

impl Planner<'_> {
    /// The planner for a definition that reads with its owner's rights. If that is someone else,
    /// the session's temporary tables and functions cannot stand in for the names in it.
    pub fn reading_as<'r>(self, readers: &'r [Principal]) -> Planner<'r>
    where
        Self: 'r,
    {
        let sees_session = self.sees_session && readers.last() == self.readers.last();
        Planner { readers, sees_session, ..self }
    }

    /// The rows of `table` as this place in the statement may read them.
    pub fn allowed(&self, mut rows: Rows, table: &Table) -> Result<Rows> {
        let allowance = self.analyzer.environment.allowance(self.readers, table)?;
        if allowance.is_borrowed {
            self.analyzer.borrowed_reads.update(|count| count + 1);
        }
        if allowance.denied.is_empty() && allowance.policies.is_empty() {
            return Ok(rows);
        }
        // A file's name tells the values of its partition.
        rows.scope.columns.retain(|column| column.visibility != Visibility::Virtual);
        let (mut shown, mut masked) = (rows.scope.clone(), Vec::new());
        for (policy, expr) in &allowance.policies {
            if policy.column.as_ref().is_some_and(|column| masked.contains(&column)) {
                continue;
            }
            masked.extend(&policy.column);
            let (name, author) = (&policy.name, [Principal::user(&policy.author)]);
            let planner = self.expanding(name)?.reading_as(&author);
            let applied = Planner { database: &policy.database, sees_session: false, ..planner }
                .apply_policy(rows.clone(), policy, expr)
                .map_err(|error| {
                    let place = format!("in {} {name} of {}", policy.kind(), table.name);
                    Error { position: None, ..error }.context(place)
                })?;
            rows.plan = applied.plan;
            // Each policy sees the stored values, whatever the others make of them.
            for (column, new) in shown.columns.iter_mut().zip(applied.scope.columns) {
                if policy.column.as_ref() == Some(&new.name) {
                    column.value = new.value;
                }
            }
        }
        let mut rows = deny(Rows { plan: rows.plan, scope: shown }, &allowance);
        for column in rows.scope.columns.iter_mut().filter(|column| column.denied.is_some()) {
            column.value.expr = lit(ScalarValue::try_new_null(&column.value.ty.to_arrow())?);
        }
        let rows = self.output(rows.plan, rows.scope.columns)?;
        let filters = allowance.policies.iter().any(|(policy, _)| policy.column.is_none());
        Ok(if filters { behind_barrier(rows) } else { rows })
    }

    fn apply_policy(&self, rows: Rows, policy: &Policy, expr: &ast::Expr) -> Result<Rows> {
        let Some(name) = &policy.column else { return self.filter(rows, Some(expr)) };
        let position = rows.scope.position(&[], name)?;
        let position =
            position.ok_or_else(|| error!(UnknownColumn, "there is no column {name}"))?;
        let ty: HiveType = rows.scope.columns[position].value.ty.clone();
        let mut binder = Binder::new(*self, &rows.scope, Clause::Where);
        let value = self.assign(binder.bind_as(expr, &ty)?, &ty)?;
        let plan = self.attach_subqueries(rows.plan, binder.take_subqueries())?;
        let mut scope = rows.scope.clone();
        scope.columns[position].value = value;
        Ok(Rows { plan, scope })
    }
}

/// Makes it an error to name the columns that may not be read.
pub(crate) fn deny(mut rows: Rows, allowance: &Allowance) -> Rows {
    let any = allowance.denied.values().next();
    for column in &mut rows.scope.columns {
        let is_virtual = column.visibility == Visibility::Virtual;
        let refusal = if is_virtual { any } else { allowance.denied.get(&column.name) };
        column.denied = refusal.cloned().map(Arc::new);
    }
    rows
}

/// Keeps the statement's own expressions from the rows that the plan leaves out.
pub(crate) fn behind_barrier(rows: Rows) -> Rows {
    let mut plan = rows.plan.as_ref();
    while let LogicalPlan::Projection(projection) = plan {
        plan = &projection.input;
    }
    match plan {
        LogicalPlan::TableScan(_) => rows,
        _ => Rows { plan: extension(Barrier { input: rows.plan }), ..rows },
    }
}
