//! Writing files that no one sees until they are committed.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use skep_metastore::Segment;
use skep_model::{Error, Result, bail, error};

use crate::block::Block;
use crate::disk::{self, blocking};
use crate::lease::WriteLease;
use crate::outside::STAGING_PREFIX;
use crate::reader::{Contents, FileReader};
use crate::volume::{BlockWriter, Pending, PlainFile};
use crate::{ByteStream, FileStatus, FileSystem, Location};

const BUFFER: usize = 256 << 10;
/// What an upload hands to the disk at a time, while the next arrives.
const BATCH: usize = 2 << 20;
/// A file this large is synced before it is handed over, so that no transaction waits for it.
const LARGE_FILE: u64 = 16 << 20;
/// A writer waits while this many of its blocks are being synced or sent.
const UNSEALED_BLOCKS: usize = 4;
/// As in HDFS, where there are so many volumes.
const USUAL_REPLICATION: usize = 3;

/// How a new file is stored. What is not given comes from the configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub block_size: Option<u64>,
    pub replication: Option<u16>,
}

/// Stored bytes that go when this is dropped, unless a commit has taken them.
pub(crate) struct Draft {
    fs: FileSystem,
    pub lease: Arc<WriteLease>,
    pub file: Segment,
    pub replication: u16,
    /// The one plain file that holds the bytes, if they are not in blocks.
    pub outside: Option<Location>,
    pub keep: bool,
}

impl Drop for Draft {
    /// What cannot be removed at once is left to the collector.
    fn drop(&mut self) {
        if self.keep {
            return;
        }
        let volumes = self.fs.0.volumes.known();
        let mut paths = Vec::new();
        let mut is_all = volumes.len() == 1;
        match &self.outside {
            Some(file) if file.is_local() => (paths, is_all) = (vec![file.path().into()], true),
            Some(_) => is_all = false,
            None => {
                for folder in volumes.iter().map(|volume| volume.folder()) {
                    is_all &= folder.is_some();
                    let path = |block: Block| Some(folder?.join(block.path()));
                    paths.extend(Block::all(&self.file).filter_map(path));
                }
            }
        }
        if paths.iter().any(|path: &PathBuf| disk::remove(path).is_err()) || !is_all {
            self.lease.abandon();
        }
    }
}

/// Streams one new file to disk. It keeps no descriptor open, so a statement may have thousands.
/// Dropped unfinished, it leaves nothing behind.
pub struct FileWriter {
    draft: Draft,
    buffer: Vec<u8>,
    block: Option<BlockWriter>,
    /// For an outside location. That of a remote one is in the spool, and is sent when it ends.
    plain: Option<PlainFile>,
    pending: VecDeque<Pending>,
    failure: Option<Error>,
}

/// A finished file that waits for [`Transaction::add_files`](crate::Transaction::add_files).
/// Dropped instead, it leaves nothing behind.
pub struct StagedFile {
    pub(crate) name: String,
    pub(crate) draft: Draft,
    pending: VecDeque<Pending>,
}

impl FileSystem {
    /// That of a new file.
    pub fn block_size(&self) -> u64 {
        self.0.volumes.stores.settings.block_size.map_or(self.0.config.block_size, |size| size.0)
    }

    /// The copies that a new file asks for.
    pub fn replication(&self) -> Result<u16> {
        Ok(match self.0.volumes.stores.settings.replication {
            Some(configured) => configured.get(),
            None => self.0.volumes.active()?.len().min(USUAL_REPLICATION) as u16,
        })
    }

    /// Starts a file that is meant for `directory`, or a directory beneath it. Neither need exist.
    pub fn create(&self, directory: &Location) -> Result<FileWriter> {
        self.create_with(directory, Layout::default())
    }

