//! Searching, sorting and combining arrays. Kernels choose places among the elements, and then
//! gather them all at once.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, UInt32Array, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Int32Type};
use skep_expr::{Args, Typed, Udf, assign, common_type, order, udf};
use skep_model::{HiveType, QueryContext, Result, bail, error};

use super::bind::Param::{AsText, Long};
use super::bind::{constant_name, exactly, or_typed_null, with_defaults, wrong_type};
use super::kernel::{Lists, long, texts_skipping};
use super::scalar;
use super::text::{join, text_elements};
use crate::Function;
use crate::registry::MANY;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar("size(array_or_map)", "The number of elements; -1 for NULL.", 1..=1, |args, _| {
        match &args[0].ty {
            HiveType::Void => Ok(Typed::int(-1)),
            HiveType::Array(_) | HiveType::Map(..) => Ok(SIZE.call(args, HiveType::Int)),
            other => Err(wrong_type(0, "an array or a map", other)),
        }
    }),
    scalar(
        "array_contains(array, value)",
        "Whether an element equals value. False if either argument is NULL.",
        2..=2,
        |args, ctx| Ok(CONTAINS.call(array_and_value(args, ctx)?, HiveType::Boolean)),
    ),
    scalar(
        "array_remove(array, value)",
        "The elements that do not equal value.",
        2..=2,
        |args, ctx| Ok(like_first(REMOVE, array_and_value(args, ctx)?.into())),
    ),
    scalar("array_min(array)", "The least element that is not NULL.", 1..=1, |mut args, _| {
        let element = expect_array(&mut args, 0)?;
        Ok(MIN.call(args, element))
    }),
    scalar("array_max(array)", "The greatest element that is not NULL.", 1..=1, |mut args, _| {
        let element = expect_array(&mut args, 0)?;
        Ok(MAX.call(args, element))
    }),
    scalar(
        "array_distinct(array)",
        "The first of each set of equal elements.",
        1..=1,
        |mut args, _| expect_array(&mut args, 0).map(|_| like_first(DISTINCT, args)),
    ),
    scalar("array_union(a, b)", "The distinct elements of a, then of b.", 2..=2, |args, ctx| {
        two_arrays(UNION, args, ctx)
    }),
    scalar(
        "array_intersect(a, b)",
        "The distinct elements of a that are in b.",
        2..=2,
        |args, ctx| two_arrays(INTERSECT, args, ctx),
    ),
    scalar(
        "array_except(a, b)",
        "The distinct elements of a that are not in b.",
        2..=2,
        |args, ctx| two_arrays(EXCEPT, args, ctx),
    ),
    scalar(
        "array_slice(array, start, length)",
        "That many elements from start, counted from 0. Empty if there are too few.",
        3..=3,
        |mut args, ctx| {
            expect_array(&mut args, 0)?;
            let [array, start, length] = exactly(args);
            let bounds = [Long.convert(start, 1, ctx)?, Long.convert(length, 2, ctx)?];
            Ok(like_first(SLICE, [array].into_iter().chain(bounds).collect()))
        },
    ),
    scalar(
        "array_join(array, separator[, null_text])",
        "The elements as one text. NULLs are skipped unless null_text is given. NULL for an empty \
         array.",
        2..=3,
        array_join,
    ),
    scalar(
        "sort_array(array)",
        "The elements in ascending order, NULLs first.",
        1..=1,
        |mut args, _| {
            expect_array(&mut args, 0)?;
            args.push(Typed::boolean(false));
            Ok(like_first(SORT, args))
        },
    ),
    scalar(
        "sort_array_by(array, field, ...[, 'ASC' or 'DESC'])",
        "An array of structs, sorted by the named fields.",
        2..=MANY,
        sort_array_by,
    ),
];

/// The element type of an argument that must be an array.
fn expect_array(args: &mut [Typed], place: usize) -> Result<HiveType> {
    args[place] = or_typed_null(args[place].clone(), HiveType::array(HiveType::Void));
    match &args[place].ty {
        HiveType::Array(element) => Ok((**element).clone()),
        other => Err(wrong_type(place, "an array", other)),
    }
}

fn like_first(udf: Udf, args: Vec<Typed>) -> Typed {
    let ty = args[0].ty.clone();
    udf.call(args, ty)
}

/// Hive wants one type on both sides. Widths may differ here, but not text and numbers.
fn element_type(left: &HiveType, right: &HiveType) -> Result<HiveType> {
    let alike = left.is_text() == right.is_text() || [left, right].contains(&&HiveType::Void);
    common_type(left, right).filter(|_| alike).ok_or_else(|| {
        error!(TypeMismatch, "elements of type {left} cannot be compared with {right}")
    })
}

