//! Where a query's rows go, and running the query into files there.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Projection, binary_expr, lit};
use datafusion::physical_expr::expressions::Column as PhysicalColumn;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use parking_lot::Mutex;
use skep_expr::Typed;
use skep_expr::hash::{Bucketing, hash};
use skep_formats::Format;
use skep_fs::dfs::byte_count;
use skep_fs::{FileWriter, Layout, Location, ReadLease, Snapshot};
use skep_metastore::PartitionValues;
use skep_model::{Buckets, Partition, Result, StorageFormat, Table, bail, error};
use skep_operators::{SortSpec, sort};

use super::files;
use super::staged::{Mode, Owner, Staged};
use crate::context::Context;
use crate::ddl::BINARY_SERDE;
use crate::{partitions, scan, settings};

const MAX_PARTITIONS: &str = "hive.exec.max.dynamic.partitions";
const MAX_FILES: &str = "hive.exec.max.created.files";

/// A directory that rows go to.
pub(super) struct Place {
    /// As it is to be once they are there.
    pub partition: Partition,
    /// As the statement found it.
    pub found: Option<Partition>,
    pub directory: Location,
    pub format: Format,
    /// How many have been written.
    pub rows: AtomicU64,
}

/// Takes a table's data columns, then the partition columns that have no static value.
pub(super) struct Sink {
    context: Context,
    table: Arc<Table>,
    owner: Owner,
    static_values: PartitionValues,
    mode: Mode,
    lease: ReadLease,
    format: Format,
    found: HashMap<PartitionValues, Partition>,
    /// The formats of those partitions in `found` that differ from the table.
    other_formats: Vec<(StorageFormat, Result<Format>)>,
    places: Mutex<BTreeMap<PartitionValues, Arc<Place>>>,
    file_count: AtomicUsize,
}

impl Sink {
    /// A sink that does not look for the table in the catalog.
    pub async fn overwriting(
        context: &Context,
        snapshot: &Snapshot,
        table: Arc<Table>,
        owner: Owner,
    ) -> Result<Self> {
        Ok(Self {
            format: scan::format_of(context, snapshot, &table, &table.format, &table.columns)
                .await?,
            context: context.clone(),
            table,
            owner,
            static_values: Vec::new(),
            mode: Mode::Overwrite,
            lease: snapshot.lease(),
            found: HashMap::new(),
            other_formats: Vec::new(),
            places: Mutex::default(),
            file_count: AtomicUsize::new(0),
        })
    }

    pub fn appending(self) -> Self {
        Self { mode: Mode::Append, ..self }
    }

    pub async fn new(
        context: &Context,
        snapshot: &Snapshot,
        table: Arc<Table>,
        static_values: &[Option<String>],
        mode: Mode,
    ) -> Result<Self> {
        let stored = static_values.iter().zip(&table.partition_columns).map(|(text, column)| {
            let text = partitions::stored_value(&context.query, text.as_deref())?;
            Some(partitions::canonical(&column.ty, text))
        });
        let owner = Owner::Table(snapshot.table_id(&table.name).await?);
        let mut sink = Self {
            static_values: stored.collect(),
            mode,
            ..Self::overwriting(context, snapshot, table.clone(), owner).await?
        };
        if table.partition_columns.is_empty() {
            return Ok(sink);
        }
        for partition in snapshot.partitions(&table.name, &sink.static_values).await? {
            let storage = &partition.format;
            if *storage != table.format && sink.other_formats.iter().all(|(s, _)| s != storage) {
                let format = scan::format_of(context, snapshot, &table, storage, &table.columns);
                sink.other_formats.push((storage.clone(), format.await));
            }
            // A rewritten row goes back to its partition, even if that spells its 1 as `01`.
            if matches!(sink.mode, Mode::Replace(_)) {
                let usual = partitions::respelled(&context.query, &table, &partition.values)?;
                sink.found.entry(usual).or_insert_with(|| partition.clone());
            }
            sink.found.insert(partition.values.clone(), partition);
        }
        Ok(sink)
    }

    /// The number of columns that go into files.
    pub fn width(&self) -> usize {
        self.table.columns.len()
    }

    pub fn is_bucketed(&self) -> bool {
        self.table.buckets.is_some()
    }

    pub fn is_dynamic(&self) -> bool {
        self.static_values.len() < self.table.partition_columns.len()
    }

    pub fn has_static_partition(&self) -> bool {
        self.found.contains_key(&self.static_values)
    }

    pub fn memory_per_thread(&self) -> usize {
        let config = self.context.engine().config();
        config.memory / 4 / config.threads
    }

