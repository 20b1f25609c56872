//! HiveQL scripts, whose variables may have no known values.

use std::collections::BTreeMap;
use std::ops::Range;

use skep_model::{Error, ErrorKind, HiveType, Position, Quoting, Result, error, secrets};
use skep_oozie::Place;
use skep_syntax::ast::{CreateTable, Ddl, Ident, ResourceAction, ResourceKind, Statement};

use crate::{Checker, Verdict};

/// What an unknown variable is taken for, each in turn: a name, a number, a string or nothing.
const STAND_INS: [&str; 4] = ["skep_variable", "1", "'1'", ""];
/// How often one statement is parsed.
const MAX_GUESSES: usize = 200;

/// The variables that a script has set so far.
type Values = BTreeMap<String, String>;

/// Each `${name}`, or in a shell's text `${name:-...}` and the like.
fn variables(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, ch) in text.char_indices() {
        match ch {
            '$' if text[at..].starts_with("${") => {
                (start, depth) = (if depth == 0 { at } else { start }, depth + 1)
            }
            '}' if depth > 0 => {
                depth -= 1;
                found.extend((depth == 0).then_some(start..at + 1));
            }
            '\n' => depth = 0,
            _ => {}
        }
    }
    found
}

/// The text with each variable replaced, and where the replacements are.
fn replace<'a>(
    text: &'a str,
    value: impl Fn(usize, &'a str) -> &'a str,
) -> (String, Vec<Range<usize>>) {
    let (mut replaced, mut places, mut copied) = (String::new(), Vec::new(), 0);
    for (index, range) in variables(text).into_iter().enumerate() {
        replaced += &text[copied..range.start];
        let start = replaced.len();
        replaced += value(index, &text[range.clone()]);
        places.push(start..replaced.len());
        copied = range.end;
    }
    (replaced + &text[copied..], places)
}

pub(crate) fn with_stand_in(text: &str, stand_in: &'static str) -> String {
    replace(text, |_, _| stand_in).0
}

