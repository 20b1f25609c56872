//! Hive's string escapes, and the quoting that keeps a name or a value from being read as SQL.

/// A name in backticks, which every [`Quoting`](skep_model::Quoting) reads alike.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string literal for [`Quoting::Hive`](skep_model::Quoting).
pub fn quote_string(value: &str) -> String {
    let mut literal = String::from('\'');
    for ch in value.chars() {
        match ch {
            '\'' | '\\' | ';' => literal.extend(['\\', ch]),
            '\n' => literal.push_str("\\n"),
            '\r' => literal.push_str("\\r"),
            '\t' => literal.push_str("\\t"),
            _ if ch.is_control() => literal.push_str(&format!("\\u{:04X}", u32::from(ch))),
            _ => literal.push(ch),
        }
    }
    literal.push('\'');
    literal
}

/// Resolves backslash escapes. In Hive `'a''b'` is two strings side by side, so a bare `quote`
/// within `text` is dropped.
pub(crate) fn unescape(text: &str, quote: Option<char>) -> String {
    let mut value = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find(|ch| ch == '\\' || Some(ch) == quote) {
        value.push_str(&rest[..at]);
        rest = &rest[at..];
        let length = if rest.starts_with('\\') { push_escape(rest, &mut value) } else { 1 };
        rest = &rest[length..];
    }
    value + rest
}

/// Returns the length of the escape at the start of `text`.
fn push_escape(text: &str, value: &mut String) -> usize {
    let number = |digits: &str, radix| {
        let is_plain = digits.chars().all(|digit| digit.is_digit(radix));
        u16::from_str_radix(digits, radix).ok().filter(|_| is_plain)
    };
    // Java's `\u` escapes are UTF-16 units, two of which may make one character.
    let unit = |at: usize| number(text.get(at..at + 6)?.strip_prefix("\\u")?, 16);
    if let Some(first) = unit(0) {
        let decoded = char::decode_utf16([first].into_iter().chain(unit(6))).next();
        let ch = decoded.and_then(Result::ok).unwrap_or('?');
        value.push(ch);
        return 6 * ch.len_utf16();
    }
    if let Some(code @ 0..128) = text.get(1..4).and_then(|digits| number(digits, 8)) {
        value.push(char::from(code as u8));
        return 4;
    }
    let Some(ch) = text[1..].chars().next() else {
        value.push('\\');
        return 1;
    };
    match ch {
        '0' => value.push('\0'),
        'b' => value.push('\u{8}'),
        'n' => value.push('\n'),
        'r' => value.push('\r'),
        't' => value.push('\t'),
        'Z' => value.push('\u{1a}'),
        // These keep their backslash, for LIKE.
        '%' | '_' => value.extend(['\\', ch]),
        _ => value.push(ch),
    }
    1 + ch.len_utf8()
}
