//! Turning a transaction's changes in remote locations into a journal's steps.
//!
//! The plan keeps a model of the names that it has looked at, as the steps so far leave them.

use std::collections::{BTreeMap, HashMap, HashSet};

use skep_model::{Result, bail};

use super::{RemoteStep, RemoteVersion};
use crate::outside::STAGING_PREFIX;
use crate::stores::{Object, Stores, once, wait};
use crate::transaction::{already_exists, not_found};
use crate::{Location, is_hidden};

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Nothing,
    Directory,
    File(RemoteVersion),
    /// A file that the step of this number brings.
    Arriving(usize),
    /// A file that the step of this number removes.
    Removed(usize),
    MovedAway,
}

impl Node {
    fn of(location: &Location, object: Option<&Object>) -> Self {
        match object {
            None => Self::Nothing,
            Some(object) if object.is_directory => Self::Directory,
            Some(object) => Self::File(RemoteVersion::of(location, object)),
        }
    }

    fn exists(self) -> bool {
        matches!(self, Self::Directory | Self::File(_) | Self::Arriving(_))
    }
}

#[derive(Default)]
pub(crate) struct RemotePlan {
    /// `None` for one that a later step has made needless.
    steps: Vec<Option<RemoteStep>>,
    /// By directory and name.
    nodes: HashMap<Location, BTreeMap<String, Node>>,
    /// The directories all of whose names are in `nodes`.
    listed: HashSet<Location>,
    writable: HashSet<Location>,
}

impl RemotePlan {
    pub fn steps(&self) -> Vec<RemoteStep> {
        let mut steps: Vec<_> = self.steps.iter().flatten().cloned().collect();
        // In a bucket, a directory that gets anything needs no marker.
        let filled = steps.iter().filter_map(|step| match step {
            RemoteStep::Move { to, .. } | RemoteStep::MakeDirectory(to) => to.parent(),
            _ => None,
        });
        let filled: HashSet<_> = filled.filter(Location::is_in_bucket).collect();
        steps.retain(|step| !matches!(step, RemoteStep::MakeDirectory(it) if filled.contains(it)));
        steps
    }

    pub fn mkdir(&mut self, stores: &Stores, directory: &Location) -> Result<()> {
        match self.node(stores, directory)? {
            Node::Directory => return Ok(()),
            Node::File(_) | Node::Arriving(_) => {
                bail!(AlreadyExists, "{directory} is a file, not a directory")
            }
            _ => {}
        }
        // Keys that give access to one prefix of a bucket cannot look above it.
        let parent = parent(directory);
        if !directory.is_in_bucket() {
            self.mkdir(stores, &parent)?;
        }
        if !self.writable.contains(&parent) {
            self.probe(stores, if directory.is_in_bucket() { directory } else { &parent })?;
        }
        self.writable.insert(directory.clone());
        self.listed.insert(directory.clone());
        self.step(RemoteStep::MakeDirectory(directory.clone()), directory, Node::Directory);
        Ok(())
    }

    pub fn names(&mut self, stores: &Stores, directory: &Location) -> Result<HashSet<String>> {
        Ok(self.children(stores, directory)?.into_iter().collect())
    }

    pub fn add(&mut self, stores: &Stores, staged: &Location, to: &Location) -> Result<()> {
        if wait(stores.status(staged))?.is_none() {
            bail!(Conflict, "the directory of {to} was moved or removed meanwhile");
        }
        self.writable.insert(parent(staged));
        self.move_to(stores, staged, None, to)
    }

    /// A bucket has no directories to rename, so a directory moves file by file.
    pub fn rename(&mut self, stores: &Stores, from: &Location, to: &Location) -> Result<()> {
        let node = self.node(stores, from)?;
        if node.exists() {
            self.probe(stores, &parent(from))?;
        }
        match node {
            Node::File(version) => {
                self.move_to(stores, from, Some(version), to)?;
                self.set(from, Node::MovedAway);
            }
            Node::Directory if self.node(stores, to)?.exists() => return Err(already_exists(to)),
            Node::Directory => {
                self.mkdir(stores, to)?;
                for name in self.children(stores, from)? {
                    self.rename(stores, &from.join(&name), &to.join(&name))?;
                }
                self.step(RemoteStep::RemoveDirectory(from.clone()), from, Node::Nothing);
            }
            Node::Arriving(_) => {
                bail!(Unsupported, "cannot rename {from} in the statement that writes it")
            }
            _ => return Err(not_found(from)),
        }
        Ok(())
    }

