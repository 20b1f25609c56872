//! MySQL and MariaDB. Rows are read by prepared statements, since the text protocol rounds a FLOAT.

use std::io::Write;

use async_trait::async_trait;
use futures::stream::BoxStream;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{Column, Conn, DriverError, OptsBuilder, SslOpts, Value};
use skep_expr::print;
use skep_model::{Error, HiveType, Result, error};

use super::store::{self, Statements};
use super::tls::Check;
use super::url::{Server, ZeroDates};
use super::{Answer, Class, Dialect, Field, Link, Mode, Parameter, Relation, Rows, Target};
use super::{refusal, with_causes};
use crate::decode::Feed;

const SQL: Dialect = Dialect::MySql;
const BINARY_CHARSET: u16 = 63;
const ROWS_PER_INSERT: usize = 1024;

struct MySql {
    connection: Conn,
    counts_in_tinyint: bool,
    zero_dates: ZeroDates,
}

fn failed(cause: mysql_async::Error) -> Error {
    match cause {
        mysql_async::Error::Server(said) => refusal(&said.state, said.message),
        other => error!(Io, "{}", with_causes(&other)),
    }
}

pub(super) async fn connect(server: &Server) -> Result<Box<dyn Link>> {
    let mut setup = vec![
        "SET NAMES utf8mb4".to_owned(),
        // Without the first, a value that does not fit is cut short. A reader may pause for long.
        "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES'), \
         net_write_timeout = 3600, autocommit = 1"
            .into(),
    ];
    setup.extend(server.settings.iter().map(|settings| format!("SET {settings}")));
    let options = OptsBuilder::default()
        .ip_or_hostname(&server.host)
        .tcp_port(server.port)
        .prefer_socket(false)
        .tcp_keepalive(Some(std::time::Duration::from_secs(60)))
        .user(Some(&server.user))
        .pass(server.password.as_ref())
        .db_name(Some(&server.database).filter(|name| !name.is_empty()))
        .client_found_rows(true)
        .init(setup);
    let (check, trusted) = (server.tls.check, server.tls.trusted()?);
    // The driver cannot check a certificate without its host name too.
    let tls = SslOpts::default()
        .with_disable_built_in_roots(check >= Check::Authority)
        .with_root_certs(trusted.iter().map(|certificate| certificate.to_vec().into()).collect())
        .with_danger_accept_invalid_certs(check < Check::Authority);
    let connection =
        match Conn::new(options.clone().ssl_opts((check > Check::Off).then_some(tls))).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                if check == Check::IfOffered =>
            {
                Conn::new(options).await
            }
            connection => connection,
        };
    let Server { counts_in_tinyint, zero_dates, .. } = *server;
    Ok(Box::new(MySql { connection: connection.map_err(failed)?, counts_in_tinyint, zero_dates }))
}

impl MySql {
    async fn has_transactions(&mut self, Relation { schema, name }: &Relation) -> Result<bool> {
        let schema = schema.as_ref().map_or(Ok("DATABASE()".into()), |name| SQL.string(name))?;
        let sql = format!(
            "SELECT transactions FROM information_schema.tables JOIN information_schema.engines \
             USING (engine) WHERE table_schema = {schema} AND table_name = {}",
            SQL.string(name)?
        );
        Ok(self.query(&sql).await?.column(0) != ["NO"])
    }

