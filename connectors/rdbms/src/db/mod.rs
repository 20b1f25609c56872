//! Connections to relational databases, behind one trait.
//!
//! Values cross it as the text that SQL writes them in, and binary ones as their bytes. So no
//! driver knows Arrow, and a value that Hive has no type for can still travel as a string.

mod dialect;
mod mysql;
mod odbc;
mod postgres;
mod sqlite;
mod store;
mod tls;
mod url;

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use skep_expr::Zone;
use skep_extension::Connection;
use skep_model::{HiveType, MAX_PRECISION, Reach, Result, bail, error, secrets};

pub(crate) use self::dialect::{Dialect, Relation};
pub(crate) use self::store::{Mode, Rows, Target};
pub(crate) use self::url::{Address, Login};
use crate::decode::Feed;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that a result in memory may hold.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A column of a database's table or query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    /// The type that holds its values. It is STRING if no other does.
    pub ty: HiveType,
    pub class: Class,
    /// How many digits a timestamp has after the second.
    pub digits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// VARCHAR or TEXT.
    Characters,
    /// Text with rules of its own: CHAR, ENUM, JSON, UUID, an array.
    Textual,
    /// A number, a time or bytes.
    Value,
}

impl Field {
    pub fn value(name: &str, ty: HiveType) -> Self {
        Self { name: name.into(), ty, class: Class::Value, digits: 0 }
    }

    pub fn text(name: &str, class: Class) -> Self {
        Self { class, ..Self::value(name, HiveType::String) }
    }

    pub fn decimal(name: &str, precision: i64, scale: i64) -> Self {
        let fits =
            (1..=MAX_PRECISION.into()).contains(&precision) && (0..=precision).contains(&scale);
        let ty = HiveType::Decimal(precision as u8, scale as u8);
        Self::value(name, if fits { ty } else { HiveType::String })
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self.ty, HiveType::Date | HiveType::Timestamp | HiveType::TimestampLocalTz)
    }
}

/// The place of the name that is spelled so, or else of the one that differs only in case.
pub(crate) fn position<'a>(
    mut names: impl Iterator<Item = &'a String> + Clone,
    wanted: &str,
) -> Option<usize> {
    let exact = names.clone().position(|name| name == wanted);
    exact.or_else(|| names.position(|name| name.to_lowercase() == wanted.to_lowercase()))
}

/// The place of a column that the user named, perhaps in quotes.
pub(crate) fn find(fields: &[Field], name: &str) -> Result<usize> {
    let names = fields.iter().map(|field| &field.name);
    let found = position(names.clone(), name);
    found.or_else(|| position(names.clone(), dialect::unquoted(name))).ok_or_else(|| {
        let known = names.cloned().collect::<Vec<_>>().join(", ");
        error!(UnknownColumn, "There is no column {name}").with_hint(format!("there are {known}"))
    })
}

/// A statement's result, in memory.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    /// Empty if the statement returns no rows.
    pub names: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    pub changed: u64,
    bytes: usize,
}

impl Answer {
    fn push(&mut self, row: Vec<Option<String>>) -> Result<()> {
        self.bytes +=
            row.iter().map(|cell| 24 + cell.as_ref().map_or(0, String::len)).sum::<usize>();
        if self.bytes > MAX_ANSWER_BYTES {
            bail!(Limit, "The result is over {} MiB: import it instead", MAX_ANSWER_BYTES >> 20);
        }
        self.rows.push(row);
        Ok(())
    }

    /// The values of one column that are not NULL.
    pub fn column(&self, index: usize) -> Vec<String> {
        self.rows.iter().filter_map(|row| row.get(index)?.clone()).collect()
    }
}

/// The value of a `?`, with the column that it is for.
pub(crate) type Parameter<'a> = (&'a Field, Option<&'a [u8]>);

/// One connection. Dropping it rolls back what it has not committed.
#[async_trait]
pub(crate) trait Link: Send {
    fn dialect(&self) -> Dialect;

    async fn query(&mut self, sql: &str) -> Result<Answer>;

    /// The columns of a query, which is not run.
    async fn describe(&mut self, select: &str) -> Result<Vec<Field>>;

    /// Puts each of a query's rows into `feed`.
    async fn read(&mut self, select: &str, feed: Feed) -> Result<()>;

