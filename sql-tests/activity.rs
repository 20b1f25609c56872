//! Queues, KILL QUERY, YARN's API, and what the `sys` tables record.

use std::time::Duration;

use serde_json::{Value, json};
use skep_engine::{Execution, Session};

use crate::access::script;
use crate::support::{
    CREATE_NUMBERS, Client, ENDLESS_QUERY, Embedded, PASSWORD, Server, http_client, numbers,
};

/// Asks until the answer is as expected.
async fn until(client: &mut impl Client, sql: &str, expected: &str) {
    for _ in 0..3000 {
        if client.text(sql).await == expected {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(client.text(sql).await, expected, "{sql}");
}

async fn warehouse_with_queue(queue: &str) -> (Embedded, Session) {
    let warehouse = Embedded::start_with(Vec::new(), |config| config.threads = 1).await;
    let mut admin = warehouse.admin();
    script(
        &mut admin,
        &format!("{CREATE_NUMBERS}; GRANT SELECT ON n TO PUBLIC; CREATE QUEUE {queue}"),
    )
    .await;
    (warehouse, admin)
}

fn in_queue(warehouse: &Embedded, user: &str, queue: &str) -> Session {
    let session = warehouse.session_of(user);
    session.set("mapred.job.queue.name", queue).unwrap();
    session
}

fn endless(session: &Session) -> Execution {
    session.execute(ENDLESS_QUERY, Vec::new())
}

const LOAD: &str = "SELECT running, waiting FROM sys.queues WHERE name = 'etl'";

#[tokio::test]
async fn a_full_queue_holds_up_only_its_own_and_users_take_turns() {
    let (warehouse, mut admin) = warehouse_with_queue("root.etl CONCURRENCY 1").await;
    let [ann, mut bob] = ["ann", "bob"].map(|user| in_queue(&warehouse, user, "ETL"));
    let first = endless(&ann);
    until(&mut admin, LOAD, "1\t0").await;
    let second = endless(&ann);
    until(&mut admin, LOAD, "1\t1").await;
    let short = bob.execute("SELECT count(*) FROM n", Vec::new());
    until(&mut admin, LOAD, "1\t2").await;
    assert_eq!(admin.text("SELECT count(*) FROM n").await, "10000");
    let states = "SELECT user_name, state FROM sys.queries WHERE queue = 'etl'";
    assert_eq!(admin.text(states).await, "ann\tRUNNING\nann\tQUEUED\nbob\tQUEUED");
    assert_eq!(bob.text(states).await, "bob\tQUEUED");

    let kill = format!("KILL QUERY '{}'", first.monitor().id());
    assert!(bob.error(&kill).await.message.contains("Permission denied"));
    admin.text(&kill).await;
    assert!(first.collect().await.unwrap_err().message.contains("admin killed it"));
    // It came last, yet goes before the endless one.
    short.collect().await.unwrap();
    drop(second);
    until(&mut admin, LOAD, "0\t0").await;
    assert!(admin.error(&kill).await.message.contains("No running query"));
}

#[tokio::test]
async fn a_client_that_does_not_fetch_lends_its_slot() {
    let (warehouse, mut admin) = warehouse_with_queue("etl CONCURRENCY 1").await;
    let mut ann = in_queue(&warehouse, "ann", "etl");
    let paused = ann.execute("SELECT a.i FROM n a CROSS JOIN n b WHERE b.i < 30", Vec::new());
    until(&mut admin, "SELECT count(*) FROM sys.queries WHERE row_count > 0", "1").await;
    assert_eq!(ann.text("SELECT count(*) FROM n").await, "10000");
    let batches = paused.collect().await.unwrap().batches;
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 300_000);
}

#[tokio::test]
async fn a_queue_has_its_users_and_its_share_of_memory() {
    let warehouse = Embedded::start_with(Vec::new(), |config| config.memory = 256 << 20).await;
    let (mut admin, mut ann) = (warehouse.admin(), in_queue(&warehouse, "ann", "small"));
    script(
        &mut admin,
        &format!("CREATE TABLE n AS {}; GRANT SELECT ON n TO PUBLIC", numbers(50_000)),
    )
    .await;
    let last_queue = "SELECT queue FROM sys.query_history WHERE queue IS NOT NULL \
        AND user_name = 'ann' ORDER BY query_id DESC LIMIT 1";
    let large = "SELECT size(collect_list(concat(space(200), i))) FROM n";
    assert_eq!(ann.text(large).await, "50000");
    assert_eq!(ann.text(last_queue).await, "small");

    admin.text("CREATE QUEUE small MEMORY 1% FOR USER bob").await;
    assert!(ann.error(large).await.message.contains("queue small needs"));
    admin.text("ALTER QUEUE small FOR USER bob, USER ann").await;
    let error = ann.error(large).await;
    assert!(error.message.contains("of queue small"), "{error}");
    assert_eq!(ann.text("SELECT count(DISTINCT concat(space(200), i)) FROM n").await, "50000");
    until(&mut admin, "SELECT sum(memory_bytes) FROM sys.queues", "0").await;

    ann.text("SET tez.queue.name=unheard_of").await;
    assert_eq!(ann.text(large).await, "50000");
    assert_eq!(ann.text(last_queue).await, "default");
}

#[tokio::test]
async fn yarns_api_lists_and_kills() {
    let server = Server::start();
    let (mut admin, mut other) = (server.hs2().await, server.pg().await);
    script(&mut admin, &format!("{CREATE_NUMBERS}; CREATE USER eve PASSWORD 'letmein'")).await;
    other.text("SET tez.queue.name = etl").await;
    let running = tokio::spawn(async move { other.error(ENDLESS_QUERY).await });
    until(&mut admin, LOAD, "1\t0").await;

    let call = async |method: &str, path: &str, (user, password)| {
        let url = format!("{}/ws/v1/cluster/apps{path}", server.url());
        let mut request = http_client().request(method.parse().unwrap(), url);
        if method == "PUT" {
            request = request.json(&json!({"state": "KILLED"}));
        }
        let response = request.basic_auth(user, Some(password)).send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap())
    };
    let (as_admin, as_eve) = (("admin", PASSWORD), ("eve", "letmein"));
    let (_, listed) = call("GET", "?states=running,ACCEPTED&queue=root.etl", as_admin).await;
    let [app] = &listed["apps"]["app"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!((&app["user"], &app["name"]), (&json!("admin"), &json!(ENDLESS_QUERY)));
    let state = format!("/{}/state", app["id"].as_str().unwrap());
    assert_eq!(call("GET", "", as_eve).await, (200, json!({"apps": {}})));
    assert_eq!(call("PUT", &state, as_eve).await.0, 403);
    assert_eq!(call("GET", "?states=asleep", as_admin).await.0, 400);
    assert_eq!(call("PUT", "/application_1_1/state", as_admin).await.0, 404);

    assert!([200, 202].contains(&call("PUT", &state, as_admin).await.0));
    assert!(running.await.unwrap().message.contains("cancel"));
    assert_eq!(call("PUT", &state, as_admin).await, (200, json!({"state": "KILLED"})));
}

#[tokio::test]
async fn sessions_and_statements_are_recorded_for_their_users() {
    let warehouse = Embedded::start().await;
    let (mut admin, mut ann) = (warehouse.admin(), warehouse.session_of("ann"));
    script(&mut admin, "CREATE TABLE t AS SELECT 1 AS i; CREATE VIEW v AS SELECT * FROM t; GRANT SELECT ON v TO USER ann").await;
    ann.text("SELECT * FROM v").await;
    ann.error("DROP TABLE t").await;
    let history =
        "SELECT command, state, row_count, start_time <= current_timestamp FROM sys.query_history";
    assert_eq!(ann.text(history).await, "SELECT\tFINISHED\t1\ttrue\nDROP TABLE\tFAILED\t0\ttrue");
    let audit = "SELECT action, object, allowed FROM sys.audit_log WHERE user_name = 'ann' LIMIT 2";
    assert_eq!(
        admin.text(audit).await,
        "SELECT\tdefault.t, default.v\ttrue\nDROP TABLE\tdefault.t\tfalse"
    );
    assert_eq!(ann.text("SELECT DISTINCT user_name FROM sys.audit_log").await, "ann");

    let sessions = "SELECT user_name FROM sys.sessions";
    assert_eq!(
        (admin.text(sessions).await, ann.text(sessions).await),
        ("admin\nann".into(), "ann".into())
    );
    drop(ann);
    until(&mut admin, sessions, "admin").await;
}

#[tokio::test]
async fn secrets_show_nowhere() {
    const SECRET: &str = "hunter2hunter2";
    let server = Server::start_with(|command| _ = command.env("SKEP_LOG", "debug"));
    let mut shown = String::new();
    for mut client in server.both_ports().await {
        for sql in [
            "CREATE USER IF NOT EXISTS ann PASSWORD '@'",
            "ALTER USER ann PASSWORD @",
            "ALTER USER ann PASSWORD 'x' @",
            "SET hivevar:db_password=@",
            "SELECT ${db_password}",
            "SET my.secret.key=@",
            "SET my.secret.key",
            "SET",
            "CREATE TABLE IF NOT EXISTS t (i int) TBLPROPERTIES ('dbcp.password'='@', 'url'='jdbc:mysql://u:@@h/d')",
            "CREATE TABLE u (i int) TBLPROPERTIES ('dbcp.password'='@' x)",
            "ALTER TABLE t SET SERDEPROPERTIES ('api.token'='@')",
            "CREATE DATABASE IF NOT EXISTS d WITH DBPROPERTIES ('password'='@')",
            "SHOW CREATE TABLE t",
            "SHOW TBLPROPERTIES t",
            "DESCRIBE FORMATTED t",
            "DESCRIBE EXTENDED t",
            "SHOW CREATE DATABASE d",
            "DESCRIBE DATABASE EXTENDED d",
            "SELECT * FROM sys.query_history",
            "SELECT * FROM sys.audit_log",
        ] {
            let sql = sql.replace("@@", "@\0").replace('@', SECRET).replace('\0', "@");
            shown += &format!("{:?}\n", client.run(&sql).await);
        }
    }
    shown += &std::fs::read_to_string(server.path("server.log")).unwrap();
    let leak = shown
        .match_indices(SECRET)
        .next()
        .map(|(at, _)| &shown[shown.floor_char_boundary(at.saturating_sub(300))..at]);
    assert_eq!(leak, None);
    assert!(shown.contains("'dbcp.password'='***'"));
}
