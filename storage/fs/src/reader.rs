//! Reading a file by its id, which says all that is needed: the metastore is not asked again.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, stream};
use skep_metastore::Spans;
use skep_model::{Result, bail, error};

use crate::disk::blocking;
use crate::outside::{self, Version};
use crate::{ByteStream, FileStatus, FileSystem, Location};

/// What a stream reads at a time.
const PIECE: u64 = 1 << 20;
/// Starts the id of a file in the warehouse. Its spans follow.
pub(crate) const STORED: &str = "b_";

/// What a file id says.
#[derive(Clone, Debug)]
pub(crate) enum Contents {
    Stored(Spans),
    Outside(Version),
}

impl Contents {
    pub fn id(&self) -> String {
        match self {
            Self::Stored(spans) => format!("{STORED}{spans}"),
            Self::Outside(file) => format!("f_{}_{}_{}", file.inode, file.size, file.changed),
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
        }
    }

    /// Reads as much of `range` as the file has, on the calling thread.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end.min(self.size()) {
            bail!(Corrupt, "{}: bytes {range:?} are not within its {}", self.location, self.size());
        }
        let range = range.start..range.end.min(self.size());
        match &self.contents {
            Contents::Stored(spans) => self.read_spans(spans, range),
            Contents::Outside(version) => outside::read(self.location.path(), version, range),
        }
        .map_err(|e| e.context(&self.location))
    }

    fn read_spans(&self, spans: &Spans, range: Range<u64>) -> Result<Bytes> {
        let parts = spans.parts(range).map(|(segment, part)| self.fs.0.volume.read(segment, part));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

/// Cuts a range into pieces that are each read at once. A short range stays whole, so that the
/// caller need not copy its pieces together.
pub(crate) fn pieces(
    Range { mut start, end }: Range<u64>,
) -> impl Iterator<Item = Range<u64>> + Send {
    let whole = end - start <= 4 * PIECE;
    std::iter::from_fn(move || {
        let stop = if whole { end } else { end.min((start / PIECE + 1) * PIECE) };
        (start < end).then(|| std::mem::replace(&mut start, stop)..stop)
    })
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
        let read = |reader: FileReader, piece| blocking(move || reader.read(piece));
        let end = range.end.min(reader.size());
        let pieces = stream::iter(pieces(range.start.min(end)..end));
        Ok(pieces.map(move |piece| read(reader.clone(), piece)).buffered(2).boxed())
    }
}
