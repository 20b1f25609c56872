//! Reading a block from whichever of its copies are sound.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use skep_metastore::Segment;
use skep_model::{Error, ErrorKind, Result};

use super::{Volume, Volumes, ranked};
use crate::ByteStream;
use crate::block::{Block, CHUNK};
use crate::disk::blocking;
use crate::stores::wait;

/// Copied at a time.
const PIECE: u64 = 256 * CHUNK;

/// Appends whole chunks to `out`, going on with the next copy wherever one fails. So a block
/// survives as long as each of its chunks does somewhere. Tells whether a copy was damaged.
async fn read_chunks(
    volumes: &[Arc<Volume>],
    block: &Block,
    Range { mut start, end }: Range<u64>,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let (mut failures, mut is_damaged) = (Vec::new(), false);
    for volume in volumes.iter().cycle() {
        let before = out.len();
        let Err(error) = volume.read(block, start..end, out).await else { return Ok(is_damaged) };
        if out.len() > before {
            start += (out.len() - before) as u64;
            failures.clear();
        }
        is_damaged |= error.kind != ErrorKind::NotFound;
        failures.push(error.context(volume));
        if failures.len() == volumes.len() {
            break;
        }
    }
    let may_return =
        failures.iter().any(|it| matches!(it.kind, ErrorKind::Io | ErrorKind::Permission));
    let causes: Vec<_> = failures.iter().map(ToString::to_string).collect();
    let kind = if may_return { ErrorKind::Io } else { ErrorKind::Corrupt };
    Err(Error::new(kind, format!("no good copy of block {block} ({})", causes.join("; "))))
}

/// A block's verified bytes and then its trailer, as a copy of it is stored.
pub(crate) fn stored_bytes(sources: &[Arc<Volume>], block: &Block) -> ByteStream {
    let (sources, whole) = (Arc::<[_]>::from(sources), block.clone());
    let next = move |state: Option<(Block, Vec<u8>)>| {
        let (sources, whole) = (sources.clone(), whole.clone());
        blocking(move || {
            let Some((mut done, mut trailer)) = state else { return Ok(None) };
            if done.len == whole.len {
                return Ok(Some((trailer.into(), None)));
            }
            let range = done.len..whole.len.min(done.len + PIECE);
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            wait(read_chunks(&sources, &whole, range, &mut bytes))?;
            done.extend(&mut trailer, &bytes);
            Ok(Some((Bytes::from(bytes), Some((done, trailer)))))
        })
    };
    stream::try_unfold(Some((Block { len: 0, ..block.clone() }, Vec::new())), next).boxed()
}

/// Fails unless all of a block can be read from these volumes.
pub(crate) async fn verify(sources: &[Arc<Volume>], block: &Block) -> Result<()> {
    stored_bytes(sources, block).try_for_each(|_| async { Ok(()) }).await
}

impl Volumes {
    /// Reads and verifies a range that lies within a segment. From a local volume, that makes no
    /// copy but the kernel's.
    pub async fn read(&self, segment: &Segment, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let len = (range.end - range.start) as usize;
        let skipped = (range.start % segment.block_size % CHUNK) as usize;
        let mut buffer =
            Vec::with_capacity((skipped + len + CHUNK as usize).min(segment.size as usize));
        for index in range.start / segment.block_size..range.end.div_ceil(segment.block_size) {
            let (block, start) = (Block::of(segment, index), index * segment.block_size);
            let within = block.widen(range.start.saturating_sub(start)..range.end - start);
            self.read_block(&block, within, &mut buffer).await?;
        }
        Ok(Bytes::from(buffer).slice(skipped..skipped + len))
    }

    async fn read_block(&self, block: &Block, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let before = out.len();
        let mut read = read_chunks(&nearest(&self.known(), block), block, range.clone(), out).await;
        if read.is_err() {
            // The block may have moved meanwhile, even to a new volume.
            out.truncate(before);
            read = read_chunks(&nearest(&self.current()?, block), block, range, out).await;
        }
        if read? {
            tracing::warn!(%block, "a copy of a block could not be read, so another was");
            self.request_repair(&block.segment);
        }
        Ok(())
    }

    /// [`stored_bytes`], from any of the volumes.
    pub fn stored_bytes(&self, block: &Block) -> Result<ByteStream> {
        Ok(stored_bytes(&nearest(&self.current()?, block), block))
    }
}

fn nearest(volumes: &[Arc<Volume>], block: &Block) -> Vec<Arc<Volume>> {
    let mut volumes = ranked(volumes, block);
    volumes.sort_by_key(|volume| !volume.root.is_local());
    volumes
}
