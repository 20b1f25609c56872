//! One client's user, database, settings and temporary objects.

mod driver;
mod keys;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use chrono::Utc;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use skep_analyzer::{Macro, Parameter};
use skep_extension::{Connection, Request, Response, ResultSet, SYSTEM_DATABASE};
use skep_fs::{FileSystem, Location};
use skep_metastore::{Metastore, PathAccess, Rights};
use skep_model::{
    ADMIN, DEFAULT_DATABASE, ErrorKind, HiveType, Properties, QueryContext, Quoting, Result, Table,
    bail,
};

use crate::execution::{Description, Execution, joined};
use crate::queues::Queue;
use crate::request::{self, Attached};
use crate::temporary::Temporaries;
use crate::transform::Resources;
use crate::{AuditEvent, CallerFiles, Engine, Monitor, activity, queues, settings, statement};

/// Who a session is for.
#[derive(Clone, Default)]
pub struct SessionOptions {
    pub user: String,
    /// How the user came, as `sys.sessions` shows it.
    pub protocol: &'static str,
    pub client: Option<SocketAddr>,
    pub quoting: Quoting,
    /// The files that LOCAL means. `None` is the server's own.
    pub files: Option<Arc<dyn CallerFiles>>,
}

/// Clones are the same session. Its temporary tables go when the last clone does.
#[derive(Clone)]
pub struct Session {
    shared: Arc<Shared>,
    /// Settings that override the session's, for the statements of this handle alone.
    overlay: Arc<Properties>,
    attached: Arc<Attached>,
    /// Where the statement that has this handle holds a slot. What it runs in turn needs none.
    queue: Option<Arc<Queue>>,
}

/// A handle that does not keep the session open.
pub(crate) struct WeakSession(Weak<Shared>);

