//! Writes a file. Rows wait in memory as Arrow until they fill a stripe.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::compute::{BatchCoalescer, concat};
use arrow::datatypes::Decimal128Type;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CalendarKind, CompressionKind};
use prost_orc::Message;
use skep_expr::time::split_seconds;
use skep_model::{HiveType, Result, TIMESTAMP, bail};

use super::column_writer::{EncodedColumn, Groups, encode};
use super::stream::{Compression, MAX_CHUNK_BYTES};
use super::summary::Summary;
use crate::arrays::map_leaves;
use crate::calendar::Clock;
use crate::settings::Settings;
use crate::writer::Encoder;

const MAGIC: &str = "ORC";
pub(super) const SOFTWARE: &str = "Skep";
/// No writer has registered this id, so readers assume none of the known writers' faults.
const WRITER_ID: u32 = u32::MAX;
/// The first version that writers other than Java's may state.
const WRITER_VERSION: u32 = 6;
const STRIPE_BYTES: usize = 64 << 20;
const STRIPE_ROWS: usize = 1 << 20;

pub(super) struct Writer {
    /// By column id. The first is the row's.
    types: Vec<HiveType>,
    compression: Compression,
    stride: usize,
    stripe_bytes: usize,
    is_hybrid: bool,
    waiting: Vec<StructArray>,
    waiting_rows: usize,
    waiting_bytes: usize,
    written: u64,
    footer: proto::Footer,
    stripe_statistics: Vec<proto::StripeStatistics>,
    summaries: Vec<Summary>,
}

