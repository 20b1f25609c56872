//! Shell actions, streaming, and the actions that go to an outside command.

use std::process::Command;

use super::{Oozie, action, chain, hive, shell};
use crate::support::{Server, python_with, skip, stderr_of_failure, stdout_of};

#[tokio::test]
async fn a_program_gets_whole_arguments_and_a_clean_environment() {
    let server = Server::start_with(|command| _ = command.env("SERVERS_OWN", "secret"));
    let oozie = Oozie::of(&server);
    let body = "<shell><exec>show.sh</exec><argument>${text}</argument><argument/><env-var>MINE=${wf:name()}</env-var>\
        <file>bin/tool.sh#show.sh</file><archive>data.tgz#data</archive><capture-output/></shell>";
    let script = r#"echo "count=$#"; echo "first=$1"; echo "seen=$MINE $SERVERS_OWN$SKEP_ADMIN_PASSWORD $(cat library data/server.log)""#;
    let insert = hive("CREATE TABLE t AS SELECT ${wf:actionData('a0')['count'] + 1} AS n");
    oozie.put(&[
        ("workflow.xml", &chain(&[body, &insert])),
        ("bin/tool.sh", script),
        ("lib/library", "shipped"),
    ]);
    std::fs::create_dir(server.path("packed")).unwrap();
    std::fs::write(server.path("packed/server.log"), "+unpacked").unwrap();
    stdout_of(
        Command::new("tar")
            .args(["-czf", "../data.tgz", "server.log"])
            .current_dir(server.path("packed")),
    );
    oozie.dfs(&format!("-put {} /app", server.path("data.tgz").display()));

    let output = stdout_of(
        oozie.command("job -run -Doozie.wf.application.path=/app").arg("-Dtext=a 'b'; $(c) <d> &e"),
    );
    let job = oozie.ends(&super::id_in(&output), "SUCCEEDED").await;
    assert_eq!(
        action(&job, "a0")["data"],
        "count=2\nfirst=a 'b'; $(c) <d> &e\nseen=test  shipped+unpacked\n"
    );
    assert_eq!(oozie.sql("SELECT n FROM t"), "3");

    for (script, expected) in [
        ("echo no room >&2; exit 3", "sh ended with exit status: 3: no room"),
        ("head -c 2000000 /dev/zero", "the captured output is over 1048576 bytes"),
    ] {
        oozie.put(&[("workflow.xml", &chain(&[&shell(script)]))]);
        assert_eq!(oozie.ends(&oozie.start("wf", ""), "KILLED").await["errorMessage"], expected);
    }
}

#[tokio::test]
async fn a_job_and_its_programs_have_the_submitters_rights() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    oozie.sql("CREATE USER ana PASSWORD 'pw'; CREATE TABLE salaries (n int)");
    let as_ana = |words: &str| {
        let mut command = oozie.command(&format!("--user ana {words}"));
        command.env("SKEP_PASSWORD", "pw");
        command
    };
    let submit = "job -run -Doozie.wf.application.path=/app -Duser.name=admin";
    oozie.put(&[(
        "workflow.xml",
        &chain(&[
            &shell("echo who=$(hive -e 'SELECT current_user()')"),
            &hive("SELECT * FROM salaries"),
        ]),
    )]);
    let refusal = stderr_of_failure(&mut as_ana(submit));
    assert!(refusal.contains("/app/workflow.xml:2") && refusal.contains("action a0"), "{refusal}");

    oozie.sql("GRANT PROGRAMS ON SERVER TO USER ana");
    let job = oozie.ends(&super::id_in(&stdout_of(&mut as_ana(submit))), "KILLED").await;
    assert_eq!(action(&job, "a0")["data"], "who=ana\n");
    assert!(job["errorMessage"].as_str().unwrap().contains("salaries"), "{job}");

    let admins = oozie.start("wf", "");
    oozie.ends(&admins, "SUCCEEDED").await;
    for verb in ["info", "log", "kill", "definition"] {
        assert!(stderr_of_failure(&mut as_ana(&format!("job -{verb} {admins}"))).contains("E0508"));
    }
    assert!(!stdout_of(&mut as_ana("jobs")).contains(&admins));
    let listed = stdout_of(
        oozie
            .tool("sql")
            .args(["--user", "ana", "-e", "SELECT user_name FROM sys.jobs"])
            .env("SKEP_PASSWORD", "pw"),
    );
    assert_eq!(listed, "ana\n");
}

