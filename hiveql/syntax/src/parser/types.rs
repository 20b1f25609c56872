//! Type names and column lists.

use std::ops::RangeInclusive;

use skep_model::{Column, HiveType, MAX_PRECISION, Result, error};

use super::Parser;

/// A level of a nested type counts as this many of a tree, since every reader and writer of
/// values recurses over it.
const TYPE_LEVELS: usize = 10;

const MAX_VARCHAR_LENGTH: u32 = 65535;
const MAX_CHAR_LENGTH: u32 = 255;

const PLAIN: &[(&str, HiveType)] = &[
    ("string", HiveType::String),
    ("int", HiveType::Int),
    ("integer", HiveType::Int),
    ("bigint", HiveType::BigInt),
    ("smallint", HiveType::SmallInt),
    ("tinyint", HiveType::TinyInt),
    ("boolean", HiveType::Boolean),
    ("float", HiveType::Float),
    ("real", HiveType::Float),
    ("double precision", HiveType::Double),
    ("double", HiveType::Double),
    ("binary", HiveType::Binary),
    ("date", HiveType::Date),
    ("timestamp with local time zone", HiveType::TimestampLocalTz),
    ("timestamplocaltz", HiveType::TimestampLocalTz),
    ("timestamp", HiveType::Timestamp),
    ("interval year to month", HiveType::IntervalYearMonth),
    ("interval_year_month", HiveType::IntervalYearMonth),
    ("interval day to second", HiveType::IntervalDayTime),
    ("interval_day_time", HiveType::IntervalDayTime),
];

const POSTGRES: &[(&str, HiveType)] = &[
    ("int2", HiveType::SmallInt),
    ("int4", HiveType::Int),
    ("int8", HiveType::BigInt),
    ("float4", HiveType::Float),
    ("float8", HiveType::Double),
    ("bool", HiveType::Boolean),
    ("text", HiveType::String),
    ("name", HiveType::String),
    ("bpchar", HiveType::String),
    ("json", HiveType::String),
    ("jsonb", HiveType::String),
    ("bytea", HiveType::Binary),
    ("timestamptz", HiveType::TimestampLocalTz),
    ("timestamp with time zone", HiveType::TimestampLocalTz),
    ("timestamp without time zone", HiveType::Timestamp),
    ("timestamp ( 6 ) with time zone", HiveType::TimestampLocalTz),
    ("timestamp ( 6 ) without time zone", HiveType::Timestamp),
    ("timestamp ( 6 )", HiveType::Timestamp),
];

impl Parser<'_> {
    pub fn data_type(&mut self) -> Result<HiveType> {
        self.nested(TYPE_LEVELS, |parser| {
            let ty = parser.type_name()?;
            Ok(if parser.is_standard() && parser.eat("[ ]") { HiveType::array(ty) } else { ty })
        })
    }

    fn type_name(&mut self) -> Result<HiveType> {
        let postgres = if self.is_standard() { POSTGRES } else { &[] };
        if let Some(ty) = self.choose(postgres).or_else(|| self.choose(PLAIN)) {
            return Ok(ty);
        }
        if self.eat_any(&["decimal", "dec", "numeric"]) {
            return self.decimal_size();
        }
        if self.eat_any(&["varchar", "character varying"]) {
            if self.is_standard() && !self.at("(") {
                return Ok(HiveType::String);
            }
            return self.length("VARCHAR", MAX_VARCHAR_LENGTH).map(HiveType::Varchar);
        }
        if self.eat_any(&["char", "character"]) {
            return self.length("CHAR", MAX_CHAR_LENGTH).map(HiveType::Char);
        }
        let ty = if self.eat("array <") {
            HiveType::array(self.data_type()?)
        } else if self.eat("map <") {
            let position = self.position();
            let key = self.data_type()?;
            if key.is_nested() {
                return Err(error!(Syntax, "a map's key cannot be of type {key}").at(position));
            }
            self.expect(",")?;
            HiveType::map(key, self.data_type()?)
        } else if self.eat("struct <") {
            HiveType::Struct(self.list(Self::struct_field)?)
        } else if self.eat("uniontype <") {
            HiveType::Union(self.list(Self::data_type)?)
        } else {
            self.refuse("the type ", &["datetime", "time", "interval"])?;
            return Err(self.expected("a type"));
        };
        self.expect(">")?;
        Ok(ty)
    }

    fn struct_field(&mut self) -> Result<(String, HiveType)> {
        let name = self.any_name()?.name;
        self.expect(":")?;
        let ty = self.data_type()?;
        self.comment()?;
        Ok((name, ty))
    }

    fn decimal_size(&mut self) -> Result<HiveType> {
        let (mut precision, mut scale) = (10, 0);
        if self.eat("(") {
            precision = self.size("a DECIMAL's precision", 1..=MAX_PRECISION.into())?;
            if self.eat(",") {
                scale = self.size("this DECIMAL's scale", 0..=precision)?;
            }
            self.expect(")")?;
        }
        Ok(HiveType::Decimal(precision as u8, scale as u8))
    }

    fn length(&mut self, ty: &str, limit: u32) -> Result<u32> {
        self.parenthesized(|parser| parser.size(&format!("a {ty}'s length"), 1..=limit))
    }

    /// A whole number within a range.
    pub(super) fn size(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let position = self.position();
        let size = self.number()?;
        if !range.contains(&size) {
            let (low, high) = range.into_inner();
            let error = error!(Invalid, "{what} must be from {low} to {high}, not {size}");
            return Err(error.at(position));
        }
        Ok(size)
    }

    pub(super) fn comment(&mut self) -> Result<Option<String>> {
        self.after("comment", Self::string)
    }

    /// `name type [COMMENT 'text']`
    pub fn column(&mut self) -> Result<Column> {
        let name = self.identifier()?.name;
        Ok(Column { name, ty: self.data_type()?, comment: self.comment()? })
    }
}
