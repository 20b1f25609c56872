//! A stored file, as the decoders see it: plain blocking reads.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use skep_model::{Error, ErrorKind, Result, bail, error};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// The most that one line, record, block or footer may hold.
pub(crate) const MAX_RECORD_BYTES: usize = 1 << 30;

/// Reads block, so they belong inside [`decode`].
#[derive(Clone, Debug)]
pub(crate) struct File {
    store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
}

impl File {
    pub fn new(store: &Arc<dyn ObjectStore>, meta: &ObjectMeta) -> Self {
        Self { store: store.clone(), meta: meta.clone() }
    }

    /// Another file of the same store.
    pub fn sibling(&self, meta: &ObjectMeta) -> Self {
        Self::new(&self.store, meta)
    }

    pub async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.meta.size) {
            return Err(truncated());
        }
        // Stores refuse an empty range.
        let wanted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        let mut fetched = match wanted.as_slice() {
            [] => Vec::new(),
            [range] => vec![self.store.get_range(&self.meta.location, range.clone()).await?],
            _ => self.store.get_ranges(&self.meta.location, &wanted).await?,
        }
        .into_iter();
        let mut next = |range: &Range<u64>| {
            let bytes = if range.is_empty() { Some(Bytes::new()) } else { fetched.next() };
            bytes.filter(|bytes| bytes.len() as u64 == range.end - range.start)
        };
        ranges.iter().map(|range| next(range).ok_or_else(truncated)).collect()
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        Handle::current().block_on(self.fetch(ranges))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }

    /// Reads on from `position` to the file's end.
    pub fn reader(&self, position: u64) -> FileReader {
        FileReader { file: self.clone(), position, fetched: Bytes::new(), step: 64 << 10 }
    }
}

pub(crate) struct FileReader {
    file: File,
    position: u64,
    fetched: Bytes,
    /// Grows, so that a header or a LIMIT costs little and a scan makes few requests.
    step: u64,
}

impl FileReader {
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn is_at_end(&self) -> bool {
        self.position >= self.file.meta.size
    }

    /// The next `length` bytes.
    pub fn bytes(&mut self, length: usize) -> Result<Bytes> {
        if length > self.fetched.len() {
            let end = self.position + length as u64;
            let ahead = self.file.meta.size.min(self.position + self.next_step());
            self.fetched = self.file.read(self.position..end.max(ahead))?;
        }
        self.position += length as u64;
        Ok(self.fetched.split_to(length))
    }

    /// As [`Self::bytes`], and cheaper for a few.
    #[inline]
    pub fn with_bytes<T>(&mut self, length: usize, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let Some(bytes) = self.fetched.get(..length) else { return Ok(read(&self.bytes(length)?)) };
        let value = read(bytes);
        self.consume(length);
        Ok(value)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.with_bytes(N, |bytes| std::array::from_fn(|index| bytes[index]))
    }

    /// A number of varying length, which `take` knows how to read.
    pub fn number(&mut self, take: fn(&mut &[u8]) -> Option<i64>) -> Result<i64> {
        let mut bytes = [0; 10];
        for length in 1..=bytes.len() {
            [bytes[length - 1]] = self.array()?;
            if let Some(number) = take(&mut &bytes[..length]) {
                return Ok(number);
            }
        }
        Err(damaged("a number is too long"))
    }

    /// Moves past the first occurrence of `marker` that starts in `range`, if there is one.
    pub fn seek_past(&mut self, marker: &[u8], range: &Range<u64>) -> Result<bool> {
        let (mut start, length) = (range.start, marker.len() as u64);
        while start < range.end {
            let next = range.end.min(start + (256 << 10));
            let window = self.file.read(start..self.file.meta.size.min(next + length - 1))?;
            if let Some(found) = memchr::memmem::find(&window, marker) {
                *self = self.file.reader(start + found as u64 + length);
                return Ok(true);
            }
            start = next;
        }
        Ok(false)
    }

    fn next_step(&mut self) -> u64 {
        let step = self.step;
        self.step = (step * 4).min(4 << 20);
        step
    }
}

impl BufRead for FileReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.fetched.is_empty() && !self.is_at_end() {
            let step = self.next_step();
            let end = self.file.meta.size.min((self.position / step + 1) * step);
            self.fetched = self.file.read(self.position..end).map_err(io::Error::other)?;
        }
        Ok(&self.fetched)
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.fetched.advance(amount);
        self.position += amount as u64;
    }
}

impl Read for FileReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}

pub(crate) fn truncated() -> Error {
    error!(Corrupt, "the file is truncated or damaged: its data ends early")
}

/// For what a decompressor or a parser of metadata reports.
pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Corrupt, "the file is truncated or damaged: {cause}")
}

/// A length that a file states, if it is a possible one.
pub(crate) fn check_length(length: impl TryInto<usize>) -> Result<usize> {
    match length.try_into() {
        Ok(length) if length <= MAX_RECORD_BYTES => Ok(length),
        _ => bail!(Corrupt, "the file is damaged: it states a length below 0 or over 1 GiB"),
    }
}

/// Runs one step of decoding on a thread that may block, starting at once if one is free. A panic
/// becomes an error.
pub(crate) fn decode<T: Send + 'static>(
    step: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    // A step waits for its store, which may need a blocking thread too: some must be left over.
    static THREADS: Semaphore = Semaphore::const_new(128);
    let start = move |permit| {
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            step()
        })
    };
    let task = match THREADS.try_acquire() {
        Ok(permit) => start(Some(permit)).left_future(),
        Err(_) => THREADS.acquire().then(|permit| start(permit.ok())).right_future(),
    };
    task.map(|outcome| {
        outcome.map_err(|error| match error.is_panic() {
            true => damaged(error),
            false => Error::new(ErrorKind::Cancelled, "the scan was cancelled"),
        })?
    })
}
