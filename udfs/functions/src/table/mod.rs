//! Table functions. Each gives an array with a struct for each row, which the analyzer unnests.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use skep_expr::{Args, Typed, Udf, assign, make_struct, udf, unify};
use skep_model::{HiveType, QueryContext, Result, bail};

use crate::Function;
use crate::aggregate::count_argument;
use crate::registry::{Binder, MANY};
use crate::scalar::constructors::make_array;
use crate::scalar::json::top_level_field;
use crate::scalar::kernel::check_elements;
use crate::scalar::url::url_part;

const fn table(
    usage: &'static str,
    description: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Vec<Typed>, &QueryContext) -> Result<Typed>,
) -> Function {
    Function::new(usage, description, arity, Binder::Table(bind))
}

pub(crate) static FUNCTIONS: &[Function] = &[
    table(
        "explode(array | map)",
        "A row for each element (`col`) or entry (`key`, `value`).",
        1..=1,
        |args, _| explode(args, None),
    ),
    table(
        "posexplode(array | map)",
        "As `explode`, with each position from 0 first (`pos`, `val`).",
        1..=1,
        |args, _| explode(args, Some(("pos".into(), HiveType::Int))),
    ),
    table(
        "inline(array_of_structs)",
        "A row for each struct, with a column for each field.",
        1..=1,
        inline,
    ),
    table(
        "stack(n, x, ...)",
        "Lays the values out in `n` rows (`col0`, ...), the last filled up with NULLs.",
        2..=MANY,
        stack,
    ),
    table(
        "json_tuple(json, key, ...)",
        "One row, with the text of each top-level key (`c0`, ...).",
        2..=MANY,
        |args, ctx| pick_parts(top_level_field, args, ctx),
    ),
    table(
        "parse_url_tuple(url, part, ...)",
        "One row, with each part (`c0`, ...) as `parse_url` names them; `QUERY:key` is one parameter.",
        2..=MANY,
        |args, ctx| pick_parts(url_part, args, ctx),
    ),
    table(
        "replicate_rows(n, x, ...)",
        "`n` copies of a row of all the arguments (`col0`, ...).",
        2..=MANY,
        replicate_rows,
    ),
];

/// Wraps the elements or entries in structs, and copies none of them.
const EXPLODE: Udf = udf!("explode", |args| {
    let input = args.array(0)?;
    let (offsets, mut columns) = match input.as_map_opt() {
        Some(map) => (map.offsets(), map.entries().columns().to_vec()),
        None => (input.as_list::<i32>().offsets(), vec![input.as_list::<i32>().values().clone()]),
    };
    if row_fields(args).len() > columns.len() {
        let mut positions = vec![0; columns[0].len()];
        for ends in offsets.windows(2) {
            (ends[0]..ends[1]).for_each(|at| positions[at as usize] = at - ends[0]);
        }
        columns.insert(0, Arc::new(Int32Array::from(positions)));
    }
    let rows = StructArray::try_new(row_fields(args), columns, None)?;
    lists(offsets.clone(), Arc::new(rows), input.nulls().cloned())
});

fn row_fields(args: &Args) -> arrow::datatypes::Fields {
    match args.result_type() {
        DataType::List(row) if let DataType::Struct(fields) = row.data_type() => fields.clone(),
        other => unreachable!("a table function of type {other}"),
    }
}

fn lists(
    offsets: OffsetBuffer<i32>,
    rows: ArrayRef,
    nulls: Option<arrow::buffer::NullBuffer>,
) -> Result<ArrayRef> {
    let field = skep_model::list_field(rows.data_type().clone());
    Ok(Arc::new(ListArray::try_new(field, offsets, rows, nulls)?))
}

fn explode(args: Vec<Typed>, position: Option<(String, HiveType)>) -> Result<Typed> {
    let columns = match (args[0].ty.clone(), &position) {
        (HiveType::Array(element), None) => vec![("col", element)],
        (HiveType::Array(element), Some(_)) => vec![("val", element)],
        (HiveType::Map(key, value), None) => vec![("key", key), ("value", value)],
        (HiveType::Map(key, value), Some(_)) => vec![("key", key), ("val", value)],
        (other, _) => bail!(TypeMismatch, "the argument must be an array or a map, not {other}"),
    };
    let columns =
        position.into_iter().chain(columns.into_iter().map(|(name, ty)| (name.into(), *ty)));
    Ok(EXPLODE.call(args, HiveType::array(HiveType::Struct(columns.collect()))))
}

fn inline(mut args: Vec<Typed>, _: &QueryContext) -> Result<Typed> {
    match &args[0].ty {
        HiveType::Array(row) if matches!(**row, HiveType::Struct(_)) => Ok(args.swap_remove(0)),
        other => bail!(TypeMismatch, "the argument must be an array of structs, not {other}"),
    }
}

fn row(prefix: &str, values: impl IntoIterator<Item = Typed>) -> Typed {
    make_struct((0..).map(|place: u32| format!("{prefix}{place}")).zip(values).collect())
}

fn stack(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    /// Rows beyond the values are all NULL, and each takes memory in the plan.
    const MOST_EMPTY_ROWS: usize = 10_000;
    let rows = count_argument(&args, 0, 1, ctx)?.constant()?.map_or(Ok(1), i64::try_from)? as usize;
    let values = &args[1..];
    if rows > values.len() + MOST_EMPTY_ROWS {
        bail!(Limit, "{rows} rows are too many for {} values", values.len());
    }
    let width = values.len().div_ceil(rows);
    let columns = (0..width).map(|column| {
        let value =
            |row| values.get(row * width + column).cloned().unwrap_or(Typed::null(HiveType::Void));
        Ok(unify(&format!("column {column}"), (0..rows).map(value).collect(), ctx)?.0.into_iter())
    });
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    make_array(
        (0..rows).map(|_| row("col", columns.iter_mut().flat_map(Iterator::next))).collect(),
        ctx,
    )
}

fn pick_parts(
    part: fn(Typed, Typed) -> Typed,
    args: Vec<Typed>,
    ctx: &QueryContext,
) -> Result<Typed> {
    let texts = args.into_iter().map(|arg| match &arg.ty {
        ty if ty.is_text() || *ty == HiveType::Void => assign(arg, &HiveType::String, ctx),
        other => bail!(TypeMismatch, "the arguments must be text, not {other}"),
    });
    let mut texts = texts.collect::<Result<Vec<_>>>()?;
    let source = texts.remove(0);
    make_array(vec![row("c", texts.into_iter().map(|name| part(source.clone(), name)))], ctx)
}

fn replicate_rows(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    const REPLICATE: Udf = udf!("replicate_rows", |args| {
        let counts = args.primitive::<Int64Type>(0);
        let counts = (0..args.rows()).map(|row| counts.get(row).unwrap_or(0).max(0) as usize);
        check_elements(counts.clone().fold(0, usize::saturating_add))?;
        let copies =
            (0..).zip(counts.clone()).flat_map(|(row, count)| std::iter::repeat_n(row, count));
        let rows = take(&args.array(1)?, &UInt32Array::from_iter_values(copies), None)?;
        lists(OffsetBuffer::from_lengths(counts), rows, None)
    });
    if !args[0].ty.is_integer() {
        bail!(TypeMismatch, "argument 1 must be an integer, not {}", args[0].ty);
    }
    let (count, row) = (assign(args[0].clone(), &HiveType::BigInt, ctx)?, row("col", args));
    let ty = HiveType::array(row.ty.clone());
    Ok(REPLICATE.call([count, row], ty))
}
