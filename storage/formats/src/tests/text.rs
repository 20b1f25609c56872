//! Delimited text, as Hive reads it.

use super::Table;
use crate::class;

fn csv(fields: &str) -> Table {
    let table = Table::new("textfile", fields).with("field.delim", ",");
    table.with("collection.delim", ";").with("mapkey.delim", "=")
}

#[test]
fn short_long_and_malformed_rows() {
    let rows = csv("a:int,b:string,c:double").read("1,x,2,more\n2\n\n 3,\\N,1e\n4.9,,-.5");
    assert_eq!(rows, ["1|x|2.0", "2|NULL|NULL", "NULL|NULL|NULL", "NULL|NULL|NULL", "4||-0.5"]);
}

#[test]
fn any_cut_gives_each_line_once() {
    let file = b"\xEF\xBB\xBFh\r\na\r\n\rb\n\n\xEF\xBB\xBFc\r\r\nd\xFF\r";
    let all = ["h", "a", "", "b", "", "\u{FEFF}c", "", "d\u{FFFD}"];
    for (header, footer) in [(0, 0), (1, 0), (3, 0), (2, 2), (9, 0), (4, 5)] {
        let table = csv("a:string")
            .with("skip.header.line.count", &header.to_string())
            .with("skip.footer.line.count", &footer.to_string());
        let expected = all.get(header..all.len() - footer).unwrap_or_default();
        for cut in 0..file.len() as u64 {
            let table = Table { cuts: vec![cut, cut + 1], ..table.clone() };
            assert_eq!(table.read(file), expected, "header {header}, footer {footer}, cut {cut}");
        }
    }
}

#[test]
fn line_endings_across_reads_and_lines_longer_than_a_read() {
    let lines: Vec<_> = (4090..4100).chain([300_000]).map(|length| "x".repeat(length)).collect();
    for line in &lines {
        assert_eq!(csv("a:string").read(format!("{line}\r\nend")), [line, "end"]);
    }
}

#[test]
fn a_separator_is_found_anywhere_in_a_line() {
    let pairs = (0..140).flat_map(|left| [0, 1, 30, 70].map(|right| (left, right)));
    let lines = pairs.map(|(left, right)| format!("{},{}", "x".repeat(left), "y".repeat(right)));
    let file = lines.collect::<Vec<_>>().join("\n");
    assert_eq!(csv("a:string,b:string").read(&file).join("\n"), file.replace(',', "|"));
}

#[test]
fn nested_values() {
    let table = csv(
        "a:array<int>,m:map<string,array<int>>,s:struct<x:string,y:int>,u:uniontype<int,string>",
    );
    let rows = table.read("1;x;\\N,k=1\u{4}2;k=3;\\N=4;j,a;5;6,1;p;q\n,,,7;1");
    assert_eq!(
        rows,
        [
            r#"[1,null,null]|{"k":[1,2],"j":null}|{"x":"a","y":5}|{1:"p;q"}"#,
            r#"[]|{}|{"x":"","y":null}|NULL"#
        ]
    );
}

#[test]
fn escapes_and_null_markers() {
    let table = csv("a:string,b:array<string>").with("escape.delim", "\\");
    assert_eq!(
        table.read("a\\,b\\\\,c\\;d;\\N;\\\\N\nx\\ny\\"),
        [r#"a,b\|["c;d",null,"\\N"]"#, "x\ny\\|NULL"]
    );
    assert_eq!(
        csv("a:string,b:string").with("serialization.null.format", "").read(",\\N"),
        ["NULL|\\N"]
    );
    let table = csv("a:int,b:string").with("serialization.last.column.takes.rest", "true");
    assert_eq!(table.read("1,x,y"), ["1|x,y"]);
}

#[test]
fn separators_may_be_numbers() {
    assert_eq!(
        Table::new("textfile", "a:int,b:int").with("field.delim", "9").read("1\t2"),
        ["1|2"]
    );
    assert_eq!(
        Table::new("textfile", "a:int,b:int").with("field.delim", "-2").read(b"1\xFE2"),
        ["1|2"]
    );
}

#[test]
fn values_are_written_as_hive_writes_them() {
    let table = csv("a:char(3),b:decimal(4,2),c:binary,d:double,e:map<int,int>");
    assert_eq!(table.write_rows("x|1.5|YWI=|1e10|1:2,3:\\N"), b"x  ,1.50,YWI=,1.0E10,1=2;3=\\N\n");
}

#[test]
fn long_delimiters() {
    let table =
        Table::new("textfile", "a:int,b:string,c:array<int>").serde(class::MULTI_DELIMIT_SERDE);
    let table = table.with("field.delim", "^|").with("collection.delim", ":");
    assert_eq!(table.read("1^|a|b^^|2:3^|x\n4"), ["1|a|b^|[2,3]", "4|NULL|NULL"]);
    assert_eq!(table.write_rows("1|a|2,3"), b"1^|a^|2:3\n");
}

#[test]
fn unknown_classes_are_refused_by_name() {
    let error = csv("a:int").serde("com.example.SerDe").format().unwrap_err();
    assert_eq!(error.message, "SerDe com.example.SerDe is not supported");
}
