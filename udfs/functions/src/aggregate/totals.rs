//! `count`, `sum`, `avg`, `min` and `max`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::functions_aggregate::{approx_distinct, count, min_max, sum};
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{Expr, Operator, cast};
use skep_expr::{
    ArithmeticOp, Typed, Udf, arithmetic, assign, balanced, case, decimal, grouping_key, udf,
};
use skep_model::{HiveType, MAX_PRECISION, QueryContext, Result, bail};

use super::sort_key::by_sort_key;
use super::summary::{Summary, summaries, words};
use super::udaf::{Method, Setup, Udaf, aggregate_node};
use super::{as_double, only_argument, tuple};
use crate::Call;
use crate::scalar::conditional::coalesce;

/// The digits that a sum of decimals has more than its values.
const SUM_DIGITS: u8 = 10;
/// The digits of fraction that an average of decimals has more than its values.
const AVERAGE_DIGITS: u8 = 4;

pub(crate) fn count(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let Call { mut args, distinct, .. } = call;
    let value = match args.len() {
        0 if distinct => bail!(Invalid, "DISTINCT needs an argument other than *"),
        0 => Typed::literal(COUNT_STAR_EXPANSION, HiveType::BigInt),
        1 => typed(args.remove(0)),
        _ if distinct => where_present(&args.clone(), tuple(args), ctx)?,
        _ => bail!(Invalid, "several arguments need DISTINCT"),
    };
    let value = if distinct { grouping_key(value) } else { value };
    Ok(aggregate_node(count::count_udaf(), vec![value.expr], distinct, HiveType::BigInt))
}

/// A bare NULL as a STRING.
pub(super) fn typed(value: Typed) -> Typed {
    if value.ty == HiveType::Void { Typed::null(HiveType::String) } else { value }
}

/// `value` in the rows where none of `needed` is NULL, and NULL in the others.
pub(super) fn where_present(needed: &[Typed], value: Typed, ctx: &QueryContext) -> Result<Typed> {
    let tests = needed.iter().map(|value| value.expr.clone().is_not_null()).collect();
    let present = Typed::new(balanced(Operator::And, tests), HiveType::Boolean);
    case(None, vec![(present, value)], None, ctx)
}

pub(super) fn approx_distinct(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let value = grouping_key(only_argument(call).0);
    let ty = match &value.ty {
        ty if ty.is_integer() => HiveType::BigInt,
        HiveType::Binary => HiveType::Binary,
        _ => HiveType::String,
    };
    let args = vec![assign(value, &ty, ctx)?.expr];
    let estimate =
        aggregate_node(approx_distinct::approx_distinct_udaf(), args, false, HiveType::BigInt);
    Ok(Typed::new(cast(estimate.expr, DataType::Int64), HiveType::BigInt))
}

pub(super) fn sum(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let (value, distinct) = only_argument(call);
    let native = |value: Typed, ty| aggregate_node(sum::sum_udaf(), vec![value.expr], distinct, ty);
    Ok(match value.ty {
        HiveType::Decimal(precision, scale) => {
            let ty = HiveType::Decimal(MAX_PRECISION.min(precision + SUM_DIGITS), scale);
            // With all its extra digits, a sum has room for ten billion of the greatest values.
            if precision + SUM_DIGITS <= MAX_PRECISION && !distinct {
                native(value, ty)
            } else {
                DECIMAL_SUM.call(value, [], distinct, ty)
            }
        }
        _ if value.ty.is_integer() => {
            native(assign(value, &HiveType::BigInt, ctx)?, HiveType::BigInt)
        }
        // Text that is no number adds nothing, but keeps the sum from being NULL.
        _ if value.ty.is_text() => {
            let number =
                coalesce(vec![as_double(value.clone(), distinct, ctx)?, Typed::double(0.0)], ctx)?;
            DOUBLE_SUM.call(where_present(&[value], number, ctx)?, [], distinct, HiveType::Double)
        }
        _ => DOUBLE_SUM.call(as_double(value, distinct, ctx)?, [], distinct, HiveType::Double),
    })
}

/// A sum over a count, each of which the query may need anyway.
pub(super) fn avg(call: Call, ctx: &QueryContext) -> Result<Typed> {
    const DIVIDE: Udf = udf!("decimal_average", |args| {
        let (sum, count) = (args.primitive::<Decimal128Type>(0), args.primitive::<Int64Type>(1));
        let (&DataType::Decimal128(_, from), &DataType::Decimal128(precision, scale)) =
            (args.raw(0).data_type(), args.result_type())
        else {
            bail!(Internal, "not decimals");
        };
        Ok(args.build_primitive::<Decimal128Type>(|row| {
            decimal::divide(sum.get(row)?, count.get(row)?.into(), (scale - from) as u8, precision)
        }))
    });
    let (value, distinct) = only_argument(call);
    let value = match value.ty {
        // A sum of these cannot wrap, and is exact.
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::Decimal(..) => value,
        _ => as_double(value, distinct, ctx)?,
    };
    let call = Call { distinct, ..vec![value.clone()].into() };
    let (sum, count) = (sum(call.clone(), ctx)?, count(call, ctx)?);
    let HiveType::Decimal(precision, scale) = value.ty else {
        let sum = assign(sum, &HiveType::Double, ctx)?;
        return arithmetic(ArithmeticOp::Divide, sum, count, ctx);
    };
    let extra = AVERAGE_DIGITS.min(MAX_PRECISION - precision);
    Ok(DIVIDE.call([sum, count], HiveType::Decimal(precision + extra, scale + extra)))
}

