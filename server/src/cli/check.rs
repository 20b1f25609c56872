//! `skep check`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use skep_check::{Setup, Verdict};
use skep_model::Result;

use super::oozie::ActionArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of HiveQL, shell scripts and Oozie's files, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Report every statement, command and action as JSON
    #[arg(long)]
    json: bool,
    /// An old name node that the server will take for its own
    #[arg(long = "name-node", value_name = "HOST[:PORT]")]
    name_nodes: Vec<String>,
    #[command(flatten)]
    actions: ActionArgs,
}

pub fn run(Args { path, json, name_nodes, actions }: Args) -> Result<ExitCode> {
    let workflow = actions.over(<_>::default());
    let setup =
        Setup { extensions: super::extensions(workflow.clone(), None)?, workflow, name_nodes };
    let check = move || skep_check::check(&path, &setup);
    // Dropping a statement's tree recurses as deep as the tree is.
    let thread = std::thread::Builder::new().stack_size(256 << 20).spawn(check)?;
    let report = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    match json {
        true => writeln!(stdout(), "{:#}", serde_json::json!(report))?,
        false => write!(stdout(), "{report}")?,
    }
    Ok(u8::from(report.count(Verdict::Fails) > 0).into())
}
