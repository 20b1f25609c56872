//! Sharing a source out among connections that all see one state of it.
//!
//! The first and last ranges have no outer bound, and the first has the NULLs. So each row is in
//! exactly one range, wherever the cuts fall.

use futures::future::try_join_all;
use skep_expr::parse;
use skep_expr::time::{NANOS_PER_DAY, NANOS_PER_SECOND};
use skep_model::{HiveType, MAX_PRECISION, Result, bail};

use super::source::{Rows, Source};
use crate::db::{Database, Dialect, Field, Link};
use crate::decode::time;
use crate::sqoop::Run;

pub(super) struct Reader {
    pub link: Box<dyn Link>,
    pub select: String,
    pub subject: String,
}

pub(super) struct Readers {
    pub readers: Vec<Reader>,
    /// The database's guess at the number of rows, or 0.
    pub estimate: u64,
    /// Their true number, if `--validate` asks for it.
    pub count: Option<u64>,
}

pub(super) async fn open(
    run: &Run,
    database: &Database,
    mut first: Box<dyn Link>,
    source: &Source,
    mut conditions: Vec<String>,
) -> Result<Readers> {
    let mut ranges = ranges(run, &mut *first, source, &mut conditions).await?;
    let estimate = estimate(&mut *first, source, &conditions).await.unwrap_or(0);
    let mut links = vec![first];
    links.extend(try_join_all(ranges.iter().skip(1).map(|_| database.connect())).await?);
    if !share_snapshot(run, database, &mut links, source).await? {
        links.truncate(1);
        ranges.clear();
    }
    let count = match run.flags.has("validate") {
        true => Some(links[0].count(&source.query("COUNT(*)", &conditions)).await?),
        false => None,
    };
    let whole = source.name.as_deref().unwrap_or("the query");
    let reader = |(at, link)| {
        let range: Option<&String> = ranges.get(at);
        let select = source.select(&conditions.iter().chain(range).cloned().collect::<Vec<_>>());
        Reader {
            link,
            select,
            subject: range.map_or(whole.into(), |range| format!("{whole} ({range})")),
        }
    };
    Ok(Readers { readers: links.into_iter().enumerate().map(reader).collect(), estimate, count })
}

async fn split_column<'a>(
    run: &Run,
    link: &mut dyn Link,
    source: &'a Source,
) -> Result<Option<&'a Field>> {
    let name = match (run.flags.get("split-by"), &source.rows) {
        (Some(name), _) => Some(name.to_owned()),
        (None, Rows::Table(table, _)) => link.primary_key(table).await?.into_iter().next(),
        (None, Rows::Query(_)) => None,
    };
    let is_plain = |name: &str| name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
    let reason = match name.as_deref().map(|name| (name, source.field(name))) {
        Some((_, Ok(field))) if field.ty.is_numeric() || field.is_temporal() => {
            return Ok(Some(field));
        }
        Some((name, Err(error))) if is_plain(name) && source.name.is_some() => {
            return Err(error.context("--split-by"));
        }
        Some((name, _)) => format!("{name} is not a column of numbers or times"),
        None => "there is no --split-by and no primary key".into(),
    };
    run.note(format!("One connection reads all the rows: {reason}."));
    Ok(None)
}

/// The condition of each split, or none if there is only one.
async fn ranges(
    run: &Run,
    link: &mut dyn Link,
    source: &Source,
    conditions: &mut Vec<String>,
) -> Result<Vec<String>> {
    let (count, dialect) = (run.flags.mappers()?, source.dialect);
    if count == 1 {
        return Ok(Vec::new());
    }
    let Some(field) = split_column(run, link, source).await? else { return Ok(Vec::new()) };
    let (column, given) = (dialect.name(&field.name), run.flags.get("boundary-query"));
    let own = source.query(&format!("MIN({column}), MAX({column})"), conditions);
    let answer = link.query(given.unwrap_or(&own)).await?;
    let (low, high) = match answer.rows.first().map(Vec::as_slice) {
        Some([Some(low), Some(high), ..]) => (low, high),
        Some([_, _, ..]) | None => return Ok(Vec::new()),
        Some(_) => bail!(
            Invalid,
            "--boundary-query must give two columns: the least value and the greatest"
        ),
    };
    if given.is_some() {
        let (from, to) = (dialect.literal(field, low)?, dialect.literal(field, high)?);
        run.note(format!(
            "As in Sqoop, --boundary-query leaves out rows whose {} is not from {low} to {high}.",
            field.name
        ));
        conditions.push(format!("{column} BETWEEN {from} AND {to} OR {column} IS NULL"));
    }
    // Connections to SQLite cannot share a snapshot.
    if dialect == Dialect::Sqlite {
        return Ok(Vec::new());
    }
    let cuts = cuts(field, low, high, count).unwrap_or_default();
    let cuts = cuts.iter().map(|cut| dialect.literal(field, cut)).collect::<Result<Vec<_>>>()?;
    let (Some(first), Some(last)) = (cuts.first(), cuts.last()) else { return Ok(Vec::new()) };
    let between =
        cuts.windows(2).map(|pair| format!("{column} >= {} AND {column} < {}", pair[0], pair[1]));
    let below = format!("{column} < {first} OR {column} IS NULL");
    Ok([below].into_iter().chain(between).chain([format!("{column} >= {last}")]).collect())
}

