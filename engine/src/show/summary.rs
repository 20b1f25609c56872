//! A table or a partition in brief: its parameters, SHOW TABLE EXTENDED, and the one line of
//! DESCRIBE EXTENDED, from which scripts cut out `location:`.

use std::collections::BTreeMap;

use serde_json::json;
use skep_fs::Snapshot;
use skep_model::{
    Column, HiveVersion, Partition, Properties, Result, StorageFormat, Table, TableKind, TableName,
};
use skep_syntax::ast::{Ident, PartitionSpec};

use super::{Row, java_list, java_map, joined, lines, lists, row};
use crate::context::Context;
use crate::ddl::selection::Selection;
use crate::ddl::statistics::{ACCURATE, COMPUTED_PROPERTIES, Statistics, Subject};
use crate::partitions::default_name;
use crate::temporary::visible_name;

impl<'a> Subject<'a> {
    pub fn columns(self) -> &'a [Column] {
        self.partition.map_or(&self.table.columns, |partition| &partition.columns)
    }

    pub fn format(self) -> &'a StorageFormat {
        self.partition.map_or(&self.table.format, |partition| &partition.format)
    }

    /// The stored properties, and what is known of the files.
    pub async fn parameters(self, snapshot: &Snapshot, version: HiveVersion) -> Result<Properties> {
        let table = self.table;
        let mut parameters = match self.partition {
            Some(partition) => {
                [("transient_lastDdlTime".into(), partition.created.to_string())].into()
            }
            None => table.properties.clone(),
        };
        // A script made by Hive's SHOW CREATE TABLE brings the counts of the old table.
        parameters.retain(|key, _| !COMPUTED_PROPERTIES.contains(&key.as_str()));
        parameters
            .extend(table.storage_handler.clone().map(|class| ("storage_handler".into(), class)));
        if table.location.is_some() {
            let known = self.statistics(snapshot).await?;
            let counts = [
                ("numFiles", Some(known.extent.files)),
                ("totalSize", Some(known.extent.bytes)),
                ("numRows", known.rows),
                ("rawDataSize", known.raw_size),
            ];
            parameters
                .extend(counts.iter().filter_map(|(k, n)| Some(((*k).into(), (*n)?.to_string()))));
            parameters.extend(self.accuracy(&known, version).map(|text| (ACCURATE.into(), text)));
        }
        if self.has_partitions() {
            let count = snapshot.partition_values(&table.name).await?.len();
            parameters.insert("numPartitions".into(), count.to_string());
        }
        Ok(parameters)
    }

    /// Which statistics are up to date, as Hive's JSON.
    pub fn accuracy(self, known: &Statistics, version: HiveVersion) -> Option<String> {
        let columns: BTreeMap<_, _> = match known.rows? {
            0 if version > HiveVersion::V2 => {
                self.columns().iter().map(|c| (&c.name, "true")).collect()
            }
            _ => known.columns.keys().map(|name| (name, "true")).collect(),
        };
        Some(match columns.is_empty() {
            true => json!({"BASIC_STATS": "true"}).to_string(),
            false => json!({"BASIC_STATS": "true", "COLUMN_STATS": columns}).to_string(),
        })
    }
}

pub(super) struct BucketTexts {
    pub count: String,
    pub columns: String,
    pub order: String,
}

impl BucketTexts {
    pub fn of(table: &Table) -> Self {
        let buckets = table.buckets.as_ref();
        let keys = buckets.iter().flat_map(|buckets| &buckets.sorted_by);
        Self {
            count: buckets.map_or("-1".into(), |buckets| buckets.count.to_string()),
            columns: java_list(buckets.iter().flat_map(|buckets| &buckets.columns)),
            order: java_list(keys.map(|key| {
                format!("Order(col:{}, order:{})", key.name, u8::from(!key.descending))
            })),
        }
    }
}

pub(super) fn or_null(text: &str) -> &str {
    if text.is_empty() { "null" } else { text }
}

/// With the default separator spelled out, as Hive has it.
pub(super) fn serde_parameters(format: &StorageFormat) -> Properties {
    let mut parameters = format.serde_properties.clone();
    if !format.serde.is_empty() {
        parameters.entry("serialization.format".into()).or_insert("1".into());
    }
    parameters
}

fn field_schemas(columns: &[Column]) -> String {
    java_list(columns.iter().map(|Column { name, ty, comment }| {
        format!(
            "FieldSchema(name:{name}, type:{ty}, comment:{})",
            comment.as_deref().unwrap_or("null")
        )
    }))
}

