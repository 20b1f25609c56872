//! From the analyzer's logical plan to a plan that runs.
//!
//! The analyzer has made every cast explicit and turned subqueries into joins, so DataFusion's own
//! analyzer and decorrelation are not run. Its other rules run in a fixed order, with ours between.

mod estimate;
mod join_order;
mod physical;
mod selectivity;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{self as rules, OptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use skep_analyzer::KeepOrder;
use skep_extension::Registry;
use skep_model::{QueryContext, Result};

use self::estimate::Estimate;
use crate::transform::TransformPlanner;

/// A plan whose tables have fewer rows than this runs on one thread, which is quicker for so few
/// and keeps them in the order of their files.
const FEW_ROWS: f64 = 30_000.0;

type Rules = Vec<Arc<dyn OptimizerRule + Send + Sync>>;

/// Built once, and shared by all statements. Plans carry their functions, so it has none.
pub(crate) struct Optimizer {
    parallel: SessionState,
    /// Never deals one stream's batches out to several threads.
    ordered: SessionState,
    serial: SessionState,
    before_join_order: Vec<rules::Optimizer>,
    after_join_order: rules::Optimizer,
    planner: DefaultPhysicalPlanner,
}

/// The settings that turn a rewrite off, to find out whether it is at fault.
struct Switches {
    join_order: bool,
    join_filters: bool,
}

impl Switches {
    fn of(query: &QueryContext) -> Self {
        Self {
            join_order: query.flag("skep.optimize.join.order", true),
            join_filters: query.flag("skep.optimize.join.filters", true),
        }
    }
}

impl Optimizer {
    pub fn new(environment: Arc<RuntimeEnv>, threads: usize, extensions: &Registry) -> Self {
        let physical_rules = physical::rules(extensions);
        let state = |threads: usize, deals_batches: bool| {
            let mut config = SessionConfig::new().with_target_partitions(threads);
            let options = config.options_mut();
            options.execution.use_row_number_estimates_to_optimize_partitioning = true;
            // A CASE or an outer join may turn out less nullable than its logical form.
            options.execution.skip_physical_aggregate_schema_check = true;
            options.optimizer.enable_round_robin_repartition = deals_batches;
            options.optimizer.enable_join_dynamic_filter_pushdown = false;
            options.optimizer.enable_topk_dynamic_filter_pushdown = false;
            options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
            options.optimizer.max_passes = 1;
            SessionStateBuilder::new()
                .with_config(config)
                .with_runtime_env(Arc::clone(&environment))
                .with_physical_optimizer_rules(physical_rules.clone())
                .build()
        };
        let planners: Vec<Arc<dyn datafusion::physical_planner::ExtensionPlanner + Send + Sync>> =
            vec![Arc::new(TransformPlanner), Arc::new(physical::KeepOrderPlanner)];
        let of_extensions = extensions.all(|e| &e.optimizer_rules).cloned().collect();
        Self {
            parallel: state(threads, true),
            ordered: state(threads, false),
            serial: state(1, false),
            before_join_order: [pushdown_rules(), of_extensions]
                .map(rules::Optimizer::with_rules)
                .into(),
            after_join_order: rules::Optimizer::with_rules(final_rules()),
            planner: DefaultPhysicalPlanner::with_extension_planners(planners),
        }
    }

    /// The plan's tables have their statistics loaded.
    pub fn optimize(&self, mut plan: LogicalPlan, query: &QueryContext) -> Result<LogicalPlan> {
        let run = |rules: &rules::Optimizer, plan| rules.optimize(plan, &self.parallel, |_, _| {});
        for rules in self.before_join_order.iter().filter(|phase| !phase.rules.is_empty()) {
            plan = run(rules, plan)?;
        }
        if Switches::of(query).join_order {
            plan = join_order::reorder_joins(plan)?;
        }
        Ok(run(&self.after_join_order, plan)?)
    }

    pub async fn physical_plan(
        &self,
        optimized: &LogicalPlan,
        query: &QueryContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.planner.create_physical_plan(optimized, self.state_for(optimized)?).await?;
        match Switches::of(query).join_filters {
            true => Ok(skep_operators::push_key_filters(plan)?),
            false => Ok(plan),
        }
    }

    fn state_for(&self, plan: &LogicalPlan) -> Result<&SessionState> {
        let (mut rows, mut keeps_order, mut only_reads, mut has_limit) = (0.0, false, true, false);
        plan.apply_with_subqueries(|node| {
            match node {
                LogicalPlan::TableScan(_) => rows += Estimate::of(node, &[]).rows,
                LogicalPlan::Limit(_) => has_limit = true,
                LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {}
                LogicalPlan::Extension(extension) => {
                    keeps_order |= extension.node.as_any().is::<KeepOrder>();
                    only_reads = false;
                }
                _ => only_reads = false,
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        // `SELECT * FROM t LIMIT 10` is expected to show the first rows of the first file.
        Ok(if rows < FEW_ROWS || (only_reads && has_limit) {
            &self.serial
        } else if keeps_order {
            &self.ordered
        } else {
            &self.parallel
        })
    }

    /// Operators find `extension` by its type in the context's session config.
    pub fn task_context<T: Send + Sync + 'static>(&self, extension: Arc<T>) -> Arc<TaskContext> {
        Arc::new(TaskContext::new(
            None,
            String::new(),
            self.parallel.config().clone().with_extension(extension),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            self.parallel.runtime_env().clone(),
        ))
    }
}

/// Moves filters and limits toward the scans.
fn pushdown_rules() -> Rules {
    let join_keys = Arc::new(rules::extract_equijoin_predicate::ExtractEquijoinPredicate::new());
    let simplify = Arc::new(rules::simplify_expressions::SimplifyExpressions::new());
    let outer_joins = Arc::new(rules::eliminate_outer_join::EliminateOuterJoin::new());
    let filters = Arc::new(rules::push_down_filter::PushDownFilter::new());
    vec![
        // First, so that the other rules have fewer columns to carry.
        Arc::new(rules::optimize_projections::OptimizeProjections::new()),
        Arc::new(rules::optimize_unions::OptimizeUnions::new()),
        simplify.clone(),
        join_keys.clone(),
        outer_joins.clone(),
        Arc::new(rules::push_down_limit::PushDownLimit::new()),
        filters.clone(),
        // Filters that have moved may now be constant, be join keys, or stand over an outer join.
        simplify,
        join_keys,
        outer_joins,
        filters,
        Arc::new(rules::eliminate_filter::EliminateFilter::new()),
        Arc::new(rules::eliminate_limit::EliminateLimit::new()),
        Arc::new(rules::propagate_empty_relation::PropagateEmptyRelation::new()),
    ]
}

fn final_rules() -> Rules {
    vec![
        Arc::new(rules::common_subexpr_eliminate::CommonSubexprEliminate::new()),
        Arc::new(rules::optimize_projections::OptimizeProjections::new()),
    ]
}
