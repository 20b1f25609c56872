//! Where the extension's records are in the metastore.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use skep_metastore::{Metastore, Rights, Snapshot, Transaction};
use skep_model::{Result, error};
use skep_oozie::Source;

use crate::job::{Job, Promise, Run, Step};

/// A namespace whose records have one type.
pub struct Shelf<T>(String, PhantomData<fn() -> T>);

pub fn shelf<T>(name: &str, owner: &str) -> Shelf<T> {
    Shelf(format!("workflow.{name}/{owner}"), PhantomData)
}

pub fn jobs() -> Shelf<Job> {
    shelf("job", "")
}

pub fn sources() -> Shelf<Source> {
    shelf("source", "")
}

pub fn steps(job: &str) -> Shelf<Step> {
    shelf("step", job)
}

/// By the run's number.
pub fn runs(job: &str) -> Shelf<Run> {
    shelf("run", job)
}

pub fn promises(job: &str) -> Shelf<Promise> {
    shelf("sla", job)
}

pub fn log(job: &str) -> Shelf<String> {
    shelf("log", job)
}

/// By the step's name.
pub fn progress(job: &str) -> Shelf<crate::actions::Progress> {
    shelf("progress", job)
}

impl<T: Serialize + DeserializeOwned> Shelf<T> {
    pub async fn get(&self, snapshot: &Snapshot, key: &str) -> Result<Option<T>> {
        snapshot.record(&self.0, key).await
    }

    /// In the order of their keys.
    pub async fn all(&self, snapshot: &Snapshot) -> Result<Vec<T>> {
        Ok(snapshot.records(&self.0).await?.into_iter().map(|(_, value)| value).collect())
    }

    pub async fn put(&self, transaction: &Transaction, key: &str, value: &T) -> Result<()> {
        transaction.put_record(&self.0, key, value).await
    }

    pub async fn delete(&self, transaction: &Transaction, key: &str) -> Result<bool> {
        transaction.delete_record(&self.0, key).await
    }

    pub async fn clear(&self, transaction: &Transaction) -> Result<()> {
        for (key, _) in transaction.records::<serde::de::IgnoredAny>(&self.0).await? {
            self.delete(transaction, &key).await?;
        }
        Ok(())
    }
}

pub async fn job(snapshot: &Snapshot, id: &str) -> Result<Job> {
    jobs().get(snapshot, id).await?.ok_or_else(|| error!(NotFound, "Job {id} does not exist"))
}

pub async fn source(snapshot: &Snapshot, id: &str) -> Result<Source> {
    sources().get(snapshot, id).await?.ok_or_else(|| error!(NotFound, "Job {id} does not exist"))
}

/// The jobs of one user, or of all for an administrator, newest first.
pub async fn visible_jobs(snapshot: &Snapshot, rights: &Rights) -> Result<Vec<Job>> {
    let mut all = jobs().all(snapshot).await?;
    all.retain(|job| rights.is_admin() || job.user == rights.user());
    all.sort_by(|a, b| (b.state.created, &b.id).cmp(&(a.state.created, &a.id)));
    Ok(all)
}

pub async fn visible_promises(snapshot: &Snapshot, rights: &Rights) -> Result<Vec<Promise>> {
    let mut all = Vec::new();
    for job in visible_jobs(snapshot, rights).await? {
        all.extend(promises(&job.id).all(snapshot).await?);
    }
    all.sort_by_key(|promise| promise.sla.nominal);
    Ok(all)
}

/// A workflow's steps, in the order in which they were reached.
pub async fn ordered_steps(snapshot: &Snapshot, job: &str) -> Result<Vec<Step>> {
    let mut all = steps(job).all(snapshot).await?;
    all.sort_by_key(|step| step.order);
    Ok(all)
}

pub async fn ordered_runs(snapshot: &Snapshot, job: &str) -> Result<Vec<Run>> {
    let mut all = runs(job).all(snapshot).await?;
    all.sort_by_key(|run| run.tick.number);
    Ok(all)
}

/// Changes that wait for one commit. Of several to one record, the last counts.
#[derive(Default)]
pub struct Batch(std::collections::BTreeMap<(String, String), Option<Box<RawValue>>>);

impl Batch {
    pub fn put<T: Serialize>(&mut self, shelf: Shelf<T>, key: &str, value: &T) -> Result<()> {
        let value = to_raw_value(value).map_err(|e| error!(Internal, "{e}"))?;
        self.0.insert((shelf.0, key.into()), Some(value));
        Ok(())
    }

    pub fn delete<T>(&mut self, shelf: Shelf<T>, key: &str) {
        self.0.insert((shelf.0, key.into()), None);
    }

    pub async fn commit(&mut self, metastore: &Metastore) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let transaction = metastore.begin().await?;
        for ((namespace, key), value) in std::mem::take(&mut self.0) {
            match value {
                Some(value) => transaction.put_record(&namespace, &key, &value).await?,
                None => _ = transaction.delete_record(&namespace, &key).await?,
            }
        }
        transaction.commit().await
    }
}
