//! Inserts, updates, and exports that fail.

use super::{Estate, Vendor, assert_has};

const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY, name varchar(5), score int DEFAULT 7); \
    CREATE TABLE stage (id int, name varchar(5), score int)";

#[test]
fn rows_are_inserted_updated_and_staged() {
    for estate in Estate::each() {
        estate.db.sql(TABLES);
        let rows = || estate.db.sql("SELECT * FROM t ORDER BY id").replace('\t', ",");
        estate.put("/a/1", "\u{feff}1,a,10\r\n\r\n  \r\n2,,\r\n");
        estate.put("/a/2", "3,null,null");
        estate.put("/a/_SUCCESS", "not rows");
        assert_has(
            &estate.sqoop("export DB --table t --export-dir /a --validate"),
            &["Exported 3 records"],
        );
        assert_eq!(rows(), "1,a,10\n2,,NULL\n3,NULL,NULL");

        estate.put("/b/1", "1\u{1}old\u{1}1\n4\u{1}d\u{1}\\N\n1\u{1}new\u{1}\\N\n");
        let update = r"export DB --table t --export-dir /b --update-key ID --input-fields-terminated-by \001";
        estate.fails(update, &["Row 2 of", "--input-null-non-string"]);
        estate.sqoop(&format!(r"{update} --input-null-non-string \\N"));
        assert_eq!(rows(), "1,new,NULL\n2,,NULL\n3,NULL,NULL");
        estate.sqoop(&format!(r"{update} --input-null-non-string \\N --update-mode allowinsert"));
        assert_eq!(rows(), "1,new,NULL\n2,,NULL\n3,NULL,NULL\n4,d,NULL");

        estate.db.sql("DELETE FROM t; INSERT INTO stage VALUES (0, 'left', 0)");
        estate.put("/c/1", "\"x,\ny\",5\n");
        let staged = "export DB --table t --columns name,id --export-dir /c/* --input-optionally-enclosed-by \" --staging-table stage";
        estate.fails(staged, &["is not empty"]);
        estate.sqoop(&format!("{staged} --clear-staging-table"));
        assert_eq!(
            (rows(), estate.db.sql("SELECT * FROM stage")),
            ("5,x,\ny,7".into(), String::new())
        );

        estate.hive("CREATE TABLE h (name string, id bigint) PARTITIONED BY (day string); INSERT INTO h VALUES ('mon', 8, '1'), ('tue', 9, '2')");
        estate.sqoop("export DB --table t --hcatalog-table h --hcatalog-partition-keys day --hcatalog-partition-values 2");
        assert_eq!(estate.db.sql("SELECT * FROM t WHERE id > 5"), "9\ttue\t7");
    }
}

#[test]
fn a_bad_row_is_named_and_nothing_is_kept() {
    for estate in Estate::each() {
        estate.db.sql(&format!("{TABLES}; INSERT INTO t VALUES (0, 'kept', 0)"));
        let good =
            |ids: std::ops::Range<u32>| ids.map(|id| format!("{id},n,1\n")).collect::<String>();
        estate.put("/in/part-0", good(1..30_000));
        for (bad, why) in [
            (&b"0,dup,1"[..], "uplicate"),
            (b"99999,toolong,1", "too long"),
            (b"99999,a,x", "score"),
            (b"99999,a,b,1", "has 4 fields, not 3"),
            (b"99999;a;1", "has 1 fields, not 3"),
            (b"99999,\xE9,1", "not UTF-8"),
        ] {
            estate.put(
                "/in/part-1",
                [good(30_000..31_500).as_bytes(), bad, b"\n", good(40_000..40_100).as_bytes()]
                    .concat(),
            );
            estate.fails(
                "export DB --table t --export-dir /in",
                &["Row 1501 of hdfs:///in/part-1", why],
            );
            assert_eq!(estate.db.sql("SELECT * FROM t"), "0\tkept\t0");
        }
        estate.fails("export DB --table t --export-dir /nonesuch", &["/nonesuch"]);
        if estate.db.vendor == Vendor::MariaDb {
            estate.db.sql("CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM");
            estate.put("/ids/1", "1\n2\n2\n3\n");
            estate.fails(
                "export DB --table plain --export-dir /ids",
                &["Row 3 of", "has no transactions"],
            );
        }
    }
}
