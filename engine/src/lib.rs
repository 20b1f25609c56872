//! Sessions, and the one path that every statement takes.
//!
//! ```text
//! front end -> Session -> substitute variables -> parse -> queue -> fetch tables from one snapshot
//!           -> analyze and authorize -> optimize -> run -> commit -> Arrow batches
//! ```
//!
//! **Threads.** Everything after [`Session::execute`] happens on the threads of a queue, so a
//! busy query never delays a front end's sockets. A statement is one task there: cancelling it or
//! dropping its result ends the task, and a panic fails that statement alone.
//!
//! **Memory.** All statements share one pool, of which a queue may have a part.
//! Operators that can spill do so inside the data
//! folder. Results stream, and a query pauses while its client is not reading.
//!
//! **Writes.** Rows go into new files that nothing refers to; one metastore transaction then puts
//! them in place. A statement that fails, or is killed, before that leaves nothing behind.
//!
//! The engine names no connector and no protocol: connectors come in as extensions, and front ends
//! use only what this file exports.

mod access;
mod activity;
mod authorize;
mod codec;
mod config;
mod context;
mod control;
mod ddl;
mod engine;
mod environment;
mod execution;
mod inspect;
mod monitor;
mod optimizer;
mod partitions;
mod queues;
mod request;
mod runtime;
mod scan;
mod scratch;
mod session;
mod settings;
mod show;
mod statement;
mod sweep;
mod system;
mod temporary;
mod transform;
mod trash;
mod variables;
mod write;

pub use access::CallerFiles;
pub use activity::{AuditEvent, QueryRecord, QueryState};
pub use config::Config;
pub use engine::Engine;
pub use execution::{Description, Execution, Output, Rows};
pub use inspect::{check_format, check_setting, is_known_setting, unbound_class};
pub use monitor::{Monitor, Progress};
pub use session::{Session, SessionOptions};
pub use skep_analyzer::Parameter;
pub use skep_extension::{Extension, ResultSet};
