//! Locations on S3 and on real HDFS clusters. They commit through the same journal as local ones.

mod plan;
mod step;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skep_model::{Result, bail};

pub(super) use self::plan::RemotePlan;
pub(super) use self::step::{RemoteStep, take_all};
use super::{Outside, STAGING_PREFIX};
use crate::reader::Contents;
use crate::stores::{Object, PARALLEL_CALLS, Stores};
use crate::{FileStatus, Location, is_hidden};

/// Tells one state of a file from its others, as far as its store does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RemoteVersion {
    pub size: u64,
    /// Of the file's path and its store's tag.
    pub digest: u64,
}

fn digest(file: &Location, tag: &str) -> u64 {
    let digest = Sha256::digest(format!("{}\0{tag}", file.path()));
    u64::from_le_bytes(digest.as_chunks().0[0])
}

impl RemoteVersion {
    pub fn of(file: &Location, object: &Object) -> Self {
        Self { size: object.size, digest: digest(file, &object.tag) }
    }

    /// Reads a range of a file, unless it is no longer the one that was listed.
    pub async fn read(&self, stores: &Stores, file: &Location, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        match stores.read(file, range.clone()).await {
            Ok(Some((bytes, tag)))
                if digest(file, &tag) == self.digest
                    && bytes.len() as u64 == range.end - range.start =>
            {
                return Ok(bytes);
            }
            // Reading past the end of a file that has shrunk fails too.
            Err(error) => match stores.status(file).await {
                Ok(Some(now)) if Self::of(file, &now) != *self => {}
                _ => return Err(error),
            },
            Ok(_) => {}
        }
        bail!(Conflict, "{file}: the file was changed or removed while it was being read")
    }
}

fn status(location: Location, object: &Object) -> FileStatus {
    let contents = Contents::Remote(location.root(), RemoteVersion::of(&location, object));
    let id = (!object.is_directory).then(|| contents.id());
    let plain = FileStatus::plain(location, id, object.size, object.modified);
    match object.access.clone() {
        Some((owner, group, mode)) => FileStatus { owner, group, mode: mode & 0o1777, ..plain },
        None => plain,
    }
}

impl Outside {
    pub(super) async fn remote_status(&self, location: &Location) -> Result<Option<FileStatus>> {
        Ok(self.stores().status(location).await?.map(|object| status(location.clone(), &object)))
    }

    pub(super) async fn remote_list(&self, directory: Location) -> Result<Vec<FileStatus>> {
        let objects = self.stores().list(&directory).await?.into_iter();
        let shown = objects.filter(|object| !object.name.starts_with(STAGING_PREFIX));
        let children = shown.map(|object| status(directory.join(&object.name), &object));
        let volumes = self.volumes.known();
        Ok(children.filter(|it| volumes.iter().all(|volume| volume.root != it.location)).collect())
    }

    /// All that is beneath a directory by way of wanted names, by path.
    pub(super) async fn remote_walk(
        &self,
        directory: &Location,
        wanted: fn(&str) -> bool,
    ) -> Result<Vec<FileStatus>> {
        let (mut found, mut level) = (Vec::new(), vec![directory.clone()]);
        while !level.is_empty() {
            let lists = stream::iter(level).map(|directory| self.remote_list(directory));
            let mut children = lists.buffered(PARALLEL_CALLS).try_concat().await?;
            children.retain(|child| wanted(child.location.name()));
            let directories = children.iter().filter(|child| child.is_directory());
            level = directories.map(|directory| directory.location.clone()).collect();
            found.extend(children);
        }
        found.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(found)
    }

    pub(super) async fn remote_data_files(&self, location: &Location) -> Result<Vec<FileStatus>> {
        let mut files = self.remote_walk(location, |name| !is_hidden(name)).await?;
        if files.is_empty() {
            files.extend(self.remote_status(location).await?);
        }
        files.retain(|file| !file.is_directory());
        Ok(files)
    }
}
