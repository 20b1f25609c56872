//! Which rows an incremental import takes, and where the next one starts.
//!
//! A row gets its id or its time before its transaction commits, so rows do not appear in that
//! order. Sqoop moves its last value past such rows, and loses them. Here `append` waits for the
//! writers that may hold a lower id, and `lastmodified` stays behind the oldest open transaction.

use std::time::{Duration, Instant};

use skep_expr::Zone;
use skep_expr::time::{NANOS_PER_DAY, NANOS_PER_SECOND};
use skep_model::{HiveType, Result, bail, error};

use super::source::{Rows, Source};
use crate::db::{Class, Dialect, Field, Link};
use crate::decode::time;
use crate::sqoop::{Flags, Run};

const WAIT_SETTING: &str = "skep.sqoop.wait.seconds";
const DEFAULT_WAIT: u64 = 600;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// With how long to wait for writers.
    Append(Duration),
    LastModified,
}

impl Mode {
    pub fn of(flags: &Flags) -> Result<Option<Self>> {
        let wait = flags.properties.get(WAIT_SETTING).map_or(Ok(DEFAULT_WAIT), |text| text.parse());
        let wait = wait.map_err(|_| error!(Invalid, "{WAIT_SETTING} must be a count"))?;
        Ok(match flags.get("incremental") {
            None => None,
            Some("append") => Some(Self::Append(Duration::from_secs(wait))),
            Some("lastmodified") => Some(Self::LastModified),
            Some(other) => bail!(Invalid, "--incremental is append or lastmodified, not '{other}'"),
        })
    }
}

/// The conditions on the rows to import, and the next last value. `None` if no row is new.
pub(super) async fn step(
    run: &Run,
    link: &mut dyn Link,
    source: &Source,
    mode: Mode,
    merges: bool,
    zone: Zone,
) -> Result<Option<(Vec<String>, Option<String>)>> {
    let dialect = source.dialect;
    let mut field = source
        .field(run.flags.required("check-column")?)
        .map_err(|error| error.context("--check-column"))?
        .clone();
    let mut column = dialect.name(&field.name);
    if mode == Mode::LastModified && dialect == Dialect::Sqlite && field.ty == HiveType::String {
        (column, field.ty) = (format!("datetime({column})"), HiveType::Timestamp);
    }
    let is_ordered =
        field.is_temporal() || (mode != Mode::LastModified && field.class == Class::Value);
    if !is_ordered {
        bail!(
            Invalid,
            "--check-column: {} is {}, which cannot tell new rows from old",
            field.name,
            field.ty
        );
    }
    let last = run.flags.get("last-value").map(|text| text.trim().trim_matches('\''));
    let last = last.filter(|&text| !(text.is_empty() || (text == "0" && field.is_temporal())));
    let operator = if mode == Mode::LastModified { ">=" } else { ">" };
    let lower = last
        .map(|last| dialect.literal(&field, last).map_err(|error| error.context("--last-value")));
    let mut conditions =
        Vec::from_iter(lower.transpose()?.map(|lower| format!("{column} {operator} {lower}")));

    // The clock is read first: all that is stamped before it is committed by then.
    let clock = if mode == Mode::LastModified {
        Some(clock(run, link, source, &field).await?)
    } else {
        None
    };
    let Some(greatest) = link.value(&source.query(&format!("MAX({column})"), &conditions)).await?
    else {
        return Ok(last.is_none().then(|| (vec!["1 = 0".into()], None)));
    };
    let (next, operator) = match clock {
        Some(clock) => (next_time(&field, &clock, &greatest, last, merges, zone)?, "<"),
        None => (greatest, "<="),
    };
    // A merge can take a row twice, so it takes all that there are.
    if merges && mode == Mode::LastModified {
        return Ok(Some((conditions, Some(next))));
    }
    let upper = format!("{column} {operator} {}", dialect.literal(&field, &next)?);
    conditions.push(if last.is_some() { upper } else { format!("{upper} OR {column} IS NULL") });
    if let Mode::Append(patience) = mode {
        await_writers(run, link, source, &conditions, patience).await?;
    }
    Ok(Some((conditions, Some(next))))
}

