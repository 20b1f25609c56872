//! A query that panics, or whose client stops reading, troubles nobody else.
//!
//! The server runs in this process, with an extension whose rows these tests control.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::{RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, stream};
use skep_extension::{Connection, Extension, TableFunction};
use skep_model::{Column, HiveType};
use tempfile::TempDir;

use crate::support::{Client, Hs2, PASSWORD, Pg, serve};

/// `batches(n)` gives `n` batches of 100 kB, and then panics.
#[derive(Clone, Debug)]
struct Batches {
    schema: SchemaRef,
    count: usize,
    produced: Arc<AtomicUsize>,
}

impl TableFunction for Batches {
    fn name(&self) -> &str {
        "batches"
    }

    fn call(
        &self,
        arguments: &[ScalarValue],
        _: Arc<dyn Connection>,
    ) -> skep_model::Result<Arc<dyn TableProvider>> {
        let rows = Self { count: arguments[0].to_string().parse().unwrap(), ..self.clone() };
        Ok(Arc::new(StreamingTable::try_new(self.schema.clone(), vec![Arc::new(rows)])?))
    }
}

impl PartitionStream for Batches {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { schema, count, produced } = self.clone();
        let values = StringViewArray::from(vec!["0123456789"; 10_000]);
        let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(values)]).unwrap();
        let batches = stream::iter(0..).map(move |index| {
            assert!(index < count, "out of batches");
            produced.fetch_add(1, Ordering::Relaxed);
            Ok(batch.clone())
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }
}

struct Fixture {
    server: skep::Server,
    produced: Arc<AtomicUsize>,
    _folder: TempDir,
}

impl Fixture {
    async fn start() -> Self {
        let (folder, produced) = (TempDir::new().unwrap(), Arc::<AtomicUsize>::default());
        let schema = Column::schema(&[Column::new("s", HiveType::String)]);
        let extension = Extension {
            name: "test".into(),
            table_functions: vec![Arc::new(Batches {
                schema,
                count: 0,
                produced: produced.clone(),
            })],
            ..Extension::default()
        };
        let server = serve(&folder, extension).await;
        Self { server, produced, _folder: folder }
    }

    async fn clients(&self) -> (Hs2, Pg) {
        let hs2 = Hs2::connect(self.server.addresses.hs2, "admin", PASSWORD).await.unwrap();
        (hs2, Pg::connect(self.server.addresses.pg, "admin", PASSWORD).await.unwrap())
    }

    /// Waits until no more batches come, and gives the count since the last call.
    async fn settled(&self) -> usize {
        let mut total = 0;
        loop {
            tokio::time::sleep(Duration::from_millis(300)).await;
            match self.produced.swap(0, Ordering::Relaxed) {
                0 => return total,
                more => total += more,
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_fails_one_query() {
    let fixture = Fixture::start().await;
    let (hs2, pg) = fixture.clients().await;
    for mut client in [Box::new(hs2) as Box<dyn Client>, Box::new(pg)] {
        // Before the first row, and after many have been sent.
        for count in [0, 5] {
            let error = client.error(&format!("SELECT * FROM batches({count})")).await;
            assert!(error.message.contains("out of batches"), "{error}");
            assert_eq!(client.text("SELECT 1").await, "1");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_waits_for_its_client() {
    const QUERY: &str = "SELECT * FROM batches(5000)";
    let fixture = Fixture::start().await;
    let (mut hs2, Pg(pg)) = fixture.clients().await;

    let operation = hs2.execute(QUERY, false).await.unwrap();
    assert_eq!(hs2.fetch(&operation, 10).await.unwrap().len(), 10);
    assert!((1..20).contains(&fixture.settled().await));

    // Here the sockets' buffers hold some megabytes too.
    let mut rows = Box::pin(pg.simple_query_raw(QUERY).await.unwrap());
    assert!(rows.next().await.unwrap().is_ok());
    assert!((1..500).contains(&fixture.settled().await));
}
