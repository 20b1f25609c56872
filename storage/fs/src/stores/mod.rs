//! One set of calls for S3, HDFS, WebHDFS and local folders. Volumes, backups and remote locations
//! are built on it.
//!
//! Calls run on threads of their own, so that a connection is served however busy the caller's
//! threads are, and code that blocks may [`wait`] for one.

mod hdfs;
mod local;
mod s3;
mod webhdfs;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_model::{Error, Result, bail, error};
use tokio::runtime::Runtime;
use tokio_util::task::AbortOnDropHandle;

use crate::settings::Settings;
use crate::{ByteStream, Location};

/// The calls that one job has under way at a time.
pub(crate) const PARALLEL_CALLS: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a store may say nothing.
const SILENCE: Duration = Duration::from_secs(120);

pub(crate) static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.thread_name("skep-store").enable_all().build().expect("threads can be started")
});

/// Runs calls to their end, from a thread that may block.
pub(crate) fn wait<T>(calls: impl Future<Output = T>) -> T {
    THREADS.block_on(calls)
}

/// A file or directory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    pub name: String,
    pub is_directory: bool,
    pub size: u64,
    /// Milliseconds since the Unix epoch.
    pub modified: i64,
    /// Changes when the file does.
    pub tag: String,
    /// The owner, group and mode, in a store that has them.
    pub access: Option<(String, String, u16)>,
}

/// Paths are absolute. What a call has done by its end survives a crash of this machine.
#[async_trait]
trait Store: Send + Sync {
    async fn status(&self, path: &str) -> Result<Option<Object>>;

    /// Anything but a directory holds nothing.
    async fn list(&self, directory: &str) -> Result<Vec<Object>>;

    /// As much of a range as a file has, and the file's tag no earlier than that.
    async fn read(&self, path: &str, range: Range<u64>) -> Result<Option<(Bytes, String)>>;

    /// Makes or replaces a file, and makes the directories above it.
    async fn write(&self, path: &str, bytes: ByteStream) -> Result<()>;

    async fn mkdir(&self, directory: &str) -> Result<()>;

    /// Moves a file into a directory that exists, over any file of that name.
    async fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Removes a file, if it is there.
    async fn remove(&self, path: &str) -> Result<()>;

    /// Removes a directory that has been emptied.
    async fn remove_directory(&self, directory: &str) -> Result<()> {
        self.remove(directory).await
    }
}

/// The stores that have been used, each opened once. Errors name the location.
#[derive(Clone)]
pub(crate) struct Stores {
    pub settings: Arc<Settings>,
    open: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
}