/// The database's time, or the start of its oldest open transaction if that is earlier.
async fn clock(run: &Run, link: &mut dyn Link, source: &Source, field: &Field) -> Result<String> {
    let now = match source.dialect {
        Dialect::Postgres => {
            let ty =
                if field.ty == HiveType::TimestampLocalTz { "timestamptz" } else { "timestamp" };
            let answer = link.query(&format!(
                "SELECT LEAST(now(), MIN(xact_start))::{ty}, BOOL_OR(state IS NULL) FROM pg_stat_activity \
                 WHERE datname = current_database() AND usename IS NOT NULL"
            )).await?;
            if answer.column(1) == ["t"] {
                run.note(unseen_writers("the role pg_read_all_stats"));
            }
            answer.column(0).pop()
        }
        Dialect::MySql => {
            const OLDEST: &str = "SELECT LEAST(NOW(6), \
                COALESCE((SELECT NOW() - INTERVAL MAX(time) + 1 SECOND FROM information_schema.processlist \
                    WHERE command IN ('Query', 'Execute') AND id <> CONNECTION_ID()), NOW(6)), \
                COALESCE((SELECT CONVERT_TZ(MIN(trx_started), 'SYSTEM', @@time_zone) \
                    FROM information_schema.innodb_trx), NOW(6)))";
            match link.value(OLDEST).await {
                Ok(oldest) => oldest,
                Err(_) => {
                    run.note(unseen_writers("the PROCESS privilege"));
                    link.value("SELECT NOW(6)").await?
                }
            }
        }
        Dialect::Sqlite | Dialect::Odbc(_) => {
            // Not every database can select from no table.
            let one_row = source.query("COUNT(*) n", &["1 = 0".into()]);
            link.value(&format!("SELECT CURRENT_TIMESTAMP FROM ({one_row}) one_row")).await?
        }
    };
    now.ok_or_else(|| error!(Data, "The database did not tell its time"))
}

fn unseen_writers(right: &str) -> String {
    format!(
        "Without {right}, a row that another user has changed and not yet committed may be missed."
    )
}

/// The least time that a row which is not yet visible can have.
fn next_time(
    field: &Field,
    clock: &str,
    greatest: &str,
    last: Option<&str>,
    merges: bool,
    zone: Zone,
) -> Result<String> {
    let is_instant = field.ty == HiveType::TimestampLocalTz;
    let read = |text: &str| {
        time::read(text.as_bytes())
            .map(|time| if is_instant { time.instant(zone) } else { time.wall })
    };
    let tick = if field.ty == HiveType::Date {
        NANOS_PER_DAY
    } else {
        NANOS_PER_SECOND / 10_i128.pow(field.digits.into())
    };
    let clock = read(clock)
        .ok_or_else(|| error!(Data, "The database's time, {clock}, is not understood"))?;
    // A statement reads the clock a moment before others can see that it has begun.
    let clock = clock - if merges { NANOS_PER_SECOND } else { 0 };
    // The rows may be stamped by a clock that is behind this one, or in another zone.
    let next = read(greatest).map_or(clock, |greatest| clock.min(greatest + tick));
    let next = (next - next.rem_euclid(tick)).max(last.and_then(read).unwrap_or(i128::MIN));
    Ok(match field.ty {
        HiveType::Date => time::text(next)[..10].into(),
        _ => time::text(next) + if is_instant { "+00" } else { "" },
    })
}

/// Waits until no row that meets the conditions is still to be committed.
async fn await_writers(
    run: &Run,
    link: &mut dyn Link,
    source: &Source,
    conditions: &[String],
    patience: Duration,
) -> Result<()> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(2));
    let mut writers: Option<Vec<String>> = None;
    while !patience.is_zero() {
        let is_settled = match source.dialect {
            Dialect::Postgres => {
                let mut open = link.query(&postgres_writers(source)?).await?.column(0);
                open.retain(|writer| {
                    writers.as_ref().is_none_or(|earlier| earlier.contains(writer))
                });
                writers.insert(open).is_empty()
            }
            Dialect::MySql => {
                let count = source.query("COUNT(*)", conditions);
                link.query("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").await?;
                link.count(&count).await? <= link.count(&count).await?
            }
            // SQLite has one writer at a time. ODBC has no way to ask.
            Dialect::Sqlite | Dialect::Odbc(_) => true,
        };
        if is_settled {
            break;
        }
        if started.elapsed() > patience {
            return Err(error!(
                Busy,
                "A transaction that may hold earlier rows is still open after {patience:?}"
            )
            .with_hint(format!("end it, or pass over its rows with -D {WAIT_SETTING}=0")));
        }
        if pause == Duration::from_millis(512) {
            run.note("Waiting for an open transaction that may hold earlier rows.");
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
    Ok(())
}

/// The transactions that have written to the source, or have drawn from a sequence of its columns.
/// For a query or a view, those that have written to anything.
fn postgres_writers(source: &Source) -> Result<String> {
    let only = match &source.rows {
        Rows::Query(_) => String::new(),
        Rows::Table(table, _) => {
            let table =
                format!("{}::regclass", source.dialect.string(&source.dialect.table(table))?);
            format!(
                "AND (relation = {table} OR relation IN (SELECT objid FROM pg_depend WHERE refobjid = {table}) \
                 OR (SELECT relkind = 'v' OR relhassubclass FROM pg_class WHERE oid = {table}))"
            )
        }
    };
    // A vacuum takes this lock too, but only on indexes.
    Ok(format!(
        "SELECT DISTINCT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' \
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
         AND relation NOT IN (SELECT indexrelid FROM pg_index) {only}"
    ))
}
