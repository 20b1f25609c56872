//! A file system that is open in this process, as one user may use it.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use skep_metastore::{Quota, Rights};
use skep_model::{ADMIN, ErrorKind, Result, bail, error};

use super::backend::summarize;
use super::{Backend, Capacity, Change, Summary, Tree, WriteOptions};
use crate::snapshot::DIRECTORY_MODE;
use crate::transaction::{already_exists, not_found};
use crate::trash::Emptying;
use crate::{
    Attributes, ByteStream, FileStatus, FileSystem, Location, Need, Scrub, Snapshot, Transaction,
};

/// Is told an action, its object, and whether it was allowed.
type Audit = dyn Fn(&str, String, bool) + Send + Sync;

/// Every call is checked against the user's rights, and every change within its own transaction.
#[derive(Clone)]
pub struct Direct {
    pub(super) fs: FileSystem,
    pub(super) user: String,
    rights: Option<Rights>,
    audit: Option<Arc<Audit>>,
}

impl Direct {
    pub fn new(fs: FileSystem, user: &str) -> Self {
        Self { fs, user: user.to_owned(), rights: None, audit: None }
    }

    /// For a statement, whose session may have set some of its user's roles aside.
    pub fn with_rights(fs: FileSystem, rights: Rights) -> Self {
        Self { fs, user: rights.user().to_owned(), rights: Some(rights), audit: None }
    }

    /// Reports each read of a file, each change and each refusal.
    pub fn audited(self, audit: impl Fn(&str, String, bool) + Send + Sync + 'static) -> Self {
        Self { audit: Some(Arc::new(audit)), ..self }
    }

    /// What fails for another cause than a missing right has done nothing, and is not reported.
    pub(super) fn note<T>(
        &self,
        action: &str,
        object: impl ToString,
        result: Result<T>,
    ) -> Result<T> {
        if let Some(audit) = &self.audit
            && result.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Permission)
        {
            audit(action, object.to_string(), result.is_ok());
        }
        result
    }

    /// Up to `limit` of the entries after `name` in a directory of the namespace.
    pub async fn list_after(
        &self,
        directory: &Location,
        name: &str,
        limit: u32,
    ) -> Result<Vec<FileStatus>> {
        let snapshot = self.view(directory, Need::Read).await?;
        let page = snapshot.children_after(directory.path(), name, limit).await?;
        Ok(page.iter().map(FileStatus::of).collect())
    }

    pub async fn count_after(&self, directory: &Location, name: &str) -> Result<u64> {
        self.view(directory, Need::Read).await?.child_count(directory.path(), name).await
    }

    /// A file's status and a range of its bytes, as of the same moment.
    pub async fn open(
        &self,
        file: &Location,
        range: Range<u64>,
    ) -> Result<(FileStatus, ByteStream)> {
        let snapshot = self.view(file, Need::Read).await?;
        let status = snapshot.status(file).await?.ok_or_else(|| not_found(file))?;
        let lease = snapshot.lease();
        let keep_lease = move |_: &_| {
            let _held = &lease;
        };
        let bytes = self.fs.read_range(&status, range)?.inspect(keep_lease).boxed();
        self.note("READ FILE", file, Ok((status, bytes)))
    }

    pub(super) async fn rights(&self, snapshot: &Snapshot) -> Result<Rights> {
        match &self.rights {
            Some(rights) => Ok(rights.clone()),
            None => snapshot.rights(&self.user).await,
        }
    }

    async fn replicate(&self, file: &Location) -> Result<()> {
        let status = self.view(file, Need::Write).await?.status(file).await?;
        if file.is_outside() || status.is_none_or(|status| status.is_directory()) {
            bail!(Invalid, "{file} is not a file of the warehouse");
        }
        if !self.fs.fsck(file.path(), Scrub::REPAIR).await?.health.is_healthy() {
            bail!(Io, "not all copies of {file} could be made: skep fsck says why");
        }
        Ok(())
    }

    async fn view(&self, location: &Location, need: Need) -> Result<Snapshot> {
        let snapshot = self.fs.snapshot().await?;
        let checked = snapshot.check(&self.rights(&snapshot).await?, location, need).await;
        checked.or_else(|refusal| self.note("REACH FILE", location, Err(refusal)))?;
        Ok(snapshot)
    }
}

