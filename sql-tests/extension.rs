//! An extension that keeps tables in memory, built on the public API alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Int64Array, RecordBatch, StringViewArray};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use futures::TryStreamExt;
use parking_lot::Mutex;
use skep_extension::{
    Bound, Connection, Directory, Extension, Host, Request, Rider, Routes, Service, Statement,
    StatementParser, StorageHandler, SystemTable, TableFunction,
};
use skep_model::{Column, HiveType, Quoting, Result, Table, TableName, bail};
use skep_syntax::Parser;
use skep_syntax::ast::ObjectName;
use tokio::sync::Notify;

use crate::support::{Client, Embedded, PASSWORD, Pg, http_client, serve};

/// Keeps the rows, and is most of the extension's parts.
#[derive(Clone, Default)]
struct Memory {
    tables: Arc<Mutex<BTreeMap<TableName, Vec<RecordBatch>>>>,
    has_started: Arc<Notify>,
}

impl Memory {
    fn extension(&self) -> Extension {
        let part = Arc::new(self.clone());
        Extension {
            name: "memory".into(),
            statements: vec![part.clone()],
            storage_handlers: vec![part.clone()],
            table_functions: vec![part.clone()],
            system_tables: vec![part.clone()],
            routes: vec![part.clone()],
            services: vec![part],
            ..Extension::default()
        }
    }
}

#[async_trait]
impl StorageHandler for Memory {
    fn names(&self) -> Vec<&str> {
        vec!["com.example.MemoryHandler"]
    }

    async fn create(&self, table: &mut Table, _: Arc<dyn Connection>) -> Result<()> {
        self.tables.lock().insert(table.name.clone(), Vec::new());
        Ok(())
    }

    async fn drop(&self, table: &Table, _: Arc<dyn Connection>) -> Result<()> {
        self.tables.lock().remove(&table.name);
        Ok(())
    }

    async fn scan(&self, table: &Table, _: Arc<dyn Connection>) -> Result<Arc<dyn TableProvider>> {
        let rows = self.tables.lock()[&table.name].clone();
        Ok(Arc::new(MemTable::try_new(Column::schema(table.all_columns()), vec![rows])?))
    }

    async fn insert(
        &self,
        table: &Table,
        rows: SendableRecordBatchStream,
        overwrite: bool,
        _: Arc<dyn Connection>,
    ) -> Result<()> {
        let rows: Vec<_> = rows.try_collect().await?;
        let mut tables = self.tables.lock();
        let kept = tables.entry(table.name.clone()).or_default();
        kept.retain(|_| !overwrite);
        kept.extend(rows);
        Ok(())
    }
}

#[async_trait]
impl SystemTable for Memory {
    fn name(&self) -> &str {
        "memory_tables"
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("name", HiveType::String), Column::new("row_count", HiveType::BigInt)]
    }

    async fn rows(&self, _: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let tables = self.tables.lock();
        let count = |rows: &Vec<RecordBatch>| rows.iter().map(|b| b.num_rows() as i64).sum();
        let names = StringViewArray::from_iter_values(tables.keys().map(TableName::to_string));
        let counts = Int64Array::from_iter_values(tables.values().map(count));
        let schema = Column::schema(&SystemTable::columns(self));
        Ok(vec![RecordBatch::try_new(schema, vec![Arc::new(names), Arc::new(counts)])?])
    }
}

impl TableFunction for Memory {
    fn name(&self) -> &str {
        "up_to"
    }

    fn call(&self, args: &[ScalarValue], _: Arc<dyn Connection>) -> Result<Arc<dyn TableProvider>> {
        let [ScalarValue::Int32(Some(last))] = *args else { bail!(Invalid, "up_to takes an INT") };
        assert!(last >= 0, "a bug in an extension");
        let schema = Column::schema([&Column::new("n", HiveType::BigInt)]);
        let numbers = Arc::new(Int64Array::from_iter_values(1..=last.into()));
        let rows = vec![RecordBatch::try_new(schema.clone(), vec![numbers])?];
        Ok(Arc::new(MemTable::try_new(schema, vec![rows])?))
    }
}

