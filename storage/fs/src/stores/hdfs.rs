//! A real HDFS, over its own protocols. The client reads `HADOOP_CONF_DIR` and `HADOOP_USER_NAME`.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use skep_metastore::split_path;
use skep_model::{Error, ErrorKind, Result, error};

use super::{Object, SILENCE, Store, THREADS, java_exception};
use crate::ByteStream;

const DEFAULT_PORT: u16 = 8020;

pub(super) struct Cluster(Client);

impl Cluster {
    pub fn open(address: &str) -> Result<Self> {
        let open = |url| {
            ClientBuilder::new().with_url(url).with_io_runtime(THREADS.handle().clone()).build()
        };
        // As in Hadoop, a name without a port is a host unless a name service is called so.
        let client = open(address.to_owned()).or_else(|error| match error {
            HdfsError::InvalidArgument(_) => open(format!("{address}:{DEFAULT_PORT}")),
            other => Err(other),
        });
        client.map(Self).map_err(failure)
    }
}

fn failure(error: HdfsError) -> Error {
    match error {
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            java_exception(&class, &message)
        }
        HdfsError::FileNotFound(_) => error!(NotFound, "{error}"),
        HdfsError::IOError(cause) => error!(Io, "the connection to HDFS failed: {cause}")
            .with_hint("if that address means this warehouse, name it with --name-node"),
        other => error!(Io, "{}", other.to_string().lines().next().unwrap_or_default()),
    }
}

/// The client itself would wait for ever.
async fn call<T>(call: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(SILENCE, call).await;
    answer.map_err(|_| error!(Io, "HDFS did not answer in {SILENCE:?}"))?.map_err(failure)
}

fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(e) if e.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn object(status: FileStatus) -> Object {
    Object {
        name: split_path(&status.path).1.to_owned(),
        is_directory: status.isdir,
        size: status.length as u64,
        modified: status.modification_time as i64,
        tag: status.modification_time.to_string(),
        access: Some((status.owner, status.group, status.permission)),
    }
}

#[async_trait]
impl Store for Cluster {
    async fn status(&self, path: &str) -> Result<Option<Object>> {
        Ok(if_found(call(self.0.get_file_info(path)).await)?.map(object))
    }

    async fn list(&self, directory: &str) -> Result<Vec<Object>> {
        let found = if_found(call(self.0.list_status(directory, false)).await)?;
        let children = found.into_iter().flatten().filter(|status| status.path != directory);
        Ok(children.map(object).collect())
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Option<(Bytes, String)>> {
        let Some(file) = if_found(call(self.0.read(path)).await)? else { return Ok(None) };
        let end = file.file_length().min(range.end as usize);
        let bytes = match end.saturating_sub(range.start as usize) {
            0 => Bytes::new(),
            len => call(file.read_range(range.start as usize, len)).await?,
        };
        Ok(self.status(path).await?.map(|status| (bytes, status.tag)))
    }

    async fn write(&self, path: &str, mut bytes: ByteStream) -> Result<()> {
        let mut file = call(self.0.create(path, WriteOptions::default().overwrite(true))).await?;
        while let Some(piece) = bytes.try_next().await? {
            call(file.write(piece)).await?;
        }
        call(file.close()).await
    }

    async fn mkdir(&self, directory: &str) -> Result<()> {
        call(self.0.mkdirs(directory, 0o755, true)).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        call(self.0.rename(from, to, true)).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        call(self.0.delete(path, false)).await.map(drop)
    }
}
