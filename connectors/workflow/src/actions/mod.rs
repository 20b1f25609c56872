//! Running one action, or going on with it after a crash.

mod copy;
mod email;
mod files;
mod hive;
mod programs;
mod progress;
mod streaming;
mod transcript;
mod workspace;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub use email::Mailer;
use futures::FutureExt;
pub use progress::Progress;
use skep_model::{Error, Properties, Result, error, secrets};
use skep_oozie::action::Kind;
use skep_oozie::xml::Element;
use skep_oozie::{Application, properties, resolve_path};
pub use transcript::Transcript;

use crate::account::Account;
use crate::job::{Failure, Job, Plan};
use crate::scheduler::Scheduler;
use crate::store;

/// The error code of an action that may or may not have had its effect.
const UNKNOWN_FATE: &str = "JA017";
/// That of a script that has committed some statements and cannot go on. It is not retried.
pub const CANNOT_RESUME: &str = "NO_RESUME";

#[derive(Default)]
pub struct Outcome {
    pub failure: Option<Failure>,
    /// Captured output.
    pub data: Properties,
    pub counters: BTreeMap<String, i64>,
}

impl Outcome {
    pub fn failed(code: &str, error: &Error) -> Self {
        Self {
            failure: Some(Failure::new(code, secrets::redact(&error.to_string()))),
            ..Self::default()
        }
    }
}

pub struct Attempt {
    pub scheduler: Scheduler,
    pub job: Job,
    pub application: Arc<Application>,
    pub step: String,
    pub kind: Kind,
    pub plan: Plan,
    pub transcript: Transcript,
}

/// An attempt that has begun.
struct Context<'a> {
    attempt: &'a Attempt,
    body: &'a Element,
    account: Account,
    settings: Properties,
    /// What was committed before the server last stopped.
    resumed: Progress,
}

impl Attempt {
    pub async fn run(&self) -> Outcome {
        let code = match self.kind {
            Kind::Fs => "FS001",
            Kind::Email => "EM007",
            _ => "JA018",
        };
        let outcome = AssertUnwindSafe(self.try_run()).catch_unwind().await;
        let outcome = outcome
            .unwrap_or_else(|_| Err(error!(Internal, "Internal error: the server's log has more")));
        outcome.unwrap_or_else(|error| Outcome::failed(code, &error))
    }

    async fn try_run(&self) -> Result<Outcome> {
        let resumed = store::progress(&self.job.id)
            .get(&self.scheduler.snapshot().await?, &self.step)
            .await?;
        let resumed = resumed.unwrap_or_default();
        if resumed.is_outside {
            let error = error!(
                Io,
                "The server stopped while {} was running, so its outcome is unknown", self.step
            );
            return Ok(Outcome::failed(UNKNOWN_FATE, &error));
        }
        let (body, account) =
            (&self.plan.body, Account::open(&*self.scheduler.host, &self.job.user).await?);
        let settings = match self.kind {
            Kind::Fs | Kind::Email | Kind::Ssh => Properties::new(),
            _ => settings(&account, &self.application, [&self.plan.global, body]).await?,
        };
        let context = Context { attempt: self, body, account, settings, resumed };
        if context.resumed.done == 0 {
            for operation in body.within("prepare") {
                files::apply(&context, operation, false).await?;
            }
        }
        match self.kind {
            Kind::Fs => files::run(&context).boxed().await,
            Kind::Hive | Kind::Hive2 => hive::run(&context).boxed().await,
            Kind::Sqoop => copy::sqoop(&context).boxed().await,
            Kind::Distcp => copy::distcp(&context).boxed().await,
            Kind::Email => email::run(&context).boxed().await,
            Kind::Streaming => streaming::run(&context).boxed().await,
            _ => programs::run(&context).boxed().await,
        }
    }
}

impl Context<'_> {
    /// A path that, if relative, starts at the workflow's folder.
    fn path(&self, path: &str) -> String {
        resolve_path(&self.attempt.application.source.path, path)
    }

    /// The first of these settings that is given.
    fn setting(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.settings.get(*key)).map(String::as_str)
    }
}

/// The job's defaults, then each part's `<job-xml>` files and its `<configuration>`.
pub async fn settings<const N: usize>(
    account: &Account,
    application: &Application,
    parts: [&Element; N],
) -> Result<Properties> {
    let source = &application.source;
    let given = |(key, default): (&String, _)| {
        (key.clone(), String::clone(source.properties.get(key).unwrap_or(default)))
    };
    let mut settings: Properties = source.defaults.iter().map(given).collect();
    for part in parts {
        for file in part.children.iter().filter(|child| child.name == "job-xml") {
            let path = resolve_path(&source.path, &file.text);
            let text = account.text(&path).await.map_err(|e| file.place.fault(e))?;
            settings.extend(properties::from_elements(
                &application.foresee(&properties::configuration(&text, &path)?)?.children,
            ));
        }
        settings.extend(properties::from_elements(part.within("configuration")));
    }
    Ok(settings)
}
