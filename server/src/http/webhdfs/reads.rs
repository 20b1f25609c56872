//! The operations that change nothing.

use std::ops::Range;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use skep_fs::dfs::{Backend, Capacity, Checksum, Summary, checksum};
use skep_fs::{FileStatus, Need};
use skep_model::{Result, error};

use super::{Answer, Call, Exception, reply};
use crate::http::files::download;

/// The entries of a listing that are held at once.
const PAGE: u32 = 10_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    access_time: i64,
    block_size: u64,
    group: &'a str,
    length: u64,
    modification_time: i64,
    owner: &'a str,
    path_suffix: &'a str,
    permission: String,
    replication: u16,
    r#type: &'static str,
}

impl<'a> Status<'a> {
    fn of(status: &'a FileStatus) -> Self {
        Self {
            access_time: if status.is_directory() { 0 } else { status.accessed },
            block_size: status.block_size,
            group: &status.group,
            length: status.size,
            modification_time: status.modified,
            owner: &status.owner,
            path_suffix: "",
            permission: format!("{:o}", status.mode),
            replication: status.replication,
            r#type: if status.is_directory() { "DIRECTORY" } else { "FILE" },
        }
    }

    fn in_listing(status: &'a FileStatus) -> Self {
        Self { path_suffix: status.location.name(), ..Self::of(status) }
    }
}

impl Call {
    /// The part of a file that `offset` and `length` ask for.
    fn range(&self, size: u64) -> Answer<Range<u64>> {
        let start: u64 = self.parsed("offset")?.unwrap_or(0);
        if start > size {
            let path = self.path.path();
            return Err(error!(
                Invalid,
                "Offset={start} out of the range [0, {size}); OPEN, path={path}"
            )
            .into());
        }
        Ok(start..start.saturating_add(self.parsed("length")?.unwrap_or(size)).min(size))
    }

    pub async fn open(&self) -> Answer {
        self.range(self.file().await?.size)?;
        if !self.is_redirected()? {
            self.files.check(&self.path, Need::Read).await?;
            return self.redirect();
        }
        let (status, bytes) = self.files.open(&self.path, self.range(u64::MAX)?).await?;
        let Range { start, end } = self.range(status.size)?;
        Ok(([(header::CONTENT_LENGTH, end - start)], download(bytes).await?).into_response())
    }

    pub async fn checksum(&self) -> Answer {
        self.file().await?;
        if !self.is_redirected()? {
            return self.redirect();
        }
        let (status, bytes) = self.files.open(&self.path, 0..u64::MAX).await?;
        let Checksum { algorithm, text } = checksum(bytes, status.block_size).await?;
        reply(
            json!({"FileChecksum": {"algorithm": algorithm, "length": text.len() / 2, "bytes": text}}),
        )
    }

    pub async fn file_status(&self) -> Answer {
        reply(json!({"FileStatus": Status::of(&self.status().await?)}))
    }

    pub async fn list(self) -> Answer {
        let status = self.status().await?;
        if !status.is_directory() {
            return reply(json!({"FileStatuses": {"FileStatus": [Status::of(&status)]}}));
        }
        let first = self.files.list_after(&self.path, "", PAGE).await?;
        let pages = stream::try_unfold((self, Some(first), ""), async |(call, page, comma)| {
            let Some(page) = page.filter(|page| !page.is_empty()) else { return Ok(None) };
            let list = json_text(&Vec::from_iter(page.iter().map(Status::in_listing)))?;
            let next = match page.get(PAGE as usize - 1) {
                Some(last) => {
                    Some(call.files.list_after(&call.path, last.location.name(), PAGE).await?)
                }
                None => None,
            };
            Result::<_>::Ok(Some((
                format!("{comma}{}", &list[1..list.len() - 1]),
                (call, next, ","),
            )))
        });
        let text = |text: &str| stream::iter([Ok(text.to_owned())]);
        let body = text(r#"{"FileStatuses":{"FileStatus":["#).chain(pages).chain(text("]}}"));
        Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response())
    }

    pub async fn list_batch(&self) -> Answer {
        let (status, after) = (self.status().await?, self.text("startafter").unwrap_or_default());
        let (page, mut remaining) = (self.files.list_after(&self.path, after, PAGE).await?, 0);
        if let Some(last) = page.get(PAGE as usize - 1) {
            remaining = self.files.count_after(&self.path, last.location.name()).await?;
        }
        let itself = (!status.is_directory()).then(|| Status::of(&status));
        let statuses = Vec::from_iter(page.iter().map(Status::in_listing).chain(itself));
        let listing = json!({"FileStatuses": {"FileStatus": statuses}});
        reply(
            json!({"DirectoryListing": {"partialListing": listing, "remainingEntries": remaining}}),
        )
    }

