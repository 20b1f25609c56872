//! Tests of whole files, written with `FileWriter` and read through DataFusion's scan.

mod avro;
mod damage;
mod generate;
mod round_trips;
mod serdes;
mod text;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use skep_expr::{Options, print};
use skep_model::{Column, HiveType, Properties, QueryContext, Result, StorageFormat};

use crate::{FooterCache, Format, stored_as};

/// Columns from the fields of a struct type: `a:int,b:array<string>`.
fn columns(fields: &str) -> Vec<Column> {
    let Ok(HiveType::Struct(fields)) = format!("struct<{fields}>").parse() else {
        panic!("{fields}")
    };
    fields.into_iter().map(|(name, ty)| Column::new(name, ty)).collect()
}

#[derive(Clone)]
struct Table {
    storage: StorageFormat,
    properties: Properties,
    context: QueryContext,
    /// What the files are written with.
    columns: Vec<Column>,
    /// What they are read as.
    wanted: Vec<Column>,
    file_name: Option<&'static str>,
    filter: Option<Expr>,
    /// Where the file is cut into ranges.
    cuts: Vec<u64>,
}

impl Table {
    fn new(format: &str, fields: &str) -> Self {
        let context = QueryContext::default();
        Self {
            storage: stored_as(format, &context).unwrap(),
            properties: Properties::new(),
            context,
            columns: columns(fields),
            wanted: columns(fields),
            file_name: None,
            filter: None,
            cuts: Vec::new(),
        }
    }

    fn serde(mut self, class: &str) -> Self {
        self.storage.serde = class.into();
        self
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    fn set(mut self, key: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.context.settings).insert(key.into(), value.into());
        self
    }

    fn compressed(self, codec: &str) -> Self {
        let class = format!("org.apache.hadoop.io.compress.{codec}");
        self.set("hive.exec.compress.output", "true").set("mapred.output.compression.codec", &class)
    }

    fn read_as(self, fields: &str) -> Self {
        Self { wanted: columns(fields), ..self }
    }

    fn format(&self) -> Result<Format> {
        Format::resolve(&self.storage, &self.properties, &self.columns, &self.context)
    }

    fn write(&self, batches: &[RecordBatch]) -> Vec<u8> {
        let (mut writer, mut file) = (self.format().unwrap().writer().unwrap(), Vec::new());
        for batch in batches {
            file.extend(writer.write(batch).unwrap());
        }
        file.extend(writer.finish().unwrap());
        file
    }

    /// Writes rows given as text, with `|` between columns, `,` between items and `:` after keys.
    fn write_rows(&self, rows: &str) -> Vec<u8> {
        let text = Self {
            columns: self.columns.clone(),
            wanted: self.columns.clone(),
            ..Self::new("textfile", "")
        };
        let text =
            text.with("field.delim", "|").with("collection.delim", ",").with("mapkey.delim", ":");
        self.write(&text.scan(rows.as_bytes()).unwrap())
    }

    async fn store(&self, bytes: &[u8]) -> Result<(Arc<dyn ObjectStore>, PartitionedFile)> {
        let name = format!("data{}", self.format()?.extension());
        let path = self.file_name.unwrap_or(&name).into();
        let store = Arc::new(InMemory::new());
        store.put(&path, bytes.to_vec().into()).await?;
        let file = PartitionedFile::new_from_meta(store.head(&path).await?);
        Ok((store, file))
    }

    fn scan(&self, bytes: &[u8]) -> Result<Vec<RecordBatch>> {
        block_on(async {
            let (store, file) = self.store(bytes).await?;
            let bounds: Vec<_> =
                [0].iter().chain(&self.cuts).copied().chain([bytes.len() as u64]).collect();
            let ranges =
                bounds.windows(2).map(|it| file.clone().with_range(it[0] as i64, it[1] as i64));
            self.scan_files(store, ranges.collect()).await
        })
    }

    async fn scan_files(
        &self,
        store: Arc<dyn ObjectStore>,
        files: Vec<PartitionedFile>,
    ) -> Result<Vec<RecordBatch>> {
        let (session, url) = (SessionContext::new(), ObjectStoreUrl::parse("memory://")?);
        session.register_object_store(url.as_ref(), store);
        let schema = Column::schema(&self.wanted);
        let mut source = self.format()?.source(&self.wanted, &[], &FooterCache::default());
        if let Some(filter) = self.filter.clone() {
            let filter = session.create_physical_expr(filter, &schema.clone().try_into()?)?;
            let pushed = source.try_pushdown_filters(vec![filter], &ConfigOptions::default())?;
            source = pushed.updated_node.unwrap();
        }
        let config = FileScanConfigBuilder::new(url, source).with_file_group(files.into()).build();
        let plan = DataSourceExec::from_data_source(config);
        let batches = datafusion::physical_plan::collect(plan, session.task_ctx()).await?;
        assert!(batches.iter().all(|batch| batch.schema() == schema));
        Ok(batches)
    }

    fn statistics(&self, bytes: &[u8]) -> Result<Statistics> {
        block_on(async {
            let (store, file) = self.store(bytes).await?;
            self.format()?
                .statistics(&store, &file.object_meta, &self.wanted, &FooterCache::default())
                .await
        })
    }

    /// The rows of a file as Hive prints them, with `|` between columns.
    fn read(&self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        printed(&self.scan(bytes.as_ref()).unwrap(), &self.wanted)
    }
}

fn printed(batches: &[RecordBatch], columns: &[Column]) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in batches {
        let texts = batch.columns().iter().zip(columns);
        let texts = texts
            .map(|(array, column)| print::array(array, &column.ty, &Options::default()).unwrap());
        let texts: Vec<Vec<_>> = texts
            .map(|it| it.iter().map(|text| text.unwrap_or("NULL").to_string()).collect())
            .collect();
        rows.extend(
            (0..batch.num_rows())
                .map(|row| Vec::from_iter(texts.iter().map(|it| it[row].as_str())).join("|")),
        );
    }
    rows
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
