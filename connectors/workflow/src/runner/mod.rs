//! The task that owns one job.

mod bundle;
mod coordinator;
mod expressions;
mod ledger;
mod runs;
mod steps;
mod workflow;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ledger::Ledger;
pub use runs::Scope;
use skep_model::{ErrorKind, Properties, Result, bail};
use skep_oozie::JobKind;
use skep_oozie::time::Time;
use tokio::sync::{mpsc, oneshot};

use crate::actions::Outcome;
use crate::clock::Millis;
use crate::job::{Run, Status};
use crate::scheduler::{KEPT_FOR, Scheduler};
use crate::store;

/// How long a runner waits after the metastore has failed it.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

pub enum Message {
    Wake,
    /// This child job has a new status.
    Stirred(String),
    /// The action at this node, started with this ticket, has ended.
    Finished(usize, u64, Outcome),
    Command(Command, oneshot::Sender<Result<Vec<Run>>>),
}

#[derive(Clone)]
pub enum Command {
    Start,
    Suspend,
    Resume,
    Kill,
    /// For a workflow, with more properties.
    Rerun(Properties),
    RerunRuns(Rerun),
    KillRuns(Scope),
    IgnoreRuns(Scope),
    Change(Change),
    /// Removes the job if it ended long ago.
    Forget,
}

#[derive(Clone)]
pub struct Rerun {
    pub scope: Scope,
    /// For a bundle, the names or ids of its coordinators. None means all.
    pub coordinators: Vec<String>,
    /// Delete the output events' data first.
    pub clean: bool,
    /// Look for `coord:latest` anew.
    pub refresh: bool,
    /// Go on from the workflow's failed actions.
    pub failed_only: bool,
}

#[derive(Clone, Default)]
pub struct Change {
    pub end: Option<Time>,
    pub pause: Option<Option<Time>>,
    pub concurrency: Option<usize>,
}

/// What differs between workflows, coordinators and bundles. Changes go into the [`Ledger`].
#[async_trait]
trait Runner: Send + Sync {
    fn ledger(&mut self) -> &mut Ledger;

    /// The unfinished jobs that it has started.
    fn children(&self) -> Vec<String>;

    /// Carries out a command that is particular to this kind of job, or its own part of a kill.
    async fn obey(&mut self, command: Command) -> Result<Vec<Run>>;

    fn finish_action(&mut self, _node: usize, _ticket: u64, _outcome: Outcome) -> Result<()> {
        Ok(())
    }

    /// Does all that can be done now, commits, and tells when to come back.
    async fn advance(&mut self) -> Result<Option<Millis>>;
}

/// Ends, with the job's id, when the job has ended and there are no more messages.
pub async fn run(
    scheduler: Scheduler,
    id: String,
    mut messages: mpsc::UnboundedReceiver<Message>,
) -> String {
    while let Err(error) = serve(&scheduler, &id, &mut messages).await {
        if error.kind == ErrorKind::NotFound {
            messages.close();
            return id;
        }
        // Its memory may be ahead of the metastore, so it starts over as after a crash.
        tracing::error!(job = id, %error, "a job is held up");
        while messages.try_recv().is_ok() {}
        tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    }
    messages.close();
    while let Some(late) = messages.recv().await {
        scheduler.post(&id, late);
    }
    id
}

async fn serve(
    scheduler: &Scheduler,
    id: &str,
    messages: &mut mpsc::UnboundedReceiver<Message>,
) -> Result<()> {
    let (ledger, application) = Ledger::open(scheduler, id).await?;
    let mut runner: Box<dyn Runner> = match ledger.job.kind {
        JobKind::Workflow => {
            Box::new(workflow::WorkflowRunner::load(ledger, Arc::new(application)).await?)
        }
        JobKind::Coordinator => Box::new(runs::CoordinatorRunner::load(ledger, application).await?),
        JobKind::Bundle => Box::new(bundle::BundleRunner::load(ledger, application).await?),
    };
    let mut answer = None;
    loop {
        let deadline = runner.advance().await?;
        if let Some((reply, result)) = answer.take() {
            _ = oneshot::Sender::send(reply, result);
        }
        if runner.ledger().status().is_final()
            && runner.children().is_empty()
            && messages.is_empty()
        {
            return Ok(());
        }
        let mut next = tokio::select! {
            biased;
            message = messages.recv() => message,
            () = scheduler.jobs.clock.reach(deadline) => None,
        };
        // What has come in meanwhile shares one commit.
        while let Some(message) = next {
            match message {
                Message::Wake => {}
                Message::Stirred(child) => _ = runner.ledger().stirred.insert(child),
                Message::Finished(node, ticket, outcome) => {
                    runner.finish_action(node, ticket, outcome)?
                }
                Message::Command(Command::Forget, reply) => {
                    let ended = runner.ledger().job.state.ended;
                    let is_old = ended.is_some_and(|ended| ended < scheduler.now() - KEPT_FOR);
                    let forgotten = if is_old { forget(scheduler, id).await } else { Ok(()) };
                    _ = reply.send(forgotten.map(|()| Vec::new()));
                    if is_old {
                        return Ok(());
                    }
                }
                Message::Command(command, reply) => {
                    answer = Some((reply, obey(scheduler, &mut *runner, command).await));
                    break;
                }
            }
            next = messages.try_recv().ok();
        }
    }
}

/// Children are told first, so that a crash in between leaves none running under a killed parent.
async fn obey(
    scheduler: &Scheduler,
    runner: &mut dyn Runner,
    command: Command,
) -> Result<Vec<Run>> {
    let status = runner.ledger().status();
    let has_started = runner.ledger().job.state.started.is_some();
    let target = match (&command, status) {
        (Command::Kill | Command::Suspend | Command::Resume, _) if status.is_final() => {
            bail!(Conflict, "Job {} has ended as {status}", runner.ledger().job.id)
        }
        (Command::Kill, _) => Status::Killed,
        (Command::Suspend, _) => Status::Suspended,
        (Command::Resume, Status::Suspended) if has_started => Status::Running,
        (Command::Resume, Status::Suspended) => Status::Prep,
        (Command::Resume, _) => status,
        _ => return runner.obey(command).await,
    };
    for child in runner.children() {
        tell(scheduler, &child, command.clone()).await?;
    }
    if target == Status::Killed {
        runner.obey(command).await?;
    }
    runner.ledger().enter(target);
    Ok(Vec::new())
}

/// Passes a command to a child, which may have ended meanwhile.
pub async fn tell(scheduler: &Scheduler, child: &str, command: Command) -> Result<()> {
    match scheduler.command(child, command).await {
        Err(error) if error.kind != ErrorKind::Conflict => Err(error),
        _ => Ok(()),
    }
}

async fn forget(scheduler: &Scheduler, id: &str) -> Result<()> {
    let transaction = scheduler.host.metastore().begin().await?;
    store::jobs().delete(&transaction, id).await?;
    store::sources().delete(&transaction, id).await?;
    store::steps(id).clear(&transaction).await?;
    store::runs(id).clear(&transaction).await?;
    store::promises(id).clear(&transaction).await?;
    store::progress(id).clear(&transaction).await?;
    store::log(id).clear(&transaction).await?;
    transaction.commit().await
}
