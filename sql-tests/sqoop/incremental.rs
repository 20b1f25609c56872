//! Incremental imports, saved jobs and merges.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rand::prelude::*;

use super::{Estate, Vendor, assert_has, sorted};
use crate::support::stdout_of;

/// A table `t` whose rows get an id and a time before they are committed.
fn create(estate: &Estate) {
    estate.db.sql(match estate.db.vendor {
        Vendor::Postgres => "CREATE TABLE t (id serial PRIMARY KEY, v int, changed timestamptz DEFAULT now())",
        Vendor::MariaDb => "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int, changed timestamp DEFAULT now())",
    });
}

#[test]
fn a_job_remembers_where_it_got_to() {
    let Some(estate) = Estate::start(Vendor::MariaDb) else { return };
    create(&estate);
    estate
        .db
        .sql("INSERT INTO t VALUES (1, 10, '2020-01-01'), (2, 20, '2020-01-02'), (3, 30, NULL)");
    let log = estate.sqoop("import DB --table t --columns id,v --target-dir once --incremental append --check-column id --last-value 1");
    assert_has(&log, &["--last-value 3"]);
    assert_eq!(estate.lines("once"), "2,20\n3,30");
    estate.fails(
        "import DB --table t --incremental append --check-column id --last-value «1 OR 1=1»",
        &["not a value of id"],
    );
    estate.fails("import DB --table t --incremental lastmodified --check-column v", &["v is int"]);

    let import =
        "import DB --table t --columns id,v --incremental lastmodified --check-column changed";
    estate.sqoop(&format!("job --create merged -- {import} --merge-key id --target-dir merged"));
    estate.sqoop(&format!("job --create added -- {import} --append --target-dir added"));
    estate.fails(&format!("job --create added -- {import}"), &["already exists"]);
    for change in ["DO 0", "UPDATE t SET v = 11, changed = '2020-01-03' WHERE id = 1", "DO 0"] {
        estate.db.sql(change);
        estate.sqoop("job --exec merged");
        estate.sqoop("job --exec added");
    }
    assert_eq!(estate.lines("merged"), "1,11\n2,20\n3,30");
    assert_eq!(estate.lines("added"), "1,10\n1,11\n2,20\n3,30");
    estate.sqoop("job --exec added -- --target-dir again --last-value 2020-01-02");
    assert_eq!(estate.lines("again"), "1,11\n2,20");

    let shown = stdout_of(&mut estate.command("job --show added"));
    assert_has(
        &shown,
        &["Tool: import", "incremental.last.value = 2020-01-03 00:00:01", "password = ***"],
    );
    estate.sqoop("job --delete merged");
    assert_eq!(stdout_of(&mut estate.command("job --list")), "Available jobs:\n  added\n");
    estate.fails("job --exec merged", &["no job merged"]);

    for format in ["--as-textfile --class-name Row", "--as-avrodatafile"] {
        estate.sqoop(&format!("import DB --table t --columns v,id --target-dir old --delete-target-dir --where id<3 {format}"));
        estate.sqoop(&format!("import DB -e «SELECT 0 * v AS v, id FROM t WHERE id > 1 AND $CONDITIONS» --map-column-java v=Integer --target-dir new --delete-target-dir {format}"));
        estate.sqoop("merge --new-data new --onto old --target-dir both --merge-key id --jar-file Row.jar --class-name Row");
        estate.db.sql("CREATE OR REPLACE TABLE back (v int, id int)");
        estate.sqoop("export DB --table back --export-dir both");
        assert_eq!(estate.db.sql("SELECT id, v FROM back ORDER BY id"), "1\t11\n2\t0\n3\t0");
        estate.dfs("-rm -r both");
    }
}

