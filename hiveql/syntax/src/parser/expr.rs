//! Operators, with Hive's precedence.

use skep_model::{Position, Result};

use super::Parser;
use super::call::function;
use crate::ast::{BinaryOp, Expr, ExprKind, Literal};
use crate::lexer::Kind;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Equality,
    /// Also LIKE, IN and BETWEEN.
    Comparison,
    BitOr,
    BitAnd,
    Concat,
    Sum,
    Product,
    BitXor,
}

pub(super) fn node(kind: ExprKind, position: Position) -> Expr {
    Expr { kind, position }
}

pub(super) fn binary(left: Expr, op: BinaryOp, right: Expr, position: Position) -> Expr {
    node(ExprKind::Binary(Box::new(left), op, Box::new(right)), position)
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    let position = expr.position;
    if negated { node(ExprKind::Not(Box::new(expr)), position) } else { expr }
}

/// Joins one or more terms with AND or OR.
pub(super) fn chain(join: fn(Vec<Expr>) -> ExprKind, terms: Vec<Expr>, at: Position) -> Expr {
    match <[Expr; 1]>::try_from(terms) {
        Ok([only]) => only,
        Err(terms) => node(join(terms), at),
    }
}

const PREDICATES: &[&str] = &["like", "rlike", "regexp", "in", "between"];

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest)
    }

    /// An expression whose operators all bind tighter than `floor`.
    pub(super) fn expr_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(1, |parser| {
            let start = parser.mark();
            let mut left = parser.prefixed()?;
            while let Some(precedence) = parser.next_precedence().filter(|next| *next > floor) {
                parser.deepen(1)?;
                left = parser.infix(left, precedence, start)?;
            }
            Ok(left)
        })
    }

    /// The operator that is next, if it makes an [`ExprKind::Binary`].
    pub(super) fn binary_op(&self) -> Option<(BinaryOp, Precedence)> {
        Some(match self.peek().text {
            "=" | "==" => (BinaryOp::Eq, Precedence::Equality),
            "<>" | "!=" => (BinaryOp::NotEq, Precedence::Equality),
            "<=>" => (BinaryOp::NullSafeEq, Precedence::Equality),
            "<" => (BinaryOp::Lt, Precedence::Comparison),
            "<=" => (BinaryOp::LtEq, Precedence::Comparison),
            ">" => (BinaryOp::Gt, Precedence::Comparison),
            ">=" => (BinaryOp::GtEq, Precedence::Comparison),
            "|" => (BinaryOp::BitOr, Precedence::BitOr),
            "&" => (BinaryOp::BitAnd, Precedence::BitAnd),
            "||" => (BinaryOp::Concat, Precedence::Concat),
            "+" => (BinaryOp::Add, Precedence::Sum),
            "-" => (BinaryOp::Subtract, Precedence::Sum),
            "*" => (BinaryOp::Multiply, Precedence::Product),
            "/" => (BinaryOp::Divide, Precedence::Product),
            "%" => (BinaryOp::Modulo, Precedence::Product),
            "^" => (BinaryOp::BitXor, Precedence::BitXor),
            _ if self.peek().is("div") => (BinaryOp::IntegerDivide, Precedence::Product),
            _ => return None,
        })
    }

    fn next_precedence(&self) -> Option<Precedence> {
        let token = self.peek();
        if token.is(",") || token.is(")") {
            return None;
        }
        if let Some((_, precedence)) = self.binary_op() {
            return Some(precedence);
        }
        let predicate = self.look(usize::from(token.is_any(&["not", "!"])));
        if predicate.is_any(PREDICATES) || (self.is_standard() && predicate.is_any(&["ilike", "~"]))
        {
            Some(Precedence::Comparison)
        } else if token.is("and") {
            Some(Precedence::And)
        } else if token.is("or") {
            Some(Precedence::Or)
        } else if self.at("is distinct") || self.at("is not distinct") {
            Some(Precedence::Equality)
        } else {
            token.is("is").then_some(Precedence::Is)
        }
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let token = self.peek();
        let (wrap, floor): (fn(Box<Expr>) -> ExprKind, _) = match token.text {
            "-" => (ExprKind::Negate, Precedence::BitXor),
            "~" => (ExprKind::BitNot, Precedence::BitXor),
            "+" => (positive, Precedence::BitXor),
            _ if token.is_any(&["not", "!"]) => (ExprKind::Not, Precedence::Not),
            _ => return self.postfixed(),
        };
        self.advance();
        Ok(node(wrap(Box::new(self.expr_above(floor)?)), token.position))
    }

    fn infix(&mut self, left: Expr, precedence: Precedence, start: super::Mark) -> Result<Expr> {
        let position = self.position();
        if let Some((op, _)) = self.binary_op() {
            self.advance();
            let is_quantified = precedence <= Precedence::Comparison
                && self.peek().is_any(&["any", "some", "all"])
                && self.opens_query[self.state.next + 1];
            if is_quantified {
                let all = self.advance().is("all");
                let (value, query) = (Box::new(left), self.subquery()?);
                return Ok(node(ExprKind::Quantified { value, op, all, query }, position));
            }
            if self.is_standard() && (self.at("any (") || self.at("all (")) {
                return self.array_test(left, op, position);
            }
            return Ok(binary(left, op, self.expr_above(precedence)?, position));
        }
        match precedence {
            Precedence::And => self.connective(left, "and", precedence, ExprKind::And),
            Precedence::Or => self.connective(left, "or", precedence, ExprKind::Or),
            Precedence::Equality => {
                self.expect("is")?;
                let is_same = self.eat("not");
                self.expect("distinct from")?;
                let right = self.expr_above(precedence)?;
                Ok(negated_if(!is_same, binary(left, BinaryOp::NullSafeEq, right, position)))
            }
            Precedence::Is => {
                let test = self.is_test(left)?;
                // Before Hive 4, IS bound tighter, and `a IS NULL = b IS NULL` compared two tests.
                let Some((op, Precedence::Equality)) = self.binary_op() else { return Ok(test) };
                let position = self.advance().position;
                self.deepen(1)?;
                Ok(binary(test, op, self.expr_above(Precedence::Not)?, position))
            }
            _ => self.predicate(left, start),
        }
    }

    fn connective(
        &mut self,
        first: Expr,
        word: &str,
        precedence: Precedence,
        join: fn(Vec<Expr>) -> ExprKind,
    ) -> Result<Expr> {
        let position = self.position();
        let mut terms = vec![first];
        while self.eat(word) {
            terms.push(self.expr_above(precedence)?);
        }
        Ok(node(join(terms), position))
    }

    fn is_test(&mut self, value: Expr) -> Result<Expr> {
        let position = self.advance().position;
        let negated = self.eat_any(&["not", "!"]);
        let test = if self.eat_any(&["null", "unknown"]) {
            node(ExprKind::IsNull(Box::new(value)), position)
        } else if let Some(name) = self.choose(&[("true", "istrue"), ("false", "isfalse")]) {
            function(name, vec![value], position)
        } else {
            return Err(self.expected("NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM"));
        };
        self.deepen(usize::from(negated))?;
        Ok(negated_if(negated, test))
    }

    /// `[NOT] IN`, `BETWEEN`, `LIKE` and their kin.
    fn predicate(&mut self, value: Expr, start: super::Mark) -> Result<Expr> {
        let end = self.mark();
        let negated = self.eat_any(&["not", "!"]);
        let word = self.advance();
        let position = word.position;
        let like = |value, pattern| {
            node(ExprKind::Like { value: Box::new(value), pattern: Box::new(pattern) }, position)
        };
        let test = if word.is("in") && self.at_subquery() {
            node(ExprKind::InSubquery(Box::new(value), self.subquery()?), position)
        } else if word.is("in") {
            node(ExprKind::InList(Box::new(value), self.parenthesized_list(Self::expr)?), position)
        } else if word.is("between") {
            let low = Box::new(self.expr_above(Precedence::Comparison)?);
            self.expect("and")?;
            let high = Box::new(self.expr_above(Precedence::Comparison)?);
            node(ExprKind::Between { value: Box::new(value), low, high }, position)
        } else if word.is("like") && (self.at("any (") || self.at("all (")) {
            let join = if self.advance().is("all") { ExprKind::And } else { ExprKind::Or };
            let mut patterns = self.parenthesized_list(Self::expr)?;
            // One NULL makes the whole test NULL, whatever the other patterns match.
            let is_null = |pattern: &Expr| matches!(pattern.kind, ExprKind::Literal(Literal::Null));
            if patterns.iter().any(is_null) {
                patterns.retain(is_null);
            }
            self.allow_copies(start, end, patterns.len() - 1)?;
            self.deepen(1)?;
            let tests = patterns.into_iter().map(|pattern| like(value.clone(), pattern));
            chain(join, tests.collect(), position)
        } else if word.is("like") {
            like(value, self.like_pattern()?)
        } else if word.is("ilike") {
            let lower = |text| function("lower", vec![text], position);
            let pattern = self.like_pattern()?;
            self.deepen(1)?;
            like(lower(value), lower(pattern))
        } else if word.is("~") && self.eat("*") {
            let any_case = node(ExprKind::Literal(Literal::String("(?i)".into())), position);
            let pattern = vec![any_case, self.expr_above(Precedence::Comparison)?];
            self.deepen(1)?;
            function("rlike", vec![value, function("concat", pattern, position)], position)
        } else {
            function("rlike", vec![value, self.expr_above(Precedence::Comparison)?], position)
        };
        self.deepen(usize::from(negated))?;
        Ok(negated_if(negated, test))
    }

    /// A pattern with an ESCAPE clause is rewritten to use Hive's escape, the backslash.
    fn like_pattern(&mut self) -> Result<Expr> {
        let mut pattern = self.expr_above(Precedence::Comparison)?;
        if !self.at("escape") || self.look(1).kind != Kind::String {
            return Ok(pattern);
        }
        let unsupported = self.unsupported("ESCAPE with this pattern");
        self.advance();
        let escape = match self.string()?.parse::<char>() {
            Ok('\\') => return Ok(pattern),
            Ok(escape) => escape,
            Err(_) => return Err(unsupported),
        };
        match &mut pattern.kind {
            ExprKind::Literal(Literal::String(text)) if !text.contains('\\') => {
                *text = with_backslashes(text, escape);
                Ok(pattern)
            }
            _ => Err(unsupported),
        }
    }
}

fn with_backslashes(pattern: &str, escape: char) -> String {
    let mut rewritten = String::new();
    let mut chars = pattern.chars();
    while let Some(ch) = chars.next() {
        match if ch == escape { chars.next() } else { None } {
            Some(wildcard @ ('%' | '_')) => rewritten.extend(['\\', wildcard]),
            escaped => rewritten.push(escaped.unwrap_or(ch)),
        }
    }
    rewritten
}

#[expect(clippy::boxed_local, reason = "it stands in for a variant's constructor")]
fn positive(operand: Box<Expr>) -> ExprKind {
    match operand.kind {
        ExprKind::Literal(Literal::Number(_)) => operand.kind,
        _ => {
            let position = operand.position;
            function("positive", vec![*operand], position).kind
        }
    }
}
