//! What a file that belongs to no table says of itself.

use std::sync::Arc;

use object_store::{ObjectMeta, ObjectStore};
use skep_model::{Column, Result};

use crate::file::{File, decode};
use crate::format::format_of_head;
use crate::scan::in_file;
use crate::{FooterCache, Format, avro, orc, parquet};

/// A file's format by its name in `STORED AS`, and the columns that it records. Only ORC, Parquet
/// and Avro files record any.
pub async fn detect(
    store: &Arc<dyn ObjectStore>,
    meta: &ObjectMeta,
) -> Result<(&'static str, Vec<Column>)> {
    let (file, footers) = (File::new(store, meta), FooterCache::new(0));
    let head = 0..meta.size.min(Format::HEAD_LENGTH as u64);
    let format = format_of_head(&file.fetch(&[head]).await?[0], true);
    let columns = match format {
        "parquet" => parquet::stored_columns(&file, &footers).await,
        "orc" => orc::stored_columns(file, &footers).await,
        "avro" => decode(move || avro::stored_columns(&file)).await,
        _ => Ok(Vec::new()),
    };
    Ok((format, columns.map_err(|error| in_file(error, meta))?))
}
