//! PostgreSQL's protocol, through tokio-postgres. `clients` has more, with other drivers.

use std::time::Duration;

use skep_metastore::Metastore;
use skep_model::{Column, HiveType, Table, TableName};
use tokio_postgres::error::{ErrorPosition, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{CancelToken, NoTls, SimpleQueryMessage};

use crate::support::{CREATE_NUMBERS, Client, ENDLESS_QUERY, PASSWORD, Pg, Server, numbers};

#[tokio::test]
async fn a_wrong_password_and_an_unknown_user_are_refused_alike() {
    let server = Server::start();
    for (user, password) in [("admin", "wrong"), ("nobody", PASSWORD)] {
        let refusal = Pg::connect(server.addresses.pg, user, password).await.err().unwrap();
        assert_eq!(refusal.sqlstate, "28P01");
        assert_eq!(refusal.message, format!("password authentication failed for user \"{user}\""));
    }
}

#[tokio::test]
async fn a_simple_query_runs_its_statements_until_one_fails() {
    let server = Server::start();
    let mut client = server.pg().await;
    let script = "CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); SELECT * FROM t LIMIT 1";
    let counts = client.0.simple_query(script).await.unwrap().into_iter().filter_map(|m| match m {
        SimpleQueryMessage::CommandComplete(count) => Some(count),
        _ => None,
    });
    assert_eq!(counts.collect::<Vec<_>>(), [0, 2, 1]);

    let script = "INSERT INTO t VALUES (3) /* é */;\nSELECT b FROM t; INSERT INTO t VALUES (4)";
    let error = client.0.simple_query(script).await.unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!(error.position(), Some(&ErrorPosition::Original(42)));
    assert!(error.message().starts_with("line 2:8 "), "{error}");
    assert_eq!(client.text("SELECT sum(a) FROM t").await, "6");
}

#[tokio::test]
async fn parameters_get_their_types_from_the_statement_and_stay_values() {
    let server = Server::start();
    let Pg(client) = server.pg().await;
    client.batch_execute("CREATE TABLE t (a BIGINT, s STRING, d DOUBLE, b BINARY)").await.unwrap();
    let insert = client.prepare("INSERT INTO t VALUES ($1, $2, $3, $4)").await.unwrap();
    assert_eq!(insert.params(), [Type::INT8, Type::TEXT, Type::FLOAT8, Type::BYTEA]);
    let (text, bytes) = (r"'); DROP TABLE t; -- \ ${x}", &[0u8, 255, b'\\'][..]);
    assert_eq!(client.execute(&insert, &[&i64::MIN, &text, &0.1, &bytes]).await.unwrap(), 1);

    let row = client.query_one("SELECT * FROM t WHERE a = $1", &[&i64::MIN]).await.unwrap();
    assert_eq!((row.get("a"), row.get("s"), row.get("d")), (i64::MIN, text, 0.1));
    assert_eq!(row.get::<_, &[u8]>("b"), bytes);
}

#[tokio::test]
async fn a_prepared_statement_whose_result_has_changed_is_refused() {
    let server = Server::start();
    let Pg(client) = server.pg().await;
    client.batch_execute("CREATE TABLE t AS SELECT 1 AS a").await.unwrap();
    let query = client.prepare("SELECT a FROM t").await.unwrap();
    client.batch_execute("DROP TABLE t; CREATE TABLE t AS SELECT 'four' AS a").await.unwrap();
    let error = client.query(&query, &[]).await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
}

#[tokio::test]
async fn text_is_read_with_the_quoting_that_it_was_sent_under() {
    let server = Server::start();
    let Pg(client) = server.pg().await;
    let prepared = client.prepare(r"SELECT 'a\n'").await.unwrap();
    let error = client.simple_query(r"SET skep.quoting=hive; SELECT 'a\n'").await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
    assert_eq!(client.query_one(&prepared, &[]).await.unwrap().get::<_, &str>(0), r"a\n");
    assert_eq!(client.query_one(r"SELECT 'a\n'", &[]).await.unwrap().get::<_, &str>(0), "a\n");
}

#[tokio::test]
async fn a_portal_gives_its_rows_in_parts() {
    let server = Server::start();
    let Pg(mut client) = server.pg().await;
    client.batch_execute(CREATE_NUMBERS).await.unwrap();
    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind("SELECT i FROM n ORDER BY i", &[]).await.unwrap();
    let mut numbers = Vec::new();
    for (asked, given) in [(3, 3), (9000, 9000), (5000, 997), (5000, 0)] {
        let rows = transaction.query_portal(&portal, asked).await.unwrap();
        assert_eq!(rows.len(), given);
        numbers.extend(rows.iter().map(|row| row.get::<_, i32>(0)));
    }
    assert!(numbers.into_iter().eq(0..10_000));
}

/// A request that comes before the statement has started does nothing.
async fn keep_cancelling(token: CancelToken) {
    loop {
        tokio::time::sleep(Duration::from_millis(50)).await;
        token.cancel_query(NoTls).await.unwrap();
    }
}

#[tokio::test]
async fn a_running_statement_is_cancelled() {
    let server = Server::start();
    let mut client = server.pg().await;
    client.text(CREATE_NUMBERS).await;
    let token = client.0.cancel_token();
    tokio::select! {
        error = client.error(ENDLESS_QUERY) => assert_eq!(error.sqlstate, "57014"),
        () = keep_cancelling(token) => {}
    }
    assert_eq!(client.text("SHOW server_encoding").await, "UTF8");
}

#[tokio::test]
async fn settings_that_change_results_are_honoured_or_refused() {
    let server = Server::start();
    let mut client = server.pg().await;
    client.text("CREATE DATABASE d").await;
    client.text("SET search_path TO d, public").await;
    client.text("SET TimeZone = 'Asia/Tokyo'").await;
    let query = "SELECT current_database(), from_unixtime(0)";
    assert_eq!(client.text(query).await, "d\t1970-01-01 09:00:00");
    for refused in ["client_encoding = 'LATIN1'", "standard_conforming_strings = off"] {
        assert_eq!(client.error(&format!("SET {refused}")).await.sqlstate, "0A000");
    }
}

#[tokio::test]
async fn a_catalog_query_is_cancelled() {
    let server = Server::start();
    let mut client = server.pg().await;
    let token = client.0.cancel_token();
    let query = "SELECT count(*) FROM pg_attribute a, pg_attribute b, pg_attribute c \
        WHERE a.attnum + b.attnum + c.attnum < 0";
    tokio::select! {
        error = client.error(query) => assert_eq!(error.sqlstate, "57014"),
        () = keep_cancelling(token) => {}
    }
}

#[tokio::test]
async fn a_cursor_that_nobody_fetches_from_frees_its_query() {
    let folder = tempfile::tempdir().unwrap();
    let config = skep::Config {
        hs2_port: 0,
        pg_port: 0,
        http_port: 0,
        admin_password: Some(PASSWORD.into()),
        stall_timeout: Duration::from_secs(3),
        ..skep::Config::new(folder.path())
    };
    let server = skep::Server::start(config, Vec::new()).await.unwrap();
    let mut client = Pg::connect(server.addresses.pg, "admin", PASSWORD).await.unwrap();
    let query = format!("SELECT a.i FROM ({0}) a, ({0}) b", numbers(1000));
    client.text(&format!("DECLARE c CURSOR WITH HOLD FOR {query}")).await;
    let running = "SELECT count(*) FROM sys.queries WHERE upper(state) = 'RUNNING' AND statement LIKE 'SELECT a.i%'";
    while client.text(running).await != "0" {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!(client.error("FETCH c").await.message.contains("stopped fetching"));
}

/// Without their indexes, these joins would pass the limit on the rows that a query visits.
#[tokio::test]
async fn the_catalogs_join_ten_thousand_tables() {
    let server = Server::start();
    let metastore = Metastore::open(&server.data()).await.unwrap();
    let transaction = metastore.begin().await.unwrap();
    for number in 0..10_000 {
        let column =
            |name| Column { comment: Some("c".into()), ..Column::new(name, HiveType::Int) };
        let (name, columns) =
            (TableName::new("default", format!("t{number}")), ["a", "b", "c"].map(column));
        transaction
            .create_table(&Table { name, columns: columns.into(), ..Table::default() })
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
    let query = "SELECT count(DISTINCT c.oid), count(d.description), \
          sum((SELECT count(*) FROM pg_attribute own WHERE own.attrelid = c.oid)) \
        FROM pg_attribute a, pg_type t, pg_namespace n, pg_class c \
        LEFT JOIN pg_description d ON d.objoid = c.oid AND d.objsubid = 1 \
        WHERE a.attrelid = c.oid AND a.atttypid = t.oid AND c.relnamespace = n.oid AND nspname = 'default'";
    assert_eq!(server.pg().await.text(query).await, "10000\t30000\t90000");
}

#[tokio::test]
async fn a_users_function_is_not_hidden_by_one_of_postgresqls() {
    let server = Server::start();
    let mut client = server.pg().await;
    assert_eq!(client.text("SELECT split_part('a.b', '.', 2)").await, "b");
    client.text("CREATE BINDING 'own.Split' (x STRING) AS upper(x)").await;
    client.text("CREATE FUNCTION split_part AS 'own.Split'").await;
    assert_eq!(client.text("SELECT split_part('a')").await, "A");
}
