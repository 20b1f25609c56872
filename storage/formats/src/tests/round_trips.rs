//! What is written is read back, whole, in ranges, pruned, and under other schemas.

use arrow::compute::concat_batches;
use datafusion::common::ScalarValue;
use datafusion::common::stats::Precision;
use datafusion::prelude::{col, lit};
use skep_model::{Column, HiveVersion};

use super::generate::Generator;
use super::{Table, printed};
use crate::{class, serde_columns};

pub(super) const PLAIN: &str = "a:boolean,b:tinyint,c:smallint,d:int,e:bigint,f:float,g:double,\
    h:decimal(5,2),i:decimal(18,0),j:decimal(38,10),k:string,l:varchar(3),m:char(4),n:binary,o:date,p:timestamp";
pub(super) const NESTED: &str = "q:array<string>,r:map<string,array<timestamp>>,\
    s:struct<x:boolean,y:struct<z:decimal(9,3),w:date>>,t:array<struct<u:int,v:char(2)>>";
const UNION: &str = "u:uniontype<int,string,array<double>>";

pub(super) fn check(table: &Table, adjust: impl Fn(&mut Generator)) {
    for (seed, rows) in [0, 1, 60, 700].into_iter().enumerate() {
        let mut generator = Generator::new(seed as u64);
        adjust(&mut generator);
        let batches = [rows, rows / 2].map(|rows| generator.batch(&table.columns, rows));
        let file = table.write(&batches);
        table.format().unwrap().check_file("data", &file[..file.len().min(256)]).unwrap();
        let table = Table { cuts: generator.cuts(file.len()), ..table.clone() };
        let schema = Column::schema(&table.columns);
        let written = concat_batches(&schema, &batches).unwrap();
        let read = concat_batches(&schema, &table.scan(&file).unwrap()).unwrap();
        assert_eq!(read.num_rows(), written.num_rows());
        for (index, column) in table.columns.iter().enumerate() {
            let [read, written] = [&read, &written].map(|it| it.project(&[index]).unwrap());
            if read != written {
                let column = std::slice::from_ref(column);
                let rows = printed(&[read], column).into_iter().zip(printed(&[written], column));
                panic!(
                    "seed {seed}, {column:?}: {:?}",
                    rows.into_iter().find(|(read, written)| read != written)
                );
            }
        }
    }
}

fn text(format: &str) -> Table {
    let table = Table::new(format, &format!("{PLAIN},{NESTED},{UNION}"));
    table.with("escape.delim", "\\").with("serialization.escape.crlf", "true")
}

/// A blank CHAR is padded, and so is not the empty element that text cannot hold.
fn for_text(generator: &mut Generator) {
    generator.is_for_text = true;
}

#[test]
fn delimited_text() {
    check(&text("textfile"), for_text);
}

#[test]
fn compressed_text() {
    for codec in
        ["GzipCodec", "DefaultCodec", "BZip2Codec", "SnappyCodec", "Lz4Codec", "ZStandardCodec"]
    {
        let table = Table::new("textfile", "a:bigint,b:binary").compressed(codec);
        check(&table, for_text);
        let file = table.write_rows("1\n2");
        assert_eq!(table.read([&file[..], &file].concat()).len(), 4, "joined files of {codec}");
    }
}

#[test]
fn sequence_files() {
    let binary = Table::new("sequencefile", &format!("{PLAIN},{NESTED},{UNION}"));
    let binary = binary.serde(class::LAZY_BINARY_SERDE);
    check(&text("sequencefile"), for_text);
    check(&binary, |_| {});
    check(&binary.compressed("SnappyCodec"), |_| {});
}

#[test]
fn rc_files() {
    check(&text("rcfile").serde(class::COLUMNAR_SERDE), for_text);
    let table = Table::new("rcfile", &format!("{PLAIN},{NESTED},{UNION}"));
    check(&table, for_text);
    check(&table.compressed("DefaultCodec"), for_text);
}

#[test]
fn avro() {
    // Avro has no small integers, and its maps come back in another order.
    let table =
        Table::new("avro", &format!("{PLAIN},{},{UNION}", NESTED.replace("map<string,", "array<")));
    let columns = serde_columns(&table.storage, &table.properties, &table.columns).unwrap();
    let table = Table { wanted: columns.clone(), columns, ..table };
    check(&table, |generator| generator.tick = 1_000_000);
    for codec in ["deflate", "snappy", "bzip2", "zstandard"] {
        let table =
            Table::new("avro", "a:bigint,b:binary").set("hive.exec.compress.output", "true");
        check(&table.set("avro.output.codec", codec), |_| {});
    }
}

#[test]
fn json() {
    check(&Table::new("jsonfile", &format!("{PLAIN},{NESTED},v:map<int,date>")), |_| {});
}

#[test]
fn any_cut_gives_each_block_once() {
    let sequence = Table::new("sequencefile", "a:int");
    let blocks = sequence.clone().compressed("SnappyCodec");
    for table in [sequence, blocks, Table::new("rcfile", "a:int"), Table::new("avro", "a:int")] {
        let batches = [1, 2, 3].map(|seed| Generator::new(seed).batch(&table.columns, 2));
        let (mut writer, mut file) = (table.format().unwrap().writer().unwrap(), Vec::new());
        for batch in &batches {
            file.extend(writer.write(batch).unwrap());
            file.extend(writer.flush().unwrap());
        }
        let expected = printed(&batches, &table.columns);
        for cut in (0..file.len() as u64).step_by(3) {
            let table = Table { cuts: vec![cut, cut + 1], ..table.clone() };
            assert_eq!(table.read(&file), expected, "{} at {cut}", table.storage.input_format);
        }
    }
}

