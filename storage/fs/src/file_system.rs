//! Opening a data folder.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use futures::stream::BoxStream;
use skep_metastore::Metastore;
use skep_model::Result;
use tokio::sync::Semaphore;

use crate::Location;
use crate::lease::Leases;
use crate::outside::Outside;
use crate::settings::Settings;
use crate::stores::Stores;
use crate::volume::Volumes;

pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// Syncs that run together share the disk's flushes.
pub(crate) const PARALLEL_SYNCS: usize = 32;

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder.
    pub data: PathBuf,
    /// Old name nodes, as `host` or `host:port`, whose `hdfs://` addresses mean this namespace.
    pub name_nodes: Vec<String>,
    /// For new files, unless the folder's settings name another.
    pub block_size: u64,
}

impl Config {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self { data: data.into(), name_nodes: Vec::new(), block_size: 128 << 20 }
    }
}

/// A warehouse's files, and the metastore that names them. Clones are the same file system.
#[derive(Clone)]
pub struct FileSystem(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub metastore: Metastore,
    pub volumes: Arc<Volumes>,
    pub leases: Leases,
    pub outside: Outside,
    pub syncs: Semaphore,
    /// Whether this process keeps the warehouse up in the background.
    pub is_served: AtomicBool,
}

impl FileSystem {
    /// Opens a data folder, creating it if need be, and finishes what a crash interrupted.
    /// Any number of processes may have a folder open.
    pub async fn open(config: Config) -> Result<Self> {
        let stores = Stores::new(Settings::read(&config.data)?);
        Volumes::check_has_metastore(&config.data)?;
        let metastore = Metastore::open(&config.data).await?;
        let volumes = Arc::new(Volumes::open(&metastore, stores).await?);
        let leases = Leases::open(metastore.folder())?;
        let outside = Outside::open(metastore.clone(), volumes.clone()).await?;
        let (syncs, is_served) = (Semaphore::new(PARALLEL_SYNCS), AtomicBool::new(false));
        Ok(Self(Arc::new(Shared { config, metastore, volumes, leases, outside, syncs, is_served })))
    }

    pub fn metastore(&self) -> &Metastore {
        &self.0.metastore
    }

    /// Reads a path or URI that a user wrote. A relative path starts at `/user/NAME`.
    pub fn locate(&self, text: &str, user: &str) -> Result<Location> {
        Location::parse(text, &Location::home(user), &self.0.config.name_nodes)
    }
}

impl fmt::Debug for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileSystem").field(&self.metastore().folder()).finish()
    }
}
