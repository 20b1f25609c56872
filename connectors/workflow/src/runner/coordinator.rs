//! One pass of a coordinator: making runs, looking for their data, and starting their workflows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use skep_model::{Error, ErrorKind, Result};
use skep_oozie::{Order, Readiness};

use super::runs::CoordinatorRunner;
use crate::account::Account;
use crate::clock::Millis;
use crate::job::{Failure, Run, State, Status};
use crate::scheduler::Jobs;
use crate::store;

/// The unfinished runs of one coordinator, and the runs made in one pass.
const MAX_OPEN: usize = 500;
/// How late a run may start under the order NONE.
const TOLERANCE: Millis = 60_000;
/// A coordinator looks for data at a period that grows with the work of looking, and with the
/// number of coordinators that wait. So together they take a small, bounded share of a core.
const PAUSE_PER_LOOKUP: Millis = 20;
const SHORTEST_PAUSE: Millis = 200;
const LONGEST_PAUSE: Millis = 60_000;

/// When to look for data again.
pub(super) struct Watch {
    jobs: Arc<Jobs>,
    is_counted: bool,
    due: Millis,
    /// The last commit that was seen, if nothing outside the warehouse was looked at.
    generation: Option<i64>,
    lookups: usize,
}

impl Watch {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { jobs, is_counted: false, due: 0, generation: None, lookups: 1 }
    }

    pub fn look_now(&mut self) {
        (self.due, self.generation) = (0, None);
    }

    fn count(&mut self, is_waiting: bool) {
        match (std::mem::replace(&mut self.is_counted, is_waiting), is_waiting) {
            (false, true) => _ = self.jobs.waiting.fetch_add(1, Ordering::Relaxed),
            (true, false) => _ = self.jobs.waiting.fetch_sub(1, Ordering::Relaxed),
            _ => {}
        }
    }

    /// Coordinators with one period wake together, and share a snapshot.
    fn rest(&mut self, now: Millis) {
        let work = self.lookups * self.jobs.waiting.load(Ordering::Relaxed).max(1);
        let pause = (work as Millis * PAUSE_PER_LOOKUP).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.due = (now / pause + 1) * pause;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.count(false);
    }
}

impl CoordinatorRunner {
    pub(super) async fn pass(&mut self) -> Result<Option<Millis>> {
        self.follow_workflows().await?;
        let (now, status) = (self.ledger.now(), self.ledger.status());
        let is_done = |runner: &Self| runner.timetable.next.is_none() && runner.open.is_empty();
        let is_active = status != Status::Suspended && !(status == Status::Killed && is_done(self));
        if is_active {
            self.look_again(now).await?;
            let has_more = self.make_runs(now).await?;
            if !has_more {
                self.start_runs().await?;
            }
            let status = match (self.timetable.last, self.timetable.pause) {
                _ if is_done(self) => {
                    Status::of_parts(&self.timetable.ended.keys().copied().collect(), true)
                }
                (_, Some(pause)) if pause * 1000 <= now => Status::Paused,
                (None, _) => Status::Prep,
                _ => Status::of_parts(&self.timetable.ended.keys().copied().collect(), false),
            };
            self.ledger.enter(status);
        }
        self.timetable.open = self.open.keys().copied().collect();
        self.ledger.job.timetable = Some(self.timetable.clone());
        self.ledger.commit().await?;

        let is_waiting = is_active && self.with_status(Status::Waiting).next().is_some();
        self.watch.count(is_waiting);
        if self.watch.due <= now {
            self.watch.rest(now);
        }
        let deadlines =
            (self.open.values().filter_map(|run| self.expiry(run)).map(|(time, _)| time))
                .chain(self.next_due())
                .chain(self.timetable.pause.map(|pause| pause * 1000).filter(|pause| *pause > now))
                .chain(is_waiting.then_some(self.watch.due))
                .chain((!self.ledger.stirred.is_empty()).then_some(now));
        Ok(deadlines.min().filter(|_| is_active))
    }

