//! The Java methods that queries commonly call by reflection. There is no JVM: each is built from
//! Hive's own functions, or has a kernel here, and any other is refused by name.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use skep_expr::{Args, Typed, Udf, assign, case, udf};
use skep_model::HiveType::{BigInt, Boolean, Double, Float, Int, SmallInt, TinyInt};
use skep_model::{Error, HiveType, QueryContext, Result, bail, error};

use super::bind::Param::{Primitive, Text};
use super::bind::{constant_name, convert};
use super::encoding::{UPPER_DIGITS, hex_byte, push_hex};
use super::json::document::{escape, unescape};
use super::kernel::{Prepared, booleans, int, pieces, rewrite, texts, values};
use super::scalar;
use super::text::{byte_offset, java_text};
use super::unix_time::EPOCH_MILLI;
use crate::java::{self, Charset};
use crate::registry::MANY;
use crate::{Function, lookup};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "reflect(class, method, argument, ...)",
        "The result of a static Java method, as text; NULL if it throws. Only the methods listed \
         under Java methods are built in.",
        2..=MANY,
        reflect,
    )
    .also(&["java_method"]),
    scalar(
        "reflect2(value, method, argument, ...)",
        "The result of a Java method of a value, in the method's own type.",
        2..=MANY,
        reflect2,
    ),
];

fn unsupported(owner: &str, method: &str, args: &[Typed]) -> Error {
    let types: Vec<_> = args.iter().map(|arg| arg.ty.to_string()).collect();
    error!(Unsupported, "Java method {owner}.{method}({}) is not built in", types.join(", "))
        .with_hint("Skep has no JVM; docs/functions.md lists the methods that it has")
}

/// Calls one of Hive's functions.
fn hive<const N: usize>(name: &str, args: [&Typed; N], ctx: &QueryContext) -> Result<Typed> {
    let function = lookup(name).ok_or_else(|| error!(Internal, "no function {name}"))?;
    function.bind(args.map(Typed::clone).to_vec(), ctx)
}

fn reflect(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let (class, method) = (constant_name(&args, 0, ctx)?, constant_name(&args, 1, ctx)?);
    let args = convert(args, &[Primitive], ctx)?.split_off(2);
    let texts = convert(args.clone(), &[Text], ctx).ok();
    let result = match class.as_str() {
        "java.lang.Math" | "java.lang.StrictMath" => math(&method, &args, ctx),
        "java.lang.Integer" => integer(Int, &method, &args, ctx),
        "java.lang.Long" => integer(BigInt, &method, &args, ctx),
        "java.lang.String" => string(&method, &args, ctx),
        "java.lang.System" if method == "currentTimeMillis" && args.is_empty() => {
            Some(Ok(Typed::bigint(ctx.now.timestamp_millis())))
        }
        "java.util.UUID" if method == "randomUUID" && args.is_empty() => {
            Some(hive("uuid", [], ctx))
        }
        _ => texts.and_then(|texts| text_utility(&class, &method, &texts, ctx)),
    };
    java_text(result.ok_or_else(|| unsupported(&class, &method, &args))??, 0, ctx)
}

fn math(method: &str, args: &[Typed], ctx: &QueryContext) -> Option<Result<Typed>> {
    args.iter().all(|arg| arg.ty.is_numeric()).then_some(())?;
    // Java gives NaN outside a function's domain, where Hive gives NULL.
    let real = |name, x: &Typed| {
        let fallback = hive("*", [x, &Typed::double(f64::NAN)], ctx)?;
        hive("coalesce", [&hive(name, [x], ctx)?, &fallback], ctx)
    };
    Some(match (method, args) {
        ("random", []) => hive("rand", [], ctx),
        ("abs", [x]) => hive("abs", [x], ctx),
        ("max", [a, b]) => hive("greatest", [a, b], ctx),
        ("min", [a, b]) => hive("least", [a, b], ctx),
        ("pow", [a, b]) => hive("power", [a, b], ctx),
        ("floorMod", [a, b]) if a.ty.is_integer() && b.ty.is_integer() => hive("pmod", [a, b], ctx),
        ("floor" | "ceil", [x]) => {
            hive(method, [x], ctx).and_then(|whole| assign(whole, &Double, ctx))
        }
        ("round", [x]) => {
            hive("+", [x, &Typed::double(0.5)], ctx).and_then(|x| hive("floor", [&x], ctx))
        }
        ("exp" | "cbrt" | "sin" | "cos" | "tan" | "atan", [x]) => hive(method, [x], ctx),
        ("sqrt" | "asin" | "acos", [x]) => real(method, x),
        ("log", [x]) => logarithm("ln", x, ctx),
        ("log10", [x]) => logarithm("log10", x, ctx),
        _ => return None,
    })
}

