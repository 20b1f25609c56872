//! Cancelling a statement, and watching its state, log and progress.

use std::future::Future;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::{Mutex, MutexGuard};
use skep_model::{Result, error};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::activity::{self, QueryRecord, QueryState};
use crate::queues::{Queue, Slot};

/// A statement whose client takes longer than this over a batch lends its slot to another.
const PATIENCE: Duration = Duration::from_secs(1);
/// Later lines are dropped.
const MAX_LOG_LINES: usize = 10_000;

/// A handle on one statement. Clones are the same handle.
#[derive(Clone, Default)]
pub struct Monitor(Arc<State>);

#[derive(Default)]
struct State {
    cancel: CancellationToken,
    killed_by: OnceLock<String>,
    record: Mutex<QueryRecord>,
    slot: Mutex<Option<Slot>>,
    timed_out: AtomicBool,
    committing: AtomicBool,
    finished: AtomicBool,
    log: Mutex<Vec<String>>,
    scans: Mutex<Vec<Scan>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// Rows that have come out of table scans.
    pub rows_read: u64,
    /// An estimate of the share of the input that has been read, from 0 to 1.
    pub fraction: f64,
}

struct Scan {
    plan: Arc<dyn ExecutionPlan>,
    files: usize,
    bytes: u64,
    expected_rows: Option<usize>,
}

impl Monitor {
    pub(crate) fn of(record: QueryRecord) -> Self {
        Self(Arc::new(State { record: record.into(), ..State::default() }))
    }

    /// As KILL QUERY takes it.
    pub fn id(&self) -> String {
        self.record().query_id.clone()
    }

    /// The statement as it is now.
    pub fn report(&self) -> QueryRecord {
        let (record, progress) = (self.record().clone(), self.progress().fraction);
        match record.state {
            QueryState::Queued | QueryState::Running => {
                let elapsed_ms = activity::now() - record.start_time;
                let is_queued = record.state == QueryState::Queued;
                let queued_ms = if is_queued { elapsed_ms } else { record.queued_ms };
                QueryRecord { elapsed_ms, queued_ms, progress, ..record }
            }
            _ => record,
        }
    }

    pub(crate) fn record(&self) -> MutexGuard<'_, QueryRecord> {
        self.0.record.lock()
    }

    /// Waits for a slot, and holds it until the statement ends.
    pub(crate) async fn wait_in(&self, queue: &Queue, user: &str) {
        {
            let mut record = self.record();
            (record.queue, record.state) = (Some(queue.name.clone()), QueryState::Queued);
        }
        let slot = queue.line.take(user).await;
        *self.0.slot.lock() = Some(slot);
        let mut record = self.record();
        (record.queued_ms, record.state) =
            (activity::now() - record.start_time, QueryState::Running);
    }

    /// Waits for the client, and keeps no other statement waiting for long meanwhile.
    pub(crate) async fn wait_for_client<T>(&self, client: impl Future<Output = T>) -> T {
        let mut client = pin!(client);
        if let Ok(result) = tokio::time::timeout(PATIENCE, &mut client).await {
            return result;
        }
        let Some(slot) = self.0.slot.lock().take() else { return client.await };
        let (slot, result) = slot.lend_during(client).await;
        *self.0.slot.lock() = Some(slot);
        result
    }

    /// Cancels it on behalf of a user who is not its client.
    pub(crate) fn kill(&self, user: &str) {
        _ = self.0.killed_by.set(user.into());
        self.cancel();
    }

    /// Stops the statement, unless it has begun to commit.
    pub fn cancel(&self) {
        self.0.cancel.cancel();
    }

    /// Whether it has run past `hive.query.timeout.seconds`.
    pub fn has_timed_out(&self) -> bool {
        self.0.timed_out.load(Ordering::Relaxed)
    }

    /// The log from line `from` on, counting from 0.
    pub fn logs(&self, from: usize) -> Vec<String> {
        self.0.log.lock().get(from..).unwrap_or_default().to_vec()
    }

    pub fn progress(&self) -> Progress {
        let (mut rows_read, mut bytes_read, mut bytes) = (0, 0.0, 0.0);
        for scan in self.0.scans.lock().iter() {
            let metrics = scan.plan.metrics().unwrap_or_default();
            let rows = metrics.output_rows().unwrap_or(0);
            let files = metrics.sum_by_name("files_processed").map_or(0, |files| files.as_usize());
            let by_rows = scan.expected_rows.map_or(0.0, |all| rows as f64 / all.max(1) as f64);
            let share = by_rows.max(files as f64 / scan.files.max(1) as f64).min(1.0);
            rows_read += rows as u64;
            bytes_read += share * scan.bytes as f64;
            bytes += scan.bytes as f64;
        }
        let finished = self.0.finished.load(Ordering::Relaxed);
        Progress { rows_read, fraction: if finished { 1.0 } else { bytes_read / bytes.max(1.0) } }
    }

    pub(crate) fn log(&self, line: impl Into<String>) {
        let mut log = self.0.log.lock();
        if log.len() < MAX_LOG_LINES {
            log.push(line.into());
        }
    }

    /// Counts a plan's file scans towards the statement's progress.
    #[recursive::recursive]
    pub(crate) fn watch(&self, plan: &Arc<dyn ExecutionPlan>) {
        let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
        if let Some(scan) = source.and_then(|source| source.downcast_ref::<FileScanConfig>()) {
            let files = || scan.file_groups.iter().flat_map(|group| group.iter());
            self.0.scans.lock().push(Scan {
                plan: plan.clone(),
                files: files().count(),
                bytes: files().map(|file| file.effective_size()).sum(),
                expected_rows: scan.statistics().num_rows.get_value().copied(),
            });
        }
        plan.children().into_iter().for_each(|child| self.watch(child));
    }

    /// From here on a cancel has no effect, so that a client is never told that a statement was
    /// cancelled when it was committed.
    pub(crate) fn begin_commit(&self) {
        self.0.committing.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn unless_stopped<T>(
        &self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut work = pin!(work);
        let limit = timeout.unwrap_or_default();
        let stopped = tokio::select! {
            biased;
            () = self.0.cancel.cancelled() => match self.0.killed_by.get() {
                Some(user) => error!(Cancelled, "Query was cancelled: {user} killed it"),
                None => error!(Cancelled, "Query was cancelled"),
            },
            () = tokio::time::sleep(limit), if timeout.is_some() => {
                self.0.timed_out.store(true, Ordering::Relaxed);
                error!(Cancelled, "Query timed out after {limit:?} (hive.query.timeout.seconds)")
            }
            result = &mut work => return result,
        };
        if self.0.committing.load(Ordering::Relaxed) { work.await } else { Err(stopped) }
    }

    pub(crate) fn cancel_on_drop(&self) -> DropGuard {
        self.0.cancel.clone().drop_guard()
    }

    pub(crate) fn finish(&self, state: QueryState, error: Option<String>) -> QueryRecord {
        self.0.finished.store(true, Ordering::Relaxed);
        // A client may keep the handle for long, and a scan holds its files.
        self.0.scans.lock().clear();
        self.0.slot.lock().take();
        let mut record = self.record();
        record.elapsed_ms = activity::now() - record.start_time;
        if record.state == QueryState::Queued {
            record.queued_ms = record.elapsed_ms;
        }
        (record.state, record.error, record.progress) = (state, error, 1.0);
        record.clone()
    }
}