fn array_and_value(mut args: Vec<Typed>, ctx: &QueryContext) -> Result<[Typed; 2]> {
    let element = element_type(&expect_array(&mut args, 0)?, &args[1].ty)?;
    let [array, value] = exactly(args);
    let value = assign(value, &element, ctx)?;
    Ok([assign(array, &HiveType::array(element), ctx)?, value])
}

fn two_arrays(udf: Udf, mut args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let element = element_type(&expect_array(&mut args, 0)?, &expect_array(&mut args, 1)?)?;
    let ty = HiveType::array(element);
    let arrays = args.into_iter().map(|array| assign(array, &ty, ctx));
    Ok(like_first(udf, arrays.collect::<Result<_>>()?))
}

/// The places of one row's elements.
#[inline]
pub(super) fn elements(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Sorts places into runs of equal elements. Each run keeps its order.
pub(super) fn equal_runs<'a>(
    places: &'a mut [usize],
    compare: &'a DynComparator,
) -> impl Iterator<Item = &'a [usize]> {
    places.sort_by(|&left, &right| compare(left, right));
    places.chunk_by(|&left, &right| compare(left, right).is_eq())
}

/// An array argument: its elements, and the places among them of each row's.
fn array_at(args: &Args, index: usize) -> (&ArrayRef, impl Fn(usize) -> Range<usize>) {
    let list = args.list(index);
    (list.array().values(), move |row| elements(list.array().value_offsets(), list.index(row)))
}

/// Arrays of `source`'s elements, for the rows with no NULL argument. `choose` fills a row's places.
fn gather(
    args: &Args,
    source: &ArrayRef,
    mut choose: impl FnMut(usize, &mut Vec<usize>) -> Result<()>,
) -> Result<ArrayRef> {
    let (mut all, mut places) = (Vec::new(), Vec::new());
    let lists = Lists::collect(args.rows(), args.nulls(), |row| {
        places.clear();
        choose(row, &mut places)?;
        all.extend(places.iter().map(|&place| place as u32));
        Ok(all.len())
    })?;
    lists.of(take(source, &UInt32Array::from(all), None)?)
}

fn ascending(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(left, right, SortOptions::default())?)
}

fn is_valid(nulls: Option<&NullBuffer>, index: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(index))
}

const SIZE: Udf = udf!("size", |args| {
    let array = args.raw(0);
    let offsets = match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().value_offsets(),
        _ => array.as_map().value_offsets(),
    };
    let nulls = array.nulls();
    let size = |row| if is_valid(nulls, row) { offsets[row + 1] - offsets[row] } else { -1 };
    Ok(args.build_primitive::<Int32Type>(|row| Some(size(row))))
});

/// Whether the element at a place equals a row's second argument.
fn matcher(args: &Args) -> Result<impl Fn(usize, usize) -> bool> {
    let compare = ascending(array_at(args, 0).0, args.raw(1))?;
    let constant = args.constant(1).is_some();
    Ok(move |place, row| compare(place, if constant { 0 } else { row }).is_eq())
}

const CONTAINS: Udf = udf!("array_contains", |args| {
    let ((_, places), matches, nulls) = (array_at(args, 0), matcher(args)?, args.nulls());
    Ok(args.build_boolean(|row| {
        Some(is_valid(nulls.as_ref(), row) && places(row).any(|place| matches(place, row)))
    }))
});

const REMOVE: Udf = udf!("array_remove", |args| {
    let ((source, places), matches) = (array_at(args, 0), matcher(args)?);
    gather(args, source, |row, kept| {
        kept.extend(places(row).filter(|&place| !matches(place, row)));
        Ok(())
    })
});

fn first_element(args: &Args, descending: bool) -> Result<ArrayRef> {
    let ((source, places), nulls) = (array_at(args, 0), args.nulls());
    let compare = make_comparator(source, source, SortOptions { descending, nulls_first: false })?;
    let first = (0..args.rows()).map(|row| {
        let first = places(row).min_by(|&left, &right| compare(left, right));
        first.filter(|_| is_valid(nulls.as_ref(), row)).map(|place| place as u32)
    });
    Ok(take(source, &first.collect::<UInt32Array>(), None)?)
}

const MIN: Udf = udf!("array_min", |args| first_element(args, false));
const MAX: Udf = udf!("array_max", |args| first_element(args, true));

