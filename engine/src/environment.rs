//! Fetching all that a statement's names refer to, so that the analyzer needs no I/O.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use skep_analyzer::{Allowance, Analyzer, Constraints, Macro, Relation};
use skep_extension::SYSTEM_DATABASE;
use skep_fs::Snapshot;
use skep_model::{Error, Principal, Result, Table, TableKind, TableName, View, bail};
use skep_syntax::ast::{ObjectName, Query, SampleSize, Statement};

use crate::authorize::Readers;
use crate::context::Context;
use crate::ddl::Functions;
use crate::scan::FileTable;
use crate::write::SharedRows;
use crate::{activity, ddl, system};

pub(crate) struct Environment {
    context: Context,
    /// By name, and by whether a temporary table could have it.
    relations: HashMap<(TableName, bool), Relation>,
    readers: Readers,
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
            readers: Readers::new(context.rights.clone()),
            functions: Functions::default(),
            shared: None,
        }
    }

    pub async fn fetch(context: &Context) -> Result<Self> {
        Self::fetch_from(context, &context.snapshot().await?).await
    }

    pub async fn fetch_from(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        Self::fetch_for(context, snapshot, None, true).await
    }

    /// Fetches the statement's tables, and those of its views and policies. `owner` is that of a
    /// stored query, and `in_session` is as the analyzer will ask for the statement's own tables.
    pub async fn fetch_for(
        context: &Context,
        snapshot: &Snapshot,
        owner: Option<&Principal>,
        in_session: bool,
    ) -> Result<Self> {
        let (mut this, mut stored) = (Self::empty(context), Vec::new());
        if let Some(owner) = owner {
            this.readers.add(snapshot, owner.clone()).await?;
        }
        let named = context.tables.iter().map(|name| name.resolve(&context.query.database));
        let mut wanted: Vec<_> = named.map(|name| (name, in_session)).collect();
        let mut seen = HashSet::new();
        while let Some((name, in_session)) = wanted.pop() {
            if !seen.insert((name.clone(), in_session)) {
                continue;
            }
            let key = this.key(&name, in_session);
            let found = match key.1 {
                true => context.find_table(snapshot, &name).await?,
                false => context.find_lasting_table(snapshot, &name).await?,
            };
            let Some(table) = found else { continue };
            context.note_object(&name);
            for policy in &table.access.policies {
                let tables = this.readers.add_policy(snapshot, &table, policy).await?;
                wanted.extend(tables.into_iter().map(|name| (name, false)));
            }
            let TableKind::View(view) = &table.kind else {
                stored.push((key, table));
                continue;
            };
            let (query, tables) = parse_view(view)
                .map_err(|e| Error { position: None, ..e }.context(format!("in view {name}")))?;
            context.note_text(&view.text);
            this.readers.add(snapshot, table.owner()).await?;
            let in_session = in_session && table.owner() == *context.rights.principal();
            wanted.extend(tables.iter().map(|name| (name.resolve(&view.database), in_session)));
            this.relations.insert(key, Relation::View { table, query: Arc::new(query) });
        }
        for (key, table) in stored {
            let provider = provider(context, snapshot, &table).await?;
            this.relations.insert(key, Relation::Table { table, provider });
        }
        Ok(Self { functions: Functions::fetch(context, snapshot).await?, ..this })
    }

    fn key(&self, name: &TableName, in_session: bool) -> (TableName, bool) {
        let temporaries = self.context.session.temporaries();
        (name.clone(), in_session && temporaries.existing_database(&name.database).is_some())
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
    if let Some(rows) = context.session.attached().rows(context, &table.name) {
        return Ok(rows);
    }
    if let Some(directory) = context.session.attached().directory(&table.name) {
        context.check_read(snapshot, &context.locate(&directory.path)?).await?;
    }
    if let Some(class) = &table.storage_handler {
        let handler = context.extensions().storage_handler(class)?;
        return handler.scan(table, context.session.connection()).await;
    }
    if table.name.database == SYSTEM_DATABASE
        && activity::tables::definition(&table.name.name).is_some()
    {
        return activity::tables::provider(context, snapshot, table).await;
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
    fn relation(&self, name: &TableName, in_session: bool) -> Option<Relation> {
        self.relations.get(&self.key(name, in_session)).cloned()
    }

    fn allowance(&self, readers: &[Principal], table: &Table) -> Result<Allowance> {
        self.readers.allowance(readers, table)
    }

    fn allowance_to_change(&self, table: &Table) -> Result<Allowance> {
        Ok(self.readers.allowance_to_change(table))
    }

    fn allow_programs(&self, readers: &[Principal]) -> Result<()> {
        self.readers.allow_programs(readers)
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

    fn sql_macro(
        &self,
        name: &str,
        database: &str,
        in_session: bool,
    ) -> Result<Option<Arc<Macro>>> {
        let defined = self.context.session.state().macros.get(name).cloned();
        match defined.filter(|_| in_session) {
            None => self.functions.definition(&self.context, name, database, in_session),
            defined => Ok(defined),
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
