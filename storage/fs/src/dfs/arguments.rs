//! The commands, their flags, and the options that come before them.

use std::ops::RangeInclusive;

use skep_model::secrets::redact;
use skep_model::{Result, bail, error};

use super::WriteOptions;

pub(super) struct Command {
    pub name: &'static str,
    /// The command takes the flags that are in square brackets here, with a value if `<` follows.
    pub usage: &'static str,
    operands: RangeInclusive<usize>,
}

const fn at_least(least: usize, name: &'static str, usage: &'static str) -> Command {
    Command { name, usage, operands: least..=usize::MAX }
}

const fn between(least: usize, most: usize, name: &'static str, usage: &'static str) -> Command {
    Command { name, usage, operands: least..=most }
}

const PUT: &str = "[-f] [-p] [-l] [-d] [-t <threads>] [-q <queue size>] <localsrc> ... <dst>";
const GET: &str =
    "[-f] [-p] [-crc] [-ignoreCrc] [-t <threads>] [-q <queue size>] <src> ... <localdst>";

pub(super) const COMMANDS: &[Command] = &[
    at_least(2, "-appendToFile", "<localsrc> ... <dst>"),
    at_least(1, "-cat", "[-ignoreCrc] <src> ..."),
    at_least(1, "-checksum", "[-v] <src> ..."),
    at_least(2, "-chgrp", "[-R] GROUP PATH..."),
    at_least(2, "-chmod", "[-R] <MODE[,MODE]... | OCTALMODE> PATH..."),
    at_least(2, "-chown", "[-R] [OWNER][:[GROUP]] PATH..."),
    at_least(3, "-concat", "<target path> <src path> <src path> ..."),
    at_least(1, "-copyFromLocal", PUT),
    at_least(1, "-copyToLocal", GET),
    at_least(0, "-count", "[-q] [-h] [-v] [-u] [-x] <path> ..."),
    at_least(2, "-cp", "[-f] [-p|-p[topax]] [-d] [-t <threads>] [-q <queue size>] <src> ... <dst>"),
    between(1, 2, "-createSnapshot", "<snapshotDir> [<snapshotName>]"),
    between(2, 2, "-deleteSnapshot", "<snapshotDir> <snapshotName>"),
    at_least(0, "-df", "[-h] [<path> ...]"),
    at_least(0, "-du", "[-s] [-h] [-v] [-x] <path> ..."),
    between(0, 0, "-expunge", "[-immediate]"),
    at_least(1, "-find", "<path> ... <expression> ..."),
    at_least(1, "-get", GET),
    at_least(2, "-getmerge", "[-nl] [-skip-empty-file] <src> <localdst>"),
    between(1, 1, "-head", "<file>"),
    at_least(0, "-ls", "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [<path> ...]"),
    at_least(1, "-mkdir", "[-p] <path> ..."),
    at_least(1, "-moveFromLocal", "[-f] [-p] [-l] [-d] <localsrc> ... <dst>"),
    at_least(2, "-mv", "<src> ... <dst>"),
    at_least(1, "-put", PUT),
    between(3, 3, "-renameSnapshot", "<snapshotDir> <oldName> <newName>"),
    at_least(1, "-rm", "[-f] [-r|-R] [-skipTrash] <src> ..."),
    at_least(1, "-rmdir", "[--ignore-fail-on-non-empty] <dir> ..."),
    at_least(2, "-setrep", "[-R] [-w] <rep> <path> ..."),
    at_least(1, "-stat", "[format] <path> ..."),
    between(1, 1, "-tail", "[-f] [-s <milliseconds>] <file>"),
    between(1, 1, "-test", "[-d|-e|-f|-s|-w|-r|-z] <path>"),
    at_least(1, "-text", "[-ignoreCrc] <src> ..."),
    at_least(1, "-touch", "[-a] [-m] [-t <yyyyMMdd:HHmmss>] [-c] <path> ..."),
    at_least(1, "-touchz", "<path> ..."),
    at_least(2, "-truncate", "[-w] <length> <path> ..."),
    // Those of `hdfs dfsadmin`.
    between(1, 1, "-allowSnapshot", "<snapshotDir>"),
    at_least(1, "-clrQuota", "<dirname> ..."),
    at_least(1, "-clrSpaceQuota", "<dirname> ..."),
    between(1, 1, "-disallowSnapshot", "<snapshotDir>"),
    between(1, 1, "-safemode", "get|wait|leave"),
    at_least(2, "-setQuota", "<quota> <dirname> ..."),
    at_least(2, "-setSpaceQuota", "<quota> <dirname> ..."),
    between(1, 1, "-setTrashInterval", "<minutes>"),
];

