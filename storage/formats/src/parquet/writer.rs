//! Writes Parquet in the physical types that every Hive reads.
//!
//! parquet-rs cannot write INT96 from Arrow, so those columns are written as twelve plain bytes,
//! whose pages are the same, and the footer is then written again with their true type.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{self, Compression, LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataWriter};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use skep_expr::time::split_days;
use skep_model::{Column, Error, HiveType, Result, TIMESTAMP, TIMESTAMP_LOCAL_TZ, bail, error};

use super::columns::{EPOCH_JULIAN_DAY, nanos_per};
use super::footer::with_schema;
use super::{HIVE_TYPES, PROLEPTIC_DATES};
use crate::arrays::{decimal_bytes, map_leaves};
use crate::calendar::{Clock, LEGACY_ZONE_CONVERSION, WRITER_ZONE};
use crate::scan::in_column;
use crate::settings::Settings;
use crate::writer::Encoder;

/// Few enough that a file of a million rows keeps several cores busy.
const ROW_GROUP_ROWS: usize = 1 << 18;
const ROW_GROUP_BYTES: usize = 128 << 20;
const MAX_DICTIONARY_VALUES: usize = ROW_GROUP_ROWS / 4;

pub(super) struct Writer {
    inner: ArrowWriter<Vec<u8>>,
    layout: Layout,
    /// What `inner` was made with, until the first rows have been seen.
    untuned: Option<(WriterProperties, SchemaDescriptor)>,
    /// The schema for the footer, if it differs from that of `inner`.
    true_schema: Option<TypePtr>,
}

#[derive(Clone, Copy)]
struct Layout {
    clock: Clock,
    /// The unit of 64-bit timestamps, if they are asked for instead of INT96.
    time_unit: Option<TimeUnit>,
}

fn failed(cause: ParquetError) -> Error {
    error!(Data, "cannot write Parquet: {cause}")
}

impl Writer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let time_unit = match settings.get("hive.parquet.timestamp.time.unit").unwrap_or("micros") {
            _ if settings.flag("hive.parquet.write.int64.timestamp") != Some(true) => None,
            "millis" => Some(TimeUnit::Millisecond),
            "micros" => Some(TimeUnit::Microsecond),
            "nanos" => Some(TimeUnit::Nanosecond),
            other => bail!(Invalid, "hive.parquet.timestamp.time.unit cannot be '{other}'"),
        };
        let is_hybrid = settings.writes_hybrid_calendar("hive.parquet.date.proleptic.gregorian");
        // Hive shifts INT96 by a zone only in files that parquet-mr wrote.
        let layout = Layout { clock: Clock::wall(is_hybrid), time_unit };
        let columns = &settings.columns;
        let schema = layout.schema(columns, Physical::FIXED_LEN_BYTE_ARRAY)?;
        let true_schema = Some(layout.schema(columns, Physical::INT96)?).filter(|it| *it != schema);
        let leaves = SchemaDescriptor::new(schema);

        let types = HiveType::Union(columns.iter().map(|column| column.ty.clone()).collect());
        let metadata = vec![
            KeyValue::new(WRITER_ZONE.into(), layout.clock.zone().to_string()),
            KeyValue::new(LEGACY_ZONE_CONVERSION.into(), "true".to_string()),
            KeyValue::new(PROLEPTIC_DATES.into(), (!is_hybrid).to_string()),
            KeyValue::new(HIVE_TYPES.into(), types.to_string()),
        ];
        let row_group_bytes = settings.number("parquet.block.size")?.unwrap_or(ROW_GROUP_BYTES);
        let mut properties = WriterProperties::builder()
            .set_compression(compression(settings)?)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(row_group_bytes.clamp(1, ROW_GROUP_BYTES)))
            .set_write_batch_size(4096)
            .set_key_value_metadata(Some(metadata));
        for leaf in leaves.columns() {
            if leaf.type_length() == 12 && leaf.logical_type_ref().is_none() {
                let path = leaf.path().clone();
                properties =
                    properties.set_column_statistics_enabled(path, EnabledStatistics::None);
            }
        }
        let empty = layout.stored(&RecordBatch::new_empty(Column::schema(columns.iter())))?;
        let properties = properties.build();
        let inner = arrow_writer(properties.clone(), leaves.clone(), &empty)?;
        Ok(Self { inner, layout, untuned: Some((properties, leaves)), true_schema })
    }

    fn take_bytes(&mut self) -> Vec<u8> {
        self.untuned = None;
        std::mem::take(self.inner.inner_mut())
    }
}

