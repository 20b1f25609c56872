//! Opening a data folder.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use skep_metastore::Metastore;
use skep_model::{Result, bail};
use tokio::sync::Semaphore;

use crate::Location;
use crate::lease::Leases;
use crate::outside::Outside;
use crate::volume::Volume;

pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// Syncs that run together share the disk's flushes.
pub(crate) const PARALLEL_SYNCS: usize = 32;

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder.
    pub data: PathBuf,
    /// Old name nodes, as `host` or `host:port`, whose `hdfs://` addresses mean this namespace.
    pub name_nodes: Vec<String>,
    /// For new files. Each file keeps the size that it was written with.
    pub block_size: u64,
    /// The copies of each block that a new file asks for.
    pub replication: u16,
}

impl Config {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self { data: data.into(), name_nodes: Vec::new(), block_size: 128 << 20, replication: 1 }
    }
}

/// A warehouse's files, and the metastore that names them. Clones are the same file system.
#[derive(Clone)]
pub struct FileSystem(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub metastore: Metastore,
    pub volume: Volume,
    pub leases: Leases,
    pub outside: Outside,
    pub syncs: Semaphore,
}

impl FileSystem {
    /// Opens a data folder, creating it if need be, and finishes what a crash interrupted.
    /// Any number of processes may have a folder open.
    pub async fn open(config: Config) -> Result<Self> {
        if config.block_size == 0 {
            bail!(Invalid, "the block size cannot be 0");
        }
        Volume::check_has_metastore(&config.data)?;
        let metastore = Metastore::open(&config.data).await?;
        let volume = Volume::open(&metastore).await?;
        let leases = Leases::open(metastore.folder())?;
        let outside = Outside::open(metastore.clone()).await?;
        let syncs = Semaphore::new(PARALLEL_SYNCS);
        Ok(Self(Arc::new(Shared { config, metastore, volume, leases, outside, syncs })))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn metastore(&self) -> &Metastore {
        &self.0.metastore
    }

    /// Reads a path or URI that a user wrote. A relative path starts at `/user/NAME`.
    pub fn locate(&self, text: &str, user: &str) -> Result<Location> {
        Location::parse(text, &Location::home(user), &self.0.config.name_nodes)
    }

    /// Collects garbage and closes the metastore. Ending without it loses nothing.
    pub async fn close(&self) {
        self.empty_trash_or_warn().await;
        self.collect_or_warn().await;
        self.metastore().close().await;
    }
}

impl fmt::Debug for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileSystem").field(&self.metastore().folder()).finish()
    }
}
