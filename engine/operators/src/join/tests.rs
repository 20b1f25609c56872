use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, col};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{JoinSpec, join};
use crate::Plan;
use crate::testing::{context, in_two_partitions, run, table};

const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};

fn ours(theirs: &HashJoinExec) -> Plan {
    let (schema, outputs) =
        build_join_schema(&theirs.left.schema(), &theirs.right.schema(), &theirs.join_type);
    let (build_keys, probe_keys) = theirs.on.iter().cloned().unzip();
    let spec = JoinSpec {
        kind: theirs.join_type,
        build_keys,
        probe_keys,
        nulls_equal: theirs.null_equality == NullEquality::NullEqualsNull,
        residual: theirs.filter.clone(),
        outputs,
        schema: Arc::new(schema),
        key_filters: Vec::new(),
        is_partitioned: false,
    };
    join(Arc::clone(&theirs.left), Arc::clone(&theirs.right), spec)
}

/// DataFusion's join of two random tables, on random keys.
fn random_join(random: &mut StdRng, kind: JoinType, rows: [usize; 2], values: i64) -> HashJoinExec {
    let [left, right] = rows.map(|rows| in_two_partitions(table(random, rows, values)));
    let schema = left.schema();
    let on = (0..random.random_range(1..=2))
        .map(|_| col(schema.field(random.random_range(0..7)).name(), &schema).unwrap())
        .map(|key| (Arc::clone(&key), key))
        .collect();
    let filter = random.random_bool(0.4).then(|| {
        let [a, b] = [0, 1].map(|index| Arc::new(Column::new("dense", index)));
        let fields = vec![schema.field(0).clone(), schema.field(0).clone()];
        let columns = JoinFilter::build_column_indices(vec![0], vec![0]);
        let less = Arc::new(BinaryExpr::new(a, Operator::Lt, b));
        JoinFilter::new(less, columns, Arc::new(Schema::new(fields)))
    });
    let nulls = [NullEquality::NullEqualsNothing, NullEquality::NullEqualsNull];
    HashJoinExecBuilder::new(Arc::new(CoalescePartitionsExec::new(left)), right, on, kind)
        .with_filter(filter)
        .with_null_equality(nulls[usize::from(random.random_bool(0.3))])
        .with_partition_mode(PartitionMode::CollectLeft)
        .build()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn agrees_with_datafusions_join() {
    let (mut random, context) = (StdRng::seed_from_u64(1), context(1 << 30));
    for kind in KINDS.repeat(25) {
        let rows = [(); 2].map(|()| [0, 1, 40, 150][random.random_range(0..4)]);
        let values = [3, 30, 300][random.random_range(0..3)];
        let theirs = random_join(&mut random, kind, rows, values);
        let ours = ours(&theirs);
        let description = format!("{kind} on {:?} of {rows:?}", theirs.on);
        assert!(
            run(ours, &context).await == run(Arc::new(theirs), &context).await,
            "{description}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spills_what_does_not_fit() {
    let mut random = StdRng::seed_from_u64(2);
    for kind in KINDS {
        let theirs = random_join(&mut random, kind, [2000, 300], 1000);
        let (ours, small) = (ours(&theirs), context(250_000));
        let rows = run(ours.clone(), &small).await;
        assert!(ours.metrics().unwrap().spill_count() > Some(0));
        assert_eq!(small.memory_pool().reserved(), 0);
        assert!(rows == run(Arc::new(theirs), &context(1 << 30)).await, "{kind}");
    }
}

#[tokio::test]
async fn fails_if_the_rows_of_one_key_do_not_fit() {
    let one_key = in_two_partitions(table(&mut StdRng::seed_from_u64(3), 2000, 1));
    let key = col("dense", &one_key.schema()).unwrap();
    let on = vec![(Arc::clone(&key), key)];
    let join = HashJoinExecBuilder::new(Arc::clone(&one_key), one_key, on, JoinType::Inner).build();
    let join = ours(&join.unwrap());
    let error = collect(join, context(250_000)).await.unwrap_err().to_string();
    assert!(error.contains("a join holds") && error.contains("memory limit of"), "{error}");
}
