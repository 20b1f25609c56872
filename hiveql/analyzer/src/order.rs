//! ORDER BY, SORT BY, DISTRIBUTE BY and CLUSTER BY.
//!
//! A query behaves as if Hive ran it with one reducer, which every script must allow for: SORT BY
//! orders all rows, and DISTRIBUTE BY has nothing to part.

use datafusion::logical_expr::{Expr, SortExpr};
use skep_model::{Position, Result, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause};
use crate::nodes::{KeepOrder, extension};
use crate::plan::{self, Named, Plan};
use crate::query::Placement;
use crate::scope::Rows;

pub(crate) struct OrderKey {
    pub sort: SortExpr,
    pub position: Position,
}

impl Planner<'_> {
    /// Applies a query's ordering and LIMIT to rows whose source it cannot see.
    pub fn order_rows(&self, rows: Rows, query: &ast::Query, placement: Placement) -> Result<Rows> {
        let mut binder = Binder::new(*self, &rows.scope, Clause::OrderBy);
        let keys = binder.order_clause(query, &rows.scope.columns, &rows.scope)?;
        let plan = binder.plan_windows(rows.plan)?;
        let plan = self.attach_subqueries(plan, binder.take_subqueries())?;
        self.sort_and_limit(Rows { plan, scope: rows.scope }, keys, query, placement)
    }

    /// Also drops the columns that only the keys needed.
    pub fn sort_and_limit(
        &self,
        Rows { mut plan, scope }: Rows,
        keys: Vec<OrderKey>,
        query: &ast::Query,
        placement: Placement,
    ) -> Result<Rows> {
        let mut computed = Vec::new();
        let mut sort: Vec<SortExpr> = Vec::new();
        for OrderKey { sort: mut key, .. } in keys {
            if !matches!(key.expr, Expr::Column(_)) {
                let column = self.fresh_column("order");
                computed.push((std::mem::replace(&mut key.expr, column.clone().into()), column));
            }
            if sort.iter().all(|earlier| earlier.expr != key.expr) {
                sort.push(key);
            }
        }
        plan = plan::extend(plan, computed)?;
        if !sort.is_empty() {
            plan = if placement == Placement::Top || query.limit.is_some() || query.offset.is_some()
            {
                plan::sort(plan, sort)
            } else {
                extension(KeepOrder { input: plan, keys: sort })
            };
        }
        let Rows { mut plan, scope } = self.limit(Rows { plan, scope }, query)?;
        if plan.schema().fields().len() != scope.columns.len() {
            plan = plan::select(plan, scope.values().map(|value| value.expr).collect())?;
        }
        Ok(Rows { plan, scope })
    }
}

/// Restates `keys` in the columns that SELECT DISTINCT has kept.
pub(crate) fn over_distinct(
    keys: Vec<OrderKey>,
    selected: &[Named],
    distinct: &Plan,
) -> Result<Vec<OrderKey>> {
    let restate = |OrderKey { mut sort, position }| {
        sort.expr = plan::replace(sort.expr, |part| {
            let (_, column) = selected.iter().find(|(expr, _)| expr == part)?;
            part.as_literal().is_none().then(|| column.clone().into())
        })?;
        if !plan::provides(distinct, &sort.expr) {
            let error = error!(Invalid, "SELECT DISTINCT can be ordered only by what it selects");
            return Err(error.at(position));
        }
        Ok(OrderKey { sort, position })
    };
    keys.into_iter().map(restate).collect()
}
