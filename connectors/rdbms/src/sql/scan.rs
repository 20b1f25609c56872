//! Reading a database's table in a query, through one connection.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as Support, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryFutureExt};
use skep_model::{Column, Table};

use crate::db::{Database, Dialect, Field};
use crate::decode::Reading;

pub(super) struct RemoteTable {
    pub table: Table,
    pub database: Database,
    pub dialect: Dialect,
    /// What follows FROM.
    pub from: String,
    /// One for each of the table's columns.
    pub fields: Vec<Field>,
}

impl fmt::Debug for RemoteTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteTable").field(&self.table.name).finish()
    }
}

#[async_trait]
impl TableProvider for RemoteTable {
    fn schema(&self) -> SchemaRef {
        Column::schema(&self.table.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<Support>> {
        let support = |filter: &&Expr| match self.translate(filter) {
            Some(condition) if condition.is_exact => Support::Exact,
            Some(_) => Support::Inexact,
            None => Support::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let places = projection.cloned().unwrap_or((0..self.fields.len()).collect());
        let columns: Vec<_> = places
            .iter()
            .map(|&at| (self.fields[at].clone(), self.table.columns[at].ty.clone()))
            .collect();
        let values = if columns.is_empty() {
            "1".into()
        } else {
            self.dialect.names(columns.iter().map(|(field, _)| field))
        };
        let conditions = filters
            .iter()
            .filter_map(|filter| Some(format!(" AND ({})", self.translate(filter)?.sql)));
        let mut select = format!(
            "SELECT {values} FROM {} WHERE 1 = 1{}",
            self.from,
            conditions.collect::<String>()
        );
        if let Some(count) = limit {
            select = self.dialect.limited(select, count);
        }
        let (subject, zone, remedy) =
            (self.table.name.to_string(), self.database.zone, "declare {} as STRING");
        let schema = Arc::new(self.schema().project(&places)?);
        let reading = Reading { select, subject, columns, zone, remedy };
        let scan =
            Arc::new(Scan { schema: schema.clone(), database: self.database.clone(), reading });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], false, limit)?))
    }
}

struct Scan {
    schema: SchemaRef,
    database: Database,
    reading: Reading,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reading.subject)
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, database, reading) =
            (self.schema.clone(), self.database.clone(), self.reading.clone());
        let batches =
            async move { Ok(reading.start(database.connect().await?)) }.try_flatten_stream();
        let named = batches.map(move |batch| {
            let batch = batch?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                batch.columns().to_vec(),
                &options,
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), named))
    }
}