#[test]
fn a_row_that_commits_late_is_not_passed_over() {
    for estate in Estate::each() {
        create(&estate);
        let import = "import DB --table t --columns id,v -m 1 --incremental";
        estate.sqoop(&format!(
            "job --create added -- {import} append --check-column id --target-dir added"
        ));
        estate.sqoop(&format!("job --create merged -- {import} lastmodified --check-column changed --merge-key id --target-dir merged"));
        let mut slow =
            estate.db.client().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = slow.stdin.take().unwrap();
        writeln!(input, "BEGIN; INSERT INTO t (v) VALUES (1); SELECT 1;").unwrap();
        BufReader::new(slow.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        estate.db.sql("INSERT INTO t (v, changed) VALUES (2, now() + INTERVAL '1' HOUR)");
        // So that the first row is older than any allowance for clocks.
        std::thread::sleep(Duration::from_secs(3));

        estate.sqoop("job --exec merged");
        estate.fails("job -D skep.sqoop.wait.seconds=1 --exec added", &["still open"]);
        writeln!(input, "COMMIT;").unwrap();
        drop(input);
        assert!(slow.wait().unwrap().success());
        for job in ["added", "merged"] {
            estate.sqoop(&format!("job --exec {job}"));
            assert_eq!(estate.lines(job), "1,1\n2,2", "{job}");
        }
    }
}

/// Commits small transactions, out of the order in which they got their ids and times. Each of two
/// writers updates its own half of the rows, so they never deadlock.
fn write_until(estate: &Estate, half: u64, is_over: &AtomicBool) {
    let mut client =
        estate.db.client().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, random) = (client.stdin.take().unwrap(), &mut StdRng::seed_from_u64(half));
    let mut output = BufReader::new(client.stdout.take().unwrap()).lines();
    while !is_over.load(Ordering::Relaxed) {
        let id = 2 * random.random_range(1..250) + half;
        let update = format!("UPDATE t SET v = v + 1, changed = now() WHERE id = {id}");
        writeln!(input, "BEGIN; INSERT INTO t (v) VALUES (0); {update}; SELECT 1;").unwrap();
        output.next().unwrap().unwrap();
        std::thread::sleep(Duration::from_millis(random.random_range(0..40)));
        writeln!(input, "COMMIT;").unwrap();
    }
    drop(input);
    assert!(client.wait().unwrap().success());
}

fn survives_kills(vendor: Vendor, format: &str) {
    const KILLS: usize = 50;
    let Some(estate) = Estate::start(vendor) else { return };
    create(&estate);
    estate.db.sql(&format!("INSERT INTO t (v) SELECT 0 FROM {}", estate.numbers(500)));
    let import = format!("import DB --table t -m 2 --hive-import {format} --incremental");
    estate.sqoop(&format!(
        "job --create added -- {import} append --check-column id --hive-table added"
    ));
    estate.sqoop(&format!("job --create merged -- {import} lastmodified --check-column changed --merge-key id --hive-table merged"));

    let is_over = AtomicBool::new(false);
    let kill_often = |job: &str, seed| {
        let (line, random) = (format!("job --exec {job}"), &mut StdRng::seed_from_u64(seed));
        let (mut kills, mut length) = (0, Duration::from_millis(200));
        while kills < KILLS {
            let (started, mut run) =
                (Instant::now(), estate.command(&line).stderr(Stdio::piped()).spawn().unwrap());
            let deadline = length.mul_f64(random.random_range(0.0..1.3));
            while started.elapsed() < deadline && run.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
            run.kill().unwrap();
            let output = run.wait_with_output().unwrap();
            // The kills follow the length of a run, so that they fall all through it on any machine.
            match output.status.code() {
                None => (kills, length) = (kills + 1, length.mul_f64(1.05)),
                Some(0) => length = started.elapsed(),
                Some(_) => panic!("{}", String::from_utf8_lossy(&output.stderr)),
            }
        }
    };
    std::thread::scope(|scope| {
        let (estate, is_over) = (&estate, &is_over);
        (0..2).for_each(|half| _ = scope.spawn(move || write_until(estate, half, is_over)));
        let ends = [("added", 1), ("merged", 2)]
            .map(|(job, seed)| scope.spawn(move || kill_often(job, seed)))
            .map(|killer| killer.join());
        is_over.store(true, Ordering::Relaxed);
        assert!(ends.iter().all(Result::is_ok));
    });

    for (job, columns) in [("added", "id"), ("merged", "id, v")] {
        estate.sqoop(&format!("job --exec {job}"));
        let found = sorted(&estate.hive(&format!("SELECT {columns} FROM {job}")));
        assert!(
            found == sorted(&estate.db.sql(&format!("SELECT {columns} FROM t"))),
            "{job} differs from its source"
        );
    }
    let states = estate.hive("SELECT DISTINCT state FROM sys.sqoop_runs ORDER BY state");
    assert_eq!(states, "KILLED\nSUCCEEDED");
}

#[test]
fn jobs_on_postgres_survive_fifty_kills() {
    survives_kills(Vendor::Postgres, "--as-parquetfile");
}

#[test]
fn jobs_on_mariadb_survive_fifty_kills() {
    survives_kills(Vendor::MariaDb, "");
}
