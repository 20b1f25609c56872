//! The record of imports and exports, which is `sys.sqoop_runs`.
//!
//! A run holds a lock on a file for as long as it lives. So one that was killed, and could not
//! record its end, is told from one that is still going, by any process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use skep_expr::Zone;
use skep_extension::{Connection, SystemTable};
use skep_metastore::{Metastore, Transaction};
use skep_model::{Column, HiveType, Result, secrets};

use super::Run;
use super::job::Saved;
use crate::decode::time;
use crate::listing;

const NAMESPACE: &str = "sqoop.runs";
const COUNTERS: &str = "sqoop.counters";
/// A newer run takes the place of the one so many before it.
const KEPT: u64 = 1000;

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    id: u64,
    user: String,
    tool: String,
    job: Option<String>,
    database: String,
    source: String,
    target: String,
    /// Milliseconds since the Unix epoch.
    started: i64,
    ended: Option<i64>,
    rows: Option<u64>,
    error: Option<String>,
}

/// A run that has started.
pub(super) struct Entry {
    record: Record,
    has_ended: AtomicBool,
    _lock: File,
}

fn lock_path(metastore: &Metastore, id: u64) -> PathBuf {
    metastore.folder().join("sqoop-runs").join((id % KEPT).to_string())
}

impl Entry {
    pub async fn start(
        run: &Run,
        job: Option<&Saved>,
        source: &str,
        target: &str,
    ) -> Result<Arc<Self>> {
        let metastore = run.connection.metastore();
        let transaction = metastore.begin().await?;
        let id = transaction.record(COUNTERS, "runs").await?.unwrap_or(0_u64) + 1;
        let path = lock_path(metastore, id);
        fs::create_dir_all(path.with_file_name(""))?;
        let lock = File::create(path)?;
        lock.lock_shared()?;
        let record = Record {
            id,
            user: run.connection.context().user,
            tool: run.tool.name().into(),
            job: job.map(|job| job.name.clone()),
            database: secrets::redact(run.flags.required("connect")?).into(),
            source: secrets::redact(source).into(),
            target: secrets::redact(target).into(),
            started: Utc::now().timestamp_millis(),
            ended: None,
            rows: None,
            error: None,
        };
        transaction.put_record(COUNTERS, "runs", &id).await?;
        transaction.put_record(NAMESPACE, &(id % KEPT).to_string(), &record).await?;
        transaction.commit().await?;
        Ok(Arc::new(Self { record, has_ended: false.into(), _lock: lock }))
    }

    /// Records how the run ended, as part of a transaction.
    pub async fn end_in(&self, transaction: &Transaction, outcome: &Result<u64>) -> Result<()> {
        let (rows, error) =
            (outcome.clone().ok(), outcome.as_ref().err().map(|error| error.message.clone()));
        let record = Record {
            ended: Some(Utc::now().timestamp_millis()),
            rows,
            error,
            ..self.record.clone()
        };
        self.has_ended.store(true, Ordering::Relaxed);
        transaction.put_record(NAMESPACE, &(record.id % KEPT).to_string(), &record).await
    }

    /// Records it unless its own commit has, and passes it on.
    pub async fn end(&self, run: &Run, outcome: Result<u64>) -> Result<u64> {
        let recording = async {
            let transaction = run.connection.metastore().begin().await?;
            self.end_in(&transaction, &outcome).await?;
            transaction.commit().await
        };
        if (outcome.is_err() || !self.has_ended.load(Ordering::Relaxed))
            && let Err(error) = recording.await
        {
            run.note(format!("The run could not be recorded: {error}"));
        }
        outcome.clone()
    }
}

pub(crate) struct Runs;

#[async_trait]
impl SystemTable for Runs {
    fn name(&self) -> &str {
        "sqoop_runs"
    }

    fn columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::new("run_id", HiveType::BigInt)];
        columns.extend(listing::texts(&[
            "user_name",
            "tool",
            "job",
            "url",
            "source",
            "target",
            "state",
            "error",
        ]));
        columns.push(Column::new("row_count", HiveType::BigInt));
        columns.extend(["started", "ended"].map(|name| Column::new(name, HiveType::Timestamp)));
        columns
    }

    async fn rows(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let (rights, zone) = (connection.rights().await?, Zone::of(&connection.context())?);
        let metastore = connection.metastore();
        let mut records = metastore.snapshot().await?.records::<Record>(NAMESPACE).await?;
        records.retain(|(_, record)| rights.is_admin() || record.user == rights.user());
        records.sort_by_key(|(_, record)| record.id);
        let shown = |millis: i64| time::text(zone.to_local(i128::from(millis) * 1_000_000));
        let row = |(
            _,
            Record { id, user, tool, job, database, source, target, started, ended, rows, error },
        )| {
            let state = match (ended, &error) {
                (Some(_), None) => "SUCCEEDED",
                (Some(_), Some(_)) => "FAILED",
                _ if File::open(lock_path(metastore, id))
                    .is_ok_and(|file| file.try_lock().is_err()) =>
                {
                    "RUNNING"
                }
                _ => "KILLED",
            };
            let (id, state, rows) =
                (Some(id.to_string()), Some(state.into()), rows.map(|rows| rows.to_string()));
            vec![
                id,
                Some(user),
                Some(tool),
                job,
                Some(database),
                Some(source),
                Some(target),
                state,
                error,
                rows,
                Some(shown(started)),
                ended.map(shown),
            ]
        };
        listing::batches(&self.columns(), records.into_iter().map(row).collect())
    }
}