impl Writer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let name = settings.get("orc.compress").or(settings.get("hive.exec.orc.default.compress"));
        let name = name.unwrap_or("ZLIB").to_ascii_uppercase();
        let Some(kind) =
            CompressionKind::from_str_name(&name).filter(|it| *it != CompressionKind::Lzo)
        else {
            bail!(Unsupported, "orc.compress {name} is not supported");
        };
        let chunk_bytes = settings.number("orc.compress.size")?.unwrap_or(256 << 10);
        let stride: u32 = settings.number("orc.row.index.stride")?.unwrap_or(10_000);
        let stride = if settings.flag("orc.create.index") == Some(false) { 0 } else { stride };
        let is_hybrid = settings.writes_hybrid_calendar("orc.proleptic.gregorian");
        let calendar = if is_hybrid {
            CalendarKind::JulianGregorian
        } else {
            CalendarKind::ProlepticGregorian
        };

        let fields = settings.columns.iter().map(|column| (column.name.clone(), column.ty.clone()));
        let (mut types, mut stored) = (Vec::new(), Vec::new());
        flatten(&HiveType::Struct(fields.collect()), &mut types, &mut stored)?;
        Ok(Self {
            summaries: vec![Summary::default(); types.len()],
            types,
            compression: Compression {
                kind,
                chunk_bytes: chunk_bytes.clamp(1024, MAX_CHUNK_BYTES - 1),
            },
            stride: stride as usize,
            stripe_bytes: settings
                .number("orc.stripe.size")?
                .unwrap_or(STRIPE_BYTES)
                .min(STRIPE_BYTES),
            is_hybrid,
            waiting_rows: 0,
            waiting: Vec::new(),
            waiting_bytes: 0,
            written: 0,
            footer: proto::Footer {
                header_length: Some(MAGIC.len() as u64),
                types: stored,
                number_of_rows: Some(0),
                row_index_stride: Some(stride),
                writer: Some(WRITER_ID),
                calendar: Some(calendar as i32),
                software_version: Some(SOFTWARE.into()),
                ..Default::default()
            },
            stripe_statistics: Vec::new(),
        })
    }

    fn start(&mut self, out: &mut Vec<u8>) {
        if self.written == 0 {
            out.extend(MAGIC.as_bytes());
            self.written = MAGIC.len() as u64;
        }
    }

    /// Appends a compressed message, and returns its length.
    fn put(&self, message: &impl Message, out: &mut Vec<u8>) -> Result<Option<u64>> {
        let start = out.len();
        self.compression.compress(&message.encode_to_vec(), out)?;
        Ok(Some((out.len() - start) as u64))
    }

    fn write_stripe(&mut self, rows: ArrayRef, out: &mut Vec<u8>) -> Result<()> {
        let rows = map_leaves(&rows, &|leaf| Ok(Clock::wall(self.is_hybrid).stored(leaf)))?;
        let hours_west = zone_that_holds(&rows)?;
        let stride = if self.stride == 0 { rows.len() } else { self.stride };
        let groups = Groups((0..rows.len()).step_by(stride).chain([rows.len()]).collect());
        let mut columns = Vec::new();
        encode(&rows, &self.types[0], &groups, -3600 * hours_west, &mut columns)?;

        self.start(out);
        let zone = if hours_west == 0 { "UTC".into() } else { format!("Etc/GMT+{hours_west}") };
        let mut footer = proto::StripeFooter { writer_timezone: Some(zone), ..Default::default() };
        let (start, mut data, mut data_streams) = (out.len(), Vec::new(), Vec::new());
        let mut col_stats = Vec::new();
        for (id, column) in columns.into_iter().enumerate() {
            let index = self.compress(id, &column, &mut data, &mut data_streams)?;
            if self.stride > 0 {
                footer.streams.push(stream(
                    id,
                    proto::stream::Kind::RowIndex,
                    self.put(&index, out)?,
                ));
            }
            footer.columns.push(proto::ColumnEncoding {
                kind: Some(column.encoding as i32),
                dictionary_size: column.dictionary_size,
                bloom_encoding: None,
            });
            let mut summary = Summary::default();
            column.groups.iter().for_each(|group| summary.add(group));
            col_stats.push(summary.to_proto(&self.types[id]));
            self.summaries[id].add(&summary);
        }
        let index_length = Some((out.len() - start) as u64);
        out.extend(&data);
        footer.streams.append(&mut data_streams);
        let footer_length = self.put(&footer, out)?;
        self.footer.stripes.push(proto::StripeInformation {
            offset: Some(self.written),
            index_length,
            data_length: Some(data.len() as u64),
            footer_length,
            number_of_rows: Some(rows.len() as u64),
            ..Default::default()
        });
        self.footer.number_of_rows = Some(self.footer.number_of_rows() + rows.len() as u64);
        self.stripe_statistics.push(proto::StripeStatistics { col_stats });
        self.written += (out.len() - start) as u64;
        Ok(())
    }

    /// Appends a column's streams to `data`, and returns its row index.
    fn compress(
        &self,
        id: usize,
        column: &EncodedColumn,
        data: &mut Vec<u8>,
        streams: &mut Vec<proto::Stream>,
    ) -> Result<proto::RowIndex> {
        let entries = column.groups.iter().map(|group| proto::RowIndexEntry {
            positions: Vec::new(),
            statistics: Some(group.to_proto(&self.types[id])),
        });
        let mut entries: Vec<_> = entries.collect();
        let Compression { kind, chunk_bytes } = self.compression;
        for encoded in &column.streams {
            let start = data.len();
            let chunks = self.compression.compress(&encoded.bytes, data)?;
            streams.push(stream(id, encoded.kind, Some((data.len() - start) as u64)));
            for (entry, (offset, rest)) in entries.iter_mut().zip(&encoded.marks) {
                match kind {
                    CompressionKind::None => entry.positions.push(*offset as u64),
                    _ if *offset == encoded.bytes.len() => {
                        entry.positions.extend([(data.len() - start) as u64, 0])
                    }
                    _ => entry.positions.extend(
                        [chunks[offset / chunk_bytes], offset % chunk_bytes].map(|it| it as u64),
                    ),
                }
                entry.positions.extend(rest);
            }
        }
        Ok(proto::RowIndex { entry: entries })
    }
}

fn stream(id: usize, kind: proto::stream::Kind, length: Option<u64>) -> proto::Stream {
    proto::Stream { kind: Some(kind as i32), column: Some(id as u32), length }
}

