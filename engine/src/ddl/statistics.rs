//! ANALYZE, and the statistics that DESCRIBE FORMATTED shows.
//!
//! They are for people. The optimizer takes its own from the files, so no plan goes stale.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, LogicalPlanBuilder};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use skep_expr::{Options, print};
use skep_metastore::Snapshot;
use skep_model::{Column, HiveType, Partition, Properties, Result, Table, bail, error};
use skep_syntax::ast::{Ident, ObjectName, PartitionSpec};

use super::Edit;
use super::define::column_index;
use super::selection::Selection;
use crate::context::Context;
use crate::scan::{FileTable, whole_table};

/// Up to this many distinct values are counted exactly. Above it the count is estimated from the
/// smallest hashes, to within about 2%.
const KEPT_HASHES: usize = 4096;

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

/// Of a table or a partition, as they were when it was last analyzed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statistics {
    /// `numRows`, under Hive's name.
    pub basic: Properties,
    /// For each column, values under the names that DESCRIBE gives them: `min`, `num_nulls`...
    pub columns: BTreeMap<String, Properties>,
}

/// The names of a column's statistics, in the order that they are shown.
pub(crate) fn column_labels() -> impl Iterator<Item = &'static str> {
    COLUMN_KEYS.iter().map(|(_, label)| *label)
}

/// A table's records are keyed by their partitions' values, and the whole table's by none.
async fn namespace(snapshot: &Snapshot, table: &Table) -> Result<String> {
    Ok(format!("statistics of table {}", snapshot.table_id(&table.name).await?))
}

fn key(partition: Option<&Partition>) -> String {
    serde_json::json!(partition.map_or(&[][..], |partition| &partition.values)).to_string()
}

pub(crate) async fn stored(
    snapshot: &Snapshot,
    table: &Table,
    partition: Option<&Partition>,
) -> Result<Statistics> {
    if table.location.is_none() {
        return Ok(Statistics::default());
    }
    Ok(snapshot
        .record(&namespace(snapshot, table).await?, &key(partition))
        .await?
        .unwrap_or_default())
}

pub(super) async fn analyze(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    columns: Option<&[Ident]>,
) -> Result<()> {
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, name).await?;
    let whole = whole_table(&table).map_err(|error| error.at(name.position))?;
    let indexes = analyzed_columns(&table, columns)?;
    let partitions = Selection::of(context, &table, spec)?.existing(&snapshot).await?;
    let is_whole = partitions.len() == snapshot.partition_values(&table.name).await?.len();

    let new_summary = || Summary::new(indexes.iter().map(|index| &table.columns[*index]));
    let (mut total, mut results) = (new_summary()?, Vec::new());
    let parts = if table.partition_columns.is_empty() { vec![whole] } else { partitions };
    for partition in parts {
        let files =
            Arc::new(FileTable::of_partition(context, &snapshot, &table, partition.clone()).await?);
        let scan =
            LogicalPlanBuilder::scan("files", provider_as_source(files), Some(indexes.clone()))?;
        let (mut batches, mut summary) = (context.stream(scan.build()?).await?, new_summary()?);
        while let Some(batch) = batches.try_next().await? {
            summary.rows += batch.num_rows() as u64;
            for (column, array) in summary.columns.iter_mut().zip(batch.columns()) {
                column.add(array)?;
            }
        }
        results.push((Some(partition), summary.statistics(context)?));
        total.merge(summary)?;
    }
    if is_whole {
        results.push((None, total.statistics(context)?));
    }
    drop(snapshot);

    let edit = Edit::begin(context).await?;
    for (partition, new) in results {
        edit.merge_statistics(&table, partition.as_ref(), new).await?;
    }
    edit.commit().await
}

