//! The DataFusion source of every format but Parquet, and what those formats implement.

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as DataFusionResult;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_expr_adapter::replace_columns_with_literals;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, apply_expression_roots};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore};
use skep_model::{Column, Error, ErrorKind, Result};

use crate::FooterCache;
use crate::evolution::{Matching, convert};
use crate::file::{File, damaged, decode};
use crate::settings::Settings;
use crate::writer::Encoder;

/// A kind of file. Its methods that take a [`File`] may block.
pub(crate) trait Container: fmt::Debug + Send + Sync {
    fn name(&self) -> &'static str;

    /// Starts on a file that is not empty.
    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>>;

    fn encoder(&self) -> Result<Box<dyn Encoder>>;

    fn extension(&self) -> &'static str {
        ""
    }
}

pub(crate) trait Decoder: Send {
    /// The next rows, as [`Request::batch`] makes them.
    fn next(&mut self) -> Result<Option<RecordBatch>>;
}

/// What a scan wants of one file.
pub(crate) struct Request {
    /// All of the table's columns, as they are today.
    pub columns: Arc<[Column]>,
    /// Those to read, in ascending order.
    pub projection: Vec<usize>,
    /// The scan reads the lines, blocks or stripes that start in these bytes.
    pub range: Range<u64>,
    pub batch_size: usize,
    pub footers: FooterCache,
    pub file: PartitionedFile,
    schema: SchemaRef,
    file_schema: SchemaRef,
    predicate: Option<Arc<dyn PhysicalExpr>>,
}

impl Request {
    /// A batch of the projected columns. `read` gives each in the table's type, or `None` if the
    /// file lacks it.
    pub fn batch(
        &self,
        rows: usize,
        mut read: impl FnMut(usize, &Column) -> Result<Option<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let array = |&index: &usize| {
            let column = &self.columns[index];
            let array = read(index, column).map_err(|error| in_column(error, &column.name))?;
            Ok(array.unwrap_or_else(|| new_null_array(&column.ty.to_arrow(), rows)))
        };
        let arrays = self.projection.iter().map(array).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }

    /// For files that know columns by position alone. `read` gives the wanted ones, in the types
    /// that they were written with.
    pub fn batch_by_position(
        &self,
        rows: usize,
        written: &Settings,
        read: impl FnOnce(&[usize]) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let stored = self.projection.partition_point(|&index| index < written.columns.len());
        let mut arrays = read(&self.projection[..stored])?.into_iter();
        self.batch(rows, |index, column| {
            let Some(array) = arrays.next() else { return Ok(None) };
            let from = &written.columns[index].ty;
            convert(array, from, &column.ty, Matching::Position, &written.options).map(Some)
        })
    }

    pub fn has_predicate(&self) -> bool {
        self.predicate.is_some()
    }

    /// The columns whose statistics [`Self::may_match`] can use.
    pub fn predicate_columns(&self) -> Vec<usize> {
        let columns =
            self.predicate.iter().flat_map(datafusion::physical_expr::utils::collect_columns);
        columns.map(|column| column.index()).collect()
    }

    /// For each part of a file, whether it may hold a row that the query wants.
    pub fn may_match(&self, parts: Vec<Statistics>) -> Vec<bool> {
        let all = vec![true; parts.len()];
        let builder = PruningPredicateBuilder::new().with_file_schema(self.file_schema.clone());
        let Some(Ok(predicate)) = self.predicate.clone().map(|expr| builder.try_build(expr)) else {
            return all;
        };
        let parts = parts.into_iter().map(Arc::new).collect();
        predicate.prune(&PrunableStatistics::new(parts, self.file_schema.clone())).unwrap_or(all)
    }
}

pub(crate) fn in_column(error: Error, name: &str) -> Error {
    error.context(format_args!("column {name}"))
}

/// Names the file in an error of reading it.
pub(crate) fn in_file(error: impl Into<Error>, file: &ObjectMeta) -> Error {
    let mut error = error.into();
    // Arrow's checks are what notices much of the damage to a file.
    if error.kind == ErrorKind::Data && error.message.contains("Parquet") {
        error.kind = ErrorKind::Corrupt;
    }
    error.context(format_args!("file {}", file_name(file)))
}

pub(crate) fn file_name(file: &ObjectMeta) -> String {
    let location = skep_fs::object_location(&file.location);
    location.map_or_else(|| file.location.to_string(), |location| location.to_string())
}

/// Opens `file` with its name in every error, and a library's panic as one more.
pub(crate) fn open_guarded<S>(
    file: &ObjectMeta,
    open: impl Future<Output = DataFusionResult<S>> + Send + 'static,
) -> FileOpenFuture
where
    S: Stream<Item = DataFusionResult<RecordBatch>> + Send + 'static,
{
    if file.size == 0 {
        return async { Ok(futures::stream::empty().boxed()) }.boxed();
    }
    let file = file.clone();
    async move {
        let batches = AssertUnwindSafe(open).catch_unwind().await;
        let batches = AssertUnwindSafe(checked(batches, &file)?).catch_unwind();
        Ok(batches.map(move |batch| checked(batch, &file)).boxed())
    }
    .boxed()
}

