//! Skep's physical operators, and the memory that they share.
//!
//! - [`ScanSource`] reads files through the [`ColumnCache`], and filters rows before it decodes them.
//! - [`join`] is a hash join that spills, and that hands its keys to the scans beneath it.
//! - [`group`] and [`sort`] spill too. [`window`] computes window functions over sorted rows.
//! - [`SharedPlan`] runs a subquery once for all its readers.
//! - [`Pool`] is the one memory limit, under which the cache gives way to queries.
//! - [`codec`] turns the operators into bytes and back.
//!
//! The planner puts them into plans, beside DataFusion's top-k, limit and unnest. They know Arrow
//! and DataFusion, and nothing of Hive.

mod batch;
mod cache;
pub mod codec;
mod exec;
mod filter;
mod group;
mod integers;
mod join;
mod key_set;
mod once;
mod pool;
mod project;
mod scan;
mod shared;
mod sort;
mod spill;
#[cfg(test)]
mod testing;
mod union;
mod window;

pub use cache::ColumnCache;
pub use exec::{PEAK_MEMORY, Plan, partition_count};
pub use filter::filter;
pub use group::{CallInput, GroupCall, GroupSpec, group};
pub use join::{JoinSpec, drops_unmatched_probe_rows, join};
pub use key_set::KeyFilter;
pub use pool::Pool;
pub use project::project;
pub use scan::{Caching, Refinement, ScanSource};
pub use shared::SharedPlan;
pub use sort::{SortSpec, sort};
pub use union::union;
pub use window::{Edge, Reduction, WindowCall, WindowSpec, top_candidates, window};
