//! The one check of what a user may do with a path, which every door makes: the shell, the HTTP
//! API, WebHDFS, statements and extensions.
//!
//! Grants come first, so that a file is no way around its table's. Where none covers the path,
//! HDFS's owners and modes decide in the namespace, and the server's privileges outside it.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use skep_metastore::{Entry, Extent, PathAccess, Rights, Verdict, is_in_snapshot, split_path};
use skep_model::{Error, Reach, Result, bail, error};

use crate::{Location, Snapshot};

const READ: u16 = 4;
const WRITE: u16 = 2;
const EXECUTE: u16 = 1;
const STICKY: u16 = 0o1000;

/// What a user wants to do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    /// To learn what is there.
    Status,
    /// To go through a directory.
    Enter,
    /// To read a file, or list a directory.
    Read,
    /// To list every directory from there down.
    ListTree,
    /// To read everything from there down.
    ReadTree,
    /// To change a file's bytes, times or replication.
    Write,
    /// To change its mode, group or snapshots.
    Own,
    /// To put it under a table's grants, which takes it from its mode. A grant will do for that.
    Govern,
    /// To make it, and the directories above it.
    Create,
    /// To put a whole tree there.
    CreateTree,
    /// To replace all that a directory holds, or to make it.
    WriteTree,
    Delete,
    /// To take it elsewhere, where other rules may let it be read.
    Move,
}

impl Need {
    fn of_grants(self) -> (PathAccess, Extent) {
        match self {
            Self::Status | Self::Enter | Self::Read => (PathAccess::Read, Extent::Entry),
            Self::ListTree | Self::ReadTree => (PathAccess::Read, Extent::Tree),
            Self::Write | Self::Own | Self::Govern | Self::Create => {
                (PathAccess::Write, Extent::Entry)
            }
            Self::CreateTree | Self::WriteTree | Self::Delete | Self::Move => {
                (PathAccess::Write, Extent::Tree)
            }
        }
    }
}

impl Snapshot {
    /// Fails with `Permission` unless the user may do this. That a path is missing is no failure.
    pub async fn check(&self, rights: &Rights, location: &Location, need: Need) -> Result<()> {
        if rights.is_admin() {
            return Ok(());
        }
        let verdict = match (self.verdict(rights, location, need).await, location.parent()) {
            // Those who may change a table's directory, or list the one above, may see it.
            (Err(_), Some(parent)) if need == Need::Status => {
                match self.verdict(rights, location, Need::Write).await {
                    Err(_) => self.verdict(rights, &parent, Need::Read).await?,
                    Ok(verdict) => verdict,
                }
            }
            (verdict, _) => verdict?,
        };
        let modes = Modes { snapshot: self, user: rights.user(), groups: rights.groups() };
        match (verdict, need) {
            (Verdict::Granted, Need::Move) => {
                Box::pin(self.check(rights, location, Need::ReadTree)).await
            }
            (Verdict::Granted, Need::Own) if !location.is_outside() => self
                .entry(location.path())
                .await?
                .map_or(Ok(()), |entry| modes.require_owner(&entry)),
            (Verdict::Granted, _) => Ok(()),
            (Verdict::Unsaid, _) if location.is_outside() => {
                let reach = if location.is_local() { Reach::Files } else { Reach::Network };
                rights.require(reach, format_args!("reaching {location}"))
            }
            (Verdict::Unsaid, Need::Move) => {
                self.verdict(rights, location, Need::ReadTree).await?;
                modes.check(location, need).await
            }
            (Verdict::Unsaid, _) => modes.check(location, need).await,
        }
    }

    async fn verdict(&self, rights: &Rights, location: &Location, need: Need) -> Result<Verdict> {
        let (access, extent) = need.of_grants();
        if location.is_outside() {
            return rights.on_path(self, &location.to_string(), access, extent).await;
        }
        if is_in_snapshot(location.path()) {
            // Today's grants can forbid an old copy, but not open it: it may be another table's.
            rights.on_path(self, location.live().path(), access, extent).await?;
        }
        rights.on_path(self, location.path(), access, extent).await
    }
}

/// HDFS's rules, with its words for a refusal.
struct Modes<'a> {
    snapshot: &'a Snapshot,
    user: &'a str,
    groups: BTreeSet<&'a str>,
}

