//! Row filters and column masks.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Office, assert_refused, office, script};
use crate::support::Client;

const POLICIES: &str = "GRANT ALL ON hr.staff TO PUBLIC WITH GRANT OPTION;
    CREATE TABLE hr.areas AS SELECT 'bob' AS person, 'south' AS area;
    CREATE ROW FILTER by_area ON hr.staff EXCEPT USER cy
        USING region IN (SELECT area FROM hr.areas WHERE person = current_user());
    CREATE COLUMN MASK pay ON hr.staff (salary) TO USER bob USING if(name = current_user(), salary, NULL)";

#[tokio::test]
async fn policies_hold_on_every_way_to_the_rows() {
    let Office { warehouse, mut ann, mut bob, .. } = office().await;
    script(&mut ann, POLICIES).await;
    script(&mut ann, "CREATE VIEW hr.everything AS SELECT * FROM hr.staff; GRANT SELECT ON hr.everything TO PUBLIC").await;
    script(
        &mut bob,
        "CREATE TEMPORARY TABLE hr.areas AS SELECT 'bob' AS person, 'north' AS area;
         CREATE TEMPORARY MACRO `current_user`() 'cy';
         CREATE TABLE copied AS SELECT * FROM hr.staff;
         CREATE MATERIALIZED VIEW kept AS SELECT * FROM hr.staff;
         ALTER MATERIALIZED VIEW kept REBUILD;
         CREATE VIEW own AS SELECT * FROM hr.staff",
    )
    .await;
    for source in
        ["hr.staff", "hr.everything", "copied", "kept", "own", "hr.staff TABLESAMPLE (100 PERCENT)"]
    {
        let rows = bob.text(&format!("SELECT name, salary FROM {source} ORDER BY name")).await;
        assert_eq!(rows, "bob\t20\ncy\tNULL", "{source}");
    }
    assert_eq!(bob.text("SELECT count(*), max(salary) FROM hr.staff").await, "2\t20");
    assert_eq!(bob.text("SELECT id FROM hr.staff WHERE salary = 30").await, "");
    let probe = "SELECT count(*) FROM hr.staff WHERE assert_true(name <> 'ann') IS NULL";
    assert_eq!(bob.text(probe).await, "2");
    assert_refused(
        &mut bob,
        "UPDATE hr.staff SET name = salary; DELETE FROM hr.staff WHERE salary = 30;
         INSERT OVERWRITE TABLE hr.staff SELECT * FROM copied; EXPORT TABLE hr.staff TO 'out';
         SHOW PARTITIONS hr.staff; ANALYZE TABLE hr.staff COMPUTE STATISTICS FOR COLUMNS;
         EXPLAIN ANALYZE SELECT * FROM hr.staff WHERE id = 1; DROP ROW FILTER by_area ON hr.staff;
         ADD FILE hdfs:///user/hive/warehouse/hr.db/staff",
    )
    .await;

    let total = "SELECT sum(salary) FROM hr.staff";
    assert_eq!(ann.text(total).await, "60");
    assert_eq!(warehouse.session_of("cy").text(total).await, "60");
    assert_eq!(warehouse.session_of("di").text(total).await, "NULL");
    assert!(
        ann.error("ALTER TABLE hr.staff CHANGE salary wage int").await.message.contains("mask pay")
    );
    script(&mut ann, "DROP ROW FILTER by_area ON hr.staff; DROP COLUMN MASK pay ON hr.staff").await;
    assert_eq!(bob.text(total).await, "60");
}

#[tokio::test]
async fn putting_a_role_aside_keeps_its_policies() {
    let Office { warehouse: _kept, mut admin, mut bob, .. } = office().await;
    script(
        &mut admin,
        "CREATE ROLE temps; GRANT temps TO USER bob; GRANT SELECT ON hr.staff TO USER bob;
         CREATE COLUMN MASK initial ON hr.staff (name) TO ROLE temps USING mask_show_first_n(name, 1)",
    )
    .await;
    bob.text("SET ROLE NONE").await;
    assert_eq!(bob.text("SELECT name FROM hr.staff WHERE id = 1").await, "axx");
    let unknown = admin.error("CREATE ROW FILTER f ON hr.staff USING age > 1").await;
    assert!(unknown.message.contains("'age'"), "{unknown}");
}

#[tokio::test]
async fn a_filter_still_lets_partitions_be_pruned() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    script(
        &mut ann,
        "GRANT SELECT ON hr.staff TO PUBLIC; CREATE ROW FILTER f ON hr.staff USING id > 0",
    )
    .await;
    let explain = "EXPLAIN SELECT name FROM hr.staff WHERE region = 'north'";
    let (pruned, whole) =
        (bob.text(explain).await, bob.text("EXPLAIN SELECT name FROM hr.staff").await);
    assert!(
        !pruned.contains("region=south") && whole.contains("region=south"),
        "{pruned}\n{whole}"
    );
}

/// A query under policies gives what it gives on a copy that holds only what they leave.
#[tokio::test]
async fn random_queries_see_only_what_the_policies_leave() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    let more = "SELECT i, concat('n', i % 7), i % 13, if(i % 3 = 0, 'north', 'south')";
    ann.text(&format!("INSERT INTO hr.staff {more} FROM ({}) t", crate::support::numbers(200)))
        .await;
    script(&mut ann, POLICIES).await;
    script(
        &mut ann,
        "CREATE OR REPLACE COLUMN MASK pay ON hr.staff (salary) USING salary % 3;
         CREATE TABLE hr.left_over AS SELECT id, name, salary % 3 AS salary, region FROM hr.staff WHERE region = 'south'",
    )
    .await;
    let conditions = [
        "a.id < 50",
        "a.salary = 2",
        "a.salary > 2",
        "a.region = 'north'",
        "length(a.name) = 2",
        "a.name LIKE 'n1%'",
        "a.salary IS NULL",
        "a.id IN (SELECT salary FROM @)",
        "EXISTS (SELECT 1 FROM @ c WHERE c.id = a.id + 1)",
        "a.salary < (SELECT max(salary) FROM @)",
    ];
    let sources = [
        "@ a",
        "@ a JOIN @ b ON a.salary = b.id",
        "@ a LEFT JOIN @ b ON a.id = b.id + 1",
        "@ b FULL JOIN @ a USING (id)",
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(5);
    for _ in 0..60 {
        let [source, first, second] =
            [&sources[..], &conditions, &conditions].map(|all| *all.choose(&mut random).unwrap());
        let connective = if random.random() { "AND" } else { "OR" };
        let sql = format!(
            "SELECT a.salary, count(*), sum(a.id), max(a.name) FROM {source} \
             WHERE {first} {connective} {second} GROUP BY a.salary ORDER BY a.salary"
        );
        let expected = ann.text(&sql.replace('@', "hr.left_over")).await;
        assert_eq!(bob.text(&sql.replace('@', "hr.staff")).await, expected, "{sql}");
    }
}
