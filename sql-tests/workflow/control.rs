//! The `oozie` command and the REST API: starting, holding, killing and rerunning workflows.

use std::process::Command;

use serde_json::{Value, json};

use super::{Oozie, Timed, action, chain, column, graph, hive, id_in, shell};
use crate::support::{PASSWORD, Server, http_client, skep, stderr_of_failure, stdout_of};

#[tokio::test]
async fn the_oozie_link_submits_lists_and_describes() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    oozie.put(&[("workflow.xml", &chain(&[&hive("SELECT ${n}")]))]);
    let properties = "\u{feff}home = hdfs://\r\noozie.wf.application.path=${home}/app\r\ndb_password=hunter2\r\n";
    std::fs::write(server.path("job.properties"), properties).unwrap();
    stdout_of(skep().arg("links").arg(server.path("bin")));
    let link = |words: &str| {
        let mut command = Command::new(server.path("bin/oozie"));
        command.args(words.split(' ')).current_dir(server.path("")).env("SKEP_PASSWORD", PASSWORD);
        command.env("OOZIE_URL", format!("{}/oozie", server.url()));
        command
    };
    let run = |words: &str| stdout_of(&mut link(words));
    assert_eq!(run("admin -status"), "System mode: NORMAL\n");
    let refusal = stderr_of_failure(&mut link("job -config job.properties -run"));
    assert!(
        refusal.starts_with("Error: E0302 : hdfs:///app/workflow.xml:2: variable n is not defined"),
        "{refusal}"
    );
    assert_eq!(run("job -config job.properties -D n=1 -dryrun"), "OK\n");
    assert_eq!(run("jobs"), "No Jobs match your criteria!\n");

    let id = id_in(&run("job -config job.properties -Dn=1 -submit"));
    assert!(run(&format!("job -info {id}")).contains("\nStatus        : PREP\n"));
    run(&format!("job -start {id}"));
    assert_eq!(run(&format!("job -poll {id}")), "SUCCEEDED\n");
    assert!(run(&format!("job -info {id}@a0")).contains("\nType              : hive\n"));
    assert!(run("jobs -filter status=RUNNING;status=succeeded;name=test").contains(&id));
    assert!(!run("jobs -filter status=KILLED").contains(&id));
    assert!(
        stderr_of_failure(&mut link("jobs -filter colour=red"))
            .contains("the filter colour is not supported")
    );
    assert!(
        stderr_of_failure(&mut link(&format!("job -kill {id}"))).contains("has ended as SUCCEEDED")
    );
    assert!(stderr_of_failure(&mut link("job -info nonesuch")).contains("E0604"));
    let shown = run(&format!("job -configcontent {id}"));
    assert!(shown.contains("db_password") && !shown.contains("hunter2"), "{shown}");

    std::fs::write(server.path("w.xml"), run(&format!("job -definition {id}"))).unwrap();
    assert_eq!(run("validate w.xml"), "Valid workflow-app\n");
    std::fs::write(server.path("w.xml"), graph("")).unwrap();
    assert!(
        stderr_of_failure(&mut link("validate w.xml"))
            .contains("w.xml:1: there is no node named a0")
    );
    assert_eq!(
        oozie.sql("SELECT name, status FROM sys.job_steps ORDER BY position"),
        ":start:\tOK\na0\tOK\nend\tOK"
    );
}

#[tokio::test]
async fn the_rest_api_answers_as_oozie_does() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    oozie.put(&[("workflow.xml", &chain(&["<fs/>"]))]);
    assert_eq!(oozie.get("versions").await, json!([1, 2]));
    let post = async |body: &'static str| {
        let request = http_client().post(format!("{}/oozie/v1/jobs?action=start", server.url()));
        request.basic_auth("admin", Some(PASSWORD)).body(body).send().await.unwrap()
    };
    let created = post("<configuration><property><name>oozie.wf.application.path</name><value>/app</value></property></configuration>").await;
    assert_eq!(created.status(), 201);
    let id = created.json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(column(&oozie.ends(&id, "SUCCEEDED").await, "type"), ":START: fs :END:");
    let listed = oozie.get("v1/jobs?len=1").await;
    assert_eq!((&listed["total"], &listed["workflows"][0]["id"]), (&json!(1), &json!(id)));

    let refused = post("<configuration>\n<property>").await;
    assert_eq!(refused.status(), 400);
    assert_eq!(refused.headers()["oozie-error-code"], "E0701");
    assert_eq!(
        http_client().get(format!("{}/oozie/v2/jobs", server.url())).send().await.unwrap().status(),
        401
    );
}

