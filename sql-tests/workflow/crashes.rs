//! Jobs go on after the server is killed.

use std::process::Command;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::{Oozie, Smtp, action, chain, graph, hive, id_in, shell};
use crate::support::{Rdbms, Server, Vendor, stdout_of, tests_folder};

const DAYS: usize = 30;
const KILLS: usize = 20;

#[tokio::test]
async fn the_example_pipeline_loads_each_day_once_through_twenty_kills() {
    let test = "the_example_pipeline_loads_each_day_once_through_twenty_kills";
    let Some((shop, mut smtp)) = Rdbms::start(Vendor::Postgres, test).zip(Smtp::start(test)) else {
        return;
    };
    let mut server = Server::start_with(|command| _ = command.args(["--smtp", &smtp.url]));
    let (oozie, example) = (Oozie::of(&server), tests_folder().join("../examples/pipeline"));
    stdout_of(shop.client().arg("-f").arg(example.join("shop.psql")));
    stdout_of(oozie.tool("sql").arg("-f").arg(example.join("tables.hql")));
    std::fs::write(server.path("shop.password"), Rdbms::PASSWORD).unwrap();
    oozie.dfs("-mkdir -p /apps /user/admin");
    stdout_of(oozie.tool("dfs").arg("-put").arg(&example).arg("/apps"));
    stdout_of(oozie.tool("dfs").arg("-put").arg(server.path("shop.password")).arg("/user/admin"));
    let submit = |more: &str| {
        let given = format!(
            "-Ddatabase={} -Ddatabase_user={} -Dretry_minutes=0 {more}",
            shop.url(),
            Rdbms::USER
        );
        id_in(&stdout_of(
            oozie.command(&format!("job -run {given} -config")).arg(example.join("job.properties")),
        ))
    };
    let mut closed = 0;
    let mut close_days = |last: usize| {
        let folders: Vec<_> =
            (closed + 1..=last).map(|day| format!("/data/closed/2024-03-{day:02}")).collect();
        oozie.dfs(&format!("-mkdir -p {}", folders.join(" ")));
        oozie.dfs(&format!("-touchz {}/_SUCCESS", folders.join("/_SUCCESS ")));
        closed = last;
    };
    let has_begun = |day: usize| {
        move |job: &Value| {
            job["actions"][day - 1]["status"].as_str().is_some_and(|status| status != "WAITING")
        }
    };

    // The first day tells how long a day takes on this machine, and each kill comes within that.
    let id = submit(&format!("-Dretries={KILLS}"));
    close_days(1);
    oozie.until(&id, has_begun(1)).await;
    let started = Instant::now();
    oozie
        .until(&id, |job| job["actions"][0]["status"] == "SUCCEEDED" || job["status"] != "RUNNING")
        .await;
    let (one_day, mut random) = (started.elapsed(), StdRng::seed_from_u64(8));
    for kill in 1..=KILLS {
        let last = 1 + kill * (DAYS - 1) / KILLS;
        close_days(last);
        oozie.until(&id, has_begun(last)).await;
        tokio::time::sleep(one_day.mul_f64(random.random())).await;
        server.restart();
    }
    assert_eq!(oozie.ends(&id, "SUCCEEDED").await["total"], DAYS);

    let in_shop = |sql: &str| shop.sql(sql);
    let by_product =
        "SELECT placed, product, count(*), sum(amount) FROM orders GROUP BY 1, 2 ORDER BY 1, 2";
    for (loaded, expected) in [
        ("SELECT day, id FROM orders ORDER BY id", "SELECT placed, id FROM orders ORDER BY id"),
        (
            "SELECT day, id FROM large_orders ORDER BY id",
            "SELECT placed, id FROM orders WHERE amount >= 90 ORDER BY id",
        ),
        ("SELECT day, product, orders, amount FROM product_sales ORDER BY 1, 2", by_product),
        (
            "SELECT * FROM customer_days ORDER BY 1, 2",
            "SELECT placed, customer, sum(amount) FROM orders GROUP BY 1, 2 ORDER BY 1, 2",
        ),
    ] {
        assert_eq!(oozie.sql(&format!("USE pipeline; {loaded}")), in_shop(expected), "{loaded}");
    }
    assert_eq!(in_shop("SELECT * FROM product_sales ORDER BY 1, 2"), in_shop(by_product));

    in_shop("DROP TABLE orders");
    oozie.ends(&submit("-Dend=2024-03-02T00:00Z"), "KILLED").await;
    assert_eq!(smtp.next()["headers"]["Subject"], "orders-2024-03-01 failed at import");
}

