//! The tables of `pg_catalog` and `information_schema`, with PostgreSQL 16's columns.

/// Defines tables. Each has a row for every `item` of a list that passes its test, and a column is
/// `name: TYPE = value`, where the value may use the item and the catalog.
macro_rules! relations {
    ($list:ident, $catalog:ident; $(
        $name:ident($item:ident in $items:expr $(, if $test:expr)?) $columns:tt
    )*) => {
        #[allow(unused_variables, reason = "many columns are the same in every row")]
        pub(super) static $list: &[super::Relation] = &[$(super::Relation {
            name: stringify!($name),
            rows: |$catalog| {
                let items = $items.iter().enumerate();
                items$(.filter(|(_, $item)| $test))?.map(|(row, _)| row).collect()
            },
            columns: relations!(@columns $catalog, $item in $items, $columns),
        }),*];
    };
    (@columns $catalog:ident, $item:ident in $items:expr, {
        $($column:ident: $ty:ident = $value:expr),* $(,)?
    }) => {
        &[$((stringify!($column), $ty, |$catalog, row| {
            let $item = &$items[row];
            crate::Value::from($value)
        })),*]
    };
}

mod absent;
mod information_schema;
mod objects;
mod server;

use std::sync::LazyLock;

use crate::catalog::Catalog;
use crate::{Type, Value};

pub use server::UTF8;

pub const PG_CATALOG: &str = "pg_catalog";
pub const INFORMATION_SCHEMA: &str = "information_schema";

pub const PG_TYPE: u32 = 1247;
pub const PG_PROC: u32 = 1255;
pub const PG_CLASS: u32 = 1259;
pub const PG_DATABASE: u32 = 1262;
pub const PG_NAMESPACE: u32 = 2615;

/// Its name, its type, and its value in a numbered row.
pub type Column = (&'static str, Type, fn(&Catalog, usize) -> Value);

pub struct Relation {
    pub name: &'static str,
    /// The numbers of its rows.
    pub rows: fn(&Catalog) -> Vec<usize>,
    pub columns: &'static [Column],
}

impl Relation {
    pub fn reads_warehouse(&self) -> bool {
        !server::OF_SESSION.iter().any(|relation| relation.name == self.name)
    }
}

pub fn of(schema: &str) -> impl Iterator<Item = &'static Relation> {
    static ABSENT: LazyLock<[Vec<Relation>; 2]> = LazyLock::new(|| {
        [absent::OF_CATALOG, absent::OF_INFORMATION_SCHEMA].map(absent::relations)
    });
    let lists: &[&'static [Relation]] = match schema {
        PG_CATALOG => &[objects::ALL, server::ALL, server::OF_SESSION, &ABSENT[0]],
        INFORMATION_SCHEMA => &[information_schema::ALL, &ABSENT[1]],
        _ => &[],
    };
    Vec::from(lists).into_iter().flatten()
}

pub fn find(schema: Option<&str>, name: &str) -> Option<&'static Relation> {
    of(schema.unwrap_or(PG_CATALOG)).find(|relation| relation.name == name)
}

/// The OIDs that clients have as constants.
pub fn fixed_oid(name: &str) -> Option<u32> {
    Some(match name {
        "pg_type" => PG_TYPE,
        "pg_attribute" => 1249,
        "pg_proc" => PG_PROC,
        "pg_class" => PG_CLASS,
        "pg_database" => PG_DATABASE,
        "pg_constraint" => 2606,
        "pg_namespace" => PG_NAMESPACE,
        _ => return None,
    })
}
