//! Hive's operators, which it also takes as calls, such as `` `+`(1, 2) ``.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::logical_expr::Operator;
use skep_expr::{
    Args, ArithmeticOp, CompareOp, Typed, Udf, arithmetic, assign, between, bit_not, compare,
    condition, in_list, like, negate, subscript, udf,
};
use skep_model::{HiveType, QueryContext, Result};

use super::bind::Param::{Int, Long, Real};
use super::bind::{call, exactly};
use super::kernel::{int, long, total};
use super::scalar;
use crate::Function;
use crate::registry::MANY;

/// A table entry for an operator between two values.
macro_rules! binary {
    ($usage:literal, $description:literal, $build:ident($op:expr)) => {
        scalar($usage, $description, 2..=2, |args, ctx| {
            let [left, right] = exactly(args);
            $build($op, left, right, ctx)
        })
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    binary!("+(a, b)", "The sum.", arithmetic(ArithmeticOp::Add)),
    binary!("-(a, b)", "The difference.", arithmetic(ArithmeticOp::Subtract)),
    binary!("*(a, b)", "The product.", arithmetic(ArithmeticOp::Multiply)),
    binary!("/(a, b)", "The quotient. NULL if b is 0.", arithmetic(ArithmeticOp::Divide)),
    binary!("div(a, b)", "The whole quotient.", arithmetic(ArithmeticOp::IntegerDivide)),
    binary!("mod(a, b)", "The remainder, with the sign of a.", arithmetic(ArithmeticOp::Modulo))
        .also(&["%"]),
    scalar("pmod(a, b)", "The remainder, with the sign of b.", 2..=2, pmod),
    scalar("negative(a)", "`-a`.", 1..=1, |mut args, ctx| negate(args.remove(0), ctx)),
    scalar("positive(a)", "`+a`.", 1..=1, |mut args, ctx| match args.remove(0) {
        value if value.ty.is_numeric() || value.ty.is_text() => Ok(value),
        value if matches!(value.ty, HiveType::IntervalYearMonth | HiveType::IntervalDayTime) => {
            Ok(value)
        }
        value => Real.convert(value, 0, ctx),
    }),
    binary!("&(a, b)", "Bitwise and.", arithmetic(ArithmeticOp::BitAnd)),
    binary!("|(a, b)", "Bitwise or.", arithmetic(ArithmeticOp::BitOr)),
    binary!("^(a, b)", "Bitwise exclusive or.", arithmetic(ArithmeticOp::BitXor)),
    scalar("~(a)", "Bitwise not.", 1..=1, |mut args, _| bit_not(args.remove(0))),
    scalar("shiftleft(a, bits)", "Java's `a << bits`.", 2..=2, |args, ctx| {
        shift(SHIFT_LEFT, args, ctx)
    }),
    scalar("shiftright(a, bits)", "Java's `a >> bits`.", 2..=2, |args, ctx| {
        shift(SHIFT_RIGHT, args, ctx)
    }),
    scalar("shiftrightunsigned(a, bits)", "Java's `a >>> bits`.", 2..=2, |args, ctx| {
        shift(SHIFT_RIGHT_UNSIGNED, args, ctx)
    }),
    binary!("=(a, b)", "Equal.", compare(CompareOp::Eq)).also(&["=="]),
    binary!("<=>(a, b)", "Equal, or both NULL.", compare(CompareOp::NullSafeEq))
        .also(&["is_not_distinct_from"]),
    binary!("<>(a, b)", "Not equal.", compare(CompareOp::NotEq)).also(&["!="]),
    binary!("<(a, b)", "Less.", compare(CompareOp::Lt)),
    binary!("<=(a, b)", "Less or equal.", compare(CompareOp::LtEq)),
    binary!(">(a, b)", "Greater.", compare(CompareOp::Gt)),
    binary!(">=(a, b)", "Greater or equal.", compare(CompareOp::GtEq)),
    scalar("and(a, b, ...)", "Whether all are true.", 2..=MANY, |args, _| {
        connect(Operator::And, args)
    }),
    scalar("or(a, b, ...)", "Whether any is true.", 2..=MANY, |args, _| {
        connect(Operator::Or, args)
    }),
    scalar("not(a)", "The opposite.", 1..=1, |mut args, _| not(args.remove(0))).also(&["!"]),
    scalar("in(a, value, ...)", "`a IN (value, ...)`.", 2..=MANY, |mut args, ctx| {
        in_list(args.remove(0), args, ctx)
    }),
    scalar(
        "between(negated, a, low, high)",
        "`a BETWEEN low AND high`, or its opposite if negated is true.",
        4..=4,
        |args, ctx| {
            let [negated, value, low, high] = exactly(args);
            compare(CompareOp::NotEq, between(value, low, high, ctx)?, condition(negated)?, ctx)
        },
    ),
    scalar("like(text, pattern)", "`text LIKE pattern`.", 2..=2, |args, ctx| {
        let [text, pattern] = exactly(args);
        like(text, pattern, ctx)
    }),
    scalar("index(array_or_map, key)", "`array_or_map[key]`.", 2..=2, |args, ctx| {
        let [value, key] = exactly(args);
        subscript(value, key, ctx)
    }),
];

fn not(value: Typed) -> Result<Typed> {
    Ok(Typed::new(!condition(value)?.expr, HiveType::Boolean))
}

fn connect(operator: Operator, args: Vec<Typed>) -> Result<Typed> {
    let terms = args.into_iter().map(|arg| Ok(condition(arg)?.expr));
    Ok(Typed::new(skep_expr::balanced(operator, terms.collect::<Result<_>>()?), HiveType::Boolean))
}

fn pmod(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [dividend, divisor] = exactly(args);
    let sum_type = arithmetic(ArithmeticOp::Add, dividend.clone(), divisor.clone(), ctx)?.ty;
    let remainder = arithmetic(ArithmeticOp::Modulo, dividend, divisor.clone(), ctx)?;
    let (ty, divisor) = match sum_type {
        // Java computes with the narrow integers as INTs, where this sum cannot wrap.
        HiveType::TinyInt | HiveType::SmallInt => (sum_type, assign(divisor, &HiveType::Int, ctx)?),
        // A sum has one more digit than its wider side.
        HiveType::Decimal(precision @ ..38, scale) => {
            (HiveType::Decimal(precision - 1, scale), divisor)
        }
        _ => (sum_type, divisor),
    };
    let shifted = arithmetic(ArithmeticOp::Add, remainder, divisor.clone(), ctx)?;
    assign(arithmetic(ArithmeticOp::Modulo, shifted, divisor, ctx)?, &ty, ctx)
}

fn shift(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    match args[0].ty {
        HiveType::BigInt => call(udf, args, &[Long, Int], HiveType::BigInt, ctx),
        _ => call(udf, args, &[Int], HiveType::Int, ctx),
    }
}

fn shift_by(
    args: &Args,
    narrow: impl Fn(i32, u32) -> i32,
    wide: impl Fn(i64, u32) -> i64,
) -> Result<ArrayRef> {
    let bits = int(args, 1);
    if *args.result_type() == DataType::Int64 {
        let value = long(args, 0);
        return total::<Int64Type>(args, |row| wide(value.value(row), bits.value(row) as u32));
    }
    let value = int(args, 0);
    total::<Int32Type>(args, |row| narrow(value.value(row), bits.value(row) as u32))
}

const SHIFT_LEFT: Udf =
    udf!("shiftleft", |args| shift_by(args, i32::wrapping_shl, i64::wrapping_shl));

const SHIFT_RIGHT: Udf =
    udf!("shiftright", |args| shift_by(args, i32::wrapping_shr, i64::wrapping_shr));

const SHIFT_RIGHT_UNSIGNED: Udf = udf!("shiftrightunsigned", |args| {
    shift_by(
        args,
        |value, bits| (value as u32).wrapping_shr(bits) as i32,
        |value, bits| (value as u64).wrapping_shr(bits) as i64,
    )
});
