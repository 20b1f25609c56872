//! Hiding text, integers and dates. A value of any other type is masked as NULL.

use std::ops::Range;

use arrow::datatypes::{Date32Type, Int64Type};
use skep_expr::{Args, Rules, Typed, Udf, assign, time, udf};
use skep_model::{HiveType, QueryContext, Result, bail, error};

use super::bind::Param::{AsText, Primitive};
use super::digest::{MD5, SHA256, SHA512};
use super::kernel::{int, rewrite, unary};
use super::scalar;
use super::text::RPAD;
use crate::Function;

/// An option's value that leaves its class of characters, or its part of a date, as it is.
const UNMASKED: i32 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    All,
    First,
    Last,
    AllButFirst,
    AllButLast,
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "mask(value[, upper[, lower[, digit[, other[, number[, day[, month[, year]]]]]]]])",
        "Text with X, x and n for its capitals, small letters and digits; an integer with 1 for \
         each digit; a date as 0000-01-01. The options give other replacements, or -1 for none.",
        1..=9,
        |args, ctx| mask(Part::All, args, ctx),
    ),
    scalar(
        "mask_first_n(value[, n[, options]])",
        "As mask, for the first n characters, 4 by default.",
        1..=10,
        |args, ctx| mask(Part::First, args, ctx),
    ),
    scalar(
        "mask_last_n(value[, n[, options]])",
        "As mask, for the last n characters.",
        1..=10,
        |args, ctx| mask(Part::Last, args, ctx),
    ),
    scalar(
        "mask_show_first_n(value[, n[, options]])",
        "As mask, for all but the first n characters.",
        1..=10,
        |args, ctx| mask(Part::AllButFirst, args, ctx),
    ),
    scalar(
        "mask_show_last_n(value[, n[, options]])",
        "As mask, for all but the last n characters.",
        1..=10,
        |args, ctx| mask(Part::AllButLast, args, ctx),
    ),
    scalar(
        "mask_hash(text)",
        "The SHA-256 digest, or SHA-512 if hive.masking.algo is sha512.",
        1..=1,
        |mut args, ctx| {
            let udf = match ctx.setting("hive.masking.algo") {
                Some(algorithm) if algorithm.trim().eq_ignore_ascii_case("sha512") => SHA512,
                _ if Rules::of(ctx).old_masks => MD5,
                _ => SHA256,
            };
            mask_text(udf, Primitive.convert(args.remove(0), 0, ctx)?, Vec::new(), ctx)
        },
    ),
];

/// Masks a CHAR with its padding. The result has the value's type, at its greatest length.
fn mask_text(udf: Udf, value: Typed, options: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let (text, ty) = match value.ty {
        HiveType::String => (value, HiveType::String),
        HiveType::Varchar(_) => (value, HiveType::Varchar(65_535)),
        HiveType::Char(length) => {
            let padded = [value, Typed::int(length as i32), Typed::string(" ")];
            let is_padded = !Rules::of(ctx).unpadded_char_results;
            let ty = if is_padded { HiveType::Char(255) } else { HiveType::Varchar(255) };
            (RPAD.call(padded, HiveType::String), ty)
        }
        other => return Ok(Typed::null(other)),
    };
    assign(udf.call([text].into_iter().chain(options), HiveType::String), &ty, ctx)
}

/// The option at `place` as a number. `of_text` reads one that is not an integer.
fn option(
    args: &[Typed],
    place: usize,
    of_text: fn(&str) -> Option<i32>,
    ctx: &QueryContext,
) -> Result<Option<i32>> {
    let Some(arg) = args.get(place) else { return Ok(None) };
    let Some(value) = AsText.convert(arg.clone(), place, ctx)?.constant()? else {
        bail!(Invalid, "argument {} must be a constant", place + 1);
    };
    let text = value.try_as_str().flatten().filter(|text| !text.is_empty());
    let read = |text: &str| {
        let number = if arg.ty.is_integer() { text.parse().ok() } else { of_text(text) };
        number.ok_or_else(|| error!(Invalid, "argument {} must be an int, not '{text}'", place + 1))
    };
    text.map(read).transpose()
}

