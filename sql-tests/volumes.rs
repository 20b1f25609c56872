//! Losing and damaging volumes under a server, and getting a warehouse back.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{
    Caller, Client, Server, blocks_in, numbers, skep, skip, stderr_of_failure, stdout_of,
};

const TOTALS: &str = "SELECT count(*), sum(i), sum(hash(s)) \
    FROM (SELECT * FROM plain UNION ALL SELECT * FROM columnar) t";

fn on(data: &Path, args: &[&str]) -> Command {
    let mut command = skep();
    command.arg(args[0]).arg("--data").arg(data).args(&args[1..]);
    command.current_dir(data.parent().unwrap());
    command
}

async fn fill(client: &mut impl Client) -> String {
    client.text("SET skep.cache=false").await;
    let rows = format!("SELECT i, md5(concat('row', i)) AS s FROM ({}) n", numbers(8000));
    client.text(&format!("CREATE TABLE plain AS {rows}")).await;
    client.text("CREATE TABLE columnar STORED AS PARQUET AS SELECT * FROM plain").await;
    client.text(TOTALS).await
}

/// Three volumes, of which the data folder's own is not one.
fn replicated_server() -> (Server, [PathBuf; 3]) {
    let mut server = Server::start();
    let settings = "replication = 2\nblock-size = '32KiB'\nscrub-interval = 10";
    fs::write(server.data().join("storage.toml"), settings).unwrap();
    server.restart();
    for change in [["add", "a"], ["add", "b"], ["add", "c"], ["drain", "data/volume"]] {
        stdout_of(on(&server.data(), &["volume"]).args(change));
    }
    let volumes = ["a", "b", "c"].map(|name| server.path(name));
    (server, volumes)
}

