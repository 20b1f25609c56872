//! Chooses which of the subplans that are used more than once run only once.
//!
//! A plan that only scans, filters and joins is better repeated, since each copy then gets its own
//! filters and join keys; one that aggregates is better kept.

use datafusion::common::{HashMap, HashSet, Result};
use datafusion::logical_expr::LogicalPlan;
use skep_analyzer::MOST_REPEATED_NODES;

use crate::walk::{Uses, address};

#[derive(Default)]
pub(crate) struct Sharing {
    uses: HashMap<usize, usize>,
    costs: HashMap<usize, Cost>,
    shared: HashSet<usize>,
}

/// Of repeating a plan.
#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    is_high: bool,
}

impl Sharing {
    pub fn of(plan: &LogicalPlan, keeps_costly_plans: bool) -> Result<Self> {
        let Uses { counts, scalar_subqueries } = Uses::of(plan, |_| {})?;
        let mut sharing = Self { uses: counts, ..Self::default() };
        for root in scalar_subqueries.iter().map(AsRef::as_ref).chain([plan]) {
            sharing.cost(root, keeps_costly_plans);
        }
        Ok(sharing)
    }

    pub fn is_shared(&self, plan: &LogicalPlan) -> bool {
        self.shared.contains(&address(plan))
    }

    /// What `plan` adds to a plan that reads it.
    #[recursive::recursive]
    fn cost(&mut self, plan: &LogicalPlan, keeps_costly_plans: bool) -> Cost {
        if let Some(&known) = self.costs.get(&address(plan)) {
            return known;
        }
        use LogicalPlan::{Aggregate, Extension, Limit, Window};
        let is_high = matches!(plan, Aggregate(_) | Window(_) | Limit(_) | Extension(_));
        let mut cost = Cost { nodes: 1, is_high };
        for input in plan.inputs() {
            let more = self.cost(input, keeps_costly_plans);
            cost = Cost { nodes: cost.nodes + more.nodes, is_high: cost.is_high || more.is_high };
        }
        let is_costly = cost.nodes > MOST_REPEATED_NODES || (cost.is_high && keeps_costly_plans);
        if self.uses[&address(plan)] > 1 && is_costly {
            self.shared.insert(address(plan));
            cost = Cost { nodes: 1, is_high: false };
        }
        self.costs.insert(address(plan), cost);
        cost
    }
}
