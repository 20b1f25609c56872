//! INSERT, and CREATE TABLE AS.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, when};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::StreamExt;
use skep_analyzer::{Analyzed, AnalyzedInsert, Target};
use skep_expr::Typed;
use skep_fs::Snapshot;
use skep_model::{
    Column, HiveType, HiveVersion, QueryContext, Result, Table, TableKind, bail, error,
};
use skep_syntax::ast::{CreateTable, Insert, Query};

use super::directory::{self, Delivery};
use super::sink::Sink;
use super::staged::{self, Mode, Owner, Staged};
use crate::context::Context;
use crate::environment::Environment;
use crate::{ddl, partitions, settings};

/// One INSERT clause, planned.
enum Branch {
    Files(Box<Sink>, Option<Delivery>),
    Handler { table: Arc<Table>, overwrite: bool },
}

/// Gives the number of rows written.
pub(crate) async fn insert(context: &Context, insert: &Insert) -> Result<u64> {
    let mut branches = Vec::new();
    {
        let snapshot = context.snapshot().await?;
        let environment = Environment::fetch_from(context, &snapshot).await?.sharing();
        let analyzed = environment.analyzer().insert(insert)?;
        for branch in analyzed {
            branches.extend(plan_branch(context, &snapshot, branch).await?);
        }
        drop(snapshot);
        environment.fill_shared().await?;
    }

    let (mut writes, mut deliveries, mut handled) = (Vec::new(), Vec::new(), Vec::new());
    let mut rows = 0;
    for (branch, plan) in branches {
        match branch {
            Branch::Files(sink, delivery) => {
                let is_dynamic = sink.is_dynamic();
                let staged = sink.run(plan).await?;
                if is_dynamic && staged.rows == 0 && context.flag("hive.error.on.empty.partition") {
                    bail!(Data, "The insert has no rows, and hive.error.on.empty.partition is set");
                }
                rows += staged.rows;
                writes.push(staged);
                deliveries.extend(delivery);
            }
            Branch::Handler { table, overwrite } => handled.push((table, overwrite, plan)),
        }
    }
    // What a handler has stored cannot be taken back, so it goes after all that can.
    for (table, overwrite, plan) in handled {
        rows += insert_through_handler(context, &table, overwrite, plan).await?;
    }
    staged::commit(context, writes).await?;
    for delivery in deliveries {
        delivery.deliver().await?;
    }
    Ok(rows)
}

async fn plan_branch(
    context: &Context,
    snapshot: &Snapshot,
    AnalyzedInsert { target, overwrite, if_not_exists, rows }: AnalyzedInsert,
) -> Result<Option<(Branch, Arc<dyn ExecutionPlan>)>> {
    if let Target::Table { table, .. } = &target {
        context.require_insert(table, overwrite)?;
    }
    let (sink, delivery) = match target {
        Target::Directory(target) => {
            directory::sink(context, snapshot, &target, rows.columns).await?
        }
        Target::Table { table, .. } if table.storage_handler.is_some() => {
            return Ok(Some((
                Branch::Handler { table, overwrite },
                context.plan(rows.plan).await?,
            )));
        }
        Target::Table { table, .. }
            if let Some(bound) = context.session.attached().directory(&table.name) =>
        {
            context.check_write(snapshot, &context.locate(&bound.path)?).await?;
            let sink = Sink::overwriting(context, snapshot, table, Owner::Nobody).await?;
            (if overwrite { sink } else { sink.appending() }, None)
        }
        Target::Table { table, static_values } => {
            check_writable(&table)?;
            check_dynamic_partitions(context, &table, static_values.len())?;
            let is_external = table.kind == TableKind::External;
            if is_external && !overwrite && !context.flag("hive.insert.into.external.tables") {
                bail!(Invalid, "hive.insert.into.external.tables forbids adding to {}", table.name);
            }
            let mode = if overwrite { Mode::Overwrite } else { Mode::Append };
            (Sink::new(context, snapshot, table, &static_values, mode).await?, None)
        }
    };
    if if_not_exists && sink.is_dynamic() {
        bail!(Invalid, "IF NOT EXISTS cannot be used with dynamic partitions");
    }
    if if_not_exists && sink.has_static_partition() {
        return Ok(None);
    }
    let plan = sink.plan(rows.plan).await?;
    Ok(Some((Branch::Files(Box::new(sink), delivery), plan)))
}

/// Refuses a table whose files are not users' to change.
pub(super) fn check_writable(table: &Table) -> Result<()> {
    match table.kind {
        TableKind::View(_) => bail!(Invalid, "{} is a view, and cannot be written to", table.name),
        TableKind::MaterializedView(_) => {
            bail!(Invalid, "{} is a materialized view: only REBUILD changes its rows", table.name)
        }
        TableKind::Managed | TableKind::External => partitions::table_directory(table).map(drop),
    }
}

