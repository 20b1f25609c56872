//! Computes a window function for a batch of whole partitions.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_null, partition, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;

use super::{Edge, Reduction, WindowSpec};
use crate::batch;
use crate::group::table::accumulator;

#[derive(Debug)]
pub enum WindowCall {
    RowNumber,
    Rank,
    DenseRank,
    /// `lead`, or with a negative offset `lag`.
    Shift {
        value: PhysicalExprRef,
        offset: i64,
        default: ScalarValue,
    },
    /// An aggregate of all the partition's rows.
    Total(Arc<AggregateFunctionExpr>),
    Framed {
        value: PhysicalExprRef,
        frame: [Edge; 2],
        reduction: Reduction,
    },
    /// Any other, computed by DataFusion one partition at a time.
    Other {
        call: Arc<dyn WindowExpr>,
        /// The call knows this, but does not tell.
        ignores_nulls: bool,
    },
}

impl fmt::Display for WindowCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RowNumber => f.write_str("row_number"),
            Self::Rank => f.write_str("rank"),
            Self::DenseRank => f.write_str("dense_rank"),
            Self::Shift { value, offset, .. } => write!(f, "{value} at {offset:+}"),
            Self::Total(function) => f.write_str(function.name()),
            Self::Framed { value, frame, reduction } => {
                write!(f, "{reduction:?}({value}) in {frame:?}")
            }
            Self::Other { call, .. } => f.write_str(call.name()),
        }
    }
}

pub(super) struct Partitions<'a> {
    spec: &'a WindowSpec,
    rows: &'a RecordBatch,
    ranges: Vec<Range<usize>>,
}

/// The runs of rows that are equal in `keys`.
fn runs(keys: &[PhysicalExprRef], rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
    Ok(match keys {
        [] => std::iter::once(0..rows.num_rows()).collect(),
        _ => partition(&batch::evaluate(keys, rows)?)?.ranges(),
    })
}

impl<'a> Partitions<'a> {
    pub fn new(spec: &'a WindowSpec, rows: &'a RecordBatch) -> Result<Self> {
        Ok(Self { spec, rows, ranges: runs(&spec.partition_by, rows)? })
    }

    /// `value` takes the partition's number and rows, and the row.
    fn each_row<T>(&self, mut value: impl FnMut(usize, &Range<usize>, usize) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.rows.num_rows());
        for (number, range) in self.ranges.iter().enumerate() {
            values.extend(range.clone().map(|row| value(number, range, row)));
        }
        values
    }

    fn frames(&self, edges: [Edge; 2]) -> Result<Vec<Range<u32>>> {
        let keys = if edges.contains(&Edge::Peers) { &self.spec.order_by[..] } else { &[] };
        let (all_peers, mut at) = (runs(keys, self.rows)?, 0);
        Ok(self.each_row(|_, partition, row| {
            at += usize::from(row == all_peers[at].end);
            let place = |edge, whole, peers: usize, after: i64| {
                let place = match edge {
                    Edge::Partition => whole,
                    Edge::Peers => peers,
                    Edge::Row(offset) => {
                        row.saturating_add_signed(offset.saturating_add(after) as isize)
                    }
                };
                place.clamp(partition.start, partition.end) as u32
            };
            let peers = &all_peers[at];
            place(edges[0], partition.start, peers.start, 0)
                ..place(edges[1], partition.end, peers.end, 1)
        }))
    }

    fn ranks(&self, is_dense: bool) -> Result<ArrayRef> {
        let mut starts_peers = vec![false; self.rows.num_rows()];
        runs(&self.spec.order_by, self.rows)?.iter().for_each(|run| starts_peers[run.start] = true);
        let mut rank = 0;
        let ranks = self.each_row(|_, range, row| {
            rank = match (row == range.start, starts_peers[row], is_dense) {
                (true, ..) => 1,
                (_, false, _) => rank,
                (_, _, true) => rank + 1,
                _ => (row - range.start) as u64 + 1,
            };
            rank
        });
        Ok(Arc::new(UInt64Array::from(ranks)))
    }
}

impl WindowCall {
    pub(super) fn evaluate(&self, partitions: &Partitions, result: &DataType) -> Result<ArrayRef> {
        let Partitions { rows, ranges, .. } = partitions;
        Ok(match self {
            Self::RowNumber => Arc::new(UInt64Array::from(
                partitions.each_row(|_, range, row| (row - range.start) as u64 + 1),
            )),
            Self::Rank => partitions.ranks(false)?,
            Self::DenseRank => partitions.ranks(true)?,
            Self::Shift { value, offset, default } => {
                let sources = UInt32Array::from(partitions.each_row(|_, range, row| {
                    let source = row.checked_add_signed(*offset as isize)?;
                    range.contains(&source).then_some(source as u32)
                }));
                let values = value.evaluate(rows)?.into_array(rows.num_rows())?;
                let shifted = take(&values, &sources, None)?;
                match default.is_null() {
                    true => shifted,
                    false => zip(&is_null(&sources)?, &default.to_scalar()?, &shifted)?,
                }
            }
            Self::Total(function) => {
                let (mut totals, groups) =
                    (accumulator(function)?, partitions.each_row(|n, _, _| n));
                let args = batch::evaluate(&function.expressions(), rows)?;
                totals.update_batch(&args, &groups, None, ranges.len())?;
                let groups = UInt32Array::from_iter_values(groups.into_iter().map(|n| n as u32));
                take(&totals.evaluate(EmitTo::All)?, &groups, None)?
            }
            Self::Framed { value, frame, reduction } => {
                let values = value.evaluate(rows)?.into_array(rows.num_rows())?;
                reduction.apply(&values, &partitions.frames(*frame)?, result)?
            }
            Self::Other { call, .. } => {
                let parts =
                    ranges.iter().map(|range| call.evaluate(&rows.slice(range.start, range.len())));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                batch::concat(&parts)?
            }
        })
    }
}
