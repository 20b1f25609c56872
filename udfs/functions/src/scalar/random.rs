//! Values that differ in every row.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use parking_lot::Mutex;
use rand::Rng;
use skep_expr::{Typed, Udf, udf};
use skep_model::HiveType;

use super::bind::Param::{Int, Long};
use super::bind::convert;
use super::kernel::texts;
use super::scalar;
use crate::Function;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "rand([seed])",
        "A random double from 0 up to 1. With a seed, rows take Java's sequence for it in the \
         order in which they are computed.",
        0..=1,
        |args, ctx| match convert(args, &[Long], ctx)?.pop() {
            None => Ok(RAND.call([], HiveType::Double)),
            Some(seed) => {
                let udf = ScalarUDF::new_from_impl(SeededRand::new());
                Ok(Typed::new(udf.call(vec![seed.expr]), HiveType::Double))
            }
        },
    ),
    scalar("uuid()", "A random UUID, as text.", 0..=0, |_, _| Ok(UUID.call([], HiveType::String))),
    scalar(
        "surrogate_key([write_id_bits, task_id_bits])",
        "A bigint that the server has not given before. The arguments have no effect.",
        0..=2,
        |args, ctx| convert(args, &[Int], ctx).map(|_| SURROGATE_KEY.call([], HiveType::BigInt)),
    ),
];

const RAND: Udf = udf!("rand", |args| {
    let mut random = rand::rng();
    Ok(Arc::new(Float64Array::from_iter_values((0..args.rows()).map(|_| random.random()))))
})
.volatile();

const UUID: Udf = udf!("uuid", |args| {
    let mut random = rand::rng();
    texts(args, |_, out| {
        let id = uuid::Builder::from_random_bytes(random.random()).into_uuid();
        out.push_str(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
        Ok(true)
    })
})
.volatile();

/// Keys never fall behind the clock's nanoseconds, so a restart does not repeat them.
const SURROGATE_KEY: Udf = udf!("surrogate_key", |args| {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    NEXT.fetch_max(chrono::Utc::now().timestamp_nanos_opt().unwrap_or(0), Ordering::Relaxed);
    let first = NEXT.fetch_add(args.rows() as i64, Ordering::Relaxed);
    Ok(Arc::new(Int64Array::from_iter_values(first..first + args.rows() as i64)))
})
.volatile();

/// The generator that the documentation of `java.util.Random` specifies.
#[derive(Clone, Debug)]
pub(crate) struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5DEE_CE66D;

    pub(crate) fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    fn next_bits(&mut self, bits: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - bits)
    }

    pub(crate) fn next_double(&mut self) -> f64 {
        ((self.next_bits(26) << 27) + self.next_bits(27)) as f64 / (1u64 << 53) as f64
    }
}

/// The one function with state: without it, every batch would start the sequence again.
#[derive(Debug)]
struct SeededRand {
    signature: Signature,
    generator: Mutex<Option<JavaRandom>>,
}

impl SeededRand {
    fn new() -> Self {
        Self { signature: Signature::any(1, Volatility::Volatile), generator: Mutex::new(None) }
    }
}

impl PartialEq for SeededRand {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for SeededRand {}

impl Hash for SeededRand {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl ScalarUDFImpl for SeededRand {
    fn name(&self) -> &str {
        "seeded_rand"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let seeds = call.args[0].to_array(call.number_rows)?;
        let mut generator = self.generator.lock();
        // As in Hive, the first row's seed is the only one used.
        let numbers = seeds.as_primitive::<Int64Type>().iter().map(|seed| {
            generator.get_or_insert_with(|| JavaRandom::new(seed.unwrap_or(0))).next_double()
        });
        Ok(ColumnarValue::Array(Arc::new(Float64Array::from_iter_values(numbers))))
    }
}
