//! Bound values, from PostgreSQL's text or binary form to the text that the engine takes.

use pgwire::api::Type;
use skep_engine::Parameter;
use skep_expr::{Zone, print};
use skep_model::{HiveType, MAX_PRECISION, Result, bail, error};
use skep_pg_catalog::Value;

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
        other => match skep_pg_catalog::Type(oid).element() {
            Some(element) => return Ok(declared_type(element.0)?.map(HiveType::array)),
            None => bail!(Unsupported, "Parameters of type {other} are not supported"),
        },
    }))
}

/// A parameter as the client sent it.
pub struct Bound {
    /// 0 if its type is left to its place in the statement.
    pub oid: u32,
    pub format: Format,
    pub value: Option<Vec<u8>>,
}

impl Bound {
    pub fn decode_all<T>(all: &[Self], decode: fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let numbered = (1..).zip(all);
        numbered
            .map(|(number, it)| {
                decode(it).map_err(|error| error.context(format_args!("Parameter ${number}")))
            })
            .collect()
    }

    pub fn for_engine(&self) -> Result<Parameter> {
        let ty = declared_type(self.oid)?;
        let text = self.value.as_deref().map(|value| decode(ty.as_ref(), self.format, value));
        Ok(Parameter { text: text.transpose()?, ty })
    }

    pub fn for_catalog(&self) -> Result<Option<String>> {
        let ty = skep_pg_catalog::Type(self.oid);
        let text = |value| match self.format {
            Format::Text => str::from_utf8(value).ok().map(String::from),
            Format::Binary => Value::from_binary(ty, value).map(|value| value.to_text(ty)),
        };
        self.value
            .as_deref()
            .map(|value| text(value).ok_or_else(|| error!(Data, "the value is not a valid {ty}")))
            .transpose()
    }
}

pub fn decode(ty: Option<&HiveType>, format: Format, value: &[u8]) -> Result<String> {
    let text = match (ty, format) {
        (Some(HiveType::Array(element)), _) => array(element, format, value),
        (_, Format::Text) => from_text(ty, value),
        (_, Format::Binary) => from_binary(ty, value),
    };
    text.ok_or_else(|| error!(Data, "the value is not a valid {}", ty.unwrap_or(&HiveType::String)))
}

/// The engine takes an array in PostgreSQL's text form, with elements in its own.
fn array(ty: &HiveType, format: Format, value: &[u8]) -> Option<String> {
    let element = |bytes: Option<&[u8]>| match bytes {
        Some(bytes) => decode(Some(ty), format, bytes).ok().map(Value::from),
        None => Some(Value::Null),
    };
    let elements: Option<Value> = match format {
        Format::Binary => {
            skep_pg_catalog::Type::binary_elements(value)?.into_iter().map(element).collect()
        }
        Format::Text => {
            let texts = skep_syntax::array_elements(str::from_utf8(value).ok()?)?;
            texts.iter().map(|text| element(text.as_deref().map(str::as_bytes))).collect()
        }
    };
    Some(elements?.to_text(skep_pg_catalog::Type(Type::TEXT_ARRAY.oid())))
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
