//! Ben-Haim and Tom-Tov's streaming histogram ("A Streaming Parallel Decision Tree Algorithm",
//! 2010): `histogram_numeric` and `percentile_approx`. With more distinct values than bins, the
//! result depends on the order of the rows, as it does in Hive.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, StructArray};
use arrow::datatypes::DataType;
use skep_expr::Typed;
use skep_model::{HiveType, QueryContext, Result};

use super::percentile::{fractions, fractions_of, results};
use super::summary::{Summaries, Summary, summaries, words};
use super::totals::doubles;
use super::udaf::{Method, Setup, Udaf};
use super::{as_double, count_argument, lists_or_null};
use crate::Call;
use crate::scalar::random::JavaRandom;

const DEFAULT_BINS: i64 = 10_000;
/// Up to this many bins, each value is placed as it comes, which costs time for each bin. Larger
/// histograms fill to twice their size and then shrink in one go.
const MOST_EAGER_BINS: usize = 1000;
/// Hive's seed for choosing among equally close bins.
const SEED: i64 = 31183;

#[derive(Clone, Copy, Debug)]
struct Bin {
    center: f64,
    height: f64,
}

impl Bin {
    fn absorb(&mut self, next: Self) {
        let height = self.height + next.height;
        if self.center != next.center {
            self.center = self.center * (self.height / height) + next.center / height * next.height;
        }
        self.height = height;
    }
}

#[derive(Clone, Debug)]
struct Histogram {
    limit: usize,
    bins: Vec<Bin>,
    random: JavaRandom,
}

impl Histogram {
    /// The first constant is the number of bins.
    fn start(finish: fn(&[Self], &Setup) -> ArrayRef, setup: Setup) -> Box<dyn Summaries> {
        let limit = i64::try_from(setup.constants[0].clone()).unwrap_or(DEFAULT_BINS) as usize;
        summaries(Self { limit, bins: vec![], random: JavaRandom::new(SEED) }, finish, setup)
    }

    /// Sorts the bins, and joins the closest until few enough are left.
    fn shrink(&mut self) {
        self.bins.sort_by(|a, b| a.center.total_cmp(&b.center));
        self.bins
            .dedup_by(|next, bin| (bin.center == next.center).then(|| bin.absorb(*next)).is_some());
        while self.bins.len() > self.limit {
            if self.limit <= MOST_EAGER_BINS { self.join_closest() } else { self.join_many() }
        }
    }

    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.bins.windows(2).map(|pair| pair[1].center - pair[0].center)
    }

    fn join_closest(&mut self) {
        let mut random = self.random.clone();
        let (mut closest, mut least, mut ties) = (0, f64::NAN, 1.0);
        for (index, gap) in self.gaps().enumerate() {
            if index == 0 || gap < least {
                (closest, least, ties) = (index, gap, 1.0);
            } else if gap == least {
                ties += 1.0;
                if random.next_double() <= 1.0 / ties {
                    closest = index;
                }
            }
        }
        self.random = random;
        let next = self.bins.remove(closest + 1);
        self.bins[closest].absorb(next);
    }

    /// Joins disjoint pairs across the narrowest gaps.
    fn join_many(&mut self) {
        let mut surplus = self.bins.len() - self.limit;
        let mut gaps: Vec<_> = self.gaps().collect();
        let widest = *gaps.select_nth_unstable_by(surplus - 1, f64::total_cmp).1;
        let mut just_joined = false;
        self.bins.dedup_by(|next, bin| {
            let is_close = (next.center - bin.center).total_cmp(&widest).is_le();
            just_joined = is_close && !just_joined && surplus > 0;
            if just_joined {
                bin.absorb(*next);
                surplus -= 1;
            }
            just_joined
        });
    }

    fn final_bins(&self) -> Vec<Bin> {
        let mut histogram = self.clone();
        histogram.shrink();
        histogram.bins
    }
}

impl Summary for Histogram {
    type Value = f64;

    fn reader(array: &dyn Array) -> impl Fn(usize) -> f64 {
        doubles(array)
    }

