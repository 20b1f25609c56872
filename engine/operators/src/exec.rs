//! What every operator of ours needs to be a node of a DataFusion plan.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricsSet, SpillMetrics, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    SpillManager, apply_expression_roots,
};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::task::coop;

use crate::once::release_woken_task;

pub type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The metric of the most bytes that an operator held.
pub const PEAK_MEMORY: &str = "peak_memory";

const RELEASE_PERIOD: Duration = Duration::from_micros(500);
/// The longest that a statement keeps its thread from others, and from noticing a cancel.
const TIME_SLICE: Duration = Duration::from_millis(10);

thread_local! {
    static LAST_RELEASE: Cell<Instant> = Cell::new(Instant::now());
    static SLICE_START: Cell<Instant> = Cell::new(Instant::now());
}

/// Call between batches.
fn share_thread() {
    let now = Instant::now();
    // The reader may send the batch to a task that waits for it.
    if now - LAST_RELEASE.get() > RELEASE_PERIOD {
        LAST_RELEASE.set(now);
        release_woken_task();
    }
    // Tokio makes a task yield once its budget is spent, and counts that in batches however
    // slow they are. Outside a task the budget has no end.
    if now - SLICE_START.get() > TIME_SLICE {
        SLICE_START.set(now);
        for _ in (0..u8::MAX).take_while(|_| coop::has_budget_remaining()) {
            coop::consume_budget().now_or_never();
        }
    }
}

/// Call between the steps of long work that gives no batch meanwhile.
pub(crate) async fn pause_if_due() {
    share_thread();
    if !coop::has_budget_remaining() {
        tokio::task::yield_now().await;
    }
}

pub fn partition_count(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// Its text is its details in EXPLAIN.
pub(crate) trait Operator:
    fmt::Debug + fmt::Display + Send + Sync + Sized + 'static
{
    const NAME: &str;
    /// What the partitions of one run share.
    type Run: fmt::Debug + Default + Send + Sync;

    fn expressions(&self) -> Vec<&PhysicalExprRef>;

    /// May give empty batches, which lets a long run of dropped rows be cancelled.
    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches>;
}

#[derive(Debug)]
pub(crate) struct Exec<T: Operator> {
    pub operator: Arc<T>,
    pub inputs: Vec<Plan>,
    pub run: T::Run,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl<T: Operator> Exec<T> {
    pub fn plan(operator: T, inputs: Vec<Plan>, schema: SchemaRef, partitions: usize) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Self::with(Arc::new(operator), inputs, Arc::new(properties))
    }

    fn with(operator: Arc<T>, inputs: Vec<Plan>, properties: Arc<PlanProperties>) -> Plan {
        let (run, metrics) = Default::default();
        Arc::new(Self { operator, inputs, run, properties, metrics })
    }
}

/// One partition's part in running an operator.
#[derive(Clone)]
pub(crate) struct Task {
    pub partition: usize,
    pub partitions: usize,
    pub schema: SchemaRef,
    pub context: Arc<TaskContext>,
    pub time: Time,
    metrics: ExecutionPlanMetricsSet,
}

impl Task {
    pub fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub fn read(&self, input: &Plan, partition: usize) -> Result<SendableRecordBatchStream> {
        input.execute(partition, Arc::clone(&self.context))
    }

    /// This task's partition of `input`, with each batch turned into another.
    pub fn map(
        self,
        input: &Plan,
        mut change: impl FnMut(&SchemaRef, RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Result<Batches> {
        let batches = self.read(input, self.partition)?.map(move |batch| {
            let _timer = self.time.timer();
            change(&self.schema, batch?)
        });
        Ok(batches.boxed())
    }

    /// `holder` names the operator in the error for a lack of memory.
    pub fn memory(&self, holder: &str, can_spill: bool) -> Memory {
        let consumer = MemoryConsumer::new(holder).with_can_spill(can_spill);
        let peak = MetricBuilder::new(&self.metrics).gauge(PEAK_MEMORY, self.partition);
        Memory { reservation: consumer.register(self.context.memory_pool()), peak }
    }

    pub fn spill_manager(&self, schema: SchemaRef) -> SpillManager {
        let metrics = SpillMetrics::new(&self.metrics, self.partition);
        SpillManager::new(self.context.runtime_env(), metrics, schema)
    }
}

/// A share of the memory limit, until it is dropped.
pub(crate) struct Memory {
    reservation: MemoryReservation,
    peak: Gauge,
}

impl Memory {
    pub fn try_resize(&self, bytes: usize) -> Result<()> {
        self.reservation.try_resize(bytes)?;
        self.peak.set_max(bytes);
        Ok(())
    }

    /// For memory that is in use already, or that is less than before.
    pub fn resize(&self, bytes: usize) {
        self.reservation.resize(bytes);
    }
}

impl<T: Operator> DisplayAs for Exec<T> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", T::NAME, self.operator)
    }
}

impl<T: Operator> ExecutionPlan for Exec<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.operator.expressions(), visit)
    }

    /// The inputs must keep their schemas and their numbers of partitions.
    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::with(Arc::clone(&self.operator), inputs, Arc::clone(&self.properties)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let task = Task {
            partition,
            partitions: self.properties.partitioning.partition_count(),
            schema: self.schema(),
            context,
            time: baseline.elapsed_compute().clone(),
            metrics: self.metrics.clone(),
        };
        let batches = RecordBatchStreamAdapter::new(self.schema(), T::execute(self, task)?);
        let batches = cooperative(batches).try_filter(move |batch| {
            baseline.record_output(batch.num_rows());
            share_thread();
            std::future::ready(batch.num_rows() > 0)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// Items with commas between them.
pub(crate) fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