fn analyzed_columns(table: &Table, names: Option<&[Ident]>) -> Result<Vec<usize>> {
    let is_primitive = |index: &usize| !table.columns[*index].ty.is_nested();
    let index_of = |Ident { name, position }: &Ident| {
        let index = column_index(&table.columns, name).map_err(|error| error.at(*position))?;
        let nested = || error!(Invalid, "Column {name} is of a nested type, and has no statistics");
        Some(index).filter(is_primitive).ok_or_else(|| nested().at(*position))
    };
    let indexes: BTreeSet<_> = match names {
        Some([]) => (0..table.columns.len()).filter(is_primitive).collect(),
        names => names.unwrap_or_default().iter().map(index_of).collect::<Result<_>>()?,
    };
    Ok(indexes.into_iter().collect())
}

struct Summary<'a> {
    rows: u64,
    columns: Vec<ColumnSummary<'a>>,
}

struct ColumnSummary<'a> {
    column: &'a Column,
    min: MinAccumulator,
    max: MaxAccumulator,
    nulls: u64,
    trues: u64,
    total_length: u64,
    max_length: u64,
    smallest_hashes: BTreeSet<u64>,
}

impl<'a> Summary<'a> {
    fn new(columns: impl Iterator<Item = &'a Column>) -> Result<Self> {
        let columns = columns.map(|column| {
            Ok(ColumnSummary {
                column,
                min: MinAccumulator::try_new(&column.ty.to_arrow())?,
                max: MaxAccumulator::try_new(&column.ty.to_arrow())?,
                nulls: 0,
                trues: 0,
                total_length: 0,
                max_length: 0,
                smallest_hashes: BTreeSet::new(),
            })
        });
        Ok(Self { rows: 0, columns: columns.collect::<Result<_>>()? })
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        for (ours, mut theirs) in self.columns.iter_mut().zip(other.columns) {
            ours.min.update_batch(&[theirs.min.evaluate()?.to_array()?])?;
            ours.max.update_batch(&[theirs.max.evaluate()?.to_array()?])?;
            ours.nulls += theirs.nulls;
            ours.trues += theirs.trues;
            ours.total_length += theirs.total_length;
            ours.max_length = ours.max_length.max(theirs.max_length);
            ours.add_hashes(theirs.smallest_hashes);
        }
        Ok(())
    }

    fn statistics(&mut self, context: &Context) -> Result<Statistics> {
        let options = Options::of(&context.query)?;
        let columns = self.columns.iter_mut().map(|summary| {
            Ok((summary.column.name.clone(), summary.statistics(self.rows, &options)?))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Statistics { basic: [("numRows".into(), self.rows.to_string())].into(), columns })
    }
}

impl ColumnSummary<'_> {
    fn add(&mut self, array: &ArrayRef) -> Result<()> {
        self.nulls += array.logical_null_count() as u64;
        let lengths: Vec<usize> = match &self.column.ty {
            HiveType::Binary => {
                array.as_binary::<i32>().iter().flatten().map(<[u8]>::len).collect()
            }
            ty if ty.is_text() => array.as_string_view().iter().flatten().map(str::len).collect(),
            HiveType::Boolean => {
                self.trues += array.as_boolean().true_count() as u64;
                Vec::new()
            }
            _ => {
                self.min.update_batch(std::slice::from_ref(array))?;
                self.max.update_batch(std::slice::from_ref(array))?;
                Vec::new()
            }
        };
        self.total_length += lengths.iter().sum::<usize>() as u64;
        self.max_length = self.max_length.max(lengths.into_iter().max().unwrap_or(0) as u64);

        let mut hashes = vec![0; array.len()];
        create_hashes([array], &RandomState::default(), &mut hashes)?;
        let valid = hashes.into_iter().enumerate().filter(|(row, _)| array.is_valid(*row));
        self.add_hashes(valid.map(|(_, hash)| hash));
        Ok(())
    }

    fn add_hashes(&mut self, hashes: impl IntoIterator<Item = u64>) {
        let mut limit = u64::MAX;
        for hash in hashes {
            if hash < limit
                && self.smallest_hashes.insert(hash)
                && self.smallest_hashes.len() > KEPT_HASHES
            {
                limit = self.smallest_hashes.pop_last().unwrap_or(limit);
            }
        }
    }

