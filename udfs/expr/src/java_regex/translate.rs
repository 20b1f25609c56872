//! From Java's pattern syntax to Rust's.

use std::fmt::Write;

pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END_SET: &str = r"\n\r\x{85}\x{2028}\x{2029}";

type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
pub(super) struct Translated {
    pub text: String,
    /// Uses lookaround, a back reference, an atomic group or a possessive quantifier.
    pub backtracks: bool,
    pub has_end_anchor: bool,
}

/// The flags that are applied here. Rust applies `i`.
#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unix_lines: bool,
    multiline: bool,
    dot_all: bool,
    unicode_case: bool,
    comments: bool,
    unicode_classes: bool,
}

enum Escape {
    Char(char),
    /// A bracketed class, which may also stand within another.
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    out: Translated,
    flags: Flags,
    /// The flags to go back to when each open group ends.
    outer_flags: Vec<Flags>,
    exact_end: bool,
}

/// Unless `exact_end`, `$` does not match before a final line break.
pub(super) fn translate(pattern: &str, exact_end: bool) -> Result<Translated> {
    let pattern = unquote(pattern);
    let mut translator = Translator {
        rest: &pattern,
        out: Translated::default(),
        flags: Flags::default(),
        outer_flags: vec![],
        exact_end,
    };
    while let Some(next) = translator.next_significant() {
        translator.item(next)?;
    }
    if translator.outer_flags.is_empty() {
        Ok(translator.out)
    } else {
        Err("unclosed group".into())
    }
}

