//! Writing one block to as many volumes as it asks for.
//!
//! Local copies are written side by side. When the block ends, the rest are made from one of them
//! or from a spooled file: remote copies, and those in place of any that failed. As in HDFS, one
//! copy is enough for the write to succeed.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use futures::channel::oneshot;
use skep_model::{Error, Result, error};

use super::{Volume, ranked};
use crate::block::Block;
use crate::disk::{self, AtPath, blocking};
use crate::lease::WriteLease;
use crate::outside::local;
use crate::stores::THREADS;
use crate::{ByteStream, FileSystem};

const SYNC_STEP: u64 = 8 << 20;

/// Work that runs to its end on the stores' threads, so any other thread may block on it.
pub(crate) struct Pending(oneshot::Receiver<Result<()>>);

impl Pending {
    pub fn spawn(work: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        let (done, pending) = oneshot::channel();
        THREADS.spawn(async move { _ = done.send(work.await) });
        Self(pending)
    }

    pub async fn end(self) -> Result<()> {
        self.0.await.map_err(|_| error!(Internal, "a file system task failed"))?
    }
}

/// A local file that is being written. It keeps no descriptor open.
pub(crate) struct PlainFile {
    pub path: PathBuf,
    len: u64,
    /// Syncs what has been written, so that the disk works while more is encoded.
    syncing: Option<Pending>,
}

impl PlainFile {
    pub fn create(path: PathBuf) -> Result<Self> {
        File::create_new(&path).at(&path)?;
        Ok(Self { path, len: 0, syncing: None })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        let file = File::options().append(true).open(&self.path);
        file.and_then(|mut file| file.write_all(bytes)).at(&self.path)
    }

    /// Appends to a file that will be kept.
    pub fn append_syncing(&mut self, fs: &FileSystem, bytes: &[u8]) -> Result<()> {
        let step = self.len / SYNC_STEP;
        self.append(bytes)?;
        if self.len / SYNC_STEP > step {
            self.syncing = Some(self.sync_paths(fs, vec![self.path.clone()]));
        }
        Ok(())
    }

    /// Makes the file, and its name, survive a power cut.
    pub fn sync(&mut self, fs: &FileSystem) -> Pending {
        self.sync_paths(fs, self.path.ancestors().take(2).map(PathBuf::from).collect())
    }

    /// The system reports a failed write to one sync only, so an earlier failure is passed on.
    fn sync_paths(&mut self, fs: &FileSystem, paths: Vec<PathBuf>) -> Pending {
        let (earlier, fs) = (self.syncing.take(), fs.clone());
        Pending::spawn(async move {
            if let Some(earlier) = earlier {
                earlier.end().await?;
            }
            let _turn = fs.0.syncs.acquire().await.map_err(|e| error!(Internal, "{e}"))?;
            blocking(move || paths.iter().try_for_each(|path| disk::sync(path))).await
        })
    }

    pub fn bytes(&self, fs: &FileSystem) -> ByteStream {
        fs.0.volumes.stores.stream(&local(&self.path), self.len)
    }
}

pub(crate) struct BlockWriter {
    fs: FileSystem,
    pub block: Block,
    trailer: Vec<u8>,
    volumes: Vec<Arc<Volume>>,
    wanted: usize,
    /// A file with no volume is in the spool.
    files: Vec<(Option<Arc<Volume>>, PlainFile)>,
    failure: Error,
}

impl BlockWriter {
    pub fn start(fs: &FileSystem, segment: &str, index: u64, replication: u16) -> Result<Self> {
        let block = Block { segment: segment.to_owned(), index, len: 0 };
        let volumes = ranked(&fs.0.volumes.active()?, &block);
        let wanted = volumes.len().min(replication.max(1).into());
        let (mut files, mut remote) = (Vec::new(), 0);
        let mut failure = error!(Io, "no volume took block {block}");
        for volume in &volumes {
            if files.len() + remote == wanted {
                break;
            }
            let Some(folder) = volume.folder() else {
                remote += 1;
                continue;
            };
            match volume.check_room(0).and_then(|()| PlainFile::create(folder.join(block.path()))) {
                Ok(file) => files.push((Some(volume.clone()), file)),
                Err(error) => {
                    volume.note_failure(&error);
                    failure = error;
                }
            }
        }
        if files.is_empty() && remote > 0 {
            files.push((None, PlainFile::create(fs.0.volumes.spool()?.join(block.to_string()))?));
        }
        let fs = fs.clone();
        let writer = Self { fs, block, trailer: Vec::new(), volumes, wanted, files, failure };
        writer.check().map(|()| writer)
    }

    fn check(&self) -> Result<()> {
        if self.files.is_empty() { Err(self.failure.clone()) } else { Ok(()) }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.block.extend(&mut self.trailer, bytes);
        self.append(bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.files.retain_mut(|(volume, file)| {
            let appended = match volume {
                Some(volume) => (volume.check_room(bytes.len() as u64))
                    .and_then(|()| file.append_syncing(&self.fs, bytes))
                    .inspect_err(|error| volume.note_failure(error)),
                None => file.append(bytes),
            };
            let Err(error) = appended else { return true };
            _ = disk::remove(&file.path);
            self.failure = error;
            false
        });
        self.check()
    }

    /// Ends the block. Once the result is in, it survives a power cut.
    pub fn seal(mut self, lease: Arc<WriteLease>) -> Result<Pending> {
        let trailer = std::mem::take(&mut self.trailer);
        self.append(&trailer)?;
        Ok(Pending::spawn(async move {
            let copied = self.make_copies().await;
            let mut spooled = self.files.iter().filter(|(volume, _)| volume.is_none());
            if spooled.any(|(_, file)| disk::remove(&file.path).is_err()) {
                lease.abandon();
            }
            copied
        }))
    }

    async fn make_copies(&mut self) -> Result<()> {
        let sync = |(volume, mut file): (Option<Arc<Volume>>, PlainFile)| {
            (volume.as_ref().map(|_| file.sync(&self.fs)), volume, file)
        };
        for (syncing, volume, file) in Vec::from_iter(self.files.drain(..).map(sync)) {
            if let Some(syncing) = syncing
                && let Err(error) = syncing.end().await
            {
                _ = disk::remove(&file.path);
                self.failure = error;
            } else {
                self.files.push((volume, file));
            }
        }
        self.check()?;
        let holders: Vec<_> = self.files.iter().filter_map(|(volume, _)| volume.as_ref()).collect();
        let mut copies = holders.len();
        for volume in self.volumes.iter().filter(|it| !holders.iter().any(|holder| holder.is(it))) {
            // A store that is down would hold up every write for a copy that can wait.
            if copies == self.wanted || copies > 0 && volume.has_failed() {
                continue;
            }
            match volume.put(&self.block, self.files[0].1.bytes(&self.fs)).await {
                Ok(()) => copies += 1,
                Err(error) => {
                    volume.note_failure(&error);
                    self.failure = error;
                }
            }
        }
        if copies == 0 {
            return Err(self.failure.clone());
        }
        if copies < self.wanted {
            self.fs.0.volumes.request_repair(&self.block.segment);
        }
        Ok(())
    }
}
