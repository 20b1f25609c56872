//! An operator's output, and expressions over it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, HashMap, Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Operator, Subquery, lit};
use datafusion::physical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef, create_physical_expr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use skep_expr::balanced;
use skep_operators::{Plan, partition_count};

use crate::columns::{Columns, Id};

pub(super) struct Rows {
    pub plan: Plan,
    pub columns: Vec<Id>,
}

impl Rows {
    /// With one more operator, which keeps the columns.
    pub fn then(self, operator: impl FnOnce(Plan) -> Plan) -> Self {
        Self { plan: operator(self.plan), columns: self.columns }
    }

    /// With equal `keys` in the same partition.
    pub fn dealt_out(self, keys: &[PhysicalExprRef], partitions: usize) -> Result<Self> {
        if keys.is_empty() || partitions == 1 {
            return Ok(self.gathered());
        }
        let plan =
            RepartitionExec::try_new(self.plan, Partitioning::Hash(keys.to_vec(), partitions))?;
        Ok(Self { plan: Arc::new(plan), columns: self.columns })
    }

    /// In one partition.
    pub fn gathered(self) -> Self {
        match partition_count(&self.plan) {
            1 => self,
            _ => self.then(|plan| Arc::new(CoalescePartitionsExec::new(plan))),
        }
    }
}

pub(super) struct Scope<'a> {
    pub schema: DFSchema,
    pub planning: &'a PhysicalPlanningContext,
    known: &'a HashMap<Subquery, ScalarValue>,
    positions: HashMap<Id, usize>,
}

impl<'a> Scope<'a> {
    pub fn new(
        ids: &[Id],
        columns: &Columns,
        planning: &'a PhysicalPlanningContext,
        known: &'a HashMap<Subquery, ScalarValue>,
    ) -> Result<Self> {
        let positions = ids.iter().copied().zip(0..).collect();
        Ok(Self { schema: DFSchema::try_from(columns.schema(ids))?, planning, known, positions })
    }

    pub fn position(&self, id: Id) -> Result<usize> {
        let position = self.positions.get(&id).copied();
        position.ok_or_else(|| internal_datafusion_err!("an operator's input lacks column {id:?}"))
    }

    fn column(&self, id: Id) -> Result<PhysicalExprRef> {
        let position = self.position(id)?;
        Ok(Arc::new(Column::new(self.schema.field(position).name(), position)))
    }

    pub fn columns(&self, ids: &[Id]) -> Result<Vec<PhysicalExprRef>> {
        ids.iter().map(|&id| self.column(id)).collect()
    }

    pub fn expr(&self, expr: &Expr) -> Result<PhysicalExprRef> {
        const FEW_ITEMS: usize = 4;
        if let Some(id) = Id::of(expr) {
            return self.column(id);
        }
        let last_touch = |part| {
            Ok(Transformed::yes(match part {
                Expr::ScalarSubquery(stand_in) if self.known.contains_key(&stand_in) => {
                    lit(self.known[&stand_in].clone())
                }
                // Comparing with each is quicker than hashing.
                Expr::InList(InList { expr, list, negated })
                    if list.len() <= FEW_ITEMS
                        && Id::of(&expr).is_some_and(|id| self.is_text(id)) =>
                {
                    let any = balanced(
                        Operator::Or,
                        list.into_iter().map(|item| Expr::clone(&expr).eq(item)).collect(),
                    );
                    if negated { !any } else { any }
                }
                other => other,
            }))
        };
        let expr = expr.clone().transform_up(last_touch)?.data;
        create_physical_expr(&expr, &self.schema, properties(), self.planning)
    }

    fn is_text(&self, id: Id) -> bool {
        self.position(id).is_ok_and(|at| self.schema.field(at).data_type().is_string())
    }

    pub fn exprs<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<PhysicalExprRef>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }
}

/// Functions carry their settings as arguments, so these are the same for every statement.
pub(super) fn properties() -> &'static ExecutionProps {
    static PROPERTIES: std::sync::LazyLock<ExecutionProps> = std::sync::LazyLock::new(|| {
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(Arc::default());
        properties
    });
    &PROPERTIES
}
