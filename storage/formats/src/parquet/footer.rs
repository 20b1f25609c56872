//! A file's footer, edited so that parquet-rs reads what Hive would.
//!
//! INT96 becomes twelve plain bytes, since Arrow's timestamps cannot hold its range. Column names
//! become lower case. Statistics that would mislead are removed.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, PageIndexPolicy, ParquetMetaData,
    ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};
use skep_model::{Error, Result};

use crate::FooterCache;
use crate::calendar::GREGORIAN_START;
use crate::file::{File, damaged};

/// DataFusion skips our conversions if a file's schema, with its keys, equals the table's.
const EDITED: &str = "skep.edited";

#[derive(Debug)]
pub(super) struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    pub schema: Schema,
    /// For each column, whether it may hold a date on which calendars disagree.
    pub has_ancient_dates: Vec<bool>,
}

impl Footer {
    pub async fn load(file: &File, cache: &FooterCache) -> Result<Arc<Self>> {
        if let Some(footer) = cache.get(&file.meta) {
            return Ok(footer);
        }
        let footer = Self::read(file).await.map_err(from_parquet)?;
        let bytes = footer.metadata.memory_size();
        Ok(cache.put(&file.meta, footer, bytes))
    }

    async fn read(file: &File) -> ParquetResult<Self> {
        let mut reader = Reader { file: file.clone(), metadata: None };
        let stored = ParquetMetaDataReader::new()
            .with_prefetch_hint(Some(64 << 10))
            .load_and_finish(&mut reader, file.meta.size)
            .await?;
        let root = stored.file_metadata().schema_descr().root_schema_ptr();
        let edited = with_schema(&stored, for_reading(&root, 0)?, Some(EDITED))?;
        let mut indexed = ParquetMetaDataReader::new_with_metadata(edited)
            .with_page_index_policy(PageIndexPolicy::Optional);
        indexed.load_page_index(&mut reader).await?;
        let metadata = indexed.finish()?;

        let leaves = metadata.file_metadata().schema_descr();
        let schema = parquet_to_arrow_schema(leaves, None)?;
        let mut has_ancient_dates = vec![false; schema.fields().len()];
        for (leaf, chunk) in
            metadata.row_groups().iter().flat_map(|it| it.columns().iter().enumerate())
        {
            let is_modern = matches!(chunk.statistics(), Some(Statistics::Int32(range))
                if range.min_opt().is_some_and(|&first| first >= GREGORIAN_START));
            if chunk.column_descr().converted_type() == ConvertedType::DATE && !is_modern {
                has_ancient_dates[leaves.get_column_root_idx(leaf)] = true;
            }
        }
        Ok(Self { metadata: Arc::new(metadata), schema, has_ancient_dates })
    }

    /// Whether a row group has values of the column, and does not say between which.
    pub fn lacks_a_range(&self, name: &str) -> bool {
        let leaves = self.metadata.file_metadata().schema_descr().columns();
        let Some(leaf) = leaves.iter().position(|leaf| leaf.path().parts() == [name]) else {
            return true;
        };
        self.metadata.row_groups().iter().any(|group| {
            group.column(leaf).statistics().is_none_or(|known| {
                let has_range = known.min_bytes_opt().and(known.max_bytes_opt()).is_some();
                !has_range && known.null_count_opt() != Some(group.num_rows() as u64)
            })
        })
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        let pairs = self.metadata.file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }
}

pub(super) fn from_parquet(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<Error>() => {
            cause.downcast().map_or_else(damaged, |ours| *ours)
        }
        other => damaged(other),
    }
}

fn for_reading(stored: &TypePtr, depth: usize) -> ParquetResult<TypePtr> {
    let mut edited = stored.as_ref().clone();
    let info = stored.get_basic_info();
    let name = if depth == 1 { info.name().to_lowercase() } else { info.name().into() };
    let id = info.has_id().then(|| info.id());
    match &mut edited {
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(|field| for_reading(field, depth + 1));
            let mut group = Type::group_type_builder(&name)
                .with_fields(fields.collect::<ParquetResult<_>>()?)
                .with_logical_type(info.logical_type_ref().cloned())
                .with_converted_type(info.converted_type())
                .with_id(id);
            if info.has_repetition() {
                group = group.with_repetition(info.repetition());
            }
            group.build()
        }
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            if *physical_type == Physical::INT96 {
                (*physical_type, *type_length) = (Physical::FIXED_LEN_BYTE_ARRAY, 12);
            }
            // Hive reads all 32 bits of a small unsigned number.
            let (logical, converted) = match info.converted_type() {
                ConvertedType::UINT_8 | ConvertedType::UINT_16 => (None, ConvertedType::UINT_32),
                converted => (info.logical_type_ref().cloned(), converted),
            };
            Type::primitive_type_builder(&name, *physical_type)
                .with_repetition(info.repetition())
                .with_logical_type(logical)
                .with_converted_type(converted)
                .with_length(*type_length)
                .with_precision(*precision)
                .with_scale(*scale)
                .with_id(id)
                .build()
        }
    }
    .map(Arc::new)
}