/// Rising values that cut a range into at most `count` even parts.
fn cuts(field: &Field, low: &str, high: &str, count: usize) -> Option<Vec<String>> {
    let unit = if field.ty == HiveType::Date { NANOS_PER_DAY } else { NANOS_PER_SECOND };
    let read = |text: &str| match field.is_temporal() {
        true => Some(time::read(text.as_bytes())?.wall.div_euclid(unit)),
        false => parse::decimal(text.as_bytes(), MAX_PRECISION - 2, 0),
    };
    let (low, high, count) = (read(low)?, read(high)?, count as i128);
    let mut cuts: Vec<_> = (1..count)
        .map(|part| low + (high - low + 1) * part / count)
        .filter(|cut| *cut > low)
        .collect();
    cuts.dedup();
    let text = |cut: i128| match field.ty {
        HiveType::Date => time::text(cut * unit)[..10].into(),
        HiveType::Timestamp => time::text(cut * unit),
        HiveType::TimestampLocalTz => time::text(cut * unit) + "+00",
        _ => cut.to_string(),
    };
    Some(cuts.into_iter().map(text).collect())
}

async fn estimate(link: &mut dyn Link, source: &Source, conditions: &[String]) -> Option<u64> {
    if !matches!(source.dialect, Dialect::Postgres | Dialect::MySql) {
        return None;
    }
    let explain = format!("EXPLAIN {}", source.query("1", conditions));
    let plan = link.query(&explain).await.ok()?;
    match plan.names.iter().position(|name| name == "rows") {
        Some(rows) => plan.column(rows).iter().filter_map(|rows| rows.parse().ok()).max(),
        None => plan.column(0).first()?.split_once(" rows=")?.1.split(' ').next()?.parse().ok(),
    }
}

/// Starts a transaction on each link. Tells whether they may all read, or only the first.
async fn share_snapshot(
    run: &Run,
    database: &Database,
    links: &mut [Box<dyn Link>],
    source: &Source,
) -> Result<bool> {
    match source.dialect {
        Dialect::Postgres => {
            const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";
            let id = links[0].value(&format!("{BEGIN}; SELECT pg_export_snapshot()")).await?;
            let join = format!(
                "{BEGIN}; SET TRANSACTION SNAPSHOT {}",
                source.dialect.string(&id.unwrap_or_default())?
            );
            try_join_all(links[1..].iter_mut().map(|link| link.query(&join))).await?;
        }
        Dialect::MySql => {
            // No transaction can change the table while the snapshots are taken, so they agree.
            // Only without autocommit does InnoDB have the lock wait for those that have begun.
            let mut guard = Err("a query's snapshot cannot be shared".to_owned());
            if let (Rows::Table(table, _), 2.., false) =
                (&source.rows, links.len(), run.flags.has("relaxed-isolation"))
            {
                let mut link = database.connect().await?;
                let lock = format!(
                    "SET autocommit = 0, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1; \
 LOCK TABLES {} READ",
                    source.dialect.table(table)
                );
                guard = link.query(&lock).await.map(|_| link).map_err(|error| error.message);
            }
            const BEGIN: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT";
            try_join_all(links.iter_mut().map(|link| link.query(BEGIN))).await?;
            match guard {
                Ok(mut link) => _ = link.query("UNLOCK TABLES").await?,
                Err(_) if links.len() == 1 || run.flags.has("relaxed-isolation") => {}
                Err(reason) => {
                    run.note(format!("One connection reads all the rows, unless --relaxed-isolation is given: {reason}."));
                    return Ok(false);
                }
            }
        }
        Dialect::Sqlite => links[0].begin().await?,
        Dialect::Odbc(_) => {}
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_rise_and_stay_within_their_range() {
        let cut = |ty: &str, low, high| {
            cuts(&Field::value("c", ty.parse().unwrap()), low, high, 4).map(|all| all.join(" "))
        };
        assert_eq!(cut("int", "1", "100").unwrap(), "26 51 76");
        assert_eq!(cut("int", "1", "2").unwrap(), "2");
        assert_eq!(cut("int", "7", "7").unwrap(), "");
        assert_eq!(cut("int", "9", "1").unwrap(), "");
        assert_eq!(
            cut("bigint", "-9223372036854775808", "9223372036854775807").unwrap().split(' ').nth(1),
            Some("0")
        );
        assert_eq!(
            cut("date", "2020-01-01", "2020-01-04").unwrap(),
            "2020-01-02 2020-01-03 2020-01-04"
        );
        assert_eq!(
            [cut("double", "1", "NaN"), cut("date", "0000-00-00", "2020-01-01")],
            [None, None]
        );
    }
}
