//! The operations that change files and directories.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde_json::json;
use skep_fs::dfs::{Backend, Change, Existing, Tree, WriteOptions};
use skep_fs::{Attributes, Location};
use skep_model::{ErrorKind, error};

use super::request::absolute;
use super::{Answer, Call, Exception, reply};
use crate::http::files::upload;

fn boolean(value: bool) -> Answer {
    reply(json!({"boolean": value}))
}

impl Call {
    async fn change(&self, change: Change) -> Answer {
        self.status().await?;
        self.files.change(&self.path, change).await?;
        Ok(().into_response())
    }

    pub async fn create(&self, body: Body) -> Answer {
        let options = WriteOptions {
            existing: if self.flag("overwrite")? { Existing::Replace } else { Existing::Refuse },
            block_size: self.parsed("blocksize")?,
            replication: self.parsed("replication")?,
            mode: self.permission()?,
        };
        if !self.is_redirected()? {
            self.files.check_write(&self.path, options).await?;
            return self.redirect();
        }
        if self.parsed("createparent")? == Some(false) && !self.has_parent(&self.path).await? {
            return Err(
                error!(NotFound, "Parent directory doesn't exist: {}", self.path.path()).into()
            );
        }
        upload(&self.files, &self.path, options, body).await?;
        Ok((StatusCode::CREATED, [(header::LOCATION, self.url())]).into_response())
    }

    pub async fn append(&self, body: Body) -> Answer {
        let options = WriteOptions { existing: Existing::Append, ..<_>::default() };
        self.file().await?;
        if !self.is_redirected()? {
            self.files.check_write(&self.path, options).await?;
            return self.redirect();
        }
        Ok(upload(&self.files, &self.path, options, body).await?.into_response())
    }

    pub async fn mkdirs(&self) -> Answer {
        self.files.change(&self.path, Change::Mkdir { mode: self.permission()? }).await?;
        boolean(true)
    }

    async fn has_parent(&self, location: &Location) -> Answer<bool> {
        let Some(parent) = location.parent() else { return Ok(false) };
        Ok(self.files.status(&parent).await?.is_some_and(|status| status.is_directory()))
    }

    /// Without `renameoptions` this is `mv`, and most failures are a mere `false`.
    pub async fn rename(&self) -> Answer {
        let mut to = absolute(self.required("destination")?)?;
        if let Some(options) = self.text("renameoptions") {
            if !self.has_parent(&to).await? {
                return Err(error!(
                    NotFound,
                    "rename destination parent of {} not found.",
                    to.path()
                )
                .into());
            }
            let overwrite = options.to_ascii_uppercase().contains("OVERWRITE");
            return self.change(Change::Rename { to, overwrite }).await;
        }
        if self.files.status(&to).await?.is_some_and(|status| status.is_directory()) {
            to = to.join(self.path.name());
        }
        if self.path.contains(&to) {
            return boolean(to == self.path && self.files.status(&to).await?.is_some());
        }
        if !self.has_parent(&to).await? {
            return boolean(false);
        }
        match self.files.rename(&self.path, &to).await {
            Err(e) if matches!(e.kind, ErrorKind::NotFound | ErrorKind::AlreadyExists) => {
                boolean(false)
            }
            renamed => renamed.map_err(Exception::from).and(boolean(true)),
        }
    }

    pub async fn delete(&self) -> Answer {
        let recursive = self.flag("recursive")?;
        if !recursive
            && self.files.status(&self.path).await?.is_some_and(|status| status.is_directory())
            && !self.files.list_after(&self.path, "", 1).await?.is_empty()
        {
            let message = format!("`{} is non empty': Directory is not empty", self.path.path());
            return Err(Exception::io(
                "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
                message,
            ));
        }
        if self.path.parent().is_none() {
            return boolean(false);
        }
        match self.files.delete(&self.path, recursive).await {
            Err(error) if error.kind == ErrorKind::NotFound => boolean(false),
            deleted => deleted.map_err(Exception::from).and(boolean(true)),
        }
    }

    pub async fn set_replication(&self) -> Answer {
        if self.files.status(&self.path).await?.is_none_or(|status| status.is_directory()) {
            return boolean(false);
        }
        let replication = self.parsed("replication")?.or(Some(self.fs().replication()?));
        self.change(Change::Set(Attributes { replication, ..<_>::default() }))
            .await
            .and(boolean(true))
    }

    pub async fn set_owner(&self) -> Answer {
        let [owner, group] = ["owner", "group"].map(|name| self.text(name).map(String::from));
        if owner.is_none() && group.is_none() {
            return Err(Exception::illegal("Both owner and group are empty.".into()));
        }
        self.change(Change::Set(Attributes { owner, group, ..<_>::default() })).await
    }

    pub async fn set_permission(&self) -> Answer {
        let mode = self.permission()?.or(Some(0o755));
        self.change(Change::Set(Attributes { mode, ..<_>::default() })).await
    }

    pub async fn set_times(&self) -> Answer {
        let time = |name| Answer::Ok(self.parsed::<i64>(name)?.filter(|&time| time >= 0));
        let (modified, accessed) = (time("modificationtime")?, time("accesstime")?);
        self.change(Change::Set(Attributes { modified, accessed, ..<_>::default() })).await
    }

    /// The greatest number leaves a quota as it is, and -1 clears it.
    pub async fn set_quota(&self) -> Answer {
        let limit = |name| {
            let given = self.parsed::<i64>(name)?.filter(|&limit| limit != i64::MAX);
            Answer::Ok(given.map(|limit| u64::try_from(limit).ok()))
        };
        let names = limit("namespacequota")?.map(Change::NameQuota);
        for change in names.into_iter().chain(limit("storagespacequota")?.map(Change::SpaceQuota)) {
            self.change(change).await?;
        }
        Ok(().into_response())
    }

    pub async fn truncate(&self) -> Answer {
        let size = self.parsed("newlength")?;
        let size = size.ok_or_else(|| Exception::bad_parameter("newlength", "it is missing"))?;
        self.change(Change::Truncate(size)).await.and(boolean(true))
    }

    pub async fn concat(&self) -> Answer {
        let sources = self.required("sources")?.split(',').map(absolute).collect::<Answer<_>>()?;
        self.change(Change::Concat(sources)).await
    }

    pub async fn allow_snapshots(&self, allowed: bool) -> Answer {
        self.change(Change::AllowSnapshots(allowed)).await
    }

    pub async fn create_snapshot(&self) -> Answer {
        let name = self.text("snapshotname").map(String::from);
        let snapshot = self.files.change(&self.path, Change::CreateSnapshot(name)).await?;
        reply(json!({"Path": snapshot.as_ref().map(Location::path)}))
    }

    pub async fn rename_snapshot(&self) -> Answer {
        let (from, to) = (self.required("oldsnapshotname")?, self.required("snapshotname")?);
        self.change(Change::RenameSnapshot { from: from.into(), to: to.into() }).await
    }

    pub async fn delete_snapshot(&self) -> Answer {
        self.change(Change::DeleteSnapshot(self.required("snapshotname")?.into())).await
    }
}
