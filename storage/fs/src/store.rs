//! The file system as the `ObjectStore` that scans read.
//!
//! An object's path is a file's id and then its path, so it names the same bytes for ever and
//! caches may be keyed by it. Local reads run on the scan's own thread: the bytes usually come from the
//! page cache, and that core decodes them next.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::DateTime;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use percent_encoding::percent_decode_str;
use skep_model::error;

use crate::reader::{Contents, FileReader};
use crate::{FileStatus, FileSystem, Location};

/// The URL to register [`FileSystem::object_store`] under.
pub const STORE_URL: &str = "skep://files";
/// The reads of one file that wait for a network at a time.
const REMOTE_READS: usize = 4;

impl FileSystem {
    /// Reads the objects that [`FileStatus::object_meta`] names, in the warehouse or outside.
    /// It neither lists nor writes.
    pub fn object_store(&self) -> Arc<dyn ObjectStore> {
        Arc::new(FileStore(self.clone()))
    }
}

impl FileStatus {
    pub fn object_meta(&self) -> ObjectMeta {
        let id = self.id.as_deref().unwrap_or("directory");
        ObjectMeta {
            location: Path::from_iter([id].into_iter().chain(self.location.path().split('/'))),
            last_modified: DateTime::from_timestamp_millis(self.modified).unwrap_or_default(),
            size: self.size,
            e_tag: None,
            version: None,
        }
    }
}

/// The location that users know an object by, for errors and `INPUT__FILE__NAME`.
pub fn object_location(object: &Path) -> Option<Location> {
    parse(object).map(|(location, _)| location)
}

fn parse(object: &Path) -> Option<(Location, Contents)> {
    let (id, path) = object.as_ref().split_once('/')?;
    let path = percent_decode_str(path).decode_utf8().ok()?;
    let contents = Contents::parse(id)?;
    let location = match &contents {
        Contents::Stored(_) => Location::in_namespace(&path),
        Contents::Outside(_) => Location::outside(&path),
        Contents::Remote(root, _) => root.join(&path),
    };
    Some((location, contents))
}

#[derive(Debug)]
struct FileStore(FileSystem);

impl FileStore {
    fn reader(&self, object: &Path) -> Result<FileReader> {
        let (location, contents) =
            parse(object).ok_or_else(|| wrap(error!(Internal, "{object} names no file")))?;
        Ok(FileReader { fs: self.0.clone(), location, contents })
    }
}

async fn read_run(reader: &FileReader, run: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let start = run[0].start;
    let bytes = reader.read(start..run[run.len() - 1].end).await.map_err(wrap)?;
    let within = |offset: u64| bytes.len().min((offset - start) as usize);
    Ok(run.iter().map(|range| bytes.slice(within(range.start)..within(range.end))).collect())
}

fn wrap(error: skep_model::Error) -> object_store::Error {
    object_store::Error::Generic { store: "skep", source: Box::new(error) }
}

fn refuse<T>(operation: &str) -> Result<T> {
    Err(wrap(error!(Internal, "the store for scans cannot {operation}")))
}

impl fmt::Display for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STORE_URL)
    }
}

#[async_trait]
impl ObjectStore for FileStore {
    async fn get_opts(&self, object: &Path, options: GetOptions) -> Result<GetResult> {
        let reader = self.reader(object)?;
        let size = reader.size();
        let range = match &options.range {
            _ if options.head => 0..0,
            None => 0..size,
            Some(range) => range
                .as_range(size)
                .map_err(|e| wrap(error!(Corrupt, "{}: {e}", reader.location)))?,
        };
        let meta = ObjectMeta {
            location: object.clone(),
            last_modified: DateTime::UNIX_EPOCH,
            size,
            e_tag: None,
            version: None,
        };
        let ahead = if reader.is_remote() { REMOTE_READS } else { 1 };
        let bytes = stream::iter(reader.pieces(range.clone())).map(move |piece| {
            let reader = reader.clone();
            async move { reader.read(piece).await.map_err(wrap) }
        });
        let payload = GetResultPayload::Stream(bytes.buffered(ahead).boxed());
        Ok(GetResult { payload, meta, range, attributes: <_>::default() })
    }

    async fn get_ranges(&self, object: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let reader = self.reader(object)?;
        // Ranges that touch, such as a row group's columns, are read as one.
        let runs = ranges.chunk_by(|a, b| a.start <= a.end && a.end == b.start && b.start <= b.end);
        let reads = Vec::from_iter(runs.map(|run| read_run(&reader, run)));
        stream::iter(reads).buffered(REMOTE_READS).try_concat().await
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        refuse("write")
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        refuse("write")
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([refuse("delete")]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([refuse("list")]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        refuse("list")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        refuse("copy")
    }
}
