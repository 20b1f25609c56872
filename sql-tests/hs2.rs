//! HiveServer2's calls, one by one.

use std::time::Duration;

use skep::thrift::{Struct, Value, wire_type};

use crate::support::{CREATE_NUMBERS, Client, ENDLESS_QUERY, Hs2, PASSWORD, Server, settings};

const RUNNING: i64 = 1;
const CANCELED: i64 = 3;
const TIMED_OUT: i64 = 8;

async fn state(client: &mut Hs2, operation: &Struct) -> i64 {
    client.call("GetOperationStatus", operation.clone()).await.unwrap().integer(2).unwrap()
}

#[tokio::test]
async fn nothing_works_without_a_login() {
    let server = Server::start();
    let address = server.addresses.hs2;
    for (user, password) in [("admin", "wrong"), ("admin", ""), ("nobody", PASSWORD)] {
        let refusal = Hs2::connect(address, user, password).await.err().unwrap();
        assert_eq!(refusal.sqlstate, "28000");
    }
    let owner = server.hs2().await;
    let mut stranger = Hs2::dial(address).await.with_session_of(&owner);
    assert_eq!(stranger.error("SELECT 1").await.sqlstate, "28000");
}

#[tokio::test]
async fn a_session_is_its_users_alone_and_ends_with_its_connection() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    let connect = async |user| Hs2::connect(server.addresses.hs2, user, "").await.unwrap();
    let owner = connect("ann").await;
    let mut same_user = connect("ann").await.with_session_of(&owner);
    let mut other_user = connect("bob").await.with_session_of(&owner);
    assert_eq!(same_user.text("SELECT current_user()").await, "ann");
    assert!(other_user.error("SELECT 1").await.message.contains("Invalid SessionHandle"));

    drop(owner);
    while same_user.run("SELECT 1").await.is_ok() {}
    assert!(same_user.error("SELECT 1").await.message.contains("Invalid"));
}

#[tokio::test]
async fn nobody_reaches_another_users_operation() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    let binary = async |user| Hs2::connect(server.addresses.hs2, user, "").await.unwrap();
    let http = async |user| Hs2::over_http(server.addresses.http, user, "").await.unwrap();
    for (mut owner, mut other) in
        [(binary("ann").await, binary("bob").await), (http("ann").await, http("bob").await)]
    {
        let operation = owner.execute("SELECT 'private'", false).await.unwrap();
        // The operation's id, as if it were of the other's own session.
        let ids = |handle: &Struct| handle.child(1).unwrap().clone();
        let (guid, own) = (ids(&ids(&operation)), ids(&other.session));
        let forged = Struct::of(1, guid.bytes(1).unwrap().to_vec());
        let forged = Struct::of(1, Struct::of(1, forged.with(2, own.bytes(1).unwrap().to_vec())));
        for method in
            ["FetchResults", "GetResultSetMetadata", "GetOperationStatus", "CancelOperation"]
        {
            for handle in [&operation, &forged] {
                let error = other.call(method, handle.clone()).await.unwrap_err();
                assert!(error.message.contains("Invalid"), "{method}: {error}");
            }
        }
        other.call("CloseOperation", operation.clone()).await.unwrap_err();
        other.call("CloseSession", owner.request()).await.unwrap_err();
        assert_eq!(owner.finish(operation).await.unwrap(), [["private"]]);
    }
}

#[tokio::test]
async fn a_small_result_can_be_read_again_and_a_large_one_says_that_it_cannot() {
    const FETCH_FIRST: i32 = 4;
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text(CREATE_NUMBERS).await;
    let operation = client.execute("SELECT i FROM n ORDER BY i", false).await.unwrap();
    let start = client.fetch(&operation, 9000).await.unwrap();
    assert_eq!(client.fetch(&operation.clone().with(2, FETCH_FIRST), 9000).await.unwrap(), start);
    assert_eq!(client.finish(operation).await.unwrap().len(), 1000);

    let operation = client.execute("SELECT concat(space(1000), i) FROM n", false).await.unwrap();
    client.fetch(&operation, 9000).await.unwrap();
    let error = client.fetch(&operation.with(2, FETCH_FIRST), 1).await.unwrap_err();
    assert!(error.message.contains("cannot go back"), "{error}");
}

