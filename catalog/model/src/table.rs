//! Databases, tables and partitions, as the metastore keeps them.
//!
//! The serialized form of these types is part of the warehouse format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Access, Declarations, HiveType, Principal, Quoting};

pub const DEFAULT_DATABASE: &str = "default";

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    pub comment: Option<String>,
    pub location: String,
    /// Where its managed tables go, if not with the others.
    pub managed_location: Option<String>,
    pub owner: String,
    #[serde(default)]
    pub access: Access,
    pub properties: Properties,
}

impl Database {
    pub fn owner(&self) -> Principal {
        Principal { kind: self.access.owner_kind, name: self.owner.clone() }
    }
}

/// Both parts are lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, name: impl Into<String>) -> Self {
        Self { database: database.into(), name: name.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

/// A column of a table or of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: HiveType,
    pub comment: Option<String>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: HiveType) -> Self {
        Self { name: name.into(), ty, comment: None }
    }

    pub fn to_arrow(&self) -> Field {
        Field::new(&self.name, self.ty.to_arrow(), true)
    }

    pub fn schema<'a>(columns: impl IntoIterator<Item = &'a Self>) -> SchemaRef {
        Arc::new(Schema::new(columns.into_iter().map(Self::to_arrow).collect::<Vec<_>>()))
    }
}

/// How rows are kept in files, under Hive's own class and property names (`field.delim`, ...).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StorageFormat {
    pub serde: String,
    pub input_format: String,
    pub output_format: String,
    pub serde_properties: Properties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortColumn {
    pub name: String,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buckets {
    pub columns: Vec<String>,
    pub sorted_by: Vec<SortColumn>,
    pub count: u32,
}

/// A view's query, with all that its text needs to keep its meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub text: String,
    pub quoting: Quoting,
    /// The database that unqualified names in the text belong to.
    pub database: String,
    /// What the query called its columns when the view was made. A `*` in it may stand for more
    /// columns by now, and then the view's are found among them by these names.
    pub query_columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    #[default]
    Managed,
    External,
    View(View),
    /// Read as a managed table, and written only by a rebuild.
    MaterializedView(View),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub kind: TableKind,
    pub columns: Vec<Column>,
    pub partition_columns: Vec<Column>,
    /// The table's directory. Views, and tables of a storage handler, have none.
    pub location: Option<String>,
    pub format: StorageFormat,
    /// The class named by STORED BY.
    pub storage_handler: Option<String>,
    pub buckets: Option<Buckets>,
    pub declared: Declarations,
    /// TBLPROPERTIES. As in Hive, the table's comment is the property `comment`.
    pub properties: Properties,
    pub owner: String,
    #[serde(default)]
    pub access: Access,
    /// Seconds since the Unix epoch.
    pub created: i64,
}

impl Table {
    /// The columns of `SELECT *`: those in the files, then the partition columns.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().chain(&self.partition_columns)
    }

    pub fn owner(&self) -> Principal {
        Principal { kind: self.access.owner_kind, name: self.owner.clone() }
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, TableKind::View(_))
    }

    /// Hive's name for the table's kind.
    pub fn type_name(&self) -> &'static str {
        match self.kind {
            TableKind::Managed => "MANAGED_TABLE",
            TableKind::External => "EXTERNAL_TABLE",
            TableKind::View(_) => "VIRTUAL_VIEW",
            TableKind::MaterializedView(_) => "MATERIALIZED_VIEW",
        }
    }

    /// Whether a property is `true`, in any case.
    pub fn flag(&self, key: &str) -> bool {
        self.properties.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// One value for each partition column, as Hive prints it. `None` is the default partition.
    pub values: Vec<Option<String>>,
    pub location: String,
    /// A partition keeps the format and columns that its table had when it was written.
    pub format: StorageFormat,
    pub columns: Vec<Column>,
    /// Seconds since the Unix epoch.
    pub created: i64,
}
