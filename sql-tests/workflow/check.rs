//! `skep check`.

use serde_json::Value;

use super::{chain, hive};
use crate::support::{skep, stdout_of, tests_folder};

#[test]
fn an_estate_is_reported_by_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let script = "day=$(date +%F)\nsql=\"USE ${db};\nSELECT FROM t WHERE day = '$day'\"\n\
        if /usr/bin/hive -S -e \"$sql\" > out 2>&1; then\n  sqoop import --connect jdbc:mysql://db/shop --password hunter2 \\\n\
        --table t -m $n --tagret-dir x\nfi\nhive <<EOF\nSELECT \\`a\\` FROM ${db}.t LIMIT ${n};\nEOF\nspark-submit a.py\n";
    let workflow = chain(&[
        "<java><main-class>A</main-class></java>",
        &format!("\n{}", hive("SELECT ${undefined}")),
    ]);
    for (name, text) in [
        (
            "sound.hql",
            "\u{feff}SET hivevar:n=3;\r\nINSERT OVERWRITE TABLE ${db}.t_${day} PARTITION (y=${y}) SELECT nvl(a, 1) FROM s LIMIT ${n};",
        ),
        ("java.HQL", "CREATE TEMPORARY FUNCTION f AS 'com.x.F';\nSELECT f(1),\n  g(2);"),
        (
            "wrong.q",
            "SET hive.nonesuch=1;\nCREATE TABLE t (a int) ROW FORMAT SERDE 'com.x.S';\nSELECT 1 FROM t ${filter} x = 1;",
        ),
        ("run.sh", script),
        ("app/workflow.xml", &workflow),
        (
            "app/job.properties",
            "nameNode=hdfs://old:8020\noozie.wf.application.path=${nameNode}/deployed/elsewhere",
        ),
        ("pom.xml", "<project"),
    ] {
        std::fs::create_dir_all(folder.path().join("app")).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let output = skep().arg("check").arg(folder.path()).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let expected = [
        "app/job.properties:1: needs: hdfs://old is another file system",
        "app/job.properties:2: needs: app/workflow.xml:3: variable undefined is not defined",
        "app/workflow.xml:2: needs: action a0: <java> needs an outside command",
        "java.HQL:1: needs: Skep runs no Java, and the class com.x.F is not bound",
        "java.HQL:3: needs: the function g is not built in",
        "run.sh:3: fails: expected",
        "run.sh:5: fails: ",
        "run.sh:11: needs: spark-submit is an outside command",
        "sound.hql: runs",
        "wrong.q:1: fails: Configuration hive.nonesuch does not exist",
        "wrong.q:2: fails: SerDe com.x.S is not supported",
        "wrong.q:3: unchecked: a variable stands for part of the statement",
        "6 files: 1 will run, 3 need something first, 2 will not run",
    ];
    assert_eq!(report.lines().count(), expected.len(), "{report}");
    assert!(report.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{report}");
    assert!(report.contains("--tagret-dir") && !report.contains("hunter2"), "{report}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn the_example_runs_once_there_is_a_mail_server() {
    let check = |more: &[&str]| -> Value {
        let mut command = skep();
        command
            .args(["check", "--json"])
            .args(more)
            .arg(tests_folder().join("../examples/pipeline"));
        serde_json::from_str(&stdout_of(&mut command)).unwrap()
    };
    assert_eq!(check(&[])["files"]["workflow.xml"], "needs");
    assert_eq!(check(&["--smtp", "smtp://127.0.0.1"])["summary"], serde_json::json!({"runs": 6}));
}
