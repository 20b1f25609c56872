//! All of a table's partition values as typed columns, kept from one statement to the next. So a
//! statement's only work for each partition is one vectorised filter.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ColumnStatistics;
use datafusion::common::stats::Precision::Inexact;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use parking_lot::Mutex;
use skep_expr::Options;
use skep_metastore::PartitionValues;
use skep_model::{Column, QueryContext, Result, TableName};

use super::FileTable;
use crate::partitions;

pub(super) struct PartitionIndex {
    pub values: Arc<[PartitionValues]>,
    /// A row for each of `values`.
    pub typed: RecordBatch,
    pub statistics: Vec<ColumnStatistics>,
    reading: Reading,
}

/// All that decides how the stored text is typed.
#[derive(PartialEq)]
struct Reading {
    columns: Vec<Column>,
    default_name: String,
    options: Options,
}

#[derive(Default)]
pub(crate) struct PartitionIndexes(Mutex<HashMap<TableName, Arc<PartitionIndex>>>);

impl PartitionIndex {
    fn new(query: &QueryContext, reading: Reading, values: Arc<[PartitionValues]>) -> Result<Self> {
        let typed = partitions::values_batch(query, &reading.columns, values.iter())?;
        let statistics = typed.columns().iter().enumerate().map(|(index, array)| {
            let mut least = MinAccumulator::try_new(array.data_type())?;
            let mut greatest = MaxAccumulator::try_new(array.data_type())?;
            least.update_batch(std::slice::from_ref(array))?;
            greatest.update_batch(std::slice::from_ref(array))?;
            let distinct: HashSet<_> = values.iter().map(|values| &values[index]).collect();
            Ok(ColumnStatistics::new_unknown()
                .with_min_value(Inexact(least.evaluate()?))
                .with_max_value(Inexact(greatest.evaluate()?))
                .with_distinct_count(Inexact(distinct.len())))
        });
        let statistics = statistics.collect::<Result<_>>()?;
        Ok(Self { values, typed, statistics, reading })
    }
}

impl FileTable {
    pub(super) async fn partition_index(&self) -> Result<Arc<PartitionIndex>> {
        let (name, query) = (&self.table.name, &self.context.query);
        // The metastore gives the same list for as long as the partitions are the same.
        let values = self.snapshot.partition_values(name).await?;
        let reading = Reading {
            columns: self.table.partition_columns.clone(),
            default_name: partitions::default_name(query).into(),
            options: Options::of(query)?,
        };
        let PartitionIndexes(indexes) = self.context.engine().partition_indexes();
        let known = indexes.lock().get(name).cloned();
        if let Some(index) =
            known.filter(|i| Arc::ptr_eq(&i.values, &values) && i.reading == reading)
        {
            return Ok(index);
        }
        let index = Arc::new(PartitionIndex::new(query, reading, values)?);
        let mut indexes = indexes.lock();
        // An index goes once the metastore has forgotten its list.
        indexes.retain(|_, index| Arc::strong_count(&index.values) > 1);
        indexes.insert(name.clone(), index.clone());
        Ok(index)
    }
}
