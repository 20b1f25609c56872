//! A warehouse, and the threads and memory that its statements share.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use skep_extension::{Connection, Extension, Host, Registry};
use skep_formats::FooterCache;
use skep_fs::{FileSystem, STORE_URL};
use skep_metastore::{Metastore, Rights};
use skep_model::Result;
use skep_operators::{ColumnCache, Pool};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::activity::{Activity, AuditEvent, QueryRecord};
use crate::optimizer::Optimizer;
use crate::queues::Queues;
use crate::runtime::QueryRuntime;
use crate::scan::PartitionIndexes;
use crate::scratch::Scratch;
use crate::{Config, Session, SessionOptions, settings, temporary};

/// The share of memory that holds Parquet and ORC footers.
const FOOTER_SHARE: usize = 32;
/// The share that decoded columns may have while queries do not need it.
const CACHE_SHARE: usize = 2;

/// Clones are the same engine. Any number of processes may have one data folder open.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    config: Config,
    fs: FileSystem,
    extensions: Registry,
    optimizer: Optimizer,
    footers: FooterCache,
    cache: Arc<ColumnCache>,
    partition_indexes: PartitionIndexes,
    scratch: Scratch,
    activity: Arc<Activity>,
    queues: Queues,
    closing: CancellationToken,
    runtime: QueryRuntime,
}

impl Engine {
    pub async fn open(mut config: Config, extensions: Vec<Extension>) -> Result<Self> {
        for (key, value) in &config.settings {
            settings::check(key, value)?;
        }
        config.threads = config.threads.max(1);
        let extensions = Registry::new(extensions)?;
        let name_nodes = config.name_nodes.clone();
        let fs = skep_fs::Config { name_nodes, ..skep_fs::Config::new(&config.data) };
        let fs = FileSystem::open(fs).await?;
        let scratch = Scratch::create(fs.metastore().folder())?;
        temporary::drop_abandoned(&fs, &scratch).await?;

        let footer_bytes = config.memory / FOOTER_SHARE;
        let cache = Arc::new(ColumnCache::new(config.memory / CACHE_SHARE));
        let pool = Arc::new(Pool::new(config.memory - footer_bytes, cache.clone()));
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(pool.clone())
            .with_temp_file_path(scratch.folder())
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()?;
        let store_url = ObjectStoreUrl::parse(STORE_URL)?;
        environment.register_object_store(store_url.as_ref(), fs.object_store());
        Ok(Self(Arc::new(Shared {
            queues: Queues::new(config.threads, pool, environment.clone()),
            optimizer: Optimizer::new(environment, config.threads, &extensions),
            footers: FooterCache::new(footer_bytes),
            cache,
            runtime: QueryRuntime::start(config.threads)?,
            partition_indexes: PartitionIndexes::default(),
            activity: Activity::new(fs.metastore().folder()),
            closing: CancellationToken::new(),
            config,
            fs,
            extensions,
            scratch,
        })))
    }

    /// The caller has checked who the user is.
    pub fn open_session(&self, options: SessionOptions) -> Session {
        Session::new(self.clone(), options)
    }

    /// Adds to `sys.audit_log`. The engine does so itself for statements.
    pub fn audit(&self, event: AuditEvent) {
        self.0.activity.audit(event);
    }

    /// The running statements that a user may see, after the last that have ended.
    pub fn queries(&self, rights: &Rights) -> Vec<QueryRecord> {
        self.0.activity.queries(rights)
    }

    /// Starts the collection of garbage and the extensions' services, as a server does once.
    pub fn start_services(&self) {
        let closing = &self.0.closing;
        let collection = self.file_system().clone().keep_up_forever();
        self.runtime().spawn(closing.clone().run_until_cancelled_owned(collection));
        let sweeping = crate::sweep::sweep_forever(self.clone());
        self.runtime().spawn(closing.clone().run_until_cancelled_owned(sweeping));
        let emptying = self.file_system().clone().empty_trash_forever();
        self.runtime().spawn(closing.clone().run_until_cancelled_owned(emptying));
        for service in self.extensions().all(|e| &e.services) {
            let (service, host) = (service.clone(), Arc::new(self.clone()));
            self.runtime().spawn(closing.clone().run_until_cancelled_owned(async move {
                if let Err(error) = service.run(host).await {
                    tracing::error!(service = service.name(), %error, "a service has stopped");
                }
            }));
        }
    }

    /// The extensions' pages, for the HTTP port.
    pub fn routes(&self) -> axum::Router {
        self.extensions().all(|e| &e.routes).fold(axum::Router::new(), |router, routes| {
            router.nest(routes.prefix(), routes.router(Arc::new(self.clone())))
        })
    }

    /// Stops the services, drops temporary tables and closes the metastore. Ending without it
    /// loses nothing: the next start cleans up instead.
    pub async fn close(&self) {
        self.0.closing.cancel();
        temporary::drop_databases_of(self.file_system(), self.scratch().id()).await;
        self.scratch().remove();
        self.file_system().close().await;
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn file_system(&self) -> &FileSystem {
        &self.0.fs
    }

    pub fn metastore(&self) -> &Metastore {
        self.0.fs.metastore()
    }

    pub(crate) fn extensions(&self) -> &Registry {
        &self.0.extensions
    }

    pub(crate) fn activity(&self) -> &Arc<Activity> {
        &self.0.activity
    }

    pub(crate) fn queues(&self) -> &Queues {
        &self.0.queues
    }

    pub(crate) fn optimizer(&self) -> &Optimizer {
        &self.0.optimizer
    }

    pub(crate) fn footers(&self) -> &FooterCache {
        &self.0.footers
    }

    pub(crate) fn cache(&self) -> &Arc<ColumnCache> {
        &self.0.cache
    }

    pub(crate) fn partition_indexes(&self) -> &PartitionIndexes {
        &self.0.partition_indexes
    }

    pub(crate) fn scratch(&self) -> &Scratch {
        &self.0.scratch
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime.handle
    }
}

#[async_trait]
impl Host for Engine {
    async fn connect(&self, user: &str) -> Result<Arc<dyn Connection>> {
        let options = SessionOptions { user: user.into(), protocol: "job", ..<_>::default() };
        Ok(self.open_session(options).connection())
    }

    fn file_system(&self) -> &FileSystem {
        &self.0.fs
    }

    fn metastore(&self) -> &Metastore {
        self.0.fs.metastore()
    }
}
