//! Random queries give the same rows whichever of the optimizer's rewrites are on, and in their
//! plans' cluster form.
//!
//! `QUERY_SEED` and `QUERY_COUNT` widen the search.

mod generate;

use generate::{Generator, LARGE_TABLE, SMALL_TABLES};

use crate::support::{Client, Hs2, Rows, Server};

/// One query in this many may read the large table.
const LARGE_EVERY: usize = 8;

fn from_environment(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

async fn create_tables(client: &mut Hs2, generator: &mut Generator) {
    let layouts = [
        "(i INT, j BIGINT, d DECIMAL(9,2), s STRING)",
        "(i INT, j INT, d DECIMAL(20,2), s STRING) STORED AS ORC",
        "(i SMALLINT, j BIGINT, d DECIMAL(5,2), s STRING) STORED AS PARQUET",
    ];
    for (table, layout) in SMALL_TABLES.iter().zip(layouts) {
        client.text(&format!("CREATE TABLE {table} {layout}")).await;
        client.text(&format!("INSERT INTO {table} VALUES {}", generator.rows())).await;
    }
    client.text(&format!("CREATE TABLE {} LIKE {}", SMALL_TABLES[3], SMALL_TABLES[0])).await;
    let large = format!(
        "CREATE TABLE {LARGE_TABLE} PARTITIONED BY (i) STORED AS PARQUET AS
         SELECT nullif(n, 3) AS j, CAST(nullif(n % 11, 7) / 2 AS DECIMAL(9,2)) AS d,
                concat('s', nullif(n % 7, 2)) AS s, nullif(n % 5, 4) AS i
         FROM (SELECT posexplode(split(space(40999), ' ')) AS (n, blank)) numbers"
    );
    client.text(&large).await;
}

async fn switches(client: &mut Hs2) -> Vec<String> {
    let settings = client.text("SET -v").await;
    let keys = settings.lines().filter_map(|line| line.split(['=', '\t']).next());
    let is_switch = |key: &&str| *key == "skep.cache" || key.starts_with("skep.optimize.");
    keys.filter(is_switch).map(str::to_owned).collect()
}

async fn session_without(server: &Server, switches: &[String]) -> Hs2 {
    let mut client = server.hs2().await;
    for switch in switches {
        client.text(&format!("SET {switch}=false")).await;
    }
    client
}

async fn sorted_rows(client: &mut Hs2, sql: &str) -> Rows {
    let mut rows = client.run(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    rows.sort();
    rows
}

#[tokio::test]
async fn rewrites_and_the_cache_leave_answers_alone() {
    let server = Server::start();
    let mut generator = Generator::new(from_environment("QUERY_SEED", 1) as u64);
    let mut all_on = server.hs2().await;
    create_tables(&mut all_on, &mut generator).await;
    let switches = switches(&mut all_on).await;
    assert!(switches.len() >= 3, "{switches:?}");
    let mut all_off = session_without(&server, &switches).await;
    let mut as_on_cluster = server.hs2().await;
    as_on_cluster.text("SET skep.plan.cluster=true").await;
    let mut one_off = Vec::new();
    for switch in switches.chunks(1) {
        one_off.push(session_without(&server, switch).await);
    }

    let (count, mut with_rows) = (from_environment("QUERY_COUNT", 64), 0);
    for number in 0..count {
        let sql = generator.statement(number % LARGE_EVERY == 0);
        let expected = sorted_rows(&mut all_off, &sql).await;
        assert_eq!(sorted_rows(&mut all_on, &sql).await, expected, "with all on: {sql}");
        let rows = sorted_rows(&mut as_on_cluster, &sql).await;
        assert_eq!(rows, expected, "in the cluster form: {sql}");
        let turn = (number + number / LARGE_EVERY) % switches.len();
        let rows = sorted_rows(&mut one_off[turn], &sql).await;
        assert_eq!(rows, expected, "without {}: {sql}", switches[turn]);
        with_rows += usize::from(!expected.is_empty());
    }
    assert!(with_rows > count / 3, "only {with_rows} queries had rows");
}
