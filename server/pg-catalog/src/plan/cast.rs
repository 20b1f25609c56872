//! Conversions, and the type that values of several types share.

use skep_model::{Result, bail, error};

use super::{Binder, Origin, Typed, known};
use crate::run::{Run, once};
use crate::types::*;
use crate::value::Value;

/// Of two numbers, the later type is the one that they share.
const NUMBERS: &[Type] = &[INT2, INT4, OID, XID, INT8, NUMERIC, FLOAT4, FLOAT8];

pub fn common_type(types: impl IntoIterator<Item = Type>) -> Result<Type> {
    let rank = |ty| NUMBERS.iter().position(|number| *number == ty).unwrap_or(NUMBERS.len());
    types.into_iter().try_fold(UNKNOWN, |left, right| match (left, right) {
        (UNKNOWN, ty) | (ty, UNKNOWN) => Ok(ty),
        _ if left == right => Ok(left),
        _ if left.is_text() && right.is_text() => Ok(TEXT),
        _ if left.category() == "N" && right.category() == "N" => {
            Ok(if rank(left) < rank(right) { right } else { left })
        }
        _ => match left.element().zip(right.element()) {
            Some((left, right)) => Ok(common_type([left, right])?.array()),
            None => Err(error!(TypeMismatch, "types {left} and {right} cannot be matched")),
        },
    })
}

impl Binder {
    pub(super) fn cast(&mut self, value: Typed, to: Type) -> Typed {
        let (from, origin) = (value.ty, value.origin);
        if let Origin::Parameter(index) = origin
            && self.parameters[index] == UNKNOWN
        {
            self.parameters[index] = to;
        }
        // A vector keeps its subscripts, which start at 0.
        if from == to || (from.lower_bound() == 0 && from.element() == to.element()) {
            return value;
        }
        self.note_conversion(from, to);
        let converted = value.map(to, move |run, value| convert(run, value, from, to));
        match origin {
            Origin::Constant | Origin::Parameter(_) => {
                Typed { ty: to, eval: once(converted.eval), origin: Origin::Constant }
            }
            _ => converted,
        }
    }

    pub(super) fn note_conversion(&mut self, from: Type, to: Type) {
        let is_name = |ty: Type| ty.element().unwrap_or(ty).is_named_oid();
        self.reads_warehouse |= is_name(from) || is_name(to);
    }

    /// Converts values to the type that they share.
    pub(super) fn unify(&mut self, values: Vec<Typed>) -> Result<(Type, Vec<Typed>)> {
        let ty = known(common_type(values.iter().map(|value| value.ty))?);
        Ok((ty, values.into_iter().map(|value| self.cast(value, ty)).collect()))
    }

    /// Converts a value to a type of its own kind.
    pub(super) fn coerce(&mut self, value: Typed, to: Type) -> Result<Typed> {
        if !(value.ty.is_text() && to.is_named_oid()) {
            common_type([value.ty, to])?;
        }
        Ok(self.cast(value, to))
    }
}

pub fn convert(run: &mut Run, value: Value, from: Type, to: Type) -> Result<Value> {
    Ok(match (&value, to.element()) {
        (Value::Null, _) => value,
        _ if from == to => value,
        (Value::Text(_), _) if to.is_text() && to != CHAR => value,
        (Value::Bool(truth), _) if to.is_text() => truth.to_string().into(),
        _ if to.is_text() => Value::from_text(to, &to_text(run, &value, from)?)?,
        (Value::Text(text), Some(element)) => {
            let items = match to.lower_bound() {
                0 => Some(text.split_whitespace().map(|item| Some(item.into())).collect()),
                _ => skep_syntax::array_elements(text),
            };
            let items = items.ok_or_else(|| error!(Data, "malformed array literal: \"{text}\""))?;
            items
                .into_iter()
                .map(|it| convert(run, it.into(), TEXT, element))
                .collect::<Result<_>>()?
        }
        (Value::Text(name), _) if to.is_named_oid() => run.catalog.oid_named(to, name)?.into(),
        (Value::Text(text), _) => Value::from_text(to, text)?,
        (Value::List(items), Some(element)) => {
            let from = from.element().unwrap_or(from);
            items.iter().map(|it| convert(run, it.clone(), from, element)).collect::<Result<_>>()?
        }
        (Value::Int(_) | Value::Real(_), _) if to.is_real() => value.real().into(),
        (Value::Int(number), _) if to == BOOL => (*number != 0).into(),
        (Value::Int(number), _) if to.category() == "N" => Value::integer(to, *number)?,
        (Value::Real(number), _) if to.category() == "N" => {
            Value::integer(to, number.0.round() as i64)?
        }
        (Value::Bool(truth), _) if to == INT4 => i32::from(*truth).into(),
        _ => bail!(TypeMismatch, "cannot cast type {from} to {to}"),
    })
}

/// The text form of a value that is not NULL, with names in place of OIDs where its type has them.
pub fn to_text(run: &mut Run, value: &Value, ty: Type) -> Result<String> {
    Ok(match value {
        Value::Int(oid) if ty.is_named_oid() => run.catalog.name_of(ty, *oid as u32),
        Value::List(_) if ty.element().is_some_and(Type::is_named_oid) => {
            convert(run, value.clone(), ty, TEXTS)?.to_text(TEXTS)
        }
        _ => value.to_text(ty),
    })
}
