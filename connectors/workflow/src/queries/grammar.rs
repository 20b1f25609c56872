//! Reading CREATE, ALTER and DROP SCHEDULED QUERY.

use std::sync::Arc;

use chrono::{NaiveTime, Timelike};
use skep_extension::{Statement, StatementParser};
use skep_model::{Position, Quoting, Result, bail, error};
use skep_oozie::Cron;

use super::Queries;
use super::statement::{Maintenance, Verb};

pub struct Parser(pub Arc<Queries>);

impl StatementParser for Parser {
    fn name(&self) -> &str {
        "CREATE, ALTER and DROP SCHEDULED QUERY"
    }

    fn parse(&self, text: &str, quoting: Quoting) -> Result<Option<Box<dyn Statement>>> {
        let mut parser = skep_syntax::Parser::new(text, quoting)?;
        let verbs = [
            ("create", Verb::Create),
            ("create or replace", Verb::Replace),
            ("alter", Verb::Alter),
            ("drop", Verb::Drop),
        ];
        let Some((_, verb)) =
            verbs.into_iter().find(|(word, _)| parser.eat(&format!("{word} scheduled query")))
        else {
            return Ok(None);
        };
        let is_lenient = match verb {
            Verb::Create => parser.eat("if not exists"),
            Verb::Drop => parser.eat("if exists"),
            _ => false,
        };
        let name = parser.identifier()?.name.to_lowercase();
        let mut change = Maintenance::new(self.0.clone(), verb, name, is_lenient, quoting);
        if verb != Verb::Drop {
            change.schedule = schedule(&mut parser)?;
            change.user = parser.after("executed as", |parser| parser.string())?;
            let switches =
                [("enabled", true), ("enable", true), ("disabled", false), ("disable", false)];
            change.enabled =
                switches.into_iter().find(|(word, _)| parser.eat(word)).map(|(_, on)| on);
            change.execute = verb == Verb::Alter && parser.eat("execute");
            if verb != Verb::Alter && change.schedule.is_none() {
                return Err(parser.expected("CRON or EVERY"));
            }
            if parser.eat("defined as") || parser.eat("as") {
                change.sql = Some(definition(text, parser.position(), quoting)?);
                return Ok(Some(Box::new(change)));
            } else if verb != Verb::Alter {
                return Err(parser.expected("DEFINED AS"));
            }
        }
        parser.expect_end()?;
        Ok(Some(Box::new(change)))
    }
}

/// The rest of the text, which must be one statement.
fn definition(text: &str, start: Position, quoting: Quoting) -> Result<String> {
    let skipped: usize =
        text.split_inclusive('\n').take(start.line as usize - 1).map(str::len).sum();
    let sql: String = text[skipped..].chars().skip(start.column as usize - 1).collect();
    // With this in front, an error has its place in the whole statement.
    let padding = "\n".repeat(start.line as usize - 1) + &" ".repeat(start.column as usize - 1);
    let parsed = skep_syntax::parse(&(padding + &sql), quoting)?;
    if parsed.parameter_count > 0 || parsed.statement == skep_syntax::ast::Statement::Empty {
        return Err(
            error!(Invalid, "a scheduled query needs a statement without parameters").at(start)
        );
    }
    Ok(sql.trim_end().trim_end_matches(';').into())
}

/// `CRON '0 */10 * * * ? *'`, or `EVERY 10 MINUTES [OFFSET BY '0:03']` in that form.
fn schedule(parser: &mut skep_syntax::Parser) -> Result<Option<String>> {
    let position = parser.position();
    let expression = if parser.eat("cron") {
        parser.string()?
    } else if parser.eat("every") {
        let units = ["second", "minute", "hour", "day"];
        let unit = |parser: &mut skep_syntax::Parser| {
            units.iter().position(|unit| parser.eat(unit) || parser.eat(&format!("{unit}s")))
        };
        let (count, unit) = match unit(parser) {
            Some(unit) => (1u32, unit),
            None => (
                parser.number()?,
                unit(parser).ok_or_else(|| parser.expected("SECONDS, MINUTES, HOURS or DAY"))?,
            ),
        };
        let offset = if parser.eat("offset by") || parser.eat("at") {
            parser.string()?
        } else {
            "0:00".into()
        };
        every(count, unit, &offset).map_err(|e| e.at(position))?
    } else {
        return Ok(None);
    };
    Cron::of_seconds(&expression).map_err(|e| e.at(position))?;
    Ok(Some(expression))
}

/// `unit` counts cron's fields from the seconds.
fn every(count: u32, unit: usize, offset: &str) -> Result<String> {
    let time = offset
        .parse::<NaiveTime>()
        .map_err(|_| error!(Invalid, "'{offset}' is not a time such as 11:35:30"))?;
    if unit == 3 && count != 1 {
        bail!(Unsupported, "EVERY {count} DAYS is not supported: use EVERY DAY, or CRON");
    }
    let fields = [time.second(), time.minute(), time.hour()].into_iter().enumerate().map(
        |(field, start)| match start {
            _ if field < unit => start.to_string(),
            _ if field > unit => "*".into(),
            0 => format!("*/{count}"),
            _ => format!("{start}/{count}"),
        },
    );
    Ok(fields.collect::<Vec<_>>().join(" ") + " * * ? *")
}
