//! A whole query: its CTEs, its body, and its LIMIT.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use skep_model::{HiveType, Result, bail, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::plan;
use crate::scope::{Rows, Scope, ScopeColumn, check_unique};

/// The planner runs a larger WITH query once in any case, or nested uses would multiply without bound.
pub const MOST_REPEATED_NODES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Its rows go to the client or into a table.
    Top,
    Inner,
}

struct WithClause<'a> {
    ctes: HashMap<&'a str, Cte<'a>>,
    around: Planner<'a>,
}

struct Cte<'a> {
    written: &'a ast::Cte,
    is_started: Cell<bool>,
    /// It is analyzed at its first use, and kept with the number of relations in it.
    analyzed: OnceCell<(Rows, usize)>,
}

/// The CTEs of a WITH clause, and those of the clauses around it. As in Hive, one may read a later.
#[derive(Clone, Copy)]
pub(crate) struct VisibleCtes<'a> {
    clause: &'a WithClause<'a>,
    /// The one being defined, in whose query its name means a table.
    hidden: Option<&'a str>,
}

impl Planner<'_> {
    #[recursive::recursive]
    pub fn query(&self, query: &ast::Query, placement: Placement) -> Result<Rows> {
        self.with(&query.with, |planner| match &query.body {
            ast::QueryBody::Select(select) => {
                planner.select(planner.from(select.from.as_ref())?, select, Some(query), placement)
            }
            ast::QueryBody::Nested(inner) if !has_order(query) => {
                planner.limit(planner.query(inner, placement)?, query)
            }
            body => planner.order_rows(planner.body(body)?, query, placement),
        })
        .map_err(|error| error.at(query.position))
    }

    pub fn body(&self, body: &ast::QueryBody) -> Result<Rows> {
        match body {
            ast::QueryBody::Select(select) => {
                self.select(self.from(select.from.as_ref())?, select, None, Placement::Inner)
            }
            ast::QueryBody::Values(rows) => self.values(rows),
            ast::QueryBody::Nested(query) => self.query(query, Placement::Inner),
            ast::QueryBody::SetOperations(first, rest) => self.set_operations(first, rest),
        }
    }

    /// Runs `analyze` with `ctes` in view.
    pub fn with<T>(
        &self,
        ctes: &[ast::Cte],
        analyze: impl FnOnce(&Planner) -> Result<T>,
    ) -> Result<T> {
        check_unique("CTE", ctes.iter().map(|cte| &cte.alias.name))?;
        let by_name = ctes.iter().map(|written| {
            let cte = Cte { written, is_started: Cell::new(false), analyzed: OnceCell::new() };
            (written.alias.name.name.as_str(), cte)
        });
        let clause = WithClause { ctes: by_name.collect(), around: *self };
        analyze(&Planner { ctes: Some(VisibleCtes { clause: &clause, hidden: None }), ..*self })
    }

    /// The rows of the CTE of this name. Every use shares one plan, under an alias of its own.
    pub fn cte(&self, name: &str) -> Result<Option<Rows>> {
        let mut visible = self.ctes;
        while let Some(VisibleCtes { clause, hidden }) = visible {
            if let Some(cte) = clause.ctes.get(name).filter(|_| hidden != Some(name)) {
                return self.use_cte(clause, cte).map(Some);
            }
            visible = clause.around.ctes;
        }
        Ok(None)
    }

    fn use_cte(&self, clause: &WithClause, cte: &Cte) -> Result<Rows> {
        let ast::Cte { alias, query } = cte.written;
        let name = alias.name.name.as_str();
        let rows = match cte.analyzed.get() {
            Some((rows, relations)) => {
                self.count_relations(MOST_REPEATED_NODES.min(*relations)).map(|()| rows)?
            }
            None if cte.is_started.replace(true) => {
                bail!(Invalid, "CTE {name} is defined in terms of itself")
            }
            None => {
                let before = self.analyzer.relations.get();
                let ctes = Some(VisibleCtes { clause, hidden: Some(name) });
                let rows = Planner { ctes, ..clause.around }.query(query, Placement::Inner);
                cte.is_started.set(false);
                let analyzed = (rows?, self.analyzer.relations.get() - before);
                &cte.analyzed.get_or_init(|| analyzed).0
            }
        };
        let plan = plan::alias(rows.plan.clone(), &self.fresh_name(name))?;
        let mut scope: Scope = (rows.scope.columns.iter().zip(plan.schema().columns()))
            .map(|(own, column)| ScopeColumn::of_plan(&own.name, column, own.value.ty.clone()))
            .collect();
        scope.alias(alias)?;
        Ok(Rows { plan, scope })
    }

    pub fn limit(&self, Rows { plan, scope }: Rows, query: &ast::Query) -> Result<Rows> {
        let count = |expr: &ast::Expr| match self.constant(expr, &HiveType::BigInt)? {
            ScalarValue::Int64(Some(count @ 0..)) => Ok(count),
            other => Err(error!(Invalid, "{other} is not a number of rows").at(expr.position)),
        };
        let skip = query.offset.as_ref().map(count).transpose()?;
        let fetch = query.limit.as_ref().map(count).transpose()?;
        self.check_bounded(query, skip.is_some_and(|rows| rows > 0))?;
        let plan = if skip.or(fetch).is_some() { plan::limit(plan, skip, fetch) } else { plan };
        Ok(Rows { plan, scope })
    }

    /// A plan of exactly these values, each in a new column.
    pub fn output(&self, input: plan::Plan, columns: Vec<ScopeColumn>) -> Result<Rows> {
        let (named, scope) = self.name_values(columns);
        Ok(Rows { plan: plan::project(input, named)?, scope })
    }

    /// Gives each value a new column: the expressions that fill them, and the scope that has them.
    pub fn name_values(&self, mut columns: Vec<ScopeColumn>) -> (Vec<plan::Named>, Scope) {
        let named = columns.iter_mut().map(|column| {
            let name = self.fresh_column(&column.name);
            (std::mem::replace(&mut column.value.expr, Expr::Column(name.clone())), name)
        });
        (named.collect(), Scope { columns })
    }
}

pub(crate) fn has_order(query: &ast::Query) -> bool {
    !(query.order_by.is_empty() && query.sort_by.is_empty() && query.distribute_by.is_empty())
}
