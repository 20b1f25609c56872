//! All that one statement works with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use parking_lot::Mutex;
use skep_analyzer::{Analyzed, Barrier, Parameter};
use skep_extension::{DATABASE_HANDLER, Registry, SYSTEM_DATABASE};
use skep_fs::{FileSystem, Location, ReadLease, Transaction};
use skep_metastore::{Rights, Snapshot};
use skep_model::{
    HiveType, Principal, QueryContext, Quoting, Result, Table, TableName, View, error,
};
use skep_syntax::ast::{Expr, ObjectName, Query};

use crate::environment::Environment;
use crate::{Engine, Monitor, Session, activity, scan, settings, system, temporary};

/// Clones are the same statement.
#[derive(Clone)]
pub(crate) struct Context(Arc<Shared>);

pub(crate) struct Shared {
    pub session: Session,
    pub rights: Rights,
    pub query: QueryContext,
    pub quoting: Quoting,
    pub parameters: Vec<Parameter>,
    /// Every name in the statement that may be a table's.
    pub tables: Vec<ObjectName>,
    pub monitor: Monitor,
    /// They keep the files that were listed for as long as the statement lives.
    pub leases: Mutex<Vec<ReadLease>>,
    /// The directories whose contents the statement's rows depend on.
    pub read: Mutex<Vec<Location>>,
    /// See [`Context::note_text`].
    pub names_positions: AtomicBool,
    has_effects: AtomicBool,
}

impl std::ops::Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Context {
    pub async fn new(
        session: Session,
        tables: Vec<ObjectName>,
        parameters: Vec<Parameter>,
        monitor: Monitor,
    ) -> Result<Self> {
        let rights = session.rights().await?;
        let groups = rights.groups().into_iter().map(str::to_owned).collect();
        Ok(Self(Arc::new(Shared {
            rights,
            query: QueryContext { groups, ..session.query_context() },
            quoting: session.quoting(),
            session,
            parameters,
            tables,
            monitor,
            leases: Mutex::default(),
            read: Mutex::default(),
            names_positions: AtomicBool::new(false),
            has_effects: AtomicBool::new(false),
        })))
    }

    pub fn engine(&self) -> &Engine {
        self.session.engine()
    }

    pub fn fs(&self) -> &FileSystem {
        self.engine().file_system()
    }

    pub fn extensions(&self) -> &Registry {
        self.engine().extensions()
    }

    /// A setting of the table of settings, with the default that it has there.
    pub fn flag(&self, key: &str) -> bool {
        settings::flag(&self.query.settings, key)
    }

    /// The warehouse as it is now. Its files stay readable until the statement ends.
    pub async fn snapshot(&self) -> Result<skep_fs::Snapshot> {
        let snapshot = self.fs().snapshot().await?;
        self.leases.lock().push(snapshot.lease());
        Ok(snapshot)
    }

    /// Starts the warehouse's one write transaction. End it with [`Self::commit`].
    pub async fn begin(&self) -> Result<Transaction> {
        let transaction = self.fs().begin(&self.query.user).await?;
        self.session.attached().check(&transaction).await?;
        Ok(transaction)
    }

    /// Commits, after which the statement can no longer be cancelled.
    pub async fn commit(&self, mut transaction: Transaction) -> Result<()> {
        self.session.attached().board(&mut transaction).await?;
        self.monitor.begin_commit();
        self.note_effect();
        transaction.commit().await?;
        if let Some(committed) = &mut self.session.state_mut().transaction {
            *committed += 1;
        }
        Ok(())
    }

    /// Whether the statement has had no effect yet, so that it may be run again.
    pub fn is_repeatable(&self) -> bool {
        !self.has_effects.load(Ordering::Relaxed)
    }

    /// Call with the statement's text and its views', before their tables are fetched. Tables have
    /// the costly virtual columns only if one of the texts names them.
    pub fn note_text(&self, text: &str) {
        self.names_positions.fetch_or(scan::names_positions(text), Ordering::Relaxed);
    }

    /// Call before a step that cannot be taken back.
    pub fn note_effect(&self) {
        self.has_effects.store(true, Ordering::Relaxed);
    }

    /// The table or view that this session means by `name`: a temporary table hides a permanent
    /// one. Use the result's own `name` with the metastore, and `temporary::visible_name` to print.
    pub async fn find_table(
        &self,
        snapshot: &Snapshot,
        name: &TableName,
    ) -> Result<Option<Arc<Table>>> {
        if let Some(hidden) = self.session.temporaries().existing_database(&name.database)
            && let Some(table) = snapshot.table(&TableName::new(hidden, &name.name)).await?
        {
            return Ok(Some(table));
        }
        self.find_lasting_table(snapshot, name).await
    }

    /// As [`Self::find_table`], whatever temporary tables the session has.
    pub async fn find_lasting_table(
        &self,
        snapshot: &Snapshot,
        name: &TableName,
    ) -> Result<Option<Arc<Table>>> {
        if let Some(bound) = self.session.attached().table(self, name)? {
            return Ok(Some(bound));
        }
        if temporary::is_hidden(&name.database) {
            return Ok(None);
        }
        if name.database == SYSTEM_DATABASE
            && let Some(table) = activity::tables::definition(&name.name)
        {
            return Ok(Some(table));
        }
        if name.database == SYSTEM_DATABASE
            && let Some(table) = self.extensions().system_table(&name.name)
        {
            return Ok(Some(system::definition(table.as_ref())));
        }
        let Some(table) = snapshot.table(name).await? else {
            let handled = self.handled_tables(snapshot, &name.database, Some(&name.name)).await?;
            return Ok(handled.into_iter().next());
        };
        Ok(Some(crate::scan::with_current_columns(self, table).await))
    }

