//! Walking a workflow's graph.
//!
//! Each node runs at most once. A path that comes to a node that has already run, as when two
//! branches share an error handler, goes on the way that the first one went.

use skep_model::{Error, Result, bail};
use skep_oozie::action::Kind;
use skep_oozie::xml::Element;
use skep_oozie::{ActionNode, NodeKind, Sla};
use tokio_util::task::AbortOnDropHandle;

use super::workflow::{Task, WorkflowRunner};
use super::{Command, Message, Runner, tell};
use crate::account::Account;
use crate::actions::{self, Attempt, Outcome, Transcript};
use crate::clock::Millis;
use crate::job::{Failure, Plan, State, Status, Step};
use crate::store;

/// Of sub-workflows, as in Oozie.
const MAX_DEPTH: u32 = 50;

impl WorkflowRunner {
    pub(super) async fn pass(&mut self) -> Result<Option<Millis>> {
        let workflow = self.workflow.clone();
        if self.ledger.status() == Status::Running && !self.steps.contains_key(&0) {
            self.arrive(0, Vec::new())?;
        }
        loop {
            self.follow_children().await?;
            let now = self.ledger.now();
            let is_due = |step: &Step| {
                step.state.status == Status::Prep || step.retry_at.is_some_and(|at| at <= now)
            };
            let due: Vec<_> =
                self.open.iter().copied().filter(|index| is_due(&self.steps[index])).collect();
            if due.is_empty() || self.ledger.status() != Status::Running {
                break;
            }
            for index in due {
                if self.ledger.status() == Status::Running
                    && let Err(error) = self.begin(index).await
                {
                    let failure = Failure::new("EL_ERROR", error);
                    self.close(index, Status::Failed, Some(failure.clone()))?;
                    self.end(Status::Failed, Some(failure)).await?;
                }
            }
        }
        if self.ledger.status() == Status::Running && self.open.is_empty() {
            let failure = Failure::new("E0720", "A join waits for a path that can no longer come");
            self.end(Status::Failed, Some(failure)).await?;
        }
        self.ledger.commit().await?;

        for index in self.open.clone() {
            if let (NodeKind::Action(action), Some(plan)) =
                (&workflow.nodes[index].kind, &self.steps[&index].plan)
                && !self.tasks.contains_key(&index)
            {
                let task = self.launch(index, action.kind, plan.clone());
                self.tasks.insert(index, task);
            }
        }
        let retries = self.open.iter().filter_map(|index| self.steps[index].retry_at);
        Ok(retries.min().filter(|_| self.ledger.status() == Status::Running))
    }

    fn edit(&mut self, index: usize) -> &mut Step {
        self.steps.entry(index).or_default()
    }

    /// Brings a path, which is inside `forks`, to a node.
    fn arrive(&mut self, mut index: usize, mut forks: Vec<usize>) -> Result<()> {
        let workflow = self.workflow.clone();
        loop {
            let (node, step) = (&workflow.nodes[index], self.steps.get(&index));
            if let (NodeKind::Join, Some(fork)) = (&node.kind, forks.last().copied()) {
                self.edit(fork).joined += 1;
                self.save(fork)?;
                if self.steps[&fork].joined < workflow.nodes[fork].next.len() {
                    return Ok(());
                }
                forks.pop();
                break;
            }
            match step.filter(|step| step.state.status.is_final()) {
                Some(step) => {
                    match step.transition.as_ref().and_then(|name| self.indexes.get(name)) {
                        Some(next) => index = *next,
                        None => return Ok(()),
                    }
                }
                None => break,
            }
        }
        let (node, now, order) = (&workflow.nodes[index], self.ledger.now(), self.next_order);
        let step = self.steps.entry(index).or_insert_with(|| Step {
            name: node.name.clone(),
            kind: node.kind.name().into(),
            order,
            ..Step::default()
        });
        if self.open.insert(index) {
            step.state = State::new(Status::Prep, now);
        }
        step.paths.push(forks);
        self.next_order += 1;
        self.save(index)
    }

