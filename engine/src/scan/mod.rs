//! Reading a table that is kept in files.
//!
//! Filters on partition columns are [evaluated](prune) on the partitions' values, and only the
//! partitions that pass are listed. The files then go under one `FileScanConfig` for each layout
//! that they have. A statement lists from its one snapshot, and so keeps its files to the end.

mod layout;
mod partition_index;
mod positions;
mod prune;
mod sample;
mod statistics;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use futures::TryStreamExt;
use skep_analyzer::FILE_NAME_COLUMN;
use skep_formats::{
    AVRO_SCHEMA_LITERAL, Format, avro_schema_literal, avro_schema_url, is_in_transaction_folder,
};
use skep_fs::{FileStatus, Location, STORE_URL, Snapshot};
use skep_metastore::PartitionValues;
use skep_model::{Column, HiveType, Partition, Properties, Result, StorageFormat, Table, error};
use skep_syntax::ast::SampleSize;
use tokio::sync::OnceCell;

use crate::context::Context;
use crate::optimizer::plans_for_cluster;
use crate::partitions;
pub(crate) use layout::Layout;
pub(crate) use partition_index::PartitionIndexes;
pub(crate) use positions::{POSITION_COLUMNS, names_positions};
use statistics::Estimate;
pub(crate) use statistics::load_statistics;

/// Opening a file costs about as much as reading this many bytes.
const FILE_COST: u64 = 16 << 10;
/// Less than this is read on one thread, in the order of the files.
const SMALL_SCAN: u64 = 1 << 20;
const MAX_SCHEMA_BYTES: u64 = 16 << 20;

/// A partition, or all of a table that has none, with its files.
#[derive(Clone)]
pub(crate) struct Directory {
    pub partition: Partition,
    pub files: Vec<FileStatus>,
}

pub(crate) struct FileTable {
    context: Context,
    snapshot: Snapshot,
    table: Arc<Table>,
    /// The columns whose value is the same throughout a file: the partition's, and its name.
    file_constants: Vec<Column>,
    schema: SchemaRef,
    /// If given, all other files are left out.
    only: Option<HashSet<Location>>,
    sample: Option<SampleSize>,
    /// A table without partitions is listed once, however often it is scanned.
    whole: OnceCell<Vec<Directory>>,
    estimate: OnceCell<Estimate>,
}

impl FileTable {
    pub fn new(context: &Context, snapshot: &Snapshot, table: Arc<Table>) -> Self {
        let mut file_constants = table.partition_columns.clone();
        if table.all_columns().all(|column| column.name != FILE_NAME_COLUMN) {
            file_constants.push(Column::new(FILE_NAME_COLUMN, HiveType::String));
        }
        Self {
            context: context.clone(),
            snapshot: snapshot.clone(),
            schema: Column::schema(table.columns.iter().chain(&file_constants)),
            table,
            file_constants,
            only: None,
            sample: None,
            whole: OnceCell::new(),
            estimate: OnceCell::new(),
        }
    }

    /// Reads these files in place of those of `table`, which has no partition columns.
    pub fn of_files(
        context: &Context,
        snapshot: &Snapshot,
        table: Arc<Table>,
        mut files: Vec<FileStatus>,
    ) -> Result<Self> {
        files.retain(|file| file.size > 0);
        let directory = Directory { partition: whole_table(&table)?, files };
        let whole = OnceCell::new_with(Some(vec![directory]));
        Ok(Self { whole, ..Self::new(context, snapshot, table) })
    }

    /// Reads the data columns of one partition.
    pub async fn of_partition(
        context: &Context,
        snapshot: &Snapshot,
        table: &Table,
        partition: Partition,
    ) -> Result<Self> {
        let table = Table { partition_columns: Vec::new(), ..table.clone() };
        let provider = Self::new(context, snapshot, Arc::new(table));
        let whole = OnceCell::new_with(Some(provider.list(vec![partition]).await?));
        Ok(Self { whole, ..provider })
    }

    pub fn only(self, files: HashSet<Location>) -> Self {
        Self { only: Some(files), ..self }
    }

    /// For the analyzer: with the virtual columns that the statement needs.
    pub fn into_provider(self) -> Arc<dyn TableProvider> {
        match self.context.names_positions.load(Ordering::Relaxed) {
            true => Arc::new(positions::PositionedTable::new(self)),
            false => Arc::new(self),
        }
    }

