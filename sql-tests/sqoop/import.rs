//! What an import selects, where it puts it, and what it leaves when it fails.

use std::io::Write;
use std::process::Stdio;

use super::{Estate, Vendor, assert_has, sorted};

const PEOPLE: &str = "CREATE TABLE people (id int PRIMARY KEY, name varchar(20), age int, city varchar(9)); \
    INSERT INTO people VALUES (1, 'Ann', 30, 'Oslo'), (2, 'Bo', NULL, 'Rome'), (3, NULL, 41, 'Oslo'), (9, '', -5, 'Rome')";
const LINES: &str = "1,Ann,30,Oslo\n2,Bo,null,Rome\n3,null,41,Oslo\n9,,-5,Rome";

#[test]
fn rows_are_selected_split_and_placed_as_the_flags_say() {
    for estate in Estate::each() {
        estate.db.sql(PEOPLE);
        assert_has(
            &estate.sqoop("import DB --table people --validate"),
            &["Retrieved 4 records", "validated"],
        );
        assert_eq!(estate.lines("/user/admin/people"), LINES);
        assert!(estate.exists("people/_SUCCESS") && estate.exists("people/part-m-00000"));
        estate.fails("import DB --table people", &["Output directory", "already exists"]);

        estate.sqoop(
            "import DB --table people --append --columns NAME,id --where «id = 1 OR id = 2 -- two»",
        );
        assert_eq!(estate.dfs("-cat people/part-m-00001"), "Ann,1\nBo,2\n");
        for split in ["age -m 3", "age -m 64", "city"] {
            estate
                .sqoop(&format!("import DB --table people --delete-target-dir --split-by {split}"));
            assert_eq!(estate.lines("people"), LINES, "{split}");
        }
        estate.sqoop("import DB --table people --warehouse-dir /w --split-by age --boundary-query «SELECT 0, 35»");
        assert_eq!(estate.lines("/w/people"), "1,Ann,30,Oslo\n2,Bo,null,Rome");

        let query = "«SELECT p.id, upper(p.name) AS n FROM people p WHERE p.id = 1 OR p.id > 2 AND $CONDITIONS;»";
        let text =
            r"--fields-terminated-by \t --lines-terminated-by ; --enclosed-by ' --null-string \\N";
        estate.sqoop(&format!(
            "import DB --query {query} --split-by p.id --relaxed-isolation --target-dir q {text}"
        ));
        assert_eq!(estate.dfs("-cat q/part-*"), "'1'\t'ANN';'3'\t'\\N';'9'\t'';");

        estate.sqoop("import DB --table people --target-dir z --compression-codec org.apache.hadoop.io.compress.SnappyCodec");
        assert!(estate.exists("z/part-m-00000.snappy"));
        let table = "CREATE EXTERNAL TABLE z (id int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '/user/admin/z'";
        assert_eq!(estate.hive(&format!("{table}; SELECT sum(id) FROM z")), "15");

        let odd = if estate.db.vendor == Vendor::Postgres { r#""o""d`d""# } else { r#"`o"d``d`"# };
        estate.db.sql(&format!("CREATE TABLE {odd} ({odd} int PRIMARY KEY); INSERT INTO {odd} VALUES (1), (7); CREATE TABLE skipped (a int)"));
        estate.sqoop("import-all-tables DB --warehouse-dir all --exclude-tables skipped");
        assert_eq!(
            (estate.lines("all/people"), estate.lines("all/o\"d`d")),
            (LINES.into(), "1\n7".into())
        );
        assert!(!estate.exists("all/skipped"));
        estate.fails("import DB --table «people; DROP TABLE people» --target-dir x", &["exist"]);
        estate.fails(
            "import DB --table people --columns id,nmae --target-dir x",
            &["no column nmae", "id, name, age"],
        );
        estate.fails(
            "import DB --table people --map-column-hive age=DATE --as-parquetfile --target-dir x",
            &["age is int"],
        );
        assert!(!estate.exists("x"));
    }
}

#[test]
fn tables_are_made_filled_and_replaced() {
    let Some(estate) = Estate::start(Vendor::MariaDb) else { return };
    estate.db.sql(PEOPLE);
    let rows =
        |table: &str| sorted(&estate.hive(&format!("SELECT * FROM {table}"))).replace('\t', ",");
    let all = LINES.replace("null", "NULL");
    estate.hive("CREATE DATABASE ods");
    estate.sqoop("import DB --table people --hive-import --hive-database ods");
    assert_eq!(rows("ods.people"), all);
    estate.fails(
        "import DB --table people --hive-import --hive-table ods.people --create-hive-table",
        &["already exists"],
    );
    estate.sqoop("import DB --table people --hive-import --hive-table ods.people --target-dir /tmp/stage --delete-target-dir");
    assert_eq!(estate.hive("SELECT count(*) FROM ods.people"), "8");
    estate.sqoop("import DB --table people --hive-import --hive-table ods.people --hive-overwrite --where id=3 --null-string ?");
    assert_eq!(rows("ods.people"), "3,?,41,Oslo");
    let home = "--target-dir /user/hive/warehouse/ods.db/people --delete-target-dir";
    estate.sqoop(&format!("import DB --table people --hive-import --hive-table ods.people {home}"));
    assert_eq!(rows("ods.people"), all);

    for (day, id) in [("d'1", 1), ("${d}", 2), ("d'1", 3)] {
        let partition = format!("--hive-partition-key day --hive-partition-value {day}");
        estate.sqoop(&format!("import DB --table people --columns id --where id={id} --hive-import --hive-table daily --hive-overwrite {partition}"));
    }
    assert_eq!(rows("daily"), "2,${d}\n3,d'1");

    estate.hive("CREATE TABLE by_city (age bigint, extra int, id string) PARTITIONED BY (city string) STORED AS ORC");
    estate.fails("import DB --table people --hcatalog-table by_city", &["has no column name"]);
    estate.sqoop("import DB --table people --columns id,city,age --hcatalog-table by_city");
    assert_eq!(
        estate.hive("SELECT id, age, extra FROM by_city WHERE city = 'Oslo' ORDER BY id"),
        "1\t30\tNULL\n3\t41\tNULL"
    );
    let stanza =
        "--hcatalog-storage-stanza «stored as orcfile tblproperties ('orc.compress'='SNAPPY')»";
    estate.sqoop(&format!("import DB --table people --hcatalog-table by_city --drop-and-create-hcatalog-table {stanza}"));
    assert_eq!(rows("by_city"), all);
    assert_eq!(estate.hive("SHOW TABLES"), "by_city\ndaily");

    estate.sqoop("import DB --table people --hive-import --hive-table outside --external-table-dir /ext --fields-terminated-by |");
    assert_has(&estate.dfs("-cat /ext/*"), &["2|Bo|\\N|Rome"]);
    estate.sqoop("create-hive-table DB --table people --hive-table blank");
    assert_eq!(estate.hive("SELECT count(city) FROM blank"), "0");
}

#[test]
fn a_delimiter_in_a_value_never_shifts_columns() {
    let Some(estate) = Estate::start(Vendor::Postgres) else { return };
    estate.db.sql(r"CREATE TABLE t (id int, s text, n int); INSERT INTO t VALUES (1, 'null', 1), (2, 'a,b', 2), (3, E'c\nd', 3)");
    estate.fails(
        "import DB --table t",
        &["Row 2 of t, where id is '2': column s holds ','", "--escaped-by"],
    );
    estate.fails(
        "import DB --table t --hive-import",
        &[r"Row 3 of t, where id is '3': column s holds '\n'"],
    );
    estate.fails("import DB --table t --hive-import --external-table-dir /ext", &["Row 3"]);
    assert!(!estate.exists("t") && estate.hive("SHOW TABLES").is_empty());

    let log =
        estate.sqoop("import DB --table t --fields-terminated-by ; --hive-delims-replacement _");
    assert_has(&log, &["1 values of s are the text that stands for NULL"]);
    assert_eq!(estate.lines("t"), "1;null;1\n2;a,b;2\n3;c_d;3");
    estate.sqoop("import DB --table t --hive-import --hive-drop-import-delims");
    assert_eq!(estate.hive("SELECT s FROM t WHERE n = 3"), "cd");
}

#[test]
fn a_lost_connection_fails_the_run_and_leaves_the_target_as_it_was() {
    let Some(estate) = Estate::start(Vendor::Postgres) else { return };
    estate.sqoop("import DB --query «SELECT 1 WHERE $CONDITIONS» --target-dir t");
    let dying = "SELECT seq, CASE WHEN seq = 150000 THEN pg_terminate_backend(pg_backend_pid()) END AS gone";
    let import = format!(
        "import DB --query «{dying} FROM {} WHERE $CONDITIONS» --target-dir t --delete-target-dir",
        estate.numbers(200_000)
    );
    estate.fails(&import, &["Reading the query failed after"]);
    assert_eq!(estate.lines("t"), "1");
    let runs = estate.hive("SELECT run_id, tool, target, state, row_count, error IS NULL FROM sys.sqoop_runs ORDER BY run_id");
    assert_eq!(runs, "1\timport\tt\tSUCCEEDED\t1\ttrue\n2\timport\tt\tFAILED\tNULL\tfalse");
}

/// Each statement moves a row to another split, and leaves the number of rows as it is.
#[test]
fn parallel_readers_see_one_state_of_the_table() {
    for estate in Estate::each() {
        estate.db.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, k int); INSERT INTO t SELECT seq, seq FROM {}",
            estate.numbers(2000)
        ));
        let mut mover = estate.db.client().stdin(Stdio::piped()).spawn().unwrap();
        let mut input = mover.stdin.take().unwrap();
        let moving = std::thread::spawn(move || {
            while input.write_all(b"UPDATE t SET k = 2001 - k WHERE id <= 50;\n").is_ok() {}
        });
        for _ in 0..5 {
            estate.sqoop("import DB --table t --columns id --split-by k -m 8 --delete-target-dir");
            assert!(estate.lines("t") == sorted(&estate.db.sql("SELECT id FROM t")));
        }
        mover.kill().and_then(|()| mover.wait()).unwrap();
        moving.join().unwrap();
    }
}
