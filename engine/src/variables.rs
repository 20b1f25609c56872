//! Replacing `${name}` in a statement's text, before it is parsed.

use std::borrow::Cow;

use skep_model::{Result, bail};
use skep_syntax::MAX_STATEMENT_BYTES;

/// More passes than this are refused whatever the setting says, as each reads the whole text.
const MAX_DEPTH: usize = 1000;

/// Replaces each variable that `lookup` knows, and then those in the result, up to `depth` times
/// over. So `${a${b}}` works, and an unknown variable stays as it is.
pub(crate) fn substitute<'t, 'v>(
    text: &'t str,
    depth: usize,
    lookup: impl Fn(&str) -> Option<&'v str>,
) -> Result<Cow<'t, str>> {
    let depth = depth.min(MAX_DEPTH);
    let mut text = Cow::Borrowed(text);
    for _ in 0..=depth {
        match substitute_once(&text, &lookup)? {
            Some(replaced) => text = Cow::Owned(replaced),
            None => return Ok(text),
        }
    }
    bail!(Limit, "Variables refer to variables more than {depth} deep, or to themselves")
}

/// `None` if the text has no known variable.
fn substitute_once<'v>(
    text: &str,
    lookup: impl Fn(&str) -> Option<&'v str>,
) -> Result<Option<String>> {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices("${") {
        let rest = &text[start + 2..];
        let Some(length) = rest.find(['}', '$', ' ']) else { break };
        let name = rest[length..].starts_with('}').then(|| &rest[..length]);
        let Some(value) = name.and_then(&lookup) else { continue };
        replaced.push_str(&text[copied..start]);
        replaced.push_str(value);
        copied = start + length + 3;
        if replaced.len() > MAX_STATEMENT_BYTES {
            bail!(Limit, "Variables make the statement longer than {MAX_STATEMENT_BYTES} bytes");
        }
    }
    Ok((copied > 0).then(|| replaced + &text[copied..]))
}

#[cfg(test)]
mod tests {
    use skep_model::ErrorKind;

    use super::*;

    fn expand(text: &str) -> Result<String> {
        let lookup = |name: &str| match name {
            "a" => Some("1"),
            "x1" => Some("<${a}>"),
            "loop" => Some("${loop}"),
            "bomb" => Some("${bomb}${bomb}${bomb}${bomb}........................................"),
            _ => None,
        };
        substitute(text, 40, lookup).map(Cow::into_owned)
    }

    #[test]
    fn variables_nest_and_unknown_ones_stay() {
        assert_eq!(expand("${x${a}} é ${b} ${ a} $${a}${a").unwrap(), "<1> é ${b} ${ a} $1${a");
    }

    #[test]
    fn expansion_is_bounded() {
        for text in ["${loop}", "${bomb}"] {
            assert_eq!(expand(text).unwrap_err().kind, ErrorKind::Limit);
        }
    }
}
