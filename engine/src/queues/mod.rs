//! Queues: YARN's job of sharing one machine.
//!
//! Each has slots that statements wait for, a share of the memory, and threads of its own. The
//! system divides the cores among the threads, so a full queue slows another but never stalls it.

mod definition;
mod line;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::execution::runtime_env::RuntimeEnv;
use parking_lot::Mutex;
use skep_metastore::{Rights, Snapshot};
use skep_model::{Properties, Result};
use skep_operators::Pool;
use tokio::runtime::Handle;

use crate::runtime::QueryRuntime;
pub(crate) use definition::{Definition, alter, create, definitions, drop, forget_user};
pub(crate) use line::{Line, Slot};

const DEFAULT: &str = "default";
const MAX_QUEUES: usize = 64;
/// The first of these that is set names the queue.
const KEYS: [&str; 3] = ["tez.queue.name", "mapreduce.job.queuename", "mapred.job.queue.name"];

pub(crate) struct Queues {
    threads: usize,
    pool: Arc<Pool>,
    environment: Arc<RuntimeEnv>,
    default: Arc<Queue>,
    others: Mutex<HashMap<String, Arc<Queue>>>,
    /// The names of those that have been created, as of the last admission.
    declared: Mutex<Vec<String>>,
}

/// It lasts as long as the engine, since pooled connections belong to the threads that opened them.
pub(crate) struct Queue {
    pub name: String,
    pub line: Arc<Line>,
    pub pool: Arc<Pool>,
    /// The engine's, with this queue's pool.
    pub environment: Arc<RuntimeEnv>,
    runtime: OnceLock<Option<QueryRuntime>>,
}

/// A name as YARN reads it: `root.etl` is `etl`.
fn plain_name(written: &str) -> String {
    let name = written.trim().to_lowercase();
    name.strip_prefix("root.").unwrap_or(&name).into()
}

/// The queue that a session's settings ask for.
pub(crate) fn wanted(settings: &Properties) -> String {
    let set = KEYS.iter().filter_map(|key| settings.get(*key)).find(|name| !name.is_empty());
    set.map_or(DEFAULT.into(), |name| plain_name(name))
}

impl Queue {
    fn new(name: &str, whole: &Arc<Pool>, environment: &RuntimeEnv) -> Arc<Self> {
        let pool = Arc::new(Pool::share_of(whole.clone(), name));
        let environment = Arc::new(RuntimeEnv { memory_pool: pool.clone(), ..environment.clone() });
        let (line, runtime) = (Arc::default(), OnceLock::new());
        Arc::new(Self { name: name.into(), line, pool, environment, runtime })
    }
}

impl Queues {
    pub fn new(threads: usize, pool: Arc<Pool>, environment: Arc<RuntimeEnv>) -> Self {
        let default = Queue::new(DEFAULT, &pool, &environment);
        let (others, declared) = <_>::default();
        Self { threads, pool, environment, default, others, declared }
    }

    pub fn default_queue(&self) -> &Arc<Queue> {
        &self.default
    }

    /// Old scripts name the queues of their old cluster. Until an administrator creates one, any
    /// name makes a queue; from then on, an unknown one means the default.
    fn find(&self, name: &str) -> Arc<Queue> {
        const LONGEST_NAME: usize = 256;
        let (declared, mut others) = (self.declared.lock(), self.others.lock());
        let is_implied = declared.is_empty()
            && name.len() <= LONGEST_NAME
            && (others.len() < MAX_QUEUES || others.contains_key(name));
        if name == DEFAULT || !(is_implied || declared.iter().any(|it| it == name)) {
            return self.default.clone();
        }
        let new = || Queue::new(name, &self.pool, &self.environment);
        others.entry(name.into()).or_insert_with(new).clone()
    }

    /// The threads of the queue that `name` means, unless they are the engine's own.
    pub fn runtime(&self, name: &str) -> Option<Handle> {
        let queue = Some(self.find(name)).filter(|queue| queue.name != DEFAULT)?;
        let runtime = queue.runtime.get_or_init(|| QueryRuntime::start(self.threads).ok());
        Some(runtime.as_ref()?.handle.clone())
    }

    /// Every queue that statements can run in, with its definition in force.
    pub async fn refresh(&self, snapshot: &Snapshot) -> Result<Vec<(Arc<Queue>, Definition)>> {
        let mut all = definitions(snapshot).await?;
        *self.declared.lock() = all.keys().filter(|name| *name != DEFAULT).cloned().collect();
        let implied: Vec<_> = self.others.lock().keys().cloned().collect();
        for name in implied.into_iter().chain([DEFAULT.into()]) {
            all.entry(self.find(&name).name.clone()).or_default();
        }
        let queues = all.into_iter().map(|(name, definition)| {
            let queue = self.find(&name);
            queue.line.set_slots(definition.slots(self.threads));
            queue.pool.set_percent(definition.memory_percent);
            (queue, definition)
        });
        Ok(queues.collect())
    }

    /// The queue that `name` means, if the user may run statements in it.
    pub async fn enter(
        &self,
        snapshot: &Snapshot,
        name: &str,
        rights: &Rights,
    ) -> Result<Arc<Queue>> {
        let mut all = self.refresh(snapshot).await?;
        let position = |name: &str| all.iter().position(|(queue, _)| queue.name == name);
        let found = position(name).or_else(|| position(DEFAULT)).unwrap_or_default();
        let (queue, definition) = all.swap_remove(found);
        if !rights.is_admin() && !definition.users.iter().any(|user| rights.is(user)) {
            let refusal =
                rights.refusal(format_args!("queue {}", queue.name), "a place in its FOR list");
            return Err(
                refusal.with_hint("sys.queues lists the queues; SET tez.queue.name picks one")
            );
        }
        Ok(queue)
    }
}
