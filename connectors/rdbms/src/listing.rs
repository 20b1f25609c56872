//! The small results of system tables and SHOW.

use arrow::array::RecordBatch;
use skep_model::{Column, HiveType, Result};

pub(crate) fn texts(names: &[&str]) -> Vec<Column> {
    names.iter().map(|name| Column::new(*name, HiveType::String)).collect()
}

/// Rows of text, cast to the types of `columns`.
pub(crate) fn batches(
    columns: &[Column],
    rows: Vec<Vec<Option<String>>>,
) -> Result<Vec<RecordBatch>> {
    Ok(vec![skep_expr::cast_rows(columns, &rows)?])
}