/// Waits for the server's own scrub: this fsck mends nothing.
async fn until_healthy(server: &Server) -> String {
    for _ in 0..600 {
        let output = on(&server.data(), &["fsck"]).output().unwrap();
        if output.status.success() {
            return String::from_utf8(output.stdout).unwrap();
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    stdout_of(&mut on(&server.data(), &["fsck"]))
}

#[tokio::test(flavor = "multi_thread")]
async fn flipped_bytes_and_a_lost_volume_change_no_answer() {
    let (server, volumes) = replicated_server();
    let mut client = server.hs2().await;
    let totals = fill(&mut client).await;
    let copies = || volumes.iter().map(|volume| blocks_in(volume).len()).sum::<usize>();
    let (before, mut random) = (copies(), StdRng::seed_from_u64(6));
    assert!(before > 20);

    // One volume is harmed, so each block keeps a copy whatever the scrub does meanwhile.
    let harmed = blocks_in(&volumes[0]);
    for _ in 0..10 {
        let flip = async {
            for block in harmed.choose_multiple(&mut random, 3) {
                let file = fs::File::options().read(true).write(true).open(block).unwrap();
                let (at, mut byte) = (random.random_range(0..file.metadata().unwrap().len()), [0]);
                file.read_exact_at(&mut byte, at).unwrap();
                file.write_all_at(&[!byte[0]], at).unwrap();
            }
        };
        assert_eq!(tokio::join!(client.text(TOTALS), flip).0, totals);
    }
    until_healthy(&server).await;
    assert_eq!(copies(), before);
    let setrep = |copies| ["dfs", "-setrep", "-w", copies, "/user/hive/warehouse/plain"];
    stdout_of(&mut on(&server.data(), &setrep("3")));
    assert!(copies() > before);
    stdout_of(&mut on(&server.data(), &setrep("2")));
    assert_eq!(copies(), before);

    let lose = async { fs::rename(&volumes[1], server.path("unplugged")).unwrap() };
    assert_eq!(tokio::join!(client.text(TOTALS), lose).0, totals);
    client.text("INSERT OVERWRITE TABLE plain SELECT * FROM columnar").await;
    assert_eq!(client.text(TOTALS).await, totals);
    let report = until_healthy(&server).await;
    assert!(report.contains("b\tfailed: ") && report.ends_with("'/' is HEALTHY\n"), "{report}");

    // Now either of the others has everything, and with neither the error names the file.
    fs::remove_dir_all(&volumes[0]).unwrap();
    assert_eq!(client.text(TOTALS).await, totals);
    blocks_in(&volumes[2]).iter().for_each(|block| fs::write(block, "").unwrap());
    let error = client.error("SELECT max(s) FROM plain").await.message;
    assert!(error.contains("/warehouse/plain/000000_0: no good copy"), "{error}");
    let report = on(&server.data(), &["fsck", "--repair"]).output().unwrap();
    assert!(!report.status.success());
    assert!(String::from_utf8_lossy(&report.stdout).contains("/plain/000000_0: CORRUPT"));
}

#[test]
fn setrep_takes_effect_without_a_server() {
    let caller = Caller::alone();
    let run = |args: &[&str]| stdout_of(&mut caller.skep(args[0], &args[1..]));
    let copies = || ["data/volume", "b"].map(|it| blocks_in(&caller.folder.path().join(it)).len());
    caller.write("a", "bytes");
    run(&["dfs", "-put", "a", "/a"]);
    run(&["volume", "add", "b"]);
    assert_eq!(copies(), [1, 0]);
    run(&["dfs", "-setrep", "2", "/a"]);
    assert_eq!(copies(), [1, 1]);

    fs::write(&blocks_in(&caller.folder.path().join("b"))[0], "").unwrap();
    let report = caller.skep("fsck", &["/a"]).output().unwrap();
    assert!(String::from_utf8_lossy(&report.stdout).ends_with("is DEGRADED\n"));
    assert!(run(&["fsck", "--repair"]).contains("Copies made: 1\n"));

    run(&["sql", "-e", "CREATE TABLE twice AS SELECT 1"]);
    assert_eq!(copies(), [2, 2]);
    run(&["sql", "-e", "SET dfs.replication=1; CREATE TABLE once AS SELECT 1"]);
    assert_eq!(copies().iter().sum::<usize>(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_warehouse_restores_whole_from_a_backup() {
    let server = Server::start();
    let mut client = server.hs2().await;
    let totals = fill(&mut client).await;
    client.text("CREATE TABLE a (n INT)").await;
    client.text("CREATE TABLE b (n INT)").await;
    let writer = tokio::spawn(async move {
        for n in 0.. {
            let into = |table| format!("INSERT OVERWRITE TABLE {table} SELECT n");
            client.text(&format!("FROM (SELECT {n} AS n) s {} {}", into("a"), into("b"))).await;
        }
    });
    let mut watcher = server.hs2().await;
    while watcher.text("SELECT * FROM a").await.is_empty() {}
    let backup = || stdout_of(&mut on(&server.data(), &["backup", "backups"]));
    let counts = regex::Regex::new(r"copied (\d+) of (\d+) blocks").unwrap();
    let [first, second] = [backup(), backup()].map(|printed| {
        let [copied, all] = counts.captures(&printed).unwrap().extract().1;
        all.parse::<u32>().unwrap() - copied.parse::<u32>().unwrap()
    });
    assert!(first == 0 && second >= 2, "{first} and then {second} blocks were there already");
    assert!(!writer.is_finished());
    writer.abort();

    let copy = server.path("copy");
    stdout_of(&mut on(&copy, &["restore", "backups", "--volume", "x", "--volume", "y"]));
    let query = format!("{TOTALS}; SELECT count(*) FROM a JOIN b ON a.n = b.n");
    assert_eq!(stdout_of(&mut on(&copy, &["sql", "-e", &query])), format!("{totals}\n1\n"));
    assert!(stdout_of(&mut on(&copy, &["fsck"])).ends_with("HEALTHY\n"));
    let [ours, theirs] = [&copy, &server.data()].map(|data| skep::admin_password(data).unwrap());
    assert_eq!(ours, theirs);
}

#[tokio::test]
async fn a_warehouse_opens_from_the_servers_checkpoint() {
    let mut server = Server::start();
    let data = server.data();
    fs::write(data.join("storage.toml"), "checkpoint-interval = 1").unwrap();
    server.restart();
    let totals = fill(&mut server.hs2().await).await;
    let latest = || fs::read_to_string(data.join("checkpoint.json")).unwrap_or_default();
    let generation =
        i64::from_le_bytes(fs::read(data.join("generation")).unwrap().try_into().unwrap());
    let is_written = |kept: serde_json::Value| kept["generations"][0].as_i64() >= Some(generation);
    while !serde_json::from_str(&latest()).is_ok_and(is_written) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    server.kill();

    fs::remove_file(data.join("metastore.db")).unwrap();
    let refusal = stderr_of_failure(&mut on(&data, &["sql", "-e", TOTALS]));
    assert!(refusal.contains("skep restore --checkpoint"), "{refusal}");
    assert!(stdout_of(&mut on(&data, &["restore", "--checkpoint"])).ends_with("HEALTHY\n"));
    server.restart();
    assert_eq!(server.hs2().await.text(TOTALS).await, totals);
}

#[test]
fn a_full_disk_fails_the_write_and_nothing_else() {
    let caller = Caller::alone();
    caller.write("small", "1\n2\n");
    caller.write("large", vec![b'7'; 20 << 20]);
    // A disk of the test's own, in a mount namespace that ends with the script.
    let on_small_disk = |script: &str| {
        let script =
            format!("mkdir -p data && mount -t tmpfs -o size=12m,mode=700 none data\n{script}");
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", &script])
            .arg(skep().get_program());
        command.env_clear().env("PATH", "/usr/bin:/bin").envs(caller.environment.clone());
        command.current_dir(&caller.folder);
        command
    };
    if !on_small_disk("").output().is_ok_and(|output| output.status.success()) {
        return skip("a_full_disk_fails_the_write_and_nothing_else", "unshare cannot mount here");
    }
    let printed = stdout_of(&mut on_small_disk(
        r#"sum() { "$0" sql -e 'SELECT sum(n) FROM t'; }
        "$0" sql -e "CREATE TABLE t (n INT); LOAD DATA LOCAL INPATH 'small' INTO TABLE t"
        "$0" sql -e "LOAD DATA LOCAL INPATH 'large' OVERWRITE INTO TABLE t" 2>&1 || sum
        echo 'reserved-space = 1' > data/storage.toml
        "$0" dfs -put large /large 2>&1 || sum
        "$0" sql -e 'INSERT INTO t VALUES (4)' && sum && "$0" fsck"#,
    ));
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].contains("is full") && lines[2].contains("is full"), "{printed}");
    assert_eq!([lines[1], lines[3], lines[4]], ["3", "3", "7"]);
    assert!(printed.ends_with("HEALTHY\n") && !printed.contains("Unknown"), "{printed}");
}