fn arrow_writer(
    properties: WriterProperties,
    leaves: SchemaDescriptor,
    sample: &RecordBatch,
) -> Result<ArrowWriter<Vec<u8>>> {
    let mut properties = properties.into_builder();
    for (field, array) in sample.schema_ref().fields().iter().zip(sample.columns()) {
        if is_too_varied(array)? {
            properties =
                properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        // The range of text that is in no order would rule nothing out, and is slow to find.
        if array.as_string_view_opt().is_some_and(is_in_no_order) {
            let name = field.name().as_str().into();
            properties = properties.set_column_statistics_enabled(name, EnabledStatistics::None);
        }
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true)
        .with_parquet_schema(leaves);
    ArrowWriter::try_new_with_options(Vec::new(), sample.schema(), options).map_err(failed)
}

/// Whether a column seems to have so many values that a dictionary would cost more than it saves.
fn is_too_varied(sample: &ArrayRef) -> Result<bool> {
    let drawn = sample.len() - sample.null_count();
    if drawn < 1000 || sample.data_type().is_nested() {
        return Ok(false);
    }
    let mut hashes = vec![0; sample.len()];
    create_hashes([sample], &RandomState::default(), &mut hashes)?;
    hashes.sort_unstable();
    hashes.dedup();
    // Among `n` draws from `d` values, about `n² / 2d` are repeats.
    Ok(drawn.saturating_sub(hashes.len()) * 2 * MAX_DICTIONARY_VALUES < drawn * drawn)
}

fn is_in_no_order(sample: &StringViewArray) -> bool {
    const STEP: usize = 30;
    let texts: Vec<_> = sample.iter().flatten().step_by(STEP).collect();
    let count = |order| texts.array_windows().filter(|[a, b]| a.cmp(b) == order).count();
    texts.len() >= STEP && count(Ordering::Less).min(count(Ordering::Greater)) > texts.len() / 4
}

fn compression(settings: &Settings) -> Result<Compression> {
    let name = settings.get("parquet.compression").unwrap_or("uncompressed");
    Ok(match name.to_ascii_lowercase().as_str() {
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(Default::default()),
        "zstd" => Compression::ZSTD(Default::default()),
        "brotli" => Compression::BROTLI(Default::default()),
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        _ => bail!(Unsupported, "parquet.compression {name} is not supported"),
    })
}

impl Layout {
    fn schema(self, columns: &[Column], int96: Physical) -> Result<TypePtr> {
        let field = |Column { name, ty, .. }: &Column| {
            self.field(name, ty, Repetition::OPTIONAL, int96).map_err(|it| in_column(it, name))
        };
        let fields = columns.iter().map(field).collect::<Result<_>>()?;
        Ok(Type::group_type_builder("hive_schema")
            .with_fields(fields)
            .build()
            .map_err(failed)?
            .into())
    }

    fn field(
        self,
        name: &str,
        ty: &HiveType,
        repetition: Repetition,
        int96: Physical,
    ) -> Result<TypePtr> {
        let plain =
            |physical| Type::primitive_type_builder(name, physical).with_repetition(repetition);
        let marked = |physical, logical| plain(physical).with_logical_type(Some(logical)).build();
        let child = |name: &str, ty| self.field(name, ty, Repetition::OPTIONAL, int96);
        let group = |name, repetition, logical, fields| {
            let group = Type::group_type_builder(name).with_repetition(repetition);
            group.with_logical_type(logical).with_fields(fields).build()
        };
        let collection = |logical, item_name, fields| {
            let items = group(item_name, Repetition::REPEATED, None, fields)?;
            group(name, repetition, Some(logical), vec![items.into()])
        };
        let built = match ty {
            HiveType::Boolean => plain(Physical::BOOLEAN).build(),
            HiveType::TinyInt => marked(Physical::INT32, LogicalType::integer(8, true)),
            HiveType::SmallInt => marked(Physical::INT32, LogicalType::integer(16, true)),
            HiveType::Int => plain(Physical::INT32).build(),
            HiveType::BigInt => plain(Physical::INT64).build(),
            HiveType::Float => plain(Physical::FLOAT).build(),
            HiveType::Double => plain(Physical::DOUBLE).build(),
            // Hive reads decimals held in integers only from version 4.
            &HiveType::Decimal(precision, scale) => plain(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
                .with_length(decimal_bytes(precision) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
                .build(),
            text if text.is_text() => marked(Physical::BYTE_ARRAY, LogicalType::String),
            HiveType::Binary => plain(Physical::BYTE_ARRAY).build(),
            HiveType::Date => marked(Physical::INT32, LogicalType::Date),
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let unit = self.time_unit.map(|unit| match unit {
                    TimeUnit::Nanosecond => basic::TimeUnit::NANOS,
                    TimeUnit::Microsecond => basic::TimeUnit::MICROS,
                    _ => basic::TimeUnit::MILLIS,
                });
                let is_instant = *ty == HiveType::TimestampLocalTz;
                match unit {
                    Some(unit) => marked(Physical::INT64, LogicalType::timestamp(is_instant, unit)),
                    None if int96 == Physical::INT96 => plain(int96).build(),
                    None => plain(int96).with_length(12).build(),
                }
            }
            HiveType::Array(element) => {
                collection(LogicalType::List, "list", vec![child("element", element)?])
            }
            HiveType::Map(key, value) => {
                let key = self.field("key", key, Repetition::REQUIRED, int96)?;
                collection(LogicalType::Map, "key_value", vec![key, child("value", value)?])
            }
            HiveType::Struct(fields) => {
                let fields = fields.iter().map(|(name, ty)| child(name, ty));
                group(name, repetition, None, fields.collect::<Result<_>>()?)
            }
            _ => bail!(Unsupported, "Parquet cannot hold values of type {ty}"),
        };
        Ok(built.map_err(failed)?.into())
    }

    /// `batch` in the Arrow types that parquet-rs writes as [`Self::field`] says.
    fn stored(self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(field, array): (&arrow::datatypes::FieldRef, &ArrayRef)| {
            Ok((field.name().clone(), map_leaves(array, &|leaf| self.leaf(leaf))?, true))
        };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(column);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    }

    fn leaf(self, array: &ArrayRef) -> Result<ArrayRef> {
        let is_time = [TIMESTAMP, TIMESTAMP_LOCAL_TZ].contains(array.data_type());
        if let Some(unit) = self.time_unit.filter(|_| is_time) {
            // As in Hive, a time beyond the unit's range is NULL.
            let ticks = (array.as_primitive::<Decimal128Type>())
                .unary_opt::<_, Int64Type>(|time| time.div_euclid(nanos_per(unit)).try_into().ok());
            return Ok(cast(&ticks, &DataType::Timestamp(unit, None))?);
        }
        let array = self.clock.stored(array);
        if !is_time {
            return Ok(array);
        }
        let mut bytes = Vec::with_capacity(array.len() * 12);
        for &time in array.as_primitive::<Decimal128Type>().values() {
            let (days, nanos) = split_days(time);
            bytes.extend(nanos.to_le_bytes());
            bytes.extend(days.wrapping_add(EPOCH_JULIAN_DAY).to_le_bytes());
        }
        Ok(Arc::new(FixedSizeBinaryArray::try_new(12, bytes.into(), array.nulls().cloned())?))
    }
}

impl Encoder for Writer {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let batch = self.layout.stored(batch)?;
        if let Some((properties, leaves)) = self.untuned.take() {
            self.inner = arrow_writer(properties, leaves, &batch)?;
        }
        if self.inner.in_progress_rows() + batch.num_rows() >= ROW_GROUP_ROWS {
            let bytes = self.inner.in_progress_size();
            self.inner.inner_mut().reserve(bytes + bytes / 8);
        }
        self.inner.write(&batch).map_err(failed)?;
        *out = self.take_bytes();
        Ok(())
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.inner.flush().map_err(failed)?;
        *out = self.take_bytes();
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.inner.memory_size()
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let metadata = self.inner.finish().map_err(failed)?;
        *out = self.take_bytes();
        if let (Some(schema), Some(&[a, b, c, d, ..])) =
            (self.true_schema.take(), out.last_chunk::<8>())
        {
            out.truncate(out.len() - 8 - u32::from_le_bytes([a, b, c, d]) as usize);
            let metadata = with_schema(&metadata, schema, None).map_err(failed)?;
            ParquetMetaDataWriter::new(out, &metadata).finish().map_err(failed)?;
        }
        Ok(())
    }
}
