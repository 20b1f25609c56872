//! `hadoop distcp`: copying trees between any two locations, with Hadoop's rules for where the
//! files go. Each file appears whole or not at all, so a copy that failed is simply run again.

mod options;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use skep_model::{Error, Result, bail};
use tokio::time::{Instant, sleep_until};

use self::options::Options;
use super::items::{Files, missing};
use super::{Backend, Change, Existing, WriteOptions};
use crate::{Attributes, ByteStream, FileStatus, Location};

/// What a run of [`distcp`] did.
#[derive(Clone, Debug, Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
    pub skipped: u64,
    pub deleted: u64,
    /// Those that `-i` passed over.
    pub failures: Vec<Error>,
}

impl fmt::Display for Copied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { files, bytes, skipped, deleted, .. }, failed) = (self, self.failures.len());
        write!(f, "Copied {files} files ({bytes} bytes), skipped {skipped}, ")?;
        write!(f, "deleted {deleted}, failed {failed}")
    }
}

/// Runs the arguments of `hadoop distcp`. `local` serves `file:` locations. To copy as a user of
/// this process's warehouse, give that user's [`Direct`](super::Direct) for both.
pub async fn distcp(
    warehouse: &dyn Backend,
    local: &dyn Backend,
    args: &[String],
) -> Result<Copied> {
    let files = Files { warehouse, local, directory: Path::new("/") };
    let options = Options::parse(args)?;
    let target = warehouse.locate(options.target).await?;
    if target.is_remote() && "ugpt".chars().any(|letter| options.preserves(letter)) {
        bail!(Unsupported, "-p cannot set owners, modes or times in {target}");
    }
    Job { files, options, target }.run().await
}

struct Job<'a> {
    files: Files<'a>,
    options: Options<'a>,
    target: Location,
}

/// What is to be at each place, with every directory before what it holds.
type Wanted = BTreeMap<Location, FileStatus>;

