//! Each kind of statement, on each front end, as a user without the right.

use super::{STAFF, assert_refused, script};
use crate::support::{Client, Hs2, Pg, Server, skep};

const SET_UP: &str = "CREATE USER eve PASSWORD 'letmein';
    CREATE ROLE clerks;
    CREATE QUEUE closed FOR ROLE clerks;
    CREATE VIEW hr.names AS SELECT name FROM hr.staff;
    CREATE MATERIALIZED VIEW hr.totals AS SELECT count(*) AS n FROM hr.staff;
    CREATE INDEX by_id ON TABLE hr.staff (id) AS 'COMPACT';
    CREATE BINDING 'com.example.Twice' (x int) AS x * 2;
    CREATE FUNCTION hr.twice AS 'com.example.Twice';
    CREATE ROW FILTER own ON hr.staff TO ROLE clerks USING name = current_user();
    CREATE COLUMN MASK pay ON hr.staff (salary) TO ROLE clerks USING 0;
    EXPORT TABLE hr.staff TO '/exported';
    CREATE TABLE mine (id int, name string, salary int) PARTITIONED BY (region string);
    ALTER TABLE mine SET OWNER USER eve";

const FORBIDDEN: &str = "SELECT * FROM hr.staff;
    SELECT count(*) FROM hr.staff;
    SELECT * FROM hr.names;
    SELECT * FROM hr.totals;
    SELECT (SELECT max(salary) FROM hr.staff);
    WITH s AS (SELECT * FROM hr.staff) SELECT 1 FROM s;
    SELECT * FROM hr.staff TABLESAMPLE (50 PERCENT);
    SELECT TRANSFORM (1) USING 'cat';
    EXPLAIN SELECT * FROM hr.staff;
    EXPLAIN ANALYZE SELECT * FROM hr.staff;
    INSERT INTO hr.staff VALUES (4, 'eve', 99, 'north');
    INSERT OVERWRITE TABLE hr.staff SELECT * FROM mine;
    INSERT INTO mine SELECT * FROM hr.staff;
    FROM mine INSERT INTO mine SELECT * INSERT INTO hr.staff SELECT *;
    INSERT OVERWRITE DIRECTORY '/user/hive/warehouse/hr.db/staff/region=north' SELECT 1;
    UPDATE hr.staff SET salary = 0;
    DELETE FROM hr.staff;
    MERGE INTO hr.staff s USING mine m ON s.id = m.id WHEN MATCHED THEN DELETE;
    MERGE INTO mine m USING hr.staff s ON s.id = m.id WHEN MATCHED THEN DELETE;
    LOAD DATA INPATH '/exported/region=north' INTO TABLE hr.staff PARTITION (region='x');
    LOAD DATA INPATH '/user/hive/warehouse/hr.db/staff/region=north' INTO TABLE mine PARTITION (region='x');
    TRUNCATE TABLE hr.staff;
    ANALYZE TABLE hr.staff COMPUTE STATISTICS;
    MSCK REPAIR TABLE hr.staff;
    EXPORT TABLE hr.staff TO '/user/eve/out';
    IMPORT TABLE hr.imported FROM '/exported';
    CREATE TABLE hr.other (i int);
    CREATE TABLE copied AS SELECT * FROM hr.staff;
    CREATE TEMPORARY TABLE copied AS SELECT * FROM hr.staff;
    CREATE TABLE alike LIKE hr.staff;
    CREATE EXTERNAL TABLE laid (s string) LOCATION '/user/hive/warehouse/hr.db/staff';
    CREATE VIEW peek AS SELECT * FROM hr.staff;
    CREATE OR REPLACE VIEW hr.names AS SELECT 1 AS name;
    CREATE MATERIALIZED VIEW peek AS SELECT * FROM hr.staff;
    CREATE INDEX other ON TABLE hr.staff (id) AS 'COMPACT';
    CREATE FUNCTION hr.other AS 'com.example.Twice';
    CREATE BINDING 'com.example.Other' (x int) AS x;
    CREATE DATABASE laid LOCATION '/user/hive/warehouse/hr.db/staff';
    ALTER DATABASE hr SET OWNER USER eve;
    ALTER DATABASE default SET DBPROPERTIES ('a'='b');
    ALTER TABLE hr.staff RENAME TO taken;
    ALTER TABLE hr.staff SET OWNER USER eve;
    ALTER TABLE hr.staff ADD COLUMNS (extra int);
    ALTER TABLE hr.staff DROP PARTITION (region='north');
    ALTER TABLE hr.staff PARTITION (region='north') CONCATENATE;
    ALTER TABLE mine EXCHANGE PARTITION (region='north') WITH TABLE hr.staff;
    ALTER TABLE mine RENAME TO hr.mine;
    ALTER TABLE mine SET OWNER USER admin;
    ALTER VIEW hr.names AS SELECT 1 AS name;
    ALTER MATERIALIZED VIEW hr.totals REBUILD;
    ALTER INDEX by_id ON hr.staff REBUILD;
    DROP TABLE hr.staff;
    DROP VIEW hr.names;
    DROP MATERIALIZED VIEW hr.totals;
    DROP INDEX by_id ON hr.staff;
    DROP FUNCTION hr.twice;
    DROP BINDING 'com.example.Twice';
    DROP DATABASE hr CASCADE;
    DESCRIBE hr.staff;
    SHOW CREATE TABLE hr.staff;
    SHOW COLUMNS FROM hr.staff;
    SHOW PARTITIONS hr.staff;
    SHOW TBLPROPERTIES hr.staff;
    SHOW INDEXES ON hr.staff;
    SHOW ROLES;
    SHOW PRINCIPALS clerks;
    SHOW GRANT USER admin;
    SHOW POLICIES ON hr.staff;
    CREATE USER mallory;
    ALTER USER admin PASSWORD 'mine';
    DROP USER eve;
    CREATE ROLE mine;
    DROP ROLE clerks;
    SET ROLE admin;
    GRANT ROLE admin TO USER eve;
    REVOKE ROLE clerks FROM USER eve;
    GRANT SELECT ON hr.staff TO USER eve;
    GRANT ALL ON DATABASE hr TO USER eve;
    GRANT SELECT ON LOCATION '/' TO USER eve;
    GRANT FILES ON SERVER TO USER eve;
    REVOKE SELECT ON hr.staff FROM USER admin;
    CREATE ROW FILTER other ON hr.staff USING false;
    DROP ROW FILTER own ON hr.staff;
    CREATE COLUMN MASK other ON hr.staff (name) USING 'x';
    DROP COLUMN MASK pay ON hr.staff;
    CREATE QUEUE mine;
    ALTER QUEUE closed FOR PUBLIC;
    DROP QUEUE closed;
    ADD FILE hdfs:///user/hive/warehouse/hr.db/staff;
    dfs -cat /user/hive/warehouse/hr.db/staff/region=north/000000_0";

