//! Mistaken, malformed and enormous input gets an answer, and harms nobody else.

use std::net::SocketAddr;

use skep::thrift::{Message, MessageKind, Struct};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Client, Server, http_client};

#[tokio::test]
async fn an_error_has_a_line_a_column_and_a_sqlstate() {
    let server = Server::start();
    server.hs2().await.text("CREATE TABLE t (a INT)").await;
    let cases = [
        ("SELECT a\nFROM t WHERE )", "line 2:14", ["42000", "42601"]),
        ("SELECT a\n  FROM missing", "line 2:8", ["42S02", "42P01"]),
        ("SELECT a,\n  b FROM t", "line 2:3", ["42000", "42703"]),
        ("SELECT\n  nonesuch(a) FROM t", "line 2:3", ["42000", "42883"]),
        ("SELECT\n  a + array(1) FROM t", "line 2:", ["42000", "42804"]),
    ];
    for (port, mut client) in server.both_ports().await.into_iter().enumerate() {
        for (sql, place, sqlstates) in cases {
            let error = client.error(sql).await;
            assert!(error.message.contains(place), "{sql}: {error}");
            assert_eq!(error.sqlstate, sqlstates[port], "{sql}: {error}");
        }
    }
}

#[tokio::test]
async fn enormous_statements_are_answered_or_refused() {
    let server = Server::start();
    let long = |megabytes: usize| format!("SELECT length('{}')", "x".repeat(megabytes << 20));
    let deep = format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000));
    for mut client in server.both_ports().await {
        assert_eq!(client.text(&long(10)).await, "10485760");
        assert_eq!(client.error(&long(20)).await.sqlstate, "54000");
        assert_eq!(client.error(&deep).await.sqlstate, "54000");
        assert_eq!(client.text("SELECT 1").await, "1");
    }
}

#[tokio::test]
async fn long_generated_statements_work() {
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text("CREATE TABLE t AS SELECT explode(array(7, 8, 6000)) AS a").await;
    let chain = |count: u32, link: &str, term: &dyn Fn(u32) -> String| {
        (0..count).map(term).collect::<Vec<_>>().join(link)
    };
    let all = chain(5000, " AND ", &|i| format!("a <> {i}"));
    let any = chain(5000, " OR ", &|i| format!("a = {i}"));
    let union = chain(500, " UNION ALL ", &|i| format!("SELECT {i} AS a"));
    assert_eq!(client.text(&format!("SELECT sum(a) FROM t WHERE {all}")).await, "6000");
    assert_eq!(client.text(&format!("SELECT sum(a) FROM t WHERE {any}")).await, "15");
    assert_eq!(client.text(&format!("SELECT sum(a) FROM ({union}) u")).await, "124750");
}

/// Sends `bytes`, and gives what the server says before it hangs up. The client never hangs up, so
/// this returns only if the server refuses the bytes rather than waiting for more.
async fn last_words(mut socket: impl AsyncRead + AsyncWrite + Unpin, bytes: &[u8]) -> String {
    let mut answer = Vec::new();
    _ = socket.write_all(bytes).await;
    _ = socket.read_to_end(&mut answer).await;
    String::from_utf8_lossy(&answer).into()
}

/// A connection that has sent `login`.
async fn dial(address: SocketAddr, login: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(login).await.unwrap();
    socket
}

fn call(body: Struct) -> Vec<u8> {
    let mut bytes = Vec::new();
    Message { kind: MessageKind::Call, method: "GetInfo".into(), sequence: 0, body }
        .encode(&mut bytes);
    bytes
}

