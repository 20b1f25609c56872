//! Turning a transaction's changes outside the warehouse into a journal's steps.
//!
//! The steps run after the commit, when it is too late to fail, so all that could stop them is
//! checked here.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use skep_model::{Result, bail, error};

use super::journal::{Identity, Step};
use super::remote::RemotePlan;
use super::{STAGING_PREFIX, View, device, nearest_existing};
use crate::disk::{self, AtPath};
use crate::transaction::{already_exists, not_found};
use crate::{Location, is_hidden};

const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4000;

#[derive(Default)]
pub(crate) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) remote: RemotePlan,
    /// What the steps so far put in place.
    added: BTreeMap<PathBuf, Identity>,
    /// What they take away, with all beneath it.
    gone: HashSet<PathBuf>,
    renamed: HashSet<PathBuf>,
    writable: HashSet<PathBuf>,
}

impl Plan {
    pub fn mkdir(&mut self, view: &View, directory: &Location) -> Result<()> {
        if view.is_remote(directory, false)? {
            return self.remote.mkdir(view.outside.stores(), directory);
        }
        let real = view.resolve(directory)?;
        let mut missing = Vec::new();
        for path in real.ancestors() {
            match self.identity(path)? {
                Some(Identity::File { .. }) => {
                    bail!(AlreadyExists, "{} is a file, not a directory", path.display())
                }
                Some(_) => break,
                None => missing.push(path),
            }
        }
        for path in missing.into_iter().rev() {
            self.check_can_change(path)?;
            self.added.insert(path.to_owned(), Identity::NewDirectory);
            self.steps.push(Step::MakeDirectory(path.to_owned()));
        }
        Ok(())
    }

    /// The names that a directory will have.
    pub fn names(&mut self, view: &View, directory: &Location) -> Result<HashSet<String>> {
        if view.is_remote(directory, false)? {
            return self.remote.names(view.outside.stores(), directory);
        }
        Ok(self.children(&view.resolve(directory)?)?.into_keys().collect())
    }

    pub fn add(&mut self, view: &View, staged: &Location, to: &Location) -> Result<()> {
        if view.is_remote(to, false)? {
            return self.remote.add(view.outside.stores(), staged, to);
        }
        let staged = Path::new(staged.path());
        let stays = !staged.ancestors().any(|folder| self.renamed.contains(folder));
        let identity = Identity::of(staged)?.filter(|_| stays).ok_or_else(|| {
            error!(Conflict, "the directory of {to} was moved or removed meanwhile")
        })?;
        self.move_to(view, staged, identity, to)
    }

    pub fn rename(&mut self, view: &View, from: &Location, to: &Location) -> Result<()> {
        if view.is_remote(from, true)? && view.is_remote(to, true)? {
            return self.remote.rename(view.outside.stores(), from, to);
        }
        let real = view.outside.resolve_entry(from)?;
        view.check_settled(&real)?;
        let identity = self.identity(&real)?.ok_or_else(|| not_found(from))?;
        let target = view.outside.resolve_entry(to)?;
        if target != real && target.starts_with(&real) {
            bail!(Invalid, "cannot move {from} into itself");
        }
        if device(&real)? != device(&target)? {
            bail!(Unsupported, "cannot rename {from} to {to}, which is on another disk");
        }
        if self.added.range(real.clone()..).next().is_some_and(|(path, _)| path.starts_with(&real))
        {
            bail!(Unsupported, "cannot rename {from} in the statement that writes it");
        }
        self.check_can_change(&real)?;
        self.move_to(view, &real, identity, to)?;
        self.renamed.insert(real.clone());
        self.gone.insert(real);
        Ok(())
    }

    pub fn clear(&mut self, view: &View, directory: &Location) -> Result<()> {
        if view.is_remote(directory, true)? {
            return self.remote.clear(view.outside.stores(), directory);
        }
        let real = view.resolve(directory)?;
        view.outside.guard_tree(&real, directory)?;
        for (name, path) in self.children(&real)? {
            if !is_hidden(&name) {
                self.remove(&path)?;
            }
        }
        Ok(())
    }

