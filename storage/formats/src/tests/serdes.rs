//! The SerDes other than delimited text, as Hive reads and writes them.

use skep_model::ErrorKind;

use super::Table;
use super::generate::Generator;
use crate::class;

fn table(serde: &str, fields: &str) -> Table {
    Table::new("textfile", fields).serde(serde)
}

fn failure(table: &Table, file: &str) -> String {
    table.scan(file.as_bytes()).unwrap_err().message
}

#[test]
fn csv_has_the_quirks_of_opencsv() {
    let csv = table(class::CSV_SERDE, "a:string,b:string,c:string");
    for (line, row) in [
        (r#"1,"x,y","""#, "1|x,y|"),
        (r#""a ""b""","c\"d",e\f"#, r#"a "b"|c"d|ef"#),
        (r#"one, "x,y",z,more"#, "one|x,y|z"),
        (r#"abc"d"e,\N"#, r#"abc"d"e|N|NULL"#),
        (r#"1,"open,2"#, "1|NULL|NULL"),
        ("1,", "1||NULL"),
        ("\n", "NULL|NULL|NULL"),
    ] {
        assert_eq!(csv.read(line), [row], "{line}");
    }
    assert_eq!(csv.write_rows("a\"b|\\N|"), b"\"a\"\"b\",,\"\"\n");
    let other = csv.with("separatorChar", "§").with("quoteChar", "'").with("escapeChar", "\\");
    assert_eq!(other.write_rows("it's|a§b|c"), "'it\\'s'§'a§b'§'c'\n".as_bytes());
    assert_eq!(other.read(other.write_rows("it's|a§b|c")), ["it's|a§b|c"]);
}

#[test]
fn csv_reads_plain_lines_as_it_reads_the_others() {
    let fields = "a:string,b:string,c:string";
    let mut generator = Generator::new(3);
    generator.alphabet = &["a", ",", "\"", " ", "\\", "\",\"", "bc"];
    let texts = Table::new("textfile", fields).with("field.delim", ",");
    let file = texts.write(&[generator.batch(&texts.columns, 2000)]);
    let file = String::from_utf8(file).unwrap();
    // A separator outside ASCII takes the long way for every line.
    let slow = table(class::CSV_SERDE, fields).with("separatorChar", "§");
    let slow = slow.read(file.replace(',', "§")).join("\n").replace('§', ",");
    assert_eq!(table(class::CSV_SERDE, fields).read(&file).join("\n"), slow);
}

#[test]
fn json_keys_name_columns() {
    let json =
        table(class::JSON_SERDE, "id:int,name:string,s:struct<x:array<int>>,m:map<int,string>");
    let file = r#"{"Name": "a\u00e9\n", "other": [{}], "ID": 1} trailing
        {"_col0": 2, "s": {"y": 1, "X": [1, null]}, "m": {"1": "a", "1": "b"}}
        {"id": 3, "id": null, "name": {"k": [1, "x"]}}
        {}"#;
    let rows = [
        "1|aé\n|NULL|NULL",
        r#"2|NULL|{"x":[1,null]}|{1:"b"}"#,
        r#"NULL|{"k":[1,"x"]}|NULL|NULL"#,
        "NULL|NULL|NULL|NULL",
    ];
    assert_eq!(json.read(file), rows);
    let strict = json.with("text.ignore.extra.fields", "false");
    assert!(failure(&strict, file).ends_with(r#"no field is named "other""#));
}

#[test]
fn json_values_are_converted_as_jackson_does() {
    let json = table(class::HCATALOG_JSON_SERDE, "a:int,b:boolean,c:string,d:decimal(30,2)");
    let file = r#"{"a": "12", "b": 1, "c": 1.50, "d": 123456789012345678901.5}
        {"a": 2.9, "b": "true", "c": false, "d": "x"}
        {"a": "x", "b": "yes", "c": "\ud800"}"#;
    let rows = json.read(file);
    assert_eq!(rows[..2], ["12|true|1.5|123456789012345678901.50", "2|true|false|NULL"]);
    assert!(rows[2].starts_with("0|false|\u{FFFD}"));
}

#[test]
fn bad_json_fails_the_scan_and_is_shown() {
    let json = table(class::JSON_SERDE, "a:int,b:date,c:array<int>");
    for (file, expected) in [
        ("{\"a\": 1}\n{\"a\": 2", "file data: cannot read the JSON `{\"a\": 2`: EOF"),
        ("[1]", "file data: cannot read the JSON `[1]`"),
        ("{}\n\n{}", "file data: a line is empty"),
        (r#"{"a": [1]}"#, "file data: column a: cannot read the JSON `[1]`: it is not of type int"),
        (r#"{"b": "soon"}"#, "file data: column b: cannot read the JSON `\"soon\"`"),
        (r#"{"c": 1}"#, "file data: column c: cannot read the JSON `1`"),
    ] {
        let message = failure(&json, file);
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(
        json.read(format!("{{\"z\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000))).len(),
        1
    );
    assert_eq!(json.with("text.null.empty.line", "true").read("\n"), ["NULL|NULL|NULL"]);
}

#[test]
fn json_is_written_on_one_line() {
    let json = table(class::JSON_SERDE, "a:string,b:double,c:binary,d:map<int,date>,e:int");
    let line = r#"{"a":"x\"y","b":"NaN","c":"YWI=","d":{"1":"2020-01-02"},"e":null}"#;
    assert_eq!(json.write_rows("x\"y|NaN|YWI=|1:2020-01-02"), format!("{line}\n").as_bytes());
}

#[test]
fn regex_groups_are_columns() {
    let regex = table(class::REGEX_SERDE, "a:int,b:string,c:boolean");
    let regex = regex.with("input.regex", r"(\S+) (x+)(?: (\w+))?");
    let file = b"1 xx TRUE\n1.5 x\n2 X\n\xFF x no";
    assert_eq!(regex.read(file), ["1|xx|true", "NULL|x|false", "NULL|NULL|NULL", "NULL|x|false"]);
    assert_eq!(
        regex.clone().with("input.regex.case.insensitive", "true").read("2 X"),
        ["2|X|false"]
    );
    let message = failure(&regex.with("input.regex", "(.*)"), "1");
    assert!(message.ends_with("input.regex has 1 groups, but the table has 3 columns"));
}

#[test]
fn the_contrib_regex_serde_also_writes() {
    let regex =
        table(class::CONTRIB_REGEX_SERDE, "a:string,b:string").with("input.regex", "(.)=.*");
    assert_eq!(regex.read("k=v"), ["k|NULL"]);
    assert_eq!(
        regex.with("output.format.string", "%2$s is 5%% of %s").write_rows("x"),
        b"null is 5% of x\n"
    );
    let typed = table(class::CONTRIB_REGEX_SERDE, "a:int").with("input.regex", "(.)");
    assert_eq!(typed.format().unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn text_may_be_in_another_charset() {
    let table = |name| Table::new("textfile", "a:string").with("serialization.encoding", name);
    for (name, text, bytes) in [
        ("ISO8859_1", "é\u{80}", &b"\xE9\x80\n"[..]),
        ("windows-1252", "é€", b"\xE9\x80\n"),
        ("GBK", "中文", b"\xD6\xD0\xCE\xC4\n"),
        ("Shift_JIS", "日本", b"\x93\xFA\x96\x7B\n"),
    ] {
        assert_eq!(table(name).read(bytes), [text]);
        assert_eq!(table(name).write_rows(text), bytes);
        assert_eq!(table(name).write_rows("a😀b"), b"a?b\n");
    }
    assert_eq!(table("UTF-16").format().unwrap_err().kind, ErrorKind::Unsupported);
}

#[test]
fn timestamps_may_have_other_formats() {
    let formats = "yyyy/MM/dd HH:mm:ss.SSS,millis,iso8601,rfc1123,MMM d\\, yyyy";
    let table = Table::new("textfile", "a:timestamp").with("timestamp.formats", formats);
    for (text, time) in [
        ("2020/01/02 03:04:05.678", "2020-01-02 03:04:05.678"),
        ("1500.9", "1970-01-01 00:00:01.5"),
        ("2020-01-02T03:04:05+01:00", "2020-01-02 02:04:05"),
        ("Tue, 3 Jun 2008 11:05:30 GMT", "2008-06-03 11:05:30"),
        ("Jun 3, 2008", "2008-06-03 00:00:00"),
        ("2020-01-02 03:04:05.000000006", "2020-01-02 03:04:05.000000006"),
        ("never", "NULL"),
    ] {
        assert_eq!(table.read(text), [time]);
    }
}

#[test]
fn an_rc_file_of_text_is_not_read_as_binary() {
    let binary = Table::new("rcfile", "a:int,b:string,c:double");
    let text = binary.clone().serde(class::COLUMNAR_SERDE).write_rows("1|x|\\N\n20||2.5");
    assert_eq!(binary.read(text), ["1|x|NULL", "20||2.5"]);
    // 49 is stored as the character `1`.
    assert_eq!(binary.read(binary.write_rows("49|x")), ["49|x|NULL"]);
}

#[test]
fn a_binary_row_that_would_break_a_line_is_refused() {
    let lines = table(class::LAZY_BINARY_SERDE, "a:int");
    assert_eq!(lines.read(lines.write_rows("9")), ["9"]);
    let ten = Table::new("textfile", "a:int").scan(b"10").unwrap();
    assert!(lines.format().unwrap().writer().unwrap().write(&ten[0]).is_err());
}
