//! Reads JSON as Hive has Jackson read it: text may hold control characters and unknown escapes,
//! and whatever follows the first value is ignored.
//!
//! A document is a flat list of nodes that point into the text, so a row allocates nothing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use skep_expr::print;

/// Jackson's limit. Deeper documents are malformed.
const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::scalar) enum Kind {
    Null,
    Boolean,
    Integer,
    Real,
    Text,
    /// Text with a backslash in it.
    Escaped,
    Array,
    /// Its children are keys and values by turns.
    Object,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    kind: Kind,
    /// The bytes of a scalar, without quotes.
    start: u32,
    end: u32,
    /// The node after this one and all within it.
    next: u32,
}

/// The root is node 0.
#[derive(Default)]
pub(in crate::scalar) struct Document<'a> {
    text: &'a str,
    nodes: Vec<Node>,
    at: usize,
}

impl<'a> Document<'a> {
    /// Replaces the contents. Returns false if the text is not JSON.
    pub(in crate::scalar) fn read(&mut self, text: &'a str) -> bool {
        self.nodes.clear();
        (self.text, self.at) = (text, 0);
        self.value(0).is_some()
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    fn peek_token(&mut self) -> Option<u8> {
        loop {
            match self.peek()? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat_token(&mut self, token: u8) -> bool {
        let found = self.peek_token() == Some(token);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn push(&mut self, kind: Kind, start: usize) {
        let next = self.nodes.len() as u32 + 1;
        self.nodes.push(Node { kind, start: start as u32, end: self.at as u32, next });
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek_token()? {
            b'"' => self.string(),
            b'{' => self.container(Kind::Object, b'}', depth),
            b'[' => self.container(Kind::Array, b']', depth),
            b't' => self.word("true", Kind::Boolean),
            b'f' => self.word("false", Kind::Boolean),
            b'n' => self.word("null", Kind::Null),
            _ => self.number(),
        }
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Option<()> {
        let index = (depth < MAX_DEPTH).then_some(self.nodes.len())?;
        self.push(kind, self.at);
        self.at += 1;
        while !self.eat_token(close) {
            (self.nodes.len() == index + 1 || self.eat_token(b',')).then_some(())?;
            if kind == Kind::Object {
                (self.peek_token()? == b'"').then(|| self.string())??;
                self.eat_token(b':').then_some(())?;
            }
            self.value(depth + 1)?;
        }
        self.nodes[index].next = self.nodes.len() as u32;
        Some(())
    }

    #[inline]
    fn string(&mut self) -> Option<()> {
        let (start, mut kind, bytes) = (self.at + 1, Kind::Text, self.text.as_bytes());
        self.at = start;
        loop {
            self.at +=
                bytes.get(self.at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            match &bytes[self.at..] {
                [b'"', ..] => break,
                [_, b'u', code @ ..] if !code.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {
                    return None;
                }
                _ => (kind, self.at) = (Kind::Escaped, self.at + 2),
            }
        }
        self.push(kind, start);
        self.at += 1;
        Some(())
    }

    fn word(&mut self, word: &str, kind: Kind) -> Option<()> {
        let start = self.at;
        self.at += self.text[start..].starts_with(word).then_some(word.len())?;
        self.push(kind, start);
        Some(())
    }

    fn eat_any(&mut self, bytes: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| bytes.contains(&byte));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Option<()> {
        let count =
            self.text.as_bytes()[self.at..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn number(&mut self) -> Option<()> {
        let start = self.at;
        self.eat_any(b"-");
        if !self.eat_any(b"0") {
            self.digits()?;
        }
        let whole_end = self.at;
        if self.eat_any(b".") {
            self.digits()?;
        }
        if self.eat_any(b"eE") {
            self.eat_any(b"+-");
            self.digits()?;
        }
        self.push(if self.at == whole_end { Kind::Integer } else { Kind::Real }, start);
        Some(())
    }

    pub(in crate::scalar) fn kind(&self, node: usize) -> Kind {
        self.nodes[node].kind
    }

    pub(in crate::scalar) fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let end = self.nodes[node].next as usize;
        let within = move |child: usize| (child < end).then_some(child);
        std::iter::successors(within(node + 1), move |&child| {
            within(self.nodes[child].next as usize)
        })
    }

    /// The key and value nodes of an object.
    pub(in crate::scalar) fn members(&self, node: usize) -> impl Iterator<Item = (usize, usize)> {
        self.children(node).step_by(2).map(|key| (key, key + 1))
    }

    /// The last value with this key, if `node` is an object.
    pub(super) fn member(&self, node: usize, key: &str) -> Option<usize> {
        (self.kind(node) == Kind::Object).then_some(())?;
        self.members(node)
            .filter(|member| self.scalar(member.0) == key)
            .last()
            .map(|member| member.1)
    }

    /// A scalar as it is written, less its quotes and escapes.
    #[inline]
    pub(in crate::scalar) fn scalar(&self, node: usize) -> Cow<'a, str> {
        let Node { kind, start, end, .. } = self.nodes[node];
        let text = &self.text[start as usize..end as usize];
        if kind == Kind::Escaped { unescape(text).into() } else { text.into() }
    }

    /// Writes a value as Hive returns it, with text unquoted. Returns false for null.
    pub(in crate::scalar) fn write_result(&self, node: usize, out: &mut String) -> bool {
        match self.kind(node) {
            Kind::Null => return false,
            Kind::Text | Kind::Escaped => out.push_str(&self.scalar(node)),
            _ => self.write(node, out),
        }
        true
    }

    pub(super) fn write_array(&self, nodes: impl Iterator<Item = usize>, out: &mut String) {
        out.push('[');
        for (index, node) in nodes.enumerate() {
            out.extend((index > 0).then_some(','));
            self.write(node, out);
        }
        out.push(']');
    }

    /// Writes compact JSON, with numbers as Java prints them.
    fn write(&self, node: usize, out: &mut String) {
        match (self.kind(node), &*self.scalar(node)) {
            (Kind::Integer, "-0") => out.push('0'),
            (Kind::Null | Kind::Boolean | Kind::Integer, text) => out.push_str(text),
            (Kind::Real, text) => print::double(text.parse().unwrap_or(f64::NAN), out),
            (Kind::Text | Kind::Escaped, text) => {
                out.push('"');
                escape(text, |_| false, out);
                out.push('"');
            }
            (Kind::Array, _) => self.write_array(self.children(node), out),
            (Kind::Object, _) => {
                // A repeated key keeps its first place and its last value.
                let mut values: HashMap<_, _> =
                    self.members(node).map(|(key, value)| (self.scalar(key), value)).collect();
                out.push('{');
                for (key, _) in self.members(node) {
                    let Some(value) = values.remove(&self.scalar(key)) else { continue };
                    out.extend((key > node + 1).then_some(','));
                    self.write(key, out);
                    out.push(':');
                    self.write(value, out);
                }
                out.push('}');
            }
        }
    }
}

/// Writes the inside of a JSON or Java string literal, with `\u` codes for the characters that
/// need them and for those that `also` takes.
pub(in crate::scalar) fn escape(text: &str, also: impl Fn(char) -> bool, out: &mut String) {
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\u{C}' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            _ if character < ' ' || also(character) => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    _ = write!(out, "\\u{unit:04X}");
                }
            }
            _ => out.push(character),
        }
    }
}

/// Reads the inside of a JSON string.
pub(in crate::scalar) fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    let unit_at = |rest: &mut &str| {
        let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
        *rest = &rest[6..];
        Some(unit)
    };
    while let Some(start) = rest.find('\\') {
        text.push_str(&rest[..start]);
        rest = &rest[start..];
        let before = rest.len();
        let units = std::iter::from_fn(|| unit_at(&mut rest));
        // Java writes half of a surrogate pair as a question mark.
        text.extend(char::decode_utf16(units).map(|character| character.unwrap_or('?')));
        if rest.len() == before {
            let mut after = rest[1..].chars();
            text.extend(after.next().map(|escaped| match escaped {
                'b' => '\u{8}',
                't' => '\t',
                'n' => '\n',
                'f' => '\u{C}',
                'r' => '\r',
                other => other,
            }));
            rest = after.as_str();
        }
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 20, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec(("[a-c\"\\\\\n]{0,2}", inner), 0..4)
                    .prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_read_is_written_back(value in values()) {
            let (text, mut written) = (format!("{value:#}"), String::new());
            let mut document = Document::default();
            prop_assert!(document.read(&text));
            document.write(0, &mut written);
            prop_assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), value);
        }

        #[test]
        fn a_container_cut_short_is_malformed(value in values(), cut in any::<prop::sample::Index>()) {
            let text = format!("[{value}]");
            prop_assert!(!Document::default().read(&text[..text.floor_char_boundary(cut.index(text.len()))]));
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Document::default().read(&nested(MAX_DEPTH)));
        assert!(!Document::default().read(&nested(1_000_000)));
    }
}
