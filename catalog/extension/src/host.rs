//! What the engine offers to an extension.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use skep_fs::{FileSystem, Location};
use skep_metastore::{Metastore, PathAccess, Rights};
use skep_model::{Column, QueryContext, Reach, Result};

use crate::{Request, Response};

/// Who has logged in, as a route finds it among its request's `axum::Extension`s.
#[derive(Clone, Debug)]
pub struct Caller(pub String);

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

    /// Runs one statement, and streams its result. Dropping the future cancels the statement,
    /// unless it has begun to commit.
    async fn request(&self, request: Request) -> Result<Response>;

    /// Does what `SET key=value` does, with the value as it is. `hivevar:name` is a variable.
    fn set(&self, key: &str, value: &str) -> Result<()>;

    /// What `SET key` shows.
    fn setting(&self, key: &str) -> Option<String>;

    /// Reads a path or URI that the user wrote, and checks that they may have this access to all
    /// that lies there.
    async fn locate(&self, text: &str, access: PathAccess) -> Result<Location>;

    /// It checks no rights: work for a user through `skep_fs::dfs::Direct`.
    fn file_system(&self) -> &FileSystem;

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

    fn file_system(&self) -> &FileSystem;

    fn metastore(&self) -> &Metastore;
}
