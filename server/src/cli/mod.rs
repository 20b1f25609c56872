//! The command line.

mod check;
mod client;
mod dfs;
mod distcp;
mod example;
mod links;
mod oozie;
mod output;
mod remote;
mod runner;
mod serve;
mod shell;
mod sql;
mod sqoop;
mod target;
mod upkeep;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
pub(crate) use links::make_links;
use skep_model::Result;
use skep_workflow::{Clock, Launcher};

/// The Hadoop SQL stack in one binary
#[derive(Parser)]
#[command(name = "skep", bin_name = "skep", version)]
enum Command {
    /// Run the server: HiveServer2, PostgreSQL's protocol and HTTP
    Serve(Box<serve::Args>),
    /// Run HiveQL, as the `hive` command does
    Sql(sql::Args),
    /// Work on the warehouse's files, as `hdfs dfs` does
    Dfs(dfs::Args),
    /// Copy files between any two locations, as `hadoop distcp` does
    Distcp(distcp::Args),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    /// Copy rows from and to a relational database, as `sqoop` does
    Sqoop(sqoop::Args),
    /// Submit and manage workflows, coordinators and bundles, as `oozie` does
    Oozie(oozie::Args),
    /// Tell which of an estate's HiveQL, Sqoop commands and Oozie files will run
    Check(check::Args),
    /// Run an example script on sample data, in the database skep_example
    Example(target::TargetArgs),
    /// Make links to this binary with the old tools' names, such as `hive` and `hdfs`
    Links(links::Args),
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(*args).await,
            Self::Sql(args) => sql::run(args).await,
            Self::Dfs(args) => dfs::run(args).await,
            Self::Distcp(args) => distcp::run(args).await,
            Self::Upkeep(command) => upkeep::run(command).await,
            Self::Sqoop(args) => sqoop::run(args).await,
            Self::Oozie(args) => oozie::run(args).await,
            Self::Check(args) => check::run(args),
            Self::Example(target) => example::run(target).await,
            Self::Links(args) => links::run(&args),
        }
    }
}

pub fn main() -> ExitCode {
    crate::install_tls_provider();
    let run = || {
        let command = Command::parse_from(links::translate(std::env::args_os().collect())?);
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(command.run());
        runtime.shutdown_background();
        result
    };
    run().unwrap_or_else(|error| {
        eprintln!("skep: {error}");
        ExitCode::FAILURE
    })
}

/// The connectors that are built in.
fn extensions(
    workflow: skep_workflow::Config,
    launcher: Option<Arc<dyn Launcher>>,
) -> Result<Vec<skep_engine::Extension>> {
    Ok(vec![
        skep_rdbms::extension(),
        skep_workflow::extension(workflow, Clock::default(), launcher)?,
    ])
}

/// Reads the `KEY=VALUE` of a flag.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
