//! The actions that Skep runs itself, and the nodes between them.

use serde_json::json;

use super::{Oozie, Smtp, action, chain, graph, hive, node};
use crate::support::Server;

#[tokio::test]
async fn a_script_gets_its_settings_parameters_and_files() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let property =
        |name, value| format!("<property><name>{name}</name><value>{value}</value></property>");
    let configuration =
        |properties: &[String]| format!("<configuration>{}</configuration>", properties.concat());
    let body = format!(
        "<hive2><prepare><delete path='/old/*'/><mkdir path='/new'/></prepare><job-xml>site.xml</job-xml>{}\
         <jdbc-url>jdbc:hive2://gone:10000/sales</jdbc-url><script>load.hql</script><param>who=${{wf:user()}}</param>\
         <file>tools/upper.sh</file></hive2>",
        configuration(&[property("c", "own")])
    );
    let global = format!(
        "<global>{}</global>",
        configuration(&["a", "b", "c"].map(|name| property(name, "global")))
    );
    oozie.put(&[
        ("workflow.xml", &graph(&(global + &node("a0", &body, "end")))),
        ("config-default.xml", &configuration(&[property("d", "default")])),
        ("site.xml", &configuration(&[property("b", "${site}"), property("c", "site"), property("hive.nonesuch", "1")])),
        ("tools/upper.sh", "tr a-z A-Z"),
        ("load.hql", "\u{feff}-- Don't stop; go on\r\nADD FILE upper.sh;\r\nsource more.hql;\r\nSELECT * FROM t;"),
        (
            "more.hql",
            "CREATE TABLE t AS SELECT TRANSFORM ('${who} ${hiveconf:a} ${hiveconf:b} ${hiveconf:c} ${hiveconf:d}') USING 'sh upper.sh' AS line",
        ),
    ]);
    oozie.sql("CREATE DATABASE sales; dfs -mkdir -p /old/x");
    let id = oozie.start("wf", "-Dsite=site");
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT * FROM sales.t"), "ADMIN GLOBAL SITE OWN DEFAULT");
    assert_eq!(oozie.dfs("-ls -C /old /new"), "");
    assert!(oozie.run(&format!("job -log {id}")).contains("\nADMIN GLOBAL SITE OWN DEFAULT\n"));

    oozie.put(&[("load.hql", "SELECT 1;\n\nSELECT\n  nonesuch(1);")]);
    let failed = oozie.ends(&oozie.start("wf", "-Dsite=site"), "KILLED").await;
    assert!(
        failed["errorMessage"]
            .as_str()
            .unwrap()
            .starts_with("/app/load.hql:4: Invalid function nonesuch"),
        "{failed}"
    );
}

#[tokio::test]
async fn files_are_changed_and_decided_on() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let operations = "<fs><mkdir path='/out/deep'/><move source='/app/*.csv' target='/out'/><touchz path='/out/deep/_SUCCESS'/>\
        <chmod path='/out' permissions='-rwxr-x---'/><chgrp path='/out' group='staff'><recursive/></chgrp></fs>";
    let decision = "<decision name='choose'><switch><case to='fail'>${fs:exists('/app/*.csv')}</case>\
        <case to='copy'>${fs:dirSize('/out') eq 5 and fs:isDir('/out/deep') and fs:fileSize('/none') lt 0}</case>\
        <default to='fail'/></switch></decision>";
    let copy =
        node("copy", "<distcp><arg>-update</arg><arg>/out</arg><arg>/copy</arg></distcp>", "end");
    oozie.put(&[
        ("workflow.xml", &graph(&(node("a0", operations, "choose") + decision + &copy))),
        ("a.csv", "12"),
        ("b.csv", "345"),
    ]);
    let job = oozie.ends(&oozie.start("wf", ""), "SUCCEEDED").await;
    assert_eq!(action(&job, "choose")["transition"], "copy");
    let shown = oozie.dfs("-stat %n,%a,%g /out /out/a.csv /out/deep/_SUCCESS");
    assert_eq!(shown, "out,750,staff\na.csv,750,staff\n_SUCCESS,644,staff\n");
    assert_eq!(oozie.dfs("-cat /copy/a.csv /copy/b.csv"), "12345");

    let again = oozie.ends(&oozie.start("wf", ""), "KILLED").await;
    assert_eq!(again["errorMessage"], "/app/workflow.xml:2: hdfs:///app/*.csv does not exist");
}