impl StatementParser for Memory {
    fn name(&self) -> &str {
        "MEASURE MEMORY"
    }

    fn parse(&self, text: &str, quoting: Quoting) -> Result<Option<Box<dyn Statement>>> {
        let mut parser = Parser::new(text, quoting)?;
        if !parser.eat("measure memory") {
            return Ok(None);
        }
        let table = parser.object_name()?;
        parser.expect_end()?;
        Ok(Some(Box::new(Measure(table))))
    }
}

struct Measure(ObjectName);

#[async_trait]
impl Statement for Measure {
    fn columns(&self) -> Vec<Column> {
        vec![Column::new("row_count", HiveType::BigInt)]
    }

    async fn run(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let name = self.0.resolve(&connection.context().database).to_string();
        let sql = "SELECT row_count FROM sys.memory_tables WHERE name = ?";
        Ok(connection.run(sql, &[Some(&name)]).await?.batches)
    }
}

impl Routes for Memory {
    fn prefix(&self) -> &str {
        "/memory"
    }

    fn router(&self, host: Arc<dyn Host>) -> axum::Router {
        let count = async move || {
            let connection = host.connect("visitor").await.unwrap();
            let tables = connection.run("SELECT name FROM sys.memory_tables", &[]).await.unwrap();
            tables.batches.iter().map(RecordBatch::num_rows).sum::<usize>().to_string()
        };
        axum::Router::new().route("/count", axum::routing::get(count))
    }
}

#[async_trait]
impl Service for Memory {
    fn name(&self) -> &str {
        "greeter"
    }

    async fn run(&self, host: Arc<dyn Host>) -> Result<()> {
        let sql = "CREATE TABLE greeting AS SELECT current_user() AS who";
        let result = host.connect("greeter").await?.run(sql, &[]).await;
        self.has_started.notify_one();
        result.map(drop)
    }
}

const CREATE: &str = "CREATE TABLE t (n bigint, s string) STORED BY 'com.example.MemoryHandler'";

#[tokio::test]
async fn an_extension_adds_statements_tables_and_functions() {
    let warehouse = Embedded::start_with(vec![Memory::default().extension()], |_| {}).await;
    let mut session = warehouse.guest();
    let listed = session.text("SHOW EXTENSIONS").await;
    for part in ["MEASURE MEMORY", "com.example.MemoryHandler", "memory_tables", "up_to"] {
        assert!(listed.lines().any(|l| l.starts_with("memory") && l.contains(part)), "{listed}");
    }

    session.text(CREATE).await;
    session.text("INSERT INTO t SELECT n, n * 2 FROM up_to(3)").await;
    session.text("INSERT OVERWRITE TABLE t SELECT * FROM t WHERE n > 1").await;
    assert_eq!(session.text("SELECT * FROM t ORDER BY n").await, "2\t4\n3\t6");
    assert_eq!(session.text("SELECT * FROM sys.memory_tables").await, "default.t\t2");
    assert_eq!(session.text("measure memory t;").await, "2");

    assert!(session.error("MEASURE MEMORY t u").await.message.starts_with("line 1:18"));
    assert!(session.error("DELETE FROM t").await.message.contains("not kept in files"));
    session.error("INSERT INTO sys.memory_tables VALUES ('x', 1)").await;
    let unknown = session.error("CREATE TABLE u (n int) STORED BY 'Other'").await;
    assert!(unknown.message.contains("Storage handler Other is not supported"), "{unknown}");

    session.text("DROP TABLE t").await;
    assert_eq!(session.text("SELECT count(*) FROM sys.memory_tables").await, "0");
}

