//! A statement's course as `skep sql` sees it, whether it runs in-process or on a server.
//!
//! The JSON form of these types is that of `/api/v1`.

use std::collections::BTreeSet;
use std::time::Duration;

use arrow::array::{Array, RecordBatch, StringViewArray};
use futures::TryStreamExt;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use skep_engine::{Execution, Session};
use skep_expr::{Options, print};
use skep_model::{Column, Error, Properties, Quoting, Result};
use tokio::sync::mpsc::Sender;

use crate::hive_style::labelled;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Progress {
        rows_read: u64,
        fraction: f64,
    },
    Columns(Vec<Column>),
    Rows(TextRows),
    /// The statement waits for the caller's files at this path.
    Upload {
        path: String,
    },
    /// The statement waits for the caller to put these files in its folder `path`.
    Download {
        path: String,
        files: Vec<String>,
    },
    /// Always the last event.
    End(End),
}

#[derive(Serialize, Deserialize)]
pub struct End {
    pub error: Option<Error>,
    pub rows_written: Option<u64>,
    pub session: SessionState,
}

/// What a command line must know of its session.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionState {
    pub database: String,
    pub quoting: Quoting,
    pub print_header: bool,
    pub ignore_errors: bool,
}

impl SessionState {
    pub fn of(session: &Session) -> Self {
        let context = session.query_context();
        Self {
            quoting: session.quoting(),
            print_header: context.flag("hive.cli.print.header", false),
            ignore_errors: context.flag("hive.cli.errors.ignore", false),
            database: context.database,
        }
    }
}

/// What a new session starts with.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    pub database: Option<String>,
    /// By the keys that SET takes.
    pub settings: Properties,
}

impl Setup {
    pub async fn apply(&self, session: &Session) -> Result<SessionState> {
        for (key, value) in &self.settings {
            session.set(key, value)?;
        }
        if let Some(database) = &self.database {
            session.use_database(database).await?;
        }
        Ok(SessionState::of(session))
    }
}

/// Rows as Hive prints them, held by column. In JSON, an array of arrays of strings and nulls.
pub struct TextRows(pub Vec<StringViewArray>);

impl TextRows {
    fn print(batch: &RecordBatch, columns: &[Column], options: &Options) -> Result<Self> {
        let print = |(array, column): (_, &Column)| print::array(array, &column.ty, options);
        let arrays = batch.columns().iter().map(AsRef::as_ref);
        arrays.zip(columns).map(print).collect::<Result<_>>().map(Self)
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.0.first().map_or(0, Array::len)).map(|index| Row { columns: &self.0, index })
    }
}

pub struct Row<'a> {
    columns: &'a [StringViewArray],
    index: usize,
}

impl<'a> Row<'a> {
    pub fn cells(&self) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let index = self.index;
        self.columns.iter().map(move |column| column.is_valid(index).then(|| column.value(index)))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.cells())
    }
}

impl Serialize for TextRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}

impl<'de> Deserialize<'de> for TextRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rows = Vec::<Vec<Option<String>>>::deserialize(deserializer)?;
        let column = |index: usize| rows.iter().map(|row| row.get(index)?.as_deref()).collect();
        Ok(Self((0..rows.first().map_or(0, Vec::len)).map(column).collect()))
    }
}

/// Sends a statement's events until it ends. If nobody listens any more, it is cancelled.
pub async fn report(session: Session, execution: Execution, events: Sender<Event>) {
    let monitor = execution.monitor();
    let progress = async {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let skep_engine::Progress { rows_read, fraction } = monitor.progress();
            _ = events.try_send(Event::Progress { rows_read, fraction });
        }
    };
    let result = tokio::select! {
        result = send_rows(&session, execution, &events) => result,
        () = events.closed() => return,
        () = progress => return,
    };
    let rows_written = result.as_ref().ok().copied().flatten();
    let end = End { error: result.err(), rows_written, session: SessionState::of(&session) };
    _ = events.send(Event::End(end)).await;
}

async fn send_rows(
    session: &Session,
    execution: Execution,
    events: &Sender<Event>,
) -> Result<Option<u64>> {
    let output = execution.await?;
    let Some(mut rows) = output.rows else { return Ok(output.rows_written) };
    let context = session.query_context();
    let options = Options::of(&context)?;
    let columns = labelled(output.columns, &output.qualifiers, &context);
    _ = events.send(Event::Columns(columns.clone())).await;
    while let Some(batch) = rows.try_next().await? {
        _ = events.send(Event::Rows(TextRows::print(&batch, &columns, &options)?)).await;
    }
    Ok(None)
}

/// The names that a shell can complete: databases, functions, and one database's tables and columns.
pub async fn names(session: &Session, database: &str) -> Result<BTreeSet<String>> {
    let mut names: BTreeSet<String> = session.databases().await?.into_iter().collect();
    names.extend(skep_functions::all().flat_map(|f| f.names()).map(|name| format!("{name}(")));
    for table in session.tables(database).await? {
        names.insert(table.name.name.clone());
        names.extend(table.all_columns().map(|column| column.name.clone()));
    }
    Ok(names)
}