#[tokio::test]
async fn an_idle_session_ends() {
    let server = Server::start_with(|serve| _ = serve.arg("--session-timeout=1"));
    let mut client = server.hs2().await;
    // Asking is a use of the session, so each pause is longer than the last.
    for seconds in 2..30 {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        if let Err(error) = client.run("SELECT 1").await {
            return assert!(error.message.contains("idle for too long"), "{error}");
        }
    }
    panic!("the session outlived its timeout");
}

#[tokio::test]
async fn settings_come_with_the_session_or_with_one_statement() {
    let server = Server::start();
    server.hs2().await.text("CREATE DATABASE d").await;
    let configuration =
        settings(&[("use:database", "d"), ("set:hivevar:x", "1"), ("set:hiveconf:a.b", "2")]);
    let request = Struct::of(1, 9).with(2, "admin").with(3, PASSWORD).with(4, configuration);
    let mut client = Hs2::open(server.addresses.hs2, request).await.unwrap();
    let query = "SELECT current_database(), ${x}, ${hiveconf:a.b}";

    let overlaid = client.request().with(2, query).with(3, settings(&[("a.b", "3")]));
    let operation = client.start("ExecuteStatement", overlaid).await.unwrap();
    assert_eq!(client.finish(operation).await.unwrap(), [["d", "1", "3"]]);
    assert_eq!(client.text(query).await, "d\t1\t2");
}

#[tokio::test]
async fn a_running_statement_is_cancelled_or_times_out() {
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text(CREATE_NUMBERS).await;

    let operation = client.execute(ENDLESS_QUERY, true).await.unwrap();
    assert!(operation.child(1).unwrap().flag(3), "the handle promises rows");
    assert_eq!(state(&mut client, &operation).await, RUNNING);
    let id = client.query_id(&operation).await;
    let running = format!("SELECT statement FROM sys.queries WHERE query_id = '{id}'");
    assert_eq!(client.text(&running).await, ENDLESS_QUERY);
    server.hs2().await.call("CancelOperation", operation.clone()).await.unwrap();
    assert_eq!(state(&mut client, &operation).await, CANCELED);
    assert_eq!(client.fetch(&operation, 1).await.unwrap_err().sqlstate, "01000");

    let request = client.request().with(2, ENDLESS_QUERY).with(4, true).with(5, 1i64);
    let operation = client.start("ExecuteStatement", request).await.unwrap();
    while state(&mut client, &operation).await == RUNNING {}
    assert_eq!(state(&mut client, &operation).await, TIMED_OUT);

    let limit = settings(&[("hive.query.timeout.seconds", "2")]);
    let request = client.request().with(2, ENDLESS_QUERY).with(3, limit).with(4, true);
    let operation = client.start("ExecuteStatement", request).await.unwrap();
    while state(&mut client, &operation).await == RUNNING {}
    assert_eq!(state(&mut client, &operation).await, TIMED_OUT);
    assert_eq!(client.text("SELECT count(*) FROM n").await, "10000");
}

#[tokio::test]
async fn fetches_take_as_many_rows_as_asked() {
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text(CREATE_NUMBERS).await;
    let query = "SELECT i, if(i % 3 = 0, NULL, i) FROM n ORDER BY i";
    let operation = client.execute(query, false).await.unwrap();
    let mut rows = Vec::new();
    for (asked, given) in [(3, 3), (9000, 9000), (5000, 997), (5000, 0)] {
        let fetched = client.fetch(&operation, asked).await.unwrap();
        assert_eq!(fetched.len(), given);
        rows.extend(fetched);
    }
    for (i, row) in rows.iter().enumerate() {
        assert_eq!(*row, [i.to_string(), if i % 3 == 0 { "NULL".into() } else { i.to_string() }]);
    }
}