    pub fn partition_of(&self, batch: &RecordBatch, row: usize) -> Result<PartitionValues> {
        let dynamic = &self.table.partition_columns[self.static_values.len()..];
        let mut values = self.static_values.clone();
        for (column, array) in dynamic.iter().zip(&batch.columns()[self.width()..]) {
            values.push(partitions::value_of(&self.context.query, array, &column.ty, row)?);
        }
        Ok(values)
    }

    /// The one place of a sink that is not dynamic.
    pub fn static_place(&self) -> Result<Arc<Place>> {
        self.place(&self.static_values)
    }

    pub fn place(&self, values: &PartitionValues) -> Result<Arc<Place>> {
        let mut places = self.places.lock();
        if let Some(place) = places.get(values) {
            return Ok(place.clone());
        }
        let limit = settings::count(&self.context.query.settings, MAX_PARTITIONS);
        if self.is_dynamic() && places.len() >= limit && !matches!(self.mode, Mode::Replace(_)) {
            let name = &self.table.name;
            return Err(error!(
                Limit,
                "The insert writes over {limit} dynamic partitions of {name}"
            )
            .with_hint(format!("check the order of its columns, or raise {MAX_PARTITIONS}")));
        }
        let place = Arc::new(self.new_place(values)?);
        places.insert(values.clone(), place.clone());
        Ok(place)
    }

    fn new_place(&self, values: &PartitionValues) -> Result<Place> {
        let Table { partition_columns, columns, .. } = self.table.as_ref();
        let name = partitions::name(&self.context.query, partition_columns, values);
        let found = self.found.get(values).cloned();
        let mut partition = found.clone().unwrap_or(Partition {
            values: values.clone(),
            location: partitions::table_directory(&self.table)?.join(&name).into(),
            format: self.table.format.clone(),
            columns: columns.clone(),
            created: self.context.query.now.timestamp(),
        });
        if matches!(self.mode, Mode::Overwrite) {
            partition.format = self.table.format.clone();
        }
        let other = self.other_formats.iter().find(|(storage, _)| *storage == partition.format);
        let format = other.map_or(Ok(self.format.clone()), |(_, format)| format.clone())?;
        if !format.is_self_describing() {
            self.settle_columns(&mut partition, &name)?;
        }
        let directory = partition.location.parse()?;
        Ok(Place { directory, partition, found, format, rows: AtomicU64::new(0) })
    }

    /// Rows are written with the table's columns. As in Hive, a partition that has older ones
    /// keeps them, and so hides the values of any that were added.
    fn settle_columns(&self, partition: &mut Partition, name: &str) -> Result<()> {
        let (old, new) = (&partition.columns, &self.table.columns);
        let has_other_types = old.iter().zip(new).any(|(old, new)| old.ty != new.ty);
        if old.len() == new.len() && !has_other_types {
            return Ok(());
        }
        // Hive's binary rows would be garbage if they were read as other types.
        let is_garbled = has_other_types && partition.format.serde.contains(BINARY_SERDE);
        let problem = format!("Partition {name} has older columns than its table");
        let remedy = "ALTER TABLE ... UPDATE COLUMNS CASCADE gives it the table's";
        match self.mode {
            Mode::Overwrite if is_garbled => partition.columns = new.clone(),
            Mode::Append if is_garbled => {
                return Err(
                    error!(Invalid, "{problem}").with_hint("INSERT OVERWRITE it from itself first")
                );
            }
            Mode::Replace(_) => return Err(error!(Invalid, "{problem}").with_hint(remedy)),
            _ => self.context.monitor.log(format!("{problem}, and is read with them. {remedy}")),
        }
        Ok(())
    }

    /// Refuses to write rows anew that would then be taken for a header or a footer.
    pub fn check_keeps_every_row(&self) -> Result<()> {
        if self.format.skips_lines() {
            bail!(
                Invalid,
                "The files of {} have a header or a footer, and cannot be rewritten",
                self.table.name
            );
        }
        Ok(())
    }

    /// As in Hive, a directory gets a file even if there are no rows.
    pub fn needs_a_file(&self) -> bool {
        self.owner == Owner::Nobody
            && matches!(self.mode, Mode::Overwrite)
            && self.file_count.load(Ordering::Relaxed) == 0
    }

    /// Hive reads a file's bucket from its name.
    pub fn file_name(&self, place: &Place, number: usize) -> String {
        let chosen = self.context.query.setting("hive.output.file.extension");
        let extension = chosen.unwrap_or(place.format.extension());
        let bound = self.context.session.attached().directory(&self.table.name);
        match bound.and_then(|directory| directory.file_names.as_ref()) {
            Some((prefix, first)) => format!("{prefix}{:05}{extension}", first + number),
            None => format!("{number:06}_0{extension}"),
        }
    }

