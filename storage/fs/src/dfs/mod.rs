//! Hadoop's file shell: the arguments, output and exit codes of `hdfs dfs`.
//!
//! The commands are written once, over two [`Backend`]s: the warehouse, in this process or behind
//! a server, and the caller's own files. [`Direct`] is the warehouse as one user may use it, which
//! is also how WebHDFS and extensions reach files.

mod arguments;
mod backend;
mod changes;
mod checksum;
mod commands;
mod copy;
mod direct;
mod distcp;
mod items;
mod local;
mod ls;
mod mode;
mod print;
mod reports;
#[cfg(test)]
mod tests;
mod upload;

use std::io::{self, Write};
use std::path::Path;

use skep_model::{Error, ErrorKind, Result};

pub use self::arguments::byte_count;
use self::arguments::{COMMANDS, Command, DEPRECATED, Flags, Properties};
pub use self::backend::{Backend, Capacity, Change, Existing, Summary, WriteOptions};
pub use self::checksum::{Checksum, checksum};
pub use self::direct::Direct;
pub use self::distcp::{Copied, distcp};
use self::items::{Files, Item, missing};
pub use self::local::LocalFiles;
use crate::ByteStream;
pub use crate::glob::{Tree, expand, is_pattern};

/// Hadoop's exit code for a command line that it cannot read.
const BAD_USAGE: u8 = 255;
const MAX_STATEMENT_OUTPUT: usize = 64 << 20;

/// Turns the bytes of a file, given its name, into what `-text` prints.
pub type Decompress = fn(&str, ByteStream) -> ByteStream;
/// Sees each file that is copied, with its name and size, and passes its bytes on.
pub type Watch<'a> = &'a (dyn Fn(&str, u64, ByteStream) -> ByteStream + Sync);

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
    pub decompress: Decompress,
    pub watch: Watch<'a>,
}

impl Shell<'_> {
    /// Runs a command such as `-ls -R /data`, and gives its exit code.
    pub async fn run(self, args: &[String]) -> u8 {
        self.run_noting(args, &mut false).await
    }

    async fn run_noting(self, mut args: &[String], refused: &mut bool) -> u8 {
        let Self { warehouse, local, directory, input, out, err, decompress, watch } = self;
        let properties = match Properties::take(&mut args) {
            Ok(properties) => properties,
            Err(error) => return complain(err, &error.to_string(), &[]),
        };
        let name = args.split_off_first().map_or("", String::as_str);
        let old = DEPRECATED.iter().find(|old| old[0] == name);
        let command = match (Command::find(old.map_or(name, |old| old[1])), name) {
            (Some(command), _) => std::slice::from_ref(command),
            (None, "-help" | "-usage" | "--help" | "-h") => {
                let one = args.first().and_then(|name| Command::find(&format!("-{name}")));
                print_usage(out, one.map_or(COMMANDS, std::slice::from_ref));
                return 0;
            }
            (None, "") => return complain(err, "A command is needed", COMMANDS),
            (None, _) => return complain(err, &format!("{name}: Unknown command"), COMMANDS),
        };
        let (mut flags, operands) = match command[0].parse(args) {
            Ok(parsed) => parsed,
            Err(error) => return complain(err, &format!("{name}: {error}"), command),
        };
        let (typed, files) = (&name[1..], Files { warehouse, local, directory });
        if let Some([_, _, flag, advice]) = old {
            _ = writeln!(err, "{typed}: DEPRECATED: Please use '{advice}' instead.");
            flags.0.push((flag, ""));
        }
        let mut run = Run {
            name: typed,
            flags,
            properties,
            files,
            input,
            out,
            err,
            decompress,
            watch,
            failed: false,
            refused,
        };
        let result = run.dispatch(command[0].name, operands).await;
        let flushed = run.out.flush().map_err(Error::from);
        match result {
            Err(error) if error.kind == ErrorKind::Syntax => {
                complain(run.err, &format!("{name}: {error}"), command)
            }
            _ => {
                run.report(result.and(flushed));
                run.failed.into()
            }
        }
    }
}

fn complain(err: &mut dyn Write, complaint: &str, commands: &[Command]) -> u8 {
    _ = writeln!(err, "{complaint}");
    print_usage(err, commands);
    BAD_USAGE
}

fn print_usage(to: &mut dyn Write, commands: &[Command]) {
    _ = writeln!(to, "Usage: skep dfs [--data DIR | --url URL] [-D KEY=VALUE]");
    for Command { name, usage, .. } in commands {
        _ = writeln!(to, "\t[{name} {usage}]");
    }
    _ = to.flush();
}

/// Runs HiveQL's `dfs ...` and gives the lines that it prints. Local paths are the server's, and
/// are checked as other outside locations are.
pub async fn run_statement(
    files: &Direct,
    decompress: Decompress,
    args: &[String],
) -> Result<Vec<String>> {
    let directory = std::env::current_dir()?;
    let (mut out, mut err) = (Limited::default(), Limited::default());
    let shell = Shell {
        warehouse: files,
        local: files,
        directory: &directory,
        input: None,
        out: &mut out,
        err: &mut err,
        decompress,
        watch: &|_, _, bytes| bytes,
    };
    let mut refused = false;
    let code = shell.run_noting(args, &mut refused).await;
    if code == 0 {
        return Ok(out.lines());
    }
    let kind = if refused { ErrorKind::Permission } else { ErrorKind::Invalid };
    Err(Error::new(kind, format!("dfs failed with exit code {code}: {}", err.lines().join("; "))))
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
    properties: Properties,
    files: Files<'a>,
    input: Option<ByteStream>,
    out: &'a mut (dyn Write + Send),
    err: &'a mut (dyn Write + Send),
    decompress: Decompress,
    watch: Watch<'a>,
    failed: bool,
    /// Whether a failure was for want of a right.
    refused: &'a mut bool,
}

impl Run<'_> {
    /// Prints a failure and goes on: one bad path does not stop the others.
    fn report<T>(&mut self, result: Result<T>) -> Option<T> {
        if let Err(error) = &result {
            self.failed = true;
            *self.refused |= error.kind == ErrorKind::Permission;
            _ = self.out.flush();
            _ = writeln!(self.err, "{}: {error}", self.name);
        }
        result.ok()
    }

    /// All that the patterns match, or the home if there are none. One that matches nothing is
    /// reported.
    async fn expand(&mut self, patterns: &[String]) -> Vec<Item> {
        let mut items = Vec::new();
        for pattern in patterns.iter().map(String::as_str).chain(patterns.is_empty().then_some("."))
        {
            let found = self.files.glob(pattern).await.and_then(|found| match found.is_empty() {
                true => Err(missing(pattern)),
                false => Ok(found),
            });
            items.extend(self.report(found).into_iter().flatten());
        }
        items
    }

    /// What a directory holds, or nothing once its failure is reported.
    async fn children(&mut self, directory: &Item) -> Vec<Item> {
        let children = self.files.children(directory).await;
        self.report(children).unwrap_or_default()
    }

    async fn change(&mut self, item: &Item, change: Change) -> Result<Option<crate::Location>> {
        self.files.at(&item.location).change(&item.location, change).await
    }
}