/// The same file under a schema of the same shape. Page indexes are pointed to, and not loaded.
pub(super) fn with_schema(
    stored: &ParquetMetaData,
    root: TypePtr,
    added_key: Option<&str>,
) -> ParquetResult<ParquetMetaData> {
    let schema = Arc::new(SchemaDescriptor::new(root));
    let row_group = |group: &RowGroupMetaData| {
        let chunks = group.columns().iter().zip(schema.columns());
        let chunks = chunks.map(|(chunk, column)| with_column(chunk, column.clone()));
        let mut builder = RowGroupMetaData::builder(schema.clone())
            .set_num_rows(group.num_rows())
            .set_total_byte_size(group.total_byte_size())
            .set_column_metadata(chunks.collect::<ParquetResult<_>>()?);
        if let Some(ordinal) = group.ordinal() {
            builder = builder.set_ordinal(ordinal);
        }
        builder.build()
    };
    let row_groups = stored.row_groups().iter().map(row_group).collect::<ParquetResult<_>>()?;
    let file = stored.file_metadata();
    let pairs = file.key_value_metadata().into_iter().flatten();
    let pairs = pairs.filter(|pair| pair.key != ARROW_SCHEMA_META_KEY).cloned();
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(String::from),
        Some(pairs.chain(added_key.map(|key| KeyValue::new(key.into(), String::new()))).collect()),
        schema.clone(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, row_groups))
}

fn with_column(
    chunk: &ColumnChunkMetaData,
    column: ColumnDescPtr,
) -> ParquetResult<ColumnChunkMetaData> {
    if chunk.data_page_offset() < 0
        || chunk.dictionary_page_offset().is_some_and(|offset| offset < 0)
        || chunk.compressed_size() < 0
    {
        return Err(ParquetError::General("a column has a negative offset".into()));
    }
    let misleads = match chunk.column_type() {
        stored if stored != column.physical_type() => true,
        // Their ranges leave out NaN, which Hive orders above all numbers.
        Physical::FLOAT | Physical::DOUBLE => true,
        // Old writers compared bytes as signed.
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
            chunk.statistics().is_some_and(Statistics::is_min_max_deprecated)
        }
        _ => false,
    };
    let mut builder = ColumnChunkMetaData::builder(column)
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_compression(chunk.compression())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        // Some writers say 0 for none.
        .set_dictionary_page_offset(chunk.dictionary_page_offset().filter(|&offset| offset > 0))
        .set_offset_index_offset(chunk.offset_index_offset())
        .set_offset_index_length(chunk.offset_index_length())
        .set_unencoded_byte_array_data_bytes(chunk.unencoded_byte_array_data_bytes());
    if let Some(encodings) = chunk.page_encoding_stats() {
        builder = builder.set_page_encoding_stats(encodings.clone());
    }
    if let Some(statistics) = chunk.statistics().filter(|_| !misleads) {
        builder = builder
            .set_statistics(statistics.clone())
            .set_column_index_offset(chunk.column_index_offset())
            .set_column_index_length(chunk.column_index_length())
            .set_bloom_filter_offset(chunk.bloom_filter_offset())
            .set_bloom_filter_length(chunk.bloom_filter_length());
    }
    builder.build()
}

/// A file as parquet-rs reads it.
pub(super) struct Reader {
    pub file: File,
    pub metadata: Option<Arc<ParquetMetaData>>,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|fetched| Ok(fetched?.remove(0))).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let external = |error| ParquetError::External(Box::new(error));
        async move { self.file.fetch(&ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let missing = || ParquetError::General("the footer has not been read".into());
        std::future::ready(self.metadata.clone().ok_or_else(missing)).boxed()
    }
}
