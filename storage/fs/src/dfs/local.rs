//! The files of whoever runs `skep dfs`, which may be on another machine than the warehouse.

use std::fs::{self, File, FileTimes};
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::Access;
use skep_model::{Error, Result, bail, error};
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use super::{Backend, Capacity, Change, Existing, Tree, WriteOptions};
use crate::disk::{self, AtPath, blocking, if_found};
use crate::transaction::already_exists;
use crate::{Attributes, ByteStream, FileStatus, Location, Need, outside};

const PIECE: u64 = 1 << 20;

/// This machine's files, with the caller's own rights and no journal.
pub struct LocalFiles;

impl LocalFiles {
    /// The process's standard input, for [`Shell::input`](super::Shell::input).
    pub fn standard_input() -> ByteStream {
        ReaderStream::with_capacity(tokio::io::stdin(), PIECE as usize).map_err(Error::from).boxed()
    }
}

fn path(location: &Location) -> &Path {
    Path::new(location.path())
}

fn capacity(path: &Path) -> Result<Capacity> {
    let disk = rustix::fs::statvfs(path).map_err(std::io::Error::from).at(path)?;
    let blocks = [disk.f_blocks, disk.f_blocks - disk.f_bfree, disk.f_bavail];
    let [size, used, available] = blocks.map(|blocks| blocks * disk.f_frsize);
    Ok(Capacity { size, used, available })
}

fn set(
    path: &Path,
    Attributes { mode, modified, accessed, .. }: Attributes,
) -> std::io::Result<()> {
    let time = |millis: i64| UNIX_EPOCH + Duration::from_millis(millis.max(0) as u64);
    if modified.or(accessed).is_some() {
        let times = FileTimes::new();
        let times = modified.map_or(times, |millis| times.set_modified(time(millis)));
        let times = accessed.map_or(times, |millis| times.set_accessed(time(millis)));
        File::open(path)?.set_times(times)?;
    }
    mode.map_or(Ok(()), |mode| fs::set_permissions(path, fs::Permissions::from_mode(mode.into())))
}

#[async_trait]
impl Tree for LocalFiles {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        let metadata = if_found(fs::metadata(path(location))).at(path(location))?;
        Ok(metadata.and_then(|metadata| outside::status(location.clone(), &metadata)))
    }

    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        let mut entries = disk::entries(path(directory))?;
        entries.sort();
        let mut children = Vec::new();
        for (name, path) in entries {
            path.to_str().ok_or_else(|| error!(Invalid, "the name {path:?} is not UTF-8"))?;
            children.extend(self.status(&directory.join(&name)).await?);
        }
        Ok(children)
    }
}

#[async_trait]
impl Backend for LocalFiles {
    async fn check(&self, location: &Location, need: Need) -> Result<()> {
        let access = match need {
            Need::Read => Access::READ_OK,
            Need::Write => Access::WRITE_OK,
            // The system checks the rest when it is tried.
            _ => return Ok(()),
        };
        rustix::fs::access(path(location), access)
            .map_err(|e| error!(Permission, "{location}: {e}"))
    }

    async fn change(&self, location: &Location, change: Change) -> Result<Option<Location>> {
        let here = path(location);
        let is_directory = || here.symlink_metadata().is_ok_and(|it| it.is_dir());
        match change {
            Change::Mkdir { .. } => fs::create_dir_all(here),
            Change::Rename { to, overwrite } => {
                if !overwrite && path(&to).symlink_metadata().is_ok() {
                    return Err(already_exists(&to));
                }
                fs::rename(here, path(&to))
            }
            Change::Delete { .. } | Change::Discard if !is_directory() => fs::remove_file(here),
            Change::Delete { recursive: false } => fs::remove_dir(here),
            Change::Delete { .. } | Change::Discard => fs::remove_dir_all(here),
            Change::Set(new @ Attributes { owner: None, group: None, replication: None, .. }) => {
                set(here, new)
            }
            _ => bail!(Unsupported, "this is not supported for a local file: {location}"),
        }
        .at(here)?;
        Ok(None)
    }

    async fn read_range(&self, file: &Location, range: Range<u64>) -> Result<ByteStream> {
        let mut input = File::open(path(file)).at(path(file))?;
        input.seek(SeekFrom::Start(range.start)).at(path(file))?;
        let next = |mut input: std::io::Take<File>| {
            blocking(move || {
                let mut piece = Vec::with_capacity(PIECE as usize);
                input.by_ref().take(PIECE).read_to_end(&mut piece)?;
                Ok((!piece.is_empty()).then(|| (Bytes::from(piece), input)))
            })
        };
        let name = file.path().to_owned();
        let pieces = stream::try_unfold(input.take(range.end - range.start), next);
        Ok(pieces.map_err(move |error| error.context(&name)).boxed())
    }

    async fn write_with(
        &self,
        file: &Location,
        options: WriteOptions,
        mut bytes: ByteStream,
    ) -> Result<()> {
        let target = path(file);
        if options.existing == Existing::Append {
            bail!(Unsupported, "appending to a local file is not supported: {file}");
        }
        // A device or a pipe has no status, and must not be replaced by a plain file.
        if target
            .metadata()
            .is_ok_and(|it| !(options.existing == Existing::Replace && it.is_file()))
        {
            return Err(already_exists(file));
        }
        let mut draft = tempfile::Builder::new();
        draft.suffix("._COPYING_").permissions(fs::Permissions::from_mode(0o666));
        let mut draft = draft.tempfile_in(target.with_file_name("")).at(target)?;
        let (sender, mut receiver) = mpsc::channel::<Bytes>(8);
        let store = blocking(move || {
            while let Some(piece) = receiver.blocking_recv() {
                draft.write_all(&piece)?;
            }
            Ok(draft)
        });
        let fetch = async move {
            while let Some(piece) = bytes.try_next().await?
                && sender.send(piece).await.is_ok()
            {}
            Ok::<_, Error>(())
        };
        let (draft, fetched) = tokio::join!(store, fetch);
        fetched?;
        draft?.persist(target).map(drop).map_err(std::io::Error::from).at(target)
    }

    async fn capacity(&self, location: &Location) -> Result<Capacity> {
        capacity(path(location))
    }
}
