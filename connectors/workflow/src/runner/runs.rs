//! A coordinator's runs, and the commands that are about them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use async_trait::async_trait;
use skep_model::{Result, bail, error};
use skep_oozie::{Application, Coordinator, Definition, Occurrence, time};

use super::coordinator::Watch;
use super::{Change, Command, Ledger, Rerun, Runner, tell};
use crate::account::Account;
use crate::clock::Millis;
use crate::job::{Run, State, Status, Timetable};
use crate::store;

/// Some of a coordinator's runs.
#[derive(Clone)]
pub enum Scope {
    Numbers(Vec<RangeInclusive<i64>>),
    Times(Vec<RangeInclusive<i64>>),
}

impl Scope {
    /// Reads `1,3-5`.
    pub fn numbers(text: &str) -> Result<Self> {
        let number = |text: &str| {
            text.trim().parse().map_err(|_| error!(Invalid, "'{text}' is not an action's number"))
        };
        Self::ranges(text, "-", number).map(Self::Numbers)
    }

    /// Reads `2009-01-01T01:00Z::2009-05-31T23:59Z,2009-11-10T01:00Z`.
    pub fn times(text: &str) -> Result<Self> {
        Self::ranges(text, "::", time::parse).map(Self::Times)
    }

    fn ranges(
        text: &str,
        to: &str,
        read: fn(&str) -> Result<i64>,
    ) -> Result<Vec<RangeInclusive<i64>>> {
        let ends = text.split(',').map(|item| item.split_once(to).unwrap_or((item, item)));
        ends.map(|(first, last)| Ok(read(first)?..=read(last)?)).collect()
    }

    fn has(&self, run: &Run) -> bool {
        let (ranges, value) = match self {
            Self::Numbers(ranges) => (ranges, run.tick.number.into()),
            Self::Times(ranges) => (ranges, run.tick.nominal),
        };
        ranges.iter().any(|range| range.contains(&value))
    }
}

pub struct CoordinatorRunner {
    pub(super) ledger: Ledger,
    pub(super) coordinator: Box<Coordinator>,
    pub(super) timetable: Timetable,
    /// The runs that have not ended, by number.
    pub(super) open: BTreeMap<u32, Run>,
    pub(super) watch: Watch,
}

impl CoordinatorRunner {
    pub async fn load(mut ledger: Ledger, application: Application) -> Result<Self> {
        let (Definition::Coordinator(mut coordinator), Some(timetable)) =
            (application.definition, ledger.job.timetable.clone())
        else {
            bail!(Corrupt, "not a coordinator")
        };
        coordinator.schedule.end = timetable.end;
        let (snapshot, mut open) = (ledger.scheduler.snapshot().await?, BTreeMap::new());
        for number in &timetable.open {
            if let Some(run) =
                store::runs(&ledger.job.id).get(&snapshot, &number.to_string()).await?
            {
                ledger.stirred.extend(run.child.clone());
                open.insert(*number, run);
            }
        }
        let watch = Watch::new(ledger.scheduler.jobs.clone());
        Ok(Self { ledger, coordinator, timetable, open, watch })
    }

    pub(super) fn occurrence(&self, run: &Run) -> Occurrence {
        Occurrence {
            id: self.ledger.part_id(run.tick.number),
            nominal: run.tick.nominal,
            actual: run.actual,
        }
    }

    /// Stores a run with a new status, and keeps the timetable's counts.
    pub(super) fn enter(&mut self, mut run: Run, status: Status) -> Result<Run> {
        let (number, before) = (run.tick.number, run.state.status);
        if before.is_final() {
            self.timetable.ended.entry(before).and_modify(|count| *count -= 1);
            self.timetable.ended.retain(|_, count| *count > 0);
        }
        run.state.enter(status, self.ledger.now());
        run.missing.take_if(|_| !matches!(status, Status::Waiting | Status::TimedOut));
        if status != Status::Ready {
            run.inputs.clear();
        }
        if status.is_final() {
            *self.timetable.ended.entry(status).or_default() += 1;
            self.open.remove(&number);
        } else {
            self.open.insert(number, run.clone());
        }
        if status != before && !matches!(status, Status::Waiting | Status::Ready) {
            let detail = run.state.message().or(run.missing.as_deref()).or(run.child.as_deref());
            self.ledger
                .log(format_args!("Action {number} is {status} {}", detail.unwrap_or_default()));
        }
        self.ledger.batch.put(store::runs(&self.ledger.job.id), &number.to_string(), &run)?;
        self.ledger.record_sla(Some(&number.to_string()), &run.state)?;
        Ok(run)
    }