#[test]
fn parquet() {
    let table =
        Table::new("parquet", &format!("{PLAIN},{NESTED},z:timestamp with local time zone"));
    check(&table, |_| {});
    check(&table.with("parquet.compression", "SNAPPY").with("parquet.block.size", "20000"), |_| {});
    let table =
        Table::new("parquet", "a:timestamp").set("hive.parquet.write.int64.timestamp", "true");
    check(&table, |generator| generator.tick = 1000);
}

#[test]
fn orc() {
    let table = Table::new("orc", &format!("{PLAIN},{NESTED},{UNION}"));
    check(&table, |_| {});
    for compression in ["NONE", "SNAPPY", "ZSTD", "LZ4"] {
        let table =
            table.clone().with("orc.compress", compression).with("orc.compress.size", "1024");
        check(&table.with("orc.stripe.size", "1").with("orc.row.index.stride", "37"), |_| {});
    }
}

#[test]
fn orc_skips_to_the_row_groups_that_may_match() {
    for compression in ["NONE", "ZLIB"] {
        let table = Table::new("orc", &format!("id:int,{PLAIN},{NESTED},{UNION}"))
            .with("orc.compress", compression)
            .with("orc.compress.size", "1024")
            .with("orc.stripe.size", "1")
            .with("orc.row.index.stride", "50");
        let mut generator = Generator::new(7);
        let batches = [0, 500, 1000].map(|first| {
            let mut arrays = generator.batch(&table.columns, 500).columns().to_vec();
            arrays[0] =
                std::sync::Arc::new(arrow::array::Int32Array::from_iter_values(first..first + 500));
            arrow::array::RecordBatch::try_new(Column::schema(&table.columns), arrays).unwrap()
        });
        let all = printed(&batches, &table.columns);
        let filter = col("id")
            .eq(lit(160))
            .or(col("id").between(lit(420), lit(460)))
            .or(col("id").gt(lit(1490)));
        let read = Table { filter: Some(filter), ..table.clone() }.read(table.write(&batches));
        assert_eq!(read, [&all[150..200], &all[400..500], &all[1450..]].concat());
    }
}

#[test]
fn footers_give_ranges_only_where_they_are_true() {
    for format in ["orc", "parquet"] {
        let table = Table::new(format, "a:int,b:string,c:double,d:decimal(5,2),e:varchar(9)");
        let file = table.write_rows("3|x|1|1.5|long\n-1|\\N|NaN|-2|longer");
        let statistics = table
            .clone()
            .read_as("a:int,b:string,c:double,d:decimal(5,2),e:varchar(2),f:int")
            .statistics(&file)
            .unwrap();
        assert_eq!(statistics.num_rows, Precision::Exact(2));
        let [a, b, c, d, e, f] = &statistics.column_statistics[..] else { panic!() };
        assert_eq!(a.min_value, Precision::Exact(ScalarValue::Int32(Some(-1))));
        assert_eq!(b.null_count, Precision::Exact(1));
        assert_eq!(d.max_value, Precision::Exact(ScalarValue::Decimal128(Some(150), 5, 2)));
        for column in [c, e, f] {
            assert_eq!(column.max_value, Precision::Absent, "{format}");
        }
    }
}

#[test]
fn old_files_are_read_under_a_new_schema() {
    for format in ["textfile", "orc", "parquet"] {
        let table = Table::new(format, "a:int,b:string,c:bigint,d:struct<x:int>,e:double");
        let file = table.write_rows("1|abcd |300|7|2.5\n\\N|12|5|\\N|\\N");
        let table = table
            .read_as("a:string,b:char(3),c:tinyint,d:struct<x:double,y:int>,e:decimal(3,0),f:int");
        // A SerDe's values are converted as CAST does, which wraps.
        let narrowed = if format == "textfile" { "44" } else { "NULL" };
        let first = format!(r#"1|abc|{narrowed}|{{"x":7.0,"y":null}}|3|NULL"#);
        let expected = [&first, "NULL|12 |5|NULL|NULL|NULL"];
        assert_eq!(table.read(file), expected, "{format}");
    }
}

#[test]
fn columns_are_matched_by_name_without_regard_to_case() {
    for format in ["orc", "parquet"] {
        let table = Table::new(format, "ID:int,Name:string,S:struct<A:int,B:int>");
        let file = table.write_rows("1|x|2,3");
        let table = table.read_as("name:string,s:struct<b:int,a:int>,id:int,other:int");
        assert_eq!(table.read(file), [r#"x|{"b":3,"a":2}|1|NULL"#], "{format}");
    }
}

#[test]
fn orc_and_parquet_can_match_by_position() {
    let read = |table: Table| table.clone().read_as("a:int,b:string").read(table.write_rows("1|x"));
    assert_eq!(read(Table::new("orc", "_col0:int,_col1:string")), ["1|x"]);
    assert_eq!(read(Table::new("orc", "a:int,renamed:string")), ["1|x"]);
    let parquet = Table::new("parquet", "b:int,a:string");
    assert_eq!(read(parquet.with("parquet.column.index.access", "true")), ["1|x"]);
}

#[test]
fn hive_2_writes_the_hybrid_calendar_and_says_so() {
    for format in ["orc", "parquet"] {
        let table = Table::new(format, "a:date,b:timestamp");
        let mut old = table.clone();
        old.context.version = HiveVersion::V2;
        let row = "0001-01-01|1200-03-04 05:06:07.000000008";
        assert_ne!(old.write_rows(row), table.write_rows(row));
        assert_eq!(table.read(old.write_rows(row)), [row], "{format}");
        let filter = Some(col("a").eq(lit(ScalarValue::Date32(Some(-719_162)))));
        assert_eq!(Table { filter, ..table }.read(old.write_rows(row)), [row], "{format}");
    }
}
