//! LATERAL VIEW, and the table functions beneath it.

use std::sync::Arc;

use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::{LogicalPlan, Unnest};
use skep_expr::Typed;
use skep_functions::Kind;
use skep_model::{HiveType, Result, bail};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause, function_kind};
use crate::plan::{self, Plan};
use crate::scope::{Rows, ScopeColumn};

impl Planner<'_> {
    pub fn lateral_views(&self, rows: Rows, views: &[ast::LateralView]) -> Result<Rows> {
        views.iter().try_fold(rows, |rows, view| {
            self.lateral_view(rows, view).map_err(|error| error.at(view.position))
        })
    }

    fn lateral_view(&self, input: Rows, view: &ast::LateralView) -> Result<Rows> {
        self.count_relations(1)?;
        let name = &view.function.name;
        if function_kind(name).is_some_and(|kind| kind != Kind::Table) {
            bail!(Invalid, "LATERAL VIEW needs a table function, and {name} is not one");
        }
        let mut binder = Binder::new(*self, &input.scope, Clause::Where);
        let table = self.call(name, binder.arguments(&view.function.args)?)?;
        let plan = self.attach_subqueries(input.plan, binder.take_subqueries())?;
        let Rows { plan, mut scope } = self.unnest(plan, table, &view.alias.columns, view.outer)?;
        scope.alias(&view.alias)?;
        // Hive lets a view have the alias of its table, or of another view.
        Ok(Rows { plan, scope: input.scope.columns.into_iter().chain(scope.columns).collect() })
    }

    /// Repeats each input row for each row of `table`. The scope has the new columns alone.
    pub fn unnest(
        &self,
        input: Plan,
        table: Typed,
        aliases: &[ast::Ident],
        outer: bool,
    ) -> Result<Rows> {
        let HiveType::Array(row_type) = table.ty else { bail!(Internal, "not a table function") };
        let HiveType::Struct(fields) = row_type.as_ref() else { bail!(Internal, "not a row") };
        if !aliases.is_empty() && aliases.len() != fields.len() {
            let (given, named) = (fields.len(), aliases.len());
            bail!(Invalid, "the table function gives {given} columns, and AS names {named}");
        }
        let column = self.fresh_column("row");
        let input = plan::extend(input, [(table.expr, column.clone())])?;
        let null_handling =
            if outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let options = UnnestOptions { null_handling, recursions: vec![] };
        let unnest = Unnest::try_new(input, vec![column.clone()], options)?;

        let row = Typed::new(column.into(), row_type.as_ref().clone());
        let columns = (fields.iter().enumerate())
            .map(|(index, (field, _))| {
                let name = aliases.get(index).map_or(field, |alias| &alias.name);
                Ok(ScopeColumn::new(name, skep_expr::field(row.clone(), field)?))
            })
            .collect::<Result<_>>()?;
        let (named, scope) = self.name_values(columns);
        Ok(Rows { plan: plan::extend(Arc::new(LogicalPlan::Unnest(unnest)), named)?, scope })
    }
}
