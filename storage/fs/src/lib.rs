//! The file system: a namespace in the metastore over immutable, checksummed blocks, and behind
//! the same calls the locations outside it: local folders, S3 and real HDFS clusters.
//!
//! A statement is planned against a [`Snapshot`], which lists files, and scans them through
//! [`FileSystem::object_store`] while it holds the snapshot's [`ReadLease`]. It writes through
//! [`FileWriter`]s, whose [`StagedFile`]s no one sees until a [`Transaction`] gives them names and
//! commits, together with the statement's changes to the catalog. [`dfs`] is Hadoop's file shell
//! over these calls. `docs/storage.md` has the layout on disk and the guarantees.
//!
//! This crate depends on `skep-metastore` and `skep-model`.

mod block;
pub mod dfs;
mod disk;
mod edits;
mod file_system;
mod glob;
mod lease;
mod location;
mod outside;
mod permissions;
mod reader;
mod settings;
mod snapshot;
mod snapshots;
mod store;
mod stores;
#[cfg(test)]
mod tests;
mod transaction;
mod trash;
mod upkeep;
mod volume;
mod writer;

pub use edits::Attributes;
pub use file_system::{ByteStream, Config, FileSystem};
pub use lease::ReadLease;
pub use location::{Location, is_hidden};
pub use permissions::Need;
pub use snapshot::{FileStatus, PRIVATE_MODE, Snapshot};
pub use store::{STORE_URL, object_location};
pub use transaction::Transaction;
pub use upkeep::{Backup, BackupOptions, Health, Report, Scrub};
pub use volume::VolumeStatus;
pub use writer::{FileWriter, Layout, StagedFile};