    /// The tables that an extension defines for a database, or `only` one of them.
    pub async fn handled_tables(
        &self,
        snapshot: &Snapshot,
        database: &str,
        only: Option<&str>,
    ) -> Result<Vec<Arc<Table>>> {
        let Some(database) = snapshot.database(database).await? else { return Ok(Vec::new()) };
        let handler = database.properties.get(DATABASE_HANDLER);
        let handler = handler.and_then(|name| self.extensions().database_handler(name));
        // Without a right on the database, no one may make the server ask for its tables.
        let handler = handler.filter(|_| self.rights.has_rights_on_database(&database.name));
        let Some(handler) = handler else { return Ok(Vec::new()) };
        let tables = handler.tables(&database, only, self.session.connection()).await?;
        Ok(tables.into_iter().map(Arc::new).collect())
    }

    /// As [`Self::find_table`], for a name in the statement that must exist, and on which the user
    /// must have some right.
    pub async fn table(&self, snapshot: &Snapshot, name: &ObjectName) -> Result<Arc<Table>> {
        let resolved = name.resolve(&self.query.database);
        let table = self.find_table(snapshot, &resolved).await?;
        // SQLAlchemy looks for these words, followed by the name as it wrote it.
        let missing = || match name.database {
            Some(_) => error!(UnknownTable, "Table not found {resolved}"),
            None => error!(UnknownTable, "Table not found {} in {}", name.name, resolved.database),
        };
        let table = table.ok_or_else(|| missing().at(name.position))?;
        self.note_object(&resolved);
        self.require_visible(&table).map_err(|error| error.at(name.position))?;
        Ok(table)
    }

    /// Analyzes a query that is part of this statement.
    pub async fn analyze(&self, query: &Query) -> Result<Analyzed> {
        let environment = Environment::fetch(self).await?;
        environment.analyzer().query(query)
    }

    /// Analyzes a stored query, with the quoting and the database that it was made with, and the
    /// rights of its owner.
    pub async fn analyze_view(&self, view: &View, owner: Principal) -> Result<Analyzed> {
        let (query, tables) = crate::environment::parse_view(view)?;
        let inner = Self(Arc::new(Shared {
            session: self.session.clone(),
            rights: self.rights.clone(),
            query: QueryContext { database: view.database.clone(), ..self.query.clone() },
            quoting: view.quoting,
            parameters: Vec::new(),
            tables,
            monitor: self.monitor.clone(),
            leases: Mutex::default(),
            read: Mutex::default(),
            names_positions: AtomicBool::new(false),
            has_effects: AtomicBool::new(false),
        }));
        inner.note_text(&view.text);
        let (snapshot, is_own) = (inner.snapshot().await?, owner == *self.rights.principal());
        let environment = Environment::fetch_for(&inner, &snapshot, Some(&owner), is_own).await?;
        let analyzed = environment.analyzer().stored_query(&query, owner)?;
        self.leases.lock().append(&mut inner.leases.lock());
        Ok(analyzed)
    }

    /// The value of an expression that reads no table, as type `ty`.
    pub fn constant(&self, expr: &Expr, ty: &HiveType) -> Result<ScalarValue> {
        Environment::empty(self).analyzer().constant(expr, ty)
    }

    /// Optimizes a plan.
    pub async fn plan(&self, plan: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.planned(plan).await?.plan)
    }

    /// As [`Self::plan`], with the estimates.
    pub async fn planned(&self, plan: LogicalPlan) -> Result<skep_planner::Planned> {
        let counts_are_secret = self.hides_rows(&plan)?;
        scan::load_statistics(&plan).await?;
        let planned = self.engine().optimizer().plan(plan, self).await?;
        if !counts_are_secret {
            self.monitor.watch(&planned.plan);
        }
        Ok(planned)
    }

    /// Whether some of a plan's operators handle rows that the user may not see.
    pub fn hides_rows(&self, plan: &LogicalPlan) -> Result<bool> {
        let mut hides = false;
        if !self.rights.is_admin() {
            skep_planner::each_node(plan, |node| {
                hides |=
                    matches!(node, LogicalPlan::Extension(e) if e.node.as_any().is::<Barrier>());
            })?;
        }
        Ok(hides)
    }

    /// What a plan's operators run with. It keeps the statement's files readable.
    pub fn task_context(&self) -> Arc<TaskContext> {
        let environment = self.session.queue().environment.clone();
        self.engine().optimizer().task_context(Arc::new(self.clone()), environment)
    }

    /// Runs a plan. Keep this context for as long as the stream is read.
    pub async fn stream(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        Ok(execute_stream(self.plan(plan).await?, self.task_context())?)
    }

    pub async fn collect(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        Ok(self.stream(plan).await?.try_collect().await?)
    }
}
