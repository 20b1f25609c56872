//! HDFS's checksum of a file, so that a copy can be compared with its original on a real cluster:
//! the MD5 of each block's MD5 of the CRC-32C of each 512 bytes.

use crc::{CRC_32_ISCSI, Crc, Table};
use futures::TryStreamExt;
use md5::{Digest, Md5};
use skep_model::Result;

use crate::ByteStream;

const CHUNK: usize = 512;
static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

pub struct Checksum {
    pub algorithm: String,
    /// In hexadecimal: the chunk's size, the chunks in a block, and the digest.
    pub text: String,
}

#[derive(Default)]
struct Digests {
    block: Md5,
    chunks: u64,
    blocks: Vec<u8>,
}

impl Digests {
    fn add(&mut self, chunk: &[u8], per_block: u64) {
        if self.chunks > 0 && self.chunks.is_multiple_of(per_block) {
            self.blocks.extend(self.block.finalize_reset());
        }
        self.block.update(CRC.checksum(chunk).to_be_bytes());
        self.chunks += 1;
    }
}

pub async fn checksum(mut bytes: ByteStream, block_size: u64) -> Result<Checksum> {
    let per_block = (block_size / CHUNK as u64).max(1);
    let (mut digests, mut pending) = (Digests::default(), Vec::new());
    while let Some(piece) = bytes.try_next().await? {
        pending.extend_from_slice(&piece);
        let (whole, rest) = pending.as_chunks::<CHUNK>();
        whole.iter().for_each(|chunk| digests.add(chunk, per_block));
        pending = rest.to_vec();
    }
    if !pending.is_empty() {
        digests.add(&pending, per_block);
    }
    let Digests { block, chunks, mut blocks } = digests;
    let (chunk, kind) = if chunks == 0 { (0, "CRC32") } else { (CHUNK, "CRC32C") };
    if chunks > 0 {
        blocks.extend(block.finalize());
    }
    // Hadoop digests the whole of a buffer that doubles, not only the part that it filled.
    blocks.resize(blocks.len().next_power_of_two().max(32), 0);
    let per_block = if chunks > per_block { per_block } else { 0 };
    Ok(Checksum {
        algorithm: format!("MD5-of-{per_block}MD5-of-{chunk}{kind}"),
        text: format!("{chunk:08x}{per_block:016x}{}", hex::encode(Md5::digest(blocks))),
    })
}
