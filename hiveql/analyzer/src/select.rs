//! One SELECT, clause by clause.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use skep_expr::Typed;
use skep_functions::Kind;
use skep_model::{Column, HiveType, Result, bail, error};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause, contains_aggregate, function_kind};
use crate::nodes::{Transform, extension};
use crate::plan;
use crate::query::Placement;
use crate::scope::{Rows, ScopeColumn};

impl Planner<'_> {
    /// `query` brings the ORDER BY and LIMIT, which may use columns that are not selected.
    pub fn select(
        &self,
        input: Rows,
        select: &ast::Select,
        query: Option<&ast::Query>,
        placement: Placement,
    ) -> Result<Rows> {
        self.count_relations(1)?;
        let input = self.filter(input, select.filter.as_ref())?;
        let table_function = table_function(select)?;
        // The rows of a program or a table function are new: ORDER BY sees nothing but them.
        if select.transform.is_none() && table_function.is_none() {
            return self.select_items(input, select, &select.items, query, placement);
        }
        let items = match table_function {
            Some(call) => &call.args.iter().cloned().map(unnamed).collect(),
            None => &select.items,
        };
        let mut rows = self.select_items(input, select, items, None, Placement::Inner)?;
        if let Some(call) = table_function {
            let ast::SelectItem { expr, aliases } = &select.items[0];
            rows =
                self.select_table_function(rows, call, aliases).map_err(|e| e.at(expr.position))?;
        }
        if let Some(program) = &select.transform {
            rows = self.transform(rows, program)?;
        }
        match query {
            Some(query) => self.order_rows(rows, query, placement),
            None => Ok(rows),
        }
    }

    pub fn filter(&self, input: Rows, condition: Option<&ast::Expr>) -> Result<Rows> {
        let Some(condition) = condition else {
            return self.check_joined(&input.plan, None).map(|()| input);
        };
        let mut binder = Binder::new(*self, &input.scope, Clause::Where);
        let predicate = binder.condition(condition)?;
        self.check_joined(&input.plan, Some(&predicate))?;
        let plan = self.filter_with_subqueries(input.plan, predicate, binder.take_subqueries())?;
        Ok(Rows { plan, scope: input.scope })
    }

    fn select_items(
        &self,
        input: Rows,
        select: &ast::Select,
        items: &[ast::SelectItem],
        query: Option<&ast::Query>,
        placement: Placement,
    ) -> Result<Rows> {
        let mut binder = Binder::new(*self, &input.scope, Clause::Select);
        binder.define_windows(&select.windows)?;
        if is_grouped(select, items, query) {
            binder.group_by(select.group_by.as_ref(), items)?;
        }
        let outputs = binder.select_list(items)?;

        // Each clause's subqueries are kept apart, to be joined in where that clause runs.
        let mut late_subqueries = binder.take_subqueries();
        let having = binder.filter_clause(Clause::Having, select.having.as_ref(), &outputs)?;
        let qualify = binder.filter_clause(Clause::Qualify, select.qualify.as_ref(), &outputs)?;
        let (named, selected) = self.name_values(outputs.clone());
        let order = match query {
            Some(query) => binder.order_clause(query, &outputs, &selected)?,
            None => vec![],
        };
        let order_subqueries = binder.take_subqueries();

        let mut plan = binder.plan_grouping(input.plan)?;
        if let Some((predicate, subqueries)) = having {
            plan = self.filter_with_subqueries(plan, predicate, subqueries)?;
        }
        plan = self.attach_ready_subqueries(plan, &mut late_subqueries)?;
        plan = binder.plan_windows(plan)?;
        plan = self.attach_subqueries(plan, late_subqueries)?;
        if let Some((predicate, subqueries)) = qualify {
            plan = self.filter_with_subqueries(plan, predicate, subqueries)?;
        }

        let order = if select.distinct {
            let keys = (named.iter().zip(selected.values())).map(|((expr, name), value)| {
                (skep_expr::grouping_key(Typed::new(expr.clone(), value.ty)).expr, name.clone())
            });
            plan = plan::distinct(plan::project(plan, keys)?)?;
            crate::order::over_distinct(order, &named, &plan)?
        } else if order.is_empty() {
            plan = plan::project(plan, named)?;
            order
        } else {
            plan = self.attach_subqueries(plan::extend(plan, named)?, order_subqueries)?;
            order
        };
        let rows = Rows { plan, scope: selected };
        match query {
            Some(query) => self.sort_and_limit(rows, order, query, placement),
            None => Ok(rows),
        }
    }

    fn transform(&self, input: Rows, program: &ast::Transform) -> Result<Rows> {
        self.analyzer.environment.allow_programs(self.readers)?;
        let input_columns = (input.scope.columns.iter())
            .map(|column| Column::new(&column.name, column.value.ty.clone()))
            .collect();
        let output_columns = match program.columns.as_slice() {
            [] => ["key", "value"].map(|name| Column::new(name, HiveType::String)).into(),
            columns => columns.to_vec(),
        };
        let (fields, scope): (Vec<_>, Vec<_>) = (output_columns.iter())
            .map(|column| {
                let name = self.fresh_column(&column.name);
                let field = column.to_arrow().with_name(&name.name);
                (field, ScopeColumn::of_plan(&column.name, name, column.ty.clone()))
            })
            .unzip();
        let plan = extension(Transform {
            input: input.plan,
            input_columns,
            program: program.clone(),
            output_columns,
            schema: Arc::new(DFSchema::try_from(Schema::new(fields))?),
        });
        Ok(Rows { plan, scope: scope.into_iter().collect() })
    }

    /// `arguments` holds the call's arguments, one in each column.
    fn select_table_function(
        &self,
        arguments: Rows,
        call: &ast::Call,
        aliases: &[ast::Ident],
    ) -> Result<Rows> {
        // Some functions need their constant arguments as such.
        let values = (arguments.scope.values().zip(selected_exprs(&arguments.plan)))
            .map(|(column, expr)| match Typed::new(expr, column.ty.clone()).folded() {
                constant if constant.as_literal().is_some() => constant,
                _ => column,
            })
            .collect();
        let rows = self.unnest(arguments.plan, self.call(&call.name, values)?, aliases, false)?;
        self.output(rows.plan, rows.scope.columns)
    }
}

