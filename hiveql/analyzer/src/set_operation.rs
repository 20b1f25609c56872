//! UNION, INTERSECT and EXCEPT.

use datafusion::common::JoinType;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt};
use skep_expr::Typed;
use skep_model::{Column, Position, Result, error};
use skep_syntax::ast::{self, SetOperator};

use crate::analyzer::Planner;
use crate::plan::{self, Plan};
use crate::scope::{Rows, Scope, ScopeColumn};

impl Planner<'_> {
    pub fn set_operations(
        &self,
        first: &ast::QueryBody,
        rest: &[ast::SetOperation],
    ) -> Result<Rows> {
        let mut left = self.body(first)?;
        let is_union = |operation: &ast::SetOperation| operation.operator == SetOperator::Union;
        for run in rest.chunk_by(|a, b| is_union(a) && is_union(b)) {
            if !is_union(&run[0]) {
                left = self.intersect_or_except(left, &run[0])?;
                continue;
            }
            // The last UNION DISTINCT of a run removes the duplicates of all before it.
            let distinct = run.iter().rposition(|operation| !operation.all).map_or(0, |at| at + 1);
            let (distinct, all) = run.split_at(distinct);
            if !distinct.is_empty() {
                let rows = self.union_all(left, distinct)?;
                left = self.distinct_rows(rows)?;
            }
            if !all.is_empty() {
                left = self.union_all(left, all)?;
            }
        }
        Ok(left)
    }

    fn union_all(&self, first: Rows, rest: &[ast::SetOperation]) -> Result<Rows> {
        let mut columns = columns_of(&first);
        let mut branches = vec![first];
        for operation in rest {
            let branch = self.body(&operation.right)?;
            widen(&mut columns, &branch, operation.position)?;
            branches.push(branch);
        }
        self.concatenate(&columns, branches)
    }

    /// The rows of all branches, converted to `columns`.
    pub fn concatenate(&self, columns: &[Column], branches: Vec<Rows>) -> Result<Rows> {
        let names: Vec<_> = columns.iter().map(|column| self.fresh_column(&column.name)).collect();
        let convert = |branch: Rows| {
            let values = (branch.scope.values().zip(columns))
                .map(|(value, column)| Ok(self.assign(value, &column.ty)?.expr))
                .collect::<Result<Vec<_>>>()?;
            plan::project(branch.plan, values.into_iter().zip(names.iter().cloned()))
        };
        let plan = plan::union(branches.into_iter().map(convert).collect::<Result<_>>()?)?;
        let scope = (columns.iter().zip(names))
            .map(|(column, name)| ScopeColumn::of_plan(&column.name, name, column.ty.clone()));
        Ok(Rows { plan, scope: scope.collect() })
    }

    /// The same rows, in a form in which equal values have equal bits.
    fn keyed(&self, Rows { plan, scope }: Rows) -> Result<Rows> {
        let keys = (scope.columns.into_iter())
            .map(|column| ScopeColumn { value: skep_expr::grouping_key(column.value), ..column });
        self.output(plan, keys.collect())
    }

    fn distinct_rows(&self, rows: Rows) -> Result<Rows> {
        let Rows { plan, scope } = self.keyed(rows)?;
        Ok(Rows { plan: plan::distinct(plan)?, scope })
    }

    fn intersect_or_except(&self, left: Rows, operation: &ast::SetOperation) -> Result<Rows> {
        let right = self.body(&operation.right)?;
        let mut columns = columns_of(&left);
        widen(&mut columns, &right, operation.position)?;
        let side = |rows: Rows| -> Result<(Plan, Scope)> {
            let Rows { plan, scope } = self.keyed(self.concatenate(&columns, vec![rows])?)?;
            // With ALL, the nth copy of a row is matched with the nth copy on the other side.
            let plan =
                if operation.all { self.number_copies(plan)? } else { plan::distinct(plan)? };
            Ok((plan, scope))
        };
        let ((left, scope), (right, _)) = (side(left)?, side(right)?);
        let same = (plan::columns(&left).into_iter().zip(plan::columns(&right)))
            .map(|(a, b)| plan::not_distinct(a, b))
            .collect();
        let kind = match operation.operator {
            SetOperator::Intersect => JoinType::LeftSemi,
            _ => JoinType::LeftAnti,
        };
        let kept: Vec<Expr> = scope.values().map(|Typed { expr, .. }| expr).collect();
        Ok(Rows { plan: plan::select(plan::join(left, right, kind, same)?, kept)?, scope })
    }

    fn number_copies(&self, plan: Plan) -> Result<Plan> {
        let number = row_number().partition_by(plan::columns(&plan)).build()?;
        plan::window(plan, vec![(number, self.fresh_column("copy"))])
    }
}

fn columns_of(rows: &Rows) -> Vec<Column> {
    rows.scope.columns.iter().map(|c| Column::new(&c.name, c.value.ty.clone())).collect()
}

/// Widens the types of `columns` to hold those of `branch` too.
fn widen(columns: &mut [Column], branch: &Rows, position: Position) -> Result<()> {
    let (left, right) = (columns.len(), branch.scope.columns.len());
    if left != right {
        let error = error!(Invalid, "the left side has {left} columns and the right has {right}");
        return Err(error.at(position));
    }
    for (Column { name, ty, .. }, other) in columns.iter_mut().zip(branch.scope.values()) {
        *ty = skep_expr::union_type(ty, &other.ty).ok_or_else(|| {
            error!(TypeMismatch, "column {name} is {ty} on the left and {} on the right", other.ty)
                .at(position)
        })?;
    }
    Ok(())
}
