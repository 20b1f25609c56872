//! Cutting, joining, padding and changing the case of text. Positions count characters.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray};
use arrow::datatypes::{DataType, Int32Type};
use skep_expr::{Arg, Args, Rules, TextWriter, Typed, Udf, assign, udf};
use skep_model::{HiveType, QueryContext, Result};

use super::bind::Param::{AsText, Bytes, Int, Long, Real, Text};
use super::bind::{call, convert, exactly, with_defaults, wrong_type};
use super::kernel::{
    BytesArg, TextArg, binaries, check_joined, check_length, int, is_ascii, long, pieces, rewrite,
    texts, texts_skipping, total,
};
use super::scalar;
use crate::Function;
use crate::registry::MANY;

const MAX_CHAR_LENGTH: u32 = 255;
const MAX_VARCHAR_LENGTH: u32 = 65_535;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "substr(text, start[, length])",
        "Part of text or of a binary value. The first position is 1 (or 0), and a negative one \
         counts from the end.",
        2..=3,
        |args, ctx| {
            let args = with_defaults(args, 3, [Typed::int(i32::MAX)]);
            let args = convert(args, &[Bytes, Long], ctx)?;
            let ty = args[0].ty.clone();
            Ok(SUBSTR.strict().call(args, ty))
        },
    )
    .also(&["mid", "substring"]),
    scalar(
        "concat(value, ...)",
        "Joins text or binary values. NULL if any of them is NULL.",
        1..=MANY,
        concat,
    ),
    scalar(
        "concat_ws(separator, text_or_array, ...)",
        "Joins text and arrays of text with a separator, skipping NULL arguments.",
        2..=MANY,
        concat_ws,
    ),
    scalar(
        "length(text)",
        "The number of characters in text, or of bytes in a binary value.",
        1..=1,
        |args, ctx| {
            let udf = if args[0].ty == HiveType::Binary { OCTET_LENGTH } else { CHAR_LENGTH };
            measure(udf, args, ctx)
        },
    ),
    scalar("character_length(text)", "The number of characters.", 1..=1, |args, ctx| {
        measure(CHAR_LENGTH, args, ctx)
    })
    .also(&["char_length"]),
    scalar("octet_length(text)", "The number of bytes, in UTF-8.", 1..=1, |args, ctx| {
        measure(OCTET_LENGTH, args, ctx)
    }),
    scalar("upper(text)", "Text in upper case.", 1..=1, |args, ctx| recase(UPPER, args, ctx))
        .also(&["ucase"]),
    scalar("lower(text)", "Text in lower case.", 1..=1, |args, ctx| recase(LOWER, args, ctx))
        .also(&["lcase"]),
    scalar(
        "initcap(text)",
        "Text in lower case, with a capital at the start and after white space.",
        1..=1,
        |args, ctx| call(INITCAP, args, &[Text], HiveType::String, ctx),
    ),
    scalar(
        "trim(text[, characters])",
        "Removes spaces, or the given characters, from both ends.",
        1..=2,
        |args, ctx| trim(TRIM, args, ctx),
    ),
    scalar("ltrim(text[, characters])", "As trim, at the start only.", 1..=2, |args, ctx| {
        trim(LTRIM, args, ctx)
    }),
    scalar("rtrim(text[, characters])", "As trim, at the end only.", 1..=2, |args, ctx| {
        trim(RTRIM, args, ctx)
    }),
    scalar(
        "lpad(text, length, padding)",
        "Pads text on the left to a length, or cuts it to that length.",
        3..=3,
        |args, ctx| call(LPAD, args, &[AsText, Int, AsText], HiveType::String, ctx),
    ),
    scalar(
        "rpad(text, length, padding)",
        "Pads text on the right to a length, or cuts it to that length.",
        3..=3,
        |args, ctx| call(RPAD, args, &[AsText, Int, AsText], HiveType::String, ctx),
    ),
    scalar("repeat(text, times)", "Text repeated.", 2..=2, |args, ctx| {
        call(REPEAT, args, &[AsText, Int], HiveType::String, ctx)
    }),
    scalar("space(count)", "That many spaces.", 1..=1, |args, ctx| {
        let [count] = exactly(convert(args, &[Int], ctx)?);
        Ok(REPEAT.call([Typed::string(" "), count], HiveType::String))
    }),
    scalar("reverse(text)", "The characters in reverse order.", 1..=1, |args, ctx| {
        call(REVERSE, args, &[AsText], HiveType::String, ctx)
    }),
    scalar(
        "ascii(text)",
        "The first byte of text, from -128 to 127; 0 for empty text.",
        1..=1,
        |args, ctx| call(ASCII, args, &[AsText], HiveType::Int, ctx),
    ),
    scalar(
        "chr(code)",
        "The Latin-1 character for a code modulo 256; empty for a negative code.",
        1..=1,
        |args, ctx| {
            let param = if args[0].ty.is_integer() { Long } else { Real };
            let [code] = exactly(convert(args, &[param], ctx)?);
            Ok(CHR.call([assign(code, &HiveType::BigInt, ctx)?], HiveType::String))
        },
    ),
    scalar(
        "quote(text)",
        "Text in single quotes, with a backslash before each quote in it.",
        1..=1,
        |args, ctx| call(QUOTE, args, &[AsText], HiveType::String, ctx),
    ),
];

