//! PostgreSQL.

mod read;
mod write;

use std::pin::pin;

use async_trait::async_trait;
use futures::future::{BoxFuture, Fuse};
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use skep_expr::Zone;
use skep_model::{Error, HiveType, Result, error};
use tokio_postgres::config::SslMode;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Column, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Check;
use super::url::Server;
use super::{
    Answer, Class, Dialect, Field, Link, Mode, Relation, Rows, Target, refusal, with_causes,
};
use crate::decode::Feed;

const SQL: Dialect = Dialect::Postgres;

struct Postgres {
    client: Client,
    socket: Socket,
}

/// What moves the client's messages. It runs in the task that waits for them, since a task of its
/// own would have to wake that one for every few kilobytes. Dropping it stops the server's work.
struct Socket(Fuse<BoxFuture<'static, ()>>);

impl Socket {
    async fn serve<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            // The work fails by itself once the socket is gone.
            () = &mut self.0 => work.await,
            done = &mut work => done,
        }
    }
}

fn failed(cause: tokio_postgres::Error) -> Error {
    let Some(said) = cause.as_db_error() else { return error!(Io, "{}", with_causes(&cause)) };
    let detail = said.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    refusal(said.code().code(), format!("{}{detail}", said.message()))
}

pub(super) async fn connect(server: &Server, zone: Zone) -> Result<Box<dyn Link>> {
    let mut config = Config::new();
    config.host(&server.host).port(server.port).application_name("skep");
    config.user(&server.user).dbname(&server.database).ssl_mode(match server.tls.check {
        Check::Off => SslMode::Disable,
        Check::IfOffered => SslMode::Prefer,
        _ => SslMode::Require,
    });
    server.password.as_ref().inspect(|password| _ = config.password(password));
    server.settings.as_ref().inspect(|settings| _ = config.options(*settings));
    config.keepalives_idle(std::time::Duration::from_secs(60));
    let tls = MakeRustlsConnect::new(server.tls.client_config()?);
    let (client, connection) = config.connect(tls).await.map_err(failed)?;
    let mut link = Postgres { client, socket: Socket(connection.map(drop).boxed().fuse()) };

    let zone = match zone {
        // To PostgreSQL, a name such as GMT+8 lies west of Greenwich.
        Zone::Fixed(seconds) => (f64::from(seconds) / 3600.0).to_string(),
        named => SQL.string(&named.to_string())?,
    };
    let mut setup = format!(
        "SET TIME ZONE {zone}; SET DateStyle = ISO; SET IntervalStyle = postgres; \
         SET extra_float_digits = 3; SET bytea_output = hex"
    );
    if let Some(schema) = &server.schema {
        setup += &format!("; SELECT set_config('search_path', {}, false)", SQL.string(schema)?);
    }
    link.query(&setup).await?;
    Ok(Box::new(link))
}

fn field(column: &Column) -> Field {
    let (name, modifier) = (column.name(), column.type_modifier());
    let digits = u8::try_from(modifier).unwrap_or(6);
    let ty = match *column.type_() {
        Type::BOOL => HiveType::Boolean,
        Type::INT2 | Type::INT4 => HiveType::Int,
        Type::INT8 | Type::OID => HiveType::BigInt,
        Type::FLOAT4 => HiveType::Float,
        Type::FLOAT8 => HiveType::Double,
        Type::BYTEA => HiveType::Binary,
        Type::DATE => HiveType::Date,
        Type::TIMESTAMP => return Field { digits, ..Field::value(name, HiveType::Timestamp) },
        Type::TIMESTAMPTZ => {
            return Field { digits, ..Field::value(name, HiveType::TimestampLocalTz) };
        }
        Type::NUMERIC => {
            let shape = i64::from(modifier) - 4;
            return Field::decimal(name, shape >> 16, shape & 0xFFFF);
        }
        Type::TIME | Type::TIMETZ | Type::MONEY => HiveType::String,
        Type::TEXT | Type::VARCHAR => return Field::text(name, Class::Characters),
        _ => return Field::text(name, Class::Textual),
    };
    Field::value(name, ty)
}

async fn query(client: &Client, sql: &str) -> Result<Answer> {
    let mut messages = pin!(client.simple_query_raw(sql).await.map_err(failed)?);
    let mut answer = Answer::default();
    while let Some(message) = messages.try_next().await.map_err(failed)? {
        match message {
            SimpleQueryMessage::RowDescription(columns) => {
                let names = columns.iter().map(|column| column.name().into()).collect();
                answer = Answer { names, ..Answer::default() };
            }
            SimpleQueryMessage::Row(row) => {
                answer.push((0..row.len()).map(|at| row.get(at).map(String::from)).collect())?;
            }
            SimpleQueryMessage::CommandComplete(count) => answer.changed += count,
            _ => {}
        }
    }
    Ok(answer)
}

#[async_trait]
impl Link for Postgres {
    fn dialect(&self) -> Dialect {
        SQL
    }

    async fn query(&mut self, sql: &str) -> Result<Answer> {
        self.socket.serve(query(&self.client, sql)).await
    }

    async fn describe(&mut self, select: &str) -> Result<Vec<Field>> {
        let statement = self.socket.serve(self.client.prepare(select)).await.map_err(failed)?;
        Ok(statement.columns().iter().map(field).collect())
    }

    async fn read(&mut self, select: &str, feed: Feed) -> Result<()> {
        self.socket.serve(read::copy_out(&self.client, select, feed)).await
    }

    async fn store(&mut self, target: &Target, rows: BoxStream<'_, Result<Rows>>) -> Result<u64> {
        let (Self { client, socket }, table) = (self, SQL.table(&target.table));
        match target.mode {
            Mode::Insert => {
                socket.serve(write::copy_in(client, &table, &target.fields, rows)).await
            }
            Mode::Update | Mode::Upsert => socket.serve(write::update(client, target, rows)).await,
        }
    }

    async fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self
            .query("SELECT datname FROM pg_database WHERE NOT datistemplate ORDER BY 1")
            .await?
            .column(0))
    }

    async fn tables(&mut self, schema: Option<&str>, views: bool) -> Result<Vec<String>> {
        let schema = schema.map_or(Ok("current_schema()".into()), |name| SQL.string(name))?;
        let kinds = if views { "'r', 'p', 'f', 'v', 'm'" } else { "'r', 'p'" };
        let sql = format!(
            "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE nspname = {schema} AND relkind IN ({kinds}) AND NOT relispartition ORDER BY 1"
        );
        Ok(self.query(&sql).await?.column(0))
    }

    async fn primary_key(&mut self, table: &Relation) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid \
             WHERE indrelid = {}::regclass AND indisprimary AND attnum = ANY(indkey) \
             ORDER BY array_position(indkey, attnum)",
            SQL.string(&SQL.table(table))?
        );
        Ok(self.query(&sql).await?.column(0))
    }
}