#[tokio::test]
async fn a_script_goes_on_from_its_first_uncommitted_statement() {
    let mut server = Server::start();
    let (oozie, gate) = (Oozie::of(&server), server.path("gate"));
    let waits = format!(
        "SELECT TRANSFORM (1) USING 'sh -c \"while [ ! -e {} ] &amp;&amp; kill -0 $PPID; do sleep 0.05; done; echo second\"' AS word",
        gate.display()
    );
    let script = |first: &str, last: &str| {
        let inserts = format!(
            "INSERT INTO log VALUES ('first'); INSERT INTO log {waits}; INSERT INTO log {last}"
        );
        chain(&[&hive(&format!("USE d; {first}; {inserts}"))])
    };
    oozie.sql("CREATE DATABASE d; CREATE TABLE d.log (word string)");
    oozie.put(&[
        (
            "workflow.xml",
            &script("CREATE TABLE made (n int); SET hivevar:last=third", r"VALUES ('\${last}')"),
        ),
        (
            "temporary.xml",
            &script("CREATE TEMPORARY TABLE kept AS SELECT 'lost' AS word", "SELECT * FROM kept"),
        ),
    ]);
    let ids = [
        oozie.start("wf", ""),
        oozie.start("wf", "-Doozie.wf.application.path=/app/temporary.xml"),
    ];
    while oozie.sql("SELECT count(*) FROM d.log") != "2" {}
    server.kill();
    std::fs::write(gate, "").unwrap();
    server.restart();
    oozie.ends(&ids[0], "SUCCEEDED").await;
    assert_eq!(action(&oozie.ends(&ids[1], "KILLED").await, "a0")["errorCode"], "NO_RESUME");
    assert_eq!(oozie.sql("SELECT * FROM d.log ORDER BY word"), "first\nfirst\nsecond\nthird");
}

#[tokio::test]
async fn a_program_of_unknown_fate_is_ended_and_follows_the_retry_rule() {
    let mut server = Server::start();
    let (oozie, pipe, count) = (Oozie::of(&server), server.path("pipe"), server.path("count"));
    stdout_of(Command::new("mkfifo").arg(&pipe));
    let hangs_once = shell(&format!(
        "echo >> {0}; [ $(wc -l < {0}) = 2 ] || sleep 9999 > {1}",
        count.display(),
        pipe.display()
    ));
    let nodes = format!(
        "<action name='a0' retry-max='${{most}}' retry-interval='0'>{hangs_once}<ok to='end'/><error to='fail'/></action>"
    );
    oozie.put(&[("workflow.xml", &graph(&nodes))]);
    for (most, status) in [(1, "SUCCEEDED"), (0, "KILLED")] {
        let id = oozie.start("wf", &format!("-Dmost={most}"));
        let mut held_open = std::fs::File::open(&pipe).unwrap();
        server.kill();
        // The read ends when the program has gone with the server.
        std::io::copy(&mut held_open, &mut std::io::sink()).unwrap();
        server.restart();
        oozie.ends(&id, status).await;
        assert!(
            oozie.run(&format!("job -log {id}")).contains(
                "JA017: The server stopped while a0 was running, so its outcome is unknown"
            )
        );
    }
    assert_eq!(std::fs::read_to_string(count).unwrap(), "\n\n\n");
}