    /// Fails if the scope has no run that is `eligible`.
    async fn chosen(
        &self,
        scope: &Scope,
        eligible: fn(Status) -> bool,
        what: &str,
    ) -> Result<Vec<Run>> {
        let mut runs =
            store::ordered_runs(&self.ledger.scheduler.snapshot().await?, &self.ledger.job.id)
                .await?;
        runs.retain(|run| scope.has(run) && eligible(run.state.status));
        if runs.is_empty() {
            bail!(Conflict, "None of those actions of {} {what}", self.ledger.job.id);
        }
        Ok(runs)
    }

    fn enter_all(&mut self, runs: Vec<Run>, status: Status) -> Result<Vec<Run>> {
        runs.into_iter().map(|run| self.enter(run, status)).collect()
    }

    async fn rerun(&mut self, rerun: Rerun) -> Result<Vec<Run>> {
        let mut runs = self.chosen(&rerun.scope, Status::is_final, "has ended").await?;
        let account = Account::open(&*self.ledger.scheduler.host, &self.ledger.job.user).await?;
        let now = self.ledger.now();
        for run in &mut runs {
            if rerun.clean && !rerun.failed_only {
                let outputs = self.coordinator.outputs_to_clean(&self.occurrence(run))?;
                // Some datasets only spell dates, and name no data.
                for uri in outputs.iter().filter(|uri| uri.starts_with('/') || uri.contains(":/")) {
                    account.remove(uri).await?;
                }
            }
            run.is_rerun = true;
            run.child.take_if(|_| !rerun.failed_only);
            run.actual = if rerun.refresh { now / 1000 } else { run.actual };
            run.state = State { sla: run.state.sla, ..State::new(run.state.status, now) };
        }
        self.watch.look_now();
        if self.ledger.status().is_final() {
            self.ledger.enter(Status::Running);
        }
        self.enter_all(runs, Status::Waiting)
    }

    fn change(&mut self, change: &Change) -> Result<()> {
        let timetable = &mut self.timetable;
        if let Some(end) = change.end {
            if end <= timetable.last.map_or(timetable.start, |last| last.nominal) {
                bail!(
                    Invalid,
                    "The end time must be after the start, and after every action so far"
                );
            }
            (timetable.end, self.coordinator.schedule.end) = (end, end);
            timetable.next = self.coordinator.schedule.after(timetable.last);
        }
        timetable.pause = change.pause.unwrap_or(timetable.pause);
        timetable.concurrency = change.concurrency.unwrap_or(timetable.concurrency);
        Ok(())
    }
}

#[async_trait]
impl Runner for CoordinatorRunner {
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn children(&self) -> Vec<String> {
        let started = self.open.values().filter(|run| run.state.started.is_some());
        started.filter_map(|run| run.child.clone()).collect()
    }

    async fn obey(&mut self, command: Command) -> Result<Vec<Run>> {
        match command {
            Command::Kill => {
                self.timetable.next = None;
                self.enter_all(self.open.values().cloned().collect(), Status::Killed)
            }
            Command::KillRuns(scope) => {
                let runs =
                    self.chosen(&scope, |status| !status.is_final(), "is unfinished").await?;
                for child in runs.iter().filter_map(|run| run.child.as_deref()) {
                    tell(&self.ledger.scheduler, child, Command::Kill).await?;
                }
                self.enter_all(runs, Status::Killed)
            }
            Command::IgnoreRuns(scope) => {
                let runs = self.chosen(&scope, Status::is_bad, "has failed").await?;
                self.enter_all(runs, Status::Ignored)
            }
            Command::RerunRuns(rerun) => self.rerun(rerun).await,
            Command::Change(change) if self.ledger.status() != Status::Killed => {
                self.change(&change).map(|()| Vec::new())
            }
            _ => Err(self.ledger.refusal()),
        }
    }

    async fn advance(&mut self) -> Result<Option<Millis>> {
        self.pass().await
    }
}
