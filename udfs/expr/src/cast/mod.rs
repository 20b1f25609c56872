//! Conversions between types.

mod nested;
mod primitive;

pub(crate) use nested::with_entries;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, new_null_array};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use skep_model::{Column, Error, HiveType, QueryContext, Result, error};

use crate::coerce::{is_time, joint_shape};
use crate::{Args, Options, Typed, Udf, implicitly_convertible, udf};

/// Takes the value, the name of the type and the options.
const CAST: Udf = udf!("hive_cast", kernel).strict();
/// The same, to or from text.
const TEXT_CAST: Udf = udf!("hive_text_cast", kernel).costly();

fn kernel(args: &Args) -> Result<ArrayRef> {
    let from = HiveType::from_arrow(args.raw(0).data_type())?;
    let to = args.text(1).value(0).parse()?;
    cast_array(args.raw(0), &from, &to, &Options::from_arg(args, 2)?)
}

/// [`CAST`] cannot tell a CHAR, and its length, from the Arrow type.
const PADDED_BYTES: Udf = udf!("padded_bytes", |args| {
    let length = args.primitive::<Int64Type>(1).value(0) as u32;
    cast_array(args.raw(0), &HiveType::Char(length), &HiveType::Binary, &Options::default())
})
.strict();

/// An explicit CAST. A no-op if the type is `ty` already. Also converts nested types of like shape.
pub fn cast(value: Typed, ty: &HiveType, ctx: &QueryContext) -> Result<Typed> {
    let mut options = Options::of(ctx)?;
    let crosses = value.ty.is_numeric() && is_time(ty) || is_time(&value.ty) && ty.is_numeric();
    if crosses && options.rules.strict_timestamp_conversion && is_castable(&value.ty, ty) {
        return Err(cannot_cast(&value.ty, ty)
            .with_hint("SET hive.strict.timestamp.conversion=false allows it"));
    }
    options.rules.zoned_timestamps |= options.rules.zoned_casts
        && value.ty == HiveType::Timestamp
        && !matches!(ty, HiveType::Decimal(..));
    convert(value, ty, &options)
}

/// The conversion on insert, and of a function's argument: [`cast`] without the strict checks.
pub fn assign(value: Typed, ty: &HiveType, ctx: &QueryContext) -> Result<Typed> {
    if value.ty == *ty { Ok(value) } else { convert(value, ty, &Options::of(ctx)?) }
}

pub(crate) fn convert(value: Typed, ty: &HiveType, options: &Options) -> Result<Typed> {
    if !is_castable(&value.ty, ty) {
        return Err(cannot_cast(&value.ty, ty));
    }
    Ok(if is_unchanged(&value.ty, ty) {
        Typed::new(value.expr, ty.clone())
    } else if let Some(literal) = value.as_literal() {
        let array = cast_array(&literal.to_array()?, &value.ty, ty, options)?;
        Typed::literal(ScalarValue::try_from_array(&array, 0)?, ty.clone())
    } else if let (HiveType::Char(length), HiveType::Binary) = (&value.ty, ty) {
        let length = Typed::bigint((*length).into());
        PADDED_BYTES.call([value, length], HiveType::Binary)
    } else if is_widening(&value.ty, ty) {
        Typed::new(native_cast(value.expr, ty.to_arrow()), ty.clone())
    } else {
        let udf = if value.ty.is_text() != ty.is_text() { TEXT_CAST } else { CAST };
        udf.call([value, Typed::string(ty.to_string()), options.to_arg()], ty.clone())
    })
}

pub(crate) fn native_cast(value: Expr, to: arrow::datatypes::DataType) -> Expr {
    datafusion::logical_expr::cast(value, to)
}

/// A value that cannot be converted becomes NULL.
pub fn cast_array(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<ArrayRef> {
    if is_unchanged(from, to) {
        Ok(array.clone())
    } else if !is_castable(from, to) {
        Err(cannot_cast(from, to))
    } else if *from == HiveType::Void {
        Ok(new_null_array(&to.to_arrow(), array.len()))
    } else if from.is_nested() {
        nested::cast(array, from, to, options)
    } else {
        primitive::cast(array, from, to, options)
    }
}

fn cannot_cast(from: &HiveType, to: &HiveType) -> Error {
    error!(TypeMismatch, "cannot convert {from} to {to}")
}

pub fn is_castable(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::{Array, Boolean, Date, Map, Struct, Timestamp, Union, Void};

    let is_number = |ty: &HiveType| ty.is_numeric() || matches!(ty, Boolean | Timestamp);
    match (from, to) {
        (Void, _) => true,
        (_, Void) => false,
        (Array(from), Array(to)) => is_castable(from, to),
        (Map(from_key, from), Map(to_key, to)) => {
            is_castable(from_key, to_key) && is_castable(from, to)
        }
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(f, t)| is_castable(&f.1, &t.1))
        }
        (Union(from), Union(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(f, t)| is_castable(f, t))
        }
        _ if from.is_nested() || to.is_nested() => false,
        _ => {
            from == to
                || from.is_text()
                || to.is_text()
                || is_time(from) && is_time(to)
                || (is_number(from) || *from == Date) && is_number(to)
        }
    }
}

/// Whether every value is held the same way in both types.
fn is_unchanged(from: &HiveType, to: &HiveType) -> bool {
    match (from, to) {
        (_, HiveType::String) => from.is_text(),
        (HiveType::Char(from), HiveType::Char(to))
        | (HiveType::Char(from) | HiveType::Varchar(from), HiveType::Varchar(to)) => from <= to,
        _ => from == to,
    }
}

/// Whether Arrow's cast cannot fail and gives Hive's answer. DataFusion can see through those.
fn is_widening(from: &HiveType, to: &HiveType) -> bool {
    match (from, to) {
        (HiveType::Decimal(..), HiveType::Decimal(precision, scale)) => {
            joint_shape(from, to) == (precision - scale, *scale)
        }
        (HiveType::Decimal(..), _) | (_, HiveType::Decimal(..)) => false,
        _ => from.is_numeric() && to.is_numeric() && implicitly_convertible(from, to),
    }
}

/// Rows of text as a batch of `columns`, for the small results of system tables.
pub fn cast_rows(columns: &[Column], rows: &[Vec<Option<String>>]) -> Result<RecordBatch> {
    let array = |(at, column): (usize, &Column)| {
        let texts: ArrayRef =
            Arc::new(StringViewArray::from_iter(rows.iter().map(|row| row[at].as_deref())));
        cast_array(&texts, &HiveType::String, &column.ty, &Options::default())
    };
    let arrays = columns.iter().enumerate().map(array).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Column::schema(columns), arrays)?)
}
