//! Rows in, staged files out, in bounded memory.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use skep_fs::StagedFile;
use skep_metastore::PartitionValues;
use skep_model::Result;
use tokio::task::JoinSet;

use super::sink::{Place, Sink};
use crate::execution::joined;

/// Rows for several files wait until they take this much, so that each file gets long runs.
const GATHERED_BYTES: usize = 32 << 20;
/// Or until they are this many for each file. The sooner, the more are still in the processor's cache.
const LONG_RUN: usize = 4096;
const BATCH_ROWS: usize = 8192;
/// A guess at the buffers that an open file has beside its rows.
const OPEN_FILE_BYTES: usize = 512 << 10;

/// A thread with fewer rows than this makes no files of its own.
const FEW_ROWS: usize = 100_000;

/// What one writer has made.
pub(super) struct Written {
    pub files: Vec<(Arc<Place>, StagedFile)>,
    pub rows: u64,
}

enum Share {
    Written(Written),
    Few(Vec<RecordBatch>),
}

/// Writes each of the plan's partitions on a thread of its own. Those that have few rows share
/// one writer, so that a small result is the one file `000000_0`, as scripts expect.
pub(super) async fn write(
    sink: Arc<Sink>,
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Vec<Written>> {
    let (schema, writer_count) = (plan.schema(), Arc::new(AtomicUsize::new(0)));
    let (limit, pool) = (gathering_limit(&sink), context.memory_pool().clone());
    let writer = move || {
        let memory = MemoryConsumer::new("file writer").with_can_spill(true).register(&pool);
        let number = writer_count.fetch_add(1, Ordering::Relaxed);
        FileSet::new(sink.clone(), schema.clone(), number, memory)
    };
    let mut threads = JoinSet::new();
    for part in 0..plan.output_partitioning().partition_count() {
        let (mut input, writer) = (plan.execute(part, context.clone())?, writer.clone());
        threads.spawn(async move {
            let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
            while rows < FEW_ROWS && bytes < limit {
                let Some(batch) = input.try_next().await? else {
                    return Ok((part, Share::Few(held)));
                };
                rows += batch.num_rows();
                bytes += batch.get_array_memory_size();
                held.push(batch);
            }
            let written = writer().write(stream::iter(held).map(Ok).chain(input)).await?;
            Ok((part, Share::Written(written)))
        });
    }
    let (mut all, mut few) = (Vec::new(), BTreeMap::new());
    while let Some(share) = threads.join_next().await {
        match joined(share)? {
            (_, Share::Written(written)) => all.push(written),
            (part, Share::Few(batches)) => _ = few.insert(part, batches),
        }
    }
    let few: Vec<_> = few.into_values().flatten().map(Ok).collect();
    all.push(writer().write(stream::iter(few)).await?);
    Ok(all)
}

fn gathering_limit(sink: &Sink) -> usize {
    GATHERED_BYTES.min(sink.memory_per_thread() / 2)
}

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

/// One writer's files.
struct FileSet {
    sink: Arc<Sink>,
    schema: SchemaRef,
    /// Names the files.
    number: usize,
    slots: Vec<Slot>,
    /// By the encoded values of the key columns. Keys that differ may share a slot: NULL and ''.
    by_key: HashMap<Box<[u8]>, usize>,
    by_partition: HashMap<(PartitionValues, Option<usize>), usize>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    gathered_rows: usize,
    open_bytes: usize,
    reservation: MemoryReservation,
    finished: Vec<(Arc<Place>, StagedFile)>,
}

impl FileSet {
    fn new(
        sink: Arc<Sink>,
        schema: SchemaRef,
        number: usize,
        reservation: MemoryReservation,
    ) -> Self {
        Self {
            sink,
            schema,
            number,
            slots: Vec::new(),
            by_key: HashMap::new(),
            by_partition: HashMap::new(),
            gathered: Vec::new(),
            gathered_bytes: 0,
            gathered_rows: 0,
            open_bytes: 0,
            reservation,
            finished: Vec::new(),
        }
    }

    /// Writes all of `input`, keeping its order within each file.
    async fn write(
        mut self,
        mut input: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Unpin,
    ) -> Result<Written> {
        let width = self.sink.width();
        let data_columns: Vec<_> = (0..width).collect();
        let schema = self.schema.clone();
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
        if rows == 0 && self.sink.needs_a_file() {
            let nothing = RecordBatch::new_empty(schema);
            let slot = self.slot(&[], &nothing, 0)?;
            self.encode(slot, &nothing)?;
        }
        self.write_gathered(true).await?;
        Ok(Written { files: self.finished, rows })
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
        self.gathered_rows += start;
        if self.gathered_bytes >= gathering_limit(&self.sink)
            || self.gathered_rows >= LONG_RUN * self.slots.len()
        {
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
        (self.gathered_bytes, self.gathered_rows) = (0, 0);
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
        slot.place.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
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
        let name = self.sink.file_name(&slot.place, slot.bucket.unwrap_or(self.number));
        self.finished.push((slot.place.clone(), bytes.finish(&name).await?));
        Ok(())
    }
}
