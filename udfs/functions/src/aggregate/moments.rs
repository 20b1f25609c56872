//! Variance, covariance, correlation and linear regression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::common::ScalarValue;
use skep_expr::{Rules, Typed};
use skep_model::{HiveType, QueryContext, Result};

use super::summary::{Summary, summaries, words};
use super::totals::{avg, count, doubles, where_present};
use super::udaf::{Method, Setup, Udaf};
use super::{as_double, only_argument, tuple};
use crate::Call;

/// Updated by Welford's method and merged by Chan's, which lose no digits to a large mean.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Summary for Spread {
    type Value = f64;

    fn reader(array: &dyn Array) -> impl Fn(usize) -> f64 {
        doubles(array)
    }

    #[inline]
    fn add(&mut self, value: f64) {
        let distance = value - self.mean;
        self.count += 1.0;
        self.mean += distance / self.count;
        self.squares += distance * (value - self.mean);
    }

    fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let (distance, share) =
                (other.mean - self.mean, other.count / (self.count + other.count));
            self.squares += other.squares + distance * distance * self.count * share;
            self.mean += distance * share;
            self.count += other.count;
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.count, self.mean, self.squares].map(f64::to_le_bytes).as_flattened());
    }

    fn decode(&self, bytes: &[u8]) -> Self {
        let mut words = words(bytes).map(f64::from_le_bytes);
        let [count, mean, squares] = [(); 3].map(|()| words.next().unwrap_or(0.0));
        Self { count, mean, squares }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Pairs {
    y: Spread,
    x: Spread,
    /// The sum of the products of the distances from the means.
    products: f64,
}

impl Summary for Pairs {
    type Value = (f64, f64);

    fn reader(array: &dyn Array) -> impl Fn(usize) -> (f64, f64) {
        let [y, x] = [0, 1].map(|field| doubles(array.as_struct().column(field)));
        move |row| (y(row), x(row))
    }

    fn add(&mut self, (y, x): (f64, f64)) {
        let distance = x - self.x.mean;
        self.x.add(x);
        self.y.add(y);
        self.products += distance * (y - self.y.mean);
    }

    fn merge(&mut self, other: &Self) {
        let (own, others) = (self.x.count, other.x.count);
        if own * others > 0.0 {
            let distances = (other.x.mean - self.x.mean) * (other.y.mean - self.y.mean);
            self.products += distances * own * others / (own + others);
        }
        self.products += other.products;
        self.x.merge(&other.x);
        self.y.merge(&other.y);
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.products.to_le_bytes());
        self.y.encode(out);
        self.x.encode(out);
    }

    fn decode(&self, bytes: &[u8]) -> Self {
        let products = words(bytes).next().map_or(0.0, f64::from_le_bytes);
        let (y, x) = bytes[size_of::<f64>()..].split_at(size_of::<Spread>());
        Self { y: self.y.decode(y), x: self.x.decode(x), products }
    }
}

/// `sum` over the count, or for a sample over one less.
fn mean_of(sum: f64, count: f64, sample: bool, setup: &Setup) -> Option<f64> {
    let count = count - f64::from(u8::from(sample));
    if count == 0.0 && sample {
        (setup.constants[0] == ScalarValue::Boolean(Some(true))).then_some(0.0)
    } else {
        (count > 0.0).then(|| sum / count)
    }
}

fn each<S>(all: &[S], statistic: impl Fn(&S) -> Option<f64>) -> ArrayRef {
    Arc::new(all.iter().map(statistic).collect::<Float64Array>())
}

/// Declares an aggregate that computes a statistic from a summary.
macro_rules! statistic {
    ($($name:ident = $text:literal, |$summary:ident: $kind:ty, $setup:pat_param| $value:expr;)+) => {$(
        pub(super) const $name: Udaf = Udaf {
            name: $text,
            method: Method::Summarize(|setup| {
                summaries(<$kind>::default(), |all, $setup| each(all, |$summary| $value), setup)
            }),
        };
        inventory::submit!($name);
    )+};
}

statistic! {
    VAR_POP = "var_pop", |s: Spread, setup| mean_of(s.squares, s.count, false, setup);
    VAR_SAMP = "var_samp", |s: Spread, setup| mean_of(s.squares, s.count, true, setup);
    STDDEV_POP = "stddev_pop", |s: Spread, setup| mean_of(s.squares, s.count, false, setup).map(f64::sqrt);
    STDDEV_SAMP = "stddev_samp", |s: Spread, setup| mean_of(s.squares, s.count, true, setup).map(f64::sqrt);
    COVAR_POP = "covar_pop", |p: Pairs, setup| mean_of(p.products, p.x.count, false, setup);
    COVAR_SAMP = "covar_samp", |p: Pairs, setup| mean_of(p.products, p.x.count, true, setup);
    CORR = "corr", |p: Pairs, _| p.correlation();
    REGR_SLOPE = "regr_slope", |p: Pairs, _| p.slope();
    REGR_INTERCEPT = "regr_intercept", |p: Pairs, _| p.slope().map(|slope| p.y.mean - slope * p.x.mean);
    REGR_R2 = "regr_r2", |p: Pairs, _| p.slope().map(|_| p.correlation().map_or(1.0, |r| r * r));
    REGR_SXX = "regr_sxx", |p: Pairs, _| (p.x.count > 0.0).then_some(p.x.squares);
    REGR_SYY = "regr_syy", |p: Pairs, _| (p.x.count > 0.0).then_some(p.y.squares);
    REGR_SXY = "regr_sxy", |p: Pairs, _| (p.x.count > 0.0).then_some(p.products);
}

impl Pairs {
    fn slope(&self) -> Option<f64> {
        (self.x.squares != 0.0).then(|| self.products / self.x.squares)
    }

    fn correlation(&self) -> Option<f64> {
        (self.x.squares != 0.0 && self.y.squares != 0.0)
            .then(|| self.products / self.x.squares.sqrt() / self.y.squares.sqrt())
    }
}

fn call_with(udaf: Udaf, value: Typed, distinct: bool, ctx: &QueryContext) -> Typed {
    let zero_for_one_row = Typed::boolean(Rules::of(ctx).sample_of_one_is_zero);
    udaf.call(value, [zero_for_one_row], distinct, HiveType::Double)
}

pub(super) fn of_values(udaf: Udaf, call: Call, ctx: &QueryContext) -> Result<Typed> {
    let (value, distinct) = only_argument(call);
    Ok(call_with(udaf, as_double(value, distinct, ctx)?, distinct, ctx))
}

pub(super) fn of_pairs(udaf: Udaf, call: Call, ctx: &QueryContext) -> Result<Typed> {
    let pair = call.args.into_iter().map(|value| as_double(value, call.distinct, ctx));
    let pair = pair.collect::<Result<Vec<_>>>()?;
    Ok(call_with(udaf, where_present(&pair.clone(), tuple(pair), ctx)?, call.distinct, ctx))
}

/// One argument, in the rows where the other is not NULL.
fn one_of_pair(place: usize, call: Call, ctx: &QueryContext) -> Result<Call> {
    let value = where_present(&call.args[1 - place..][..1], call.args[place].clone(), ctx)?;
    Ok(Call { args: vec![value], ..call })
}

pub(super) fn regr_count(call: Call, ctx: &QueryContext) -> Result<Typed> {
    count(one_of_pair(0, call, ctx)?, ctx)
}

pub(super) fn regr_avg<const PLACE: usize>(call: Call, ctx: &QueryContext) -> Result<Typed> {
    avg(one_of_pair(PLACE, call, ctx)?, ctx)
}
