//! The parts of a URL, as `java.net.URL` finds them. It decodes and normalises nothing.

use skep_expr::{Typed, Udf, udf};
use skep_model::HiveType;

use super::bind::Param::AsText;
use super::bind::call;
use super::kernel::pieces;
use super::scalar;
use crate::{Function, java};

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "parse_url(url, part[, key])",
    "A URL's 'PROTOCOL', 'AUTHORITY', 'USERINFO', 'HOST', 'PATH', 'QUERY', 'FILE' or 'REF'. With \
     'QUERY' and a key, that parameter's value.",
    2..=3,
    |args, ctx| call(PARSE_URL, args, &[AsText], HiveType::String, ctx),
)];

/// The schemes that Java has a handler for. A URL with any other is malformed.
const SCHEMES: [&str; 7] = ["http", "https", "ftp", "file", "mailto", "jar", "netdoc"];

struct Url<'a> {
    scheme: &'static str,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: &'a str,
    /// The path and the query.
    file: &'a str,
    fragment: Option<&'a str>,
}

/// The text before the first `mark`, and the text after it.
fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = match java::trim(text).split_once(':')? {
            (prefix, rest) if prefix.eq_ignore_ascii_case("url") => rest.split_once(':')?,
            parts => parts,
        };
        let scheme = SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
        let (file, fragment) = cut(rest, '#');
        let mut url = Self { scheme, authority: None, user: None, host: "", file, fragment };
        let Some(rest) = file.strip_prefix("//").filter(|rest| !rest.starts_with("//")) else {
            return Some(url);
        };
        let end = rest.bytes().position(|byte| matches!(byte, b'/' | b'?')).unwrap_or(rest.len());
        let authority;
        (authority, url.file) = rest.split_at(end);
        url.authority = Some(authority);
        let address = match cut(authority, '@') {
            (_, Some(address)) if address.contains('@') => return Some(url),
            (user, Some(address)) => {
                url.user = Some(user);
                address
            }
            (address, None) => address,
        };
        let host_end = match address.starts_with('[') {
            true => address.find(']')? + 1,
            false => address.find(':').unwrap_or(address.len()),
        };
        let port;
        (url.host, port) = address.split_at(host_end);
        let is_port = |port: &str| port.parse::<i32>().is_ok_and(|port| port >= -1);
        (matches!(port, "" | ":") || port.strip_prefix(':').is_some_and(is_port)).then_some(url)
    }

    fn part(&self, name: &str) -> Option<&'a str> {
        match name {
            "PROTOCOL" => Some(self.scheme),
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user,
            "HOST" => Some(self.host),
            "PATH" => Some(cut(self.file, '?').0),
            "QUERY" => cut(self.file, '?').1,
            "FILE" => Some(self.file),
            "REF" => self.fragment,
            _ => None,
        }
    }

    fn parameter(&self, key: &str) -> Option<&'a str> {
        self.part("QUERY")?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

const PARSE_URL: Udf = udf!("parse_url", |args| {
    let (part, key) = (args.text(1), (args.len() == 3).then(|| args.text(2)));
    pieces(args, |row, text| {
        Ok(Url::parse(text).and_then(|url| match (part.value(row), key) {
            (part, None) => url.part(part),
            ("QUERY", Some(key)) => url.parameter(key.value(row)),
            _ => None,
        }))
    })
})
.costly();

/// One column of `parse_url_tuple`, whose parts include `QUERY:key`. Both arguments are STRING.
pub(crate) fn url_part(url: Typed, part: Typed) -> Typed {
    const URL_PART: Udf = udf!("url_part", |args| {
        let part = args.text(1);
        pieces(args, |row, text| {
            Ok(Url::parse(text).and_then(|url| match part.value(row).strip_prefix("QUERY:") {
                Some(key) => url.parameter(key),
                None => url.part(part.value(row)),
            }))
        })
    });
    URL_PART.call([url, part], HiveType::String)
}