/// Minus infinity at zero, and NaN below it.
fn logarithm(name: &str, x: &Typed, ctx: &QueryContext) -> Result<Typed> {
    let at_zero = (hive("=", [x, &Typed::int(0)], ctx)?, Typed::double(f64::NEG_INFINITY));
    let below = (hive("<", [x, &Typed::int(0)], ctx)?, Typed::double(f64::NAN));
    case(None, vec![at_zero, below], Some(hive(name, [x], ctx)?), ctx)
}

fn integer(
    ty: HiveType,
    method: &str,
    args: &[Typed],
    ctx: &QueryContext,
) -> Option<Result<Typed>> {
    let parses = ["valueOf", if ty == Int { "parseInt" } else { "parseLong" }].contains(&method);
    let parse = |text: &Typed, radix: &Typed| {
        Ok(PARSE_INTEGER.call([text.clone(), assign(radix.clone(), &Int, ctx)?], ty.clone()))
    };
    let in_base = |n: &Typed, format| {
        let digits = hive("printf", [&Typed::string(format), &assign(n.clone(), &ty, ctx)?], ctx)?;
        hive("if", [&hive("isnotnull", [n], ctx)?, &digits, &Typed::null(HiveType::String)], ctx)
    };
    Some(match (method, args) {
        (_, [text]) if parses && text.ty.is_text() => parse(text, &Typed::int(10)),
        (_, [text, radix]) if parses && text.ty.is_text() && radix.ty == Int => parse(text, radix),
        (_, [n, ..]) if !n.ty.is_integer() => return None,
        ("valueOf" | "toString", [n]) => Ok(n.clone()),
        ("toHexString", [n]) => in_base(n, "%x"),
        ("toOctalString", [n]) => in_base(n, "%o"),
        ("toBinaryString", [n]) => in_base(n, "%x")
            .and_then(|hex| hive("conv", [&hex, &Typed::int(16), &Typed::int(2)], ctx)),
        _ => return None,
    })
}

fn string(method: &str, args: &[Typed], ctx: &QueryContext) -> Option<Result<Typed>> {
    let ("valueOf", [value]) = (method, args) else { return None };
    Some(
        java_text(value.clone(), 2, ctx)
            .and_then(|text| hive("coalesce", [&text, &Typed::string("null")], ctx)),
    )
}

/// Static methods whose arguments are all text.
fn text_utility(
    class: &str,
    method: &str,
    args: &[Typed],
    ctx: &QueryContext,
) -> Option<Result<Typed>> {
    let text = |udf: Udf| Some(Ok(udf.call(args.to_vec(), HiveType::String)));
    let in_charset = |udf: Udf| {
        let args = args.iter().cloned().chain([Typed::string("UTF-8")]).take(2);
        Some(Ok(udf.call(args, HiveType::String)))
    };
    let matches = |text, pattern, if_null| {
        let found = hive("rlike", [text, &Typed::string(pattern)], ctx);
        Some(found.and_then(|found| hive("coalesce", [&found, &Typed::boolean(if_null)], ctx)))
    };
    let commons = class.strip_prefix("org.apache.commons.").unwrap_or("");
    match (class, commons.split_once('.').unwrap_or_default(), method, args) {
        ("java.net.URLDecoder", _, "decode", [_] | [_, _]) => in_charset(URL_DECODE),
        ("java.net.URLEncoder", _, "encode", [_] | [_, _]) => in_charset(URL_ENCODE),
        (_, ("codec", "digest.DigestUtils"), _, [text]) => Some(match method {
            "md5Hex" => hive("md5", [text], ctx),
            "shaHex" | "sha1Hex" => hive("sha1", [text], ctx),
            "sha256Hex" => hive("sha2", [text, &Typed::int(256)], ctx),
            "sha384Hex" => hive("sha2", [text, &Typed::int(384)], ctx),
            "sha512Hex" => hive("sha2", [text, &Typed::int(512)], ctx),
            _ => return None,
        }),
        (_, ("lang" | "lang3" | "text", "StringEscapeUtils"), _, [_]) => match method {
            "escapeJava" => text(ESCAPE_JAVA),
            "escapeJson" => text(ESCAPE_JSON),
            "unescapeJava" | "unescapeJson" => text(UNESCAPE),
            _ => None,
        },
        (_, (version @ ("lang" | "lang3"), "StringUtils"), _, [text]) => match method {
            "isNumeric" if version == "lang" => matches(text, r"\A\p{Nd}*\z", false),
            "isNumeric" => matches(text, r"\A\p{Nd}+\z", false),
            "isEmpty" => matches(text, r"\A\z", true),
            "isNotEmpty" => matches(text, "(?s).", false),
            "isBlank" => matches(text, r"\A\s*\z", true),
            "isNotBlank" => matches(text, r"\S", false),
            _ => None,
        },
        _ => None,
    }
}

