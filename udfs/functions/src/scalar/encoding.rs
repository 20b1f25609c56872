//! Numbers in other bases, and bytes as text.

use skep_expr::udf;
use std::fmt::Write;
use std::io::Read;

use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use skep_expr::Udf;
use skep_model::{HiveType, bail, error};

use super::bind::Param::{AsText, Binary, Bytes, Int, Long, Text};
use super::bind::call;
use super::kernel::{BytesArg, MAX_VALUE_BYTES, Prepared, binaries, int, long, texts};
use super::scalar;
use crate::Function;
use crate::java::Charset;

pub(super) const LOWER_DIGITS: &[u8; 16] = b"0123456789abcdef";
pub(super) const UPPER_DIGITS: &[u8; 16] = b"0123456789ABCDEF";

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "bin(n)",
        "An integer's 64 bits in base 2, without leading zeros.",
        1..=1,
        |args, ctx| call(BIN, args, &[Long], HiveType::String, ctx),
    ),
    scalar(
        "hex(value)",
        "An integer in base 16, or each byte of text or binary as two digits.",
        1..=1,
        |args, ctx| {
            let param = if args[0].ty.is_integer() { Long } else { Bytes };
            call(HEX, args, &[param], HiveType::String, ctx)
        },
    ),
    scalar(
        "unhex(text)",
        "The bytes that pairs of hexadecimal digits stand for.",
        1..=1,
        |args, ctx| call(UNHEX, args, &[AsText], HiveType::Binary, ctx),
    ),
    scalar(
        "conv(number, from_base, to_base)",
        "A number's text in another base, as 64 unsigned bits, or signed if to_base is negative.",
        3..=3,
        |args, ctx| call(CONV, args, &[AsText, Int], HiveType::String, ctx),
    ),
    scalar("base64(binary)", "Bytes as Base64 text.", 1..=1, |args, ctx| {
        call(BASE64, args, &[Binary], HiveType::String, ctx)
    }),
    scalar(
        "unbase64(text)",
        "The bytes of Base64 text. Other characters are skipped.",
        1..=1,
        |args, ctx| call(UNBASE64, args, &[AsText], HiveType::Binary, ctx),
    ),
    scalar(
        "encode(text, charset)",
        "Text as bytes in UTF-8, UTF-16, UTF-16BE, UTF-16LE, ISO-8859-1 or US-ASCII.",
        2..=2,
        |args, ctx| call(ENCODE, args, &[Text], HiveType::Binary, ctx),
    ),
    scalar("decode(binary, charset)", "The inverse of encode.", 2..=2, |args, ctx| {
        call(DECODE, args, &[Binary, Text], HiveType::String, ctx)
    }),
    scalar(
        "deserialize(message, format)",
        "A metastore message as plain text. The format is 'json-0.2', or 'gzip' for Base64 of gzip.",
        2..=2,
        |args, ctx| call(DESERIALIZE, args, &[Text], HiveType::String, ctx),
    ),
];

#[inline]
pub(super) fn push_hex(bytes: &[u8], digits: &[u8; 16], out: &mut String) {
    out.reserve(bytes.len() * 2);
    for byte in bytes {
        out.push((digits[usize::from(byte >> 4)] & 0x7F).into());
        out.push((digits[usize::from(byte & 15)] & 0x7F).into());
    }
}

/// The byte that two hexadecimal digits stand for.
pub(super) fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

const BIN: Udf = udf!("bin", |args| {
    let number = long(args, 0);
    texts(args, |row, out| Ok(write!(out, "{:b}", number.value(row)).is_ok()))
});

const HEX: Udf = udf!("hex", |args| {
    if *args.raw(0).data_type() == DataType::Int64 {
        let number = long(args, 0);
        return texts(args, |row, out| Ok(write!(out, "{:X}", number.value(row)).is_ok()));
    }
    let bytes = BytesArg::new(args, 0);
    texts(args, |row, out| {
        push_hex(bytes.value(row), UPPER_DIGITS, out);
        Ok(true)
    })
});

const UNHEX: Udf = udf!("unhex", |args| {
    let text = args.text(0);
    binaries(args, |row, out| {
        let (odd_digit, pairs) = text.value(row).as_bytes().as_rchunks();
        let mut pairs = odd_digit.iter().map(|&low| [b'0', low]).chain(pairs.iter().copied());
        Ok(pairs.all(|[high, low]| hex_byte(high, low).map(|byte| out.push(byte)).is_some()))
    })
});