    fn add(&mut self, center: f64) {
        let bin = Bin { center, height: 1.0 };
        if center.is_nan() {
            return;
        }
        if self.limit > MOST_EAGER_BINS {
            self.bins.push(bin);
            if self.bins.len() >= 2 * self.limit {
                self.shrink();
            }
            return;
        }
        match self.bins.binary_search_by(|bin| bin.center.total_cmp(&center)) {
            Ok(index) => self.bins[index].height += 1.0,
            Err(index) => self.bins.insert(index, bin),
        }
        if self.bins.len() > self.limit {
            self.join_closest();
        }
    }

    fn merge(&mut self, other: &Self) {
        self.bins.extend(&other.bins);
        if self.limit <= MOST_EAGER_BINS || self.bins.len() >= 2 * self.limit {
            self.shrink();
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(
            self.bins.iter().flat_map(|bin| [bin.center, bin.height]).flat_map(f64::to_le_bytes),
        );
    }

    fn decode(&self, bytes: &[u8]) -> Self {
        let mut words = words(bytes).map(f64::from_le_bytes);
        let bins =
            std::iter::from_fn(|| Some(Bin { center: words.next()?, height: words.next()? }));
        Self { bins: bins.collect(), ..self.clone() }
    }

    fn heap_size(&self) -> usize {
        self.bins.capacity() * size_of::<Bin>()
    }
}

/// Interpolates between the bin that the fraction falls in and the one before it.
fn quantile(bins: &[Bin], fraction: f64) -> f64 {
    let total: f64 = bins.iter().map(|bin| bin.height).sum();
    let mut below = 0.0;
    for (index, bin) in bins.iter().enumerate() {
        if (below + bin.height) / total >= fraction {
            let Some(before) = bins[..index].last() else { return bin.center };
            return before.center
                + (fraction * total - below) * (bin.center - before.center) / bin.height;
        }
        below += bin.height;
    }
    f64::NAN
}

fn percentiles(all: &[Histogram], setup: &Setup) -> ArrayRef {
    let groups = all.iter().map(Histogram::final_bins).map(|bins| {
        (!bins.is_empty()).then(|| fractions_of(setup).map(|at| quantile(&bins, at)).collect())
    });
    results(groups, setup)
}

fn bins(all: &[Histogram], _: &Setup) -> ArrayRef {
    let all: Vec<_> = all.iter().map(Histogram::final_bins).collect();
    let column = |part: fn(&Bin) -> f64| -> ArrayRef {
        Arc::new(all.iter().flatten().map(part).collect::<Float64Array>())
    };
    let DataType::Struct(fields) = bin_type().to_arrow() else { unreachable!() };
    let bins =
        StructArray::new(fields, vec![column(|bin| bin.center), column(|bin| bin.height)], None);
    lists_or_null(all.iter().map(Vec::len), Arc::new(bins))
}

fn bin_type() -> HiveType {
    HiveType::Struct(["x", "y"].map(|name| (name.into(), HiveType::Double)).into())
}

pub(super) fn histogram_numeric(call: Call, ctx: &QueryContext) -> Result<Typed> {
    const UDAF: Udaf = Udaf {
        name: "histogram_numeric",
        method: Method::Summarize(|setup| Histogram::start(bins, setup)),
    };
    inventory::submit!(UDAF);
    let limit = count_argument(&call.args, 1, 2, ctx)?;
    let value = as_double(call.args[0].clone(), true, ctx)?;
    Ok(UDAF.call(value, [limit], call.distinct, HiveType::array(bin_type())))
}

pub(super) fn percentile_approx(mut call: Call, ctx: &QueryContext) -> Result<Typed> {
    const UDAF: Udaf = Udaf {
        name: "percentile_approx",
        method: Method::Summarize(|setup| Histogram::start(percentiles, setup)),
    };
    inventory::submit!(UDAF);
    call.args.push(Typed::bigint(DEFAULT_BINS));
    let limit = count_argument(&call.args, 2, 1, ctx)?;
    let (fractions, ty) = fractions(call.args[1].clone(), ctx)?;
    let value = as_double(call.args[0].clone(), true, ctx)?;
    Ok(UDAF.call(value, std::iter::once(limit).chain(fractions), call.distinct, ty))
}
