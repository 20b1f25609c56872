//! Text to tokens.
//!
//! sqlparser's tokenizer finds the words, strings and comments. It is fed a small window of text
//! at a time, because its own tokens take some hundred bytes each, one for every blank. Where
//! HiveQL ends a token elsewhere (`1e3BD`, `array<array<int>>`), the next window starts there.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token as Raw, TokenWithSpan, Tokenizer, Whitespace};

use skep_model::{Position, Quoting};

const WINDOW_BYTES: usize = 512;

/// The end of a window can change how this many tokens before it are read, as in `1e+5`.
const UNSETTLED_TOKENS: usize = 3;

const LONG_SYMBOLS: [&str; 8] = ["<=>", "<=", ">=", "<>", "!=", "==", "||", "::"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    QuotedName,
    Number,
    String,
    /// `?`, or `$` and what follows it.
    Placeholder,
    Symbol,
    /// A string, name or comment that is never closed. It runs to the end of the text.
    Unclosed,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes from the start of the text.
    pub offset: usize,
    pub position: Position,
}

impl Token<'_> {
    /// Whether this is the given symbol or unquoted lower-case word.
    pub fn is(&self, expected: &str) -> bool {
        self.text.eq_ignore_ascii_case(expected)
    }

    pub fn is_any(&self, expected: &[&str]) -> bool {
        expected.iter().any(|word| self.is(word))
    }

    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

#[derive(Debug)]
struct HiveDialect(Quoting);

impl Dialect for HiveDialect {
    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        is_name_part(ch)
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '`' || (ch == '"' && self.0 != Quoting::Hive)
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.0 != Quoting::Standard
    }

    fn supports_dollar_placeholder(&self) -> bool {
        self.0 != Quoting::Standard
    }

    /// PostgreSQL's clients write `E'..'` under either quoting, and in Hive it would be an error.
    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        self.0 == Quoting::Standard
    }
}

fn is_name_part(ch: char) -> bool {
    ch.is_alphanumeric() || ch == '_'
}

/// The value of a string token in any of PostgreSQL's forms: `'a'`, `E'a'`, `$$a$$`.
pub(crate) fn standard_string(text: &str) -> Option<String> {
    match Tokenizer::new(&HiveDialect(Quoting::Standard), text).tokenize().ok()?.pop()? {
        Raw::SingleQuotedString(value) | Raw::EscapedStringLiteral(value) => Some(value),
        Raw::DollarQuotedString(string) => Some(string.value),
        _ => None,
    }
}

