//! An operation: a statement or a metadata call, from its start until the client closes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use chrono::Utc;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use skep_engine::{Monitor, ResultSet, Session};
use skep_expr::Options;
use skep_model::{Column, Error, ErrorKind, Result, bail, error};
use tokio::sync::{Mutex, watch};

use super::rowset::RowSet;
use super::thrift::Struct;
use crate::hive_style::labelled;

/// One fetch stops taking rows at this size, however many were asked for.
const MAX_FETCH_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub enum State {
    Running,
    Finished(Arc<Outcome>),
    Failed(Error),
    TimedOut,
}

pub struct Outcome {
    /// Empty if there is no result set.
    pub columns: Vec<Column>,
    pub rows_written: Option<u64>,
    options: Options,
    cursor: Mutex<Cursor>,
}

struct Cursor {
    batches: BoxStream<'static, Result<RecordBatch>>,
    /// What the last fetch left of a batch.
    rest: Option<RecordBatch>,
    position: usize,
}

/// Dropping it cancels its statement.
pub struct Operation {
    monitor: Monitor,
    state: watch::Sender<State>,
    log_position: AtomicUsize,
    /// Milliseconds since the Unix epoch.
    pub started: i64,
}

impl Outcome {
    fn new(
        columns: Vec<Column>,
        batches: BoxStream<'static, Result<RecordBatch>>,
        options: Options,
    ) -> Self {
        let cursor = Cursor { batches: batches.fuse().boxed(), rest: None, position: 0 };
        Self { columns, rows_written: None, options, cursor: cursor.into() }
    }
}

impl Operation {
    fn new(monitor: Monitor, state: State) -> Self {
        Self {
            monitor,
            state: watch::Sender::new(state),
            log_position: AtomicUsize::new(0),
            started: Utc::now().timestamp_millis(),
        }
    }

    pub fn start(session: &Session, sql: &str, timeout: Option<Duration>) -> Result<Self> {
        let context = session.query_context();
        let options = Options::of(&context)?;
        let mut execution = session.execute(sql, Vec::new());
        let operation = Self::new(execution.monitor(), State::Running);
        let state = operation.state.clone();
        tokio::spawn(async move {
            let in_time = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), &mut execution);
            let (late, output) = match in_time.await {
                Ok(output) => (false, output),
                Err(_) => {
                    execution.monitor().cancel();
                    (true, execution.await)
                }
            };
            state.send_replace(match output {
                Ok(output) => {
                    let columns = labelled(output.columns, &output.qualifiers, &context);
                    let batches = stream::iter(output.rows).flatten().boxed();
                    let outcome = Outcome::new(columns, batches, options);
                    State::Finished(Outcome { rows_written: output.rows_written, ..outcome }.into())
                }
                Err(error) if late && error.kind == ErrorKind::Cancelled => State::TimedOut,
                Err(error) => State::Failed(error),
            });
        });
        Ok(operation)
    }

    pub fn finished(ResultSet { columns, batches }: ResultSet) -> Self {
        let outcome =
            Outcome::new(columns, stream::iter(batches).map(Ok).boxed(), Options::default());
        Self::new(Monitor::default(), State::Finished(outcome.into()))
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits until the statement has stopped running, or has its first rows ready.
    pub async fn outcome(&self) -> Result<Arc<Outcome>> {
        _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Running)).await;
        match self.state() {
            State::Finished(outcome) => Ok(outcome),
            State::Failed(error) => Err(error),
            State::Running | State::TimedOut => bail!(Cancelled, "Query timed out"),
        }
    }

    /// Returns once the statement has stopped. One that has committed stays finished.
    pub async fn cancel(&self) {
        self.monitor.cancel();
        if self.outcome().await.is_ok_and(|outcome| !outcome.columns.is_empty()) {
            self.state.send_replace(State::Failed(error!(Cancelled, "Query was cancelled")));
        }
    }

    /// The next rows, and whether there may be more.
    pub async fn fetch(&self, from_start: bool, max_rows: usize) -> Result<(Struct, bool)> {
        let outcome = self.outcome().await?;
        let mut cursor = outcome.cursor.lock().await;
        if from_start && cursor.position > 0 {
            bail!(Unsupported, "FETCH_FIRST after the first fetch: results are streamed, not kept");
        }
        let mut rows = RowSet::new(&outcome.columns);
        let more =
            cursor.fill(&mut rows, max_rows, &outcome.options).await.inspect_err(|error| {
                // Or the next fetch would take the broken result for a complete one.
                self.state.send_replace(State::Failed(error.clone()));
            })?;
        let first_row = cursor.position;
        cursor.position += rows.rows();
        Ok((rows.finish(first_row), more))
    }

    pub fn fetch_log(&self, from_start: bool, max_lines: usize) -> Vec<String> {
        let from = if from_start { 0 } else { self.log_position.load(Ordering::Relaxed) };
        let mut lines = self.monitor.logs(from);
        lines.truncate(max_lines);
        self.log_position.store(from + lines.len(), Ordering::Relaxed);
        lines
    }

    /// Stops the statement without waiting for it.
    pub fn close(&self) {
        self.monitor.cancel();
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        self.close();
    }
}

impl Cursor {
    async fn fill(
        &mut self,
        rows: &mut RowSet<'_>,
        max_rows: usize,
        options: &Options,
    ) -> Result<bool> {
        while rows.rows() < max_rows && rows.bytes() < MAX_FETCH_BYTES {
            let batch = match self.rest.take() {
                Some(rest) => Some(rest),
                None => self.batches.try_next().await?,
            };
            let Some(batch) = batch else { return Ok(false) };
            let taken = batch.num_rows().min(max_rows - rows.rows());
            rows.push(&batch.slice(0, taken), options)?;
            let left = batch.num_rows() - taken;
            self.rest = (left > 0).then(|| batch.slice(taken, left));
        }
        Ok(true)
    }
}
