//! LOAD DATA, which copies or moves files into a table as they are.

use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::{StreamExt, TryStreamExt};
use skep_formats::Format;
use skep_fs::{FileStatus, Location, Need, Snapshot, dfs, is_hidden};
use skep_metastore::PartitionValues;
use skep_model::{Result, Table, bail, error};
use skep_syntax::ast::Load;

use super::insert::check_writable;
use super::sink::Sink;
use super::staged::{self, Mode, Staged};
use crate::context::Context;
use crate::environment::Environment;
use crate::scan::FileTable;

const PARALLEL_COPIES: usize = 8;

pub(crate) async fn load(context: &Context, load: &Load) -> Result<()> {
    let source = match load.local {
        true => context.locate_local(&load.path).await?,
        false => context.locate(&load.path)?,
    };
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, &load.table).await?;
    context.require_insert(&table, load.overwrite)?;
    check_writable(&table).map_err(|error| error.at(load.table.position))?;
    let values = static_values(context, &table, load)?;
    let files = source_files(context, &snapshot, &source, load).await?;
    let mode = if load.overwrite { Mode::Overwrite } else { Mode::Append };
    let sink = Sink::new(context, &snapshot, table.clone(), &values, mode).await?;

    let is_bucket = |file: &FileStatus| is_bucket_name(file.location.name());
    let needs_bucketing = sink.is_bucketed()
        && context.query.flag("hive.strict.checks.bucketing", true)
        && !files.iter().all(is_bucket);
    let staged = if sink.is_dynamic() || needs_bucketing || load.input_format.is_some() {
        let source = source_table(&table, values.len(), load);
        rewrite(context, snapshot, sink, source, files).await?
    } else {
        drop(snapshot);
        transfer(context, &sink, files, load).await?
    };
    staged::commit(context, vec![staged]).await
}

/// The values that PARTITION gives to the leading partition columns.
fn static_values(context: &Context, table: &Arc<Table>, load: &Load) -> Result<PartitionValues> {
    Environment::empty(context).analyzer().static_partition(table, &load.partition)
}

/// The files that a glob matches, and those in the directories that it matches.
async fn source_files(
    context: &Context,
    snapshot: &Snapshot,
    source: &Location,
    load: &Load,
) -> Result<Vec<FileStatus>> {
    let is_checked = !(load.local && context.has_caller_files());
    if is_checked {
        context.check_read(snapshot, source).await?;
    }
    let mut matches = match snapshot.status(source).await? {
        Some(exact) => vec![exact],
        None if is_checked => {
            let files = dfs::Direct::with_rights(context.fs().clone(), context.rights.clone());
            dfs::expand(&files, source).await?
        }
        None => snapshot.glob(source).await?,
    };
    matches.retain(|found| found.location == *source || !is_hidden(found.location.name()));
    for found in matches.iter().filter(|_| is_checked) {
        snapshot.check(&context.rights, &found.location, Need::ReadTree).await?;
        // They are moved.
        if !load.local {
            let need = if found.is_directory() { Need::WriteTree } else { Need::Delete };
            snapshot.check(&context.rights, &found.location, need).await?;
        }
    }
    let locations: Vec<_> = matches.into_iter().map(|found| found.location).collect();
    let files = snapshot.data_files_of(&locations).await?.concat();
    if files.is_empty() {
        bail!(NotFound, "Invalid path '{}': no files match {source}", load.path);
    }
    if let Some(hidden) = files.iter().find(|file| is_hidden(file.location.name())) {
        return Err(error!(Invalid, "Tables ignore files such as {}", hidden.location)
            .with_hint("give it a name that starts with neither _ nor ."));
    }
    Ok(files)
}

/// `000003_0`, or a copy of it.
fn is_bucket_name(name: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    name.split(['_', '.']).take(2).filter(|part| is_number(part)).count() == 2
}

/// Copies LOCAL files, and moves others.
async fn transfer(
    context: &Context,
    sink: &Sink,
    files: Vec<FileStatus>,
    load: &Load,
) -> Result<Staged> {
    let place = sink.static_place()?;
    if context.flag("hive.fileformat.check") {
        for file in files.iter().filter(|file| file.size > 0) {
            check_format(context, &place.format, file).await?;
        }
    }
    let mut staged = sink.staged()?;
    let is_inside = |file: &FileStatus| place.directory.contains(&file.location);
    if !load.local && !files.iter().any(is_inside) {
        staged.moved = files;
        return Ok(staged);
    }
    if !load.local && !load.overwrite {
        bail!(Invalid, "The files of '{}' are in {} already", load.path, place.directory);
    }
    let copies = files.into_iter().map(|file| {
        let (fs, directory) = (context.fs().clone(), place.directory.clone());
        async move { fs.stage_copy(&file, &directory).await }
    });
    let copies: Vec<_> = copies.collect();
    let mut copies = futures::stream::iter(copies).buffered(PARALLEL_COPIES);
    while let Some(copy) = copies.try_next().await? {
        staged.add(place.clone(), Some(copy));
    }
    Ok(staged)
}

async fn check_format(context: &Context, format: &Format, file: &FileStatus) -> Result<()> {
    use object_store::ObjectStoreExt;
    let head = 0..file.size.min(Format::HEAD_LENGTH as u64);
    let head = context.fs().object_store().get_range(&file.object_meta().location, head).await?;
    format.check_file(&file.location.to_string(), &head)
}

/// The files as a table whose last columns are the partition columns that have no value.
fn source_table(table: &Table, static_count: usize, load: &Load) -> Table {
    let mut source = Table { partition_columns: Vec::new(), buckets: None, ..table.clone() };
    source.columns.extend_from_slice(&table.partition_columns[static_count..]);
    if let Some((input_format, serde)) = &load.input_format {
        (source.format.input_format, source.format.serde) = (input_format.clone(), serde.clone());
    }
    source
}

/// As Hive 3 does, inserts the files' rows when they cannot go in as they are. The files stay.
async fn rewrite(
    context: &Context,
    snapshot: Snapshot,
    sink: Sink,
    source: Table,
    files: Vec<FileStatus>,
) -> Result<Staged> {
    sink.check_keeps_every_row()?;
    let columns = (0..source.columns.len()).collect();
    let source = Arc::new(FileTable::of_files(context, &snapshot, Arc::new(source), files)?);
    drop(snapshot);
    let rows = LogicalPlanBuilder::scan("files", provider_as_source(source), Some(columns))?;
    let plan = sink.plan(rows.build()?).await?;
    sink.run(plan).await
}