#[tokio::test]
async fn a_panic_fails_one_statement() {
    let warehouse = Embedded::start_with(vec![Memory::default().extension()], |_| {}).await;
    let mut session = warehouse.guest();
    let error = session.error("SELECT * FROM up_to(-1)").await;
    assert!(error.message.contains("Internal error: a bug in an extension"), "{error}");
    assert_eq!(session.text("SELECT sum(n) FROM up_to(4)").await, "10");
}

#[tokio::test]
async fn a_server_runs_an_extensions_services_and_routes() {
    let (memory, folder) = (Memory::default(), tempfile::tempdir().unwrap());
    let server = serve(&folder, memory.extension()).await;
    memory.has_started.notified().await;
    let mut client = Pg::connect(server.addresses.pg, "admin", PASSWORD).await.unwrap();
    assert_eq!(client.text("SELECT who FROM greeting").await, "greeter");

    client.text(CREATE).await;
    assert_eq!(client.text("MEASURE MEMORY t").await, "0");
    let http = http_client();
    let page = || http.get(format!("http://{}/memory/count", server.addresses.http));
    assert_eq!(page().send().await.unwrap().status(), 401);
    let page = page().basic_auth("admin", Some(PASSWORD)).send().await.unwrap();
    assert_eq!(page.text().await.unwrap(), "1");
    server.stop().await;
}

/// Notes that a statement was committed, or refuses to let it be.
struct Note(Option<&'static str>);

#[async_trait]
impl Rider for Note {
    async fn apply(&self, transaction: &mut skep_fs::Transaction) -> Result<()> {
        let Some(text) = self.0 else { bail!(Invalid, "the rider refuses") };
        transaction.put_record("notes", "last", &text).await
    }
}

#[tokio::test]
async fn a_request_streams_rows_and_commits_with_its_rider() {
    let warehouse = Embedded::start().await;
    let mut session = warehouse.admin();
    let connection = session.connection();
    session.text("CREATE TABLE t (n bigint)").await;
    let columns = || vec![Column::new("n", HiveType::BigInt)];
    let insert = |target: &str, note| {
        let stream = |n| {
            let numbers = Arc::new(Int64Array::from(vec![n]));
            let batch = RecordBatch::try_new(Column::schema(&columns()), vec![numbers]).unwrap();
            futures::stream::iter([Ok(batch)]).boxed()
        };
        Request::new(format!("INSERT INTO {target} SELECT * FROM `#bound`.numbers"))
            .bind(
                "numbers",
                Bound::Rows { columns: columns(), streams: vec![stream(1), stream(2)] },
            )
            .carrying(Note(note))
    };

    assert!(connection.request(insert("t", None)).await.is_err());
    let done = connection.request(insert("t", Some("kept"))).await.unwrap();
    assert_eq!((done.rows_written, done.carried), (Some(2), true));
    assert_eq!(session.text("SELECT sum(n) FROM t").await, "3");
    let note = connection.metastore().snapshot().await.unwrap().record("notes", "last").await;
    assert_eq!(note.unwrap(), Some("kept".to_owned()));

    let table = session.tables("default").await.unwrap().remove(0);
    let files = Directory {
        path: table.location.clone().unwrap(),
        columns: columns(),
        format: table.format.clone(),
        ..Directory::default()
    };
    let append =
        || insert("`#bound`.files", Some("")).bind("files", Bound::Directory(files.clone()));
    let refusal = warehouse.guest().connection().request(append()).await.err().unwrap();
    assert_eq!(refusal.kind, skep_model::ErrorKind::Permission);
    connection.request(append()).await.unwrap();
    let read = Request::new("SELECT * FROM `#bound`.files").bind("files", Bound::Directory(files));
    let read = connection.request(read.carrying(Note(None))).await.unwrap();
    let batches: Vec<_> = read.rows.try_collect().await.unwrap();
    assert_eq!(
        (batches.iter().map(RecordBatch::num_rows).sum::<usize>(), read.carried),
        (4, false)
    );
}
