//! Finding passwords and keys in properties, URLs and statements, to keep them from being shown.
//!
//! It reads plain text, not tokens, since a statement that cannot be parsed is recorded too. In
//! doubt it hides more.

use std::borrow::Cow;
use std::ops::Range;

use crate::Properties;

/// What stands in for a secret.
pub const HIDDEN: &str = "***";

const ENDINGS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "secretkey",
    "accesskey",
    "privatekey",
    "accountkey",
    "apikey",
];

/// Whether a setting, property or URL parameter of this name holds a secret.
pub fn is_secret_key(key: &str) -> bool {
    let words = key.split(|ch: char| !ch.is_ascii_alphabetic());
    let last = words.clone().rfind(|word| !word.is_empty()).unwrap_or_default();
    let letters = words.collect::<String>().to_ascii_lowercase();
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || ["pw", "pass"].iter().any(|word| last.eq_ignore_ascii_case(word))
}

/// The text with each secret replaced by [`HIDDEN`].
pub fn redact(text: &str) -> Cow<'_, str> {
    let secrets = find(text);
    if secrets.is_empty() {
        return text.into();
    }
    let (mut shown, mut next) = (String::new(), 0);
    for secret in secrets {
        shown.extend([&text[next..secret.start], HIDDEN]);
        next = secret.end;
    }
    (shown + &text[next..]).into()
}

/// A property's value as it may be shown.
pub fn redact_value<'a>(key: &str, value: &'a str) -> Cow<'a, str> {
    if is_secret_key(key) { HIDDEN.into() } else { redact(value) }
}

pub fn redact_properties(properties: &mut Properties) {
    for (key, value) in properties.iter_mut().filter(|(key, _)| *key != "comment") {
        *value = redact_value(key, value).into();
    }
}

/// Takes the secrets that `source` holds out of a message that may quote it.
pub fn scrub(message: &str, source: &str) -> String {
    const SHORTEST: usize = 4;
    const MOST: usize = 100;
    // A message cuts a long token short.
    const QUOTED_BYTES: usize = 32;
    let is_in_string = |secret: &Range<usize>| source[..secret.start].contains(['\'', '"']);
    let secrets = find(source).into_iter().take(MOST).filter(is_in_string);
    let secrets = secrets.map(|secret| &source[secret]).filter(|secret| secret.len() >= SHORTEST);
    secrets.fold(message.to_owned(), |message, secret| {
        let start = &secret[..secret.floor_char_boundary(QUOTED_BYTES)];
        message.replace(secret, HIDDEN).replace(start, HIDDEN)
    })
}

fn is_key_part(ch: char) -> bool {
    ch.is_ascii_alphanumeric() || matches!(ch, '_' | '.' | '-')
}

/// Where the secrets are, in order.
fn find(text: &str) -> Vec<Range<usize>> {
    let (mut secrets, mut next, mut first) = (Vec::new(), 0, None);
    let (mut previous, mut defines_user) = ("", false);
    while let Some(gap) = text[next..].find(is_key_part) {
        let start = next + gap;
        next = text[start..].find(|ch| !is_key_part(ch)).map_or(text.len(), |end| start + end);
        let (word, rest) = (&text[start..next], &text[next..]);
        // The value of a SET is raw text, blanks and all.
        let is_raw = first.get_or_insert(word).eq_ignore_ascii_case("set");
        let is = |name: &str| word.eq_ignore_ascii_case(name);
        let follows = |name: &str| previous.eq_ignore_ascii_case(name);
        defines_user |= (is("user") || is("role")) && (follows("create") || follows("alter"));
        previous = word;
        let secret = if defines_user && is("password") {
            // However it was mistyped.
            Some(rest.len() - rest.trim_start().len()..rest.len())
        } else if let Some(authority) = rest.strip_prefix("://") {
            url_password(authority).map(|secret| secret.start + 3..secret.end + 3)
        } else if is("thin") && rest.starts_with(':') {
            // Oracle's `jdbc:oracle:thin:user/password@host`.
            let login = &rest[..rest.find(['@', ' ', '\'', '"']).unwrap_or(0)];
            login.find('/').map(|slash| slash + 1..login.len())
        } else if is("aes_encrypt") || is("aes_decrypt") {
            rest.trim_start().starts_with('(').then_some(0..rest.len())
        } else if is("identified") {
            let value = rest.trim_start().get(..2).filter(|by| by.eq_ignore_ascii_case("by"));
            value.map(|_| rest.len() - rest.trim_start()[2..].trim_start().len()..rest.len())
        } else if word.len() > 1 && is_secret_key(word) {
            value_after(word, rest, is_raw)
        } else {
            None
        };
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            secrets.push(next + secret.start..next + secret.end);
            next += secret.end;
        }
    }
    secrets
}

