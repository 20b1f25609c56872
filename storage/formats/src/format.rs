//! A table's classes and properties, resolved to the code that reads and writes its files.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::datasource::physical_plan::FileSource;
use object_store::{ObjectMeta, ObjectStore};
use skep_model::{Column, Properties, QueryContext, Result, StorageFormat, bail};

use crate::{FileWriter, FooterCache};

/// How the files of one table or partition are read and written. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Format {}

impl Format {
    /// How much of a file [`Self::check_file`] needs.
    pub const HEAD_LENGTH: usize = 256;

    /// `columns` are the ones that the files were written with: a partition's own, or the table's.
    /// An unknown SerDe or input format is refused by name.
    pub fn resolve(
        storage: &StorageFormat,
        _table_properties: &Properties,
        _columns: &[Column],
        _context: &QueryContext,
    ) -> Result<Self> {
        bail!(Unsupported, "SerDe {} is not supported", storage.serde)
    }

    /// A source for `FileScanConfig`, whose schema is `columns` (the table's, today) and then
    /// `partition_columns`. The config needs no compression type and no expression adapter.
    pub fn source(
        &self,
        _columns: &[Column],
        _partition_columns: &[Column],
        _footers: &FooterCache,
    ) -> Arc<dyn FileSource> {
        unreachable!()
    }

    /// What a file's footer tells of `columns` (the table's). All that is marked exact is exact.
    /// Formats without a footer cost no I/O, and give an estimate of rows from the file's size.
    pub async fn statistics(
        &self,
        _store: &Arc<dyn ObjectStore>,
        _file: &ObjectMeta,
        _columns: &[Column],
        _footers: &FooterCache,
    ) -> Result<Statistics> {
        unreachable!()
    }

    /// Starts one file, of the columns given to [`Self::resolve`].
    pub fn writer(&self) -> Result<FileWriter> {
        unreachable!()
    }

    /// What a written file's name must end with, such as `.gz`. As in Hive, it is often empty.
    pub fn extension(&self) -> &'static str {
        ""
    }

    /// Refuses a file given to LOAD DATA that is of another format. `head` is its first
    /// [`Self::HEAD_LENGTH`] bytes, or all of a shorter file.
    pub fn check_file(&self, _name: &str, _head: &[u8]) -> Result<()> {
        Ok(())
    }
}
