//! Hive's types, table definitions and errors: the vocabulary of every other crate.
//!
//! This crate does no I/O and depends on no other part of Skep.

mod access;
mod context;
mod declarations;
mod error;
mod partition_name;
pub mod secrets;
mod table;
mod type_name;
mod types;

pub use access::{
    ADMIN, Access, Grant, PUBLIC, Policy, Principal, PrincipalKind, Privilege, Reach,
};
pub use context::{HiveVersion, QueryContext, Quoting};
pub use declarations::{Constraint, Declarations, Index, Rule, Skew};
pub use error::{Error, ErrorKind, Position, Result};
pub use partition_name::{DEFAULT_PARTITION, partition_name, partition_part};
pub use table::{
    Buckets, Column, DEFAULT_DATABASE, Database, Partition, Properties, SortColumn, StorageFormat,
    Table, TableKind, TableName, View,
};
pub use types::{
    HiveType, INTERVAL_DAY_TIME, MAX_PRECISION, TIMESTAMP, TIMESTAMP_LOCAL_TZ, UNION_TAG,
    list_field, map_field,
};