/// Old names, each with the command and the flag that it stands for, and Hadoop's advice.
pub(super) const DEPRECATED: [[&str; 4]; 3] = [
    ["-dus", "-du", "-s", "du -s"],
    ["-lsr", "-ls", "-R", "ls -R"],
    ["-rmr", "-rm", "-r", "-rm -r"],
];

#[derive(Default)]
pub(super) struct Flags<'a>(pub Vec<(&'a str, &'a str)>);

impl<'a> Flags<'a> {
    pub fn has(&self, flag: &str) -> bool {
        self.value(flag).is_some()
    }

    pub fn value(&self, flag: &str) -> Option<&'a str> {
        self.0.iter().rfind(|given| given.0 == flag).map(|given| given.1)
    }
}

impl Command {
    pub fn find(name: &str) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| command.name == name)
    }

    /// Splits the arguments into flags, which come first, and operands.
    pub fn parse<'a>(&self, mut args: &'a [String]) -> Result<(Flags<'a>, &'a [String])> {
        let mut flags = Flags::default();
        let is_flag = |arg: &&String| arg.starts_with('-') && *arg != "-";
        while let Some(flag) = args.first().filter(is_flag).map(String::as_str) {
            args = &args[1..];
            let kept = flag.strip_prefix("-p").filter(|_| self.usage.contains("-p[topax]"));
            flags.0.push(match kept {
                _ if flag == "--" => break,
                Some(kept) if kept.chars().all(|letter| "topax".contains(letter)) => ("-p", kept),
                _ if self.usage.contains(&format!("[{flag} <")) => {
                    let value = args.split_off_first();
                    (flag, value.ok_or_else(|| error!(Syntax, "{flag} needs a value"))?)
                }
                _ if self.usage.split(['[', ']', '|']).any(|known| known == flag) => (flag, ""),
                _ => bail!(Syntax, "Illegal option {flag}"),
            });
        }
        let (got, least, most) = (args.len(), *self.operands.start(), *self.operands.end());
        match got {
            _ if got < least => {
                bail!(Syntax, "Not enough arguments: expected {least} but got {got}")
            }
            _ if got > most => bail!(Syntax, "Too many arguments: expected {most} but got {got}"),
            _ => Ok((flags, args)),
        }
    }
}

/// What `-D KEY=VALUE` says before a command.
#[derive(Default)]
pub(super) struct Properties {
    pub write: WriteOptions,
    pub directory_mode: Option<u16>,
    pub skips_trash: bool,
}

impl Properties {
    /// Takes Hadoop's generic options off the front of the arguments.
    pub fn take(args: &mut &[String]) -> Result<Self> {
        let mut properties = Self::default();
        while let Some(option) = args.first() {
            if matches!(option.as_str(), "-conf" | "-fs" | "-jt") {
                bail!(Syntax, "{option} is not supported: name a warehouse with --data or --url");
            }
            let Some(mut pair) = option.strip_prefix("-D") else { break };
            *args = &args[1..];
            if pair.is_empty() {
                pair = args.split_off_first().map_or("", String::as_str);
            }
            let set = pair.split_once('=').and_then(|(key, value)| properties.set(key, value));
            set.ok_or_else(|| error!(Syntax, "-D {} is not supported", redact(pair)))?;
        }
        Ok(properties)
    }

    /// Keys that only tune Hadoop have no effect.
    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "dfs.blocksize" | "dfs.block.size" => self.write.block_size = Some(byte_count(value)?),
            "dfs.replication" => self.write.replication = Some(value.parse().ok()?),
            "fs.trash.interval" => self.skips_trash = value.parse::<f64>().ok()? == 0.0,
            "fs.permissions.umask-mode" => {
                let umask = u16::from_str_radix(value, 8).ok()?;
                (self.write.mode, self.directory_mode) =
                    (Some(0o666 & !umask), Some(0o777 & !umask));
            }
            "fs.defaultFS" | "fs.default.name" | "dfs.checksum.combine.mode" => return None,
            _ if key.starts_with("fs.s3a.") => return None,
            _ => {}
        }
        Some(())
    }
}

/// Reads `1024` or `10g`.
pub fn byte_count(text: &str) -> Option<u64> {
    let unit = text.chars().last().and_then(|unit| "kmgtpe".find(unit.to_ascii_lowercase()));
    let digits = if unit.is_some() { &text[..text.len() - 1] } else { text };
    digits.parse::<u64>().ok()?.checked_mul(unit.map_or(1, |unit| 1024 << (10 * unit)))
}