#[tokio::test]
async fn branches_share_a_handler_which_runs_once() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let failing = |name| {
        format!(
            "<action name='{name}'>{}<ok to='join'/><error to='handler'/></action>",
            hive("SELECT nonesuch()")
        )
    };
    let nodes = [
        "<fork name='a0'><path start='left'/><path start='right'/><path start='inner'/></fork>".into(),
        "<fork name='inner'><path start='x'/><path start='y'/></fork><join name='inner-join' to='join'/>".into(),
        node("x", &hive("INSERT INTO log VALUES ('x')"), "inner-join"),
        node("y", &hive("INSERT INTO log VALUES ('y')"), "inner-join"),
        failing("left"),
        failing("right"),
        node("handler", &hive("INSERT INTO log VALUES ('handler')"), "join"),
        "<join name='join' to='last'/>".into(),
        node("last", &hive("CREATE TABLE seen AS SELECT * FROM log"), "end"),
    ];
    oozie.put(&[("workflow.xml", &graph(&nodes.concat()))]);
    oozie.sql("CREATE TABLE log (name string)");
    oozie.ends(&oozie.start("wf", ""), "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT * FROM seen ORDER BY name"), "handler\nx\ny");
}

#[tokio::test]
async fn sub_workflows_get_properties_and_have_a_depth() {
    let server = Server::start();
    let oozie = Oozie::of(&server);
    let call =
        |path, more| format!("<sub-workflow><app-path>{path}</app-path>{more}</sub-workflow>");
    let own =
        "<configuration><property><name>b</name><value>own</value></property></configuration>";
    oozie.put(&[
        (
            "workflow.xml",
            &chain(&[
                &call("${wf:appPath()}/child", own),
                &call("child", "<propagate-configuration/>"),
            ]),
        ),
        ("child/workflow.xml", &chain(&[&hive("INSERT INTO log VALUES ('${wf:conf('a')}-${b}')")])),
        ("endless.xml", &chain(&[&call("endless.xml", "")])),
    ]);
    oozie.sql("CREATE TABLE log (line string)");
    oozie.ends(&oozie.start("wf", "-Da=1 -Db=2"), "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT * FROM log ORDER BY line"), "-own\n1-2");

    let endless = oozie
        .ends(&oozie.start("wf", "-Doozie.wf.application.path=/app/endless.xml"), "KILLED")
        .await;
    assert!(
        endless["errorMessage"]
            .as_str()
            .unwrap()
            .ends_with("sub-workflows are nested over 50 deep")
    );
}

#[tokio::test]
async fn an_email_keeps_its_headers_apart() {
    let Some(mut smtp) = Smtp::start("an_email_keeps_its_headers_apart") else { return };
    let server = Server::start_with(|command| {
        _ = command.args(["--smtp", &smtp.url, "--mail-from", "skep@example.com"])
    });
    let oozie = Oozie::of(&server);
    let email = "<email><to>${to}</to><bcc>c@example.com</bcc><subject>Día&#13;&#10;Cc: x@example.com</subject>\
        <body>one\n.\ntwo</body><attachment>report.csv</attachment></email>";
    oozie.put(&[("workflow.xml", &chain(&[email])), ("report.csv", "1,2")]);
    oozie.ends(&oozie.start("wf", "-Dto=a@example.com,b@example.com"), "SUCCEEDED").await;
    let message = smtp.next();
    assert_eq!(message["recipients"], json!(["a@example.com", "b@example.com", "c@example.com"]));
    assert_eq!(message["headers"]["Subject"], "Día  Cc: x@example.com");
    assert_eq!(message["headers"]["From"], "skep@example.com");
    assert!(message["headers"].get("Cc").is_none() && message["headers"].get("Bcc").is_none());
    assert_eq!(message["body"], "one\r\n.\r\ntwo");
    assert_eq!(message["attachments"], json!({"report.csv": "1,2"}));

    let refused = oozie.ends(&oozie.start("wf", "-Dto=nobody"), "KILLED").await;
    assert_eq!(refused["errorMessage"], r#""nobody" is not an e-mail address"#);
}