    /// The partitions that may have rows which pass `filters`.
    pub async fn directories(&self, filters: &[Expr]) -> Result<Vec<Directory>> {
        if self.table.partition_columns.is_empty() {
            let list = || async { self.list(vec![whole_table(&self.table)?]).await };
            return self.whole.get_or_try_init(list).await.cloned();
        }
        self.list(self.prune(filters).await?).await
    }

    async fn list(&self, partitions: Vec<Partition>) -> Result<Vec<Directory>> {
        let locations = partitions.iter().map(|partition| partition.location.parse());
        let locations = locations.collect::<Result<Vec<Location>>>()?;
        let listed = self.snapshot.data_files_of(&locations).await?;

        let root = partitions::table_directory(&self.table)?;
        let mut read = self.context.read.lock();
        read.extend(locations.into_iter().filter(|location| !root.contains(location)));
        read.push(root);

        let is_wanted =
            |file: &FileStatus| self.only.as_ref().is_none_or(|only| only.contains(&file.location));
        let is_hives = |file: &FileStatus| is_in_transaction_folder(&file.location.to_string());
        // The files of such a directory mean something only together.
        let is_divided = |files: &Vec<_>| files.iter().any(is_wanted) && files.iter().any(is_hives);
        if self.only.is_some() && listed.iter().any(is_divided) {
            let name = &self.table.name;
            return Err(error!(Unsupported, "{name} has Hive's base_ and delta_ folders")
                .with_hint("rewrite it first: INSERT OVERWRITE it from itself"));
        }
        let directories = partitions.into_iter().zip(listed).map(|(partition, mut files)| {
            files.retain(|file| file.size > 0 && is_wanted(file));
            Directory { partition, files }
        });
        let mut directories = directories.filter(|listed| !listed.files.is_empty()).collect();
        if let Some(size) = self.sample {
            sample::keep_first(&mut directories, size);
        }
        Ok(directories)
    }

    async fn format(&self, Partition { format, columns, .. }: &Partition) -> Result<Format> {
        format_of(&self.context, &self.snapshot, &self.table, format, columns).await
    }

    async fn plan(
        &self,
        threads: usize,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.check_pruned(filters)?;
        let mut layouts: Vec<Vec<Directory>> = Vec::new();
        for directory in self.directories(filters).await? {
            let Partition { format, columns, .. } = &directory.partition;
            let is_alike = |other: &Partition| other.format == *format && other.columns == *columns;
            match layouts.iter_mut().find(|layout| is_alike(&layout[0].partition)) {
                Some(layout) => layout.push(directory),
                None => layouts.push(vec![directory]),
            }
        }
        let mut scans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        for directories in layouts {
            let (layout, engine) = (self.layout(&directories).await?, self.context.engine());
            let (format, mut source) = layout.source(engine)?;
            if plans_for_cluster(&self.context.query) {
                source = source.with_layout(layout.to_text());
            }
            let (source, footers) = (Arc::new(source), engine.footers());
            let store = self.context.fs().object_store();
            let files = format.live_files(&store, self.files(&directories)?, footers).await?;
            if files.is_empty() {
                continue;
            }
            let bytes = files.iter().map(|file| file.object_meta.size).sum();
            let config = FileScanConfigBuilder::new(ObjectStoreUrl::parse(STORE_URL)?, source)
                .with_file_groups(share_out(files, threads))
                .with_statistics(self.estimate().await?.of_scan(bytes))
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
            scans.push(DataSourceExec::from_data_source(config.build()));
        }
        if scans.is_empty() {
            let schema = datafusion::common::project_schema(&self.schema, projection)?;
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        Ok(UnionExec::try_new(scans)?)
    }

    fn files(&self, directories: &[Directory]) -> Result<Vec<PartitionedFile>> {
        let columns = &self.table.partition_columns;
        let values = directories.iter().map(|directory| &directory.partition.values);
        let values = partitions::values_batch(&self.context.query, columns, values)?;
        let mut files = Vec::new();
        for (row, directory) in directories.iter().enumerate() {
            let values = values.columns().iter().map(|c| ScalarValue::try_from_array(c, row));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            files.extend(directory.files.iter().map(|file| {
                let mut constants = values.clone();
                constants.push(ScalarValue::Utf8View(Some(file.location.to_string())));
                constants.truncate(self.file_constants.len());
                PartitionedFile::new_from_meta(file.object_meta()).with_partition_values(constants)
            }));
        }
        Ok(files)
    }
}

/// A table without partitions, as the one partition that has no values.
pub(crate) fn whole_table(table: &Table) -> Result<Partition> {
    Ok(Partition {
        values: PartitionValues::new(),
        location: partitions::table_directory(table)?.into(),
        format: table.format.clone(),
        columns: table.columns.clone(),
        created: table.created,
    })
}

/// The code that reads and writes those of a table's files that have this format and columns.
pub(crate) async fn format_of(
    context: &Context,
    snapshot: &Snapshot,
    table: &Table,
    storage: &StorageFormat,
    columns: &[Column],
) -> Result<Format> {
    let properties = properties_of(context, snapshot, table, storage).await?;
    Format::resolve(storage, &properties, columns, &context.query)
}

/// A table's properties, with its Avro schema wherever that is kept.
pub(crate) async fn properties_of<'a>(
    context: &Context,
    snapshot: &Snapshot,
    table: &'a Table,
    storage: &StorageFormat,
) -> Result<Cow<'a, Properties>> {
    // Old partitions are read under the table's schema, not their own.
    let storage = if storage.serde == table.format.serde { &table.format } else { storage };
    let schema = match avro_schema_url(storage, &table.properties) {
        Some(url) => read_schema(context, snapshot, table, url).await?,
        None => match avro_schema_literal(storage, &table.properties) {
            Some(literal) => literal.into(),
            None => return Ok(Cow::Borrowed(&table.properties)),
        },
    };
    let mut properties = table.properties.clone();
    properties.insert(AVRO_SCHEMA_LITERAL.into(), schema);
    Ok(Cow::Owned(properties))
}

