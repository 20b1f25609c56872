//! Making arrays, maps, structs and unions, and taking maps and unions apart.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int8Array, MapArray, StructArray, UInt32Array,
    make_comparator, new_empty_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, interleave, nullif, take};
use arrow::datatypes::DataType;
use skep_expr::{Args, Typed, Udf, assign, make_struct, udf, unify};
use skep_model::{HiveType, QueryContext, Result, bail, error, map_field};

use super::arrays::{elements, equal_runs};
use super::bind::Param::Int;
use super::bind::{constant_integer, constant_name, exactly, or_typed_null, wrong_type};
use super::kernel::{Lists, int};
use super::scalar;
use crate::Function;
use crate::registry::MANY;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "array(value, ...)",
        "An array of the values, in their common type.",
        0..=MANY,
        make_array,
    ),
    scalar(
        "map(key, value, ...)",
        "A map of the pairs. A repeated key keeps its last value, and a NULL key is left out.",
        0..=MANY,
        make_map,
    ),
    scalar(
        "struct(value, ...)",
        "A struct with fields col1, col2 and so on.",
        1..=MANY,
        |args, _| Ok(make_struct((1..).map(|place| format!("col{place}")).zip(args).collect())),
    ),
    scalar("named_struct(name, value, ...)", "A struct with named fields.", 2..=MANY, named_struct),
    scalar(
        "create_union(tag, value, ...)",
        "A union of the values' types that holds the value at tag, from 0.",
        2..=i8::MAX as usize + 2,
        |mut args, ctx| {
            args[0] = Int.convert(args[0].clone(), 0, ctx)?;
            let ty = HiveType::Union(args[1..].iter().map(|arg| arg.ty.clone()).collect());
            Ok(CREATE_UNION.call(args, ty))
        },
    ),
    scalar(
        "extract_union(value[, tag])",
        "A union's value if it has that tag. With no tag, each union within value becomes a struct \
         with fields tag_0, tag_1 and so on.",
        1..=2,
        extract_union,
    ),
    scalar("map_keys(map)", "An array of the keys.", 1..=1, |args, _| {
        let (map, key, _) = map_argument(args)?;
        Ok(MAP_KEYS.call([map], HiveType::array(key)))
    }),
    scalar("map_values(map)", "An array of the values.", 1..=1, |args, _| {
        let (map, _, value) = map_argument(args)?;
        Ok(MAP_VALUES.call([map], HiveType::array(value)))
    }),
];

/// Values in their common type, which is STRING if they give none.
fn members(what: &str, values: Vec<Typed>, ctx: &QueryContext) -> Result<(Vec<Typed>, HiveType)> {
    if values.iter().all(|value| value.ty == HiveType::Void) {
        let values = values.into_iter().map(|value| assign(value, &HiveType::String, ctx));
        return Ok((values.collect::<Result<_>>()?, HiveType::String));
    }
    unify(what, values, ctx)
}

pub(crate) fn make_array(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let (elements, ty) = members("the elements", args, ctx)?;
    Ok(ARRAY.call(elements, HiveType::array(ty)))
}

fn expect_pairs(args: &[Typed]) -> Result<()> {
    if !args.len().is_multiple_of(2) {
        bail!(Invalid, "the arguments must come in pairs, and there are {}", args.len());
    }
    Ok(())
}

fn make_map(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    expect_pairs(&args)?;
    if let Some(place) = (0..args.len()).step_by(2).find(|&place| args[place].ty.is_nested()) {
        return Err(wrong_type(place, "of a primitive type", &args[place].ty));
    }
    let every_other = |first| args.iter().skip(first).step_by(2).cloned().collect();
    let (keys, key) = members("the keys", every_other(0), ctx)?;
    let (values, value) = members("the values", every_other(1), ctx)?;
    let keys = ARRAY.call(keys, HiveType::array(key.clone()));
    let values = ARRAY.call(values, HiveType::array(value.clone()));
    Ok(MAP.call([keys, values], HiveType::map(key, value)))
}

