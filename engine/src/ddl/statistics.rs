//! The statistics that DESCRIBE FORMATTED shows.
//!
//! They are for people: the optimizer takes its own from the files. Each record has the number and
//! size of the files that it describes, and is shown only while those are the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_fs::{FileStatus, Location, Snapshot, Transaction};
use skep_model::{Partition, Properties, Result, Table, bail, error};
use skep_syntax::ast::Ident;

use super::Edit;
use super::define::column_index;

pub(crate) const ACCURATE: &str = "COLUMN_STATS_ACCURATE";

/// Hive stores these among a table's properties. Here they are worked out when they are shown.
pub(crate) const COMPUTED_PROPERTIES: [&str; 6] =
    [ACCURATE, "numFiles", "numPartitions", "numRows", "rawDataSize", "totalSize"];

/// The keys of UPDATE STATISTICS FOR COLUMN, and the rows that show them.
const COLUMN_KEYS: [(&str, &str); 8] = [
    ("lowValue", "min"),
    ("highValue", "max"),
    ("numNulls", "num_nulls"),
    ("numDVs", "distinct_count"),
    ("avgColLen", "avg_col_len"),
    ("maxColLen", "max_col_len"),
    ("numTrues", "num_trues"),
    ("numFalses", "num_falses"),
];

/// The names of a column's statistics, in the order that they are shown.
pub(crate) fn column_labels() -> impl Iterator<Item = &'static str> {
    COLUMN_KEYS.iter().map(|(_, label)| *label)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub files: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn of(sizes: impl ExactSizeIterator<Item = u64>) -> Self {
        Self { files: sizes.len() as u64, bytes: sizes.sum() }
    }
}

impl std::ops::AddAssign for Extent {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes += other.bytes;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub extent: Extent,
    pub rows: Option<u64>,
    pub raw_size: Option<u64>,
    /// For each column, values under the names that DESCRIBE gives them: `min`, `num_nulls`...
    pub columns: BTreeMap<String, Properties>,
}

impl Statistics {
    /// All that is known of files that nobody has counted.
    fn uncounted(extent: Extent) -> Self {
        Self { extent, rows: (extent.bytes == 0).then_some(0), ..Self::default() }
    }

    /// Of both sets of files together.
    fn plus(mut self, other: &Self) -> Self {
        self.extent += other.extent;
        let rows = self.rows.zip(other.rows).map(|(ours, theirs)| ours.saturating_add(theirs));
        Self { extent: self.extent, rows, ..Self::default() }
    }
}

/// A table's records are keyed by their partitions' values, and the whole table's by none.
async fn namespace(snapshot: &skep_metastore::Snapshot, table: &Table) -> Result<String> {
    Ok(format!("statistics of table {}", snapshot.table_id(&table.name).await?))
}

fn key(partition: Option<&Partition>) -> String {
    serde_json::json!(partition.map_or(&[][..], |partition| &partition.values)).to_string()
}

/// A table, or one of its partitions.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub table: &'a Table,
    pub partition: Option<&'a Partition>,
}

