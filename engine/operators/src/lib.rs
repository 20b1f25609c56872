//! The physical operators in which Skep differs from DataFusion, and the memory that they share.
//!
//! - [`ScanSource`] reads files through the [`ColumnCache`], and filters rows before it decodes them.
//! - [`JoinExec`] is a hash join that spills, and that hands its keys to the scans beneath it.
//! - [`KeepOrderExec`] holds a sort in place inside a query.
//! - [`Pool`] is the one memory limit, under which the cache gives way to queries.
//!
//! The engine's optimizer puts them into plans. They know Arrow and DataFusion, and nothing of Hive.

mod batch;
mod cache;
mod integers;
mod join;
mod keep_order;
mod key_set;
mod once;
mod pool;
mod scan;
#[cfg(test)]
mod testing;

pub use cache::ColumnCache;
pub use join::{JoinExec, push_key_filters};
pub use keep_order::KeepOrderExec;
pub use pool::Pool;
pub use scan::{Caching, ScanSource};
