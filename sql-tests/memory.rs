//! Queries that outgrow the memory limit.

use crate::support::{Client, Server};

const WIDE_ROWS: &str = "(SELECT n, concat(n % 1000, space(400), n) AS text
    FROM (SELECT posexplode(split(space(59999), ' ')) AS (n, blank)) numbers) wide";

#[tokio::test]
async fn a_query_spills_or_fails_alone() {
    let server = Server::start_with(|serve| _ = serve.arg("--memory=16MB"));
    let mut client = server.hs2().await;
    client.text(&format!("CREATE TABLE t AS SELECT * FROM {WIDE_ROWS}")).await;

    let error = client.error("SELECT size(collect_list(text)) FROM t").await;
    assert!(error.message.contains("under the memory limit"), "{error}");

    for sql in [
        "SELECT count(DISTINCT text) FROM t",
        "SELECT count(*) FROM t a JOIN t b ON a.text = b.text",
        "SELECT count(text) FROM (SELECT text, rank() OVER (PARTITION BY n ORDER BY text) r FROM t) s
         WHERE r % 2 = 1",
    ] {
        assert_eq!(client.text(sql).await, "60000", "{sql}");
    }
}
