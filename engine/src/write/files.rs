//! One thread's share of a write: rows in, staged files out, in bounded memory.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use skep_fs::StagedFile;
use skep_metastore::PartitionValues;
use skep_model::Result;

use super::sink::{Place, Sink};

/// Rows for several files wait until they take this much, so that each file gets long runs.
const GATHERED_BYTES: usize = 32 << 20;
const BATCH_ROWS: usize = 8192;
/// A guess at the buffers that an open file has beside its rows.
const OPEN_FILE_BYTES: usize = 512 << 10;

/// The rows of one bucket of one partition.
struct Slot {
    place: Arc<Place>,
    bucket: Option<usize>,
    /// Batch and row, in `FileSet::gathered`.
    waiting: Vec<(usize, usize)>,
    file: Option<OpenFile>,
}

struct OpenFile {
    encoder: skep_formats::FileWriter,
    bytes: skep_fs::FileWriter,
}

impl Slot {
    fn memory(&self) -> usize {
        self.file.as_ref().map_or(0, |file| OPEN_FILE_BYTES + file.encoder.buffered_bytes())
    }
}

pub(super) struct FileSet {
    sink: Arc<Sink>,
    /// Names this thread's files.
    number: usize,
    slots: Vec<Slot>,
    /// By the encoded values of the key columns. Keys that differ may share a slot: NULL and ''.
    by_key: HashMap<Box<[u8]>, usize>,
    by_partition: HashMap<(PartitionValues, Option<usize>), usize>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    open_bytes: usize,
    reservation: MemoryReservation,
    finished: Vec<(Arc<Place>, StagedFile)>,
}

impl FileSet {
    pub fn new(sink: Arc<Sink>, number: usize, reservation: MemoryReservation) -> Self {
        Self {
            sink,
            number,
            slots: Vec::new(),
            by_key: HashMap::new(),
            by_partition: HashMap::new(),
            gathered: Vec::new(),
            gathered_bytes: 0,
            open_bytes: 0,
            reservation,
            finished: Vec::new(),
        }
    }

