//! Hands logical plans to the planner, with the session's switches and the extensions' rules.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionConfig;
use futures::future::BoxFuture;
use skep_extension::Registry;
use skep_model::{QueryContext, Result};
use skep_operators::Plan;
use skep_planner::{Host, Planned, Rewrites};

use crate::codec::PlanCodec;
use crate::context::Context;
use crate::scan::FileTable;

/// Built once, and shared by all statements. Plans carry their functions, so it has none.
pub(crate) struct Optimizer {
    parallel: SessionState,
    serial: SessionState,
    logical_rules: datafusion::optimizer::Optimizer,
    physical_rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
}

fn rewrites(query: &QueryContext) -> Rewrites {
    Rewrites {
        join_order: query.flag("skep.optimize.join.order", true),
        join_filters: query.flag("skep.optimize.join.filters", true),
        derived_filters: query.flag("skep.optimize.derived.filters", true),
        shared_subqueries: query.flag("skep.optimize.shared.subqueries", true),
        window_top: query.flag("skep.optimize.window.top", true),
        known_totals: query.flag("skep.optimize.known.totals", true),
        early_values: query.flag("skep.optimize.early.values", true),
        early_aggregates: query.flag("skep.optimize.early.aggregates", true),
        cascaded_sets: query.flag("skep.optimize.cascaded.sets", true),
        for_cluster: plans_for_cluster(query),
    }
}

pub(crate) fn plans_for_cluster(query: &QueryContext) -> bool {
    query.flag("skep.plan.cluster", false)
}

impl Optimizer {
    pub fn new(environment: Arc<RuntimeEnv>, threads: usize, extensions: &Registry) -> Self {
        let state = |threads: usize| {
            SessionStateBuilder::new()
                .with_config(SessionConfig::new().with_target_partitions(threads))
                .with_runtime_env(Arc::clone(&environment))
                .build()
        };
        let logical_rules = extensions.all(|e| &e.optimizer_rules).cloned().collect();
        Self {
            parallel: state(threads),
            serial: state(1),
            logical_rules: datafusion::optimizer::Optimizer::with_rules(logical_rules),
            physical_rules: extensions.all(|e| &e.physical_rules).cloned().collect(),
        }
    }

    /// The plan's tables have their statistics loaded.
    pub async fn plan(&self, mut plan: LogicalPlan, context: &Context) -> Result<Planned> {
        if !self.logical_rules.rules.is_empty() {
            plan = self.logical_rules.optimize(plan, &self.parallel, |_, _| {})?;
        }
        let mut planned = skep_planner::plan(&plan, rewrites(&context.query), context).await?;
        for rule in &self.physical_rules {
            planned.plan = rule.optimize(planned.plan, self.parallel.config_options())?;
        }
        if plans_for_cluster(&context.query) {
            planned.plan = context.dispatch(planned.plan)?.0;
        }
        Ok(planned)
    }

    /// Operators find `extension` by its type in the context's session config.
    pub fn task_context<T: Send + Sync + 'static>(
        &self,
        extension: Arc<T>,
        environment: Arc<RuntimeEnv>,
    ) -> Arc<TaskContext> {
        Arc::new(TaskContext::new(
            None,
            String::new(),
            self.parallel.config().clone().with_extension(extension),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            environment,
        ))
    }
}

impl Host for Context {
    fn threads(&self) -> usize {
        self.session(true).config().target_partitions()
    }

    fn session(&self, is_parallel: bool) -> &dyn Session {
        let optimizer = self.engine().optimizer();
        if is_parallel { &optimizer.parallel } else { &optimizer.serial }
    }

    fn exact_statistics<'a>(
        &'a self,
        table: &'a dyn TableProvider,
        filters: &'a [Expr],
    ) -> BoxFuture<'a, datafusion::common::Result<Option<Statistics>>> {
        Box::pin(async move {
            let Some(table) = table.downcast_ref::<FileTable>() else { return Ok(None) };
            Ok(table.exact_statistics(filters).await?)
        })
    }

    fn dispatch(&self, plan: Plan) -> datafusion::common::Result<(Plan, Arc<TaskContext>)> {
        let context = self.task_context();
        Ok((PlanCodec(self.engine().clone()).round_trip(plan, &context)?, context))
    }

    fn plan_custom(
        &self,
        node: &dyn UserDefinedLogicalNode,
        input: Plan,
    ) -> datafusion::common::Result<Plan> {
        crate::transform::plan(node, input)
    }
}
