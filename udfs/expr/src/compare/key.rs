//! One form for the values that Hive takes for equal and Arrow does not.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, make_comparator,
};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use skep_model::{HiveType, Result};

use crate::cast::with_entries;
use crate::{Typed, Udf, udf};

const KEY: Udf = udf!("grouping_key", |args| canonical(args.raw(0))).strict();

/// The same value with one zero, one NaN, and map entries in order. A no-op for other types.
pub fn grouping_key(value: Typed) -> Typed {
    if !has_many_forms(&value.ty) || KEY.args_of(&value.expr).is_some() {
        return value;
    }
    let (ty, constant) = (value.ty.clone(), value.as_literal().is_some());
    let key = KEY.call([value], ty);
    if constant { key.folded() } else { key }
}

fn has_many_forms(ty: &HiveType) -> bool {
    match ty {
        HiveType::Float | HiveType::Double | HiveType::Map(..) => true,
        HiveType::Array(element) => has_many_forms(element),
        HiveType::Struct(fields) => fields.iter().any(|(_, ty)| has_many_forms(ty)),
        HiveType::Union(choices) => choices.iter().any(has_many_forms),
        _ => false,
    }
}

/// [`grouping_key`], for an array.
pub fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    // Adding zero turns -0.0 into 0.0 and changes nothing else.
    Ok(match array.data_type() {
        DataType::Float32 => {
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| {
                if value.is_nan() { f32::NAN } else { value + 0.0 }
            }))
        }
        DataType::Float64 => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| {
                if value.is_nan() { f64::NAN } else { value + 0.0 }
            }))
        }
        DataType::List(field) => {
            let list = array.as_list::<i32>();
            let values = canonical(list.values())?;
            Arc::new(ListArray::try_new(field.clone(), list.offsets().clone(), values, nulls)?)
        }
        DataType::Struct(fields) => {
            let columns =
                array.as_struct().columns().iter().map(canonical).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (canonical(map.keys())?, canonical(map.values())?);
            let by_key = make_comparator(&keys, &keys, SortOptions::default())?;
            let mut order: Vec<u32> = (0..keys.len() as u32).collect();
            for ends in map.offsets().windows(2) {
                order[ends[0] as usize..ends[1] as usize]
                    .sort_by(|&a, &b| by_key(a as usize, b as usize));
            }
            let order = UInt32Array::from(order);
            with_entries(map, take(&keys, &order, None)?, take(&values, &order, None)?)?
        }
        _ => array.clone(),
    })
}
