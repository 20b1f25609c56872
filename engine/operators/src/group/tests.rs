use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::keys::Keys;
use super::{CallInput, GroupCall, GroupSpec, group};
use crate::Plan;
use crate::batch::slices;
use crate::testing::{context, run, table};

fn functions(rows: &RecordBatch) -> Vec<Arc<AggregateFunctionExpr>> {
    let calls =
        [(sum::sum_udaf(), "sparse"), (count::count_udaf(), "real"), (min_max::max_udaf(), "text")];
    let built = calls.map(|(function, column)| {
        let builder =
            AggregateExprBuilder::new(function, vec![col(column, &rows.schema()).unwrap()]);
        Arc::new(builder.schema(rows.schema()).alias(column).build().unwrap())
    });
    built.into()
}

fn dealt_out(rows: &RecordBatch, count: usize, batch_rows: usize) -> Plan {
    let mut partitions = vec![vec![]; count];
    for (index, batch) in slices(rows.clone(), batch_rows).enumerate() {
        partitions[index % count].push(batch);
    }
    MemorySourceConfig::try_new_exec(&partitions, rows.schema(), None).unwrap()
}

fn ours(rows: &RecordBatch, keys: &[usize], partitions: usize) -> Plan {
    let call = |function: Arc<AggregateFunctionExpr>| GroupCall {
        input: CallInput::Values { args: function.expressions(), filter: None },
        function,
    };
    let calls = functions(rows).into_iter().map(call).collect();
    let spec = GroupSpec { keys: keys.to_vec(), calls, ..GroupSpec::default() };
    group(dealt_out(rows, partitions, 50), spec, 2).unwrap()
}

fn datafusions(rows: &RecordBatch, keys: &[usize]) -> Plan {
    let schema = rows.schema();
    let names = keys.iter().map(|&key| schema.field(key).name());
    let keys = names.map(|name| (col(name, &schema).unwrap(), name.clone())).collect();
    let (keys, input) = (PhysicalGroupBy::new_single(keys), dealt_out(rows, 1, 1000));
    let plan = AggregateExec::try_new(
        AggregateMode::Single,
        keys,
        functions(rows),
        vec![None; 3],
        input,
        schema,
    );
    Arc::new(plan.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn agrees_with_datafusions_aggregate() {
    let (mut random, context) = (StdRng::seed_from_u64(6), context(1 << 30));
    for _ in 0..150 {
        let count = [0, 1, 40, 900][random.random_range(0..4)];
        let values = [1, 3, 30, 3000][random.random_range(0..4)];
        let (rows, width) = (table(&mut random, count, values), random.random_range(0..4));
        let keys = sample(&mut random, 7, width).into_vec();
        let found = run(ours(&rows, &keys, random.random_range(1..4)), &context).await;
        assert!(found == run(datafusions(&rows, &keys), &context).await, "{keys:?} of {count}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spills_what_does_not_fit() {
    let rows = table(&mut StdRng::seed_from_u64(7), 8000, 5000);
    let (plan, small) = (ours(&rows, &[5, 0], 2), context(300_000));
    let found = run(Arc::clone(&plan), &small).await;
    assert!(plan.metrics().unwrap().spill_count() > Some(0));
    assert_eq!(small.memory_pool().reserved(), 0);
    assert!(found == run(datafusions(&rows, &[5, 0]), &context(1 << 30)).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn finishes_while_others_hold_all_that_spilling_operators_may() {
    let (rows, small) = (table(&mut StdRng::seed_from_u64(7), 20, 5000), context(300_000));
    let others = MemoryConsumer::new("others").register(small.memory_pool());
    others.try_grow(225_000).unwrap();
    let found = run(ours(&rows, &[5, 0], 2), &small).await;
    assert!(found == run(datafusions(&rows, &[5, 0]), &context(1 << 30)).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn merges_many_large_tables_part_by_part() {
    let (rows, context) = (table(&mut StdRng::seed_from_u64(8), 100_000, 500), context(1 << 30));
    for keys in [[0, 1], [5, 4]] {
        let found = run(ours(&rows, &keys, 8), &context).await;
        assert!(found == run(datafusions(&rows, &keys), &context).await);
    }
}

#[test]
fn pairs_are_numbered_as_they_first_appear() {
    let mut random = StdRng::seed_from_u64(10);
    for round in 0..30 {
        let picked = sample(&mut random, 6, 2).into_vec();
        let types = table(&mut random, 0, 1).project(&picked).unwrap().schema();
        let mut keys = Keys::new(types.fields().iter().map(|field| field.data_type())).unwrap();
        let (mut expected, mut ids) = (HashMap::new(), Vec::new());
        for _ in 0..5 {
            let values = [2, 9, 200, 4000][random.random_range(0..4)];
            // Rows that are drawn from one batch share their views.
            let drawn: UInt32Array = (0..1500).map(|_| random.random_range(0..400)).collect();
            let rows = table(&mut random, 400, values).project(&picked).unwrap();
            let rows = take_record_batch(&rows, &drawn).unwrap();
            keys.intern(rows.columns(), rows.num_rows(), &mut ids).unwrap();
            for (row, &id) in ids.iter().enumerate() {
                let next = expected.len();
                assert_eq!(
                    *expected.entry(cells(rows.columns(), row)).or_insert(next),
                    id,
                    "{round}"
                );
            }
        }
        let stored = keys.finish().unwrap();
        assert!((0..expected.len()).all(|id| expected[&cells(&stored, id)] == id));
    }
}

fn cells(columns: &[ArrayRef], row: usize) -> Vec<String> {
    columns.iter().map(|column| array_value_to_string(column, row).unwrap()).collect()
}

#[test]
fn numbers_keep_their_groups_as_their_range_grows_and_fills() {
    let mut random = StdRng::seed_from_u64(9);
    let (mut keys, mut ids) = (Keys::new([&DataType::Int64]).unwrap(), Vec::new());
    let mut expected = HashMap::new();
    let ranges = [0..100, -5_000..200, 0..600_000, -9_000..600_000, 0..i64::MAX, i64::MIN..0];
    for (range, rows) in ranges.into_iter().zip([50, 50, 50, 60_000, 50, 50]) {
        let draw = |_| random.random_bool(0.95).then(|| random.random_range(range.clone()));
        let column: Int64Array = (0..rows).map(draw).collect();
        keys.intern(&[Arc::new(column.clone()) as ArrayRef], rows, &mut ids).unwrap();
        for (value, &id) in column.iter().zip(&ids) {
            let next = expected.len();
            assert_eq!(*expected.entry(value).or_insert(next), id);
        }
    }
    let stored = keys.finish().unwrap().remove(0);
    assert!(
        stored
            .as_primitive::<Int64Type>()
            .iter()
            .enumerate()
            .all(|(id, value)| expected[&value] == id)
    );
}
