//! Sqoop's job, and Hive's JDBC tables: rows between relational databases and the warehouse.
//!
//! | Module | Does |
//! | --- | --- |
//! | `sqoop` | Reads and runs Sqoop's command lines |
//! | `sql` | Connectors, remote databases and `JdbcStorageHandler` |
//! | `db` | Connections to PostgreSQL, MySQL, SQLite and ODBC, behind one trait |
//! | `decode`, `encode` | A database's values to Arrow, and back |
//! | `text` | Sqoop's delimited text |
//!
//! The warehouse is reached only through a user's [`Connection`](skep_extension::Connection), so
//! every import has that user's rights and one atomic commit.

mod db;
mod decode;
mod encode;
mod listing;
mod sql;
mod sqoop;
mod text;
mod vault;

use std::sync::Arc;

use skep_extension::Extension;
use skep_model::{Result, error};
pub use sqoop::{
    Command, Event, Line, Progress, ROUTE, Report, Tool, expand_options_files, with_callers_files,
};

pub fn extension() -> Extension {
    Extension {
        name: "rdbms".into(),
        statements: sql::statements(),
        storage_handlers: vec![Arc::new(sql::JdbcHandler)],
        database_handlers: vec![Arc::new(sql::RemoteDatabases)],
        system_tables: vec![Arc::new(sqoop::Runs), Arc::new(sqoop::Jobs)],
        routes: vec![Arc::new(sqoop::Route)],
        ..Extension::default()
    }
}

/// Runs work that blocks on a thread of its own, once the future is polled.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|failure| error!(Internal, "{failure}"))?
}
