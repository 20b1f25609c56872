//! ORC's own rules for a column whose type has changed, where they are not CAST's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use skep_expr::time::{civil_from_days, days_from_civil, from_days, in_range, split_days};
use skep_expr::{Options, cast_array};
use skep_model::{HiveType, MAX_PRECISION, Result};

use crate::arrays;
use crate::calendar::date_from_hybrid;
use crate::evolution::{Matching, convert_leaf, reshape};

pub(super) fn convert(
    array: ArrayRef,
    from: &HiveType,
    to: &HiveType,
    matching: Matching,
    options: &Options,
) -> Result<ArrayRef> {
    if from == to {
        return Ok(array);
    }
    reshape(&array, to, matching, &|leaf, to| convert_primitive(leaf, to, options))
}

fn convert_primitive(array: &ArrayRef, to: &HiveType, options: &Options) -> Result<ArrayRef> {
    use HiveType::{BigInt, Binary, Boolean, Decimal, Double, Float, Timestamp};

    let from = HiveType::from_arrow(array.data_type())?;
    let is_whole = to.is_integer() || *to == Boolean;
    let widened = match from {
        Timestamp if is_whole => cast_array(array, &from, &BigInt, options)?,
        Timestamp if matches!(to, Decimal(..)) => {
            let nanos = array.as_primitive::<Decimal128Type>().clone();
            Arc::new(nanos.with_data_type(Decimal(MAX_PRECISION, 9).to_arrow()))
        }
        _ if *to == Timestamp && (from.is_integer() || from == Boolean) => {
            let seconds = cast(array, &DataType::Int64)?;
            let seconds = seconds.as_primitive::<Int64Type>().iter();
            timestamps(seconds.map(|it| Some(it?.wrapping_mul(1000))))
        }
        Float | Double if *to == Timestamp => {
            let seconds = cast(array, &DataType::Float64)?;
            let seconds = seconds.as_primitive::<Float64Type>().iter();
            timestamps(seconds.map(|it| Some((it.filter(|it| !it.is_nan())? * 1e3).round() as i64)))
        }
        // Arrow, like ORC, gives NULL for what is no 64-bit integer.
        _ if is_whole && (from.is_text() || matches!(from, Float | Double)) => {
            cast(array, &DataType::Int64)?
        }
        Float | Double if to.is_text() || matches!(to, Decimal(..)) => {
            let doubles = cast(array, &DataType::Float64)?;
            let numbers = doubles.as_primitive::<Float64Type>();
            Arc::new(numbers.unary_opt::<_, Float64Type>(|it| (!it.is_nan()).then_some(it)))
        }
        Binary if to.is_text() => {
            let bytes = array.as_binary::<i32>().iter();
            arrays::strings(to, bytes.map(|bytes| bytes.map(spaced_hex)))
        }
        _ => array.clone(),
    };
    convert_leaf(&widened, to, options)
}

/// ORC reads these in the hybrid calendar, and loses the era on the way to the proleptic one.
fn timestamps(millis: impl ExactSizeIterator<Item = Option<i64>>) -> ArrayRef {
    let times = millis.map(|millis| {
        let (days, time) = split_days(in_range(i128::from(millis?) * 1_000_000)?);
        let (year, month, day) = civil_from_days(date_from_hybrid(days));
        let days = days_from_civil(if year > 0 { year } else { 1 - year }, month, day);
        Some(from_days(days) + i128::from(time))
    });
    arrays::primitives::<Decimal128Type>(&HiveType::Timestamp, times)
}

fn spaced_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}
