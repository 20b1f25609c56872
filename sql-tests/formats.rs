//! Real Hive reads what Skep writes in each format that it has, and Skep reads what Hive writes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use crate::support::{Caller, shared_folder, stdout_of};

const COLUMNS: [(&str, &str); 20] = [
    ("id", "int"),
    ("flag", "boolean"),
    ("tiny", "tinyint"),
    ("small", "smallint"),
    ("big", "bigint"),
    ("single", "float"),
    ("wide", "double"),
    ("price", "decimal(5,2)"),
    ("huge", "decimal(38,10)"),
    ("text", "string"),
    ("short", "varchar(3)"),
    ("padded", "char(4)"),
    ("bytes", "binary"),
    ("born", "date"),
    ("seen", "timestamp"),
    ("items", "array<string>"),
    ("pairs", "map<string,int>"),
    ("point", "struct<x:double,y:struct<z:date>>"),
    ("points", "array<struct<u:int,v:timestamp>>"),
    ("either", "uniontype<int,string>"),
];

/// `{old}` is a year. Hive 2 cannot write an empty array or map to Parquet.
const ROWS: &str = "\
1|true|127|32767|9223372036854775807|1.5|-2.5E-10|999.99|1234567890123456789012345678.0123456789|é日本 \"q\"|abc|ab|YWI=|9999-12-31|9999-12-31 23:59:59.999999999|a,b|k#1|0.5,2020-02-29|1#2020-06-01 12:00:00.25|0,7
2|false|-128|-32768|-9223372036854775808|-Infinity|NaN|-0.01|-1||a|abcd|eA==|{old}-03-04|{old}-03-04 05:06:07.008|\\N,c|k#\\N|\\N,1969-12-31|\\N#\\N,2#1969-12-31 23:59:58.5|1,x
3
";

struct Layout {
    name: &'static str,
    clauses: String,
    /// Whether the format can hold a type.
    holds: fn(&str) -> bool,
}

fn layouts() -> Vec<Layout> {
    let layout = |name, clauses: &str, holds| Layout { name, clauses: clauses.into(), holds };
    let serde = |class| format!("ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.{class}'");
    let [all, no_union]: [fn(&str) -> bool; 2] = [|_| true, |ty| !ty.starts_with("union")];
    let chinese =
        serde("lazy.LazySimpleSerDe") + " WITH SERDEPROPERTIES ('serialization.encoding'='GBK')";
    vec![
        layout("text", "", all),
        layout("sequence", "STORED AS SEQUENCEFILE", all),
        layout("avro", "STORED AS AVRO", no_union),
        layout("rc", "STORED AS RCFILE", all),
        layout("rc_text", &(serde("columnar.ColumnarSerDe") + " STORED AS RCFILE"), all),
        layout("binary", &(serde("lazybinary.LazyBinarySerDe") + " STORED AS SEQUENCEFILE"), all),
        layout("csv", &serde("OpenCSVSerde"), |ty| ["int", "string", "date"].contains(&ty)),
        layout("gbk", &chinese, all),
        layout("orc", "STORED AS ORC", all),
        layout("orc_snappy", "STORED AS ORC TBLPROPERTIES ('orc.compress'='SNAPPY')", all),
        layout("parquet", "STORED AS PARQUET", no_union),
        layout(
            "parquet_gzip",
            "STORED AS PARQUET TBLPROPERTIES ('parquet.compression'='GZIP')",
            no_union,
        ),
    ]
}

