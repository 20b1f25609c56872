//! The one error value that every front end renders.

use std::fmt;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a statement's text. Lines and columns count characters from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// What went wrong, split by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Syntax,
    /// Well-formed, but without meaning: an ambiguous name, a column missing from GROUP BY.
    Invalid,
    TypeMismatch,
    UnknownDatabase,
    UnknownTable,
    UnknownColumn,
    UnknownFunction,
    /// Any other missing object: a partition, a file, a session.
    NotFound,
    AlreadyExists,
    /// Valid in Hive, and not in Skep.
    Unsupported,
    /// A value that a statement cannot work with, found while it runs.
    Data,
    /// Input past a stated limit of size or nesting.
    Limit,
    OutOfMemory,
    /// Another writer got there first. The statement may be retried.
    Conflict,
    /// The server has no room for this now. It may have later.
    Busy,
    Authentication,
    Permission,
    Cancelled,
    /// Stored data is damaged.
    Corrupt,
    Io,
    /// A bug in Skep.
    Internal,
}

impl ErrorKind {
    /// The SQLSTATE that Hive's and ODBC's clients expect.
    pub fn sqlstate(self) -> &'static str {
        match self {
            Self::Syntax
            | Self::Invalid
            | Self::TypeMismatch
            | Self::UnknownDatabase
            | Self::UnknownColumn
            | Self::UnknownFunction
            | Self::NotFound
            | Self::Permission => "42000",
            Self::UnknownTable => "42S02",
            Self::AlreadyExists => "42S01",
            Self::Unsupported => "0A000",
            Self::Data => "22000",
            Self::Limit => "54000",
            Self::OutOfMemory => "HY001",
            Self::Conflict => "40001",
            Self::Busy => "08004",
            Self::Authentication => "28000",
            Self::Cancelled => "01000",
            Self::Corrupt | Self::Io | Self::Internal => "HY000",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    /// One factual line that names the object at fault.
    pub message: String,
    pub position: Option<Position>,
    /// What to do about it.
    pub hint: Option<String>,
}

/// Builds an [`Error`] of the named [`ErrorKind`] from a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+))
    };
}

/// Returns early with [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+).into())
    };
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: None, hint: None }
    }

    /// Places the error, unless a narrower place is already known.
    pub fn at(mut self, position: Position) -> Self {
        self.position.get_or_insert(position);
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Names the file, table or step that the error is about.
    pub fn context(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Finds an error of ours that a library has wrapped.
    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        if let Some(ours) = error.downcast_ref::<Self>() {
            return Some(ours.clone());
        }
        // `io::Error::source` skips the error that it wraps.
        match error.downcast_ref::<std::io::Error>() {
            Some(io) => Self::within(io.get_ref()?),
            None => Self::within(error.source()?),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}:{column} ")?;
        }
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, ". Hint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::within(&error) {
            return ours;
        }
        let root = error.find_root();
        let kind = match root {
            DataFusionError::ResourcesExhausted(_) => ErrorKind::OutOfMemory,
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::Plan(_) => ErrorKind::Invalid,
            DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => ErrorKind::Data,
            DataFusionError::ParquetError(_) => ErrorKind::Corrupt,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Io,
            _ => ErrorKind::Internal,
        };
        Self::new(kind, root.message())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::new(ErrorKind::Io, error.to_string()))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::new(ErrorKind::Io, error.to_string()))
    }
}
