//! Changing files and the catalog in one commit.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use skep_metastore::{Entry, Spans, StoredFile, now, split_path};
use skep_model::{Error, Result, bail, error};

use crate::disk::joined;
use crate::location::copy_name;
use crate::outside::{Plan, View};
use crate::snapshot::{DIRECTORY_MODE, FILE_MODE, PRIVATE_MODE};
use crate::trash::TRASH;
use crate::writer::Draft;
use crate::{FileStatus, FileSystem, Location, ReadLease, Snapshot, StagedFile, is_hidden};

/// The warehouse's one write transaction. It derefs to the metastore's, for changes to the catalog.
/// Dropped, it changes nothing; after any error, drop it.
///
/// Other writers wait while it lives, so write the files first and begin afterwards.
pub struct Transaction {
    catalog: skep_metastore::Transaction,
    view: Snapshot,
    user: String,
    pub(crate) staged: Vec<StagedFile>,
    /// The segments whose replication changes.
    pub(crate) to_copy: Vec<String>,
    outside: Plan,
}

impl Deref for Transaction {
    type Target = skep_metastore::Transaction;

    fn deref(&self) -> &Self::Target {
        &self.catalog
    }
}

impl FileSystem {
    /// Waits for the writer before it, in any process. `user` owns what the transaction creates.
    pub async fn begin(&self, user: &str) -> Result<Transaction> {
        let catalog = self.metastore().begin().await?;
        // Nothing is dropped while the write lock is held, so this lease is in time.
        let lease = self.0.leases.read(catalog.generation() - 1)?;
        let view = Snapshot { fs: self.clone(), catalog: (*catalog).clone(), lease };
        let (user, staged, outside) = (user.to_owned(), Vec::new(), Plan::default());
        Ok(Transaction { catalog, view, user, staged, to_copy: Vec::new(), outside })
    }
}

impl Transaction {
    /// The catalog and namespace with this transaction's changes. Outside locations change only
    /// at the commit.
    pub fn view(&self) -> &Snapshot {
        &self.view
    }

    /// Makes a directory and those above it, unless they exist.
    pub async fn mkdir(&mut self, directory: &Location) -> Result<()> {
        self.mkdirs(std::slice::from_ref(directory)).await
    }

    /// [`Self::mkdir`] for many directories at once.
    pub async fn mkdirs(&mut self, directories: &[Location]) -> Result<()> {
        self.make_directories(directories, None).await
    }

    /// [`Self::mkdir`], with the mode that the directory gets if it is new.
    pub async fn mkdir_with(&mut self, directory: &Location, mode: u16) -> Result<()> {
        self.make_directories(std::slice::from_ref(directory), Some(mode)).await
    }

    async fn make_directories(
        &mut self,
        directories: &[Location],
        mode: Option<u16>,
    ) -> Result<()> {
        directories.iter().try_for_each(Location::check)?;
        let (outside, inside): (Vec<_>, Vec<_>) = directories.iter().partition(|d| d.is_outside());
        if !outside.is_empty() {
            let outside: Vec<_> = outside.into_iter().cloned().collect();
            self.plan(move |plan, view| outside.iter().try_for_each(|d| plan.mkdir(view, d)))
                .await?;
        }
        let paths: Vec<_> = inside.into_iter().map(Location::path).collect();
        let describe = |path: &str| {
            Location::in_namespace(path).check_live()?;
            let mode = mode.filter(|_| paths.contains(&path));
            // A home and its trash are their user's alone, whoever makes them.
            Ok(match path.split('/').skip(1).collect::<Vec<_>>()[..] {
                ["user", user] | ["user", user, TRASH] => (user.into(), PRIVATE_MODE),
                ["user", user, TRASH, ..] => (user.into(), mode.unwrap_or(PRIVATE_MODE)),
                _ => (self.user.clone(), mode.unwrap_or(DIRECTORY_MODE)),
            })
        };
        self.create_directories(&paths, describe).await.map(drop)
    }

    /// Puts files in a directory, which is made if need be, and tells where each went. A name
    /// that is taken gets Hive's `_copy_N`, so this never conflicts with another writer.
    pub async fn add_files(
        &mut self,
        directory: &Location,
        files: Vec<StagedFile>,
    ) -> Result<Vec<Location>> {
        let mut names = self.free_names(directory).await?;
        let targets: Vec<_> = files.iter().map(|file| names.take(directory, &file.name)).collect();
        self.place(directory, files, &targets).await?;
        Ok(targets)
    }

