//! Decodes the columns of one stripe.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int8Array, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};
use bytes::Bytes;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{self, StripeInformation};
use skep_expr::time::from_seconds;
use skep_expr::{Zone, decimal};
use skep_model::{HiveType, Result};

use super::TIMESTAMP_BASE;
use super::runs::{Bits, Runs};
use super::stream::{Compression, Positions, Stream};
use super::tail::{Node, Tail};
use crate::arrays;
use crate::calendar::{Clock, writer_zone};
use crate::file::{File, damaged};
use crate::varint::unzigzag;

pub(super) struct Stripe {
    footer: proto::StripeFooter,
    offset: u64,
    compression: Compression,
    /// Those that have been fetched, by column and kind.
    streams: HashMap<(usize, Kind), Bytes>,
}

impl Stripe {
    pub fn open(file: &File, tail: &Tail, stripe: &StripeInformation) -> Result<Self> {
        let start = stripe.offset() + stripe.index_length() + stripe.data_length();
        let footer: proto::StripeFooter =
            tail.compression.message(file.read(start..start + stripe.footer_length())?)?;
        let mut lengths = footer.streams.iter().map(proto::Stream::length);
        if lengths.try_fold(stripe.offset(), u64::checked_add) != Some(start) {
            return Err(damaged("a stripe's streams do not add up to its length"));
        }
        let (offset, compression) = (stripe.offset(), tail.compression);
        Ok(Self { footer, offset, compression, streams: HashMap::new() })
    }

    /// Fetches the row indexes, or else the data, of `nodes` and all beneath them.
    pub fn fetch(&mut self, file: &File, nodes: &[&Node], indexes: bool) -> Result<()> {
        let (mut keys, mut ranges, mut start) = (Vec::new(), Vec::new(), self.offset);
        let mut is_wanted = vec![false; nodes.iter().map(|node| node.end).max().unwrap_or(0)];
        nodes.iter().for_each(|node| is_wanted[node.id..node.end].fill(true));
        for stream in &self.footer.streams {
            let (id, number) = (stream.column() as usize, stream.kind.unwrap_or_default());
            let is_of_kind = number.cmp(&(Kind::RowIndex as i32))
                == if indexes { std::cmp::Ordering::Equal } else { std::cmp::Ordering::Less };
            if is_of_kind && is_wanted.get(id) == Some(&true) {
                keys.push((id, stream.kind()));
                ranges.push(start..start + stream.length());
            }
            start += stream.length();
        }
        self.streams.extend(keys.into_iter().zip(file.read_ranges(&ranges)?));
        Ok(())
    }

    /// The row indexes that have been fetched, by column.
    pub fn row_indexes(&self) -> Result<RowIndexes> {
        let indexes = self.streams.iter().filter(|((_, kind), _)| *kind == Kind::RowIndex);
        indexes
            .map(|(&(id, _), bytes)| Ok((id, self.compression.message(bytes.clone())?)))
            .collect()
    }
}

pub(super) type RowIndexes = HashMap<usize, proto::RowIndex>;

/// What a file's times need that a stripe does not say.
#[derive(Clone, Copy, Debug)]
pub(super) struct Times {
    pub is_hybrid: bool,
    pub is_from_java: bool,
    /// For old stripes that do not name their writer's.
    pub zone: Zone,
}

pub(super) struct ColumnReader {
    id: usize,
    ty: HiveType,
    present: Option<Bits>,
    data: Data,
    children: Vec<ColumnReader>,
}

enum Data {
    Booleans(Bits),
    /// TINYINT, or a union's tags.
    Bytes(Runs<u8>),
    /// Integers, dates, or the lengths of lists and maps.
    Integers(Runs<i64>, Clock),
    Floats(Stream),
    Direct {
        bytes: Stream,
        lengths: Runs<i64>,
    },
    Dictionary {
        entries: ArrayRef,
        indexes: Runs<i64>,
    },
    Decimals {
        digits: Stream,
        scales: Runs<i64>,
    },
    Timestamps {
        seconds: Runs<i64>,
        nanos: Runs<i64>,
        base: i64,
        clock: Clock,
    },
    Struct,
}

