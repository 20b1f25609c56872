//! A client that vanishes, stalls or never fetches frees its query, on every port.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Client, Hs2, PASSWORD, Server, http_client};

/// A query that lives exactly as long as a program that it runs.
struct Watched {
    sql: String,
    pid_file: std::path::PathBuf,
}

/// Gives rows without end.
const TALKING: &str = "yes";
/// Never gives a row.
const SILENT: &str = "sleep 3600";

impl Watched {
    fn new(server: &Server, program: &str) -> Self {
        let pid_file = server.path(&uuid::Uuid::new_v4().to_string());
        let script = format!("echo $$ > {}; exec {program}", pid_file.display());
        Self { sql: format!("SELECT TRANSFORM (1) USING 'sh -c \"{script}\"' AS (y)"), pid_file }
    }

    async fn started(&self) -> u32 {
        loop {
            match fs::read_to_string(&self.pid_file).unwrap_or_default().trim().parse() {
                Ok(pid) => return pid,
                Err(_) => pause().await,
            }
        }
    }

    async fn ended(&self) {
        let stat = format!("/proc/{}/stat", self.started().await);
        for _ in 0..6000 {
            if !fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z")) {
                return;
            }
            pause().await;
        }
        panic!("{} is still running", self.sql);
    }

    /// Drops `client`, and with it a connection, once the query runs.
    async fn outlive(&self, client: impl Future) {
        tokio::select! {
            _ = client => panic!("{} returned", self.sql),
            _ = self.started() => {}
        }
        self.ended().await;
    }
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}

fn impatient_server() -> Server {
    Server::start_with(|serve| _ = serve.arg("--stall-timeout=2"))
}

async fn post_statement(server: &Server, sql: &str) -> reqwest::Response {
    let post = async |path: &str, body: Value| {
        let request = http_client().post(format!("{}/api/v1/sessions{path}", server.url()));
        request.basic_auth("admin", Some(PASSWORD)).json(&body).send().await.unwrap()
    };
    let session: Value = post("", json!({})).await.json().await.unwrap();
    post(&format!("/{}/statements", session["id"].as_str().unwrap()), json!({ "sql": sql })).await
}

/// A pgwire connection that has sent a simple query, and reads nothing. Needs `--auth trust`.
async fn send_query(server: &Server, sql: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.addresses.pg).await.unwrap();
    let length = (sql.len() as u32 + 5).to_be_bytes();
    let messages = [&b"\0\0\0\x14\0\x03\0\0user\0admin\0\0Q"[..], &length, sql.as_bytes(), b"\0"];
    socket.write_all(&messages.concat()).await.unwrap();
    socket
}

#[tokio::test]
async fn a_client_that_vanishes() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    for program in [SILENT, TALKING] {
        let [binary, over_pg, over_api] = [(); 3].map(|()| Watched::new(&server, program));
        binary.outlive(async { server.hs2().await.run(&binary.sql).await }).await;
        let socket = send_query(&server, &over_pg.sql).await;
        let response = post_statement(&server, &over_api.sql).await;
        tokio::join!(over_pg.started(), over_api.started());
        drop((socket, response));
        tokio::join!(over_pg.ended(), over_api.ended());
    }
    let query = Watched::new(&server, SILENT);
    query.outlive(async { server.hs2_over_http().await.run(&query.sql).await }).await;
}

#[tokio::test]
async fn a_client_that_stops_reading() {
    let server = Server::start_with(|serve| _ = serve.args(["--auth=trust", "--stall-timeout=2"]));
    let [over_pg, over_api] = [(); 2].map(|()| Watched::new(&server, TALKING));
    let _socket = send_query(&server, &over_pg.sql).await;
    let _response = post_statement(&server, &over_api.sql).await;
    tokio::join!(over_pg.ended(), over_api.ended());
}

#[tokio::test]
async fn a_hive_client_that_never_fetches() {
    let server = impatient_server();
    let never_fetch = async |mut client: Hs2| {
        let query = Watched::new(&server, TALKING);
        let operation = client.execute(&query.sql, false).await.unwrap();
        query.ended().await;
        let error = client.fetch(&operation, 1).await.unwrap_err();
        assert!(error.message.contains("no fetch came"), "{error}");
        assert_eq!(client.text("SELECT 1").await, "1");
    };
    let never_poll = async {
        let query = Watched::new(&server, SILENT);
        server.hs2_over_http().await.execute(&query.sql, true).await.unwrap();
        query.ended().await;
    };
    let (binary, over_http) = (server.hs2().await, server.hs2_over_http().await);
    tokio::join!(never_fetch(binary), never_fetch(over_http), never_poll);
}

#[tokio::test]
async fn a_client_that_stops_within_a_message() {
    let server = impatient_server();
    let mut socket = server.hs2().await.into_socket();
    socket.write_all(b"\x80\x01\0\x01\0\0\0\x09Get").await.unwrap();
    assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
}
