//! A block as it is stored: its bytes, then a little-endian CRC-32 for each 16 KiB chunk of them.
//!
//! A chunk's checksum starts from a value made of the segment's id and the chunk's place, so bytes
//! that are sound but in the wrong place fail too.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crc32fast::Hasher;
use skep_metastore::Segment;
use skep_model::{Result, bail, error};

use crate::disk::if_found;

pub(crate) const CHUNK: u64 = 16 << 10;
/// Read at a time, so that it is still in the processor's cache when it is checked.
const STRIDE: u64 = 16 * CHUNK;

/// Block `index` of a segment, which holds `len` of its bytes. It prints as its file's name.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub segment: String,
    pub index: u64,
    pub len: u64,
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.segment, self.index)
    }
}

/// The folder of a volume for the segments whose ids start like this one.
pub(crate) fn shard_of(id: &str) -> &str {
    id.get(..2).unwrap_or(id)
}

pub(crate) fn shards() -> impl Iterator<Item = String> {
    (0..=u8::MAX).map(|shard| format!("{shard:02x}"))
}

/// The segment that a file in a shard was written for.
pub(crate) fn segment_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(id, _)| id)
}

impl Block {
    pub fn of(segment: &Segment, index: u64) -> Self {
        let len = segment.block_size.min(segment.size - index * segment.block_size);
        Self { segment: segment.id.clone(), index, len }
    }

    pub fn all(segment: &Segment) -> impl Iterator<Item = Self> {
        (0..segment.size.div_ceil(segment.block_size)).map(|index| Self::of(segment, index))
    }

    /// Within a volume.
    pub fn path(&self) -> String {
        format!("{}/{self}", shard_of(&self.segment))
    }

    pub fn stored_len(&self) -> u64 {
        self.trailer_of(0..self.len).end
    }

    /// The whole chunks that cover a range.
    pub fn widen(&self, range: Range<u64>) -> Range<u64> {
        range.start / CHUNK * CHUNK..self.len.min(range.end.next_multiple_of(CHUNK))
    }

    /// Where the checksums of some chunks lie.
    pub fn trailer_of(&self, range: Range<u64>) -> Range<u64> {
        self.len + 4 * (range.start / CHUNK)..self.len + 4 * range.end.div_ceil(CHUNK)
    }

    fn hasher(&self, chunk: u64) -> Hasher {
        let mut hasher = Hasher::new();
        hasher.update(self.segment.as_bytes());
        hasher.update(&self.index.to_le_bytes());
        hasher.update(&chunk.to_le_bytes());
        hasher
    }

    /// Counts `bytes` into a block that is being written, and into its trailer.
    pub fn extend(&mut self, trailer: &mut Vec<u8>, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let filled = self.len % CHUNK;
            let mut hasher = match trailer.last_chunk().filter(|_| filled > 0) {
                Some(partial) => Hasher::new_with_initial(u32::from_le_bytes(*partial)),
                None => self.hasher(self.len / CHUNK),
            };
            let (part, rest) = bytes.split_at(bytes.len().min((CHUNK - filled) as usize));
            hasher.update(part);
            trailer.truncate(4 * (self.len / CHUNK) as usize);
            trailer.extend(hasher.finalize().to_le_bytes());
            self.len += part.len() as u64;
            bytes = rest;
        }
    }

    /// Verifies `out[unchecked..]`, which was read from `offset`, and cuts it at the first bad chunk.
    pub fn verify(
        &self,
        offset: u64,
        trailer: &[u8],
        out: &mut Vec<u8>,
        unchecked: usize,
    ) -> Result<()> {
        let chunks = out[unchecked..].chunks(CHUNK as usize).zip(offset / CHUNK..);
        let bad = chunks.zip(trailer.as_chunks().0).position(|((bytes, chunk), sum)| {
            let mut hasher = self.hasher(chunk);
            hasher.update(bytes);
            hasher.finalize() != u32::from_le_bytes(*sum)
        });
        let Some(good) = bad.map(|chunks| chunks as u64 * CHUNK) else { return Ok(()) };
        out.truncate(unchecked + good as usize);
        bail!(Corrupt, "checksum mismatch at byte {}", offset + good)
    }

    /// Appends whole chunks to `out`, and verifies them where they lie. After a failure, `out` has
    /// gained only sound ones.
    pub fn read_file(&self, path: &Path, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let mut file = if_found(File::open(path))?.ok_or_else(|| error!(NotFound, "missing"))?;
        let (found, expected) = (file.metadata()?.len(), self.stored_len());
        if found != expected {
            bail!(Corrupt, "it has {found} bytes instead of {expected}");
        }
        let sums = self.trailer_of(range.clone());
        let mut trailer = vec![0; (sums.end - sums.start) as usize];
        file.read_exact_at(&mut trailer, sums.start)?;
        let strides = range.clone().step_by(STRIDE as usize);
        for (offset, sums) in strides.zip(trailer.chunks(4 * (STRIDE / CHUNK) as usize)) {
            let unchecked = out.len();
            let read = read_range(&mut file, offset..range.end.min(offset + STRIDE), out);
            read.inspect_err(|_| out.truncate(unchecked))?;
            self.verify(offset, sums, out, unchecked)?;
        }
        Ok(())
    }
}

/// Appends a range of a file to `out`, straight into its spare room without zeroing it first.
pub(crate) fn read_range(
    file: &mut File,
    range: Range<u64>,
    out: &mut Vec<u8>,
) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(range.start))?;
    let wanted = range.end - range.start;
    if file.take(wanted).read_to_end(out)? as u64 != wanted {
        return Err(std::io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}