#[tokio::test]
async fn every_kind_of_statement_is_refused_on_every_front_end() {
    let mut server = Server::start();
    let mut admin = server.hs2().await;
    script(&mut admin, STAFF).await;
    script(&mut admin, SET_UP).await;
    let state = async |admin: &mut Hs2| {
        admin.text("SELECT * FROM hr.staff ORDER BY id").await + &admin.text("SHOW GRANT").await
    };
    let before = state(&mut admin).await;

    let (hs2, pg) = (server.addresses.hs2, server.addresses.pg);
    assert_refused(&mut Hs2::connect(hs2, "eve", "letmein").await.unwrap(), FORBIDDEN).await;
    assert_refused(&mut Pg::connect(pg, "eve", "letmein").await.unwrap(), FORBIDDEN).await;
    let count = FORBIDDEN.split(';').count();
    let through_command = |target: [String; 2]| {
        let mut command = skep();
        command.arg("sql").args(target).args(["--user", "eve"]).env("SKEP_PASSWORD", "letmein");
        command.args(["--hiveconf", "hive.cli.errors.ignore=true", "-e", FORBIDDEN]);
        let errors = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert_eq!(errors.matches("Permission denied").count(), count, "{errors}");
    };
    through_command(["--url".into(), server.url()]);
    server.terminate();
    through_command(["--data".into(), server.data().display().to_string()]);

    server.restart();
    let mut admin = server.hs2().await;
    assert_eq!(state(&mut admin).await, before);
    // `skep sql` runs `dfs` itself, as file commands.
    let refusals = "SELECT count(*) FROM sys.audit_log WHERE NOT allowed AND query_id IS NOT NULL";
    assert_eq!(admin.text(refusals).await, (4 * count - 2).to_string());
}

#[tokio::test]
async fn users_log_in_until_they_are_dropped() {
    let server = Server::start();
    let (mut admin, port) = (server.pg().await, server.addresses.pg);
    admin.text("CREATE USER \"Ann Lee\" WITH PASSWORD 'first'").await;
    let mut ann = Pg::connect(port, "Ann Lee", "first").await.unwrap();
    ann.text("ALTER USER 'Ann Lee' PASSWORD 'second'").await;
    assert!(Hs2::connect(server.addresses.hs2, "Ann Lee", "first").await.is_err());
    assert!(Hs2::connect(server.addresses.hs2, "Ann Lee", "second").await.is_ok());
    assert_eq!(ann.text("SELECT user_name FROM sys.users").await, "Ann Lee");

    ann.text("CREATE TABLE notes (s string)").await;
    assert!(admin.error("DROP USER 'Ann Lee'").await.message.contains("owns default.notes"));
    script(&mut admin, "GRANT SELECT ON notes TO USER 'Ann Lee'; ALTER TABLE notes SET OWNER USER admin; DROP USER 'Ann Lee'").await;
    assert!(ann.run("SELECT 1").await.is_err());
    assert!(Pg::connect(port, "Ann Lee", "second").await.is_err());
    assert_eq!(admin.text("SHOW GRANT USER 'Ann Lee'").await, "");
}
