//! `min` and `max` of arrays and structs, by way of bytes that sort as the values do.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::{SortOptions, is_null, nullif};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use skep_expr::{Args, Typed, Udf, grouping_key, udf};
use skep_model::{HiveType, Result};

/// Applies `extreme` to the keys of `value`. A NULL within a value loses to anything else, so it
/// comes first for the `greatest` and last for the least.
pub(super) fn by_sort_key(
    value: Typed,
    greatest: bool,
    extreme: impl FnOnce(Typed) -> Typed,
) -> Typed {
    let (ty, nulls_first) = (value.ty.clone(), Typed::boolean(greatest));
    let key = ENCODE.call([grouping_key(value), nulls_first.clone()], HiveType::Binary);
    DECODE.call([extreme(key), nulls_first], ty)
}

fn converter(args: &Args, data_type: &DataType) -> Result<RowConverter> {
    let options = SortOptions { descending: false, nulls_first: args.boolean(1).value(0) };
    Ok(RowConverter::new(vec![SortField::new_with_options(data_type.clone(), options)])?)
}

const ENCODE: Udf = udf!("to_sort_key", |args| {
    let values = args.raw(0);
    let keys = converter(args, values.data_type())?.convert_columns(&[Arc::clone(values)])?;
    Ok(nullif(&keys.try_into_binary()?, &is_null(values)?)?)
});

const DECODE: Udf = udf!("from_sort_key", |args| {
    let converter = converter(args, args.result_type())?;
    let null = converter.convert_columns(&[arrow::array::new_null_array(args.result_type(), 1)])?;
    let parser = converter.parser();
    let keys = args.raw(0).as_binary::<i32>().iter();
    let rows = keys.map(|key| key.map_or(null.row(0), |key| parser.parse(key)));
    Ok(converter.convert_rows(rows)?.swap_remove(0))
});
