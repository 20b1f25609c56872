//! CREATE, ALTER and DROP QUEUE.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_metastore::{Snapshot, Transaction};
use skep_model::{PUBLIC, Principal, Result, bail, error};
use skep_syntax::ast::QueueOptions;

use super::{DEFAULT, MAX_QUEUES, plain_name};

/// The records that hold each queue's [`Definition`].
const QUEUES: &str = "queues";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub memory_percent: u8,
    /// `None` follows the number of cores.
    concurrency: Option<u32>,
    pub users: Vec<Principal>,
}

impl Default for Definition {
    fn default() -> Self {
        Self { memory_percent: 100, concurrency: None, users: vec![Principal::role(PUBLIC)] }
    }
}

impl Definition {
    /// By default there are enough that short statements rarely wait behind long ones.
    pub fn slots(&self, threads: usize) -> usize {
        self.concurrency.map_or((4 * threads).max(16), |count| count as usize)
    }

    fn with(self, options: &QueueOptions) -> Result<Self> {
        if options.memory_percent.is_some_and(|percent| !(1..=100).contains(&percent)) {
            bail!(Invalid, "A queue's MEMORY is from 1% to 100%");
        }
        if options.concurrency == Some(0) {
            bail!(Invalid, "A queue's CONCURRENCY is at least 1");
        }
        Ok(Self {
            memory_percent: options.memory_percent.unwrap_or(self.memory_percent),
            concurrency: options.concurrency.or(self.concurrency),
            users: options.users.clone().unwrap_or(self.users),
        })
    }
}

pub(crate) async fn definitions(snapshot: &Snapshot) -> Result<BTreeMap<String, Definition>> {
    Ok(snapshot.records(QUEUES).await?.into_iter().collect())
}

pub(crate) async fn create(
    transaction: &Transaction,
    name: &str,
    options: &QueueOptions,
    if_not_exists: bool,
) -> Result<()> {
    let (name, all) = (plain_name(name), definitions(transaction).await?);
    match name == DEFAULT || all.contains_key(&name) {
        true if if_not_exists => Ok(()),
        true => {
            Err(error!(AlreadyExists, "Queue {name} already exists").with_hint("use ALTER QUEUE"))
        }
        false if name.is_empty() => bail!(Invalid, "A queue needs a name"),
        false if all.len() >= MAX_QUEUES => {
            bail!(Limit, "There can be at most {MAX_QUEUES} queues")
        }
        false => transaction.put_record(QUEUES, &name, &Definition::default().with(options)?).await,
    }
}

pub(crate) async fn alter(
    transaction: &Transaction,
    name: &str,
    options: &QueueOptions,
) -> Result<()> {
    let name = plain_name(name);
    let old = definitions(transaction).await?.remove(&name);
    let old = old.or((name == DEFAULT).then(Definition::default));
    let old = old.ok_or_else(|| error!(NotFound, "Queue {name} does not exist"))?;
    transaction.put_record(QUEUES, &name, &old.with(options)?).await
}

pub(crate) async fn drop(transaction: &Transaction, name: &str, if_exists: bool) -> Result<()> {
    let name = plain_name(name);
    if name == DEFAULT {
        bail!(Invalid, "The default queue cannot be dropped");
    }
    if !transaction.delete_record(QUEUES, &name).await? && !if_exists {
        bail!(NotFound, "Queue {name} does not exist");
    }
    Ok(())
}

/// Takes a dropped user or role off every queue's list.
pub(crate) async fn forget_user(transaction: &Transaction, dropped: &Principal) -> Result<()> {
    for (name, mut definition) in definitions(transaction).await? {
        definition.users.retain(|user| user != dropped);
        transaction.put_record(QUEUES, &name, &definition).await?;
    }
    Ok(())
}