/// Replaces each `\Q...\E` with its characters, escaped.
fn unquote(pattern: &str) -> String {
    let (mut out, mut chars) = (String::new(), pattern.chars());
    while let Some(next) = chars.next() {
        match (next, chars.as_str().strip_prefix('Q')) {
            ('\\', Some(quoted)) => {
                let (quoted, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
                quoted.chars().for_each(|c| _ = write!(out, r"\x{{{:x}}}", u32::from(c)));
                chars = rest.chars();
            }
            ('\\', None) => out.extend(std::iter::once('\\').chain(chars.next())),
            _ => out.push(next),
        }
    }
    out
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn next_significant(&mut self) -> Option<char> {
        loop {
            match self.next()? {
                '#' if self.flags.comments => self.rest = self.rest.split_once('\n')?.1,
                space if self.flags.comments && space.is_ascii_whitespace() => {}
                next => return Some(next),
            }
        }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let (text, rest) = self.rest.split_once(end).ok_or_else(|| format!("missing '{end}'"))?;
        self.rest = rest;
        Ok(text)
    }

    fn put(&mut self, text: &str) {
        self.out.text.push_str(text);
    }

    fn put_backtracking(&mut self, text: &str) {
        self.out.backtracks = true;
        self.put(text);
    }

    fn put_char(&mut self, c: char) {
        if c.is_alphanumeric() {
            self.out.text.push(c);
        } else {
            _ = write!(self.out.text, r"\x{{{:x}}}", u32::from(c));
        }
    }

    fn literal(&mut self, c: char) {
        let keeps_case = self.flags.ignore_case && !self.flags.unicode_case && !c.is_ascii();
        self.put(if keeps_case { "(?-i:" } else { "" });
        self.put_char(c);
        self.put(if keeps_case { ")" } else { "" });
    }

    fn item(&mut self, next: char) -> Result<()> {
        match next {
            '\\' => self.escape_outside_class()?,
            '[' => self.class()?,
            '(' => self.open_group()?,
            ')' => {
                self.flags = self.outer_flags.pop().ok_or("unmatched ')'")?;
                self.put(")");
            }
            '*' | '+' | '?' | '{' => self.quantifier(next)?,
            '|' => self.put("|"),
            '.' if self.flags.dot_all => self.put("(?s:.)"),
            '.' if self.flags.unix_lines => self.put(r"[^\n]"),
            '.' => self.put(&format!("[^{LINE_END_SET}]")),
            '^' if self.flags.multiline => self.put("(?mR:^)"),
            '^' => self.put(r"\A"),
            '$' if self.flags.multiline => self.put("(?mR:$)"),
            '$' => self.end_anchor(),
            other => self.literal(other),
        }
        Ok(())
    }

    fn end_anchor(&mut self) {
        self.out.has_end_anchor = true;
        if !self.exact_end {
            self.put(r"\z");
        } else if self.flags.unix_lines {
            self.put_backtracking(r"(?=\n?\z)");
        } else {
            self.put_backtracking(&format!(r"(?=(?:\r\n|[{LINE_END_SET}])?\z)(?!(?<=\r)\n)"));
        }
    }

    fn quantifier(&mut self, symbol: char) -> Result<()> {
        if symbol != '{' {
            self.out.text.push(symbol);
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let counts = self.until('}')?;
            self.put(&format!("{{{counts}}}"));
        } else {
            return Err("illegal repetition".into());
        }
        if self.eat("+") {
            self.put_backtracking("+");
        } else if self.eat("?") {
            self.put("?");
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<()> {
        self.outer_flags.push(self.flags);
        if let Some(kind) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind))
        {
            self.put_backtracking(&format!("({kind}"));
        } else if self.eat("?<") {
            let name = self.until('>')?;
            self.put(&format!("(?<{name}>"));
        } else if self.eat("?") {
            self.set_flags()?;
        } else {
            self.put("(");
        }
        Ok(())
    }

    /// What follows `(?` in `(?i-s)` or `(?i-s:`.
    fn set_flags(&mut self) -> Result<()> {
        let mut on = true;
        let end = loop {
            match self.next().ok_or("unclosed group")? {
                '-' => on = false,
                'i' => self.flags.ignore_case = on,
                'd' => self.flags.unix_lines = on,
                'm' => self.flags.multiline = on,
                's' => self.flags.dot_all = on,
                'u' => self.flags.unicode_case = on,
                'x' => self.flags.comments = on,
                'U' => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                end @ (')' | ':') => break end,
                other => return Err(format!("unknown flag '{other}'")),
            }
        };
        if end == ')' {
            self.outer_flags.pop();
        }
        self.put(if self.flags.ignore_case { "(?i" } else { "(?-i" });
        self.out.text.push(end);
        Ok(())
    }

    fn escape_outside_class(&mut self) -> Result<()> {
        match self.next().ok_or("a backslash ends the pattern")? {
            anchor @ ('A' | 'z' | 'b' | 'B') => self.put(&format!(r"\{anchor}")),
            'Z' => self.end_anchor(),
            'G' => self.put_backtracking(r"\G"),
            'R' => self.put(&format!(r"(?:\r\n|[\x0B\f{LINE_END_SET}])")),
            group @ '1'..='9' => self.put_backtracking(&format!(r"(?:\{group})")),
            'k' if self.eat("<") => {
                let name = self.until('>')?;
                self.put_backtracking(&format!(r"\k<{name}>"));
            }
            other => match self.escape(other)? {
                Escape::Char(c) => self.literal(c),
                Escape::Class(class) => self.put(&class),
            },
        }
        Ok(())
    }

    /// The escapes that mean the same within a class and outside one.
    fn escape(&mut self, letter: char) -> Result<Escape> {
        let set = match letter.to_ascii_lowercase() {
            short @ ('d' | 'w' | 's') if self.flags.unicode_classes => format!(r"\{short}"),
            'd' => "0-9".into(),
            'w' => "0-9A-Za-z_".into(),
            's' => r"\t-\r\x20".into(),
            'h' => r"\t\p{Zs}\x{180e}".into(),
            'v' => format!(r"\x0B\f{LINE_END_SET}"),
            'p' if self.eat("{") => property(self.until('}')?),
            'p' => property(&self.next().ok_or("missing property")?.to_string()),
            _ => return self.escaped_char(letter).map(Escape::Char),
        };
        Ok(Escape::Class(format!("[{}{set}]", if letter.is_uppercase() { "^" } else { "" })))
    }

    fn escaped_char(&mut self, letter: char) -> Result<char> {
        let code = match letter {
            't' => 0x09,
            'n' => 0x0a,
            'r' => 0x0d,
            'f' => 0x0c,
            'a' => 0x07,
            'e' => 0x1b,
            'c' => u32::from(self.next().ok_or("missing control character")?) ^ 64,
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                self.code(self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count(), 8)?
            }
            'x' if self.eat("{") => {
                u32::from_str_radix(self.until('}')?, 16).map_err(|_| "illegal escape")?
            }
            'x' => self.code(2, 16)?,
            'u' => match self.code(4, 16)? {
                high @ 0xd800..0xdc00 if self.eat(r"\u") => {
                    0x1_0000 + ((high & 0x3ff) << 10 | self.code(4, 16)? & 0x3ff)
                }
                code => code,
            },
            _ if letter.is_ascii_alphanumeric() => {
                return Err(format!(r"unknown escape \{letter}"));
            }
            _ => letter.into(),
        };
        // Text never holds half of a surrogate pair, so any other character that it lacks will do.
        Ok(char::from_u32(code).unwrap_or('\u{d7ff}'))
    }

    fn code(&mut self, length: usize, radix: u32) -> Result<u32> {
        let (digits, rest) = self.rest.split_at_checked(length).ok_or("illegal escape")?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).map_err(|_| "illegal escape".into())
    }

    fn class(&mut self) -> Result<()> {
        let mut depth = 0;
        let mut next = '[';
        loop {
            match next {
                '[' => {
                    depth += 1;
                    let open = if self.eat("^") { "[^" } else { "[" };
                    self.put(open);
                    if self.eat("]") {
                        self.put_char(']');
                    }
                }
                ']' => {
                    self.put("]");
                    depth -= 1;
                    if depth == 0 {
                        return Ok(());
                    }
                }
                '&' if self.eat("&") => self.put("&&"),
                first => self.class_range(first)?,
            }
            next = self.next_significant().ok_or("unclosed character class")?;
        }
    }

    fn class_range(&mut self, first: char) -> Result<()> {
        match self.class_member(first)? {
            Escape::Class(class) => self.put(&class),
            Escape::Char(low) => {
                self.put_char(low);
                if !self.rest.starts_with("-]") && !self.rest.starts_with("-[") && self.eat("-") {
                    let last = self.next().ok_or("unclosed character class")?;
                    let Escape::Char(high) = self.class_member(last)? else {
                        return Err("illegal character range".into());
                    };
                    self.put("-");
                    self.put_char(high);
                }
            }
        }
        Ok(())
    }

    fn class_member(&mut self, first: char) -> Result<Escape> {
        if first != '\\' {
            return Ok(Escape::Char(first));
        }
        let letter = self.next().ok_or("unclosed character class")?;
        self.escape(letter)
    }
}