/// The metastore's Thrift object, as Java prints it.
pub(super) fn as_thrift(context: &Context, subject: Subject, parameters: &Properties) -> Row {
    let (table, format) = (subject.table, subject.format());
    let TableName { database, name } = visible_name(&table.name);
    let BucketTexts { count, columns, order } = BucketTexts::of(table);
    let storage = format!(
        "sd:StorageDescriptor(cols:{}, location:{}, inputFormat:{}, outputFormat:{}, \
         compressed:false, numBuckets:{count}, serdeInfo:SerDeInfo(name:null, serializationLib:{}, \
         parameters:{}), bucketCols:{columns}, sortCols:{order}, parameters:{{}})",
        field_schemas(subject.columns()),
        or_null(subject.location()),
        or_null(&format.input_format),
        or_null(&format.output_format),
        or_null(&format.serde),
        java_map(&serde_parameters(format)),
    );
    let parameters = java_map(parameters);
    let (title, text) = if let Some(Partition { values, created, .. }) = subject.partition {
        let values =
            java_list(values.iter().map(|v| v.as_deref().unwrap_or(default_name(&context.query))));
        let text = format!(
            "Partition(values:{values}, dbName:{database}, tableName:{name}, createTime:{created}, \
             lastAccessTime:0, {storage}, parameters:{parameters})"
        );
        ("Detailed Partition Information", text)
    } else {
        let query = match &table.kind {
            TableKind::View(view) | TableKind::MaterializedView(view) => &view.text,
            _ => "null",
        };
        let text = format!(
            "Table(tableName:{name}, dbName:{database}, owner:{}, createTime:{}, lastAccessTime:0, \
             retention:0, {storage}, partitionKeys:{}, parameters:{parameters}, \
             viewOriginalText:{query}, viewExpandedText:{query}, tableType:{})",
            table.owner,
            table.created,
            field_schemas(&table.partition_columns),
            table.type_name(),
        );
        ("Detailed Table Information", text)
    };
    row([title, &text.replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r"), ""])
}

/// Columns as Hive lists them here, with Thrift's names for the integers.
fn thrift_struct(name: &str, columns: &[Column]) -> String {
    let field = |column: &Column| {
        let ty = column.ty.to_string();
        let names = [
            ("boolean", "bool"),
            ("tinyint", "byte"),
            ("smallint", "i16"),
            ("int", "i32"),
            ("bigint", "i64"),
        ];
        let renamed = names.iter().find(|(hive, _)| *hive == ty).map_or(&*ty, |(_, thrift)| thrift);
        format!("{renamed} {}", column.name)
    };
    format!("struct {name} {{ {}}}", joined(columns.iter().map(field), ", "))
}

pub(super) async fn table_status(
    context: &Context,
    snapshot: &Snapshot,
    database: Option<&Ident>,
    pattern: &str,
    spec: &PartitionSpec,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for listed in lists::matching_tables(context, snapshot, database, Some(pattern)).await? {
        // A temporary table is listed under the name that its session knows it by.
        let table = context.find_table(snapshot, &listed.name).await?.unwrap_or(listed);
        let partition = match spec.is_empty() {
            true => None,
            false => {
                context.require_whole(&[skep_model::Privilege::Select], &table)?;
                Some(Selection::of(context, &table, spec)?.one(snapshot).await?)
            }
        };
        let subject = Subject { table: &table, partition: partition.as_ref() };
        let files = subject.files(snapshot).await?;
        let sizes = || files.iter().map(|file| file.size);
        let is_partitioned = !table.partition_columns.is_empty();
        let partition_columns = thrift_struct("partition_columns", &table.partition_columns);
        let fields = [
            ("tableName", table.name.name.clone()),
            ("owner", table.owner.clone()),
            ("location", or_null(subject.location()).into()),
            ("inputformat", or_null(&subject.format().input_format).into()),
            ("outputformat", or_null(&subject.format().output_format).into()),
            ("columns", thrift_struct("columns", subject.columns())),
            ("partitioned", is_partitioned.to_string()),
            ("partitionColumns", if is_partitioned { partition_columns } else { String::new() }),
            ("totalNumberFiles", files.len().to_string()),
            ("totalFileSize", sizes().sum::<u64>().to_string()),
            ("maxFileSize", sizes().max().unwrap_or(0).to_string()),
            ("minFileSize", sizes().min().unwrap_or(0).to_string()),
            ("lastAccessTime", "0".into()),
            (
                "lastUpdateTime",
                files.iter().map(|file| file.modified).max().unwrap_or(0).to_string(),
            ),
        ];
        rows.extend(lines(&joined(fields.map(|(label, value)| format!("{label}:{value}\n")), "")));
        rows.push(row([""]));
    }
    Ok(rows)
}
