//! What an action writes for the job's log.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

/// The end of the output that is kept.
const MAX_BYTES: usize = 256 << 10;

/// Clones are the same transcript.
#[derive(Clone, Default)]
pub struct Transcript(Arc<Mutex<Tail>>);

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
}

impl Transcript {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = self.0.lock();
        tail.bytes.extend(bytes);
        let excess = tail.bytes.len().saturating_sub(MAX_BYTES);
        tail.bytes.drain(..excess);
        tail.dropped += excess;
    }

    pub fn line(&self, line: impl Display) {
        self.push(format!("{line}\n").as_bytes());
    }

    pub fn text(&self) -> String {
        let mut tail = self.0.lock();
        let text = String::from_utf8_lossy(tail.bytes.make_contiguous()).into_owned();
        match tail.dropped {
            0 => text,
            dropped => format!("[{dropped} earlier bytes are not kept]\n{text}"),
        }
    }
}

impl io::Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
