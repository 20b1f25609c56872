//! `skep distcp`. Its `file:` locations are the caller's.

use std::io::{Write, stdout};
use std::process::ExitCode;

use skep_fs::dfs::{Direct, LocalFiles, distcp};
use skep_model::Result;

use super::target::{Target, TargetArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Those of `hadoop distcp`, such as -update hdfs://old:8020/data /data
    #[arg(value_name = "ARGUMENTS", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub async fn run(Args { target, words }: Args) -> Result<ExitCode> {
    let copied = match target.connect().await? {
        Target::Remote(remote) => distcp(&remote, &LocalFiles, &words).await?,
        Target::Local { engine, user } => {
            let warehouse = Direct::new(engine.file_system().clone(), &user);
            let copied = distcp(&warehouse, &LocalFiles, &words).await;
            engine.close().await;
            copied?
        }
    };
    copied.failures.iter().for_each(|failure| eprintln!("distcp: {failure}"));
    writeln!(stdout(), "{copied}")?;
    Ok(ExitCode::SUCCESS)
}
