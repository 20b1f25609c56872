//! Operands: names, subqueries, CASE and CAST, and the subscripts and fields that follow them.

use skep_model::Result;

use super::call::function;
use super::expr::node;
use super::{Parser, keywords};
use crate::ast::{Expr, ExprKind, Literal};
use crate::lexer::Kind;

/// The most that PostgreSQL's protocol can bind.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// Functions that are called without parentheses under standard quoting.
const STANDARD_NILADIC: &[(&str, &str)] = &[
    ("current_user", "current_user"),
    ("session_user", "current_user"),
    ("current_schema", "current_database"),
    ("current_catalog", "current_database"),
    ("localtimestamp", "current_timestamp"),
];

impl Parser<'_> {
    pub(super) fn postfixed(&mut self) -> Result<Expr> {
        let mut expr = self.primary()?;
        loop {
            let (symbol, position) = (self.peek().text, self.position());
            expr = match symbol {
                "." => {
                    self.advance();
                    let field = self.any_name()?.name;
                    // An error about `t.c` points at `t`.
                    let position = expr.position;
                    node(ExprKind::Field(Box::new(expr), field), position)
                }
                "[" => {
                    self.advance();
                    let index = self.expr()?;
                    self.expect("]")?;
                    node(ExprKind::Subscript(Box::new(expr), Box::new(index)), position)
                }
                "::" if self.is_standard() => {
                    self.advance();
                    node(self.postgres_cast(expr)?, position)
                }
                _ if self.at_postgres_suffix() => self.postgres_suffix(expr)?,
                _ => return Ok(expr),
            };
            self.deepen(1)?;
        }
    }

    pub(super) fn primary(&mut self) -> Result<Expr> {
        if let Some(literal) = self.literal()? {
            return Ok(literal);
        }
        let token = self.peek();
        let position = token.position;
        let kind = if token.kind == Kind::Placeholder {
            let index = self.parameter()?;
            self.arguments.get(index).map_or(ExprKind::Parameter(index), |given| given.kind.clone())
        } else if self.is_standard()
            && let Some(kind) = self.postgres_primary()?
        {
            kind
        } else if self.at_subquery() {
            ExprKind::Subquery(self.subquery()?)
        } else if token.is("(") {
            return Ok(match <[Expr; 1]>::try_from(self.parenthesized_list(Self::expr)?) {
                Ok([only]) => only,
                Err(fields) => function("struct", fields, position),
            });
        } else if self.eat("case") {
            self.case()?
        } else if self.eat("exists") {
            ExprKind::Exists(self.subquery()?)
        } else if self.eat("cast (") {
            self.cast()?
        } else if !keywords::is_name(&token) && !self.at("like (") {
            return Err(self.expected("an expression"));
        } else if self.look(1).is("(") || (self.look(1).is(".") && self.look(3).is("(")) {
            return self.call_expr();
        } else if token.is_any(&["current_date", "current_timestamp"]) {
            return Ok(function(&self.any_name()?.name, Vec::new(), position));
        } else if let Some(name) =
            self.is_standard().then(|| self.choose(STANDARD_NILADIC)).flatten()
        {
            return Ok(function(name, Vec::new(), position));
        } else {
            ExprKind::Name(self.identifier()?.name)
        };
        Ok(node(kind, position))
    }

    fn parameter(&mut self) -> Result<usize> {
        let number = match self.peek().text {
            "?" => Some(self.state.parameter_count + 1),
            text if self.is_standard() => text.strip_prefix('$').and_then(|n| n.parse().ok()),
            _ => None,
        };
        let Some(number @ 1..=MAX_PARAMETERS) = number else {
            return Err(self.expected("an expression"));
        };
        self.advance();
        self.state.parameter_count = self.state.parameter_count.max(number);
        Ok(number - 1)
    }

    fn case(&mut self) -> Result<ExprKind> {
        let operand = (!self.at("when")).then(|| self.expr()).transpose()?.map(Box::new);
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("when") {
            self.expect("when")?;
            let condition = self.expr()?;
            self.expect("then")?;
            branches.push((condition, self.expr()?));
        }
        let otherwise = self.after("else", Self::expr)?.map(Box::new);
        self.expect("end")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    fn cast(&mut self) -> Result<ExprKind> {
        let value = self.expr()?;
        self.expect("as")?;
        let position = self.position();
        let cast = match self.is_standard() {
            true => self.postgres_cast(value)?,
            false => ExprKind::Cast(Box::new(value), self.data_type()?),
        };
        let ExprKind::Cast(value, ty) = cast else { return self.expect(")").map(|()| cast) };
        let format = self.after("format", Self::string)?;
        self.expect(")")?;
        let Some(format) = format else { return Ok(ExprKind::Cast(value, ty)) };
        // A typed NULL tells the function which type to give.
        let literal = |literal| node(ExprKind::Literal(literal), position);
        let target = node(ExprKind::Cast(Box::new(literal(Literal::Null)), ty), position);
        let args = vec![*value, literal(Literal::String(format)), target];
        Ok(function("cast_format", args, position).kind)
    }

    /// An expression, or `*`, `t.*` or `db.t.*`.
    pub(super) fn expr_or_star(&mut self) -> Result<Expr> {
        let dots = (0..3).take_while(|part| self.look(2 * part + 1).is(".")).count();
        if !self.look(2 * dots).is("*") {
            return self.expr();
        }
        let position = self.position();
        let mut qualifier = Vec::new();
        while !self.eat("*") {
            qualifier.push(self.identifier()?.name);
            self.expect(".")?;
        }
        Ok(node(ExprKind::Star(qualifier), position))
    }

    /// A value to be stored, which may be `DEFAULT`.
    pub(super) fn expr_or_default(&mut self) -> Result<Expr> {
        let is_keyword = self.at("default");
        let expr = self.expr()?;
        Ok(match expr.kind {
            ExprKind::Name(_) if is_keyword => node(ExprKind::Default, expr.position),
            _ => expr,
        })
    }
}
