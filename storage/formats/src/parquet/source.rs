//! DataFusion's Parquet source, given each file's edited footer and conversions.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
    ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use futures::StreamExt;
use object_store::ObjectStore;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::file::metadata::ParquetMetaData;
use skep_model::{Column, error};

use super::columns::Columns;
use super::footer::{Footer, Reader};
use crate::FooterCache;
use crate::file::File;
use crate::scan::open_guarded;
use crate::settings::Settings;

#[derive(Clone)]
pub(super) struct Source {
    /// Always a [`ParquetSource`]. It keeps the projection, the predicate and the order.
    inner: Arc<dyn FileSource>,
    settings: Settings,
    columns: Arc<[Column]>,
    footers: FooterCache,
}

impl Source {
    pub fn new(
        settings: &Settings,
        columns: &[Column],
        schema: TableSchema,
        footers: &FooterCache,
    ) -> Self {
        Self {
            inner: Arc::new(ParquetSource::new(schema)),
            settings: settings.clone(),
            columns: columns.into(),
            footers: footers.clone(),
        }
    }

    fn around(&self, inner: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self { inner, ..self.clone() })
    }
}

impl FileSource for Source {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        // Without the list of files, which each file would copy.
        let config =
            FileScanConfigBuilder::new(config.object_store_url.clone(), self.inner.clone())
                .with_limit(config.limit)
                .with_preserve_order(config.preserve_order)
                .build();
        Ok(Arc::new(Opener { source: self.clone(), store, config, partition }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        self.around(self.inner.with_batch_size(batch_size))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(style, f)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut outcome = self.inner.try_pushdown_filters(filters, config)?;
        outcome.updated_node = outcome.updated_node.map(|inner| self.around(inner));
        Ok(outcome)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        Ok(self.inner.try_pushdown_sort(order, properties)?.map(|inner| self.around(inner)))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self.inner.try_pushdown_projection(projection)?.map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }
}

#[derive(Clone)]
struct Opener {
    source: Source,
    store: Arc<dyn ObjectStore>,
    config: FileScanConfig,
    partition: usize,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let Self { source, store, mut config, partition } = self.clone();
        let stored = File::new(&store, &file.object_meta);
        Ok(open_guarded(&file.object_meta.clone(), async move {
            let footer = Footer::load(&stored, &source.footers).await?;
            let columns = Columns::new(&footer, &source.columns, &source.settings)?;
            config.expr_adapter_factory = Some(Arc::new(columns));
            let readers = Readers { file: stored, metadata: footer.metadata.clone() };
            let parquet = (source.inner.downcast_ref::<ParquetSource>().cloned())
                .ok_or_else(|| error!(Internal, "the Parquet source has changed its type"))?
                .with_parquet_file_reader_factory(Arc::new(readers));
            let planner = parquet.create_morselizer(store, &config, partition)?.plan_file(file)?;

            let (mut planners, mut morsels) = (VecDeque::from([planner]), Vec::new());
            while let Some(planner) = planners.pop_front() {
                let Some(mut plan) = planner.plan()? else { continue };
                morsels.extend(plan.take_morsels());
                planners.extend(plan.take_ready_planners());
                if let Some(pending) = plan.take_pending_planner() {
                    planners.push_back(pending.await?);
                }
            }
            Ok(futures::stream::iter(morsels).flat_map(|morsel| morsel.into_stream()))
        }))
    }
}

#[derive(Debug)]
struct Readers {
    file: File,
    metadata: Arc<ParquetMetaData>,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _footer_size: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Reader { file: self.file.clone(), metadata: Some(self.metadata.clone()) }))
    }
}
