//! The transactional metastore: databases, tables, partitions, users' rights, extensions' records and the
//! file system's namespace, in one SQLite database that any number of processes share.
//!
//! A statement is planned against a [`Snapshot`] and ends in one [`Transaction`]. Every commit
//! raises the warehouse's *generation*. A snapshot reads that number first and shares a cache
//! with the other snapshots of the same generation, so a commit by any process ends the cache.
//!
//! Statements that touch files get both through `skep-fs`, which adds the blocks beneath the
//! namespace. This crate depends on `skep-model` alone.

mod cache;
mod catalog;
mod image;
mod migrate;
mod namespace;
mod namespace_changes;
mod partitions;
mod paths;
mod quotas;
mod recent;
mod records;
mod rights;
pub mod scram;
mod segments;
mod store;
#[cfg(test)]
mod tests;
mod users;

pub use namespace::{Entry, SNAPSHOTS, StoredFile, Usage, is_in_snapshot, now, split_path};
pub use partitions::PartitionValues;
pub use paths::{Extent, PathAccess, Verdict};
pub use quotas::Quota;
pub use rights::{Rights, SYSTEM_DATABASE};
pub use scram::Verifier;
pub use segments::{Segment, SegmentRecord, Span, Spans};
pub use store::{Metastore, ServerLock, Snapshot, Transaction, WAREHOUSE_DIRECTORY};
pub use users::{Member, Role, SERVER, User};