/// The inside of the class that `\p{name}` stands for.
fn property(name: &str) -> String {
    match name {
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "ASCII" | "InBasicLatin" | "InBASIC_LATIN" => r"\x00-\x7f",
        "Alpha" => "A-Za-z",
        "Digit" => "0-9",
        "Alnum" => "0-9A-Za-z",
        "Punct" => r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
        "Graph" => r"\x21-\x7e",
        "Print" => r"\x20-\x7e",
        "Blank" => r"\t\x20",
        "Cntrl" => r"\x00-\x1f\x7f",
        "XDigit" => "0-9A-Fa-f",
        "Space" => r"\t-\r\x20",
        "javaLowerCase" => r"\p{Lowercase}",
        "javaUpperCase" => r"\p{Uppercase}",
        "javaLetter" => r"\p{L}",
        "javaDigit" => r"\p{Nd}",
        "javaLetterOrDigit" => r"\p{L}\p{Nd}",
        "javaWhitespace" => r"\t-\r\x1c-\x1f[\p{Z}&&[^\xa0\x{2007}\x{202f}]]",
        "InCombiningDiacriticalMarks" => r"\x{300}-\x{36f}",
        "InGreek" => r"\x{370}-\x{3ff}",
        "InCyrillic" => r"\x{400}-\x{4ff}",
        "InArabic" => r"\x{600}-\x{6ff}",
        "InHiragana" => r"\x{3040}-\x{309f}",
        "InKatakana" => r"\x{30a0}-\x{30ff}",
        "InCJKUnifiedIdeographs" | "InCJK_UNIFIED_IDEOGRAPHS" => r"\x{4e00}-\x{9fff}",
        _ => return format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
    }
    .into()
}