/// Where the character at `position`, from 0, starts; the text's end if there is none.
pub(super) fn byte_offset(text: &str, position: usize) -> usize {
    text.char_indices().nth(position).map_or(text.len(), |(offset, _)| offset)
}

/// The positions that `substr` takes from `size` characters or bytes.
#[inline]
fn span(size: usize, start: i64, length: i64) -> Option<Range<usize>> {
    let (start, length) = (i32::try_from(start).ok()?, i32::try_from(length).ok()?);
    let distance = start.unsigned_abs() as usize;
    if length <= 0 || distance > size {
        return Some(0..0);
    }
    let from = if start < 0 { size - distance } else { distance.saturating_sub(1) };
    Some(from..size.min(from + length as usize))
}

const SUBSTR: Udf = udf!("substr", |args| {
    let (start, length) = (long(args, 1), long(args, 2));
    let span = |size, row| span(size, start.value(row), length.value(row));
    if *args.result_type() == DataType::Binary {
        let bytes = args.binary(0);
        return binaries(args, |row, out| {
            let bytes = bytes.value(row);
            Ok(span(bytes.len(), row).map(|span| out.extend(&bytes[span])).is_some())
        });
    }
    let source = args.text(0);
    pieces(args, |row, text| {
        if is_ascii(source, row) {
            return Ok(span(text.len(), row).map(|span| &text[span]));
        }
        Ok(span(text.chars().count(), row).map(|span| {
            let rest = &text[byte_offset(text, span.start)..];
            &rest[..byte_offset(rest, span.len())]
        }))
    })
});

fn text_result(ty: HiveType, args: &[Typed], ctx: &QueryContext) -> HiveType {
    let reads_rows = || args.iter().any(|arg| matches!(arg.constant(), Ok(None)));
    match ty {
        HiveType::Char(length) if Rules::of(ctx).unpadded_char_results && reads_rows() => {
            HiveType::Varchar(length)
        }
        other => other,
    }
}

fn concat(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    if args.iter().all(|arg| arg.ty == HiveType::Binary) {
        return Ok(CONCAT.strict().call(args, HiveType::Binary));
    }
    let declared = args.iter().try_fold(0u32, |sum, arg| match arg.ty {
        HiveType::Char(length) | HiveType::Varchar(length) => sum.checked_add(length),
        _ => None,
    });
    let all_char = args.iter().all(|arg| matches!(arg.ty, HiveType::Char(_)));
    let ty = match declared {
        Some(length @ ..=MAX_CHAR_LENGTH) if all_char => HiveType::Char(length),
        Some(length @ ..=MAX_VARCHAR_LENGTH) if !all_char => HiveType::Varchar(length),
        _ => HiveType::String,
    };
    let ty = text_result(ty, &args, ctx);
    let lower_case = Rules::of(ctx).lower_case_booleans;
    let args = args.into_iter().enumerate().map(|(place, arg)| match lower_case {
        true => java_text(arg, place, ctx),
        false => AsText.convert(arg, place, ctx),
    });
    Ok(CONCAT.strict().call(args.collect::<Result<Vec<_>>>()?, ty))
}

/// A value as Java prints it, which differs from a cast in that booleans are in lower case.
pub(super) fn java_text(value: Typed, place: usize, ctx: &QueryContext) -> Result<Typed> {
    let boolean = value.ty == HiveType::Boolean;
    let text = AsText.convert(value, place, ctx)?;
    Ok(if boolean { LOWER.call([text], HiveType::String) } else { text })
}

const CONCAT: Udf = udf!("concat", |args| {
    if *args.result_type() == DataType::Binary {
        let parts: Vec<_> = (0..args.len()).map(|index| args.binary(index)).collect();
        return binaries(args, |row, out| {
            for part in &parts {
                out.extend_from_slice(part.value(row));
                check_length(out.len())?;
            }
            Ok(true)
        });
    }
    let parts: Vec<_> = (0..args.len()).map(|index| args.text(index)).collect();
    check_joined(args.rows(), &parts)?;
    let mut writer = TextWriter::new(args.rows());
    for row in 0..args.rows() {
        parts.iter().for_each(|part| writer.push_row(*part, row));
        writer.end_row();
    }
    Ok(writer.finish(args.nulls()))
});

