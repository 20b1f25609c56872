//! Writing files that no one sees until they are committed.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::TryStreamExt;
use skep_metastore::Segment;
use skep_model::{Error, Result, bail, error};
use tokio::task::JoinHandle;

use crate::block::Checksums;
use crate::disk::{self, AtPath, blocking, joined};
use crate::lease::WriteLease;
use crate::outside::{STAGING_PREFIX, Version};
use crate::reader::Contents;
use crate::{ByteStream, FileStatus, FileSystem, Location};

const BUFFER: usize = 256 << 10;
const SYNC_STEP: u64 = 8 << 20;
/// A file this large is synced before it is handed over, so that no transaction waits for it.
const LARGE_FILE: u64 = 16 << 20;

/// How a new file is stored. What is not given comes from the configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub block_size: Option<u64>,
    pub replication: Option<u16>,
}

/// Bytes on disk that go when this is dropped, unless a commit has taken them.
pub(crate) struct Draft {
    fs: FileSystem,
    pub lease: Arc<WriteLease>,
    pub file: Segment,
    pub replication: u16,
    /// The one plain file that holds the bytes, if they are not in blocks.
    pub outside: Option<PathBuf>,
    pub keep: bool,
}

impl Draft {
    fn paths(&self) -> Vec<PathBuf> {
        self.outside.clone().map_or_else(|| self.fs.0.volume.block_paths(&self.file), |p| vec![p])
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.keep && self.paths().iter().any(|path| disk::remove(path).is_err()) {
            self.lease.abandon();
        }
    }
}

/// Streams one new file to disk. It keeps no descriptor open, so a statement may have thousands.
/// Dropped unfinished, it leaves nothing behind.
pub struct FileWriter {
    draft: Draft,
    buffer: Vec<u8>,
    checksums: Checksums,
    failure: Option<Error>,
    /// Syncs what has been written, so that the disk works while more is encoded.
    syncing: Option<JoinHandle<Result<()>>>,
}

/// A finished file that waits for [`Transaction::add_files`](crate::Transaction::add_files).
/// Dropped instead, it leaves nothing behind.
pub struct StagedFile {
    pub(crate) name: String,
    pub(crate) draft: Draft,
    sync: Option<JoinHandle<Result<()>>>,
}

impl FileSystem {
    /// Starts a file that is meant for `directory`, or a directory beneath it. Neither need exist.
    pub fn create(&self, directory: &Location) -> Result<FileWriter> {
        self.create_with(directory, Layout::default())
    }

    pub fn create_with(&self, directory: &Location, layout: Layout) -> Result<FileWriter> {
        let (id, lease) = self.0.leases.new_file()?;
        let mut outside = None;
        if directory.is_outside() {
            let folder = self.0.outside.staging_folder(directory)?;
            lease.note_folder(&folder)?;
            let path = folder.join(format!("{STAGING_PREFIX}{id}"));
            File::create_new(&path).map_err(|e| Error::from(e).context(directory))?;
            outside = Some(path);
        }
        let block_size = layout.block_size.unwrap_or(self.0.config.block_size);
        let file = Segment { id, size: 0, block_size };
        let replication = layout.replication.unwrap_or(self.0.config.replication);
        let draft = Draft { fs: self.clone(), lease, file, replication, outside, keep: false };
        Ok(FileWriter {
            draft,
            buffer: Vec::new(),
            checksums: Checksums::default(),
            failure: None,
            syncing: None,
        })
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
        let mut writer = self.create_with(directory, layout)?;
        while let Some(piece) = bytes.try_next().await? {
            writer = blocking(move || Ok(writer.write_all(&piece).map(|()| writer)?)).await?;
        }
        writer.finish(name).await
    }

    /// Copies a file of either kind, under its own name, as LOAD DATA LOCAL does.
    pub async fn stage_copy(&self, file: &FileStatus, directory: &Location) -> Result<StagedFile> {
        self.stage(directory, file.location.name(), self.read(file)?).await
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
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            bail!(Invalid, "{name:?} is not a file name");
        }
        self.drain(&[])?;
        self.end_block()?;
        let Self { draft, syncing, .. } = self;
        let mut paths = draft.paths();
        paths.extend(paths.first().and_then(|path| path.parent()).map(PathBuf::from));
        let sync = sync_after(syncing, draft.fs.clone(), paths);
        let mut staged = StagedFile { name: name.to_owned(), draft, sync: Some(sync) };
        if staged.size() >= LARGE_FILE {
            staged.synced().await?;
        }
        Ok(staged)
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
        if let Some(path) = &self.draft.outside {
            self.draft.file.size += bytes.len() as u64;
            return append(path, bytes, false);
        }
        while !bytes.is_empty() {
            let Segment { size, block_size, .. } = self.draft.file;
            let (index, filled) = (size / block_size, size % block_size);
            if filled == 0 {
                self.end_block()?;
            }
            let (part, rest) =
                bytes.split_at((block_size - filled).min(bytes.len() as u64) as usize);
            let Draft { fs, file, .. } = &mut self.draft;
            file.size += part.len() as u64;
            self.checksums.update(&file.id, index, part);
            let path = fs.0.volume.block_path(&file.id, index);
            append(&path, part, filled == 0)?;
            if file.size / SYNC_STEP > size / SYNC_STEP {
                self.syncing = Some(sync_after(self.syncing.take(), fs.clone(), vec![path]));
            }
            bytes = rest;
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let trailer = std::mem::take(&mut self.checksums).into_trailer();
        let Draft { fs, file, .. } = &self.draft;
        let last = file.size.saturating_sub(1) / file.block_size;
        append(&fs.0.volume.block_path(&file.id, last), &trailer, false)
    }
}

/// The system reports a failed write to one sync only, so an `earlier` failure is passed on.
fn sync_after(
    earlier: Option<JoinHandle<Result<()>>>,
    fs: FileSystem,
    paths: Vec<PathBuf>,
) -> JoinHandle<Result<()>> {
    tokio::spawn(async move {
        if let Some(earlier) = earlier {
            joined(earlier).await?;
        }
        let _turn = fs.0.syncs.acquire().await.map_err(|e| error!(Internal, "{e}"))?;
        blocking(move || paths.iter().try_for_each(|path| disk::sync(path))).await
    })
}

fn append(path: &Path, bytes: &[u8], create: bool) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let file = File::options().append(true).create_new(create).open(path);
    file.and_then(|mut file| file.write_all(bytes)).at(path)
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
        match self.sync.take() {
            Some(sync) => joined(sync).await,
            None => Ok(()),
        }
    }

    /// The same file, written again for a directory that it cannot simply be moved to.
    pub(crate) async fn restage(self, directory: &Location) -> Result<Self> {
        let (location, contents) = match &self.draft.outside {
            None => (directory.join(&self.name), Contents::Stored(self.draft.file.clone().into())),
            Some(path) => (
                Location::outside(&path.to_string_lossy()),
                Contents::Outside(Version::of(&path.metadata().at(path)?)),
            ),
        };
        let (id, size) = (Some(contents.id()), self.size());
        let source = FileStatus::plain(location, id, size, 0);
        let fs = &self.draft.fs;
        fs.stage(directory, &self.name, fs.read(&source)?).await
    }
}
