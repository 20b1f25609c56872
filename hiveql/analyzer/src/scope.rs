//! The columns that a clause can name.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Column as ColumnRef;
use datafusion::logical_expr::Expr;
use skep_expr::Typed;
use skep_model::{Error, HiveType, Result, bail, error};
use skep_syntax::ast;

use crate::plan::Plan;

/// A plan, and the names by which HiveQL knows its columns.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub plan: Plan,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    Visible,
    /// Left out of `*`.
    Virtual,
    /// One side of a USING column, which only `t.c` and `t.*` reach.
    Qualified,
}

#[derive(Clone, Debug)]
pub(crate) struct ScopeColumn {
    pub database: Option<String>,
    /// The table's name or alias.
    pub table: Option<String>,
    pub name: String,
    pub value: Typed,
    pub visibility: Visibility,
    /// Why the user may not name it.
    pub denied: Option<Arc<Error>>,
}

impl ScopeColumn {
    pub fn new(name: impl Into<String>, value: Typed) -> Self {
        let visibility = Visibility::Visible;
        Self { database: None, table: None, name: name.into(), value, visibility, denied: None }
    }

    pub fn readable(&self) -> Result<&Self> {
        self.denied.as_ref().map_or(Ok(self), |refusal| Err(Error::clone(refusal)))
    }

    pub fn of_plan(name: impl Into<String>, column: ColumnRef, ty: HiveType) -> Self {
        Self::new(name, Typed::new(Expr::Column(column), ty))
    }

    /// Whether a name with this qualifier (none, `t` or `db.t`) reaches the column.
    fn answers_to(&self, qualifier: &[&str]) -> bool {
        match qualifier {
            [] => self.visibility != Visibility::Qualified,
            [table] => self.table.as_deref() == Some(table),
            [database, table] => {
                self.database.as_deref() == Some(database) && self.table.as_deref() == Some(table)
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub columns: Vec<ScopeColumn>,
}

impl FromIterator<ScopeColumn> for Scope {
    fn from_iter<T: IntoIterator<Item = ScopeColumn>>(columns: T) -> Self {
        Self { columns: columns.into_iter().collect() }
    }
}

/// Refuses a list that gives one name to two of `what`.
pub(crate) fn check_unique<'a>(
    what: &str,
    names: impl IntoIterator<Item = &'a ast::Ident>,
) -> Result<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|ident| !seen.insert(&ident.name)) {
        Some(ast::Ident { name, position }) => {
            Err(error!(Invalid, "{what} '{name}' is defined twice").at(*position))
        }
        None => Ok(()),
    }
}

impl Scope {
    pub fn named(&self, qualifier: &[&str], name: &str) -> impl Iterator<Item = &ScopeColumn> {
        self.columns.iter().filter(move |c| c.name == name && c.answers_to(qualifier))
    }

    pub fn position(&self, qualifier: &[&str], name: &str) -> Result<Option<usize>> {
        let mut matches = (self.columns.iter().enumerate())
            .filter(|(_, column)| column.name == name && column.answers_to(qualifier));
        let Some((position, first)) = matches.next() else { return Ok(None) };
        if let Some((_, other)) = matches.find(|(_, other)| other.value != first.value) {
            match (&first.table, &other.table) {
                (Some(a), Some(b)) if a != b => {
                    bail!(Invalid, "column '{name}' is ambiguous: both {a} and {b} have it")
                }
                _ => bail!(Invalid, "column '{name}' is ambiguous: two columns have that name"),
            }
        }
        Ok(Some(position))
    }

    pub fn find(&self, qualifier: &[&str], name: &str) -> Result<Option<&ScopeColumn>> {
        Ok(self.position(qualifier, name)?.map(|position| &self.columns[position]))
    }

    /// The columns of `*` or `t.*`.
    pub fn star(&self, qualifier: &[&str]) -> impl Iterator<Item = &ScopeColumn> {
        (self.columns.iter())
            .filter(move |c| c.visibility != Visibility::Virtual && c.answers_to(qualifier))
    }

    pub fn values(&self) -> impl Iterator<Item = Typed> {
        self.columns.iter().map(|column| column.value.clone())
    }

    /// Gives the columns a table name, and the alias's column names if it lists any.
    pub fn alias(&mut self, alias: &ast::TableAlias) -> Result<()> {
        let (table, width) = (&alias.name.name, self.star(&[]).count());
        if alias.columns.len() > width {
            let named = alias.columns.len();
            let error = error!(Invalid, "{table} has {width} columns, not {named}");
            return Err(error.at(alias.name.position));
        }
        self.columns.retain(|column| column.visibility != Visibility::Qualified);
        for column in &mut self.columns {
            (column.database, column.table) = (None, Some(table.clone()));
        }
        let visible = self.columns.iter_mut().filter(|c| c.visibility == Visibility::Visible);
        for (column, name) in visible.zip(&alias.columns) {
            column.name.clone_from(&name.name);
        }
        Ok(())
    }

    /// The columns of both, whose tables must have different names.
    pub fn concat(mut self, other: Self) -> Result<Self> {
        let mut tables: Vec<_> = other.columns.iter().map(|c| (&c.database, &c.table)).collect();
        tables.dedup();
        for (database, table) in tables {
            // Only their databases can tell two tables of one name apart.
            let is_apart = |c: &ScopeColumn| {
                c.database.as_ref().zip(database.as_ref()).is_some_and(|(a, b)| a != b)
            };
            if let Some(name) = table
                && self.columns.iter().any(|c| c.table == *table && !is_apart(c))
            {
                bail!(Invalid, "table alias '{name}' is used twice");
            }
        }
        self.columns.extend(other.columns);
        Ok(self)
    }

    /// A hint for a name that was not found.
    pub fn describe(&self) -> Option<String> {
        const SHOWN: usize = 20;
        let names: Vec<_> = self.star(&[]).take(SHOWN + 1).map(|c| c.name.as_str()).collect();
        let more = if names.len() > SHOWN { ", ..." } else { "" };
        let shown = &names[..names.len().min(SHOWN)];
        (!names.is_empty()).then(|| format!("the columns here are {}{more}", shown.join(", ")))
    }
}
