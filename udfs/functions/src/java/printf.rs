//! `java.util.Formatter`, without its conversions for dates.

use std::fmt::Write;

use skep_expr::print;
use skep_model::{Result, bail, error};

use super::{Digits, Tie};

/// The largest width or precision.
const MAX_WIDTH: usize = 1 << 20;

/// A value as Java boxes it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer { value: i64, bits: u32 },
    Float(f32),
    Double(f64),
    Text(&'a str),
}

#[derive(Debug)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Value(Conversion<'a>),
}

#[derive(Debug)]
pub(crate) struct Conversion<'a> {
    /// As written, for errors.
    source: &'a str,
    /// Counted from 0.
    pub(crate) argument: usize,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

/// Splits off the leading characters that are among `allowed`.
fn take<'a>(rest: &mut &'a str, allowed: &str) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !allowed.contains(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// Reads a format that is to be given `count` values.
pub(crate) fn parse(format: &str, count: usize) -> Result<Vec<Piece<'_>>> {
    const DIGITS: &str = "0123456789";
    let (mut pieces, mut rest) = (Vec::new(), format);
    let (mut in_order, mut previous) = (0.., None);
    while let Some(start) = rest.find('%') {
        pieces.push(Piece::Text(&rest[..start]));
        let from_percent = &rest[start..];
        rest = &from_percent[1..];
        let mut after_index = rest;
        let index = take(&mut after_index, DIGITS).parse::<usize>().ok();
        let index = index.zip(after_index.strip_prefix('$')).map(|(index, after)| {
            rest = after;
            index.wrapping_sub(1)
        });
        let (flags, width) = (take(&mut rest, "-#+ 0,(<"), take(&mut rest, DIGITS));
        let precision = rest.strip_prefix('.').map(|after| {
            rest = after;
            take(&mut rest, DIGITS)
        });
        let letter = rest.chars().next().unwrap_or('?');
        rest = rest.get(letter.len_utf8()..).unwrap_or("");
        let source = &from_percent[..from_percent.len() - rest.len()];
        let malformed = || error!(Data, "'{source}' is not a valid conversion, in '{format}'");
        let size = |digits: &str| {
            digits.parse().ok().filter(|&size| size <= MAX_WIDTH).ok_or_else(malformed)
        };
        let width = if width.is_empty() { 0 } else { size(width)? };
        let (allowed_flags, takes_precision) = match letter.to_ascii_lowercase() {
            '%' | 'n' if letter != 'N' => {
                pieces.push(Piece::Text(if letter == '%' { "%" } else { "\n" }));
                continue;
            }
            't' => bail!(Unsupported, "%t is not supported in a format; use date_format"),
            'b' | 'h' | 's' => ("-<", true),
            'c' => ("-<", false),
            'd' if letter == 'd' => ("-<+ 0,(", false),
            'o' | 'x' if letter != 'O' => ("-<#0", false),
            'e' => ("-<#+ 0(", true),
            'f' if letter == 'f' => ("-<#+ 0,(", true),
            'g' => ("-<+ 0,(", true),
            'a' => ("-<#+ 0", false),
            _ => return Err(malformed()),
        };
        let has = |flag| flags.contains(flag);
        if !flags.chars().all(|flag| allowed_flags.contains(flag))
            || precision.is_some() && !takes_precision
            || (has('-') || has('0')) && width == 0
            || has('-') && has('0')
            || has('+') && has(' ')
        {
            return Err(malformed());
        }
        previous = match index {
            _ if has('<') => previous,
            Some(index) => Some(index),
            None => in_order.next(),
        };
        let Some(argument) = previous.filter(|&argument| argument < count) else {
            bail!(Data, "there is no value for '{source}', in '{format}'");
        };
        let precision = precision.map(size).transpose()?;
        pieces.push(Piece::Value(Conversion { source, argument, flags, width, precision, letter }));
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

impl Conversion<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    pub(crate) fn write(&self, value: Value, out: &mut String) -> Result<()> {
        let start = out.len();
        let letter = self.letter.to_ascii_lowercase();
        let mut zeros_at = None;
        match (letter, value) {
            ('b', Value::Null | Value::Boolean(false)) => out.push_str("false"),
            ('b', _) | ('s', Value::Boolean(true)) => out.push_str("true"),
            (_, Value::Null) => out.push_str("null"),
            ('s', Value::Boolean(_)) => out.push_str("false"),
            ('s', Value::Integer { value, .. }) => print::integer(value, out),
            ('s', Value::Float(value)) => print::float(value, out),
            ('s', Value::Double(value)) => print::double(value, out),
            ('s', Value::Text(text)) => out.push_str(text),
            ('h', _) => _ = write!(out, "{:x}", hash_code(value)),
            ('c', Value::Integer { value, bits: ..64 }) => {
                let character = u32::try_from(value).ok().and_then(char::from_u32);
                out.push(character.ok_or_else(|| error!(Data, "{value} is not a character"))?);
            }
            ('d', Value::Integer { value, .. }) => {
                zeros_at = Some(self.signed(value < 0, out, |out| {
                    Digits::of_decimal(value.into(), 0).write_whole(1, self.group(), out);
                }));
            }
            ('o' | 'x', Value::Integer { value, bits }) => {
                let unsigned = value as u64 & u64::MAX >> (64 - bits);
                let prefix = if letter == 'o' { "0" } else { "0x" };
                out.push_str(if self.has('#') { prefix } else { "" });
                zeros_at = Some(out.len());
                _ = if letter == 'o' {
                    write!(out, "{unsigned:o}")
                } else {
                    write!(out, "{unsigned:x}")
                };
            }
            ('e' | 'f' | 'g' | 'a', Value::Float(value)) => {
                return self.write(Value::Double(value.into()), out);
            }
            ('e' | 'f' | 'g' | 'a', Value::Double(value)) if value.is_nan() => out.push_str("NaN"),
            ('e' | 'f' | 'g' | 'a', Value::Double(value)) => {
                let digits_at =
                    self.signed(value.is_sign_negative(), out, |out| self.real(value, out));
                zeros_at =
                    value.is_finite().then_some(digits_at + if letter == 'a' { 2 } else { 0 });
            }
            _ => bail!(Data, "'{}' cannot format {}", self.source, kind(value)),
        }
        if let Some(most) = self.precision
            && matches!(letter, 'b' | 'h' | 's')
            && let Some((end, _)) = out[start..].char_indices().nth(most)
        {
            out.truncate(start + end);
        }
        if self.letter.is_ascii_uppercase() {
            let upper = out.split_off(start).to_uppercase();
            out.push_str(&upper);
        }
        let missing = self.width.saturating_sub(out[start..].chars().count());
        match zeros_at {
            _ if missing == 0 => {}
            _ if self.has('-') => out.extend(std::iter::repeat_n(' ', missing)),
            Some(at) if self.has('0') => out.insert_str(at, &"0".repeat(missing)),
            _ => out.insert_str(start, &" ".repeat(missing)),
        }
        Ok(())
    }

    fn group(&self) -> i32 {
        if self.has(',') { 3 } else { 0 }
    }

    /// Writes a sign and a magnitude, and returns where the magnitude starts.
    fn signed(
        &self,
        negative: bool,
        out: &mut String,
        magnitude: impl FnOnce(&mut String),
    ) -> usize {
        let sign = match negative {
            true => Some(if self.has('(') { '(' } else { '-' }),
            false => ['+', ' '].into_iter().find(|&flag| self.has(flag)),
        };
        out.extend(sign);
        let start = out.len();
        magnitude(out);
        out.extend((sign == Some('(')).then_some(')'));
        start
    }

    fn real(&self, value: f64, out: &mut String) {
        let letter = self.letter.to_ascii_lowercase();
        if value.is_infinite() {
            return out.push_str("Infinity");
        } else if letter == 'a' {
            return hexadecimal(value, out);
        }
        let mut digits = Digits::of_double(value);
        let (mut places, mut scientific) = (self.precision.unwrap_or(6) as i32, letter == 'e');
        let exponent_of = |digits: &Digits| if digits.is_zero() { 0 } else { digits.point() - 1 };
        if letter == 'g' {
            places = places.max(1) - 1;
            digits.round_to_places(places - exponent_of(&digits), Tie::Up);
            scientific = !(-4..=places).contains(&exponent_of(&digits));
            places -= if scientific { 0 } else { exponent_of(&digits) };
        }
        digits.round_to_places(places - if scientific { exponent_of(&digits) } else { 0 }, Tie::Up);
        let exponent = scientific.then(|| exponent_of(&digits));
        digits.shift(-exponent.unwrap_or(0));
        digits.write_whole(1, self.group(), out);
        out.extend((places > 0 || self.has('#')).then_some('.'));
        digits.write_fraction(places, out);
        if let Some(exponent) = exponent {
            _ = write!(out, "e{exponent:+03}");
        }
    }
}

/// `Double.toHexString`, without the sign.
fn hexadecimal(value: f64, out: &mut String) {
    let (biased, fraction) = (value.abs().to_bits() >> 52, value.to_bits() & ((1 << 52) - 1));
    let exponent = if value == 0.0 { 0 } else { biased.max(1) as i32 - 1023 };
    let fraction = format!("{fraction:013x}");
    let fraction = &fraction[..fraction.trim_end_matches('0').len().max(1)];
    _ = write!(out, "0x{}.{fraction}p{exponent}", biased.min(1));
}

fn hash_code(value: Value) -> u32 {
    let fold = |bits: u64| (bits ^ bits >> 32) as u32;
    match value {
        Value::Null => 0,
        Value::Boolean(true) => 1231,
        Value::Boolean(false) => 1237,
        Value::Integer { value, bits: 64 } => fold(value as u64),
        Value::Integer { value, .. } => value as u32,
        Value::Float(value) => value.to_bits(),
        Value::Double(value) => fold(value.to_bits()),
        Value::Text(text) => text
            .encode_utf16()
            .fold(0, |hash: u32, unit| hash.wrapping_mul(31).wrapping_add(unit.into())),
    }
}

fn kind(value: Value) -> &'static str {
    match value {
        Value::Null => "NULL",
        Value::Boolean(_) => "a boolean",
        Value::Integer { .. } => "this type of integer",
        Value::Float(_) | Value::Double(_) => "a number with a fraction",
        Value::Text(_) => "text",
    }
}
