//! What is recorded. The fields' names are those of the columns in `sys`, and times are
//! milliseconds since the Unix epoch.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use serde::Serialize;

/// Something that a user did, or was refused.
#[derive(Clone, Debug, Serialize)]
pub struct AuditEvent {
    #[serde(rename = "user_name")]
    pub user: String,
    pub client: Option<SocketAddr>,
    /// In upper case: `LOGIN`, or a kind of statement or of file command.
    pub action: String,
    /// What it was done to, such as tables or a path.
    pub object: String,
    pub allowed: bool,
}

#[derive(Serialize)]
pub(super) struct AuditRecord<'a> {
    pub event_time: i64,
    #[serde(flatten)]
    pub event: AuditEvent,
    pub query_id: Option<&'a str>,
    pub statement: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QueryState {
    Queued,
    #[default]
    Running,
    Finished,
    Failed,
    Cancelled,
}

/// One statement. Its text and its error hold no secrets.
#[derive(Clone, Debug, Default, Serialize)]
pub struct QueryRecord {
    /// It has the form of YARN's ids, which tools parse.
    pub query_id: String,
    pub session_id: u64,
    pub user_name: String,
    pub protocol: &'static str,
    pub client: Option<SocketAddr>,
    /// `None` if it needs no slot.
    pub queue: Option<String>,
    /// `hive.query.tag`
    pub tag: Option<String>,
    pub state: QueryState,
    pub command: &'static str,
    pub statement: String,
    pub start_time: i64,
    pub queued_ms: i64,
    pub elapsed_ms: i64,
    /// Those that it returned or wrote.
    pub row_count: u64,
    pub progress: f64,
    pub error: Option<String>,
    /// The tables and paths that it touched, for the audit log.
    #[serde(skip)]
    pub(crate) objects: BTreeSet<String>,
}
