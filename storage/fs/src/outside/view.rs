//! Listing outside locations.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use skep_model::{Result, bail, error};

use super::journal::Unfinished;
use super::{Outside, STAGING_PREFIX, Version, local};
use crate::disk::{AtPath, if_found};
use crate::reader::Contents;
use crate::stores::{PARALLEL_CALLS, wait};
use crate::{FileStatus, Location, is_hidden};

/// The outside world while no commit is changing it.
pub(crate) struct View {
    pub(super) outside: Outside,
    pub(super) unfinished: Vec<Unfinished>,
}

/// An entry of a directory, and its real path.
type Child = (FileStatus, PathBuf);

impl View {
    /// The real path of a location that no unfinished commit is about to change.
    pub(super) fn resolve(&self, location: &Location) -> Result<PathBuf> {
        let real = self.outside.resolve(location)?;
        self.check_settled(&real)?;
        Ok(real)
    }

    pub(super) fn check_settled(&self, real: &Path) -> Result<()> {
        self.unfinished.iter().try_for_each(|journal| journal.check_spares(&local(real)))
    }

    /// Tells whether a location is remote, and refuses it if it is out of bounds or unsettled.
    pub(super) fn is_remote(&self, location: &Location, whole_tree: bool) -> Result<bool> {
        if location.is_remote() {
            self.outside.guard_volumes(location, location, whole_tree)?;
            self.unfinished.iter().try_for_each(|journal| journal.check_spares(location))?;
        }
        Ok(location.is_remote())
    }

    pub fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        if self.is_remote(location, false)? {
            return wait(self.outside.remote_status(location));
        }
        let real = self.resolve(location)?;
        let found = if_found(fs::metadata(&real)).at(&real)?;
        Ok(found.and_then(|metadata| status(location.clone(), &metadata)))
    }

    pub fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        if self.is_remote(directory, false)? {
            return wait(self.outside.remote_list(directory.clone()));
        }
        let children = self.children(directory, &self.resolve(directory)?, |_| true)?;
        Ok(children.into_iter().map(|(status, _)| status).collect())
    }

    /// All that is beneath a directory by way of wanted names, by path. Links are followed.
    pub fn walk(&self, directory: &Location, wanted: fn(&str) -> bool) -> Result<Vec<FileStatus>> {
        if self.is_remote(directory, false)? {
            return wait(self.outside.remote_walk(directory, wanted));
        }
        let mut found = Vec::new();
        // Each directory to list comes with the real paths that lead to it.
        let mut pending = vec![(directory.clone(), vec![self.resolve(directory)?])];
        while let Some((directory, trail)) = pending.pop() {
            for (child, real) in self.children(&directory, &trail[trail.len() - 1], wanted)? {
                if trail.contains(&real) {
                    bail!(Invalid, "{} links to a directory that holds it", child.location);
                }
                if child.is_directory() {
                    pending.push((child.location.clone(), [&trail[..], &[real]].concat()));
                }
                found.push(child);
            }
        }
        found.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(found)
    }

    pub fn data_files_of(&self, locations: &[Location]) -> Result<Vec<Vec<FileStatus>>> {
        let list = async |location| match self.is_remote(location, false)? {
            true => self.outside.remote_data_files(location).await,
            false => self.data_files(location),
        };
        wait(stream::iter(locations).map(list).buffered(PARALLEL_CALLS).try_collect())
    }

    fn data_files(&self, location: &Location) -> Result<Vec<FileStatus>> {
        let mut files = match self.status(location)? {
            Some(file) if !file.is_directory() => vec![file],
            _ => self.walk(location, |name| !is_hidden(name))?,
        };
        files.retain(|file| !file.is_directory());
        Ok(files)
    }

    fn children(
        &self,
        directory: &Location,
        real: &Path,
        wanted: fn(&str) -> bool,
    ) -> Result<Vec<Child>> {
        let (mut children, volumes) = (Vec::new(), self.outside.volumes.known());
        for entry in if_found(fs::read_dir(real)).at(real)?.into_iter().flatten() {
            let entry = entry.at(real)?;
            let mut path = entry.path();
            let name = entry.file_name().into_string();
            let name = name
                .map_err(|name| error!(Invalid, "{directory}: the name {name:?} is not UTF-8"))?;
            if !wanted(&name)
                || name.starts_with(STAGING_PREFIX)
                || path == self.outside.metastore.folder()
                || volumes.iter().any(|volume| volume.folder() == Some(&path))
            {
                continue;
            }
            let location = directory.join(&name);
            if entry.file_type().at(&path)?.is_symlink() {
                let Some(target) = if_found(path.canonicalize()).at(&path)? else { continue };
                self.outside.guard(&target, &location)?;
                path = target;
            }
            let metadata = if_found(fs::metadata(&path)).at(&path)?;
            children
                .extend(metadata.and_then(|m| status(location, &m)).map(|status| (status, path)));
        }
        children.sort_by(|a, b| a.0.location.cmp(&b.0.location));
        Ok(children)
    }
}

/// Devices, pipes and sockets have none.
pub(crate) fn status(location: Location, metadata: &Metadata) -> Option<FileStatus> {
    (metadata.is_file() || metadata.is_dir()).then(|| {
        let id = metadata.is_file().then(|| Contents::Outside(Version::of(metadata)).id());
        let size = if metadata.is_file() { metadata.len() } else { 0 };
        let modified = metadata.mtime() * 1000 + metadata.mtime_nsec() / 1_000_000;
        let mode = (metadata.mode() & 0o1777) as u16;
        FileStatus { mode, ..FileStatus::plain(location, id, size, modified) }
    })
}
