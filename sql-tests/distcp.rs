//! `skep distcp`, in a process of its own and through a server.

use std::fs;
use std::process::Command;

use crate::support::{Caller, stderr_of_failure, stdout_of};

fn distcp(caller: &Caller, args: &str) -> Command {
    let here = format!("file://{}", caller.folder.path().display());
    let mut command = caller.skep("distcp", &[]);
    command.args(args.split(' ').map(|word| word.replace("HERE", &here)));
    command
}

fn tree(caller: &Caller, root: &str) -> String {
    stdout_of(&mut caller.skep("dfs", &["-ls", "-R", "-C", root])).replace('\n', " ")
}

#[test]
fn files_go_where_hadoop_puts_them() {
    for caller in Caller::each().take(2) {
        let run = |args| stdout_of(&mut distcp(&caller, args));
        caller.write("src/a", "one");
        caller.write("src/sub/b", "two");
        fs::create_dir(caller.folder.path().join("src/empty")).unwrap();
        assert_eq!(
            run("HERE/src /x"),
            "Copied 2 files (6 bytes), skipped 0, deleted 0, failed 0\n"
        );
        assert_eq!(tree(&caller, "/x"), "/x/a /x/empty /x/sub /x/sub/b ");
        run("/x/sub /x/a /y");
        run("/x/sub /y/sub");
        assert_eq!(tree(&caller, "/y"), "/y/a /y/sub /y/sub/b /y/sub/sub /y/sub/sub/b ");

        // A change that keeps the size is seen too.
        caller.write("src/a", "uno");
        assert!(run("HERE/src/* /x").starts_with("Copied 0 files"));
        let updated = run("-D mapreduce.job.queuename=q -m 4 -update -delete HERE/src /y");
        assert_eq!(updated, "Copied 1 files (3 bytes), skipped 1, deleted 1, failed 0\n");
        assert_eq!(tree(&caller, "/y"), "/y/a /y/empty /y/sub /y/sub/b ");
        assert!(run("-overwrite -pt -bandwidth 10 /y HERE/back").starts_with("Copied 2 files"));
        assert_eq!(fs::read(caller.folder.path().join("back/a")).unwrap(), b"uno");
    }
}

#[test]
fn a_copy_that_could_lose_files_is_refused_before_it_starts() {
    let caller = Caller::alone();
    caller.write("src/one/a", "1");
    caller.write("src/two/a", "2");
    stdout_of(&mut distcp(&caller, "HERE/src /x"));
    let before = tree(&caller, "/x");
    for (args, cause) in [
        ("-update /x/one /x/two /y", "would be hdfs:///y/a"),
        ("/x /x/one/deeper", "one holds the other"),
        ("-update -delete /x/one /x", "one holds the other"),
        ("-update -delete /nothing /x", "No such file"),
        ("/x/two /x/one/a", "only one is a directory"),
        ("-delete /x/one /x/two", "needs -update"),
        ("-diff a b /x /y", "-diff is not supported"),
        ("-Dfs.s3a.secret.key=hunter2 /x /y", "fs.s3a.secret.key"),
        ("-update -Dfs.s3a.secret.key=hunter2 /x /y", "fs.s3a.secret.key"),
    ] {
        let refusal = stderr_of_failure(&mut distcp(&caller, args));
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{args}: {refusal}");
    }
    assert_eq!(tree(&caller, "/x"), before);
}

#[test]
fn hadoop_and_hdfs_answer_to_distcp_and_fsck() {
    let caller = Caller::alone();
    stdout_of(&mut caller.skep("links", &["bin"]));
    let run = |tool: &str, args: &[&str]| {
        let mut command = Command::new(caller.folder.path().join("bin").join(tool));
        stdout_of(command.args(args).env_clear().envs(caller.environment.clone()))
    };
    run("hadoop", &["fs", "-touchz", "/a"]);
    assert!(run("hadoop", &["distcp", "-p", "/a", "/b"]).starts_with("Copied 1 files"));
    assert!(run("hdfs", &["fsck", "/b"]).ends_with("'/b' is HEALTHY\n"));
}
