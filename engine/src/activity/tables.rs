//! The engine's own tables in the database `sys`. A user who is no administrator sees only the
//! rows about themselves.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;
use serde_json::{Value, json};
use skep_expr::{Typed, Zone};
use skep_metastore::{Rights, SYSTEM_DATABASE, Snapshot};
use skep_model::HiveType::{self, BigInt, Boolean, Double, String as Text, Timestamp};
use skep_model::{Column, Principal, Result, Table, TableKind, TableName};

use super::journal::Journal;
use super::{Activity, may_see};
use crate::context::Context;

const BATCH_ROWS: usize = 1024;

type Columns = &'static [(&'static str, HiveType)];

const QUERIES: Columns = &[
    ("query_id", Text),
    ("session_id", BigInt),
    ("user_name", Text),
    ("protocol", Text),
    ("client", Text),
    ("queue", Text),
    ("tag", Text),
    ("state", Text),
    ("command", Text),
    ("statement", Text),
    ("start_time", Timestamp),
    ("queued_ms", BigInt),
    ("elapsed_ms", BigInt),
    ("row_count", BigInt),
    ("progress", Double),
    ("error", Text),
];

const SESSIONS: Columns = &[
    ("session_id", BigInt),
    ("user_name", Text),
    ("protocol", Text),
    ("client", Text),
    ("database_name", Text),
    ("start_time", Timestamp),
    ("last_statement_time", Timestamp),
];

const AUDIT_LOG: Columns = &[
    ("event_time", Timestamp),
    ("user_name", Text),
    ("client", Text),
    ("action", Text),
    ("object", Text),
    ("allowed", Boolean),
    ("query_id", Text),
    ("statement", Text),
];

const QUEUES: Columns = &[
    ("name", Text),
    ("memory_percent", BigInt),
    ("concurrency", BigInt),
    ("users", Text),
    ("running", BigInt),
    ("waiting", BigInt),
    ("memory_bytes", BigInt),
];

const USERS: Columns =
    &[("user_name", Text), ("has_password", Boolean), ("is_admin", Boolean), ("groups", Text)];

const TABLES: [(&str, Columns); 6] = [
    ("audit_log", AUDIT_LOG),
    ("queries", QUERIES),
    ("query_history", QUERIES),
    ("queues", QUEUES),
    ("sessions", SESSIONS),
    ("users", USERS),
];

pub(crate) fn definitions() -> impl Iterator<Item = Arc<Table>> {
    TABLES.iter().filter_map(|(name, _)| definition(name))
}

pub(crate) fn definition(name: &str) -> Option<Arc<Table>> {
    let (_, columns) = TABLES.iter().find(|(known, _)| *known == name)?;
    Some(Arc::new(Table {
        name: TableName::new(SYSTEM_DATABASE, name),
        kind: TableKind::External,
        columns: columns.iter().map(|(name, ty)| Column::new(*name, ty.clone())).collect(),
        ..Table::default()
    }))
}

pub(crate) async fn provider(
    context: &Context,
    snapshot: &Snapshot,
    table: &Arc<Table>,
) -> Result<Arc<dyn TableProvider>> {
    let (engine, rights) = (context.engine(), context.rights.clone());
    let activity = engine.activity().clone();
    let source = match table.name.name.as_str() {
        "audit_log" => Source::Journal(activity, |it| &it.audit_log),
        "query_history" => Source::Journal(activity, |it| &it.history),
        "queries" => Source::of(activity.running(&rights).iter().map(|it| json!(it.report()))),
        "sessions" => Source::of(activity.sessions().iter().map(|session| session.report())),
        "users" => Source::of(users(snapshot).await?),
        _ => Source::of(engine.queues().refresh(snapshot).await?.iter().map(|(queue, defined)| {
            let (running, waiting) = queue.line.load();
            json!({
                "name": queue.name,
                "memory_percent": defined.memory_percent,
                "concurrency": defined.slots(engine.config().threads),
                "users": Vec::from_iter(defined.users.iter().map(Principal::to_string)).join(", "),
                "running": running,
                "waiting": waiting,
                "memory_bytes": queue.pool.reserved(),
            })
        })),
    };
    let (schema, zone) = (Column::schema(&table.columns), Zone::of(&context.query)?);
    let rows = Rows { source, table: table.clone(), schema: schema.clone(), zone, rights };
    Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(rows)])?))
}

async fn users(snapshot: &Snapshot) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for user in snapshot.users().await? {
        let rights = snapshot.rights(&user.name).await?;
        rows.push(json!({
            "user_name": user.name,
            "has_password": user.verifier.is_some(),
            "is_admin": rights.is_admin(),
            "groups": Vec::from_iter(rights.groups()).join(", "),
        }));
    }
    Ok(rows)
}

/// Records as JSON objects, whose keys are the columns' names.
#[derive(Clone)]
enum Source {
    Listed(Arc<[Value]>),
    Journal(Arc<Activity>, fn(&Activity) -> &Journal),
}

impl Source {
    fn of(records: impl IntoIterator<Item = Value>) -> Self {
        Self::Listed(records.into_iter().collect())
    }
}

#[derive(Clone)]
struct Rows {
    source: Source,
    table: Arc<Table>,
    schema: SchemaRef,
    zone: Zone,
    rights: Rights,
}

impl Rows {
    /// Stops once `send` returns false.
    fn read(&self, send: impl Fn(Result<RecordBatch>) -> bool) -> Result<()> {
        let mut records = Vec::new();
        let mut take = |record: Value| {
            if record["user_name"].as_str().is_none_or(|user| may_see(&self.rights, user)) {
                records.push(record);
            }
            records.len() < BATCH_ROWS || send(self.batch(&std::mem::take(&mut records)))
        };
        match &self.source {
            Source::Listed(listed) => _ = listed.iter().cloned().all(&mut take),
            Source::Journal(activity, journal) => journal(activity).read(take)?,
        }
        if !records.is_empty() {
            send(self.batch(&records));
        }
        Ok(())
    }

    fn batch(&self, records: &[Value]) -> Result<RecordBatch> {
        let arrays = self.table.columns.iter().map(|Column { name, ty, .. }| {
            let cells = records.iter().map(|record| self.cell(&record[name], ty));
            Ok(ScalarValue::iter_to_array(cells.collect::<Result<Vec<_>>>()?)?)
        });
        Ok(RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?)?)
    }

    fn cell(&self, value: &Value, ty: &HiveType) -> Result<ScalarValue> {
        Ok(match ty {
            BigInt => value.as_i64().into(),
            Double => value.as_f64().into(),
            Boolean => value.as_bool().into(),
            Timestamp => {
                let local = |millis| self.zone.to_local(i128::from(millis) * 1_000_000);
                let time =
                    value.as_i64().map(|millis| Typed::wide(local(millis), Timestamp).constant());
                time.transpose()?.flatten().unwrap_or(ScalarValue::try_new_null(&ty.to_arrow())?)
            }
            _ => ScalarValue::Utf8View(value.as_str().map(str::to_owned)),
        })
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(self.schema.clone(), 2);
        let (rows, sender) = (self.clone(), stream.tx());
        let send = move |batch: Result<_>| sender.blocking_send(batch.map_err(Into::into)).is_ok();
        stream.spawn_blocking(move || Ok(rows.read(send)?));
        stream.build()
    }
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.table.name)
    }
}
