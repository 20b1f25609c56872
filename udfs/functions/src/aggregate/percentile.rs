//! Exact percentiles.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use skep_expr::{Typed, assign};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::as_double;
use super::udaf::{Method, Setup, Udaf};
use crate::Call;

// Both take whether the order is ascending, then the fractions.
const CONTINUOUS: Udaf = Udaf {
    name: "percentile_cont",
    method: Method::Collect(|lists, setup| {
        Ok(finish(lists, setup, |position, nth| {
            let (below, above) = (position.floor(), position.ceil());
            match (nth(below as usize), nth(above as usize)) {
                (low, high) if low == high => low,
                (low, high) => (above - position) * low + (position - below) * high,
            }
        }))
    }),
};
inventory::submit!(CONTINUOUS);

const DISCRETE: Udaf = Udaf {
    name: "percentile_disc",
    method: Method::Collect(|lists, setup| {
        Ok(finish(lists, setup, |position, nth| nth(position.ceil() as usize)))
    }),
};
inventory::submit!(DISCRETE);

/// `pick` is given a position among the sorted values, from 0, and a way to read them.
fn finish(
    lists: &ListArray,
    setup: &Setup,
    pick: impl Fn(f64, &mut dyn FnMut(usize) -> f64) -> f64,
) -> ArrayRef {
    let ascending = setup.constants[0] == ScalarValue::Boolean(Some(true));
    let all = lists.values().as_primitive::<Float64Type>().values();
    let mut values = vec![];
    let groups = lists.offsets().windows(2).map(|ends| {
        values.clear();
        values.extend_from_slice(&all[ends[0] as usize..ends[1] as usize]);
        let last = values.len().checked_sub(1)?;
        let mut nth = |index| {
            let index = if ascending { index } else { last - index };
            *values.select_nth_unstable_by(index, f64::total_cmp).1
        };
        Some(fractions_of(setup).map(|fraction| pick(last as f64 * fraction, &mut nth)).collect())
    });
    results(groups, setup)
}

/// The constants after the first.
pub(super) fn fractions_of(setup: &Setup) -> impl Iterator<Item = f64> {
    setup.constants[1..].iter().filter_map(|fraction| f64::try_from(fraction.clone()).ok())
}

/// Each group's percentiles, as an array or as the one DOUBLE.
pub(super) fn results(groups: impl Iterator<Item = Option<Vec<f64>>>, setup: &Setup) -> ArrayRef {
    if setup.result == DataType::Float64 {
        return Arc::new(groups.map(|group| group?.pop()).collect::<Float64Array>());
    }
    let lists = groups.map(|group| Some(group?.into_iter().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
}

/// A constant fraction or array of them, as literals, and the type of the result.
pub(super) fn fractions(arg: Typed, ctx: &QueryContext) -> Result<(Vec<Typed>, HiveType)> {
    let ty = match arg.ty {
        HiveType::Array(_) => HiveType::array(HiveType::Double),
        _ => HiveType::Double,
    };
    let fractions = match assign(arg, &ty, ctx)?.constant()? {
        Some(ScalarValue::List(list)) if list.is_valid(0) => list.value(0),
        Some(fraction @ ScalarValue::Float64(_)) => fraction.to_array()?,
        _ => bail!(Invalid, "the percentile must be a constant"),
    };
    let checked = fractions.as_primitive::<Float64Type>().iter().map(|fraction| match fraction {
        Some(fraction @ 0.0..=1.0) => Ok(Typed::double(fraction)),
        _ => bail!(Invalid, "a percentile must be from 0 to 1"),
    });
    Ok((checked.collect::<Result<_>>()?, ty))
}

pub(super) fn percentile(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let ty = &call.args[0].ty;
    if !ty.is_integer() && *ty != HiveType::Void {
        let error = skep_model::error!(TypeMismatch, "argument 1 must be an integer, not {ty}");
        return Err(error.with_hint("percentile_cont and percentile_approx take any number"));
    }
    continuous(call, ctx)
}

pub(super) fn continuous(call: Call, ctx: &QueryContext) -> Result<Typed> {
    bind(CONTINUOUS, call, ctx)
}

pub(super) fn discrete(call: Call, ctx: &QueryContext) -> Result<Typed> {
    bind(DISCRETE, call, ctx)
}

fn bind(udaf: Udaf, call: Call, ctx: &QueryContext) -> Result<Typed> {
    let (value, fraction, ascending) = match (&call.args[..], &call.within_group[..]) {
        ([value, fraction], []) => (value, fraction, true),
        ([fraction], [key]) => (&key.value, fraction, key.ascending),
        _ => bail!(
            Invalid,
            "give a value and a percentile, or a percentile and one WITHIN GROUP key"
        ),
    };
    let (fractions, ty) = fractions(fraction.clone(), ctx)?;
    let constants = std::iter::once(Typed::boolean(ascending)).chain(fractions);
    Ok(udaf.call(as_double(value.clone(), true, ctx)?, constants, call.distinct, ty))
}
