//! Text to expressions, by precedence climbing.

use skep_model::{Error, Result, bail, error};

use super::Value;

/// Of operators, calls and parentheses in one `${...}`. It bounds the depth of every later walk.
const MAX_OPERATIONS: usize = 200;

/// From the loosest to the tightest, each as a symbol and as a word.
const LEVELS: [&[(&str, &str)]; 6] = [
    &[("||", "or")],
    &[("&&", "and")],
    &[("==", "eq"), ("!=", "ne")],
    &[("<=", "le"), (">=", "ge"), ("<", "lt"), (">", "gt")],
    &[("+", "+"), ("-", "-")],
    &[("*", "*"), ("/", "div"), ("%", "mod")],
];

pub(super) enum Part<'a> {
    Text(&'a str),
    Expr(Expr<'a>),
}

pub(super) enum Expr<'a> {
    Literal(Value),
    /// With any dots: `a.b` is a property of that name.
    Variable(&'a str),
    Call(&'a str, Vec<Self>),
    Unary(&'static str, Box<Self>),
    /// `[` is indexing.
    Binary(&'static str, Box<Self>, Box<Self>),
    Choice(Box<Self>, Box<Self>, Box<Self>),
}

pub(super) fn template(mut text: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('\\') {
            parts.extend([Part::Text(before), Part::Text("${")]);
            text = rest;
            continue;
        }
        let mut parser = Parser { whole: rest, rest, operations: 0 };
        parts.extend([Part::Text(before), Part::Expr(parser.expr()?)]);
        parser.expect("}")?;
        text = parser.rest;
    }
    parts.push(Part::Text(text));
    Ok(parts)
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    operations: usize,
}

fn in_name(ch: char) -> bool {
    ch.is_alphanumeric() || ch == '_' || ch == '$'
}

fn name_length(text: &str) -> usize {
    match text.starts_with(|ch: char| ch.is_ascii_digit()) {
        true => 0,
        false => text.find(|ch| !in_name(ch)).unwrap_or(text.len()),
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let after = self.rest.strip_prefix(token);
        let after = after.filter(|after| !(token.ends_with(in_name) && after.starts_with(in_name)));
        after.inspect(|after| self.rest = after).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let shown = self.whole.split_inclusive(['}', '\n']).next().unwrap_or_default().trim_end();
        let shown = &shown[..shown.floor_char_boundary(80)];
        let found = self.rest.chars().next().map_or("the end".into(), |ch| format!("'{ch}'"));
        error!(Syntax, "in ${{{shown}: expected {what}, found {found}")
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn count(&mut self) -> Result<()> {
        self.operations += 1;
        if self.operations > MAX_OPERATIONS {
            bail!(Limit, "an expression has over {MAX_OPERATIONS} parts");
        }
        Ok(())
    }

    fn expr(&mut self) -> Result<Expr<'a>> {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let yes = self.expr()?;
        self.expect(":")?;
        Ok(Expr::Choice(test.into(), yes.into(), self.expr()?.into()))
    }

    /// Reads operators of the level `loosest` and tighter.
    fn binary(&mut self, loosest: usize) -> Result<Expr<'a>> {
        let mut left = self.unary()?;
        while let Some((level, symbol)) = (loosest..LEVELS.len()).find_map(|level| {
            let found =
                LEVELS[level].iter().find(|(symbol, word)| self.eat(symbol) || self.eat(word));
            Some((level, found?.0))
        }) {
            left = Expr::Binary(symbol, left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr<'a>> {
        self.count()?;
        if let Some(operator) = ["-", "!", "not", "empty"].into_iter().find(|op| self.eat(op)) {
            return Ok(Expr::Unary(operator, self.unary()?.into()));
        }
        let mut value = self.primary()?;
        loop {
            let key = if self.eat("[") {
                let key = self.expr()?;
                self.expect("]")?;
                key
            } else if self.eat(".") {
                self.count()?;
                Expr::Literal(self.take(name_length(self.rest)).into())
            } else {
                return Ok(value);
            };
            value = Expr::Binary("[", value.into(), key.into());
        }
    }

    fn primary(&mut self) -> Result<Expr<'a>> {
        if self.eat("(") {
            let inner = self.expr()?;
            return self.expect(")").map(|()| inner);
        }
        for (word, value) in
            [("true", Value::Bool(true)), ("false", Value::Bool(false)), ("null", Value::Null)]
        {
            if self.eat(word) {
                return Ok(Expr::Literal(value));
            }
        }
        match self.rest.chars().next() {
            Some(quote @ ('\'' | '"')) => self.string(quote).map(Expr::Literal),
            Some('0'..='9' | '.') => self.number().map(Expr::Literal),
            Some(ch) if in_name(ch) => self.name(),
            _ => Err(self.expected("a value")),
        }
    }

    fn string(&mut self, quote: char) -> Result<Value> {
        let (mut text, mut chars) = (String::new(), self.rest[1..].chars());
        loop {
            match chars.next() {
                None => return Err(self.expected("a closed string")),
                Some(ch) if ch == quote => break,
                Some('\\') if chars.as_str().starts_with(['\\', '\'', '"']) => {
                    text.extend(chars.next())
                }
                Some(ch) => text.push(ch),
            }
        }
        self.rest = chars.as_str();
        Ok(text.into())
    }

    fn number(&mut self) -> Result<Value> {
        let digits =
            |text: &str| text.find(|ch| !matches!(ch, '0'..='9' | '.')).unwrap_or(text.len());
        let mut length = digits(self.rest);
        if let Some(exponent) = self.rest[length..].strip_prefix(['e', 'E']) {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if digits(unsigned) > 0 {
                length = self.rest.len() - unsigned.len() + digits(unsigned);
            }
        }
        let text = Value::from(self.take(length));
        if text.is_fractional() {
            text.float().map(Value::Float)
        } else {
            text.int().map(Value::Int)
        }
    }

    fn name(&mut self) -> Result<Expr<'a>> {
        let mut length = name_length(self.rest);
        let part_after =
            |text: &str, mark| text.strip_prefix(mark).map(name_length).filter(|n| *n > 0);
        // In `a ? b:c` the colon is no prefix's.
        if let Some(more) = part_after(&self.rest[length..], ':')
            && self.rest[length + 1 + more..].trim_start().starts_with('(')
        {
            length += 1 + more;
        }
        while let Some(more) = part_after(&self.rest[length..], '.') {
            length += 1 + more;
        }
        let name = self.take(length);
        if !self.eat("(") {
            return Ok(Expr::Variable(name));
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.expr()?);
        }
        Ok(Expr::Call(name, arguments))
    }
}