    fn field(&self, column: &Column) -> Field {
        use ColumnType::*;
        let (name, flags) = (&*column.name_str(), column.flags());
        let is_unsigned = flags.contains(ColumnFlags::UNSIGNED_FLAG);
        let (length, digits) = (column.column_length(), column.decimals());
        let ty = match column.column_type() {
            MYSQL_TYPE_BIT if length == 1 => HiveType::Boolean,
            MYSQL_TYPE_TINY if length == 1 && !self.counts_in_tinyint => HiveType::Boolean,
            MYSQL_TYPE_TINY if !is_unsigned => HiveType::TinyInt,
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_YEAR => {
                HiveType::Int
            }
            MYSQL_TYPE_LONG if !is_unsigned => HiveType::Int,
            MYSQL_TYPE_LONG => HiveType::BigInt,
            MYSQL_TYPE_LONGLONG if !is_unsigned => HiveType::BigInt,
            MYSQL_TYPE_BIT if length < 64 => HiveType::BigInt,
            MYSQL_TYPE_LONGLONG | MYSQL_TYPE_BIT => HiveType::Decimal(20, 0),
            MYSQL_TYPE_FLOAT => HiveType::Float,
            MYSQL_TYPE_DOUBLE => HiveType::Double,
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                // The length counts the sign and the point.
                let precision = i64::from(length) - i64::from(!is_unsigned) - i64::from(digits > 0);
                return Field::decimal(name, precision, digits.into());
            }
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => HiveType::Date,
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
                return Field { digits: digits.min(6), ..Field::value(name, HiveType::Timestamp) };
            }
            MYSQL_TYPE_TIME => HiveType::String,
            MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => return Field::text(name, Class::Textual),
            _ if column.character_set() == BINARY_CHARSET => HiveType::Binary,
            MYSQL_TYPE_STRING => return Field::text(name, Class::Textual),
            _ => return Field::text(name, Class::Characters),
        };
        Field::value(name, ty)
    }
}

/// A value as the text that [`Link`] deals in. `buffer` holds it unless it is bytes already.
fn text<'a>(
    value: &'a Value,
    column: &Column,
    zero: ZeroDates,
    buffer: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    buffer.clear();
    let fraction = |micros: u32, buffer: &mut Vec<u8>| {
        let digits = usize::from(column.decimals().min(6));
        buffer.extend(format!(".{micros:06}").bytes().take(if digits == 0 {
            0
        } else {
            digits + 1
        }));
    };
    match *value {
        Value::NULL => return None,
        Value::Bytes(ref bits) if column.column_type() == ColumnType::MYSQL_TYPE_BIT => {
            _ = write!(
                buffer,
                "{}",
                bits.iter().fold(0_u64, |all, &byte| all << 8 | u64::from(byte))
            );
        }
        Value::Bytes(ref bytes) => return Some(bytes),
        Value::Int(number) => print::integer(number, buffer),
        Value::UInt(number) => _ = write!(buffer, "{number}"),
        Value::Float(number) => print::float(number, buffer),
        Value::Double(number) => print::double(number, buffer),
        Value::Date(0, 0, 0, ..) if zero == ZeroDates::Null => return None,
        Value::Date(year, month, day, hour, minute, second, micros) => {
            let is_rounded = (year, month, day, zero) == (0, 0, 0, ZeroDates::Rounded);
            let (year, month, day) = if is_rounded { (1, 1, 1) } else { (year, month, day) };
            _ = write!(buffer, "{year:04}-{month:02}-{day:02}");
            if column.column_type() != ColumnType::MYSQL_TYPE_DATE {
                _ = write!(buffer, " {hour:02}:{minute:02}:{second:02}");
                fraction(micros, buffer);
            }
        }
        Value::Time(is_negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            _ = write!(buffer, "{sign}{hours:02}:{minute:02}:{second:02}");
            fraction(micros, buffer);
        }
    }
    Some(buffer)
}

/// Numbers go as numbers: a BIT column would take the bytes of their text.
fn parameter(&(field, cell): &Parameter) -> Value {
    let Some(bytes) = cell else { return Value::NULL };
    let number = str::from_utf8(bytes).ok().and_then(|text| match field.ty {
        HiveType::Float => text.parse().ok().filter(|it: &f32| it.is_finite()).map(Value::Float),
        HiveType::Decimal(_, 0) => text.parse().ok().map(Value::UInt),
        ref ty if ty.is_integer() || *ty == HiveType::Boolean => text.parse().ok().map(Value::Int),
        _ => None,
    });
    number.unwrap_or_else(|| Value::Bytes(bytes.into()))
}

