//! UPDATE, DELETE, MERGE and compaction, all of which write some of a table's files anew.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use skep_analyzer::Change;
use skep_fs::{Location, Snapshot};
use skep_model::{Partition, Result, Table, bail};

use super::insert::check_writable;
use super::sink::Sink;
use super::staged::{self, Mode};
use crate::context::Context;
use crate::environment::Environment;
use crate::scan::FileTable;

/// Compaction leaves larger files alone.
const SMALL_FILE: u64 = 128 << 20;

/// Gives the number of rows that an UPDATE or a DELETE changed.
pub(crate) async fn change(context: &Context, change: Change<'_>) -> Result<Option<u64>> {
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, change.table()).await?;
    context.require_change(change, &table)?;
    check_writable(&table).map_err(|error| error.at(change.table().position))?;
    let environment = Environment::fetch_from(context, &snapshot).await?.sharing();

    check_directories_apart(&snapshot, &table).await?;

    let touched = environment.analyzer().touched_files(change)?;
    environment.fill_shared().await?;
    let mut files = HashSet::new();
    let mut count = 0;
    for batch in context.collect(touched).await? {
        for file in batch.column(0).as_string_view().iter().flatten() {
            files.insert(file.parse::<Location>()?);
        }
        count += batch.column(1).as_primitive::<Int64Type>().iter().flatten().sum::<i64>() as u64;
    }

    let mode = Mode::Replace(files.iter().cloned().collect());
    let is_untouched = files.is_empty();
    let part = FileTable::new(context, &snapshot, table.clone()).only(files).into_provider();
    let rows = environment.analyzer().changed_rows(change, part)?;
    let sink = Sink::new(context, &snapshot, table, &[], mode).await?;
    sink.check_keeps_every_row()?;
    let plan = sink.plan(rows.plan).await?;
    drop((environment, snapshot));
    let staged = sink.run(plan).await?;
    if !is_untouched || staged.rows > 0 {
        staged::commit(context, vec![staged]).await?;
    }
    Ok(Some(count).filter(|_| !matches!(change, Change::Merge(_))))
}

/// Merges the small files of each of `partitions`, or of a table that has no partition columns.
pub(crate) async fn compact(
    context: &Context,
    table: &Arc<Table>,
    partitions: Vec<Partition>,
) -> Result<()> {
    if table.storage_handler.is_some() || table.is_view() {
        bail!(Invalid, "{} has no files to merge", table.name);
    }
    let snapshot = context.snapshot().await?;
    check_directories_apart(&snapshot, table).await?;
    let directories = match table.partition_columns.is_empty() {
        true => vec![crate::partitions::table_directory(table)?],
        false => partitions.iter().map(|p| p.location.parse()).collect::<Result<_>>()?,
    };
    let mut files = HashSet::new();
    for mut listed in snapshot.data_files_of(&directories).await? {
        listed.retain(|file| file.size < SMALL_FILE);
        if listed.len() > 1 {
            files.extend(listed.into_iter().map(|file| file.location));
        }
    }
    if files.is_empty() {
        return Ok(());
    }

    let mode = Mode::Replace(files.iter().cloned().collect());
    let part = Arc::new(FileTable::new(context, &snapshot, table.clone()).only(files));
    let columns = (0..table.all_columns().count()).collect();
    let rows = LogicalPlanBuilder::scan("files", provider_as_source(part), Some(columns))?;
    let sink = Sink::new(context, &snapshot, table.clone(), &[], mode).await?;
    sink.check_keeps_every_row()?;
    let mut plan = sink.plan(rows.build()?).await?;
    drop(snapshot);
    if !sink.is_bucketed() {
        plan = Arc::new(CoalescePartitionsExec::new(plan));
    }
    staged::commit(context, vec![sink.run(plan).await?]).await
}

/// A file that is read as two partitions would be written anew twice.
async fn check_directories_apart(snapshot: &Snapshot, table: &Table) -> Result<()> {
    let partitions = snapshot.partitions(&table.name, &[]).await?;
    let directories = partitions.iter().map(|partition| partition.location.parse());
    let mut directories = directories.collect::<Result<Vec<Location>>>()?;
    directories.sort_by_cached_key(|directory| format!("{directory}/"));
    match directories.windows(2).find(|pair| pair[0].contains(&pair[1])) {
        Some(pair) => {
            bail!(Invalid, "Two partitions of {} share the files in {}", table.name, pair[1])
        }
        None => Ok(()),
    }
}
