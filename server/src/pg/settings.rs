//! PostgreSQL's run-time parameters, and the statements with which drivers manage a connection.

use skep_engine::Session;
use skep_model::{Quoting, Result, bail};
use skep_syntax::{Parser, ast};

/// The parameters that never change, and whether clients are told of each at the start.
const FIXED: &[(&str, &str, bool)] = &[
    ("server_version", "16.0", true),
    ("server_version_num", "160000", false),
    ("server_encoding", "UTF8", true),
    ("client_encoding", "UTF8", true),
    ("DateStyle", "ISO, MDY", true),
    ("IntervalStyle", "postgres", true),
    ("integer_datetimes", "on", true),
    ("transaction_isolation", "read committed", false),
    ("max_identifier_length", "128", false),
];
const TIME_ZONE: &str = "hive.local.time.zone";

/// Anything longer is not about the connection, and is not lexed twice.
const MAX_COMMAND_BYTES: usize = 1000;

/// A statement that means nothing to the engine.
pub enum Command {
    /// `None` is all of them.
    Deallocate(Option<String>),
    Set(String, String),
    Show(&'static str, String),
    /// Has no effect, since every statement commits by itself. Holds its command tag.
    Accept(&'static str),
}

impl Command {
    pub fn recognize(sql: &str, session: &Session) -> Option<Self> {
        let quoting = session.quoting();
        if sql.len() > MAX_COMMAND_BYTES {
            return None;
        }
        let mut parser = Parser::new(sql, quoting).ok()?;
        let command = if parser.eat("deallocate prepare") || parser.eat("deallocate") {
            let all = parser.eat("all");
            Self::Deallocate(if all { None } else { Some(parser.identifier().ok()?.name) })
        } else if parser.eat("savepoint") {
            parser.identifier().ok().map(|_| Self::Accept("SAVEPOINT"))?
        } else if parser.eat("release savepoint") || parser.eat("release") {
            parser.identifier().ok().map(|_| Self::Accept("RELEASE"))?
        } else if parser.eat("show") {
            let wanted = match parser.eat("transaction isolation level") {
                true => "transaction_isolation".into(),
                false => parser.identifier().ok()?.name,
            };
            let (name, value, _) = all(session).find(|p| p.0.eq_ignore_ascii_case(&wanted))?;
            Self::Show(name, value)
        } else if parser.at("set") && quoting == Quoting::Standard {
            let ast::Statement::Set { key, value } = parser.statement().ok()?.statement else {
                return None;
            };
            return Some(Self::Set(key, value));
        } else {
            return None;
        };
        parser.expect_end().ok().map(|()| command)
    }
}

fn all(session: &Session) -> impl Iterator<Item = (&'static str, String, bool)> {
    let setting = |key| session.setting(key).unwrap_or_default();
    FIXED.iter().map(|(name, value, reported)| (*name, value.to_string(), *reported)).chain([
        ("standard_conforming_strings", setting("standard_conforming_strings"), true),
        ("TimeZone", setting(TIME_ZONE), true),
        ("application_name", setting("application_name"), true),
        ("session_authorization", session.user().into(), true),
        ("search_path", session.query_context().database, false),
    ])
}

/// The parameters whose values clients must be kept informed of.
pub fn reported(session: &Session) -> Vec<(&'static str, String)> {
    all(session).filter_map(|(name, value, reported)| reported.then_some((name, value))).collect()
}

/// Honours or refuses a parameter of PostgreSQL's that changes results. Others are the engine's.
pub async fn set(session: &Session, name: &str, value: &str) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    match name.to_ascii_lowercase().as_str() {
        // psql asks for SQL_ASCII, which means no conversion, in the C locale.
        "client_encoding"
            if ["utf8", "utf-8", "unicode", "sql_ascii"].contains(&lower.trim_matches('\'')) =>
        {
            Ok(())
        }
        "client_encoding" => {
            bail!(Unsupported, "client_encoding {value} is not supported: use UTF8")
        }
        "datestyle" if lower.contains("iso") => Ok(()),
        "datestyle" => bail!(Unsupported, "DateStyle {value} is not supported: use ISO"),
        "timezone" => session.set(TIME_ZONE, value),
        "statement_timeout" => {
            let unit = if value.ends_with(|c: char| c.is_ascii_digit()) { "ms" } else { "" };
            session.set("hive.query.timeout.seconds", &format!("{value}{unit}"))
        }
        "search_path" => {
            let names = value.split(',').map(|name| name.trim().trim_matches(['"', '\'']));
            let mut names =
                names.filter(|name| !["", "$user", "public", "pg_catalog"].contains(name));
            match (names.next(), names.next()) {
                (None, _) => Ok(()),
                (Some(database), None) => session.use_database(database).await,
                _ => bail!(Unsupported, "A search_path of more than one database is not supported"),
            }
        }
        _ => session.set(name, value),
    }
}