/// The password in `user:password@host`.
fn url_password(rest: &str) -> Option<Range<usize>> {
    const LONGEST_LOGIN: usize = 2000;
    let url = rest[..rest.floor_char_boundary(LONGEST_LOGIN)].split([' ', '\'', '"', '?', ';']);
    let login = url.into_iter().next()?.rsplit_once('@')?.0;
    let (user, _) = login.split_once(':').filter(|(user, _)| !user.contains('/'))?;
    Some(user.len() + 1..login.len())
}

/// The value in `key=value`, `'key'='value'`, `"key": "value"`, `PASSWORD 'value'` and
/// `--password value`, given what follows the key.
fn value_after(key: &str, rest: &str, is_raw: bool) -> Option<Range<usize>> {
    let after_key = rest.strip_prefix(['\'', '"', '`']).unwrap_or(rest).trim_start();
    let is_to = is_raw && after_key.get(..3).is_some_and(|to| to.eq_ignore_ascii_case("to "));
    let assigned = if is_to { after_key.get(3..) } else { after_key.strip_prefix(['=', ':']) };
    let value = assigned.unwrap_or(rest).trim_start();
    let start = rest.len() - value.len();
    let is_argument = key.starts_with("--") || key.eq_ignore_ascii_case("password");
    if assigned.is_none() && !(is_argument && start > 0) {
        return None;
    }
    match value.chars().next()? {
        _ if is_raw => Some(start..rest.len()),
        quote @ ('\'' | '"' | '{') => {
            let inside = &value[1..];
            let end = inside.find(if quote == '{' { '}' } else { quote });
            // Where an escape or a second string may go on, its end depends on the quoting.
            let is_plain = |&end: &usize| {
                !inside[..end].contains('\\') && !inside[end + 1..].trim_start().starts_with(quote)
            };
            Some(start + 1..start + 1 + end.filter(is_plain).unwrap_or(inside.len()))
        }
        _ if value.starts_with("${") => None,
        _ if ["E'", "e'", "$$"].iter().any(|open| value.starts_with(open)) => {
            Some(start + 2..rest.len())
        }
        _ if assigned.is_none() && !key.starts_with("--") => None,
        _ => {
            let ends = |ch: char| ch.is_whitespace() || "&;'\"".contains(ch);
            Some(start..start + value.find(ends).unwrap_or(value.len()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_however_they_are_written() {
        for (text, shown) in [
            ("ALTER USER a PASSWORD x 'y';", "ALTER USER a PASSWORD ***"),
            ("a PASSWORD 'x y';", "a PASSWORD '***';"),
            (r"a PASSWORD 'x\' y'", "a PASSWORD '***"),
            ("a PASSWORD 'x''y'", "a PASSWORD '***"),
            ("a PASSWORD E'x'", "a PASSWORD E'***"),
            ("create user a identified by 'x'", "create user a identified by ***"),
            ("('dbcp.password' = 'x', 'a'='b')", "('dbcp.password' = '***', 'a'='b')"),
            ("{\"apiKey\": \"x\"}", "{\"apiKey\": \"***\"}"),
            ("SET fs.s3a.secret.key=x y;z", "SET fs.s3a.secret.key=***"),
            ("set hivevar:db_pw TO x", "set hivevar:db_pw TO ***"),
            (
                "'jdbc:mysql://h/d?user=a&password=x&b=1'",
                "'jdbc:mysql://h/d?user=a&password=***&b=1'",
            ),
            ("Driver=a;PWD={x;y};b", "Driver=a;PWD={***};b"),
            ("s3a://id:x/y@bucket/a", "s3a://id:***@bucket/a"),
            ("jdbc:oracle:thin:a/x@h:1521", "jdbc:oracle:thin:a/***@h:1521"),
            ("import --password x --table t", "import --password *** --table t"),
            ("SELECT aes_encrypt(a, 'x') FROM t", "SELECT aes_encrypt***"),
        ] {
            assert_eq!(redact(text), shown);
        }
    }

    #[test]
    fn other_text_is_left_as_it_is() {
        for text in [
            "SELECT password, token FROM t WHERE bypass = 1 AND tokenizer = 'é'",
            "SELECT password FROM hdfs://host:8020/a",
            "SET hive.exec.parallel=true",
            "--password-file /user/a/p",
            "password",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_message_loses_the_secrets_of_its_statement() {
        let statement = "CREATE TABLE t TBLPROPERTIES ('password' = 'hunter2' x)";
        assert_eq!(scrub("found 'hunter2'", statement), "found '***'");
        assert_eq!(scrub("no column other", "SELECT 1 WHERE token = other"), "no column other");
    }
}