#[tokio::test]
async fn columns_are_labelled_with_their_table_until_that_is_switched_off() {
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text("CREATE TABLE t (a INT)").await;
    for (unique, label) in [("true", "t.a"), ("false", "a")] {
        client.text(&format!("SET hive.resultset.use.unique.column.names={unique}")).await;
        let operation = client.execute("SELECT * FROM t", false).await.unwrap();
        assert_eq!(client.columns(&operation).await.unwrap(), [(label.into(), 3)]);
    }
}

#[tokio::test]
async fn metadata_calls_describe_the_warehouse() {
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text("CREATE TABLE t_1 (a DECIMAL(5,2) COMMENT 'c') PARTITIONED BY (p STRING)").await;
    client.text("CREATE VIEW tv1 AS SELECT 1 AS one").await;
    client.text("CREATE TABLE k_1 (a INT, b INT, CONSTRAINT pk PRIMARY KEY (b, a) DISABLE)").await;
    let foreign = "CONSTRAINT fk FOREIGN KEY (y, x) REFERENCES k_1 (b, a) DISABLE";
    client.text(&format!("CREATE TABLE kx1 (x INT NOT NULL, y INT DEFAULT 5, {foreign})")).await;
    let request = client.request();
    let mut call = async |method, request: Struct, wanted: &[usize]| {
        let operation = client.start(method, request).await.unwrap();
        let rows = client.finish(operation).await.unwrap();
        let pick =
            |row: &Vec<String>| wanted.iter().map(|i| &*row[*i]).collect::<Vec<_>>().join(" ");
        rows.iter().map(pick).collect::<Vec<_>>()
    };
    let named = |pattern: &str| request.clone().with(3, "%").with(4, pattern);
    let views = Value::List(wire_type::BYTES, vec!["VIEW".into()]);

    assert_eq!(call("GetSchemas", request.clone().with(3, "def%"), &[0]).await, ["default"]);
    assert_eq!(call("GetTables", named("t_1"), &[2, 3]).await, ["t_1 TABLE", "tv1 VIEW"]);
    assert_eq!(call("GetTables", named("t%").with(5, views), &[2]).await, ["tv1"]);
    assert_eq!(
        call("GetColumns", named(r"t\_1"), &[3, 4, 5, 6, 8, 11, 16]).await,
        ["a 3 DECIMAL(5,2) 5 2 c 1", "p 12 STRING 2147483647 NULL NULL 2"]
    );
    assert_eq!(call("GetColumns", named("kx1"), &[10, 12, 17]).await, ["0 NULL NO", "1 5 YES"]);
    let of_k_1 = || request.clone().with(3, "default").with(4, "k_1");
    assert_eq!(call("GetPrimaryKeys", of_k_1(), &[3, 4, 5]).await, ["b 1 pk", "a 2 pk"]);
    assert_eq!(
        call("GetCrossReference", of_k_1(), &[3, 6, 7, 8, 11, 12]).await,
        ["b kx1 y 1 fk pk", "a kx1 x 2 fk pk"]
    );
    assert!(call("GetCrossReference", of_k_1().with(7, "k_1"), &[3]).await.is_empty());
    assert_eq!(call("GetFunctions", named("concat"), &[2]).await, ["concat"]);
    assert_eq!(
        call("GetTableTypes", request.clone(), &[0]).await,
        ["TABLE", "VIEW", "MATERIALIZED_VIEW"]
    );
    assert!(call("GetTypeInfo", request.clone(), &[0, 1]).await.contains(&"BIGINT -5".into()));
    assert!(call("GetCatalogs", request.clone(), &[0]).await.is_empty());

    let unknown = client.call("GetImpalaThing", request.clone()).await.unwrap_err();
    assert_eq!(unknown.message, "Invalid method name: 'GetImpalaThing'");
    let name = client.call("GetInfo", request.with(2, 17)).await.unwrap();
    assert_eq!(name.child(2).unwrap().bytes(1).unwrap(), b"Apache Hive");
}