    fn with_status(&self, status: Status) -> impl DoubleEndedIterator<Item = &Run> {
        self.open.values().filter(move |run| run.state.status == status)
    }

    /// A run takes its workflow's status, even when that is rerun after the run has ended.
    async fn follow_workflows(&mut self) -> Result<()> {
        for (number, workflow) in self.ledger.take_stirred().await? {
            let run = match number.parse().ok().and_then(|number| self.open.get(&number)) {
                Some(run) => Some(run.clone()),
                None if workflow.state.status.is_final() && workflow.run == 0 => None,
                None => {
                    store::runs(&self.ledger.job.id)
                        .get(&self.ledger.scheduler.snapshot().await?, &number)
                        .await?
                }
            };
            let is_its =
                |run: &Run| run.child.as_ref() == Some(&workflow.id) && run.state.started.is_some();
            if let Some(mut run) =
                run.filter(|run| is_its(run) && run.state.status != workflow.state.status)
            {
                run.state.failure = workflow.state.failure;
                self.enter(run, workflow.state.status)?;
            }
        }
        Ok(())
    }

    /// When a run that has not started is given up, and as what.
    fn expiry(&self, run: &Run) -> Option<(Millis, Status)> {
        let nominal = run.tick.nominal * 1000;
        let skipped = match self.coordinator.order {
            _ if run.state.started.is_some() || run.is_rerun => None,
            Order::LastOnly => {
                self.coordinator.schedule.after(Some(run.tick)).map(|next| next.nominal * 1000)
            }
            Order::None => Some(nominal + TOLERANCE),
            Order::Fifo | Order::Lifo => None,
        };
        let timeout = self.timetable.timeout.filter(|_| run.state.status == Status::Waiting);
        let timed_out = timeout
            .map(|seconds| (nominal.max(run.state.created) + seconds * 1000, Status::TimedOut));
        skipped.map(|time| (time, Status::Skipped)).into_iter().chain(timed_out).min()
    }

    /// When the next run is to be made, unless something holds it back.
    fn next_due(&self) -> Option<Millis> {
        let has_room = self.open.len() < MAX_OPEN
            && self.with_status(Status::Waiting).count() < self.timetable.throttle;
        let next = self
            .timetable
            .next
            .filter(|next| self.timetable.pause.is_none_or(|pause| next.nominal < pause));
        next.filter(|_| has_room).map(|next| next.nominal * 1000)
    }

    /// Tells whether more are due than one pass makes.
    async fn make_runs(&mut self, now: Millis) -> Result<bool> {
        for _ in 0..MAX_OPEN {
            let Some(tick) =
                self.timetable.next.filter(|_| self.next_due().is_some_and(|due| due <= now))
            else {
                return Ok(false);
            };
            (self.timetable.last, self.timetable.next) =
                (Some(tick), self.coordinator.schedule.after(Some(tick)));
            let state = State::new(Status::Waiting, now);
            let mut run = Run {
                tick,
                state,
                actual: now / 1000,
                is_rerun: false,
                child: None,
                missing: None,
                inputs: <_>::default(),
            };
            match self.coordinator.sla(&self.occurrence(&run)) {
                Ok(sla) => run.state.sla = sla,
                Err(fault) => {
                    self.fail(run, &fault.into())?;
                    continue;
                }
            }
            self.watch.generation = None;
            let run = self.enter(run, Status::Waiting)?;
            self.look(vec![run], now).await?;
        }
        Ok(self.next_due().is_some_and(|due| due <= now))
    }

    async fn look_again(&mut self, now: Millis) -> Result<()> {
        let is_expired = |run: &Run| self.expiry(run).is_some_and(|(time, _)| time <= now);
        let mut runs: Vec<_> = self.open.values().filter(|run| is_expired(run)).cloned().collect();
        let is_due = self.watch.due <= now && self.with_status(Status::Waiting).next().is_some();
        if is_due {
            let generation = Some(self.ledger.scheduler.snapshot().await?.generation());
            if generation != self.watch.generation {
                let mut lookups = 0;
                for run in self
                    .with_status(Status::Waiting)
                    .filter(|run| !is_expired(run))
                    .collect::<Vec<_>>()
                {
                    match self.is_still_missing(run).await {
                        true => lookups += 1,
                        false => runs.push(run.clone()),
                    }
                }
                (self.watch.generation, self.watch.lookups) = (generation, lookups);
            }
        }
        self.look(runs, now).await
    }

