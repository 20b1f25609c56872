//! Grants, row filters and column masks, as they are kept with what they protect.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Quoting;

/// The first user, and the role whose members may do anything.
pub const ADMIN: &str = "admin";
/// The role that everyone has.
pub const PUBLIC: &str = "public";

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum PrincipalKind {
    #[default]
    User,
    Role,
    /// A group of the directory that users log in through.
    Group,
}

/// One to whom something can be granted. A role's name is lower case; the others keep their case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Principal {
    pub kind: PrincipalKind,
    pub name: String,
}

/// What the server itself has, apart from the warehouse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Files,
    Programs,
    Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    /// To make tables, views and functions in a database.
    Create,
    Reach(Reach),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub principal: Principal,
    pub privilege: Privilege,
    /// The one column that it is for, if it is not for all.
    pub column: Option<String>,
    /// WITH GRANT OPTION.
    pub grantable: bool,
    pub grantor: String,
    /// Seconds since the Unix epoch.
    pub time: i64,
}

/// A row filter, or the mask of a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    /// `None` for a row filter.
    pub column: Option<String>,
    pub to: Vec<Principal>,
    pub except: Vec<Principal>,
    /// An expression, with the quoting and the database that it was written in.
    pub text: String,
    pub quoting: Quoting,
    pub database: String,
    /// The user with whose rights its subqueries read.
    pub author: String,
}

/// Who may do what with a table or a database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub owner_kind: PrincipalKind,
    pub grants: Vec<Grant>,
    pub policies: Vec<Policy>,
}

impl Principal {
    pub fn user(name: impl Into<String>) -> Self {
        Self { kind: PrincipalKind::User, name: name.into() }
    }

    pub fn role(name: impl Into<String>) -> Self {
        Self { kind: PrincipalKind::Role, name: name.into() }
    }
}

impl Privilege {
    /// What ALL means on a table.
    pub const OF_ROWS: [Self; 4] = [Self::Select, Self::Insert, Self::Update, Self::Delete];
    /// What ALL means on the server.
    pub const OF_SERVER: [Self; 3] =
        [Self::Reach(Reach::Files), Self::Reach(Reach::Programs), Self::Reach(Reach::Network)];
}

impl Policy {
    pub fn kind(&self) -> &'static str {
        if self.column.is_some() { "column mask" } else { "row filter" }
    }
}

impl fmt::Display for PrincipalKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.to_string().to_lowercase(), self.name)
    }
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Reach(reach) => format!("{reach:?}"),
            _ => format!("{self:?}"),
        };
        f.write_str(&name.to_uppercase())
    }
}
