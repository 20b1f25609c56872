//! A client's place in a result that is still being computed.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use skep_expr::Options;
use skep_model::{Result, bail};

use super::rowset::RowSet;

/// One fetch stops taking rows at this size, however many were asked for.
const MAX_FETCH_BYTES: usize = 16 << 20;
/// How much of a result is kept, so that its client can go back to the start.
const MAX_KEPT_BYTES: usize = 4 << 20;

pub struct Cursor {
    batches: BoxStream<'static, Result<RecordBatch>>,
    options: Options,
    /// Taken from `batches`, and not yet fetched.
    unread: VecDeque<RecordBatch>,
    /// All that was taken from `batches`, until that is too much.
    kept: Option<Vec<RecordBatch>>,
    kept_bytes: usize,
    position: usize,
    /// A fetch that is dropped half-way takes rows with it.
    is_fetching: bool,
}

impl Cursor {
    pub fn new(batches: BoxStream<'static, Result<RecordBatch>>, options: Options) -> Self {
        Self {
            batches: batches.fuse().boxed(),
            options,
            unread: VecDeque::new(),
            kept: Some(Vec::new()),
            kept_bytes: 0,
            position: 0,
            is_fetching: false,
        }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rewind(&mut self) -> Result<()> {
        match &self.kept {
            Some(kept) => self.unread = kept.iter().cloned().collect(),
            None if self.position == 0 => {}
            None => bail!(
                Unsupported,
                "FETCH_FIRST cannot go back once over {} MiB of a result have been read",
                MAX_KEPT_BYTES >> 20
            ),
        }
        self.position = 0;
        Ok(())
    }

    /// Adds the next rows to `rows`, and tells whether there may be more.
    pub async fn fill(&mut self, rows: &mut RowSet<'_>, max_rows: usize) -> Result<bool> {
        if std::mem::replace(&mut self.is_fetching, true) {
            bail!(Cancelled, "Rows were lost with the connection of an earlier fetch");
        }
        let mut more = true;
        while rows.rows() < max_rows && rows.bytes() < MAX_FETCH_BYTES {
            let Some(batch) = self.next().await? else {
                more = false;
                break;
            };
            let taken = batch.num_rows().min(max_rows - rows.rows());
            rows.push(&batch.slice(0, taken), &self.options)?;
            self.position += taken;
            if taken < batch.num_rows() {
                self.unread.push_front(batch.slice(taken, batch.num_rows() - taken));
            }
        }
        self.is_fetching = false;
        Ok(more)
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(batch) = self.unread.pop_front() {
            return Ok(Some(batch));
        }
        let batch = self.batches.try_next().await?;
        if let (Some(batch), Some(kept)) = (&batch, &mut self.kept) {
            kept.push(batch.clone());
            self.kept_bytes += batch.get_array_memory_size();
            self.kept.take_if(|_| self.kept_bytes > MAX_KEPT_BYTES);
        }
        Ok(batch)
    }
}
