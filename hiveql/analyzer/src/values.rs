//! VALUES.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{LogicalPlan, Values};
use skep_expr::Typed;
use skep_model::{Column, HiveType, Result, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::scope::{Rows, ScopeColumn};

impl Planner<'_> {
    pub fn values(&self, rows: &[Vec<ast::SelectItem>]) -> Result<Rows> {
        let mut cells = self.cells(rows, rows[0].len(), |_, expr| self.expression(expr, []))?;
        let mut columns = Vec::new();
        for (index, first) in rows[0].iter().enumerate() {
            let mut ty = HiveType::Void;
            for (row, items) in cells.iter().zip(rows) {
                let next = &row[index].ty;
                ty = skep_expr::common_type(&ty, next).ok_or_else(|| {
                    error!(TypeMismatch, "a column of VALUES holds both {ty} and {next}")
                        .at(items[index].expr.position)
                })?;
            }
            for row in &mut cells {
                row[index] = self.assign(row[index].clone(), &ty)?;
            }
            let name = first.aliases.first().map(|alias| alias.name.clone());
            columns.push(Column::new(name.unwrap_or_else(|| format!("col{}", index + 1)), ty));
        }
        self.constant_rows(&columns, cells)
    }

    /// Binds each cell, given its column's position, once all rows are known to have `width`.
    pub fn cells(
        &self,
        rows: &[Vec<ast::SelectItem>],
        width: usize,
        bind: impl Fn(usize, &ast::Expr) -> Result<Typed>,
    ) -> Result<Vec<Vec<Typed>>> {
        let bind_row = |row: &Vec<ast::SelectItem>| {
            if row.len() != width {
                let error = error!(Invalid, "this row has {} values, not {width}", row.len());
                return Err(error.at(row[0].expr.position));
            }
            (row.iter().enumerate())
                .map(|(index, item)| bind(index, &item.expr).map_err(|e| e.at(item.expr.position)))
                .collect()
        };
        rows.iter().map(bind_row).collect()
    }

    /// The cells must have their columns' types.
    pub fn constant_rows(&self, columns: &[Column], cells: Vec<Vec<Typed>>) -> Result<Rows> {
        let named: Vec<_> = (columns.iter())
            .map(|column| Column::new(self.fresh_name(&column.name), column.ty.clone()))
            .collect();
        let schema = Arc::new(DFSchema::try_from(Column::schema(&named))?);
        let scope = (columns.iter().zip(schema.columns()))
            .map(|(column, name)| ScopeColumn::of_plan(&column.name, name, column.ty.clone()))
            .collect();
        let values = (cells.into_iter())
            .map(|row| row.into_iter().map(|cell| cell.folded().expr).collect())
            .collect();
        Ok(Rows { plan: Arc::new(LogicalPlan::Values(Values { schema, values })), scope })
    }
}
