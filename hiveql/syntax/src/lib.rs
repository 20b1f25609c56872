//! HiveQL text to statements: the first step of every statement's path. It does no I/O.
//!
//! [`split`] cuts a script into statements, and [`parse`] reads one into the tree of [`ast`], by
//! recursive descent over sqlparser's tokens. The syntax of every Hive version is accepted.
//!
//! The parser never backtracks, so its time is linear in the text. No tree is deeper than
//! [`MAX_DEPTH`], so later steps may recurse over it; lists and chains of AND, OR, joins and set
//! operations are flat, and limited only by [`MAX_STATEMENT_BYTES`].

pub mod ast;
mod lexer;
mod parser;
mod postgres;
mod quote;
mod script;
#[cfg(test)]
mod tests;

use skep_model::{Quoting, Result, bail};

use crate::ast::{Expr, ObjectName, Statement};
pub use crate::parser::{EQUALS_ANY, Parser, reserved_words};
pub use crate::postgres::{array_elements, postgres_boolean};
pub use crate::quote::{quote_name, quote_string};
pub use crate::script::{ScriptStatement, is_complete, split};

/// The longest statement.
pub const MAX_STATEMENT_BYTES: usize = 16 << 20;

/// The deepest tree. An operator or a pair of parentheses is one level, and a SELECT is three.
pub const MAX_DEPTH: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    /// The names that the statement reads rows from or writes rows to. Some may be those of CTEs.
    pub tables: Vec<ObjectName>,
    pub parameter_count: usize,
}

/// Parses one statement, which may end with a semicolon.
pub fn parse(text: &str, quoting: Quoting) -> Result<Parsed> {
    Parser::new(text, quoting)?.statement()
}

/// As [`parse`], and gives the name and place of each function call too.
pub fn parse_with_calls(text: &str, quoting: Quoting) -> Result<(Parsed, Vec<ast::Ident>)> {
    Parser::new(text, quoting)?.statement_with_calls()
}

/// The text of each token, read only as far as it is asked for.
pub fn tokens(text: &str, quoting: Quoting) -> impl Iterator<Item = &str> {
    lexer::Lexer::new(text, quoting).map(|token| token.text)
}

/// Parses the text of a prepared statement, with `arguments` in place of its parameters.
pub fn parse_prepared(text: &str, quoting: Quoting, arguments: &[Expr]) -> Result<Parsed> {
    let mut parser = Parser::new(text, quoting)?;
    parser.arguments = arguments;
    let parsed = parser.statement()?;
    let (wanted, given) = (parsed.parameter_count, arguments.len());
    if wanted != given {
        bail!(Invalid, "the prepared statement takes {wanted} values, not {given}");
    }
    Ok(Parsed { parameter_count: 0, ..parsed })
}

/// Parses a stored expression, such as a column's default.
pub fn parse_expr(text: &str, quoting: Quoting) -> Result<Expr> {
    Ok(parse_condition(text, quoting)?.0)
}

/// As [`parse_expr`], with the names of the tables that its subqueries read.
pub fn parse_condition(text: &str, quoting: Quoting) -> Result<(Expr, Vec<ObjectName>)> {
    let mut parser = Parser::new(text, quoting)?;
    let expr = parser.expr()?;
    parser.expect_end()?;
    Ok((expr, parser.into_tables()))
}
