//! Literals and intervals.

use skep_model::{HiveType, Result};

use super::Parser;
use super::expr::{Precedence, node};
use crate::ast::{Expr, ExprKind, IntervalUnit, Literal};
use crate::lexer::{Kind, Token};

const TYPED_LITERALS: &[(&str, HiveType)] = &[
    ("date", HiveType::Date),
    ("timestamp", HiveType::Timestamp),
    ("timestamplocaltz", HiveType::TimestampLocalTz),
];

/// The unit that a word names, in the singular or the plural.
fn unit_named(word: &str) -> Option<IntervalUnit> {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    [
        ("year", IntervalUnit::Year),
        ("month", IntervalUnit::Month),
        ("week", IntervalUnit::Week),
        ("day", IntervalUnit::Day),
        ("hour", IntervalUnit::Hour),
        ("minute", IntervalUnit::Minute),
        ("second", IntervalUnit::Second),
    ]
    .into_iter()
    .find_map(|(name, unit)| singular.eq_ignore_ascii_case(name).then_some(unit))
}

fn is_value(token: &Token) -> bool {
    matches!(token.kind, Kind::Number | Kind::String)
}

impl Parser<'_> {
    /// Reads a literal or an interval, if one is next.
    pub(super) fn literal(&mut self) -> Result<Option<Expr>> {
        let position = self.position();
        if self.at_interval() {
            return self.interval().map(|kind| Some(node(kind, position)));
        }
        Ok(self.plain_literal()?.map(|literal| node(ExprKind::Literal(literal), position)))
    }

    fn plain_literal(&mut self) -> Result<Option<Literal>> {
        let token = self.peek();
        Ok(match token.kind {
            Kind::Number => Some(Literal::Number(self.advance().text.to_ascii_uppercase())),
            Kind::String => Some(Literal::String(self.string()?)),
            Kind::Word if token.text.starts_with('_') => self.charset_string()?,
            Kind::Word if self.look(1).kind == Kind::String => match self.choose(TYPED_LITERALS) {
                Some(ty) => Some(Literal::Typed(ty, self.string()?)),
                None => None,
            },
            Kind::Word => self.choose(&[
                ("null", Literal::Null),
                ("true", Literal::Boolean(true)),
                ("false", Literal::Boolean(false)),
            ]),
            _ => None,
        })
    }

    /// `_UTF-8 'text'` or `_UTF-8 0xE982B5`.
    fn charset_string(&mut self) -> Result<Option<Literal>> {
        let is_value = |token: Token| token.kind == Kind::String || token.text.starts_with("0x");
        let is_next = self.at("_utf - 8") && is_value(self.look(3));
        if !is_next && !is_value(self.look(1)) {
            return Ok(None);
        }
        if !self.eat_any(&["_utf - 8", "_utf8"]) {
            return Err(self.unsupported("a character set other than UTF-8"));
        }
        let Some(hex) = self.peek().text.strip_prefix("0x") else {
            return Ok(Some(Literal::String(self.string()?)));
        };
        let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
        let bytes = bytes.ok_or_else(|| self.expected("pairs of hexadecimal digits"))?;
        self.advance();
        Ok(Some(Literal::String(String::from_utf8_lossy(&bytes).into())))
    }

    /// Hive reads `1 day` and `('1') day` as intervals even without the keyword.
    fn at_interval(&self) -> bool {
        let is_unit = |ahead| {
            unit_named(self.look(ahead).text).is_some_and(|unit| unit != IntervalUnit::Week)
        };
        let (first, second) = (self.peek(), self.look(1));
        if first.is("interval") {
            return is_value(&second)
                || second.is("(")
                || second.kind == Kind::Placeholder
                || (second.is("-") && is_unit(3));
        }
        (is_value(&first) && is_unit(1))
            || (first.is("(") && is_value(&second) && self.look(2).is(")") && is_unit(3))
    }

    fn interval(&mut self) -> Result<ExprKind> {
        self.eat("interval");
        let position = self.position();
        let literal = |literal| Box::new(node(ExprKind::Literal(literal), position));
        let value = if self.at("(") {
            Box::new(self.parenthesized(Self::expr)?)
        } else if self.eat("-") {
            let magnitude = self.plain_literal()?.ok_or_else(|| self.expected("a number"))?;
            Box::new(node(ExprKind::Negate(literal(magnitude)), position))
        } else {
            match self.plain_literal()? {
                Some(value) => literal(value),
                None => Box::new(self.expr_above(Precedence::BitXor)?),
            }
        };
        let Some(unit) = unit_named(self.peek().text) else {
            // PostgreSQL's clients write `INTERVAL '3 days'`.
            if let ExprKind::Literal(Literal::String(text)) = &value.kind {
                return super::postgres::interval(text, position);
            }
            return Err(self.expected("an interval's unit, such as DAY"));
        };
        self.advance();
        if !self.eat("to") {
            return Ok(ExprKind::Interval(value, unit));
        }
        let unit = match (unit, unit_named(self.peek().text)) {
            (IntervalUnit::Year, Some(IntervalUnit::Month)) => IntervalUnit::YearToMonth,
            (IntervalUnit::Day, Some(IntervalUnit::Second)) => IntervalUnit::DayToSecond,
            _ => return Err(self.expected("YEAR TO MONTH or DAY TO SECOND")),
        };
        self.advance();
        Ok(ExprKind::Interval(value, unit))
    }
}
