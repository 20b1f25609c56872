//! A small HiveServer2 client, over NOSASL or HTTP.

use std::net::SocketAddr;

use skep::thrift::{Limits, Message, MessageKind, Struct, Value, wire_type};
use skep_expr::print;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Client, Rows, SqlError, http_client};

const NO_LIMITS: Limits = Limits { bytes: usize::MAX, values: usize::MAX };
const FLOAT_TYPE: i64 = 5;

pub struct Hs2 {
    transport: Transport,
    /// The session's handle.
    pub session: Struct,
}

enum Transport {
    Socket(BufReader<TcpStream>),
    /// A request that lacks only its body.
    Http(Box<reqwest::RequestBuilder>),
}

impl Transport {
    async fn exchange(&mut self, request: Vec<u8>) -> std::io::Result<Message> {
        match self {
            Self::Socket(socket) => {
                socket.write_all(&request).await?;
                Message::read(socket, NO_LIMITS).await
            }
            Self::Http(post) => {
                let response = post.try_clone().unwrap().body(request).send().await;
                let response = response.and_then(reqwest::Response::error_for_status);
                let bytes = response.map_err(std::io::Error::other)?.bytes().await.unwrap();
                Message::read(&mut &bytes[..], NO_LIMITS).await
            }
        }
    }
}

/// A `map<string, string>`.
pub fn settings(pairs: &[(&str, &str)]) -> Value {
    let entries = pairs.iter().map(|&(key, value)| (key.into(), value.into()));
    Value::Map(wire_type::BYTES, wire_type::BYTES, entries.collect())
}

fn text(fields: &Struct, id: i16) -> String {
    String::from_utf8_lossy(fields.bytes(id).unwrap_or_default()).into()
}

impl Hs2 {
    /// A connection with no session.
    pub async fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { transport: Transport::Socket(BufReader::new(socket)), session: Struct::default() }
    }

    pub async fn connect(
        address: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<Self, SqlError> {
        Self::open(address, Struct::of(1, 9).with(2, user).with(3, password)).await
    }

    /// `request` is a `TOpenSessionReq`.
    pub async fn open(address: SocketAddr, request: Struct) -> Result<Self, SqlError> {
        Self::dial(address).await.open_session(request).await
    }

    pub async fn over_http(
        address: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<Self, SqlError> {
        let post = http_client().post(format!("http://{address}/cliservice"));
        let transport = Transport::Http(post.basic_auth(user, Some(password)).into());
        Self { transport, session: Struct::default() }.open_session(Struct::of(1, 9)).await
    }

    async fn open_session(mut self, request: Struct) -> Result<Self, SqlError> {
        self.session = self.call("OpenSession", request).await?.child(3).unwrap().clone();
        Ok(self)
    }

    /// The same connection, with another's session.
    pub fn with_session_of(self, other: &Self) -> Self {
        Self { session: other.session.clone(), ..self }
    }

    pub fn into_socket(self) -> BufReader<TcpStream> {
        let Transport::Socket(socket) = self.transport else { panic!("HTTP has no one socket") };
        socket
    }

    /// Sends a request struct, and gives the response struct if its status is a success.
    pub async fn call(&mut self, method: &str, request: Struct) -> Result<Struct, SqlError> {
        let response = self.send(method, request).await?;
        let status = response.child(1).unwrap();
        match status.integer(1) {
            Some(0) => Ok(response),
            _ => Err(SqlError { sqlstate: text(status, 3), message: text(status, 5) }),
        }
    }

    async fn send(&mut self, method: &str, request: Struct) -> Result<Struct, SqlError> {
        let (kind, method, mut bytes) = (MessageKind::Call, method.into(), Vec::new());
        Message { kind, method, sequence: 0, body: Struct::of(1, request) }.encode(&mut bytes);
        let lost = |error| SqlError { sqlstate: String::new(), message: format!("lost: {error}") };
        let mut reply = self.transport.exchange(bytes).await.map_err(lost)?.body;
        match reply.0.pop() {
            Some((0, Value::Struct(response))) => Ok(response),
            _ => Err(SqlError { sqlstate: String::new(), message: text(&reply, 1) }),
        }
    }

    pub async fn query_id(&mut self, operation: &Struct) -> String {
        text(&self.send("GetQueryId", operation.clone()).await.unwrap(), 1)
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
