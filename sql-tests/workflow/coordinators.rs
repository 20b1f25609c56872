//! Coordinators and bundles, on a clock that the tests set.

use super::{Timed, chain, column, hive};

const LOG: &str = "CREATE TABLE log (nominal string, input string)";

/// A coordinator whose workflow adds a row to `log`.
fn coordinator(
    attributes: &str,
    parts: &str,
    input: &str,
    sla: &str,
) -> [(&'static str, String); 2] {
    let text = format!(
        "<coordinator-app xmlns='uri:oozie:coordinator:0.4' name='c' {attributes}>{parts}<action><workflow><app-path>/app</app-path>\
         <configuration><property><name>nominal</name><value>${{coord:nominalTime()}}</value></property>\
         <property><name>input</name><value>{input}</value></property></configuration></workflow>{sla}</action></coordinator-app>"
    );
    [
        ("coordinator.xml", text),
        ("workflow.xml", chain(&[&hive("INSERT INTO log VALUES ('${nominal}', \"${input}\")")])),
    ]
}

async fn install(now: &str, files: [(&str, String); 2]) -> Timed {
    let timed = Timed::start(now).await;
    timed.oozie.put(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
    timed.oozie.sql(LOG);
    timed
}

fn daily(days: u32) -> String {
    format!(
        "frequency='${{coord:days(1)}}' start='2024-01-01T00:00Z' end='2024-01-{:02}T00:00Z' timezone='UTC'",
        days + 1
    )
}

/// A daily dataset, which is the input `in`.
fn input(template: &str) -> String {
    format!(
        "<datasets><dataset name='d' frequency='${{coord:days(1)}}' initial-instance='2024-01-01T00:00Z' timezone='UTC'>{template}</dataset></datasets>\
         <input-events><data-in name='in' dataset='d'><instance>${{coord:current(0)}}</instance></data-in></input-events>"
    )
}

/// The times are those of the examples in Oozie's specification.
#[tokio::test(flavor = "multi_thread")]
async fn runs_come_at_their_times_across_daylight_saving_and_month_ends() {
    let attributes =
        "frequency='${frequency}' start='${start}' end='${end}' timezone='America/Los_Angeles'";
    let timed = install("2009-01-01T00:00Z", coordinator(attributes, "", "", "")).await;
    let oozie = &timed.oozie;
    for (frequency, start, times) in [
        (
            "${coord:endOfMonths(1)}",
            "2009-01-01T08:00Z",
            &["2009-02-01T08:00Z", "2009-03-01T08:00Z", "2009-04-01T07:00Z"][..],
        ),
        (
            "${coord:days(1)}",
            "2016-03-12T23:10Z",
            &["2016-03-12T23:10Z", "2016-03-13T22:10Z", "2016-03-14T22:10Z"],
        ),
        (
            "10 22 * * *",
            "2016-11-05T22:00Z",
            &["2016-11-05T22:10Z", "2016-11-06T23:10Z", "2016-11-07T23:10Z"],
        ),
    ] {
        let end = times[2].replace("0Z", "1Z");
        let mut submit = oozie.command(&format!(
            "job -run -Doozie.coord.application.path=/app -Dstart={start} -Dend={end}"
        ));
        let id = super::id_in(&crate::support::stdout_of(
            submit.arg(format!("-Dfrequency={frequency}")),
        ));
        for (done, time) in times.iter().enumerate() {
            timed.clock.set(skep_oozie::time::parse(time).unwrap() - 1);
            // A command makes the coordinator look at the clock before it answers.
            oozie.run(&format!("job -change {id} -value concurrency=1"));
            assert_eq!(
                oozie.get(&format!("v2/job/{id}")).await["total"],
                done,
                "just before {time}"
            );
            timed.set(time);
            oozie.shows(&id, &vec!["SUCCEEDED"; done + 1].join(" ")).await;
        }
        oozie.ends(&id, "SUCCEEDED").await;
        assert_eq!(
            oozie.sql("SELECT nominal FROM log ORDER BY nominal; TRUNCATE TABLE log"),
            times.join("\n")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_wait_for_data_until_their_timeout_and_can_be_rerun() {
    let parts = format!(
        "<controls><timeout>${{coord:hours(2)}}</timeout><throttle>2</throttle></controls>{}\
         <output-events><data-out name='out' dataset='d'><instance>${{coord:current(9)}}</instance></data-out></output-events>",
        input("<uri-template>/data/${DAY}</uri-template>")
    );
    let sla = "<sla:info xmlns:sla='uri:oozie:sla:0.2'><sla:nominal-time>${coord:actualTime()}</sla:nominal-time>\
        <sla:should-end>${1 * HOURS}</sla:should-end></sla:info>";
    let timed =
        install("2024-02-01T00:00Z", coordinator(&daily(3), &parts, "${coord:dataIn('in')}", sla))
            .await;
    let oozie = &timed.oozie;
    assert!(
        oozie
            .run("job -dryrun -Doozie.coord.application.path=/app")
            .contains("action 3 at 2024-01-03T00:00Z\n  input=/data/03\n")
    );
    oozie.dfs("-mkdir -p /data/01 /data/02 /data/10");
    let id = oozie.start("coord", "");
    let waiting = oozie.shows(&id, "WAITING WAITING").await;
    assert_eq!(column(&waiting, "missingDependencies"), "/data/01/_SUCCESS /data/02/_SUCCESS");

    oozie.dfs("-touchz /data/02/_SUCCESS");
    timed.set("2024-02-01T00:01Z");
    oozie.shows(&id, "WAITING SUCCEEDED WAITING").await;
    timed.set("2024-02-01T02:00Z");
    assert_eq!(oozie.shows(&id, "TIMEDOUT SUCCEEDED WAITING").await["status"], "RUNNINGWITHERROR");
    assert_eq!(
        oozie.sql("SELECT verdict, misses FROM sys.job_slas ORDER BY id"),
        "MISS\tEND_MISS\nMET\t\nMISS\tEND_MISS"
    );
    oozie.run(&format!("job -kill {id} -action 3"));
    oozie.ends(&id, "DONEWITHERROR").await;

    oozie.dfs("-touchz /data/01/_SUCCESS");
    oozie.run(&format!("job -ignore {id} -action 3"));
    assert!(
        oozie
            .run(&format!("job -rerun {id} -date 2024-01-01T00:00Z"))
            .contains(&format!("{id}@1\t2024-01-01 00:00 GMT"))
    );
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT input FROM log ORDER BY input"), "/data/01\n/data/02");
    assert_eq!(oozie.dfs("-ls -C /data"), "/data/01\n/data/02\n");
    assert_eq!(
        oozie.sql("SELECT number, nominal_time, status FROM sys.job_runs WHERE number = 3"),
        "3\t2024-01-03 00:00:00\tIGNORED"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_is_data_too() {
    let parts = input("<uri-template>hcat://gone:9083/default/sales/day=${DAY}</uri-template>");
    let timed = install(
        "2024-01-01T00:00Z",
        coordinator(&daily(1), &parts, "${coord:dataInPartitionFilter('in', 'hive')}", ""),
    )
    .await;
    let (oozie, id) = (&timed.oozie, timed.oozie.start("coord", ""));
    oozie.shows(&id, "WAITING").await;
    oozie.sql("CREATE TABLE sales (n int) PARTITIONED BY (day string, shop int); ALTER TABLE sales ADD PARTITION (day='01', shop=7)");
    timed.set("2024-01-01T00:01Z");
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT input FROM log"), "(day='01')");
}

#[tokio::test(flavor = "multi_thread")]
async fn catching_up_follows_the_execution_order() {
    let parts = "<controls><execution>${order}</execution></controls>";
    let timed = install("2024-01-03T12:00Z", coordinator(&daily(3), parts, "", "")).await;
    let oozie = &timed.oozie;
    for (order, expected) in
        [("FIFO", "1 2 3"), ("LIFO", "3 2 1"), ("LAST_ONLY", "3"), ("NONE", "")]
    {
        let id = oozie.start("coord", &format!("-Dorder={order}"));
        oozie.ends(&id, "SUCCEEDED").await;
        let sql = format!(
            "SELECT number FROM sys.job_runs WHERE job_id = '{id}' AND status = 'SUCCEEDED' ORDER BY workflow_id"
        );
        assert_eq!(oozie.sql(&sql).replace('\n', " "), expected, "{order}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bundle_passes_commands_to_its_coordinators_and_workflows() {
    let mut files =
        coordinator(&daily(9), "<controls><concurrency>2</concurrency></controls>", "", "");
    files[1].1 = files[1]
        .1
        .replace("name='a0'", "name='a0' retry-max='9' retry-interval='99999'")
        .replace("INTO log", "INTO ${table}");
    let timed = install("2024-01-03T00:00Z", files).await;
    let oozie = &timed.oozie;
    let member = |table| {
        format!(
            "<coordinator name='{table}'><app-path>/app</app-path><configuration><property><name>table</name><value>{table}</value></property></configuration></coordinator>"
        )
    };
    let bundle = format!(
        "<bundle-app name='b'><controls><kick-off-time>2024-01-03T06:00Z</kick-off-time></controls>{}{}</bundle-app>",
        member("log"),
        member("missing")
    );
    oozie.put(&[("bundle.xml", &bundle)]);
    let id = oozie.start("bundle", "");
    assert_eq!(oozie.get(&format!("v2/job/{id}")).await["status"], "PREP");
    timed.set("2024-01-03T06:00Z");
    let started = oozie.until(&id, |bundle| bundle["status"] == "RUNNING").await;
    let [sound, stuck] =
        [0, 1].map(|at| started["bundleCoordJobs"][at]["coordJobId"].as_str().unwrap().to_owned());
    oozie.shows(&sound, "SUCCEEDED SUCCEEDED SUCCEEDED").await;
    oozie.shows(&stuck, "RUNNING RUNNING READY").await;

    oozie.run(&format!("job -suspend {id}"));
    timed.set("2024-01-05T06:00Z");
    oozie.shows(&stuck, "SUSPENDED SUSPENDED READY").await;
    oozie.run(&format!("job -change {sound} -value endtime=2024-01-05T00:00Z"));
    assert_eq!(oozie.sql("SELECT count(*) FROM log"), "3");
    oozie.run(&format!("job -resume {id}"));
    assert_eq!(oozie.ends(&sound, "SUCCEEDED").await["total"], 4);

    oozie.run(&format!("job -kill {id}"));
    assert_eq!(oozie.sql("SELECT count(*) FROM sys.jobs WHERE ended IS NULL"), "0");
    oozie.sql("CREATE TABLE missing LIKE log");
    oozie.run(&format!("job -rerun {id} -coordinator missing"));
    oozie.ends(&id, "SUCCEEDED").await;
    assert_eq!(oozie.sql("SELECT count(*) FROM missing"), "5");
}