    pub async fn summary(&self, kind: &str) -> Answer {
        self.status().await?;
        let Summary { usage, quota } = self.files.summary(&self.path).await?;
        let limit = |limit: Option<u64>| limit.map_or(-1, |limit| limit as i64);
        let mut summary = json!({
            "quota": limit(quota.names),
            "spaceConsumed": usage.space,
            "spaceQuota": limit(quota.space),
            "typeQuota": {},
        });
        if kind == "QuotaUsage" {
            summary["fileAndDirectoryCount"] = (usage.files + usage.directories).into();
        } else {
            summary["directoryCount"] = usage.directories.into();
            summary["fileCount"] = usage.files.into();
            summary["length"] = usage.bytes.into();
        }
        reply(json!({kind: summary}))
    }

    /// No path has an access control list beyond its mode.
    pub async fn acl_status(&self) -> Answer {
        let FileStatus { owner, group, mode, .. } = self.status().await?;
        reply(json!({"AclStatus": {
            "entries": [],
            "group": group,
            "owner": owner,
            "permission": format!("{mode:o}"),
            "stickyBit": mode & 0o1000 != 0,
        }}))
    }

    pub async fn check_access(&self) -> Answer {
        self.status().await?;
        for (letter, allowed) in self.required("fsaction")?.chars().zip("rwx!".chars()) {
            let need = match letter {
                '-' => continue,
                'r' if letter == allowed => Need::Read,
                'w' if letter == allowed => Need::Write,
                'x' if letter == allowed => Need::Enter,
                _ => return Err(Exception::bad_parameter("fsaction", "it is not like r-x")),
            };
            self.files.check(&self.path, need).await?;
        }
        Ok(().into_response())
    }

    pub async fn server_defaults(&self) -> Answer {
        let trash = self.fs().snapshot().await?.trash_interval().await?;
        reply(json!({"FsServerDefaults": {
            "blockSize": self.fs().block_size(),
            "bytesPerChecksum": 512,
            "checksumType": 2,
            "encryptDataTransfer": false,
            "fileBufferSize": 4096,
            "replication": self.fs().replication()?,
            "trashInterval": trash,
            "writePacketSize": 65536,
        }}))
    }

    pub async fn capacity(&self) -> Answer {
        let Capacity { size, used, available } = self.files.capacity(&self.path).await?;
        reply(json!({"FsStatus": {"capacity": size, "used": used, "remaining": available}}))
    }

    /// A file's size, and each block that the range touches. Jobs split their input by them.
    async fn blocks(&self, describe: fn(u64, u64, &[&str]) -> Value) -> Answer<(u64, Vec<Value>)> {
        let FileStatus { size, block_size, replication, .. } = self.file().await?;
        let Range { start, end } = self.range(size)?;
        let starts = (start / block_size..end.div_ceil(block_size)).map(|n| n * block_size);
        // Clients count a block's copies by its hosts.
        let hosts = vec![self.host.split(':').next().unwrap_or_default(); replication.into()];
        let block = |start| describe(start, block_size.min(size - start), &hosts);
        Ok((size, starts.map(block).collect()))
    }

    pub async fn block_locations(&self) -> Answer {
        let describe = |offset, length, hosts: &[&str]| {
            json!({
                "offset": offset, "length": length, "corrupt": false, "hosts": hosts,
                "names": hosts, "cachedHosts": [], "topologyPaths": [], "storageTypes": [],
            })
        };
        reply(json!({"BlockLocations": {"BlockLocation": self.blocks(describe).await?.1}}))
    }

    /// The private form of [`Self::block_locations`] that Hadoop's own client asks for.
    pub async fn located_blocks(&self) -> Answer {
        let describe = |offset, length, hosts: &[&str]| {
            let node = |host| json!({"ipAddr": host, "hostName": host, "xferPort": 0, "infoPort": 0, "ipcPort": 0});
            let block = json!({"blockPoolId": "", "blockId": offset, "numBytes": length, "generationStamp": 0});
            json!({
                "block": block, "startOffset": offset, "isCorrupt": false,
                "locations": Vec::from_iter(hosts.iter().map(node)), "cachedLocations": [],
                "blockToken": {"urlString": "AAAAAA"},
            })
        };
        let (size, blocks) = self.blocks(describe).await?;
        let located = json!({
            "fileLength": size, "isUnderConstruction": false, "isLastBlockComplete": true,
            "locatedBlocks": blocks,
        });
        reply(json!({"LocatedBlocks": located}))
    }
}

fn json_text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| error!(Internal, "{cause}"))
}
