//! Connectors, remote databases and JdbcStorageHandler tables.

use rand::prelude::*;
use skep_engine::Session;

use super::{assert_has, sorted};
use crate::support::{Client, Embedded, Rdbms, Vendor};

const ITEMS: &str = "CREATE TABLE Items (id int PRIMARY KEY, Name varchar(9), price decimal(5,2), sold date, seen timestamp(3) NULL, weight float); \
    INSERT INTO Items VALUES (1, 'a', 1.50, '2020-01-01', '2020-01-01 10:00:00.5', 1.1), (2, 'A', -2, '2020-01-02', NULL, 2), \
    (3, 'a ', NULL, NULL, '2020-01-01 10:00:01', NULL), (4, NULL, 1.51, '1999-12-31', '2020-01-02 00:00:00', 0), (5, 'é''', 0, NULL, NULL, 1.1)";

fn login() -> String {
    format!(
        "'hive.sql.dbcp.username'='{}', 'hive.sql.dbcp.password'='{}'",
        Rdbms::USER,
        Rdbms::PASSWORD
    )
}

async fn start(vendor: Vendor) -> Option<(Rdbms, Embedded, Session)> {
    skep::install_tls_provider();
    let db = Rdbms::start(vendor, "remote tables")?;
    db.sql(ITEMS);
    let warehouse = Embedded::start_with(vec![skep_rdbms::extension()], |_| {}).await;
    let mut admin = warehouse.admin();
    admin
        .text(&format!(
            "CREATE CONNECTOR c TYPE 'any' URL '{}' COMMENT 'the shop' WITH DCPROPERTIES ({})",
            db.url(),
            login()
        ))
        .await;
    admin
        .text(
            "CREATE REMOTE DATABASE r USING c WITH DBPROPERTIES ('connector.remoteDbName'='shop')",
        )
        .await;
    Some((db, warehouse, admin))
}

#[tokio::test]
async fn a_remote_table_answers_as_its_copy_does() {
    const TERMS: &str = "id > 2|2 >= id|id <> 3|id IN (1, 4)|id NOT IN (1, 4)|id = 5000000000|id > 1.5|id = '2'|id IN (1, NULL)|\
        name = 'a'|name <> 'a'|name < 'a'|name IN ('A', 'b')|name = 'é\\''|name = '🐝'|name LIKE 'a%'|name IS NULL|\
        price = 1.5|price > 1.505|price IS NOT NULL|sold < '2020-01-02'|sold >= DATE '2020-01-01'|sold IS NULL|\
        seen > '2020-01-01 10:00:00.5'|seen < TIMESTAMP '2020-01-01 10:00:00.5000001'|weight = 1.1|weight > 1.1";
    for vendor in Vendor::BOTH {
        let Some((db, _warehouse, mut admin)) = start(vendor).await else { continue };
        admin.text("CREATE TABLE copy STORED AS PARQUET AS SELECT * FROM r.items").await;
        assert_eq!(
            admin.text("SELECT * FROM copy WHERE id = 1").await,
            "1\ta\t1.50\t2020-01-01\t2020-01-01 10:00:00.5\t1.1"
        );
        let (terms, random) = (Vec::from_iter(TERMS.split('|')), &mut StdRng::seed_from_u64(3));
        let mut pair = |_| {
            let [left, right] = [(); 2].map(|()| *terms.choose(random).unwrap());
            format!(
                "{} ({left} {} {right})",
                ["", "NOT"].choose(random).unwrap(),
                ["AND", "OR"].choose(random).unwrap()
            )
        };
        for filter in terms.iter().map(|term| term.to_string()).chain((0..20).map(&mut pair)) {
            let remote = sorted(
                &admin.text(&format!("SELECT id FROM r.items WHERE {filter} LIMIT 5")).await,
            );
            assert_eq!(
                remote,
                sorted(&admin.text(&format!("SELECT id FROM copy WHERE {filter}")).await),
                "{vendor:?}: {filter}"
            );
        }
        assert_eq!(admin.text("SELECT id FROM r.items WHERE name = 'A' LIMIT 1").await, "2");
        assert_eq!(
            admin.text("SELECT count(*) FROM r.items a JOIN r.items b ON a.name = b.name").await,
            "4"
        );

        // A query fails if this row's date is sent, so those that pass have left it in the database.
        let unreadable = if vendor == Vendor::Postgres { "infinity" } else { "0000-00-00" };
        db.sql(&format!("INSERT INTO Items VALUES (6, 'z', 9, '{unreadable}', '2030-01-01', 0)"));
        assert_has(
            &admin.error("SELECT * FROM r.items").await.message,
            &["Row 6 of r.items", unreadable],
        );
        assert_eq!(admin.text("SELECT count(*), max(name) FROM r.items").await, "6\té'");
        for clause in [
            "WHERE id = 1",
            "WHERE id IN (1, 9)",
            "WHERE name = 'a'",
            "WHERE price = 1.5",
            "WHERE seen < '2020-01-01 10:00:01'",
            "LIMIT 1",
        ] {
            assert_eq!(
                admin.text(&format!("SELECT sold FROM r.items {clause}")).await,
                "2020-01-01",
                "{clause}"
            );
        }
    }
}

