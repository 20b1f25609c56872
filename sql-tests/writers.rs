//! Writers beside readers and one another, and with little memory.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Client, Embedded, numbers};

#[tokio::test]
async fn no_write_is_lost() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text("CREATE TABLE t (kind string, n int) PARTITIONED BY (p int)").await;
    session.text("INSERT INTO t VALUES ('counter', 0, 1)").await;

    let statements = [
        "INSERT OVERWRITE TABLE t SELECT kind, if(kind = 'counter', n + 1, n), p FROM t",
        "UPDATE t SET n = n + 1 WHERE kind = 'counter'",
        "INSERT INTO t VALUES ('added', 1, 1), ('added', 1, 2)",
        "MERGE INTO t USING (SELECT 'merged' AS kind) s ON t.kind = s.kind \
         WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.kind, 1, 3)",
        "ALTER TABLE t PARTITION (p=1) CONCATENATE",
    ];
    let writers = statements.iter().cycle().take(15).map(|sql| {
        let mut session = warehouse.guest();
        async move { session.text(sql).await }
    });
    join_all(writers).await;
    let totals = "SELECT kind, count(*), sum(n) FROM t GROUP BY kind ORDER BY kind";
    assert_eq!(session.text(totals).await, "added\t6\t6\ncounter\t1\t6\nmerged\t1\t3");
}

#[tokio::test]
async fn a_reader_keeps_its_files() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    session.text("CREATE TABLE t (i int) PARTITIONED BY (p int)").await;
    session.text(&format!("INSERT INTO t SELECT i, i % 50 FROM ({}) n", numbers(5000))).await;

    let rows = session.execute("SELECT * FROM t", Vec::new()).await.unwrap().rows.unwrap();
    session.text("DROP TABLE t").await;
    warehouse.engine.file_system().collect().await.unwrap();
    let count = rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows()));
    assert_eq!(count.await.unwrap(), 5000);
}

#[tokio::test]
async fn many_partitions_fit_in_little_memory_and_keep_their_order() {
    let warehouse = Embedded::start_with(Vec::new(), |config| config.memory = 64 << 20).await;
    let mut session = warehouse.guest();
    session.text(&format!("CREATE TABLE n AS {}", numbers(60_000))).await;
    session.text("CREATE TABLE t (i int, s string) PARTITIONED BY (p int) STORED AS PARQUET").await;
    session.text("INSERT INTO t SELECT i, repeat(i, 10), i % 40 FROM n ORDER BY i DESC").await;

    let check = "SELECT count(*), sum(i), count(DISTINCT p), max(i % 40 <> p OR s <> repeat(i, 10)) \
        FROM t";
    assert_eq!(session.text(check).await, "60000\t1799970000\t40\tfalse");
    let mut last = BTreeMap::new();
    for row in session.run("SELECT input__file__name, i FROM t WHERE p = 7").await.unwrap() {
        let i: i32 = row[1].parse().unwrap();
        assert!(last.insert(row[0].clone(), i).is_none_or(|before| before > i));
    }
    assert!(last.len() > 1, "memory was never short");
}

/// Random writes leave the rows that a list, changed in the same way, has.
#[tokio::test]
async fn random_writes_match_a_model() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.guest();
    let mut random = StdRng::seed_from_u64(29);
    for layout in ["", "CLUSTERED BY (k) INTO 3 BUCKETS STORED AS ORC"] {
        session.text("DROP TABLE IF EXISTS t").await;
        session
            .text(&format!("CREATE TABLE t (k int, v int) PARTITIONED BY (p int) {layout}"))
            .await;
        let mut model: Vec<[i32; 3]> = Vec::new();
        for _ in 0..40 {
            let mut row = || [10, 100, 4].map(|limit| random.random_range(0..limit));
            let new = [row(), row(), row()];
            let [k, v, p] = new[0];
            let values = new.map(|[k, v, p]| format!("({k}, {v}, {p})")).join(", ");
            let sql = match random.random_range(0..6) {
                0 | 1 => {
                    model.extend(new);
                    format!("INSERT INTO t VALUES {values}")
                }
                2 => {
                    model.retain(|old| new.iter().all(|new| new[2] != old[2]));
                    model.extend(new);
                    format!("INSERT OVERWRITE TABLE t VALUES {values}")
                }
                3 => {
                    model.retain(|old| old[2] != p || old[1] > v);
                    format!(
                        "INSERT OVERWRITE TABLE t PARTITION (p={p}) SELECT k, v FROM t WHERE p = {p} AND v > {v}"
                    )
                }
                4 => {
                    model.iter_mut().filter(|old| old[0] < k).for_each(|old| old[1] += old[2]);
                    format!("UPDATE t SET v = v + p WHERE k < {k}")
                }
                _ => {
                    model.retain(|old| old[0] != k && old[2] != p + 2);
                    format!("DELETE FROM t WHERE k = {k} OR p = {p} + 2")
                }
            };
            session.text(&sql).await;
            model.sort();
            let expected: Vec<_> = model.iter().map(|row| row.map(|n| n.to_string())).collect();
            assert_eq!(
                session.run("SELECT * FROM t ORDER BY k, v, p").await.unwrap(),
                expected,
                "{sql}"
            );
        }
    }
}