/// For a loop whose output the size of the arguments does not bound.
#[inline]
pub(super) fn append(text: &str, out: &mut String) -> Result<()> {
    check_length(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}

fn concat_ws(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let is_text = |ty: &HiveType| ty.is_text() || *ty == HiveType::Void;
    let args = args.into_iter().enumerate().map(|(place, arg)| match &arg.ty {
        HiveType::Array(element) if place > 0 && is_text(element) => {
            assign(arg, &HiveType::array(HiveType::String), ctx)
        }
        ty if place == 0 || is_text(ty) => Text.convert(arg, place, ctx),
        ty => Err(wrong_type(place, "text or an array of text", ty)),
    });
    let args = args.collect::<Result<Vec<_>>>()?;
    let has_array = args.iter().any(|arg| arg.ty.is_nested());
    Ok(if has_array { CONCAT_WS } else { CONCAT_TEXTS_WS }.call(args, HiveType::String))
}

/// The elements of one row of an array of text.
pub(super) fn text_elements(
    list: Arg<&ListArray>,
    row: usize,
) -> impl Iterator<Item = Option<&str>> {
    let elements: &StringViewArray = list.array().values().as_string_view();
    let offsets = &list.array().value_offsets()[list.index(row)..];
    (offsets[0] as usize..offsets[1] as usize)
        .map(|index| elements.is_valid(index).then(|| elements.value(index)))
}

pub(super) fn join<'a>(
    parts: impl Iterator<Item = &'a str>,
    separator: &str,
    out: &mut String,
) -> Result<()> {
    for (index, part) in parts.enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        append(part, out)?;
    }
    Ok(())
}

const CONCAT_TEXTS_WS: Udf = udf!("concat_texts_ws", |args| {
    let separator = args.text(0);
    let parts: Vec<_> = (1..args.len()).map(|index| args.text(index)).collect();
    check_joined(args.rows(), &[vec![separator; parts.len() - 1], parts.clone()].concat())?;
    let mut writer = TextWriter::new(args.rows());
    for row in 0..args.rows() {
        let present = parts.iter().filter(|part| part.array().is_valid(part.index(row)));
        for (place, part) in present.enumerate() {
            if place > 0 {
                writer.push_row(separator, row);
            }
            writer.push_row(*part, row);
        }
        writer.end_row();
    }
    let nulls =
        if separator.array().null_count() > 0 { args.array(0)?.logical_nulls() } else { None };
    Ok(writer.finish(nulls))
});

