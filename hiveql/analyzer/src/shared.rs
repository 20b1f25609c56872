//! The source of a multi-insert or a MERGE, which several plans read and which is computed once.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use skep_model::Result;

use crate::analyzer::Planner;
use crate::nodes::{KeepOrder, extension};
use crate::plan;
use crate::scope::Rows;

impl Planner<'_> {
    /// The same rows, read from where the environment keeps them.
    pub fn shared(&self, rows: Rows) -> Result<Rows> {
        if is_plain_scan(&rows.plan) {
            return Ok(rows);
        }
        let Rows { plan: mut source, mut scope } = rows.clone();
        let mut values: Vec<_> = scope.values().map(|value| value.expr).collect();
        let is_ordered = is_ordered(&source);
        if is_ordered {
            let number = self.fresh_column("row");
            source = plan::window(source, vec![(row_number(), number.clone())])?;
            values.push(number.into());
        }
        let names = (0..).map(|index| Column::new_unqualified(format!("shared:{index}")));
        let source = plan::project(source, values.into_iter().zip(names))?;
        let Some(provider) = self.analyzer.environment.share(&source) else { return Ok(rows) };

        let name = datafusion::common::TableReference::bare(self.fresh_name("shared"));
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?;
        let mut plan = Arc::new(scan.build()?);
        let mut kept = plan::columns(&plan).into_iter();
        for (column, kept) in scope.columns.iter_mut().zip(&mut kept) {
            column.value.expr = kept;
        }
        if let Some(number) = kept.next() {
            plan = extension(KeepOrder { input: plan, keys: vec![number.sort(true, false)] });
        }
        Ok(Rows { plan, scope })
    }
}

/// Whether reading the rows again costs less than keeping them, and gives the same ones.
fn is_plain_scan(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::TableScan(_) => return true,
            _ if plan.expressions().iter().any(Expr::is_volatile) => return false,
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            _ => return false,
        };
    }
}

/// Whether the rows come in an order that the statement asked for.
fn is_ordered(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match (plan, &plan.inputs()[..]) {
            (LogicalPlan::Sort(_), _) => return true,
            (LogicalPlan::Extension(it), _) if it.node.as_any().is::<KeepOrder>() => return true,
            (LogicalPlan::Aggregate(_) | LogicalPlan::Window(_), _) => return false,
            (_, &[input]) => input,
            _ => return false,
        };
    }
}
