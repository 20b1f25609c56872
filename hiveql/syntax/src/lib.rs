//! HiveQL text to statements: the first step of every statement's path.

pub mod ast;

use skep_model::{Quoting, Result, bail};

use crate::ast::{Expr, ObjectName, Statement};

/// The longest statement, in bytes.
pub const MAX_STATEMENT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    /// Every name in the statement that may be a table's. Some are names of CTEs.
    pub tables: Vec<ObjectName>,
    pub parameter_count: usize,
}

/// Parses one statement, which may end with a semicolon.
pub fn parse(text: &str, quoting: Quoting) -> Result<Parsed> {
    Parser::new(text, quoting)?.statement()
}

/// Parses a stored expression, such as a column's default.
pub fn parse_expr(_text: &str, _quoting: Quoting) -> Result<Expr> {
    bail!(Unsupported, "parsing")
}

/// One statement of a script, without its semicolon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    pub text: &'a str,
    /// The script's line on which `text` starts, from 1.
    pub line: u32,
    /// Whether a semicolon ended it. Only the last statement can lack one.
    pub terminated: bool,
}

/// Splits a script at its semicolons, leaving out statements that are empty.
pub fn split(_script: &str, _quoting: Quoting) -> Vec<ScriptStatement<'_>> {
    Vec::new()
}

/// Whether a shell has read enough: nothing but blanks and comments follows the last semicolon.
pub fn is_complete(input: &str, quoting: Quoting) -> bool {
    split(input, quoting).last().is_none_or(|statement| statement.terminated)
}

/// A cursor over one statement's tokens, with which an extension can read a statement of its own.
pub struct Parser<'a> {
    _text: &'a str,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, _quoting: Quoting) -> Result<Self> {
        Ok(Self { _text: text })
    }

    /// Reads the whole text as one of Skep's own statements, wherever the cursor is.
    pub fn statement(self) -> Result<Parsed> {
        bail!(Unsupported, "parsing")
    }

    /// Goes back to the first token.
    pub fn rewind(&mut self) {}

    /// Takes these lower-case words and symbols, such as `"create search index"`, if all are next.
    pub fn eat(&mut self, _phrase: &str) -> bool {
        false
    }

    pub fn expect(&mut self, _phrase: &str) -> Result<()> {
        bail!(Unsupported, "parsing")
    }

    pub fn identifier(&mut self) -> Result<ast::Ident> {
        bail!(Unsupported, "parsing")
    }

    pub fn object_name(&mut self) -> Result<ObjectName> {
        bail!(Unsupported, "parsing")
    }

    pub fn string(&mut self) -> Result<String> {
        bail!(Unsupported, "parsing")
    }

    pub fn expect_end(&mut self) -> Result<()> {
        bail!(Unsupported, "parsing")
    }
}