impl<'a> Subject<'a> {
    pub fn location(self) -> &'a str {
        let own = self.table.location.as_deref().unwrap_or_default();
        self.partition.map_or(own, |partition| &partition.location)
    }

    pub fn has_partitions(self) -> bool {
        self.partition.is_none() && !self.table.partition_columns.is_empty()
    }

    pub async fn files(self, snapshot: &Snapshot) -> Result<Vec<FileStatus>> {
        let locations: Result<Vec<Location>> = if self.table.location.is_none() {
            Ok(Vec::new())
        } else if self.has_partitions() {
            let partitions = snapshot.partitions(&self.table.name, &[]).await?;
            partitions.iter().map(|partition| partition.location.parse()).collect()
        } else {
            Ok(vec![self.location().parse()?])
        };
        Ok(snapshot.data_files_of(&locations?).await?.concat())
    }

    /// What is known of its files as they are now.
    pub async fn statistics(self, snapshot: &Snapshot) -> Result<Statistics> {
        if self.table.location.is_none() {
            return Ok(Statistics::default());
        }
        let extent = Extent::of(self.files(snapshot).await?.iter().map(|file| file.size));
        let (namespace, own) = (namespace(snapshot, self.table).await?, key(self.partition));
        let mut known: Vec<Statistics> = Vec::from_iter(snapshot.record(&namespace, &own).await?);
        if self.has_partitions() {
            let records = snapshot.records::<Statistics>(&namespace).await?;
            let parts = records.iter().filter(|(key, _)| *key != own).map(|(_, part)| part);
            known.push(parts.fold(Statistics::uncounted(Extent::default()), Statistics::plus));
        }
        let current = known.into_iter().find(|statistics| statistics.extent == extent);
        Ok(current.unwrap_or_else(|| Statistics::uncounted(extent)))
    }

    /// Counts what an insert has written. If the earlier files were not counted, the extent will
    /// not match, and so the count will not be shown.
    pub async fn note_insert(
        self,
        transaction: &Transaction,
        mut written: Statistics,
        is_overwrite: bool,
    ) -> Result<()> {
        let (namespace, key) = (namespace(transaction, self.table).await?, key(self.partition));
        if !is_overwrite && let Some(earlier) = transaction.record(&namespace, &key).await? {
            written = written.plus(&earlier);
        }
        transaction.put_record(&namespace, &key, &written).await
    }
}

impl Edit<'_> {
    pub(super) async fn merge_statistics(
        &self,
        subject: Subject<'_>,
        mut new: Statistics,
    ) -> Result<()> {
        let namespace = namespace(&self.transaction, subject.table).await?;
        let key = key(subject.partition);
        let old: Option<Statistics> = self.transaction.record(&namespace, &key).await?;
        if let Some(old) = old.filter(|old| old.extent == new.extent) {
            new.columns = old.columns.into_iter().chain(new.columns).collect();
        }
        self.transaction.put_record(&namespace, &key, &new).await
    }

    /// UPDATE STATISTICS, which sets them by hand.
    pub(super) async fn update_statistics(
        &self,
        subject: Subject<'_>,
        column: Option<&Ident>,
        values: &Properties,
    ) -> Result<()> {
        let mut new = subject.statistics(self.transaction.view()).await?;
        for (key, value) in values {
            let count =
                || value.parse().map_err(|_| error!(Invalid, "{key} must be a whole number"));
            match (column, COLUMN_KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))) {
                (Some(Ident { name, position }), Some((_, label))) => {
                    column_index(&subject.table.columns, name).map_err(|e| e.at(*position))?;
                    let column = new.columns.entry(name.clone()).or_default();
                    column.insert((*label).into(), value.clone());
                }
                (None, _) if key == "numRows" => new.rows = Some(count()?),
                (None, _) if key == "rawDataSize" => new.raw_size = Some(count()?),
                _ => bail!(Invalid, "{key} is not a statistic that can be set here"),
            }
        }
        self.merge_statistics(subject, new).await
    }

    pub(super) async fn forget_column_statistics(&self, table: &Table) -> Result<()> {
        let namespace = namespace(&self.transaction, table).await?;
        for (key, mut record) in self.transaction.records::<Statistics>(&namespace).await? {
            if !std::mem::take(&mut record.columns).is_empty() {
                self.transaction.put_record(&namespace, &key, &record).await?;
            }
        }
        Ok(())
    }

    /// Those of some partitions, and of the table as a whole.
    pub(super) async fn forget_statistics(
        &self,
        table: &Table,
        partitions: &[Partition],
    ) -> Result<()> {
        let namespace = namespace(&self.transaction, table).await?;
        for key in partitions.iter().map(Some).chain([None]).map(key) {
            self.transaction.delete_record(&namespace, &key).await?;
        }
        Ok(())
    }
}

/// For a table that is about to be dropped.
pub(crate) async fn forget_all(transaction: &Transaction, table: &Table) -> Result<()> {
    let namespace = namespace(transaction, table).await?;
    for (key, _) in transaction.records::<Statistics>(&namespace).await? {
        transaction.delete_record(&namespace, &key).await?;
    }
    Ok(())
}
