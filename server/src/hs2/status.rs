//! What GetOperationStatus tells of an operation, and GetInfo of the server.

use chrono::Utc;
use skep_engine::{QueryState, Session};
use skep_model::{Error, ErrorKind, Result, bail};

use super::Version;
use super::operation::{Operation, State};
use super::thrift::{Struct, Value, wire_type};
use crate::hive_style::{error_code, error_line};

/// A statement that ends sooner than this gets no progress bar.
const QUICK_MILLISECONDS: i64 = 1000;

/// `TOperationState`.
enum Code {
    Running = 1,
    Finished = 2,
    Cancelled = 3,
    Failed = 5,
    TimedOut = 8,
}

pub fn of_operation(operation: &Operation, version: Version, with_progress: bool) -> Struct {
    let failed = |code: Code, error: &Error| {
        Struct::of(2, code as i32)
            .with(3, error.kind.sqlstate())
            .with(4, error_code(error))
            .with(5, error_line(error))
    };
    let state = operation.state();
    let response = match &state {
        State::Running => Struct::of(2, Code::Running as i32),
        State::Finished(outcome) => Struct::of(2, Code::Finished as i32)
            .with(8, outcome.completed)
            .with(9, !outcome.columns.is_empty())
            .with_optional(11, outcome.rows_written.map(|rows| rows as i64)),
        State::TimedOut(error) if version >= Version::TIME_OUTS => failed(Code::TimedOut, error),
        State::Failed(error) if error.kind == ErrorKind::Cancelled => {
            failed(Code::Cancelled, error)
        }
        State::Failed(error) | State::TimedOut(error) => failed(Code::Failed, error),
    };
    let progress = with_progress.then(|| progress(operation, &state));
    response.with(7, operation.started).with_optional(10, progress)
}

/// A `TProgressUpdateResp`.
fn progress(operation: &Operation, state: &State) -> Struct {
    const IN_PROGRESS: i32 = 0;
    const COMPLETE: i32 = 1;
    const NOT_AVAILABLE: i32 = 2;
    let read = operation.monitor.progress();
    let is_queued = operation.monitor.report().state == QueryState::Queued;
    let is_quick = Utc::now().timestamp_millis() - operation.started < QUICK_MILLISECONDS;
    let (word, status, fraction) = match state {
        State::Running if is_queued => ("QUEUED", IN_PROGRESS, 0.0),
        State::Running => ("RUNNING", IN_PROGRESS, read.fraction),
        State::Finished(_) => ("SUCCEEDED", COMPLETE, 1.0),
        State::Failed(_) | State::TimedOut(_) => ("FAILED", NOT_AVAILABLE, 0.0),
    };
    // Beeline's layout has the nine columns of Tez's, and fails on fewer.
    let line = |cells: [&str; 3]| {
        let cells = cells.into_iter().chain([""; 6]).map(Value::from);
        Value::List(wire_type::BYTES, cells.collect())
    };
    let rows_read = if matches!(state, State::Running) { &read.rows_read.to_string() } else { "" };
    Struct::of(1, line(["STATUS", "", "ROWS READ"]))
        .with(2, Value::List(wire_type::LIST, vec![line([word, "", rows_read])]))
        .with(3, fraction)
        .with(4, if is_quick && status == COMPLETE { NOT_AVAILABLE } else { status })
        .with(5, "INPUT READ")
        .with(6, operation.started)
}

/// A `TGetInfoValue`. The keys are those of ODBC's `SQLGetInfo`.
pub fn info(key: i64, session: &Session) -> Result<Struct> {
    let text = |text: &str| Struct::of(1, text);
    Ok(match key {
        // The server's name, and the DBMS's name and version. Drivers choose their SQL by these.
        2 | 13 => text("Hive"),
        17 => text("Apache Hive"),
        18 => text(concat!("4.0.1-skep-", env!("CARGO_PKG_VERSION"))),
        // The escape in search patterns, and the quote around names.
        14 => text("\\"),
        29 => text("`"),
        // Whether it is read-only; whether it has catalogs; whether it sorts only by what is selected.
        25 | 10003 | 90 => text("N"),
        // Names are lower case.
        28 => Struct::of(2, 2i16),
        // There are no transactions, and no limit on a connection's running statements.
        46 | 1 => Struct::of(2, 0i16),
        // The longest name of a column, a database, a table, and anything.
        30 | 32 | 35 | 10005 => Struct::of(6, 128i64),
        47 => text(session.user()),
        // The other characters of bare names, and the keywords that ODBC does not have.
        94 | 10006 => text(""),
        other => bail!(Unsupported, "Unrecognized GetInfoType value: {other}"),
    })
}
