//! Changing a file or directory of the namespace where it is. A file's bytes still never change:
//! it comes to name other spans, and so has another id.

use serde::{Deserialize, Serialize};
use skep_metastore::{Entry, Spans, now};
use skep_model::{Result, bail, error};

use crate::transaction::not_found;
use crate::{Location, StagedFile, Transaction};

/// HDFS's own limit.
const MAX_REPLICATION: u16 = 512;
const MAX_NAME_BYTES: usize = 256;

/// What is to change of a file or directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: Option<u16>,
    pub modified: Option<i64>,
    pub accessed: Option<i64>,
    /// A directory has none, and ignores it.
    pub replication: Option<u16>,
}

impl Attributes {
    pub(crate) fn check(&self) -> Result<()> {
        for name in self.owner.iter().chain(&self.group) {
            if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
                bail!(Invalid, "{name:.300?} is not the name of a user or group");
            }
        }
        if let Some(mode) = self.mode.filter(|&mode| mode > 0o1777) {
            bail!(Invalid, "{mode:o} is not a mode from 0 to 1777");
        }
        match self.replication {
            Some(copies) if !(1..=MAX_REPLICATION).contains(&copies) => {
                bail!(Invalid, "a replication of {copies} is not from 1 to {MAX_REPLICATION}")
            }
            _ => Ok(()),
        }
    }
}

impl Transaction {
    pub async fn set_attributes(&mut self, location: &Location, new: Attributes) -> Result<()> {
        new.check()?;
        let old = self.editable(location).await?;
        let mut entry = Entry {
            owner: new.owner.unwrap_or_else(|| old.owner.clone()),
            group: new.group.unwrap_or_else(|| old.group.clone()),
            mode: new.mode.unwrap_or(old.mode),
            modified: new.modified.unwrap_or(old.modified),
            accessed: new.accessed.unwrap_or(old.accessed),
            ..old.clone()
        };
        if let (Some(file), Some(replication)) = (&mut entry.file, new.replication) {
            file.replication = replication;
            let spans = file.spans.parse()?;
            self.set_replication(&spans, replication).await?;
            self.to_copy.extend(spans.0.into_iter().map(|span| span.segment.id));
        }
        self.update_entry(&old, &entry).await
    }

    pub async fn append(&mut self, file: &Location, more: StagedFile) -> Result<()> {
        let (entry, mut spans) = self.spans_of(file).await?;
        spans.0.extend(self.adopt(more).await?.0);
        self.replace_spans(entry, spans, Some(now())).await
    }

    pub async fn truncate(&mut self, file: &Location, size: u64) -> Result<()> {
        let (entry, mut spans) = self.spans_of(file).await?;
        if size > spans.size() {
            bail!(Invalid, "{file} has {} bytes, and cannot be cut to {size}", spans.size());
        }
        spans.truncate(size);
        self.replace_spans(entry, spans, Some(now())).await
    }

    /// Puts the bytes of `source` at the end of `file`, without copying them, and removes it.
    pub async fn concat(&mut self, file: &Location, source: &Location) -> Result<()> {
        if file == source {
            bail!(Invalid, "{file} cannot be joined to itself");
        }
        let ((entry, mut spans), (_, more)) =
            (self.spans_of(file).await?, self.spans_of(source).await?);
        self.delete(source).await?;
        spans.0.extend(more.0);
        self.replace_spans(entry, spans, Some(now())).await
    }

    /// Puts `merged`, which has the same bytes, in the place of a run of spans that the file still has.
    pub(crate) async fn merge_spans(
        &mut self,
        file: &Location,
        run: &Spans,
        merged: StagedFile,
    ) -> Result<()> {
        let (entry, mut spans) = self.spans_of(file).await?;
        let Some(start) = spans.0.windows(run.0.len()).position(|found| found == run.0) else {
            return Ok(());
        };
        let merged = self.adopt(merged).await?;
        spans.0.splice(start..start + run.0.len(), merged.0);
        self.replace_spans(entry, spans, None).await
    }

    pub(crate) async fn editable(&self, location: &Location) -> Result<Entry> {
        if location.is_outside() {
            bail!(
                Unsupported,
                "{location} is outside the warehouse, and cannot be changed in place"
            );
        }
        location.check_live()?;
        self.entry(location.path()).await?.ok_or_else(|| not_found(location))
    }

    async fn spans_of(&self, location: &Location) -> Result<(Entry, Spans)> {
        let entry = self.editable(location).await?;
        let file =
            entry.file.as_ref().ok_or_else(|| error!(Invalid, "{location} is a directory"))?;
        let spans = file.spans.parse()?;
        Ok((entry, spans))
    }

    /// Records a staged file's segment, which nothing holds yet.
    async fn adopt(&mut self, file: StagedFile) -> Result<Spans> {
        let spans = Spans::from(file.draft.file.clone());
        let segments = spans.0.iter().map(|span| (&span.segment, file.draft.replication));
        self.add_segments(&Vec::from_iter(segments)).await?;
        self.change_holders([spans.to_string()], -1).await?;
        self.staged.push(file);
        Ok(spans)
    }

    async fn replace_spans(
        &self,
        old: Entry,
        mut spans: Spans,
        modified: Option<i64>,
    ) -> Result<()> {
        let mut entry = Entry { modified: modified.unwrap_or(old.modified), ..old.clone() };
        if let Some(file) = &mut entry.file {
            let mut before: Spans = file.spans.parse()?;
            (file.spans, file.size) = (spans.to_string(), spans.size());
            // An append must not touch every segment that the file had.
            let same = before.0.iter().zip(&spans.0).take_while(|(old, new)| old == new).count();
            let [gone, come] = [&mut before, &mut spans].map(|it| Spans(it.0.split_off(same)));
            self.change_holders([gone.to_string()], -1).await?;
            self.change_holders([come.to_string()], 1).await?;
            self.set_replication(&come, file.replication).await?;
        }
        self.update_entry(&old, &entry).await
    }
}
