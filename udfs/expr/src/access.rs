//! Making structs, and reading from structs, arrays and maps.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, make_comparator,
};
use arrow::compute::{SortOptions, is_null, nullif, take};
use arrow::datatypes::{DataType, Int32Type};
use skep_model::{HiveType, QueryContext, Result, bail, list_field};

use crate::{Args, Typed, Udf, assign, grouping_key, implicitly_convertible, udf};

const MAKE_STRUCT: Udf = udf!("make_struct", |args| {
    let DataType::Struct(fields) = args.result_type() else { bail!(Internal, "not a struct") };
    let columns = (0..args.len()).map(|index| args.array(index)).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, args.rows())?))
});

/// For `struct` and `named_struct`: comparisons and [`field`] see through it.
pub fn make_struct(fields: Vec<(String, Typed)>) -> Typed {
    let ty =
        HiveType::Struct(fields.iter().map(|(name, v)| (name.clone(), v.ty.clone())).collect());
    MAKE_STRUCT.call(fields.into_iter().map(|(_, value)| value), ty)
}

/// The fields of a value made by [`make_struct`].
pub fn tuple_fields(value: &Typed) -> Option<Vec<Typed>> {
    let (HiveType::Struct(fields), args) = (&value.ty, MAKE_STRUCT.args_of(&value.expr)?) else {
        return None;
    };
    Some(
        args.iter().zip(fields).map(|(arg, (_, ty))| Typed::new(arg.clone(), ty.clone())).collect(),
    )
}

/// Of a struct, or of each struct in an array.
pub fn field(value: Typed, name: &str) -> Result<Typed> {
    const FIELD: Udf = udf!("struct_field", |args| {
        field_of(args.raw(0), args.primitive::<Int32Type>(1).value(0) as usize)
    });
    let (in_array, record) = match &value.ty {
        HiveType::Array(element) => (true, &**element),
        other => (false, other),
    };
    let HiveType::Struct(fields) = record else {
        bail!(TypeMismatch, ".{name} needs a struct or an array of structs, not {}", value.ty);
    };
    let Some(index) = fields.iter().position(|(field, _)| field.eq_ignore_ascii_case(name)) else {
        bail!(UnknownColumn, "{record} has no field {name}");
    };
    if let Some(mut fields) = tuple_fields(&value) {
        return Ok(fields.swap_remove(index));
    }
    let ty = fields[index].1.clone();
    Ok(FIELD
        .call([value, Typed::int(index as i32)], if in_array { HiveType::array(ty) } else { ty }))
}

fn field_of(array: &ArrayRef, index: usize) -> Result<ArrayRef> {
    if let Some(list) = array.as_list_opt::<i32>() {
        let values = field_of(list.values(), index)?;
        let (field, offsets) = (list_field(values.data_type().clone()), list.offsets().clone());
        return Ok(Arc::new(ListArray::try_new(field, offsets, values, list.nulls().cloned())?));
    }
    let column = array.as_struct().column(index);
    Ok(if array.null_count() == 0 { column.clone() } else { nullif(column, &is_null(array)?)? })
}

/// An array's element, counted from 0, or a map's value. NULL if there is none.
pub fn subscript(value: Typed, index: Typed, ctx: &QueryContext) -> Result<Typed> {
    const ELEMENT: Udf = udf!("array_subscript", element);
    const VALUE: Udf = udf!("map_subscript", map_value);
    match value.ty.clone() {
        HiveType::Array(element) if index.ty.is_integer() || index.ty == HiveType::Void => {
            let index = assign(index, &HiveType::BigInt, ctx)?;
            Ok(ELEMENT.call([value, index], *element))
        }
        HiveType::Map(key, item) if implicitly_convertible(&index.ty, &key) => {
            // A longer text must not be cut down to a key.
            let key = if let HiveType::Varchar(_) = *key { HiveType::String } else { *key };
            Ok(VALUE.call([value, grouping_key(assign(index, &key, ctx)?)], *item))
        }
        ty @ (HiveType::Array(_) | HiveType::Map(..)) => {
            bail!(TypeMismatch, "{ty} cannot be indexed by {}", index.ty)
        }
        other => bail!(TypeMismatch, "[] needs an array or a map, not {other}"),
    }
}

fn element(args: &Args) -> Result<ArrayRef> {
    let (lists, indices) = (args.list(0), args.primitive::<arrow::datatypes::Int64Type>(1));
    let list = lists.array();
    let positions = (0..args.rows()).map(|row| {
        let (at, index) = (lists.index(row), u32::try_from(indices.get(row)?).ok()?);
        (list.is_valid(at) && index < list.value_length(at) as u32)
            .then(|| list.offsets()[at] as u32 + index)
    });
    Ok(take(list.values(), &positions.collect::<UInt32Array>(), None)?)
}

fn map_value(args: &Args) -> Result<ArrayRef> {
    let (maps, sought) = (args.map(0), args.raw(1));
    let map = maps.array();
    let order = make_comparator(map.keys(), sought, SortOptions::default())?;
    let constant = args.constant(1).is_some();
    let positions = (0..args.rows()).map(|row| {
        let (at, key) = (maps.index(row), if constant { 0 } else { row });
        let mut entries = map.offsets()[at] as u32..map.offsets()[at + 1] as u32;
        entries.find(|&entry| order(entry as usize, key).is_eq()).filter(|_| map.is_valid(at))
    });
    Ok(take(map.values(), &positions.collect::<UInt32Array>(), None)?)
}
