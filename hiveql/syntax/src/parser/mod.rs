//! The cursor over tokens that every part of the grammar shares, and the limits that it keeps.

mod alter;
mod call;
mod command;
mod constraint;
mod control;
mod create;
mod expr;
mod format;
mod from;
mod keywords;
mod literal;
mod postgres;
mod primary;
mod query;
mod show;
mod statement;
mod types;
mod write;

use std::str::FromStr;

use skep_model::{Error, Position, Properties, Quoting, Result, bail, error};

pub use self::keywords::reserved_words;
pub use self::postgres::EQUALS_ANY;
use crate::ast::{Expr, Ident, ObjectName, Written};
use crate::lexer::{Kind, Lexer, Token, standard_string};
use crate::quote::unescape;
use crate::{MAX_DEPTH, MAX_STATEMENT_BYTES};

/// How many tokens' worth of tree the forms that repeat an operand, such as LIKE ANY, may add.
const MAX_COPIED_TOKENS: usize = 4 << 20;

/// A cursor over one statement's tokens, with which an extension can read a statement of its own.
pub struct Parser<'a> {
    text: &'a str,
    quoting: Quoting,
    /// The last is [`Kind::End`].
    tokens: Vec<Token<'a>>,
    /// For each token, whether it is a parenthesis that opens a query.
    opens_query: Vec<bool>,
    /// What stands in for the parameters.
    pub(crate) arguments: &'a [Expr],
    state: State,
}

#[derive(Default)]
struct State {
    next: usize,
    /// The level of the node being read, and the deepest level under the current operator chain.
    depth: usize,
    deepest: usize,
    copied_tokens: usize,
    tables: Vec<ObjectName>,
    calls: Vec<Ident>,
    parameter_count: usize,
    /// `*` cannot be expanded over a UNIQUEJOIN whose tables were put in another order.
    has_star: bool,
    reordered_join: Option<Position>,
}

