//! Telling a catalog query from the engine's, and reading it with sqlparser.

use std::any::TypeId;
use std::cell::Cell;

use skep_model::{Error, Position, Quoting, Result, bail, error};
use sqlparser::ast::{Expr, Query};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::{Type, functions, relations};

const MAX_QUERY_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 100;
/// sqlparser builds chains of operators without recursion, but its trees are printed and dropped
/// with it.
const MAX_CHAINED_OPERATORS: usize = 2000;
/// It also backtracks, for a time that can double with each level of nesting.
const MAX_OPERANDS_READ: usize = 500_000;

/// Whether the statement is a query that reads a catalog table, or that reads no table and needs
/// a function or a type that only the catalogs have.
pub fn is_catalog_query(text: &str, quoting: Quoting) -> bool {
    let mut tokens = skep_syntax::tokens(text, quoting).peekable();
    let is_query =
        |first: &&str| ["select", "with", "("].iter().any(|it| first.eq_ignore_ascii_case(it));
    let Some(mut previous) = tokens.next().filter(is_query) else { return false };
    let (mut names_table, mut names_function) = (false, false);
    while let Some(token) = tokens.next().filter(|_| !names_table) {
        if token.starts_with(|c: char| c.is_ascii_alphabetic() || "\"`_".contains(c)) {
            let name = token.trim_matches(['"', '`']).to_ascii_lowercase();
            match tokens.peek() {
                Some(&"(") => names_function |= functions::is_about_the_server(&name),
                Some(&".") => names_table |= name == relations::INFORMATION_SCHEMA,
                _ => {
                    names_table |=
                        name.starts_with("pg_") && relations::find(None, &name).is_some();
                    names_function |= name.starts_with("reg")
                        && ["::", ".", "as"].iter().any(|it| previous.eq_ignore_ascii_case(it))
                        && Type::named(&name).is_some();
                }
            }
        }
        previous = token;
    }
    if !(names_table || (names_function && quoting == Quoting::Standard)) {
        return false;
    }
    // The names may have been those of a user's columns.
    let Ok(parsed) = skep_syntax::parse(text, quoting) else { return true };
    let mut tables = parsed.tables.iter();
    (names_function && quoting == Quoting::Standard && parsed.tables.is_empty())
        || tables.any(|table| relations::find(table.database.as_deref(), &table.name).is_some())
}

pub(crate) fn query(text: &str, quoting: Quoting) -> Result<Box<Query>> {
    if text.len() > MAX_QUERY_BYTES {
        bail!(Limit, "A catalog query may have at most {MAX_QUERY_BYTES} bytes");
    }
    let dialect = Bounded { quoting, operands: Cell::new(0), operators: Cell::new(0) };
    let tokens = Tokenizer::new(&dialect, text).tokenize_with_location();
    let tokens =
        tokens.map_err(|cause| error!(Syntax, "{}", cause.message).at(position(cause.location)))?;
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(simplified(tokens));
    let query = parser.parse_query().map_err(parse_error)?;
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF).map_err(parse_error)?;
    Ok(query)
}

pub(crate) fn position(Location { line, column }: Location) -> Position {
    Position { line: line as u32, column: column as u32 }
}

fn parse_error(cause: ParserError) -> Error {
    match cause {
        ParserError::RecursionLimitExceeded => {
            error!(Limit, "The catalog query nests too deeply, or has too many operators")
        }
        ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
            error!(Syntax, "{text}")
        }
    }
}

/// Drops what sqlparser reads in only some places, and changes nothing here: everything is in
/// `pg_catalog`, and all text sorts by its bytes.
fn simplified(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let is = |it: &TokenWithSpan, name: &str| matches!(&it.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    let mut kept: Vec<TokenWithSpan> = Vec::new();
    for next in tokens {
        match (&kept[..], &next.token) {
            ([.., schema], Token::Period) if is(schema, "pg_catalog") => _ = kept.pop(),
            ([.., collate], _)
                if is(collate, "collate")
                    && ["default", "c", "posix"].iter().any(|name| is(&next, name)) =>
            {
                _ = kept.pop()
            }
            ([.., word, open, _], Token::RParen)
                if is(word, "operator") && open.token == Token::LParen =>
            {
                _ = kept.drain(kept.len() - 3..kept.len() - 1);
            }
            _ => kept.push(next),
        }
    }
    kept
}

/// PostgreSQL's dialect, as far as queries need it, with limits on the parser's work.
#[derive(Debug)]
struct Bounded {
    quoting: Quoting,
    operands: Cell<usize>,
    operators: Cell<usize>,
}

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

fn count(counter: &Cell<usize>, limit: usize) -> Option<Result<Expr, ParserError>> {
    counter.update(|count| count + 1);
    (counter.get() > limit).then_some(Err(ParserError::RecursionLimitExceeded))
}

macro_rules! as_in_postgres {
    ($($method:ident($($argument:ident: $ty:ty)?) -> $result:ty;)*) => {
        $(fn $method(&self, $($argument: $ty)?) -> $result {
            POSTGRES.$method($($argument)?)
        })*
    };
}

impl Dialect for Bounded {
    as_in_postgres! {
        dialect() -> TypeId;
        is_identifier_start(ch: char) -> bool;
        is_identifier_part(ch: char) -> bool;
        get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        prec_value(precedence: Precedence) -> u8;
        supports_array_typedef_with_brackets() -> bool;
        supports_bitwise_shift_operators() -> bool;
        supports_comma_separated_trim() -> bool;
        supports_empty_projections() -> bool;
        supports_filter_during_aggregation() -> bool;
        supports_nested_comments() -> bool;
        supports_notnull_operator() -> bool;
        supports_string_escape_constant() -> bool;
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '"' || ch == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.quoting != Quoting::Standard
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        count(&self.operands, MAX_OPERANDS_READ)
    }

    fn parse_infix(&self, _: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        match left {
            Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_) => None,
            _ => count(&self.operators, MAX_CHAINED_OPERATORS),
        }
    }
}
