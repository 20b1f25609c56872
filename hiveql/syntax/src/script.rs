//! Scripts to statements.

use skep_model::Quoting;

use crate::lexer::{Lexer, Token};

/// One statement of a script, from its first word, without its semicolon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    pub text: &'a str,
    /// The script's line on which `text` starts, from 1.
    pub line: u32,
    /// Whether a semicolon ended it. Only the last statement can lack one.
    pub terminated: bool,
}

/// Splits a script at its semicolons, leaving out statements that are empty.
pub fn split(script: &str, quoting: Quoting) -> Vec<ScriptStatement<'_>> {
    let mut lexer = Lexer::new(script, quoting);
    let mut statements = Vec::new();
    while let Some(first) = lexer.find(|token| !token.is(";")) {
        let mut end = first.end();
        if takes_raw_text(&first, quoting) {
            end += RawText::read(&script[end..]).length;
            lexer.skip_to(end);
        }
        let terminated = lexer.any(|token| {
            if !token.is(";") {
                end = token.end();
            }
            token.is(";")
        });
        let text = script[first.offset..end].trim_end();
        statements.push(ScriptStatement { text, line: first.position.line, terminated });
    }
    statements
}

/// Whether a shell has read enough: nothing but blanks and comments follows the last semicolon.
pub fn is_complete(input: &str, quoting: Quoting) -> bool {
    split(input, quoting).last().is_none_or(|statement| statement.terminated)
}

/// PostgreSQL's drivers put quoted values into SET, so there its strings must end where SQL's do.
fn takes_raw_text(command: &Token, quoting: Quoting) -> bool {
    command.is_any(&["dfs", "add", "source", "!"])
        || (command.is("set") && quoting != Quoting::Standard)
}

/// The argument of a command such as SET or `dfs`, in which `/*` is a path and a lone quote is
/// just a character.
pub(crate) struct RawText {
    /// Without comments.
    pub value: String,
    /// The bytes before the semicolon that ends it, or before the end of the text.
    pub length: usize,
}

impl RawText {
    pub fn read(text: &str) -> Self {
        let mut value = String::new();
        let mut rest = text;
        while let Some(ch) = rest.chars().next().filter(|ch| *ch != ';') {
            if rest.starts_with("--") && value.ends_with(char::is_whitespace) {
                rest = &rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..];
                continue;
            }
            let length = match ch {
                '\\' if rest.starts_with("\\;") => {
                    rest = &rest[1..];
                    1
                }
                '\'' | '"' => match rest[1..].find([ch, '\n']) {
                    Some(at) if rest[1 + at..].starts_with(ch) => at + 2,
                    _ => 1,
                },
                _ => ch.len_utf8(),
            };
            value.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        Self { value, length: text.len() - rest.len() }
    }
}
