//! The command line.

mod client;
mod dfs;
mod distcp;
mod example;
mod links;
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

use clap::Parser;
use skep_model::Result;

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
    /// Run an example script on sample data, in the database skep_example
    Example(target::TargetArgs),
    /// Make `hive`, `hdfs`, `hadoop` and `sqoop` links to this binary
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
fn extensions() -> Vec<skep_engine::Extension> {
    vec![skep_rdbms::extension()]
}

/// Reads the `KEY=VALUE` of a flag.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