fn offset(text: &str, Position { line, column }: Position) -> usize {
    let start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    start + text[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
}

/// Parses with stand-ins, changing the one beside each error until the statement reads. On failure,
/// it tells whether a variable is still beside the error.
fn parse(sql: &str) -> Result<(Statement, Vec<Ident>), (Error, bool)> {
    let mut choices = vec![0; variables(sql).len()];
    let mut first_errors = BTreeMap::new();
    for _ in 0..MAX_GUESSES {
        let (text, places) = replace(sql, |index, _| STAND_INS[choices[index]]);
        let error = match skep_syntax::parse_with_calls(&text, Quoting::Hive) {
            Ok((parsed, calls)) => return Ok((parsed.statement, calls)),
            Err(error) => error,
        };
        let at = error.position.map_or(0, |position| offset(&text, position));
        let is_beside = |place: &Range<usize>| {
            place.start <= at && text[place.end.min(at)..at].split_whitespace().nth(1).is_none()
        };
        let Some(index) = places.iter().rposition(is_beside) else {
            let guessed = first_errors
                .into_iter()
                .next_back()
                .filter(|(index, _)| choices[*index] == STAND_INS.len() - 1);
            return Err(guessed.map_or((error, false), |(_, first)| (first, true)));
        };
        let first = first_errors.entry(index).or_insert(error).clone();
        choices[index] += 1;
        if choices[index] == STAND_INS.len() {
            return Err((first, true));
        }
    }
    Err((error!(Limit, "it has many variables"), true))
}

impl Checker<'_> {
    pub(crate) fn hiveql(&mut self, script: &str, start: &Place) {
        let (script, mut values) =
            (&skep_oozie::script::without_beeline_comments(script), Values::new());
        for statement in skep_syntax::split(script, Quoting::Hive) {
            let place = start.at(start.line + statement.line - 1);
            let (sql, _) = replace(statement.text, |_, variable| {
                let name = variable[2..variable.len() - 1].rsplit(':').next().unwrap_or_default();
                values.get(name).map_or(variable, String::as_str)
            });
            self.note_name_nodes(&sql, &place);
            let at = |position: Option<Position>| {
                place.at(place.line + position.map_or(0, |at| at.line - 1))
            };
            let mut fault = |verdict, error: Error| {
                let message = Error { position: None, ..error.clone() }
                    .to_string()
                    .replace(STAND_INS[0], "${...}");
                self.report.add(&at(error.position), verdict, secrets::scrub(&message, &sql));
            };
            let (parsed, calls) = match parse(&sql) {
                Ok(parsed) => parsed,
                Err((error, is_at_variable)) => {
                    let text = with_stand_in(&sql, STAND_INS[0]);
                    let mut parsers =
                        self.setup.extensions.iter().flat_map(|extension| &extension.statements);
                    match parsers.find_map(|parser| parser.parse(&text, Quoting::Hive).transpose())
                    {
                        Some(Ok(_)) => self.report.add(&place, Verdict::Runs, "statement"),
                        _ if is_at_variable => fault(
                            Verdict::Unchecked,
                            error.context("a variable stands for part of the statement"),
                        ),
                        other => {
                            fault(Verdict::Fails, other.and_then(Result::err).unwrap_or(error))
                        }
                    }
                    continue;
                }
            };
            match obstacle(&parsed, self.setup) {
                Ok(()) => self.report.add(&place, Verdict::Runs, "statement"),
                Err(error) if error.kind == ErrorKind::UnknownFunction => {
                    fault(Verdict::Needs, error)
                }
                Err(error) => fault(Verdict::Fails, error),
            }
            let unknown = calls.into_iter().filter(|call| {
                skep_functions::lookup(&call.name).is_none()
                    && call.name.parse::<HiveType>().is_err()
            });
            self.calls.extend(unknown.map(|call| (call.name, at(Some(call.position)))));
            match parsed {
                Statement::Set { key, value } if !value.contains('\n') && value.len() < 10_000 => {
                    let name = key.rsplit(':').next().unwrap_or_default();
                    values.insert(name.into(), value.replace(STAND_INS[0], "${unknown}"));
                }
                Statement::Ddl(ddl) => match *ddl {
                    Ddl::CreateFunction { name, .. } => _ = self.created.insert(name.name),
                    Ddl::CreateMacro { name, .. } => _ = self.created.insert(name.name),
                    _ => {}
                },
                _ => {}
            }
        }
    }

    pub(crate) fn unknown_functions(&mut self) {
        for (name, place) in self.calls.iter().filter(|(name, _)| !name.contains(STAND_INS[0])) {
            let own_name = name.rsplit('.').next().unwrap_or(name);
            let mut of_extensions =
                self.setup.extensions.iter().flat_map(|extension| &extension.table_functions);
            if !self.created.contains(own_name)
                && !of_extensions.any(|function| function.name() == name)
            {
                let message =
                    format!("the function {name} is not built in, and no file here creates it");
                self.report.add(place, Verdict::Needs, message);
            }
        }
    }
}

/// Why a statement that parses would not run, as far as that can be told without a warehouse.
fn obstacle(statement: &Statement, setup: &crate::Setup) -> Result<()> {
    let table = |create: &CreateTable| match &create.format.handler {
        Some((class, _)) => {
            let handlers =
                setup.extensions.iter().flat_map(|extension| &extension.storage_handlers);
            let is_known = handlers
                .flat_map(|handler| handler.names())
                .any(|name| name.eq_ignore_ascii_case(class));
            is_known
                .then_some(())
                .ok_or_else(|| error!(Unsupported, "Storage handler {class} is not supported"))
        }
        None => skep_engine::check_format(create),
    };
    let checked = match statement {
        Statement::Set { key, value } if !key.contains(':') && !value.contains(STAND_INS[0]) => {
            skep_engine::check_setting(key, value)
        }
        Statement::Resource {
            action: ResourceAction::Add, kind: ResourceKind::Archive, ..
        } => Err(error!(Unsupported, "ADD ARCHIVE is not supported")),
        Statement::CreateTableAs(create, _) => table(create),
        Statement::Ddl(ddl) => match &**ddl {
            Ddl::CreateTable(create) => table(create),
            Ddl::CreateFunction { class, .. } => return Err(skep_engine::unbound_class(class)),
            _ => Ok(()),
        },
        _ => Ok(()),
    };
    checked.or_else(|error| if error.message.contains(STAND_INS[0]) { Ok(()) } else { Err(error) })
}
