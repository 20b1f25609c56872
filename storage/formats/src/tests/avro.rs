//! Avro schemas, and files read under another than their own.

use skep_model::{ErrorKind, Result};

use super::Table;
use crate::{AVRO_SCHEMA_LITERAL, serde_columns};

fn try_table(fields: &str) -> Result<Table> {
    let schema = format!(r#"{{"type": "record", "name": "a.r", "fields": [{fields}]}}"#);
    let table = Table::new("avro", "a:int").with(AVRO_SCHEMA_LITERAL, &schema);
    let columns = serde_columns(&table.storage, &table.properties, &[])?;
    Ok(Table { wanted: columns.clone(), columns, ..table })
}

fn table(fields: &str) -> Table {
    try_table(fields).unwrap()
}

fn of_type(schema: &str) -> Result<Table> {
    try_table(&format!(r#"{{"name": "A", "type": {schema}}}"#))
}

#[test]
fn a_schema_gives_the_columns() {
    for (schema, ty) in [
        (r#"["string", "null"]"#, "string"),
        (
            r#"["null", "long", {"type": "map", "values": "bytes"}]"#,
            "uniontype<bigint,map<string,binary>>",
        ),
        (
            r#"{"type": "bytes", "logicalType": "decimal", "precision": "9", "scale": 2}"#,
            "decimal(9,2)",
        ),
        (r#"{"type": "string", "logicalType": "varchar", "maxLength": 3}"#, "varchar(3)"),
        (r#"{"type": "long", "logicalType": "timestamp-millis"}"#, "timestamp"),
        (
            r#"{"type": "record", "name": "p", "fields": [
                {"name": "X", "type": {"type": "enum", "name": "e", "symbols": ["u"]}},
                {"name": "y", "type": {"type": "array", "items": "a.e"}}]}"#,
            "struct<x:string,y:array<string>>",
        ),
    ] {
        let column = &of_type(schema).unwrap().columns[0];
        assert_eq!((&*column.name, &*column.ty.to_string()), ("a", ty));
    }
}

#[test]
fn bad_schemas_are_refused() {
    let kind = |schema: &str| of_type(schema).err().unwrap().kind;
    assert_eq!(kind(r#""text""#), ErrorKind::Invalid);
    assert_eq!(
        kind(r#"{"type": "bytes", "logicalType": "decimal", "precision": 39}"#),
        ErrorKind::Invalid
    );
    assert_eq!(kind(r#"["null", "r"]"#), ErrorKind::Unsupported);
    // Each record holds the one before it twice.
    let doubling =
        (1..30).fold(r#"{"type": "fixed", "name": "t0", "size": 1}"#.into(), |inner: String, n| {
            let fields = format!(
                r#"{{"name": "x", "type": {inner}}}, {{"name": "y", "type": "t{}"}}"#,
                n - 1
            );
            format!(r#"{{"type": "record", "name": "t{n}", "fields": [{fields}]}}"#)
        });
    assert_eq!(kind(&doubling), ErrorKind::Limit);
}

#[test]
fn old_files_get_defaults_aliases_and_wider_types() {
    let old = table(
        r#"{"name": "n", "type": "int"}, {"name": "gone", "type": {"type": "array", "items": "string"}},
        {"name": "was", "type": ["string", "null"]}, {"name": "u", "type": ["int", "string"]},
        {"name": "s", "type": ["null", {"type": "record", "name": "s", "fields": [{"name": "x", "type": "float"}]}]}"#,
    );
    let file = old.write_rows("1|a,b|x|0,5|1.5\n2||\\N|1,t|\\N");
    let new = table(
        r#"{"name": "now", "type": ["null", "string"], "aliases": ["was"]}, {"name": "n", "type": "double"},
        {"name": "added", "type": {"type": "map", "values": "long"}, "default": {"k": 7}},
        {"name": "u", "type": ["null", "string", "long"]},
        {"name": "s", "type": ["null", {"type": "record", "name": "s", "fields": [
            {"name": "y", "type": "boolean", "default": true}, {"name": "x", "type": "double"}]}]}"#,
    );
    let rows = [r#"x|1.0|{"k":7}|{1:5}|{"y":true,"x":1.5}"#, r#"NULL|2.0|{"k":7}|{0:"t"}|NULL"#];
    assert_eq!(new.read(&file), rows);
    let error = table(r#"{"name": "needed", "type": "int"}"#).scan(&file).unwrap_err();
    assert!(error.message.starts_with("file data: column needed: the file lacks it"), "{error}");
}

#[test]
fn logical_types_follow_the_file() {
    let micros = of_type(r#"{"type": "long", "logicalType": "timestamp-micros"}"#).unwrap();
    let file = micros.write_rows("1500001");
    assert_eq!(micros.read(&file), ["1500001"]);
    assert_eq!(Table::new("avro", "a:timestamp").read(&file), ["1970-01-01 00:00:01.500001"]);
    let file = Table::new("avro", "a:decimal(5,2)").write_rows("-1.25\n999.99");
    assert_eq!(Table::new("avro", "a:decimal(3,1)").read(file), ["-1.3", "NULL"]);
}

#[test]
fn maps_come_in_the_order_that_hive_shows() {
    let table = Table::new("avro", "a:map<string,int>");
    assert_eq!(table.read(table.write_rows("foo:1,bar:2")), [r#"{"bar":2,"foo":1}"#]);
}

#[test]
fn a_value_that_the_schema_forbids_is_refused() {
    for (schema, value, expected) in [
        (r#""int""#, "\\N", "does not allow NULL"),
        (r#"{"type": "enum", "name": "e", "symbols": ["u"]}"#, "v", "'v' is not a symbol"),
        (r#"{"type": "fixed", "name": "f", "size": 3}"#, "YWI=", "needs 3 bytes, not 2"),
    ] {
        let table = of_type(schema).unwrap();
        let text = Table::new("textfile", &format!("a:{}", table.columns[0].ty));
        let rows = text.scan(value.as_bytes()).unwrap();
        let error = table.format().unwrap().writer().unwrap().write(&rows[0]).unwrap_err();
        assert!(
            error.message.starts_with("column A: ") && error.message.contains(expected),
            "{error}"
        );
    }
}
