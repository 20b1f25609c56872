//! `skep sql`, which must behave alike in-process, through a folder's server, and at a URL.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use crate::support::{
    CREATE_NUMBERS, Caller, ENDLESS_QUERY, Server, signal, skep, stderr_of_failure, stdout_of,
    tests_folder,
};

#[test]
fn the_example_runs_in_any_folder_and_again() {
    let expected = "day=2024-02-28\nday=2024-02-29\nday=2024-03-01\n\
        Oslo\t51.75\t1\nLisbon\t43.25\t2\nKyoto\t9.50\t3\n\
        honey\t2\ncandle\t1\nsoap\t1\n";
    for caller in Caller::each() {
        assert_eq!(stdout_of(&mut caller.skep("example", &[])), expected);
        let mut script = caller.sql(&["-f", "shop.hql"]);
        script.current_dir(tests_folder().with_file_name("examples"));
        assert_eq!(stdout_of(&mut script), expected);
    }
}

#[test]
fn prints_rows_alone() {
    let script = "-- it's first\nCREATE TABLE t AS SELECT 1 AS a, CAST(NULL AS INT) AS b, map('k', 1.50) AS m;
        SELECT * FROM t; SET hive.cli.print.header=true; SELECT * FROM t WHERE a = 2; SELECT a FROM t";
    for caller in Caller::each() {
        let printed = stdout_of(&mut caller.sql(&["-e", script]));
        assert_eq!(printed, "1\tNULL\t{\"k\":1.5}\nt.a\tt.b\tt.m\na\n1\n");
    }
}

#[test]
fn variables_and_scripts_are_the_callers() {
    for caller in Caller::each() {
        stdout_of(&mut caller.sql(&["-e", "CREATE DATABASE d"]));
        caller.write("init.sql", "SET hivevar:folder=lib");
        caller.write("lib/inner.sql", "SELECT current_database(), '${a}${b}${hiveconf:c.d}';");
        let main = "\u{feff}source ${folder}/inner.sql;\r\n\
            SELECT '${env:WHO}', '${system:user.name}';\r\nquit;\r\nSELECT 'unreached'";
        caller.write("main.sql", main);
        let args =
            "-i init.sql -f main.sql --database d -d a=1 -hivevar b=${env:B} -hiveconf c.d=3";
        let mut command = caller.sql(&args.split(' ').collect::<Vec<_>>());
        command.envs([("WHO", "me"), ("USER", "ann"), ("B", "2")]);
        assert_eq!(stdout_of(&mut command), "d\t123\nme\tann\n");
    }
}

#[test]
fn local_paths_are_the_callers() {
    for caller in Caller::each() {
        for (name, row) in [("one.txt", 1), ("in/a b.txt", 20), ("in/c.txt", 300), ("out/old", 0)] {
            caller.write(name, format!("{row}\n"));
        }
        let script = "CREATE TABLE t (a INT);
            LOAD DATA LOCAL INPATH 'one.txt' INTO TABLE t;
            LOAD DATA LOCAL INPATH 'in' INTO TABLE t;
            LOAD DATA LOCAL INPATH './i*/c.{txt,csv}' INTO TABLE t;
            INSERT OVERWRITE LOCAL DIRECTORY 'out' SELECT sum(a) FROM t";
        stdout_of(&mut caller.sql(&["-e", script]));
        let files = fs::read_dir(caller.folder.path().join("out")).unwrap();
        let written: Vec<_> =
            files.map(|f| fs::read_to_string(f.unwrap().path()).unwrap()).collect();
        assert_eq!(written, ["621\n"]);

        let missing = "LOAD DATA LOCAL INPATH 'none.txt' INTO TABLE t";
        assert!(stderr_of_failure(&mut caller.sql(&["-e", missing])).contains("none.txt"));
    }
}

#[test]
fn the_data_folder_cannot_be_overwritten() {
    let caller = Caller::alone();
    let overwrite = "INSERT OVERWRITE LOCAL DIRECTORY '.' SELECT 1";
    assert!(stderr_of_failure(&mut caller.sql(&["-e", overwrite])).contains("data folder"));
}

#[test]
fn a_failure_stops_the_script_and_names_its_place() {
    for caller in Caller::each() {
        caller.write("bad.sql", "SELECT 1;\n\n-- note\nSELECT\n  oops;\nSELECT 2;");
        let output = caller.sql(&["-f", "bad.sql"]).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.starts_with("bad.sql: FAILED: SemanticException line 5:3 "), "{error}");
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"1\n"[..]));

        let ignoring = ["-f", "bad.sql", "--hiveconf", "hive.cli.errors.ignore=true"];
        assert_eq!(stdout_of(&mut caller.sql(&ignoring)), "1\n2\n");
    }
}

#[test]
fn a_script_that_cannot_be_read_says_why() {
    let caller = Caller::alone();
    caller.write("wide.sql", b"\xff\xfeS\0");
    caller.write("latin.sql", b"SELECT 1;\nSELECT 'caf\xe9';");
    caller.write("loop.sql", "source loop.sql");
    for (name, cause) in [
        ("wide.sql", "UTF-16"),
        ("latin.sql", "line 2 is not UTF-8"),
        ("loop.sql", "32 deep"),
        ("absent.sql", "No such file"),
    ] {
        let error = stderr_of_failure(&mut caller.sql(&["-f", name]));
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}

#[test]
fn an_interrupt_cancels_the_statement_and_the_script() {
    for caller in Caller::each() {
        let mut command = caller.sql(&[]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let script = format!("{CREATE_NUMBERS}; SELECT 'ready'; {ENDLESS_QUERY}; SELECT 'after'");
        child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let (mut stdout, mut printed) =
            (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut printed).unwrap();
        signal("INT", child.id());
        stdout.read_to_string(&mut printed).unwrap();
        assert_eq!((child.wait().unwrap().code(), &*printed), (Some(130), "ready\n"));
    }
}

#[test]
fn a_url_needs_the_password() {
    let server = Server::start();
    let mut command = skep();
    command.args(["sql", "-e", "SELECT 1", "--url", &server.url()]).env("SKEP_PASSWORD", "wrong");
    assert!(stderr_of_failure(&mut command).contains("password authentication failed"));
}

#[test]
fn links_answer_to_the_old_names() {
    let caller = Caller::alone();
    let bin = caller.folder.path().join("bin");
    for _ in 0..2 {
        stdout_of(skep().arg("links").arg(&bin));
    }
    let tool = |name: &str, args: &[&str]| {
        let mut command = Command::new(bin.join(name));
        command.args(args).env_clear().envs(caller.environment.clone());
        command
    };
    assert_eq!(stdout_of(&mut tool("hive", &["-S", "-e", "SELECT 1"])), "1\n");
    assert_eq!(stdout_of(&mut tool("hdfs", &["dfs", "-ls", "-C", "/"])), "/tmp\n/user\n");
    assert_eq!(stdout_of(&mut tool("hadoop", &["fs", "-ls", "-C", "/user"])), "/user/hive\n");
    assert!(stderr_of_failure(&mut tool("hadoop", &["jar", "x.jar"])).contains("only fs"));

    caller.write("taken/hive", "#!/bin/sh");
    let taken = caller.folder.path().join("taken");
    assert!(stderr_of_failure(skep().arg("links").arg(&taken)).contains("exists"));
    assert!(!taken.join("hdfs").exists());
}
