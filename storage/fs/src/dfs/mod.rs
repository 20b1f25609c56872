//! Hadoop's file shell: the arguments, output and exit codes of `hdfs dfs`.
//!
//! The commands are written once, over two [`Backend`]s: the warehouse, in this process or behind
//! a server, and the caller's own files.

mod backend;
mod commands;
mod copy;
mod local;
mod ls;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::Path;

use skep_model::{Error, Result, bail, error};

pub use self::backend::{Backend, Direct};
use self::commands::{COMMANDS, Flags};
pub use self::local::LocalFiles;
pub use crate::glob::{Tree, expand, is_pattern};
use crate::{ByteStream, FileStatus, FileSystem, Location, glob};

/// Hadoop's exit code for a command line that it cannot read.
const BAD_USAGE: u8 = 255;
const MAX_STATEMENT_OUTPUT: usize = 64 << 20;

/// One run of the shell.
pub struct Shell<'a> {
    pub warehouse: &'a dyn Backend,
    /// For `file:` paths, the sources of `-put` and the target of `-get`.
    pub local: &'a dyn Backend,
    /// Where relative local paths start.
    pub directory: &'a Path,
    /// What `-put -` reads.
    pub input: Option<ByteStream>,
    pub out: &'a mut (dyn Write + Send),
    pub err: &'a mut (dyn Write + Send),
}

impl Shell<'_> {
    /// Runs a command such as `-ls -R /data`, and gives its exit code.
    pub async fn run(self, args: &[String]) -> u8 {
        let name = args.first().map_or("", String::as_str);
        let args = args.get(1..).unwrap_or_default();
        let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
            let is_help = matches!(name, "-help" | "-usage" | "--help" | "-h");
            let to = if is_help { self.out } else { self.err };
            if !is_help && !name.is_empty() {
                _ = writeln!(to, "{name}: Unknown command");
            }
            _ = writeln!(to, "Usage: skep dfs [--data DIR | --url URL]");
            for command in COMMANDS {
                _ = writeln!(to, "\t[{} {}]", command.name, command.usage);
            }
            return if is_help { 0 } else { BAD_USAGE };
        };
        let (flags, paths) = match command.parse(args) {
            Ok(parsed) => parsed,
            Err(e) => {
                _ = writeln!(self.err, "{name}: {e}\nUsage: skep dfs {name} {}", command.usage);
                return BAD_USAGE;
            }
        };
        let Self { warehouse, local, directory, input, out, err } = self;
        let files = Files { warehouse, local, directory };
        let mut run = Run { name: &name[1..], flags, files, input, out, err, failed: false };
        let result = run.dispatch(command.action, paths).await;
        run.report(result);
        let flushed = run.out.flush();
        run.report(flushed.map_err(Error::from));
        run.failed.into()
    }
}

/// Runs HiveQL's `dfs ...` and gives the lines that it prints. Local paths are this machine's,
/// outside the data folder, so it is for administrators alone.
pub async fn run_statement(fs: &FileSystem, user: &str, args: &[String]) -> Result<Vec<String>> {
    let direct = Direct::new(fs.clone(), user);
    let directory = std::env::current_dir()?;
    let (mut out, mut err) = (Limited::default(), Limited::default());
    let shell = Shell {
        warehouse: &direct,
        local: &direct,
        directory: &directory,
        input: None,
        out: &mut out,
        err: &mut err,
    };
    match shell.run(args).await {
        0 => Ok(out.lines()),
        code => bail!(Invalid, "dfs failed with exit code {code}: {}", err.lines().join("; ")),
    }
}

#[derive(Default)]
struct Limited(Vec<u8>);

impl Limited {
    fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(&self.0).lines().map(str::to_owned).collect()
    }
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_STATEMENT_OUTPUT {
            let limit = MAX_STATEMENT_OUTPUT >> 20;
            return Err(io::Error::other(format!("more than {limit} MiB of output; use skep dfs")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Run<'a> {
    name: &'a str,
    flags: Flags<'a>,
    files: Files<'a>,
    input: Option<ByteStream>,
    out: &'a mut (dyn Write + Send),
    err: &'a mut (dyn Write + Send),
    failed: bool,
}

impl Run<'_> {
    /// Prints a failure and goes on: one bad path does not stop the others.
    fn report<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = result.as_ref().err();
        if let Some(error) = error {
            self.failed = true;
            _ = self.out.flush();
            _ = writeln!(self.err, "{}: {error}", self.name);
        }
        result.ok()
    }

    /// All that the patterns match. One that matches nothing is reported.
    async fn expand(&mut self, patterns: &[String]) -> Vec<Item> {
        let mut items = Vec::new();
        for pattern in patterns {
            let found = self.files.glob(pattern).await.and_then(|found| match found.is_empty() {
                true => Err(missing(pattern)),
                false => Ok(found),
            });
            items.extend(self.report(found).into_iter().flatten());
        }
        items
    }
}