#[tokio::test]
async fn suspending_holds_the_next_action_and_killing_ends_programs() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let (gate, pipe) = (server.path("gate"), server.path("pipe"));
    stdout_of(Command::new("mkfifo").args([&gate, &pipe]));
    let actions = [
        shell(&format!("cat {}", gate.display())),
        shell(&format!("echo begun; sleep 9999 > {} & wait", pipe.display())),
    ];
    let parent = chain(&["<sub-workflow><app-path>child.xml</app-path></sub-workflow>"]);
    oozie.put(&[("workflow.xml", &parent), ("child.xml", &chain(&[&actions[0], &actions[1]]))]);
    let id = oozie.start("wf", "");
    let child = action(&oozie.shows(&id, "OK RUNNING").await, "a0")["externalId"]
        .as_str()
        .unwrap()
        .to_owned();
    oozie.shows(&child, "OK RUNNING").await;
    oozie.run(&format!("job -suspend {id}"));
    std::fs::write(gate, "").unwrap();
    assert_eq!(oozie.shows(&child, "OK OK PREP").await["status"], "SUSPENDED");

    oozie.run(&format!("job -resume {id}"));
    let mut held_open = std::fs::File::open(pipe).unwrap();
    while !oozie.run(&format!("job -log {child}")).contains("begun") {}
    oozie.run("jobs -kill -filter status=RUNNING;name=none");
    oozie.run(&format!("job -kill {id}"));
    assert_eq!(column(&oozie.ends(&child, "KILLED").await, "status"), "OK OK KILLED");
    // The read ends when the program's own child has gone.
    assert_eq!(std::io::copy(&mut held_open, &mut std::io::sink()).unwrap(), 0);
}

#[tokio::test]
async fn a_rerun_repeats_only_what_failed() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let insert = |table: &str, word| hive(&format!("INSERT INTO {table} VALUES ('{word}')"));
    let call =
        "<sub-workflow><app-path>child.xml</app-path><propagate-configuration/></sub-workflow>";
    oozie.put(&[
        (
            "workflow.xml",
            &chain(&[&insert("log", "first"), call, &insert("log", "last ${wf:run()}")]),
        ),
        ("child.xml", &chain(&[&insert("log", "inner"), &insert("${target}", "mended")])),
    ]);
    oozie.sql("CREATE TABLE log (word string)");
    let id = oozie.start("wf", "-Dtarget=missing");
    oozie.ends(&id, "KILLED").await;
    assert!(
        stderr_of_failure(
            &mut oozie.command(&format!("job -rerun {id} -Doozie.wf.rerun.skip.nodes=a1"))
        )
        .contains("a1 cannot be skipped")
    );
    oozie.run(&format!("job -rerun {id} -Doozie.wf.rerun.failnodes=true -Dtarget=log"));
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT * FROM log ORDER BY word"), "first\ninner\nlast 1\nmended");
    oozie.run(&format!("job -rerun {id} -Doozie.wf.rerun.skip.nodes=a0,a1"));
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(
        oozie.sql("SELECT * FROM log ORDER BY word"),
        "first\ninner\nlast 1\nlast 2\nmended"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn retries_wait_for_their_interval_and_old_jobs_are_forgotten() {
    let timed = Timed::start("2024-01-01T00:00Z").await;
    let oozie = &timed.oozie;
    let rule = "retry-max='2' retry-interval='10' retry-policy='exponential'";
    let workflow = graph(&format!(
        "<action name='a0' {rule}>{}<ok to='end'/><error to='fail'/></action>",
        hive("SELECT * FROM late")
    ));
    oozie.put(&[("workflow.xml", &workflow)]);
    let id = oozie.start("wf", "");
    let waits = async |count: u32| {
        oozie
            .until(&format!("{id}@a0"), |step| {
                step["status"] == "USER_RETRY" && step["userRetryCount"] == count
            })
            .await
    };
    waits(1).await;
    timed.set("2024-01-01T00:10Z");
    waits(2).await;
    timed.set("2024-01-01T00:29Z");
    oozie.sql("CREATE TABLE late (n int)");
    assert_eq!(waits(2).await["errorCode"], "JA018");
    timed.set("2024-01-01T00:30Z");
    oozie.ends(&id, "SUCCEEDED").await;

    timed.set("2024-02-01T00:00Z");
    oozie.until(&id, |job| job["httpStatusCode"] == 400).await;
    assert_eq!(oozie.sql("SELECT count(*) FROM sys.jobs"), "0");
}
