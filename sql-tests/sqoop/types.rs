//! Every type goes out and comes back unchanged, by each way that rows can travel.

use super::{Estate, Vendor, assert_has, sorted};
use crate::support::stdout_of;

/// A type, and awkward values of it with `|` between them.
type Column = (&'static str, &'static str);

const TEXTS: &str = r#"''|' pad '|'🐝 é 蜂'|'a,b"c''d'|CONCAT('x', CHR(9), CHR(10), CHR(13), CHR(92), 'N', CHR(1))"#;

const POSTGRES: &[Column] = &[
    ("boolean", "true|false"),
    ("smallint", "-32768|32767"),
    ("integer", "-2147483648|2147483647"),
    ("bigint", "-9223372036854775808|9223372036854775807"),
    ("real", "1.1|'3.4028235e38'|'1e-45'|'NaN'|'-Infinity'|'-0'"),
    ("double precision", "0.1|'1.7976931348623157e308'|'5e-324'|'NaN'|'Infinity'|'-0'"),
    ("numeric(38,10)", "-9999999999999999999999999999.9999999999|0.0000000001|0"),
    ("numeric(60,5)", "1234567890123456789012345678901234567890123456789012345.12345"),
    ("numeric(5,-2)", "1234500"),
    ("numeric", "1.50|1e-50|'NaN'|'Infinity'"),
    ("money", "'1234.56'"),
    ("text", TEXTS),
    ("varchar(20)", TEXTS),
    ("char(5)", "'ab'|''"),
    ("bytea", r"''|'\x00ff0a5c2c'"),
    ("date", "'0001-01-01'|'1582-10-10'|'9999-12-31'"),
    (
        "timestamp",
        "'0001-01-01'|'9999-12-31 23:59:59.999999'|'1969-12-31 23:59:59.5'|'2023-03-26 02:30'",
    ),
    ("timestamp(3)", "'2020-02-29 12:00:00.123'|'1900-01-01'"),
    (
        "timestamptz",
        "'2023-10-29 02:30+02'|'2023-10-29 02:30+01'|'1850-01-01 00:00:00.000001+05:30'",
    ),
    ("time", "'24:00'|'00:00:00.000001'"),
    ("timetz", "'12:00+05:45'"),
    ("interval", "'1 year -2 mons 3 days -04:05:06.7'"),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"),
    ("json", r#"'{"a":  "b\n"}'|'[]'"#),
    ("jsonb", r#"'{"b": 1, "a": [null]}'"#),
    ("xml", "'<a b=\"c\"/>'"),
    ("inet", "'::1'|'10.0.0.1/8'"),
    ("macaddr", "'08:00:2b:01:02:03'"),
    ("bit(3)", "B'101'"),
    ("varbit", "B''|B'10'"),
    ("integer[]", "'{{1,2},{NULL,4}}'|'{}'"),
    ("text[]", r#"'{"a,b","","NULL",NULL}'"#),
    ("point", "'(1.5,-2)'"),
    ("tstzrange", "'[2020-01-01,infinity)'"),
    ("tsvector", "'a fat cat'"),
    ("oid", "4294967295"),
    ("mood", "'glad'"),
    ("pair", "ROW(1, 'a b')"),
    ("positive", "7"),
];
/// Hive's types cannot hold these values.
const POSTGRES_AS_TEXT: &[Column] = &[
    ("date", "'infinity'|'0044-03-15 BC'"),
    ("timestamp", "'-infinity'|'12020-01-01'"),
    ("numeric(9,2)", "'NaN'"),
];

const MARIADB: &[Column] = &[
    ("boolean", "true|false"),
    ("tinyint", "-128|127"),
    ("tinyint unsigned", "255"),
    ("smallint unsigned", "65535"),
    ("mediumint", "-8388608"),
    ("int(5) zerofill", "42|4294967295"),
    ("bigint", "-9223372036854775808|9223372036854775807"),
    ("bigint unsigned", "18446744073709551615|0"),
    ("float", "1.2345678|16777215|3.402823466e38|1e-38"),
    ("double", "0.1|1.7976931348623157e308|2.2250738585072014e-308"),
    ("decimal(38,10)", "-9999999999999999999999999999.9999999999|0"),
    ("decimal(5,5) unsigned", "0.99999"),
    ("decimal(65,30)", "12345678901234567890123456789012345.123456789012345678901234567890"),
    ("bit(1)", "b'1'|b'0'"),
    ("bit(10)", "b'1000000001'"),
    ("bit(64)", "0xFFFFFFFFFFFFFFFF"),
    ("varchar(20)", TEXTS),
    ("longtext", TEXTS),
    ("varchar(9) character set latin1", "'é€'"),
    ("varchar(9) collate utf8mb4_bin", "'🐝'"),
    ("char(5)", "'ab'|''"),
    ("binary(3)", "0x0100"),
    ("varbinary(9)", "''|0x00FF0A5C2C"),
    ("longblob", "REPEAT(0xFE, 70000)"),
    ("date", "'0001-01-01'|'1582-10-10'|'9999-12-31'"),
    ("datetime", "'1000-01-01 00:00:00'|'2023-03-26 02:30:00'"),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'|'1969-12-31 23:59:59.5'"),
    ("timestamp(3) null", "'2038-01-19 03:14:07.999'|'2023-10-29 00:30:00'"),
    ("time(2)", "'-838:59:59'|'00:00:00.01'"),
    ("year", "2155|0"),
    ("enum('a,b','')", "'a,b'|''"),
    ("set('x','y')", "'x,y'|''"),
    ("json", r#"'{"a": "🐝"}'"#),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"),
    ("inet6", "'::1'"),
    ("geometry", "ST_GeomFromText('POINT(1 2)', 4326)"),
];
const MARIADB_AS_TEXT: &[Column] = &[
    ("date", "'0000-00-00'|'2020-00-00'"),
    ("datetime(3)", "'0000-00-00 00:00:00'"),
    ("timestamp null", "'0000-00-00 00:00:00'"),
    ("tinyint(1)", "5|-1|1"),
];

const TEXT_FLAGS: &str =
    r#"--optionally-enclosed-by " --escaped-by \\ --null-string \\N --null-non-string \\N"#;

/// Makes the tables `t`, in which every column has a NULL too, and `back`, which is empty.
fn create(estate: &Estate, columns: &[Column]) {
    let definitions: String =
        columns.iter().enumerate().map(|(at, (ty, _))| format!(", c{at} {ty}")).collect();
    let row = |row: usize| {
        let values = columns.iter().map(|(_, values)| values.split('|').nth(row).unwrap_or("NULL"));
        format!("INSERT INTO t VALUES ({row}, {});", values.collect::<Vec<_>>().join(", "))
    };
    let rows: String = (0..7).map(row).collect();
    estate.db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{definitions}); {rows} CREATE TABLE back (id int{definitions})"));
}

/// Each value as the database itself shows it, a line for each.
fn dump(estate: &Estate, table: &str, columns: &[Column]) -> String {
    let shown = columns.iter().enumerate().map(|(at, (ty, _))| match estate.db.vendor {
        Vendor::Postgres => {
            format!("SELECT {at}, id, to_json(c{at}::text) FROM {table} ORDER BY id;")
        }
        Vendor::MariaDb if *ty == "float" => {
            format!("SELECT {at}, id, c{at} * 1e0 FROM {table} ORDER BY id;")
        }
        Vendor::MariaDb => format!("SELECT {at}, id, HEX(CONCAT(c{at})) FROM {table} ORDER BY id;"),
    });
    estate.db.sql(&shown.collect::<String>())
}

fn round_trips(vendor: Vendor, typed: &[Column], as_text: &[Column]) {
    let Some(mut estate) = Estate::start(vendor) else { return };
    estate.caller.environment.push(("TZ", "Europe/Paris".into()));
    if vendor == Vendor::Postgres {
        estate.db.sql(
            "CREATE TYPE mood AS ENUM ('glad'); CREATE TYPE pair AS (a int, b text); \
             CREATE DOMAIN positive AS int CHECK (VALUE > 0); \
             ALTER DATABASE shop SET DateStyle = 'SQL, DMY'; ALTER DATABASE shop SET bytea_output = escape",
        );
    }
    let columns = [typed, as_text].concat();
    create(&estate, &columns);
    let expected = dump(&estate, "t", &columns);
    assert_eq!(expected.lines().count(), 7 * columns.len());
    let strings: Vec<_> = (typed.len()..columns.len()).map(|at| format!("c{at}=STRING")).collect();
    let mapped = format!("--map-column-hive {}", strings.join(","));
    for (import, export) in [
        (format!("--target-dir text {TEXT_FLAGS}"), format!("--export-dir text {TEXT_FLAGS}")),
        (
            "--target-dir zipped -z --mysql-delimiters".into(),
            "--export-dir zipped --mysql-delimiters".into(),
        ),
        (format!("--target-dir parquet --as-parquetfile {mapped}"), "--export-dir parquet".into()),
        (format!("--target-dir orc --as-orcfile {mapped}"), "--export-dir orc".into()),
        (format!("--target-dir avro --as-avrodatafile -z {mapped}"), "--export-dir avro".into()),
        (
            format!(r"--hive-import --hive-table h --escaped-by \\ {mapped}"),
            "--hcatalog-table h".into(),
        ),
        (
            format!("--hcatalog-table c --create-hcatalog-table {mapped}"),
            "--hcatalog-table c".into(),
        ),
    ] {
        estate.sqoop(&format!("import DB --table t {import}"));
        estate.sqoop(&format!("export DB --table back {export}"));
        let found = dump(&estate, "back", &columns);
        let differing: Vec<_> =
            expected.lines().zip(found.lines()).filter(|(a, b)| a != b).collect();
        assert!(found == expected, "{import}: {differing:.200?}");
        estate.db.sql("DELETE FROM back");
    }
    let first = format!("column c{} has '", typed.len());
    estate.fails(
        "import DB --table t --as-parquetfile -m 1",
        &["Row 1 of t, where id is '0'", &first, "=STRING"],
    );
    assert!(!estate.exists("t"));
}

#[test]
fn postgres_values_come_back_unchanged() {
    round_trips(Vendor::Postgres, POSTGRES, POSTGRES_AS_TEXT);
}

#[test]
fn mariadb_values_come_back_unchanged() {
    round_trips(Vendor::MariaDb, MARIADB, MARIADB_AS_TEXT);
}

#[test]
fn values_have_sqoops_text_and_hives_types() {
    let Some(estate) = Estate::start(Vendor::MariaDb) else { return };
    estate.db.sql(
        "CREATE TABLE t (id int unsigned PRIMARY KEY, ok boolean, price decimal(9,2), weight double, seen datetime, \
         born date, code varbinary(9), note text); \
         INSERT INTO t VALUES (1, 1, 10.5, 1e10, '2020-01-02 03:04:05', '0000-00-00', 0x0AFF, NULL)",
    );
    estate.sqoop("import DB --table t");
    assert_eq!(
        estate.lines("t"),
        "1,true,10.50,1.0E10,2020-01-02 03:04:05.0,0000-00-00,0a ff,null"
    );

    let types = |table: &str| {
        let described = estate.hive(&format!("DESCRIBE {table}"));
        described
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1))
            .collect::<Vec<_>>()
            .join(" ")
    };
    estate.sqoop("import DB --table t --hive-import");
    assert_eq!(types("t"), "bigint boolean decimal(9,2) double string string binary string");
    let url = format!(
        "--connect {}?zeroDateTimeBehavior=convertToNull&tinyInt1isBit=false DB",
        estate.db.url()
    );
    estate.sqoop(&format!("import {url} --table t --hive-import --hive-table p --as-parquetfile"));
    assert_eq!(types("p"), "bigint tinyint decimal(9,2) double timestamp date binary string");
    assert_eq!(
        estate.hive("SELECT ok, price, seen, born, note FROM p"),
        "1\t10.50\t2020-01-02 03:04:05\tNULL\tNULL"
    );

    estate.sqoop(&format!("import -D skep.sqoop.types=sqoop {url} --table t --hive-import --hive-table s --as-parquetfile"));
    assert_eq!(estate.hive("SELECT price, seen FROM s"), "10.50\t1577934245000");
    estate.db.sql("CREATE TABLE back LIKE t");
    estate.sqoop("export DB --table back --export-dir /user/hive/warehouse/s");
    assert_eq!(estate.db.sql("SELECT price, seen FROM back"), "10.50\t2020-01-02 03:04:05");
}

#[test]
fn odbc_carries_values_both_ways() {
    let has_driver = std::fs::read_to_string("/etc/odbcinst.ini")
        .is_ok_and(|it| it.contains("[PostgreSQL Unicode]"));
    if !has_driver {
        return crate::support::skip(
            "odbc_carries_values_both_ways",
            "odbc-postgresql is not installed",
        );
    }
    let Some(estate) = Estate::start(Vendor::Postgres) else { return };
    let columns: &[Column] = &[
        ("boolean", "true|false"),
        ("bigint", "-9223372036854775808"),
        ("double precision", "0.1|1e300"),
        ("numeric(38,10)", "-9999999999999999999999999999.9999999999"),
        ("text", TEXTS),
        ("text", "REPEAT('a🐝', 3000)|REPEAT('b', 2047)"),
        ("bytea", r"''|'\x00ff0a'|DECODE(REPEAT('fe', 9000), 'hex')"),
        ("date", "'9999-12-31'"),
        ("timestamp", "'1969-12-31 23:59:59.000001'"),
    ];
    create(&estate, columns);
    let port = estate.db.port;
    let odbc = format!(
        "--connect «jdbc:odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={port};Database=shop;BoolsAsChar=0;LFConversion=0» DB"
    );
    estate.sqoop(&format!("import {odbc} --table t --as-parquetfile"));
    estate.sqoop(&format!("export {odbc} --table back --export-dir t"));
    assert_eq!(dump(&estate, "back", columns), dump(&estate, "t", columns));

    estate.db.sql("DELETE FROM back WHERE id = 1; UPDATE back SET c1 = 0");
    estate.sqoop(&format!(
        "export {odbc} --table back --export-dir t --update-key id --update-mode allowinsert"
    ));
    assert_eq!(dump(&estate, "back", columns), dump(&estate, "t", columns));
    estate.db.sql("DELETE FROM back; ALTER TABLE back ADD CHECK (id <> 6)");
    estate.fails(
        &format!("export {odbc} --table back --export-dir t"),
        &["Row 7 of", "back_id_check"],
    );
    assert_eq!(estate.db.sql("SELECT count(*) FROM back"), "0");

    assert_eq!(sorted(&stdout_of(&mut estate.command(&format!("list-tables {odbc}")))), "back\nt");
    assert_has(
        &stdout_of(&mut estate.command(&format!("eval {odbc} -e «SELECT count(*) FROM t»"))),
        &["| 7 "],
    );
    let increment = "--columns id --incremental lastmodified --check-column c8 --last-value «1969-12-31 23:59:59»";
    estate.sqoop(&format!("import {odbc} --table t --target-dir newer {increment}"));
    assert_eq!(estate.lines("newer"), "0");
}
