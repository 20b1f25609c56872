//! Aggregates of a frame that moves with its row, in time that does not depend on its length.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, Int64Array, PrimitiveArray, UInt32Array,
    make_comparator,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type,
};
use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

/// One end of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edge {
    Partition,
    /// That of the rows that are equal to the current one in the ORDER BY keys.
    Peers,
    /// This many rows after the current one.
    Row(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reduction {
    Count,
    /// Of BIGINTs, decimals or doubles. Doubles are added anew whenever the frame's start moves.
    Sum,
    Min,
    Max,
    First {
        skips_nulls: bool,
    },
    Last {
        skips_nulls: bool,
    },
}

/// Neither end ever moves back.
pub(super) type Frames = [Range<u32>];

impl Reduction {
    pub(super) fn apply(
        self,
        values: &ArrayRef,
        frames: &Frames,
        ty: &DataType,
    ) -> Result<ArrayRef> {
        let nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let valid = Valid::new(nulls.as_ref());
        let picked = |rows: UInt32Array| Ok(take(values, &rows, None)?);
        match self {
            Self::Count => {
                let counts = frames.iter().map(|frame| valid.among(frame).len() as i64);
                Ok(Arc::new(Int64Array::from_iter_values(counts)))
            }
            Self::Sum => {
                let has_values = |at: usize| !valid.among(&frames[at]).is_empty();
                let nulls = Some(BooleanBuffer::collect_bool(frames.len(), has_values).into());
                Ok(match ty {
                    DataType::Int64 => exact_sums::<Int64Type>(values, frames, nulls, ty),
                    DataType::Decimal128(..) => {
                        exact_sums::<Decimal128Type>(values, frames, nulls, ty)
                    }
                    DataType::Float64 => double_sums(values, frames, nulls),
                    _ => return internal_err!("a sum of {ty}"),
                })
            }
            Self::Min => picked(extremes(values, nulls.as_ref(), frames, Ordering::Less)?),
            Self::Max => picked(extremes(values, nulls.as_ref(), frames, Ordering::Greater)?),
            Self::First { skips_nulls } | Self::Last { skips_nulls } => {
                let nulls = nulls.as_ref().filter(|_| skips_nulls);
                let rows: Option<Vec<_>> =
                    nulls.map(|nulls| nulls.inner().set_indices_u32().collect());
                let ends = frames.iter().map(|frame| {
                    let mut among = if skips_nulls { valid.among(frame) } else { frame.clone() };
                    let at = if matches!(self, Self::First { .. }) {
                        among.next()
                    } else {
                        among.next_back()
                    }?;
                    Some(rows.as_ref().map_or(at, |rows| rows[at as usize]))
                });
                picked(ends.collect())
            }
        }
    }
}

/// For each row, how many before it are not NULL. Empty if none is.
struct Valid(Vec<u32>);

impl Valid {
    fn new(nulls: Option<&NullBuffer>) -> Self {
        Self(nulls.map_or(vec![], |nulls| running_totals(nulls.iter().map(u32::from))))
    }

    /// The frame's values, as positions among all that are not NULL.
    fn among(&self, frame: &Range<u32>) -> Range<u32> {
        match self.0.is_empty() {
            true => frame.clone(),
            false => self.0[frame.start as usize]..self.0[frame.end as usize],
        }
    }
}

/// Starts with zero.
fn running_totals<T: ArrowNativeTypeOp>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut total = T::ZERO;
    let totals = values.map(|value| {
        total = total.add_wrapping(value);
        total
    });
    std::iter::once(T::ZERO).chain(totals).collect()
}

fn exact_sums<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    frames: &Frames,
    nulls: Option<NullBuffer>,
    ty: &DataType,
) -> ArrayRef {
    let totals = running_totals(values.as_primitive::<T>().iter().map(Option::unwrap_or_default));
    let sum =
        |frame: &Range<u32>| totals[frame.end as usize].sub_wrapping(totals[frame.start as usize]);
    Arc::new(
        PrimitiveArray::<T>::new(frames.iter().map(sum).collect(), nulls)
            .with_data_type(ty.clone()),
    )
}

/// Never subtracts, which floating point would not forgive.
fn double_sums(values: &ArrayRef, frames: &Frames, nulls: Option<NullBuffer>) -> ArrayRef {
    let values: Vec<_> =
        values.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default).collect();
    let (mut added, mut sum) = (0..0, 0.0);
    let sums = frames.iter().map(|frame| {
        if frame.start != added.start {
            (added, sum) = (frame.start..frame.start, 0.0);
        }
        values[added.end as usize..frame.end as usize].iter().for_each(|value| sum += value);
        added.end = frame.end;
        sum
    });
    Arc::new(PrimitiveArray::<Float64Type>::new(sums.collect(), nulls))
}

/// The row of each frame's least or greatest value. NaN is greater than any number.
fn extremes(
    values: &ArrayRef,
    nulls: Option<&NullBuffer>,
    frames: &Frames,
    better: Ordering,
) -> Result<UInt32Array> {
    let compare: DynComparator = match values.as_primitive_opt::<Float64Type>() {
        Some(doubles) => {
            let doubles = doubles.values().clone();
            Box::new(move |a, b| {
                let (a, b) = (doubles[a], doubles[b]);
                a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            })
        }
        None => make_comparator(values, values, SortOptions::default())?,
    };
    // The rows that no later one has beaten, the best first.
    let (mut unbeaten, mut next) = (VecDeque::<u32>::new(), 0);
    let rows = frames.iter().map(|frame| {
        while unbeaten.pop_front_if(|row| *row < frame.start).is_some() {}
        for row in next.max(frame.start)..frame.end {
            if nulls.is_none_or(|nulls| nulls.is_valid(row as usize)) {
                let is_beaten = |last: &mut u32| compare(row as usize, *last as usize) == better;
                while unbeaten.pop_back_if(is_beaten).is_some() {}
                unbeaten.push_back(row);
            }
        }
        next = frame.end;
        unbeaten.front().copied()
    });
    Ok(rows.collect())
}
