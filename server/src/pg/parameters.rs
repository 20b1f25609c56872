//! Bound values, from PostgreSQL's text or binary form to the text that the engine takes.

use pgwire::api::Type;
use skep_engine::Parameter;
use skep_expr::{Zone, print};
use skep_model::{HiveType, MAX_PRECISION, Result, bail, error};

use super::numeric;
use super::rows::{EPOCH_DAYS, EPOCH_MICROS};
use super::wire::Format;

/// The type that a client declared. `None` leaves it to the parameter's place in the statement.
pub fn declared_type(oid: u32) -> Result<Option<HiveType>> {
    let Some(ty) = Type::from_oid(oid).or((oid == 0).then_some(Type::UNKNOWN)) else {
        bail!(Unsupported, "Parameters of the type with OID {oid} are not supported");
    };
    Ok(Some(match ty {
        Type::UNKNOWN => return Ok(None),
        Type::BOOL => HiveType::Boolean,
        Type::INT2 => HiveType::SmallInt,
        Type::INT4 => HiveType::Int,
        Type::INT8 => HiveType::BigInt,
        Type::FLOAT4 => HiveType::Float,
        Type::FLOAT8 => HiveType::Double,
        Type::NUMERIC => HiveType::Decimal(MAX_PRECISION, 18),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => HiveType::String,
        Type::BYTEA => HiveType::Binary,
        Type::DATE => HiveType::Date,
        Type::TIMESTAMP => HiveType::Timestamp,
        Type::TIMESTAMPTZ => HiveType::TimestampLocalTz,
        other => bail!(Unsupported, "Parameters of type {other} are not supported"),
    }))
}

pub fn decode(oid: u32, format: Format, value: Option<&[u8]>) -> Result<Parameter> {
    let ty = declared_type(oid)?;
    let Some(value) = value else { return Ok(Parameter { ty, text: None }) };
    let text = match format {
        Format::Text => from_text(ty.as_ref(), value),
        Format::Binary => from_binary(ty.as_ref(), value),
    };
    let shown = ty.as_ref().unwrap_or(&HiveType::String);
    let text = text.ok_or_else(|| error!(Data, "the value is not a valid {shown}"))?;
    Ok(Parameter { ty, text: Some(text) })
}

fn from_text(ty: Option<&HiveType>, value: &[u8]) -> Option<String> {
    let text = str::from_utf8(value).ok()?;
    match ty {
        Some(HiveType::Binary) => match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok().map(hex::encode),
            None => (!text.contains('\\')).then(|| hex::encode(text)),
        },
        Some(HiveType::Float | HiveType::Double) => {
            let mut java_text = String::new();
            print::double(text.trim().parse().ok()?, &mut java_text);
            Some(java_text)
        }
        _ => Some(text.into()),
    }
}

fn from_binary(ty: Option<&HiveType>, value: &[u8]) -> Option<String> {
    let int4 = || value.try_into().ok().map(i32::from_be_bytes);
    let int8 = || value.try_into().ok().map(i64::from_be_bytes);
    let nanos = || int8().map(|micros| (i128::from(micros) + EPOCH_MICROS) * 1000);
    let mut text = String::new();
    let out = &mut text;
    match ty {
        Some(HiveType::Boolean) => {
            return Some((<[u8; 1]>::try_from(value).ok()? != [0]).to_string());
        }
        Some(HiveType::SmallInt) => {
            print::integer(i16::from_be_bytes(value.try_into().ok()?).into(), out)
        }
        Some(HiveType::Int) => print::integer(int4()?.into(), out),
        Some(HiveType::BigInt) => print::integer(int8()?, out),
        Some(HiveType::Float) => print::float(f32::from_bits(int4()? as u32), out),
        Some(HiveType::Double) => print::double(f64::from_bits(int8()? as u64), out),
        Some(HiveType::Decimal(..)) => return numeric::decode(value),
        Some(HiveType::Binary) => return Some(hex::encode(value)),
        Some(HiveType::Date) => print::date(int4()?.checked_add(EPOCH_DAYS)?, out),
        Some(HiveType::Timestamp) => print::timestamp(nanos()?, out),
        Some(HiveType::TimestampLocalTz) => {
            print::timestamp_local_tz(nanos()?, Zone::default(), out)
        }
        _ => return String::from_utf8(value.into()).ok(),
    }
    Some(text)
}