/// Yields every token but blanks and comments.
pub(crate) struct Lexer<'a> {
    text: &'a str,
    dialect: HiveDialect,
    offset: usize,
    position: Position,
    previous: Option<Token<'a>>,
    /// The rest of the window, last token first, each with its length in bytes.
    window: Vec<(Raw, usize)>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, quoting: Quoting) -> Self {
        let position = Position { line: 1, column: 1 };
        let offset = text.len() - text.trim_start_matches('\u{feff}').len();
        let dialect = HiveDialect(quoting);
        Self { text, dialect, offset, position, previous: None, window: Vec::new() }
    }

    pub fn end_token(&self) -> Token<'a> {
        Token { kind: Kind::End, text: "", offset: self.offset, position: self.position }
    }

    /// Passes over text that is not SQL.
    pub fn skip_to(&mut self, offset: usize) {
        self.window.clear();
        self.advance(offset - self.offset);
    }

    fn advance(&mut self, length: usize) {
        for ch in self.text[self.offset..][..length].chars() {
            self.position = match ch {
                '\n' => Position { line: self.position.line.saturating_add(1), column: 1 },
                _ => Position { column: self.position.column.saturating_add(1), ..self.position },
            };
        }
        self.offset += length;
    }

    /// Leaves the window empty if the very next token is malformed.
    fn fill_window(&mut self) {
        let rest = &self.text[self.offset..];
        let mut size = WINDOW_BYTES;
        loop {
            let text = &rest[..rest.floor_char_boundary(size)];
            let mut tokens = Vec::new();
            // After an error the tokens before it remain, and a later window starts at it.
            let failed = Tokenizer::new(&self.dialect, text)
                .with_unescape(false)
                .tokenize_with_location_into_buf(&mut tokens)
                .is_err();
            let is_last = text.len() == rest.len();
            if !is_last && !failed {
                tokens.truncate(tokens.len().saturating_sub(UNSETTLED_TOKENS));
            }
            if is_last || !tokens.is_empty() {
                self.window = with_lengths(text, tokens);
                self.window.reverse();
                return;
            }
            size *= 2;
        }
    }

    fn follows(&self, test: impl Fn(&Token) -> bool) -> bool {
        self.previous.is_some_and(|token| token.end() == self.offset && test(&token))
    }

    /// The kind and length of a token that starts with a digit or a dot.
    fn numeric(&self, rest: &str) -> (Kind, usize) {
        let span = |from: usize, test: fn(char) -> bool| {
            rest[from..].find(|ch| !test(ch)).map_or(rest.len(), |length| from + length)
        };
        let digits = |from| span(from, |ch| ch.is_ascii_digit());
        let integer = digits(0);
        if integer == 0 {
            let is_field = self.follows(|token| {
                matches!(token.kind, Kind::Word | Kind::QuotedName) || token.is_any(&[")", "]"])
            });
            if is_field || digits(1) == 1 {
                return (Kind::Symbol, 1);
            }
        } else if self.follows(|token| token.is(".")) {
            return (Kind::Word, span(0, is_name_part));
        }

        let mut end = if rest[integer..].starts_with('.') { digits(integer + 1) } else { integer };
        if let Some(exponent) = rest[end..].strip_prefix(['e', 'E']) {
            let first_digit = end + 1 + usize::from(exponent.starts_with(['+', '-']));
            if digits(first_digit) > first_digit {
                end = digits(first_digit);
            }
        }
        let word_end = span(end, is_name_part);
        match rest[end..word_end].to_ascii_uppercase().as_str() {
            "" | "D" | "BD" | "F" => (Kind::Number, word_end),
            "Y" | "S" | "L" if end == integer => (Kind::Number, word_end),
            _ if rest[..end].chars().all(is_name_part) => (Kind::Word, word_end),
            _ => (Kind::Number, end),
        }
    }

    /// What the text at the cursor is in HiveQL, or no kind for a blank or a comment.
    fn classify(&self, raw: &Raw, length: usize) -> (Option<Kind>, usize) {
        let rest = &self.text[self.offset..];
        let (kind, length) = match raw {
            // A comment also ends at a carriage return, which is all that some files have.
            Raw::Whitespace(Whitespace::SingleLineComment { .. }) => {
                let text = &rest[..length];
                return (None, text.trim_end().find('\r').unwrap_or(length));
            }
            Raw::Whitespace(_) | Raw::Char('\u{feff}') => return (None, length),
            _ if rest.starts_with(|ch: char| ch == '.' || ch.is_ascii_digit()) => {
                self.numeric(rest)
            }
            Raw::Word(word) if word.quote_style.is_some() => (Kind::QuotedName, length),
            Raw::Word(_) => (Kind::Word, length),
            // HiveQL has no `x'..'` or `n'..'`: the letter is a name.
            Raw::HexStringLiteral(_) | Raw::NationalStringLiteral(_) => (Kind::Word, 1),
            Raw::SingleQuotedString(_)
            | Raw::DoubleQuotedString(_)
            | Raw::EscapedStringLiteral(_)
            | Raw::DollarQuotedString(_) => (Kind::String, length),
            Raw::Placeholder(_) => (Kind::Placeholder, length),
            Raw::Char(_) => (Kind::Symbol, length),
            _ => {
                let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                (Kind::Symbol, long.map_or(1, |symbol| symbol.len()))
            }
        };
        (Some(kind), length)
    }
}

/// sqlparser places tokens by line and column alone.
fn with_lengths(text: &str, tokens: Vec<TokenWithSpan>) -> Vec<(Raw, usize)> {
    let mut chars = text.chars();
    let mut at = Location::new(1, 1);
    let measure = |TokenWithSpan { token, span }| {
        let mut length = 0;
        while at != span.end
            && let Some(ch) = chars.next()
        {
            length += ch.len_utf8();
            at = match ch {
                '\n' => Location::new(at.line + 1, 1),
                _ => Location::new(at.line, at.column + 1),
            };
        }
        (token, length)
    };
    tokens.into_iter().map(measure).collect()
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        while self.offset < self.text.len() {
            let rest = &self.text[self.offset..];
            // sqlparser takes `._` only after a word, and HiveQL has `a[0]._c1`.
            if self.window.is_empty() && !rest.starts_with("._") {
                self.fill_window();
            }
            let (kind, length) = match self.window.pop() {
                Some((raw, raw_length)) => {
                    let (kind, length) = self.classify(&raw, raw_length);
                    if length != raw_length {
                        self.window.clear();
                    }
                    (kind, length)
                }
                None if rest.starts_with('.') => (Some(Kind::Symbol), 1),
                None => (Some(Kind::Unclosed), rest.len()),
            };
            let (offset, position) = (self.offset, self.position);
            self.advance(length);
            if let Some(kind) = kind {
                self.previous = Some(Token { kind, text: &rest[..length], offset, position });
                return self.previous;
            }
        }
        None
    }
}
