//! What a warehouse keeps through crashes and simultaneous commands.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::support::{
    Caller, Client, Server, blocks_in, numbers, skep, skip, stderr_of_failure, stdout_of,
};

const ROWS: usize = 600;

/// Replaces three partitions in the warehouse and three outside it.
fn overwrite(version: u32) -> String {
    let insert = |table| format!("INSERT OVERWRITE TABLE {table} SELECT {version}, i, i % 3");
    format!("FROM n {} {}", insert("inside"), insert("outside"))
}

/// The one version that all rows of both tables have.
async fn whole_version(client: &mut impl Client) -> u32 {
    let query = "SELECT count(*), sum(i), version \
        FROM (SELECT * FROM inside UNION ALL SELECT * FROM outside) t GROUP BY version";
    let found = client.text(query).await;
    let version = found.strip_prefix(&format!("{}\t{}\t", 2 * ROWS, ROWS * (ROWS - 1)));
    version.and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("torn rows:\n{found}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_server_has_the_old_rows_or_the_new() {
    let mut server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    let mut client = server.hs2().await;
    let layout = "(version INT, i INT) PARTITIONED BY (p INT)";
    let folder = server.path("outside");
    client.text(&format!("CREATE TABLE n AS {}", numbers(ROWS))).await;
    client.text(&format!("CREATE TABLE inside {layout} STORED AS PARQUET")).await;
    let location = format!("LOCATION 'file://{}'", folder.display());
    client.text(&format!("CREATE EXTERNAL TABLE outside {layout} {location}")).await;
    client.text(&overwrite(0)).await;

    // The range of delays follows the statement's length, so that on any machine the kills fall
    // before, within and after its commit.
    let started = Instant::now();
    client.text(&overwrite(1)).await;
    let mut longest_delay = started.elapsed();
    let (mut random, mut version) = (StdRng::seed_from_u64(9), 1);
    for _ in 0..100 {
        let writer = tokio::spawn(async move {
            let mut acknowledged = version;
            loop {
                match client.run(&overwrite(acknowledged + 1)).await {
                    Ok(_) => acknowledged += 1,
                    Err(error) if error.message.starts_with("lost") => return acknowledged,
                    Err(error) => panic!("{error}"),
                }
            }
        });
        tokio::time::sleep(random.random_range(Duration::ZERO..longest_delay)).await;
        server.restart();
        let acknowledged = writer.await.unwrap();
        client = server.hs2().await;
        let found = whole_version(&mut client).await;
        assert!([acknowledged, acknowledged + 1].contains(&found), "{found} for {acknowledged}");
        longest_delay = longest_delay.mul_f64(if found == version { 1.1 } else { 0.9 });
        version = found;
    }
    assert!(version > 1, "no overwrite ever ended");
    client.text("dfs -expunge -immediate").await;

    // All that the killed writers left is collected.
    let files = client.text("SELECT DISTINCT input__file__name FROM inside").await;
    assert!(server.terminate().success());
    assert_eq!(blocks_in(&server.data().join("volume")).len(), files.lines().count() + 1);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
}

#[test]
fn blocks_are_synced_before_the_commit_is_written() {
    if !Command::new("strace").arg("true").output().is_ok_and(|output| output.status.success()) {
        return skip("blocks_are_synced_before_the_commit_is_written", "strace does not run here");
    }
    let caller = Caller::alone();
    stdout_of(&mut caller.sql(&["-e", "CREATE TABLE t (n INT)"]));
    let trace = caller.folder.path().join("trace");
    // With -z, calls are listed as they end.
    stdout_of(
        Command::new("strace")
            .args(["-fyz", "-e", "trace=fsync,fdatasync,write,pwrite64", "-o"])
            .args([trace.as_os_str(), skep().get_program()])
            .args(["sql", "-e", "INSERT INTO t VALUES (1); SELECT 'acknowledged'"])
            .env_clear()
            .envs(caller.environment.clone()),
    );
    let trace = fs::read_to_string(trace).unwrap();
    let calls: Vec<_> = trace.lines().take_while(|call| !call.contains("acknowledged")).collect();
    let places = |pattern: &str| -> Vec<usize> {
        let pattern = regex::Regex::new(pattern).unwrap();
        let found: Vec<_> = (0..calls.len()).filter(|&n| pattern.is_match(calls[n])).collect();
        assert!(!found.is_empty(), "no {pattern} in\n{trace}");
        found
    };
    let first = |pattern| places(pattern)[0];
    let last = |pattern| places(pattern).pop().unwrap();
    let commit = r"write.*metastore\.db-wal>";
    assert!(last(r"write\(.*/volume/") < first(r"sync\(.*/volume/../\w+\.0>"), "{trace}");
    assert!(last(r"sync\(.*/volume/../\w+\.0>") < first(commit), "{trace}");
    assert!(last(r"sync\(.*/volume/..>") < first(commit), "{trace}");
    assert!(last(commit) < last(r"sync\(.*metastore\.db-wal>"), "{trace}");
}

#[test]
fn simultaneous_commands_all_land() {
    for caller in Caller::each() {
        let insert = |n| {
            let script =
                format!("CREATE TABLE IF NOT EXISTS t (n INT); INSERT INTO t VALUES ({n})");
            caller.sql(&["-e", &script]).spawn().unwrap()
        };
        for mut child in (1..=8).map(insert).collect::<Vec<_>>() {
            assert!(child.wait().unwrap().success());
        }
        let query = "SELECT sort_array(collect_list(n)) FROM t";
        assert_eq!(stdout_of(&mut caller.sql(&["-e", query])), "[1,2,3,4,5,6,7,8]\n");
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_by_every_command() {
    let caller = Caller::alone();
    stdout_of(&mut caller.sql(&["-e", "SELECT 1"]));
    let file = caller.folder.path().join("data/metastore.db");
    let mut metastore = SqliteConnectOptions::new().filename(file).connect().await.unwrap();
    sqlx::query("UPDATE warehouse SET format = 999").execute(&mut metastore).await.unwrap();
    for mut command in [
        caller.sql(&["-e", "SELECT 1"]),
        caller.skep("dfs", &["-ls", "/"]),
        caller.skep("serve", &["--hs2-port=0", "--pg-port=0", "--http-port=0"]),
    ] {
        assert!(stderr_of_failure(&mut command).contains("format 999, which is newer"));
    }
}