fn check_dynamic_partitions(context: &Context, table: &Table, static_count: usize) -> Result<()> {
    const MODE: &str = "hive.exec.dynamic.partition.mode";
    let Some(dynamic) = table.partition_columns.get(static_count) else { return Ok(()) };
    if !context.flag("hive.exec.dynamic.partition") {
        return Err(error!(
            Invalid,
            "Dynamic partitions are off, and {} has no value", dynamic.name
        )
        .with_hint("SET hive.exec.dynamic.partition=true"));
    }
    let mode = settings::value(&context.query.settings, MODE);
    if static_count == 0 && mode.is_some_and(|mode| mode.eq_ignore_ascii_case("strict")) {
        return Err(error!(
            Invalid,
            "Dynamic partition strict mode needs a static partition column"
        )
        .with_hint(format!("SET {MODE}=nonstrict")));
    }
    Ok(())
}

async fn insert_through_handler(
    context: &Context,
    table: &Table,
    overwrite: bool,
    plan: Arc<dyn ExecutionPlan>,
) -> Result<u64> {
    let class = table.storage_handler.as_deref().unwrap_or_default();
    let handler = context.extensions().storage_handler(class)?;
    let count = Arc::new(AtomicU64::new(0));
    let (schema, counter) = (Column::schema(table.all_columns()), count.clone());
    let named = schema.clone();
    let rows = execute_stream(plan, context.task_context())?.map(move |batch| {
        let batch = batch?;
        counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
        Ok(RecordBatch::try_new(named.clone(), batch.columns().to_vec())?)
    });
    let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
    context.note_effect();
    context.session.attached().before_outside_effect().await?;
    handler.insert(table, rows, overwrite, context.session.connection()).await?;
    Ok(count.load(Ordering::Relaxed))
}

/// Gives the number of rows written.
pub(crate) async fn create_table_as(
    context: &Context,
    create: &CreateTable,
    query: &Query,
) -> Result<u64> {
    if ddl::can_skip(context, create).await? {
        return Ok(0);
    }
    let rows = context.analyze(query).await?;
    let table = Arc::new(ddl::define_table(context, create, Some(&rows.columns)).await?);
    if let Some(class) = &table.storage_handler {
        return Err(error!(Unsupported, "CREATE TABLE AS is not supported for {class}")
            .with_hint("create the table, then INSERT into it"));
    }
    let staged = stage_table(context, table.clone(), rows).await?;
    let count = staged.rows;

    let mut transaction = context.begin().await?;
    let directory = partitions::table_directory(&table)?;
    if create.location.is_some() && !transaction.view().data_files(&directory).await?.is_empty() {
        bail!(AlreadyExists, "CREATE TABLE AS cannot use {directory}, which is not empty");
    }
    ddl::create_table(context, &mut transaction, &table).await?;
    staged.apply(context, &mut transaction).await?;
    context.commit(transaction).await?;
    Ok(count)
}

/// Writes the files that are to hold a query's rows in place of any that `table` has. The query
/// has the table's partition columns under their names, and its other columns in order.
pub(crate) async fn stage_table(
    context: &Context,
    table: Arc<Table>,
    rows: Analyzed,
) -> Result<Staged> {
    let rows = arrange(context, &table, rows)?;
    let snapshot = context.snapshot().await?;
    let sink = Sink::overwriting(context, &snapshot, table, Owner::NewTable).await?;
    drop(snapshot);
    let plan = sink.plan(rows).await?;
    sink.run(plan).await
}

fn arrange(context: &Context, table: &Table, rows: Analyzed) -> Result<LogicalPlan> {
    let mut values: Vec<_> = rows.columns.iter().zip(rows.plan.schema().columns()).collect();
    let (given, needed) = (values.len(), table.all_columns().count());
    if given != needed {
        bail!(Invalid, "{} has {needed} columns, and the query has {given}", table.name);
    }
    let partition_index = |name: &str| table.partition_columns.iter().position(|c| c.name == name);
    values.sort_by_key(|(column, _)| partition_index(&column.name));
    let exprs = values.into_iter().zip(table.all_columns()).enumerate();
    let exprs = exprs.map(|(index, ((from, value), to))| {
        let mut value = Typed::new(Expr::from(value), from.ty.clone());
        if to.ty == HiveType::String {
            value = as_java_prints(context, value)?;
        }
        Ok(skep_expr::assign(value, &to.ty, &context.query)?.expr.alias(format!("#{index}")))
    });
    let exprs = exprs.collect::<Result<_>>()?;
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?))
}

/// A SerDe whose columns are all text prints a query's values itself, and not as CAST would.
fn as_java_prints(context: &Context, value: Typed) -> Result<Typed> {
    let word = |word| Typed::string(word).expr;
    Ok(match value.ty {
        HiveType::Decimal(..) => {
            let unpadded =
                QueryContext { version: HiveVersion::V2, ..QueryContext::clone(&context.query) };
            skep_expr::assign(value, &HiveType::String, &unpadded)?
        }
        HiveType::Boolean => {
            let words =
                when(value.expr.clone(), word("true")).when(!value.expr, word("false")).end()?;
            Typed::new(words, HiveType::String)
        }
        _ => value,
    })
}
