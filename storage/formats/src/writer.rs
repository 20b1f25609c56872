//! Batches to the bytes of a file.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use skep_model::{Result, error};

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
pub struct FileWriter {
    encoder: Box<dyn Encoder>,
    schema: SchemaRef,
}

impl FileWriter {
    pub(crate) fn new(encoder: Box<dyn Encoder>, schema: SchemaRef) -> Self {
        Self { encoder, schema }
    }

    /// Takes columns by position, in the Arrow types of the format's columns.
    /// Columnar formats return nothing until a row group is full.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Bytes> {
        let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())
            .map_err(|cause| error!(Internal, "rows do not fit the file's columns: {cause}"))?;
        gather(|out| self.encoder.write(&batch, out))
    }

    /// The memory that the writer holds, for the caller to account for.
    pub fn buffered_bytes(&self) -> usize {
        self.encoder.buffered_bytes()
    }

    /// Gives up that memory, at the cost of a smaller row group.
    pub fn flush(&mut self) -> Result<Bytes> {
        gather(|out| self.encoder.flush(out))
    }

    pub fn finish(mut self) -> Result<Bytes> {
        gather(|out| self.encoder.finish(out))
    }
}

fn gather(step: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Bytes> {
    let mut out = Vec::new();
    step(&mut out)?;
    Ok(out.into())
}
