//! The small results of system tables and SHOW.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use skep_expr::{Options, cast_array};
use skep_model::{Column, HiveType, Result};

pub(crate) fn texts(names: &[&str]) -> Vec<Column> {
    names.iter().map(|name| Column::new(*name, HiveType::String)).collect()
}

/// Rows of text, cast to the types of `columns`.
pub(crate) fn batches(
    columns: &[Column],
    rows: Vec<Vec<Option<String>>>,
) -> Result<Vec<RecordBatch>> {
    let array = |(at, column): (usize, &Column)| {
        let texts: ArrayRef =
            Arc::new(StringViewArray::from_iter(rows.iter().map(|row| row[at].as_deref())));
        cast_array(&texts, &HiveType::String, &column.ty, &Options::default())
    };
    let arrays = columns.iter().enumerate().map(array).collect::<Result<_>>()?;
    Ok(vec![RecordBatch::try_new(Column::schema(columns), arrays)?])
}
