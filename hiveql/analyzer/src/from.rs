//! The sources in a FROM clause: tables, views, subqueries and samples.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use skep_expr::Typed;
use skep_functions::Kind;
use skep_model::{Error, HiveType, Result, Table, TableKind, View, bail, error};
use skep_syntax::ast;

use crate::access::behind_barrier;
use crate::analyzer::Planner;
use crate::bind::function_kind;
use crate::query::Placement;
use crate::scope::{Rows, Scope, ScopeColumn, Visibility};
use crate::{Relation, plan};

impl Planner<'_> {
    pub fn from(&self, from: Option<&ast::FromClause>) -> Result<Rows> {
        let Some(from) = from else {
            return Ok(Rows { plan: plan::one_row(), scope: Scope::default() });
        };
        let mut rows = self.source(&from.first)?;
        for join in &from.joins {
            let right = self.source(&join.source)?;
            rows = (self.join(rows, right, join.kind, &join.constraint))
                .map_err(|error| error.at(join.position))?;
        }
        Ok(rows)
    }

    #[recursive::recursive]
    pub fn source(&self, source: &ast::Source) -> Result<Rows> {
        let (mut rows, table) = match &source.kind {
            ast::SourceKind::Table(name, sample) => {
                self.named(name, sample.as_ref()).map_err(|error| error.at(name.position))?
            }
            ast::SourceKind::Query(query) => {
                let mut rows = self.query(query, Placement::Inner)?;
                rows.scope.columns.iter_mut().for_each(|column| column.table = None);
                (rows, None)
            }
            ast::SourceKind::Joins(from) => (self.from(Some(from))?, None),
            ast::SourceKind::Function(call, position) => {
                (self.table_function(call).map_err(|error| error.at(*position))?, None)
            }
        };
        if let Some(alias) = &source.alias {
            rows.scope.alias(alias)?;
        }
        if let ast::SourceKind::Table(name, Some(sample)) = &source.kind {
            rows = self.sample(rows, table.as_deref(), sample).map_err(|e| e.at(name.position))?;
        }
        self.lateral_views(rows, &source.lateral_views)
    }

    pub fn relation(&self, name: &ast::ObjectName) -> Result<Relation> {
        let resolved = name.resolve(self.database);
        (self.analyzer.environment.relation(&resolved, self.sees_session))
            .ok_or_else(|| error!(UnknownTable, "Table not found: {resolved}").at(name.position))
    }

    fn named(
        &self,
        name: &ast::ObjectName,
        sample: Option<&ast::Sample>,
    ) -> Result<(Rows, Option<Arc<Table>>)> {
        let cte = if name.database.is_none() { self.cte(&name.name)? } else { None };
        if let Some(&ast::Sample::Size(size)) = sample {
            if cte.is_none()
                && let Relation::Table { table, provider } = self.relation(name)?
                && let Some(part) = self.analyzer.environment.sample(provider.as_ref(), size)
            {
                return Ok((self.allowed(self.table(name, &table, part)?, &table)?, Some(table)));
            }
            let error = error!(Invalid, "{} has no files to sample by size", name.name);
            return Err(error.with_hint("use TABLESAMPLE (BUCKET 1 OUT OF n ON rand())"));
        }
        if let Some(rows) = cte {
            return Ok((rows, None));
        }
        let (rows, table) = match self.relation(name)? {
            Relation::Table { table, provider } => (self.table(name, &table, provider)?, table),
            Relation::View { table, query } => {
                // One who may not read the view learns nothing of what is beneath it.
                self.analyzer.environment.allowance(self.readers, &table)?;
                (self.view(&table, &query)?, table)
            }
        };
        Ok((self.allowed(rows, &table)?, Some(table)))
    }

    /// All of a table's rows and columns, whoever may read them.
    pub fn table(
        &self,
        name: &ast::ObjectName,
        table: &Table,
        provider: Arc<dyn TableProvider>,
    ) -> Result<Rows> {
        let declared: Vec<_> = table.all_columns().collect();
        let mut rows = self.scan(&table.name.name, provider)?;
        // A temporary table is kept in a database other than the one that names it.
        let database = name.resolve(self.database).database;
        for (index, column) in rows.scope.columns.iter_mut().enumerate() {
            column.database = Some(database.clone());
            match declared.get(index) {
                Some(declared) => column.value.ty = declared.ty.clone(),
                None => column.visibility = Visibility::Virtual,
            }
        }
        Ok(rows)
    }

    fn scan(&self, name: &str, provider: Arc<dyn TableProvider>) -> Result<Rows> {
        self.count_relations(1)?;
        let unique = TableReference::bare(self.fresh_name(name));
        let plan = LogicalPlanBuilder::scan(unique, provider_as_source(provider), None)?.build()?;
        let scope = (plan.schema().fields().iter().zip(plan.schema().columns()))
            .map(|(field, column)| {
                let ty = HiveType::from_arrow(field.data_type())?;
                let column = ScopeColumn::of_plan(field.name(), column, ty);
                Ok(ScopeColumn { table: Some(name.into()), ..column })
            })
            .collect::<Result<_>>()?;
        Ok(Rows { plan: Arc::new(plan), scope })
    }

    pub fn view(&self, table: &Table, query: &ast::Query) -> Result<Rows> {
        let name = &table.name;
        let TableKind::View(view) = &table.kind else { bail!(Internal, "{name} is not a view") };
        let readers = [self.readers, &[table.owner()]].concat();
        let planner =
            Planner { database: &view.database, ..self.expanding(name)?.reading_as(&readers) };
        let borrowed_before = self.analyzer.borrowed_reads.get();
        // A position in the view's text would mislead; the innermost view is the one to name.
        let rows = planner.query(query, Placement::Inner).map_err(|error| {
            let error = Error { position: None, ..error };
            match error.message.starts_with("in view ") {
                true => error,
                false => error.context(format_args!("in view {name}")),
            }
        })?;
        let values = view_values(view, &rows.scope).ok_or_else(|| {
            error!(Invalid, "view {name} no longer matches the tables beneath it")
                .with_hint("define it again with ALTER VIEW ... AS")
        })?;
        let columns = table.all_columns().zip(values).map(|(column, value)| {
            // The tables beneath may have changed types since the view was made.
            Ok(ScopeColumn {
                database: Some(name.database.clone()),
                table: Some(name.name.clone()),
                ..ScopeColumn::new(&column.name, self.assign(value, &column.ty)?)
            })
        });
        let rows = self.output(rows.plan, columns.collect::<Result<_>>()?)?;
        let lends = self.analyzer.borrowed_reads.get() > borrowed_before;
        Ok(if lends { behind_barrier(rows) } else { rows })
    }

    fn table_function(&self, call: &ast::Call) -> Result<Rows> {
        let args =
            call.args.iter().map(|arg| self.expression(arg, [])).collect::<Result<Vec<_>>>()?;
        if function_kind(&call.name) == Some(Kind::Table) {
            return self.unnest(plan::one_row(), self.call(&call.name, args)?, &[], false);
        }
        let Some(args) = args.iter().map(Typed::constant).collect::<Result<Option<Vec<_>>>>()?
        else {
            bail!(Invalid, "the arguments of {} must be constants", call.name);
        };
        match self.analyzer.environment.table_function(&call.name, &args)? {
            Some(provider) => self.scan(&call.name, provider),
            None => bail!(UnknownFunction, "there is no table function {}", call.name),
        }
    }
}

/// The values of a view's columns. A `*` in its query may have come to mean other columns since
/// the view was made: then they are found by name.
fn view_values(view: &View, selected: &Scope) -> Option<Vec<Typed>> {
    if selected.columns.iter().map(|column| &column.name).eq(&view.query_columns) {
        return Some(selected.values().collect());
    }
    let named = |name: &String| Some(selected.find(&[], name).ok()??.value.clone());
    view.query_columns.iter().map(named).collect()
}
