//! Making a file from a stream, or adding one to its end, as a user.

use futures::{StreamExt, TryStreamExt, future};
use skep_metastore::{Span, Spans};
use skep_model::{Result, bail, error};

use super::{Direct, Existing, WriteOptions};
use crate::reader::Contents;
use crate::transaction::already_exists;
use crate::{Attributes, ByteStream, FileStatus, Layout, Location, Need, Snapshot};

/// HDFS's own limit.
const LEAST_BLOCK_SIZE: u64 = 1 << 20;
/// A file that has more spans than this has its short ones merged.
const MANY_SPANS: usize = 32;
const LONG_SPAN: u64 = 4 << 20;

impl Direct {
    /// Fails as the write would, short of what depends on its bytes.
    pub async fn check_write(&self, file: &Location, options: WriteOptions) -> Result<()> {
        let admitted = self.admit(&self.fs.snapshot().await?, file, options).await;
        admitted.map(drop).or_else(|refusal| self.note("WRITE FILE", file, Err(refusal)))
    }

    pub(super) async fn upload(
        &self,
        file: &Location,
        options: WriteOptions,
        bytes: ByteStream,
    ) -> Result<()> {
        let snapshot = self.fs.snapshot().await?;
        let old = self.admit(&snapshot, file, options).await?;
        let left = if file.is_outside() { None } else { snapshot.space_left(file.path()).await? };
        drop(snapshot);
        let layout = match &old {
            Some(old) if options.existing == Existing::Append => layout_of(old),
            _ => Layout { block_size: options.block_size, replication: options.replication },
        };
        let freed = old.filter(|_| options.existing == Existing::Replace);
        let freed = freed.map_or(0, |old| old.size * u64::from(old.replication));
        let bytes = within_quota(bytes, left.map(|left| left + freed), file);
        let directory = file.parent().ok_or_else(|| already_exists(file))?;
        let mut staged = self.fs.stage_with(&directory, file.name(), layout, bytes).await?;
        // Here the wait holds up no other writer.
        staged.synced().await?;

        let mut transaction = self.fs.begin(&self.user).await?;
        let old = self.admit(transaction.view(), file, options).await?;
        if old.is_some() && options.existing == Existing::Append {
            transaction.append(file, staged).await?;
            transaction.commit().await?;
            if let Err(error) = self.merge_short_spans(file).await {
                tracing::warn!(%error, %file, "could not merge what was appended");
            }
            return Ok(());
        }
        if old.is_some() {
            transaction.delete(file).await?;
        }
        transaction.add_file_at(file, staged).await?;
        if options.mode.is_some() && !file.is_outside() {
            let attributes = Attributes { mode: options.mode, ..<_>::default() };
            transaction.set_attributes(file, attributes).await?;
        }
        transaction.commit().await
    }

    /// Checks a write, and gives the file that is there.
    async fn admit(
        &self,
        view: &Snapshot,
        file: &Location,
        WriteOptions { existing, block_size, replication, mode }: WriteOptions,
    ) -> Result<Option<FileStatus>> {
        Attributes { mode, replication, ..<_>::default() }.check()?;
        if let Some(size) = block_size.filter(|size| !(LEAST_BLOCK_SIZE..=1 << 40).contains(size)) {
            bail!(Invalid, "a block size of {size} is not from {LEAST_BLOCK_SIZE} to 1 TiB");
        }
        let rights = self.rights(view).await?;
        if file.is_outside() {
            view.check(&rights, file, Need::Write).await?;
        }
        let old = view.status(file).await?;
        let needs: &[_] = match (&old, existing) {
            (Some(_), Existing::Replace) => &[Need::Delete, Need::Write],
            (Some(_), Existing::Append) => &[Need::Write],
            _ => &[Need::Create],
        };
        for need in needs {
            view.check(&rights, file, *need).await?;
        }
        file.check_live()?;
        match (&old, existing) {
            (Some(old), Existing::Append) if old.is_directory() => bail!(
                AlreadyExists,
                "Cannot append to directory {}; already exists as a directory.",
                file.path()
            ),
            (Some(old), _) if old.is_directory() || existing == Existing::Refuse => {
                Err(already_exists(file))
            }
            _ => Ok(old),
        }
    }

    /// Keeps the spans of a much appended file few. The last are merged for as long as the one
    /// before is no longer than they are together, so a byte is copied only a few times.
    async fn merge_short_spans(&self, file: &Location) -> Result<()> {
        let snapshot = self.fs.snapshot().await?;
        let Some(status) = snapshot.status(file).await? else { return Ok(()) };
        let Some(Contents::Stored(mut spans)) = status.id.as_deref().and_then(Contents::parse)
        else {
            return Ok(());
        };
        let mut size = 0;
        let joins = |Span { len, .. }: &&Span| {
            let joins = *len < LONG_SPAN && (size == 0 || *len <= size);
            size += len;
            joins
        };
        let count = spans.0.iter().rev().take_while(joins).count();
        if spans.0.len() <= MANY_SPANS || count < 2 {
            return Ok(());
        }
        let run = Spans(spans.0.split_off(spans.0.len() - count));
        let bytes = self.fs.read_range(&status, spans.size()..status.size)?;
        let merged =
            self.fs.stage_with(&file.root(), file.name(), layout_of(&status), bytes).await?;
        drop(snapshot);
        let mut transaction = self.fs.begin(&self.user).await?;
        transaction.merge_spans(file, &run, merged).await?;
        transaction.commit().await
    }
}

fn layout_of(file: &FileStatus) -> Layout {
    let block_size = Some(file.block_size).filter(|&size| size > 0);
    Layout { block_size, replication: Some(file.replication) }
}

/// Stops a stream that no commit could take, before it fills the disk.
fn within_quota(bytes: ByteStream, room: Option<u64>, file: &Location) -> ByteStream {
    let Some(room) = room else { return bytes };
    let path = file.path();
    let full = error!(Limit, "The DiskSpace quota above {path} is exceeded: {room} B are left");
    let mut taken = 0;
    let take = move |piece: bytes::Bytes| {
        taken += piece.len() as u64;
        future::ready(if taken > room { Err(full.clone()) } else { Ok(piece) })
    };
    bytes.and_then(take).boxed()
}
