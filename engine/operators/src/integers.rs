//! The Arrow types whose values are whole numbers: integers, dates and decimals.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::ArrowNativeType;
use datafusion::common::ScalarValue;
use multiversion::multiversion;

/// Evaluates `$then` with `$T` as the primitive type of `$data_type`, or else `$otherwise`.
macro_rules! with_integer_type {
    ($data_type:expr, $T:ident => $then:expr, _ => $otherwise:expr) => {{
        use datafusion::arrow::datatypes as types;
        match $data_type {
            types::DataType::Int8 => {
                type $T = types::Int8Type;
                $then
            }
            types::DataType::Int16 => {
                type $T = types::Int16Type;
                $then
            }
            types::DataType::Int32 => {
                type $T = types::Int32Type;
                $then
            }
            types::DataType::Int64 => {
                type $T = types::Int64Type;
                $then
            }
            types::DataType::Date32 => {
                type $T = types::Date32Type;
                $then
            }
            types::DataType::Decimal128(..) => {
                type $T = types::Decimal128Type;
                $then
            }
            _ => $otherwise,
        }
    }};
}

pub(crate) use with_integer_type;

pub(crate) trait Integer: Copy + Ord {
    fn widen(self) -> i128;
    /// Drops the bits that do not fit.
    fn narrow(value: i128) -> Self;
}

macro_rules! integer {
    ($($native:ty),+) => {$(
        impl Integer for $native {
            #[inline(always)]
            fn widen(self) -> i128 {
                self as i128
            }

            #[inline(always)]
            fn narrow(value: i128) -> Self {
                value as Self
            }
        }
    )+};
}

integer!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

pub(crate) fn of_scalar(value: &ScalarValue) -> Option<i128> {
    match *value {
        ScalarValue::Int8(value) => value.map(Integer::widen),
        ScalarValue::Int16(value) => value.map(Integer::widen),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => value.map(Integer::widen),
        ScalarValue::Int64(value) => value.map(Integer::widen),
        ScalarValue::Decimal128(value, ..) => value,
        _ => None,
    }
}

/// The least and the greatest value that is not NULL, if the array has whole numbers.
pub(crate) fn bounds(array: &dyn Array) -> Option<(i128, i128)> {
    with_integer_type!(array.data_type(), T => {
        let values = array.as_primitive::<T>().values();
        let (min, max) = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => extremes(values)?,
            Some(nulls) => {
                let (mut values, stand_in) = (values.to_vec(), values[nulls.valid_indices().next()?]);
                (!nulls.inner()).set_indices().for_each(|row| values[row] = stand_in);
                extremes(&values)?
            }
        };
        Some((min.widen(), max.widen()))
    }, _ => None)
}

#[multiversion(targets("x86_64+avx512bw+avx512vl+avx512f+avx2", "x86_64+avx2"))]
fn extremes<T: Integer>(values: &[T]) -> Option<(T, T)> {
    let (mut min, mut max) = (*values.first()?, *values.first()?);
    for &value in values {
        (min, max) = (min.min(value), max.max(value));
    }
    Some((min, max))
}

/// The values of a primitive array whose type is as wide as `T`.
pub(crate) fn bits<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}
