//! Column names.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use skep_expr::Typed;
use skep_model::{Result, error};
use skep_syntax::ast::{self, ExprKind};

use super::grouping::Grouping;
use super::{Binder, Clause};
use crate::analyzer::Planner;
use crate::plan;
use crate::scope::{Scope, ScopeColumn};

/// The columns of the query around a subquery.
pub(crate) struct Outer<'a> {
    pub(super) scope: &'a Scope,
    pub(super) groups: Option<&'a Grouping>,
    pub(super) around: Option<&'a Outer<'a>>,
}

/// The parts of `a.b.c`, and where it starts.
pub(super) fn dotted_name(mut expr: &ast::Expr) -> Option<(Vec<&str>, skep_model::Position)> {
    let mut parts = Vec::new();
    while let ExprKind::Field(base, field) = &expr.kind {
        parts.push(field.as_str());
        expr = base;
    }
    let ExprKind::Name(first) = &expr.kind else { return None };
    parts.push(first);
    parts.reverse();
    Some((parts, expr.position))
}

/// The column that `parts` begins with, and the names of the fields after it.
fn find<'s, 'p>(
    scope: &'s Scope,
    parts: &'p [&'p str],
    groups: Option<&Grouping>,
) -> Result<Option<(&'s ScopeColumn, &'p [&'p str])>> {
    // As in Hive, `a.b` is column b of table a before it is field b of column a.
    for qualifiers in [1, 0, 2].into_iter().filter(|&count| count < parts.len()) {
        let (qualifier, name) = (&parts[..qualifiers], parts[qualifiers]);
        // A name is not ambiguous after grouping if just one of its columns is a key.
        let found = scope.find(qualifier, name).or_else(|ambiguous| {
            let is_key = |c: &&ScopeColumn| groups.is_some_and(|g| g.key(&c.value).is_some());
            match scope.named(qualifier, name).filter(is_key).collect::<Vec<_>>()[..] {
                [key] => Ok(Some(key)),
                _ => Err(ambiguous),
            }
        });
        if let Some(column) = found? {
            return Ok(Some((column, &parts[qualifiers + 1..])));
        }
    }
    Ok(None)
}

fn fields(value: Typed, names: &[&str]) -> Result<Typed> {
    names.iter().try_fold(value, |value, name| skep_expr::field(value, name))
}

/// A column or a field of it, as a clause with or without `groups` sees it.
fn read(column: &ScopeColumn, names: &[&str], groups: Option<&Grouping>) -> Result<Typed> {
    column.readable()?;
    let Some(groups) = groups else { return fields(column.value.clone(), names) };
    for grouped in (0..=names.len()).rev() {
        if let Some(key) = groups.key(&fields(column.value.clone(), &names[..grouped])?) {
            return fields(key, &names[grouped..]);
        }
    }
    Err(error!(Invalid, "column '{}' is neither in GROUP BY nor in an aggregate", column.name))
}

/// A value of an outer query, as a subquery refers to it.
pub(super) fn from_outside(value: Typed) -> Result<Typed> {
    let field = Arc::new(Field::new("outer", value.ty.to_arrow(), true));
    let expr = plan::replace(value.expr, |part| {
        Some(Expr::OuterReferenceColumn(field.clone(), part.try_as_col()?.clone()))
    })?;
    Ok(Typed::new(expr, value.ty))
}

impl Planner<'_> {
    /// Whether `column` belongs to a query around the one being planned.
    pub fn is_outer(&self, column: &Column) -> bool {
        std::iter::successors(self.outer, |outer| outer.around).any(|outer| match outer.groups {
            Some(groups) => groups.has_column(column),
            None => outer.scope.columns.iter().any(|c| c.value.expr.try_as_col() == Some(column)),
        })
    }
}

impl Binder<'_> {
    pub(super) fn as_outer(&self) -> Outer<'_> {
        Outer { scope: self.scope, groups: self.groups(), around: self.planner.outer }
    }

    pub(super) fn column(&self, column: &ScopeColumn) -> Result<Typed> {
        read(column, &[], self.groups())
    }

    pub(super) fn name(&self, parts: &[&str]) -> Result<Typed> {
        let alias = |scope: &Scope| match scope.find(&[], parts[0])? {
            Some(column) => fields(column.value.clone(), &parts[1..]).map(Some),
            None => Ok(None),
        };
        let own = find(self.scope, parts, self.groups());
        let is_qualified = matches!(own, Ok(Some((_, rest))) if rest.len() + 1 < parts.len());
        if self.clause == Clause::OrderBy
            && !is_qualified
            && let Some(value) = alias(&self.selected)?
        {
            return Ok(value);
        }
        let own = own.and_then(|found| {
            found.map(|(column, names)| read(column, names, self.groups())).transpose()
        });
        if !matches!(own, Ok(Some(_)))
            && self.sees_aliases()
            && let Ok(Some(value)) = alias(&self.aliases)
        {
            return Ok(value);
        }
        if let Some(value) = own? {
            return Ok(value);
        }
        if let (["grouping__id"], Some(groups)) = (parts, self.groups()) {
            return groups.id(&self.planner);
        }
        self.outer_name(parts)?.ok_or_else(|| {
            let error = error!(UnknownColumn, "Invalid column reference '{}'", parts.join("."));
            skep_model::Error { hint: self.scope.describe(), ..error }
        })
    }

    fn sees_aliases(&self) -> bool {
        match self.clause {
            Clause::Select => self.is_in_window(),
            clause => clause.follows_grouping(),
        }
    }

    fn outer_name(&self, parts: &[&str]) -> Result<Option<Typed>> {
        for outer in std::iter::successors(self.planner.outer, |outer| outer.around) {
            if let Some((column, names)) = find(outer.scope, parts, outer.groups)? {
                let whole = from_outside(read(column, &[], outer.groups)?)?;
                return fields(whole, names).map(Some);
            }
        }
        Ok(None)
    }
}
