//! `skep example`: the script and sample data of `examples/`, built into the binary.

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;
use std::{env, fs};

use skep_model::Result;

use super::client::Client;
use super::runner::{Runner, Source};
use super::target::TargetArgs;
use crate::events::Setup;

const SCRIPT: &str = include_str!("../../../examples/shop.hql");
const ORDERS: &str = include_str!("../../../examples/orders.csv");

pub async fn run(target: TargetArgs) -> Result<ExitCode> {
    let (client, state) = Client::open(target.connect().await?, &Setup::default()).await?;
    let folder = tempfile::TempDir::with_prefix("skep-example-")?;
    fs::write(folder.path().join("orders.csv"), ORDERS)?;
    env::set_current_dir(&folder)?;
    let mut runner = Runner::new(&client, state, stdout().is_terminal(), true)?;
    let outcome = runner.run(&Source::unnamed(SCRIPT.into())).await;
    client.close().await;
    outcome.map_or_else(|stop| stop.exit_code(), |()| Ok(ExitCode::SUCCESS))
}
