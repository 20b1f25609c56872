//! Random tables, and results in a form that compares.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use rand::Rng;
use rand::rngs::StdRng;

use crate::{ColumnCache, Pool};

/// A column of each kind that the operators treat apart, each with `values` values and NULLs.
pub fn table(random: &mut StdRng, rows: usize, values: i64) -> RecordBatch {
    let mut draws = || -> Vec<Option<i64>> {
        let draw = |_| random.random_bool(0.9).then(|| random.random_range(0..values) - values / 3);
        (0..rows).map(draw).collect()
    };
    fn column<A: FromIterator<Option<T>>, T>(draws: Vec<Option<i64>>, make: fn(i64) -> T) -> A {
        draws.into_iter().map(|draw| draw.map(make)).collect()
    }
    let wide: Decimal128Array = column(draws(), |n| i128::from(n) << 90);
    let columns: [(&str, ArrayRef); 7] = [
        ("dense", Arc::new(column::<Int32Array, _>(draws(), |n| n as i32))),
        ("sparse", Arc::new(column::<Int64Array, _>(draws(), |n| n * 4099))),
        ("far", Arc::new(column::<Int64Array, _>(draws(), |n| n << 44))),
        ("wide", Arc::new(wide)),
        ("real", Arc::new(column::<Float64Array, _>(draws(), |n| n as f64 / 4.0))),
        (
            "text",
            Arc::new(column::<StringViewArray, _>(draws(), |n| format!("{n} bottles of beer"))),
        ),
        ("serial", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn sorted_rows(batches: &[RecordBatch]) -> Vec<Vec<u8>> {
    let mut rows = Vec::new();
    for batch in batches {
        let fields =
            batch.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).unwrap();
        let converted = converter.convert_columns(batch.columns()).unwrap();
        rows.extend(converted.iter().map(|row| row.as_ref().to_vec()));
    }
    rows.sort();
    rows
}

pub async fn run(plan: Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Vec<Vec<u8>> {
    sorted_rows(&collect(plan, Arc::clone(context)).await.unwrap())
}

pub fn in_two_partitions(rows: RecordBatch) -> Arc<dyn ExecutionPlan> {
    let mut partitions = [vec![], vec![]];
    for (index, start) in (0..rows.num_rows()).step_by(50).enumerate() {
        partitions[index % 2].push(rows.slice(start, 50.min(rows.num_rows() - start)));
    }
    MemorySourceConfig::try_new_exec(&partitions, rows.schema(), None).unwrap()
}

pub fn context(memory: usize) -> Arc<TaskContext> {
    let pool = Arc::new(Pool::new(memory, Arc::new(ColumnCache::new(0))));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap();
    let config = SessionConfig::new().with_batch_size(64);
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime))
}
