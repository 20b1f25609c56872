//! Damaged files give an error that names them, and never a short result.

use super::Table;
use super::generate::Generator;
use super::round_trips::NESTED;

fn tables() -> Vec<Table> {
    let table = |format| Table::new(format, &format!("a:bigint,b:string,{NESTED}"));
    let mut tables =
        vec![table("parquet"), table("orc"), table("orc").with("orc.compress", "NONE")];
    tables.extend([table("sequencefile"), table("rcfile"), table("avro")]);
    tables
        .extend(["sequencefile", "rcfile", "avro"].map(|it| table(it).compressed("DefaultCodec")));
    let codecs = ["GzipCodec", "DefaultCodec", "BZip2Codec", "SnappyCodec", "ZStandardCodec"];
    tables.extend(codecs.map(|codec| table("textfile").compressed(codec)));
    tables
}

fn sample(table: &Table) -> Vec<u8> {
    table.write(&[Generator::new(1).batch(&table.columns, 20)])
}

#[test]
fn a_truncated_file_is_named() {
    for table in tables() {
        let file = sample(&table);
        for length in (1..file.len()).step_by(file.len() / 15).chain([file.len() - 1]) {
            let error = table
                .scan(&file[..length])
                .expect_err(&format!("{:?} at {length}", table.format()));
            assert!(error.message.starts_with("file data"), "{error}");
            assert_eq!(error.kind, skep_model::ErrorKind::Corrupt, "{error}");
        }
    }
}

#[test]
fn a_changed_byte_never_ends_the_process() {
    for table in tables() {
        let file = sample(&table);
        for (at, mask) in
            (0..file.len()).step_by(file.len() / 60 + 1).zip([0x01, 0x80, 0xFF].iter().cycle())
        {
            let mut changed = file.clone();
            changed[at] ^= mask;
            if let Err(error) = table.scan(&changed) {
                assert!(error.message.starts_with("file data"), "{error}");
            }
        }
    }
}

#[test]
fn an_empty_file_has_no_rows() {
    assert!(tables().iter().all(|table| table.read("").is_empty()));
}

#[test]
fn a_file_of_another_format_is_refused() {
    let tables = tables();
    for (table, other) in tables.iter().flat_map(|table| tables.iter().map(move |it| (table, it))) {
        let (format, file) = (table.format().unwrap(), sample(other));
        let is_same = format.name() == other.format().unwrap().name();
        assert_eq!(format.check_file("f", &file[..256]).is_ok(), is_same);
    }
    Table::new("textfile", "a:string")
        .format()
        .unwrap()
        .check_file("f", b"ORCHARD\x01PEAR\n")
        .unwrap();
}
