//! `pg_catalog` and `information_schema`, and an interpreter for the queries that read them.
//!
//! Drivers, psql and BI tools learn what a server holds by querying these tables, in SQL that
//! HiveQL cannot read: arrays, `regclass`, set-returning functions. So such a query does not go to
//! the engine. It is parsed as PostgreSQL's, bound to typed closures (`plan`), and run over the
//! objects that its user may see (`catalog`). It cannot reach a table's rows.
//!
//! A catalog's row is only a number, and a column is computed when it is read. Equalities between
//! tables, or with an outer query, are answered from hash indexes. All work is bounded (`run`).

mod catalog;
mod codec;
mod functions;
mod lists;
mod names;
mod objects;
mod parse;
mod plan;
mod relations;
mod run;
mod types;
mod value;

use skep_model::{Quoting, Result};

pub use catalog::{Account, Routine, Session, Warehouse};
pub use parse::is_catalog_query;
pub use run::Assignment;
pub use types::Type;
pub use value::Value;

use catalog::Catalog;
use plan::Binder;
use run::Run;

/// Enough for the deepest tree that `parse` lets through. Only the part in use takes memory.
const STACK_BYTES: usize = 128 << 20;

/// A query for which [`is_catalog_query`] holds.
pub struct Query<'a> {
    pub text: &'a str,
    pub quoting: Quoting,
    /// Those that the client declared. [`Type::UNKNOWN`] leaves one to its place in the query.
    pub parameter_types: Vec<Type>,
}

pub struct Description {
    pub parameters: Vec<Type>,
    pub columns: Vec<(String, Type)>,
}

pub struct Answer {
    pub columns: Vec<(String, Type)>,
    pub rows: Vec<Vec<Value>>,
    /// What `set_config` asked for, which the caller must carry out.
    pub assignments: Vec<Assignment>,
}

impl Query<'_> {
    pub fn describe(self) -> Result<Description> {
        self.bound(|binder, plan| {
            Ok(Description { parameters: binder.parameter_types(), columns: plan.columns })
        })
    }

    /// `parameters` are in text form. `warehouse` is called only if the query reads it.
    pub fn run(
        self,
        parameters: &[Option<String>],
        session: &Session,
        warehouse: impl FnOnce() -> Result<Warehouse>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Answer> {
        self.bound(|binder, plan| {
            let warehouse = binder.reads_warehouse().then(warehouse).transpose()?;
            let catalog = Catalog::new(session, warehouse);
            let mut run = Run::new(&catalog, parameters, binder.slot_count(), is_cancelled);
            let rows = (plan.rows)(&mut run)?.iter().map(|row| row.to_vec()).collect();
            Ok(Answer { columns: plan.columns, rows, assignments: run.assignments })
        })
    }

    fn bound<T>(self, then: impl FnOnce(Binder, plan::Plan) -> Result<T>) -> Result<T> {
        stacker::grow(STACK_BYTES, || {
            let mut binder = Binder::new(self.parameter_types);
            let plan = binder.statement(&*parse::query(self.text, self.quoting)?)?;
            then(binder, plan)
        })
    }
}
