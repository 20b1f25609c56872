//! A file's statistics as DataFusion's, leaving out those that its writer may have got wrong.

use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use orc_rust::proto;
use skep_expr::parse;
use skep_model::{Column, HiveType, TIMESTAMP};

use super::reader::Layout;
use crate::calendar::GREGORIAN_START;

pub(super) fn of_file(layout: &Layout, columns: &[Column]) -> Statistics {
    let footer = &layout.tail.footer;
    let all: Vec<_> = (0..columns.len()).collect();
    let rows = footer.number_of_rows() as usize;
    let mut statistics = of_part(layout, columns, &all, rows, |id| footer.statistics.get(id));
    for (statistics, column) in statistics.column_statistics.iter_mut().zip(columns) {
        if column.ty == HiveType::Timestamp {
            *statistics = statistics.clone().to_inexact();
        }
    }
    statistics.total_byte_size = Precision::Inexact(footer.content_length() as usize * 4);
    if layout.is_acid { statistics.to_inexact() } else { statistics }
}

/// Of the `wanted` columns in a stripe or row group. Timestamps are bounds, though marked exact.
pub(super) fn of_part<'a>(
    layout: &Layout,
    columns: &[Column],
    wanted: &[usize],
    rows: usize,
    stored: impl Fn(usize) -> Option<&'a proto::ColumnStatistics>,
) -> Statistics {
    let mut column_statistics = vec![ColumnStatistics::new_unknown(); columns.len()];
    for &index in wanted {
        let Some(node) = layout.node(index).filter(|node| node.ty == columns[index].ty) else {
            continue;
        };
        let Some(stored) = stored(node.id) else { continue };
        let Some(values) = stored.number_of_values else { continue };
        let statistics = &mut column_statistics[index];
        if let Some(nulls) = rows.checked_sub(values as usize).filter(|_| !node.ty.is_nested()) {
            statistics.null_count = Precision::Exact(nulls);
        }
        if let Some([min, max]) = range(layout, &node.ty, stored).filter(|_| values > 0) {
            (statistics.min_value, statistics.max_value) =
                (Precision::Exact(min), Precision::Exact(max));
        }
    }
    Statistics {
        num_rows: Precision::Exact(rows),
        total_byte_size: Precision::Absent,
        column_statistics,
    }
}

/// There is none for floats, whose ranges leave out NaN, nor for CHAR, which is stored padded.
fn range(
    layout: &Layout,
    ty: &HiveType,
    stored: &proto::ColumnStatistics,
) -> Option<[ScalarValue; 2]> {
    let is_same_day = |days: i64| !layout.times.is_hybrid || days >= GREGORIAN_START.into();
    // Version 0 merged ranges of strings and decimals wrongly, and 6 those of short decimals.
    let version = Some(layout.tail.writer_version).filter(|_| layout.times.is_from_java);
    Some(match *ty {
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
            let stored = stored.int_statistics.as_ref()?;
            let narrow = |value| ScalarValue::Int64(Some(value)).cast_to(&ty.to_arrow()).ok();
            [narrow(stored.minimum?)?, narrow(stored.maximum?)?]
        }
        HiveType::String | HiveType::Varchar(_) if version != Some(0) => {
            let stored = stored.string_statistics.as_ref()?;
            let range = [stored.minimum.clone()?, stored.maximum.clone()?];
            // Replaced bytes sort elsewhere than they did.
            if range.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
                return None;
            }
            range.map(|text| ScalarValue::Utf8View(Some(text)))
        }
        HiveType::Decimal(precision, scale)
            if version != Some(0) && (version != Some(6) || precision > 18) =>
        {
            let stored = stored.decimal_statistics.as_ref()?;
            let digits = |text: &str| parse::decimal(text.as_bytes(), precision, scale);
            [digits(stored.minimum())?, digits(stored.maximum())?]
                .map(|digits| ScalarValue::Decimal128(Some(digits), precision, scale as i8))
        }
        HiveType::Date => {
            let stored = stored.date_statistics.as_ref()?;
            let first = stored.minimum.filter(|&days| is_same_day(days.into()))?;
            [first, stored.maximum?].map(|days| ScalarValue::Date32(Some(days)))
        }
        HiveType::Timestamp => {
            let stored = stored.timestamp_statistics.as_ref()?;
            let first = stored.minimum_utc.filter(|millis| is_same_day(millis / 86_400_000 - 1))?;
            // Writers round in different ways, and zones' rules change.
            let margin = if layout.times.is_from_java { 86_400_000 } else { 1000 };
            let [min, max] = [i128::from(first) - margin, i128::from(stored.maximum_utc?) + margin];
            let DataType::Decimal128(precision, scale) = TIMESTAMP else { return None };
            [min, max]
                .map(|millis| ScalarValue::Decimal128(Some(millis * 1_000_000), precision, scale))
        }
        _ => return None,
    })
}