impl Modes<'_> {
    async fn check(&self, location: &Location, need: Need) -> Result<()> {
        let mut above = self.snapshot.trail(location.path()).await?;
        let entry = above.pop_if(|entry| entry.path == location.path());
        above.retain(|entry| entry.file.is_none());
        above.iter().try_for_each(|directory| self.require(directory, EXECUTE))?;
        let may_change_parent = || above.last().map_or(Ok(()), |it| self.require(it, WRITE));
        let Some(entry) = entry else {
            // A home is made when it is first used.
            let home = Location::home(self.user);
            let is_new_home =
                home.contains(location) && above.iter().all(|entry| entry.path != home.path());
            return match need {
                Need::Create | Need::CreateTree | Need::WriteTree if !is_new_home => {
                    may_change_parent()
                }
                _ => Ok(()),
            };
        };
        match need {
            Need::Status => Ok(()),
            Need::Enter => self.require(&entry, EXECUTE),
            Need::Read => self.require_reading(&entry),
            Need::Write => self.require(&entry, WRITE),
            Need::Own | Need::Govern => self.require_owner(&entry),
            Need::Create | Need::CreateTree => may_change_parent(),
            Need::ListTree | Need::ReadTree => {
                let visit = |entry: Entry| match entry.file {
                    Some(_) if need == Need::ListTree => Ok(()),
                    _ => self.require_reading(&entry),
                };
                self.snapshot.visit_tree(&entry.path, visit).await
            }
            Need::WriteTree => {
                self.require(&entry, WRITE)?;
                self.require_emptying(&entry).await
            }
            Need::Delete | Need::Move => {
                may_change_parent()?;
                above.last().map_or(Ok(()), |parent| self.require_unstuck(parent, &entry))?;
                if need == Need::Move { Ok(()) } else { self.require_emptying(&entry).await }
            }
        }
    }

    async fn require_emptying(&self, root: &Entry) -> Result<()> {
        // Only the directories that may hold something back are remembered.
        let mut guarded = HashMap::new();
        let visit = |entry: Entry| {
            if let Some(parent) = guarded.get(split_path(&entry.path).0) {
                self.require(parent, READ | WRITE | EXECUTE)?;
                self.require_unstuck(parent, &entry)?;
            }
            let is_open =
                || self.allows(&entry, READ | WRITE | EXECUTE) && entry.mode & STICKY == 0;
            if entry.file.is_none() && !is_open() {
                guarded.insert(entry.path.clone(), entry);
            }
            Ok(())
        };
        self.snapshot.visit_tree(&root.path, visit).await
    }

    fn allows(&self, entry: &Entry, bits: u16) -> bool {
        let shift = match entry {
            _ if entry.owner == self.user => 6,
            _ if self.groups.contains(entry.group.as_str()) => 3,
            _ => 0,
        };
        (entry.mode >> shift) & bits == bits
    }

    fn require(&self, entry: &Entry, bits: u16) -> Result<()> {
        if self.allows(entry, bits) { Ok(()) } else { Err(self.refusal(entry, bits)) }
    }

    fn require_reading(&self, entry: &Entry) -> Result<()> {
        self.require(entry, if entry.file.is_some() { READ } else { READ | EXECUTE })
    }

    fn require_owner(&self, Entry { owner, path, .. }: &Entry) -> Result<()> {
        if owner != self.user {
            bail!(
                Permission,
                "Permission denied. user={} is not the owner of inode={path}",
                self.user
            );
        }
        Ok(())
    }

    /// What is in a sticky directory is for its owner to remove, or the directory's.
    fn require_unstuck(&self, parent: &Entry, entry: &Entry) -> Result<()> {
        if parent.mode & STICKY != 0 && parent.owner != self.user && entry.owner != self.user {
            let (user, path, parent) = (self.user, describe(entry), describe(parent));
            bail!(
                Permission,
                "Permission denied by sticky bit: user={user}, path={path}, parent={parent}"
            );
        }
        Ok(())
    }

    fn refusal(&self, entry: &Entry, bits: u16) -> Error {
        let access = match bits {
            READ => "READ",
            WRITE => "WRITE",
            EXECUTE => "EXECUTE",
            _ if bits == READ | EXECUTE => "READ_EXECUTE",
            _ => "ALL",
        };
        let (user, inode) = (self.user, describe(entry));
        error!(Permission, "Permission denied: user={user}, access={access}, inode={inode}")
    }
}

fn describe(Entry { path, owner, group, mode, file, .. }: &Entry) -> String {
    format!("\"{path}\":{owner}:{group}:{}", mode_text(*mode, file.is_none()))
}

/// Such as `drwxr-xr-t`.
pub(crate) fn mode_text(mode: u16, is_directory: bool) -> String {
    let letter =
        |(n, letter): (usize, char)| match (mode >> (8 - n) & 1 == 1, n == 8 && mode & STICKY != 0)
        {
            (true, true) => 't',
            (false, true) => 'T',
            (true, false) => letter,
            (false, false) => '-',
        };
    let letters = "rwxrwxrwx".chars().enumerate().map(letter);
    [if is_directory { 'd' } else { '-' }].into_iter().chain(letters).collect()
}
