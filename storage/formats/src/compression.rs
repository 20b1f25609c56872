//! Hadoop's compression codecs.

use std::io::{self, BufRead, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use skep_model::{Error, QueryContext, Result, bail, error};

use crate::file::{MAX_RECORD_BYTES, check_length, damaged};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// A zlib stream.
    Deflate,
    Gzip,
    Bzip2,
    /// Snappy and LZ4 are raw blocks, each after Hadoop's lengths.
    Snappy,
    Lz4,
    Zstd,
}

const PACKAGE: &str = "org.apache.hadoop.io.compress.";

const CODECS: [(Codec, &str, &str); 7] = [
    (Codec::Deflate, "DefaultCodec", ".deflate"),
    (Codec::Deflate, "DeflateCodec", ".deflate"),
    (Codec::Gzip, "GzipCodec", ".gz"),
    (Codec::Bzip2, "BZip2Codec", ".bz2"),
    (Codec::Snappy, "SnappyCodec", ".snappy"),
    (Codec::Lz4, "Lz4Codec", ".lz4"),
    (Codec::Zstd, "ZStandardCodec", ".zst"),
];

/// Fits in the 256 KiB buffer of Hadoop's readers, even if it does not shrink.
const BLOCK_BYTES: usize = 128 << 10;

impl Codec {
    /// As in Hadoop, the name alone tells whether a text file is compressed.
    pub fn of_file(name: &str) -> Result<Option<Self>> {
        if name.ends_with(".lzo") || name.ends_with(".lzo_deflate") {
            bail!(Unsupported, "LZO files are not supported");
        }
        Ok(CODECS.iter().find(|(.., extension)| name.ends_with(extension)).map(|entry| entry.0))
    }

    pub fn of_class(class: &str) -> Result<Self> {
        let name = class.trim().strip_prefix(PACKAGE);
        let entry = CODECS.iter().find(|entry| Some(entry.1) == name);
        let codec = entry.map(|entry| entry.0);
        codec.ok_or_else(|| error!(Unsupported, "compression codec {class} is not supported"))
    }

    /// What `hive.exec.compress.output` asks for.
    pub fn of_output(context: &QueryContext) -> Result<Option<Self>> {
        if !context.flag("hive.exec.compress.output", false) {
            return Ok(None);
        }
        let class = (context.setting("mapreduce.output.fileoutputformat.compress.codec"))
            .or_else(|| context.setting("mapred.output.compression.codec"));
        class.map_or(Ok(Self::Deflate), Self::of_class).map(Some)
    }

    fn entry(self) -> (Self, &'static str, &'static str) {
        CODECS.into_iter().find(|entry| entry.0 == self).unwrap_or(CODECS[0])
    }

    pub fn class(self) -> String {
        format!("{PACKAGE}{}", self.entry().1)
    }

    pub fn extension(self) -> &'static str {
        self.entry().2
    }

    /// Reads on through streams that were joined end to end.
    pub fn reader<'a>(self, input: impl BufRead + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
        Ok(Box::new(Checked(match self {
            Self::Deflate => Box::new(ZlibStreams { input, stream: None }),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Snappy | Self::Lz4 => {
                Box::new(Blocks { codec: self, input, owed: 0, block: io::Cursor::default() })
            }
        })))
    }

    pub fn decompress(self, compressed: &[u8]) -> Result<Bytes> {
        read_all(self.reader(compressed)?, MAX_RECORD_BYTES).map(Bytes::from)
    }

    pub fn compress(self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (mut compressor, mut out) = (self.compressor()?, Vec::new());
        compressor.write(bytes, &mut out)?;
        compressor.finish(&mut out)?;
        Ok(out)
    }

    pub(crate) fn compressor(self) -> Result<Compressor> {
        let level = FAST_DEFLATE;
        Ok(match self {
            Self::Deflate => Compressor::Deflate(flate2::write::ZlibEncoder::new(vec![], level)),
            Self::Gzip => Compressor::Gzip(flate2::write::GzEncoder::new(vec![], level)),
            Self::Bzip2 => {
                Compressor::Bzip2(bzip2::write::BzEncoder::new(vec![], Default::default()))
            }
            Self::Zstd => Compressor::Zstd(zstd::Encoder::new(vec![], 0)?),
            Self::Snappy | Self::Lz4 => Compressor::Blocks(self),
        })
    }
}

/// Near the default level in size, at over twice its speed.
pub(crate) const FAST_DEFLATE: Compression = Compression::new(2);

