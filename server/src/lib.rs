//! The `skep` binary: its commands, and the front ends of its server.
//!
//! A front end translates one protocol into calls on an engine session, and the answers back. It
//! holds no SQL logic. [`Server`] opens a warehouse and listens with all three:
//!
//! | Module | Speaks to |
//! | --- | --- |
//! | `hs2` | Beeline, JDBC, PyHive and impyla, in HiveServer2's Thrift |
//! | `pg` | psql and PostgreSQL's drivers |
//! | `http` | `skep sql` and `skep dfs`, when a server has the warehouse open |
//!
//! Sockets are served on the caller's Tokio runtime; statements run on the engine's own.

mod auth;
pub mod cli;
mod config;
mod data_folder;
mod events;
mod hive_style;
mod hs2;
mod http;
mod local_files;
pub mod memory;
mod net;
mod passes;
mod pg;
mod script;
mod server;
mod sessions;

pub use auth::{KerberosConfig, LdapConfig};
pub use config::{AuthMode, Config, TlsFiles};
pub use data_folder::{Addresses, admin_password};
pub use hs2::thrift;
pub use net::tls::install_tls_provider;
pub use passes::Passes;
pub use server::Server;
