//! Encodes one column of a stripe as streams, with a position and statistics for each row group.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int8Array, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use datafusion::common::HashMap;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use skep_expr::print;
use skep_expr::time::split_seconds;
use skep_model::{HiveType, Result};

use super::TIMESTAMP_BASE;
use super::runs::{put_bytes, put_integers};
use super::summary::{Bound, Summary};
use crate::varint::put_signed;

/// Hive's limit on the share of distinct values in a column with a dictionary.
const DICTIONARY_SHARE: f64 = 0.8;

pub(super) struct EncodedStream {
    pub kind: Kind,
    pub bytes: Vec<u8>,
    /// For each row group, where it starts in `bytes`, and what else a reader needs to seek there.
    /// A dictionary has none.
    pub marks: Vec<(usize, Vec<u64>)>,
}

pub(super) struct EncodedColumn {
    pub encoding: Encoding,
    pub dictionary_size: Option<u32>,
    pub streams: Vec<EncodedStream>,
    pub groups: Vec<Summary>,
}

/// Where each row group starts among a column's values, and where the last ends.
#[derive(Clone)]
pub(super) struct Groups(pub Vec<usize>);

impl Groups {
    fn slices<'a, T>(&'a self, values: &'a [T]) -> impl Iterator<Item = &'a [T]> {
        self.0.windows(2).map(|bounds| &values[bounds[0]..bounds[1]])
    }

    /// The same groups, among only the values that `keep` marks.
    fn filtered(&self, keep: &BooleanBuffer) -> Self {
        let counts = self.0.windows(2).map(|it| keep.slice(it[0], it[1] - it[0]).count_set_bits());
        let ends = counts.scan(0, |end, count| {
            Some(*{
                *end += count;
                end
            })
        });
        Self(std::iter::once(0).chain(ends).collect())
    }

    /// Each group starts a new run, so a reader has no values to skip.
    fn stream<T>(
        &self,
        kind: Kind,
        values: &[T],
        has_runs: bool,
        put: impl Fn(&[T], &mut Vec<u8>),
    ) -> EncodedStream {
        let (mut bytes, mut marks) = (Vec::new(), Vec::new());
        for group in self.slices(values) {
            marks.push((bytes.len(), vec![0; has_runs.into()]));
            put(group, &mut bytes);
        }
        EncodedStream { kind, bytes, marks }
    }

    fn each<T>(&self, kind: Kind, values: &[T], put: impl Fn(&T, &mut Vec<u8>)) -> EncodedStream {
        self.stream(kind, values, false, |group, out| {
            group.iter().for_each(|value| put(value, out))
        })
    }

    fn integers(&self, kind: Kind, values: &[i64], is_signed: bool) -> EncodedStream {
        self.stream(kind, values, true, |group, out| put_integers(group, is_signed, out))
    }

    fn bits(&self, kind: Kind, bits: &BooleanBuffer) -> EncodedStream {
        let bytes = bits.sliced();
        let bytes: Vec<_> =
            bytes[..bits.len().div_ceil(8)].iter().map(|it| it.reverse_bits()).collect();
        // A group may start inside a byte.
        let mut starts: Vec<_> = self.0.iter().map(|bit| bit / 8).collect();
        starts[self.0.len() - 1] = bytes.len();
        let mut stream = Self(starts).stream(kind, &bytes, true, put_bytes);
        stream.marks.iter_mut().zip(&self.0).for_each(|(mark, bit)| mark.1.push(*bit as u64 % 8));
        stream
    }
}

/// Appends the column, then its descendants. `zone_offset` is the stripe's, in seconds.
pub(super) fn encode(
    array: &ArrayRef,
    ty: &HiveType,
    rows: &Groups,
    zone_offset: i64,
    out: &mut Vec<EncodedColumn>,
) -> Result<()> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let (array, groups) = match &nulls {
        Some(nulls) => {
            (filter(array, &nulls.inner().clone().into())?, rows.filtered(nulls.inner()))
        }
        None => (array.clone(), rows.clone()),
    };
    let summaries = groups.0.windows(2).zip(rows.0.windows(2));
    let summaries =
        summaries.map(|(values, rows)| Summary::new(values[1] - values[0], rows[1] - rows[0]));
    let mut column = EncodedColumn {
        encoding: Encoding::DirectV2,
        dictionary_size: None,
        streams: nulls.iter().map(|nulls| rows.bits(Kind::Present, nulls.inner())).collect(),
        groups: summaries.collect(),
    };
    let children = column.values(&array, ty, &groups, zone_offset)?;
    out.push(column);
    children.iter().try_for_each(|(array, ty, groups)| encode(array, ty, groups, zone_offset, out))
}

type Child<'a> = (ArrayRef, &'a HiveType, Groups);

