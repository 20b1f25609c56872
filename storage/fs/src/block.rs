//! A block on disk: its bytes, then a little-endian CRC-32 for each 16 KiB chunk of them.
//!
//! A chunk's checksum starts from a value made of the file's id and the chunk's place, so bytes
//! that are sound but in the wrong place fail too.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crc32fast::Hasher;
use skep_model::{Result, bail, error};

use crate::disk::{AtPath, if_found};

pub(crate) const CHUNK: u64 = 16 << 10;
/// Read at a time, so that it is still in the processor's cache when it is checked.
const STRIDE: u64 = 16 * CHUNK;

fn hasher(file_id: &str, block: u64, chunk: u64) -> Hasher {
    let mut hasher = Hasher::new();
    hasher.update(file_id.as_bytes());
    hasher.update(&block.to_le_bytes());
    hasher.update(&chunk.to_le_bytes());
    hasher
}

/// The checksums of a block that is being written.
#[derive(Default)]
pub(crate) struct Checksums {
    len: u64,
    chunks: Vec<u32>,
}

impl Checksums {
    pub fn update(&mut self, file_id: &str, block: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let filled = self.len % CHUNK;
            let mut hasher = match self.chunks.pop_if(|_| filled > 0) {
                Some(partial) => Hasher::new_with_initial(partial),
                None => hasher(file_id, block, self.len / CHUNK),
            };
            let (part, rest) = bytes.split_at(bytes.len().min((CHUNK - filled) as usize));
            hasher.update(part);
            self.chunks.push(hasher.finalize());
            self.len += part.len() as u64;
            bytes = rest;
        }
    }

    pub fn into_trailer(self) -> Vec<u8> {
        self.chunks.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

/// Block `index` of a file, which holds `len` of its bytes.
pub(crate) struct Block<'a> {
    pub path: &'a Path,
    pub file_id: &'a str,
    pub index: u64,
    pub len: u64,
}

impl Block<'_> {
    /// Appends the whole chunks that cover `range` to `out`, and verifies them where they lie.
    pub fn read_chunks(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let name = self.path.display();
        let mut file = if_found(File::open(self.path))
            .at(self.path)?
            .ok_or_else(|| error!(Corrupt, "block {name} is missing"))?;
        let expected = self.len + 4 * self.len.div_ceil(CHUNK);
        let found = file.metadata().at(self.path)?.len();
        if found != expected {
            bail!(Corrupt, "block {name} has {found} bytes instead of {expected}");
        }

        let chunks = range.start / CHUNK..range.end.div_ceil(CHUNK);
        let mut trailer = vec![0; 4 * (chunks.end - chunks.start) as usize];
        file.read_exact_at(&mut trailer, self.len + 4 * chunks.start).at(self.path)?;
        let mut checksums = chunks.clone().zip(trailer.as_chunks().0);

        let (start, end) = (chunks.start * CHUNK, self.len.min(chunks.end * CHUNK));
        for offset in (start..end).step_by(STRIDE as usize) {
            let unchecked = out.len();
            read_range(&mut file, offset..end.min(offset + STRIDE), out).at(self.path)?;
            for (bytes, (chunk, sum)) in out[unchecked..].chunks(CHUNK as usize).zip(&mut checksums)
            {
                let mut hasher = hasher(self.file_id, self.index, chunk);
                hasher.update(bytes);
                if hasher.finalize() != u32::from_le_bytes(*sum) {
                    bail!(Corrupt, "checksum mismatch at byte {} of block {name}", chunk * CHUNK);
                }
            }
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
