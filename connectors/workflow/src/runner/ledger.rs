//! A job's record, and the changes that wait for its next commit.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use skep_model::{Error, Properties, Result, error};
use skep_oozie::{Application, JobKind};

use super::workflow::RERUN_FAILED;
use super::{Command, Message};
use crate::clock::Millis;
use crate::job::{Job, Promise, State, Status};
use crate::scheduler::Scheduler;
use crate::store::{self, Batch};

pub struct Ledger {
    pub scheduler: Scheduler,
    pub job: Job,
    pub batch: Batch,
    /// Children whose records must be read again.
    pub stirred: BTreeSet<String>,
    stored: Job,
    log: String,
    /// Children to wake after the commit that creates them.
    born: Vec<String>,
}

impl Ledger {
    pub async fn open(scheduler: &Scheduler, id: &str) -> Result<(Self, Application)> {
        let snapshot = scheduler.snapshot().await?;
        let job = store::job(&snapshot, id).await?;
        let application = Application::restore(store::source(&snapshot, id).await?)?;
        let ledger = Self {
            scheduler: scheduler.clone(),
            stored: job.clone(),
            job,
            batch: Batch::default(),
            stirred: BTreeSet::new(),
            log: String::new(),
            born: Vec::new(),
        };
        Ok((ledger, application))
    }

    pub fn now(&self) -> Millis {
        self.scheduler.now()
    }

    pub fn status(&self) -> Status {
        self.job.state.status
    }

    pub fn enter(&mut self, status: Status) {
        if status != self.status() {
            self.job.state.enter(status, self.now());
            self.log(format_args!("The job is {status}"));
        }
    }

    pub fn log(&mut self, line: impl Display) {
        let time = chrono::DateTime::from_timestamp_millis(self.now()).unwrap_or_default();
        _ = writeln!(self.log, "{} {line}", time.format("%Y-%m-%d %H:%M:%S,%3f"));
    }

    /// The id of one of its steps or runs.
    pub fn part_id(&self, part: impl Display) -> String {
        format!("{}@{part}", self.job.id)
    }

    pub fn refusal(&self) -> Error {
        let (kind, id, status) = (self.job.kind.name(), &self.job.id, self.status());
        error!(Conflict, "That cannot be done to the {kind} {id}, which is {status}")
    }

    /// Keeps what an SLA asked of the job, or of one `part` of it, beside what happened.
    pub fn record_sla(&mut self, part: Option<&str>, state: &State) -> Result<()> {
        let Some(sla) = state.sla else { return Ok(()) };
        let (id, parent, kind) = match part {
            Some(part) => (self.part_id(part), Some(self.job.id.clone()), "ACTION"),
            None => (self.job.id.clone(), self.job.parent.clone(), "JOB"),
        };
        let kind = format!("{}_{kind}", self.job.kind.name().to_uppercase());
        let (name, user) = (self.job.name.clone(), self.job.user.clone());
        let promise = Promise { id, parent, name, kind, user, sla, state: state.clone() };
        self.batch.put(store::promises(&self.job.id), &promise.id, &promise)
    }

    /// Adds a job that starts with the next commit. `parent` is this job's id, or a part's.
    pub fn adopt(&mut self, application: &Application, parent: String) -> Result<String> {
        let mut child = self.scheduler.new_job(application, &self.job.user);
        child.parent = Some(parent);
        child.depth = self.job.depth + u32::from(self.job.kind == JobKind::Workflow);
        if child.kind == JobKind::Workflow {
            child.state.enter(Status::Running, self.now());
        }
        self.batch.put(store::jobs(), &child.id, &child)?;
        self.batch.put(store::sources(), &child.id, &application.source)?;
        self.born.push(child.id.clone());
        Ok(child.id)
    }

    pub async fn child(&self, id: &str) -> Result<Option<Job>> {
        store::jobs().get(&self.scheduler.snapshot().await?, id).await
    }

    /// Makes a child go on from where it failed. False if it has been forgotten.
    pub async fn revive(&mut self, id: &str, mut properties: Properties) -> Result<bool> {
        let Some(child) = self.child(id).await? else { return Ok(false) };
        if child.state.status.is_bad() {
            properties.insert(RERUN_FAILED.into(), "true".into());
            self.scheduler.command(id, Command::Rerun(properties)).await?;
        }
        self.stirred.insert(child.id);
        Ok(true)
    }

    /// The children that have stirred, each with the name or number of the part that started it.
    pub async fn take_stirred(&mut self) -> Result<Vec<(String, Job)>> {
        let mut children = Vec::new();
        for id in std::mem::take(&mut self.stirred) {
            let Some(child) = self.child(&id).await? else { continue };
            let part = child.parent.as_deref().and_then(|parent| parent.split_once('@'));
            children.push((part.unwrap_or_default().1.into(), child));
        }
        Ok(children)
    }

    pub async fn commit(&mut self) -> Result<()> {
        let id = self.job.id.clone();
        if !self.log.is_empty() {
            let lines = std::mem::take(&mut self.log);
            self.batch.put(store::log(&id), &format!("{:010}", self.job.logged), &lines)?;
            self.job.logged += 1;
        }
        let has_new_status = self.status() != self.stored.state.status;
        if self.job != self.stored {
            self.job.state.modified = self.now();
            self.stored = self.job.clone();
            self.batch.put(store::jobs(), &id, &self.job)?;
            self.record_sla(None, &self.job.state.clone())?;
        }
        self.batch.commit(self.scheduler.host.metastore()).await?;
        for child in self.born.drain(..) {
            self.scheduler.post(&child, Message::Wake);
        }
        if let Some(parent) = self.job.parent.as_deref().filter(|_| has_new_status) {
            let parent = parent.split_once('@').map_or(parent, |(job, _)| job);
            self.scheduler.post(parent, Message::Stirred(id));
        }
        Ok(())
    }
}