impl ColumnReader {
    pub fn new(node: &Node, stripe: &Stripe, times: Times) -> Result<Self> {
        let encoding = (stripe.footer.columns.get(node.id))
            .ok_or_else(|| damaged("a stripe lacks a column's encoding"))?;
        let stored = |kind| stripe.streams.get(&(node.id, kind)).cloned();
        let stream = |kind| Stream::new(stored(kind).unwrap_or_default(), stripe.compression);
        let is_version_2 = matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2);
        let integers = |kind, is_signed| Runs::integers(stream(kind), is_signed, is_version_2);
        let clock = Clock::wall(times.is_hybrid);
        let data = match &node.ty {
            HiveType::Boolean => Data::Booleans(Bits::new(stream(Kind::Data))),
            HiveType::TinyInt | HiveType::Union(_) => Data::Bytes(Runs::bytes(stream(Kind::Data))),
            HiveType::Float | HiveType::Double => Data::Floats(stream(Kind::Data)),
            ty if ty.is_text() || *ty == HiveType::Binary => {
                let mut lengths = integers(Kind::Length, false);
                if matches!(encoding.kind(), Encoding::Direct | Encoding::DirectV2) {
                    Data::Direct { bytes: stream(Kind::Data), lengths }
                } else {
                    let lengths = lengths.read(encoding.dictionary_size() as usize)?;
                    let entries = byte_strings(ty, &mut stream(Kind::DictionaryData), &lengths)?;
                    Data::Dictionary { entries, indexes: integers(Kind::Data, false) }
                }
            }
            HiveType::Decimal(..) => Data::Decimals {
                digits: stream(Kind::Data),
                scales: integers(Kind::Secondary, true),
            },
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let zone = match stripe.footer.writer_timezone() {
                    _ if node.ty == HiveType::TimestampLocalTz => Zone::default(),
                    "" => times.zone,
                    id => writer_zone(id)?,
                };
                Data::Timestamps {
                    seconds: integers(Kind::Data, true),
                    nanos: integers(Kind::Secondary, false),
                    base: TIMESTAMP_BASE - i64::from(zone.offset_at_local(TIMESTAMP_BASE)),
                    clock: Clock::zoned(times.is_hybrid, zone, times.is_from_java),
                }
            }
            HiveType::Array(_) | HiveType::Map(..) => {
                Data::Integers(integers(Kind::Length, false), clock)
            }
            HiveType::Struct(_) => Data::Struct,
            _ => Data::Integers(integers(Kind::Data, true), clock),
        };
        let children = node.children.iter().map(|child| Self::new(child, stripe, times));
        Ok(Self {
            id: node.id,
            ty: node.ty.clone(),
            present: stored(Kind::Present).map(|_| Bits::new(stream(Kind::Present))),
            data,
            children: children.collect::<Result<_>>()?,
        })
    }

    /// Moves to the start of a row group.
    pub fn seek(&mut self, indexes: &RowIndexes, group: usize) -> Result<()> {
        let entry = indexes.get(&self.id).and_then(|index| index.entry.get(group));
        let positions = &mut Positions(entry.map_or(&[][..], |entry| &entry.positions).iter());
        if let Some(present) = &mut self.present {
            present.seek(positions)?;
        }
        match &mut self.data {
            Data::Booleans(bits) => bits.seek(positions),
            Data::Bytes(bytes) => bytes.seek(positions),
            Data::Integers(runs, _) | Data::Dictionary { indexes: runs, .. } => {
                runs.seek(positions)
            }
            Data::Floats(stream) => stream.seek(positions),
            Data::Direct { bytes: stream, lengths: runs }
            | Data::Decimals { digits: stream, scales: runs } => {
                stream.seek(positions).and_then(|()| runs.seek(positions))
            }
            Data::Timestamps { seconds, nanos, .. } => {
                seconds.seek(positions).and_then(|()| nanos.seek(positions))
            }
            Data::Struct => Ok(()),
        }?;
        self.children.iter_mut().try_for_each(|child| child.seek(indexes, group))
    }

    /// Which of the next rows are not NULL.
    pub fn present(&mut self, rows: usize) -> Result<Option<NullBuffer>> {
        self.present.as_mut().map(|present| present.read(rows).map(NullBuffer::new)).transpose()
    }

    /// A column has a row wherever its parent is not NULL, and a value wherever it is not itself.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let nulls = self.present(rows)?;
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        arrays::spread(self.values(count)?, nulls.as_ref())
    }

    fn values(&mut self, count: usize) -> Result<ArrayRef> {
        let Self { ty, children, .. } = self;
        Ok(match &mut self.data {
            Data::Booleans(bits) => Arc::new(BooleanArray::new(bits.read(count)?, None)),
            Data::Bytes(bytes) if *ty == HiveType::TinyInt => {
                dense::<Int8Type>(ty, bytes.read(count)?.into_iter().map(|byte| byte as i8))
            }
            Data::Bytes(tags) => {
                let tags = tags.read(count)?;
                if tags.iter().any(|&tag| usize::from(tag) >= children.len()) {
                    return Err(damaged("a union has an unknown tag"));
                }
                let choice = |(child, own): (&mut Self, u8)| {
                    let chosen: NullBuffer = tags.iter().map(|&tag| tag == own).collect();
                    arrays::spread(child.read(count - chosen.null_count())?, Some(&chosen))
                };
                let choices = children.iter_mut().zip(0..).map(choice).collect::<Result<_>>()?;
                arrays::unions(
                    ty,
                    Int8Array::from_iter_values(tags.iter().map(|&it| it as i8)),
                    choices,
                )?
            }
            Data::Integers(runs, clock) => {
                let values = runs.read(count)?.into_iter();
                match ty {
                    HiveType::SmallInt => dense::<Int16Type>(ty, values.map(|value| value as i16)),
                    HiveType::Int => dense::<Int32Type>(ty, values.map(|value| value as i32)),
                    HiveType::BigInt => dense::<Int64Type>(ty, values),
                    HiveType::Date => {
                        dense::<Date32Type>(ty, values.map(|it| clock.date(it as i32)))
                    }
                    _ => collections(values.as_slice(), children)?,
                }
            }
            Data::Floats(stream) if *ty == HiveType::Float => {
                let bytes = stream.take(count * 4)?;
                dense::<Float32Type>(
                    ty,
                    bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)),
                )
            }
            Data::Floats(stream) => {
                let bytes = stream.take(count * 8)?;
                dense::<Float64Type>(
                    ty,
                    bytes.as_chunks().0.iter().map(|it| f64::from_le_bytes(*it)),
                )
            }
            Data::Direct { bytes, lengths } => byte_strings(ty, bytes, &lengths.read(count)?)?,
            Data::Dictionary { entries, indexes } => {
                let indexes: Vec<_> =
                    indexes.read(count)?.into_iter().map(|it| it as u64).collect();
                if indexes.iter().max().is_some_and(|&last| last >= entries.len() as u64) {
                    return Err(damaged("a value is not in its dictionary"));
                }
                take(entries, &UInt64Array::from(indexes), None)?
            }
            Data::Decimals { digits, scales } => {
                let (precision, scale) = decimal::shape_of(ty);
                let scales = scales.read(count)?;
                let mut values = Vec::with_capacity(count);
                for stored_scale in scales {
                    let value = unzigzag(digits.varint()?);
                    values.push(rescale(value, stored_scale, precision, scale));
                }
                arrays::primitives::<Decimal128Type>(ty, values.into_iter())
            }
            Data::Timestamps { seconds, nanos, base, clock } => {
                let times = seconds.read(count)?.into_iter().zip(nanos.read(count)?);
                let time = |(seconds, nanos): (i64, i64)| {
                    // The low bits count trailing zeros, less one.
                    let zeros = if nanos & 7 == 0 { 0 } else { (nanos & 7) as u32 + 1 };
                    let nanos = (nanos >> 3).wrapping_mul(10i64.pow(zeros));
                    // Java's milliseconds were divided towards zero.
                    let seconds = seconds.wrapping_add(*base);
                    let seconds = seconds.wrapping_sub((seconds < 0 && nanos > 999_999).into());
                    clock.timestamp(from_seconds(seconds, 0) + i128::from(nanos))
                };
                dense::<Decimal128Type>(ty, times.map(time))
            }
            Data::Struct => {
                let fields = children.iter_mut().map(|child| child.read(count));
                arrays::structs(ty, fields.collect::<Result<_>>()?, None, count)?
            }
        })
    }
}