    pub fn clear(&mut self, stores: &Stores, directory: &Location) -> Result<()> {
        for name in self.children(stores, directory)?.iter().filter(|name| !is_hidden(name)) {
            self.delete(stores, &directory.join(name))?;
        }
        Ok(())
    }

    pub fn delete(&mut self, stores: &Stores, location: &Location) -> Result<bool> {
        let node = self.node(stores, location)?;
        match node {
            Node::File(version) => {
                self.probe(stores, &parent(location))?;
                let removed = Node::Removed(self.steps.len());
                self.step(
                    RemoteStep::RemoveFile(location.clone(), Some(version)),
                    location,
                    removed,
                );
            }
            Node::Arriving(_) => {
                bail!(Unsupported, "cannot remove {location} in the statement that writes it")
            }
            Node::Directory => {
                let above = parent(location);
                self.probe(stores, if location.is_in_bucket() { location } else { &above })?;
                for name in self.children(stores, location)? {
                    self.delete(stores, &location.join(&name))?;
                }
                self.step(RemoteStep::RemoveDirectory(location.clone()), location, Node::Nothing);
            }
            _ => {}
        }
        Ok(node.exists())
    }

    fn move_to(
        &mut self,
        stores: &Stores,
        from: &Location,
        version: Option<RemoteVersion>,
        to: &Location,
    ) -> Result<()> {
        match self.node(stores, to)? {
            Node::Nothing => {}
            // Taken again, the removal could not tell the new file from an old one of equal bytes.
            Node::Removed(step) => self.steps[step] = None,
            Node::MovedAway => {
                bail!(Unsupported, "cannot write {to} in the statement that moves it")
            }
            _ => return Err(already_exists(to)),
        }
        self.probe(stores, &parent(to))?;
        let step = RemoteStep::Move { from: from.clone(), to: to.clone(), version };
        self.step(step, to, Node::Arriving(self.steps.len()));
        Ok(())
    }

    fn step(&mut self, step: RemoteStep, location: &Location, becomes: Node) {
        self.steps.push(Some(step));
        self.set(location, becomes);
    }

    fn set(&mut self, location: &Location, node: Node) {
        self.nodes.entry(parent(location)).or_default().insert(location.name().into(), node);
    }

    fn node(&mut self, stores: &Stores, location: &Location) -> Result<Node> {
        let Some(directory) = location.parent() else { return Ok(Node::Directory) };
        if let Some(node) = self.nodes.get(&directory).and_then(|it| it.get(location.name())) {
            return Ok(*node);
        }
        if self.listed.contains(&directory) {
            return Ok(Node::Nothing);
        }
        let node = Node::of(location, wait(stores.status(location))?.as_ref());
        self.set(location, node);
        Ok(node)
    }

    /// The names that a directory will have, but for writers' staged files.
    fn children(&mut self, stores: &Stores, directory: &Location) -> Result<Vec<String>> {
        let nodes = self.nodes.entry(directory.clone()).or_default();
        if self.listed.insert(directory.clone()) {
            for object in wait(stores.list(directory))? {
                let node = Node::of(&directory.join(&object.name), Some(&object));
                nodes.entry(object.name).or_insert(node);
            }
        }
        let present = nodes.iter().filter(|(_, node)| node.exists()).map(|(name, _)| name.clone());
        Ok(present.filter(|name| !name.starts_with(STAGING_PREFIX)).collect())
    }

    /// Checks that a directory can be changed, by making and removing a file in it. The steps run
    /// after the commit, when it is too late to fail.
    fn probe(&mut self, stores: &Stores, directory: &Location) -> Result<()> {
        if self.writable.insert(directory.clone()) {
            let probe =
                directory.join(&format!("{STAGING_PREFIX}{}", uuid::Uuid::new_v4().simple()));
            let probed =
                wait(stores.write(&probe, once(""))).and_then(|()| wait(stores.remove(&probe)));
            probed.map_err(|e| {
                let cause = e.message.trim_start_matches(&format!("{probe}: "));
                skep_model::Error { message: format!("cannot change {directory}: {cause}"), ..e }
            })?;
        }
        Ok(())
    }
}

fn parent(location: &Location) -> Location {
    location.parent().unwrap_or(location.root())
}