/// ORC cannot hold most of the last second before the epoch in the writer's zone. So a stripe with
/// such a time claims a zone, this many hours west, whose epoch it has no time just before.
fn zone_that_holds(rows: &ArrayRef) -> Result<i64> {
    let unfit = std::cell::Cell::new(0u32);
    map_leaves(rows, &|leaf| {
        if *leaf.data_type() == TIMESTAMP {
            let times = leaf.as_primitive::<Decimal128Type>().values().iter();
            for (seconds, nanos) in times.filter(|time| **time < 0).map(|&time| split_seconds(time))
            {
                if seconds > -13 * 3600 && (seconds + 1) % 3600 == 0 && nanos > 999_999 {
                    unfit.set(unfit.get() | 1 << (-(seconds + 1) / 3600));
                }
            }
        }
        Ok(leaf.clone())
    })?;
    match unfit.get().trailing_ones() {
        hours @ ..=12 => Ok(hours.into()),
        _ => bail!(Data, "ORC cannot hold the last second of every hour of 1969-12-31 together"),
    }
}

fn flatten(ty: &HiveType, types: &mut Vec<HiveType>, stored: &mut Vec<proto::Type>) -> Result<()> {
    let mut node = proto::Type::default();
    let mut children = Vec::new();
    let kind = match ty {
        HiveType::Boolean => Kind::Boolean,
        HiveType::TinyInt => Kind::Byte,
        HiveType::SmallInt => Kind::Short,
        HiveType::Int => Kind::Int,
        HiveType::BigInt => Kind::Long,
        HiveType::Float => Kind::Float,
        HiveType::Double => Kind::Double,
        HiveType::String => Kind::String,
        HiveType::Binary => Kind::Binary,
        HiveType::Date => Kind::Date,
        HiveType::Timestamp => Kind::Timestamp,
        HiveType::TimestampLocalTz => Kind::TimestampInstant,
        &HiveType::Decimal(precision, scale) => {
            (node.precision, node.scale) = (Some(precision.into()), Some(scale.into()));
            Kind::Decimal
        }
        &HiveType::Varchar(length) | &HiveType::Char(length) => {
            node.maximum_length = Some(length);
            if matches!(ty, HiveType::Char(_)) { Kind::Char } else { Kind::Varchar }
        }
        HiveType::Array(element) => {
            children.push(element.as_ref());
            Kind::List
        }
        HiveType::Map(key, value) => {
            children.extend([key.as_ref(), value]);
            Kind::Map
        }
        HiveType::Struct(fields) => {
            (node.field_names, children) =
                fields.iter().map(|(name, ty)| (name.clone(), ty)).unzip();
            Kind::Struct
        }
        HiveType::Union(choices) => {
            children.extend(choices);
            Kind::Union
        }
        _ => bail!(Unsupported, "ORC cannot hold values of type {ty}"),
    };
    let id = stored.len();
    types.push(ty.clone());
    stored.push(proto::Type { kind: Some(kind as i32), ..node });
    for child in children {
        let child_id = stored.len() as u32;
        stored[id].subtypes.push(child_id);
        flatten(child, types, stored)?;
    }
    Ok(())
}

impl Encoder for Writer {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        // A copy, so that what waits keeps no larger buffers alive.
        let mut copier = BatchCoalescer::new(batch.schema(), batch.num_rows().max(1));
        copier.push_batch(batch.clone())?;
        if let Some(batch) = copier.next_completed_batch() {
            self.waiting_bytes += batch.get_array_memory_size();
            self.waiting_rows += batch.num_rows();
            self.waiting.push(batch.into());
        }
        if self.waiting_bytes >= self.stripe_bytes || self.waiting_rows >= STRIPE_ROWS {
            self.flush(out)?;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.waiting_bytes
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let rows = concat(&self.waiting.iter().map(|rows| rows as &dyn Array).collect::<Vec<_>>())?;
        (self.waiting, self.waiting_bytes, self.waiting_rows) = Default::default();
        self.write_stripe(rows, out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)?;
        self.start(out);
        let statistics = self.summaries.iter().zip(&self.types).map(|(it, ty)| it.to_proto(ty));
        self.footer.statistics = statistics.collect();
        self.footer.content_length = Some(self.written);
        let metadata =
            proto::Metadata { stripe_stats: std::mem::take(&mut self.stripe_statistics) };
        let script = proto::PostScript {
            metadata_length: self.put(&metadata, out)?,
            footer_length: self.put(&self.footer, out)?,
            compression: Some(self.compression.kind as i32),
            compression_block_size: Some(self.compression.chunk_bytes as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            stripe_statistics_length: None,
            magic: Some(MAGIC.into()),
        };
        out.extend(script.encode_to_vec());
        out.push(script.encoded_len() as u8);
        Ok(())
    }
}
