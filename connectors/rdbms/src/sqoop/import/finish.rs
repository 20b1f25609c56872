//! What is checked, and what is recorded, in the transaction that commits an import's files.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use skep_extension::{Connection, Rider};
use skep_fs::{FileSystem, Location, ReadLease, Transaction};
use skep_model::{Error, Result, bail, error};

use crate::sqoop::files::Listing;
use crate::sqoop::job::Saved;
use crate::sqoop::merge::{LAYOUTS, Layout};
use crate::sqoop::report::Meter;
use crate::sqoop::runs::Entry;

/// The file that coordinators wait for.
const SUCCESS: &str = "_SUCCESS";

#[derive(Clone, Default)]
pub(in crate::sqoop) struct Finish {
    /// A directory that must still not exist.
    pub(super) absent: Option<Location>,
    /// One that must be as it was when its rows were read.
    pub(super) unchanged: Option<(Location, ReadLease)>,
    /// One to mark as complete.
    pub(super) complete: Option<(Location, FileSystem)>,
    pub(super) layout: Option<(String, Layout)>,
    pub(super) advance: Option<(Saved, String)>,
    pub(super) run: Option<(Arc<Entry>, Arc<Meter>)>,
    /// What `--validate` counted.
    pub(super) expected_rows: Option<u64>,
    pub(super) also: Option<Arc<dyn Rider>>,
}

pub(super) fn already_exists(directory: &Location) -> Error {
    error!(AlreadyExists, "Output directory {directory} already exists")
}

impl Finish {
    pub fn of_new_directory(target: &Listing, connection: &dyn Connection) -> Result<Self> {
        if target.exists {
            return Err(already_exists(&target.location));
        }
        let complete = Some((target.location.clone(), connection.file_system().clone()));
        Ok(Self { absent: Some(target.location.clone()), complete, ..Self::default() })
    }

    pub(super) async fn commit_alone(&self, connection: &dyn Connection) -> Result<()> {
        let mut transaction = connection.file_system().begin(&connection.context().user).await?;
        self.apply(&mut transaction).await?;
        transaction.commit().await
    }
}

#[async_trait]
impl Rider for Finish {
    async fn before_outside_effect(&self) -> Result<()> {
        match &self.also {
            Some(rider) => rider.before_outside_effect().await,
            None => Ok(()),
        }
    }

    async fn check(&self, transaction: &Transaction) -> Result<()> {
        if let Some(directory) = &self.absent
            && transaction.view().status(directory).await?.is_some()
        {
            return Err(already_exists(directory));
        }
        match &self.unchanged {
            Some((directory, since)) => transaction.check_unchanged(directory, since).await,
            None => Ok(()),
        }
    }

    async fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        if let Some(rider) = &self.also {
            rider.apply(transaction).await?;
        }
        if let Some((directory, fs)) = &self.complete {
            let mark = fs.stage(directory, SUCCESS, stream::empty().boxed()).await?;
            transaction.delete(&directory.join(SUCCESS)).await?;
            transaction.add_file_at(&directory.join(SUCCESS), mark).await?;
        }
        if let Some((key, layout)) = &self.layout {
            transaction.put_record(LAYOUTS, key, layout).await?;
        }
        if let Some((job, last_value)) = &self.advance {
            job.advance(transaction, last_value).await?;
        }
        let Some((entry, meter)) = &self.run else { return Ok(()) };
        if let Some(expected) = self.expected_rows.filter(|expected| *expected != meter.rows()) {
            bail!(
                Data,
                "Validation failed: the source has {expected} rows, and {} were read",
                meter.rows()
            );
        }
        entry.end_in(transaction, &Ok(meter.rows())).await
    }
}
