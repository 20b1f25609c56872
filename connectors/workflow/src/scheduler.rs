//! Submitting jobs, and carrying messages to their runners.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use skep_extension::{Host, Service};
use skep_metastore::Snapshot;
use skep_model::{Properties, Reach, Result, error};
use skep_oozie::action::{HiveSession, Kind};
use skep_oozie::{Application, Definition, Frequency, JobKind, Place, USER_NAME};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::account::Account;
use crate::actions::Transcript;
use crate::clock::Millis;
use crate::job::{Job, Run, State, Status, Timetable};
use crate::runner::{self, Command, Message};
use crate::store::{self, Batch};
use crate::{Clock, Config, Launcher};

/// How long a job is kept after it has ended.
pub const KEPT_FOR: Millis = 30 * 86_400_000;
const REVIEW_PERIOD: Millis = 6 * 3_600_000;
/// How many actions' programs may run at once. Others wait.
const MAX_PROGRAMS: usize = 64;

type Letter = (String, Message);

/// What a server's jobs share.
pub struct Jobs {
    pub config: Config,
    pub clock: Clock,
    pub launcher: Option<Arc<dyn Launcher>>,
    pub programs: Semaphore,
    /// The output of running actions, by job and step.
    pub transcripts: Mutex<HashMap<String, HashMap<String, Transcript>>>,
    /// How many coordinators wait for data.
    pub waiting: AtomicUsize,
    /// As in Oozie, an id is a number and the time when the server started.
    started: String,
    sequence: AtomicU64,
    post: mpsc::UnboundedSender<Letter>,
    letters: tokio::sync::Mutex<mpsc::UnboundedReceiver<Letter>>,
}

impl Jobs {
    pub fn new(config: Config, clock: Clock, launcher: Option<Arc<dyn Launcher>>) -> Self {
        let (post, letters) = mpsc::unbounded_channel();
        Self {
            config,
            clock,
            launcher,
            programs: Semaphore::new(MAX_PROGRAMS),
            transcripts: Mutex::default(),
            waiting: 0.into(),
            started: chrono::Utc::now().format("%y%m%d%H%M%S%3f").to_string(),
            sequence: 0.into(),
            post,
            letters: letters.into(),
        }
    }
}

#[derive(Clone)]
pub struct Scheduler {
    pub jobs: Arc<Jobs>,
    pub host: Arc<dyn Host>,
}

impl Scheduler {
    pub fn now(&self) -> Millis {
        self.jobs.clock.now()
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.host.metastore().snapshot().await
    }

    /// A number that this server has not given out before.
    pub fn ticket(&self) -> u64 {
        self.jobs.sequence.fetch_add(1, Ordering::Relaxed)
    }

    pub fn post(&self, job: &str, message: Message) {
        _ = self.jobs.post.send((job.into(), message));
    }

    /// Returns once the command has been committed, with the runs that it was about.
    pub async fn command(&self, job: &str, command: Command) -> Result<Vec<Run>> {
        let (reply, answer) = oneshot::channel();
        self.post(job, Message::Command(command, reply));
        answer
            .await
            .map_err(|_| error!(Busy, "Job {job} did not answer: the server's log may say why"))?
    }

    /// Reads a job as `user`, and checks that they and this server can run all of it.
    pub async fn load(
        &self,
        user: &str,
        mut properties: Properties,
        named_at: &Place,
    ) -> Result<Application> {
        properties.insert(USER_NAME.into(), user.into());
        let account = Account::open(&*self.host, user).await?;
        let application = Application::load(&account, &properties, named_at).await?;
        let descendants = application.descendants(&account, self.now() / 1000).await?;
        let rights = self.snapshot().await?.rights(user).await?;
        for job in descendants.iter().chain([&application]) {
            let Definition::Workflow(workflow) = &job.definition else { continue };
            for (node, action) in workflow.actions() {
                let what = format!("action {}", node.name);
                self.jobs
                    .config
                    .supports(action.kind)
                    .map_err(|e| node.place.fault(e.context(&what)))?;
                if action.kind.runs_programs() {
                    rights.require(Reach::Programs, &what).map_err(|e| node.place.fault(e))?;
                }
                if matches!(action.kind, Kind::Hive | Kind::Hive2) {
                    HiveSession::read(&job.foresee(&action.body)?)?;
                }
            }
        }
        Ok(application)
    }