impl EncodedColumn {
    /// Encodes `array`, which has no NULL, and returns what is nested in it.
    fn values<'a>(
        &mut self,
        array: &ArrayRef,
        ty: &'a HiveType,
        groups: &Groups,
        zone_offset: i64,
    ) -> Result<Vec<Child<'a>>> {
        let mut children = Vec::new();
        match ty {
            HiveType::Boolean => {
                let bits = array.as_boolean().values();
                self.streams.push(groups.bits(Kind::Data, bits));
                for (summary, trues) in
                    self.groups.iter_mut().zip(groups.filtered(bits).0.windows(2))
                {
                    summary.total = (trues[1] - trues[0]) as u64;
                }
            }
            HiveType::TinyInt
            | HiveType::SmallInt
            | HiveType::Int
            | HiveType::BigInt
            | HiveType::Date => {
                let values = cast(array, &DataType::Int64)?;
                let values = values.as_primitive::<Int64Type>().values();
                self.ranges(groups, values, |&value| Bound::Whole(value.into()));
                self.streams.push(match ty {
                    HiveType::TinyInt => byte_stream(groups, array.as_primitive()),
                    _ => groups.integers(Kind::Data, values, true),
                });
            }
            HiveType::Float => {
                let values = array.as_primitive::<Float32Type>().values();
                self.float_ranges(groups, values);
                self.streams
                    .push(groups.each(Kind::Data, values, |it, out| out.extend(it.to_le_bytes())));
            }
            HiveType::Double => {
                let values = array.as_primitive::<Float64Type>().values();
                self.float_ranges(groups, values);
                self.streams
                    .push(groups.each(Kind::Data, values, |it, out| out.extend(it.to_le_bytes())));
            }
            HiveType::Decimal(_, scale) => {
                let values = array.as_primitive::<Decimal128Type>().values();
                self.ranges(groups, values, |&value| Bound::Whole(value));
                self.streams.push(groups.each(Kind::Data, values, |&it, out| put_signed(it, out)));
                self.streams.push(groups.integers(
                    Kind::Secondary,
                    &vec![(*scale).into(); values.len()],
                    true,
                ));
            }
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let values = array.as_primitive::<Decimal128Type>().values();
                let offset = if *ty == HiveType::Timestamp { zone_offset } else { 0 };
                let (seconds, nanos): (Vec<_>, Vec<_>) =
                    values.iter().map(|&it| timestamp(it, offset)).unzip();
                self.ranges(groups, values, |&value| Bound::Whole(value));
                self.streams.push(groups.integers(Kind::Data, &seconds, true));
                self.streams.push(groups.integers(Kind::Secondary, &nanos, false));
            }
            HiveType::Char(length) => {
                let padded = array.as_string_view().iter().flatten().map(|text| {
                    let mut padded = String::new();
                    print::char(text, *length, &mut padded);
                    padded
                });
                self.strings(groups, &StringViewArray::from_iter_values(padded));
            }
            HiveType::String | HiveType::Varchar(_) => self.strings(groups, array.as_string_view()),
            HiveType::Binary => {
                let values: Vec<_> = array.as_binary::<i32>().iter().flatten().collect();
                self.total_lengths(groups, &values);
                self.direct(groups, Kind::Data, &values);
            }
            HiveType::Array(element) => {
                let list = array.as_list::<i32>();
                children = self.items(groups, list.value_offsets(), &[(list.values(), element)]);
            }
            HiveType::Map(key, value) => {
                let map = array.as_map();
                children = self.items(
                    groups,
                    map.value_offsets(),
                    &[(map.keys(), key), (map.values(), value)],
                );
            }
            HiveType::Struct(fields) => {
                let fields = array.as_struct().columns().iter().zip(fields);
                children.extend(fields.map(|(array, (_, ty))| (array.clone(), ty, groups.clone())));
            }
            HiveType::Union(choices) => {
                let arrays = array.as_struct().columns();
                self.streams.push(byte_stream(groups, arrays[0].as_primitive()));
                for ((array, ty), tag) in arrays[1..].iter().zip(choices).zip(0..=i8::MAX) {
                    let chosen: BooleanArray = eq(&arrays[0], &Int8Array::new_scalar(tag))?;
                    children.push((filter(array, &chosen)?, ty, groups.filtered(chosen.values())));
                }
            }
            HiveType::Void | HiveType::IntervalYearMonth | HiveType::IntervalDayTime => {}
        }
        if matches!(
            ty,
            HiveType::Boolean
                | HiveType::TinyInt
                | HiveType::Float
                | HiveType::Double
                | HiveType::Struct(_)
                | HiveType::Union(_)
        ) {
            self.encoding = Encoding::Direct;
        }
        Ok(children)
    }

    fn ranges<T: Ord>(&mut self, groups: &Groups, values: &[T], bound: impl Fn(&T) -> Bound) {
        for (summary, group) in self.groups.iter_mut().zip(groups.slices(values)) {
            summary.range = group
                .iter()
                .min()
                .zip(group.iter().max())
                .map(|(min, max)| [bound(min), bound(max)]);
        }
    }

    fn float_ranges<T: Copy + Into<f64>>(&mut self, groups: &Groups, values: &[T]) {
        for (summary, group) in self.groups.iter_mut().zip(groups.slices(values)) {
            let widen = |[min, max]: [f64; 2], value: f64| match value.is_nan() {
                // No reader may skip a group for a range that leaves NaN out.
                true => [f64::NEG_INFINITY, f64::INFINITY],
                false => [min.min(value), max.max(value)],
            };
            let range =
                group.iter().map(|&it| it.into()).fold([f64::INFINITY, f64::NEG_INFINITY], widen);
            summary.range = (!group.is_empty()).then(|| range.map(Bound::Float));
        }
    }

    fn total_lengths(&mut self, groups: &Groups, values: &[&[u8]]) {
        for (summary, group) in self.groups.iter_mut().zip(groups.slices(values)) {
            summary.total = group.iter().map(|value| value.len() as u64).sum();
        }
    }

    fn direct(&mut self, groups: &Groups, kind: Kind, values: &[&[u8]]) {
        let lengths: Vec<_> = values.iter().map(|value| value.len() as i64).collect();
        self.streams.push(groups.each(kind, values, |value, out| out.extend_from_slice(value)));
        self.streams.push(groups.integers(Kind::Length, &lengths, false));
    }

    fn strings(&mut self, groups: &Groups, array: &StringViewArray) {
        let values: Vec<_> = array.bytes_iter().collect();
        self.total_lengths(groups, &values);
        let text = |bytes: &[u8]| Bound::Text(String::from_utf8_lossy(bytes).into());
        let Some((entries, indexes)) = dictionary(&values) else {
            self.ranges(groups, &values, |value| text(value));
            return self.direct(groups, Kind::Data, &values);
        };
        self.ranges(groups, &indexes, |&index| text(entries[index as usize]));
        (self.encoding, self.dictionary_size) =
            (Encoding::DictionaryV2, Some(entries.len() as u32));
        self.streams.push(groups.integers(Kind::Data, &indexes, false));
        self.direct(&Groups(vec![0, entries.len()]), Kind::DictionaryData, &entries);
        self.streams.iter_mut().rev().take(2).for_each(|stream| stream.marks.clear());
    }

    fn items<'a>(
        &mut self,
        groups: &Groups,
        offsets: &[i32],
        parts: &[(&ArrayRef, &'a HiveType)],
    ) -> Vec<Child<'a>> {
        let lengths: Vec<_> = offsets.windows(2).map(|it| i64::from(it[1] - it[0])).collect();
        self.streams.push(groups.integers(Kind::Length, &lengths, false));
        let first = offsets[0] as usize;
        let items = Groups(groups.0.iter().map(|&row| offsets[row] as usize - first).collect());
        let count = offsets[lengths.len()] as usize - first;
        parts.iter().map(|(array, ty)| (array.slice(first, count), *ty, items.clone())).collect()
    }
}

