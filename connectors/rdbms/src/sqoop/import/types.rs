//! The type that each of a source's columns gets in new files or a new table.

use skep_model::{HiveType, Result};

use super::source::Source;
use crate::db::{self, Field};
use crate::sqoop::{Run, Tool};

/// How many digits of a second Hive's Avro timestamps have.
const AVRO_DIGITS: u8 = 3;

/// `format` is the name of the files' format, with `text` for a table of Hive's text and `lines`
/// for Sqoop's own.
pub(super) fn of(run: &Run, source: &Source, format: &str) -> Result<Vec<HiveType>> {
    let as_sqoop = run.flags.wants_sqoop_types()?;
    let mut types: Vec<_> =
        source.fields.iter().map(|field| default(field, format, as_sqoop)).collect();
    for (name, ty) in run.flags.mapped_types()? {
        match (db::find(&source.fields, &name), ty) {
            (Ok(at), Some(ty)) if format == "avro" => types[at] = as_avro_holds(ty),
            (Ok(at), Some(ty)) => types[at] = ty,
            (Err(error), _) if run.tool != Tool::ImportAllTables => {
                return Err(error.context("--map-column"));
            }
            _ => {}
        }
    }
    Ok(types)
}

fn as_avro_holds(ty: HiveType) -> HiveType {
    if matches!(ty, HiveType::TinyInt | HiveType::SmallInt) { HiveType::Int } else { ty }
}

fn default(field: &Field, format: &str, as_sqoop: bool) -> HiveType {
    match (format, &field.ty) {
        (_, HiveType::Binary) => HiveType::Binary,
        ("lines", _) => HiveType::String,
        ("text", _) if field.is_temporal() => HiveType::String,
        ("text", HiveType::Float) => HiveType::Double,
        ("text", HiveType::Decimal(..)) if as_sqoop => HiveType::Double,
        ("parquet" | "avro", _) if as_sqoop && field.is_temporal() => HiveType::BigInt,
        ("parquet" | "avro", HiveType::Decimal(..)) if as_sqoop => HiveType::String,
        ("avro", HiveType::TimestampLocalTz) => HiveType::String,
        ("avro", HiveType::Timestamp) if field.digits > AVRO_DIGITS => HiveType::String,
        ("avro", ty) => as_avro_holds(ty.clone()),
        (_, ty) => ty.clone(),
    }
}