fn mask(part: Part, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let number = |place| option(&args, place, |text| text.parse().ok(), ctx);
    let character = |place| option(&args, place, |text| text.chars().next().map(|c| c as i32), ctx);
    let (count, first) =
        if part == Part::All { (0, 1) } else { (number(1)?.unwrap_or(4).max(0), 2) };
    let (from_end, inverted) = match part {
        Part::First => (false, false),
        Part::Last => (true, false),
        Part::All | Part::AllButFirst => (false, true),
        Part::AllButLast => (true, true),
    };
    let mut options = vec![Typed::int(count), Typed::boolean(from_end), Typed::boolean(inverted)];
    let value = Primitive.convert(args[0].clone(), 0, ctx)?;
    let ty = value.ty.clone();
    if ty.is_integer() {
        let digit = number(first + 4)?.filter(|digit| (0..=9).contains(digit)).unwrap_or(1);
        options.insert(0, assign(value, &HiveType::BigInt, ctx)?);
        options.push(Typed::int(digit));
        return assign(MASK_INTEGER.call(options, HiveType::BigInt), &ty, ctx);
    } else if ty == HiveType::Date {
        let day = number(first + 5)?.filter(|&day| day == UNMASKED || (1..=31).contains(&day));
        let month = number(first + 6)?.filter(|month| (UNMASKED..12).contains(month));
        let origin = if Rules::of(ctx).old_masks { 1900 } else { 0 };
        let year = number(first + 7)?.unwrap_or(0).clamp(UNMASKED, 9999);
        let year = if year == UNMASKED { year } else { origin + year };
        let parts = [year, month.unwrap_or(0), day.unwrap_or(1)].map(Typed::int);
        return Ok(MASK_DATE.call([value].into_iter().chain(parts), ty));
    }
    for (place, default) in (first..).zip(['X' as i32, 'x' as i32, 'n' as i32, UNMASKED]) {
        options.push(Typed::int(character(place)?.unwrap_or(default)));
    }
    mask_text(MASK_TEXT, value, options, ctx)
}

/// Which of a number of characters or digits are hidden, by the arguments from 1 to 3.
fn hidden_part(args: &Args) -> impl Fn(usize) -> Range<usize> {
    let count = int(args, 1).value(0) as usize;
    let (from_end, inverted) = (args.boolean(2).value(0), args.boolean(3).value(0));
    move |length| {
        let edge = if from_end { length.saturating_sub(count) } else { count.min(length) };
        if from_end == inverted { 0..edge } else { edge..length }
    }
}

const MASK_TEXT: Udf = udf!("mask_text", |args| {
    let hidden = hidden_part(args);
    let [upper, lower, digit, other] =
        [4, 5, 6, 7].map(|at| char::from_u32(int(args, at).value(0) as u32));
    rewrite(args, |text, out| {
        let hidden = hidden(text.chars().count());
        out.extend(text.chars().enumerate().map(|(place, character)| {
            let replacement = match character {
                _ if !hidden.contains(&place) => None,
                _ if character.is_uppercase() => upper,
                _ if character.is_lowercase() => lower,
                _ if character.is_numeric() => digit,
                _ => other,
            };
            replacement.unwrap_or(character)
        }));
    })
});

const MASK_INTEGER: Udf = udf!("mask_integer", |args| {
    let (hidden, mask) = (hidden_part(args), i64::from(int(args, 4).value(0)));
    unary::<Int64Type, Int64Type>(args, |value| {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(value.unsigned_abs());
        let hidden = hidden(digits.len());
        let masked = digits.bytes().enumerate().fold(0i64, |masked, (place, digit)| {
            let digit = if hidden.contains(&place) { mask } else { (digit - b'0').into() };
            masked.wrapping_mul(10).wrapping_add(digit)
        });
        if value < 0 { masked.wrapping_neg() } else { masked }
    })
});

const MASK_DATE: Udf = udf!("mask_date", |args| {
    let [year, month, day] =
        [1, 2, 3].map(|at| Some(int(args, at).value(0)).filter(|&part| part != UNMASKED));
    unary::<Date32Type, Date32Type>(args, |days| {
        let own = time::civil_from_days(days);
        let (month, day) = (month.map(|month| month as u32 + 1), day.map(|day| day as u32));
        time::days_from_civil(year.unwrap_or(own.0), month.unwrap_or(own.1), day.unwrap_or(own.2))
    })
});
