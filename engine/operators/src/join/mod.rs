//! A hash join of any type.
//!
//! The left input is read into one [`table`], which every partition of the right input probes.
//! The right input starts only then, so its scans can drop the rows whose keys the table lacks
//! ([`pushdown`]). If the table does not fit in memory, both inputs are split by hash into files
//! and joined part by part ([`spill`]).

mod probe;
mod pushdown;
mod spill;
mod stream;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    apply_expression_roots,
};
pub use pushdown::push_key_filters;

use crate::key_set::KeyFilter;

/// What a join computes, apart from its inputs.
#[derive(Clone, Debug)]
struct Spec {
    kind: JoinType,
    build_keys: Vec<Arc<dyn PhysicalExpr>>,
    probe_keys: Vec<Arc<dyn PhysicalExpr>>,
    nulls_equal: bool,
    residual: Option<JoinFilter>,
    /// Where each column of `schema` comes from. That of neither side is the mark.
    outputs: Vec<ColumnIndex>,
    schema: SchemaRef,
    /// By the key's position.
    key_filters: Vec<(usize, KeyFilter)>,
}

impl Spec {
    /// Whether probe rows that match nothing leave no trace.
    fn drops_unmatched_probe_rows(&self) -> bool {
        use JoinType::{Full, Right, RightAnti, RightMark};
        !matches!(self.kind, Right | Full | RightAnti | RightMark)
    }

    /// Whether some build rows are emitted after all probing, by whether they were matched.
    fn tracks_build_rows(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    fn emits_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
    }
}

#[derive(Debug)]
pub struct JoinExec {
    spec: Arc<Spec>,
    build: Arc<dyn ExecutionPlan>,
    probe: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    run: stream::Run,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    /// The same join as DataFusion's, which must not be null-aware.
    pub fn replacing(join: &HashJoinExec) -> Result<Self> {
        let (schema, outputs) =
            build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
        let (build_keys, probe_keys) = join.on.iter().cloned().unzip();
        let spec = Spec {
            kind: join.join_type,
            build_keys,
            probe_keys,
            nulls_equal: join.null_equality == NullEquality::NullEqualsNull,
            residual: join.filter.clone(),
            outputs,
            schema: Arc::new(schema),
            key_filters: Vec::new(),
        };
        let whole = Self::new(spec, Arc::clone(&join.left), Arc::clone(&join.right));
        whole.with_projection(join.projection.as_ref().map(|columns| columns.to_vec()))
    }

    fn new(spec: Spec, build: Arc<dyn ExecutionPlan>, probe: Arc<dyn ExecutionPlan>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(probe.output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let (spec, properties) = (Arc::new(spec), Arc::new(properties));
        Self {
            spec,
            build,
            probe,
            properties,
            run: Default::default(),
            metrics: Default::default(),
        }
    }
}

impl EmbeddedProjection for JoinExec {
    fn with_projection(&self, projection: Option<Vec<usize>>) -> Result<Self> {
        let mut spec = Spec::clone(&self.spec);
        if let Some(kept) = projection {
            spec.outputs = kept.iter().map(|&index| spec.outputs[index].clone()).collect();
            spec.schema = Arc::new(spec.schema.project(&kept)?);
        }
        Ok(Self::new(spec, Arc::clone(&self.build), Arc::clone(&self.probe)))
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Spec { kind, build_keys, probe_keys, nulls_equal, residual, .. } = self.spec.as_ref();
        let equals = if *nulls_equal { "<=>" } else { "=" };
        let keys: Vec<_> =
            build_keys.iter().zip(probe_keys).map(|(a, b)| format!("{a} {equals} {b}")).collect();
        write!(f, "JoinExec: {kind}, on=[{}]", keys.join(", "))?;
        residual.iter().try_for_each(|filter| write!(f, ", filter={}", filter.expression()))
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        "JoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.build, &self.probe]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false, true]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let Spec { build_keys, probe_keys, residual, .. } = self.spec.as_ref();
        let residual = residual.iter().map(JoinFilter::expression);
        apply_expression_roots(build_keys.iter().chain(probe_keys).chain(residual), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (build, probe) = (Arc::clone(&children[0]), Arc::clone(&children[1]));
        Ok(Arc::new(Self::new(Spec::clone(&self.spec), build, probe)))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        try_embed_projection(projection, self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(stream::execute(self, partition, context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

fn is_build(column: &ColumnIndex) -> bool {
    column.side == JoinSide::Left
}