/// A path as the user wrote it, and what is there.
#[derive(Clone)]
struct Item {
    shown: String,
    location: Location,
    status: Option<FileStatus>,
}

impl Item {
    fn is_directory(&self) -> bool {
        self.status.as_ref().is_some_and(FileStatus::is_directory)
    }

    fn size(&self) -> u64 {
        self.status.as_ref().map_or(0, |status| status.size)
    }

    fn child(&self, name: &str, status: Option<FileStatus>) -> Self {
        let shown = match self.shown.as_str() {
            "." => name.to_owned(),
            parent => format!("{}/{name}", parent.strip_suffix('/').unwrap_or(parent)),
        };
        Self { shown, location: self.location.join(name), status }
    }

    fn fault(&self, fault: &str) -> Error {
        error!(Invalid, "`{}': {fault}", self.shown)
    }
}

fn missing(shown: &str) -> Error {
    error!(NotFound, "`{shown}': No such file or directory")
}

/// Sends each path to the backend that has it.
#[derive(Clone, Copy)]
struct Files<'a> {
    warehouse: &'a dyn Backend,
    local: &'a dyn Backend,
    directory: &'a Path,
}

impl<'a> Files<'a> {
    fn at(self, location: &Location) -> &'a dyn Backend {
        if location.is_outside() { self.local } else { self.warehouse }
    }

    async fn look(self, shown: &str, location: Location) -> Result<Item> {
        let status = self.at(&location).status(&location).await?;
        Ok(Item { shown: shown.to_owned(), location, status })
    }

    async fn item(self, text: &str) -> Result<Item> {
        self.look(text, self.warehouse.locate(text).await?).await
    }

    async fn local_item(self, text: &str) -> Result<Item> {
        if text.starts_with("file:") {
            return self.item(text).await;
        }
        self.look(text, Location::outside(&self.directory.join(text).to_string_lossy())).await
    }

    async fn child(self, directory: &Item, name: &str) -> Result<Item> {
        let child = directory.child(name, None);
        self.look(&child.shown, child.location).await
    }

    async fn children(self, directory: &Item) -> Result<Vec<Item>> {
        let children = self.at(&directory.location).list(&directory.location).await?;
        Ok(children.iter().map(|c| directory.child(c.location.name(), Some(c.clone()))).collect())
    }

    /// Matches are shown as the pattern was written: as URIs, absolute or relative.
    async fn glob(self, text: &str) -> Result<Vec<Item>> {
        if !glob::is_pattern(text) {
            return Ok(Vec::from_iter(Some(self.item(text).await?).filter(|i| i.status.is_some())));
        }
        let pattern = self.warehouse.locate(text).await?;
        let home = self.warehouse.locate(".").await?;
        let uri = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/'));
        let show = |location: &Location| match (uri, location.relative_to(&home)) {
            (Some((scheme, rest)), _) => {
                let authority = rest.strip_prefix("//").and_then(|rest| rest.split('/').next());
                format!("{scheme}://{}{}", authority.unwrap_or_default(), location.path())
            }
            (None, Some(relative)) if !text.starts_with('/') => relative.to_owned(),
            (None, _) => location.path().to_owned(),
        };
        let item = |status: FileStatus| Item {
            shown: show(&status.location),
            location: status.location.clone(),
            status: Some(status),
        };
        Ok(glob::expand(self.at(&pattern), &pattern).await?.into_iter().map(item).collect())
    }

    /// The directory that a new item lacks. A home is made when it is first used.
    async fn missing_parent(self, item: &Item) -> Result<Option<Location>> {
        let Some(parent) = item.location.parent() else { return Ok(None) };
        match self.at(&parent).status(&parent).await? {
            Some(status) if !status.is_directory() => Err(item.fault("Not a directory")),
            None if parent != self.warehouse.locate(".").await? => Ok(Some(parent)),
            _ => Ok(None),
        }
    }

    /// Checks that a new item has a directory to be in. A final `/` names that directory itself.
    async fn check_parent(self, item: &Item) -> Result<()> {
        if item.shown.ends_with('/') || self.missing_parent(item).await?.is_some() {
            return Err(item.fault(&format!("No such file or directory: `{}'", item.location)));
        }
        Ok(())
    }
}
