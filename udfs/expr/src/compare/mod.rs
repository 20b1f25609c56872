//! Comparisons.

mod in_list;
mod key;
mod like;
mod order;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit, when};
pub use in_list::in_list;
pub use key::{canonical, grouping_key};
pub use like::like;
pub use order::order;
use skep_model::{Error, HiveType, MAX_PRECISION, QueryContext, Result, bail, error};

use crate::access::tuple_fields;
use crate::cast::{convert, native_cast};
use crate::coerce::joint_shape;
use crate::logic::balanced;
use crate::{Options, Typed, common_type, comparison_type, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    NullSafeEq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

pub fn compare(op: CompareOp, left: Typed, right: Typed, ctx: &QueryContext) -> Result<Typed> {
    Ok(Typed::new(comparison(op, left, right, &Options::of(ctx)?)?, HiveType::Boolean))
}

pub(crate) fn comparison(
    op: CompareOp,
    left: Typed,
    right: Typed,
    options: &Options,
) -> Result<Expr> {
    let (operator, joiner) = match op {
        CompareOp::Eq => (Operator::Eq, Some(Operator::And)),
        CompareOp::NullSafeEq => (Operator::IsNotDistinctFrom, Some(Operator::And)),
        CompareOp::NotEq => (Operator::NotEq, Some(Operator::Or)),
        CompareOp::Lt => (Operator::Lt, None),
        CompareOp::LtEq => (Operator::LtEq, None),
        CompareOp::Gt => (Operator::Gt, None),
        CompareOp::GtEq => (Operator::GtEq, None),
    };
    if let (Some(joiner), Some(lefts), Some(rights)) =
        (joiner, tuple_fields(&left), tuple_fields(&right))
        && lefts.len() == rights.len()
    {
        let pairs = lefts.into_iter().zip(rights).map(|(l, r)| comparison(op, l, r, options));
        return Ok(balanced(joiner, pairs.collect::<Result<_>>()?));
    }
    if joiner.is_none() && matches!(left.ty, HiveType::Map(..) | HiveType::Union(_)) {
        bail!(TypeMismatch, "values of type {} have no order", left.ty);
    }
    let is_equality = matches!(op, CompareOp::Eq | CompareOp::NullSafeEq);
    if is_equality
        && options.rules.bad_text_is_unequal
        && [(&left, &right), (&right, &left)].into_iter().any(|(column, text)| {
            is_bad_text_for(column, text) && !matches!(column.ty, HiveType::Decimal(..))
        })
    {
        return Ok(lit(false));
    }
    if op == CompareOp::NullSafeEq
        && options.rules.uncoerced_comparisons
        && left.ty.is_text() != right.ty.is_text()
    {
        let [left_null, right_null] = [&left, &right].map(|side| side.expr.clone().is_null());
        let equal = comparison(CompareOp::Eq, left, right, options)?;
        return Ok(when(left_null.clone().or(right_null.clone()), left_null.and(right_null))
            .otherwise(equal)?);
    }
    let (left, right) = exact_pair(left, right, options)?;
    Ok(binary_expr(left, operator, right))
}

/// As [`comparable`], but in 256 bits for decimals that no one Hive type holds both of.
fn exact_pair(left: Typed, right: Typed, options: &Options) -> Result<(Expr, Expr)> {
    let (left, right) = narrow_constant(left, right, options);
    let (whole, scale) = joint_shape(&left.ty, &right.ty);
    if matches!((&left.ty, &right.ty), (HiveType::Decimal(..), HiveType::Decimal(..)))
        && whole + scale > MAX_PRECISION
    {
        let wide = DataType::Decimal256(whole + scale, scale as i8);
        return Ok((native_cast(left.expr, wide.clone()), native_cast(right.expr, wide)));
    }
    let (left, right) = in_comparison_type(left, right, options)?;
    Ok((left.expr, right.expr))
}

/// Both sides in one Arrow type, on which DataFusion's `=` and `<` give Hive's answer.
pub fn comparable(left: Typed, right: Typed, ctx: &QueryContext) -> Result<(Typed, Typed)> {
    let options = Options::of(ctx)?;
    let (left, right) = narrow_constant(left, right, &options);
    in_comparison_type(left, right, &options)
}

fn in_comparison_type(left: Typed, right: Typed, options: &Options) -> Result<(Typed, Typed)> {
    let ty = match comparison_type(&left.ty, &right.ty) {
        Some(HiveType::Void) => HiveType::Boolean,
        Some(ty) => ty,
        None => return Err(incomparable(&left.ty, &right.ty)),
    };
    // DataFusion equates the two zeros itself. Against a constant, a column is left bare so that
    // scans can prune by it.
    let has_constant = left.as_literal().is_some() || right.as_literal().is_some();
    let side = |value: Typed| {
        let bare = has_constant && is_column(&value) && !ty.is_nested();
        let is_floating = matches!(value.ty, HiveType::Float | HiveType::Double);
        let value = convert(value, &ty, options)?;
        Ok::<_, Error>(if !bare && (is_floating || ty.is_nested()) {
            grouping_key(value)
        } else {
            value
        })
    };
    Ok((side(left)?, side(right)?))
}

/// The operand of IN or CASE and its candidates, as text if the rules ask for that and they mix
/// text with other types.
pub(crate) fn with_candidates(
    value: Typed,
    candidates: Vec<Typed>,
    options: &Options,
) -> Result<(Typed, Vec<Typed>)> {
    let common =
        candidates.iter().try_fold(value.ty.clone(), |ty, next| common_type(&ty, &next.ty));
    if !options.rules.uncoerced_comparisons || common != Some(HiveType::String) {
        return Ok((value, candidates));
    }
    let as_text = |value| convert(value, &HiveType::String, options);
    Ok((as_text(value)?, candidates.into_iter().map(as_text).collect::<Result<_>>()?))
}

fn incomparable(left: &HiveType, right: &HiveType) -> Error {
    error!(TypeMismatch, "cannot compare {left} with {right}")
}

/// Whether `column` is a numeric column, and `text` a constant that is no number.
fn is_bad_text_for(column: &Typed, text: &Typed) -> bool {
    let text = text.as_literal().and_then(|text| text.try_as_str().flatten());
    is_column(column)
        && column.ty.is_numeric()
        && text.is_some_and(|text| parse::double(text.as_bytes()).is_none())
}

fn is_column(value: &Typed) -> bool {
    matches!(value.expr, Expr::Column(_) | Expr::OuterReferenceColumn(..))
}

/// Gives a constant the type of the other side, where that spares the other side a cast or is
/// what Hive does.
fn narrow_constant(left: Typed, right: Typed, options: &Options) -> (Typed, Typed) {
    let (left, right) = (left.folded(), right.folded());
    match (left.as_literal(), right.as_literal()) {
        _ if left.ty == right.ty => (left, right),
        (Some(_), None) => (narrowed(&left, &right, options).unwrap_or(left), right),
        (None, Some(_)) => {
            let right = narrowed(&right, &left, options).unwrap_or(right);
            (left, right)
        }
        _ => (left, right),
    }
}

fn narrowed(constant: &Typed, other: &Typed, options: &Options) -> Option<Typed> {
    let to = |value: &Typed, ty: &HiveType| convert(value.clone(), ty, options).ok();
    let lossless =
        |value: &Typed| to(value, &other.ty).filter(|n| to(n, &value.ty).as_ref() == Some(value));
    let is_exact = |ty: &HiveType| ty.is_integer() || matches!(ty, HiveType::Decimal(..));
    let is_number = constant.ty.is_numeric() || constant.ty.is_text();
    match &other.ty {
        ty if is_exact(ty) && is_exact(&constant.ty) => {
            // Through a decimal, since integers wrap.
            let (precision, scale) = crate::decimal::shape_of(&constant.ty);
            lossless(
                &convert(constant.clone(), &HiveType::Decimal(precision, scale), options).ok()?,
            )
        }
        ty if is_exact(ty) && is_number && is_column(other) => {
            let text = to(constant, &HiveType::String)?;
            let ScalarValue::Utf8View(Some(text)) = text.as_literal()? else { return None };
            let (digits, precision, scale) = parse::exact_decimal(text.as_bytes())?;
            lossless(&Typed::wide(digits, HiveType::Decimal(precision, scale)))
        }
        HiveType::Float if is_number && is_column(other) => to(constant, &other.ty),
        HiveType::Char(_) if constant.ty == HiveType::String && is_column(other) => {
            to(constant, &HiveType::Char(u32::MAX))
        }
        HiveType::Date if constant.ty == HiveType::Timestamp => lossless(constant),
        _ => None,
    }
}

pub fn between(value: Typed, low: Typed, high: Typed, ctx: &QueryContext) -> Result<Typed> {
    let options = Options::of(ctx)?;
    // All three share a type, so one bound that is not text keeps the other from comparing as text.
    let shared = comparison_type(&value.ty, &low.ty).and_then(|ty| comparison_type(&ty, &high.ty));
    let value = match shared {
        Some(ty) if value.ty.is_text() && !ty.is_text() && !options.rules.uncoerced_comparisons => {
            convert(value, &ty, &options)?
        }
        _ => value,
    };
    let has_low = low.as_literal().is_some_and(|low| !low.is_null());
    let above = comparison(CompareOp::GtEq, value.clone(), low, &options)?;
    let mut below = comparison(CompareOp::LtEq, value, high, &options)?;
    if options.rules.uncoerced_comparisons && !has_low {
        below = below.or(above.clone().is_null());
    }
    Ok(Typed::new(above.and(below), HiveType::Boolean))
}
