//! The registry through which connectors add to Skep without an edit to the engine.
//!
//! An [`Extension`] is a name and the parts that it brings. The server hands its extensions to the
//! engine, which looks parts up in the [`Registry`] as statements need them. Parts reach back
//! through a [`Connection`], so that the SQL they run takes the same path, with the same
//! privileges, as a user's own.
//!
//! This crate depends on the model, the metastore and the file system.

mod host;
mod parts;
mod registry;
mod request;

pub use host::{Caller, Connection, Host, ResultSet};
pub use parts::{
    DATABASE_HANDLER, DatabaseHandler, Routes, Service, Statement, StatementParser, StorageHandler,
    SystemTable, TableFunction,
};
pub use registry::{Extension, Registry};
pub use request::{BOUND_DATABASE, Batches, Bound, Directory, Request, Response, Rider};
pub use skep_metastore::{PathAccess, SYSTEM_DATABASE};