fn named_struct(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    expect_pairs(&args)?;
    let field =
        |place| Ok((constant_name(&args, place, ctx)?.to_lowercase(), args[place + 1].clone()));
    Ok(make_struct((0..args.len()).step_by(2).map(field).collect::<Result<_>>()?))
}

const ARRAY: Udf = udf!("array", |args| {
    let lists = Lists::collect(args.rows(), None, |row| Ok((row + 1) * args.len()))?;
    if let (0, DataType::List(element)) = (args.len(), args.result_type()) {
        return lists.of(new_empty_array(element.data_type()));
    }
    let columns: Vec<&dyn Array> = (0..args.len()).map(|index| args.raw(index).as_ref()).collect();
    let place = |row, index| (index, if args.constant(index).is_some() { 0 } else { row });
    let places =
        (0..args.rows()).flat_map(|row| (0..args.len()).map(move |index| place(row, index)));
    lists.of(interleave(&columns, &places.collect::<Vec<_>>())?)
});

const MAP: Udf = udf!("map", |args| {
    let (keys, values) = (args.array(0)?, args.array(1)?);
    let (keys, values) = (keys.as_list::<i32>(), values.as_list::<i32>());
    let lists = Lists { offsets: keys.offsets().clone(), nulls: None };
    make_maps(lists, keys.values().clone(), values.values().clone())
});

