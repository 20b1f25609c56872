//! Readers and writers of Hive's file formats.
//!
//! The engine resolves a table's or a partition's [`StorageFormat`](skep_model::StorageFormat) to
//! a [`Format`]. That gives the `FileSource` at the leaves of a query's plan, the statistics that
//! planning uses, and the [`FileWriter`] at the root of an insert. This crate reads files
//! through `ObjectStore` alone, and knows nothing of the metastore.
//!
//! As in Hive, a format is a *container* (lines, SequenceFile, RCFile) and a *SerDe* that gives
//! meaning to its records. ORC, Parquet and Avro are both at once.

mod arrays;
mod avro;
mod calendar;
mod catalog;
mod cells;
mod compression;
mod containers;
mod detect;
mod evolution;
mod file;
mod footers;
mod format;
mod orc;
mod parquet;
mod plain_text;
mod row_codec;
mod scan;
mod serdes;
mod settings;
#[cfg(test)]
mod tests;
mod values;
pub mod varint;
mod writer;

pub use catalog::{
    AVRO_SCHEMA_LITERAL, avro_schema_literal, avro_schema_url, class, serde_columns, stored_as,
};
pub use compression::Codec;
pub use detect::detect;
pub use footers::FooterCache;
pub use format::Format;
pub use orc::acid::is_in_transaction_folder;
pub use plain_text::plain_text;
pub use row_codec::RowCodec;
pub use serdes::splitting_characters;
pub use writer::FileWriter;
