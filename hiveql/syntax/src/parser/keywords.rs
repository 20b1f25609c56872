//! Which words can be names.
//!
//! Each Hive version reserved more words, and scripts written for older ones have columns called
//! `date`, `user` or `time`. So a word is reserved here only if the grammar needs it to be.

use crate::lexer::{Kind, Token};

const RESERVED: &[&str] = &[
    "all",
    "and",
    "as",
    "between",
    "by",
    "case",
    "create",
    "cross",
    "distinct",
    "div",
    "else",
    "except",
    "exists",
    "false",
    "from",
    "having",
    "in",
    "inner",
    "insert",
    "intersect",
    "into",
    "is",
    "join",
    "lateral",
    "like",
    "not",
    "null",
    "on",
    "or",
    "select",
    "table",
    "tablesample",
    "then",
    "true",
    "union",
    "using",
    "when",
    "where",
    "with",
];

/// These can be names, but after an expression or a table they carry the statement on.
const CONTINUATIONS: &[&str] = &[
    "end",
    "for",
    "full",
    "group",
    "grouping",
    "left",
    "map",
    "minus",
    "natural",
    "order",
    "outer",
    "over",
    "partition",
    "qualify",
    "reduce",
    "regexp",
    "right",
    "rlike",
    "set",
    "values",
    "window",
];

/// The words that need quotes to be names everywhere.
pub fn reserved_words() -> impl Iterator<Item = &'static str> {
    RESERVED.iter().chain(CONTINUATIONS).copied()
}

pub(super) fn is_reserved(token: &Token) -> bool {
    token.kind == Kind::Word && token.is_any(RESERVED)
}

pub(super) fn is_name(token: &Token) -> bool {
    matches!(token.kind, Kind::Word | Kind::QuotedName) && !is_reserved(token)
}

/// Whether a token is an alias though no AS comes before it.
pub(super) fn is_bare_alias(token: &Token, next: &Token) -> bool {
    let starts_clause = token.is_any(CONTINUATIONS)
        || next.is("by")
        || (token.is_any(&["semi", "anti"]) && next.is("join"))
        || (token.is("fetch") && next.is_any(&["first", "next"]))
        || (token.is_any(&["limit", "offset"])
            && (matches!(next.kind, Kind::Number | Kind::Placeholder)
                || next.is_any(&["(", "all", "-"])));
    is_name(token) && !starts_clause
}
