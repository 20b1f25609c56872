//! Passwords on all three ports: guesses, limits, the audit log, and users who are dropped.

use futures::future::join_all;
use skep::thrift::Struct;

use super::{WHO_AM_I, administer};
use crate::support::{Client, Hs2, PASSWORD, Pg, Server, http_client, settings};

const PORTS: [&str; 3] = ["hs2", "pg", "http"];

/// Why a login on a port is refused, if it is.
async fn refusal(server: &Server, port: &str, name: &str, password: &str) -> Option<String> {
    match port {
        "hs2" => Some(Hs2::connect(server.addresses.hs2, name, password).await.err()?.message),
        "pg" => Some(Pg::connect(server.addresses.pg, name, password).await.err()?.message),
        _ => {
            let request = http_client().get(server.url() + "/api/v1/user");
            let response = request.basic_auth(name, Some(password)).send().await.unwrap();
            response.error_for_status_ref().err()?;
            Some(response.text().await.unwrap())
        }
    }
}

#[tokio::test]
async fn guesses_are_throttled_on_every_port_and_right_passwords_are_not() {
    let server = Server::start();
    let server = &server;
    let guess_on = async |port| {
        administer(server, &format!("CREATE USER on_{port} PASSWORD 'right'"));
        let name = format!("on_{port}");
        let many = |password| join_all((0..30).map(|_| refusal(server, port, &name, password)));
        assert_eq!(many("right").await, [const { None }; 30]);
        let refusals = many("wrong").await;
        let count = |text| refusals.iter().flatten().filter(|said| said.contains(text)).count();
        let (wrong, throttled) = (count("authentication failed"), count("Too many failed logins"));
        assert!(wrong >= 10 && throttled > 0 && wrong + throttled == 30, "{refusals:?}");
        assert_eq!(refusal(server, port, "admin", PASSWORD).await, None);
        while refusal(server, port, &name, "right").await.is_some() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    join_all(PORTS.map(guess_on)).await;
}

#[tokio::test]
async fn logins_are_audited_without_their_passwords() {
    let server = Server::start();
    administer(&server, "CREATE USER ann PASSWORD 'right-one'");
    for port in PORTS {
        assert_eq!(refusal(&server, port, "ann", "right-one").await, None);
        assert!(refusal(&server, port, "ann", "wrong-one").await.is_some());
    }
    let query = "SELECT object, allowed FROM sys.audit_log \
        WHERE action = 'LOGIN' AND user_name = 'ann' ORDER BY object, allowed";
    let lines = |port| format!("{port} by password\tfalse\n{port} by password\ttrue\n");
    assert_eq!(administer(&server, query), ["hs2", "http", "pg"].map(lines).concat());
    let log = std::fs::read_to_string(server.path("server.log")).unwrap();
    assert!(log.contains("refused a login") && !log.contains("-one"), "{log}");
}

#[tokio::test]
async fn a_changed_password_ends_logins_and_a_dropped_user_is_disconnected() {
    let server = Server::start();
    administer(&server, "CREATE USER ann PASSWORD 'one'");
    let mut clients: [Box<dyn Client>; 2] = [
        Box::new(Hs2::connect(server.addresses.hs2, "ann", "one").await.unwrap()),
        Box::new(Pg::connect(server.addresses.pg, "ann", "one").await.unwrap()),
    ];
    let mut bystander = server.hs2().await;
    clients[0].text("ALTER USER ann PASSWORD 'two'").await;
    for port in PORTS {
        assert!(refusal(&server, port, "ann", "one").await.is_some());
        assert_eq!(refusal(&server, port, "ann", "two").await, None);
    }
    bystander.text("DROP USER ann").await;
    for client in &mut clients {
        while !client.run("SELECT 1").await.is_err_and(|error| error.message.starts_with("lost")) {}
    }
    assert_eq!(bystander.text("SELECT 1").await, "1");
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so() {
    let server = Server::start_with(|serve| _ = serve.arg("--max-connections=1"));
    let http = reqwest::Client::builder().tls_certs_only([]).no_proxy();
    let clients = server.both_ports().await;
    skep::install_tls_provider();
    let http = http.build().unwrap();
    let request = http.get(server.url() + "/api/v1/user").basic_auth("admin", Some(PASSWORD));
    request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
    for port in PORTS {
        let refusal = refusal(&server, port, "admin", PASSWORD).await.unwrap();
        assert!(refusal.contains("Too many connections: this port's limit is 1"), "{refusal}");
    }
    drop((clients, http));
    for port in PORTS {
        while refusal(&server, port, "admin", PASSWORD).await.is_some() {}
    }
}

#[tokio::test]
async fn a_proxy_user_needs_an_administrator_and_has_its_own_rights() {
    let server = Server::start();
    administer(&server, "CREATE USER ann PASSWORD 'x'; CREATE TABLE t AS SELECT 1");
    for key in ["hive.server2.proxy.user", "set:hiveconf:hive.server2.proxy.user"] {
        let open = async |name: &str, password: &str, proxied| {
            let request = Struct::of(1, 9).with(2, name).with(3, password);
            Hs2::open(server.addresses.hs2, request.with(4, settings(&[(key, proxied)]))).await
        };
        let mut proxy = open("admin", PASSWORD, "ann").await.unwrap();
        assert_eq!(proxy.text(WHO_AM_I).await, "ann");
        assert!(proxy.error("SELECT * FROM t").await.message.contains("Permission denied"));
        assert!(
            open("ann", "x", "admin").await.err().unwrap().message.contains("Permission denied")
        );
    }
}
