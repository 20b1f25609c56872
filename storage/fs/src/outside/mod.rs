//! `file://` locations: plain files of this machine, which other programs may change too.
//!
//! They are listed afresh for every statement. A write stages hidden files beside their
//! destination and commits a [`journal`] of the renames and removals that put them in place.
//! No location reaches into the data folder, whatever links lead there.

mod journal;
mod plan;
mod view;

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use skep_metastore::Metastore;
use skep_model::{Result, bail};

pub(crate) use self::plan::Plan;
pub(crate) use self::view::{View, status};
use crate::Location;
use crate::block::read_range;
use crate::disk::{AtPath, if_found};

/// Starts the name of every file that is written but not yet committed.
pub(crate) const STAGING_PREFIX: &str = ".skep-staging-";

#[derive(Clone)]
pub(crate) struct Outside {
    metastore: Metastore,
}

/// Tells one state of a file from all its others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub inode: u64,
    pub size: u64,
    /// The inode's change time in nanoseconds: unlike the modification time, no program sets it.
    pub changed: i128,
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        Self { inode: file.ino(), size: file.len(), changed }
    }
}

/// Reads a range of a file, unless it is no longer the one that was listed.
pub(crate) fn read(path: &str, listed: &Version, range: Range<u64>) -> Result<Bytes> {
    if let Some(mut file) = if_found(File::open(path))? {
        let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
        let read = read_range(&mut file, range, &mut buffer);
        if Version::of(&file.metadata()?) == *listed {
            return Ok(read.map(|()| buffer.into())?);
        }
    }
    bail!(Conflict, "the file was changed or removed while it was being read")
}

impl Outside {
    /// The real path of a location, which need not exist.
    pub fn resolve(&self, location: &Location) -> Result<PathBuf> {
        let path = Path::new(location.path());
        let existing = nearest_existing(path)?;
        let mut real = existing.canonicalize().at(existing)?;
        real.extend(path.components().skip(existing.components().count()));
        self.guard(&real, location)?;
        Ok(real)
    }

    /// The real path of an entry to move or remove. If it is a link, that is the link's own.
    fn resolve_entry(&self, location: &Location) -> Result<PathBuf> {
        let real =
            self.resolve(&location.parent().unwrap_or(location.root()))?.join(location.name());
        self.guard_tree(&real, location)?;
        Ok(real)
    }

    fn guard(&self, real: &Path, location: &Location) -> Result<()> {
        if real.starts_with(self.metastore.folder()) {
            bail!(Permission, "{location} is inside Skep's data folder");
        }
        Ok(())
    }

    /// Also refuses a directory that holds the data folder.
    fn guard_tree(&self, real: &Path, location: &Location) -> Result<()> {
        self.guard(real, location)?;
        if self.metastore.folder().starts_with(real) {
            bail!(Permission, "{location} holds Skep's data folder");
        }
        Ok(())
    }

    /// Where to stage files so that a rename takes them to `directory`.
    pub fn staging_folder(&self, directory: &Location) -> Result<PathBuf> {
        let real = self.resolve(directory)?;
        let existing = nearest_existing(&real)?;
        if !existing.is_dir() {
            bail!(AlreadyExists, "{} is a file, not a directory", existing.display());
        }
        Ok(existing.to_owned())
    }

    /// Whether a rename, rather than a copy, takes a file to a directory.
    pub fn can_rename(&self, file: &Location, directory: &Location) -> Result<bool> {
        if !(file.is_outside() && directory.is_outside()) {
            return Ok(file.is_outside() == directory.is_outside());
        }
        // A relative link would point elsewhere after a rename.
        let (file, directory) = (Path::new(file.path()), Path::new(directory.path()));
        Ok(!file.is_symlink() && device(file)? == device(directory)?)
    }
}

fn nearest_existing(path: &Path) -> Result<&Path> {
    for ancestor in path.ancestors() {
        if if_found(fs::symlink_metadata(ancestor)).at(ancestor)?.is_some() {
            return Ok(ancestor);
        }
    }
    Ok(path)
}

fn device(path: &Path) -> Result<u64> {
    Ok(nearest_existing(path)?.metadata().at(path)?.dev())
}
