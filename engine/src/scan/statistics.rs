//! Estimates of a table's rows and ranges, from a sample of its partitions and files.
//!
//! Only what is read from the footers of all files is marked exact.

use datafusion::common::stats::Precision::{Absent, Exact, Inexact};
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use skep_formats::is_in_transaction_folder;
use skep_model::{Column, Result};

use super::{Directory, FileTable};

const SAMPLED_PARTITIONS: usize = 8;
const SAMPLED_FILES: usize = 16;
/// For files whose footers tell nothing.
const BYTES_PER_ROW: f64 = 100.0;

pub(super) struct Estimate {
    /// Of the sampled files, with a column for each of the provider's.
    sample: Statistics,
    sample_bytes: u64,
    table_bytes: u64,
    /// Whether every file is in the sample, so that its ranges are true bounds.
    is_complete: bool,
}

impl Estimate {
    pub fn of_table(&self) -> Statistics {
        self.scaled_to(self.table_bytes)
    }

    /// For a scan of this many bytes. A filter takes a column whose range is one value for a
    /// constant, even if the range is marked inexact, so a mere sample's are left out.
    pub fn of_scan(&self, bytes: u64) -> Statistics {
        let mut statistics = self.scaled_to(bytes);
        for column in statistics.column_statistics.iter_mut().filter(|_| !self.is_complete) {
            (column.min_value, column.max_value) = (Absent, Absent);
        }
        statistics
    }

    fn scaled_to(&self, bytes: u64) -> Statistics {
        let factor = bytes as f64 / self.sample_bytes.max(1) as f64;
        let scale = |count: usize| (count as f64 * factor).ceil() as usize;
        let mut statistics = self.sample.clone();
        let rows = statistics.num_rows.get_value().filter(|_| self.sample_bytes > 0);
        let rows = rows.map_or((bytes as f64 / BYTES_PER_ROW).ceil() as usize, |&rows| scale(rows));
        statistics.num_rows = Inexact(rows);
        let decoded = statistics.total_byte_size.get_value().filter(|_| self.sample_bytes > 0);
        statistics.total_byte_size = Inexact(decoded.map_or(bytes as usize, |&size| scale(size)));
        for column in &mut statistics.column_statistics {
            column.null_count = column.null_count.map(scale);
            column.byte_size = column.byte_size.map(scale);
            column.sum_value = Absent;
        }
        statistics
    }
}

/// Makes `TableProvider::statistics` answer for every table that a plan scans.
pub(crate) async fn load_statistics(plan: &LogicalPlan) -> Result<()> {
    let mut providers = Vec::new();
    skep_planner::each_node(plan, |node| {
        if let LogicalPlan::TableScan(scan) = node {
            providers.extend(source_as_provider(&scan.source));
        }
    })?;
    for provider in providers {
        if let Some(table) = provider.downcast_ref::<FileTable>() {
            table.estimate().await?;
        }
    }
    Ok(())
}

/// At most `count` items, evenly spaced, with the first and the last.
fn spread<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    let count = count.min(items.len());
    (0..count).map(move |index| &items[index * (items.len() - 1) / (count - 1).max(1)])
}

impl FileTable {
    pub(super) async fn estimate(&self) -> Result<&Estimate> {
        self.estimate.get_or_try_init(|| self.sample()).await
    }

    /// Of the partitions that pass `filters`. `None` unless all their files have footers.
    pub(crate) async fn exact_statistics(&self, filters: &[Expr]) -> Result<Option<Statistics>> {
        self.check_pruned(filters)?;
        let (store, footers) = (self.context.fs().object_store(), self.context.engine().footers());
        let mut all = Vec::new();
        for directory in self.directories(filters).await? {
            let format = self.format(&directory.partition).await?;
            for file in self.files(std::slice::from_ref(&directory))? {
                if is_in_transaction_folder(file.path().as_ref()) {
                    return Ok(None);
                }
                let mut known = format
                    .statistics(&store, &file.object_meta, &self.table.columns, footers)
                    .await?;
                let Exact(rows) = known.num_rows else { return Ok(None) };
                known
                    .column_statistics
                    .extend(file.partition_values.into_iter().map(|value| constant(value, rows)));
                all.extend((rows > 0).then_some(known));
            }
        }
        Ok((!all.is_empty()).then(|| Statistics::try_merge_iter(&all, &self.schema)).transpose()?)
    }

    async fn sample(&self) -> Result<Estimate> {
        let name = &self.table.name;
        let (partition_count, of_partitions, directories) =
            if self.table.partition_columns.is_empty() {
                (0, Vec::new(), self.directories(&[]).await?)
            } else {
                let index = self.partition_index().await?;
                let chosen: Vec<_> = spread(&index.values, SAMPLED_PARTITIONS).cloned().collect();
                let chosen = self.snapshot.partitions_by_values(name, &chosen).await?;
                // A partition that cannot be listed fails only the queries that read it.
                let directories = self.list(chosen).await.unwrap_or_default();
                (index.values.len(), index.statistics.clone(), directories)
            };
        let files: Vec<_> = directories.iter().flat_map(each_file).collect();
        let listed_bytes: u64 = files.iter().map(|(_, file)| file.size).sum();

        let store = self.context.fs().object_store();
        let footers = self.context.engine().footers();
        let (mut sampled, mut sample_bytes) = (Vec::new(), 0);
        for (directory, file) in spread(&files, SAMPLED_FILES) {
            let Ok(format) = self.format(&directory.partition).await else { continue };
            let object = file.object_meta();
            if let Ok(found) =
                format.statistics(&store, &object, &self.table.columns, footers).await
            {
                sampled.push(found);
                sample_bytes += file.size;
            }
        }
        let schema = Column::schema(&self.table.columns);
        let mut sample = Statistics::try_merge_iter(&sampled, &schema)?;
        sample.column_statistics.extend(of_partitions);
        sample.column_statistics.resize(self.schema.fields().len(), ColumnStatistics::default());
        let unlisted = (partition_count as f64 / SAMPLED_PARTITIONS as f64).max(1.0);
        Ok(Estimate {
            sample: sample.to_inexact(),
            sample_bytes,
            table_bytes: (listed_bytes as f64 * unlisted) as u64,
            is_complete: sampled.len() == files.len() && partition_count <= SAMPLED_PARTITIONS,
        })
    }
}

fn constant(value: ScalarValue, rows: usize) -> ColumnStatistics {
    let null_count = Exact(if value.is_null() { rows } else { 0 });
    let bound = if value.is_null() { Absent } else { Exact(value) };
    ColumnStatistics {
        null_count,
        min_value: bound.clone(),
        max_value: bound,
        ..ColumnStatistics::default()
    }
}

fn each_file(directory: &Directory) -> Vec<(&Directory, &skep_fs::FileStatus)> {
    directory.files.iter().map(|file| (directory, file)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_both_ends() {
        let sample = |length: usize| -> Vec<usize> {
            spread(&(0..length).collect::<Vec<_>>(), 3).copied().collect()
        };
        assert_eq!(sample(0), [0; 0]);
        assert_eq!(sample(1), [0]);
        assert_eq!(sample(2), [0, 1]);
        assert_eq!(sample(101), [0, 50, 100]);
    }
}
