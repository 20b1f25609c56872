//! Rows as lines of text, without a file around them: for TRANSFORM's pipes.

use arrow::array::RecordBatch;
use skep_model::{Column, Properties, QueryContext, Result, bail};

#[derive(Clone, Debug)]
pub struct RowCodec {}

impl RowCodec {
    /// `serde` is a class whose records are lines, and `properties` are its own, such as
    /// `field.delim` and `serialization.last.column.takes.rest`.
    pub fn new(
        serde: &str,
        _properties: &Properties,
        _columns: &[Column],
        _context: &QueryContext,
    ) -> Result<Self> {
        bail!(Unsupported, "SerDe {serde} is not supported")
    }

    /// Appends a line for each row.
    pub fn encode(&self, _batch: &RecordBatch, _out: &mut Vec<u8>) -> Result<()> {
        unreachable!()
    }

    /// Decodes whole lines. The last need not end in a newline.
    pub fn decode(&self, _lines: &[u8]) -> Result<RecordBatch> {
        unreachable!()
    }
}
