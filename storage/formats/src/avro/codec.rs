//! How the blocks of an Avro file are compressed.

use bytes::Bytes;
use skep_model::{Result, bail};

use crate::compression::{Codec, raw_deflate, raw_inflate, snappy, unsnappy};
use crate::file::{MAX_RECORD_BYTES, damaged, truncated};

#[derive(Clone, Copy)]
pub(super) enum BlockCodec {
    Null,
    Deflate,
    /// The checksum of the plain bytes follows them.
    Snappy,
    Stream(Codec),
}

impl BlockCodec {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "null" => Self::Null,
            "deflate" => Self::Deflate,
            "snappy" => Self::Snappy,
            "bzip2" => Self::Stream(Codec::Bzip2),
            "zstandard" => Self::Stream(Codec::Zstd),
            _ => bail!(Unsupported, "Avro codec {name} is not supported"),
        })
    }

    pub fn compress(self, plain: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Null => Ok(plain),
            Self::Deflate => raw_deflate(&plain),
            Self::Snappy => {
                Ok([snappy(&plain)?, crc32fast::hash(&plain).to_be_bytes().into()].concat())
            }
            Self::Stream(codec) => codec.compress(&plain),
        }
    }

    pub fn decompress(self, block: Bytes) -> Result<Bytes> {
        match self {
            Self::Null => Ok(block),
            Self::Deflate => raw_inflate(&block, MAX_RECORD_BYTES).map(Bytes::from),
            Self::Snappy => {
                let (compressed, checksum) = block.split_last_chunk().ok_or_else(truncated)?;
                let plain = unsnappy(compressed, MAX_RECORD_BYTES)?;
                match crc32fast::hash(&plain).to_be_bytes() == *checksum {
                    true => Ok(plain.into()),
                    false => Err(damaged("a block's checksum is wrong")),
                }
            }
            Self::Stream(codec) => codec.decompress(&block),
        }
    }
}
