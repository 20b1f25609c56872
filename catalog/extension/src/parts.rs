//! The kinds of thing that an extension can add.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use skep_model::{Column, Database, Quoting, Result, Table, bail};

use crate::{Connection, Host};

/// Reads statements that Skep's own grammar does not have.
pub trait StatementParser: Send + Sync {
    /// The statement's leading words, such as `CREATE SEARCH INDEX`.
    fn name(&self) -> &str;

    /// `None` if the text is not this kind of statement; an error if it is one, but malformed.
    fn parse(&self, text: &str, quoting: Quoting) -> Result<Option<Box<dyn Statement>>>;
}

#[async_trait]
pub trait Statement: Send + Sync {
    /// The columns of its result, if it has one.
    fn columns(&self) -> Vec<Column> {
        Vec::new()
    }

    async fn run(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>>;
}

/// Keeps the rows of tables that are `STORED BY` it.
#[async_trait]
pub trait StorageHandler: Send + Sync {
    /// The class names and short names that STORED BY may give, in any case.
    fn names(&self) -> Vec<&str>;

    /// Checks a new table's definition, completes it, and makes room for its rows.
    async fn create(&self, _table: &mut Table, _connection: Arc<dyn Connection>) -> Result<()> {
        Ok(())
    }

    /// Checks and completes a definition that ALTER has changed. Other writers wait meanwhile.
    async fn alter(&self, _table: &mut Table, _connection: Arc<dyn Connection>) -> Result<()> {
        Ok(())
    }

    /// Called once the table has been dropped.
    async fn drop(&self, _table: &Table, _connection: Arc<dyn Connection>) -> Result<()> {
        Ok(())
    }

    /// The provider's schema must be `Column::schema(table.all_columns())`.
    async fn scan(
        &self,
        table: &Table,
        connection: Arc<dyn Connection>,
    ) -> Result<Arc<dyn TableProvider>>;

    /// Stores rows of the table's columns, in place of the old ones if `overwrite`. They must be
    /// durable when this returns. The handler decides how much of a failed insert is kept.
    async fn insert(
        &self,
        table: &Table,
        _rows: SendableRecordBatchStream,
        _overwrite: bool,
        _connection: Arc<dyn Connection>,
    ) -> Result<()> {
        bail!(Unsupported, "Table {} is read-only", table.name)
    }
}

/// The property of a database that names its [`DatabaseHandler`].
pub const DATABASE_HANDLER: &str = "skep.database.handler";

/// Defines the tables of a database that has none in the metastore.
#[async_trait]
pub trait DatabaseHandler: Send + Sync {
    fn name(&self) -> &str;

    /// Its tables, or `only` the one of that name if there is one. Each has a storage handler.
    /// Whoever owns a database can set its properties, so check that they are genuine.
    async fn tables(
        &self,
        database: &Database,
        only: Option<&str>,
        connection: Arc<dyn Connection>,
    ) -> Result<Vec<Table>>;
}

/// A function that stands in FROM: `SELECT * FROM search('index', 'words')`.
pub trait TableFunction: Send + Sync {
    /// In lower case.
    fn name(&self) -> &str;

    /// Called while a statement is analyzed, so any I/O belongs in the provider's `scan`.
    fn call(
        &self,
        arguments: &[ScalarValue],
        connection: Arc<dyn Connection>,
    ) -> Result<Arc<dyn TableProvider>>;
}

/// A read-only table in the database `sys`.
#[async_trait]
pub trait SystemTable: Send + Sync {
    /// In lower case.
    fn name(&self) -> &str;

    fn columns(&self) -> Vec<Column>;

    /// The rows that this user may see.
    async fn rows(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>>;
}

/// Pages on the HTTP port.
pub trait Routes: Send + Sync {
    /// The path that they are served under, such as `/solr`.
    fn prefix(&self) -> &str;

    fn router(&self, host: Arc<dyn Host>) -> axum::Router;
}

/// Work that goes on for as long as a server runs.
#[async_trait]
pub trait Service: Send + Sync {
    fn name(&self) -> &str;

    /// The future is dropped when the server stops.
    async fn run(&self, host: Arc<dyn Host>) -> Result<()>;
}