const CONCAT_WS: Udf = udf!("concat_ws", |args| {
    enum Part<'a> {
        Text(TextArg<'a>),
        List(Arg<&'a ListArray>),
    }
    let parts: Vec<_> = (1..args.len())
        .map(|index| match args.raw(index).data_type() {
            DataType::List(_) => Part::List(args.list(index)),
            _ => Part::Text(args.text(index)),
        })
        .collect();
    let separator = args.text(0);
    texts_skipping(args, None, |row, out| {
        let Some(separator) = separator.get(row) else { return Ok(false) };
        let mut before = "";
        for part in &parts {
            match part {
                Part::Text(text) => {
                    let Some(text) = text.get(row) else { continue };
                    out.push_str(before);
                    append(text, out)?;
                }
                Part::List(list) if list.array().is_null(list.index(row)) => continue,
                Part::List(list) => {
                    out.push_str(before);
                    let elements = text_elements(*list, row).map(|text| text.unwrap_or("null"));
                    join(elements, separator, out)?;
                }
            }
            before = separator;
        }
        Ok(true)
    })
});

fn measure(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let param = if args[0].ty == HiveType::Binary { Bytes } else { Text };
    call(udf, args, &[param], HiveType::Int, ctx)
}

const CHAR_LENGTH: Udf = udf!("character_length", |args| {
    let starts_character = |byte: &&u8| **byte & 0xC0 != 0x80;
    match BytesArg::new(args, 0) {
        BytesArg::Text(text) => total::<Int32Type>(args, |row| {
            let value = text.value(row);
            (if is_ascii(text, row) { value.len() } else { value.chars().count() }) as i32
        }),
        bytes => total::<Int32Type>(args, |row| {
            bytes.value(row).iter().filter(starts_character).count() as i32
        }),
    }
});

const OCTET_LENGTH: Udf = udf!("octet_length", |args| {
    let bytes = BytesArg::new(args, 0);
    total::<Int32Type>(args, |row| bytes.value(row).len() as i32)
});

fn recase(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let ty = text_result(args[0].ty.clone(), &args, ctx);
    let text = call(udf, args, &[AsText], HiveType::String, ctx)?;
    if ty.is_text() { assign(text, &ty, ctx) } else { Ok(text) }
}

#[inline]
fn change_case(
    args: &Args,
    ascii: impl Fn(&u8) -> u8,
    unicode: impl Fn(&str) -> String,
) -> Result<ArrayRef> {
    let text = args.text(0);
    check_joined(args.rows(), &[text])?;
    let mut writer = TextWriter::new(args.rows());
    for row in 0..args.rows() {
        writer.push_row(text, row);
        writer.end_row();
    }
    if writer.rewrite_ascii(|byte| ascii(&byte)) {
        return Ok(writer.finish(args.nulls()));
    }
    rewrite(args, |text, out| match text.is_ascii() {
        true => out.extend(text.bytes().map(|byte| char::from(ascii(&byte)))),
        false => out.push_str(&unicode(text)),
    })
}

const UPPER: Udf =
    udf!("upper", |args| change_case(args, u8::to_ascii_uppercase, str::to_uppercase)).costly();
const LOWER: Udf =
    udf!("lower", |args| change_case(args, u8::to_ascii_lowercase, str::to_lowercase)).costly();

const INITCAP: Udf = udf!("initcap", |args| {
    rewrite(args, |text, out| {
        let mut starts_word = true;
        for letter in text.chars().flat_map(char::to_lowercase) {
            // A letter whose capital is two letters, such as ß, stays as it is.
            let mut capital = letter.to_uppercase();
            let capital = if starts_word && capital.len() == 1 { capital.next() } else { None };
            out.push(capital.unwrap_or(letter));
            starts_word = matches!(letter, '\t'..='\r' | '\x1C'..=' ');
        }
    })
})
.costly();

fn trim(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    call(udf, with_defaults(args, 2, [Typed::string(" ")]), &[Text], HiveType::String, ctx)
}

fn trim_ends<const START: bool, const END: bool>(args: &Args) -> Result<ArrayRef> {
    let characters = args.text(1);
    if characters.constant() == Some(" ") {
        let is_space = |byte: &u8| *byte == b' ';
        return pieces(args, |_, text| {
            let text = &text[if START { text.bytes().take_while(is_space).count() } else { 0 }..];
            let spaces = if END { text.bytes().rev().take_while(is_space).count() } else { 0 };
            Ok(Some(&text[..text.len() - spaces]))
        });
    }
    pieces(args, |row, text| {
        let unwanted = |character: char| characters.value(row).contains(character);
        let text = if START { text.trim_start_matches(unwanted) } else { text };
        Ok(Some(if END { text.trim_end_matches(unwanted) } else { text }))
    })
}

const TRIM: Udf = udf!("trim", trim_ends::<true, true>);
const LTRIM: Udf = udf!("ltrim", trim_ends::<true, false>);
const RTRIM: Udf = udf!("rtrim", trim_ends::<false, true>);

fn pad<const LEFT: bool>(args: &Args) -> Result<ArrayRef> {
    let (source, length, padding) = (args.text(0), int(args, 1), args.text(2));
    texts(args, |row, out| {
        let (text, padding) = (source.value(row), padding.value(row));
        let Ok(length) = usize::try_from(length.value(row)) else { return Ok(false) };
        check_length(length)?;
        let present = if is_ascii(source, row) { text.len() } else { text.chars().count() };
        let kept = if present <= length { text } else { &text[..byte_offset(text, length)] };
        out.push_str(if LEFT { "" } else { kept });
        out.extend(padding.chars().cycle().take(length.saturating_sub(present)));
        out.push_str(if LEFT { kept } else { "" });
        Ok(!padding.is_empty())
    })
}

const LPAD: Udf = udf!("lpad", pad::<true>).costly();
pub(super) const RPAD: Udf = udf!("rpad", pad::<false>).costly();

const REPEAT: Udf = udf!("repeat", |args| {
    let (text, times) = (args.text(0), int(args, 1));
    texts(args, |row, out| {
        let text = text.value(row);
        let length = text.len().saturating_mul(times.value(row).max(0) as usize);
        check_length(length)?;
        out.push_str(if length > 0 { text } else { "" });
        while out.len() < length {
            out.extend_from_within(..out.len().min(length - out.len()));
        }
        Ok(true)
    })
});

const REVERSE: Udf =
    udf!("reverse", |args| rewrite(args, |text, out| out.extend(text.chars().rev())));

const ASCII: Udf = udf!("ascii", |args| {
    let text = args.text(0);
    total::<Int32Type>(args, |row| text.value(row).bytes().next().map_or(0, |byte| byte as i8 as _))
});

const CHR: Udf = udf!("chr", |args| {
    let code = long(args, 0);
    texts(args, |row, out| {
        // Hive narrows the code to 16 bits, and tests its sign again.
        let code = code.value(row);
        out.extend((code >= 0 && code as i16 >= 0).then(|| char::from(code as u8)));
        Ok(true)
    })
});

const QUOTE: Udf = udf!("quote", |args| {
    rewrite(args, |text, out| out.extend(["'", &text.replace('\'', "\\'"), "'"]))
});