fn byte_stream(groups: &Groups, values: &Int8Array) -> EncodedStream {
    groups.stream(Kind::Data, values.values().inner().as_slice(), true, put_bytes)
}

/// The distinct values in order, and the index of each value, if enough of them repeat.
fn dictionary<'a>(values: &[&'a [u8]]) -> Option<(Vec<&'a [u8]>, Vec<i64>)> {
    let (mut known, mut indexes) = (HashMap::new(), Vec::with_capacity(values.len()));
    for group in values.chunks(10_000) {
        for &value in group {
            let next = known.len() as i64;
            indexes.push(*known.entry(value).or_insert(next));
        }
        if known.len() as f64 > DICTIONARY_SHARE * indexes.len() as f64 {
            return None;
        }
    }
    let mut entries: Vec<_> = known.into_iter().collect();
    entries.sort_unstable();
    let mut ranks = vec![0; entries.len()];
    entries.iter().zip(0..).for_each(|((_, index), rank)| ranks[*index as usize] = rank);
    indexes.iter_mut().for_each(|index| *index = ranks[*index as usize]);
    Some((entries.into_iter().map(|(value, _)| value).collect(), indexes))
}

/// Seconds from the base, and nanoseconds with their trailing zeros counted in the low bits.
fn timestamp(time: i128, zone_offset: i64) -> (i64, i64) {
    let (seconds, mut nanos) = split_seconds(time);
    // Readers take a second off an instant before 1970 that has milliseconds.
    let seconds = seconds + i64::from(seconds - zone_offset < 0 && nanos > 999_999);
    let mut zeros = 0;
    if nanos != 0 && nanos % 100 == 0 {
        (nanos, zeros) = (nanos / 100, 1);
        while nanos % 10 == 0 && zeros < 7 {
            (nanos, zeros) = (nanos / 10, zeros + 1);
        }
    }
    (seconds - TIMESTAMP_BASE, i64::from(nanos) << 3 | zeros)
}
