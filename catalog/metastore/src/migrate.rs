//! The warehouse's format version, and the steps from each version to the next.

use std::fs::File;
use std::path::Path;

use skep_model::{Access, DEFAULT_DATABASE, Database, PUBLIC, PrincipalKind, Result, error};
use sqlx::SqlitePool;

use crate::WAREHOUSE_DIRECTORY;
use crate::namespace::{now, split_path};
use crate::store::{encode, failure};

/// The format version is the number of these that have run. Never edit a released one.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_warehouse.sql"),
    include_str!("../migrations/0002_partition_changes.sql"),
    include_str!("../migrations/0003_access.sql"),
];
const FORMAT: i64 = MIGRATIONS.len() as i64;
const FIRST_OWNER: &str = "admin";
const FIRST_GROUP: &str = "supergroup";
const FIRST_DIRECTORIES: [(&str, i64); 6] = [
    ("/", 0o755),
    ("/tmp", 0o1777),
    ("/tmp/hive", 0o1777),
    ("/user", 0o755),
    ("/user/hive", 0o755),
    (WAREHOUSE_DIRECTORY, 0o755),
];

/// Brings the database to the current format, in one transaction, and gives the warehouse's id.
/// The caller keeps other processes from doing so at the same time.
pub(crate) async fn migrate(pool: &SqlitePool, folder: &Path) -> Result<String> {
    let found = identity(pool).await.map_err(failure)?;
    let is_new = found.is_none();
    let (id, format) = found.unwrap_or_else(|| (uuid::Uuid::new_v4().to_string(), 0));
    if format > FORMAT {
        return Err(error!(
            Unsupported,
            "the warehouse has format {format}, which is newer than this Skep's format {FORMAT}"
        )
        .with_hint("open it with a newer Skep"));
    }
    if format < FORMAT {
        let default_database = encode(&Database {
            managed_location: None,
            name: DEFAULT_DATABASE.into(),
            comment: Some("Default Hive database".into()),
            location: format!("hdfs://{WAREHOUSE_DIRECTORY}"),
            owner: PUBLIC.into(),
            access: Access { owner_kind: PrincipalKind::Role, ..Access::default() },
            properties: <_>::default(),
        })?;
        upgrade(pool, &id, format, &default_database).await.map_err(failure)?;
    }
    if is_new {
        for folder in folder.ancestors().take(2) {
            // The parent may be one that we can pass through but not read.
            File::open(folder).map_or(Ok(()), |folder| folder.sync_all())?;
        }
    }
    Ok(id)
}

async fn identity(pool: &SqlitePool) -> sqlx::Result<Option<(String, i64)>> {
    let created = "SELECT 1 FROM sqlite_master WHERE name = 'warehouse'";
    if sqlx::query(created).fetch_optional(pool).await?.is_none() {
        return Ok(None);
    }
    sqlx::query_as("SELECT id, format FROM warehouse").fetch_one(pool).await.map(Some)
}

async fn upgrade(
    pool: &SqlitePool,
    id: &str,
    from: i64,
    default_database: &str,
) -> sqlx::Result<()> {
    sqlx::query("PRAGMA journal_mode = WAL").execute(pool).await?;
    let mut tx = pool.begin_with("BEGIN IMMEDIATE").await?;
    for migration in MIGRATIONS.iter().skip(from as usize) {
        sqlx::raw_sql(*migration).execute(&mut *tx).await?;
    }
    if from == 0 {
        // Every version of Skep reads this table to learn whether it may read the others.
        let create = "CREATE TABLE warehouse \
            (id TEXT NOT NULL, format BIGINT NOT NULL, generation BIGINT NOT NULL)";
        sqlx::query(create).execute(&mut *tx).await?;
        sqlx::query("INSERT INTO warehouse VALUES ($1, 0, 0)").bind(id).execute(&mut *tx).await?;
        sqlx::query("INSERT INTO databases VALUES ($1, $2)")
            .bind(DEFAULT_DATABASE)
            .bind(default_database)
            .execute(&mut *tx)
            .await?;
        for (path, mode) in FIRST_DIRECTORIES {
            sqlx::query(
                "INSERT INTO entries VALUES ($1, $2, 0, $3, $4, $5, $6, $6, NULL, 0, 0, 0)",
            )
            .bind(path)
            .bind(split_path(path).0)
            .bind(FIRST_OWNER)
            .bind(FIRST_GROUP)
            .bind(mode)
            .bind(now())
            .execute(&mut *tx)
            .await?;
        }
    }
    sqlx::query("UPDATE warehouse SET format = $1, generation = generation + 1")
        .bind(FORMAT)
        .execute(&mut *tx)
        .await?;
    tx.commit().await
}
