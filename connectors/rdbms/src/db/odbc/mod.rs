//! Any database that has an ODBC driver. Calls into the driver run on blocking threads.

mod api;
mod source;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use skep_model::{HiveType, Result, error};
use tokio::runtime::Handle;

use self::api::{Connection, Shape, Statement, Value};
pub(super) use self::source::DataSource;
use super::store::{self, Statements};
use super::{Answer, Class, Dialect, Field, Link, Mode, Parameter, Relation, Rows, Target};
use crate::blocking;
use crate::decode::Feed;

// The SQL types of ODBC 3.
const BIT: i16 = -7;
const TINYINT: i16 = -6;
const BIGINT: i16 = -5;
const LONGVARBINARY: i16 = -4;
const VARBINARY: i16 = -3;
const BINARY: i16 = -2;
const NUMERIC: i16 = 2;
const DECIMAL: i16 = 3;
const INTEGER: i16 = 4;
const SMALLINT: i16 = 5;
const FLOAT: i16 = 6;
const REAL: i16 = 7;
const DOUBLE: i16 = 8;
const DATE: i16 = 91;
const TIMESTAMP: i16 = 93;
const WVARCHAR: i16 = -9;
const WLONGVARCHAR: i16 = -10;

struct Odbc {
    connection: Arc<Mutex<Connection>>,
    quote: char,
}

pub(super) async fn connect(DataSource { vendor, mut text }: DataSource) -> Result<Box<dyn Link>> {
    let (connection, quote) = blocking(move || {
        let connection = Connection::new()?;
        if let Some(vendor) = vendor {
            let is_vendors = |name: &String| name.to_lowercase().contains(&vendor.to_lowercase());
            let driver =
                connection.drivers()?.into_iter().filter(is_vendors).max().ok_or_else(|| {
                    error!(NotFound, "no ODBC driver with {vendor} in its name is installed")
                        .with_hint(
                            "add one to odbcinst.ini, or name one as jdbc:odbc:Driver=NAME;...",
                        )
                })?;
            text.insert_str(0, &source::attribute("Driver", &driver));
        }
        connection.connect(&text).map(|quote| (connection, quote))
    })
    .await?;
    Ok(Box::new(Odbc { connection: Arc::new(Mutex::new(connection)), quote }))
}

fn field((name, Shape { sql_type, size, digits }): (String, Shape)) -> Field {
    let ty = match sql_type {
        BIT => HiveType::Boolean,
        // SQL Server's TINYINT has no sign.
        TINYINT | SMALLINT | INTEGER => HiveType::Int,
        BIGINT => HiveType::BigInt,
        REAL => HiveType::Float,
        FLOAT | DOUBLE => HiveType::Double,
        NUMERIC | DECIMAL => return Field::decimal(&name, size as i64, digits.into()),
        BINARY | VARBINARY | LONGVARBINARY => HiveType::Binary,
        DATE => HiveType::Date,
        TIMESTAMP => {
            return Field {
                digits: digits.clamp(0, 9) as u8,
                ..Field::value(&name, HiveType::Timestamp)
            };
        }
        _ => return Field::text(&name, Class::Textual),
    };
    Field::value(&name, ty)
}

fn parameter(&(field, cell): &Parameter) -> (Shape, Value) {
    /// The longest value that SQL Server takes as other than a LONG type.
    const SHORT: usize = 4000;
    let length = cell.map_or(1, |bytes| bytes.len().max(1));
    let (sql_type, size, digits) = match field.ty {
        HiveType::Binary => (if length > SHORT { LONGVARBINARY } else { VARBINARY }, length, 0),
        HiveType::Date => (DATE, 10, 0),
        HiveType::Timestamp => (TIMESTAMP, 20 + usize::from(field.digits), field.digits.into()),
        _ => (if length > SHORT { WLONGVARCHAR } else { WVARCHAR }, length, 0),
    };
    let value = cell.map_or(Value::Null, |bytes| match str::from_utf8(bytes) {
        Ok(text) if field.ty != HiveType::Binary => Value::Text(text.into()),
        _ => Value::Bytes(bytes.into()),
    });
    (Shape { sql_type, size, digits }, value)
}

