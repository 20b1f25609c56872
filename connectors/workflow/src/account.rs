//! The warehouse as a job's user sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use futures::TryStreamExt;
use skep_extension::{Connection, Host, Request};
use skep_fs::Location;
use skep_fs::dfs::{Backend, Direct, Tree, expand};
use skep_model::{ErrorKind, Result, bail, error};
use skep_oozie::xml::{self, MAX_FILE_BYTES};
use skep_oozie::{Files, PartitionUri};
use skep_syntax::{quote_name, quote_string};

pub struct Account {
    pub connection: Arc<dyn Connection>,
    pub files: Direct,
    lookups: AtomicUsize,
    looked_outside: AtomicBool,
}

impl Account {
    pub async fn open(host: &dyn Host, user: &str) -> Result<Self> {
        Ok(Self {
            connection: host.connect(user).await?,
            files: Direct::new(host.file_system().clone(), user),
            lookups: 0.into(),
            looked_outside: false.into(),
        })
    }

    pub async fn locate(&self, path: &str) -> Result<Location> {
        if path.is_empty() {
            bail!(Invalid, "a path is empty");
        }
        self.files.locate(path).await
    }

    /// How often [`Files::exists`] was asked, and whether about anything outside the warehouse.
    pub fn lookups(&self) -> (usize, bool) {
        (self.lookups.load(Relaxed), self.looked_outside.load(Relaxed))
    }

    pub async fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        self.read(path).await?.ok_or_else(|| error!(NotFound, "{path} does not exist"))
    }

    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(xml::decode(&self.bytes(path).await?, path)?)
    }

    /// Deletes whatever a path, a pattern or a partition's URI matches.
    pub async fn remove(&self, uri: &str) -> Result<()> {
        if PartitionUri::is_one(uri) {
            let sql = match table_and_partition(uri)? {
                (table, None) => format!("DROP TABLE IF EXISTS {table}"),
                (table, Some(partition)) => {
                    format!("ALTER TABLE {table} DROP IF EXISTS {partition}")
                }
            };
            return self.connection.request(Request::generated(sql)).await.map(drop);
        }
        for found in expand(&self.files, &self.locate(uri).await?).await? {
            self.files.delete(&found.location, true).await?;
        }
        Ok(())
    }

    async fn has_partition(&self, uri: &str) -> Result<bool> {
        let sql = match table_and_partition(uri)? {
            (table, None) => format!("DESCRIBE {table}"),
            (table, Some(partition)) => format!("SHOW PARTITIONS {table} {partition}"),
        };
        match self.connection.request(Request::generated(sql)).await {
            Ok(response) => response.rows.try_any(async |batch| batch.num_rows() > 0).await,
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::UnknownTable | ErrorKind::UnknownDatabase | ErrorKind::NotFound
                ) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

/// As they are written in HiveQL.
fn table_and_partition(uri: &str) -> Result<(String, Option<String>)> {
    let PartitionUri { database, table, values } = PartitionUri::parse(uri)?;
    let pairs: Vec<_> = values
        .iter()
        .map(|(key, value)| format!("{} = {}", quote_name(key), quote_string(value)))
        .collect();
    let partition = (!pairs.is_empty()).then(|| format!("PARTITION ({})", pairs.join(", ")));
    Ok((format!("{}.{}", quote_name(&database), quote_name(&table)), partition))
}

#[async_trait]
impl Files for Account {
    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let location = self.locate(path).await?;
        match self.files.status(&location).await?.filter(|status| !status.is_directory()) {
            None => Ok(None),
            Some(file) if file.size > MAX_FILE_BYTES as u64 => {
                bail!(Limit, "{path} is over {MAX_FILE_BYTES} bytes")
            }
            Some(_) => {
                Ok(Some(self.files.read(&location).await?.try_collect::<Vec<_>>().await?.concat()))
            }
        }
    }

    async fn exists(&self, uri: &str) -> Result<bool> {
        self.lookups.fetch_add(1, Relaxed);
        if PartitionUri::is_one(uri) {
            return self.has_partition(uri).await;
        }
        let location = self.locate(uri).await?;
        self.looked_outside.fetch_or(location.is_outside(), Relaxed);
        Ok(self.files.status(&location).await?.is_some())
    }
}
