//! Paths as the user wrote them, and what they match.

use std::path::Path;

use skep_model::{Error, Result, error};

use super::Backend;
use crate::{FileStatus, Location, glob};

/// A path as the user wrote it, and what is there.
#[derive(Clone)]
pub(super) struct Item {
    pub shown: String,
    pub location: Location,
    pub status: Option<FileStatus>,
}

impl Item {
    pub fn is_directory(&self) -> bool {
        self.status.as_ref().is_some_and(FileStatus::is_directory)
    }

    pub fn size(&self) -> u64 {
        self.status.as_ref().map_or(0, |status| status.size)
    }

    pub fn existing(&self) -> Result<&FileStatus> {
        self.status.as_ref().ok_or_else(|| missing(&self.shown))
    }

    pub fn file(&self) -> Result<&FileStatus> {
        if self.is_directory() { Err(self.fault("Is a directory")) } else { self.existing() }
    }

    pub fn child(&self, name: &str, status: Option<FileStatus>) -> Self {
        let shown = match self.shown.as_str() {
            "." => name.to_owned(),
            parent => format!("{}/{name}", parent.strip_suffix('/').unwrap_or(parent)),
        };
        Self { shown, location: self.location.join(name), status }
    }

    pub fn fault(&self, fault: &str) -> Error {
        error!(Invalid, "`{}': {fault}", self.shown)
    }
}

pub(super) fn missing(shown: &str) -> Error {
    error!(NotFound, "`{shown}': No such file or directory")
}

/// Sends each path to the backend that has it.
#[derive(Clone, Copy)]
pub(super) struct Files<'a> {
    pub warehouse: &'a dyn Backend,
    pub local: &'a dyn Backend,
    pub directory: &'a Path,
}

impl<'a> Files<'a> {
    pub fn at(self, location: &Location) -> &'a dyn Backend {
        if location.is_local() { self.local } else { self.warehouse }
    }

    async fn look(self, shown: &str, location: Location) -> Result<Item> {
        let status = self.at(&location).status(&location).await?;
        Ok(Item { shown: shown.to_owned(), location, status })
    }

    pub async fn item(self, text: &str) -> Result<Item> {
        self.look(text, self.warehouse.locate(text).await?).await
    }

    pub async fn local_item(self, text: &str) -> Result<Item> {
        if text.starts_with("file:") {
            return self.item(text).await;
        }
        self.look(text, Location::outside(&self.directory.join(text).to_string_lossy())).await
    }

    pub async fn child(self, directory: &Item, name: &str) -> Result<Item> {
        let child = directory.child(name, None);
        self.look(&child.shown, child.location).await
    }

    pub async fn children(self, directory: &Item) -> Result<Vec<Item>> {
        let children = self.at(&directory.location).list(&directory.location).await?;
        let item = |child: FileStatus| {
            let item = directory.child(child.location.name(), None);
            Item { status: Some(child), ..item }
        };
        Ok(children.into_iter().map(item).collect())
    }

    /// Matches are shown as the pattern was written: as URIs, absolute or relative.
    pub async fn glob(self, text: &str) -> Result<Vec<Item>> {
        if !glob::is_pattern(text) {
            let mut item = self.item(text).await?;
            if text.starts_with('/') {
                item.shown = item.location.path().into();
            }
            return Ok(Vec::from_iter(item.status.is_some().then_some(item)));
        }
        let pattern = self.warehouse.locate(text).await?;
        let home = self.warehouse.locate(".").await?;
        let uri = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/'));
        let show = |location: &Location| match (uri, location.relative_to(&home)) {
            (Some((scheme, rest)), _) => {
                let authority = rest.strip_prefix("//").and_then(|rest| rest.split('/').next());
                format!("{scheme}://{}{}", authority.unwrap_or_default(), location.path())
            }
            (None, Some(relative)) if !text.starts_with('/') => relative.to_owned(),
            (None, _) => location.path().to_owned(),
        };
        let item = |status: FileStatus| Item {
            shown: show(&status.location),
            location: status.location.clone(),
            status: Some(status),
        };
        Ok(glob::expand(self.at(&pattern), &pattern).await?.into_iter().map(item).collect())
    }

    /// The directory that a new item lacks. A home is made when it is first used.
    pub async fn missing_parent(self, item: &Item) -> Result<Option<Location>> {
        let Some(parent) = item.location.parent() else { return Ok(None) };
        match self.at(&parent).status(&parent).await? {
            Some(status) if !status.is_directory() => Err(item.fault("Not a directory")),
            None if parent != self.warehouse.locate(".").await? => Ok(Some(parent)),
            _ => Ok(None),
        }
    }

    /// Checks that a new item has a directory to be in. A final `/` names that directory itself.
    pub async fn check_parent(self, item: &Item) -> Result<()> {
        if item.shown.ends_with('/') || self.missing_parent(item).await?.is_some() {
            return Err(item.fault(&format!("No such file or directory: `{}'", item.location)));
        }
        Ok(())
    }
}
