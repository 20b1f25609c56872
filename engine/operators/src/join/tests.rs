use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, col};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::JoinExec;
use crate::testing::{run, table};
use crate::{ColumnCache, Pool};

const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};

fn in_two_partitions(rows: RecordBatch) -> Arc<dyn ExecutionPlan> {
    let mut partitions = [vec![], vec![]];
    for (index, start) in (0..rows.num_rows()).step_by(50).enumerate() {
        partitions[index % 2].push(rows.slice(start, 50.min(rows.num_rows() - start)));
    }
    MemorySourceConfig::try_new_exec(&partitions, rows.schema(), None).unwrap()
}

fn context(memory: usize) -> Arc<TaskContext> {
    let pool = Arc::new(Pool::new(memory, Arc::new(ColumnCache::new(0))));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap();
    let config = SessionConfig::new().with_batch_size(64);
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime))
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
        let ours = Arc::new(JoinExec::replacing(&theirs).unwrap());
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
        let (ours, small) = (Arc::new(JoinExec::replacing(&theirs).unwrap()), context(250_000));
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
    let join = Arc::new(JoinExec::replacing(&join.unwrap()).unwrap());
    let error = collect(join, context(250_000)).await.unwrap_err().to_string();
    assert!(error.contains("a join holds") && error.contains("memory limit of"), "{error}");
}
