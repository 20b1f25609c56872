//! Hive's scheduled queries.

mod grammar;
mod statement;
mod timer;

pub use grammar::Parser;
use serde::{Deserialize, Serialize};
use skep_model::Result;
use skep_oozie::{Cron, time};
pub use timer::Timer;
use tokio::sync::Notify;

use crate::Clock;
use crate::clock::Millis;
use crate::store::{Shelf, shelf};

pub struct Queries {
    clock: Clock,
    changed: Notify,
}

impl Queries {
    pub fn new(clock: Clock) -> Self {
        Self { clock, changed: Notify::new() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ScheduledQuery {
    /// The number of the commit that created it.
    pub id: i64,
    pub name: String,
    pub user: String,
    pub enabled: bool,
    /// A Quartz expression, which is read in `zone`.
    pub schedule: String,
    pub zone: String,
    pub definition: Definition,
    pub next: Option<Millis>,
    /// `ALTER ... EXECUTE` has asked for a run.
    pub is_requested: bool,
    /// The execution that has not ended.
    pub active: Option<i64>,
}

/// A statement, with the database and quoting of the session that gave it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    pub sql: String,
    pub database: String,
    pub is_standard_quoting: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Execution {
    /// The number of the commit that started it.
    pub id: i64,
    pub user: String,
    pub started: Millis,
    pub ended: Option<Millis>,
    pub error: Option<String>,
    /// It has begun something that no commit covers.
    pub is_outside: bool,
}

/// By name.
pub fn queries() -> Shelf<ScheduledQuery> {
    shelf("query", "")
}

/// The latest executions of the query with this id, oldest first, as one record.
pub fn history() -> Shelf<Vec<Execution>> {
    shelf("executions", "")
}

impl ScheduledQuery {
    /// Times that have been missed make one run between them.
    fn plan_after(&mut self, now: Millis) -> Result<()> {
        let next = Cron::of_seconds(&self.schedule)?.after(now / 1000, time::zone(&self.zone)?);
        self.next = next.filter(|_| self.enabled).map(|time| time * 1000);
        Ok(())
    }
}
