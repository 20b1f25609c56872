//! Reads one range of a file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
    FileStreamBuilder,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{TryEmitter, async_try_stream};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::filter::{Chunk, Filter};
use super::{Caching, ScanSource};
use crate::batch;
use crate::cache::{Block, Blocks, Filling, Key, Lookup};
use crate::integers::{Integer, with_integer_type};
use crate::key_set::KeySet;

/// The rows of every cached block but a range's last, so that the blocks of all columns line up.
const BLOCK_ROWS: usize = 1 << 16;

type Emitter = TryEmitter<RecordBatch, DataFusionError>;

pub(super) struct Opener(Arc<Reader>);

struct Reader {
    source: ScanSource,
    store: Arc<dyn ObjectStore>,
    store_url: ObjectStoreUrl,
    filter: Filter,
    /// The columns of the files that the filter or the projection reads.
    stored: Vec<usize>,
    /// The projection's input.
    projected: Vec<usize>,
    projected_schema: SchemaRef,
    projector: Projector,
    /// Whether a column is cached when it is first read, rather than when it is read again.
    caches_at_once: bool,
    has_limit: bool,
    cached_rows: Count,
}

impl Opener {
    pub fn new(
        source: &ScanSource,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Self> {
        let table = source.table_schema().table_schema();
        let filter = Filter::new(&source.filters, &source.key_filters, table)?;
        let projected = source.projection.column_indices();
        let projected_schema = Arc::new(table.project(&projected)?);
        let projection = (source.projection.clone())
            .try_map_exprs(|expr| reassign_expr_columns(expr, &projected_schema))?;
        let mut stored: Vec<_> = filter.columns().chain(projected.iter().copied()).collect();
        stored.retain(|&column| column < source.table_schema().file_schema().fields().len());
        stored.sort_unstable();
        stored.dedup();
        // In a large table, a first query is better served by skipping than by reading everything.
        let files = config.file_groups.iter().flat_map(|group| group.iter());
        let bytes: u64 = files.map(PartitionedFile::effective_size).sum();
        let is_small = |caching: &Caching| bytes <= caching.cache.capacity() as u64 / 4;
        Ok(Self(Arc::new(Reader {
            source: source.clone(),
            store,
            store_url: config.object_store_url.clone(),
            filter,
            stored,
            projector: projection.make_projector(&projected_schema)?,
            projected,
            projected_schema,
            caches_at_once: source.caching.as_ref().is_some_and(is_small),
            has_limit: config.limit.is_some(),
            cached_rows: MetricBuilder::new(&source.metrics).counter("cached_rows", partition),
        })))
    }
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let reader = Arc::clone(&self.0);
        let batches = async_try_stream(|mut out| async move { reader.read(file, &mut out).await });
        Ok(std::future::ready(Ok(batches.boxed())).boxed())
    }
}

/// Which of a range's columns the cache has, and which are to be put there.
#[derive(Default)]
struct Held {
    hits: Vec<(usize, Blocks)>,
    misses: Vec<usize>,
    fillings: Vec<Option<Filling>>,
}

impl Reader {
    async fn read(&self, file: PartitionedFile, out: &mut Emitter) -> Result<()> {
        let mut blocks = vec![None; self.source.table_schema().file_schema().fields().len()];
        for value in &file.partition_values {
            blocks.push(Some(Arc::new(Block::Constant(value.to_array()?))));
        }
        let mut chunk = Chunk { blocks, rows: 0 };
        if self.filter.rules_out(&chunk)? {
            return Ok(());
        }
        match self.held(&file) {
            Some(held) if held.misses.is_empty() => {
                for index in 0..held.hits[0].1.len() {
                    held.put_hits(index, &mut chunk);
                    self.cached_rows.add(chunk.rows);
                    self.emit(&chunk, out).await?;
                }
                Ok(())
            }
            Some(held) => self.fill(file, held, chunk, out).await,
            None => {
                let mut batches = self.open(file, &self.stored, self.pruning_filters()?)?;
                while let Some(batch) = batches.try_next().await? {
                    chunk.rows = batch.num_rows();
                    for (&column, array) in self.stored.iter().zip(batch.columns()) {
                        chunk.blocks[column] = Some(Arc::new(Block::Plain(Arc::clone(array))));
                    }
                    self.emit(&chunk, out).await?;
                }
                Ok(())
            }
        }
    }

    /// `None` if the range is to be read past the cache.
    fn held(&self, file: &PartitionedFile) -> Option<Held> {
        // A format attaches to a file what else its rows depend on, such as a list of deletions.
        let caching = self.source.caching.as_ref().filter(|_| file.extensions.is_empty());
        let Caching { cache, reading } = caching?;
        let (path, range) = (Arc::new(file.path().clone()), file.range.as_ref());
        let (mut held, mut missing) = (Held::default(), Vec::new());
        for &column in &self.stored {
            let (reading, file) = (*reading, Arc::clone(&path));
            let key = Key { reading, file, range: range.map(|r| (r.start, r.end)), column };
            match cache.look_up(&key) {
                Lookup::Hit(blocks) => held.hits.push((column, blocks)),
                Lookup::Miss(asked) => missing.push((key, asked)),
            }
        }
        for (key, asked) in missing {
            if self.has_limit || !(self.caches_at_once || asked > 0) || !cache.would_admit(asked) {
                return None;
            }
            held.misses.push(key.column);
            held.fillings.push(Some(Filling::new(cache, key, asked)));
        }
        (!self.stored.is_empty()).then_some(held)
    }

