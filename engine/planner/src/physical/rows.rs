//! An operator's output, and expressions over it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, HashMap, Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Subquery, lit};
use datafusion::physical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef, create_physical_expr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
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
        let plan = |expr| create_physical_expr(expr, &self.schema, properties(), self.planning);
        let fill_in = |part| match &part {
            Expr::ScalarSubquery(stand_in) => {
                Ok(Transformed::yes(lit(self.known[stand_in].clone())))
            }
            _ => Ok(Transformed::no(part)),
        };
        match Id::of(expr) {
            Some(id) => self.column(id),
            None if self.known.is_empty() => plan(expr),
            None => plan(&expr.clone().transform_up(fill_in)?.data),
        }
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
