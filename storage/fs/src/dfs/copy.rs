//! The commands with sources and a destination.

use std::collections::HashSet;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc, stream};
use skep_model::{Error, Result, bail, error};

use super::{Change, Existing, Files, Item, Run, Watch, WriteOptions, missing};
use crate::{Attributes, ByteStream, Need};

/// Small files that are copied together share the disk's flushes.
const COPIES_AT_ONCE: usize = 8;
/// From this size, it is worth asking whether a file would be let in.
const LARGE_FILE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transfer {
    Copy,
    Get,
    Move,
    MoveIn,
    Put,
}

#[derive(Clone, Copy)]
struct Copier<'a> {
    files: Files<'a>,
    watch: Watch<'a>,
    options: WriteOptions,
    /// The letters of `-p`: times, ownership, permissions.
    kept: &'a str,
    transfer: Transfer,
}

/// A source, and the item that is its target or else holds that.
struct Step {
    source: Item,
    place: Item,
    is_parent: bool,
}

impl<'a> Run<'a> {
    pub(super) async fn transfer(&mut self, transfer: Transfer, paths: &[String]) -> Result<()> {
        let (sources, destination) = match paths {
            [sources @ .., last] if !sources.is_empty() => (sources, last.as_str()),
            _ => (paths, "."),
        };
        if self.flags.has("-crc") {
            bail!(Unsupported, "-crc is not supported: checksums are verified as files are read");
        }
        let (copier, destination) =
            (self.copier(transfer), self.destination(transfer, destination).await?);
        if transfer == Transfer::Put && is_input(sources) {
            let target = match destination.is_directory() {
                true => self.files.child(&destination, "-").await?,
                false => destination,
            };
            self.files.check_parent(&target).await?;
            return copier.write(&target, 0, self.take_input()?).await;
        }
        let sources = match transfer {
            Transfer::Put | Transfer::MoveIn => self.local_sources(sources).await,
            _ => self.expand(sources).await,
        };
        match (sources.len(), &destination.status) {
            (0, _) => {}
            _ if destination.is_directory() => {}
            (1, None) => self.files.check_parent(&destination).await?,
            (1, Some(_)) if self.flags.has("-f") => {}
            (1, Some(_)) => return Err(destination.fault("File exists")),
            (_, None) => return Err(missing(&destination.shown)),
            (_, Some(_)) => return Err(destination.fault("Is not a directory")),
        }
        let is_parent = destination.is_directory();
        let step = |source| Step { source, place: destination.clone(), is_parent };
        self.take_steps(copier, sources.into_iter().map(step).collect()).await;
        Ok(())
    }

    fn copier(&self, transfer: Transfer) -> Copier<'a> {
        let existing = if self.flags.has("-f") { Existing::Replace } else { Existing::Refuse };
        let kept =
            self.flags.value("-p").map_or("", |kept| if kept.is_empty() { "top" } else { kept });
        let options = WriteOptions { existing, ..self.properties.write };
        Copier { files: self.files, watch: self.watch, options, kept, transfer }
    }

    async fn take_steps(&mut self, copier: Copier<'a>, steps: Vec<Step>) {
        let mut pending = vec![steps];
        // These are finished last, deepest first, as filling a directory changes its time.
        let mut directories = Vec::new();
        while let Some(steps) = pending.pop() {
            let names: HashSet<_> = steps.iter().map(|step| step.source.location.name()).collect();
            let is_ordered = names.len() < steps.len() || copier.transfer == Transfer::Move;
            let taken: Vec<_> = steps.into_iter().map(|step| copier.take(step)).collect();
            let mut taken =
                stream::iter(taken).buffered(if is_ordered { 1 } else { COPIES_AT_ONCE });
            let first = directories.len();
            while let Some(result) = taken.next().await {
                directories.extend(self.report(result).flatten());
            }
            for (source, target) in directories[first..].iter().rev() {
                let step = |source| Step { source, place: target.clone(), is_parent: true };
                pending.push(self.children(source).await.into_iter().map(step).collect());
            }
        }
        while let Some((source, target)) = directories.pop() {
            let finished = copier.finish(&source, &target).await;
            self.report(finished);
        }
    }

    pub(super) async fn append(&mut self, paths: &[String]) -> Result<()> {
        let (sources, target) = paths.split_at(paths.len() - 1);
        let target = self.destination(Transfer::Put, &target[0]).await?;
        let options = WriteOptions { existing: Existing::Append, ..self.properties.write };
        let copier = Copier { options, ..self.copier(Transfer::Put) };
        if is_input(sources) {
            return copier.write(&target, 0, self.take_input()?).await;
        }
        let sources = self.local_sources(sources).await;
        if self.failed { Ok(()) } else { copier.join(&sources, "", &target).await }
    }

    pub(super) async fn merge(&mut self, paths: &[String]) -> Result<()> {
        let (patterns, target) = paths.split_at(paths.len() - 1);
        let target = self.files.local_item(&target[0]).await?;
        let mut sources = Vec::new();
        for item in self.expand(patterns).await {
            sources.extend(if item.is_directory() {
                self.children(&item).await
            } else {
                vec![item]
            });
        }
        let skips_empty = self.flags.has("-skip-empty-file");
        sources.retain(|item| !(item.is_directory() || skips_empty && item.size() == 0));
        let options = WriteOptions { existing: Existing::Replace, ..<_>::default() };
        let copier = Copier { options, ..self.copier(Transfer::Get) };
        if let Some(parent) = self.files.missing_parent(&target).await?.filter(|_| !self.failed) {
            self.files.local.mkdir(&parent).await?;
        }
        let after = if self.flags.has("-nl") { "\n" } else { "" };
        if self.failed { Ok(()) } else { copier.join(&sources, after, &target).await }
    }

    fn take_input(&mut self) -> Result<ByteStream> {
        self.input.take().ok_or_else(|| error!(Invalid, "there is no standard input"))
    }

    async fn destination(&mut self, transfer: Transfer, text: &str) -> Result<Item> {
        if transfer == Transfer::Get {
            return self.files.local_item(text).await;
        }
        if text == "." {
            self.files.warehouse.mkdir(&self.files.warehouse.locate(text).await?).await?;
        }
        let only: Result<[_; 1], _> = self.matches_or_new(text).await?.try_into();
        only.map(|[only]| only).map_err(|_| error!(Invalid, "`{text}': Too many matches"))
    }

    async fn local_sources(&mut self, paths: &[String]) -> Vec<Item> {
        let mut sources = Vec::new();
        for path in paths {
            let source = self.files.local_item(path).await;
            sources.extend(
                self.report(source.and_then(|item| item.existing().cloned().map(|_| item))),
            );
        }
        sources
    }
}

