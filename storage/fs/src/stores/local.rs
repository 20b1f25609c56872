//! Folders of this machine, as a store.

use std::fs::{self, File, Metadata};
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use skep_model::Result;

use super::{Object, Store};
use crate::ByteStream;
use crate::disk::{self, blocking, if_found};

/// What it makes is private to its owner.
pub(super) struct Folders;

async fn on<T: Send + 'static>(
    path: &str,
    work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
) -> Result<T> {
    let path = PathBuf::from(path);
    blocking(move || work(&path)).await
}

fn object(name: String, entry: &Metadata) -> Object {
    Object { name, is_directory: entry.is_dir(), size: entry.len(), ..Object::default() }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(folder_of(folder))?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    disk::sync(folder_of(folder))
}

#[async_trait]
impl Store for Folders {
    async fn status(&self, path: &str) -> Result<Option<Object>> {
        on(path, |path| Ok(if_found(path.metadata())?.map(|it| object(String::new(), &it)))).await
    }

    async fn list(&self, directory: &str) -> Result<Vec<Object>> {
        on(directory, |directory| {
            let mut objects = Vec::new();
            for (name, path) in disk::entries(directory)? {
                objects.extend(if_found(path.metadata())?.map(|entry| object(name, &entry)));
            }
            Ok(objects)
        })
        .await
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Option<(Bytes, String)>> {
        on(path, move |path| {
            let Some(mut file) = if_found(File::open(path))? else { return Ok(None) };
            let wanted = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
            let mut bytes = Vec::with_capacity(wanted as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(wanted).read_to_end(&mut bytes)?;
            Ok(Some((bytes.into(), String::new())))
        })
        .await
    }

    async fn write(&self, path: &str, mut bytes: ByteStream) -> Result<()> {
        let create = on(path, |path| {
            make_folder(folder_of(path))?;
            Ok(File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?)
        });
        let mut file = create.await?;
        while let Some(piece) = bytes.try_next().await? {
            file = blocking(move || Ok(file.write_all(&piece).map(|()| file)?)).await?;
        }
        blocking(move || Ok(file.sync_all()?)).await
    }

    async fn mkdir(&self, directory: &str) -> Result<()> {
        on(directory, make_folder).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = PathBuf::from(from);
        on(to, move |to| {
            fs::rename(from, to)?;
            disk::sync(folder_of(to))
        })
        .await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        on(path, disk::remove).await
    }

    async fn remove_directory(&self, directory: &str) -> Result<()> {
        on(directory, |directory| Ok(if_found(fs::remove_dir(directory)).map(drop)?)).await
    }
}