fn checked<T>(
    outcome: std::thread::Result<DataFusionResult<T>>,
    file: &ObjectMeta,
) -> DataFusionResult<T> {
    let outcome = outcome.unwrap_or_else(|_| Err(damaged("its decoder failed").into()));
    outcome.map_err(|error| in_file(error, file).into())
}

#[derive(Clone)]
pub(crate) struct ContainerSource {
    container: Arc<dyn Container>,
    columns: Arc<[Column]>,
    footers: FooterCache,
    schema: TableSchema,
    projection: SplitProjection,
    /// Skips files, stripes and row groups. The rows that are read are filtered above the scan.
    predicate: Option<Arc<dyn PhysicalExpr>>,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ContainerSource {
    pub fn new(
        container: Arc<dyn Container>,
        columns: &[Column],
        schema: TableSchema,
        footers: &FooterCache,
    ) -> Self {
        Self {
            container,
            columns: columns.into(),
            footers: footers.clone(),
            projection: SplitProjection::unprojected(&schema),
            schema,
            predicate: None,
            batch_size: 8192,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn request(&self, file: PartitionedFile) -> DataFusionResult<Request> {
        let names = self.schema.table_partition_cols().iter().map(|field| field.name().as_str());
        let values: std::collections::HashMap<_, _> = names.zip(&file.partition_values).collect();
        let predicate = self.predicate.clone().map(|it| replace_columns_with_literals(it, &values));
        let (start, end) = file.range();
        let file_schema = self.schema.file_schema();
        Ok(Request {
            columns: self.columns.clone(),
            projection: self.projection.file_indices.clone(),
            range: start..end.min(file.object_meta.size),
            batch_size: self.batch_size,
            footers: self.footers.clone(),
            schema: Arc::new(file_schema.project(&self.projection.file_indices)?),
            file_schema: file_schema.clone(),
            predicate: predicate.transpose()?,
            file,
        })
    }
}

impl FileSource for ContainerSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _config: &FileScanConfig,
        _partition: usize,
    ) -> DataFusionResult<Arc<dyn FileOpener>> {
        let opener = Arc::new(Opener { source: self.clone(), store });
        ProjectionOpener::try_new(self.projection.clone(), opener, self.schema.file_schema())
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_size, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.container.name()
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.predicate, style) {
            (None, _) | (_, DisplayFormatType::TreeRender) => Ok(()),
            (Some(predicate), _) => write!(f, ", predicate={predicate}"),
        }
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _config: &ConfigOptions,
    ) -> DataFusionResult<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let outcome = FilterPushdownPropagation::with_parent_pushdown_result(vec![
            PushedDown::No;
            filters.len()
        ]);
        if filters.is_empty() {
            return Ok(outcome);
        }
        let predicate = Some(conjunction(self.predicate.iter().cloned().chain(filters)));
        Ok(outcome.with_updated_node(Arc::new(Self { predicate, ..self.clone() }) as _))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        let projected = self.projection.source.iter().map(|item| &item.expr);
        apply_expression_roots(self.predicate.iter().chain(projected), visit)
    }
}

struct Opener {
    source: ContainerSource,
    store: Arc<dyn ObjectStore>,
}

type Step = (Vec<RecordBatch>, Option<Box<dyn Decoder>>);

/// Enough batches to repay the trip to another thread, and the decoder unless it has ended.
fn step(mut decoder: Box<dyn Decoder>, batch_size: usize) -> Result<Step> {
    const ENOUGH_BYTES: usize = 4 << 20;
    let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while rows < 2 * batch_size && bytes < ENOUGH_BYTES {
        let Some(batch) = decoder.next()? else { return Ok((batches, None)) };
        (rows, bytes) = (rows + batch.num_rows().max(1), bytes + batch.get_array_memory_size());
        batches.push(batch);
    }
    Ok((batches, Some(decoder)))
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> DataFusionResult<FileOpenFuture> {
        let meta = file.object_meta.clone();
        let (stored, container) = (File::new(&self.store, &meta), self.source.container.clone());
        let request = self.source.request(file)?;
        // A join's filter on a partition column is known only now.
        let is_wanted = request.file.partition_values.is_empty()
            || request.may_match(vec![Statistics::new_unknown(&request.file_schema)])[0];
        let batch_size = request.batch_size;
        Ok(open_guarded(&meta, async move {
            let decoder = match is_wanted {
                true => Some(decode(move || container.decoder(stored, request)).await?),
                false => None,
            };
            // Each step is decoded while the batches of the last are used.
            let start = move |decoder| decode(move || step(decoder, batch_size));
            let steps =
                futures::stream::try_unfold(decoder.map(start), move |started| async move {
                    let Some(started) = started else { return Ok::<_, Error>(None) };
                    let (batches, decoder) = started.await?;
                    Ok(Some((batches, decoder.map(start))))
                });
            Ok(steps
                .map_ok(|batches| futures::stream::iter(batches).map(Ok))
                .try_flatten()
                .map_err(|error: Error| error.into()))
        }))
    }
}