#[tokio::test]
async fn a_bad_thrift_frame_ends_its_connection_alone() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    let (address, mut bystander) = (server.addresses.hs2, server.hs2().await);
    let empty = call(Struct::default());
    let with_field = |field: &[u8]| [&empty[..empty.len() - 1], field].concat();
    let bad_messages = [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        b"\x80\x01\x00\x01\xff\xff\xff\xff".to_vec(),
        with_field(b"\x0b\x00\x01\x7f\xff\xff\xff"),
        with_field(b"\x0f\x00\x01\x02\x7f\xff\xff\xff"),
        with_field(b"\x63\x00\x01"),
        with_field(&b"\x0c\x00\x01".repeat(10_000)),
    ];
    let sasl = b"\x01\0\0\0\x05PLAIN\x02\0\0\0\x04\0u\0p";
    for message in &bad_messages {
        last_words(dial(address, b"").await, message).await;
        last_words(server.hs2().await.into_socket(), message).await;
        let frame = [&(message.len() as u32).to_be_bytes()[..], message].concat();
        last_words(dial(address, sasl).await, &frame).await;
    }
    last_words(dial(address, b"").await, b"\x01\x7f\xff\xff\xff").await;
    last_words(dial(address, sasl).await, b"\x7f\xff\xff\xff").await;
    // A megabyte is fine after a login, and not before.
    last_words(dial(address, b"").await, &with_field(b"\x0b\x00\x01\x00\x10\x00\x00")).await;
    let kerberos = b"\x01\0\0\0\x06GSSAPI\x02\0\0\0\0";
    assert!(last_words(dial(address, b"").await, kerberos).await.contains("no Kerberos keytab"));
    assert_eq!(bystander.text("SELECT 1").await, "1");
}

#[tokio::test]
async fn a_bad_pgwire_frame_ends_its_connection_alone() {
    let startup = b"\0\0\0\x10\0\x03\0\0user\0u\0\0";
    let bad_startups: [&[u8]; 4] =
        [b"\0\0\0\0", b"\0\x10\0\0", b"\0\0\0\x08\0\x09\0\0", b"\0\0\0\x0a\0\x03\0\0us"];
    let bad_messages: [&[u8]; 6] = [
        b"Q\x7f\xff\xff\xff",
        b"Q\0\0\0\x01",
        b"Q\0\0\0\x05x",
        b"?\0\0\0\x04",
        b"B\0\0\0\x0e\0\0\0\0\0\x01\x7f\xff\xff\xff",
        b"p\0\0\0\x06x\0",
    ];
    // With a password, these messages arrive in the middle of the login; with trust, after it.
    for auth in ["--auth=password", "--auth=trust"] {
        let server = Server::start_with(|serve| _ = serve.arg(auth));
        let mut bystander = server.pg().await;
        let before = bad_startups.iter().map(|bytes| (&b""[..], bytes));
        for (login, bytes) in before.chain(bad_messages.iter().map(|bytes| (&startup[..], bytes))) {
            let answer = last_words(dial(server.addresses.pg, login).await, bytes).await;
            assert!(answer.contains("FATAL\0C08P01"), "{bytes:?}: {answer:?}");
        }
        assert_eq!(bystander.text("SELECT 1").await, "1");
    }
}

#[tokio::test]
async fn a_bad_http_request_is_refused_alone() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    let answer =
        last_words(dial(server.addresses.http, b"").await, b"\x80\x01\0\x01\r\n\r\n").await;
    assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");

    let http = http_client();
    let open = || http.post(format!("{}/api/v1/sessions", server.url()));
    let logged_in = |body: String| {
        open().basic_auth("u", Some("")).header("content-type", "application/json").body(body)
    };
    assert_eq!(open().send().await.unwrap().status(), 401);
    assert_eq!(logged_in("{".into()).send().await.unwrap().status(), 400);
    let thrift = http.post(server.url() + "/cliservice").basic_auth("u", Some("")).body("{}");
    assert_eq!(thrift.send().await.unwrap().status(), 400);
    // The server may hang up before the client has sent it all.
    let oversized = logged_in(" ".repeat(65 << 20) + "{}").send().await;
    assert!(!oversized.is_ok_and(|response| response.status() != 413));
    assert_eq!(logged_in("{}".into()).send().await.unwrap().status(), 200);
}
