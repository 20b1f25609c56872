//! PostgreSQL's run-time parameters. Each is kept as a setting of the engine's session.

use skep_engine::Session;
use skep_expr::Zone;
use skep_model::{Result, bail, error};

const TIME_ZONE: &str = "hive.local.time.zone";
const TIMEOUT: &str = "hive.query.timeout.seconds";
pub const READ_ONLY: &str = "default_transaction_read_only";

/// They may be set only to these values.
const FIXED: &[(&str, &str)] = &[
    ("server_version", "16.0"),
    ("server_version_num", "160000"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("integer_datetimes", "on"),
    ("in_hot_standby", "off"),
    ("bytea_output", "hex"),
    ("lc_collate", "C"),
    ("lc_ctype", "C"),
    ("transaction_isolation", "read committed"),
    ("max_identifier_length", "128"),
    ("max_index_keys", "32"),
];

/// With their defaults. [`set`] checks those that have an effect.
const SETTABLE: &[(&str, &str)] = &[
    ("application_name", ""),
    ("client_min_messages", "notice"),
    ("default_transaction_isolation", "read committed"),
    (READ_ONLY, "off"),
    ("extra_float_digits", "1"),
    ("IntervalStyle", "postgres"),
    ("lock_timeout", "0"),
    ("search_path", ""),
    ("session_authorization", ""),
    ("standard_conforming_strings", ""),
    ("statement_timeout", "0"),
    ("TimeZone", ""),
    ("transaction_read_only", "off"),
];

/// Clients must be kept informed of these.
const REPORTED: &[&str] = &[
    "application_name",
    "client_encoding",
    "DateStyle",
    READ_ONLY,
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

fn listed(name: &str) -> Option<&'static (&'static str, &'static str)> {
    FIXED.iter().chain(SETTABLE).find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// PostgreSQL's spelling of one of its parameters.
pub fn canonical(name: &str) -> Option<&'static str> {
    listed(name).map(|(name, _)| *name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FIXED.iter().chain(SETTABLE).map(|(name, _)| *name)
}

/// The engine's setting that holds a parameter.
pub fn key(name: &str) -> &str {
    match canonical(name) {
        Some("TimeZone") => TIME_ZONE,
        Some("statement_timeout") => TIMEOUT,
        known => known.unwrap_or(name),
    }
}

pub fn get(session: &Session, name: &str) -> Option<String> {
    let fixed = FIXED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    match canonical(name) {
        _ if fixed.is_some() => fixed.map(|(_, value)| value.to_string()),
        Some("search_path") => Some(session.query_context().database),
        Some("session_authorization") => Some(session.user().into()),
        Some("TimeZone") => session.setting(TIME_ZONE).map(|zone| Zone::id_from_postgres(&zone)),
        _ => session.setting(key(name)).or(listed(name).map(|(_, value)| value.to_string())),
    }
}

pub fn reported(session: &Session) -> Vec<(&'static str, String)> {
    REPORTED.iter().map(|name| (*name, get(session, name).unwrap_or_default())).collect()
}

/// Honours or refuses a parameter of PostgreSQL's that changes results. Others are the engine's.
pub async fn set(session: &Session, name: &str, value: &str) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    match canonical(name) {
        // psql asks for SQL_ASCII, which means no conversion, in the C locale.
        Some("client_encoding")
            if ["utf-8", "'utf-8'", "unicode", "sql_ascii"].contains(&lower.as_str()) =>
        {
            Ok(())
        }
        Some("DateStyle") if lower.contains("iso") => Ok(()),
        Some("TimeZone") => session.set(TIME_ZONE, &Zone::id_from_postgres(value)),
        Some("statement_timeout") => {
            let unit = if value.ends_with(|c: char| c.is_ascii_digit()) { "ms" } else { "" };
            session.set(TIMEOUT, &format!("{value}{unit}"))
        }
        Some("search_path") => {
            let names = value.split(',').map(|name| name.trim().trim_matches(['"', '\'']));
            let mut names =
                names.filter(|name| !["", "$user", "public", "pg_catalog"].contains(name));
            match (names.next(), names.next()) {
                (None, _) => Ok(()),
                (Some(database), None) => session.use_database(database).await,
                _ => bail!(Unsupported, "A search_path of more than one database is not supported"),
            }
        }
        Some(READ_ONLY) => session.set(READ_ONLY, on_or_off(flag(name, value)?)),
        Some(name)
            if name == "session_authorization"
                || name == "transaction_read_only"
                || FIXED.iter().any(|(fixed, _)| *fixed == name) =>
        {
            match get(session, name).unwrap_or_default() {
                only if only.eq_ignore_ascii_case(value) => Ok(()),
                only => bail!(Unsupported, "{name} {value} is not supported: use {only}"),
            }
        }
        _ => session.set(key(name), value),
    }
}

pub fn flag(name: &str, value: &str) -> Result<bool> {
    skep_syntax::postgres_boolean(value)
        .ok_or_else(|| error!(Invalid, "{name} takes on or off, not {value}"))
}

pub fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}