    pub fn create_with(&self, directory: &Location, layout: Layout) -> Result<FileWriter> {
        let draft = self.draft(directory, layout)?;
        let plain = match &draft.outside {
            None => None,
            Some(file) if file.is_local() => Some(PathBuf::from(file.path())),
            Some(_) => Some(self.0.volumes.spool()?.join(&draft.file.id)),
        };
        let plain = plain.map(PlainFile::create).transpose().map_err(|e| e.context(directory))?;
        let (buffer, pending) = <_>::default();
        Ok(FileWriter { draft, buffer, block: None, plain, pending, failure: None })
    }

    fn draft(&self, directory: &Location, layout: Layout) -> Result<Draft> {
        let block_size = layout.block_size.unwrap_or(self.block_size());
        let replication = layout.replication.map_or_else(|| self.replication(), Ok)?;
        if block_size == 0 || replication == 0 {
            bail!(Invalid, "the block size and the replication cannot be 0");
        }
        let (id, lease) = self.0.leases.new_file()?;
        let mut outside = None;
        if directory.is_outside() {
            let folder = self.0.outside.staging_folder(directory)?;
            lease.note_folder(&folder)?;
            outside = Some(folder.join(&format!("{STAGING_PREFIX}{id}")));
        }
        let file = Segment { id, size: 0, block_size };
        Ok(Draft { fs: self.clone(), lease, file, replication, outside, keep: false })
    }

    /// Writes a stream to a file that is meant for `directory`.
    pub async fn stage(
        &self,
        directory: &Location,
        name: &str,
        bytes: ByteStream,
    ) -> Result<StagedFile> {
        self.stage_with(directory, name, Layout::default(), bytes).await
    }

    pub async fn stage_with(
        &self,
        directory: &Location,
        name: &str,
        layout: Layout,
        mut bytes: ByteStream,
    ) -> Result<StagedFile> {
        if directory.is_remote() {
            return self.draft(directory, layout)?.send(name, bytes).await;
        }
        let mut writer = self.create_with(directory, layout)?;
        let (mut batch, mut size) = gather(&mut bytes).await?;
        while size >= BATCH {
            let write = blocking(move || writer.write_pieces(&batch).map(|()| writer));
            let (written, next) = futures::join!(write, gather(&mut bytes));
            (writer, (batch, size)) = (written?, next?);
        }
        if size < BUFFER && writer.size() == 0 {
            writer.write_pieces(&batch)?;
        } else {
            writer = blocking(move || writer.write_pieces(&batch).map(|()| writer)).await?;
        }
        writer.finish(name).await
    }

    /// Copies a file of any kind, under its own name, as LOAD DATA LOCAL does.
    pub async fn stage_copy(&self, file: &FileStatus, directory: &Location) -> Result<StagedFile> {
        self.stage(directory, file.location.name(), self.read(file)?).await
    }
}

/// The next pieces and their size, which is less than [`BATCH`] at the end.
async fn gather(bytes: &mut ByteStream) -> Result<(Vec<Bytes>, usize)> {
    let (mut batch, mut size) = (Vec::new(), 0);
    while size < BATCH
        && let Some(piece) = bytes.try_next().await?
    {
        size += piece.len();
        batch.push(piece);
    }
    Ok((batch, size))
}

impl Draft {
    fn finished(self, name: &str, pending: VecDeque<Pending>) -> Result<StagedFile> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            bail!(Invalid, "{name:?} is not a file name");
        }
        Ok(StagedFile { name: name.to_owned(), draft: self, pending })
    }

    /// Stages a file in a remote location.
    async fn send(mut self, name: &str, bytes: ByteStream) -> Result<StagedFile> {
        let (stores, staged) = (&self.fs.0.volumes.stores, self.outside.clone());
        let staged = staged.ok_or_else(|| error!(Internal, "a remote file has no place"))?;
        let sent = Arc::new(parking_lot::Mutex::new(0));
        let count = sent.clone();
        let bytes = bytes.inspect_ok(move |piece| *count.lock() += piece.len() as u64);
        stores.write(&staged, bytes.boxed()).await?;
        self.file.size = *sent.lock();
        self.finished(name, VecDeque::new())
    }
}