/// Maps from lists of entries. As in Java, a repeated key keeps its first place and its last
/// value. An entry with a NULL key, which Arrow cannot hold, is left out.
pub(super) fn make_maps(lists: Lists, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let compare = make_comparator(&keys, &keys, SortOptions::default())?;
    let (mut kept, mut places) = (Vec::<(u32, u32)>::with_capacity(keys.len()), Vec::new());
    let Lists { offsets, nulls } = Lists::collect(lists.offsets.len() - 1, lists.nulls, |row| {
        let row_start = kept.len();
        places.clear();
        places.extend(elements(&lists.offsets, row).filter(|&place| keys.is_valid(place)));
        let ends = |run: &[usize]| (run[0] as u32, run[run.len() - 1] as u32);
        kept.extend(equal_runs(&mut places, &compare).map(ends));
        kept[row_start..].sort_unstable();
        Ok(kept.len())
    })?;
    let (keys, values) = if kept.len() == keys.len() {
        (keys, values)
    } else {
        let (first, last): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        (
            take(&keys, &UInt32Array::from(first), None)?,
            take(&values, &UInt32Array::from(last), None)?,
        )
    };
    let field = map_field(keys.data_type().clone(), values.data_type().clone());
    let entries = make_structs(field.data_type(), vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

pub(super) fn make_structs(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<StructArray> {
    let DataType::Struct(fields) = data_type else { bail!(Internal, "{data_type} is no struct") };
    Ok(StructArray::try_new(fields.clone(), columns, nulls)?)
}

const CREATE_UNION: Udf = udf!("create_union", |args| {
    let (tag, choices) = (int(args, 0), args.len() - 1);
    let tags = (0..args.rows()).map(|row| match tag.get(row) {
        Some(tag) if !(0..choices as i32).contains(&tag) => {
            Err(error!(Data, "create_union: tag {tag} is not from 0 to {}", choices - 1))
        }
        tag => Ok(tag.map(|tag| tag as i8)),
    });
    let tags = tags.collect::<Result<Int8Array>>()?;
    let mut columns: Vec<ArrayRef> = vec![Arc::new(tags.clone())];
    for choice in 0..choices {
        let others: BooleanArray = tags.iter().map(|tag| Some(tag != Some(choice as i8))).collect();
        columns.push(nullif(&args.array(choice + 1)?, &others)?);
    }
    Ok(Arc::new(make_structs(args.result_type(), columns, tags.nulls().cloned())?))
});

fn extract_union(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let ty = &args[0].ty;
    if args.len() == 1 {
        return match without_unions(ty) {
            plain if plain == *ty => Err(wrong_type(0, "or hold a union", ty)),
            plain => Ok(EXTRACT_UNION.call(args, plain)),
        };
    }
    let HiveType::Union(choices) = ty else { return Err(wrong_type(0, "a union", ty)) };
    match constant_integer(&args, 1, ctx)?.filter(|tag| (0..choices.len() as i64).contains(tag)) {
        Some(tag) => {
            let choices = EXTRACT_UNION.call([args[0].clone()], as_struct(choices.iter().cloned()));
            skep_expr::field(choices, &format!("tag_{tag}"))
        }
        None => bail!(Invalid, "the tag must be from 0 to {}", choices.len() - 1),
    }
}

fn as_struct(choices: impl Iterator<Item = HiveType>) -> HiveType {
    HiveType::Struct((0..).map(|tag| format!("tag_{tag}")).zip(choices).collect())
}

fn without_unions(ty: &HiveType) -> HiveType {
    match ty {
        HiveType::Array(element) => HiveType::array(without_unions(element)),
        HiveType::Map(key, value) => HiveType::map((**key).clone(), without_unions(value)),
        HiveType::Struct(fields) => HiveType::Struct(
            fields.iter().map(|(name, ty)| (name.clone(), without_unions(ty))).collect(),
        ),
        HiveType::Union(choices) => as_struct(choices.iter().map(without_unions)),
        primitive => primitive.clone(),
    }
}

/// `array` as `target`, which differs from its type only in having no tags in some unions.
fn drop_tags(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match target {
        _ if array.data_type() == target => array.clone(),
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let lists = Lists { offsets: list.offsets().clone(), nulls };
            lists.of(drop_tags(list.values(), element.data_type())?)?
        }
        DataType::Map(field, _) => {
            let map = array.as_map();
            let entries = drop_tags(&(Arc::new(map.entries().clone()) as _), field.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                field.clone(),
                map.offsets().clone(),
                entries,
                nulls,
                false,
            )?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns();
            let columns = columns[columns.len() - fields.len()..].iter().zip(fields);
            let columns = columns.map(|(column, field)| drop_tags(column, field.data_type()));
            Arc::new(make_structs(target, columns.collect::<Result<_>>()?, nulls)?)
        }
        _ => bail!(Internal, "{} is not {target} with unions", array.data_type()),
    })
}

const EXTRACT_UNION: Udf = udf!("extract_union", |args| drop_tags(args.raw(0), args.result_type()));

fn map_argument(args: Vec<Typed>) -> Result<(Typed, HiveType, HiveType)> {
    let [map] = exactly(args);
    let map = or_typed_null(map, HiveType::map(HiveType::String, HiveType::String));
    match map.ty.clone() {
        HiveType::Map(key, value) => Ok((map, *key, *value)),
        other => Err(wrong_type(0, "a map", &other)),
    }
}

/// A NULL map gives an empty array, as in Hive.
fn map_side(args: &Args, side: fn(&MapArray) -> &ArrayRef) -> Result<ArrayRef> {
    let map = args.raw(0).as_map();
    if map.null_count() == 0 {
        return Lists { offsets: map.offsets().clone(), nulls: None }.of(side(map).clone());
    }
    let mut places = Vec::new();
    let lists = Lists::collect(map.len(), None, |row| {
        places
            .extend(elements(map.offsets(), row).filter(|_| map.is_valid(row)).map(|at| at as u32));
        Ok(places.len())
    })?;
    lists.of(take(side(map), &UInt32Array::from(places), None)?)
}

const MAP_KEYS: Udf = udf!("map_keys", |args| map_side(args, MapArray::keys));
const MAP_VALUES: Udf = udf!("map_values", |args| map_side(args, MapArray::values));
