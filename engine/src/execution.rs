//! A running statement, as its client sees it.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringViewArray};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use skep_extension::ResultSet;
use skep_model::{Column, Error, HiveType, Result, error};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinError, JoinHandle};
use tokio_util::sync::DropGuard;

use crate::Monitor;
use crate::activity::Tracked;

/// How far a query runs ahead of its client.
const BATCHES_AHEAD: usize = 2;

/// What a statement would take and give, found without running it.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub parameters: Vec<HiveType>,
    /// Empty if the statement returns no rows.
    pub columns: Vec<Column>,
    /// As in [`Output`].
    pub qualifiers: Vec<Option<String>>,
}

/// A statement that has started. Awaiting it gives its [`Output`]: once it has committed, or for
/// a query, once the first rows are ready. Dropping it cancels the statement.
pub struct Execution {
    monitor: Monitor,
    output: BoxFuture<'static, Result<Output>>,
}

pub struct Output {
    /// The kind of statement, in upper case: `SELECT`, `INSERT`, `CREATE TABLE`, `SET`... Empty
    /// for an empty statement.
    pub command: &'static str,
    /// Empty if the statement returns no rows.
    pub columns: Vec<Column>,
    /// For each column, the table alias that Hive would put before its name.
    pub qualifiers: Vec<Option<String>>,
    /// `None` if the statement returns no rows. Read columns by position.
    pub rows: Option<Rows>,
    /// The rows that the statement inserted, updated or deleted, if it is of a kind that does.
    pub rows_written: Option<u64>,
}

/// A result's batches, none of them empty. Dropping it stops the query.
pub struct Rows {
    batches: mpsc::Receiver<RecordBatch>,
    task: Option<JoinHandle<Result<()>>>,
    _cancel: DropGuard,
}

/// What a statement gives, on the engine's side of the channel.
#[derive(Default)]
pub(crate) struct Answer {
    pub command: &'static str,
    pub columns: Vec<Column>,
    pub qualifiers: Vec<Option<String>>,
    pub batches: Option<BoxStream<'static, Result<RecordBatch>>>,
    pub rows_written: Option<u64>,
}

impl Answer {
    pub fn done(command: &'static str) -> Self {
        Self { command, ..Self::default() }
    }

    /// One column of text.
    pub fn lines(command: &'static str, column: &str, lines: Vec<String>) -> Result<Self> {
        let columns = vec![Column::new(column, HiveType::String)];
        let lines = Arc::new(StringViewArray::from(lines));
        let batch = RecordBatch::try_new(Column::schema(&columns), vec![lines])?;
        Ok(Self::rows(command, columns, vec![batch]))
    }

    /// Rows that are already in memory.
    pub fn rows(command: &'static str, columns: Vec<Column>, batches: Vec<RecordBatch>) -> Self {
        let batches = futures::stream::iter(batches.into_iter().map(Ok)).boxed();
        Self {
            qualifiers: vec![None; columns.len()],
            batches: (!columns.is_empty()).then_some(batches),
            columns,
            ..Self::done(command)
        }
    }
}

impl Execution {
    pub(crate) fn spawn(
        runtime: &Handle,
        mut tracked: Tracked,
        timeout: Option<Duration>,
        statement: impl Future<Output = Result<Answer>> + Send + 'static,
    ) -> Self {
        let (send_output, output) = oneshot::channel();
        let (send_batch, batches) = mpsc::channel(BATCHES_AHEAD);
        let monitor = tracked.monitor.clone();
        let task = runtime.spawn(async move {
            let work = produce(&tracked.monitor, statement, send_output, send_batch);
            let result = tracked.monitor.unless_stopped(timeout, work).await;
            tracked.failure = result.as_ref().err().cloned();
            drop(tracked);
            result
        });
        let cancel = monitor.cancel_on_drop();
        let output = async move {
            let Ok(mut output) = output.await else {
                joined(task.await)?;
                return Err(error!(Internal, "the statement ended without a result"));
            };
            if output.columns.is_empty() {
                // So that the next statement finds this one in the history.
                _ = task.await;
            } else {
                output.rows = Some(Rows { batches, task: Some(task), _cancel: cancel });
            }
            Ok(output)
        };
        Self { monitor, output: output.boxed() }
    }

    /// A handle that stays good for as long as the statement runs, and after.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Runs the statement to its end and keeps all its rows.
    pub async fn collect(self) -> Result<ResultSet> {
        let Output { columns, rows, .. } = self.await?;
        let batches = match rows {
            Some(rows) => rows.try_collect().await?,
            None => Vec::new(),
        };
        Ok(ResultSet { columns, batches })
    }
}

async fn produce(
    monitor: &Monitor,
    statement: impl Future<Output = Result<Answer>>,
    send_output: oneshot::Sender<Output>,
    send_batch: mpsc::Sender<RecordBatch>,
) -> Result<()> {
    let Answer { command, columns, qualifiers, batches, rows_written } = statement.await?;
    monitor.record().row_count = rows_written.unwrap_or(0);
    let batches = batches.unwrap_or_else(|| futures::stream::empty().boxed());
    let mut batches = pin!(batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)));
    let mut next = batches.try_next().await?;
    _ = send_output.send(Output { command, columns, qualifiers, rows: None, rows_written });
    while let Some(batch) = next {
        monitor.record().row_count += batch.num_rows() as u64;
        if monitor.wait_for_client(send_batch.send(batch)).await.is_err() {
            break;
        }
        next = batches.try_next().await?;
    }
    Ok(())
}

/// The result of a task, with a panic as the error of that task alone.
pub(crate) fn joined<T>(result: Result<Result<T>, JoinError>) -> Result<T> {
    result.unwrap_or_else(|failure| Err(task_error(failure)))
}

fn task_error(failure: JoinError) -> Error {
    let Ok(panic) = failure.try_into_panic() else {
        return error!(Cancelled, "Query was cancelled: the server is stopping");
    };
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    error!(Internal, "Internal error: {}", text.unwrap_or("a panic"))
        .with_hint("this is a bug in Skep; please report it with the statement")
}

impl Future for Execution {
    type Output = Result<Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.output.poll_unpin(cx)
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(batch) = ready!(self.batches.poll_recv(cx)) {
            return Poll::Ready(Some(Ok(batch)));
        }
        // Only the task knows whether the rows ended or were cut short.
        let Some(task) = &mut self.task else { return Poll::Ready(None) };
        let outcome = joined(ready!(task.poll_unpin(cx)));
        self.task = None;
        Poll::Ready(outcome.err().map(Err))
    }
}
