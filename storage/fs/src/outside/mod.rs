//! Locations outside the warehouse, which other programs may change too: plain files of this
//! machine, and [`remote`] ones.
//!
//! They are listed afresh for every statement. A write stages hidden files beside their
//! destination and commits a [`journal`] of the renames and removals that put them in place.
//! No location reaches into the data folder or a volume, whatever links lead there.

mod journal;
mod plan;
mod remote;
mod view;

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use skep_metastore::Metastore;
use skep_model::{Result, bail};

pub(crate) use self::plan::Plan;
pub(crate) use self::remote::RemoteVersion;
pub(crate) use self::view::{View, status};
use crate::Location;
use crate::block::read_range;
use crate::disk::{AtPath, if_found};
use crate::reader::Contents;
use crate::stores::Stores;
use crate::transaction::not_found;
use crate::volume::Volumes;

/// Starts the name of every file that is written but not yet committed.
pub(crate) const STAGING_PREFIX: &str = ".skep-staging-";

#[derive(Clone)]
pub(crate) struct Outside {
    metastore: Metastore,
    volumes: Arc<Volumes>,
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
    fn stores(&self) -> &Stores {
        &self.volumes.stores
    }

    /// The real path of a local location, which need not exist.
    fn resolve(&self, location: &Location) -> Result<PathBuf> {
        let real = real_path(location.path())?;
        self.guard(&real, location)?;
        Ok(real)
    }

    /// The name under which commits record their changes to a location.
    pub fn key(&self, location: &Location) -> Result<String> {
        Ok(match location.is_remote() {
            true => location.to_string(),
            false => self.resolve(location)?.to_string_lossy().into(),
        })
    }

    /// What a staged file holds.
    pub async fn contents(&self, file: &Location) -> Result<Contents> {
        if file.is_local() {
            let path = Path::new(file.path());
            return Ok(Contents::Outside(Version::of(&path.metadata().at(path)?)));
        }
        let object = self.stores().status(file).await?.ok_or_else(|| not_found(file))?;
        Ok(Contents::Remote(file.root(), RemoteVersion::of(file, &object)))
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
        self.guard_volumes(&local(real), location, false)
    }

    /// Refuses what is inside a volume, and for a `whole_tree` what holds one.
    fn guard_volumes(&self, real: &Location, location: &Location, whole_tree: bool) -> Result<()> {
        for volume in self.volumes.known().iter() {
            if volume.root.contains(real) || whole_tree && real.contains(&volume.root) {
                bail!(Permission, "{location} overlaps one of Skep's volumes");
            }
        }
        Ok(())
    }

    /// Also refuses a directory that holds the data folder.
    fn guard_tree(&self, real: &Path, location: &Location) -> Result<()> {
        self.guard(real, location)?;
        if self.metastore.folder().starts_with(real) {
            bail!(Permission, "{location} holds Skep's data folder");
        }
        self.guard_volumes(&local(real), location, true)
    }

    /// Where to stage files so that a rename takes them to `directory`.
    pub fn staging_folder(&self, directory: &Location) -> Result<Location> {
        if directory.is_remote() {
            return self.guard_volumes(directory, directory, false).map(|()| directory.clone());
        }
        let real = self.resolve(directory)?;
        let existing = nearest_existing(&real)?;
        if !existing.is_dir() {
            bail!(AlreadyExists, "{} is a file, not a directory", existing.display());
        }
        Ok(local(existing))
    }

    /// Whether a rename, rather than a copy, takes a file to a directory.
    pub fn can_rename(&self, file: &Location, directory: &Location) -> Result<bool> {
        if !(file.is_local() && directory.is_local()) {
            return Ok(file.is_beside(directory));
        }
        // A relative link would point elsewhere after a rename.
        let (file, directory) = (Path::new(file.path()), Path::new(directory.path()));
        Ok(!file.is_symlink() && device(file)? == device(directory)?)
    }
}

pub(crate) fn local(path: &Path) -> Location {
    Location::outside(&path.to_string_lossy())
}

/// A path with no link in it, for one that need not exist.
pub(crate) fn real_path(path: &str) -> Result<PathBuf> {
    let path = Path::new(path);
    let existing = nearest_existing(path)?;
    let mut real = existing.canonicalize().at(existing)?;
    real.extend(path.components().skip(existing.components().count()));
    Ok(real)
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
