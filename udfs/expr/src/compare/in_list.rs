//! `x IN (...)` and `(x, y) IN (...)`.

use arrow::array::{Array, AsArray, make_comparator};
use arrow::compute::SortOptions;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, when};
use skep_model::{HiveType, QueryContext, Result, list_field};

use super::{
    CompareOp, comparison, grouping_key, in_comparison_type, is_bad_text_for, narrow_constant,
    with_candidates,
};
use crate::access::tuple_fields;
use crate::logic::balanced;
use crate::{Options, Typed, Udf, make_struct, udf};

/// More tuples than this are looked up in a hash table instead of being tested one by one.
const MOST_TESTED_TUPLES: usize = 32;

/// A tuple is a value made by [`make_struct`].
pub fn in_list(value: Typed, list: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let options = Options::of(ctx)?;
    let (value, list) = with_candidates(value, list, &options)?;
    let value = if value.ty.is_nested() { value } else { value.folded() };
    let tests = if let Some(lookup) = tuple_lookup(&value, &list, &options)? {
        vec![lookup]
    } else if value.ty.is_nested() {
        let tests =
            list.into_iter().map(|item| comparison(CompareOp::Eq, value.clone(), item, &options));
        tests.collect::<Result<_>>()?
    } else {
        lookups(&value, list, &options)?
    };
    Ok(Typed::new(balanced(Operator::Or, tests), HiveType::Boolean))
}

/// Each item is compared as it would be by `=`, so there is a list for each type that is needed.
fn lookups(value: &Typed, list: Vec<Typed>, options: &Options) -> Result<Vec<Expr>> {
    let mut lists: Vec<(Typed, Vec<Expr>)> = vec![];
    let mut tests = vec![];
    for item in list {
        let (value, item) = narrow_constant(value.clone(), item, options);
        if item.as_literal().is_none() {
            tests.push(comparison(CompareOp::Eq, value, item, options)?);
            continue;
        }
        if options.rules.in_list_skips_bad_text && is_bad_text_for(&value, &item) {
            continue;
        }
        let (value, item) = in_comparison_type(value, item, options)?;
        if item.as_literal().is_some_and(ScalarValue::is_null) {
            // Kept out of the lists, which can then be tested as plain sets.
            tests.push(Typed::null(HiveType::Boolean).expr);
            continue;
        }
        let item = grouping_key(item).expr;
        match lists.iter_mut().find(|(known, _)| known.expr == value.expr) {
            Some((_, items)) => items.push(item),
            None => lists.push((value, vec![item])),
        }
    }
    tests.extend(
        lists.into_iter().map(|(value, items)| grouping_key(value).expr.in_list(items, false)),
    );
    Ok(tests)
}

/// One lookup for a long list of constant tuples that hold no NULL and agree on their types.
fn tuple_lookup(value: &Typed, list: &[Typed], options: &Options) -> Result<Option<Expr>> {
    let Some(fields) = tuple_fields(value).filter(|_| list.len() > MOST_TESTED_TUPLES) else {
        return Ok(None);
    };
    let tuple = |fields: Vec<Typed>| {
        grouping_key(make_struct((0..).map(|index: u32| index.to_string()).zip(fields).collect()))
    };
    let (mut sought, mut items) = (None, Vec::with_capacity(list.len()));
    for item in list {
        let Some(parts) = tuple_fields(item).filter(|parts| parts.len() == fields.len()) else {
            return Ok(None);
        };
        let pairs = fields.iter().zip(parts).map(|(field, part)| {
            let (field, part) = narrow_constant(field.clone(), part, options);
            in_comparison_type(field, part, options)
        });
        let (left, right): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        if right.iter().any(|part| part.as_literal().is_none_or(ScalarValue::is_null))
            || *sought.get_or_insert_with(|| left.clone()) != left
        {
            return Ok(None);
        }
        items.extend(tuple(right).constant()?);
    }
    let Some(sought) = sought else { return Ok(None) };
    let complete =
        balanced(Operator::And, sought.iter().map(|f| f.expr.clone().is_not_null()).collect());
    let sought = tuple(sought);
    let all = ScalarValue::iter_to_array(items.iter().cloned())?;
    let offsets = arrow::buffer::OffsetBuffer::from_lengths([all.len()]);
    let all =
        arrow::array::ListArray::try_new(list_field(all.data_type().clone()), offsets, all, None)?;
    let all = Typed::literal(ScalarValue::List(all.into()), HiveType::array(sought.ty.clone()));
    let items = items.into_iter().map(|item| Expr::Literal(item, None)).collect();
    let found = sought.expr.clone().in_list(items, false);
    Ok(Some(
        when(complete, found)
            .otherwise(PARTIAL_MATCH.call([sought, all], HiveType::Boolean).expr)?,
    ))
}

/// For a tuple with a NULL: unknown if its other fields match an item, and otherwise false.
const PARTIAL_MATCH: Udf = udf!("partial_tuple_match", |args| {
    let (tuples, items) = (args.raw(0).as_struct(), args.raw(1).as_list::<i32>().value(0));
    let fields =
        tuples.columns().iter().zip(items.as_struct().columns()).map(|(field, item)| {
            Ok((field, make_comparator(field, item, SortOptions::default())?))
        });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    Ok(args.build_boolean(|row| {
        let may_match = |item| {
            fields.iter().all(|(field, order)| field.is_null(row) || order(row, item).is_eq())
        };
        (!(0..items.len()).any(may_match)).then_some(false)
    }))
});
