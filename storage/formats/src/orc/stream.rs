//! A stream's bytes, and the compressed chunks that hold them.

use bytes::{Buf, Bytes};
use orc_rust::proto::CompressionKind;
use skep_model::Result;

use crate::compression::{raw_deflate, raw_inflate, snappy, unsnappy};
use crate::file::{check_length, damaged, truncated};

/// A chunk's header has 23 bits for its length.
pub(super) const MAX_CHUNK_BYTES: usize = 1 << 23;

#[derive(Clone, Copy, Debug)]
pub(super) struct Compression {
    pub kind: CompressionKind,
    pub chunk_bytes: usize,
}

impl Compression {
    fn decompress(self, chunk: &[u8]) -> Result<Vec<u8>> {
        let limit = self.chunk_bytes;
        match self.kind {
            CompressionKind::None => Ok(chunk.into()),
            CompressionKind::Zlib => raw_inflate(chunk, limit),
            CompressionKind::Snappy => unsnappy(chunk, limit),
            CompressionKind::Zstd => zstd::bulk::decompress(chunk, limit).map_err(damaged),
            CompressionKind::Lz4 => lz4_flex::block::decompress(chunk, limit).map_err(damaged),
            CompressionKind::Lzo => lzokay_native::decompress_all(chunk, None).map_err(damaged),
        }
    }

    /// Appends `plain` as chunks, and returns where each starts among them, and where they end.
    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> Result<Vec<usize>> {
        let (first, mut starts) = (out.len(), vec![0]);
        for chunk in plain.chunks(self.chunk_bytes) {
            let compressed = match self.kind {
                CompressionKind::Zlib => raw_deflate(chunk)?,
                CompressionKind::Snappy => snappy(chunk)?,
                CompressionKind::Zstd => zstd::bulk::compress(chunk, 1)?,
                CompressionKind::Lz4 => lz4_flex::block::compress(chunk),
                CompressionKind::None | CompressionKind::Lzo => {
                    out.extend(chunk);
                    continue;
                }
            };
            let is_original = compressed.len() >= chunk.len();
            let stored = if is_original { chunk } else { &compressed };
            out.extend(&(stored.len() << 1 | usize::from(is_original)).to_le_bytes()[..3]);
            out.extend(stored);
            starts.push(out.len() - first);
        }
        Ok(starts)
    }

    pub fn message<M: prost_orc::Message + Default>(self, stored: Bytes) -> Result<M> {
        let (mut stream, mut plain) = (Stream::new(stored, self), Vec::new());
        while stream.refill()? {
            plain.extend(std::mem::take(&mut stream.chunk));
            check_length(plain.len())?;
        }
        M::decode(plain.as_slice()).map_err(damaged)
    }
}

/// The numbers of a row index's entry, which each stream of the column takes in turn.
pub(super) struct Positions<'a>(pub std::slice::Iter<'a, u64>);

impl Positions<'_> {
    pub fn next(&mut self) -> Result<usize> {
        let position = self.0.next().map(|&position| position as usize);
        position.ok_or_else(|| damaged("a row index is incomplete"))
    }
}

pub(super) struct Stream {
    stored: Bytes,
    compression: Compression,
    /// Where the next chunk starts in `stored`.
    next: usize,
    /// What is left of the current one.
    chunk: Bytes,
}

impl Stream {
    pub fn new(stored: Bytes, compression: Compression) -> Self {
        Self { stored, compression, next: 0, chunk: Bytes::new() }
    }

    /// Moves to the next chunk, if there is one.
    #[cold]
    fn refill(&mut self) -> Result<bool> {
        let start = self.next;
        if start >= self.stored.len() {
            return Ok(false);
        }
        if self.compression.kind == CompressionKind::None {
            (self.chunk, self.next) = (self.stored.slice(start..), self.stored.len());
            return Ok(true);
        }
        let &[a, b, c] = self.stored[start..].first_chunk().ok_or_else(truncated)?;
        self.next = start + 3 + (u32::from_le_bytes([a, b, c, 0]) >> 1) as usize;
        let chunk = self.stored.get(start + 3..self.next).ok_or_else(truncated)?;
        self.chunk = match a & 1 {
            1 => self.stored.slice_ref(chunk),
            _ => self.compression.decompress(chunk)?.into(),
        };
        Ok(true)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        while self.chunk.is_empty() {
            if !self.refill()? {
                return Err(truncated());
            }
        }
        Ok(self.chunk.get_u8())
    }

    /// Memory grows with the bytes that are really there, whatever `length` claims.
    pub fn take(&mut self, length: usize) -> Result<Bytes> {
        if self.chunk.is_empty() && length > 0 {
            self.refill()?;
        }
        if length <= self.chunk.len() {
            return Ok(self.chunk.split_to(length));
        }
        let mut bytes = Vec::with_capacity(length.min(MAX_CHUNK_BYTES));
        loop {
            let piece = self.chunk.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.chunk.split_to(piece));
            if bytes.len() == length {
                return Ok(bytes.into());
            }
            if !self.refill()? {
                return Err(truncated());
            }
        }
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u128> {
        if let Some(word) = self.chunk.first_chunk::<9>() {
            let mut value = 0;
            for (index, &byte) in word.iter().enumerate() {
                value |= u64::from(byte & 0x7F) << (7 * index);
                if byte < 0x80 {
                    self.chunk.advance(index + 1);
                    return Ok(value.into());
                }
            }
        }
        let mut value = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged("a number is too long"))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        (self.next, self.chunk) = (positions.next()?, Bytes::new());
        if self.compression.kind != CompressionKind::None {
            self.take(positions.next()?)?;
        }
        Ok(())
    }
}
