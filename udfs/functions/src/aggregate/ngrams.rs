//! The commonest sequences of words. Hive estimates their frequencies; here they are exact.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, StringViewArray, StructArray,
};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use skep_expr::{Typed, assign};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::udaf::{Method, Setup, Udaf};
use super::{count_argument, lists_or_null};
use crate::Call;

const MOST_WORDS: i64 = 1000;

/// Takes the number of results, then the context: words to match, and NULLs for those to find.
const NGRAMS: Udaf = Udaf { name: "ngrams", method: Method::Collect(finish) };
inventory::submit!(NGRAMS);

fn row_type() -> HiveType {
    let ngram = ("ngram".into(), HiveType::array(HiveType::String));
    HiveType::Struct(vec![ngram, ("estfrequency".into(), HiveType::Double)])
}

fn finish(groups: &ListArray, setup: &Setup) -> Result<ArrayRef> {
    let wanted = i64::try_from(setup.constants[0].clone())? as usize;
    let context: Vec<_> =
        setup.constants[1..].iter().map(|word| word.try_as_str().flatten()).collect();
    // A row is one sentence or an array of them.
    let rows = groups.values().as_list::<i32>();
    let sentences = rows.values().as_list_opt::<i32>();
    let sentence_at =
        |row: i32| if sentences.is_some() { rows.offsets()[row as usize] } else { row };
    let sentences = sentences.unwrap_or(rows);
    let words = sentences.values().as_string_view();

    let commonest = groups.offsets().windows(2).map(|ends| {
        let mut counts = HashMap::<Vec<&str>, u64>::new();
        let present = (sentence_at(ends[0])..sentence_at(ends[1])).map(|at| at as usize);
        for at in present.filter(|&at| sentences.is_valid(at)) {
            let range = sentences.offsets()[at] as usize..sentences.offsets()[at + 1] as usize;
            let sentence: Vec<_> =
                range.filter(|&w| words.is_valid(w)).map(|w| words.value(w)).collect();
            for window in sentence.windows(context.len()) {
                let pairs = || window.iter().zip(&context);
                if pairs().all(|(word, given)| given.is_none_or(|given| given == *word)) {
                    let found = pairs().filter(|(_, given)| given.is_none()).map(|(word, _)| *word);
                    *counts.entry(found.collect()).or_default() += 1;
                }
            }
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        counts.truncate(wanted);
        counts
    });
    let commonest: Vec<_> = commonest.collect();
    let all = || commonest.iter().flatten();
    let words = StringViewArray::from_iter_values(all().flat_map(|(words, _)| words));
    let ngrams = lists_or_null(all().map(|(words, _)| words.len()), Arc::new(words));
    let counts: Float64Array = all().map(|(_, count)| *count as f64).collect();
    let DataType::Struct(fields) = row_type().to_arrow() else { unreachable!() };
    let rows = StructArray::try_new(fields, vec![ngrams, Arc::new(counts)], None)?;
    Ok(lists_or_null(commonest.iter().map(Vec::len), Arc::new(rows)))
}

fn bind(call: Call, context: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let sentence = HiveType::array(HiveType::String);
    let ty = match &call.args[0].ty {
        HiveType::Array(element) if element.is_nested() => HiveType::array(sentence),
        _ => sentence,
    };
    let constants = std::iter::once(count_argument(&call.args, 2, 1, ctx)?).chain(context);
    let text = assign(call.args[0].clone(), &ty, ctx)?;
    Ok(NGRAMS.call(text, constants, call.distinct, HiveType::array(row_type())))
}

pub(super) fn ngrams(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let length = count_argument(&call.args, 1, 1, ctx)?;
    let Some(&ScalarValue::Int64(Some(length @ ..=MOST_WORDS))) = length.as_literal() else {
        bail!(Limit, "an n-gram may have at most {MOST_WORDS} words");
    };
    bind(call, vec![Typed::null(HiveType::String); length as usize], ctx)
}

pub(super) fn context_ngrams(call: Call, ctx: &QueryContext) -> Result<Typed> {
    let context = assign(call.args[1].clone(), &HiveType::array(HiveType::String), ctx)?;
    let words = match context.constant()? {
        Some(ScalarValue::List(list)) if list.is_valid(0) && list.value(0).null_count() > 0 => {
            list.value(0)
        }
        _ => {
            bail!(Invalid, "the context must be a constant array with a NULL for each word to find")
        }
    };
    let word =
        |word: Option<&str>| word.map_or_else(|| Typed::null(HiveType::String), Typed::string);
    bind(call, words.as_string_view().iter().map(word).collect(), ctx)
}