    pub fn create_file(&self, place: &Place) -> Result<FileWriter> {
        let limit = settings::count(&self.context.query.settings, MAX_FILES);
        if self.file_count.fetch_add(1, Ordering::Relaxed) >= limit {
            bail!(Limit, "The statement writes more than {limit} files ({MAX_FILES})");
        }
        let layout = layout(&self.context.query.settings)?;
        self.context.fs().create_with(&place.directory, layout)
    }

    /// A write of no files yet. An overwrite empties its static partition even so.
    pub fn staged(&self) -> Result<Staged> {
        let mut staged =
            Staged::new(self.table.clone(), self.owner, self.mode.clone(), self.lease.clone());
        if !self.is_dynamic() {
            staged.add(self.static_place()?, None);
        }
        Ok(staged)
    }

    /// Plans `rows` so that each of the plan's partitions can be written by itself.
    pub async fn plan(&self, rows: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(buckets) = &self.table.buckets else {
            let plan = self.context.plan(rows).await?;
            let is_one = |key| self.context.query.setting(key) == Some("1");
            let has_one_reducer = is_one("mapreduce.job.reduces") || is_one("mapred.reduce.tasks");
            return Ok(match has_one_reducer || self.format.skips_lines() {
                true => Arc::new(CoalescePartitionsExec::new(plan)),
                false => plan,
            });
        };
        let mut plan = self.context.plan(self.with_bucket_column(rows, buckets)?).await?;
        let schema = plan.schema();
        let column = |index: usize| -> Arc<dyn PhysicalExpr> {
            Arc::new(PhysicalColumn::new(schema.field(index).name(), index))
        };
        let threads = plan.output_partitioning().partition_count();
        if threads > 1 {
            let by_bucket = Partitioning::Hash(vec![column(schema.fields().len() - 1)], threads);
            plan = Arc::new(RepartitionExec::try_new(plan, by_bucket)?);
        }
        let keys = buckets.sorted_by.iter().map(|key| {
            let options = SortOptions { descending: key.descending, nulls_first: !key.descending };
            Ok(PhysicalSortExpr::new(column(self.column_index(&key.name)?), options))
        });
        Ok(match LexOrdering::new(keys.collect::<Result<Vec<_>>>()?) {
            Some(keys) => sort(plan, SortSpec { keys, grouped: 0, compacts: true }),
            None => plan,
        })
    }

    fn with_bucket_column(&self, rows: LogicalPlan, buckets: &Buckets) -> Result<LogicalPlan> {
        let mut exprs: Vec<_> = rows.schema().columns().into_iter().map(Expr::from).collect();
        let keys = buckets.columns.iter().map(|name| {
            let index = self.column_index(name)?;
            Ok(Typed::new(exprs[index].clone(), self.table.columns[index].ty.clone()))
        });
        let version = match self.table.properties.get("bucketing_version") {
            Some(version) if version == "2" => Bucketing::V2,
            _ => Bucketing::V1,
        };
        let code = hash(keys.collect::<Result<_>>()?, version, &self.context.query)?.expr;
        let count = i32::try_from(buckets.count).unwrap_or(i32::MAX);
        let bucket = binary_expr(code, Operator::BitwiseAnd, lit(i32::MAX)) % lit(count);
        exprs.push(bucket.alias("#bucket"));
        Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows))?))
    }

    fn column_index(&self, name: &str) -> Result<usize> {
        let index = self.table.columns.iter().position(|column| column.name == name);
        index
            .ok_or_else(|| error!(UnknownColumn, "{} has no bucket column {name}", self.table.name))
    }

    /// Runs a plan from [`Self::plan`].
    pub async fn run(self, plan: Arc<dyn ExecutionPlan>) -> Result<Staged> {
        let (mut staged, task_context) = (self.staged()?, self.context.task_context());
        for written in files::write(Arc::new(self), plan, task_context).await? {
            staged.rows += written.rows;
            written.files.into_iter().for_each(|(place, file)| staged.add(place, Some(file)));
        }
        Ok(staged)
    }
}

/// What Hadoop's own settings ask of a session's new files.
fn layout(settings: &skep_model::Properties) -> Result<Layout> {
    let number = |key: &str, allowed: std::ops::RangeInclusive<u64>| {
        let Some(text) = settings.get(key) else { return Ok(None) };
        match byte_count(text).filter(|number| allowed.contains(number)) {
            None => bail!(Invalid, "{key} is '{text}', which is not within {allowed:?}"),
            found => Result::<_>::Ok(found),
        }
    };
    let replication = number("dfs.replication", 1..=512)?.map(|copies| copies as u16);
    Ok(Layout { block_size: number("dfs.blocksize", 1 << 20..=1 << 40)?, replication })
}
