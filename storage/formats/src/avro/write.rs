//! Writes values under an Avro schema.

use serde_json::Value as Json;
use skep_expr::time::NANOS_PER_SECOND;
use skep_model::{Result, bail, error};

use super::schema::{Field, Kind, Schema};
use crate::calendar::Clock;
use crate::scan::in_column;
use crate::values::{Value, Values};
use crate::varint::{put_signed, with_big_integer};

#[inline]
pub(super) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_signed(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// The items of an array or a map, as one block.
fn put_items<T, E>(
    items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut put: impl FnMut(T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    if items.len() > 0 {
        put_signed(items.len() as i64, out);
    }
    items.into_iter().try_for_each(|item| put(item, out))?;
    out.push(0);
    Ok(())
}

/// `values` are of the Hive types of `fields`.
#[inline]
pub(super) fn put_record(
    fields: &[Field],
    values: &[Values],
    row: usize,
    clock: &Clock,
    out: &mut Vec<u8>,
) -> Result<()> {
    fields.iter().zip(values).try_for_each(|(field, values)| {
        put(&field.schema, values, row, clock, out).map_err(|error| in_column(error, &field.name))
    })
}

fn put(
    schema: &Schema,
    values: &Values,
    row: usize,
    clock: &Clock,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (tag, value) = match values.get(row) {
        Value::Union(tag, choice) => (usize::from(tag), choice.get(row)),
        value => (0, value),
    };
    let mut kind = &schema.kind;
    if let Kind::Union(branches) = kind {
        let is_null = matches!(value, Value::Null);
        let fits = |(_, branch): &(_, &Kind)| matches!(branch, Kind::Null) == is_null;
        let mut fitting = branches.iter().map(|branch| &branch.kind).enumerate().filter(fits);
        if let Some((index, branch)) = fitting.nth(if is_null { 0 } else { tag }) {
            put_signed(index as i64, out);
            kind = branch;
        }
    }
    match (value, kind) {
        (Value::Null, Kind::Null) => {}
        (Value::Null, _) => bail!(Data, "its Avro schema does not allow NULL"),
        (Value::Boolean(value), _) => out.push(value.into()),
        (Value::Integer(value), _) => put_signed(value, out),
        (Value::Float(value), _) => out.extend(value.to_le_bytes()),
        (Value::Double(value), _) => out.extend(value.to_le_bytes()),
        (Value::Decimal(digits, _), _) => with_big_integer(digits, |bytes| put_bytes(bytes, out)),
        (Value::Text(text), Kind::Enum(symbols)) => {
            match symbols.iter().position(|it| it == text) {
                Some(index) => put_signed(index as i64, out),
                None => bail!(Data, "'{text}' is not a symbol of its Avro enum"),
            }
        }
        (Value::Text(text), _) => put_bytes(text.as_bytes(), out),
        (Value::Binary(bytes), Kind::Fixed(size)) if bytes.len() != *size => {
            bail!(Data, "its Avro schema needs {size} bytes, not {}", bytes.len())
        }
        (Value::Binary(bytes), Kind::Fixed(_)) => out.extend(bytes),
        (Value::Binary(bytes), _) => put_bytes(bytes, out),
        (Value::Date(days), _) => put_signed(clock.stored_date(days), out),
        (Value::Timestamp(time), _) => {
            put_signed(clock.stored_timestamp(time).div_euclid(NANOS_PER_SECOND / 1000), out);
        }
        (Value::List(elements, rows), Kind::Array(schema)) => {
            put_items(rows, out, |row, out| put(schema, elements, row, clock, out))?;
        }
        (Value::Map([keys, values], rows), Kind::Map(schema)) => {
            put_items(rows, out, |row, out| {
                if let Value::Text(key) = keys.get(row) {
                    put_bytes(key.as_bytes(), out);
                }
                put(schema, values, row, clock, out)
            })?
        }
        (Value::Struct(values), Kind::Record(fields)) => {
            put_record(fields, values, row, clock, out)?
        }
        _ => bail!(Internal, "a value of type {} does not fit its Avro schema", values.ty),
    }
    Ok(())
}

/// What a file would hold for a field that has its default.
pub(super) fn default_bytes(field: &Field) -> Result<Vec<u8>> {
    let Some(default) = &field.default else {
        bail!(TypeMismatch, "the file lacks it, and the table's Avro schema gives it no default");
    };
    let mut out = Vec::new();
    let invalid = |()| error!(Invalid, "its Avro default {default} is not of its type");
    put_json(&field.schema, default, &mut out).map_err(invalid)?;
    Ok(out)
}

fn put_json(schema: &Schema, json: &Json, out: &mut Vec<u8>) -> Result<(), ()> {
    // Each character stands for a byte.
    let bytes = |text: &str| Vec::from_iter(text.chars().map(|character| character as u8));
    match (&schema.kind, json) {
        (Kind::Null, Json::Null) => {}
        (Kind::Boolean, Json::Bool(value)) => out.push((*value).into()),
        (Kind::Int | Kind::Long, _) => put_signed(json.as_i64().ok_or(())?, out),
        (Kind::Float, _) => out.extend((json.as_f64().ok_or(())? as f32).to_le_bytes()),
        (Kind::Double, _) => out.extend(json.as_f64().ok_or(())?.to_le_bytes()),
        (Kind::String, Json::String(text)) => put_bytes(text.as_bytes(), out),
        (Kind::Bytes, Json::String(text)) => put_bytes(&bytes(text), out),
        (Kind::Fixed(size), Json::String(text)) if bytes(text).len() == *size => {
            out.extend(bytes(text))
        }
        (Kind::Enum(symbols), Json::String(text)) => {
            put_signed(symbols.iter().position(|symbol| symbol == text).ok_or(())? as i64, out);
        }
        (Kind::Array(schema), Json::Array(items)) => {
            put_items(items.iter(), out, |item, out| put_json(schema, item, out))?;
        }
        (Kind::Map(schema), Json::Object(entries)) => {
            put_items(entries.iter(), out, |(key, value), out| {
                put_bytes(key.as_bytes(), out);
                put_json(schema, value, out)
            })?;
        }
        (Kind::Record(fields), Json::Object(values)) => fields.iter().try_for_each(|field| {
            put_json(
                &field.schema,
                values.get(&field.name).or(field.default.as_ref()).ok_or(())?,
                out,
            )
        })?,
        // The specification says the first branch, but many schemas in use mean a later one.
        (Kind::Union(branches), _) => {
            let start = out.len();
            let fits = |(index, branch): (usize, &std::sync::Arc<Schema>)| {
                out.truncate(start);
                put_signed(index as i64, out);
                put_json(branch, json, out).ok()
            };
            branches.iter().enumerate().find_map(fits).ok_or(())?;
        }
        _ => return Err(()),
    }
    Ok(())
}
