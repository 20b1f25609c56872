//! Opening the metastore, and its snapshots and transactions.

use std::fs::{self, File, TryLockError};
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_model::{Error, ErrorKind, Result, error};
use sqlx::query::{Query, QueryAs};
use sqlx::sqlite::{
    SqliteArguments, SqliteConnectOptions, SqlitePoolOptions, SqliteRow, SqliteSynchronous,
};
use sqlx::{ConnectOptions, FromRow, Sqlite, SqlitePool};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use crate::cache::Cache;
use crate::migrate::migrate;
use crate::recent::Recent;

/// Where the `default` database keeps its tables, and other databases their directories.
pub const WAREHOUSE_DIRECTORY: &str = "/user/hive/warehouse";

pub(crate) const DATABASE_FILE: &str = "metastore.db";
/// Writers queue for this long. Only a stopped process holds the others up that long.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MAX_SNAPSHOTS: u32 = 256;
pub(crate) const ROWS_PER_STATEMENT: usize = 500;

/// A struct, since the compiler cannot prove futures `Send` that hold the lifetime in the open.
struct Connection(sqlx::Transaction<'static, Sqlite>);

/// A warehouse's metastore. Clones share connections and the cache.
#[derive(Clone)]
pub struct Metastore(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    folder: PathBuf,
    warehouse_id: String,
    pub readers: SqlitePool,
    /// One connection, so that this process's writers queue in order.
    writer: SqlitePool,
    cache: parking_lot::Mutex<Arc<Cache>>,
    recent: Arc<Recent>,
}

/// Held by the one server of a data folder. The system releases it when the process ends.
#[derive(Debug)]
pub struct ServerLock {
    _file: File,
}

impl Metastore {
    /// Whether `folder` has a metastore, without creating one.
    pub fn exists(folder: &Path) -> bool {
        fs::metadata(folder.join(DATABASE_FILE)).is_ok_and(|file| file.len() > 0)
    }

    /// Opens the metastore in a data folder, creating both if need be. The folder is made
    /// private to its owner.
    pub async fn open(folder: &Path) -> Result<Self> {
        Self::open_in(folder).await.map_err(|e| e.context(folder.display()))
    }

    async fn open_in(folder: &Path) -> Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let folder = folder.canonicalize()?;
        let mode = fs::metadata(&folder)?.permissions().mode();
        if mode & 0o1000 != 0 {
            return Err(error!(Invalid, "a folder shared by all users cannot be the data folder")
                .with_hint("name a new folder inside it"));
        }
        if mode & 0o077 != 0 {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        }

        // SQLite does not wait for the lock that it needs to turn a new database to WAL.
        let opening = File::create(folder.join("open.lock"))?;
        let locked = tokio::task::spawn_blocking(move || opening.lock().map(|()| opening));
        let _opening = locked.await.map_err(std::io::Error::other)??;

        let options = SqliteConnectOptions::new()
            .filename(folder.join(DATABASE_FILE))
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(LONGEST_WAIT)
            .pragma("journal_size_limit", "8388608")
            .row_buffer_size(1024)
            .disable_statement_logging();
        let pool = |size, options| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .acquire_timeout(LONGEST_WAIT)
                .test_before_acquire(false)
                .connect_lazy_with(options)
        };
        let writer = pool(1, options.clone().create_if_missing(true));
        let warehouse_id = migrate(&writer, &folder).await?;
        let readers = pool(MAX_SNAPSHOTS, options);
        let (cache, recent) = (<_>::default(), Recent::open(&folder)?);
        Ok(Self(Arc::new(Shared { folder, warehouse_id, readers, writer, cache, recent })))
    }

    /// The data folder, with no symbolic link in its path.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The random id that this warehouse got when it was created.
    pub fn warehouse_id(&self) -> &str {
        &self.0.warehouse_id
    }

    /// Claims the data folder for a server, or fails if another server has it.
    pub fn lock_server(&self) -> Result<ServerLock> {
        let file = File::create(self.folder().join("server.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(ServerLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(error!(
                AlreadyExists,
                "another server is already running on {}",
                self.folder().display()
            )
            .with_hint("stop that server, or give this one another --data folder")),
            Err(TryLockError::Error(e)) => Err(e.into()),
        }
    }

    /// The newest generation that a snapshot of this process has seen.
    pub fn known_generation(&self) -> i64 {
        self.0.cache.lock().generation
    }

    /// The warehouse as it is now. Snapshots never wait for writers, nor writers for them.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        if let Some(snapshot) = self.0.recent.get()? {
            return Ok(snapshot);
        }
        let mut connection = self.0.readers.begin().await.map_err(failure)?;
        let generation = sqlx::query_scalar("SELECT generation FROM warehouse")
            .fetch_one(&mut *connection)
            .await
            .map_err(failure)?;
        let mut newest = self.0.cache.lock();
        if newest.generation < generation {
            *newest = Arc::new(newest.successor(generation));
        }
        let cache = (newest.generation == generation).then(|| newest.clone());
        let connection = Arc::new(Mutex::new(Some(Connection(connection))));
        let snapshot = Snapshot { connection, generation, cache };
        self.0.recent.keep(snapshot.clone());
        Ok(snapshot)
    }

    /// Starts the warehouse's only write transaction, once the one before it has ended, in
    /// whichever process. So keep it short, and never begin a second while holding one.
    pub async fn begin(&self) -> Result<Transaction> {
        let mut connection = self.0.writer.begin_with("BEGIN IMMEDIATE").await.map_err(failure)?;
        let generation = sqlx::query_scalar(
            "UPDATE warehouse SET generation = generation + 1 RETURNING generation",
        )
        .fetch_one(&mut *connection)
        .await
        .map_err(failure)?;
        let connection = Arc::new(Mutex::new(Some(Connection(connection))));
        Ok(Transaction(Snapshot { connection, generation, cache: None }, self.0.recent.clone()))
    }

    /// Folds the write-ahead log into the database, so that the next start has none to read.
    pub async fn close(&self) {
        self.0.recent.forget();
        // A snapshot that is still held must not keep the process from ending.
        let closed = async {
            self.0.readers.close().await;
            self.0.writer.close().await;
        };
        _ = tokio::time::timeout(Duration::from_secs(1), closed).await;
    }
}

