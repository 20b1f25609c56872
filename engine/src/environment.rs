//! Fetching all that a statement's names refer to, so that the analyzer needs no I/O.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use skep_analyzer::{Analyzer, Constraints, Macro, Relation};
use skep_extension::SYSTEM_DATABASE;
use skep_fs::Snapshot;
use skep_model::{Error, Result, Table, TableKind, TableName, View, bail};
use skep_syntax::ast::{ObjectName, Query, SampleSize, Statement};

use crate::context::Context;
use crate::ddl::Functions;
use crate::scan::FileTable;
use crate::write::SharedRows;
use crate::{ddl, system};

pub(crate) struct Environment {
    context: Context,
    relations: HashMap<TableName, Option<Relation>>,
    functions: Functions,
    /// `None` unless the statement will call [`Self::fill_shared`].
    shared: Option<OnceLock<Arc<SharedRows>>>,
}

impl Environment {
    /// One with macros and no tables.
    pub fn empty(context: &Context) -> Self {
        Self {
            context: context.clone(),
            relations: HashMap::new(),
            functions: Functions::default(),
            shared: None,
        }
    }

    pub async fn fetch(context: &Context) -> Result<Self> {
        Self::fetch_from(context, &context.snapshot().await?).await
    }

    /// Fetches the statement's tables, and those of its views.
    pub async fn fetch_from(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        let (mut relations, mut stored) = (HashMap::new(), Vec::new());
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
            let TableKind::View(view) = &table.kind else {
                relations.insert(name.clone(), None);
                stored.push((name, table));
                continue;
            };
            let (query, tables) = parse_view(view)
                .map_err(|e| Error { position: None, ..e }.context(format!("in view {name}")))?;
            context.note_text(&view.text);
            wanted.extend(tables.iter().map(|name| name.resolve(&view.database)));
            relations.insert(name, Some(Relation::View { table, query: Arc::new(query) }));
        }
        for (name, table) in stored {
            let provider = provider(context, snapshot, &table).await?;
            relations.insert(name, Some(Relation::Table { table, provider }));
        }
        let functions = Functions::fetch(context, snapshot).await?;
        Ok(Self { context: context.clone(), relations, functions, shared: None })
    }

    /// Lets the analyzer have a source's rows kept.
    pub fn sharing(self) -> Self {
        Self { shared: Some(OnceLock::new()), ..self }
    }

    /// Computes those rows, if it has asked for any.
    pub async fn fill_shared(&self) -> Result<()> {
        match self.shared.as_ref().and_then(OnceLock::get) {
            Some(rows) => rows.fill(&self.context).await,
            None => Ok(()),
        }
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
        _ => Ok(FileTable::new(context, snapshot, table.clone()).into_provider()),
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

    fn sample(
        &self,
        table: &dyn TableProvider,
        size: SampleSize,
    ) -> Option<Arc<dyn TableProvider>> {
        Some(Arc::new(table.downcast_ref::<FileTable>()?.sampled(size)))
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

    fn share(&self, source: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
        Some(
            self.shared.as_ref()?.get_or_init(|| Arc::new(SharedRows::new(source.clone()))).clone(),
        )
    }

    fn constraints(&self, table: &Table) -> Result<Constraints> {
        ddl::constraints(table)
    }
}
