//! A statement with more to it than its text: rows to read, and work to commit with it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use futures::stream::BoxStream;
use skep_fs::Transaction;
use skep_model::{Column, Properties, Result, StorageFormat};

/// The database that a [`Request`]'s own tables are in: ``SELECT * FROM `#bound`.name``.
pub const BOUND_DATABASE: &str = "#bound";

/// Each column has the Arrow type of its Hive type. Read columns by position.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Default)]
pub struct Request {
    pub sql: String,
    /// The values of its `?` marks, as text.
    pub parameters: Vec<Option<String>>,
    /// Settings for this statement alone.
    pub settings: Properties,
    /// Tables in [`BOUND_DATABASE`] that only this statement sees, by lower-case name.
    pub tables: Vec<(String, Bound)>,
    pub rider: Option<Arc<dyn Rider>>,
}

impl Request {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// Reads the text with Hive's quoting and replaces no variable in it, whatever the session has
    /// set. Use it for text that was put together with `quote_name` and `quote_string`.
    pub fn generated(sql: impl Into<String>) -> Self {
        let settings = [("skep.quoting", "hive"), ("hive.variable.substitute", "false")];
        let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
        Self { settings, ..Self::new(sql) }
    }

    pub fn bind(mut self, name: &str, table: Bound) -> Self {
        self.tables.push((name.into(), table));
        self
    }

    pub fn carrying(self, rider: impl Rider + 'static) -> Self {
        Self { rider: Some(Arc::new(rider)), ..self }
    }
}

/// A table that is in no catalog.
pub enum Bound {
    /// Rows that can be read once. The streams are read side by side, and an error in one fails
    /// the statement. Such a statement is not run again after a conflict: it fails.
    Rows { columns: Vec<Column>, streams: Vec<Batches> },
    /// Files to read, or to INSERT INTO or OVERWRITE, with the user's rights on their path.
    Directory(Directory),
}

#[derive(Clone, Debug, Default)]
pub struct Directory {
    /// A path or URI, as a user would write it.
    pub path: String,
    pub columns: Vec<Column>,
    pub format: StorageFormat,
    /// As a table's TBLPROPERTIES.
    pub properties: Properties,
    /// A prefix and a first number that give new files names such as `part-m-00000`.
    pub file_names: Option<(String, usize)>,
}

/// Changes that are committed with a statement's own, or not at all. An error fails the
/// statement, and after a `Conflict` it may be run again. Other writers wait, so do not run SQL.
#[async_trait]
pub trait Rider: Send + Sync {
    /// Called before the statement has an effect that no commit covers: a storage handler's insert.
    async fn before_outside_effect(&self) -> Result<()> {
        Ok(())
    }

    /// Called in the statement's transaction, before its changes.
    async fn check(&self, _transaction: &Transaction) -> Result<()> {
        Ok(())
    }

    /// Called in the same transaction, after them.
    async fn apply(&self, transaction: &mut Transaction) -> Result<()>;
}

/// A statement that has committed, or for a query, has its first rows ready.
pub struct Response {
    /// The kind of statement, in upper case: `SELECT`, `INSERT`, `CREATE TABLE`...
    pub command: &'static str,
    /// Empty if the statement returns no rows.
    pub columns: Vec<Column>,
    /// Dropping it stops the query.
    pub rows: Batches,
    pub rows_written: Option<u64>,
    /// Whether the rider was committed. It is not if the statement had nothing to commit: a query,
    /// a SET, a CREATE IF NOT EXISTS that found its table, a write through a storage handler.
    pub carried: bool,
}