fn is_input(sources: &[String]) -> bool {
    sources == ["-"] || sources == ["/dev/stdin"]
}

impl Copier<'_> {
    /// Gives a source and its target if they are directories, of which the first is yet to be copied.
    async fn take(self, Step { source, place, is_parent }: Step) -> Result<Option<(Item, Item)>> {
        let name = source.location.name();
        let target = match is_parent {
            // A directory that this command made holds nothing else.
            true if place.status.is_none() => place.child(name, None),
            true => self.files.child(&place, name).await?,
            false => place,
        };
        let (from, to) = (&source.location, &target.location);
        if from.contains(to)
            && (from != to || source.is_directory() && self.transfer != Transfer::Move)
        {
            let fault = if from == to { "are identical" } else { "is a subdirectory of itself" };
            bail!(Invalid, "`{}' to `{}': {fault}", source.shown, target.shown);
        }
        if self.transfer == Transfer::Move {
            if from.root() != to.root() {
                return Err(source.fault("Does not match target filesystem"));
            }
            if target.status.is_some() {
                return Err(target.fault("File exists"));
            }
            self.files.at(to).rename(from, to).await?;
        } else if source.is_directory() {
            match target.status {
                None => self.files.at(to).mkdir(to).await?,
                Some(_) if target.is_directory() => {}
                Some(_) => return Err(target.fault("Is not a directory")),
            }
            return Ok(Some((source, target)));
        } else {
            self.write(&target, source.size(), self.files.at(from).read(from).await?).await?;
            self.finish(&source, &target).await?;
        }
        Ok(None)
    }

    async fn write(self, target: &Item, size: u64, bytes: ByteStream) -> Result<()> {
        let (to, existing) = (&target.location, self.options.existing);
        match target.status {
            Some(_) if existing == Existing::Append => {}
            Some(_) if target.is_directory() => return Err(target.fault("Is a directory")),
            Some(_) if existing == Existing::Refuse => return Err(target.fault("File exists")),
            _ if size >= LARGE_FILE => self.files.at(to).check(to, Need::Create).await?,
            _ => {}
        }
        self.files.at(to).write_with(to, self.options, (self.watch)(to.name(), size, bytes)).await
    }

    /// Writes the sources as one file, with `after` at the end of each.
    async fn join(self, sources: &[Item], after: &'static str, target: &Item) -> Result<()> {
        let (mut sender, receiver) = mpsc::channel(4);
        let feed = async move {
            for source in sources {
                let opened = match source.file() {
                    Ok(file) => self.files.at(&file.location).read(&file.location).await,
                    Err(error) => Err(error),
                };
                let end = stream::iter([Ok::<_, Error>(Bytes::from_static(after.as_bytes()))]);
                let mut pieces = stream::iter([opened]).try_flatten().chain(end).map(Ok);
                // The writer hangs up at the first failure, its own or a source's.
                if sender.send_all(&mut pieces).await.is_err() {
                    return;
                }
            }
        };
        let size = sources.iter().map(Item::size).sum();
        tokio::join!(feed, self.write(target, size, receiver.boxed())).1
    }

    /// Gives a copy what `-p` keeps, and removes a source that was to be moved.
    async fn finish(self, source: &Item, target: &Item) -> Result<()> {
        let (old, to) = (source.existing()?, &target.location);
        let keeps = |letter| self.kept.contains(letter);
        // Names mean nothing from one file system to another.
        let keeps_names = keeps('o') && !(source.location.is_outside() || to.is_outside());
        let new = Attributes {
            owner: keeps_names.then(|| old.owner.clone()),
            group: keeps_names.then(|| old.group.clone()),
            mode: keeps('p').then_some(old.mode),
            modified: keeps('t').then_some(old.modified),
            accessed: keeps('t').then_some(old.accessed),
            replication: None,
        };
        if new != Attributes::default() {
            self.files.at(to).change(to, Change::Set(new)).await?;
        }
        if self.transfer == Transfer::MoveIn {
            self.files.local.delete(&source.location, false).await?;
        }
        Ok(())
    }
}
