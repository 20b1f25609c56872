//! A pgwire client, on tokio-postgres.

use std::net::SocketAddr;

use skep_expr::{Zone, parse, print};
use tokio_postgres::types::Type;
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};

use super::{Client, Rows, SqlError};

pub struct Pg(pub tokio_postgres::Client);

impl From<tokio_postgres::Error> for SqlError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(sent) = error.as_db_error() else {
            return Self { sqlstate: String::new(), message: format!("lost: {error:?}") };
        };
        let hint = sent.hint().map(|hint| format!(". Hint: {hint}")).unwrap_or_default();
        Self { sqlstate: sent.code().code().into(), message: format!("{}{hint}", sent.message()) }
    }
}

impl Pg {
    pub async fn connect(
        address: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<Self, SqlError> {
        let mut config = Config::new();
        config.hostaddr(address.ip()).port(address.port()).user(user).password(password);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }
}

#[async_trait::async_trait]
impl Client for Pg {
    async fn run(&mut self, sql: &str) -> Result<Rows, SqlError> {
        // The simple protocol sends text, but tokio-postgres keeps its column types to itself.
        let described = self.0.prepare(sql).await;
        let mut columns = described.iter().flat_map(|statement| statement.columns());
        let zone = match columns.any(|column| *column.type_() == Type::TIMESTAMPTZ) {
            true => {
                Zone::parse(&Zone::id_from_postgres(&self.text("SHOW TimeZone").await)).unwrap()
            }
            false => Zone::default(),
        };
        let mut rows = Rows::new();
        for message in self.0.simple_query(sql).await? {
            let SimpleQueryMessage::Row(row) = message else { continue };
            let columns = described.as_ref().expect("what ran can be described").columns();
            assert_eq!(columns.len(), row.len(), "the described columns of {sql}");
            let cell = |index: usize| match (row.get(index), columns[index].type_()) {
                (None, _) => "NULL".into(),
                (Some(flag), &Type::BOOL) => (flag == "t").to_string(),
                (Some(escaped), &Type::BYTEA) => {
                    String::from_utf8_lossy(&hex::decode(&escaped[2..]).unwrap()).into()
                }
                (Some(instant), &Type::TIMESTAMPTZ) => {
                    let nanos = parse::timestamp_local_tz(instant.as_bytes(), zone).expect(instant);
                    let mut text = String::new();
                    print::timestamp_local_tz(nanos, zone, &mut text);
                    text
                }
                (Some(text), _) => text.into(),
            };
            rows.push((0..row.len()).map(cell).collect());
        }
        Ok(rows)
    }
}
