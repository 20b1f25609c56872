//! Errors that have a place in a file.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_model::{Error, ErrorKind};

pub type Checked<T> = Result<T, Fault>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<str>,
    /// From 1, or 0 for the file as a whole.
    pub line: u32,
}

impl Place {
    pub fn file(file: &str) -> Self {
        Self { file: file.into(), line: 0 }
    }

    pub fn at(&self, line: u32) -> Self {
        Self { file: self.file.clone(), line }
    }

    pub fn fault(&self, error: Error) -> Fault {
        Fault { place: self.clone(), error }
    }

    pub fn invalid(&self, message: impl Into<String>) -> Fault {
        self.fault(Error::new(ErrorKind::Invalid, message))
    }

    pub fn unsupported(&self, what: impl fmt::Display) -> Fault {
        self.fault(Error::new(ErrorKind::Unsupported, format!("{what} is not supported")))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub place: Place,
    pub error: Error,
}

impl From<Fault> for Error {
    fn from(Fault { place, error }: Fault) -> Self {
        error.context(place)
    }
}
