//! Batches to the bytes of a file.

use arrow::array::RecordBatch;
use bytes::Bytes;
use skep_model::Result;

/// One format's side of a [`FileWriter`]. It appends the bytes that are final to `out`.
pub(crate) trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;

    /// The memory held for rows that are not yet in `out`.
    fn buffered_bytes(&self) -> usize {
        0
    }

    /// Ends the current row group or stripe early.
    fn flush(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

/// Encodes one file. It does no I/O: the file is all the returned bytes, in order.
pub struct FileWriter(pub(crate) Box<dyn Encoder>);

impl FileWriter {
    /// Takes columns by position, in the Arrow types of the format's columns.
    /// Columnar formats return nothing until a row group is full.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Bytes> {
        gather(|out| self.0.write(batch, out))
    }

    /// The memory that the writer holds, for the caller to account for.
    pub fn buffered_bytes(&self) -> usize {
        self.0.buffered_bytes()
    }

    /// Gives up that memory, at the cost of a smaller row group.
    pub fn flush(&mut self) -> Result<Bytes> {
        gather(|out| self.0.flush(out))
    }

    pub fn finish(mut self) -> Result<Bytes> {
        gather(|out| self.0.finish(out))
    }
}

fn gather(step: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Bytes> {
    let mut out = Vec::new();
    step(&mut out)?;
    Ok(out.into())
}