fn dense<T: ArrowPrimitiveType>(
    ty: &HiveType,
    values: impl Iterator<Item = T::Native>,
) -> ArrayRef {
    let values: Vec<_> = values.collect();
    Arc::new(
        arrow::array::PrimitiveArray::<T>::new(values.into(), None).with_data_type(ty.to_arrow()),
    )
}

/// Each value has a scale of its own, which old writers let be negative.
#[inline]
fn rescale(value: i128, stored_scale: i64, precision: u8, scale: u8) -> Option<i128> {
    match stored_scale {
        _ if stored_scale == i64::from(scale) => decimal::fits(value, precision).then_some(value),
        0..=38 => decimal::rescale(value, stored_scale as u8, precision, scale),
        -38..0 => {
            let whole = value.checked_mul(decimal::pow10(-stored_scale as u8))?;
            decimal::rescale(whole, 0, precision, scale)
        }
        _ => None,
    }
}

fn byte_strings(ty: &HiveType, stream: &mut Stream, lengths: &[i64]) -> Result<ArrayRef> {
    let total =
        lengths.iter().try_fold(0usize, |total, &it| total.checked_add(it.try_into().ok()?));
    let bytes = stream.take(total.ok_or_else(|| damaged("a string has an impossible length"))?)?;
    if ty.is_text() {
        let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|&length| length as usize));
        return Ok(arrays::strings_in(ty, offsets, bytes[..].into(), None));
    }
    let mut rest = &bytes[..];
    arrays::binaries(lengths.iter().map(|&length| rest.split_off(..length as usize)))
}

fn collections(lengths: &[i64], children: &mut [ColumnReader]) -> Result<ArrayRef> {
    let add = |total: i32, &length| total.checked_add_unsigned(u32::try_from(length).ok()?);
    let items = lengths.iter().try_fold(0, add);
    let items = items.ok_or_else(|| damaged("an array has an impossible length"))? as usize;
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|&length| length as usize));
    match children {
        [keys, values] => arrays::map(
            offsets,
            [keys.read(items)?, values.read(items)?],
            None,
            arrays::Repeated::Last,
        ),
        _ => arrays::list(offsets, children[0].read(items)?, None),
    }
}
