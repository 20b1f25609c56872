//! Function calls and their windows.

use skep_model::{HiveType, Position, Result};

use super::expr::{Precedence, node};
use super::{Parser, keywords};
use crate::ast::{Call, Expr, ExprKind, Frame, FrameBound, Ident, WindowSpec};
use crate::lexer::Kind;

const EXTRACT_FIELDS: &[(&str, &str)] = &[
    ("year", "year"),
    ("quarter", "quarter"),
    ("month", "month"),
    ("week", "weekofyear"),
    ("day", "day"),
    ("dayofweek", "dayofweek"),
    ("dow", "dayofweek"),
    ("hour", "hour"),
    ("minute", "minute"),
    ("second", "second"),
];

const FLOOR_UNITS: &[&str] =
    &["year", "quarter", "month", "week", "day", "hour", "minute", "second"];

pub(super) fn plain_call(name: &str, args: Vec<Expr>) -> Call {
    Call {
        name: name.into(),
        distinct: false,
        args,
        ignore_nulls: false,
        within_group: Vec::new(),
        over: None,
    }
}

pub(super) fn function(name: &str, args: Vec<Expr>, position: Position) -> Expr {
    node(ExprKind::Call(Box::new(plain_call(name, args))), position)
}

impl Parser<'_> {
    pub(super) fn call_expr(&mut self) -> Result<Expr> {
        let position = self.position();
        let mut call = self.call()?;
        // A type's name is also a function that casts to it: `date(x)`.
        let is_plain = call.args.len() == 1 && !call.distinct && call.over.is_none();
        if let Some(ty) = call.name.parse::<HiveType>().ok().filter(|_| is_plain) {
            return Ok(node(ExprKind::Cast(Box::new(call.args.remove(0)), ty), position));
        }
        if self.is_standard() && call.name == "to_date" && call.args.len() == 2 {
            let timestamp = function("to_timestamp", call.args, position);
            return Ok(node(ExprKind::Cast(Box::new(timestamp), HiveType::Date), position));
        }
        Ok(node(ExprKind::Call(Box::new(call)), position))
    }

    pub(super) fn call(&mut self) -> Result<Call> {
        if self.is_standard() {
            self.eat("pg_catalog .");
        }
        let Ident { mut name, position } = self.any_name()?;
        if self.eat(".") {
            name = format!("{name}.{}", self.any_name()?.name);
        }
        let mut call = plain_call(&name, Vec::new());
        self.state.calls.push(Ident { name, position });
        self.parenthesized(|parser| parser.arguments(&mut call))?;
        call.ignore_nulls |= self.null_treatment();
        if self.eat("within group (") {
            self.expect("order by")?;
            call.within_group = self.order_items()?;
            self.expect(")")?;
        }
        if self.at("filter ( where") {
            self.aggregate_filter(&mut call)?;
        }
        call.over = self.after("over", Self::window)?;
        Ok(call)
    }

    fn null_treatment(&mut self) -> bool {
        self.choose(&[("ignore nulls", true), ("respect nulls", false)]).unwrap_or(false)
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        match call.name.as_str() {
            _ if self.at(")") => return Ok(()),
            "extract" if self.look(1).is("from") => return self.extract_arguments(call),
            "trim" => return self.trim_arguments(call),
            "position" if self.is_standard() => {
                call.name = "locate".into();
                call.args.push(self.expr_above(Precedence::Comparison)?);
                self.expect("in")?;
                call.args.push(self.expr()?);
                return Ok(());
            }
            _ => {}
        }
        call.distinct = self.choose(&[("distinct", true), ("all", false)]).unwrap_or(false);
        call.args = self.list(Self::expr_or_star)?;
        if call.name == "substring" && self.eat("from") {
            if self.is_standard() && self.peek().kind == Kind::String {
                return Err(self
                    .unsupported("SUBSTRING by a pattern")
                    .with_hint("use regexp_extract"));
            }
            call.args.push(self.expr()?);
            call.args.extend(self.after("for", Self::expr)?);
        } else if call.name == "floor" && self.eat("to") {
            if !self.peek().is_any(FLOOR_UNITS) {
                return Err(self.expected("a unit of time, such as DAY"));
            }
            call.name = format!("floor_{}", self.any_name()?.name);
        }
        call.ignore_nulls = self.null_treatment();
        self.refuse("in a function's arguments, ", &["order by"])
    }

    fn extract_arguments(&mut self, call: &mut Call) -> Result<()> {
        // To PostgreSQL, Sunday is day 0.
        let is_hives = EXTRACT_FIELDS.iter().any(|(field, _)| *field != "dow" && self.at(field));
        if self.is_standard() && !is_hives {
            return self.postgres_extract(call);
        }
        let name = self.choose(EXTRACT_FIELDS);
        call.name = name.ok_or_else(|| self.expected("a field of a date, such as YEAR"))?.into();
        self.expect("from")?;
        call.args.push(self.expr()?);
        Ok(())
    }

    /// `trim(x)`, or `trim([LEADING | TRAILING | BOTH] [characters] FROM x)`.
    fn trim_arguments(&mut self, call: &mut Call) -> Result<()> {
        let sides = [("leading", "ltrim"), ("trailing", "rtrim"), ("both", "trim")];
        if !self.look(1).is_any(&[")", ",", "."])
            && let Some(name) = self.choose(&sides)
        {
            call.name = name.into();
        }
        if !self.at("from") {
            call.args = self.list(Self::expr)?;
        }
        if let Some(text) = self.after("from", Self::expr)? {
            call.args.insert(0, text);
        }
        Ok(())
    }

    /// What follows OVER, or AS in a WINDOW clause.
    pub(super) fn window(&mut self) -> Result<WindowSpec> {
        let mut window = WindowSpec::default();
        if !self.eat("(") {
            window.base = Some(self.identifier()?);
            return Ok(window);
        }
        let is_clause = self.look(1).is("by") || self.peek().is_any(&["rows", "range"]);
        if keywords::is_name(&self.peek()) && !is_clause {
            window.base = Some(self.identifier()?);
        }
        (window.partition_by, window.order_by) = self.partitioning()?;
        if let Some(rows) = self.choose(&[("rows", true), ("range", false)]) {
            let is_between = self.eat("between");
            let start = self.frame_bound()?;
            let mut end = FrameBound::CurrentRow;
            if is_between {
                self.expect("and")?;
                end = self.frame_bound()?;
            }
            window.frame = Some(Frame { rows, start, end });
        }
        self.refuse("", &["groups", "exclude"])?;
        self.expect(")")?;
        Ok(window)
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.eat("current row") {
            return Ok(FrameBound::CurrentRow);
        }
        let offset = (!self.eat("unbounded")).then(|| self.number()).transpose()?;
        let bounds = [
            ("preceding", FrameBound::Preceding(offset)),
            ("following", FrameBound::Following(offset)),
        ];
        self.choose(&bounds).ok_or_else(|| self.expected("PRECEDING or FOLLOWING"))
    }
}
