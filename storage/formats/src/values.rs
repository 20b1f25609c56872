//! Arrays read value by value, for the formats that write rows.

use std::ops::Range;

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalYearMonthType,
};
use skep_model::{Column, HiveType};

/// A column whose arrays have been downcast once.
pub(crate) struct Values<'a> {
    pub ty: &'a HiveType,
    nulls: Option<&'a NullBuffer>,
    data: Data<'a>,
}

enum Data<'a> {
    Void,
    Boolean(&'a BooleanBuffer),
    TinyInt(&'a [i8]),
    SmallInt(&'a [i16]),
    Int(&'a [i32]),
    BigInt(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128], u8),
    Text(&'a StringViewArray),
    Binary(&'a BinaryArray),
    Date(&'a [i32]),
    Timestamp(&'a [i128]),
    Instant(&'a [i128]),
    Months(&'a [i32]),
    Duration(&'a [i128]),
    List(&'a [i32], Box<Values<'a>>),
    Map(&'a [i32], Box<[Values<'a>; 2]>),
    Struct(Vec<Values<'a>>),
    Union(&'a [i8], Vec<Values<'a>>),
}

pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    /// Digits and scale.
    Decimal(i128, u8),
    /// A CHAR is not padded.
    Text(&'a str),
    Binary(&'a [u8]),
    Date(i32),
    Timestamp(i128),
    Instant(i128),
    Months(i32),
    Duration(i128),
    /// The elements, and which rows of them are this list's.
    List(&'a Values<'a>, Range<usize>),
    Map(&'a [Values<'a>; 2], Range<usize>),
    /// Fields and choices are read at the same row as their parent.
    Struct(&'a [Values<'a>]),
    Union(u8, &'a Values<'a>),
}

impl<'a> Values<'a> {
    pub fn of_batch(batch: &'a RecordBatch, columns: &'a [Column]) -> Vec<Self> {
        let columns = batch.columns().iter().zip(columns);
        columns.map(|(array, column)| Self::new(array, &column.ty)).collect()
    }

    pub fn new(array: &'a dyn Array, ty: &'a HiveType) -> Self {
        let wide = || &array.as_primitive::<Decimal128Type>().values()[..];
        let data = match ty {
            HiveType::Void => Data::Void,
            HiveType::Boolean => Data::Boolean(array.as_boolean().values()),
            HiveType::TinyInt => Data::TinyInt(array.as_primitive::<Int8Type>().values()),
            HiveType::SmallInt => Data::SmallInt(array.as_primitive::<Int16Type>().values()),
            HiveType::Int => Data::Int(array.as_primitive::<Int32Type>().values()),
            HiveType::BigInt => Data::BigInt(array.as_primitive::<Int64Type>().values()),
            HiveType::Float => Data::Float(array.as_primitive::<Float32Type>().values()),
            HiveType::Double => Data::Double(array.as_primitive::<Float64Type>().values()),
            HiveType::Decimal(_, scale) => Data::Decimal(wide(), *scale),
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
                Data::Text(array.as_string_view())
            }
            HiveType::Binary => Data::Binary(array.as_binary()),
            HiveType::Date => Data::Date(array.as_primitive::<Date32Type>().values()),
            HiveType::Timestamp => Data::Timestamp(wide()),
            HiveType::TimestampLocalTz => Data::Instant(wide()),
            HiveType::IntervalYearMonth => {
                Data::Months(array.as_primitive::<IntervalYearMonthType>().values())
            }
            HiveType::IntervalDayTime => Data::Duration(wide()),
            HiveType::Array(element) => {
                let list = array.as_list::<i32>();
                Data::List(list.value_offsets(), Box::new(Self::new(list.values(), element)))
            }
            HiveType::Map(key, value) => {
                let map = array.as_map();
                let entries = [Self::new(map.keys(), key), Self::new(map.values(), value)];
                Data::Map(map.value_offsets(), Box::new(entries))
            }
            HiveType::Struct(fields) => {
                let fields = array.as_struct().columns().iter().zip(fields);
                Data::Struct(fields.map(|(array, (_, ty))| Self::new(array, ty)).collect())
            }
            HiveType::Union(choices) => {
                let arrays = array.as_struct().columns();
                let choices =
                    arrays[1..].iter().zip(choices).map(|(array, ty)| Self::new(array, ty));
                Data::Union(arrays[0].as_primitive::<Int8Type>().values(), choices.collect())
            }
        };
        Self { ty, nulls: array.nulls(), data }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        matches!(self.data, Data::Void) || self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.data {
            Data::Void => Value::Null,
            Data::Boolean(values) => Value::Boolean(values.value(row)),
            Data::TinyInt(values) => Value::Integer(values[row].into()),
            Data::SmallInt(values) => Value::Integer(values[row].into()),
            Data::Int(values) => Value::Integer(values[row].into()),
            Data::BigInt(values) => Value::Integer(values[row]),
            Data::Float(values) => Value::Float(values[row]),
            Data::Double(values) => Value::Double(values[row]),
            Data::Decimal(values, scale) => Value::Decimal(values[row], *scale),
            Data::Text(values) => Value::Text(values.value(row)),
            Data::Binary(values) => Value::Binary(values.value(row)),
            Data::Date(values) => Value::Date(values[row]),
            Data::Timestamp(values) => Value::Timestamp(values[row]),
            Data::Instant(values) => Value::Instant(values[row]),
            Data::Months(values) => Value::Months(values[row]),
            Data::Duration(values) => Value::Duration(values[row]),
            Data::List(offsets, elements) => Value::List(elements, items(offsets)),
            Data::Map(offsets, entries) => Value::Map(entries, items(offsets)),
            Data::Struct(fields) => Value::Struct(fields),
            Data::Union(tags, choices) => match choices.get(tags[row] as usize) {
                Some(choice) => Value::Union(tags[row] as u8, choice),
                None => Value::Null,
            },
        }
    }
}