impl Stores {
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), open: <_>::default() }
    }

    fn store(&self, location: &Location) -> Result<Arc<dyn Store>> {
        let Some(address) = location.remote_address() else {
            return Ok(Arc::new(local::Folders));
        };
        let mut open = self.open.lock();
        if let Some(store) = open.get(address) {
            return Ok(store.clone());
        }
        let store: Arc<dyn Store> = match address.split_once("://").unwrap_or_default() {
            ("s3a", bucket) => Arc::new(s3::Bucket::open(bucket, &self.settings.s3)?),
            ("hdfs", _) => Arc::new(hdfs::Cluster::open(address)?),
            (scheme, host) => Arc::new(webhdfs::Cluster::open(scheme, host, &self.settings)?),
        };
        open.insert(address.to_owned(), store.clone());
        Ok(store)
    }

    async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        location: &Location,
        call: impl FnOnce(Arc<dyn Store>, String) -> F,
    ) -> Result<T> {
        let store = self.store(location).map_err(|e| e.context(location))?;
        let task = AbortOnDropHandle::new(THREADS.spawn(call(store, location.path().to_owned())));
        let result = task.await.unwrap_or_else(|e| Err(error!(Internal, "{e}")));
        result.map_err(|e| e.context(location))
    }

    pub async fn status(&self, location: &Location) -> Result<Option<Object>> {
        self.call(location, |store, path| async move { store.status(&path).await }).await
    }

    pub async fn list(&self, directory: &Location) -> Result<Vec<Object>> {
        let list = self.call(directory, |store, path| async move { store.list(&path).await });
        let mut objects = list.await?;
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(odd) = objects.iter().find(|it| directory.join(&it.name).name() != it.name) {
            bail!(Invalid, "{directory} lists {:?}, which is not a name", odd.name);
        }
        Ok(objects)
    }

    pub async fn read(
        &self,
        file: &Location,
        range: Range<u64>,
    ) -> Result<Option<(Bytes, String)>> {
        self.call(file, |store, path| async move { store.read(&path, range).await }).await
    }

    /// All of a small file.
    pub async fn get(&self, file: &Location) -> Result<Option<Bytes>> {
        const LARGEST: u64 = 1 << 24;
        Ok(self.read(file, 0..LARGEST).await?.map(|(bytes, _)| bytes))
    }

    /// The bytes of a file of known size that does not change.
    pub fn stream(&self, file: &Location, size: u64) -> ByteStream {
        const PIECE: u64 = 4 << 20;
        let (stores, file) = (self.clone(), file.clone());
        let read = move |start| {
            let (stores, file, end) = (stores.clone(), file.clone(), size.min(start + PIECE));
            async move {
                match stores.read(&file, start..end).await? {
                    Some((bytes, _)) if bytes.len() as u64 == end - start => Ok(bytes),
                    _ => bail!(Corrupt, "{file} is missing or cut short"),
                }
            }
        };
        stream::iter((0..size).step_by(PIECE as usize)).map(read).buffered(2).boxed()
    }

    /// May leave a part of the file if it fails.
    pub async fn write(&self, file: &Location, bytes: ByteStream) -> Result<()> {
        self.call(file, |store, path| async move { store.write(&path, bytes).await }).await
    }

    /// Writes a file that appears whole or not at all. A crash may leave `NAME.RANDOM` beside it.
    pub async fn put(&self, file: &Location, bytes: ByteStream) -> Result<()> {
        if file.is_in_bucket() {
            return self.write(file, bytes).await;
        }
        let draft = file.join(&format!("../{}.{}", file.name(), uuid::Uuid::new_v4().simple()));
        let result = async {
            self.write(&draft, bytes).await?;
            self.rename(&draft, file).await
        };
        let result = result.await;
        if result.is_err() {
            _ = self.remove(&draft).await;
        }
        result
    }

    pub async fn mkdir(&self, directory: &Location) -> Result<()> {
        self.call(directory, |store, path| async move { store.mkdir(&path).await }).await
    }

    pub async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let from = from.path().to_owned();
        self.call(to, |store, to| async move { store.rename(&from, &to).await }).await
    }

    pub async fn remove(&self, file: &Location) -> Result<()> {
        self.call(file, |store, path| async move { store.remove(&path).await }).await
    }

    pub async fn remove_directory(&self, directory: &Location) -> Result<()> {
        self.call(directory, |store, path| async move { store.remove_directory(&path).await }).await
    }
}

pub(crate) fn once(bytes: impl Into<Bytes>) -> ByteStream {
    stream::iter([Ok(bytes.into())]).boxed()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// An exception of a Hadoop server, less its stack trace.
fn java_exception(class: &str, message: &str) -> Error {
    let message = message.lines().next().unwrap_or(class);
    match class.rsplit(['.', '$']).next().unwrap_or(class) {
        "AccessControlException" | "SecurityException" | "InvalidToken" => {
            error!(Permission, "{message}")
        }
        "FileNotFoundException" => error!(NotFound, "{message}"),
        name => error!(Io, "{name}: {message}"),
    }
}

/// The last of a failure's causes, which is the one that says why a connection failed.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |e| e.source()).last().unwrap_or(error).to_string()
}
