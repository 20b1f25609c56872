//! The type in which two types meet.

use skep_model::{HiveType, MAX_PRECISION, QueryContext, Result, error};

use crate::cast::convert;
use crate::decimal::shape_of;
use crate::{Options, Typed};

/// A number converts to any of a higher rank.
fn numeric_rank(ty: &HiveType) -> Option<u8> {
    Some(match ty {
        HiveType::TinyInt => 0,
        HiveType::SmallInt => 1,
        HiveType::Int => 2,
        HiveType::BigInt => 3,
        HiveType::Decimal(..) => 4,
        HiveType::Float => 5,
        HiveType::Double => 6,
        _ => return None,
    })
}

fn time_rank(ty: &HiveType) -> Option<u8> {
    Some(match ty {
        HiveType::Date => 0,
        HiveType::Timestamp => 1,
        HiveType::TimestampLocalTz => 2,
        _ => return None,
    })
}

pub(crate) fn is_time(ty: &HiveType) -> bool {
    time_rank(ty).is_some()
}

/// Whether Hive passes a `from` where a function wants a `to`.
pub fn implicitly_convertible(from: &HiveType, to: &HiveType) -> bool {
    let rises = |rank: fn(&HiveType) -> Option<u8>| rank(from).is_some() && rank(from) <= rank(to);
    from == to
        || *from == HiveType::Void
        || rises(numeric_rank)
        || rises(time_rank)
        || from.is_text() && *to == HiveType::Double
        || to.is_text() && (from.is_text() || from.is_numeric() || is_time(from))
}

/// Joins two types of one family, and leaves primitives of different families to `across`.
fn meet(
    left: &HiveType,
    right: &HiveType,
    across: fn(&HiveType, &HiveType) -> Option<HiveType>,
) -> Option<HiveType> {
    use HiveType::{Array, Char, Decimal, Map, Struct, Union, Varchar, Void};

    let higher = |rank: fn(&HiveType) -> Option<u8>| {
        Some(if rank(left)? >= rank(right)? { left } else { right })
    };
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (Char(left), Char(right)) => Char(*left.max(right)),
        (Varchar(left), Varchar(right)) => Varchar(*left.max(right)),
        _ if left.is_text() && right.is_text() => HiveType::String,
        (Array(left), Array(right)) => HiveType::array(meet(left, right, across)?),
        (Map(left_key, left), Map(right_key, right)) => {
            HiveType::map(meet(left_key, right_key, across)?, meet(left, right, across)?)
        }
        (Struct(left), Struct(right)) if left.len() == right.len() => Struct(
            (left.iter().zip(right))
                .map(|((name, left), (_, right))| Some((name.clone(), meet(left, right, across)?)))
                .collect::<Option<_>>()?,
        ),
        (Union(left), Union(right)) if left.len() == right.len() => {
            Union(left.iter().zip(right).map(|(l, r)| meet(l, r, across)).collect::<Option<_>>()?)
        }
        _ => match higher(numeric_rank).or_else(|| higher(time_rank)) {
            Some(Decimal(..)) => {
                let (whole, scale) = joint_shape(left, right);
                let scale = scale.min(MAX_PRECISION - whole);
                Decimal(whole + scale, scale)
            }
            Some(higher) => higher.clone(),
            None => across(left, right).or_else(|| across(right, left))?,
        },
    })
}

/// The digits before and after the point that hold every value of two exact number types.
pub(crate) fn joint_shape(left: &HiveType, right: &HiveType) -> (u8, u8) {
    let ((left_precision, left), (right_precision, right)) = (shape_of(left), shape_of(right));
    ((left_precision - left).max(right_precision - right), left.max(right))
}

/// Whether structs, at any depth, give their fields the same names.
fn same_names(left: &HiveType, right: &HiveType) -> bool {
    match (left, right) {
        (HiveType::Struct(left), HiveType::Struct(right)) => {
            left.iter().zip(right).all(|(l, r)| l.0 == r.0 && same_names(&l.1, &r.1))
        }
        (HiveType::Array(left), HiveType::Array(right))
        | (HiveType::Map(_, left), HiveType::Map(_, right)) => same_names(left, right),
        _ => true,
    }
}

/// For CASE, `coalesce`, `if` and `array`: a number or a time meets text as text.
pub fn common_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    meet(left, right, |text, other| {
        (text.is_text() && (other.is_numeric() || is_time(other))).then_some(HiveType::String)
    })
    .filter(|_| same_names(left, right))
}

/// For set operations: types meet only within their family.
pub fn union_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    meet(left, right, |_, _| None).filter(|_| same_names(left, right))
}

/// Text is read as the time that it meets. A date meets a number as text, and other mixtures
/// compare as doubles.
pub fn comparison_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    meet(left, right, |left, right| {
        let is_interval = matches!(right, HiveType::IntervalYearMonth | HiveType::IntervalDayTime);
        let is_number = |ty: &HiveType| {
            ty.is_numeric() || matches!(ty, HiveType::Boolean | HiveType::Timestamp)
        };
        if left.is_text() && (is_time(right) || is_interval || *right == HiveType::Binary) {
            Some(right.clone())
        } else if left.is_numeric() && matches!(right, HiveType::Date | HiveType::TimestampLocalTz)
        {
            Some(HiveType::String)
        } else {
            ((left.is_text() || is_number(left)) && is_number(right)).then_some(HiveType::Double)
        }
    })
}

/// Converts all `values` to their [`common_type`]; `what` names the construct in an error.
pub fn unify(what: &str, values: Vec<Typed>, ctx: &QueryContext) -> Result<(Vec<Typed>, HiveType)> {
    let ty = values.iter().try_fold(HiveType::Void, |ty, value| {
        common_type(&ty, &value.ty).ok_or_else(|| {
            error!(TypeMismatch, "the values of {what} have no common type: {ty} and {}", value.ty)
        })
    })?;
    let options = Options::of(ctx)?;
    let values = values.into_iter().map(|value| convert(value, &ty, &options));
    Ok((values.collect::<Result<_>>()?, ty))
}
