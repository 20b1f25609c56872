//! The records of jobs, their steps and their runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use skep_model::Properties;
use skep_oozie::time::Time;
use skep_oozie::xml::Element;
use skep_oozie::{JobKind, Sla, Tick};

use crate::clock::Millis;

/// Oozie's words for the states of jobs and actions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    #[default]
    Prep,
    Waiting,
    Ready,
    Running,
    RunningWithError,
    #[serde(rename = "USER_RETRY")]
    UserRetry,
    Paused,
    Suspended,
    Ok,
    Succeeded,
    Skipped,
    Ignored,
    Error,
    DoneWithError,
    TimedOut,
    Killed,
    Failed,
}

impl Status {
    pub fn is_final(self) -> bool {
        self >= Self::Ok
    }

    pub fn is_bad(self) -> bool {
        self >= Self::Error || self == Self::RunningWithError
    }

    /// What a coordinator's runs, or a bundle's coordinators, add up to.
    pub fn of_parts(parts: &BTreeSet<Self>, is_done: bool) -> Self {
        match (is_done, parts.iter().any(|part| part.is_bad())) {
            (false, false) => Self::Running,
            (false, true) => Self::RunningWithError,
            (true, false) => Self::Succeeded,
            _ if parts.iter().all(|part| *part == Self::Killed) => Self::Killed,
            _ if parts.iter().all(|part| *part == Self::Failed) => Self::Failed,
            _ => Self::DoneWithError,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a job, step or run has got to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    pub created: Millis,
    pub started: Option<Millis>,
    pub ended: Option<Millis>,
    pub modified: Millis,
    pub failure: Option<Failure>,
    pub sla: Option<Sla>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    pub fn new(code: &str, message: impl fmt::Display) -> Self {
        Self { code: code.into(), message: message.to_string() }
    }
}

impl State {
    pub fn new(status: Status, now: Millis) -> Self {
        Self { status, created: now, modified: now, ..Self::default() }
    }

    pub fn enter(&mut self, status: Status, now: Millis) {
        if matches!(status, Status::Running | Status::RunningWithError) {
            self.started.get_or_insert(now);
        }
        (self.status, self.modified) = (status, now);
        self.ended = status.is_final().then_some(now);
    }

    pub fn code(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.code.as_str())
    }

    pub fn message(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.message.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub kind: JobKind,
    pub name: String,
    pub path: String,
    pub user: String,
    /// The bundle, or the `job@action`, that started it.
    pub parent: Option<String>,
    pub state: State,
    /// How often it has been rerun.
    pub run: u32,
    /// How many workflows are above it.
    pub depth: u32,
    /// How many records its log has.
    pub logged: u32,
    pub timetable: Option<Timetable>,
    /// A bundle's coordinators, once it has started.
    pub members: Vec<String>,
}

/// A coordinator's settings, and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    pub frequency: String,
    pub unit: String,
    pub zone: String,
    pub order: String,
    pub start: Time,
    pub end: Time,
    pub pause: Option<Time>,
    pub concurrency: usize,
    pub throttle: usize,
    pub timeout: Option<i64>,
    pub last: Option<Tick>,
    pub next: Option<Tick>,
    /// The numbers of the runs that have not ended.
    pub open: BTreeSet<u32>,
    /// How many of the others ended in each way.
    pub ended: BTreeMap<Status, u32>,
}

/// A node that a workflow has reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// `hive`, `:FORK:`...
    pub kind: String,
    /// Its place among those reached.
    pub order: u32,
    pub state: State,
    /// The node that came next.
    pub transition: Option<String>,
    pub retries: u32,
    pub retry_at: Option<Millis>,
    /// A sub-workflow's job.
    pub child: Option<String>,
    pub data: Properties,
    pub counters: BTreeMap<String, i64>,
    /// For each path that waits at this node, the forks that it is in, outermost first.
    pub paths: Vec<Vec<usize>>,
    /// How many of a fork's paths have reached a join.
    pub joined: usize,
    /// While it runs, what it was started with.
    pub plan: Option<Plan>,
}

impl Step {
    /// A sub-workflow's job, or else the step's own id.
    pub fn external_id(&self, job: &str) -> String {
        self.child.clone().unwrap_or_else(|| format!("{job}@{}", self.name))
    }

    pub fn external_status(&self) -> String {
        match self.state.status {
            Status::Ok => "SUCCEEDED".into(),
            Status::Error | Status::UserRetry => "FAILED/KILLED".into(),
            other => other.to_string(),
        }
    }
}

/// An action and the `<global>` section, with their expressions evaluated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub body: Element,
    pub global: Element,
}

/// One action of a coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub tick: Tick,
    pub state: State,
    /// What `coord:actualTime` gives, and where `coord:latest` counts from.
    pub actual: Time,
    /// A rerun is late on purpose, so it is never skipped.
    pub is_rerun: bool,
    pub child: Option<String>,
    /// The first thing that it waits for.
    pub missing: Option<String>,
    /// While it is ready, the URIs of its inputs.
    pub inputs: BTreeMap<String, Vec<String>>,
}

/// A job, step or run that has an SLA.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Promise {
    pub id: String,
    pub parent: Option<String>,
    pub name: String,
    pub kind: String,
    pub user: String,
    pub sla: Sla,
    pub state: State,
}

impl Promise {
    /// Those of `START_MISS`, `END_MISS` and `DURATION_MISS` that have happened by `now`.
    pub fn misses(&self, now: Millis) -> Vec<&'static str> {
        let (State { status, started, ended, .. }, sla) = (&self.state, self.sla);
        let end = ended.unwrap_or(now);
        let is_owed = !matches!(status, Status::Skipped | Status::Ignored);
        let events = [
            ("START_MISS", sla.start_by.is_some_and(|by| started.unwrap_or(now) > by * 1000)),
            ("END_MISS", end > sla.end_by * 1000 || status.is_bad()),
            (
                "DURATION_MISS",
                sla.longest.zip(*started).is_some_and(|(most, at)| end - at > most * 1000),
            ),
        ];
        events.into_iter().filter(|(_, missed)| *missed && is_owed).map(|(name, _)| name).collect()
    }

    pub fn verdict(&self, now: Millis) -> &'static str {
        match (self.state.started, self.state.ended) {
            _ if self.misses(now).contains(&"END_MISS") => "MISS",
            (_, Some(_)) => "MET",
            (Some(_), _) => "IN_PROCESS",
            _ => "NOT_STARTED",
        }
    }
}