fn reflect2(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let method = constant_name(&args, 1, ctx)?;
    let mut rest = convert(args, &[Primitive], ctx)?;
    let value = rest.drain(..2).next().expect("the registry checks the number of arguments");
    let narrowings = [
        ("byteValue", TinyInt),
        ("shortValue", SmallInt),
        ("intValue", Int),
        ("longValue", BigInt),
        ("floatValue", Float),
        ("doubleValue", Double),
    ];
    let result = match (method.as_str(), &value.ty, &rest[..]) {
        ("toString", _, []) => Some(java_text(value.clone(), 0, ctx)),
        (_, ty, []) if ty.is_numeric() => narrowings
            .iter()
            .find(|(name, _)| *name == method)
            .map(|(_, ty)| assign(value.clone(), ty, ctx)),
        ("getTime", HiveType::Timestamp, []) => {
            let instant = assign(value.clone(), &HiveType::TimestampLocalTz, ctx)?;
            Some(Ok(EPOCH_MILLI.call([instant], BigInt)))
        }
        ("toEpochMilli", HiveType::Timestamp, []) => Some(hive("to_epoch_milli", [&value], ctx)),
        (_, ty, _) if ty.is_text() => string_method(&value, &method, &rest, ctx),
        _ => None,
    };
    result.ok_or_else(|| unsupported(&value.ty.to_string(), &method, &rest))?
}

fn string_method(
    text: &Typed,
    method: &str,
    args: &[Typed],
    ctx: &QueryContext,
) -> Option<Result<Typed>> {
    let with_args = |udf: Udf, ty| Ok(udf.call([text].into_iter().chain(args).cloned(), ty));
    if let ("substring", [_] | [_, _]) = (method, args) {
        return args
            .iter()
            .all(|arg| arg.ty == Int)
            .then(|| with_args(SUBSTRING, HiveType::String));
    }
    args.iter().all(|arg| arg.ty.is_text()).then_some(())?;
    let index = |part, start| {
        hive("-", [&hive("instr", [text, part, &Typed::int(start)], ctx)?, &Typed::int(1)], ctx)
    };
    Some(match (method, args) {
        ("length", []) => hive("length", [text], ctx),
        ("isEmpty", []) => hive("=", [text, &Typed::string("")], ctx),
        ("toUpperCase", []) => hive("upper", [text], ctx),
        ("toLowerCase", []) => hive("lower", [text], ctx),
        ("trim", []) => with_args(TRIM, HiveType::String),
        ("concat", [other]) => hive("concat", [text, other], ctx),
        ("equals", [other]) => hive("=", [text, other], ctx),
        ("contains", [_]) => with_args(CONTAINS, Boolean),
        ("startsWith", [_]) => with_args(STARTS_WITH, Boolean),
        ("endsWith", [_]) => with_args(ENDS_WITH, Boolean),
        ("indexOf", [part]) => index(part, 1),
        ("lastIndexOf", [part]) => index(part, -1),
        ("replace", [old, new]) => hive("replace", [text, old, new], ctx),
        ("replaceAll", [old, new]) => hive("regexp_replace", [text, old, new], ctx),
        _ => return None,
    })
}

