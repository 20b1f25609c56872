//! The files of whoever runs `skep dfs`, which may be on another machine than the warehouse.

use std::fs;
use std::path::Path;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use skep_model::{Error, Result, error};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::{Backend, Tree};
use crate::disk::{self, AtPath, if_found};
use crate::transaction::already_exists;
use crate::{ByteStream, FileStatus, Location, outside};

/// This machine's files, with the caller's own rights and no journal.
pub struct LocalFiles;

impl LocalFiles {
    /// The process's standard input, for [`Shell::input`](super::Shell::input).
    pub fn standard_input() -> ByteStream {
        stream(tokio::io::stdin())
    }
}

fn stream(reader: impl tokio::io::AsyncRead + Send + 'static) -> ByteStream {
    ReaderStream::with_capacity(reader, 1 << 20).map_err(Error::from).boxed()
}

fn path(location: &Location) -> &Path {
    Path::new(location.path())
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
    async fn mkdir(&self, directory: &Location) -> Result<()> {
        fs::create_dir_all(path(directory)).at(path(directory))
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        if path(to).symlink_metadata().is_ok() {
            return Err(already_exists(to));
        }
        fs::rename(path(from), path(to)).at(path(from))
    }

    async fn delete(&self, location: &Location, recursive: bool) -> Result<()> {
        let path = path(location);
        match (path.symlink_metadata().at(path)?.is_dir(), recursive) {
            (true, true) => fs::remove_dir_all(path),
            (true, false) => fs::remove_dir(path),
            (false, _) => fs::remove_file(path),
        }
        .at(path)
    }

    async fn read(&self, file: &Location) -> Result<ByteStream> {
        Ok(stream(tokio::fs::File::open(path(file)).await.at(path(file))?))
    }

    async fn write(&self, file: &Location, overwrite: bool, mut bytes: ByteStream) -> Result<()> {
        let target = path(file);
        // A device or a pipe has no status, and must not be replaced by a plain file.
        if target.metadata().is_ok_and(|existing| !(overwrite && existing.is_file())) {
            return Err(already_exists(file));
        }
        let draft = target.with_file_name(format!(".{}._COPYING_", uuid::Uuid::new_v4().simple()));
        let copy = async {
            let mut out = tokio::fs::File::create_new(&draft).await.at(target)?;
            while let Some(piece) = bytes.try_next().await? {
                out.write_all(&piece).await.at(target)?;
            }
            out.flush().await.and_then(|()| fs::rename(&draft, target)).at(target)
        };
        copy.await.inspect_err(|_| _ = fs::remove_file(&draft))
    }
}
