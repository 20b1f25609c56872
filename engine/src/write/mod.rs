//! Putting rows and files into tables and directories.
//!
//! A write has two steps. Staging runs the query and leaves its rows in files that nothing refers
//! to; it takes no lock. Then one short transaction checks that the table is still as the statement
//! saw it, and puts the files and partitions of every branch in place.
//!
//! Appends never conflict. An overwrite conflicts only if the statement read the directory that it
//! replaces and another has changed it since; the statement is then run again.

mod change;
mod directory;
mod files;
mod insert;
mod load;
mod shared;
mod sink;
mod staged;

pub(crate) use change::{change, compact};
pub(crate) use insert::{create_table_as, insert, stage_table};
pub(crate) use load::load;
pub(crate) use shared::SharedRows;
