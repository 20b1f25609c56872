//! A small HiveServer2 client, over NOSASL.

use std::net::SocketAddr;

use skep::thrift::{Limits, Message, MessageKind, Struct, Value};
use skep_expr::print;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Client, Rows, SqlError};

const NO_LIMITS: Limits = Limits { bytes: usize::MAX, values: usize::MAX };
const FLOAT_TYPE: i64 = 5;

pub struct Hs2 {
    pub socket: BufReader<TcpStream>,
    /// The session's handle.
    pub session: Struct,
}

fn text(fields: &Struct, id: i16) -> String {
    String::from_utf8_lossy(fields.bytes(id).unwrap_or_default()).into()
}

impl Hs2 {
    /// A connection with no session.
    pub async fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket: BufReader::new(socket), session: Struct::default() }
    }

    pub async fn connect(
        address: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<Self, SqlError> {
        let mut client = Self::dial(address).await;
        let opened = client.call("OpenSession", Struct::of(1, 9).with(2, user).with(3, password));
        client.session = opened.await?.child(3).unwrap().clone();
        Ok(client)
    }

    /// Sends a request struct, and gives the response struct if its status is a success.
    pub async fn call(&mut self, method: &str, request: Struct) -> Result<Struct, SqlError> {
        let (kind, method, mut bytes) = (MessageKind::Call, method.into(), Vec::new());
        Message { kind, method, sequence: 0, body: Struct::of(1, request) }.encode(&mut bytes);
        let lost = |error| SqlError { sqlstate: String::new(), message: format!("lost: {error}") };
        self.socket.write_all(&bytes).await.map_err(lost)?;
        let mut reply = Message::read(&mut self.socket, NO_LIMITS).await.map_err(lost)?.body;
        let Some((0, Value::Struct(response))) = reply.0.pop() else {
            return Err(SqlError { sqlstate: String::new(), message: text(&reply, 1) });
        };
        let status = response.child(1).unwrap();
        match status.integer(1) {
            Some(0) => Ok(response),
            _ => Err(SqlError { sqlstate: text(status, 3), message: text(status, 5) }),
        }
    }

    /// The start of a request about the session.
    pub fn request(&self) -> Struct {
        Struct::of(1, self.session.clone())
    }

    /// Gives the start of a request about the new operation.
    pub async fn start(&mut self, method: &str, request: Struct) -> Result<Struct, SqlError> {
        Ok(Struct::of(1, self.call(method, request).await?.child(2).unwrap().clone()))
    }

    pub async fn execute(&mut self, sql: &str, run_async: bool) -> Result<Struct, SqlError> {
        self.start("ExecuteStatement", self.request().with(2, sql).with(4, run_async)).await
    }

    /// The name and the `TTypeId` of each column.
    pub async fn columns(&mut self, operation: &Struct) -> Result<Vec<(String, i64)>, SqlError> {
        let response = self.call("GetResultSetMetadata", operation.clone()).await?;
        let column = |column: &Value| {
            let column = column.as_struct()?;
            let ty = column.child(2)?.list(1)[0].as_struct()?.child(1)?.integer(1)?;
            Some((text(column, 1), ty))
        };
        Ok(response.child(2).unwrap().list(1).iter().map(|c| column(c).unwrap()).collect())
    }

    pub async fn fetch(&mut self, operation: &Struct, max_rows: i64) -> Result<Rows, SqlError> {
        let columns = self.columns(operation).await?;
        let response = self.call("FetchResults", operation.clone().with(3, max_rows)).await?;
        let mut rows = Rows::new();
        for (column, (_, ty)) in response.child(3).unwrap().list(3).iter().zip(columns) {
            let data = column.as_struct().unwrap().0[0].1.as_struct().unwrap();
            let nulls = data.bytes(2).unwrap();
            rows.resize(data.list(1).len(), Vec::new());
            for (index, value) in data.list(1).iter().enumerate() {
                let is_null = nulls[index / 8] >> (index % 8) & 1 == 1;
                rows[index].push(if is_null { "NULL".into() } else { render(value, ty) });
            }
        }
        Ok(rows)
    }

    /// Fetches to the end, and closes the operation.
    pub async fn finish(&mut self, operation: Struct) -> Result<Rows, SqlError> {
        let mut rows = Rows::new();
        loop {
            let fetched = self.fetch(&operation, 1000).await?;
            if fetched.is_empty() {
                self.call("CloseOperation", operation).await?;
                return Ok(rows);
            }
            rows.extend(fetched);
        }
    }
}

fn render(value: &Value, ty: i64) -> String {
    let mut text = String::new();
    match value {
        Value::Bool(flag) => text = flag.to_string(),
        Value::Double(number) if ty == FLOAT_TYPE => print::float(*number as f32, &mut text),
        Value::Double(number) => print::double(*number, &mut text),
        Value::Bytes(bytes) => text = String::from_utf8_lossy(bytes).into(),
        integer => text = integer.as_integer().unwrap().to_string(),
    }
    text
}

#[async_trait::async_trait]
impl Client for Hs2 {
    async fn run(&mut self, sql: &str) -> Result<Rows, SqlError> {
        let operation = self.execute(sql, false).await?;
        self.finish(operation).await
    }
}