impl WeakSession {
    pub fn upgrade(&self) -> Option<Session> {
        Some(Session {
            shared: self.0.upgrade()?,
            overlay: Arc::default(),
            attached: Arc::default(),
            queue: None,
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.activity().remove_session(self.id);
    }
}

struct Shared {
    id: u64,
    started: i64,
    engine: Engine,
    options: SessionOptions,
    /// What RESET goes back to.
    initial_settings: Arc<Properties>,
    temporaries: Temporaries,
    state: RwLock<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub database: String,
    pub settings: Arc<Properties>,
    /// `hivevar:` and `system:` variables, with their prefixes.
    pub variables: Properties,
    pub environment: Properties,
    pub macros: BTreeMap<String, Arc<Macro>>,
    /// The class of each temporary function.
    pub functions: Properties,
    /// The text of each prepared statement, and how to read it.
    pub prepared: BTreeMap<String, (String, Quoting)>,
    pub resources: Resources,
    /// Those that SET ROLE chose. `None` is all that the user has.
    pub roles: Option<Vec<String>>,
    pub last_statement: Option<i64>,
    /// Whether the user has been dropped.
    pub is_ended: bool,
    /// Between BEGIN and its end, the number of statements that have been committed.
    pub transaction: Option<usize>,
}

impl Session {
    pub(crate) fn new(engine: Engine, options: SessionOptions) -> Self {
        let mut settings = engine.config().settings.clone();
        if options.quoting == Quoting::Standard {
            settings.insert(settings::QUOTING.into(), "standard".into());
        }
        let settings = Arc::new(settings);
        let state = State {
            database: DEFAULT_DATABASE.into(),
            settings: settings.clone(),
            ..State::default()
        };
        let shared = Arc::new_cyclic(|shared| Shared {
            id: engine.activity().add_session(WeakSession(shared.clone())),
            started: activity::now(),
            temporaries: Temporaries::new(engine.clone()),
            engine,
            options,
            initial_settings: settings,
            state: RwLock::new(state),
        });
        Self { shared, overlay: Arc::default(), attached: Arc::default(), queue: None }
    }

    /// A handle on this session whose statements run with these settings as well.
    pub fn with_settings(&self, overlay: Properties) -> Result<Self> {
        overlay.iter().try_for_each(|(key, value)| settings::check(key, value))?;
        Ok(Self { overlay: Arc::new(overlay), ..self.clone() })
    }

    /// A handle for the one statement of an extension's request.
    pub(crate) fn with_attached(&self, more: Properties, attached: Arc<Attached>) -> Result<Self> {
        let overlay = Properties::clone(&self.overlay).into_iter().chain(more).collect();
        Ok(Self { attached, ..self.with_settings(overlay)? })
    }

    pub(crate) fn attached(&self) -> &Attached {
        &self.attached
    }

    fn settings(&self, state: &State) -> Arc<Properties> {
        let mut settings = state.settings.clone();
        for (key, value) in self.overlay.iter() {
            Arc::make_mut(&mut settings).insert(key.clone(), value.clone());
        }
        settings
    }

    /// Adds to what `${env:...}` reads. Only `skep sql` has an environment to give; the server's
    /// own is never used.
    pub fn define_environment(&self, variables: Properties) {
        self.state_mut().environment.extend(variables);
    }

    /// Starts one statement, which may end with a semicolon.
    pub fn execute(&self, sql: impl Into<String>, parameters: Vec<Parameter>) -> Execution {
        let (engine, sql, settings) = (self.engine(), sql.into(), self.settings(&self.state()));
        self.state_mut().last_statement = Some(activity::now());
        let tracked = engine.activity().track(self, &sql, settings.get(settings::TAG).cloned());
        let statement = statement::run(self.clone(), sql, parameters, tracked.monitor.clone());
        let runtime = engine.queues().runtime(&queues::wanted(&settings));
        let timeout = settings::timeout(&settings);
        Execution::spawn(runtime.as_ref().unwrap_or(engine.runtime()), tracked, timeout, statement)
    }

    /// Waits for a statement's turn in its queue, and gives the handle to run it with.
    pub(crate) async fn admit(self, monitor: &Monitor) -> Result<Self> {
        if self.queue.is_some() {
            return Ok(self);
        }
        let wanted = queues::wanted(&self.settings(&self.state()));
        let rights = self.rights().await?;
        let snapshot = self.engine().metastore().snapshot().await?;
        let queue = self.engine().queues().enter(&snapshot, &wanted, &rights).await?;
        drop(snapshot);
        if queue.name != wanted {
            monitor.log(format!("There is no queue {wanted}, so this runs in {}", queue.name));
        }
        monitor.wait_in(&queue, self.user()).await;
        Ok(Self { queue: Some(queue), ..self })
    }

    pub(crate) fn queue(&self) -> &Queue {
        self.queue.as_ref().unwrap_or(self.engine().queues().default_queue())
    }

    /// The types of a statement's parameters and result. `types` holds those that the client gave.
    pub async fn describe(
        &self,
        sql: impl Into<String>,
        types: Vec<Option<HiveType>>,
    ) -> Result<Description> {
        let description = statement::describe(self.clone(), sql.into(), types);
        let runtime =
            self.engine().queues().runtime(&queues::wanted(&self.settings(&self.state())));
        let described =
            joined(runtime.as_ref().unwrap_or(self.engine().runtime()).spawn(description).await);
        if let Some(refusal) = described.as_ref().err().filter(|e| e.kind == ErrorKind::Permission)
        {
            self.engine().audit(AuditEvent {
                user: self.user().into(),
                client: self.options().client,
                action: "PREPARE".into(),
                object: refusal.message.clone(),
                allowed: false,
            });
        }
        described
    }

    pub async fn use_database(&self, name: &str) -> Result<()> {
        let name = name.to_lowercase();
        let snapshot = self.engine().metastore().snapshot().await?;
        if name != SYSTEM_DATABASE && snapshot.database(&name).await?.is_none() {
            bail!(UnknownDatabase, "Database does not exist: {name}");
        }
        self.state_mut().database = name;
        Ok(())
    }

    /// What the user may do, as of now.
    pub async fn rights(&self) -> Result<Rights> {
        if self.user() == ADMIN {
            return Ok(Rights::of_admin());
        }
        if self.state().is_ended {
            bail!(Authentication, "The user {} has been dropped", self.user());
        }
        let chosen = self.state().roles.clone();
        let snapshot = self.engine().metastore().snapshot().await?;
        match chosen {
            Some(roles) => snapshot.rights_in_roles(self.user(), &roles).await,
            None => snapshot.rights(self.user()).await,
        }
    }

    /// The names of all databases, in order.
    pub async fn databases(&self) -> Result<Vec<String>> {
        let databases = self.engine().metastore().snapshot().await?.databases().await?;
        let names = databases.iter().map(|database| database.name.clone());
        Ok(names.filter(|name| !crate::temporary::is_hidden(name)).collect())
    }

    /// The tables and views of a database that the user may see, by name, temporary ones too.
    pub async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let snapshot = self.engine().metastore().snapshot().await?;
        let (mut tables, rights) = (snapshot.tables(database).await?, self.rights().await?);
        tables.retain(|table| rights.sees(table));
        if let Some(hidden) = self.temporaries().existing_database(database) {
            for table in snapshot.tables(&hidden).await? {
                let name = crate::temporary::visible_name(&table.name);
                tables.push(Arc::new(Table { name, ..Table::clone(&table) }));
            }
        }
        if database == SYSTEM_DATABASE {
            let system_tables = self.engine().extensions().all(|e| &e.system_tables);
            tables.extend(activity::tables::definitions());
            tables.extend(system_tables.map(|table| crate::system::definition(table.as_ref())));
        }
        let by_name = tables.into_iter().map(|table| (table.name.name.clone(), table));
        Ok(by_name.collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// What a statement that started now would mean by its names, dates and casts.
    pub fn query_context(&self) -> QueryContext {
        let state = self.state();
        let settings = self.settings(&state);
        QueryContext {
            user: self.user().into(),
            groups: Vec::new(),
            database: state.database.clone(),
            version: settings::version(&settings),
            time_zone: settings::time_zone(&settings).into(),
            now: Utc::now(),
            settings,
        }
    }

    pub fn quoting(&self) -> Quoting {
        settings::quoting(&self.settings(&self.state()))
    }

    /// Whether a BEGIN has not yet been ended. Each statement commits by itself all the same.
    pub fn in_transaction(&self) -> bool {
        self.state().transaction.is_some()
    }

    pub(crate) fn id(&self) -> u64 {
        self.shared.id
    }

    /// Its row in `sys.sessions`.
    pub(crate) fn report(&self) -> serde_json::Value {
        let (options, state) = (self.options(), self.state());
        serde_json::json!({
            "session_id": self.id(),
            "user_name": options.user,
            "protocol": options.protocol,
            "client": options.client,
            "database_name": state.database,
            "start_time": self.shared.started,
            "last_statement_time": state.last_statement,
        })
    }

    pub fn user(&self) -> &str {
        &self.shared.options.user
    }

    pub fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    pub(crate) fn options(&self) -> &SessionOptions {
        &self.shared.options
    }

    pub(crate) fn temporaries(&self) -> &Temporaries {
        &self.shared.temporaries
    }

    /// This session, as extensions see it.
    pub fn connection(&self) -> Arc<dyn Connection> {
        Arc::new(Self { attached: Arc::default(), ..self.clone() })
    }

    pub(crate) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.shared.state.read()
    }

    pub(crate) fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.shared.state.write()
    }
}

#[async_trait]
impl Connection for Session {
    async fn run(&self, sql: &str, parameters: &[Option<&str>]) -> Result<ResultSet> {
        let untyped = |text: &Option<&str>| Parameter { ty: None, text: text.map(str::to_owned) };
        self.execute(sql, parameters.iter().map(untyped).collect()).collect().await
    }

    async fn request(&self, request: Request) -> Result<Response> {
        request::run(self, request).await
    }

    fn set(&self, key: &str, value: &str) -> Result<()> {
        Session::set(self, key, value)
    }

    fn setting(&self, key: &str) -> Option<String> {
        Session::setting(self, key)
    }

    async fn locate(&self, text: &str, access: PathAccess) -> Result<Location> {
        let (fs, rights) = (self.engine().file_system(), self.rights().await?);
        let location = fs.locate(text, self.user())?;
        let need = match access {
            PathAccess::Read => skep_fs::Need::ReadTree,
            PathAccess::Write => skep_fs::Need::WriteTree,
        };
        fs.snapshot().await?.check(&rights, &location, need).await?;
        Ok(location)
    }

    fn file_system(&self) -> &FileSystem {
        self.engine().file_system()
    }

    fn context(&self) -> QueryContext {
        self.query_context()
    }

    async fn rights(&self) -> Result<Rights> {
        Session::rights(self).await
    }

    fn metastore(&self) -> &Metastore {
        self.engine().metastore()
    }
}