/// A point from which to measure how much has been read.
#[derive(Clone, Copy)]
struct Mark(usize);

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, quoting: Quoting) -> Result<Self> {
        if text.len() > MAX_STATEMENT_BYTES {
            bail!(
                Limit,
                "the statement has {} bytes, and the limit is {MAX_STATEMENT_BYTES}",
                text.len()
            );
        }
        let mut lexer = Lexer::new(text, quoting);
        let mut tokens = Vec::new();
        let mut open = 0usize;
        for token in &mut lexer {
            tokens.push(token);
            open = (open + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
            // The parser will refuse the statement before it gets this far.
            if open > 2 * MAX_DEPTH {
                break;
            }
        }
        tokens.push(lexer.end_token());
        let opens_query = query::find_subqueries(&tokens);
        Ok(Self { text, quoting, tokens, opens_query, arguments: &[], state: State::default() })
    }

    /// Goes back to the first token.
    pub fn rewind(&mut self) {
        self.state = State::default();
    }

    /// Where the next token starts.
    pub fn position(&self) -> Position {
        self.peek().position
    }

    /// Whether these lower-case words and symbols, such as `"create search index"`, are next.
    pub fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| self.look(ahead).is(word))
    }

    /// Takes a phrase if it is [next](Self::at).
    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.state.next += phrase.split(' ').count();
        }
        found
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        match phrase.split(' ').find(|word| !self.eat(word)) {
            Some(word) if word.starts_with(char::is_alphabetic) => {
                Err(self.expected(&word.to_uppercase()))
            }
            Some(symbol) => Err(self.expected(&format!("'{symbol}'"))),
            None => Ok(()),
        }
    }

    /// Nothing but semicolons may be left.
    pub fn expect_end(&mut self) -> Result<()> {
        let mut ended = false;
        while self.eat(";") {
            ended = true;
        }
        match self.peek().kind {
            Kind::End => Ok(()),
            _ if ended => Err(self.syntax_error("only one statement can be run at a time")),
            _ => Err(self.expected("the end of the statement")),
        }
    }

    /// The error for a next token that is not `what` the grammar needs.
    pub fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        let shown = &token.text[..token.text.floor_char_boundary(40)];
        let shown = shown.lines().next().unwrap_or_default();
        let cut = if shown.len() < token.text.len() { "..." } else { "" };
        let found = match token.kind {
            Kind::End => "the end of the statement".into(),
            Kind::Unclosed => {
                return self.syntax_error(&format!("{shown}{cut} is malformed or never closed"));
            }
            Kind::String | Kind::QuotedName => format!("{shown}{cut}"),
            _ => format!("'{shown}{cut}'"),
        };
        let error = self.syntax_error(&format!("expected {what}, found {found}"));
        if self.at("$ {") {
            return error
                .with_hint("this variable has no value; give it one with SET or --hivevar");
        }
        error
    }

    /// A name that is quoted, or not a reserved word.
    pub fn identifier(&mut self) -> Result<Ident> {
        if keywords::is_reserved(&self.peek()) {
            let hint = "put a name that is a reserved word in backticks";
            return Err(self.expected("a name").with_hint(hint));
        }
        self.any_name()
    }

    /// `name` or `database.name`.
    pub fn object_name(&mut self) -> Result<ObjectName> {
        let Ident { name, position } = self.identifier()?;
        let (database, name) = match name.split_once('.') {
            // Hive reads `a.b` in one pair of backticks as two names.
            Some((database, name)) => (Some(database.into()), name.into()),
            None if self.eat(".") => (Some(name), self.any_name()?.name),
            None => (None, name),
        };
        Ok(ObjectName { database, name, position })
    }

    /// A string literal, or several side by side, which are joined.
    pub fn string(&mut self) -> Result<String> {
        if self.peek().kind != Kind::String {
            return Err(self.expected("a string"));
        }
        let mut value = String::new();
        while let Token { kind: Kind::String, text, .. } = self.peek() {
            value += &if self.quoting == Quoting::Standard || text.starts_with(['e', 'E']) {
                standard_string(text).ok_or_else(|| self.expected("a string"))?
            } else {
                unescape(&text[1..text.len() - 1], text.chars().next())
            };
            self.advance();
        }
        Ok(value)
    }

    /// A number without a sign or a suffix.
    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let token = self.peek();
        if token.kind != Kind::Number {
            return Err(self.expected("a number"));
        }
        let number = token.text.parse().map_err(|_| self.expected("a whole number in range"))?;
        self.advance();
        Ok(number)
    }

    /// `('key'='value', ...)`
    pub fn properties(&mut self) -> Result<Properties> {
        let pairs = self.parenthesized_list(|parser| {
            let key = parser.string()?;
            parser.expect("=")?;
            Ok((key, parser.string()?))
        })?;
        Ok(pairs.into_iter().collect())
    }

    /// One or more items with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    /// Reads what follows a phrase, if the phrase is next.
    pub fn after<T>(
        &mut self,
        phrase: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| read(self)).transpose()
    }

    /// Reads a part of the statement, and keeps its text to be stored.
    pub fn written<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Written<T>> {
        let first = self.state.next;
        let tree = read(self)?;
        let tokens = &self.tokens[first..self.state.next];
        if let Some(token) = tokens.iter().find(|token| token.kind == Kind::Placeholder) {
            let error = error!(Invalid, "a stored definition cannot have parameters");
            return Err(error.at(token.position));
        }
        let start = self.tokens[first].offset;
        Ok(Written { tree, text: self.text[start..tokens.last().map_or(start, Token::end)].into() })
    }

    pub(crate) fn into_tables(self) -> Vec<ObjectName> {
        self.state.tables
    }

    fn look(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.state.next + ahead).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'a> {
        self.look(0)
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.state.next += usize::from(token.kind != Kind::End);
        token
    }

    pub fn at_end(&self) -> bool {
        self.peek().kind == Kind::End || self.at(";")
    }

    fn is_standard(&self) -> bool {
        self.quoting == Quoting::Standard
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Takes the first of the phrases that is next, and gives its meaning.
    fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| meaning.clone())
    }

    fn parenthesized<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = read(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    /// A name where no keyword could be meant, such as after a dot.
    fn any_name(&mut self) -> Result<Ident> {
        let Token { kind, text, position, .. } = self.peek();
        let name = match kind {
            Kind::Word => text.to_lowercase(),
            Kind::QuotedName if text.len() > 2 => {
                let quote = &text[..1];
                text[1..text.len() - 1].replace(&quote.repeat(2), quote).to_lowercase()
            }
            _ => return Err(self.expected("a name")),
        };
        self.advance();
        Ok(Ident { name, position })
    }

    /// `(a, b)`, or nothing.
    fn optional_names(&mut self) -> Result<Vec<Ident>> {
        if !self.at("(") || self.at_subquery() {
            return Ok(Vec::new());
        }
        self.parenthesized_list(Self::identifier)
    }

    /// `AS name`, a bare name, or nothing.
    fn optional_alias(&mut self) -> Result<Option<Ident>> {
        let is_alias = self.eat("as") || keywords::is_bare_alias(&self.peek(), &self.look(1));
        is_alias.then(|| self.identifier()).transpose()
    }

    /// The name of a table whose rows the statement reads or writes.
    fn table_name(&mut self) -> Result<ObjectName> {
        // To PostgreSQL's clients, each database that they can connect to holds all the tables.
        if self.is_standard() && self.look(1).is(".") && self.look(3).is(".") {
            self.state.next += 2;
        }
        let name = self.object_name()?;
        if self.at(".") {
            return Err(self.unsupported("a table name of three parts"));
        }
        self.state.tables.push(name.clone());
        Ok(name)
    }

    fn syntax_error(&self, message: &str) -> Error {
        error!(Syntax, "{message}").at(self.position())
    }

    fn unsupported(&self, feature: &str) -> Error {
        error!(Unsupported, "{feature} is not supported").at(self.position())
    }

    /// Refuses, under its own name, any of these phrases that is next.
    fn refuse(&self, context: &str, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => Err(self.unsupported(&format!("{context}{}", phrase.to_uppercase()))),
            None => Ok(()),
        }
    }

    /// Reads a child node. Every cycle in the grammar passes through here.
    #[recursive::recursive]
    fn nested<T>(&mut self, levels: usize, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_deepest = self.state.deepest;
        self.state.depth += levels;
        self.state.deepest = self.state.depth;
        let node = self.deepen(0).and_then(|()| read(self));
        self.state.depth -= levels;
        self.state.deepest = self.state.deepest.max(outer_deepest);
        node
    }

    /// Notes that all that was read in this node so far has become the child of an operator.
    fn deepen(&mut self, levels: usize) -> Result<()> {
        self.state.deepest += levels;
        if self.state.deepest > MAX_DEPTH {
            let error = error!(Limit, "the statement nests more than {MAX_DEPTH} levels deep");
            return Err(error.at(self.position()));
        }
        Ok(())
    }

    fn mark(&self) -> Mark {
        Mark(self.state.next + self.state.copied_tokens)
    }

    /// Allows `count` copies of what was read between two marks. Without a limit, copies of
    /// copies would grow exponentially.
    fn allow_copies(&mut self, from: Mark, to: Mark, count: usize) -> Result<()> {
        self.state.copied_tokens += (to.0 - from.0) * count;
        if self.state.copied_tokens > MAX_COPIED_TOKENS {
            let error = error!(Limit, "the statement expands to over {MAX_COPIED_TOKENS} tokens");
            return Err(error.at(self.position()));
        }
        Ok(())
    }
}
