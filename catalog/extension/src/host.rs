//! What the engine offers to an extension.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use skep_metastore::{Metastore, Rights};
use skep_model::{Column, QueryContext, Reach, Result};

/// A whole result, in memory. A statement that returns no rows has no columns.
#[derive(Clone, Debug, Default)]
pub struct ResultSet {
    pub columns: Vec<Column>,
    /// Each column has the Arrow type of its Hive type.
    pub batches: Vec<RecordBatch>,
}

/// A user's session.
#[async_trait]
pub trait Connection: Send + Sync {
    /// Runs one statement. `parameters` are the values of its `?` marks, as text.
    async fn run(&self, sql: &str, parameters: &[Option<&str>]) -> Result<ResultSet>;

    /// The user, the current database and the settings.
    fn context(&self) -> QueryContext;

    /// What the user may do, as of now.
    async fn rights(&self) -> Result<Rights>;

    /// Refuses `what` unless the user may reach the server's own files, programs or network.
    async fn require(&self, reach: Reach, what: &str) -> Result<()> {
        self.rights().await?.require(reach, what)
    }

    /// Where an extension keeps its records.
    fn metastore(&self) -> &Metastore;
}

/// The engine, for work that no statement started.
#[async_trait]
pub trait Host: Send + Sync {
    /// Opens a session with the privileges of `user`, for whom the extension vouches.
    async fn connect(&self, user: &str) -> Result<Arc<dyn Connection>>;

    fn metastore(&self) -> &Metastore;
}