impl Job<'_> {
    async fn run(&self) -> Result<Copied> {
        let (to, root) = (self.files.at(&self.target), &self.target);
        let old_root = to.status(root).await?;
        let wanted = self.list_sources(old_root.as_ref()).await?;
        let mut old = HashMap::from_iter(old_root.map(|status| (root.clone(), status)));
        for directory in BTreeSet::from_iter(wanted.keys().chain([root])) {
            if old.get(directory).is_some_and(FileStatus::is_directory) {
                let children = to.list(directory).await?.into_iter();
                old.extend(children.map(|child| (child.location.clone(), child)));
            }
        }
        for (place, source) in &wanted {
            if old.get(place).is_some_and(|old| old.is_directory() != source.is_directory()) {
                bail!(
                    AlreadyExists,
                    "cannot replace {place} with {}: only one is a directory",
                    source.location
                );
            }
        }
        for (place, source) in &wanted {
            if source.is_directory() && !old.contains_key(place) {
                to.change(place, Change::Mkdir { mode: self.options.properties.directory_mode })
                    .await?;
            }
        }

        let mut copied = self.copy_files(&wanted, &old).await?;
        // After a failure, the target may hold the only copy of a file that was renamed.
        if self.options.delete && copied.failures.is_empty() {
            old.retain(|place, _| place != root && !wanted.contains_key(place));
            for place in old.keys() {
                match place.is_outside() || self.options.properties.skips_trash {
                    true => to.delete(place, true).await?,
                    false => _ = to.change(place, Change::Discard).await?,
                }
                copied.deleted += 1;
            }
        }
        for (place, source) in wanted.iter().rev() {
            if source.is_directory() {
                self.preserve(source, place).await?;
            }
        }
        Ok(copied)
    }

    async fn list_sources(&self, old_root: Option<&FileStatus>) -> Result<Wanted> {
        let mut sources = Vec::new();
        for pattern in &self.options.sources {
            let found = self.files.glob(pattern).await?;
            if found.is_empty() {
                return Err(missing(pattern));
            }
            sources.extend(found.into_iter().filter_map(|item| item.status));
        }
        if sources.len() > 1 && old_root.is_some_and(|root| !root.is_directory()) {
            bail!(Invalid, "several sources cannot be copied to the file {}", self.target);
        }
        let goes_inside = sources.len() > 1 || old_root.is_some_and(FileStatus::is_directory);
        let merges = self.options.update || self.options.overwrite;
        let mut pending = Vec::new();
        for source in sources {
            let place = match goes_inside && !(merges && source.is_directory()) {
                true => self.target.join(source.location.name()),
                false => self.target.clone(),
            };
            let from = &source.location;
            if from.contains(&place) || self.options.delete && self.target.contains(from) {
                bail!(Invalid, "cannot copy {from} to {place}, as one holds the other");
            }
            pending.push((place, source));
        }
        let mut wanted = Wanted::new();
        while let Some((place, source)) = pending.pop() {
            if source.is_directory() {
                let children = self.files.at(&source.location).list(&source.location).await?;
                pending.extend(children.into_iter().map(|it| (place.join(it.location.name()), it)));
            }
            if let Some(other) = wanted.get(&place)
                && other.location != source.location
                && !(other.is_directory() && source.is_directory())
            {
                bail!(Invalid, "both {} and {} would be {place}", other.location, source.location);
            }
            wanted.insert(place, source);
        }
        Ok(wanted)
    }

    async fn copy_files(
        &self,
        wanted: &Wanted,
        old: &HashMap<Location, FileStatus>,
    ) -> Result<Copied> {
        let files = wanted.iter().filter(|(_, source)| !source.is_directory());
        // Made one at a time, as there may be millions.
        let files = Vec::from_iter(files);
        let copy = |n: usize| self.copy(files[n].1, files[n].0, old.get(files[n].0));
        let copies = stream::iter(0..files.len()).map(copy);
        let mut copies = copies.buffer_unordered(self.options.parallelism);
        let mut copied = Copied::default();
        while let Some(result) = copies.next().await {
            match result {
                Ok(Some(bytes)) => {
                    (copied.files, copied.bytes) = (copied.files + 1, copied.bytes + bytes)
                }
                Ok(None) => copied.skipped += 1,
                Err(error) if self.options.ignores_failures => copied.failures.push(error),
                Err(error) => return Err(error),
            }
        }
        Ok(copied)
    }

    /// Tells the size of the file, unless it was skipped.
    async fn copy(
        &self,
        source: &FileStatus,
        place: &Location,
        old: Option<&FileStatus>,
    ) -> Result<Option<u64>> {
        let Options { update, overwrite, properties, .. } = &self.options;
        let is_skipped = match old {
            Some(old) if *update => self.is_same(source, old).await?,
            Some(_) => !overwrite && *place != self.target,
            None => false,
        };
        if !is_skipped {
            let keeps = |letter| self.options.preserves(letter) && source.block_size > 0;
            let options = WriteOptions {
                existing: if old.is_some() { Existing::Replace } else { Existing::Refuse },
                block_size: keeps('b').then_some(source.block_size).or(properties.write.block_size),
                replication: keeps('r')
                    .then_some(source.replication)
                    .or(properties.write.replication),
                ..properties.write
            };
            let bytes = paced(self.read(source).await?, self.options.bandwidth);
            self.files.at(place).write_with(place, options, bytes).await?;
        }
        if !is_skipped || *update {
            self.preserve(source, place).await?;
        }
        Ok((!is_skipped).then_some(source.size))
    }

    async fn read(&self, file: &FileStatus) -> Result<ByteStream> {
        self.files.at(&file.location).read(&file.location).await
    }

    /// No two kinds of store have checksums in common, so the bytes themselves are compared.
    async fn is_same(&self, source: &FileStatus, old: &FileStatus) -> Result<bool> {
        if source.size != old.size || self.options.skips_contents {
            return Ok(source.size == old.size && source.modified <= old.modified);
        }
        let (mut ours, mut theirs) = futures::try_join!(self.read(source), self.read(old))?;
        let mut unmatched = Bytes::new();
        while let Some(mut piece) = ours.try_next().await? {
            while !piece.is_empty() {
                if unmatched.is_empty() {
                    let Some(more) = theirs.try_next().await? else { return Ok(false) };
                    unmatched = more;
                }
                let len = piece.len().min(unmatched.len());
                if piece.split_to(len) != unmatched.split_to(len) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn preserve(&self, source: &FileStatus, place: &Location) -> Result<()> {
        let keeps = |letter| self.options.preserves(letter);
        let name = |letter, name: &String| {
            (keeps(letter) && !name.is_empty() && !place.is_outside()).then(|| name.clone())
        };
        let attributes = Attributes {
            owner: name('u', &source.owner),
            group: name('g', &source.group),
            mode: keeps('p').then_some(source.mode),
            modified: keeps('t').then_some(source.modified),
            ..Attributes::default()
        };
        if attributes != Attributes::default() {
            self.files.at(place).change(place, Change::Set(attributes)).await?;
        }
        Ok(())
    }
}

/// The same bytes, at no more than so many a second.
fn paced(bytes: ByteStream, rate: Option<f64>) -> ByteStream {
    let Some(rate) = rate else { return bytes };
    let mut due = Instant::now();
    let pace = move |piece: Bytes| {
        due += Duration::from_secs_f64(piece.len() as f64 / rate);
        let pause = sleep_until(due);
        async move {
            pause.await;
            Ok(piece)
        }
    };
    bytes.and_then(pace).boxed()
}

#[cfg(test)]
mod tests {
    use skep_model::{ADMIN, ErrorKind};

    use super::*;
    use crate::dfs::Direct;
    use crate::stores::once;
    use crate::tests::Warehouse;

    #[tokio::test]
    async fn a_task_copies_with_its_users_rights() {
        let warehouse = Warehouse::new().await;
        let admin = Direct::new(warehouse.fs.clone(), ADMIN);
        for (path, mode) in [("/open/a", 0o644), ("/closed/a", 0o600)] {
            let options = WriteOptions { mode: Some(mode), ..WriteOptions::default() };
            admin.write_with(&Location::in_namespace(path), options, once("1")).await.unwrap();
        }
        let copy = async |from: &str, to: &str| {
            let (ann, args) = (Direct::new(warehouse.fs.clone(), "ann"), [from.into(), to.into()]);
            let task = tokio::spawn(async move { distcp(&ann, &ann, &args).await });
            task.await.unwrap().map(|copied| copied.files).map_err(|error| error.kind)
        };
        assert_eq!(copy("/open", "mine").await, Ok(1));
        let local = warehouse.outside("copy").to_string();
        let remote = "webhdfs://127.0.0.1:0/a";
        for (from, to) in [("/closed", "x"), ("mine", "/x"), ("mine", &local), (remote, "x")] {
            assert_eq!(copy(from, to).await, Err(ErrorKind::Permission), "{from} {to}");
        }
    }
}
