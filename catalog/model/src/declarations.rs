//! What a table's owner has declared of its rows: constraints, skew and indexes.
//!
//! The serialized form of these types is part of the warehouse format.

use serde::{Deserialize, Serialize};

use crate::{Quoting, TableName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declarations {
    pub constraints: Vec<Constraint>,
    pub skew: Option<Skew>,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    pub rule: Rule,
    /// Empty for a CHECK of the whole table.
    pub columns: Vec<String>,
    /// Whether writes keep to it. As in Hive, a key is never enforced.
    pub enforced: bool,
    pub rely: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    PrimaryKey,
    Unique,
    ForeignKey { parent: TableName, columns: Vec<String> },
    NotNull,
    Default { expression: String, quoting: Quoting },
    Check { expression: String, quoting: Quoting },
}

/// SKEWED BY. It is kept and shown, and changes no file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skew {
    pub columns: Vec<String>,
    pub values: Vec<Vec<String>>,
    pub stored_as_directories: bool,
}

/// An index of Hive 2. It is kept and shown, and no query needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub kind: String,
    pub comment: Option<String>,
}
