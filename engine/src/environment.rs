//! Fetching all that a statement's names refer to, so that the analyzer needs no I/O.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use skep_analyzer::{Analyzer, Constraints, Macro, Relation};
use skep_extension::SYSTEM_DATABASE;
use skep_fs::Snapshot;
use skep_model::{Error, Result, Table, TableKind, TableName, View, bail};
use skep_syntax::ast::{ObjectName, Query, Statement};

use crate::context::Context;
use crate::ddl::Functions;
use crate::scan::FileTable;
use crate::{ddl, system};

pub(crate) struct Environment {
    context: Context,
    relations: HashMap<TableName, Option<Relation>>,
    functions: Functions,
}

impl Environment {
    /// One with macros and no tables.
    pub fn empty(context: &Context) -> Self {
        Self {
            context: context.clone(),
            relations: HashMap::new(),
            functions: Functions::default(),
        }
    }

    pub async fn fetch(context: &Context) -> Result<Self> {
        Self::fetch_from(context, &context.snapshot().await?).await
    }

    /// Fetches the statement's tables, and those of its views.
    pub async fn fetch_from(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        let mut relations = HashMap::new();
        let mut wanted: Vec<_> =
            context.tables.iter().map(|name| name.resolve(&context.query.database)).collect();
        while let Some(name) = wanted.pop() {
            if relations.contains_key(&name) {
                continue;
            }
            let Some(table) = context.find_table(snapshot, &name).await? else {
                relations.insert(name, None);
                continue;
            };
            let relation = if let TableKind::View(view) = &table.kind {
                let (query, tables) = parse_view(view).map_err(|e| {
                    Error { position: None, ..e }.context(format!("in view {name}"))
                })?;
                wanted.extend(tables.iter().map(|name| name.resolve(&view.database)));
                Relation::View { table, query: Arc::new(query) }
            } else {
                Relation::Table { provider: provider(context, snapshot, &table).await?, table }
            };
            relations.insert(name, Some(relation));
        }
        let functions = Functions::fetch(context, snapshot).await?;
        Ok(Self { context: context.clone(), relations, functions })
    }

    pub fn analyzer(&self) -> Analyzer<'_> {
        Analyzer::new(self, &self.context.query, &self.context.parameters)
    }
}

async fn provider(
    context: &Context,
    snapshot: &Snapshot,
    table: &Arc<Table>,
) -> Result<Arc<dyn TableProvider>> {
    if let Some(class) = &table.storage_handler {
        let handler = context.extensions().storage_handler(class)?;
        return handler.scan(table, context.session.connection()).await;
    }
    match context.extensions().system_table(&table.name.name) {
        Some(rows) if table.name.database == SYSTEM_DATABASE => {
            system::provider(context, rows.as_ref()).await
        }
        _ => Ok(Arc::new(FileTable::new(context, snapshot, table.clone()))),
    }
}

/// A view's query, and the names in it that may be tables'.
pub(crate) fn parse_view(view: &View) -> Result<(Query, Vec<ObjectName>)> {
    let parsed = skep_syntax::parse(&view.text, view.quoting)?;
    match parsed.statement {
        Statement::Query(query) => Ok((*query, parsed.tables)),
        _ => bail!(Corrupt, "the stored text is not a query"),
    }
}

impl skep_analyzer::Environment for Environment {
    fn relation(&self, name: &TableName) -> Option<Relation> {
        self.relations.get(name)?.clone()
    }

    fn table_function(
        &self,
        name: &str,
        arguments: &[ScalarValue],
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let function = self.context.extensions().table_function(name);
        function.map(|f| f.call(arguments, self.context.session.connection())).transpose()
    }

    fn sql_macro(&self, name: &str, database: &str) -> Result<Option<Arc<Macro>>> {
        let defined = self.context.session.state().macros.get(name).cloned();
        match defined {
            Some(_) => Ok(defined),
            None => self.functions.definition(&self.context, name, database),
        }
    }

    fn constraints(&self, table: &Table) -> Result<Constraints> {
        ddl::constraints(table)
    }
}