    /// A job that is not yet stored.
    pub fn new_job(&self, application: &Application, user: &str) -> Job {
        let kind = application.source.kind;
        let letter = kind.name()[..1].to_uppercase();
        let timetable = match &application.definition {
            Definition::Coordinator(coordinator) => {
                let schedule = &coordinator.schedule;
                let (frequency, unit) = match &schedule.frequency {
                    Frequency::Every { count, unit, .. } => (count.to_string(), unit.name()),
                    Frequency::Cron(cron) => (cron.text.clone(), "CRON".into()),
                };
                Some(Timetable {
                    frequency,
                    unit,
                    zone: schedule.zone.to_string(),
                    order: coordinator.order.name().into(),
                    start: schedule.start,
                    end: schedule.end,
                    pause: None,
                    concurrency: coordinator.concurrency,
                    throttle: coordinator.throttle,
                    timeout: coordinator.timeout,
                    last: None,
                    next: schedule.after(None),
                    open: <_>::default(),
                    ended: <_>::default(),
                })
            }
            _ => None,
        };
        Job {
            id: format!("{:07}-{}-oozie-skep-{letter}", self.ticket(), self.jobs.started),
            kind,
            name: application.name.clone(),
            path: application.source.properties[kind.path_key()].clone(),
            user: user.into(),
            parent: None,
            state: State::new(Status::Prep, self.now()),
            run: 0,
            depth: 0,
            logged: 0,
            timetable,
            members: Vec::new(),
        }
    }

    /// Coordinators and bundles go by their own times, whatever `start` says.
    pub async fn submit(
        &self,
        application: &Application,
        user: &str,
        start: bool,
    ) -> Result<String> {
        let (mut job, mut batch) = (self.new_job(application, user), Batch::default());
        if start && job.kind == JobKind::Workflow {
            job.state.enter(Status::Running, self.now());
        }
        batch.put(store::jobs(), &job.id, &job)?;
        batch.put(store::sources(), &job.id, &application.source)?;
        let (scheduler, id) = (self.clone(), job.id.clone());
        // A client that hangs up must not leave a job stored and never woken.
        let stored = tokio::spawn(async move {
            batch.commit(scheduler.host.metastore()).await?;
            scheduler.post(&id, Message::Wake);
            Ok(job.id)
        });
        stored.await.map_err(std::io::Error::other)?
    }

    /// Wakes the unfinished jobs, and forgets those that ended long ago.
    async fn review(&self) -> Result<()> {
        let all = store::jobs().all(&self.snapshot().await?).await?;
        let bundled =
            all.iter().filter(|job| !job.state.status.is_final()).flat_map(|job| &job.members);
        let bundled: std::collections::HashSet<_> = bundled.collect();
        for job in &all {
            match job.state.ended {
                None => self.post(&job.id, Message::Wake),
                Some(ended) if ended < self.now() - KEPT_FOR && !bundled.contains(&job.id) => {
                    self.command(&job.id, Command::Forget).await?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

/// Starts a job's runner when there is a message for it. The runners end when this does.
pub struct Dispatcher(pub Arc<Jobs>);

#[async_trait]
impl Service for Dispatcher {
    fn name(&self) -> &str {
        "jobs"
    }

    async fn run(&self, host: Arc<dyn Host>) -> Result<()> {
        let scheduler = Scheduler { jobs: self.0.clone(), host };
        let mut letters = self.0.letters.lock().await;
        let mut mailboxes = HashMap::<String, mpsc::UnboundedSender<Message>>::new();
        let (mut runners, reviewer) = (JoinSet::new(), scheduler.clone());
        runners.spawn(async move {
            loop {
                let next = reviewer.now() + REVIEW_PERIOD;
                if let Err(error) = reviewer.review().await {
                    tracing::error!(%error, "jobs could not be reviewed");
                }
                reviewer.jobs.clock.reach(Some(next)).await;
            }
        });
        loop {
            tokio::select! {
                Some((id, message)) = letters.recv() => {
                    let undelivered = match mailboxes.get(&id) {
                        Some(mailbox) => mailbox.send(message).err().map(|refused| refused.0),
                        None => Some(message),
                    };
                    if let Some(message) = undelivered {
                        let (mailbox, messages) = mpsc::unbounded_channel();
                        _ = mailbox.send(message);
                        mailboxes.insert(id.clone(), mailbox);
                        runners.spawn(runner::run(scheduler.clone(), id, messages));
                    }
                }
                Some(ended) = runners.join_next() => match ended {
                    Ok(id) if mailboxes.get(&id).is_some_and(|mailbox| mailbox.is_closed()) => {
                        mailboxes.remove(&id);
                    }
                    Ok(_) => {}
                    Err(error) => tracing::error!(%error, "a job's runner has stopped"),
                },
            }
        }
    }
}
