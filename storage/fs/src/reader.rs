//! Reading a file by its id, which says all that is needed: the metastore is not asked again.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, stream};
use skep_metastore::Spans;
use skep_model::{Result, bail, error};

use crate::disk::blocking;
use crate::outside::{self, RemoteVersion, Version};
use crate::stores::wait;
use crate::{ByteStream, FileStatus, FileSystem, Location};

/// What a stream reads at a time.
const PIECE: u64 = 1 << 20;
/// The same where each read waits for a network.
const REMOTE_PIECE: u64 = 4 << 20;
/// Starts the id of a file in the warehouse. Its spans follow.
pub(crate) const STORED: &str = "b_";

/// What a file id says.
#[derive(Clone, Debug)]
pub(crate) enum Contents {
    Stored(Spans),
    Outside(Version),
    /// With the root of its store.
    Remote(Location, RemoteVersion),
}

impl Contents {
    pub fn id(&self) -> String {
        match self {
            Self::Stored(spans) => format!("{STORED}{spans}"),
            Self::Outside(file) => format!("f_{}_{}_{}", file.inode, file.size, file.changed),
            Self::Remote(root, file) => {
                format!("r_{}_{}_{}", hex::encode(root.to_string()), file.size, file.digest)
            }
        }
    }

    pub fn parse(id: &str) -> Option<Self> {
        if let Some(spans) = id.strip_prefix(STORED) {
            return spans.parse().ok().map(Self::Stored);
        }
        match *id.split('_').collect::<Vec<_>>() {
            ["f", inode, size, changed] => Some(Self::Outside(Version {
                inode: inode.parse().ok()?,
                size: size.parse().ok()?,
                changed: changed.parse().ok()?,
            })),
            ["r", root, size, digest] => Some(Self::Remote(
                String::from_utf8(hex::decode(root).ok()?).ok()?.parse().ok()?,
                RemoteVersion { size: size.parse().ok()?, digest: digest.parse().ok()? },
            )),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct FileReader {
    pub fs: FileSystem,
    pub location: Location,
    pub contents: Contents,
}

impl FileReader {
    pub fn size(&self) -> u64 {
        match &self.contents {
            Contents::Stored(spans) => spans.size(),
            Contents::Outside(version) => version.size,
            Contents::Remote(_, version) => version.size,
        }
    }

    /// Whether reads may wait for a network, so that several should be under way.
    pub fn is_remote(&self) -> bool {
        match &self.contents {
            Contents::Stored(_) => self.fs.0.volumes.known().iter().any(|it| it.root.is_remote()),
            Contents::Outside(_) => false,
            Contents::Remote(..) => true,
        }
    }

    /// Reads as much of `range` as the file has. Local disks are read on the calling thread.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end.min(self.size()) {
            bail!(Corrupt, "{}: bytes {range:?} are not within its {}", self.location, self.size());
        }
        let range = range.start..range.end.min(self.size());
        match &self.contents {
            Contents::Stored(spans) => self.read_spans(spans, range).await,
            Contents::Outside(version) => outside::read(self.location.path(), version, range),
            Contents::Remote(_, version) => {
                return version.read(&self.fs.0.volumes.stores, &self.location, range).await;
            }
        }
        .map_err(|e| e.context(&self.location))
    }

    async fn read_spans(&self, spans: &Spans, range: Range<u64>) -> Result<Bytes> {
        let mut parts = Vec::new();
        for (segment, part) in Vec::from_iter(spans.parts(range)) {
            parts.push(self.fs.0.volumes.read(segment, part).await?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// Cuts a range into pieces that are each read at once. A short range stays whole, so that the
    /// caller need not copy its pieces together.
    pub fn pieces(
        &self,
        Range { mut start, end }: Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> + Send + use<> {
        let piece = if self.is_remote() { REMOTE_PIECE } else { PIECE };
        let whole = end - start <= 4 * PIECE;
        std::iter::from_fn(move || {
            let stop = if whole { end } else { end.min((start / piece + 1) * piece) };
            (start < end).then(|| std::mem::replace(&mut start, stop)..stop)
        })
    }

    /// A range that lies within the file, read ahead and off the threads that run tasks.
    pub fn stream(self, range: Range<u64>) -> ByteStream {
        let ahead = if self.is_remote() { 4 } else { 2 };
        let read = |reader: Self, piece| blocking(move || wait(reader.read(piece)));
        let pieces = stream::iter(self.pieces(range));
        pieces.map(move |piece| read(self.clone(), piece)).buffered(ahead).boxed()
    }
}

impl FileSystem {
    /// A file's bytes. Hold the lease of the snapshot that listed it until the stream ends.
    pub fn read(&self, file: &FileStatus) -> Result<ByteStream> {
        self.read_range(file, 0..u64::MAX)
    }

    /// As much of a range as the file has.
    pub fn read_range(&self, file: &FileStatus, range: Range<u64>) -> Result<ByteStream> {
        let location = file.location.clone();
        let contents = file.id.as_deref().and_then(Contents::parse);
        let contents = contents.ok_or_else(|| error!(Invalid, "{location} is a directory"))?;
        let reader = FileReader { fs: self.clone(), location, contents };
        let end = range.end.min(reader.size());
        Ok(reader.stream(range.start.min(end)..end))
    }
}
