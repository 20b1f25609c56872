//! What the names in a statement may refer to.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use skep_model::{Column, Error, HiveType, Policy, Principal, Result, Table, TableName, bail};
use skep_syntax::ast;

#[derive(Clone, Debug)]
pub enum Relation {
    /// The provider's schema is that of [`Table::all_columns`]. Any fields after those are virtual
    /// columns, which `*` leaves out.
    Table {
        table: Arc<Table>,
        provider: Arc<dyn TableProvider>,
    },
    View {
        table: Arc<Table>,
        query: Arc<ast::Query>,
    },
}

/// A function that is not built in.
#[derive(Clone, Debug)]
pub struct Macro {
    pub parameters: Vec<Column>,
    pub body: MacroBody,
}

#[derive(Clone, Debug)]
pub enum MacroBody {
    Sql(ast::Expr),
    /// A function of the parameters' types, and its result's type.
    Native(Arc<ScalarUDF>, HiveType),
}

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// By column name.
    pub defaults: Vec<(String, ast::Expr)>,
    /// By constraint name. A written row must make none of them false.
    pub checks: Vec<(String, ast::Expr)>,
}

/// How much of a table its readers may see.
#[derive(Clone, Debug, Default)]
pub struct Allowance {
    /// For each column that may not be read, the error that naming it gives.
    pub denied: BTreeMap<String, Error>,
    /// The row filters and masks that apply. Of a column's masks, the first counts.
    pub policies: Vec<(Policy, Arc<ast::Expr>)>,
    /// Whether a view's owner has lent rights that its reader lacks.
    pub is_borrowed: bool,
}

/// A list of `readers` is the user, then the owner of each view around a place in the statement.
/// Within a policy it starts anew, with the author. Where a method takes `in_session`, that is
/// whether the session's temporary objects count.
pub trait Environment {
    fn relation(&self, name: &TableName, in_session: bool) -> Option<Relation>;

    /// Fails if they may read nothing of it.
    fn allowance(&self, readers: &[Principal], table: &Table) -> Result<Allowance>;

    /// As [`Self::allowance`], for the table of an UPDATE, DELETE or MERGE, which may be changed
    /// by one who cannot read it.
    fn allowance_to_change(&self, table: &Table) -> Result<Allowance> {
        bail!(Invalid, "{} cannot be changed here", table.name)
    }

    /// Fails unless they may all run programs.
    fn allow_programs(&self, _readers: &[Principal]) -> Result<()> {
        bail!(Invalid, "no program can be run here")
    }

    /// A part of a table's files that has at least this size, if the table is kept in files.
    fn sample(
        &self,
        _table: &dyn TableProvider,
        _size: ast::SampleSize,
    ) -> Option<Arc<dyn TableProvider>> {
        None
    }

    /// The rows of `FROM name(args)`, if there is such a function.
    fn table_function(
        &self,
        _name: &str,
        _args: &[ScalarValue],
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(None)
    }

    /// `database` is that of unqualified names.
    fn sql_macro(
        &self,
        _name: &str,
        _database: &str,
        _in_session: bool,
    ) -> Result<Option<Arc<Macro>>> {
        Ok(None)
    }

    /// A table that keeps the rows of a statement's one shared source, if they are to be kept.
    fn share(&self, _source: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
        None
    }

    fn constraints(&self, _table: &Table) -> Result<Constraints> {
        Ok(Constraints::default())
    }
}