pub(crate) enum Compressor {
    Deflate(flate2::write::ZlibEncoder<Vec<u8>>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Blocks(Codec),
}

impl Compressor {
    pub fn write(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Deflate(it) => it.write_all(bytes).map(|()| out.append(it.get_mut()))?,
            Self::Gzip(it) => it.write_all(bytes).map(|()| out.append(it.get_mut()))?,
            Self::Bzip2(it) => it.write_all(bytes).map(|()| out.append(it.get_mut()))?,
            Self::Zstd(it) => it.write_all(bytes).map(|()| out.append(it.get_mut()))?,
            Self::Blocks(codec) => {
                for block in bytes.chunks(BLOCK_BYTES) {
                    let compressed = match codec {
                        Codec::Snappy => snappy(block)?,
                        _ => lz4_flex::block::compress(block),
                    };
                    out.extend((block.len() as u32).to_be_bytes());
                    out.extend((compressed.len() as u32).to_be_bytes());
                    out.extend(compressed);
                }
            }
        }
        Ok(())
    }

    pub fn finish(self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(match self {
            Self::Deflate(it) => it.finish()?,
            Self::Gzip(it) => it.finish()?,
            Self::Bzip2(it) => it.finish()?,
            Self::Zstd(it) => it.finish()?,
            Self::Blocks(_) => Vec::new(),
        });
        Ok(())
    }
}

pub(crate) fn snappy(bytes: &[u8]) -> Result<Vec<u8>> {
    snap::raw::Encoder::new().compress_vec(bytes).map_err(|cause| error!(Limit, "{cause}"))
}

pub(crate) fn unsnappy(compressed: &[u8], limit: usize) -> Result<Vec<u8>> {
    if snap::raw::decompress_len(compressed).map_err(damaged)? > limit {
        return Err(too_long());
    }
    snap::raw::Decoder::new().decompress_vec(compressed).map_err(damaged)
}

/// Deflate with no header, as ORC and Avro have it.
pub(crate) fn raw_deflate(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), FAST_DEFLATE);
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

pub(crate) fn raw_inflate(compressed: &[u8], limit: usize) -> Result<Vec<u8>> {
    read_all(Checked(Box::new(flate2::bufread::DeflateDecoder::new(compressed))), limit)
}

pub(crate) fn read_all(reader: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(64 << 10));
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_long()) } else { Ok(bytes) }
}

fn too_long() -> Error {
    damaged("a block is longer than it may be")
}

/// Reports a decompressor's own errors as damage, and passes on the store's.
struct Checked<'a>(Box<dyn Read + Send + 'a>);

impl Read for Checked<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| match error.get_ref() {
            Some(inner) if inner.is::<Error>() => error,
            _ => io::Error::other(damaged(error)),
        })
    }
}

struct ZlibStreams<R> {
    input: R,
    /// The stream that has begun and not ended.
    stream: Option<flate2::Decompress>,
}

impl<R: BufRead> Read for ZlibStreams<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            if out.is_empty() || (input.is_empty() && self.stream.is_none()) {
                return Ok(0);
            }
            let stream = self.stream.get_or_insert_with(|| flate2::Decompress::new(true));
            let before = (stream.total_in(), stream.total_out());
            let status = stream.decompress(input, out, flate2::FlushDecompress::None)?;
            let (read, written) = (stream.total_in() - before.0, stream.total_out() - before.1);
            self.input.consume(read as usize);
            if status == flate2::Status::StreamEnd {
                self.stream = None;
            } else if read == 0 && written == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if written > 0 {
                return Ok(written as usize);
            }
        }
    }
}

/// Each block is its plain length, then compressed pieces, each after its own length.
struct Blocks<R> {
    codec: Codec,
    input: R,
    /// Plain bytes of the current block that are still to come.
    owed: usize,
    block: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Blocks<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut length = [0; 4];
        self.input.read_exact(&mut length)?;
        check_length(i32::from_be_bytes(length)).map_err(io::Error::other)
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() {
            if self.owed == 0 {
                if self.input.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.owed = self.length()?;
                continue;
            }
            let (length, mut piece) = (self.length()?, Vec::new());
            if self.input.by_ref().take(length as u64).read_to_end(&mut piece)? < length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let plain = match self.codec {
                Codec::Snappy => unsnappy(&piece, self.owed),
                // LZ4 shrinks nothing by more than 255 times.
                _ => lz4_flex::block::decompress(&piece, self.owed.min(length * 255))
                    .map_err(damaged),
            };
            let plain = plain.map_err(io::Error::other)?;
            self.owed -= plain.len();
            self.block = io::Cursor::new(plain);
        }
        self.block.read(out)
    }
}