    fn close(&mut self, index: usize, status: Status, failure: Option<Failure>) -> Result<()> {
        if let Some(task) = self.tasks.remove(&index) {
            let (name, output) = (&self.workflow.nodes[index].name, task.transcript.text());
            if !output.is_empty() {
                self.ledger.log(format_args!("{name} wrote:\n{}", output.trim_end()));
            }
        }
        let (now, id) = (self.ledger.now(), self.ledger.job.id.clone());
        let step = self.steps.entry(index).or_default();
        step.state.enter(status, now);
        if step.plan.take().is_some() {
            self.ledger.batch.delete(store::progress(&id), &step.name);
        }
        match &failure {
            Some(Failure { code, message }) => {
                self.ledger.log(format_args!("{} is {status}: {code}: {message}", step.name))
            }
            None => self.ledger.log(format_args!("{} is {status}", step.name)),
        }
        step.state.failure = failure;
        if status.is_final() {
            step.retry_at = None;
            self.open.remove(&index);
        }
        self.save(index)
    }

    /// Ends a step, and sends its paths on by its transition number `choice`.
    fn leave(&mut self, index: usize, choice: usize, failure: Option<Failure>) -> Result<()> {
        let next = self.workflow.nodes[index].next[choice];
        self.edit(index).transition = Some(self.workflow.nodes[next].name.clone());
        let paths = std::mem::take(&mut self.edit(index).paths);
        self.close(index, if failure.is_some() { Status::Error } else { Status::Ok }, failure)?;
        paths.into_iter().try_for_each(|forks| self.arrive(next, forks))
    }

    pub(super) fn stop_steps(&mut self) -> Result<()> {
        self.open.clone().into_iter().try_for_each(|index| self.close(index, Status::Killed, None))
    }

    async fn end(&mut self, status: Status, failure: Option<Failure>) -> Result<()> {
        for child in self.children() {
            tell(&self.ledger.scheduler, &child, Command::Kill).await?;
        }
        self.ledger.job.state.failure = failure;
        self.stop_steps()?;
        self.ledger.enter(status);
        Ok(())
    }

    async fn sla(&self, info: Option<&Element>) -> Result<Option<Sla>> {
        let Some(info) = info else { return Ok(None) };
        Ok(Some(Sla::read(&self.resolve(info).await?)?))
    }

    /// An error here is one in the definition, and fails the whole job.
    async fn begin(&mut self, index: usize) -> Result<()> {
        let (workflow, now) = (self.workflow.clone(), self.ledger.now());
        let node = &workflow.nodes[index];
        let step = self.edit(index);
        step.retry_at = None;
        step.state.enter(Status::Running, now);
        match &node.kind {
            NodeKind::Start => {
                self.ledger.job.state.sla = self.sla(workflow.sla.as_ref()).await?;
                self.leave(index, 0, None)
            }
            NodeKind::Join => self.leave(index, 0, None),
            NodeKind::End => {
                self.close(index, Status::Ok, None)?;
                self.end(Status::Succeeded, None).await
            }
            NodeKind::Kill(message) => {
                let failure = Some(Failure::new("E0729", self.resolve(message).await?.text));
                self.close(index, Status::Ok, failure.clone())?;
                self.end(Status::Killed, failure).await
            }
            NodeKind::Decision(cases) => {
                for (choice, case) in cases.iter().enumerate() {
                    if self.resolve(case).await?.text.eq_ignore_ascii_case("true") {
                        return self.leave(index, choice, None);
                    }
                }
                self.leave(index, cases.len(), None)
            }
            NodeKind::Fork => {
                let mut forks = std::mem::take(&mut step.paths).pop().unwrap_or_default();
                forks.push(index);
                self.close(index, Status::Ok, None)?;
                node.next.iter().try_for_each(|next| self.arrive(*next, forks.clone()))
            }
            NodeKind::Action(action) => self.begin_action(index, action).await,
        }
    }

