//! Who is doing what, and who did.

mod journal;

use std::net::SocketAddr;
use std::path::Path;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use journal::Journal;

const AUDIT_DAYS: u64 = 400;

/// Something that a user did, or was refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEvent {
    pub user: String,
    pub client: Option<SocketAddr>,
    /// In upper case: `LOGIN`, or a kind of statement or of file command.
    pub action: String,
    /// What it was done to, such as tables or a path.
    pub object: String,
    pub allowed: bool,
}

#[derive(Serialize, Deserialize)]
struct AuditRecord {
    /// Milliseconds since the Unix epoch.
    time: i64,
    #[serde(flatten)]
    event: AuditEvent,
}

pub(crate) struct Activity {
    audit_log: Journal,
}

impl Activity {
    pub fn new(data: &Path) -> Self {
        Self { audit_log: Journal::new(data.join("audit"), AUDIT_DAYS) }
    }

    pub fn audit(&self, event: AuditEvent) {
        self.audit_log.append(&AuditRecord { time: Utc::now().timestamp_millis(), event });
    }
}
