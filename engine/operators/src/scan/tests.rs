use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Operator;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::physical_expr::expressions::{BinaryExpr, col, is_not_null, is_null, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::build_join_schema;
use object_store::memory::InMemory;
use object_store::{ObjectMeta, ObjectStoreExt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Caching, Refinement, ScanSource};
use crate::testing::{run, sorted_rows, table};
use crate::{ColumnCache, JoinSpec, KeyFilter, join};

/// A Parquet file of more than one block.
struct Stored {
    rows: RecordBatch,
    file: ObjectMeta,
    context: Arc<TaskContext>,
}

impl Stored {
    async fn new(random: &mut StdRng) -> Self {
        let rows = table(random, 70_000, 400);
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        let (store, context) = (InMemory::new(), Arc::new(TaskContext::default()));
        store.put(&"file".into(), writer.into_inner().unwrap().into()).await.unwrap();
        let file = store.head(&"file".into()).await.unwrap();
        let url = ObjectStoreUrl::local_filesystem();
        context.runtime_env().register_object_store(url.as_ref(), Arc::new(store));
        Self { rows, file, context }
    }

    fn scan(
        &self,
        cache: &Arc<ColumnCache>,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        key_filters: Vec<(usize, KeyFilter)>,
        kept: Vec<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let caching = Caching::new(cache, "parquet");
        let source =
            ScanSource::new(Arc::new(ParquetSource::new(self.rows.schema())), Some(caching));
        let config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
                .with_file(PartitionedFile::new_from_meta(self.file.clone()));
        let refinement = Refinement { filters, key_filters, kept, partitions: 2 };
        refinement
            .apply(DataSourceExec::from_data_source(config.build()).as_ref())
            .unwrap()
            .unwrap()
    }

    fn random_filter(&self, random: &mut StdRng) -> Arc<dyn PhysicalExpr> {
        let (index, schema) = (random.random_range(0..self.rows.num_columns()), self.rows.schema());
        let column = col(schema.field(index).name(), &schema).unwrap();
        let row = random.random_range(0..self.rows.num_rows());
        let value = lit(ScalarValue::try_from_array(self.rows.column(index), row).unwrap());
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        match random.random_range(0..9) {
            0 => is_null(column).unwrap(),
            1 => is_not_null(column).unwrap(),
            2 => {
                let (a, b) = (self.random_filter(random), self.random_filter(random));
                Arc::new(BinaryExpr::new(a, Operator::Or, b))
            }
            n => Arc::new(BinaryExpr::new(column, [Eq, NotEq, Lt, LtEq, Gt, GtEq][n - 3], value)),
        }
    }
}

/// No cache, one with room for some columns, and one with room for all.
fn caches() -> [Arc<ColumnCache>; 3] {
    [0, 600_000, 1 << 30].map(|capacity| Arc::new(ColumnCache::new(capacity)))
}

#[tokio::test]
async fn filters_give_the_same_rows_whatever_is_cached() {
    let mut random = StdRng::seed_from_u64(4);
    let (stored, caches) = (Stored::new(&mut random).await, caches());
    for _ in 0..15 {
        let filters: Vec<_> = (0..3).map(|_| stored.random_filter(&mut random)).collect();
        let columns = vec![random.random_range(0..6), 6];
        let passes = conjunction(filters.clone()).evaluate(&stored.rows).unwrap();
        let passes = passes.into_array(stored.rows.num_rows()).unwrap();
        let expected = filter_record_batch(&stored.rows, passes.as_boolean()).unwrap();
        let expected = sorted_rows(&[expected.project(&columns).unwrap()]);
        for cache in &caches {
            let scan = stored.scan(cache, filters.clone(), vec![], columns.clone());
            assert!(run(scan, &stored.context).await == expected, "{filters:?}");
            assert!(cache.bytes() <= cache.capacity());
        }
    }
    assert!(caches[1].bytes() > 0);
    assert!(caches[2].bytes() > caches[1].bytes());
}

#[tokio::test]
async fn a_join_keeps_rows_without_a_match_from_being_read() {
    let mut random = StdRng::seed_from_u64(5);
    let stored = Stored::new(&mut random).await;
    let few = table(&mut random, 5, 400);
    let few = MemorySourceConfig::try_new_exec(&[vec![few.clone()]], few.schema(), None).unwrap();
    let [uncached, _, cached] = caches();
    for (index, field) in stored.rows.schema().fields().iter().enumerate() {
        let joined = |cache, is_filtered: bool| {
            let filter = Vec::from_iter(is_filtered.then(KeyFilter::default));
            let on = |at| filter.iter().map(|filter| (at, filter.clone())).collect();
            let scan = stored.scan(cache, vec![], on(index), vec![index]);
            let [build_keys, probe_keys] = [few.schema(), scan.schema()]
                .map(|schema| vec![col(field.name(), &schema).unwrap()]);
            let (schema, outputs) =
                build_join_schema(&few.schema(), &scan.schema(), &JoinType::Inner);
            let spec = JoinSpec {
                kind: JoinType::Inner,
                build_keys,
                probe_keys,
                nulls_equal: false,
                residual: None,
                outputs,
                schema: Arc::new(schema),
                key_filters: on(0),
                is_partitioned: false,
            };
            join(few.clone(), scan, spec)
        };
        let expected = run(joined(&uncached, false), &stored.context).await;
        for cache in [&uncached, &cached] {
            let filtered = joined(cache, true);
            assert!(run(Arc::clone(&filtered), &stored.context).await == expected, "{field}");
            let scanned = filtered.children()[1].metrics().unwrap().output_rows().unwrap();
            assert!(scanned < stored.rows.num_rows() / 5, "{field}: {scanned}");
        }
    }
}