    async fn begin_action(&mut self, index: usize, action: &ActionNode) -> Result<()> {
        action.retry(&self.application.source.properties)?;
        let global = self.resolve(&self.workflow.global.clone().unwrap_or_default()).await?;
        let plan = Plan { body: self.resolve(&action.body).await?, global };
        self.edit(index).state.sla = self.sla(action.sla.as_ref()).await?;
        self.ledger.log(format_args!("{} has started", self.workflow.nodes[index].name));
        match action.kind {
            Kind::SubWorkflow => match self.start_child(index, &plan).await {
                Ok(child) => self.edit(index).child = Some(child),
                Err(error) => return self.finish(index, Outcome::failed("SUBWF001", &error)),
            },
            _ => {
                // A statement that was committing as the job was killed may have left a mark.
                let name = &self.workflow.nodes[index].name;
                self.ledger.batch.delete(store::progress(&self.ledger.job.id), name);
                self.edit(index).plan = Some(plan);
            }
        }
        self.save(index)
    }

    async fn start_child(&mut self, index: usize, plan: &Plan) -> Result<String> {
        let (properties, step) =
            (self.application.child_properties(&plan.body)?, &self.steps[&index]);
        let ledger = &mut self.ledger;
        if let Some(child) = step.child.as_ref().filter(|_| step.retries == 0)
            && ledger.revive(child, properties.clone()).await?
        {
            return Ok(child.clone());
        }
        if ledger.job.depth >= MAX_DEPTH {
            bail!(Limit, "sub-workflows are nested over {MAX_DEPTH} deep");
        }
        let mut child =
            ledger.scheduler.load(&ledger.job.user, properties, &plan.body.place).await?;
        if plan.body.child("propagate-configuration").is_some() {
            let account = Account::open(&*ledger.scheduler.host, &ledger.job.user).await?;
            child.inherit(actions::settings(&account, &self.application, [&plan.global]).await?);
        }
        ledger.adopt(&child, ledger.part_id(&step.name))
    }

    async fn follow_children(&mut self) -> Result<()> {
        for (name, child) in self.ledger.take_stirred().await? {
            let is_its = |step: &&Step| {
                step.state.status == Status::Running && step.child.as_ref() == Some(&child.id)
            };
            if self.step(&name).filter(is_its).is_some() && child.state.status.is_final() {
                let (status, why) = (child.state.status, child.state.message().unwrap_or_default());
                let message = format!("The sub-workflow {} is {status}. {why}", child.id);
                let failure = status.is_bad().then(|| Failure::new("SUBWF002", message.trim_end()));
                self.finish(self.indexes[&name], Outcome { failure, ..Outcome::default() })?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, index: usize, outcome: Outcome) -> Result<()> {
        let NodeKind::Action(action) = &self.workflow.nodes[index].kind else { return Ok(()) };
        let retry = action.retry(&self.application.source.properties).map_err(Error::from)?;
        let now = self.ledger.now();
        let step = self.edit(index);
        (step.data, step.counters) = (outcome.data, outcome.counters);
        match outcome.failure {
            Some(failure)
                if step.retries < retry.most && failure.code != actions::CANNOT_RESUME =>
            {
                let doublings = if retry.exponential { step.retries.min(10) } else { 0 };
                step.retry_at = Some(now + ((Millis::from(retry.minutes) * 60_000) << doublings));
                step.retries += 1;
                self.close(index, Status::UserRetry, Some(failure))
            }
            failure => self.leave(index, usize::from(failure.is_some()), failure),
        }
    }

    fn launch(&self, index: usize, kind: Kind, plan: Plan) -> Task {
        let (scheduler, job) = (self.ledger.scheduler.clone(), self.ledger.job.clone());
        let (ticket, transcript) = (scheduler.ticket(), Transcript::default());
        let step = self.workflow.nodes[index].name.clone();
        let shown = (scheduler.jobs.clone(), job.id.clone(), step.clone());
        scheduler
            .jobs
            .transcripts
            .lock()
            .entry(job.id.clone())
            .or_default()
            .insert(step.clone(), transcript.clone());
        let attempt = Attempt {
            scheduler,
            job,
            application: self.application.clone(),
            step,
            kind,
            plan,
            transcript: transcript.clone(),
        };
        let handle = tokio::spawn(async move {
            let outcome = attempt.run().await;
            attempt.scheduler.post(&attempt.job.id, Message::Finished(index, ticket, outcome));
        });
        Task { ticket, transcript, _handle: AbortOnDropHandle::new(handle), shown }
    }
}
