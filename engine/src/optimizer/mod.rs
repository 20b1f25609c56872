//! From the analyzer's logical plan to a plan that runs.
//!
//! The analyzer has made every cast explicit, so DataFusion's own analyzer is not run.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use skep_extension::Registry;
use skep_model::{QueryContext, Result};

use crate::transform::TransformPlanner;

/// Built once, and shared by all statements. Plans carry their functions, so it has none.
pub(crate) struct Optimizer {
    state: SessionState,
    planner: DefaultPhysicalPlanner,
}

impl Optimizer {
    pub fn new(environment: Arc<RuntimeEnv>, threads: usize, extensions: &Registry) -> Self {
        let mut config = SessionConfig::new().with_target_partitions(threads);
        let options = config.options_mut();
        // A small input stays on one thread, which is quicker and keeps its rows in file order.
        options.execution.use_row_number_estimates_to_optimize_partitioning = true;

        let mut builder =
            SessionStateBuilder::new().with_config(config).with_runtime_env(environment);
        for rule in extensions.all(|e| &e.optimizer_rules) {
            builder = builder.with_optimizer_rule(rule.clone());
        }
        for rule in extensions.all(|e| &e.physical_rules) {
            builder = builder.with_physical_optimizer_rule(rule.clone());
        }
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(TransformPlanner)]);
        Self { state: builder.build(), planner }
    }

    /// The plan's tables have their statistics loaded.
    pub fn optimize(&self, plan: LogicalPlan, _query: &QueryContext) -> Result<LogicalPlan> {
        Ok(self.state.optimizer().optimize(plan, &self.state, |_, _| {})?)
    }

    pub async fn physical_plan(&self, optimized: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.planner.create_physical_plan(optimized, &self.state).await?)
    }

    /// Operators find `extension` by its type in the context's session config.
    pub fn task_context<T: Send + Sync + 'static>(&self, extension: Arc<T>) -> Arc<TaskContext> {
        Arc::new(TaskContext::new(
            None,
            String::new(),
            self.state.config().clone().with_extension(extension),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            self.state.runtime_env().clone(),
        ))
    }
}
