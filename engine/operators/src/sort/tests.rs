use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::compute::{SortColumn, SortOptions, concat_batches, lexsort};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::collect;
use rand::prelude::*;

use super::{SortSpec, sort};
use crate::batch;
use crate::testing::{context, table};

fn with_awkward_columns(random: &mut StdRng, rows: RecordBatch) -> RecordBatch {
    let count = rows.num_rows();
    let mut text = |_| {
        let length = random.random_range(0..18);
        let letters =
            (0..length).map(|_| ['\0', 'a', 'a', 'a', 'a', 'é'][random.random_range(0..6)]);
        Some(letters.collect::<String>()).filter(|_| length != 5)
    };
    let prefixes: StringViewArray = (0..count).map(&mut text).collect();
    let ends = [Some(i64::MIN), Some(i64::MAX), Some(0), None];
    let extremes: Int64Array = (0..count).map(|_| ends[random.random_range(0..4)]).collect();
    let flags: BooleanArray =
        (0..count).map(|_| random.random_bool(0.8).then(|| random.random())).collect();
    let more: [(String, ArrayRef); 3] = [
        ("prefixes".into(), Arc::new(prefixes)),
        ("extremes".into(), Arc::new(extremes)),
        ("flags".into(), Arc::new(flags)),
    ];
    let names = rows.schema_ref().fields().iter().map(|field| field.name().clone());
    RecordBatch::try_from_iter(names.zip(rows.columns().to_vec()).chain(more)).unwrap()
}

#[tokio::test]
async fn agrees_with_a_comparison_sort_and_is_stable() {
    let random = &mut StdRng::seed_from_u64(1);
    let names = ["dense", "sparse", "far", "wide", "real", "text", "prefixes", "extremes", "flags"];
    for round in 0..120 {
        let spills = round % 20 == 0;
        let count = if spills { 30_000 } else { random.random_range(1..400) };
        let rows = table(random, count, [2, 7, 1000][round % 3]);
        let rows = with_awkward_columns(random, rows);
        let keys: Vec<_> = (0..random.random_range(1..7))
            .map(|_| {
                (*names.choose(random).unwrap(), SortOptions::new(random.random(), random.random()))
            })
            .collect();

        let column = |&(name, options): &(&str, _)| SortColumn {
            values: Arc::clone(&rows[name]),
            options: Some(options),
        };
        let serial = [("serial", SortOptions::default())];
        let expected = lexsort(&keys.iter().chain(&serial).map(column).collect::<Vec<_>>(), None);

        let key = |&(name, options): &_| {
            PhysicalSortExpr::new(col(name, &rows.schema()).unwrap(), options)
        };
        let spec = SortSpec {
            keys: LexOrdering::new(keys.iter().map(key)).unwrap(),
            grouped: 0,
            compacts: false,
        };
        let input = [batch::slices(rows.clone(), 50).collect()];
        let plan =
            sort(MemorySourceConfig::try_new_exec(&input, rows.schema(), None).unwrap(), spec);
        let memory = if spills { 100 << 10 } else { 1 << 30 };
        let sorted = collect(Arc::clone(&plan), context(memory)).await.unwrap();
        let sorted = concat_batches(&rows.schema(), &sorted).unwrap();
        assert_eq!(&sorted["serial"], expected.unwrap().last().unwrap(), "{keys:?}");
        assert_eq!(plan.metrics().unwrap().spill_count() > Some(super::FAN_IN), spills);
    }
}