fn selected_exprs(plan: &plan::Plan) -> Vec<Expr> {
    match plan.as_ref() {
        datafusion::logical_expr::LogicalPlan::Projection(projection) => {
            projection.expr.iter().map(|expr| expr.clone().unalias()).collect()
        }
        _ => plan::columns(plan),
    }
}

fn unnamed(expr: ast::Expr) -> ast::SelectItem {
    ast::SelectItem { expr, aliases: vec![] }
}

/// The call in `SELECT explode(...)`.
fn table_function(select: &ast::Select) -> Result<Option<&ast::Call>> {
    for item in &select.items {
        if let ast::ExprKind::Call(call) = &item.expr.kind
            && function_kind(&call.name) == Some(Kind::Table)
        {
            if select.items.len() > 1 {
                let error = error!(Invalid, "{} must be alone in its select list", call.name);
                return Err(error.with_hint("use LATERAL VIEW").at(item.expr.position));
            }
            if select.distinct {
                bail!(Invalid, "SELECT DISTINCT cannot be used with {}", call.name);
            }
            return Ok(Some(call));
        }
    }
    Ok(None)
}

fn is_grouped(select: &ast::Select, items: &[ast::SelectItem], query: Option<&ast::Query>) -> bool {
    let order = query.iter().flat_map(|query| &query.order_by).map(|item| &item.expr);
    let mut exprs = items.iter().map(|item| &item.expr).chain(&select.qualify).chain(order);
    select.group_by.is_some() || select.having.is_some() || exprs.any(contains_aggregate)
}