    /// Reads the missing columns whole, and caches them as it goes.
    async fn fill(
        &self,
        file: PartitionedFile,
        mut held: Held,
        mut chunk: Chunk,
        out: &mut Emitter,
    ) -> Result<()> {
        let mut batches = self.open(file, &held.misses, vec![])?.fuse();
        let mut spare = None;
        for index in 0.. {
            let Some((arrays, rows)) = next_block(&mut batches, &mut spare).await? else { break };
            held.put_hits(index, &mut chunk);
            chunk.rows = rows;
            for ((&column, filling), array) in
                held.misses.iter().zip(&mut held.fillings).zip(arrays)
            {
                let encode = if filling.is_some() { Block::encode } else { Block::Plain };
                let block = Arc::new(encode(array));
                *filling = filling.take().and_then(|filling| filling.push(Arc::clone(&block)));
                chunk.blocks[column] = Some(block);
            }
            self.emit(&chunk, out).await?;
        }
        held.fillings.into_iter().flatten().for_each(Filling::finish);
        Ok(())
    }

    /// Some columns of the range, from the format's own reader, which may skip rows by `filters`.
    fn open(
        &self,
        file: PartitionedFile,
        columns: &[usize],
        filters: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut format = self.source.format.with_batch_size(self.source.batch_size);
        if !filters.is_empty() {
            let pushed = format.try_pushdown_filters(filters, &ConfigOptions::default())?;
            format = pushed.updated_node.unwrap_or(format);
        }
        let config = FileScanConfigBuilder::new(self.store_url.clone(), format)
            .with_projection_indices(Some(columns.to_vec()))?
            .with_file(file)
            .build();
        let planner = config.file_source.create_morselizer(Arc::clone(&self.store), &config, 0)?;
        let metrics = ExecutionPlanMetricsSet::new();
        let stream = FileStreamBuilder::new(&config).with_partition(0).with_morselizer(planner);
        Ok(stream.with_metrics(&metrics).build()?.boxed())
    }

    /// The scan's filters, and the bounds of its join keys.
    fn pruning_filters(&self) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        let mut filters = self.source.filters.clone();
        for (index, keys) in &self.source.key_filters {
            let Some(KeySet::Exact(bitmap)) = keys.get() else { continue };
            let field = self.source.table_schema().table_schema().field(*index);
            for (operator, bound) in [(Operator::GtEq, bitmap.min), (Operator::LtEq, bitmap.max)] {
                let bound = with_integer_type!(field.data_type(),
                    T => ScalarValue::new_primitive::<T>(Some(Integer::narrow(bound)), field.data_type())?,
                    _ => continue);
                let (column, bound) = (Column::new(field.name(), *index), Literal::new(bound));
                filters.push(Arc::new(BinaryExpr::new(
                    Arc::new(column),
                    operator,
                    Arc::new(bound),
                )));
            }
        }
        Ok(filters)
    }

    async fn emit(&self, chunk: &Chunk, out: &mut Emitter) -> Result<()> {
        let selection = self.filter.select(chunk)?;
        let pieces = selection.len().div_ceil(self.source.batch_size);
        for piece in 0..pieces {
            let [start, end] = [piece, piece + 1].map(|piece| selection.len() * piece / pieces);
            let mut columns = chunk.read(&self.projected, &selection.slice(start, end))?;
            if selection.len() < chunk.rows / 8 {
                columns = columns.into_iter().map(batch::compact).collect();
            }
            let input = batch::new(&self.projected_schema, columns, end - start)?;
            out.emit(self.projector.project_batch(&input)?).await;
        }
        // A long run of rows that all fail must still let the query be cancelled.
        if pieces == 0 {
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}

impl Held {
    fn put_hits(&self, index: usize, chunk: &mut Chunk) {
        for (column, blocks) in &self.hits {
            chunk.rows = blocks[index].len().unwrap_or(chunk.rows);
            chunk.blocks[*column] = Some(Arc::clone(&blocks[index]));
        }
    }
}

/// The next [`BLOCK_ROWS`] rows, or all that are left. `spare` holds the rest of a batch.
async fn next_block(
    batches: &mut (impl futures::Stream<Item = Result<RecordBatch>> + Unpin),
    spare: &mut Option<RecordBatch>,
) -> Result<Option<(Vec<ArrayRef>, usize)>> {
    let (mut parts, mut rows) = (Vec::new(), 0);
    while rows < BLOCK_ROWS {
        let next = if spare.is_some() { spare.take() } else { batches.try_next().await? };
        let Some(next) = next else { break };
        let wanted = next.num_rows().min(BLOCK_ROWS - rows);
        *spare = (wanted < next.num_rows()).then(|| next.slice(wanted, next.num_rows() - wanted));
        parts.push(next.slice(0, wanted));
        rows += wanted;
    }
    let Some(first) = parts.first().filter(|_| rows > 0) else { return Ok(None) };
    Ok(Some((batch::concat_rows(first.schema_ref(), &parts)?.into_parts().1, rows)))
}
