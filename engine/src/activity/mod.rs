//! Who is doing what, and who did: open sessions, running and past statements, and the audit log.

mod journal;
mod records;
pub(crate) mod tables;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::Utc;
use parking_lot::Mutex;
use skep_metastore::Rights;
use skep_model::secrets::redact;
use skep_model::{Error, ErrorKind, Result, error};

use crate::session::WeakSession;
use crate::{Monitor, Session};
use journal::Journal;
use records::AuditRecord;
pub use records::{AuditEvent, QueryRecord, QueryState};

const AUDIT_DAYS: u64 = 400;
const HISTORY_DAYS: u64 = 30;
const HISTORY_BYTES: u64 = 1 << 30;
/// The most of a statement's text, or of its error, that is recorded.
const TEXT_BYTES: usize = 16 << 10;
/// How many ended statements [`Activity::queries`] remembers, of those that ran in a queue.
const RECENT: usize = 1000;

pub(crate) struct Activity {
    started: i64,
    last_session: AtomicU64,
    last_query: AtomicU64,
    sessions: Mutex<BTreeMap<u64, WeakSession>>,
    running: Mutex<BTreeMap<u64, Monitor>>,
    recent: Mutex<VecDeque<QueryRecord>>,
    history: Journal,
    audit_log: Journal,
}

/// Keeps a statement among those that run. Dropping it moves the statement to the history.
pub(crate) struct Tracked {
    activity: Arc<Activity>,
    number: u64,
    pub monitor: Monitor,
    /// A statement that does not say how it ended has panicked.
    pub failure: Option<Error>,
}

pub(crate) fn now() -> i64 {
    Utc::now().timestamp_millis()
}

fn recorded(text: &str) -> String {
    redact(&text[..text.floor_char_boundary(TEXT_BYTES)]).into_owned()
}

impl Activity {
    pub fn new(data: &Path) -> Arc<Self> {
        Arc::new(Self {
            started: now(),
            last_session: AtomicU64::new(0),
            last_query: AtomicU64::new(0),
            sessions: Mutex::default(),
            running: Mutex::default(),
            recent: Mutex::default(),
            history: Journal::new(data.join("history"), HISTORY_DAYS, HISTORY_BYTES),
            audit_log: Journal::new(data.join("audit"), AUDIT_DAYS, u64::MAX),
        })
    }

    pub fn audit(&self, event: AuditEvent) {
        self.audit_statement(event, None);
    }

    fn audit_statement(&self, event: AuditEvent, query: Option<&QueryRecord>) {
        self.audit_log.append(&AuditRecord {
            event_time: now(),
            event: AuditEvent {
                user: recorded(&event.user),
                object: recorded(&event.object),
                ..event
            },
            query_id: query.map(|query| query.query_id.as_str()),
            statement: query.map(|query| query.statement.as_str()),
        });
    }

    /// Gives the session its id.
    pub fn add_session(&self, session: WeakSession) -> u64 {
        let id = self.last_session.fetch_add(1, Ordering::Relaxed) + 1;
        self.sessions.lock().insert(id, session);
        id
    }

    pub fn remove_session(&self, id: u64) {
        self.sessions.lock().remove(&id);
    }

    pub fn sessions(&self) -> Vec<Session> {
        self.sessions.lock().values().filter_map(WeakSession::upgrade).collect()
    }

    /// `sql` is as it was written, since a variable may hold a secret.
    pub fn track(self: &Arc<Self>, session: &Session, sql: &str, tag: Option<String>) -> Tracked {
        let number = self.last_query.fetch_add(1, Ordering::Relaxed) + 1;
        let monitor = Monitor::of(QueryRecord {
            query_id: format!("application_{}_{number:04}", self.started),
            session_id: session.id(),
            user_name: session.user().into(),
            protocol: session.options().protocol,
            client: session.options().client,
            statement: recorded(sql),
            start_time: now(),
            tag: tag.map(|tag| recorded(&tag)),
            ..QueryRecord::default()
        });
        self.running.lock().insert(number, monitor.clone());
        let failure = Some(error!(Internal, "The statement did not end normally"));
        Tracked { activity: self.clone(), number, monitor, failure }
    }

    /// The statements that run or wait, and that the user may see: their own, or all.
    pub fn running(&self, rights: &Rights) -> Vec<Monitor> {
        let mut all: Vec<_> = self.running.lock().values().cloned().collect();
        all.retain(|monitor| may_see(rights, &monitor.record().user_name));
        all
    }

    /// Those, after the last that have ended.
    pub fn queries(&self, rights: &Rights) -> Vec<QueryRecord> {
        let running: Vec<_> = self.running(rights).iter().map(Monitor::report).collect();
        let mut all: Vec<_> = self.recent.lock().iter().cloned().collect();
        all.retain(|ended| {
            may_see(rights, &ended.user_name)
                && !running.iter().any(|query| query.query_id == ended.query_id)
        });
        [all, running].concat()
    }

    /// The running statements that have this id or tag, and that the user may stop.
    pub fn find(&self, rights: &Rights, name: &str) -> Result<Vec<Monitor>> {
        let mut named: Vec<_> = self.running.lock().values().cloned().collect();
        named.retain(|monitor| {
            let record = monitor.record();
            record.query_id == name || record.tag.as_deref() == Some(name)
        });
        if named.is_empty() {
            return Err(error!(NotFound, "No running query has the id or tag {name}")
                .with_hint("sys.queries lists those that run"));
        }
        named.retain(|monitor| may_see(rights, &monitor.record().user_name));
        match named.is_empty() {
            true => Err(rights.refusal("killing another's query", "an administrator")),
            false => Ok(named),
        }
    }
}

fn may_see(rights: &Rights, user: &str) -> bool {
    rights.is_admin() || rights.user() == user
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let (activity, kind) = (&self.activity, self.failure.as_ref().map(|error| error.kind));
        let state = match kind {
            None => QueryState::Finished,
            Some(ErrorKind::Cancelled) => QueryState::Cancelled,
            Some(_) => QueryState::Failed,
        };
        let record =
            self.monitor.finish(state, self.failure.as_ref().map(|e| recorded(&e.message)));
        activity.history.append(&record);
        let allowed = kind != Some(ErrorKind::Permission);
        if !allowed || !record.objects.is_empty() {
            let event = AuditEvent {
                user: record.user_name.clone(),
                client: record.client,
                action: record.command.into(),
                object: Vec::from_iter(record.objects.iter().map(String::as_str)).join(", "),
                allowed,
            };
            activity.audit_statement(event, Some(&record));
        }
        if record.queue.is_some() {
            let mut recent = activity.recent.lock();
            if recent.len() == RECENT {
                recent.pop_front();
            }
            recent.push_back(record);
        }
        activity.running.lock().remove(&self.number);
    }
}
