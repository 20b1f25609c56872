//! Errors with PostgreSQL's SQLSTATEs, by which its drivers choose an exception's class.

use std::io;

use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use skep_model::{Error, ErrorKind};

use crate::script::Statement;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    /// The client is told, and the connection goes on.
    Request(Report),
    Connection(io::Error),
}

pub struct Report {
    code: &'static str,
    message: String,
    hint: Option<String>,
    /// In characters from the start of the client's text, from 1.
    offset: Option<usize>,
}

pub const PROTOCOL_VIOLATION: &str = "08P01";

/// Messages can quote a value of any size, and clients take a long one for a broken stream.
const MAX_TEXT_BYTES: usize = 8 << 10;

/// Of prepared statements, of portals, and of savepoints.
const MAX_OPEN: usize = 10_000;

pub fn check_room(open: usize, what: &str) -> Result<()> {
    if open >= MAX_OPEN {
        return Err(Failure::new("54000", format!("The connection has {MAX_OPEN} open {what}")));
    }
    Ok(())
}

impl Failure {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self::Request(Report::new(code, message))
    }

    pub fn in_statement(error: Error, statement: &Statement) -> Self {
        let offset = error.position.map(|position| statement.offset(position));
        let position = error.position.map(|position| statement.locate(position));
        Self::Request(Report { offset, ..Error { position, ..error }.into() })
    }

    /// For an error in a query within the client's statement, whose offset would mislead.
    pub fn without_offset(self) -> Self {
        match self {
            Self::Request(report) => Self::Request(Report { offset: None, ..report }),
            other => other,
        }
    }
}

impl Report {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, offset: None }
    }

    pub fn notice(self) -> NoticeResponse {
        NoticeResponse::new(self.response("WARNING").fields)
    }

    pub fn response(self, severity: &str) -> ErrorResponse {
        let fields = [
            (b'S', Some(severity.into())),
            (b'V', Some(severity.into())),
            (b'C', Some(self.code.into())),
            (b'M', Some(self.message)),
            (b'H', self.hint),
            (b'P', self.offset.map(|offset| offset.to_string())),
        ];
        let field = |(tag, text): (u8, Option<String>)| {
            let text = text?;
            Some((tag, text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', " ")))
        };
        ErrorResponse::new(fields.into_iter().filter_map(field).collect())
    }
}

impl From<Error> for Report {
    fn from(mut error: Error) -> Self {
        let hint = error.hint.take();
        Self { hint, ..Self::new(sqlstate(error.kind), error.to_string()) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error.into())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

/// <https://www.postgresql.org/docs/current/errcodes-appendix.html>
fn sqlstate(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Syntax => "42601",
        ErrorKind::Invalid => "42000",
        ErrorKind::TypeMismatch => "42804",
        ErrorKind::UnknownDatabase => "3D000",
        ErrorKind::UnknownTable => "42P01",
        ErrorKind::UnknownColumn => "42703",
        ErrorKind::UnknownFunction => "42883",
        ErrorKind::NotFound => "42704",
        ErrorKind::AlreadyExists => "42P07",
        ErrorKind::Unsupported => "0A000",
        ErrorKind::Data => "22000",
        ErrorKind::Limit => "54000",
        ErrorKind::OutOfMemory => "53200",
        ErrorKind::Conflict => "40001",
        ErrorKind::Busy => "53300",
        ErrorKind::Authentication => "28P01",
        ErrorKind::Permission => "42501",
        ErrorKind::Cancelled => "57014",
        ErrorKind::Corrupt => "XX001",
        ErrorKind::Io => "58030",
        ErrorKind::Internal => "XX000",
    }
}