/// The rows of a statement that has been run.
fn answer(statement: &Statement) -> Result<Answer> {
    let names: Vec<_> = statement.columns()?.into_iter().map(|(name, _)| name).collect();
    let (width, mut answer) = (names.len(), Answer { names, ..Answer::default() });
    while width > 0 && statement.fetch()? {
        let text =
            |at| Ok(statement.cell(at, false)?.map(|text| String::from_utf8_lossy(&text).into()));
        answer.push((0..width).map(text).collect::<Result<_>>()?)?;
    }
    Ok(answer)
}

impl Odbc {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        blocking(move || work(&mut connection.lock())).await
    }
}

#[async_trait]
impl Statements for Odbc {
    async fn execute(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<u64> {
        let (sql, parameters) = (sql.to_owned(), parameters.iter().map(parameter).collect());
        self.call(move |connection| connection.execute(&sql, parameters)).await
    }
}

#[async_trait]
impl Link for Odbc {
    fn dialect(&self) -> Dialect {
        Dialect::Odbc(self.quote)
    }

    async fn query(&mut self, sql: &str) -> Result<Answer> {
        let sql = sql.to_owned();
        self.call(move |connection| {
            let statement = connection.prepare(&sql)?;
            let changed = statement.execute(Vec::new())?;
            Ok(Answer { changed, ..answer(&statement)? })
        })
        .await
    }

    async fn describe(&mut self, select: &str) -> Result<Vec<Field>> {
        let select = select.to_owned();
        let columns = self.call(move |connection| connection.prepare(&select)?.columns()).await?;
        Ok(columns.into_iter().map(field).collect())
    }

    async fn read(&mut self, select: &str, mut feed: Feed) -> Result<()> {
        let select = select.to_owned();
        self.call(move |connection| {
            let statement = connection.prepare(&select)?;
            statement.execute(Vec::new())?;
            let width = statement.columns()?.len();
            while statement.fetch().map_err(|error| feed.broken(error))? {
                for at in 0..width {
                    let cell = statement
                        .cell(at, feed.wants_bytes())
                        .map_err(|error| feed.broken(error))?;
                    feed.push(cell.as_deref())?;
                }
                if feed.end_row()? {
                    Handle::current().block_on(feed.send())?;
                }
            }
            Handle::current().block_on(feed.send())
        })
        .await
    }

    async fn store(&mut self, target: &Target, rows: BoxStream<'_, Result<Rows>>) -> Result<u64> {
        let dialect = self.dialect();
        match target.mode {
            // Oracle and Teradata take one row to an INSERT.
            Mode::Insert => store::insert(self, dialect, target, rows, (1, "")).await,
            Mode::Update | Mode::Upsert => store::update(self, dialect, target, rows).await,
        }
    }

    async fn databases(&mut self) -> Result<Vec<String>> {
        let catalogs = [Some("%"), Some(""), Some(""), None];
        Ok(self.call(move |connection| answer(&connection.tables(catalogs)?)).await?.column(0))
    }

    async fn tables(&mut self, schema: Option<&str>, views: bool) -> Result<Vec<String>> {
        let (schema, kinds) =
            (schema.map(String::from), if views { "TABLE,VIEW" } else { "TABLE" });
        let listed = self.call(move |connection| {
            answer(&connection.tables([None, schema.as_deref(), Some("%"), Some(kinds)])?)
        });
        Ok(listed.await?.column(2))
    }

    async fn primary_key(&mut self, table: &Relation) -> Result<Vec<String>> {
        let Relation { schema, name } = table.clone();
        let keys = self
            .call(move |connection| answer(&connection.primary_keys(schema.as_deref(), &name)?));
        Ok(keys.await?.column(3))
    }

    async fn begin(&mut self) -> Result<()> {
        self.call(|connection| connection.begin()).await
    }

    async fn commit(&mut self) -> Result<()> {
        self.call(|connection| connection.commit()).await
    }
}