fn test_texts(args: &Args, test: fn(&str, &str) -> bool) -> Result<ArrayRef> {
    let (text, part) = (args.text(0), args.text(1));
    booleans(args, |row| Ok(Some(test(text.value(row), part.value(row)))))
}

const CONTAINS: Udf = udf!("java_contains", |args| test_texts(args, |a, b| a.contains(b)));
const STARTS_WITH: Udf = udf!("java_starts_with", |args| test_texts(args, |a, b| a.starts_with(b)));
const ENDS_WITH: Udf = udf!("java_ends_with", |args| test_texts(args, |a, b| a.ends_with(b)));
const TRIM: Udf = udf!("java_trim", |args| pieces(args, |_, text| Ok(Some(java::trim(text)))));

const SUBSTRING: Udf = udf!("java_substring", |args| {
    pieces(args, |row, text| {
        let (start, length) = (int(args, 1).value(row), text.chars().count() as i32);
        let end = if args.len() == 3 { int(args, 2).value(row) } else { length };
        if start < 0 || start > end || end > length {
            bail!(Data, "substring: {start} to {end} is outside text of {length} characters");
        }
        Ok(Some(&text[byte_offset(text, start as usize)..byte_offset(text, end as usize)]))
    })
});

const PARSE_INTEGER: Udf = udf!("java_parse_integer", |args| {
    let (text, radix) = (args.text(0), int(args, 1));
    let parse = |row| {
        let radix = Some(radix.value(row) as u32).filter(|radix| (2..=36).contains(radix))?;
        i64::from_str_radix(text.value(row), radix).ok()
    };
    match args.result_type() {
        DataType::Int32 => {
            values::<Int32Type>(args, |row| Ok(parse(row).and_then(|n| n.try_into().ok())))
        }
        _ => values::<Int64Type>(args, |row| Ok(parse(row))),
    }
});

const ESCAPE_JAVA: Udf =
    udf!("java_escape", |args| rewrite(args, |text, out| escape(text, |c| !c.is_ascii(), out)));

const ESCAPE_JSON: Udf = udf!("java_escape_json", |args| {
    rewrite(args, |text, out| {
        for (index, part) in text.split('/').enumerate() {
            out.push_str(if index > 0 { "\\/" } else { "" });
            escape(part, |c| !c.is_ascii(), out);
        }
    })
});

const UNESCAPE: Udf =
    udf!("java_unescape", |args| rewrite(args, |text, out| *out = unescape(text)));

const URL_DECODE: Udf = udf!("url_decode", |args| {
    let (text, mut charset) = (args.text(0), Prepared::new(args.text(1), Charset::named));
    let mut bytes = Vec::new();
    texts(args, |row, out| {
        let (mut rest, charset) = (text.value(row), *charset.get(row)?);
        while let Some(start) = memchr::memchr2(b'%', b'+', rest.as_bytes()) {
            out.push_str(&rest[..start]);
            rest = &rest[start..];
            if let Some(after) = rest.strip_prefix('+') {
                out.push(' ');
                rest = after;
            }
            bytes.clear();
            while let [b'%', code @ ..] = rest.as_bytes() {
                let Some(byte) = code.first_chunk().and_then(|&[high, low]| hex_byte(high, low))
                else {
                    return Ok(false);
                };
                bytes.push(byte);
                rest = &rest[3..];
            }
            charset.decode(&bytes, out);
        }
        out.push_str(rest);
        Ok(true)
    })
});

const URL_ENCODE: Udf = udf!("url_encode", |args| {
    let (text, mut charset) = (args.text(0), Prepared::new(args.text(1), Charset::named));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " .-*_".contains(c);
    let mut bytes = Vec::new();
    texts(args, |row, out| {
        for run in text.value(row).split_inclusive(is_plain) {
            let escaped = run.trim_end_matches(is_plain);
            bytes.clear();
            charset.get(row)?.encode(escaped, &mut bytes);
            for byte in &bytes {
                out.push('%');
                push_hex(&[*byte], UPPER_DIGITS, out);
            }
            out.push_str(match &run[escaped.len()..] {
                " " => "+",
                plain => plain,
            });
        }
        Ok(true)
    })
});
