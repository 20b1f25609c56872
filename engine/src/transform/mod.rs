//! TRANSFORM, MAP and REDUCE: rows streamed through a program, as lines.
//!
//! One process takes all the rows, in order, as with one reducer in Hive. It runs without a shell,
//! in the folder of the session's added files.

mod process;
mod resources;

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result as PlanResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::UserDefinedLogicalNode;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PlanProperties,
};
use skep_analyzer::Transform;
use skep_model::error;

use crate::context::Context;
use process::Program;
pub(crate) use process::{clean_command, pipes, split_arguments, tail};
pub(crate) use resources::{Resources, change_resources};

pub(crate) fn plan(
    node: &dyn UserDefinedLogicalNode,
    input: Arc<dyn ExecutionPlan>,
) -> PlanResult<Arc<dyn ExecutionPlan>> {
    let unknown = || error!(Unsupported, "the operator {} is not supported", node.name());
    let node = node.as_any().downcast_ref::<Transform>().ok_or_else(unknown)?;
    let properties = PlanProperties::new(
        EquivalenceProperties::new(node.schema.inner().clone()),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    let program = Arc::new(Program::new(node)?);
    Ok(Arc::new(TransformExec { program, input, properties: Arc::new(properties) }))
}

#[derive(Clone, Debug)]
struct TransformExec {
    program: Arc<Program>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for TransformExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TransformExec: {}", self.program.command())
    }
}

impl ExecutionPlan for TransformExec {
    fn name(&self) -> &str {
        "TransformExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition])
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let context = task.session_config().get_extension::<Context>();
        let context = context.ok_or_else(|| error!(Internal, "TRANSFORM outside a statement"))?;
        let (program, input) = (self.program.clone(), self.input.execute(0, task)?);
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 2);
        let sender = output.tx();
        output.spawn(async move { Ok(program.run(&context, input, sender).await?) });
        Ok(output.build())
    }
}
