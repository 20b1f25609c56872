//! `sum` and `count`, with the states of DataFusion's, but with no branch for each NULL.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Int64Type,
};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

pub(super) fn accumulator(function: &AggregateFunctionExpr) -> Option<Box<dyn GroupsAccumulator>> {
    let ty = function.field().data_type().clone();
    Some(match (function.fun().name(), &ty) {
        _ if function.is_distinct() || function.expressions().len() != 1 => return None,
        ("count", _) => Box::new(Count(vec![])),
        ("sum", DataType::Int64) => Box::new(Sum::<Int64Type> { sums: vec![], seen: None, ty }),
        ("sum", DataType::Decimal128(..)) => {
            Box::new(Sum::<Decimal128Type> { sums: vec![], seen: None, ty })
        }
        _ => return None,
    })
}

/// The rows that have a value and pass, or `None` if all do.
fn counted(values: &dyn Array, passing: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = passing.map(|passing| NullBuffer::new(passing.values().clone()));
    NullBuffer::union(values.logical_nulls().as_ref(), passing.as_ref())
        .filter(|rows| rows.null_count() > 0)
}

/// Adds each value to its group's total.
fn add_all<T: ArrowNativeTypeOp>(totals: &mut [T], groups: &[usize], value: impl Fn(usize) -> T) {
    // With few groups, each addition would wait for the one before it to be stored.
    const FEW: usize = 16;
    const LANES: usize = 4;
    let mut done = 0;
    if totals.len() <= FEW {
        let mut lanes = [[T::ZERO; LANES]; FEW];
        for some in groups.as_chunks::<LANES>().0 {
            for (lane, group) in some.iter().enumerate() {
                let total = &mut lanes[group % FEW][lane];
                *total = total.add_wrapping(value(done + lane));
            }
            done += LANES;
        }
        for (total, lanes) in totals.iter_mut().zip(lanes) {
            *total = lanes.into_iter().fold(*total, T::add_wrapping);
        }
    }
    for (row, &group) in groups.iter().enumerate().skip(done) {
        totals[group] = totals[group].add_wrapping(value(row));
    }
}

struct Sum<T: ArrowPrimitiveType> {
    sums: Vec<T::Native>,
    /// Which groups have had a value, unless all have.
    seen: Option<Vec<bool>>,
    ty: DataType,
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for Sum<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        passing: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let (rows, before) = (counted(&values[0], passing), self.sums.len());
        self.sums.resize(group_count, T::Native::ZERO);
        let (sums, values) =
            (self.sums.as_mut_slice(), &values[0].as_primitive::<T>().values()[..groups.len()]);
        let Some(rows) = rows else {
            add_all(sums, groups, |row| values[row]);
            if let Some(seen) = &mut self.seen {
                seen.resize(group_count, false);
                groups.iter().for_each(|&group| seen[group] = true);
            }
            return Ok(());
        };
        let seen = self.seen.get_or_insert_with(|| vec![true; before]);
        seen.resize(group_count, false);
        let seen = seen.as_mut_slice();
        for row in rows.valid_indices() {
            let group = groups[row];
            (sums[group], seen[group]) = (sums[group].add_wrapping(values[row]), true);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        let nulls = self.seen.take().map(|seen| BooleanBuffer::from(seen).into());
        let sums = PrimitiveArray::<T>::new(std::mem::take(&mut self.sums).into(), nulls);
        Ok(Arc::new(sums.with_data_type(self.ty.clone())))
    }

    fn state(&mut self, all: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(all)?])
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("rows are always aggregated")
    }

    fn size(&self) -> usize {
        self.sums.capacity() * (size_of::<T::Native>() + 1)
    }
}

struct Count(Vec<i64>);

impl GroupsAccumulator for Count {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        passing: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.0.resize(group_count, 0);
        let counts = self.0.as_mut_slice();
        match counted(&values[0], passing) {
            None => add_all(counts, groups, |_| 1),
            Some(rows) => rows.valid_indices().for_each(|row| counts[groups[row]] += 1),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.0.resize(count, 0);
        let counts = states[0].as_primitive::<Int64Type>().values();
        add_all(&mut self.0, groups, |row| counts[row]);
        Ok(())
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(std::mem::take(&mut self.0))))
    }

    fn state(&mut self, all: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(all)?])
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("rows are always aggregated")
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }
}
