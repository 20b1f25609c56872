//! ANALYZE, which reads a table to find its [statistics](super::statistics).

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, LogicalPlanBuilder};
use futures::TryStreamExt;
use skep_expr::{Options, print};
use skep_model::{Column, HiveType, Privilege, Properties, Result, Table};
use skep_syntax::ast::{Ident, ObjectName, PartitionSpec};

use super::Edit;
use super::define::column_index;
use super::selection::Selection;
use super::statistics::{Extent, Statistics, Subject};
use crate::context::Context;
use crate::scan::{FileTable, whole_table};

/// Up to this many distinct values are counted exactly. Above it the count is estimated from the
/// smallest hashes, to within about 2%.
const KEPT_HASHES: usize = 4096;

pub(super) async fn run(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    columns: Option<&[Ident]>,
) -> Result<()> {
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, name).await?;
    context.require_whole(&[Privilege::Select, Privilege::Insert], &table)?;
    let whole = whole_table(&table).map_err(|error| error.at(name.position))?;
    let indexes = analyzed_columns(&table, columns)?;
    let partitions = Selection::of(context, &table, spec)?.any(&snapshot).await?;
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
        let files = Subject { table: &table, partition: Some(&partition) }.files(&snapshot).await?;
        summary.extent = Extent::of(files.iter().map(|file| file.size));
        results.push((Some(partition), summary.statistics(context)?));
        total.merge(summary)?;
    }
    if is_whole {
        results.push((None, total.statistics(context)?));
    }
    drop(snapshot);

    let edit = Edit::begin(context).await?;
    for (partition, new) in results {
        edit.merge_statistics(Subject { table: &table, partition: partition.as_ref() }, new)
            .await?;
    }
    edit.commit().await
}

fn analyzed_columns(table: &Table, names: Option<&[Ident]>) -> Result<Vec<usize>> {
    let index_of = |Ident { name, position }: &Ident| {
        column_index(&table.columns, name).map_err(|error| error.at(*position))
    };
    let indexes: BTreeSet<_> = match names {
        Some([]) => (0..table.columns.len()).collect(),
        names => names.unwrap_or_default().iter().map(index_of).collect::<Result<_>>()?,
    };
    // As in Hive, nested types have no statistics.
    Ok(indexes.into_iter().filter(|index| !table.columns[*index].ty.is_nested()).collect())
}

struct Summary<'a> {
    extent: Extent,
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
        Ok(Self { extent: Extent::default(), rows: 0, columns: columns.collect::<Result<_>>()? })
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.extent += other.extent;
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
        Ok(Statistics { extent: self.extent, rows: Some(self.rows), raw_size: None, columns })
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
