//! A location is no way around a table's grants.

use std::fs;

use super::{Office, assert_refused, office, script};
use crate::support::Client;

#[tokio::test]
async fn no_spelling_of_a_path_reaches_anothers_table() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    ann.text("GRANT SELECT ON hr.staff TO USER bob").await;
    bob.text("CREATE TABLE mine (s string) PARTITIONED BY (p int)").await;
    for path in [
        "/user/hive/warehouse/hr.db/staff",
        "hdfs:///user/hive/warehouse/hr.db/staff/region=north/",
        "/user/hive/warehouse//hr.db/./staff",
        "../hive/warehouse/hr.db/staff",
        "/user/hive/warehouse/hr.db",
        "/",
    ] {
        let statements = format!(
            "CREATE EXTERNAL TABLE e (s string) LOCATION '{path}';
             CREATE TEMPORARY EXTERNAL TABLE e (s string) LOCATION '{path}';
             ALTER TABLE mine SET LOCATION '{path}'; CREATE DATABASE d LOCATION '{path}';
             INSERT OVERWRITE DIRECTORY '{path}' SELECT 1;
             LOAD DATA INPATH '{path}' INTO TABLE mine PARTITION (p=1)"
        );
        assert_refused(&mut bob, &statements).await;
    }
    assert_refused(
        &mut bob,
        "ALTER TABLE mine ADD PARTITION (p=1) LOCATION '../hr.db/staff';
         LOAD DATA INPATH '/user/hive/warehouse/h*/st*/*/*' INTO TABLE mine PARTITION (p=1)",
    )
    .await;
    assert_eq!(ann.text("SELECT count(*) FROM hr.staff").await, "3");
}

#[tokio::test]
async fn nobody_lies_in_wait_for_a_new_table() {
    let Office { warehouse: _kept, mut admin, mut ann, mut bob } = office().await;
    script(
        &mut admin,
        "CREATE EXTERNAL TABLE trap (s string) LOCATION '/user/hive/warehouse/hr.db/plans';
         ALTER TABLE trap SET OWNER USER bob",
    )
    .await;
    for user in [&mut ann, &mut admin] {
        assert_refused(
            user,
            "CREATE TABLE hr.plans AS SELECT 'secret'; ALTER TABLE hr.staff RENAME TO hr.plans",
        )
        .await;
    }
    assert_eq!(bob.text("SELECT * FROM trap").await, "");
}

#[tokio::test]
async fn outside_locations_are_granted_one_by_one() {
    let Office { warehouse, mut admin, mut bob, .. } = office().await;
    let folder = warehouse.folder.path().join("landing");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("part"), "row\n").unwrap();
    let url = format!("file://{}", folder.display());
    let create = |suffix| format!("CREATE EXTERNAL TABLE e (s string) LOCATION '{url}{suffix}'");
    admin.text(&format!("GRANT SELECT ON URI '{url}' TO USER bob")).await;
    assert_refused(&mut bob, &create("")).await;
    admin.text(&format!("GRANT ALL ON LOCATION '{url}' TO USER bob")).await;
    assert_refused(&mut bob, &format!("{}; {}", create("-other"), create("/.."))).await;
    bob.text(&create("")).await;
    assert_eq!(bob.text("SELECT * FROM e").await, "row");

    let transform = "SELECT TRANSFORM (1) USING 'cat' AS (n)";
    assert_refused(&mut bob, transform).await;
    admin.text("GRANT PROGRAMS ON SERVER TO USER bob").await;
    assert_eq!(bob.text(transform).await, "1");
}
