//! Volumes, tables and backups on a real S3 server and a real HDFS.

use std::fs;
use std::process::Command;

use crate::retail::run_scenario;
use crate::support::{
    ACCESS_KEY, Caller, Hdfs, S3, SECRET_KEY, blocks_in, shared_folder, stderr_of_failure,
    stdout_of,
};

fn caller_with(environment: &[(&'static str, String)]) -> Caller {
    let mut caller = Caller::alone();
    caller.environment.extend(environment.iter().map(|(name, value)| (*name, value.into())));
    caller
}

fn sql(caller: &Caller, script: &str) -> String {
    stdout_of(&mut caller.sql(&["-e", script]))
}

fn move_volume_to(caller: &Caller, url: &str) {
    stdout_of(&mut caller.skep("volume", &["add", url]));
    stdout_of(&mut caller.skep("volume", &["drain", "data/volume"]));
}

/// Each kind of statement that touches a table's files.
fn use_tables(caller: &Caller, root: &str) {
    // The real HDFS's web server fails on any escape in a path.
    let is_web = root.starts_with("webhdfs");
    let (root, value) =
        if is_web { (root.into(), "y") } else { (format!("{root}/a b+c%20é"), "y/z") };
    let script = format!(
        "CREATE DATABASE d LOCATION '{root}'; USE d;
        CREATE TABLE t (n INT) PARTITIONED BY (p STRING) STORED AS ORC;
        INSERT INTO t VALUES (1, 'x'), (2, '{value}');
        INSERT INTO t VALUES (3, 'x');
        INSERT OVERWRITE TABLE t PARTITION (p = '{value}') VALUES (2);
        INSERT OVERWRITE TABLE t PARTITION (p = '{value}') SELECT n * 10 FROM t WHERE p = '{value}';
        ALTER TABLE t RENAME TO u;
        CREATE EXTERNAL TABLE seen (n INT) PARTITIONED BY (p STRING) STORED AS ORC
          LOCATION '{root}/u';
        MSCK REPAIR TABLE seen;
        SELECT n, p, substr(input__file__name, length('{root}') + 1) FROM seen ORDER BY n;
        CREATE TABLE c STORED AS PARQUET AS SELECT n FROM u;
        CREATE TABLE default.loaded (n INT) STORED AS PARQUET;
        LOAD DATA INPATH '{root}/c' INTO TABLE default.loaded;
        SELECT sum(n), (SELECT count(*) FROM c) FROM default.loaded;
        ALTER TABLE u DROP PARTITION (p = 'x');
        SELECT sum(n) FROM seen;
        DROP TABLE u;
        SELECT count(*) FROM seen;
        DROP TABLE default.loaded; USE default; DROP DATABASE d CASCADE"
    );
    let expected = format!(
        "1\tx\t/u/p=x/000000_0\n3\tx\t/u/p=x/000000_0_copy_1\n\
        20\t{value}\t/u/p={}/000000_0\n24\t0\n20\n0\n",
        value.replace('/', "%2F")
    );
    assert_eq!(sql(caller, &script), expected);

    // A tree goes there and comes back, with its empty directory.
    let run = |name, args: &[&str]| stdout_of(&mut caller.skep(name, args));
    let there = format!("{root}-copy");
    caller.write("a", "1");
    run("dfs", &["-mkdir", "-p", "/tree/empty"]);
    run("dfs", &["-put", "a", "/tree/a"]);
    run("distcp", &["/tree", &there]);
    assert!(run("distcp", &["-update", "/tree", &there]).contains("skipped 1"));
    run("distcp", &[&there, "/tree/back"]);
    assert_eq!(run("dfs", &["-ls", "-C", "/tree/back"]), "/tree/back/a\n/tree/back/empty\n");
    run("dfs", &["-rm", "-r", "/tree", &there]);
}

/// A file of several blocks and parts goes to a volume there, to a backup there, and back.
fn use_volume(environment: &[(&'static str, String)], url: &str) {
    let caller = caller_with(environment);
    let bytes: Vec<_> = (0..18u32 << 18).flat_map(|n| n.wrapping_mul(n).to_le_bytes()).collect();
    caller.write("file", &bytes);
    caller.write("data/storage.toml", "block-size = '17MiB'");
    move_volume_to(&caller, &format!("{url}/volume"));
    stdout_of(&mut caller.skep("dfs", &["-put", "file", "/file"]));
    assert!(blocks_in(&caller.folder.path().join("data/volume")).is_empty());
    assert!(stdout_of(&mut caller.skep("fsck", &["/file"])).contains("2 blocks"));
    let backups = format!("{url}/backups");
    stdout_of(&mut caller.skep("backup", &[&backups]));
    stdout_of(&mut caller.skep("restore", &[&backups, "--data", "copy"]));
    stdout_of(&mut caller.skep("dfs", &["--data", "copy", "-get", "/file", "back"]));
    assert!(fs::read(caller.folder.path().join("back")).unwrap() == bytes);
}

#[test]
fn s3_holds_volumes_tables_and_backups() {
    let Some(s3) = S3::start("s3_holds_volumes_tables_and_backups") else { return };
    use_tables(&caller_with(&s3.environment), "s3a://bucket/tables");
    use_volume(&s3.environment, "s3a://bucket/large");

    // The keys of the settings come before those of the environment, and show in no error.
    let caller = caller_with(&s3.environment);
    let settings = format!("[s3]\naccess-key = '{ACCESS_KEY}'\nsecret-key = '{SECRET_KEY}x'");
    caller.write("data/storage.toml", settings);
    let create = "CREATE EXTERNAL TABLE t (n INT) LOCATION 's3a://bucket/t'";
    let refusal = stderr_of_failure(&mut caller.sql(&["-e", create]));
    assert!(refusal.contains("s3a://bucket/t: S3 refused access"), "{refusal}");
    assert!(!refusal.contains(ACCESS_KEY) && !refusal.contains(SECRET_KEY), "{refusal}");
}

#[test]
fn the_retail_scenario_passes_with_its_volume_on_s3() {
    let test = "the_retail_scenario_passes_with_its_volume_on_s3";
    let Some((shared, s3)) = shared_folder(test).zip(S3::start(test)) else { return };
    let caller = caller_with(&s3.environment);
    move_volume_to(&caller, "s3a://bucket/retail");
    run_scenario(&shared, &caller);
    assert!(blocks_in(&caller.folder.path().join("data/volume")).is_empty());

    // Nothing on this machine is needed to get the warehouse back.
    let files = || stdout_of(&mut caller.skep("dfs", &["-ls", "-R", "/"]));
    let before = files();
    stdout_of(&mut caller.skep("checkpoint", &[]));
    fs::remove_dir_all(caller.folder.path().join("data")).unwrap();
    stdout_of(&mut caller.skep("restore", &["--checkpoint", "s3a://bucket/retail"]));
    assert_eq!(files(), before);
}

#[test]
fn a_real_hdfs_holds_volumes_tables_and_backups() {
    let test = "a_real_hdfs_holds_volumes_tables_and_backups";
    let Some((shared, hdfs)) = shared_folder(test).zip(Hdfs::start(test)) else { return };
    let caller = caller_with(&hdfs.environment);
    let hadoop = |args: &[&str]| {
        let mut shell = Command::new(shared.join("tools/reference").canonicalize().unwrap());
        shell.arg("hadoop-fs").args(args).envs(hdfs.environment.clone());
        stdout_of(shell.current_dir(&caller.folder))
    };
    caller.write("theirs/part-0", "1\n2\n");
    caller.write("theirs/_SUCCESS", "100\n");
    hadoop(&["-put", "theirs", &format!("{}/theirs", hdfs.web_url)]);

    for (name, url) in [("rpc", &hdfs.url), ("web", &hdfs.web_url)] {
        let create = format!("CREATE EXTERNAL TABLE {name} (n INT) LOCATION '{url}/theirs'");
        sql(&caller, &format!("{create}; INSERT INTO {name} SELECT sum(n) FROM {name}"));
        use_tables(&caller, &format!("{url}/{name}/tables"));
        use_volume(&hdfs.environment, &format!("{url}/{name}"));

        // A user who may only read there fails before the commit, so the table stays readable.
        let mut truncate =
            caller.sql(&["-e", &format!("INSERT OVERWRITE TABLE {name} VALUES (0)")]);
        let refusal = stderr_of_failure(truncate.env("HADOOP_USER_NAME", "guest"));
        assert!(refusal.contains("Permission denied"), "{refusal}");
    }
    assert_eq!(hadoop(&["-cat", &format!("{}/theirs/[0p]*", hdfs.web_url)]), "3\n6\n1\n2\n");
}
