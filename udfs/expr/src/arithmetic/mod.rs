//! The arithmetic and bitwise operators.

mod decimal;
mod temporal;

use std::fmt;

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type,
};
use datafusion::logical_expr::{Operator, binary_expr};
use skep_model::{Error, HiveType, QueryContext, Result, bail, error};

use crate::cast::convert;
use crate::{Args, Options, Typed, Udf, udf, union_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
}

impl fmt::Display for ArithmeticOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["+", "-", "*", "/", "DIV", "%", "&", "|", "^"][*self as usize])
    }
}

/// Runs `$kernel::<T>(args)` for the integer type, or other listed type, of the result.
macro_rules! by_result_type {
    ($kernel:ident $(, $variant:ident => $ty:ty)*) => {
        |args| Ok(match args.result_type() {
            DataType::Int8 => $kernel::<Int8Type>(args),
            DataType::Int16 => $kernel::<Int16Type>(args),
            DataType::Int32 => $kernel::<Int32Type>(args),
            DataType::Int64 => $kernel::<Int64Type>(args),
            $(DataType::$variant => $kernel::<$ty>(args),)*
            other => bail!(Internal, "{} of {other}", stringify!($kernel)),
        })
    };
}

const DIVIDE: Udf = udf!("divide", by_result_type!(divide, Float64 => Float64Type)).strict();
const MODULO: Udf =
    udf!("modulo", by_result_type!(modulo, Float32 => Float32Type, Float64 => Float64Type));
const XOR: Udf = udf!("bit_xor", by_result_type!(xor));

fn divide<T: ArrowPrimitiveType>(args: &Args) -> ArrayRef {
    args.try_zip::<T, T>(|left, right| (!right.is_zero()).then(|| left.div_wrapping(right)))
}

fn modulo<T: ArrowPrimitiveType>(args: &Args) -> ArrayRef {
    args.try_zip::<T, T>(|left, right| (!right.is_zero()).then(|| left.mod_wrapping(right)))
}

fn xor<T: ArrowPrimitiveType<Native: std::ops::BitXor<Output = T::Native>>>(
    args: &Args,
) -> ArrayRef {
    args.zip::<T, T>(|left, right| left ^ right)
}

/// Integers wrap. Division by zero, and a decimal that overflows its type, give NULL.
pub fn arithmetic(
    op: ArithmeticOp,
    left: Typed,
    right: Typed,
    ctx: &QueryContext,
) -> Result<Typed> {
    apply(op, left, right, &Options::of(ctx)?, ctx.setting("hive.compat") == Some("latest"))
}

fn apply(
    op: ArithmeticOp,
    left: Typed,
    right: Typed,
    options: &Options,
    decimal_division: bool,
) -> Result<Typed> {
    let constant = left.as_literal().is_some() && right.as_literal().is_some();
    let result = match number_type(op, &left.ty, &right.ty, decimal_division) {
        None => temporal::apply(op, left, right, options)?,
        Some(HiveType::Decimal(..)) => decimal::apply(op, left, right, options)?,
        Some(ty) => {
            let operands = [convert(left, &ty, options)?, convert(right, &ty, options)?];
            let native = |[left, right]: [Typed; 2], operator, ty| {
                Typed::new(binary_expr(left.expr, operator, right.expr), ty)
            };
            match op {
                ArithmeticOp::Add => native(operands, Operator::Plus, ty),
                ArithmeticOp::Subtract => native(operands, Operator::Minus, ty),
                ArithmeticOp::Multiply => native(operands, Operator::Multiply, ty),
                ArithmeticOp::BitAnd => native(operands, Operator::BitwiseAnd, ty),
                ArithmeticOp::BitOr => native(operands, Operator::BitwiseOr, ty),
                ArithmeticOp::BitXor => XOR.call(operands, ty),
                ArithmeticOp::Divide | ArithmeticOp::IntegerDivide => DIVIDE.call(operands, ty),
                ArithmeticOp::Modulo => MODULO.call(operands, ty),
            }
        }
    };
    Ok(if constant { result.folded() } else { result })
}

/// The type in which numbers are combined; for decimals, only the family counts.
fn number_type(
    op: ArithmeticOp,
    left: &HiveType,
    right: &HiveType,
    decimal_division: bool,
) -> Option<HiveType> {
    use ArithmeticOp::{BitAnd, BitOr, BitXor, Divide, IntegerDivide};

    if let IntegerDivide | BitAnd | BitOr | BitXor = op {
        return match union_type(left, right)? {
            ty if !ty.is_integer() && ty != HiveType::Void => None,
            _ if op == IntegerDivide => Some(HiveType::BigInt),
            HiveType::Void => Some(HiveType::Int),
            ty => Some(ty),
        };
    }
    let as_number = |ty: &HiveType| match ty {
        _ if ty.is_text() || *ty == HiveType::Void => Some(HiveType::Double),
        _ => ty.is_numeric().then(|| ty.clone()),
    };
    Some(match union_type(&as_number(left)?, &as_number(right)?)? {
        ty @ HiveType::Decimal(..) => ty,
        ty if op == Divide && decimal_division && ty.is_integer() => HiveType::Decimal(1, 0),
        _ if op == Divide => HiveType::Double,
        ty => ty,
    })
}

fn no_operator(op: ArithmeticOp, left: &HiveType, right: &HiveType) -> Error {
    error!(TypeMismatch, "{op} does not take {left} and {right}")
}

pub fn negate(value: Typed, ctx: &QueryContext) -> Result<Typed> {
    let options = Options::of(ctx)?;
    match value.ty {
        HiveType::Decimal(..) | HiveType::IntervalDayTime => Ok(decimal::negate(value)),
        HiveType::IntervalYearMonth => {
            let zero = convert(Typed::string("0-0"), &value.ty, &options)?;
            apply(ArithmeticOp::Subtract, zero, value, &options, false)
        }
        _ if value.ty.is_numeric() || value.ty.is_text() || value.ty == HiveType::Void => {
            apply(ArithmeticOp::Multiply, value, minus_one(), &options, false)
        }
        other => bail!(TypeMismatch, "- does not take {other}"),
    }
}

pub fn bit_not(value: Typed) -> Result<Typed> {
    if !value.ty.is_integer() && value.ty != HiveType::Void {
        bail!(TypeMismatch, "~ does not take {}", value.ty);
    }
    apply(ArithmeticOp::BitXor, value, minus_one(), &Options::default(), false)
}

/// Of the narrowest type, so that it takes that of the other operand.
fn minus_one() -> Typed {
    Typed::new(datafusion::logical_expr::lit(-1_i8), HiveType::TinyInt)
}