#[tokio::test]
async fn connectors_and_tables_are_defined_written_and_guarded() {
    let Some((db, warehouse, mut admin)) = start(Vendor::Postgres).await else { return };
    let mut guest = warehouse.guest();
    assert_eq!(admin.text("SHOW CONNECTORS").await, "c");
    assert_eq!(
        admin.text("DESC CONNECTOR c").await,
        format!("c\tany\t{}\tadmin\tUSER\tthe shop", db.url())
    );
    db.sql("CREATE VIEW \"Cheap\" AS SELECT id FROM items WHERE price < 1");
    assert_eq!(admin.text("SHOW TABLES IN r").await, "cheap\nitems");
    assert_eq!(admin.text("SELECT sum(id) FROM r.cheap").await, "7");
    for refused in [
        "CREATE TABLE r.t (a int)",
        "DROP CONNECTOR c",
        "SELECT * FROM r.nonesuch",
        "DROP TABLE r.items",
        "INSERT OVERWRITE TABLE r.cheap SELECT 1",
    ] {
        admin.error(refused).await;
    }

    let create = |columns: &str, source: &str| {
        let properties = format!(
            "'hive.sql.database.type'='POSTGRES', 'hive.sql.jdbc.url'='{}', {source}, {}",
            db.url(),
            login()
        );
        format!(
            "CREATE EXTERNAL TABLE {columns} STORED BY 'org.apache.hive.storage.jdbc.JdbcStorageHandler' TBLPROPERTIES ({properties})"
        )
    };
    admin.text(&create("names (name string, id bigint)", "'hive.sql.table'='items'")).await;
    admin.text(&create("total (n int)", "'hive.sql.query'='SELECT count(*) FROM items'")).await;
    admin.text("INSERT INTO names VALUES ('tab\\t', 10), (NULL, 11)").await;
    assert_has(
        &admin.error("INSERT INTO names VALUES ('x', 12), ('again', 1)").await.message,
        &["Row 2", "duplicate"],
    );
    assert_eq!(db.sql("SELECT id, length(name) FROM items WHERE id > 5"), "10\t4\n11\tNULL");
    assert_eq!(admin.text("SELECT n FROM total").await, "7");
    assert_has(
        &admin.error(&create("bad (id date)", "'hive.sql.table'='items'")).await.message,
        &["id is int"],
    );

    for refused in [
        &create("own", "'hive.sql.table'='items'"),
        &format!("CREATE CONNECTOR g URL '{}'", db.url()),
        "CREATE REMOTE DATABASE g USING c",
        "DESC CONNECTOR c",
        "SELECT * FROM names",
    ] {
        assert_has(&guest.error(refused).await.message, &["Permission denied"]);
    }
    guest.text("CREATE DATABASE forged WITH DBPROPERTIES ('skep.database.handler'='remote', 'skep.connector'='c')").await;
    assert_has(&guest.error("SELECT * FROM forged.items").await.message, &["stored login"]);
    guest.error("SELECT * FROM r.items").await;
    admin.text("CREATE USER guest").await;
    admin.text("GRANT SELECT ON DATABASE r TO USER guest").await;
    admin.text("ALTER TABLE names SET OWNER USER guest").await;
    assert_eq!(guest.text("SELECT count(*) FROM r.items JOIN names USING (id)").await, "7");
    assert_has(
        &guest
            .error("ALTER TABLE names SET TBLPROPERTIES ('hive.sql.table'='pg_authid')")
            .await
            .message,
        &["NETWORK"],
    );

    admin.text("ALTER CONNECTOR c SET DCPROPERTIES ('hive.sql.dbcp.password'='wrong')").await;
    assert_has(
        &admin.error("SELECT * FROM r.items").await.message,
        &["password authentication failed"],
    );
    admin.text("DROP DATABASE r").await;
    admin.text("DROP CONNECTOR c").await;
    assert_eq!(admin.text("SHOW CONNECTORS").await, "");
}
