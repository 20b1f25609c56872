//! Partition values, between the text that the metastore keeps and typed columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::record_batch::RecordBatchOptions;
use skep_expr::{Options, cast_array};
use skep_fs::Location;
use skep_metastore::PartitionValues;
use skep_model::{Column, DEFAULT_PARTITION, HiveType, QueryContext, Result, Table, error};

/// What stands for NULL in a partition's name.
pub(crate) fn default_name(query: &QueryContext) -> &str {
    query.setting("hive.exec.default.partition.name").unwrap_or(DEFAULT_PARTITION)
}

/// `a=1/b=x`, escaped.
pub(crate) fn name(query: &QueryContext, columns: &[Column], values: &[Option<String>]) -> String {
    skep_model::partition_name(columns, values, default_name(query))
}

pub(crate) fn table_directory(table: &Table) -> Result<Location> {
    let no_files = || error!(Invalid, "Table {} is not kept in files", table.name);
    table.location.as_ref().ok_or_else(no_files)?.parse()
}

/// As in Hive, empty text goes to the default partition too.
pub(crate) fn stored_value(query: &QueryContext, text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty() && *text != default_name(query)).map(str::to_owned)
}

/// One row for each partition, as a query sees it. As in Hive, the default partition is NULL
/// unless the column is text, when it is its name.
pub(crate) fn values_batch<'a>(
    query: &QueryContext,
    columns: &[Column],
    partitions: impl ExactSizeIterator<Item = &'a PartitionValues> + Clone,
) -> Result<RecordBatch> {
    let options = Options::of(query)?;
    let arrays = columns.iter().enumerate().map(|(index, column)| {
        let default = column.ty.is_text().then(|| default_name(query));
        let texts = partitions.clone().map(|values| values[index].as_deref().or(default));
        let texts: ArrayRef = Arc::new(texts.collect::<StringViewArray>());
        match column.ty {
            // A cast would take any text for true in Hive 2.
            HiveType::Boolean => {
                let parse = |text: Option<&str>| skep_expr::parse::boolean(text?.as_bytes());
                let flags = texts.as_string_view().iter().map(parse);
                Ok(Arc::new(flags.collect::<datafusion::arrow::array::BooleanArray>()) as ArrayRef)
            }
            _ => cast_array(&texts, &HiveType::String, &column.ty, &options),
        }
    });
    let arrays = arrays.collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(partitions.len()));
    Ok(RecordBatch::try_new_with_options(Column::schema(columns), arrays, &rows)?)
}

/// The text to keep for one row of a partition column.
pub(crate) fn value_of(
    query: &QueryContext,
    array: &ArrayRef,
    ty: &HiveType,
    row: usize,
) -> Result<Option<String>> {
    let text = cast_array(&array.slice(row, 1), ty, &HiveType::String, &Options::of(query)?)?;
    let value = stored_value(query, text.as_string_view().iter().next().flatten());
    Ok(value.map(|text| canonical(ty, text)))
}

/// A partition's values as an insert of its rows would spell them.
pub(crate) fn respelled(
    query: &QueryContext,
    table: &Table,
    values: &PartitionValues,
) -> Result<PartitionValues> {
    let columns = &table.partition_columns;
    let row = values_batch(query, columns, std::iter::once(values))?;
    let typed = columns.iter().zip(row.columns());
    typed.map(|(column, array)| value_of(query, array, &column.ty, 0)).collect()
}

/// A value that a cast has printed, as Hive spells it in a partition's name.
pub(crate) fn canonical(ty: &HiveType, text: String) -> String {
    match ty {
        HiveType::Boolean => text.to_lowercase(),
        HiveType::Decimal(..) if text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        HiveType::Char(length) => format!("{text:0$}", *length as usize),
        _ => text,
    }
}