/// One consistent state of the warehouse. It takes a connection, so drop it once the statement
/// is planned. Clones see the same state.
#[derive(Clone)]
pub struct Snapshot {
    connection: Arc<Mutex<Option<Connection>>>,
    generation: i64,
    pub(crate) cache: Option<Arc<Cache>>,
}

impl Snapshot {
    /// The number of the last commit that this sees. In a transaction, that of its own commit.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    async fn connection(&self) -> Result<MappedMutexGuard<'_, Connection>> {
        MutexGuard::try_map(self.connection.lock().await, Option::as_mut)
            .map_err(|_| error!(Internal, "the metastore transaction has ended"))
    }

    pub(crate) async fn rows<T>(
        &self,
        query: QueryAs<'_, Sqlite, T, SqliteArguments>,
    ) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin,
    {
        query.fetch_all(&mut *self.connection().await?.0).await.map_err(failure)
    }

    pub(crate) async fn row<T>(
        &self,
        query: QueryAs<'_, Sqlite, T, SqliteArguments>,
    ) -> Result<Option<T>>
    where
        T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin,
    {
        Ok(self.rows(query).await?.pop())
    }
}

/// Changes that take effect together at [`commit`](Self::commit), or not at all if it is dropped.
/// It reads as a [`Snapshot`] that has its own changes. After an error, drop it.
pub struct Transaction(Snapshot, Arc<Recent>);

impl Deref for Transaction {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.0
    }
}

impl Transaction {
    /// Once this returns, the changes survive a crash or a power cut.
    pub async fn commit(self) -> Result<()> {
        let connection = self.0.connection.lock().await.take();
        let connection = connection.ok_or_else(|| error!(Internal, "committed twice"))?;
        self.1.announce(self.0.generation)?;
        connection.0.commit().await.map_err(failure)
    }

    /// Runs a statement and counts the rows that it changed.
    pub(crate) async fn execute(&self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<u64> {
        let done = query.execute(&mut *self.connection().await?.0).await;
        Ok(done.map_err(failure)?.rows_affected())
    }
}

pub(crate) fn failure(error: sqlx::Error) -> Error {
    const BUSY: i32 = 5;
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    let Some(cause) = error.as_database_error() else { return error!(Io, "metastore: {error}") };
    let kind = match cause.code().and_then(|code| code.parse::<i32>().ok()).map(|code| code & 0xff)
    {
        Some(BUSY) => ErrorKind::Conflict,
        Some(CORRUPT | NOT_A_DATABASE) => ErrorKind::Corrupt,
        _ => ErrorKind::Io,
    };
    Error::new(kind, cause.message()).context("metastore")
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|e| error!(Internal, "metastore: {e}"))
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|e| error!(Corrupt, "metastore: unreadable row: {e}"))
}
