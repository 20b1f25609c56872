//! File commands under grants, statements under modes, and the trash between the two.

use super::{Office, assert_refused, office, script};
use crate::support::Client;

const HR: &str = "/user/hive/warehouse/hr.db";

#[tokio::test]
async fn file_commands_are_no_way_around_grants() {
    let Office { mut ann, mut bob, warehouse: _warehouse, .. } = office().await;
    let reads = format!(
        "dfs -cat {HR}/staff/*/*; dfs -ls {HR}/staff; dfs -cp {HR}/staff /tmp; dfs -du -s {HR}"
    );
    let writes = format!("dfs -touchz {HR}/staff/x; dfs -rm -r {HR}/staff/region=north");
    script(&mut ann, &format!("dfs -chmod -R 777 {HR}")).await;
    assert_refused(&mut bob, &format!("{reads}; {writes}")).await;
    assert_eq!(bob.text(&format!("dfs -stat %n {HR}/staff")).await, "staff");

    script(&mut ann, "GRANT SELECT ON TABLE hr.staff TO USER bob").await;
    script(&mut bob, &reads).await;
    assert_refused(&mut bob, &writes).await;
}

#[tokio::test]
async fn rows_that_a_writer_may_not_read_stay_unread() {
    let Office { mut admin, mut ann, mut bob, warehouse: _warehouse } = office().await;
    script(&mut ann, "GRANT INSERT, DELETE ON TABLE hr.staff TO USER bob").await;
    assert_refused(&mut bob, &format!("dfs -mv {HR}/staff/region=north /tmp")).await;
    script(&mut bob, &format!("dfs -rm -r {HR}/staff/region=north")).await;
    script(&mut bob, "INSERT OVERWRITE TABLE hr.staff PARTITION (region='south') SELECT 0, '', 0")
        .await;
    let kept = admin.text("dfs -find /user/*/.Trash -name 0*").await;
    assert_eq!(kept.lines().filter(|path| path.starts_with("/user/admin/")).count(), 2, "{kept}");
    assert_eq!(kept.lines().count(), 2);
}

#[tokio::test]
async fn a_snapshot_does_not_open_a_table() {
    let Office { mut admin, mut ann, mut bob, warehouse: _warehouse } = office().await;
    script(&mut admin, &format!("dfs -allowSnapshot {HR}; dfs -createSnapshot {HR} s")).await;
    let (old, rows) = (format!("{HR}/.snapshot/s/staff"), "1\u{1}ann\u{1}10");
    assert_refused(&mut bob, &format!("dfs -cat {old}/*/*")).await;
    script(&mut ann, "DROP TABLE hr.staff PURGE; GRANT CREATE ON DATABASE hr TO USER bob").await;
    assert_refused(&mut bob, &format!("dfs -cat {old}/*/*")).await;
    script(&mut bob, "CREATE TABLE hr.staff (line string)").await;
    let attempts =
        format!("dfs -cat {old}/*/*; CREATE EXTERNAL TABLE t (line string) LOCATION '{old}'");
    assert_refused(&mut bob, &attempts).await;
    assert_eq!(ann.text(&format!("dfs -cat {old}/region=north/*")).await, rows);

    script(
        &mut admin,
        &format!("CREATE EXTERNAL TABLE was (id int) LOCATION '{old}/region=north'"),
    )
    .await;
    assert_eq!(admin.text("SELECT * FROM was").await, "1");
    assert!(admin.error("INSERT INTO was VALUES (2)").await.message.contains("read-only snapshot"));
}

#[tokio::test]
async fn statements_obey_modes() {
    let Office { mut ann, mut bob, warehouse: _warehouse, .. } = office().await;
    script(
        &mut ann,
        "INSERT OVERWRITE DIRECTORY '/user/ann/out' SELECT 1; INSERT OVERWRITE DIRECTORY '/tmp/open' SELECT 2",
    )
    .await;
    script(&mut bob, "CREATE TABLE t (n int); ADD FILE hdfs:///tmp/open/000000_0").await;
    assert_refused(
        &mut bob,
        "LOAD DATA INPATH '/user/ann/out' INTO TABLE t; LOAD DATA INPATH '/user/a*/*' INTO TABLE t;
        LOAD DATA INPATH '/tmp/open' INTO TABLE t; LOAD DATA INPATH '/tmp/open/0*' INTO TABLE t;
        INSERT OVERWRITE DIRECTORY '/tmp/open' SELECT 3; INSERT OVERWRITE DIRECTORY '/tmp' SELECT 3;
        INSERT OVERWRITE DIRECTORY '/new' SELECT 3; EXPORT TABLE t TO '/user/ann/copy';
        CREATE EXTERNAL TABLE e (n int) LOCATION '/user/ann/out'; ADD FILE hdfs:///user/ann/out/000000_0",
    )
    .await;
    script(&mut ann, "dfs -chmod 777 /tmp/open").await;
    assert_refused(&mut bob, "CREATE EXTERNAL TABLE e (n int) LOCATION '/tmp/open'").await;
    script(&mut bob, "LOAD DATA INPATH '/tmp/open' INTO TABLE t").await;
    assert_eq!(bob.text("SELECT * FROM t").await, "2");
}
