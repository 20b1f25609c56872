//! Visits a logical plan in which a subplan may stand in many places.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{HashMap, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::expression::each_part;

/// The analyzer gives every use of a WITH query the same plan, so they are known by their address.
pub(crate) fn address(plan: &LogicalPlan) -> usize {
    std::ptr::from_ref(plan).addr()
}

/// Visits each node once, those of scalar subqueries too.
pub fn each_node(plan: &LogicalPlan, visit: impl FnMut(&LogicalPlan)) -> Result<()> {
    Uses::of(plan, visit).map(drop)
}

#[derive(Default)]
pub(crate) struct Uses {
    /// By the node's address.
    pub counts: HashMap<usize, usize>,
    pub scalar_subqueries: Vec<Arc<LogicalPlan>>,
}

impl Uses {
    pub fn of(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) -> Result<Self> {
        let (mut uses, mut counted) = (Self::default(), 0);
        uses.count(plan, &mut visit)?;
        while let Some(subquery) = uses.scalar_subqueries.get(counted).cloned() {
            uses.count(&subquery, &mut visit)?;
            counted += 1;
        }
        Ok(uses)
    }

    fn count(&mut self, root: &LogicalPlan, visit: &mut impl FnMut(&LogicalPlan)) -> Result<()> {
        let (mut pending, subqueries) = (vec![root], &mut self.scalar_subqueries);
        while let Some(plan) = pending.pop() {
            if *self.counts.entry(address(plan)).and_modify(|uses| *uses += 1).or_insert(1) > 1 {
                continue;
            }
            visit(plan);
            pending.extend(plan.inputs());
            plan.apply_expressions(|expr| {
                each_part(expr, |part| {
                    if let Expr::ScalarSubquery(scalar) = part
                        && !subqueries.iter().any(|known| Arc::ptr_eq(known, &scalar.subquery))
                    {
                        subqueries.push(Arc::clone(&scalar.subquery));
                    }
                });
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(())
    }
}
