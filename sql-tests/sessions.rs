//! What a session may reach, and what it leaves behind.

use std::fs;

use futures::TryStreamExt;
use skep_engine::{Engine, Parameter};
use skep_model::{ErrorKind, HiveType};

use crate::support::{CREATE_NUMBERS, Client, ENDLESS_QUERY, Embedded, Server};

#[tokio::test]
async fn the_servers_files_and_programs_need_an_administrator() {
    let warehouse = Embedded::start().await;
    let folder = warehouse.folder.path().join("files");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("secret"), "hidden\n").unwrap();
    let folder = folder.display();
    let (mut admin, mut guest) = (warehouse.admin(), warehouse.guest());
    admin.text("CREATE VIEW piped AS SELECT TRANSFORM (1) USING 'cat' AS (n)").await;
    admin.text("GRANT SELECT ON piped TO USER guest").await;
    guest.text("CREATE TABLE t (s string) PARTITIONED BY (p int)").await;

    for sql in [
        format!("LOAD DATA LOCAL INPATH '{folder}/secret' INTO TABLE t PARTITION (p=1)"),
        format!("LOAD DATA INPATH 'file://{folder}/secret' INTO TABLE t PARTITION (p=1)"),
        format!("CREATE EXTERNAL TABLE e (s string) LOCATION 'file://{folder}'"),
        format!("CREATE TABLE c LOCATION 'file://{folder}/c' AS SELECT 1"),
        format!("CREATE DATABASE d LOCATION 'file://{folder}'"),
        format!("ALTER TABLE t ADD PARTITION (p=1) LOCATION 'file://{folder}'"),
        format!("ALTER TABLE t SET LOCATION 'file://{folder}'"),
        format!("INSERT OVERWRITE LOCAL DIRECTORY '{folder}' SELECT 1"),
        format!("INSERT OVERWRITE DIRECTORY 'file://{folder}' SELECT 1"),
        format!("EXPORT TABLE t TO 'file://{folder}/x'"),
        format!("ADD FILE {folder}/secret"),
        format!("dfs -put {folder}/secret /secret"),
        "SELECT TRANSFORM (1) USING 'cat'".into(),
        "SELECT 1 WHERE '1' IN (SELECT n FROM piped)".into(),
        "EXPLAIN ANALYZE SELECT * FROM piped".into(),
    ] {
        let error = guest.error(&sql).await;
        assert!(error.message.contains("needs an administrator"), "{sql}: {error}");
    }

    admin
        .text(&format!("CREATE EXTERNAL TABLE shared (s string) LOCATION 'file://{folder}'"))
        .await;
    admin.text("GRANT SELECT ON shared TO USER guest").await;
    assert_eq!(guest.text("SELECT * FROM shared").await, "hidden");
}

async fn database_count(engine: &Engine) -> usize {
    engine.metastore().snapshot().await.unwrap().databases().await.unwrap().len()
}

#[tokio::test]
async fn temporary_tables_end_with_their_session() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text("CREATE TEMPORARY TABLE t AS SELECT 1 AS i").await;
    let file = session.text("SELECT input__file__name FROM t").await.parse().unwrap();

    // Another process that opens the folder leaves them alone.
    Engine::open(warehouse.engine.config().clone(), Vec::new()).await.unwrap().close().await;
    assert_eq!(session.text("SELECT * FROM t").await, "1");

    drop(session);
    while database_count(&warehouse.engine).await > 1 {
        tokio::task::yield_now().await;
    }
    let snapshot = warehouse.engine.file_system().snapshot().await.unwrap();
    assert_eq!(snapshot.status(&file).await.unwrap(), None);
}

#[tokio::test]
async fn temporary_tables_end_with_a_crash() {
    let mut server = Server::start();
    let mut client = server.hs2().await;
    client.text("CREATE TEMPORARY TABLE t AS SELECT 1 AS i").await;
    server.kill();
    let engine = Engine::open(skep_engine::Config::new(server.data()), Vec::new()).await.unwrap();
    assert_eq!(database_count(&engine).await, 1);
    assert_eq!(fs::read_dir(server.data().join("scratch")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_cancelled_write_leaves_nothing() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text(CREATE_NUMBERS).await;

    let execution =
        session.execute(format!("INSERT OVERWRITE TABLE n {ENDLESS_QUERY}"), Vec::new());
    let monitor = execution.monitor();
    while monitor.progress().rows_read == 0 {
        tokio::task::yield_now().await;
    }
    monitor.cancel();
    assert_eq!(execution.await.err().unwrap().kind, ErrorKind::Cancelled);

    session.text("SET hive.query.timeout.seconds=100ms").await;
    assert!(session.error(ENDLESS_QUERY).await.message.contains("timed out"));
    session.text("RESET").await;
    assert_eq!(session.text("SELECT count(*) FROM n").await, "10000");
}

#[tokio::test]
async fn rows_stream_and_a_cancel_is_never_their_end() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text(CREATE_NUMBERS).await;

    let execution = session.execute("SELECT * FROM n a, n b, n c", Vec::new());
    let monitor = execution.monitor();
    let mut rows = execution.await.unwrap().rows.unwrap();
    assert!(rows.try_next().await.unwrap().is_some());
    monitor.cancel();
    let rest = rows.try_for_each(async |_| Ok(())).await;
    assert_eq!(rest.unwrap_err().kind, ErrorKind::Cancelled);

    // Dropping the rows stops the query too, which completes its progress.
    let execution = session.execute("SELECT TRANSFORM (1) USING 'yes'", Vec::new());
    assert_eq!(execution.await.err().unwrap().kind, ErrorKind::Permission);
    let execution = warehouse.admin().execute("SELECT TRANSFORM (1) USING 'yes'", Vec::new());
    let monitor = execution.monitor();
    drop(execution.await.unwrap());
    while monitor.progress().fraction < 1.0 {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn parameters_are_typed_by_their_use_and_never_substituted() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text("CREATE TABLE t (day date, note string)").await;
    session.text("SET hivevar:x=replaced").await;

    let insert = "INSERT INTO t VALUES (?, ?)";
    let described = session.describe(insert, Vec::new()).await.unwrap();
    assert_eq!(described.parameters, [HiveType::Date, HiveType::String]);
    let values =
        ["2024-02-29", "${x}'"].map(|text| Parameter { ty: None, text: Some(text.into()) });
    assert_eq!(session.execute(insert, values.into()).await.unwrap().rows_written, Some(1));
    assert_eq!(session.text("SELECT * FROM t").await, "2024-02-29\t${x}'");
}