impl FileWriter {
    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.draft.file.size + self.buffer.len() as u64
    }

    /// Ends the file, which will be called `name` or, if that is taken, `name_copy_1`. Small files
    /// are synced in the background, many at once; a commit waits for its files' syncs.
    pub async fn finish(mut self, name: &str) -> Result<StagedFile> {
        self.drain(&[])?;
        self.end_block()?;
        let Self { draft, mut pending, plain, .. } = self;
        match plain {
            Some(spooled) if draft.outside.as_ref().is_some_and(Location::is_remote) => {
                let bytes = spooled.bytes(&draft.fs);
                let sent = draft.send(name, bytes).await;
                return disk::remove(&spooled.path).and(sent);
            }
            plain => pending.extend(plain.map(|mut file| file.sync(&draft.fs))),
        }
        let mut staged = draft.finished(name, pending)?;
        if staged.size() >= LARGE_FILE {
            staged.synced().await?;
        }
        Ok(staged)
    }

    fn write_pieces(&mut self, pieces: &[Bytes]) -> Result<()> {
        Ok(pieces.iter().try_for_each(|piece| self.write_all(piece))?)
    }

    /// Writes out the buffer and then `more`. After one failure the file cannot be finished.
    fn drain(&mut self, more: &[u8]) -> Result<()> {
        if self.failure.is_none() {
            let mut buffer = std::mem::take(&mut self.buffer);
            self.failure = self.store(&buffer).and_then(|()| self.store(more)).err();
            buffer.clear();
            self.buffer = buffer;
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn store(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let Draft { fs, file, replication, outside, .. } = &mut self.draft;
            if let Some(plain) = &mut self.plain {
                file.size += bytes.len() as u64;
                let is_kept = outside.as_ref().is_some_and(Location::is_local);
                return if is_kept { plain.append_syncing(fs, bytes) } else { plain.append(bytes) };
            }
            let (index, filled) = (file.size / file.block_size, file.size % file.block_size);
            let (part, rest) =
                bytes.split_at((file.block_size - filled).min(bytes.len() as u64) as usize);
            file.size += part.len() as u64;
            let block = match &mut self.block {
                Some(block) => block,
                None => {
                    if self.pending.len() >= UNSEALED_BLOCKS
                        && let Some(oldest) = self.pending.pop_front()
                    {
                        futures::executor::block_on(oldest.end())?;
                    }
                    self.block.insert(BlockWriter::start(fs, &file.id, index, *replication)?)
                }
            };
            block.write(part)?;
            if block.block.len == file.block_size {
                self.end_block()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        if let Some(block) = self.block.take() {
            self.pending.push_back(block.seal(self.draft.lease.clone())?);
        }
        Ok(())
    }
}

impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() + bytes.len() < BUFFER {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.drain(bytes).map_err(io::Error::other)?;
        }
        Ok(bytes.len())
    }

    /// Does nothing: no one can read the bytes before the file is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl StagedFile {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size(&self) -> u64 {
        self.draft.file.size
    }

    /// Waits until the bytes, and their names on disk, would survive a power cut.
    pub(crate) async fn synced(&mut self) -> Result<()> {
        while let Some(pending) = self.pending.pop_front() {
            pending.end().await?;
        }
        Ok(())
    }

    /// The same file, written again for a directory that it cannot simply be moved to.
    pub(crate) async fn restage(mut self, directory: &Location) -> Result<Self> {
        self.synced().await?;
        let fs = &self.draft.fs;
        let (location, contents) = match self.draft.outside.clone() {
            None => (directory.join(&self.name), Contents::Stored(self.draft.file.clone().into())),
            Some(staged) => (staged.clone(), fs.0.outside.contents(&staged).await?),
        };
        let source = FileReader { fs: fs.clone(), location, contents };
        fs.stage(directory, &self.name, source.stream(0..self.size())).await
    }
}
