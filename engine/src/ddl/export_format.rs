//! The `_metadata` file of an export, which Hive reads and writes too.
//!
//! It is JSON whose `table` and `partitions` are strings that hold the metastore's Thrift structs
//! in Thrift's JSON protocol: `{"FIELD ID": {"TYPE": value}}`.

use serde_json::{Value, json};
use skep_model::{
    Buckets, Column, Partition, Properties, Result, SortColumn, StorageFormat, Table, TableName,
    error,
};

const VERSION: &str = "0.2";

/// Hive spells this SerDe property out, and Skep leaves it unsaid.
const DEFAULT_SEPARATOR: (&str, &str) = ("serialization.format", "1");

fn text(value: &str) -> Value {
    json!({ "str": value })
}

fn int(value: i64) -> Value {
    json!({ "i32": value })
}

fn list(element_type: &str, items: impl Iterator<Item = Value>) -> Value {
    let items: Vec<_> = items.collect();
    let header = [json!(element_type), json!(items.len())];
    json!({ "lst": header.into_iter().chain(items).collect::<Vec<_>>() })
}

fn map(properties: &Properties) -> Value {
    json!({ "map": ["str", "str", properties.len(), properties] })
}

fn column_list(columns: &[Column]) -> Value {
    list(
        "rec",
        columns.iter().map(|Column { name, ty, comment }| {
            let mut field = json!({ "1": text(name), "2": text(&ty.to_string()) });
            if let Some(comment) = comment {
                field["3"] = text(comment);
            }
            field
        }),
    )
}

fn storage(table: &Table, location: &str, format: &StorageFormat, columns: &[Column]) -> Value {
    let buckets = table.buckets.iter();
    let order = |column: &SortColumn| json!({ "1": text(&column.name), "2": int((!column.descending).into()) });
    json!({ "rec": {
        "1": column_list(columns),
        "2": text(location),
        "3": text(&format.input_format),
        "4": text(&format.output_format),
        "5": { "tf": 0 },
        "6": int(table.buckets.as_ref().map_or(-1, |buckets| buckets.count.into())),
        "7": { "rec": { "2": text(&format.serde), "3": map(&format.serde_properties) } },
        "8": list("str", buckets.clone().flat_map(|buckets| &buckets.columns).map(|name| json!(name))),
        "9": list("rec", buckets.flat_map(|buckets| &buckets.sorted_by).map(order)),
        "10": map(&Properties::new()),
    }})
}

/// `default_name` stands for a NULL partition value.
pub(super) fn write(table: &Table, partitions: &[Partition], default_name: &str) -> String {
    let TableName { database, name } = crate::temporary::visible_name(&table.name);
    let location = table.location.as_deref().unwrap_or_default();
    let definition = json!({
        "1": text(&name),
        "2": text(&database),
        "3": text(&table.owner),
        "4": int(table.created),
        "5": int(0),
        "6": int(0),
        "7": storage(table, location, &table.format, &table.columns),
        "8": column_list(&table.partition_columns),
        "9": map(&table.properties),
        "12": text(table.type_name()),
    });
    let partitions = partitions.iter().map(|partition| {
        let values =
            partition.values.iter().map(|value| json!(value.as_deref().unwrap_or(default_name)));
        let definition = json!({
            "1": list("str", values),
            "2": text(&database),
            "3": text(&name),
            "4": int(partition.created),
            "5": int(0),
            "6": storage(table, &partition.location, &partition.format, &partition.columns),
            "7": map(&Properties::new()),
        });
        definition.to_string()
    });
    let partitions: Vec<_> = partitions.collect();
    json!({ "version": VERSION, "table": definition.to_string(), "partitions": partitions })
        .to_string()
}

/// The table has no location or owner, and its partitions no locations.
pub(super) fn read(bytes: &[u8], default_name: &str) -> Result<(Table, Vec<Partition>)> {
    let read = || {
        let file: Value = serde_json::from_slice(bytes).ok()?;
        let inner = |value: &Value| serde_json::from_str::<Value>(value.as_str()?).ok();
        let table = read_table(&inner(&file["table"])?)?;
        let partitions = file["partitions"].as_array()?.iter().map(|partition| {
            read_partition(&inner(partition)?, default_name)
                .filter(|partition| partition.values.len() == table.partition_columns.len())
        });
        let partitions = partitions.collect::<Option<_>>()?;
        Some((table, partitions))
    };
    read().ok_or_else(|| error!(Corrupt, "not the metadata of an exported table"))
}

fn read_text(field: &Value) -> Option<String> {
    field["str"].as_str().map(str::to_owned)
}

fn read_list<T>(field: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    field["lst"].as_array().into_iter().flatten().skip(2).map(item).collect()
}

fn read_map(field: &Value) -> Properties {
    serde_json::from_value(field["map"][3].clone()).unwrap_or_default()
}

fn read_columns(field: &Value) -> Option<Vec<Column>> {
    read_list(field, |column| {
        let (name, ty) = (read_text(&column["1"])?, read_text(&column["2"])?);
        let (name, ty) = (name.to_lowercase(), ty.to_lowercase().parse().ok()?);
        Some(Column { name, ty, comment: read_text(&column["3"]) })
    })
}

fn read_format(storage: &Value) -> Option<StorageFormat> {
    let serde = &storage["7"]["rec"];
    let mut serde_properties = read_map(&serde["3"]);
    serde_properties.retain(|key, value| (key.as_str(), value.as_str()) != DEFAULT_SEPARATOR);
    Some(StorageFormat {
        serde: read_text(&serde["2"])?,
        input_format: read_text(&storage["3"])?,
        output_format: read_text(&storage["4"])?,
        serde_properties,
    })
}

fn read_table(table: &Value) -> Option<Table> {
    let storage = &table["7"]["rec"];
    let count = storage["6"]["i32"].as_i64().and_then(|count| u32::try_from(count).ok());
    let columns = read_list(&storage["8"], |name| Some(name.as_str()?.to_lowercase()))?;
    let sorted_by = read_list(&storage["9"], |order| {
        Some(SortColumn {
            name: read_text(&order["1"])?.to_lowercase(),
            descending: order["2"]["i32"] == 0,
        })
    })?;
    let count = count.filter(|count| *count > 0 && !columns.is_empty());
    Some(Table {
        name: TableName::new(read_text(&table["2"])?, read_text(&table["1"])?.to_lowercase()),
        columns: read_columns(&storage["1"])?,
        partition_columns: read_columns(&table["8"])?,
        format: read_format(storage)?,
        buckets: count.map(|count| Buckets { columns, sorted_by, count }),
        properties: read_map(&table["9"]),
        ..Table::default()
    })
}

fn read_partition(partition: &Value, default_name: &str) -> Option<Partition> {
    let storage = &partition["6"]["rec"];
    let value =
        |value: &Value| Some(Some(value.as_str()?.to_owned()).filter(|text| text != default_name));
    Some(Partition {
        values: read_list(&partition["1"], value)?,
        location: String::new(),
        format: read_format(storage)?,
        columns: read_columns(&storage["1"])?,
        created: partition["4"]["i32"].as_i64()?,
    })
}
