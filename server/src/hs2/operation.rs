//! An operation: a statement or a metadata call, from its start until the client closes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_engine::{Monitor, ResultSet, Session};
use skep_expr::Options;
use skep_model::{Column, Error, ErrorKind, Result, bail, error};
use tokio::sync::watch;

use super::Version;
use super::cursor::Cursor;
use super::rowset::RowSet;
use super::thrift::Struct;
use crate::hive_style::labelled;

#[derive(Clone)]
pub enum State {
    Running,
    Finished(Arc<Outcome>),
    Failed(Error),
    TimedOut(Error),
}

pub struct Outcome {
    /// Empty if there is no result set.
    pub columns: Vec<Column>,
    pub rows_written: Option<u64>,
    /// Milliseconds since the Unix epoch.
    pub completed: i64,
    cursor: tokio::sync::Mutex<Cursor>,
}

/// Dropping it cancels its statement.
pub struct Operation {
    pub monitor: Monitor,
    state: watch::Sender<State>,
    log_position: AtomicUsize,
    /// The last sign that the client wants it: a call while it runs, and after that a fetch.
    last_wanted: Arc<Mutex<Instant>>,
    /// Milliseconds since the Unix epoch.
    pub started: i64,
}

impl State {
    fn finished(columns: Vec<Column>, rows_written: Option<u64>, cursor: Cursor) -> Self {
        let completed = Utc::now().timestamp_millis();
        Self::Finished(Outcome { columns, rows_written, completed, cursor: cursor.into() }.into())
    }
}

impl Operation {
    fn new(monitor: Monitor, state: State) -> Self {
        Self {
            monitor,
            state: watch::Sender::new(state),
            log_position: AtomicUsize::new(0),
            last_wanted: Mutex::new(Instant::now()).into(),
            started: Utc::now().timestamp_millis(),
        }
    }

    pub fn start(session: &Session, sql: &str, timeout: Option<Duration>) -> Result<Self> {
        let context = session.query_context();
        let options = Options::of(&context)?;
        let mut execution = session.execute(sql, Vec::new());
        let operation = Self::new(execution.monitor(), State::Running);
        let (state, last_wanted) = (operation.state.clone(), operation.last_wanted.clone());
        tokio::spawn(async move {
            let monitor = execution.monitor();
            let in_time = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), &mut execution);
            let (exceeded, output) = match in_time.await {
                Ok(output) => (None, output),
                Err(_) => {
                    monitor.cancel();
                    (timeout, execution.await)
                }
            };
            *last_wanted.lock() = Instant::now();
            state.send_replace(match (output, exceeded) {
                (Ok(output), _) => {
                    let columns = labelled(output.columns, &output.qualifiers, &context);
                    let cursor = Cursor::new(stream::iter(output.rows).flatten().boxed(), options);
                    State::finished(columns, output.rows_written, cursor)
                }
                (Err(error), Some(limit)) if error.kind == ErrorKind::Cancelled => {
                    State::TimedOut(error!(Cancelled, "Query timed out after {limit:?}"))
                }
                (Err(error), _) if monitor.has_timed_out() => State::TimedOut(error),
                (Err(error), _) => State::Failed(error),
            });
        });
        Ok(operation)
    }

    pub fn finished(ResultSet { columns, batches }: ResultSet) -> Self {
        let cursor = Cursor::new(stream::iter(batches).map(Ok).boxed(), Options::default());
        Self::new(Monitor::default(), State::finished(columns, None, cursor))
    }

    pub fn is_running(&self) -> bool {
        matches!(*self.state.borrow(), State::Running)
    }

    pub fn note_call(&self) {
        if self.is_running() {
            *self.last_wanted.lock() = Instant::now();
        }
    }

    /// Stops the statement and frees its rows, if its client has not wanted it for `timeout`.
    pub fn give_up_after(&self, timeout: Duration) {
        if self.last_wanted.lock().elapsed() < timeout {
            return;
        }
        self.monitor.cancel();
        if matches!(self.state(), State::Finished(outcome) if !outcome.columns.is_empty()) {
            let error = error!(Cancelled, "The result was dropped: no fetch came for {timeout:?}");
            self.state.send_replace(State::Failed(error.with_hint("see --stall-timeout")));
        }
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits until the statement has stopped running, or has its first rows ready.
    pub async fn outcome(&self) -> Result<Arc<Outcome>> {
        _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Running)).await;
        match self.state() {
            State::Finished(outcome) => Ok(outcome),
            State::Failed(error) | State::TimedOut(error) => Err(error),
            State::Running => bail!(Internal, "the operation is still running"),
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
    pub async fn fetch(
        &self,
        from_start: bool,
        max_rows: usize,
        version: Version,
    ) -> Result<(Struct, bool)> {
        let outcome = self.outcome().await?;
        let mut cursor = outcome.cursor.lock().await;
        if from_start {
            cursor.rewind()?;
        }
        let (first_row, mut rows) = (cursor.position(), RowSet::new(&outcome.columns));
        let more = cursor.fill(&mut rows, max_rows).await.inspect_err(|error| {
            // Or the next fetch would take the broken result for a complete one.
            self.state.send_replace(State::Failed(error.clone()));
        })?;
        *self.last_wanted.lock() = Instant::now();
        Ok((rows.finish(first_row, version), more))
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