/// A table with the columns that the file at its `avro.schema.url` gives today.
pub(crate) async fn with_current_columns(context: &Context, table: Arc<Table>) -> Arc<Table> {
    let Some(url) = avro_schema_url(&table.format, &table.properties) else { return table };
    let columns = async {
        let schema = read_schema(context, &context.snapshot().await?, &table, url).await?;
        let properties = [(AVRO_SCHEMA_LITERAL.into(), schema)].into();
        skep_formats::serde_columns(&table.format, &properties, &[])
    };
    match columns.await {
        Ok(columns) => Arc::new(Table { columns, ..Table::clone(&table) }),
        // A scan reports it. The table can still be altered or dropped.
        Err(_) => table,
    }
}

/// It is read with the rights of the table's owner, who named it.
async fn read_schema(
    context: &Context,
    snapshot: &Snapshot,
    table: &Table,
    url: &str,
) -> Result<String> {
    let (location, owner) = (context.locate(url)?, snapshot.rights_of(&table.owner()).await?);
    snapshot.check(&owner, &location, skep_fs::Need::Read).await?;
    let file = snapshot.status(&location).await?;
    let file = file.filter(|file| !file.is_directory() && file.size <= MAX_SCHEMA_BYTES);
    let file = file.ok_or_else(|| error!(NotFound, "avro.schema.url: {url} is no schema file"))?;
    let pieces: Vec<_> = context.fs().read(&file)?.try_collect().await?;
    Ok(String::from_utf8_lossy(&pieces.concat()).into_owned())
}

/// Runs of files that are about equal in cost. DataFusion splits large files further if it can.
fn share_out(files: Vec<PartitionedFile>, threads: usize) -> Vec<FileGroup> {
    let cost = |file: &PartitionedFile| file.object_meta.size + FILE_COST;
    let total: u64 = files.iter().map(cost).sum();
    let share = total.div_ceil(threads as u64).max(SMALL_SCAN);
    let mut groups = vec![Vec::new(); threads];
    let mut before = 0;
    for file in files {
        let middle = before + cost(&file) / 2;
        before += cost(&file);
        groups[(middle / share) as usize].push(file);
    }
    groups.into_iter().filter(|group| !group.is_empty()).map(FileGroup::new).collect()
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileTable").field(&self.table.name).finish()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Estimates for the whole table, once [`load_statistics`] has run.
    fn statistics(&self) -> Option<Statistics> {
        self.estimate.get().map(Estimate::of_table)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().map(|filter| self.pushdown(filter)).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        Ok(self.plan(state.config().target_partitions(), projection, filters, limit).await?)
    }
}
