//! Decimal operators: Hive's result types, and kernels that check only what those leave open.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, i256};

use skep_model::{HiveType, MAX_PRECISION, Result};

use super::{ArithmeticOp, no_operator};
use crate::cast::convert;
use crate::decimal::{self, divide_wide, fits, pow10, shape_of, wide_pow10};
use crate::{Args, Options, Typed, Udf, udf};

/// The digits of fraction that a result keeps, however many it needs before the point.
const LEAST_ADJUSTED_SCALE: u8 = 6;

const ADD: Udf = udf!("decimal_add", |args| Ok(sum(args, |right| right))).strict();
const SUBTRACT: Udf = udf!("decimal_subtract", |args| Ok(sum(args, i128::wrapping_neg))).strict();
const MULTIPLY: Udf = udf!("decimal_multiply", |args| Ok(multiply(args))).strict();
const DIVIDE: Udf = udf!("decimal_divide", |args| Ok(divide(args))).strict();
const MODULO: Udf = udf!("decimal_modulo", |args| Ok(modulo(args)));

pub(super) fn apply(
    op: ArithmeticOp,
    left: Typed,
    right: Typed,
    options: &Options,
) -> Result<Typed> {
    let (left, right) = (operand(left, options)?, operand(right, options)?);
    let ((p1, s1), (p2, s2)) = (shape_of(&left.ty), shape_of(&right.ty));
    let (udf, whole, scale) = match op {
        ArithmeticOp::Add => (ADD, (p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        ArithmeticOp::Subtract => (SUBTRACT, (p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        ArithmeticOp::Multiply => (MULTIPLY, p1 - s1 + p2 - s2 + 1, s1 + s2),
        ArithmeticOp::Divide => (DIVIDE, p1 - s1 + s2, LEAST_ADJUSTED_SCALE.max(s1 + p2 + 1)),
        ArithmeticOp::Modulo => (MODULO, (p1 - s1).min(p2 - s2), s1.max(s2)),
        _ => return Err(no_operator(op, &left.ty, &right.ty)),
    };
    let ty = if whole + scale <= MAX_PRECISION {
        HiveType::Decimal(whole + scale, scale)
    } else {
        let least = scale.min(LEAST_ADJUSTED_SCALE);
        HiveType::Decimal(MAX_PRECISION, MAX_PRECISION.saturating_sub(whole).max(least))
    };
    Ok(udf.call([left, right], ty))
}

/// An operand as a decimal. A constant counts only for the digits that it has.
fn operand(value: Typed, options: &Options) -> Result<Typed> {
    let (precision, scale) = shape_of(&value.ty);
    Ok(convert(value.folded(), &HiveType::Decimal(precision, scale), options)?.trimmed())
}

/// Also for day-time intervals.
pub(super) fn negate(value: Typed) -> Typed {
    const NEGATE: Udf = udf!("decimal_negate", |args| {
        let values = args.raw(0).as_primitive::<Decimal128Type>();
        let negated = values.unary::<_, Decimal128Type>(i128::wrapping_neg);
        Ok(Arc::new(negated.with_data_type(args.result_type().clone())))
    });
    let ty = value.ty.clone();
    NEGATE.call([value], ty).folded()
}

/// The precision and scale of the left operand, the right one and the result.
fn shapes(args: &Args) -> [(u8, u8); 3] {
    [args.raw(0).data_type(), args.raw(1).data_type(), args.result_type()].map(|ty| match ty {
        DataType::Decimal128(precision, scale) => (*precision, *scale as u8),
        other => unreachable!("decimal arithmetic on {other}"),
    })
}

fn zip(args: &Args, combine: impl Fn(i128, i128) -> i128) -> ArrayRef {
    args.zip::<Decimal128Type, Decimal128Type>(combine)
}

fn try_zip(args: &Args, combine: impl Fn(i128, i128) -> Option<i128>) -> ArrayRef {
    args.try_zip::<Decimal128Type, Decimal128Type>(combine)
}

/// Combines in 64-bit operands, which is right if every value of the batch is that small.
fn zip_narrow(args: &Args, combine: impl Fn(i128, i128) -> i128) -> Option<ArrayRef> {
    let lost = Cell::new(0);
    let result = zip(args, |left, right| {
        let (narrow_left, narrow_right) = (i128::from(left as i64), i128::from(right as i64));
        lost.set(lost.get() | (left ^ narrow_left) | (right ^ narrow_right));
        combine(narrow_left, narrow_right)
    });
    (lost.get() == 0).then_some(result)
}

fn widen(value: i128, shift: u8) -> i256 {
    i256::from_i128(value).wrapping_mul(wide_pow10(shift))
}

fn sum(args: &Args, signed: impl Fn(i128) -> i128) -> ArrayRef {
    let [(p1, s1), (p2, s2), (precision, scale)] = shapes(args);
    let exact_scale = s1.max(s2);
    let (left_unit, right_unit) = (pow10(exact_scale - s1), pow10(exact_scale - s2));
    let add = |left: i128, right| left.wrapping_add(signed(right));
    if (p1 - s1).max(p2 - s2) + exact_scale < MAX_PRECISION {
        return match (left_unit, right_unit) {
            (1, 1) => zip(args, add),
            (1, _) => zip(args, |left, right| add(left, right.wrapping_mul(right_unit))),
            _ => zip(args, |left, right| add(left.wrapping_mul(left_unit), right)),
        };
    }
    let dropped = exact_scale - scale;
    try_zip(args, |left, right| {
        let narrow = || {
            let scaled = |value, from| decimal::rescale(value, from, MAX_PRECISION, exact_scale);
            scaled(left, s1)?.checked_add(scaled(signed(right), s2)?)
        };
        match narrow() {
            Some(exact) => decimal::rescale(exact, exact_scale, precision, scale),
            None => {
                let right = widen(signed(right), exact_scale - s2);
                let exact = widen(left, exact_scale - s1).wrapping_add(right);
                divide_wide(exact, wide_pow10(dropped), precision)
            }
        }
    })
}

fn multiply(args: &Args) -> ArrayRef {
    let [(p1, s1), (p2, s2), (precision, scale)] = shapes(args);
    let dropped = s1 + s2 - scale;
    if p1.max(p2) <= 18 {
        return zip(args, |left, right| i128::from(left as i64) * i128::from(right as i64));
    }
    if p1 + p2 <= precision && dropped == 0 {
        return zip(args, i128::wrapping_mul);
    }
    // The product of two 64-bit numbers has at most 38 digits.
    if dropped == 0
        && let Some(product) = zip_narrow(args, i128::wrapping_mul)
    {
        return product;
    }
    try_zip(args, |left, right| match left.checked_mul(right) {
        Some(exact) if fits(exact, MAX_PRECISION) => {
            decimal::shift(exact, -i32::from(dropped), precision)
        }
        _ => {
            let exact = i256::from_i128(left).wrapping_mul(i256::from_i128(right));
            divide_wide(exact, wide_pow10(dropped), precision)
        }
    })
}

fn divide(args: &Args) -> ArrayRef {
    let [(_, s1), (_, s2), (precision, scale)] = shapes(args);
    try_zip(args, |left, right| decimal::divide(left, right, scale + s2 - s1, precision))
}

fn modulo(args: &Args) -> ArrayRef {
    let [(_, s1), (_, s2), (_, scale)] = shapes(args);
    try_zip(args, |left, right| {
        let scaled = |value, from| decimal::rescale(value, from, MAX_PRECISION, scale);
        match (scaled(left, s1), scaled(right, s2)) {
            (Some(left), Some(right)) => left.checked_rem(right),
            _ => widen(left, scale - s1).checked_rem(widen(right, scale - s2))?.to_i128(),
        }
    })
}
