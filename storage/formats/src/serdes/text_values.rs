//! Values that are not nested, as all the text SerDes parse and print them.

use std::borrow::Cow;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalYearMonthType,
};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose};
use skep_expr::{Options, Zone, parse, print};
use skep_model::{HiveType, Result};

use super::timestamp_formats::TimestampFormat;
use crate::arrays;
use crate::cells::Cell;
use crate::settings::Settings;
use crate::values::Value;

pub(super) const JAVA_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Debug)]
pub(crate) struct TextValues {
    options: Options,
    /// Whether `t`, `f`, `1` and `0` are booleans.
    has_short_booleans: bool,
    decodes_base64: bool,
    /// Whether a date alone is no timestamp.
    needs_time: bool,
    timestamp_formats: Vec<TimestampFormat>,
}

impl TextValues {
    pub fn new(settings: &Settings) -> Result<Self> {
        let flag = |key, default| settings.context.flag(key, default);
        Ok(Self {
            options: settings.options,
            needs_time: true,
            has_short_booleans: flag("hive.lazysimple.extended_boolean_literal", false),
            decodes_base64: flag("hive.lazysimple.decode_binary_as_base64", true)
                && settings.flag("hive.serialization.decode.binary.as.base64") != Some(false),
            timestamp_formats: (settings.property("timestamp.formats").map(TimestampFormat::list))
                .unwrap_or(Ok(Vec::new()))?,
        })
    }

    /// For the SerDes that read a timestamp as CAST does.
    pub fn without_needing_time(settings: &Settings) -> Result<Self> {
        Ok(Self { needs_time: false, ..Self::new(settings)? })
    }

    /// A cell that is not a value of the type is NULL.
    pub fn parse(&self, cells: &[Cell], ty: &HiveType) -> Result<ArrayRef> {
        macro_rules! parsed {
            ($arrow:ty, $parse:expr) => {
                arrays::primitives::<$arrow>(ty, cells.iter().map(|cell| cell.and_then($parse)))
            };
        }
        let Options { rules, zone, .. } = self.options;
        Ok(match ty {
            HiveType::Boolean => arrays::booleans(cells.iter().map(|cell| self.boolean((*cell)?))),
            HiveType::TinyInt => parsed!(Int8Type, parse::integer),
            HiveType::SmallInt => parsed!(Int16Type, parse::integer),
            HiveType::Int => parsed!(Int32Type, parse::integer),
            HiveType::BigInt => parsed!(Int64Type, parse::integer),
            HiveType::Float => parsed!(Float32Type, parse::float),
            HiveType::Double => parsed!(Float64Type, parse::double),
            HiveType::Decimal(precision, scale) => {
                parsed!(Decimal128Type, |text| parse::decimal(text, *precision, *scale))
            }
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
                arrays::strings(ty, cells.iter().copied())
            }
            HiveType::Binary => arrays::binaries(cells.iter().map(|it| Some(self.binary((*it)?))))?,
            HiveType::Date => parsed!(Date32Type, |text| parse::date(text, rules)),
            HiveType::Timestamp => parsed!(Decimal128Type, |text| {
                let is_whole = |_: &_| text.len() >= 19 || !self.needs_time || text.contains(&b':');
                let usual = || parse::timestamp(text, rules).filter(is_whole);
                self.formatted(text, Zone::default()).or_else(usual)
            }),
            HiveType::TimestampLocalTz => {
                parsed!(Decimal128Type, |text| self
                    .formatted(text, zone)
                    .or_else(|| parse::timestamp_local_tz(text, zone)))
            }
            HiveType::IntervalYearMonth => {
                parsed!(IntervalYearMonthType, parse::interval_year_month)
            }
            HiveType::IntervalDayTime => parsed!(Decimal128Type, parse::interval_day_time),
            _ => new_null_array(&ty.to_arrow(), cells.len()),
        })
    }

    #[inline]
    fn formatted(&self, text: &[u8], zone: Zone) -> Option<i128> {
        self.timestamp_formats.iter().find_map(|format| format.parse(text, zone))
    }

    fn boolean(&self, text: &[u8]) -> Option<bool> {
        match text {
            b"t" | b"T" | b"1" if self.has_short_booleans => Some(true),
            b"f" | b"F" | b"0" if self.has_short_booleans => Some(false),
            _ => parse::boolean(text),
        }
    }

    /// Text that is Base64 is decoded, and any other is the value itself.
    fn binary<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let decoded = match () {
            _ if !self.decodes_base64 => None,
            _ if self.options.rules.lenient_base64_files => lenient_base64(text),
            _ => JAVA_BASE64.decode(text).ok(),
        };
        decoded.map_or(text.into(), Cow::Owned)
    }

    #[inline(always)]
    pub fn print(&self, value: Value, ty: &HiveType, out: &mut Vec<u8>) {
        match value {
            Value::Boolean(value) => out.extend(if value { "true" } else { "false" }.as_bytes()),
            Value::Integer(value) => print::integer(value, out),
            Value::Float(value) => print::float(value, out),
            Value::Double(value) => print::double(value, out),
            Value::Decimal(digits, scale) => print::decimal(digits, scale, out),
            Value::Text(text) => match ty {
                HiveType::Char(length) => print::char(text, *length, out),
                _ => out.extend_from_slice(text.as_bytes()),
            },
            Value::Binary(bytes) if !self.decodes_base64 => out.extend(bytes),
            Value::Binary(bytes) => out.extend(general_purpose::STANDARD.encode(bytes).as_bytes()),
            Value::Date(days) => print::date(days, out),
            Value::Timestamp(nanos) => print::timestamp(nanos, out),
            Value::Instant(nanos) => print::timestamp_local_tz(nanos, self.options.zone, out),
            Value::Months(months) => print::interval_year_month(months, out),
            Value::Duration(nanos) => print::interval_day_time(nanos, out),
            Value::Null
            | Value::List(..)
            | Value::Map(..)
            | Value::Struct(_)
            | Value::Union(..) => {}
        }
    }
}

/// As Commons Codec decodes: either alphabet, spaces skipped, and nothing after the first `=`.
fn lenient_base64(text: &[u8]) -> Option<Vec<u8>> {
    let is_known = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_= \t\r\n".contains(byte);
    if !text.iter().all(is_known) {
        return None;
    }
    let digits = text.iter().take_while(|&&byte| byte != b'=').filter_map(|&byte| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => (!byte.is_ascii_whitespace()).then_some(byte),
    });
    let mut digits: Vec<_> = digits.collect();
    if digits.len() % 4 == 1 {
        digits.pop();
    }
    JAVA_BASE64.decode(digits).ok()
}
