//! PostgreSQL's spellings, which its drivers and BI tools write. Each becomes a tree of HiveQL's.

use skep_model::{HiveType, MAX_PRECISION, Position, Result, error};

use super::Parser;
use super::call::function;
use super::expr::node;
use crate::ast::{BinaryOp, Call, Expr, ExprKind, IntervalUnit, Literal};
use crate::lexer::Kind;

/// The call that stands for `value = ANY (array)`. No name can be written so.
pub const EQUALS_ANY: &str = "= ANY";

const MICROS_PER_DAY: f64 = 86_400e6;

/// Each unit's names, and its length in months and in microseconds.
const INTERVAL_UNITS: &[(&str, f64, f64)] = &[
    ("microsecond usec us", 0.0, 1.0),
    ("millisecond msec ms", 0.0, 1e3),
    ("second sec s", 0.0, 1e6),
    ("minute min m", 0.0, 60e6),
    ("hour hr h", 0.0, 3600e6),
    ("day d", 0.0, MICROS_PER_DAY),
    ("week w", 0.0, 7.0 * MICROS_PER_DAY),
    ("month mon", 1.0, 0.0),
    ("year yr y", 12.0, 0.0),
    ("decade", 120.0, 0.0),
];

fn string(text: impl Into<String>, position: Position) -> Expr {
    node(ExprKind::Literal(Literal::String(text.into())), position)
}

/// The months and microseconds of text such as `1 day 2.5 hours` or `3 days 04:05:06 ago`.
fn interval_parts(text: &str) -> Option<(f64, f64)> {
    let text = text.to_ascii_lowercase();
    let (mut words, mut months, mut micros) = (text.split_whitespace().peekable(), 0.0, 0.0);
    words.peek()?;
    while let Some(word) = words.next() {
        if word == "ago" && words.peek().is_none() {
            return Some((-months, -micros));
        }
        if word.contains(':') {
            let parts =
                word.trim_start_matches(['+', '-']).split(':').map(|it| it.parse::<f64>().ok());
            let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 3)?;
            let length: f64 =
                parts.iter().zip([3600e6, 60e6, 1e6]).map(|(count, unit)| count * unit).sum();
            micros += if word.starts_with('-') { -length } else { length };
            continue;
        }
        let (count, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
        let unit = if unit.is_empty() { words.next()? } else { unit };
        let named =
            |unit: &str| INTERVAL_UNITS.iter().find(|it| it.0.split(' ').any(|name| name == unit));
        let (_, unit_months, unit_micros) =
            named(unit).or_else(|| named(unit.strip_suffix('s')?))?;
        let count: f64 = count.parse().ok()?;
        (months, micros) = (months + count * unit_months, micros + count * unit_micros);
    }
    Some((months, micros))
}

/// An interval whose units are within its text.
pub(super) fn interval(text: &str, position: Position) -> Result<ExprKind> {
    let (count, unit) = match interval_parts(text) {
        Some((0.0, micros)) => (format!("{:.6}", micros / 1e6), IntervalUnit::Second),
        Some((months, 0.0)) if months.fract() == 0.0 => (months.to_string(), IntervalUnit::Month),
        Some(_) => {
            let error = error!(Unsupported, "an interval of both months and days is not supported");
            return Err(error.with_hint("add two intervals, one after the other").at(position));
        }
        None => {
            let error = error!(Syntax, "'{text}' is not an interval");
            return Err(error.with_hint("give its unit, as in '3 days' or '3' DAY").at(position));
        }
    };
    Ok(ExprKind::Interval(Box::new(string(count, position)), unit))
}

impl<'a> Parser<'a> {
    /// A name as PostgreSQL reads it: lower case, unless it is quoted.
    pub fn exact_name(&mut self) -> Result<String> {
        let token = self.peek();
        let name = self.any_name()?.name;
        let inside = token.text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Ok(inside.map_or(name, |inside| inside.replace("\"\"", "\"")))
    }

