//! A workflow's runner: loading it, rerunning it, and its running actions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use skep_model::{Properties, Result, bail};
use skep_oozie::{Application, Definition, NodeKind, Place, Workflow};
use tokio_util::task::AbortOnDropHandle;

use super::{Command, Ledger, Runner};
use crate::actions::{Outcome, Transcript};
use crate::clock::Millis;
use crate::job::{Run, State, Status, Step};
use crate::scheduler::Jobs;
use crate::store;

pub(super) const RERUN_FAILED: &str = "oozie.wf.rerun.failnodes";
const RERUN_SKIPPED: &str = "oozie.wf.rerun.skip.nodes";

pub struct WorkflowRunner {
    pub(super) ledger: Ledger,
    pub(super) application: Arc<Application>,
    pub(super) workflow: Arc<Workflow>,
    /// The index of each node.
    pub(super) indexes: HashMap<String, usize>,
    pub(super) steps: HashMap<usize, Step>,
    /// The nodes whose steps have not ended.
    pub(super) open: BTreeSet<usize>,
    pub(super) tasks: HashMap<usize, Task>,
    pub(super) next_order: u32,
}

/// A running action, which is stopped if this is dropped.
pub(super) struct Task {
    pub ticket: u64,
    pub transcript: Transcript,
    pub _handle: AbortOnDropHandle<()>,
    /// Where its transcript is shown meanwhile.
    pub shown: (Arc<Jobs>, String, String),
}

impl Drop for Task {
    fn drop(&mut self) {
        let (jobs, job, step) = &self.shown;
        let mut transcripts = jobs.transcripts.lock();
        if let Some(steps) = transcripts.get_mut(job) {
            steps.remove(step);
            if steps.is_empty() {
                transcripts.remove(job);
            }
        }
    }
}

fn workflow_of(application: &Application) -> Result<(Arc<Workflow>, HashMap<String, usize>)> {
    let Definition::Workflow(workflow) = &application.definition else {
        bail!(Invalid, "{} is not a workflow", application.source.path)
    };
    let names = workflow.nodes.iter().map(|node| node.name.clone());
    Ok((workflow.clone(), names.zip(0..).collect()))
}

impl WorkflowRunner {
    pub async fn load(ledger: Ledger, application: Arc<Application>) -> Result<Self> {
        let stored = store::steps(&ledger.job.id).all(&ledger.scheduler.snapshot().await?).await?;
        let (workflow, indexes) = workflow_of(&application)?;
        let (steps, open, tasks) = <_>::default();
        let mut runner =
            Self { ledger, application, workflow, indexes, steps, open, tasks, next_order: 0 };
        stored.into_iter().for_each(|step| runner.take_up(step));
        Ok(runner)
    }

    fn take_up(&mut self, step: Step) {
        let Some(&index) = self.indexes.get(&step.name) else { return };
        if !step.state.status.is_final() && !step.paths.is_empty() {
            self.open.insert(index);
            self.ledger.stirred.extend(step.child.clone());
        }
        self.next_order = self.next_order.max(step.order + 1);
        self.steps.insert(index, step);
    }

    /// Reads the definition again, and keeps the steps that are not to be repeated.
    async fn rerun(&mut self, mut given: Properties) -> Result<()> {
        let (failed_only, skipped) = match (given.remove(RERUN_FAILED), given.remove(RERUN_SKIPPED))
        {
            (None, None) => bail!(Invalid, "A rerun needs {RERUN_FAILED} or {RERUN_SKIPPED}"),
            (failed, skipped) => {
                (failed.is_some_and(|text| text.trim() == "true"), skipped.unwrap_or_default())
            }
        };
        let skipped: BTreeSet<_> =
            skipped.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        if let Some(name) = skipped
            .iter()
            .find(|name| self.step(name).is_none_or(|step| step.state.status != Status::Ok))
        {
            bail!(Invalid, "{name} cannot be skipped, since it has not succeeded");
        }
        let mut properties = self.application.source.properties.clone();
        properties.extend(given);
        let ledger = &mut self.ledger;
        let mut application =
            ledger.scheduler.load(&ledger.job.user, properties, &Place::file("rerun")).await?;
        application.inherit(self.application.source.defaults.clone());
        (self.workflow, self.indexes) = workflow_of(&application)?;
        ledger.batch.put(store::sources(), &ledger.job.id, &application.source)?;
        self.application = Arc::new(application);
        ledger.job.run += 1;
        ledger.job.state.failure = None;
        ledger.enter(Status::Running);

        for (_, mut step) in std::mem::take(&mut self.steps) {
            self.ledger.batch.delete(store::steps(&self.ledger.job.id), &step.name);
            let Some(&index) = self.indexes.get(&step.name) else { continue };
            let node = &self.workflow.nodes[index];
            if !matches!(node.kind, NodeKind::Action(_)) {
                continue;
            } else if step.state.status == Status::Ok
                && (failed_only || skipped.contains(&*step.name))
            {
                step.transition = Some(self.workflow.nodes[node.next[0]].name.clone());
            } else if failed_only && step.child.is_some() {
                // The sub-workflow will go on from its own failure.
                (step.state, step.retries) = (State::new(Status::Prep, self.ledger.now()), 0);
                step.paths.clear();
            } else {
                continue;
            }
            self.take_up(step);
            self.save(index)?;
        }
        Ok(())
    }

    pub(super) fn step(&self, name: &str) -> Option<&Step> {
        self.steps.get(self.indexes.get(name)?)
    }

    pub(super) fn save(&mut self, index: usize) -> Result<()> {
        let step = &self.steps[&index];
        self.ledger.record_sla(Some(&step.name), &step.state)?;
        self.ledger.batch.put(store::steps(&self.ledger.job.id), &step.name, step)
    }
}

#[async_trait]
impl Runner for WorkflowRunner {
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn children(&self) -> Vec<String> {
        self.open.iter().filter_map(|index| self.steps[index].child.clone()).collect()
    }

    async fn obey(&mut self, command: Command) -> Result<Vec<Run>> {
        match command {
            Command::Start if self.ledger.status() == Status::Prep => {
                self.ledger.enter(Status::Running)
            }
            Command::Kill => self.stop_steps()?,
            Command::Rerun(properties) if self.ledger.status().is_final() => {
                self.rerun(properties).await?
            }
            _ => return Err(self.ledger.refusal()),
        }
        Ok(Vec::new())
    }

    fn finish_action(&mut self, node: usize, ticket: u64, outcome: Outcome) -> Result<()> {
        match self.tasks.get(&node) {
            Some(task) if task.ticket == ticket => self.finish(node, outcome),
            _ => Ok(()),
        }
    }

    async fn advance(&mut self) -> Result<Option<Millis>> {
        self.pass().await
    }
}