#[tokio::test]
async fn outside_commands_get_their_files_and_arguments() {
    let record = r#"sh -c 'printf "%s|" "$@" $(ls) | sed "s,/[^|]*/,,g"' -"#;
    let server = Server::start_with(|command| {
        command.args(
            ["ssh", "pig", "map-reduce"].map(|kind| format!("--action-command={kind}={record}")),
        );
    });
    let oozie = Oozie::of(&server);
    let actions = [
        "<ssh><host>ana@box</host><command>run</command><arg>a b;c</arg></ssh>",
        "<pig><script>count.pig</script><param>day=1 2</param></pig>",
        "<map-reduce><file>count.pig#other</file></map-reduce>",
    ];
    oozie.put(&[("workflow.xml", &chain(&actions)), ("count.pig", "")]);
    let id = oozie.start("wf", "");
    oozie.ends(&id, "SUCCEEDED").await;
    let log = oozie.run(&format!("job -log {id}"));
    for line in [
        "-o|BatchMode=yes|--|ana@box|run 'a b;c'|",
        "-param|day=1 2|-file|count.pig|count.pig|",
        "action.xml|other|",
    ] {
        assert!(log.lines().any(|logged| logged == line), "{line}\n{log}");
    }

    let nested = chain(&["<sub-workflow><app-path>java.xml</app-path></sub-workflow>"]);
    oozie.put(&[
        ("workflow.xml", &nested),
        ("java.xml", &chain(&["<java><main-class>A</main-class></java>"])),
    ]);
    let refusal =
        stderr_of_failure(&mut oozie.command("job -run -Doozie.wf.application.path=/app"));
    assert!(
        refusal.contains("/app/java.xml:2: action a0: <java> needs an outside command"),
        "{refusal}"
    );
}

#[tokio::test]
async fn java_and_spark_run_for_real() {
    let test = "java_and_spark_run_for_real";
    let Some(mut python) = python_with(test, "pyspark") else { return };
    if !Command::new("java")
        .arg("--list-modules")
        .output()
        .is_ok_and(|out| String::from_utf8_lossy(&out.stdout).contains("jdk.compiler"))
    {
        return skip(test, "there is no JDK");
    }
    let found =
        stdout_of(python.args([
            "-c",
            "import pyspark, sys; print(pyspark.__path__[0]); print(sys.executable)",
        ]));
    let (home, executable) = found.trim_end().split_once('\n').unwrap();
    let folder = tempfile::tempdir().unwrap();
    let settings = format!(
        "[workflow.commands]\njava = 'java'\nspark = '{home}/bin/spark-submit'\n\
         [workflow.environment]\nSPARK_HOME = '{home}'\nPYSPARK_PYTHON = '{executable}'\nSPARK_LOCAL_IP = '127.0.0.1'"
    );
    std::fs::write(folder.path().join("skep.toml"), settings).unwrap();
    let server = Server::start_with(|command| {
        _ = command.arg("--config").arg(folder.path().join("skep.toml"))
    });
    let oozie = Oozie::of(&server);
    let java = r#"import java.nio.file.*;
        class Twice { public static void main(String[] words) throws Exception {
            Files.writeString(Path.of(System.getProperty("oozie.action.output.properties")), "n=" + 2 * Integer.getInteger("n"));
        } }"#;
    let spark =
        "import sys, pyspark\nprint('sum', pyspark.SparkContext().range(int(sys.argv[1])).sum())";
    let actions = [
        "<java><main-class>Twice.java</main-class><java-opts>-Xmx64m -Dn=50</java-opts><capture-output/></java>",
        "<spark><master>local[1]</master><name>sum</name><jar>/app/sum.py</jar>\
         <spark-opts>--conf spark.ui.enabled=false</spark-opts><arg>${wf:actionData('a0').n}</arg></spark>",
    ];
    oozie.put(&[("workflow.xml", &chain(&actions)), ("lib/Twice.java", java), ("sum.py", spark)]);
    let id = oozie.start("wf", "");
    oozie.ends(&id, "SUCCEEDED").await;
    assert!(oozie.run(&format!("job -log {id}")).contains("sum 4950\n"));
}

#[tokio::test]
async fn streaming_maps_sorts_and_reduces() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let streaming = "<map-reduce><streaming><mapper>tr ' ' '\\n'</mapper><reducer>count.sh</reducer></streaming><configuration>\
        <property><name>mapred.input.dir</name><value>/app/in</value></property>\
        <property><name>mapred.output.dir</name><value>/out</value></property></configuration><file>count.sh</file></map-reduce>";
    let counted =
        hive("CREATE TABLE t AS SELECT ${hadoop:counters('a0')[RECORDS][REDUCE_IN]} AS n");
    oozie.put(&[
        ("workflow.xml", &chain(&[streaming, &counted])),
        ("count.sh", r#"uniq -c | awk '{ print $2 "\t" $1 }'"#),
        ("in/a", "b a\r\nc b"),
        ("in/b", "a b\n"),
        ("in/_hidden", "z"),
    ]);
    oozie.ends(&oozie.start("wf", ""), "SUCCEEDED").await;
    assert_eq!(oozie.dfs("-cat /out/_SUCCESS /out/part-00000"), "a\t2\nb\t3\nc\t1\n");
    assert_eq!(oozie.sql("SELECT n FROM t"), "6");
}
