//! What the shell needs of a file system.

use async_trait::async_trait;
use futures::StreamExt;
use skep_model::{Result, bail};

use super::Tree;
use crate::transaction::{already_exists, not_found};
use crate::{ByteStream, FileStatus, FileSystem, Location};

/// Each change is atomic, and checks for itself that it destroys no more than it was asked to.
#[async_trait]
pub trait Backend: Tree {
    /// Reads a path or URI that the user wrote.
    async fn locate(&self, text: &str) -> Result<Location> {
        text.parse()
    }

    /// Makes a directory and those above it.
    async fn mkdir(&self, directory: &Location) -> Result<()>;

    /// Moves a file or directory to a free name.
    async fn rename(&self, from: &Location, to: &Location) -> Result<()>;

    /// Removes a file or a directory, which must be empty unless `recursive`.
    async fn delete(&self, location: &Location, recursive: bool) -> Result<()>;

    async fn read(&self, file: &Location) -> Result<ByteStream>;

    /// Makes a file, which appears whole or not at all. It may replace another if `overwrite`.
    async fn write(&self, file: &Location, overwrite: bool, bytes: ByteStream) -> Result<()>;
}

/// A file system that is open in this process, as one user sees it.
pub struct Direct {
    fs: FileSystem,
    user: String,
}

impl Direct {
    pub fn new(fs: FileSystem, user: &str) -> Self {
        Self { fs, user: user.to_owned() }
    }
}

#[async_trait]
impl Tree for Direct {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        self.fs.snapshot().await?.status(location).await
    }

    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        self.fs.snapshot().await?.list(directory).await
    }
}

#[async_trait]
impl Backend for Direct {
    async fn locate(&self, text: &str) -> Result<Location> {
        self.fs.locate(text, &self.user)
    }

    async fn mkdir(&self, directory: &Location) -> Result<()> {
        let mut transaction = self.fs.begin(&self.user).await?;
        transaction.mkdir(directory).await?;
        transaction.commit().await
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let mut transaction = self.fs.begin(&self.user).await?;
        transaction.rename(from, to).await?;
        transaction.commit().await
    }

    async fn delete(&self, location: &Location, recursive: bool) -> Result<()> {
        let mut transaction = self.fs.begin(&self.user).await?;
        if !recursive && !transaction.view().list(location).await?.is_empty() {
            bail!(Invalid, "{location} is not empty");
        }
        if !transaction.delete(location).await? {
            return Err(not_found(location));
        }
        transaction.commit().await
    }

    async fn read(&self, file: &Location) -> Result<ByteStream> {
        let snapshot = self.fs.snapshot().await?;
        let status = snapshot.status(file).await?.ok_or_else(|| not_found(file))?;
        let lease = snapshot.lease();
        let keep_lease = move |_: &_| {
            let _held = &lease;
        };
        Ok(self.fs.read(&status)?.inspect(keep_lease).boxed())
    }

    async fn write(&self, file: &Location, overwrite: bool, bytes: ByteStream) -> Result<()> {
        let directory = file.parent().ok_or_else(|| already_exists(file))?;
        let staged = self.fs.stage(&directory, file.name(), bytes).await?;
        let mut transaction = self.fs.begin(&self.user).await?;
        if overwrite && transaction.view().status(file).await?.is_some_and(|s| !s.is_directory()) {
            transaction.delete(file).await?;
        }
        transaction.add_file_at(file, staged).await?;
        transaction.commit().await
    }
}
