//! Running an extension's [`Request`]: its own tables, and the rider of its commit.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_analyzer::Parameter;
use skep_extension::{BOUND_DATABASE, Batches, Bound, Directory, Request, Response, Rider};
use skep_fs::Transaction;
use skep_model::{Column, Result, Table, TableKind, TableName, error};

use crate::context::Context;
use crate::{Execution, Output, Session};

/// What a request adds to its statement.
#[derive(Default)]
pub(crate) struct Attached {
    tables: HashMap<String, Source>,
    rider: Option<Arc<dyn Rider>>,
    carried: AtomicBool,
}

enum Source {
    Rows(Vec<Column>, Arc<dyn TableProvider>),
    Directory(Directory),
}

pub(crate) fn start(session: &Session, request: Request) -> Result<(Execution, Arc<Attached>)> {
    let Request { sql, parameters, settings, tables, rider } = request;
    let tables = tables.into_iter().map(|(name, bound)| Ok((name, Source::of(bound)?)));
    let tables = tables.collect::<Result<_>>()?;
    let attached = Arc::new(Attached { tables, rider, carried: false.into() });
    let session = session.with_attached(settings, attached.clone())?;
    let parameters = parameters.into_iter().map(|text| Parameter { ty: None, text });
    Ok((session.execute(sql, parameters.collect()), attached))
}

pub(crate) async fn run(session: &Session, request: Request) -> Result<Response> {
    let (execution, attached) = start(session, request)?;
    let Output { command, columns, rows, rows_written, .. } = execution.await?;
    let rows = stream::iter(rows).flatten().boxed();
    let carried = attached.carried.load(Ordering::Relaxed);
    Ok(Response { command, columns, rows, rows_written, carried })
}

impl Source {
    fn of(bound: Bound) -> Result<Self> {
        let (columns, mut streams) = match bound {
            Bound::Directory(directory) => return Ok(Self::Directory(directory)),
            Bound::Rows { columns, streams } => (columns, streams),
        };
        if streams.is_empty() {
            streams.push(stream::empty().boxed());
        }
        let schema = Column::schema(&columns);
        let parts = streams.into_iter().map(|rows| -> Arc<dyn PartitionStream> {
            Arc::new(ReadOnce { schema: schema.clone(), rows: Mutex::new(Some(rows)) })
        });
        Ok(Self::Rows(columns, Arc::new(StreamingTable::try_new(schema.clone(), parts.collect())?)))
    }
}

impl Attached {
    fn source(&self, name: &TableName) -> Option<&Source> {
        self.tables.get(&name.name).filter(|_| name.database == BOUND_DATABASE)
    }

    /// The definition of a bound table. It is the user's own, so only its path needs a right.
    pub fn table(&self, context: &Context, name: &TableName) -> Result<Option<Arc<Table>>> {
        let Some(source) = self.source(name) else { return Ok(None) };
        let owner = context.query.user.clone();
        let blank =
            Table { name: name.clone(), owner, kind: TableKind::External, ..<_>::default() };
        Ok(Some(Arc::new(match source {
            Source::Rows(columns, _) => Table { columns: columns.clone(), ..blank },
            Source::Directory(Directory { path, columns, format, properties, .. }) => Table {
                columns: columns.clone(),
                location: Some(context.locate(path)?.into()),
                format: format.clone(),
                properties: properties.clone(),
                ..blank
            },
        })))
    }

    pub fn rows(&self, context: &Context, name: &TableName) -> Option<Arc<dyn TableProvider>> {
        let Source::Rows(_, rows) = self.source(name)? else { return None };
        // A second attempt would find the streams spent.
        context.note_effect();
        Some(rows.clone())
    }

    pub fn directory(&self, name: &TableName) -> Option<&Directory> {
        match self.source(name)? {
            Source::Directory(directory) => Some(directory),
            Source::Rows(..) => None,
        }
    }

    fn waiting_rider(&self) -> Option<&dyn Rider> {
        self.rider.as_deref().filter(|_| !self.carried.load(Ordering::Relaxed))
    }

    pub async fn before_outside_effect(&self) -> Result<()> {
        match self.waiting_rider() {
            Some(rider) => rider.before_outside_effect().await,
            None => Ok(()),
        }
    }

    /// Shows the rider a transaction that has just begun.
    pub async fn check(&self, transaction: &Transaction) -> Result<()> {
        match self.waiting_rider() {
            Some(rider) => rider.check(transaction).await,
            None => Ok(()),
        }
    }

    /// Adds the rider's changes to a transaction that is about to be committed.
    pub async fn board(&self, transaction: &mut Transaction) -> Result<()> {
        if let Some(rider) = self.waiting_rider() {
            rider.apply(transaction).await?;
            self.carried.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

struct ReadOnce {
    schema: SchemaRef,
    rows: Mutex<Option<Batches>>,
}

impl fmt::Debug for ReadOnce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReadOnce")
    }
}

impl PartitionStream for ReadOnce {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let spent = || stream::iter([Err(error!(Invalid, "Streamed rows can be read only once"))]);
        let rows = self.rows.lock().take().unwrap_or_else(|| spent().boxed());
        let schema = self.schema.clone();
        let rows = rows
            .map(move |batch| Ok(RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows))
    }
}