#[async_trait]
impl Tree for Direct {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        self.view(location, Need::Status).await?.status(location).await
    }

    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        self.view(directory, Need::Read).await?.list(directory).await
    }
}

#[async_trait]
impl Backend for Direct {
    async fn locate(&self, text: &str) -> Result<Location> {
        self.fs.locate(text, &self.user)
    }

    async fn check(&self, location: &Location, need: Need) -> Result<()> {
        self.view(location, need).await.map(drop)
    }

    async fn change(&self, location: &Location, change: Change) -> Result<Option<Location>> {
        if matches!(change, Change::Replicate) {
            return self.replicate(location).await.map(|()| None);
        }
        let mut transaction = self.fs.begin(&self.user).await?;
        let rights = self.rights(transaction.view()).await?;
        let object = format!("{location} {}", serde_json::json!(change));
        let made =
            match (Edit { transaction: &mut transaction, rights, location }).apply(change).await {
                Ok(made) => transaction.commit().await.map(|()| made),
                failed => failed,
            };
        self.note("CHANGE FILE", object, made)
    }

    async fn read_range(&self, file: &Location, range: Range<u64>) -> Result<ByteStream> {
        Ok(self.open(file, range).await?.1)
    }

    async fn write_with(
        &self,
        file: &Location,
        options: WriteOptions,
        bytes: ByteStream,
    ) -> Result<()> {
        self.note("WRITE FILE", file, self.upload(file, options, bytes).await)
    }

    async fn capacity(&self, location: &Location) -> Result<Capacity> {
        if location.is_outside() {
            bail!(Unsupported, "the capacity of {location} is not known");
        }
        let used = self.fs.snapshot().await?.usage("/").await?.space;
        let (size, available) = self.fs.0.volumes.space()?;
        Ok(Capacity { size, used, available })
    }

    async fn summary(&self, location: &Location) -> Result<Summary> {
        if location.is_outside() {
            return summarize(self, location).await;
        }
        let snapshot = self.view(location, Need::ListTree).await?;
        let usage = snapshot.usage(location.path()).await?;
        if usage.directories + usage.files == 0 {
            return Err(not_found(location));
        }
        Ok(Summary { usage, quota: snapshot.quota(location.path()).await? })
    }
}

/// One user's change to one path.
struct Edit<'a> {
    transaction: &'a mut Transaction,
    rights: Rights,
    location: &'a Location,
}

