//! Reading the directories that a command names, with its user's rights.

use std::io::{BufReader, Read};
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use skep_extension::{Connection, Directory, PathAccess};
use skep_formats::Codec;
use skep_fs::{FileStatus, FileSystem, Location, ReadLease};
use skep_model::{Column, Result, bail, error};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::report::Meter;
use crate::blocking;

/// The most that a file of passwords or parameters may hold.
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// The data files beneath a path, at one moment. They stay readable for as long as this lives.
#[derive(Clone)]
pub(super) struct Listing {
    pub location: Location,
    pub exists: bool,
    pub files: Vec<FileStatus>,
    pub lease: ReadLease,
    fs: FileSystem,
}

/// How a file keeps its rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Contents {
    pub format: &'static str,
    /// Empty for text.
    pub columns: Vec<Column>,
}

impl Listing {
    pub async fn of(connection: &dyn Connection, path: &str, access: PathAccess) -> Result<Self> {
        let (location, fs) =
            (connection.locate(path, access).await?, connection.file_system().clone());
        let snapshot = fs.snapshot().await?;
        let exists = snapshot.status(&location).await?.is_some();
        let files = snapshot.data_files(&location).await?;
        Ok(Self { location, exists, files, lease: snapshot.lease(), fs })
    }

    /// The files to read at a path, which may be a glob, and must match something.
    pub async fn existing(connection: &dyn Connection, path: &str) -> Result<Self> {
        let mut listing = Self::of(connection, path, PathAccess::Read).await?;
        if !listing.exists {
            let matches = listing.fs.snapshot().await?.glob(&listing.location).await?;
            if matches.is_empty() {
                bail!(NotFound, "Input path does not exist: {}", listing.location);
            }
            for found in matches.iter().filter(|found| !skep_fs::is_hidden(found.location.name())) {
                listing.files.extend(
                    Self::of(connection, &found.location.to_string(), PathAccess::Read)
                        .await?
                        .files,
                );
            }
        }
        listing.files.retain(|file| file.size > 0);
        Ok(listing)
    }

    pub async fn contents(&self, file: &FileStatus) -> Result<Contents> {
        match skep_formats::detect(&self.fs.object_store(), &file.object_meta()).await? {
            (format @ ("rcfile" | "sequencefile"), _) => Err(error!(
                Unsupported,
                "{} is a {format}, which does not name its columns", file.location
            )
            .with_hint("define a table on it, and use --hcatalog-table")),
            (format, columns) => Ok(Contents { format, columns }),
        }
    }

    /// What `read` makes of a text file, on a thread of its own. It hands on each piece by its
    /// second argument, which fails once the stream has been dropped.
    pub fn read_text<T: Send + 'static>(
        &self,
        file: &FileStatus,
        meter: Option<Arc<Meter>>,
        read: impl FnOnce(&mut dyn Read, &dyn Fn(T) -> Result<()>) -> Result<()> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (fs, lease, file) = (self.fs.clone(), self.lease.clone(), file.clone());
        let (sender, mut pieces) = mpsc::channel(2);
        let reading = blocking(move || {
            let _keeps_the_file = lease;
            let bytes = fs.read(&file)?.inspect_ok(move |bytes| {
                meter.iter().for_each(|meter| meter.add(0, bytes.len() as u64))
            });
            let bytes = StreamReader::new(bytes.map_err(std::io::Error::other));
            let mut input: Box<dyn Read + Send> =
                Box::new(SyncIoBridge::new_with_handle(bytes, Handle::current()));
            if let Some(codec) = Codec::of_file(file.location.name())? {
                input = codec.reader(BufReader::new(input))?;
            }
            read(&mut input, &|piece| {
                sender
                    .blocking_send(Ok(piece))
                    .map_err(|_| error!(Cancelled, "The rows are no longer wanted"))
            })
        });
        let failure =
            reading.into_stream().flat_map(|outcome| stream::iter(outcome.err().map(Err)));
        stream::select(stream::poll_fn(move |cx| pieces.poll_recv(cx)), failure).boxed()
    }
}

impl Contents {
    /// A path whose files are of this kind, as a table.
    pub fn at(&self, path: &Location, connection: &dyn Connection) -> Result<Directory> {
        let format = skep_formats::stored_as(self.format, &connection.context())?;
        let columns = self
            .columns
            .iter()
            .map(|column| Column::new(column.name.to_lowercase(), column.ty.clone()));
        Ok(Directory {
            path: path.to_string(),
            columns: columns.collect(),
            format,
            ..Directory::default()
        })
    }
}

pub(super) async fn read_small(connection: &dyn Connection, path: &str) -> Result<Vec<u8>> {
    let listing = Listing::of(connection, path, PathAccess::Read).await?;
    let file = listing.fs.snapshot().await?.status(&listing.location).await?;
    let Some(file) = file.filter(|file| file.size <= SMALL_FILE_BYTES) else {
        return Err(error!(NotFound, "{} does not exist, or is over 1 MiB", listing.location)
            .with_hint("a local file is named as file:///path"));
    };
    Ok(listing.fs.read(&file)?.try_collect::<Vec<_>>().await?.concat())
}
