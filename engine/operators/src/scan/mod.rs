//! A scan of files in any format, through the column cache.
//!
//! It wraps the format's own source. A range of a file becomes a run of blocks, from the cache or
//! from that source ([`read`]). Filters and join keys are tested on the blocks as they are
//! ([`filter`]), and only the rows that pass are decoded.

mod filter;
mod read;
mod selection;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalExprRef, conjunction_opt};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, apply_expression_roots};
use object_store::ObjectStore;

use crate::ColumnCache;
use crate::key_set::KeyFilter;

/// Lets a scan use the cache. Its files must never change under their paths.
#[derive(Clone, Debug)]
pub struct Caching {
    cache: Arc<ColumnCache>,
    reading: u128,
}

impl Caching {
    /// `reading` must differ between two scans that could get different values from the same bytes.
    pub fn new(cache: &Arc<ColumnCache>, reading: &str) -> Self {
        Self { cache: Arc::clone(cache), reading: cache.digest(reading) }
    }
}

#[derive(Clone)]
pub struct ScanSource {
    format: Arc<dyn FileSource>,
    caching: Option<Caching>,
    layout: Option<Arc<str>>,
    /// These three are over the table's schema.
    projection: ProjectionExprs,
    filters: Vec<Arc<dyn PhysicalExpr>>,
    key_filters: Vec<(usize, KeyFilter)>,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanSource {
    /// `format` must have no projection or filter yet.
    pub fn new(format: Arc<dyn FileSource>, caching: Option<Caching>) -> Self {
        let schema = format.table_schema().table_schema();
        let all: Vec<_> = (0..schema.fields().len()).collect();
        Self {
            projection: ProjectionExprs::from_indices(&all, schema),
            format,
            caching,
            layout: None,
            filters: Vec::new(),
            key_filters: Vec::new(),
            batch_size: ConfigOptions::default().execution.batch_size.get(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// With a text from which another process can make the same source.
    pub fn with_layout(self, layout: String) -> Self {
        Self { layout: Some(layout.into()), ..self }
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.table_schema().table_schema()
    }

    /// The table's columns that it gives.
    fn kept(&self) -> Vec<usize> {
        let columns = self.projection.iter().filter_map(|output| output.expr.downcast_ref());
        columns.map(Column::index).collect()
    }

    /// Both are in terms of the table's columns.
    pub(crate) fn refined(mut self, kept: &[usize], filters: Vec<PhysicalExprRef>) -> Self {
        self.projection = ProjectionExprs::from_indices(kept, self.schema());
        self.filters.extend(filters);
        self
    }

    /// Its layout, and what [`Self::refined`] takes.
    pub(crate) fn cluster_form(&self) -> Option<(&str, Vec<usize>, &[PhysicalExprRef])> {
        Some((self.layout.as_deref()?, self.kept(), &self.filters))
    }
}

/// More for a scan to do, in terms of its output's columns.
pub struct Refinement {
    /// None may be volatile.
    pub filters: Vec<Arc<dyn PhysicalExpr>>,
    pub key_filters: Vec<(usize, KeyFilter)>,
    pub kept: Vec<usize>,
    pub partitions: usize,
}

impl Refinement {
    /// `None` unless `plan` is a scan of a [`ScanSource`] as it was made.
    pub fn apply(&self, plan: &dyn ExecutionPlan) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let scan = plan.downcast_ref::<DataSourceExec>();
        let Some((config, source)) =
            scan.and_then(|scan| scan.downcast_to_file_source::<ScanSource>())
        else {
            return Ok(None);
        };
        let stored = source.kept();
        let kept: Vec<_> = self.kept.iter().map(|&at| stored[at]).collect();
        let filters = self.filters.iter().map(|filter| source.projection.unproject_expr(filter));
        let mut source = source.clone().refined(&kept, filters.collect::<Result<_>>()?);
        if config.limit.is_none() {
            let on_stored = |(at, keys): &(usize, KeyFilter)| (stored[*at], keys.clone());
            source.key_filters.extend(self.key_filters.iter().map(on_stored));
        }
        let split = source.repartitioned(self.partitions, 0, None, config)?;
        let mut config = split.unwrap_or_else(|| config.clone());
        config.file_source = Arc::new(source);
        Ok(Some(DataSourceExec::from_data_source(config)))
    }
}

/// The ranges of a file. They depend on nothing but its size, since the cache knows them by name.
fn ranges(file: &PartitionedFile) -> Vec<PartitionedFile> {
    let size = file.object_meta.size;
    let step = (size / 16).clamp(1 << 20, 32 << 20);
    if size <= step || file.range.is_some() {
        return vec![file.clone()];
    }
    let range = |start: u64| file.clone().with_range(start as i64, size.min(start + step) as i64);
    (0..size).step_by(step as usize).map(range).collect()
}

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        Ok(Arc::new(read::Opener::new(self, store, config, partition)?))
    }

    fn table_schema(&self) -> &TableSchema {
        self.format.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_size, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.format.file_type()
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        conjunction_opt(self.filters.iter().cloned())
            .iter()
            .try_for_each(|filter| write!(f, ", filter={filter}"))?;
        let schema = self.table_schema().table_schema();
        (self.key_filters.iter())
            .try_for_each(|(column, _)| write!(f, ", join_filter={}", schema.field(*column).name()))
    }

    /// Deals the ranges out in turn. A partition that runs out takes those of the others.
    fn repartitioned(
        &self,
        partitions: usize,
        _: usize,
        ordering: Option<LexOrdering>,
        config: &FileScanConfig,
    ) -> Result<Option<FileScanConfig>> {
        let files = config.file_groups.iter().flat_map(FileGroup::iter);
        let pieces: Vec<_> = match self.format.supports_repartitioning() {
            true => files.flat_map(ranges).collect(),
            false => files.cloned().collect(),
        };
        if ordering.is_some() || pieces.len() < 2 {
            return Ok(None);
        }
        let mut groups = vec![FileGroup::default(); partitions.min(pieces.len())];
        let count = groups.len();
        pieces.into_iter().enumerate().for_each(|(at, piece)| groups[at % count].push(piece));
        let mut config = config.clone();
        config.file_groups = groups;
        Ok(Some(config))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = self.projection.try_merge(projection)?;
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let projected = self.projection.iter().map(|output| &output.expr);
        apply_expression_roots(projected.chain(&self.filters), visit)
    }
}
