//! `skep sql`: Hive's command line.

use std::env;
use std::io::{IsTerminal, Read, stdin, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use skep_model::{Properties, Result};

use super::client::Client;
use super::runner::{Runner, Source, Stop};
use super::target::TargetArgs;
use super::{key_value, shell};
use crate::events::Setup;
use crate::local_files::decode_text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Run these statements
    #[arg(short = 'e', value_name = "SQL", allow_hyphen_values = true, conflicts_with = "file")]
    execute: Option<String>,
    /// Run the statements in a file
    #[arg(short = 'f', value_name = "FILE")]
    file: Option<PathBuf>,
    /// Run the statements in a file first
    #[arg(short = 'i', value_name = "FILE")]
    init: Vec<PathBuf>,
    /// Define ${KEY}
    #[arg(long, short = 'd', visible_alias = "define")]
    #[arg(value_name = "KEY=VALUE", value_parser = key_value)]
    hivevar: Vec<(String, String)>,
    /// Start with a setting
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    hiveconf: Vec<(String, String)>,
    /// Start in this database
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Print rows alone even at a terminal
    #[arg(short = 'S', long)]
    silent: bool,
    /// Print each statement to standard error before it runs
    #[arg(short = 'v', long)]
    verbose: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    // Read before the warehouse is opened, so that a mistyped name creates nothing.
    let init: Vec<_> = args.init.iter().map(|path| Source::file(path)).collect::<Result<_>>()?;
    let script = match (args.execute, &args.file) {
        (Some(text), _) => Some(Source::unnamed(text)),
        (_, Some(path)) => Some(Source::file(path)?),
        _ if stdin().is_terminal() => None,
        _ => {
            let mut bytes = Vec::new();
            stdin().read_to_end(&mut bytes)?;
            Some(Source::unnamed(decode_text(bytes)?))
        }
    };
    let mut settings = system_properties();
    for (key, value) in args.hiveconf {
        // Hive's command line makes each a system property too.
        settings.extend([(format!("system:{key}"), value.clone()), (key, value)]);
    }
    settings.extend(args.hivevar.into_iter().map(|(key, value)| (format!("hivevar:{key}"), value)));
    let setup = Setup { database: args.database, settings };

    let (client, state) = Client::open(args.target.connect().await?, &setup).await?;
    let tables = stdout().is_terminal() && !args.silent;
    let mut runner = Runner::new(&client, state, tables, args.verbose)?;
    let outcome = async {
        for source in init.iter().chain(&script) {
            runner.run(source).await?;
        }
        if script.is_none() { shell::run(&mut runner).await } else { Ok(()) }
    };
    let outcome = outcome.await;
    client.close().await;
    match outcome {
        Ok(()) | Err(Stop::Quit) if runner.last_failed && script.is_some() => Ok(ExitCode::FAILURE),
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(stop) => stop.exit_code(),
    }
}

/// The Java system properties that scripts read.
fn system_properties() -> Properties {
    let text = |path: Option<PathBuf>| path?.into_os_string().into_string().ok();
    let properties = [
        ("user.name", env::var("USER").or_else(|_| env::var("LOGNAME")).ok()),
        ("user.home", text(env::home_dir())),
        ("user.dir", text(env::current_dir().ok())),
        ("java.io.tmpdir", text(Some(env::temp_dir()))),
    ];
    let property = |(key, value): (&str, Option<String>)| Some((format!("system:{key}"), value?));
    properties.into_iter().filter_map(property).collect()
}
