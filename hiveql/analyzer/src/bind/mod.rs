//! Expressions: from syntax to [`Typed`], over the columns of one scope.
//!
//! Aggregates, window calls and subqueries need plan nodes of their own. The binder sets each
//! aside, and returns a reference to the column that the node will have.

mod any;
mod call;
mod clause;
mod grouping;
mod name;
mod operator;
mod window;

use datafusion::logical_expr::Expr;
use skep_expr::Typed;
use skep_model::Result;
use skep_syntax::ast;

pub(crate) use call::{contains_aggregate, function_kind};
use grouping::Grouping;
pub(crate) use name::Outer;
use window::Windows;

use crate::analyzer::Planner;
use crate::scope::{Scope, ScopeColumn};
use crate::subquery::Subquery;

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clause {
    /// Anywhere outside a query block: VALUES, LIMIT, a default, a macro's body.
    Constant,
    On,
    Where,
    GroupBy,
    AggregateArgument,
    Having,
    Select,
    Qualify,
    OrderBy,
}

impl Clause {
    fn description(self) -> &'static str {
        match self {
            Self::Constant => "here",
            Self::On => "in ON",
            Self::Where => "in WHERE",
            Self::GroupBy => "in GROUP BY",
            Self::AggregateArgument => "inside an aggregate function",
            Self::Having => "in HAVING",
            Self::Select => "in the select list",
            Self::Qualify => "in QUALIFY",
            Self::OrderBy => "in ORDER BY",
        }
    }

    /// Whether the clause sees groups rather than rows, in a query that has groups.
    fn follows_grouping(self) -> bool {
        matches!(self, Self::Having | Self::Select | Self::Qualify | Self::OrderBy)
    }
}

pub(crate) struct Binder<'a> {
    planner: Planner<'a>,
    scope: &'a Scope,
    clause: Clause,
    /// The select list, whose names HAVING, QUALIFY and windows may use when the scope lacks them.
    aliases: Scope,
    /// The select list's columns, whose names come first in ORDER BY.
    selected: Scope,
    grouping: Option<Grouping>,
    windows: Windows<'a>,
    subqueries: Vec<Subquery>,
}

impl<'a> Binder<'a> {
    pub fn new(planner: Planner<'a>, scope: &'a Scope, clause: Clause) -> Self {
        Self {
            planner,
            scope,
            clause,
            aliases: Scope::default(),
            selected: Scope::default(),
            grouping: None,
            windows: Windows::default(),
            subqueries: Vec::new(),
        }
    }

    #[recursive::recursive]
    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Typed> {
        match self.as_group_key(expr) {
            Some(key) => Ok(key),
            None => self.bind_kind(expr).map_err(|error| error.at(expr.position)),
        }
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.planner.expect_parameter(expr, &skep_model::HiveType::Boolean);
        let condition = skep_expr::condition(self.bind(expr)?);
        Ok(condition.map_err(|error| error.at(expr.position))?.expr)
    }

    /// The subqueries met since the last call.
    pub fn take_subqueries(&mut self) -> Vec<Subquery> {
        std::mem::take(&mut self.subqueries)
    }

    fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> T) -> T {
        let around = std::mem::replace(&mut self.clause, clause);
        let bound = bind(self);
        self.clause = around;
        bound
    }

    fn groups(&self) -> Option<&Grouping> {
        self.grouping.as_ref().filter(|_| self.clause.follows_grouping())
    }
}

impl Planner<'_> {
    /// Binds an expression that stands outside any query block, over the given values alone.
    pub fn expression(
        &self,
        expr: &ast::Expr,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> Result<Typed> {
        let scope = values.into_iter().map(|(name, value)| ScopeColumn::new(name, value)).collect();
        Binder::new(Planner { outer: None, ..*self }, &scope, Clause::Constant).bind(expr)
    }
}
