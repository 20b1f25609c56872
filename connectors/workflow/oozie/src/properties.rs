//! A job's properties: Java's `.properties` text, Hadoop's XML, and `${name}` within values.

use std::fmt::Write;

use skep_model::{Properties, Result, bail, error};

use crate::xml::{self, Element, MAX_FILE_BYTES, escape};
use crate::{Checked, Place};

/// As in Hadoop.
const MAX_DEPTH: usize = 20;

/// Reads a `.xml` configuration, or else a properties file. One that is not UTF-8 is Latin-1.
pub fn read(bytes: &[u8], file: &str) -> Checked<Properties> {
    let text = xml::decode(bytes, file);
    if file.to_lowercase().ends_with(".xml") {
        return from_xml(&text?, file);
    }
    parse(&text.unwrap_or_else(|_| encoding_rs::mem::decode_latin1(bytes).into()), file)
}

/// Reads the format of `java.util.Properties`.
pub fn parse(text: &str, file: &str) -> Checked<Properties> {
    const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];
    let mut properties = Properties::new();
    let mut lines = text.lines().map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    while let Some((mut part, number)) = lines.next() {
        if part.is_empty() || part.starts_with(['#', '!']) {
            continue;
        }
        let mut line = String::new();
        while (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            line += &part[..part.len() - 1];
            part = lines.next().map_or("", |(next, _)| next);
        }
        line += part;
        let mut escaped = false;
        let key_end = line.find(|ch| {
            let ends = !escaped && (ch == '=' || ch == ':' || BLANKS.contains(&ch));
            escaped = !escaped && ch == '\\';
            ends
        });
        let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
        let rest = rest.trim_start_matches(BLANKS);
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
        let malformed =
            || Place::file(file).at(number).invalid("\\u needs four hexadecimal digits");
        let (key, value) = unescape(key).zip(unescape(value)).ok_or_else(malformed)?;
        properties.insert(key, value);
    }
    Ok(properties)
}

fn unescape(text: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(mut ch) = chars.next() {
        if ch == '\\' {
            ch = match chars.next()? {
                'u' => {
                    let (digits, rest) = chars.as_str().split_at_checked(4)?;
                    units.push(u16::from_str_radix(digits, 16).ok()?);
                    chars = rest.chars();
                    continue;
                }
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\u{c}',
                other => other,
            };
        }
        units.extend_from_slice(ch.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

/// The text that [`parse`] reads.
pub fn print(properties: &Properties) -> String {
    let mut text = String::new();
    for (key, value) in properties {
        for (part, end) in [(key, '='), (value, '\n')] {
            for (at, ch) in part.char_indices() {
                match ch {
                    '\\' | '=' | ':' | '#' | '!' => text.extend(['\\', ch]),
                    ' ' if at == 0 || end == '=' => text += "\\ ",
                    '\n' => text += "\\n",
                    '\0'..' ' => _ = write!(text, "\\u{:04X}", ch as u32),
                    _ => text.push(ch),
                }
            }
            text.push(end);
        }
    }
    text
}

pub fn from_xml(text: &str, file: &str) -> Checked<Properties> {
    Ok(from_elements(&configuration(text, file)?.children))
}

/// Parses a file whose root is `<configuration>`.
pub fn configuration(text: &str, file: &str) -> Checked<Element> {
    let root = Element::parse(text, file)?;
    if root.name != "configuration" {
        return Err(root.place.invalid(format!("expected <configuration>, found <{}>", root.name)));
    }
    match root.child("include") {
        Some(include) => Err(include.place.unsupported("XInclude")),
        None => Ok(root),
    }
}

/// Reads `<property>` elements.
pub fn from_elements(elements: &[Element]) -> Properties {
    let pair = |property: &Element| {
        Some((property.text_of("name")?.into(), property.child("value")?.text.clone()))
    };
    elements.iter().filter_map(pair).collect()
}

pub fn to_xml(properties: &Properties) -> String {
    let mut text = String::from("<configuration>\n");
    for (name, value) in properties {
        let (name, value) = (escape(name), escape(value));
        _ = writeln!(text, "  <property><name>{name}</name><value>{value}</value></property>");
    }
    text + "</configuration>"
}

/// Replaces each `${name}` that is a property, in every value. Others stay as they are.
pub fn expand(properties: &Properties) -> Result<Properties> {
    let mut room = MAX_FILE_BYTES;
    let mut expanded = |value: &String| {
        let mut value = value.clone();
        for _ in 0..=MAX_DEPTH {
            match expand_once(&value, properties, &mut room)? {
                Some(next) if next != value => value = next,
                _ => return Ok(value),
            }
        }
        bail!(Limit, "variables refer to variables more than {MAX_DEPTH} deep, or to themselves")
    };
    let pair = |(key, value): (&String, _)| {
        let value: Result<String> = expanded(value);
        Ok((key.clone(), value.map_err(|e| e.context(format!("property {key}")))?.trim().into()))
    };
    properties.iter().map(pair).collect()
}

fn expand_once(text: &str, properties: &Properties, room: &mut usize) -> Result<Option<String>> {
    let (mut expanded, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices("${") {
        let rest = &text[start + 2..];
        let Some(length) = rest.find(['}', '$', ' ']) else { break };
        let value = properties.get(&rest[..length]).filter(|_| rest[length..].starts_with('}'));
        let Some(value) = value else { continue };
        *room = (room.checked_sub(value.len()))
            .ok_or_else(|| error!(Limit, "variables expand to over {MAX_FILE_BYTES} bytes"))?;
        expanded.extend([&text[copied..start], value.trim()]);
        copied = start + length + 3;
    }
    Ok((copied > 0).then(|| expanded + &text[copied..]))
}

/// Gives each of a definition's `<parameters>` its default, or fails if it has none.
pub(crate) fn apply_parameters(root: &Element, properties: &mut Properties) -> Checked<()> {
    for parameter in root.within("parameters") {
        let name = &parameter.required("name")?.text;
        if !properties.contains_key(name) {
            let missing = || parameter.place.fault(crate::el::undefined(name));
            properties
                .insert(name.clone(), parameter.child("value").ok_or_else(missing)?.text.clone());
        }
    }
    Ok(())
}
