//! The virtual columns that tell where a row lies in its file.
//!
//! Counting rows needs each file read whole and in order, so such a scan is hidden from the
//! optimizer and runs on one thread.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, RecordBatch, StructArray,
};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt};
use skep_fs::FileStatus;
use skep_model::{Column, HiveType};

use super::FileTable;

pub(crate) const POSITION_COLUMNS: [&str; 3] =
    ["block__offset__inside__file", "row__id", "row__is__deleted"];

/// Whether a statement or a view may refer to one of these columns.
pub(crate) fn names_positions(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    POSITION_COLUMNS.iter().any(|name| text.contains(name))
}

fn row_id_type() -> HiveType {
    use HiveType::{BigInt, Int};
    let fields = [("writeid", BigInt), ("bucketid", Int), ("rowid", BigInt)];
    HiveType::Struct(fields.into_iter().map(|(name, ty)| (name.into(), ty)).collect())
}

/// A table's own columns, and then [`POSITION_COLUMNS`].
#[derive(Debug)]
pub(super) struct PositionedTable {
    files: FileTable,
    schema: SchemaRef,
}

impl PositionedTable {
    pub fn new(files: FileTable) -> Self {
        let types = [HiveType::BigInt, row_id_type(), HiveType::Boolean];
        let added: Vec<_> =
            POSITION_COLUMNS.into_iter().zip(types).map(|(n, ty)| Column::new(n, ty)).collect();
        let columns = files.table.columns.iter().chain(&files.file_constants).chain(&added);
        Self { schema: Column::schema(columns), files }
    }
}

#[async_trait]
impl TableProvider for PositionedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.files.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let width = self.files.schema.fields().len();
        let wanted = projection.cloned().unwrap_or((0..self.schema.fields().len()).collect());
        if wanted.iter().all(|&index| index < width) {
            return self.files.scan(state, Some(&wanted), filters, limit).await;
        }
        // The last of the stored columns is the file's name.
        let mut stored: Vec<_> = wanted.iter().copied().filter(|&i| i < width - 1).collect();
        stored.push(width - 1);
        let place = |&index: &usize| match index.checked_sub(width) {
            Some(added) => stored.len() + added,
            None => stored.iter().position(|&known| known == index).unwrap_or_default(),
        };
        let files = self.files.directories(filters).await?.into_iter().flat_map(|it| it.files);
        let scan = Arc::new(Counting {
            rows: self.files.plan(1, Some(&stored), filters, None).await?,
            files: Arc::new(files.map(|file| (file.location.to_string(), file)).collect()),
            places: wanted.iter().map(place).collect(),
            schema: Arc::new(self.schema.project(&wanted)?),
        });
        let schema = scan.schema.clone();
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], false, limit)?))
    }
}

#[derive(Clone, Debug)]
struct Counting {
    rows: Arc<dyn ExecutionPlan>,
    files: Arc<HashMap<String, FileStatus>>,
    /// Of each wanted column, among those of `rows` and then the positions.
    places: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Counting {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (rows, this) = (self.rows.clone(), self.clone());
        let parts = futures::stream::iter(0..rows.output_partitioning().partition_count());
        let batches = parts.map(move |part| rows.execute(part, context.clone())).try_flatten();
        let mut counter = Counter::default();
        let batches = batches.map(move |batch| {
            let mut columns = batch?.columns().to_vec();
            columns.extend(counter.positions(&columns[columns.len() - 1], &this.files));
            let wanted = this.places.iter().map(|&place| columns[place].clone());
            Ok(RecordBatch::try_new(this.schema.clone(), wanted.collect())?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// The file being read.
#[derive(Default)]
struct Counter {
    name: String,
    /// These two identify the file in any statement, whichever other files that reads.
    written: i64,
    name_hash: i32,
    next_row: i64,
}

impl Counter {
    fn positions(
        &mut self,
        names: &ArrayRef,
        files: &HashMap<String, FileStatus>,
    ) -> [ArrayRef; 3] {
        let (mut writes, mut hashes, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for name in names.as_string_view().iter().flatten() {
            if name != self.name {
                let mut hasher = DefaultHasher::new();
                name.hash(&mut hasher);
                *self = Self {
                    name: name.into(),
                    written: files.get(name).map_or(0, |file| file.modified),
                    name_hash: (hasher.finish() >> 33) as i32,
                    next_row: 0,
                };
            }
            writes.push(self.written);
            hashes.push(self.name_hash);
            rows.push(self.next_row);
            self.next_row += 1;
        }
        let DataType::Struct(fields) = row_id_type().to_arrow() else { unreachable!() };
        let rows: ArrayRef = Arc::new(Int64Array::from(rows));
        let parts: [ArrayRef; 3] =
            [Arc::new(Int64Array::from(writes)), Arc::new(Int32Array::from(hashes)), rows.clone()];
        let ids = StructArray::new(fields, parts.into(), None);
        [rows, Arc::new(ids), Arc::new(BooleanArray::from(vec![false; names.len()]))]
    }
}
