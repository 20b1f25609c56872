//! What DDL needs to know of formats: Hive's class names, and the columns that a SerDe dictates.

use skep_model::{Column, HiveType, Properties, QueryContext, Result, StorageFormat, bail};

use crate::avro;

/// Hive's classes, as the metastore names them.
pub mod class {
    pub const LAZY_SIMPLE_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
    pub const LAZY_BINARY_SERDE: &str = "org.apache.hadoop.hive.serde2.lazybinary.LazyBinarySerDe";
    pub const COLUMNAR_SERDE: &str = "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe";
    pub const BINARY_COLUMNAR_SERDE: &str =
        "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe";
    pub const CSV_SERDE: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
    pub const JSON_SERDE: &str = "org.apache.hadoop.hive.serde2.JsonSerDe";
    pub const HCATALOG_JSON_SERDE: &str = "org.apache.hive.hcatalog.data.JsonSerDe";
    pub const REGEX_SERDE: &str = "org.apache.hadoop.hive.serde2.RegexSerDe";
    pub const CONTRIB_REGEX_SERDE: &str = "org.apache.hadoop.hive.contrib.serde2.RegexSerDe";
    pub const MULTI_DELIMIT_SERDE: &str = "org.apache.hadoop.hive.serde2.MultiDelimitSerDe";
    pub const CONTRIB_MULTI_DELIMIT_SERDE: &str =
        "org.apache.hadoop.hive.contrib.serde2.MultiDelimitSerDe";
    pub const ORC_SERDE: &str = "org.apache.hadoop.hive.ql.io.orc.OrcSerde";
    pub const PARQUET_SERDE: &str = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe";
    pub const AVRO_SERDE: &str = "org.apache.hadoop.hive.serde2.avro.AvroSerDe";

    pub const TEXT_INPUT: &str = "org.apache.hadoop.mapred.TextInputFormat";
    pub const TEXT_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat";
    pub const SEQUENCE_INPUT: &str = "org.apache.hadoop.mapred.SequenceFileInputFormat";
    pub const SEQUENCE_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat";
    pub const RC_INPUT: &str = "org.apache.hadoop.hive.ql.io.RCFileInputFormat";
    pub const RC_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.RCFileOutputFormat";
    pub const ORC_INPUT: &str = "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat";
    pub const ORC_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat";
    pub const PARQUET_INPUT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat";
    pub const PARQUET_OUTPUT: &str =
        "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat";
    pub const AVRO_INPUT: &str = "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat";
    pub const AVRO_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat";
}

/// The property that holds an Avro schema's text.
pub const AVRO_SCHEMA_LITERAL: &str = "avro.schema.literal";

/// The classes that `STORED AS name` stands for.
pub fn stored_as(name: &str, context: &QueryContext) -> Result<StorageFormat> {
    use class::*;
    let row_serde = context.setting("hive.default.serde").unwrap_or(LAZY_SIMPLE_SERDE);
    let rc_serde = context.setting("hive.default.rcfile.serde").unwrap_or(BINARY_COLUMNAR_SERDE);
    let (serde, input, output) = match name.to_ascii_lowercase().as_str() {
        "textfile" => (row_serde, TEXT_INPUT, TEXT_OUTPUT),
        "jsonfile" => (JSON_SERDE, TEXT_INPUT, TEXT_OUTPUT),
        "sequencefile" => (row_serde, SEQUENCE_INPUT, SEQUENCE_OUTPUT),
        "rcfile" => (rc_serde, RC_INPUT, RC_OUTPUT),
        "orc" | "orcfile" => (ORC_SERDE, ORC_INPUT, ORC_OUTPUT),
        "parquet" | "parquetfile" => (PARQUET_SERDE, PARQUET_INPUT, PARQUET_OUTPUT),
        "avro" | "avrofile" => (AVRO_SERDE, AVRO_INPUT, AVRO_OUTPUT),
        _ => bail!(Invalid, "STORED AS {name}: no such file format"),
    };
    Ok(StorageFormat {
        serde: serde.into(),
        input_format: input.into(),
        output_format: output.into(),
        serde_properties: Properties::new(),
    })
}

fn avro_property<'a>(
    storage: &'a StorageFormat,
    table_properties: &'a Properties,
    key: &str,
) -> Option<&'a str> {
    let value = table_properties.get(key).or_else(|| storage.serde_properties.get(key));
    value.map(String::as_str).filter(|value| *value != "none" && storage.serde == class::AVRO_SERDE)
}

pub fn avro_schema_literal<'a>(
    storage: &'a StorageFormat,
    table_properties: &'a Properties,
) -> Option<&'a str> {
    avro_property(storage, table_properties, AVRO_SCHEMA_LITERAL)
}

/// The file that holds an Avro table's schema, if the table has no literal one.
///
/// The caller reads it, and passes its text on as the table property [`AVRO_SCHEMA_LITERAL`].
pub fn avro_schema_url<'a>(
    storage: &'a StorageFormat,
    table_properties: &'a Properties,
) -> Option<&'a str> {
    let url = avro_property(storage, table_properties, "avro.schema.url");
    url.filter(|_| avro_schema_literal(storage, table_properties).is_none())
}

/// The columns that a table has, given those that it declares: OpenCSV makes each a string, and an
/// Avro schema replaces them.
pub fn serde_columns(
    storage: &StorageFormat,
    table_properties: &Properties,
    declared: &[Column],
) -> Result<Vec<Column>> {
    let as_string = |column: &Column| Column { ty: HiveType::String, ..column.clone() };
    Ok(match storage.serde.as_str() {
        class::CSV_SERDE => declared.iter().map(as_string).collect(),
        class::AVRO_SERDE => {
            avro::columns(avro_schema_literal(storage, table_properties), declared)?
        }
        _ => declared.to_vec(),
    })
}
