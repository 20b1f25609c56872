//! Hive's built-in functions.
//!
//! The analyzer finds a function by name with [`lookup`] and hands it typed arguments.
//! [`Function::bind`] checks them, adds Hive's implicit casts, and returns a typed DataFusion
//! expression. The same table of functions is the source of SHOW FUNCTIONS, DESCRIBE FUNCTION and
//! the reference in `docs/functions.md`.
//!
//! This crate does no I/O. It stands on `skep-expr` for casts, operators and Java's behaviour.

mod aggregate;
mod java;
#[cfg(test)]
mod reference;
mod registry;
mod scalar;
mod table;
#[cfg(test)]
mod testing;
mod window;

pub use aggregate::{aggregate_result, restore_aggregate};
pub use java::dates::{TimestampPattern, simple_date_format};
pub use registry::{Call, Function, Kind, SortKey, all, is_hives, lookup};
pub use scalar::patterns::replace_all;
