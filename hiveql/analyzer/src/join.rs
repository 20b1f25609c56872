//! Joins.

use datafusion::common::JoinType;
use skep_expr::CompareOp;
use skep_model::{Result, bail, error};
use skep_syntax::ast::{self, JoinKind};

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause};
use crate::plan;
use crate::scope::{Rows, ScopeColumn, Visibility};

impl Planner<'_> {
    pub fn join(
        &self,
        left: Rows,
        right: Rows,
        kind: JoinKind,
        constraint: &ast::JoinConstraint,
    ) -> Result<Rows> {
        let left_width = left.scope.columns.len();
        let mut rows = match constraint {
            ast::JoinConstraint::On(condition) => self.join_on(left, right, kind, condition)?,
            ast::JoinConstraint::Using(names) => self.join_using(left, right, kind, names)?,
            ast::JoinConstraint::None => self.join_using(left, right, kind, &[])?,
        };
        if keeps_only_left(kind) {
            rows.scope.columns.truncate(left_width);
        }
        Ok(rows)
    }

    fn join_on(&self, left: Rows, right: Rows, kind: JoinKind, on: &ast::Expr) -> Result<Rows> {
        let scope = left.scope.concat(right.scope)?;
        let mut binder = Binder::new(*self, &scope, Clause::On);
        let condition = binder.condition(on)?;
        let mut subqueries = binder.take_subqueries();
        if kind == JoinKind::Inner && !subqueries.is_empty() {
            let product = plan::join(left.plan, right.plan, JoinType::Inner, vec![])?;
            let plan = self.filter_with_subqueries(product, condition, subqueries)?;
            return Ok(Rows { plan, scope });
        }
        let left = self.attach_ready_subqueries(left.plan, &mut subqueries)?;
        let right = self.attach_ready_subqueries(right.plan, &mut subqueries)?;
        if !subqueries.is_empty() {
            bail!(
                Unsupported,
                "a subquery in the ON clause of an outer join can use one side only"
            );
        }
        Ok(Rows { plan: plan::join(left, right, join_type(kind), vec![condition])?, scope })
    }

    fn join_using(
        &self,
        mut left: Rows,
        mut right: Rows,
        kind: JoinKind,
        names: &[ast::Ident],
    ) -> Result<Rows> {
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for ast::Ident { name, position } in names {
            let take = |side: &mut Rows, which: &str| -> Result<ScopeColumn> {
                let index = side.scope.position(&[], name)?.ok_or_else(|| {
                    error!(UnknownColumn, "the {which} side of the join has no column '{name}'")
                        .at(*position)
                })?;
                let column = side.scope.columns[index].readable()?.clone();
                if !keeps_only_left(kind) {
                    side.scope.columns[index].visibility = Visibility::Qualified;
                }
                Ok(column)
            };
            let (a, b) = (take(&mut left, "left")?.value, take(&mut right, "right")?.value);
            let equal = skep_expr::compare(CompareOp::Eq, a.clone(), b.clone(), self.context);
            conditions.push(equal.map_err(|error| error.at(*position))?.expr);
            let value = match kind {
                JoinKind::Inner | JoinKind::Left => a,
                JoinKind::Right => b,
                JoinKind::Full => self.call("coalesce", vec![a, b])?,
                JoinKind::LeftSemi | JoinKind::LeftAnti => continue,
            };
            merged.push(ScopeColumn::new(name, value));
        }
        let joined = plan::join(left.plan, right.plan, join_type(kind), conditions)?;
        let (named, mut scope) = self.name_values(merged);
        scope.columns.extend(left.scope.concat(right.scope)?.columns);
        Ok(Rows { plan: plan::extend(joined, named)?, scope })
    }
}

fn keeps_only_left(kind: JoinKind) -> bool {
    matches!(kind, JoinKind::LeftSemi | JoinKind::LeftAnti)
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::LeftSemi => JoinType::LeftSemi,
        JoinKind::LeftAnti => JoinType::LeftAnti,
    }
}