    /// Writes all of `input`, keeping its order within each file. Also counts its rows.
    pub async fn write(
        mut self,
        mut input: SendableRecordBatchStream,
    ) -> Result<(Vec<(Arc<Place>, StagedFile)>, u64)> {
        let width = self.sink.width();
        let data_columns: Vec<_> = (0..width).collect();
        let schema = input.schema();
        let keys = schema.fields()[width..].iter().map(|f| SortField::new(f.data_type().clone()));
        let converter = RowConverter::new(keys.collect())?;
        let mut rows = 0;
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            rows += batch.num_rows() as u64;
            let runs = self.runs(&batch, &converter)?;
            self.add(batch.project(&data_columns)?, &runs).await?;
            tokio::task::coop::consume_budget().await;
        }
        self.write_gathered(true).await?;
        Ok((self.finished, rows))
    }

    /// The slot and the length of each run of rows that have one key.
    fn runs(
        &mut self,
        batch: &RecordBatch,
        converter: &RowConverter,
    ) -> Result<Vec<(usize, usize)>> {
        let key_columns = &batch.columns()[self.sink.width()..];
        if key_columns.is_empty() {
            return Ok(vec![(self.slot(&[], batch, 0)?, batch.num_rows())]);
        }
        let keys = converter.convert_columns(key_columns)?;
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for (row, key) in keys.iter().enumerate() {
            match runs.last_mut() {
                Some((_, length)) if key == keys.row(row - 1) => *length += 1,
                _ => match self.by_key.get(key.data()) {
                    Some(&slot) => runs.push((slot, 1)),
                    None => runs.push((self.slot(key.data(), batch, row)?, 1)),
                },
            }
        }
        Ok(runs)
    }

    fn slot(&mut self, key: &[u8], batch: &RecordBatch, row: usize) -> Result<usize> {
        let values = self.sink.partition_of(batch, row)?;
        let bucket = (batch.columns().last().filter(|_| self.sink.is_bucketed()))
            .map(|buckets| buckets.as_primitive::<Int32Type>().value(row) as usize);
        let partition = (values, bucket);
        let slot = match self.by_partition.get(&partition) {
            Some(&slot) => slot,
            None => {
                let place = self.sink.place(&partition.0)?;
                self.slots.push(Slot { place, bucket, waiting: Vec::new(), file: None });
                self.by_partition.insert(partition, self.slots.len() - 1);
                self.slots.len() - 1
            }
        };
        self.by_key.insert(key.into(), slot);
        Ok(slot)
    }

    async fn add(&mut self, batch: RecordBatch, runs: &[(usize, usize)]) -> Result<()> {
        if let [(slot, _)] = *runs
            && self.slots[slot].waiting.is_empty()
        {
            self.encode(slot, &batch)?;
            return self.keep_within_memory().await;
        }
        let mut start = 0;
        for &(slot, length) in runs {
            let rows = (start..start + length).map(|row| (self.gathered.len(), row));
            self.slots[slot].waiting.extend(rows);
            start += length;
        }
        self.gathered_bytes += batch.get_array_memory_size() + start * size_of::<(usize, usize)>();
        self.gathered.push(batch);
        if self.gathered_bytes >= GATHERED_BYTES.min(self.sink.memory_per_thread() / 2) {
            self.write_gathered(false).await?;
        }
        self.keep_within_memory().await
    }

    async fn write_gathered(&mut self, is_last: bool) -> Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        let gathered: Vec<_> = gathered.iter().collect();
        for slot in 0..self.slots.len() {
            for rows in std::mem::take(&mut self.slots[slot].waiting).chunks(BATCH_ROWS) {
                self.encode(slot, &interleave_record_batch(&gathered, rows)?)?;
                tokio::task::coop::consume_budget().await;
            }
            match is_last {
                true => self.finish(slot).await?,
                false => self.keep_within_memory().await?,
            }
        }
        self.gathered_bytes = 0;
        Ok(())
    }

    fn encode(&mut self, slot: usize, batch: &RecordBatch) -> Result<()> {
        let slot = &mut self.slots[slot];
        self.open_bytes -= slot.memory();
        let file = match &mut slot.file {
            Some(file) => file,
            None => slot.file.insert(OpenFile {
                encoder: slot.place.format.writer()?,
                bytes: self.sink.create_file(&slot.place)?,
            }),
        };
        file.bytes.write_all(&file.encoder.write(batch)?)?;
        self.open_bytes += slot.memory();
        Ok(())
    }

    /// Frees the largest files' memory, at the cost of smaller row groups and then of more files.
    async fn keep_within_memory(&mut self) -> Result<()> {
        loop {
            let needed = self.open_bytes + self.gathered_bytes;
            if needed <= self.sink.memory_per_thread()
                && self.reservation.try_resize(needed).is_ok()
            {
                return Ok(());
            }
            let largest = (0..self.slots.len()).max_by_key(|&slot| self.slots[slot].memory());
            let Some(largest) = largest else { return Ok(()) };
            let slot = &mut self.slots[largest];
            let before = slot.memory();
            if let Some(file) = slot.file.as_mut().filter(|_| before > 4 * OPEN_FILE_BYTES) {
                file.bytes.write_all(&file.encoder.flush()?)?;
                self.open_bytes = self.open_bytes - before + slot.memory();
                if slot.memory() < before {
                    continue;
                }
            }
            if self.open_bytes == slot.memory() {
                // One file must stay open, whatever the query beneath has left in the pool.
                self.reservation.resize(self.open_bytes + self.gathered_bytes);
                return Ok(());
            }
            self.finish(largest).await?;
        }
    }

    async fn finish(&mut self, slot: usize) -> Result<()> {
        let slot = &mut self.slots[slot];
        self.open_bytes -= slot.memory();
        let Some(OpenFile { encoder, mut bytes }) = slot.file.take() else { return Ok(()) };
        bytes.write_all(&encoder.finish()?)?;
        // Hive reads a file's bucket from its name.
        let number = slot.bucket.unwrap_or(self.number);
        let name = format!("{number:06}_0{}", slot.place.format.extension());
        self.finished.push((slot.place.clone(), bytes.finish(&name).await?));
        Ok(())
    }
}
