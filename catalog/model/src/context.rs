//! The session state that a statement's meaning depends on.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{DEFAULT_DATABASE, Properties};

/// Which Hive's answers to give where versions differ.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum HiveVersion {
    V2,
    V3,
    #[default]
    V4,
}

/// How a statement's text is lexed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    /// `"x"` is a string, and a backslash escapes.
    #[default]
    Hive,
    /// As `Hive`, except that `"x"` is a name: `hive.support.quoted.identifiers=standard`.
    HiveQuotedNames,
    /// `"x"` is a name, and a backslash in a string is plain, as PostgreSQL's clients assume.
    Standard,
}

/// Fixed for the length of one statement.
#[derive(Clone, Debug)]
pub struct QueryContext {
    pub user: String,
    /// The user's roles and directory groups, within a statement.
    pub groups: Vec<String>,
    pub database: String,
    pub version: HiveVersion,
    /// A Java zone id, such as `US/Pacific` or `GMT+8`.
    pub time_zone: String,
    /// When the statement started.
    pub now: DateTime<Utc>,
    /// The keys that the server or the session has SET.
    pub settings: Arc<Properties>,
}

impl Default for QueryContext {
    fn default() -> Self {
        Self {
            user: "anonymous".into(),
            groups: Vec::new(),
            database: DEFAULT_DATABASE.into(),
            version: HiveVersion::default(),
            time_zone: "UTC".into(),
            now: Utc::now(),
            settings: Arc::default(),
        }
    }
}

impl QueryContext {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.setting(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }
}
