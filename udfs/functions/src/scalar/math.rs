//! Elementary functions of numbers. `libm` has Java's trigonometry, to the last bit.

use std::f64::consts::{E, LN_2, PI};

use arrow::array::ArrayRef;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    i256,
};
use skep_expr::{Args, Rules, Typed, Udf, assign, comparison_type, decimal, udf};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::{AsInt, Int, Real};
use super::bind::{call, exactly, wrong_type};
use super::kernel::{int, total, unary, values};
use super::scalar;
use crate::Function;

/// A table entry for a function from DOUBLE to DOUBLE, which is NULL outside its domain.
macro_rules! real {
    ($name:literal, $description:literal, $value:expr $(, $domain:expr)?) => {
        scalar(concat!($name, "(x)"), $description, 1..=1, |args, ctx| {
            call(real_udf!($name, $value $(, $domain)?), args, &[Real], HiveType::Double, ctx)
        })
    };
}

macro_rules! real_udf {
    ($name:expr, $value:expr) => {
        udf!($name, |args| unary::<Float64Type, Float64Type>(args, $value))
    };
    ($name:expr, $value:expr, $domain:expr) => {
        udf!($name, |args| partial(args, $value, $domain))
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar("abs(x)", "The absolute value.", 1..=1, |mut args, ctx| {
        let value = match args[0].ty {
            HiveType::BigInt | HiveType::Decimal(..) => args.remove(0),
            ref ty if ty.is_integer() => Int.convert(args.remove(0), 0, ctx)?,
            _ => Real.convert(args.remove(0), 0, ctx)?,
        };
        let ty = value.ty.clone();
        Ok(ABS.strict().call([value], ty))
    }),
    scalar(
        "sign(x)",
        "-1, 0 or 1: an int for a decimal, otherwise a double.",
        1..=1,
        |args, ctx| match args[0].ty {
            HiveType::Decimal(..) => Ok(SIGN.call(args, HiveType::Int)),
            _ => call(SIGN, args, &[Real], HiveType::Double, ctx),
        },
    ),
    real!("sqrt", "The square root. NULL for a negative number.", f64::sqrt, |x| x.is_nan()
        || x >= 0.0),
    real!("cbrt", "The cube root.", f64::cbrt),
    real!("exp", "e to the power of x.", f64::exp),
    scalar("ln(x)", "The natural logarithm. NULL unless x is positive.", 1..=1, |args, ctx| {
        call(LN, args, &[Real], HiveType::Double, ctx)
    }),
    real!("log2", "The logarithm to base 2.", |x| x.ln() / LN_2, has_logarithm),
    real!("log10", "The logarithm to base 10.", f64::log10, has_logarithm),
    scalar(
        "log([base, ]x)",
        "The logarithm, to base e by default. NULL unless x is positive and base is above 1.",
        1..=2,
        |args, ctx| {
            call(if args.len() == 1 { LN } else { LOG }, args, &[Real], HiveType::Double, ctx)
        },
    ),
    scalar("power(x, exponent)", "x to a power.", 2..=2, |args, ctx| {
        call(POWER, args, &[Real], HiveType::Double, ctx)
    })
    .also(&["pow"]),
    real!("sin", "The sine of x radians.", libm::sin),
    real!("cos", "The cosine of x radians.", libm::cos),
    real!("tan", "The tangent of x radians.", libm::tan),
    real!("sinh", "The hyperbolic sine.", libm::sinh),
    real!("cosh", "The hyperbolic cosine.", libm::cosh),
    real!("tanh", "The hyperbolic tangent.", libm::tanh),
    scalar("asin(x)", "The arc sine, in radians. NULL outside -1 to 1.", 1..=1, |args, ctx| {
        arc(
            [real_udf!("asin", libm::asin, is_sine), real_udf!("asin_or_nan", libm::asin)],
            args,
            ctx,
        )
    }),
    scalar("acos(x)", "The arc cosine, in radians. NULL outside -1 to 1.", 1..=1, |args, ctx| {
        arc(
            [real_udf!("acos", libm::acos, is_sine), real_udf!("acos_or_nan", libm::acos)],
            args,
            ctx,
        )
    }),
    real!("atan", "The arc tangent, in radians.", libm::atan),
    real!("degrees", "Radians as degrees.", |x| x * 180.0 / PI),
    real!("radians", "Degrees as radians.", |x| x / 180.0 * PI),
    scalar("pi()", "The number π.", 0..=0, |_, _| Ok(Typed::double(PI))),
    scalar("e()", "The base of natural logarithms.", 0..=0, |_, _| Ok(Typed::double(E))),
    scalar("factorial(n)", "The factorial. NULL outside 0 to 20.", 1..=1, |args, ctx| {
        call(FACTORIAL, args, &[Int], HiveType::BigInt, ctx)
    }),
    scalar(
        "width_bucket(x, low, high, buckets)",
        "Which of that many equal parts of a range holds x, from 1; 0 before it, buckets + 1 after.",
        4..=4,
        width_bucket,
    ),
];

fn partial(
    args: &Args,
    value: impl Fn(f64) -> f64,
    domain: impl Fn(f64) -> bool,
) -> Result<ArrayRef> {
    let x = args.primitive::<Float64Type>(0);
    Ok(args.build_primitive::<Float64Type>(|row| x.get(row).filter(|&x| domain(x)).map(&value)))
}

fn has_logarithm(x: f64) -> bool {
    x.is_nan() || x > 0.0
}

fn is_sine(x: f64) -> bool {
    x.is_nan() || x.abs() <= 1.0
}

fn arc([or_null, or_nan]: [Udf; 2], args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let udf = if Rules::of(ctx).inverse_trig_nan { or_nan } else { or_null };
    call(udf, args, &[Real], HiveType::Double, ctx)
}

const LN: Udf = real_udf!("ln", f64::ln, has_logarithm);

const LOG: Udf = udf!("log", |args| {
    let (base, x) = (args.primitive::<Float64Type>(0), args.primitive::<Float64Type>(1));
    values::<Float64Type>(args, |row| {
        let (base, x) = (base.value(row), x.value(row));
        Ok((has_logarithm(base - 1.0) && has_logarithm(x)).then(|| x.ln() / base.ln()))
    })
});

const POWER: Udf = udf!("power", |args| {
    let (base, exponent) = (args.primitive::<Float64Type>(0), args.primitive::<Float64Type>(1));
    total::<Float64Type>(args, |row| match (base.value(row), exponent.value(row)) {
        (base, 2.0) => base * base,
        // C gives 1 here, and Java NaN.
        (1.0 | -1.0, exponent) if !exponent.is_finite() => f64::NAN,
        (base, exponent) => base.powf(exponent),
    })
});

const ABS: Udf = udf!("abs", |args| match args.result_type() {
    DataType::Int32 => unary::<Int32Type, Int32Type>(args, i32::wrapping_abs),
    DataType::Int64 => unary::<Int64Type, Int64Type>(args, i64::wrapping_abs),
    DataType::Float64 => unary::<Float64Type, Float64Type>(args, f64::abs),
    _ => unary::<Decimal128Type, Decimal128Type>(args, i128::wrapping_abs),
});

const SIGN: Udf = udf!("sign", |args| match args.result_type() {
    DataType::Int32 => unary::<Decimal128Type, Int32Type>(args, |x| x.signum() as i32),
    _ => unary::<Float64Type, Float64Type>(args, |x| match x {
        0.0 => 0.0,
        0.0.. => 1.0,
        _ => -1.0,
    }),
});

const FACTORIAL: Udf = udf!("factorial", |args| {
    let n = int(args, 0);
    values::<Int64Type>(args, |row| {
        let n = i64::from(n.value(row));
        Ok((0..=20).contains(&n).then(|| (1..=n).product()))
    })
});

fn width_bucket(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let is_number = |arg: &Typed| arg.ty.is_numeric() || arg.ty == HiveType::Void;
    if let Some(place) = args.iter().position(|arg| !is_number(arg)) {
        return Err(wrong_type(place, "a number", &args[place].ty));
    }
    let [x, low, high, buckets] = exactly(args);
    let common = comparison_type(&low.ty, &high.ty).and_then(|ty| comparison_type(&x.ty, &ty));
    let ty = match common {
        Some(ty @ (HiveType::Decimal(..) | HiveType::Float)) => ty,
        Some(ty) if ty.is_integer() => {
            let (precision, scale) = decimal::shape_of(&ty);
            HiveType::Decimal(precision, scale)
        }
        _ => HiveType::Double,
    };
    let [x, low, high] = [x, low, high].map(|bound| assign(bound, &ty, ctx));
    Ok(WIDTH_BUCKET.call([x?, low?, high?, AsInt.convert(buckets, 3, ctx)?], HiveType::Int))
}

/// `passed` counts the whole buckets between the first bound and a value within the range.
fn buckets_of<T: ArrowPrimitiveType>(
    args: &Args,
    passed: impl Fn([T::Native; 3], i32) -> i32,
) -> Result<ArrayRef> {
    let (bounds, buckets) = ([0, 1, 2].map(|index| args.primitive::<T>(index)), int(args, 3));
    values::<Int32Type>(args, |row| {
        let ([x, low, high], buckets) = (bounds.map(|arg| arg.value(row)), buckets.value(row));
        if buckets <= 0 || low == high {
            bail!(Data, "width_bucket needs two different bounds and at least one bucket");
        }
        let (before, after) = if low < high { (x < low, x >= high) } else { (x > low, x <= high) };
        Ok(Some(match (before, after) {
            (true, _) => 0,
            (_, true) => buckets.wrapping_add(1),
            _ => passed([x, low, high], buckets).wrapping_add(1),
        }))
    })
}

const WIDTH_BUCKET: Udf = udf!("width_bucket", |args| match args.raw(0).data_type() {
    DataType::Float32 => buckets_of::<Float32Type>(args, |[x, low, high], buckets| {
        (buckets as f32 * (x - low) / (high - low)) as i32
    }),
    DataType::Float64 => buckets_of::<Float64Type>(args, |[x, low, high], buckets| {
        (f64::from(buckets) * (x - low) / (high - low)) as i32
    }),
    _ => buckets_of::<Decimal128Type>(args, |bounds, buckets| {
        let [x, low, high] = bounds.map(i256::from_i128);
        (i256::from(buckets) * (x - low) / (high - low)).as_i128() as i32
    }),
});
