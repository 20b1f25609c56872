//! Scheduled queries.

use super::{Oozie, PATIENCE, Timed};
use crate::support::{Client, Server};

fn wait_for(oozie: &Oozie, sql: &str, expected: &str) {
    let started = std::time::Instant::now();
    while oozie.sql(sql) != expected {
        assert!(started.elapsed() < PATIENCE, "{sql}: {}", oozie.sql(sql));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_runs_on_its_schedule_in_its_own_database_and_zone() {
    let timed = Timed::start("2024-03-09T00:00Z").await;
    let oozie = &timed.oozie;
    oozie.sql(
        "CREATE DATABASE d; USE d; CREATE TABLE t (s string); SET TIME ZONE 'America/Los_Angeles';
         CREATE SCHEDULED QUERY tick EVERY DAY AT '11:35:30' AS INSERT INTO t VALUES (\"x;\")",
    );
    let (next, states) = (
        "SELECT schedule, next_execution FROM sys.scheduled_queries",
        "SELECT state FROM sys.scheduled_executions ORDER BY scheduled_execution_id",
    );
    assert_eq!(oozie.sql(next), "30 35 11 * * ? *\t2024-03-09 19:35:30");
    timed.set("2024-03-09T19:36Z");
    wait_for(oozie, states, "FINISHED");
    assert_eq!(oozie.sql(next), "30 35 11 * * ? *\t2024-03-10 18:35:30");
    timed.set("2024-04-01T00:00Z");
    wait_for(oozie, states, "FINISHED\nFINISHED");
    assert_eq!(oozie.sql("SELECT * FROM d.t"), "x;\nx;");

    oozie.sql("ALTER SCHEDULED QUERY tick EVERY 10 MINUTES OFFSET BY '0:03'; ALTER SCHEDULED QUERY tick DISABLE; DROP TABLE d.t");
    assert_eq!(oozie.sql(next), "0 3/10 * * * ? *\tNULL");
    oozie.sql("ALTER SCHEDULED QUERY tick EXECUTE");
    wait_for(oozie, states, "FINISHED\nFINISHED\nFAILED");
    assert_eq!(oozie.sql("DROP SCHEDULED QUERY tick; DROP SCHEDULED QUERY IF EXISTS tick; SELECT count(*) FROM sys.scheduled_executions"), "0");
}

#[tokio::test]
async fn scheduled_queries_are_checked_and_are_their_owners() {
    let server = Server::start();
    let mut admin = server.hs2().await;
    admin.text("CREATE USER ana PASSWORD 'pw'").await;
    admin.text("CREATE SCHEDULED QUERY own CRON '0 0 0 1 1 ? 2150' DEFINED AS SELECT 1").await;
    let mut ana = crate::support::Hs2::connect(server.addresses.hs2, "ana", "pw").await.unwrap();
    for (sql, expected) in [
        ("CREATE SCHEDULED QUERY q CRON '* * *' AS SELECT 1", "it needs 6 fields"),
        ("CREATE SCHEDULED QUERY q EVERY 2 DAYS AS SELECT 1", "EVERY 2 DAYS is not supported"),
        ("CREATE SCHEDULED QUERY q EVERY HOUR AS\nSELECT (1", "line 2:10"),
        ("CREATE SCHEDULED QUERY q EVERY HOUR AS SELECT * FROM nonesuch", "nonesuch"),
        ("CREATE SCHEDULED QUERY own EVERY HOUR AS SELECT 1", "already exists"),
        (
            "CREATE SCHEDULED QUERY q EVERY HOUR EXECUTED AS 'admin' AS SELECT 1",
            "scheduling a query as admin",
        ),
        ("ALTER SCHEDULED QUERY own AS SELECT 2", "changing the scheduled query own"),
        ("DROP SCHEDULED QUERY q", "does not exist"),
    ] {
        let error = ana.error(sql).await;
        assert!(error.message.contains(expected), "{sql}: {error}");
    }
    assert_eq!(ana.text("SELECT count(*) FROM sys.scheduled_queries").await, "0");

    admin.text("CREATE SCHEDULED QUERY q EVERY SECOND EXECUTED AS 'ana' AS CREATE TABLE IF NOT EXISTS who AS SELECT current_user() AS name").await;
    let oozie = Oozie::of(&server);
    wait_for(&oozie, "SHOW TABLES", "who");
    assert_eq!(ana.text("SELECT name FROM who").await, "ana");
}