pub(super) fn extreme<const GREATEST: bool>(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let value = typed(only_argument(call).0);
    let ty = value.ty.clone();
    match ty {
        HiveType::Map(..) | HiveType::Union(_) => {
            bail!(TypeMismatch, "values of type {ty} have no order")
        }
        // DataFusion's answer depends on where among the rows a NaN comes.
        HiveType::Float | HiveType::Double => {
            let udaf = if GREATEST { DOUBLE_MAX } else { DOUBLE_MIN };
            assign(udaf.call(as_double(value, false, ctx)?, [], false, HiveType::Double), &ty, ctx)
        }
        _ => {
            let function = if GREATEST { min_max::max_udaf() } else { min_max::min_udaf() };
            let extreme =
                |value: Typed| aggregate_node(function, vec![value.expr], false, value.ty);
            Ok(if ty.is_nested() { by_sort_key(value, GREATEST, extreme) } else { extreme(value) })
        }
    }
}

const DECIMAL_SUM: Udaf = Udaf {
    name: "decimal_sum",
    method: Method::Summarize(|setup| summaries(DecimalSum::default(), DecimalSum::finish, setup)),
};
inventory::submit!(DECIMAL_SUM);

/// Exact, so that whether a sum overflows does not depend on the order of the rows.
#[derive(Clone, Debug, Default)]
struct DecimalSum {
    low: i128,
    /// How many more times `low` has wrapped upwards than downwards.
    wraps: i64,
    seen: bool,
}

impl DecimalSum {
    fn finish(sums: &[Self], setup: &Setup) -> ArrayRef {
        let DataType::Decimal128(precision, _) = setup.result else { unreachable!() };
        let fits = |sum: &Self| sum.seen && sum.wraps == 0 && decimal::fits(sum.low, precision);
        let sums: Decimal128Array = sums.iter().map(|sum| fits(sum).then_some(sum.low)).collect();
        Arc::new(sums.with_data_type(setup.result.clone()))
    }
}

impl Summary for DecimalSum {
    type Value = i128;

    fn reader(array: &dyn Array) -> impl Fn(usize) -> i128 {
        let values: &[i128] = array.as_primitive::<Decimal128Type>().values();
        move |row| values[row]
    }

    #[inline]
    fn add(&mut self, value: i128) {
        let (low, wrapped) = self.low.overflowing_add(value);
        (self.low, self.seen) = (low, true);
        if wrapped {
            self.wraps += value.signum() as i64;
        }
    }

    fn merge(&mut self, other: &Self) {
        if other.seen {
            self.add(other.low);
            self.wraps += other.wraps;
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        if self.seen {
            out.extend(self.low.to_le_bytes());
        }
        if self.wraps != 0 {
            out.extend(i128::from(self.wraps).to_le_bytes());
        }
    }

    fn decode(&self, bytes: &[u8]) -> Self {
        let mut words = words(bytes).map(i128::from_le_bytes);
        let (low, wraps) = (words.next(), words.next().unwrap_or(0) as i64);
        Self { low: low.unwrap_or(0), wraps, seen: low.is_some() }
    }
}

const SUM: u8 = 0;
const MIN: u8 = 1;
const MAX: u8 = 2;

// DataFusion's sum slides by subtracting, which never recovers from a huge value or a NaN.
const DOUBLE_SUM: Udaf = Reduced::<SUM>::udaf("double_sum");
inventory::submit!(DOUBLE_SUM);
const DOUBLE_MIN: Udaf = Reduced::<MIN>::udaf("double_min");
inventory::submit!(DOUBLE_MIN);
const DOUBLE_MAX: Udaf = Reduced::<MAX>::udaf("double_max");
inventory::submit!(DOUBLE_MAX);

#[derive(Clone, Debug, Default)]
struct Reduced<const HOW: u8> {
    value: f64,
    seen: bool,
}

impl<const HOW: u8> Reduced<HOW> {
    const fn udaf(name: &'static str) -> Udaf {
        Udaf {
            name,
            method: Method::Summarize(|setup| summaries(Self::default(), Self::finish, setup)),
        }
    }

    fn finish(all: &[Self], _: &Setup) -> ArrayRef {
        Arc::new(all.iter().map(|one| one.seen.then_some(one.value)).collect::<Float64Array>())
    }
}

pub(super) fn doubles(array: &dyn Array) -> impl Fn(usize) -> f64 {
    let values: &[f64] = array.as_primitive::<Float64Type>().values();
    move |row| values[row]
}

impl<const HOW: u8> Summary for Reduced<HOW> {
    type Value = f64;

    fn reader(array: &dyn Array) -> impl Fn(usize) -> f64 {
        doubles(array)
    }

    /// NaN is the greatest value.
    #[inline]
    fn add(&mut self, value: f64) {
        match HOW {
            SUM => self.value += value,
            MIN if !self.seen || value < self.value || self.value.is_nan() => self.value = value,
            MAX if !self.seen || value > self.value || value.is_nan() => self.value = value,
            _ => {}
        }
        self.seen = true;
    }

    fn merge(&mut self, other: &Self) {
        if other.seen {
            self.add(other.value);
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        if self.seen {
            out.extend(self.value.to_le_bytes());
        }
    }

    fn decode(&self, bytes: &[u8]) -> Self {
        let value = words(bytes).next().map(f64::from_le_bytes);
        Self { value: value.unwrap_or(0.0), seen: value.is_some() }
    }
}

/// The number of rows for which `test` holds.
pub(crate) fn count_where(test: Expr, ctx: &QueryContext) -> Result<Typed> {
    let counted =
        case(None, vec![(Typed::new(test, HiveType::Boolean), Typed::int(1))], None, ctx)?;
    count(vec![counted].into(), ctx)
}
