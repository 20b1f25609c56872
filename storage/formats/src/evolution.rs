//! Reading what was written under one schema as another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use skep_expr::time::{civil_from_days, split_days};
use skep_expr::{Options, cast_array};
use skep_model::{Error, HiveType, Result, UNION_TAG, error};

use crate::arrays::{self, Repeated};

/// How a table's columns, or a struct's fields, are found among a file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Matching {
    Position,
    /// Without regard to case.
    Name,
    /// A name that the file lacks takes the field at its position, if no other name wants that.
    NameThenPosition,
}

impl Matching {
    /// For each of `wanted`, its place in `stored`.
    pub fn places(self, wanted: &[&str], stored: &[&str]) -> Vec<Option<usize>> {
        let mut by_name = std::collections::HashMap::new();
        for (place, name) in stored.iter().enumerate().rev() {
            by_name.insert(name.to_lowercase(), place);
        }
        let named: Vec<_> =
            wanted.iter().map(|name| by_name.get(&name.to_lowercase()).copied()).collect();
        let mut is_taken = vec![false; stored.len()];
        named.iter().flatten().for_each(|&place| is_taken[place] = true);
        let place = |(index, named): (usize, Option<usize>)| match self {
            Self::Position => (index < stored.len()).then_some(index),
            Self::Name => named,
            Self::NameThenPosition => {
                named.or((is_taken.get(index) == Some(&false)).then_some(index))
            }
        };
        named.into_iter().enumerate().map(place).collect()
    }
}

pub(crate) fn mismatch(stored: impl std::fmt::Display, to: &HiveType) -> Error {
    error!(TypeMismatch, "stored values of type {stored} cannot be read as {to}")
}

/// `array`, which holds a Hive type, as `to`. This is a SerDe's way, which is CAST's.
pub(crate) fn convert(
    array: ArrayRef,
    from: &HiveType,
    to: &HiveType,
    matching: Matching,
    options: &Options,
) -> Result<ArrayRef> {
    if from == to {
        return Ok(array);
    }
    let mut options = *options;
    options.rules.timestamp_casts_wrap = true;
    reshape(&array, to, matching, &|leaf, to| match HiveType::from_arrow(leaf.data_type())? {
        from if from.is_numeric() && *to == HiveType::Timestamp => {
            to_timestamp(leaf, &from, &options)
        }
        from => cast_array(leaf, &from, to, &options),
    })
}

fn to_timestamp(numbers: &ArrayRef, from: &HiveType, options: &Options) -> Result<ArrayRef> {
    // Java takes such a double for the least long, whose milliseconds wrap round to 0.
    let wrapped = |it: f64| if it.is_finite() && it <= i64::MIN as f64 { 0.0 } else { it };
    let numbers = match numbers.as_primitive_opt::<Float64Type>() {
        Some(doubles) => Arc::new(doubles.unary::<_, Float64Type>(wrapped)),
        None => numbers.clone(),
    };
    let times = cast_array(&numbers, from, &HiveType::Timestamp, options)?;
    let is_printable = |nanos: &i128| civil_from_days(split_days(*nanos).0).0 <= 9999;
    let times = times.as_primitive::<Decimal128Type>().iter().map(|it| it.filter(is_printable));
    Ok(arrays::primitives::<Decimal128Type>(&HiveType::Timestamp, times))
}

/// The way of the formats that record their types.
pub(crate) fn convert_leaf(array: &ArrayRef, to: &HiveType, options: &Options) -> Result<ArrayRef> {
    let from = HiveType::from_arrow(array.data_type())?;
    let is_binary_number = from.is_integer() || matches!(from, HiveType::Float | HiveType::Double);
    if is_binary_number && to.is_integer() {
        // A stored number that does not fit is NULL, where CAST would wrap.
        return Ok(arrow::compute::cast(array, &to.to_arrow())?);
    }
    let mut options = *options;
    options.rules.padded_decimal_text = false;
    cast_array(array, &from, to, &options)
}

/// Rebuilds the nesting of `array` as `to` has it, and leaves the rest to `leaf`.
pub(crate) fn reshape(
    array: &ArrayRef,
    to: &HiveType,
    matching: Matching,
    leaf: &dyn Fn(&ArrayRef, &HiveType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (nulls, rows) = (array.nulls().cloned(), array.len());
    let child = |array: Option<&ArrayRef>, to: &HiveType| match array {
        Some(array) => reshape(array, to, matching, leaf),
        None => Ok(new_null_array(&to.to_arrow(), rows)),
    };
    match (array.data_type(), to) {
        (DataType::Null, _) => child(None, to),
        (DataType::List(_), HiveType::Array(element)) => {
            let list = array.as_list::<i32>();
            let elements = list.values();
            // Parquet's old layouts leave open whether a group of one field is the element itself.
            let elements = match (elements.as_struct_opt(), element.as_ref()) {
                (None, HiveType::Struct(fields)) if fields.len() == 1 => {
                    let field = child(Some(elements), &fields[0].1)?;
                    arrays::structs(element, vec![field], None, elements.len())?
                }
                (_, HiveType::Struct(_) | HiveType::Union(_)) => child(Some(elements), element)?,
                (Some(group), _) if group.num_columns() == 1 => {
                    child(Some(group.column(0)), element)?
                }
                _ => child(Some(elements), element)?,
            };
            arrays::list(list.offsets().clone(), elements, nulls)
        }
        (DataType::Map(..), HiveType::Map(key, value)) => {
            let map = array.as_map();
            let (keys, values) = (child(Some(map.keys()), key)?, child(Some(map.values()), value)?);
            arrays::map(map.offsets().clone(), [keys, values], nulls, Repeated::Last)
        }
        // Parquet's old layouts do not tell a map from a list of pairs.
        (DataType::List(_), HiveType::Map(key, value))
            if let Some(entries) = array.as_list::<i32>().values().as_struct_opt()
                && let [keys, values, ..] = entries.columns() =>
        {
            let entries = [child(Some(keys), key)?, child(Some(values), value)?];
            arrays::map(array.as_list().offsets().clone(), entries, nulls, Repeated::Last)
        }
        (DataType::Struct(stored), HiveType::Union(choices))
            if stored.first().is_some_and(|field| field.name() == UNION_TAG) =>
        {
            let stored = array.as_struct().columns();
            let choices =
                choices.iter().enumerate().map(|(tag, ty)| child(stored.get(tag + 1), ty));
            let fields = std::iter::once(Ok(stored[0].clone())).chain(choices);
            arrays::structs(to, fields.collect::<Result<_>>()?, nulls, rows)
        }
        (DataType::Struct(_), HiveType::Struct(fields)) => {
            let stored = array.as_struct();
            let names: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
            let places = matching.places(&names, &stored.column_names()).into_iter().zip(fields);
            let fields =
                places.map(|(place, (_, ty))| child(place.map(|at| stored.column(at)), ty));
            arrays::structs(to, fields.collect::<Result<_>>()?, nulls, rows)
        }
        (stored, _) if stored.is_nested() || to.is_nested() => {
            let stored = HiveType::from_arrow(stored).map_or(stored.to_string(), String::from);
            Err(mismatch(stored, to))
        }
        _ => leaf(array, to),
    }
}
