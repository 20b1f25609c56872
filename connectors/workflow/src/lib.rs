//! The `workflow` extension: Oozie's jobs and REST API, and Hive's scheduled queries.
//!
//! `skep-oozie` says what a job means. Here each unfinished job has one task, its *runner*, which
//! alone changes that job's records. It sleeps until a message comes or its next deadline passes.
//!
//! What holds across a crash:
//!
//! - A runner commits a decision before acting on it. One commit ends an action and starts the
//!   next, and one commit creates a child job and links its parent to it.
//! - A message is only a hint to look at the metastore. Each runner looks when the server starts,
//!   so a lost message loses nothing.
//! - An action's progress is committed with its changes to the warehouse, so it goes on from the
//!   first change that was not committed. Before any effect outside the warehouse it records that
//!   it is about to have one. If it finds that record, its fate is unknown, and it fails.

mod account;
mod actions;
pub mod cli;
mod clock;
mod config;
mod job;
mod queries;
mod rest;
mod runner;
mod scheduler;
mod store;
mod tables;

use std::sync::Arc;

pub use clock::Clock;
pub use config::{Config, Launcher, Pass};
use skep_extension::Extension;
use skep_model::Result;

/// Its jobs run only in a server, which gives the `launcher`.
pub fn extension(
    config: Config,
    clock: Clock,
    launcher: Option<Arc<dyn Launcher>>,
) -> Result<Extension> {
    config.check()?;
    let queries = Arc::new(queries::Queries::new(clock.clone()));
    let jobs = Arc::new(scheduler::Jobs::new(config, clock.clone(), launcher));
    Ok(Extension {
        name: "workflow".into(),
        statements: vec![Arc::new(queries::Parser(queries.clone()))],
        system_tables: tables::all(&clock),
        routes: vec![Arc::new(rest::Api(jobs.clone()))],
        services: vec![Arc::new(scheduler::Dispatcher(jobs)), Arc::new(queries::Timer(queries))],
        ..Extension::default()
    })
}
