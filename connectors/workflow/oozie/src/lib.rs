//! Oozie's files, expressions and schedules: what a job means, apart from running it.
//!
//! [`Application::load`] turns a job's properties into a checked [`Workflow`], [`Coordinator`] or
//! [`Bundle`]. Every mistake in a file is a [`Fault`], with its file and line.
//!
//! This crate reads no clock, and reads files only through [`Files`]. So the scheduler and
//! `skep check` judge a job by the same code.

pub mod action;
mod application;
mod bundle;
mod coordinator;
mod cron;
mod dataset;
pub mod el;
mod fault;
mod graph;
mod partition;
pub mod properties;
mod schedule;
mod schema;
pub mod script;
mod sla;
#[cfg(test)]
mod tests;
pub mod time;
mod workflow;
pub mod xml;

pub use application::{
    Application, Definition, Files, JobKind, Source, USER_NAME, resolve_path, validate_file,
};
pub use bundle::{Bundle, Member};
pub use coordinator::{Coordinator, Occurrence, Order, Readiness};
pub use cron::Cron;
pub use fault::{Checked, Fault, Place};
pub use partition::PartitionUri;
pub use schedule::{Frequency, Schedule, Tick};
pub use schema::validate;
pub use sla::Sla;
pub use workflow::{ActionNode, Node, NodeKind, Retry, Workflow};
