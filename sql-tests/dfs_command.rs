//! `skep dfs`, which must behave alike in-process, through a folder's server, and at a URL.
//! `fs_shell.rs` has the details of each command.

use std::fs::{self, File};
use std::process::Command;

use crate::support::{Caller, PASSWORD, Server, http_client, stderr_of_failure, stdout_of};

fn dfs(caller: &Caller, line: &str) -> Command {
    caller.skep("dfs", &line.split(' ').collect::<Vec<_>>())
}

#[test]
fn files_go_in_and_come_out() {
    let large: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    for caller in Caller::each() {
        let run = |line| stdout_of(&mut dfs(&caller, line));
        caller.write("in/a&b=%20+é.txt", "1\n2\n");
        caller.write("large", &large);
        run("-put large");
        assert_eq!(run("-ls -C"), "large\n");
        run("-mkdir -p /data/raw");
        run("-put in large /data/raw");
        run("-mv /data/raw/in /data/t");
        let input = File::open(caller.folder.path().join("in/a&b=%20+é.txt")).unwrap();
        stdout_of(dfs(&caller, "-put - /data/t/piped").stdin(input));
        assert_eq!(run("-ls -C /data/t"), "/data/t/a&b=%20+é.txt\n/data/t/piped\n");
        assert!(run("-ls -h /data/raw").contains("2.9 M"));
        assert_eq!(run("-cat /data/t/*"), "1\n2\n1\n2\n");
        run("-get /data/raw/large copy");
        assert!(fs::read(caller.folder.path().join("copy")).unwrap() == large);

        let query = "CREATE EXTERNAL TABLE t (n INT) LOCATION '/data/t'; SELECT sum(n) FROM t";
        assert_eq!(stdout_of(&mut caller.sql(&["-e", query])), "6\n");
        assert_eq!(run("-rm -r -skipTrash /data"), "Deleted /data\n");

        let failed = dfs(&caller, "-cat /data").output().unwrap();
        assert_eq!(failed.status.code(), Some(1));
        assert_eq!(failed.stderr, b"cat: `/data': No such file or directory\n");
        assert_eq!(dfs(&caller, "-nonesuch").output().unwrap().status.code(), Some(255));
    }
}

#[test]
fn dfs_in_a_script_has_the_callers_files() {
    for caller in Caller::each() {
        caller.write("a.txt", "mine\n");
        let script = "dfs -put ${name} /a; dfs -cat /a; SELECT 1";
        assert_eq!(stdout_of(&mut caller.sql(&["-d", "name=a.txt", "-e", script])), "mine\n1\n");
        let error = stderr_of_failure(&mut caller.sql(&["-e", "dfs -put a.txt /a"]));
        assert!(error.contains("File exists") && error.contains("exit code 1"), "{error}");
    }
}

#[tokio::test]
async fn the_api_needs_a_login_and_stays_in_the_warehouse() {
    let server = Server::start();
    let http = http_client();
    let log = format!("file://{}", server.path("server.log").display());
    let get = || http.get(server.url() + "/api/v1/files/content").query(&[("path", &log)]);
    assert_eq!(get().send().await.unwrap().status(), 401);
    assert_eq!(get().basic_auth("admin", Some(PASSWORD)).send().await.unwrap().status(), 403);
}