    fn distinct_count(&self) -> u64 {
        match self.smallest_hashes.last() {
            Some(&largest) if self.smallest_hashes.len() == KEPT_HASHES => {
                ((KEPT_HASHES - 1) as f64 * (u64::MAX as f64 / largest as f64)) as u64
            }
            _ => self.smallest_hashes.len() as u64,
        }
    }

    fn statistics(&mut self, rows: u64, options: &Options) -> Result<Properties> {
        let ty = &self.column.ty;
        let mut values = vec![("num_nulls", self.nulls.to_string())];
        if *ty == HiveType::Boolean {
            values.push(("num_trues", self.trues.to_string()));
            values.push(("num_falses", (rows - self.nulls - self.trues).to_string()));
        } else if ty.is_text() || *ty == HiveType::Binary {
            let mut average = String::new();
            print::double(self.total_length as f64 / rows.max(1) as f64, &mut average);
            values.extend([("avg_col_len", average), ("max_col_len", self.max_length.to_string())]);
        } else {
            for (label, bound) in [("min", self.min.evaluate()?), ("max", self.max.evaluate()?)] {
                let printed = print::array(&bound.to_array()?, ty, options)?;
                values.extend(printed.iter().flatten().map(|text| (label, text.to_owned())));
            }
        }
        if !matches!(ty, HiveType::Boolean | HiveType::Binary) {
            values
                .push(("distinct_count", self.distinct_count().min(rows - self.nulls).to_string()));
        }
        Ok(values.into_iter().map(|(label, value)| (label.into(), value)).collect())
    }
}

impl Edit<'_> {
    async fn merge_statistics(
        &self,
        table: &Table,
        partition: Option<&Partition>,
        new: Statistics,
    ) -> Result<()> {
        let mut statistics = stored(&self.transaction, table, partition).await?;
        statistics.basic.extend(new.basic);
        for (column, values) in new.columns {
            statistics.columns.entry(column).or_default().extend(values);
        }
        let namespace = namespace(&self.transaction, table).await?;
        self.transaction.put_record(&namespace, &key(partition), &statistics).await
    }

    /// UPDATE STATISTICS, which sets them by hand.
    pub(super) async fn update_statistics(
        &self,
        table: &Table,
        partition: Option<&Partition>,
        column: Option<&Ident>,
        values: &Properties,
    ) -> Result<()> {
        let mut new = Statistics::default();
        for (key, value) in values {
            match (column, COLUMN_KEYS.iter().find(|(known, _)| known == key)) {
                (Some(Ident { name, position }), Some((_, label))) => {
                    column_index(&table.columns, name).map_err(|error| error.at(*position))?;
                    new.columns
                        .entry(name.clone())
                        .or_default()
                        .insert((*label).into(), value.clone());
                }
                (None, _) if ["numRows", "rawDataSize"].contains(&key.as_str()) => {
                    value
                        .parse::<u64>()
                        .map_err(|_| error!(Invalid, "{key} must be a whole number"))?;
                    new.basic.insert(key.clone(), value.clone());
                }
                _ => bail!(Invalid, "{key} is not a statistic that can be set here"),
            }
        }
        self.merge_statistics(table, partition, new).await
    }

    /// Those of some partitions and of the table as a whole, or with `None`, all of them.
    pub(super) async fn forget_statistics(
        &self,
        table: &Table,
        partitions: Option<&[Partition]>,
    ) -> Result<()> {
        let namespace = namespace(&self.transaction, table).await?;
        let keys: Vec<_> = match partitions {
            Some(partitions) => partitions.iter().map(Some).chain([None]).map(key).collect(),
            None => {
                let records = self.transaction.records::<Statistics>(&namespace).await?;
                records.into_iter().map(|(key, _)| key).collect()
            }
        };
        for key in keys {
            self.transaction.delete_record(&namespace, &key).await?;
        }
        Ok(())
    }
}