    /// Takes all the text that is left.
    pub fn rest(&mut self) -> &'a str {
        let rest = &self.text[self.peek().offset..];
        self.state.next = self.tokens.len() - 1;
        rest
    }

    /// Takes a pair of parentheses, and gives the text between them.
    pub fn enclosed(&mut self) -> Result<&'a str> {
        let (start, mut depth) = (self.peek().end(), 1);
        self.expect("(")?;
        loop {
            let token = self.advance();
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            match token.kind {
                Kind::End => return Err(self.expected("')'")),
                _ if depth == 0 => return Ok(&self.text[start..token.offset]),
                _ => {}
            }
        }
    }

    /// Reads the type of a cast of `value`, with PostgreSQL's meaning where Hive's differs.
    pub(super) fn postgres_cast(&mut self, value: Expr) -> Result<ExprKind> {
        self.eat("pg_catalog .");
        let position = value.position;
        let text = match &value.kind {
            ExprKind::Literal(Literal::String(text)) => Some(text.as_str()),
            _ => None,
        };
        let is_bare = !self.look(1).is_any(&["(", "[", "year", "day"]);
        if let Some(text) = text.filter(|_| is_bare) {
            if self.eat("interval") {
                return interval(text, position);
            } else if self.eat_any(&["boolean", "bool"]) {
                let truth = crate::postgres_boolean(text)
                    .ok_or_else(|| error!(Data, "'{text}' is not a boolean").at(position))?;
                return Ok(ExprKind::Literal(Literal::Boolean(truth)));
            } else if let Some(digits) = text.strip_prefix("\\x")
                && self.eat("bytea")
            {
                return Ok(function("unhex", vec![string(digits, position)], position).kind);
            }
        }
        // PostgreSQL's `numeric` keeps every digit, where Hive's has no fraction.
        let exact = HiveType::Decimal(MAX_PRECISION, 18);
        let types = [("numeric", exact.clone()), ("decimal", exact), ("float", HiveType::Double)];
        let ty = match is_bare.then(|| self.choose(&types)).flatten() {
            Some(ty) => ty,
            None => self.data_type()?,
        };
        Ok(ExprKind::Cast(Box::new(value), ty))
    }

    /// `ARRAY[...]` and the longer spellings of timestamp literals, if one is next.
    pub(super) fn postgres_primary(&mut self) -> Result<Option<ExprKind>> {
        let position = self.position();
        if self.eat("array [") {
            let items = if self.at("]") { Vec::new() } else { self.list(Self::expr)? };
            return self.expect("]").map(|()| Some(function("array", items, position).kind));
        }
        let is_literal = (self.at("timestamptz") && self.look(1).kind == Kind::String)
            || self.at("timestamp with time zone")
            || self.at("timestamp without time zone");
        if !is_literal {
            return Ok(None);
        }
        Ok(Some(ExprKind::Literal(Literal::Typed(self.data_type()?, self.string()?))))
    }

    pub(super) fn at_postgres_suffix(&self) -> bool {
        self.is_standard()
            && (self.at("at time zone")
                || (self.at("collate") && self.look(1).kind == Kind::QuotedName))
    }

    /// `AT TIME ZONE zone` or `COLLATE "C"`.
    pub(super) fn postgres_suffix(&mut self, mut value: Expr) -> Result<Expr> {
        let position = self.position();
        if self.eat("collate") {
            let unsupported = self.unsupported("a collation other than \"C\"");
            let is_by_bytes = ["c", "posix", "default"].contains(&self.any_name()?.name.as_str());
            return if is_by_bytes { Ok(value) } else { Err(unsupported) };
        }
        self.expect("at time zone")?;
        // Hive's is a time on the session's clock, and PostgreSQL's is an instant.
        if matches!(&value.kind, ExprKind::Call(call) if call.name == "current_timestamp") {
            value = function("now", Vec::new(), value.position);
        }
        Ok(function("timezone", vec![self.nested(1, Self::primary)?, value], position))
    }

    /// What follows the operator of `value = ANY (array)` or `value <> ALL (array)`.
    pub(super) fn array_test(
        &mut self,
        value: Expr,
        op: BinaryOp,
        position: Position,
    ) -> Result<Expr> {
        let is_all = self.at("all");
        if op != if is_all { BinaryOp::NotEq } else { BinaryOp::Eq } {
            return Err(self.unsupported("comparing with an array other than by = ANY or <> ALL"));
        }
        self.advance();
        let test = function(EQUALS_ANY, vec![value, self.parenthesized(Self::expr)?], position);
        self.deepen(1)?;
        Ok(if is_all { node(ExprKind::Not(Box::new(test)), position) } else { test })
    }

    /// `FILTER (WHERE ...)`. Every aggregate skips a row whose first argument is NULL.
    pub(super) fn aggregate_filter(&mut self, call: &mut Call) -> Result<()> {
        let keeps_nulls =
            ["first_value", "last_value", "lag", "lead", "ntile"].contains(&call.name.as_str());
        if keeps_nulls || call.args.is_empty() || !call.within_group.is_empty() {
            return Err(self.unsupported(&format!("FILTER on {}", call.name)));
        }
        self.expect("filter ( where")?;
        let (condition, mut value) = (self.expr()?, call.args.remove(0));
        if let ExprKind::Star(_) = value.kind {
            value.kind = ExprKind::Literal(Literal::Boolean(true));
        }
        let (position, branches) = (value.position, vec![(condition, value)]);
        call.args
            .insert(0, node(ExprKind::Case { operand: None, branches, otherwise: None }, position));
        self.deepen(1)?;
        self.expect(")")
    }

    /// The arguments of EXTRACT, for a field that Hive lacks.
    pub(super) fn postgres_extract(&mut self, call: &mut Call) -> Result<()> {
        let position = self.position();
        let field = self.string().or_else(|_| self.exact_name())?;
        self.expect("from")?;
        (call.name, call.args) = ("date_part".into(), vec![string(field, position), self.expr()?]);
        Ok(())
    }
}