    /// Puts a file at exactly this place, where there must be nothing. Makes its directory.
    pub async fn add_file_at(&mut self, target: &Location, file: StagedFile) -> Result<()> {
        let directory = self.make_room(target).await?;
        self.place(&directory, vec![file], std::slice::from_ref(target)).await
    }

    /// Empties a directory for an overwrite, or makes it. Like Hive, it leaves the
    /// [hidden](is_hidden) names that lie directly in it.
    ///
    /// Give the lease of the statement's snapshot as `since` to fail with a `Conflict` if another
    /// statement has changed the directory since, rather than lose its write.
    pub async fn clear(&mut self, directory: &Location, since: Option<&ReadLease>) -> Result<()> {
        refuse_root(directory)?;
        if let Some(lease) = since {
            self.check_unchanged(directory, lease).await?;
        }
        self.mkdir(directory).await?;
        if directory.is_outside() {
            let directory = directory.clone();
            return self.plan(move |plan, view| plan.clear(view, &directory)).await;
        }
        for child in self.children(directory.path()).await? {
            if !is_hidden(split_path(&child.path).1) {
                self.delete(&Location::in_namespace(&child.path)).await?;
            }
        }
        Ok(())
    }

    /// Fails with a `Conflict` if another commit has changed anything from `location` down since
    /// the snapshot that the lease came from.
    pub async fn check_unchanged(&self, location: &Location, since: &ReadLease) -> Result<()> {
        let changed = if location.is_outside() {
            let key = self.view.fs.0.outside.key(location)?;
            self.outside_changed_since(&key, since.generation).await?
        } else {
            self.tree_changed_since(location.path(), since.generation).await?
        };
        if changed {
            return Err(error!(Conflict, "{location} was changed by another statement meanwhile")
                .with_hint("nothing was written: run the statement again"));
        }
        Ok(())
    }

    /// Removes a file, or a directory with all that it holds. Tells whether it was there.
    pub async fn delete(&mut self, location: &Location) -> Result<bool> {
        refuse_root(location)?;
        if location.is_outside() {
            let location = location.clone();
            return self.plan(move |plan, view| plan.delete(view, &location)).await;
        }
        for unused in self.check_has_no_snapshots(location).await? {
            self.remove_tree(&unused).await?;
        }
        self.remove_tree(location.path()).await
    }

    /// Gives a file or directory the free name `to`, and makes the directory for it.
    pub async fn rename(&mut self, from: &Location, to: &Location) -> Result<()> {
        if !from.is_beside(to) {
            bail!(Unsupported, "cannot rename {from} to {to}, which is on another file system");
        }
        if from != to && from.contains(to) {
            bail!(Invalid, "cannot move {from} into itself");
        }
        if !from.is_outside() && self.entry(from.path()).await?.is_none() {
            return Err(not_found(from));
        }
        self.make_room(to).await?;
        if from.is_outside() {
            let (from, to) = (from.clone(), to.clone());
            return self.plan(move |plan, view| plan.rename(view, &from, &to)).await;
        }
        self.check_has_no_snapshots(from).await?;
        self.move_tree(from.path(), to.path()).await
    }

    /// Moves files into a directory as LOAD DATA does, naming them as [`Self::add_files`] would.
    /// Between file systems that means a copy, during which other writers wait.
    pub async fn move_into(&mut self, files: &[FileStatus], directory: &Location) -> Result<()> {
        let mut names = self.free_names(directory).await?;
        for file in files {
            let target = names.take(directory, file.location.name());
            if self.view.fs.0.outside.can_rename(&file.location, directory)? {
                self.rename(&file.location, &target).await?;
                continue;
            }
            let current = self.view.status(&file.location).await?;
            let current = current.ok_or_else(|| not_found(&file.location))?;
            let copy = self.view.fs.stage_copy(&current, directory).await?;
            self.place(directory, vec![copy], &[target]).await?;
            self.delete(&file.location).await?;
        }
        Ok(())
    }

    /// Once this returns, the changes survive a crash or a power cut. If the future is dropped,
    /// the commit still runs to its end.
    pub async fn commit(self) -> Result<()> {
        joined(tokio::spawn(self.commit_to_the_end())).await
    }

