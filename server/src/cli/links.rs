//! `skep links`, and answering to the old tools' names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use skep_model::{Result, bail};

use crate::data_folder::about;

/// An old tool, and the first arguments by which it is called, each with the command that does
/// that job. `hive` and `sqoop` take none.
const TOOLS: &[(&str, &[(&str, &str)])] = &[
    ("hive", &[("", "sql")]),
    ("hdfs", &[("dfs", "dfs"), ("dfsadmin", "dfs"), ("fsck", "fsck")]),
    ("hadoop", &[("fs", "dfs"), ("dfs", "dfs"), ("distcp", "distcp"), ("fsck", "fsck")]),
    ("sqoop", &[("", "sqoop")]),
    ("oozie", &[("", "oozie")]),
];

/// Long options that Hive also takes after one dash.
const ONE_DASH_OPTIONS: &[&str] = &["-hiveconf", "-hivevar", "-define", "-database"];

#[derive(clap::Args)]
pub struct Args {
    /// A folder for the links, to put on PATH
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: &Args) -> Result<ExitCode> {
    make_links(folder).map(|()| ExitCode::SUCCESS)
}

pub fn make_links(folder: &Path) -> Result<()> {
    let binary = env::current_exe()?.canonicalize()?;
    let links = TOOLS.iter().map(|(name, ..)| folder.join(name));
    let missing: Vec<_> =
        links.filter(|link| !link.canonicalize().is_ok_and(|to| to == binary)).collect();
    if let Some(taken) = missing.iter().find(|link| link.symlink_metadata().is_ok()) {
        bail!(AlreadyExists, "{} exists and is not a link to this binary", taken.display());
    }
    fs::create_dir_all(folder).map_err(about(folder))?;
    for link in missing {
        std::os::unix::fs::symlink(&binary, &link).map_err(about(&link))?;
    }
    Ok(())
}

/// Turns the arguments of an old tool into those of `skep`.
pub fn translate(mut args: Vec<OsString>) -> Result<Vec<OsString>> {
    let program = args.first().and_then(|path| Path::new(path).file_name());
    match TOOLS.iter().find(|(name, ..)| program == Some(name.as_ref())) {
        Some((_, [("", command)])) => args.insert(1, command.into()),
        Some((name, known)) => {
            let is_given = |word: &str| args.get(1).is_some_and(|first| first == word);
            let Some((_, command)) = known.iter().find(|(word, _)| is_given(word)) else {
                let words: Vec<_> = known.iter().map(|(word, _)| *word).collect();
                bail!(Unsupported, "of {name}'s commands, only {} are supported", words.join(", "))
            };
            args[1] = command.into();
        }
        None => {}
    }
    if args.get(1).is_some_and(|command| command == "sql") {
        for arg in args.iter_mut().filter(|arg| ONE_DASH_OPTIONS.iter().any(|name| *arg == name)) {
            *arg = format!("-{}", arg.display()).into();
        }
    }
    Ok(args)
}
