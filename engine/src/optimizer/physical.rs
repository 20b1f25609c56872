//! The rewrites of a physical plan: most of DataFusion's, and those that bring in our operators.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};
use datafusion::physical_optimizer::{self as rules, PhysicalOptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use skep_analyzer::KeepOrder;
use skep_extension::Registry;
use skep_operators::{JoinExec, KeepOrderExec};

type Plan = Arc<dyn ExecutionPlan>;

pub(super) fn rules(extensions: &Registry) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut all: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = vec![
        Arc::new(rules::output_requirements::OutputRequirements::new_add_mode()),
        Arc::new(ReplaceHashJoins),
        Arc::new(rules::limited_distinct_aggregation::LimitedDistinctAggregation::new()),
        Arc::new(rules::filter_pushdown::FilterPushdown::new()),
        Arc::new(rules::ensure_requirements::EnsureRequirements::new()),
        Arc::new(rules::combine_partial_final_agg::CombinePartialFinalAggregate::new()),
        Arc::new(rules::output_requirements::OutputRequirements::new_remove_mode()),
        Arc::new(rules::limit_pushdown::LimitPushdown::new()),
        Arc::new(rules::projection_pushdown::ProjectionPushdown::new()),
    ];
    all.extend(extensions.all(|e| &e.physical_rules).cloned());
    all.push(Arc::new(rules::ensure_coop::EnsureCooperative::new()));
    all.push(Arc::new(rules::sanity_checker::SanityCheckPlan::new()));
    all
}

/// The logical plan has chosen the sides already.
#[derive(Debug)]
struct ReplaceHashJoins;

impl PhysicalOptimizerRule for ReplaceHashJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join) => Ok(Transformed::yes(Arc::new(JoinExec::replacing(join)?) as Plan)),
            None => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn name(&self) -> &str {
        "replace_hash_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(super) struct KeepOrderPlanner;

#[async_trait]
impl ExtensionPlanner for KeepOrderPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        session: &dyn Session,
        planning: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(sort) = node.as_any().downcast_ref::<KeepOrder>() else { return Ok(None) };
        let properties = session.execution_props();
        let keys =
            create_physical_sort_exprs(&sort.keys, sort.input.schema(), properties, planning)?;
        let input = Arc::clone(&inputs[0]);
        Ok(Some(match LexOrdering::new(keys) {
            Some(order) => Arc::new(KeepOrderExec::new(input, order)),
            None => input,
        }))
    }
}
