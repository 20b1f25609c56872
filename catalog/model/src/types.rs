//! Hive's types, and the Arrow type that holds each.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit};
use serde::{Deserialize, Serialize};

use crate::{Result, bail};

pub const MAX_PRECISION: u8 = 38;

// Hive keeps nanoseconds over the years 0000 to 9999, which needs 69 bits: no Arrow timestamp has
// them. A 128-bit decimal is the one wide type that DataFusion compares, hashes, groups and sorts
// on its fast paths. No Hive decimal has a negative scale, so the scale tells these types apart.
/// Nanoseconds from 1970-01-01 00:00:00 to a wall-clock time, in the proleptic Gregorian calendar.
pub const TIMESTAMP: DataType = DataType::Decimal128(MAX_PRECISION, -1);
/// Nanoseconds from the Unix epoch to an instant.
pub const TIMESTAMP_LOCAL_TZ: DataType = DataType::Decimal128(MAX_PRECISION, -2);
/// A length of time in nanoseconds.
pub const INTERVAL_DAY_TIME: DataType = DataType::Decimal128(MAX_PRECISION, -3);

/// A union is a struct of this TINYINT field, then one field for each choice, named by its tag.
pub const UNION_TAG: &str = "$tag";

/// Prints and parses as Hive's type name, such as `map<string,decimal(10,2)>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HiveType {
    /// The type of a bare NULL.
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Varchar(u32),
    /// Held without trailing spaces, and padded only when printed or stored as text.
    Char(u32),
    Binary,
    Date,
    Timestamp,
    TimestampLocalTz,
    IntervalYearMonth,
    IntervalDayTime,
    Array(Box<HiveType>),
    Map(Box<HiveType>, Box<HiveType>),
    /// Field names are lower case.
    Struct(Vec<(String, HiveType)>),
    Union(Vec<HiveType>),
}

/// The element field of every Arrow list in Skep.
pub fn list_field(element: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(element, true))
}

/// The entries field of every Arrow map in Skep.
pub fn map_field(key: DataType, value: DataType) -> FieldRef {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Arc::new(Field::new("entries", DataType::Struct(entry.into()), false))
}

impl HiveType {
    pub fn array(element: Self) -> Self {
        Self::Array(Box::new(element))
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal(..))
    }

    /// STRING, VARCHAR or CHAR.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_) | Self::Union(_))
    }

    /// The one Arrow type that holds values of this type, everywhere between a scan and a result.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8View,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => TIMESTAMP,
            Self::TimestampLocalTz => TIMESTAMP_LOCAL_TZ,
            Self::IntervalYearMonth => DataType::Interval(IntervalUnit::YearMonth),
            Self::IntervalDayTime => INTERVAL_DAY_TIME,
            Self::Array(element) => DataType::List(list_field(element.to_arrow())),
            Self::Map(key, value) => {
                DataType::Map(map_field(key.to_arrow(), value.to_arrow()), false)
            }
            Self::Struct(fields) => DataType::Struct(
                fields.iter().map(|(name, ty)| Field::new(name, ty.to_arrow(), true)).collect(),
            ),
            Self::Union(choices) => {
                let tag = Field::new(UNION_TAG, DataType::Int8, true);
                let choices = (choices.iter().enumerate())
                    .map(|(tag, ty)| Field::new(tag.to_string(), ty.to_arrow(), true));
                DataType::Struct(std::iter::once(tag).chain(choices).collect())
            }
        }
    }

    /// The inverse of [`Self::to_arrow`], except that CHAR and VARCHAR come back as STRING.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        let types_of = |fields: &Fields| -> Result<Vec<Self>> {
            fields.iter().map(|field| Self::from_arrow(field.data_type())).collect()
        };
        Ok(match data_type {
            DataType::Null => Self::Void,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 => Self::SmallInt,
            DataType::Int32 => Self::Int,
            DataType::Int64 => Self::BigInt,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            other if *other == TIMESTAMP => Self::Timestamp,
            other if *other == TIMESTAMP_LOCAL_TZ => Self::TimestampLocalTz,
            other if *other == INTERVAL_DAY_TIME => Self::IntervalDayTime,
            DataType::Decimal128(precision, scale @ 0..) => Self::Decimal(*precision, *scale as u8),
            DataType::Utf8View => Self::String,
            DataType::Binary => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Interval(IntervalUnit::YearMonth) => Self::IntervalYearMonth,
            DataType::List(element) => Self::array(Self::from_arrow(element.data_type())?),
            DataType::Map(entries, _) => match Self::from_arrow(entries.data_type())? {
                Self::Struct(entry) if entry.len() == 2 => {
                    Self::map(entry[0].1.clone(), entry[1].1.clone())
                }
                other => bail!(Internal, "map entries of type {other}"),
            },
            DataType::Struct(fields) if fields.first().is_some_and(|f| f.name() == UNION_TAG) => {
                Self::Union(types_of(fields)?.split_off(1))
            }
            DataType::Struct(fields) => Self::Struct(
                fields.iter().map(|field| field.name().clone()).zip(types_of(fields)?).collect(),
            ),
            other => bail!(Unsupported, "Arrow type {other} has no Hive type"),
        })
    }
}
