//! The statements of PostgreSQL's that are about the connection, and mean nothing to the engine.

use skep_model::{Quoting, Result, bail, error};
use skep_syntax::{Parser, ast};

use super::copy::CopyCommand;
use super::settings;

/// The first words of commands. Other statements are not lexed twice.
const VERBS: &[&str] = &[
    "abort",
    "begin",
    "close",
    "commit",
    "copy",
    "deallocate",
    "declare",
    "discard",
    "end",
    "fetch",
    "move",
    "release",
    "reset",
    "rollback",
    "savepoint",
    "set",
    "show",
    "start",
    "unlisten",
];

/// Who answers a statement.
#[derive(Clone)]
pub enum Route {
    Engine,
    Catalog,
    Command(Command),
}

/// Where a name is optional, `None` is all of them.
#[derive(Clone)]
pub enum Command {
    Begin(Modes),
    End {
        is_rollback: bool,
    },
    SetTransaction(Modes),
    /// `SET SESSION CHARACTERISTICS`.
    SetDefaults(Modes),
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set {
        name: String,
        value: String,
        is_local: bool,
    },
    /// No names are all of them.
    Reset(Vec<String>),
    Show(Option<&'static str>),
    Deallocate(Option<String>),
    Discard {
        everything: bool,
    },
    Declare {
        name: String,
        is_binary: bool,
        is_held: bool,
        query: String,
    },
    Fetch {
        name: String,
        count: usize,
        is_move: bool,
    },
    Close(Option<String>),
    Copy(Box<CopyCommand>),
    /// Has nothing to do here. Holds its command tag.
    Accept(&'static str),
}

#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub read_only: Option<bool>,
    /// Whether the client asks that all its statements see one snapshot.
    pub repeatable: bool,
}

impl Route {
    pub fn of(sql: &str, quoting: Quoting) -> Result<Self> {
        if skep_pg_catalog::is_catalog_query(sql, quoting) {
            return Ok(Self::Catalog);
        }
        if !starts_with(sql, quoting, VERBS) {
            return Ok(Self::Engine);
        }
        let mut parser = Parser::new(sql, quoting)?;
        Ok(match command(&mut parser)? {
            Some(command) => parser.expect_end().map(|()| Self::Command(command))?,
            None => setting(parser, quoting).map_or(Self::Engine, Self::Command),
        })
    }
}

fn starts_with(sql: &str, quoting: Quoting, words: &[&str]) -> bool {
    let first = skep_syntax::tokens(sql, quoting).next().unwrap_or(";");
    words.iter().any(|word| word.eq_ignore_ascii_case(first))
}

/// Whether a statement can change nothing but its own session.
pub fn only_reads(sql: &str, quoting: Quoting) -> bool {
    const HARMLESS: &[&str] =
        &["select", "values", "show", "describe", "desc", "set", "reset", "use", "prepare", ";"];
    starts_with(sql, quoting, HARMLESS)
        || skep_syntax::parse(sql, quoting).is_ok_and(|parsed| match parsed.statement {
            ast::Statement::Explain { options, statement } => {
                matches!(*statement, ast::Statement::Query(_))
                    || options.iter().all(|it| it != "analyze")
            }
            other => matches!(other, ast::Statement::Query(_)),
        })
}

/// Refuses what cannot be the query of a cursor or of COPY.
pub fn require_query(sql: &str, quoting: Quoting) -> Result<()> {
    if skep_pg_catalog::is_catalog_query(sql, quoting) {
        return Ok(());
    }
    match skep_syntax::parse(sql, quoting)?.statement {
        ast::Statement::Query(_) | ast::Statement::Show(_) => Ok(()),
        _ => bail!(Invalid, "A cursor, or COPY, needs a statement that returns rows"),
    }
}

fn command(parser: &mut Parser) -> Result<Option<Command>> {
    let name = |parser: &mut Parser| parser.exact_name();
    let name_or_all = |parser: &mut Parser| (!parser.eat("all")).then(|| name(parser)).transpose();
    Ok(Some(if parser.eat("begin") || parser.eat("start transaction") {
        _ = parser.eat("work") || parser.eat("transaction");
        Command::Begin(modes(parser))
    } else if parser.eat("commit") || parser.eat("end") {
        end_of_transaction(parser);
        Command::End { is_rollback: false }
    } else if parser.eat("rollback") || (!parser.at("abort transactions") && parser.eat("abort")) {
        end_of_transaction(parser);
        match parser.eat("to savepoint") || parser.eat("to") {
            true => Command::RollbackTo(name(parser)?),
            false => Command::End { is_rollback: true },
        }
    } else if parser.eat("savepoint") {
        Command::Savepoint(name(parser)?)
    } else if parser.eat("release savepoint") || parser.eat("release") {
        Command::Release(name(parser)?)
    } else if !parser.at("set transaction .") && parser.eat("set transaction") {
        Command::SetTransaction(modes(parser))
    } else if parser.eat("set session characteristics as transaction") {
        Command::SetDefaults(modes(parser))
    } else if parser.eat("set session authorization default") {
        Command::Accept("SET")
    } else if parser.eat("reset session authorization") {
        Command::Accept("RESET")
    } else if parser.at("reset role") {
        return Err(error!(Unsupported, "RESET ROLE is not supported").with_hint("SET ROLE ALL"));
    } else if parser.eat("unlisten *") {
        Command::Accept("UNLISTEN")
    } else if parser.eat("discard plans") || parser.eat("discard sequences") {
        Command::Accept("DISCARD")
    } else if parser.eat("discard") {
        let everything = !(parser.eat("temp") || parser.eat("temporary"));
        everything.then(|| parser.expect("all")).transpose()?;
        Command::Discard { everything }
    } else if parser.eat("deallocate prepare") || parser.eat("deallocate") {
        Command::Deallocate(name_or_all(parser)?)
    } else if parser.eat("close") {
        Command::Close(name_or_all(parser)?)
    } else if parser.eat("declare") {
        declare(parser)?
    } else if parser.at("fetch") || parser.at("move") {
        fetch(parser)?
    } else if parser.eat("copy") {
        Command::Copy(CopyCommand::parse(parser)?.into())
    } else {
        return Ok(show(parser));
    }))
}

fn end_of_transaction(parser: &mut Parser) {
    _ = parser.eat("work") || parser.eat("transaction");
    parser.eat("and no chain");
}

fn modes(parser: &mut Parser) -> Modes {
    let mut modes = Modes::default();
    loop {
        let mut eat = |phrases: &[&str]| phrases.iter().any(|phrase| parser.eat(phrase));
        if eat(&["read only"]) {
            modes.read_only = Some(true);
        } else if eat(&["read write"]) {
            modes.read_only = Some(false);
        } else if eat(&["serializable", "repeatable read", "snapshot"]) {
            modes.repeatable = true;
        } else if !eat(&[
            ",",
            "isolation level",
            "read committed",
            "read uncommitted",
            "deferrable",
            "not deferrable",
        ]) {
            return modes;
        }
    }
}

fn declare(parser: &mut Parser) -> Result<Command> {
    let (name, mut is_binary) = (parser.exact_name()?, false);
    while !parser.eat("cursor") {
        if parser.at("scroll") {
            bail!(
                Unsupported,
                "SCROLL is not supported: results stream, so cursors only go forward"
            );
        } else if parser.eat("binary") {
            is_binary = true;
        } else if !["no scroll", "insensitive", "asensitive"].iter().any(|it| parser.eat(it)) {
            return Err(parser.expected("CURSOR"));
        }
    }
    let is_held = !parser.eat("without hold") && parser.eat("with hold");
    parser.expect("for")?;
    Ok(Command::Declare { name, is_binary, is_held, query: parser.rest().into() })
}

fn fetch(parser: &mut Parser) -> Result<Command> {
    let is_move = !parser.eat("fetch") && parser.eat("move");
    let turns_back = ["prior", "first", "last", "absolute", "relative", "backward", "-", "0"];
    _ = parser.eat("next") || parser.eat("forward");
    if turns_back.iter().any(|word| parser.at(word)) {
        bail!(Unsupported, "A cursor only goes forward, by NEXT, ALL or a number of rows");
    }
    let count = if parser.eat("all") { usize::MAX } else { parser.number().unwrap_or(1) };
    _ = parser.eat("from") || parser.eat("in");
    Ok(Command::Fetch { name: parser.exact_name()?, count, is_move })
}

/// `None` for Hive's own SHOW statements.
fn show(parser: &mut Parser) -> Option<Command> {
    const PHRASES: &[(&str, &str)] = &[
        ("transaction isolation level", "transaction_isolation"),
        ("time zone", "timezone"),
        ("session authorization", "session_authorization"),
    ];
    parser.eat("show").then_some(())?;
    let name = match PHRASES.iter().find(|(phrase, _)| parser.eat(phrase)) {
        Some((_, name)) => settings::canonical(name),
        None if parser.eat("all") => None,
        None => Some(settings::canonical(&parser.exact_name().ok()?)?),
    };
    parser.expect_end().ok().map(|()| Command::Show(name))
}

/// SET and RESET. `None` leaves the statement, and any error in it, to the engine.
fn setting(mut parser: Parser, quoting: Quoting) -> Option<Command> {
    parser.rewind();
    let is_local = parser.at("set local");
    for (phrase, name) in [("set names", "client_encoding"), ("set schema", "search_path")] {
        if parser.eat(phrase)
            && let Ok(value) = parser.string()
        {
            return parser.expect_end().ok().map(|()| Command::Set {
                name: name.into(),
                value,
                is_local,
            });
        }
        parser.rewind();
    }
    if parser.eat("reset time zone") {
        return Some(Command::Reset(vec!["timezone".into()]));
    }
    match parser.statement().ok()?.statement {
        ast::Statement::Set { key, value } if quoting == Quoting::Standard => {
            Some(Command::Set { name: key.replace('"', ""), value, is_local })
        }
        ast::Statement::Reset(names) => Some(Command::Reset(names)),
        _ => None,
    }
}
