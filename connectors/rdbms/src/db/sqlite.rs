//! SQLite files.

use std::path::Path;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use skep_model::{Error, HiveType, Result, error};
use sqlx::sqlite::{SqliteColumn, SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Either, Executor, Row, SqlSafeStr};
use sqlx::{SqliteConnection, Statement, TypeInfo, ValueRef};

use super::store::{self, Statements};
use super::{Answer, Class, Dialect, Field, Link, Mode, Parameter, Relation, Rows, Target};
use crate::decode::Feed;

const SQL: Dialect = Dialect::Sqlite;
const ROWS_PER_INSERT: usize = 256;

struct Sqlite(SqliteConnection);

fn failed(cause: sqlx::Error) -> Error {
    match cause.as_database_error() {
        Some(said) => error!(Invalid, "{}", said.message()),
        None => error!(Io, "{cause}"),
    }
}

#[expect(unsafe_code, reason = "sqlx has no call that sets a limit")]
pub(super) async fn connect(path: &Path) -> Result<Box<dyn Link>> {
    let options = SqliteConnectOptions::new().filename(std::path::absolute(path)?);
    let options = options.busy_timeout(std::time::Duration::from_secs(60)).row_buffer_size(1024);
    let mut connection = options.disable_statement_logging().connect().await.map_err(failed)?;
    let mut handle = connection.lock_handle().await.map_err(failed)?;
    // ATTACH and VACUUM INTO could reach any file, the metastore among them.
    // SAFETY: the handle is open, and locked against the connection's own thread.
    unsafe {
        libsqlite3_sys::sqlite3_limit(
            handle.as_raw_handle().as_ptr(),
            libsqlite3_sys::SQLITE_LIMIT_ATTACHED,
            0,
        );
    }
    drop(handle);
    Ok(Box::new(Sqlite(connection)))
}

/// SQLite has no type for dates or decimals, and none for what a query computes.
fn field(column: &SqliteColumn) -> Field {
    let ty = match column.type_info().name() {
        "INTEGER" => HiveType::BigInt,
        "REAL" => HiveType::Double,
        "BLOB" => HiveType::Binary,
        "BOOLEAN" => HiveType::Boolean,
        "TEXT" => return Field::text(column.name(), Class::Characters),
        _ => HiveType::String,
    };
    Field::value(column.name(), ty)
}

fn cell(row: &SqliteRow, at: usize) -> Result<Option<Vec<u8>>> {
    let value = row.try_get_raw(at).map_err(failed)?;
    // SQLite's own text of a REAL drops digits.
    match !value.is_null() && value.type_info().name() == "REAL" {
        true => row.try_get_unchecked(at).map(|number: f64| {
            let text = number.to_string().replace("inf", "Infinity");
            Some(if text.len() > 24 { format!("{number:e}") } else { text }.into())
        }),
        false => row.try_get_unchecked(at),
    }
    .map_err(failed)
}

#[async_trait]
impl Statements for Sqlite {
    async fn execute(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<u64> {
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for (field, cell) in parameters {
            let text = cell.and_then(|bytes| str::from_utf8(bytes).ok());
            query = match (&field.ty, text, text.map(str::parse::<f64>)) {
                (HiveType::Binary, ..) | (_, None, _) => query.bind(*cell),
                (HiveType::Double, _, Some(Ok(number))) => query.bind(number),
                _ => query.bind(text),
            };
        }
        Ok(query.execute(&mut self.0).await.map_err(failed)?.rows_affected())
    }
}

#[async_trait]
impl Link for Sqlite {
    fn dialect(&self) -> Dialect {
        SQL
    }

    async fn query(&mut self, sql: &str) -> Result<Answer> {
        let (mut results, mut answer) = (self.0.fetch_many(AssertSqlSafe(sql)), Answer::default());
        while let Some(result) = results.try_next().await.map_err(failed)? {
            let row = match result {
                Either::Left(done) => {
                    answer.changed += done.rows_affected();
                    continue;
                }
                Either::Right(row) => row,
            };
            answer.names = row.columns().iter().map(|column| column.name().into()).collect();
            let text = |at| Ok(cell(&row, at)?.map(|bytes| String::from_utf8_lossy(&bytes).into()));
            answer.push((0..row.len()).map(text).collect::<Result<_>>()?)?;
        }
        Ok(answer)
    }

    async fn describe(&mut self, select: &str) -> Result<Vec<Field>> {
        let statement =
            self.0.prepare(AssertSqlSafe(select).into_sql_str()).await.map_err(failed)?;
        Ok(statement.columns().iter().map(field).collect())
    }

    async fn read(&mut self, select: &str, mut feed: Feed) -> Result<()> {
        let mut rows = self.0.fetch(AssertSqlSafe(select));
        while let Some(row) = rows.try_next().await.map_err(|cause| feed.broken(failed(cause)))? {
            for at in 0..row.len() {
                feed.push(cell(&row, at)?.as_deref())?;
            }
            if feed.end_row()? {
                feed.send().await?;
            }
        }
        feed.send().await
    }

    async fn store(&mut self, target: &Target, rows: BoxStream<'_, Result<Rows>>) -> Result<u64> {
        match target.mode {
            Mode::Insert => store::insert(self, SQL, target, rows, (ROWS_PER_INSERT, "")).await,
            Mode::Update | Mode::Upsert => store::update(self, SQL, target, rows).await,
        }
    }

    async fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self.query("SELECT name FROM pragma_database_list").await?.column(0))
    }

    async fn tables(&mut self, _: Option<&str>, views: bool) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT name FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*' \
             AND (type = 'table' OR type = 'view' AND {views}) ORDER BY 1"
        );
        Ok(self.query(&sql).await?.column(0))
    }

    async fn primary_key(&mut self, table: &Relation) -> Result<Vec<String>> {
        let name = SQL.string(&table.name)?;
        let sql = format!("SELECT name FROM pragma_table_info({name}) WHERE pk > 0 ORDER BY pk");
        Ok(self.query(&sql).await?.column(0))
    }
}