/// The distinct elements of one or two arrays that `keep` takes, given whether each array has them.
fn combine(args: &Args, keep: fn(bool, bool) -> bool) -> Result<ArrayRef> {
    let (left, left_places) = array_at(args, 0);
    let right = (args.len() > 1).then(|| array_at(args, 1));
    let source = match &right {
        Some((right, _)) => concat(&[left, right])?,
        None => left.clone(),
    };
    let compare = order(&source)?;
    let mut places = Vec::new();
    gather(args, &source, |row, kept| {
        places.clear();
        places.extend(left_places(row));
        if let Some((_, right_places)) = &right {
            places.extend(right_places(row).map(|place| left.len() + place));
        }
        let wanted = |run: &&[usize]| keep(run[0] < left.len(), run[run.len() - 1] >= left.len());
        kept.extend(equal_runs(&mut places, &compare).filter(wanted).map(|run| run[0]));
        kept.sort_unstable();
        Ok(())
    })
}

const DISTINCT: Udf = udf!("array_distinct", |args| combine(args, |_, _| true));
const UNION: Udf = udf!("array_union", |args| combine(args, |_, _| true));
const INTERSECT: Udf = udf!("array_intersect", |args| combine(args, |a, b| a && b));
const EXCEPT: Udf = udf!("array_except", |args| combine(args, |a, b| a && !b));

const SLICE: Udf = udf!("array_slice", |args| {
    let ((source, places), start, length) = (array_at(args, 0), long(args, 1), long(args, 2));
    gather(args, source, |row, kept| {
        let (places, start, length) = (places(row), start.value(row), length.value(row));
        if places.is_empty() || start.saturating_add(length) > places.len() as i64 {
            return Ok(());
        }
        if start < 0 || length < 0 {
            bail!(Data, "array_slice: start {start} and length {length} must not be negative");
        }
        kept.extend(places.skip(start as usize).take(length as usize));
        Ok(())
    })
});

fn array_join(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let mut args = with_defaults(args, 3, [Typed::null(HiveType::String)]);
    if expect_array(&mut args, 0)?.is_nested() {
        return Err(wrong_type(0, "an array of a primitive type", &args[0].ty));
    }
    let [array, separator, null_text] = exactly(args);
    let array = assign(array, &HiveType::array(HiveType::String), ctx)?;
    let texts = [AsText.convert(separator, 1, ctx)?, AsText.convert(null_text, 2, ctx)?];
    Ok(JOIN.call([array].into_iter().chain(texts), HiveType::String))
}

const JOIN: Udf = udf!("array_join", |args| {
    let (list, separator, null_text) = (args.list(0), args.text(1), args.text(2));
    let (_, places) = array_at(args, 0);
    texts_skipping(args, None, |row, out| match separator.get(row) {
        Some(separator) if list.array().is_valid(list.index(row)) && !places(row).is_empty() => {
            let texts = text_elements(list, row).filter_map(|text| text.or(null_text.get(row)));
            join(texts, separator, out).map(|()| true)
        }
        _ => Ok(false),
    })
});

fn sort_array_by(mut args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let HiveType::Struct(fields) = expect_array(&mut args, 0)? else {
        return Err(wrong_type(0, "an array of structs", &args[0].ty));
    };
    let names = (1..args.len()).map(|place| Ok(constant_name(&args, place, ctx)?.to_lowercase()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    let has_order = names.len() > 1;
    let order = names.pop_if(|last| has_order && ["asc", "desc"].contains(&last.trim()));
    args.truncate(1);
    args.push(Typed::boolean(order.is_some_and(|order| order.trim() == "desc")));
    for name in names {
        match fields.iter().position(|(field, _)| *field == name) {
            Some(index) => args.push(Typed::bigint(index as i64)),
            None => bail!(UnknownColumn, "the elements of {} have no field {name}", args[0].ty),
        }
    }
    Ok(like_first(SORT, args))
}

/// Takes an array, whether to descend, and the numbers of the fields to sort by, if any.
const SORT: Udf = udf!("sort_array", |args| {
    let (source, places) = array_at(args, 0);
    let descending = args.boolean(1).value(0);
    let field = |index| source.as_struct().column(long(args, index).value(0) as usize);
    let keys: Vec<_> =
        if args.len() == 2 { vec![source] } else { (2..args.len()).map(field).collect() };
    let keys = keys.into_iter().map(order).collect::<Result<Vec<_>>>()?;
    gather(args, source, |row, sorted| {
        sorted.extend(places(row));
        sorted.sort_by(|&left, &right| {
            let order = keys.iter().map(|compare| compare(left, right)).find(|order| order.is_ne());
            order.map_or(Ordering::Equal, |order| if descending { order.reverse() } else { order })
        });
        Ok(())
    })
});
