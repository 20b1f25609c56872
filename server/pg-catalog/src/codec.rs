//! Values in PostgreSQL's text and binary forms.

use bytes::{Buf, BufMut};
use chrono::DateTime;
use skep_model::{Result, bail, error};

use crate::types::*;
use crate::value::Value;

/// PostgreSQL counts microseconds from 2000-01-01.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

impl Value {
    /// The text form of a value that is not NULL.
    pub fn to_text(&self, ty: Type) -> String {
        let Self::List(items) = self else {
            return match self {
                Self::Bool(truth) => if *truth { "t" } else { "f" }.into(),
                Self::Int(micros) if ty == TIMESTAMPTZ => {
                    let time = DateTime::from_timestamp_micros(micros + EPOCH_MICROS);
                    format!("{}+00", time.unwrap_or_default().naive_utc())
                }
                Self::Int(number) => number.to_string(),
                Self::Real(number) => number.0.to_string(),
                other => other.text().into(),
            };
        };
        let [open, separator, close] = match ty {
            INT2VECTOR | OIDVECTOR => ["", " ", ""],
            RECORD => ["(", ",", ")"],
            _ => ["{", ",", "}"],
        };
        let item = |item: &Self| match item {
            Self::Null => if ty == RECORD { "" } else { "NULL" }.into(),
            Self::Text(text) => quote_element(text),
            _ if ty.element() == Some(RECORD) => quote_element(&item.to_text(RECORD)),
            _ => item.to_text(ty),
        };
        format!("{open}{}{close}", items.iter().map(item).collect::<Vec<_>>().join(separator))
    }

    /// Appends the binary form of a value that is not NULL.
    pub fn write_binary(&self, ty: Type, out: &mut Vec<u8>) -> Result<()> {
        match (self, ty.size(), ty.element()) {
            (Self::Bool(truth), ..) => out.put_u8(u8::from(*truth)),
            (Self::Int(number), size @ 1.., _) => out.put_int(*number, size as usize),
            (Self::Real(number), 4, _) => out.put_f32(number.0 as f32),
            (Self::Real(number), 8, _) => out.put_f64(number.0),
            (Self::Text(text), ..) if ty == CHAR => out.put_u8(text.bytes().next().unwrap_or(0)),
            (Self::Text(text), ..) if ty.is_text() || ty == JSON => out.extend(text.bytes()),
            (Self::List(items), _, Some(element)) => {
                out.put_u32(u32::from(!items.is_empty()));
                out.put_u32(u32::from(items.iter().any(Self::is_null)));
                out.put_u32(element.0);
                if !items.is_empty() {
                    out.put_u32(items.len() as u32);
                    out.put_u32(ty.lower_bound() as u32);
                }
                for item in items.iter() {
                    let mut bytes = Vec::new();
                    if !item.is_null() {
                        item.write_binary(element, &mut bytes)?;
                    }
                    out.put_i32(if item.is_null() { -1 } else { bytes.len() as i32 });
                    out.extend(bytes);
                }
            }
            _ => bail!(Unsupported, "A catalog query cannot send {ty} in binary form"),
        }
        Ok(())
    }

    /// `None` if the bytes are malformed, or of a type that the catalogs have no use for.
    pub fn from_binary(ty: Type, mut bytes: &[u8]) -> Option<Self> {
        if ty.is_text() || ty == JSON {
            return str::from_utf8(bytes).ok().map(Self::from);
        }
        if let Some(element) = ty.element() {
            let items = Type::binary_elements(bytes)?.into_iter();
            let read = |item: Option<_>| {
                item.map_or(Some(Self::Null), |it| Self::from_binary(element, it))
            };
            return items.map(read).collect();
        }
        let size = usize::try_from(ty.size()).ok().filter(|size| *size == bytes.len())?;
        Some(match ty {
            BOOL => (bytes.get_u8() != 0).into(),
            INT2 | INT4 | INT8 => bytes.get_int(size).into(),
            FLOAT4 => f64::from(bytes.get_f32()).into(),
            FLOAT8 => bytes.get_f64().into(),
            _ if ty.category() == "N" => bytes.get_u32().into(),
            _ => return None,
        })
    }

    /// Reads the text form of a type that is neither an array nor a named OID.
    pub(crate) fn from_text(ty: Type, text: &str) -> Result<Self> {
        let value = match ty {
            CHAR => Some(text.chars().take(1).collect::<String>().into()),
            _ if ty.is_text() || ty == JSON => Some(text.into()),
            BOOL => skep_syntax::postgres_boolean(text).map(Self::from),
            _ if ty.is_real() => text.trim().parse::<f64>().ok().map(Self::from),
            _ if ty.category() == "N" => {
                text.trim().parse().ok().map(|n| Self::integer(ty, n)).transpose()?
            }
            _ => bail!(Unsupported, "A catalog query cannot have values of type {ty}"),
        };
        value.ok_or_else(|| error!(Data, "invalid input syntax for type {ty}: \"{text}\""))
    }

    pub(crate) fn integer(ty: Type, number: i64) -> Result<Self> {
        let fits = match ty {
            INT2 => i16::try_from(number).is_ok(),
            INT4 => i32::try_from(number).is_ok(),
            INT8 => true,
            _ => u32::try_from(number).is_ok(),
        };
        if fits { Ok(Self::Int(number)) } else { Err(error!(Data, "{ty} out of range")) }
    }
}

fn quote_element(text: &str) -> String {
    let is_special = |c: char| c.is_ascii_whitespace() || "{},\"\\".contains(c);
    if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) {
        return format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    }
    text.into()
}

impl Type {
    /// The elements of an array of one dimension, from its binary form.
    pub fn binary_elements(mut bytes: &[u8]) -> Option<Vec<Option<&[u8]>>> {
        let dimensions = bytes.try_get_u32().ok()?;
        let _null_flag_and_type = bytes.try_get_u64().ok()?;
        let count = match dimensions {
            0 => 0,
            // The length, and then the lower bound.
            1 => bytes.try_get_u64().ok()? >> 32,
            _ => return None,
        };
        let element = |_| match bytes.try_get_u32().ok()? {
            u32::MAX => Some(None),
            length => bytes.split_off(..length as usize).map(Some),
        };
        let elements = (0..count).map(element).collect::<Option<_>>()?;
        bytes.is_empty().then_some(elements)
    }
}