    /// One lookup of the warehouse's path that a run awaits, which spares most looks a session.
    async fn is_still_missing(&self, run: &Run) -> bool {
        let fs = self.ledger.scheduler.host.file_system();
        let path = run
            .missing
            .as_deref()
            .filter(|path| path.starts_with('/') || path.starts_with("hdfs:"));
        let location = path.and_then(|path| fs.locate(path, &self.ledger.job.user).ok());
        let Some(location) = location.filter(|location| !location.is_outside()) else {
            return false;
        };
        matches!(async { fs.snapshot().await?.status(&location).await }.await, Ok(None))
    }

    /// Data that is there counts, even if the timeout passed while the server was down.
    async fn look(&mut self, runs: Vec<Run>, now: Millis) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let account = Account::open(&*self.ledger.scheduler.host, &self.ledger.job.user).await?;
        for mut run in runs {
            let expired =
                self.expiry(&run).filter(|(time, _)| *time <= now).map(|(_, status)| status);
            if expired == Some(Status::Skipped) {
                self.enter(run, Status::Skipped)?;
                continue;
            }
            let missing = match self.coordinator.readiness(&self.occurrence(&run), &account).await {
                Ok(Readiness::Ready(inputs)) => {
                    run.inputs = inputs;
                    self.enter(run, Status::Ready)?;
                    continue;
                }
                Ok(Readiness::Missing(uri)) => uri,
                Ok(Readiness::TooFew(event)) => format!("more instances for {event}"),
                Err(fault)
                    if matches!(
                        fault.error.kind,
                        ErrorKind::Io | ErrorKind::Permission | ErrorKind::Busy
                    ) =>
                {
                    self.watch.generation = None;
                    format!("access to its data: {}", Error::from(fault))
                }
                Err(fault) => {
                    self.fail(run, &fault.into())?;
                    continue;
                }
            };
            if run.missing.replace(missing.clone()) != Some(missing) || expired.is_some() {
                self.enter(run, expired.unwrap_or(Status::Waiting))?;
            }
        }
        let (lookups, looked_outside) = account.lookups();
        self.watch.lookups += lookups;
        self.watch.generation.take_if(|_| looked_outside);
        Ok(())
    }

    fn fail(&mut self, mut run: Run, error: &Error) -> Result<()> {
        run.state.failure = Some(Failure::new("E1004", error));
        self.enter(run, Status::Failed).map(drop)
    }

    async fn start_runs(&mut self) -> Result<()> {
        while self.open.values().filter(|run| run.state.started.is_some()).count()
            < self.timetable.concurrency
        {
            let next = match self.coordinator.order {
                Order::Lifo => self.with_status(Status::Ready).next_back(),
                _ => self.with_status(Status::Ready).next(),
            };
            let Some(mut run) = next.cloned() else { break };
            match self.start_workflow(&run).await {
                Ok(child) => {
                    run.child = Some(child);
                    self.enter(run, Status::Running)?;
                }
                Err(error) => self.fail(run, &error)?,
            }
        }
        Ok(())
    }

    async fn start_workflow(&mut self, run: &Run) -> Result<String> {
        let occurrence = self.occurrence(run);
        let properties = self.coordinator.workflow_properties(&occurrence, &run.inputs)?;
        if let Some(child) = &run.child
            && self.ledger.revive(child, properties.clone()).await?
        {
            return Ok(child.clone());
        }
        let (ledger, place) = (&mut self.ledger, self.coordinator.workflow_place()?);
        let application = ledger.scheduler.load(&ledger.job.user, properties, place).await?;
        ledger.adopt(&application, occurrence.id)
    }
}