    /// Gives the number of rows written. Call it in a transaction.
    async fn store(&mut self, target: &Target, rows: BoxStream<'_, Result<Rows>>) -> Result<u64>;

    async fn databases(&mut self) -> Result<Vec<String>>;

    /// The tables of a schema, by default the connection's own, and with `views` those too.
    async fn tables(&mut self, schema: Option<&str>, views: bool) -> Result<Vec<String>>;

    async fn primary_key(&mut self, table: &Relation) -> Result<Vec<String>>;

    async fn begin(&mut self) -> Result<()> {
        self.query("BEGIN").await.map(drop)
    }

    async fn commit(&mut self) -> Result<()> {
        self.query("COMMIT").await.map(drop)
    }
}

impl dyn Link + '_ {
    /// The first value of a query.
    pub async fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.query(sql).await?.rows.first().and_then(|row| row.first()?.clone()))
    }

    /// The answer to a `SELECT COUNT(*)`.
    pub async fn count(&mut self, sql: &str) -> Result<u64> {
        let count = self.value(sql).await?.and_then(|count| count.parse().ok());
        count.ok_or_else(|| error!(Data, "The database gave no count for {sql}"))
    }

    /// The table that a user means by `name`, and its columns.
    pub async fn table(
        &mut self,
        schema: Option<&str>,
        name: &str,
    ) -> Result<(Relation, Vec<Field>)> {
        let mut first_failure = None;
        for table in Relation::readings(schema, name) {
            match self.describe(&self.dialect().all_columns(&table)).await {
                Ok(fields) => return Ok((table, fields)),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
        Err(first_failure.unwrap_or_else(|| error!(Invalid, "A table's name cannot be empty")))
    }
}

/// A database that connections can be opened to.
#[derive(Clone)]
pub(crate) struct Database {
    address: Address,
    /// The URL, as it may be shown.
    pub shown: String,
    /// The session's, in which a database's instants are wall-clock times.
    pub zone: Zone,
}

impl Database {
    /// For a login that was authorized when it was stored.
    pub fn stored(login: &Login, connection: &dyn Connection) -> Result<Self> {
        let (shown, zone) = (secrets::redact(&login.url).into(), Zone::of(&connection.context())?);
        Ok(Self { address: Address::of(login)?, shown, zone })
    }

    /// Refuses a user who may not reach what the login names.
    pub async fn authorized(login: &Login, connection: &dyn Connection) -> Result<Self> {
        let database = Self::stored(login, connection)?;
        let what = "connecting to a database";
        let file = match &database.address {
            Address::Postgres(server) | Address::MySql(server) => {
                connection.require(Reach::Network, what).await?;
                server.tls.authority.as_ref()
            }
            Address::Sqlite(path) => Some(path),
            Address::Odbc(_) => {
                connection.require(Reach::Network, what).await?;
                connection.require(Reach::Programs, "loading an ODBC driver").await?;
                None
            }
        };
        if let Some(path) = file {
            connection
                .require(Reach::Files, format!("reading {}", path.display()).as_str())
                .await?;
            // The file system refuses a path that leads into the data folder.
            let location =
                skep_fs::Location::outside(&std::path::absolute(path)?.to_string_lossy());
            if connection.file_system().snapshot().await?.status(&location).await?.is_none() {
                bail!(NotFound, "{} does not exist", path.display());
            }
        }
        Ok(database)
    }

    pub async fn connect(&self) -> Result<Box<dyn Link>> {
        let connecting = async {
            match &self.address {
                Address::Postgres(server) => postgres::connect(server, self.zone).await,
                Address::MySql(server) => mysql::connect(server).await,
                Address::Sqlite(path) => sqlite::connect(path).await,
                Address::Odbc(source) => odbc::connect(source.clone()).await,
            }
        };
        let link = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let link = link.unwrap_or_else(|_| Err(error!(Io, "no answer in {CONNECT_TIMEOUT:?}")));
        link.map_err(|error| error.context(format!("Cannot connect to {}", self.shown)))
    }
}

/// An error with its causes, which drivers leave out of their own messages.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.map(ToString::to_string).fold(error.to_string(), |all, cause| {
        if all.contains(&cause) { all } else { format!("{all}: {cause}") }
    })
}

/// The error that a database means by an SQLSTATE.
fn refusal(state: &str, message: String) -> skep_model::Error {
    use skep_model::ErrorKind::{Data, Invalid, Io, Permission, UnknownTable};
    let kind = match (state, state.get(..2).unwrap_or_default()) {
        ("42P01" | "42S02", _) => UnknownTable,
        ("42501", _) | (_, "28") => Permission,
        (_, "22" | "23") => Data,
        (_, "08" | "57") => Io,
        _ => Invalid,
    };
    skep_model::Error::new(kind, message)
}