#[async_trait]
impl Statements for MySql {
    async fn execute(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<u64> {
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        self.connection.exec_drop(sql, parameters).await.map_err(failed)?;
        Ok(self.connection.affected_rows())
    }
}

#[async_trait]
impl Link for MySql {
    fn dialect(&self) -> Dialect {
        SQL
    }

    async fn query(&mut self, sql: &str) -> Result<Answer> {
        let mut result = self.connection.query_iter(sql).await.map_err(failed)?;
        let names = result.columns_ref().iter().map(|column| column.name_str().into()).collect();
        let (mut answer, mut buffer) = (Answer { names, ..Answer::default() }, Vec::new());
        while let Some(row) = result.next().await.map_err(failed)? {
            let cells = row.columns_ref().iter().enumerate().map(|(at, column)| {
                Some(
                    String::from_utf8_lossy(text(
                        row.as_ref(at)?,
                        column,
                        ZeroDates::Kept,
                        &mut buffer,
                    )?)
                    .into(),
                )
            });
            answer.push(cells.collect())?;
        }
        answer.changed = result.affected_rows();
        result.drop_result().await.map_err(failed)?;
        Ok(answer)
    }

    async fn describe(&mut self, select: &str) -> Result<Vec<Field>> {
        let statement = self.connection.prep(select).await.map_err(failed)?;
        Ok(statement.columns().iter().map(|column| self.field(column)).collect())
    }

    async fn read(&mut self, select: &str, mut feed: Feed) -> Result<()> {
        let mut result = self.connection.exec_iter(select, ()).await.map_err(failed)?;
        let mut buffer = Vec::new();
        while let Some(row) = result.next().await.map_err(|cause| feed.broken(failed(cause)))? {
            for (at, column) in row.columns_ref().iter().enumerate() {
                let value = row.as_ref(at).unwrap_or(&Value::NULL);
                feed.push(text(value, column, self.zero_dates, &mut buffer))?;
            }
            if feed.end_row()? {
                feed.send().await?;
            }
        }
        feed.send().await
    }

    async fn store(&mut self, target: &Target, rows: BoxStream<'_, Result<Rows>>) -> Result<u64> {
        let can_undo = self.has_transactions(&target.table).await?;
        let suffix = match target.mode {
            Mode::Insert | Mode::Update => String::new(),
            // As in Sqoop, the table's unique keys find the row.
            Mode::Upsert => {
                let names =
                    target.assigned().into_iter().map(|at| SQL.name(&target.fields[at].name));
                let values: Vec<_> = names.map(|name| format!("{name} = VALUES({name})")).collect();
                format!(" ON DUPLICATE KEY UPDATE {}", values.join(", "))
            }
        };
        // Where a failed INSERT keeps some of its rows, only a single one can be blamed.
        let most = if can_undo { ROWS_PER_INSERT } else { 1 };
        let stored = match target.mode {
            Mode::Update => store::update(self, SQL, target, rows).await,
            _ => store::insert(self, SQL, target, rows, (most, &suffix)).await,
        };
        let warning = "the table's engine has no transactions, so it keeps the rows written so far";
        stored.map_err(|error| if can_undo { error } else { error.with_hint(warning) })
    }

    async fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self.query("SHOW DATABASES").await?.column(0))
    }

    async fn tables(&mut self, schema: Option<&str>, views: bool) -> Result<Vec<String>> {
        let from = schema.map(|name| format!("FROM {}", SQL.name(name))).unwrap_or_default();
        let only = if views { "" } else { "WHERE Table_type NOT IN ('VIEW', 'SEQUENCE')" };
        Ok(self.query(&format!("SHOW FULL TABLES {from} {only}")).await?.column(0))
    }

    async fn primary_key(&mut self, table: &Relation) -> Result<Vec<String>> {
        const COLUMN_NAME: usize = 4;
        let sql = format!("SHOW KEYS FROM {} WHERE Key_name = 'PRIMARY'", SQL.table(table));
        Ok(self.query(&sql).await?.column(COLUMN_NAME))
    }
}