const CONV: Udf = udf!("conv", |args| {
    let (text, from, to) = (args.text(0), int(args, 1), int(args, 2));
    texts(args, |row, out| {
        let (text, from, signed) = (text.value(row), from.value(row) as u32, to.value(row) < 0);
        let to = to.value(row).unsigned_abs();
        if text.is_empty() || ![from, to].iter().all(|base| (2..=36).contains(base)) {
            return Ok(false);
        }
        let (mut negative, digits) =
            text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let mut value =
            digits.chars().map_while(|digit| digit.to_digit(from)).fold(0u64, |value, digit| {
                value.saturating_mul(from.into()).saturating_add(digit.into())
            });
        let top_bit = value >> 63 == 1;
        if negative && !signed {
            (value, negative) = (if top_bit { u64::MAX } else { value.wrapping_neg() }, false);
        } else if signed && top_bit {
            (value, negative) = (value.wrapping_neg(), true);
        }
        out.extend(negative.then_some('-'));
        let to = u64::from(to);
        let digit = |place| char::from_digit((value / to.pow(place) % to) as u32, 36);
        let places = (0..=value.checked_ilog(to).unwrap_or(0)).rev();
        out.extend(places.filter_map(digit).map(|digit| digit.to_ascii_uppercase()));
        Ok(true)
    })
});

const BASE64: Udf = udf!("base64", |args| {
    let bytes = args.binary(0);
    texts(args, |row, out| {
        STANDARD.encode_string(bytes.value(row), out);
        Ok(true)
    })
});

/// As Commons Codec: takes both alphabets, skips other characters, and stops at padding.
fn decode_base64(text: &str, out: &mut Vec<u8>) {
    let sextets = text.bytes().take_while(|&byte| byte != b'=').filter_map(|byte| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    });
    let (mut pending, mut bits) = (0u32, 0);
    for sextet in sextets {
        (pending, bits) = (pending << 6 | u32::from(sextet), bits + 6);
        if bits >= 8 {
            bits -= 8;
            out.push((pending >> bits) as u8);
        }
    }
}

const UNBASE64: Udf = udf!("unbase64", |args| {
    let text = args.text(0);
    binaries(args, |row, out| {
        decode_base64(text.value(row), out);
        Ok(true)
    })
});

// In both directions, Hive fails on a fault only if the charset is a constant.
const ENCODE: Udf = udf!("encode", |args| {
    let (text, name) = (args.text(0), args.text(1));
    let mut charset = Prepared::new(name, Charset::named);
    binaries(args, |row, out| {
        if !charset.get(row)?.encode(text.value(row), out) && name.is_constant() {
            bail!(Data, "encode: the text has a character that {} lacks", name.value(row));
        }
        Ok(true)
    })
});

const DECODE: Udf = udf!("decode", |args| {
    let (bytes, name) = (args.binary(0), args.text(1));
    let mut charset = Prepared::new(name, Charset::named);
    texts(args, |row, out| {
        if !charset.get(row)?.decode(bytes.value(row), out) && name.is_constant() {
            bail!(Data, "decode: the bytes are not valid {}", name.value(row));
        }
        Ok(true)
    })
});

const DESERIALIZE: Udf = udf!("deserialize", |args| {
    let (message, format) = (args.text(0), args.text(1));
    texts(args, |row, out| {
        match format.value(row) {
            "json-0.2" => out.push_str(message.value(row)),
            "gzip" | "gzip(json-2.0)" => {
                let (mut packed, mut plain) = (Vec::new(), Vec::new());
                decode_base64(message.value(row), &mut packed);
                (flate2::read::GzDecoder::new(&packed[..]).take(MAX_VALUE_BYTES as u64 + 1))
                    .read_to_end(&mut plain)
                    .map_err(|cause| {
                        error!(Data, "deserialize: the message is not gzip: {cause}")
                    })?;
                Charset::Utf8.decode(&plain, out);
            }
            other => bail!(Data, "deserialize: '{other}' is not a message format"),
        }
        Ok(true)
    })
});
