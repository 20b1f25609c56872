//! Rows as lines of text, without a file around them: for TRANSFORM's pipes.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use skep_model::{Column, Properties, QueryContext, Result};

use crate::containers::Lines;
use crate::serdes::{self, Serde};
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub struct RowCodec {
    serde: Arc<dyn Serde>,
    schema: SchemaRef,
}

impl RowCodec {
    /// `serde` is a class whose records are lines, and `properties` are its own, such as
    /// `field.delim` and `serialization.last.column.takes.rest`.
    pub fn new(
        serde: &str,
        properties: &Properties,
        columns: &[Column],
        context: &QueryContext,
    ) -> Result<Self> {
        let settings = Settings::new(properties, &Properties::new(), columns, context)?;
        Ok(Self { serde: serdes::resolve(serde, &settings)?, schema: Column::schema(columns) })
    }

    /// Appends a line for each row.
    pub fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.serde.encode(batch, out, &mut |out| out.push(b'\n'))
    }

    /// Decodes whole lines. The last need not end in a newline.
    pub fn decode(&self, text: &[u8]) -> Result<RecordBatch> {
        let all: Vec<_> = (0..self.schema.fields().len()).collect();
        let (mut input, mut batches) = (Lines::new(text, 0, None), Vec::new());
        loop {
            let lines = input.read(usize::MAX, u64::MAX, 0)?;
            if lines.is_empty() {
                return Ok(arrow::compute::concat_batches(&self.schema, &batches)?);
            }
            let arrays = self.serde.decode(&lines, &all)?;
            let options = RecordBatchOptions::new().with_row_count(Some(lines.len()));
            batches.push(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?);
        }
    }
}