    async fn commit_to_the_end(self) -> Result<()> {
        let Self { catalog, view, mut staged, to_copy, outside, .. } = self;
        for file in &mut staged {
            file.synced().await?;
        }
        // From here on an error does not prove that nothing was committed.
        staged.iter_mut().for_each(|file| file.draft.keep = true);
        let result = view.fs.0.outside.commit(catalog, outside).await;
        if result.is_err() {
            staged.iter().for_each(|file| file.draft.lease.abandon());
        }
        to_copy.iter().for_each(|segment| view.fs.0.volumes.request_repair(segment));
        result
    }

    /// Makes the directory for a new entry, and checks that its name is free.
    async fn make_room(&mut self, target: &Location) -> Result<Location> {
        target.check()?;
        target.check_live()?;
        let directory = target.parent().ok_or_else(|| already_exists(target))?;
        self.mkdir(&directory).await?;
        // The plan checks names outside.
        if !target.is_outside() && self.entry(target.path()).await?.is_some() {
            return Err(already_exists(target));
        }
        Ok(directory)
    }

    /// Makes a directory and finds out which names it has.
    async fn free_names(&mut self, directory: &Location) -> Result<FreeNames> {
        self.mkdir(directory).await?;
        let taken = if directory.is_outside() {
            let directory = directory.clone();
            self.plan(move |plan, view| plan.names(view, &directory)).await?
        } else {
            self.child_names(directory.path()).await?
        };
        Ok(FreeNames { taken, copies: HashMap::new() })
    }

    async fn place(
        &mut self,
        directory: &Location,
        files: Vec<StagedFile>,
        targets: &[Location],
    ) -> Result<()> {
        targets.iter().try_for_each(|target| target.check().and(target.check_live()))?;
        let first = self.staged.len();
        for file in files {
            let fits = match &file.draft.outside {
                None => !directory.is_outside(),
                Some(staged) => self.view.fs.0.outside.can_rename(staged, directory)?,
            };
            self.staged.push(if fits { file } else { file.restage(directory).await? });
        }
        let placed = self.staged[first..].iter().map(|file| &file.draft).zip(targets);
        if directory.is_outside() {
            let moves: Vec<_> = placed
                .filter_map(|(draft, to)| Some((draft.outside.clone()?, to.clone())))
                .collect();
            return self
                .plan(move |plan, view| {
                    moves.iter().try_for_each(|(from, to)| plan.add(view, from, to))
                })
                .await;
        }
        let parent = self.entry(directory.path()).await?.ok_or_else(|| not_found(directory))?;
        let time = now();
        let entry = |(draft, target): (&Draft, &Location)| Entry {
            path: target.path().into(),
            owner: self.user.clone(),
            group: parent.group.clone(),
            mode: FILE_MODE,
            modified: time,
            accessed: time,
            file: Some(StoredFile {
                spans: Spans::from(draft.file.clone()).to_string(),
                size: draft.file.size,
                block_size: draft.file.block_size,
                replication: draft.replication,
            }),
        };
        let entries: Vec<_> = placed.clone().map(entry).collect();
        let segments = placed.map(|(draft, _)| (&draft.file, draft.replication));
        let segments: Vec<_> = segments.filter(|(segment, _)| segment.size > 0).collect();
        self.add_segments(&segments).await?;
        self.create_files(directory.path(), &entries).await
    }

    /// Adds to the steps that the commit will take outside the warehouse.
    async fn plan<T: Send + 'static>(
        &mut self,
        step: impl FnOnce(&mut Plan, &View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut plan = std::mem::take(&mut self.outside);
        let planned = self.view.fs.0.outside.read(move |view| Ok((step(&mut plan, view), plan)));
        let result;
        (result, self.outside) = planned.await?;
        result
    }
}

struct FreeNames {
    taken: HashSet<String>,
    /// The next copy number to try for each wanted name.
    copies: HashMap<String, u64>,
}

impl FreeNames {
    fn take(&mut self, directory: &Location, wanted: &str) -> Location {
        let copy = self.copies.entry(wanted.to_owned()).or_default();
        loop {
            let name = copy_name(wanted, *copy);
            *copy += 1;
            if self.taken.insert(name.clone()) {
                return directory.join(&name);
            }
        }
    }
}

fn refuse_root(location: &Location) -> Result<()> {
    match location.parent() {
        Some(_) => Ok(()),
        None => bail!(Invalid, "the root directory {location} cannot be deleted or overwritten"),
    }
}

pub(crate) fn not_found(location: &Location) -> Error {
    error!(NotFound, "{location} does not exist")
}

pub(crate) fn already_exists(location: &Location) -> Error {
    error!(AlreadyExists, "{location} already exists")
}
