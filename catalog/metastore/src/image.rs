//! Copies of the whole metastore in one file, for checkpoints and backups.

use std::fs;
use std::path::Path;

use skep_model::{Result, bail};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection, query, query_scalar};

use crate::Metastore;
use crate::store::{DATABASE_FILE, failure};

async fn connect(image: &Path) -> Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename(image).disable_statement_logging();
    options.connect().await.map_err(failure)
}

impl Metastore {
    /// Writes the state as of one commit to a new file, and tells which. Writers do not wait.
    pub async fn write_image(&self, image: &Path) -> Result<i64> {
        let copy = query("VACUUM INTO $1").bind(image.to_string_lossy().into_owned());
        copy.execute(&self.0.readers).await.map_err(failure)?;
        let mut connection = connect(image).await?;
        let generation = query_scalar("SELECT generation FROM warehouse");
        let generation = generation.fetch_one(&mut connection).await.map_err(failure)?;
        connection.close().await.map_err(failure)?;
        Ok(generation)
    }

    /// Makes an image the metastore of a folder that has none. A warehouse that is to live beside
    /// the original needs a `new_id`.
    pub async fn adopt_image(image: &Path, folder: &Path, new_id: Option<&str>) -> Result<()> {
        if Self::exists(folder) {
            bail!(AlreadyExists, "{} already has a metastore", folder.display());
        }
        let mut connection = connect(image).await?;
        if let Some(id) = new_id {
            let rename = query("UPDATE warehouse SET id = $1").bind(id);
            rename.execute(&mut connection).await.map_err(failure)?;
        }
        query("PRAGMA journal_mode = WAL").execute(&mut connection).await.map_err(failure)?;
        connection.close().await.map_err(failure)?;
        // SQLite would apply the lost database's log to this one.
        for suffix in ["-wal", "-shm"] {
            let log = folder.join(format!("{DATABASE_FILE}{suffix}"));
            if log.exists() {
                fs::rename(&log, folder.join(format!("lost-{DATABASE_FILE}{suffix}")))?;
            }
        }
        fs::File::open(image)?.sync_all()?;
        fs::rename(image, folder.join(DATABASE_FILE))?;
        Ok(fs::File::open(folder)?.sync_all()?)
    }
}
