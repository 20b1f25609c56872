//! Checks and converts a call's arguments, as Hive does for each kind of parameter.

use datafusion::common::ScalarValue;
use skep_expr::{Typed, Udf, assign};
use skep_model::{Error, HiveType, QueryContext, Result, bail, error};

use super::calendar;

/// What a function takes in one place. Every kind takes a bare NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Param {
    /// STRING, VARCHAR or CHAR.
    Text,
    /// Any primitive value, converted to STRING.
    AsText,
    /// BINARY as it is, or any other primitive value converted to STRING.
    Bytes,
    Binary,
    /// An integer up to INT, converted to INT.
    Int,
    /// Any primitive value, converted to INT.
    AsInt,
    /// Any integer, converted to BIGINT.
    Long,
    /// A number or text, converted to DOUBLE.
    Real,
    /// A date, a timestamp or text, converted to DATE.
    Day,
    /// A date, a timestamp or text, converted to TIMESTAMP.
    Moment,
    /// Any primitive value, as it is.
    Primitive,
}

impl Param {
    /// `place` counts from 0, and is for the error.
    pub(super) fn convert(self, arg: Typed, place: usize, ctx: &QueryContext) -> Result<Typed> {
        let ty = &arg.ty;
        let primitive = (!ty.is_nested(), "of a primitive type");
        let temporal = (ty.is_text() || is_temporal(ty), "a date, a timestamp or text");
        let ((accepted, expected), target) = match self {
            Self::Text => ((ty.is_text(), "text"), HiveType::String),
            Self::Bytes if *ty == HiveType::Binary => return Ok(arg),
            Self::AsText | Self::Bytes => (primitive, HiveType::String),
            Self::Binary => ((*ty == HiveType::Binary, "binary"), HiveType::Binary),
            Self::Int => ((ty.is_integer() && *ty != HiveType::BigInt, "an int"), HiveType::Int),
            Self::AsInt => (primitive, HiveType::Int),
            Self::Long => ((ty.is_integer(), "an integer"), HiveType::BigInt),
            Self::Real => ((ty.is_numeric() || ty.is_text(), "a number"), HiveType::Double),
            Self::Day if ty.is_text() => return calendar::text_to_date(arg, ctx),
            Self::Day => (temporal, HiveType::Date),
            Self::Moment if ty.is_text() => return calendar::text_to_timestamp(arg, ctx),
            Self::Moment => (temporal, HiveType::Timestamp),
            Self::Primitive => (primitive, ty.clone()),
        };
        if !accepted && *ty != HiveType::Void {
            return Err(wrong_type(place, expected, ty));
        }
        assign(arg, &target, ctx)
    }
}

pub(super) fn is_temporal(ty: &HiveType) -> bool {
    matches!(ty, HiveType::Date | HiveType::Timestamp | HiveType::TimestampLocalTz)
}

pub(super) fn wrong_type(place: usize, expected: &str, found: &HiveType) -> Error {
    error!(TypeMismatch, "argument {} must be {expected}, not {found}", place + 1)
}

/// Converts each argument for its parameter. The last parameter stands for any further ones.
pub(super) fn convert(
    args: Vec<Typed>,
    params: &[Param],
    ctx: &QueryContext,
) -> Result<Vec<Typed>> {
    let param = |place: usize| params[place.min(params.len() - 1)];
    args.into_iter().enumerate().map(|(place, arg)| param(place).convert(arg, place, ctx)).collect()
}

/// Converts the arguments and calls a kernel with them, which must give NULL for any NULL.
pub(super) fn call(
    udf: Udf,
    args: Vec<Typed>,
    params: &[Param],
    result: HiveType,
    ctx: &QueryContext,
) -> Result<Typed> {
    Ok(udf.strict().call(convert(args, params, ctx)?, result))
}

/// The arguments of a function with a fixed number of them, which the registry has checked.
pub(super) fn exactly<const N: usize>(args: Vec<Typed>) -> [Typed; N] {
    args.try_into().expect("the registry checks the number of arguments")
}

/// Fills in optional arguments. `defaults` are for the last of `count` places.
pub(super) fn with_defaults<const N: usize>(
    mut args: Vec<Typed>,
    count: usize,
    defaults: [Typed; N],
) -> Vec<Typed> {
    let missing = count - args.len();
    args.extend(defaults.into_iter().skip(N - missing));
    args
}

/// A bare NULL as a NULL of `ty`, and anything else as it is.
pub(super) fn or_typed_null(arg: Typed, ty: HiveType) -> Typed {
    if arg.ty == HiveType::Void { Typed::null(ty) } else { arg }
}

fn constant(arg: &Typed, param: Param, place: usize, ctx: &QueryContext) -> Result<ScalarValue> {
    match param.convert(arg.clone(), place, ctx)?.constant()? {
        Some(value) => Ok(value),
        None => bail!(Invalid, "argument {} must be a constant", place + 1),
    }
}

/// An argument that decides a call's type or method. `None` is NULL.
pub(super) fn constant_text(
    args: &[Typed],
    place: usize,
    ctx: &QueryContext,
) -> Result<Option<String>> {
    let value = constant(&args[place], Param::Text, place, ctx)?;
    Ok(value.try_as_str().flatten().map(str::to_owned))
}

/// As [`constant_text`], where NULL has no meaning.
pub(super) fn constant_name(args: &[Typed], place: usize, ctx: &QueryContext) -> Result<String> {
    constant_text(args, place, ctx)?
        .ok_or_else(|| error!(Invalid, "argument {} must not be NULL", place + 1))
}

pub(super) fn constant_integer(
    args: &[Typed],
    place: usize,
    ctx: &QueryContext,
) -> Result<Option<i64>> {
    Ok(i64::try_from(constant(&args[place], Param::Long, place, ctx)?).ok())
}
