//! The rows of a source that several of a statement's plans read. They are computed once, and kept
//! in memory or else in scratch files.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, internal_err, project_schema};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream as Batches, SpillFile, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, Projection, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, SpillManager};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use skep_model::Result;
use tokio::task::JoinSet;

use crate::context::Context;
use crate::execution::joined;

pub(crate) struct SharedRows {
    source: LogicalPlan,
    /// What each scan that has been planned so far wants.
    demands: Mutex<Vec<Demand>>,
    kept: Arc<OnceLock<Kept>>,
}

struct Demand {
    columns: Vec<usize>,
    filter: Option<Expr>,
}

struct Kept {
    /// Those of the source that the batches have.
    columns: Vec<usize>,
    parts: Vec<Part>,
}

/// One thread's rows: those that fitted in memory, and then the rest.
struct Part {
    rows: usize,
    held: Vec<RecordBatch>,
    _memory: MemoryReservation,
    spilled: Option<(SpillManager, Arc<dyn SpillFile>)>,
}

impl SharedRows {
    pub fn new(source: LogicalPlan) -> Self {
        Self { source, demands: Mutex::default(), kept: Arc::default() }
    }

    /// Computes the columns and rows that the planned scans want, or all if none is planned yet.
    pub async fn fill(&self, context: &Context) -> Result<()> {
        let demands = std::mem::take(&mut *self.demands.lock());
        let names = self.source.schema().columns();
        let columns: BTreeSet<_> = match demands.is_empty() {
            true => (0..names.len()).collect(),
            false => demands.iter().flat_map(|demand| demand.columns.clone()).collect(),
        };
        let mut plan = self.source.clone();
        let filters: Option<Vec<_>> = demands.into_iter().map(|demand| demand.filter).collect();
        if let Some(filter) = filters.and_then(disjunction) {
            plan = LogicalPlan::Filter(Filter::try_new(filter, Arc::new(plan))?);
        }
        let wanted = columns.iter().map(|&index| names[index].clone().into()).collect();
        let plan = LogicalPlan::Projection(Projection::try_new(wanted, Arc::new(plan))?);
        let plan = context.plan(plan).await?;

        let (task_context, mut threads) = (context.task_context(), JoinSet::new());
        let count = plan.output_partitioning().partition_count();
        let limit = context.engine().config().memory / 8 / count.max(1);
        for part in 0..count {
            let rows = plan.execute(part, task_context.clone())?;
            threads.spawn(Part::keep(rows, task_context.clone(), limit));
        }
        let mut parts = Vec::new();
        while let Some(part) = threads.join_next().await {
            parts.push(joined(part)?);
        }
        _ = self.kept.set(Kept { columns: columns.into_iter().collect(), parts });
        Ok(())
    }
}

impl Part {
    async fn keep(mut input: Batches, context: Arc<TaskContext>, limit: usize) -> Result<Self> {
        let consumer = MemoryConsumer::new("a shared source").with_can_spill(true);
        let memory = consumer.register(context.memory_pool());
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(context.runtime_env(), metrics, input.schema());
        let (mut rows, mut held, mut file) = (0, Vec::new(), None);
        while let Some(batch) = input.try_next().await? {
            rows += batch.num_rows();
            let size = batch.get_array_memory_size();
            match &mut file {
                None if memory.size() + size <= limit && memory.try_grow(size).is_ok() => {
                    held.push(batch)
                }
                None => {
                    let created = manager.create_in_progress_file("a shared source")?;
                    file.insert(created).append_batch(&batch)?;
                }
                Some(file) => _ = file.append_batch(&batch)?,
            }
        }
        let file = file.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Self { rows, held, _memory: memory, spilled: file.map(|file| (manager, file)) })
    }

    fn read(&self) -> datafusion::common::Result<impl futures::Stream<Item = Batch> + use<>> {
        let spilled = self.spilled.as_ref();
        let rest = spilled.map(|(manager, file)| manager.read_spill_as_stream(file.clone(), None));
        Ok(stream::iter(self.held.clone()).map(Ok).chain(stream::iter(rest.transpose()?).flatten()))
    }
}

type Batch = datafusion::common::Result<RecordBatch>;

impl fmt::Debug for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedRows")
    }
}

#[async_trait]
impl TableProvider for SharedRows {
    fn schema(&self) -> SchemaRef {
        self.source.schema().inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = self.kept.get()?.parts.iter().map(|part| part.rows).sum();
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows)))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let pushdown = |filter: &&Expr| match filter.is_volatile() {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(pushdown).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or((0..self.schema().fields().len()).collect());
        let filter = conjunction(filters.iter().cloned().map(unnormalize_col));
        self.demands.lock().push(Demand { columns: columns.clone(), filter });

        let schema = project_schema(&self.schema(), projection)?;
        let count = state.config().target_partitions();
        let readers = (0..count).map(|first| {
            let (kept, columns, schema) = (self.kept.clone(), columns.clone(), schema.clone());
            Arc::new(Reader { kept, columns, schema, first, step: count })
                as Arc<dyn PartitionStream>
        });
        let readers = readers.collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, readers, None, [], false, limit)?))
    }
}

/// Reads every `step`th part.
struct Reader {
    kept: Arc<OnceLock<Kept>>,
    columns: Vec<usize>,
    schema: SchemaRef,
    first: usize,
    step: usize,
}

impl Reader {
    fn read(&self) -> datafusion::common::Result<impl futures::Stream<Item = Batch> + use<>> {
        let Some(kept) = self.kept.get() else { return internal_err!("no rows are kept yet") };
        let place = |column: &usize| kept.columns.partition_point(|known| known < column);
        let places: Vec<_> = self.columns.iter().map(place).collect();
        let parts = kept.parts.iter().skip(self.first).step_by(self.step).map(Part::read);
        let (parts, schema) = (parts.collect::<Result<Vec<_>, _>>()?, self.schema.clone());
        Ok(stream::iter(parts).flatten().map(move |batch| {
            let batch = batch?.project(&places)?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let columns = batch.columns().to_vec();
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        }))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedRows")
    }
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> Batches {
        let batches = stream::iter([self.read()]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