impl Edit<'_> {
    async fn apply(mut self, change: Change) -> Result<Option<Location>> {
        let location = self.location;
        match change {
            Change::Mkdir { mode } => {
                Attributes { mode, ..<_>::default() }.check()?;
                self.need(location, Need::Status).await?;
                if !self.status(location).await?.is_some_and(|it| it.is_directory()) {
                    self.need(location, Need::Create).await?;
                    self.transaction.mkdir_with(location, mode.unwrap_or(DIRECTORY_MODE)).await?;
                }
            }
            Change::Rename { to, overwrite } => self.rename(&to, overwrite).await?,
            Change::Delete { recursive } => self.delete(location, recursive).await?,
            Change::Discard => {
                self.need(location, Need::Delete).await?;
                self.existing(location).await?;
                // The trash must not show users what they could not read before.
                let may_keep = self.need(location, Need::Move).await.is_ok();
                let user = if may_keep { self.rights.user() } else { ADMIN };
                return self.transaction.discard(location, user).await;
            }
            Change::Set(attributes) => self.set(attributes).await?,
            Change::Replicate => bail!(Internal, "copies are made outside a transaction"),
            Change::Truncate(size) => {
                self.need(location, Need::Write).await?;
                self.transaction.truncate(location, size).await?;
            }
            Change::Concat(sources) => {
                self.need(location, Need::Write).await?;
                for source in &sources {
                    self.need(source, Need::Read).await?;
                    self.need(source, Need::Delete).await?;
                    self.transaction.concat(location, source).await?;
                }
            }
            Change::NameQuota(names) => self.set_quota(names, |old| Quota { names, ..old }).await?,
            Change::SpaceQuota(space) => {
                self.set_quota(space, |old| Quota { space, ..old }).await?
            }
            Change::AllowSnapshots(allowed) => {
                self.rights.require_admin("allowing or disallowing snapshots")?;
                self.transaction.allow_snapshots(location, allowed).await?;
            }
            Change::CreateSnapshot(name) => {
                self.need(location, Need::Own).await?;
                let now = || chrono::Local::now().format("s%Y%m%d-%H%M%S%.3f").to_string();
                let name = name.unwrap_or_else(now);
                return self.transaction.create_snapshot(location, &name).await.map(Some);
            }
            Change::RenameSnapshot { from, to } => {
                self.need(location, Need::Own).await?;
                self.transaction.rename_snapshot(location, &from, &to).await?;
            }
            Change::DeleteSnapshot(name) => {
                self.need(location, Need::Own).await?;
                self.transaction.delete_snapshot(location, &name).await?;
            }
            Change::Expunge { everything } => {
                let how = if everything { Emptying::Everything } else { Emptying::Checkpoint };
                let trash = Location::trash(self.rights.user());
                self.transaction.empty_trash(&trash, how, skep_metastore::now()).await?;
            }
            Change::TrashInterval(minutes) => {
                self.rights.require_admin("setting the trash interval")?;
                self.transaction.set_trash_interval(minutes).await?;
            }
        }
        Ok(None)
    }

    async fn need(&self, location: &Location, need: Need) -> Result<()> {
        self.transaction.view().check(&self.rights, location, need).await
    }

    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        self.transaction.view().status(location).await
    }

    async fn existing(&self, location: &Location) -> Result<FileStatus> {
        self.status(location).await?.ok_or_else(|| not_found(location))
    }

    async fn rename(&mut self, to: &Location, overwrite: bool) -> Result<()> {
        let from = self.location;
        self.need(from, Need::Move).await?;
        self.need(to, Need::CreateTree).await?;
        if overwrite
            && from != to
            && let Some(old) = self.status(to).await?
        {
            if old.is_directory() != self.existing(from).await?.is_directory() {
                return Err(already_exists(to));
            }
            self.delete(to, false).await?;
        }
        self.transaction.rename(from, to).await
    }

    async fn delete(&mut self, location: &Location, recursive: bool) -> Result<()> {
        self.need(location, Need::Delete).await?;
        if !recursive && !self.transaction.view().list(location).await?.is_empty() {
            bail!(Invalid, "`{}': Directory is not empty", location.path());
        }
        if self.transaction.delete(location).await? { Ok(()) } else { Err(not_found(location)) }
    }

    async fn set(&mut self, new: Attributes) -> Result<()> {
        let Self { location, rights, .. } = &*self;
        let is_owners = new.owner.is_some() || new.group.is_some() || new.mode.is_some();
        self.need(location, if is_owners { Need::Own } else { Need::Write }).await?;
        let old = self.existing(location).await?;
        if new.owner.as_ref().is_some_and(|owner| *owner != old.owner) {
            rights.require_admin("changing an owner")?;
        }
        if let Some(group) = new.group.as_deref().filter(|group| *group != old.group)
            && !(rights.is_admin() || rights.groups().contains(group))
        {
            bail!(Permission, "User {} does not belong to {group}", rights.user());
        }
        self.transaction.set_attributes(self.location, new).await
    }

    async fn set_quota(&self, limit: Option<u64>, change: impl Fn(Quota) -> Quota) -> Result<()> {
        self.rights.require_admin("setting a quota")?;
        if let Some(limit) = limit.filter(|&limit| limit > i64::MAX as u64) {
            bail!(Invalid, "a quota of {limit} is too large");
        }
        let entry = self.transaction.editable(self.location).await?;
        if entry.file.is_some() {
            return Err(error!(Invalid, "Cannot set quota on a file: {}", entry.path));
        }
        let quota = change(self.transaction.quota(&entry.path).await?);
        self.transaction.set_quota(&entry.path, quota).await
    }
}