    pub fn delete(&mut self, view: &View, location: &Location) -> Result<bool> {
        if view.is_remote(location, true)? {
            return self.remote.delete(view.outside.stores(), location);
        }
        let real = view.outside.resolve_entry(location)?;
        view.check_settled(&real)?;
        self.remove(&real)
    }

    /// Links are removed, never followed.
    fn remove(&mut self, path: &Path) -> Result<bool> {
        let Some(identity) = self.identity(path)? else { return Ok(false) };
        self.check_can_change(path)?;
        if let Identity::File { .. } = identity {
            self.steps.push(Step::RemoveFile(path.to_owned(), identity));
        } else {
            for child in self.children(path)?.into_values() {
                self.remove(&child)?;
            }
            self.steps.push(Step::RemoveDirectory(path.to_owned()));
        }
        self.added.remove(path);
        self.gone.insert(path.to_owned());
        Ok(true)
    }

    fn move_to(
        &mut self,
        view: &View,
        from: &Path,
        identity: Identity,
        to: &Location,
    ) -> Result<()> {
        let real = view.outside.resolve_entry(to)?;
        if self.identity(&real)?.is_some() {
            return Err(already_exists(to));
        }
        self.check_can_change(&real)?;
        self.added.insert(real.clone(), identity);
        self.steps.push(Step::Move { from: from.to_owned(), to: real, identity });
        Ok(())
    }

    /// What will be at a path after the steps so far.
    fn identity(&self, path: &Path) -> Result<Option<Identity>> {
        if let Some(identity) = self.added.get(path) {
            return Ok(Some(*identity));
        }
        self.check_not_moved(path)?;
        if path.ancestors().any(|ancestor| self.gone.contains(ancestor)) {
            return Ok(None);
        }
        Identity::of(path)
    }

    /// What a directory will hold after the steps so far, but for writers' staged files.
    fn children(&self, directory: &Path) -> Result<BTreeMap<String, PathBuf>> {
        self.check_not_moved(directory)?;
        let mut children = BTreeMap::new();
        for (name, path) in disk::entries(directory)? {
            if !name.starts_with(STAGING_PREFIX) && self.identity(&path)?.is_some() {
                children.insert(name, path);
            }
        }
        let beneath = self.added.range(directory.to_owned()..).map(|(path, _)| path);
        for path in beneath.take_while(|path| path.starts_with(directory)) {
            if let Some(name) = path.file_name().filter(|_| path.parent() == Some(directory)) {
                children.insert(name.to_string_lossy().into_owned(), path.clone());
            }
        }
        Ok(children)
    }

    fn check_not_moved(&self, path: &Path) -> Result<()> {
        let is_moved = |path| matches!(self.added.get(path), Some(Identity::Directory { .. }));
        if path.ancestors().any(is_moved) {
            bail!(Unsupported, "cannot change {} in the statement that moves it", path.display());
        }
        Ok(())
    }

    /// Checks that an entry of this path can be made and removed, by making one beside it.
    fn check_can_change(&mut self, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        if name.len() > MAX_NAME_BYTES || path.as_os_str().len() > MAX_PATH_BYTES {
            bail!(Limit, "{} is too long for a local file", path.display());
        }
        if path.to_str().is_none() {
            bail!(Invalid, "the name {path:?} is not UTF-8");
        }
        let folder = nearest_existing(path.parent().unwrap_or(path))?;
        let folder = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(folder);
        if !self.writable.contains(folder) {
            let probe = folder.join(format!("{STAGING_PREFIX}{}", uuid::Uuid::new_v4().simple()));
            File::create_new(&probe).and_then(|_| fs::remove_file(&probe)).at(folder)?;
            self.writable.insert(folder.to_owned());
        }
        Ok(())
    }
}
