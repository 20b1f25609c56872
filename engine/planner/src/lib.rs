//! From the analyzer's logical plan to operators that run.
//!
//! The plan is [lowered](lower) to a [tree](node) in which every column has a number and nothing
//! is ever renamed, so a rewrite moves nodes without computing schemas. Filters go down and unused
//! columns go ([`rewrite`]), joins are ordered by [estimates](estimate) ([`join_order`]), some work
//! moves beneath them ([`early`]), and each node becomes its operators at once ([`physical`]).

mod columns;
mod early;
mod estimate;
mod explain;
mod expression;
mod join_order;
mod lower;
mod node;
mod physical;
mod rewrite;
mod selectivity;
mod walk;

use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{HashMap, Result, Statistics};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode};
use futures::future::BoxFuture;
use skep_operators::Plan;
pub use walk::each_node;

/// The rewrites that can be turned off, to find out whether one is at fault.
#[derive(Clone, Copy, Debug)]
pub struct Rewrites {
    pub join_order: bool,
    pub join_filters: bool,
    pub derived_filters: bool,
    pub shared_subqueries: bool,
    pub window_top: bool,
    pub known_totals: bool,
    pub early_values: bool,
    pub early_aggregates: bool,
    pub cascaded_sets: bool,
    /// Not a rewrite: partitions then share nothing in memory, and rows reach another only through
    /// DataFusion's exchanges, where a cluster cuts a plan into stages.
    pub for_cluster: bool,
}

/// What the planner needs of the engine.
pub trait Host: Sync {
    fn threads(&self) -> usize;

    /// What tables plan their scans with, for [`Self::threads`] or for one thread.
    fn session(&self, is_parallel: bool) -> &dyn Session;

    /// What is known for certain of the rows that pass `filters`, which the table applies exactly.
    fn exact_statistics<'a>(
        &'a self,
        table: &'a dyn TableProvider,
        filters: &'a [Expr],
    ) -> BoxFuture<'a, Result<Option<Statistics>>>;

    /// Readies a plan in its cluster form to run. That form runs its scalar subqueries beforehand.
    fn dispatch(&self, plan: Plan) -> Result<(Plan, Arc<TaskContext>)>;

    /// The operator for a node that the planner does not know. `input` has one partition.
    fn plan_custom(&self, node: &dyn UserDefinedLogicalNode, input: Plan) -> Result<Plan>;
}

pub struct Planned {
    pub plan: Plan,
    /// The rows expected of operators, by their address.
    estimates: HashMap<usize, f64>,
}

/// The tables of `logical` give their statistics without waiting.
pub async fn plan(logical: &LogicalPlan, rewrites: Rewrites, host: &dyn Host) -> Result<Planned> {
    let mut query = lower::lower(logical, rewrites)?;
    rewrite::prune(&mut query);
    rewrite::push_filters(&mut query, rewrites)?;
    rewrite::prune(&mut query);
    if rewrites.known_totals {
        rewrite::use_known_totals(&mut query, host).await?;
    }
    join_order::order_joins(&mut query, rewrites)?;
    early::move_work_down(&mut query, rewrites)?;
    physical::build(query, logical.schema(), rewrites, host).await
}
