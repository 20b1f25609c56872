//! What each command does with its operands, and the walk over the paths that they name.

use std::str::FromStr;

use chrono::{Local, NaiveDateTime};
use skep_model::{ErrorKind, Result, bail, error};

use super::arguments::byte_count;
use super::copy::Transfer;
use super::mode::ModeChange;
use super::reports::Find;
use super::{Change, Item, Run};
use crate::Attributes;

/// What is done to one path at a time.
pub(super) enum Job<'a> {
    Cat,
    Checksum,
    Chmod(ModeChange),
    Chown(Attributes),
    Count,
    Find(Find),
    Head,
    Mkdir,
    Remove,
    RemoveDirectory,
    Replicate(u16),
    Stat(&'a str),
    Tail,
    Text,
    Touch(i64),
    TouchEmpty,
    Truncate(u64),
    /// A quota, or something about snapshots.
    Directory(Change),
}

impl Run<'_> {
    pub(super) async fn dispatch(&mut self, command: &str, operands: &[String]) -> Result<()> {
        let (first, rest) = (operands.first().map_or("", String::as_str), operands.get(1..));
        let rest = rest.unwrap_or_default();
        let directory = |change| (Job::Directory(change), &operands[..1]);
        let (job, paths) = match command {
            "-ls" => return self.list(operands).await,
            "-du" => return self.disk_usage(operands).await,
            "-df" => return self.disk_free(operands).await,
            "-test" => return self.test(first).await,
            "-put" | "-copyFromLocal" => return self.transfer(Transfer::Put, operands).await,
            "-moveFromLocal" => return self.transfer(Transfer::MoveIn, operands).await,
            "-get" | "-copyToLocal" => return self.transfer(Transfer::Get, operands).await,
            "-cp" => return self.transfer(Transfer::Copy, operands).await,
            "-mv" => return self.transfer(Transfer::Move, operands).await,
            "-getmerge" => return self.merge(operands).await,
            "-appendToFile" => return self.append(operands).await,
            "-concat" => return self.concat(first, rest).await,
            "-expunge" => {
                let everything = self.flags.has("-immediate");
                return self.change_warehouse(Change::Expunge { everything }).await;
            }
            "-setTrashInterval" => {
                return self.change_warehouse(Change::TrashInterval(number(first)?)).await;
            }
            "-safemode" if matches!(first, "get" | "wait" | "leave") => {
                self.files.item("/").await?;
                return Ok(writeln!(self.out, "Safe mode is OFF")?);
            }
            "-cat" => (Job::Cat, operands),
            "-checksum" => (Job::Checksum, operands),
            "-chmod" => (Job::Chmod(first.parse()?), rest),
            "-chown" => (Job::Chown(owner_and_group(first)?), rest),
            "-chgrp" if is_name(first) => {
                (Job::Chown(Attributes { group: Some(first.into()), ..<_>::default() }), rest)
            }
            "-chgrp" => bail!(Syntax, "'{first}' does not match expected pattern for group"),
            "-count" => (self.count_header().map(|()| Job::Count)?, operands),
            "-find" => {
                let paths = operands.iter().take_while(|word| !word.starts_with('-')).count();
                (Job::Find(Find::parse(&operands[paths..])?), &operands[..paths])
            }
            "-head" => (Job::Head, operands),
            "-mkdir" => (Job::Mkdir, operands),
            "-rm" => (Job::Remove, operands),
            "-rmdir" => (Job::RemoveDirectory, operands),
            "-setrep" => match number(first)? {
                0 => bail!(Syntax, "replication must be >= 1"),
                copies => (Job::Replicate(copies), rest),
            },
            "-stat" if first.contains('%') && !rest.is_empty() => (Job::Stat(first), rest),
            "-stat" => (Job::Stat("%y"), operands),
            "-tail" => (Job::Tail, operands),
            "-text" => (Job::Text, operands),
            "-touch" => (Job::Touch(touch_time(self.flags.value("-t"))?), operands),
            "-touchz" => (Job::TouchEmpty, operands),
            "-truncate" => (Job::Truncate(number(first)?), rest),
            "-setQuota" => match number(first)? {
                0 => bail!(Syntax, "a quota of names must be 1 or more"),
                names => (Job::Directory(Change::NameQuota(Some(names))), rest),
            },
            "-setSpaceQuota" => {
                let space =
                    byte_count(first).ok_or_else(|| error!(Syntax, "{first} is not a size"));
                (Job::Directory(Change::SpaceQuota(Some(space?))), rest)
            }
            "-clrQuota" => (Job::Directory(Change::NameQuota(None)), operands),
            "-clrSpaceQuota" => (Job::Directory(Change::SpaceQuota(None)), operands),
            "-allowSnapshot" => directory(Change::AllowSnapshots(true)),
            "-disallowSnapshot" => directory(Change::AllowSnapshots(false)),
            "-createSnapshot" => directory(Change::CreateSnapshot(rest.first().cloned())),
            "-deleteSnapshot" => directory(Change::DeleteSnapshot(rest[0].clone())),
            "-renameSnapshot" => {
                directory(Change::RenameSnapshot { from: rest[0].clone(), to: rest[1].clone() })
            }
            _ => bail!(Syntax, "{first} is not supported"),
        };
        self.walk(&job, paths).await
    }

    async fn walk(&mut self, job: &Job<'_>, paths: &[String]) -> Result<()> {
        let recursive = match job {
            Job::Chmod(_) | Job::Chown(_) => self.flags.has("-R"),
            _ => matches!(job, Job::Find(_) | Job::Replicate(_)),
        };
        let home = paths.is_empty().then_some(paths);
        for path in paths.chunks(1).chain(home) {
            let mut pending = match job {
                Job::Mkdir | Job::Touch(_) | Job::TouchEmpty => {
                    let found = self.matches_or_new(&path[0]).await;
                    self.report(found).unwrap_or_default()
                }
                Job::Remove if self.flags.has("-f") => {
                    let found = self.files.glob(&path[0]).await;
                    self.report(found).unwrap_or_default()
                }
                _ => self.expand(path).await,
            };
            pending.reverse();
            while let Some(item) = pending.pop() {
                let result = self.apply(job, &item).await;
                if result.as_ref().is_err_and(|error| error.kind == ErrorKind::Syntax) {
                    return result;
                }
                if self.report(result).is_some() && recursive && item.is_directory() {
                    pending.extend(self.children(&item).await.into_iter().rev());
                }
            }
        }
        Ok(())
    }

    async fn apply(&mut self, job: &Job<'_>, item: &Item) -> Result<()> {
        match job {
            Job::Cat => self.print_range(item, 0..u64::MAX).await,
            Job::Checksum => self.checksum(item).await,
            Job::Chmod(change) => self.chmod(item, change).await,
            Job::Chown(new) => self.chown(item, new).await,
            Job::Count => self.count(item).await,
            Job::Find(find) => Ok(find.print(item, self.out)?),
            Job::Head => self.head(item).await,
            Job::Mkdir => self.mkdir(item).await,
            Job::Remove => self.remove(item).await,
            Job::RemoveDirectory => self.remove_directory(item).await,
            Job::Replicate(copies) => self.replicate(item, *copies).await,
            Job::Stat(format) => self.stat(item, format),
            Job::Tail => self.tail(item).await,
            Job::Text => self.text(item).await,
            Job::Touch(time) => self.touch(item, *time).await,
            Job::TouchEmpty => self.touch_empty(item).await,
            Job::Truncate(size) => self.truncate(item, *size).await,
            Job::Directory(change) => self.change_directory(item, change).await,
        }
    }

    pub(super) async fn matches_or_new(&mut self, path: &str) -> Result<Vec<Item>> {
        match self.files.glob(path).await? {
            found if found.is_empty() => Ok(vec![self.files.item(path).await?]),
            found => Ok(found),
        }
    }

    async fn change_warehouse(&mut self, change: Change) -> Result<()> {
        let root = self.files.item("/").await?;
        self.change(&root, change).await.map(drop)
    }
}

pub(super) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| error!(Syntax, "`{text}' is not a whole number within its range"))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_./@".contains(c))
}

fn owner_and_group(text: &str) -> Result<Attributes> {
    let (owner, group) = text.split_once(':').unwrap_or((text, ""));
    let [owner, group] = [owner, group].map(|name| (!name.is_empty()).then(|| name.to_owned()));
    if !owner.iter().chain(&group).all(|name| is_name(name)) || matches!(text, "" | ":") {
        bail!(Syntax, "'{text}' does not match expected pattern for [owner][:group].");
    }
    Ok(Attributes { owner, group, ..<_>::default() })
}

fn touch_time(given: Option<&str>) -> Result<i64> {
    let Some(text) = given else { return Ok(skep_metastore::now()) };
    let time = NaiveDateTime::parse_from_str(text, "%Y%m%d:%H%M%S").ok();
    let time = time.and_then(|time| time.and_local_timezone(Local).latest());
    time.map(|time| time.timestamp_millis()).ok_or_else(|| {
        error!(
            Syntax,
            "Unable to parse the specified timestamp {text}. The expected format is yyyyMMdd:HHmmss"
        )
    })
}
