//! The commands' arguments, and the commands that work on one path at a time.

use std::ops::RangeInclusive;

use futures::TryStreamExt;
use skep_model::{Result, bail};

use super::{Item, Run, missing};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Cat,
    Copy,
    Get,
    List,
    Mkdir,
    Move,
    Put,
    Remove,
    RemoveDirectory,
    RemoveTree,
    Test,
    Touch,
}

pub(super) struct Command {
    pub name: &'static str,
    pub action: Action,
    /// The command takes the flags that are in square brackets here.
    pub usage: &'static str,
    paths: RangeInclusive<usize>,
}

const fn command(name: &'static str, action: Action, usage: &'static str, least: usize) -> Command {
    Command { name, action, usage, paths: least..=usize::MAX }
}

const PUT: &str = "[-f] [-d] [-l] <localsrc> ... <dst>";
const GET: &str = "[-f] <src> ... <localdst>";

pub(super) const COMMANDS: &[Command] = &[
    command("-cat", Action::Cat, "<src> ...", 1),
    command("-copyFromLocal", Action::Put, PUT, 1),
    command("-copyToLocal", Action::Get, GET, 1),
    command("-cp", Action::Copy, "[-f] [-d] <src> ... <dst>", 2),
    command("-get", Action::Get, GET, 1),
    command("-ls", Action::List, "[-C] [-d] [-h] [-R] [-t] [-S] [-r] [<path> ...]", 0),
    command("-mkdir", Action::Mkdir, "[-p] <path> ...", 1),
    command("-mv", Action::Move, "<src> ... <dst>", 2),
    command("-put", Action::Put, PUT, 1),
    command("-rm", Action::Remove, "[-f] [-r|-R] [-skipTrash] <src> ...", 1),
    command("-rmdir", Action::RemoveDirectory, "<dir> ...", 1),
    command("-rmr", Action::RemoveTree, "[-f] [-skipTrash] <src> ...", 1),
    Command { paths: 1..=1, ..command("-test", Action::Test, "[-d|-e|-f|-s|-z] <path>", 1) },
    command("-touchz", Action::Touch, "<path> ...", 1),
];

pub(super) struct Flags<'a>(&'a [String]);

impl Flags<'_> {
    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|given| given == flag)
    }
}

impl Command {
    /// Splits the arguments into flags, which come first, and paths.
    pub fn parse<'a>(&self, args: &'a [String]) -> Result<(Flags<'a>, &'a [String])> {
        let is_flag = |arg: &&String| arg.starts_with('-') && !matches!(arg.as_str(), "-" | "--");
        let (flags, mut paths) = args.split_at(args.iter().take_while(is_flag).count());
        if paths.first().is_some_and(|arg| arg == "--") {
            paths = &paths[1..];
        }
        for flag in flags {
            if !self.usage.split(['[', ']', '|']).any(|known| known == flag) {
                bail!(Invalid, "Illegal option {flag}");
            }
        }
        let (got, least, most) = (paths.len(), *self.paths.start(), *self.paths.end());
        match flags.len() {
            _ if got < least => {
                bail!(Invalid, "Not enough arguments: expected {least} but got {got}")
            }
            _ if got > most => bail!(Invalid, "Too many arguments: expected {most} but got {got}"),
            0 if self.action == Action::Test => bail!(Invalid, "No test flag given"),
            2.. if self.action == Action::Test => bail!(Invalid, "Only one test flag is allowed"),
            _ => Ok((Flags(flags), paths)),
        }
    }
}

impl Run<'_> {
    pub(super) async fn dispatch(&mut self, action: Action, paths: &[String]) -> Result<()> {
        match action {
            Action::List => return self.list(paths).await,
            Action::Copy | Action::Get | Action::Move | Action::Put => {
                return self.transfer(action, paths).await;
            }
            Action::Test => return self.test(&paths[0]).await,
            Action::RemoveTree => {
                writeln!(self.err, "rmr: DEPRECATED: Please use '-rm -r' instead.")?
            }
            _ => {}
        }
        for path in paths {
            let found = match self.files.glob(path).await {
                Ok(items) if !items.is_empty() || self.flags.has("-f") => Ok(items),
                Ok(_) if matches!(action, Action::Mkdir | Action::Touch) => {
                    self.files.item(path).await.map(|item| vec![item])
                }
                Ok(_) => Err(missing(path)),
                Err(e) => Err(e),
            };
            for item in self.report(found).unwrap_or_default() {
                let result = match action {
                    Action::Cat => self.cat(&item).await,
                    Action::Mkdir => self.mkdir(&item).await,
                    Action::Touch => self.touch(&item).await,
                    Action::RemoveDirectory => self.remove_directory(&item).await,
                    _ => self.remove(&item, action == Action::RemoveTree).await,
                };
                self.report(result);
            }
        }
        Ok(())
    }

    async fn cat(&mut self, item: &Item) -> Result<()> {
        if item.is_directory() {
            return Err(item.fault("Is a directory"));
        }
        let mut bytes = self.files.at(&item.location).read(&item.location).await?;
        while let Some(piece) = bytes.try_next().await? {
            self.out.write_all(&piece)?;
        }
        Ok(())
    }

    async fn mkdir(&mut self, item: &Item) -> Result<()> {
        match (&item.status, self.flags.has("-p")) {
            (Some(_), _) if !item.is_directory() => return Err(item.fault("Is not a directory")),
            (Some(_), true) => return Ok(()),
            (Some(_), false) => return Err(item.fault("File exists")),
            (None, false) => {
                if let Some(parent) = self.files.missing_parent(item).await? {
                    return Err(missing(&parent.to_string()));
                }
            }
            (None, true) => {}
        }
        self.files.at(&item.location).mkdir(&item.location).await
    }

    async fn touch(&mut self, item: &Item) -> Result<()> {
        if item.is_directory() {
            return Err(item.fault("Is a directory"));
        }
        if item.size() > 0 {
            return Err(item.fault("Not a zero-length file"));
        }
        self.files.check_parent(item).await?;
        let nothing = Box::pin(futures::stream::empty());
        self.files.at(&item.location).write(&item.location, item.status.is_some(), nothing).await
    }

    async fn remove(&mut self, item: &Item, recursive: bool) -> Result<()> {
        let recursive = recursive || self.flags.has("-r") || self.flags.has("-R");
        if item.is_directory() && !recursive {
            return Err(item.fault("Is a directory"));
        }
        if item.location.parent().is_none() {
            return Err(item.fault("The root directory cannot be removed"));
        }
        self.files.at(&item.location).delete(&item.location, recursive).await?;
        Ok(writeln!(self.out, "Deleted {}", item.shown)?)
    }

    async fn remove_directory(&mut self, item: &Item) -> Result<()> {
        if !item.is_directory() {
            return Err(item.fault("Is not a directory"));
        }
        if !self.files.children(item).await?.is_empty() {
            return Err(item.fault("Directory is not empty"));
        }
        self.files.at(&item.location).delete(&item.location, false).await
    }

    async fn test(&mut self, pattern: &str) -> Result<()> {
        let items = self.files.glob(pattern).await?;
        let holds = |item: &Item| match self.flags.0[0].as_str() {
            "-d" => item.is_directory(),
            "-f" => !item.is_directory(),
            "-s" => item.size() > 0,
            "-z" => item.size() == 0,
            _ => true,
        };
        self.failed = items.is_empty() || !items.iter().all(holds);
        Ok(())
    }
}
