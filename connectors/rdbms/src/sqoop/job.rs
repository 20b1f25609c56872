//! Saved jobs. Each user has their own, as each has their own metastore in Sqoop.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skep_extension::{Connection, SystemTable};
use skep_metastore::Transaction;
use skep_model::{Column, Properties, Result, bail, error, secrets};

use super::{Command, Flags, Run, Tool};
use crate::listing;
use crate::vault::Vault;

const NAMESPACE: &str = "sqoop.jobs";
const ACTIONS: [&str; 5] = ["create", "delete", "exec", "list", "show"];
const PASSWORDS: [&str; 3] = ["password", "password-file", "password-alias"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Saved {
    pub name: String,
    owner: String,
    tool: Tool,
    /// Its flags, encrypted, since several of them may hold a password.
    sealed: String,
    /// Its flags, as they may be shown.
    shown: Properties,
    last_value: Option<String>,
}

/// The key of a record that belongs to one user.
pub(super) fn key_of(user: &str, name: &str) -> String {
    format!("{user:?}/{name}")
}

impl Saved {
    /// Moves the job on, unless another run or a new definition has since it was read.
    pub async fn advance(&self, transaction: &Transaction, last_value: &str) -> Result<()> {
        let key = key_of(&self.owner, &self.name);
        if transaction.record::<Self>(NAMESPACE, &key).await?.as_ref() != Some(self) {
            return Err(error!(
                Conflict,
                "Job {} was run or changed by another command meanwhile", self.name
            )
            .with_hint("nothing was written: run it again"));
        }
        transaction
            .put_record(
                NAMESPACE,
                &key,
                &Self { last_value: Some(last_value.into()), ..self.clone() },
            )
            .await
    }
}

pub(super) fn check(flags: &Flags) -> Result<()> {
    match flags.one_of(&ACTIONS)? {
        None => bail!(Invalid, "sqoop job needs one of --{}", ACTIONS.join(", --")),
        Some("create")
            if matches!(
                Command::parse(&flags.extra)?.tool,
                Tool::Job | Tool::Help | Tool::Version
            ) =>
        {
            bail!(Invalid, "A job cannot be that tool")
        }
        _ => Ok(()),
    }
}

pub(super) async fn run(run: &Run) -> Result<u64> {
    let (user, metastore) = (run.connection.context().user, run.connection.metastore());
    let action = run.flags.one_of(&ACTIONS)?.unwrap_or_default();
    let name = run.flags.required(action)?;
    let key = key_of(&user, name);
    let missing = || error!(NotFound, "There is no job {name}").with_hint("see 'sqoop job --list'");
    let saved = async || {
        metastore.snapshot().await?.record::<Saved>(NAMESPACE, &key).await?.ok_or_else(missing)
    };
    match action {
        "exec" => return execute(run, &saved().await?).await,
        "create" => create(run, name, user).await?,
        "delete" => {
            let transaction = metastore.begin().await?;
            transaction.delete_record(NAMESPACE, &key).await?.then_some(()).ok_or_else(missing)?;
            transaction.commit().await?;
        }
        "show" => {
            let Saved { tool, mut shown, last_value, .. } = saved().await?;
            shown.extend(last_value.map(|value| ("incremental.last.value".into(), value)));
            run.output(format!("Job: {name}\nTool: {}\nOptions:\n{}", tool.name(), "-".repeat(28)));
            shown.iter().for_each(|(key, value)| run.output(format!("{key} = {value}")));
        }
        _ => {
            run.output("Available jobs:");
            let jobs = metastore.snapshot().await?.records::<Saved>(NAMESPACE).await?;
            jobs.iter()
                .filter(|(_, job)| job.owner == user)
                .for_each(|(_, job)| run.output(format!("  {}", job.name)));
        }
    }
    Ok(0)
}

async fn create(run: &Run, name: &str, owner: String) -> Result<()> {
    let Command { tool, mut flags, .. } = Command::parse(&run.flags.extra)?;
    flags.properties.extend(run.flags.properties.clone());
    let (key, last_value) = (key_of(&owner, name), flags.values.remove("last-value"));
    let shown = flags.values.iter().chain(&flags.properties).map(|(key, value)| {
        (
            key.clone(),
            if value.is_empty() { "true".into() } else { secrets::redact_value(key, value).into() },
        )
    });
    let sealed = Vault::of(&*run.connection)?.seal(&flags, &(NAMESPACE, &key))?;
    let saved =
        Saved { name: name.into(), owner, tool, sealed, shown: shown.collect(), last_value };
    let transaction = run.connection.metastore().begin().await?;
    if transaction.record::<Saved>(NAMESPACE, &key).await?.is_some() {
        bail!(AlreadyExists, "Job {name} already exists");
    }
    transaction.put_record(NAMESPACE, &key, &saved).await?;
    transaction.commit().await
}

async fn execute(run: &Run, saved: &Saved) -> Result<u64> {
    let key = key_of(&saved.owner, &saved.name);
    let mut flags: Flags = Vault::of(&*run.connection)?.open(&saved.sealed, &(NAMESPACE, &key))?;
    flags.values.extend(saved.last_value.clone().map(|value| ("last-value".into(), value)));
    let given = Flags::read(saved.tool, &run.flags.extra)?;
    if given.one_of(&PASSWORDS)?.is_some() {
        flags.values.retain(|name, _| name != "P" && !PASSWORDS.contains(&name.as_str()));
    }
    flags.values.extend(given.values);
    flags.properties.extend(run.flags.properties.clone().into_iter().chain(given.properties));
    flags.extra.extend(given.extra);
    super::check(saved.tool, &flags)?;
    let (connection, report) = (run.connection.clone(), run.report.clone());
    Run { tool: saved.tool, flags, connection, report, rider: None }.start(Some(saved)).await
}

pub(crate) struct Jobs;

#[async_trait]
impl SystemTable for Jobs {
    fn name(&self) -> &str {
        "sqoop_jobs"
    }

    fn columns(&self) -> Vec<Column> {
        listing::texts(&["name", "owner", "tool", "last_value", "flags"])
    }

    async fn rows(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let rights = connection.rights().await?;
        let mut jobs = connection.metastore().snapshot().await?.records::<Saved>(NAMESPACE).await?;
        jobs.retain(|(_, job)| rights.is_admin() || job.owner == rights.user());
        let row = |(_, Saved { name, owner, tool, shown, last_value, .. })| {
            vec![
                Some(name),
                Some(owner),
                Some(tool.name().into()),
                last_value,
                serde_json::to_string(&shown).ok(),
            ]
        };
        listing::batches(&self.columns(), jobs.into_iter().map(row).collect())
    }
}