/// Each round of inserts has a name, its settings, and the number of layouts that it is for.
fn rounds() -> [(&'static str, String, usize); 5] {
    let compressed = |codec, unit, avro| {
        format!(
            "SET hive.exec.compress.output=true; SET avro.output.codec={avro};
            SET mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.{codec}Codec;
            SET mapreduce.output.fileoutputformat.compress.type={unit};"
        )
    };
    [
        ("plain", String::new(), usize::MAX),
        ("deflate", compressed("Default", "RECORD", "deflate"), 4),
        ("snappy", compressed("Snappy", "BLOCK", "snappy"), 4),
        // Hive cannot read even its own RCFile of this codec.
        ("bzip2", compressed("BZip2", "BLOCK", "bzip2"), 3),
        ("gzip", compressed("Gzip", "BLOCK", "null"), 1),
    ]
}

/// The statements that declare, fill and print the tables that `writer` writes under `folder`.
fn statements(folder: &str, writer: &str) -> [String; 3] {
    let [mut create, mut insert, mut select] = <[String; 3]>::default();
    for (round, settings, count) in rounds() {
        write!(insert, "{settings}\nFROM source").unwrap();
        for Layout { name, clauses, holds } in layouts().into_iter().take(count) {
            let table = format!("{writer}_{round}_{name}");
            let columns = COLUMNS.into_iter().filter(|(_, ty)| holds(ty));
            let (names, declared): (Vec<_>, Vec<_>) =
                columns.map(|(name, ty)| (name, format!("{name} {ty}"))).unzip();
            let (clauses, properties) =
                clauses.split_at(clauses.find("TBL").unwrap_or(clauses.len()));
            let (names, declared) = (names.join(", "), declared.join(", "));
            let location = format!("LOCATION 'file://{folder}/{table}'");
            writeln!(
                create,
                "CREATE EXTERNAL TABLE {table} ({declared}) {clauses} {location} {properties};"
            )
            .unwrap();
            write!(insert, "\nINSERT OVERWRITE TABLE {table} SELECT {names}").unwrap();
            writeln!(select, "SELECT '{table}', * FROM {table};").unwrap();
        }
        insert += ";\n";
    }
    [create, insert, select]
}

/// The printed rows of each table.
fn by_table(printed: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (table, row) in printed.lines().filter_map(|line| line.split_once('\t')) {
        tables.entry(table).or_default().push(row);
    }
    tables
}

fn exchange(test: &str, version: u8, zone: &str, old_year: &str) {
    let Some(shared) = shared_folder(test) else { return };
    let caller = Caller::alone();
    let folder = caller.folder.path().to_str().unwrap();
    caller.write("source/rows", ROWS.replace("{old}", old_year));
    let columns = COLUMNS.map(|(name, ty)| format!("{name} {ty}")).join(", ");
    let source = format!(
        "CREATE EXTERNAL TABLE source ({columns}) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'
        COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY '#' LOCATION 'file://{folder}/source';\n"
    );
    let [ours, hives] = ["skep", "hive"].map(|writer| statements(folder, writer));
    let (create, select) = (source + &ours[0] + &hives[0], ours[2].clone() + &hives[2]);
    let skep = |script: &str| {
        caller.write("skep.hql", format!("SET skep.hive.version={version};\n{script}"));
        stdout_of(caller.sql(&["-f", "skep.hql"]).env("TZ", zone))
    };

    skep(&(create.clone() + &ours[1]));
    caller.write("hive.hql", create + &hives[1] + &select);
    let mut hive = Command::new(shared.join("tools/reference"));
    let read_by_hive =
        stdout_of(hive.args(["hive", &format!("{folder}/hive.hql")]).env("TZ", zone));
    let read_by_skep = skep(&select);

    let (read_by_hive, read_by_skep) = (by_table(&read_by_hive), by_table(&read_by_skep));
    let mut differences = String::new();
    for table in select.lines().filter_map(|line| line.split('\'').nth(1)) {
        let expected = read_by_hive.get(&*table.replace("skep", "hive"));
        let expected = expected.unwrap_or_else(|| panic!("Hive printed no rows for {table}"));
        assert_eq!(expected.len(), ROWS.lines().count(), "{table}");
        for (reader, tables) in [("Hive", &read_by_hive), ("Skep", &read_by_skep)] {
            let rows = tables.get(table);
            if rows != Some(expected) {
                writeln!(
                    differences,
                    "{reader} reads {table} as\n{rows:?}, not\nSome({expected:?})"
                )
                .unwrap();
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn files_pass_both_ways() {
    exchange("files_pass_both_ways", 4, "UTC", "1600");
}

#[test]
fn files_pass_both_ways_in_the_zone_and_calendar_of_hive_2() {
    exchange(
        "files_pass_both_ways_in_the_zone_and_calendar_of_hive_2",
        2,
        "America/Los_Angeles",
        "1200",
    );
}
