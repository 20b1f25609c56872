//! `import`: rows from a database, through one INSERT, into a directory or a table.
//!
//! Each split of the source is a stream that the INSERT reads, so the import has its grants, its
//! formats and its one commit. The job's last value and the run's record ride in that commit.

mod directory;
mod finish;
mod incremental;
mod shape;
mod source;
mod split;
mod table;
mod types;

use futures::StreamExt;
use skep_extension::{Bound, Request};
use skep_model::{Column, HiveType, Result, bail, error};

pub(super) use self::directory::{Output, avro_name};
pub(super) use self::finish::Finish;
use self::shape::Shaper;
use self::source::{CONDITIONS, Source};
pub(super) use self::table::{partition, quoted, table_name};
use super::job::{Saved, key_of};
use super::merge::{LAYOUTS, Layout};
use super::report::Meter;
use super::runs::Entry;
use super::{Flags, Run, Tool};
use crate::db::position;
use crate::decode::{Reading, check_mapping};

const REMEDY: &str = "import it as text, with --map-column-hive {}=STRING";

/// How an import's rows are to be written.
struct Plan {
    /// What each of the source's columns is read as.
    types: Vec<HiveType>,
    shaper: Shaper,
    /// It lacks the table `source`, whose columns are the shaper's.
    request: Request,
    finish: Finish,
    /// Statements that come after it, and one that takes back what came before if it fails.
    afterwards: Vec<String>,
    undo: Option<String>,
}

pub(super) fn check(tool: Tool, flags: &Flags) -> Result<()> {
    let selection = flags.one_of(&["table", "query"])?;
    if selection.is_none() && tool != Tool::ImportAllTables {
        bail!(Invalid, "--table or --query is required");
    }
    if flags.get("query").is_some_and(|query| !query.contains(CONDITIONS)) {
        return Err(error!(Invalid, "The query must have {CONDITIONS} in its WHERE clause")
            .with_hint(r"between a shell's double quotes, write \$CONDITIONS"));
    }
    for exclusive in [
        &["target-dir", "warehouse-dir"][..],
        &["append", "delete-target-dir"],
        &["incremental", "delete-target-dir"],
        &["hive-import", "hcatalog-table"],
        &["hive-drop-import-delims", "hive-delims-replacement"],
        &["create-hcatalog-table", "drop-and-create-hcatalog-table"],
        &["incremental", "drop-and-create-hcatalog-table"],
    ] {
        flags.one_of(exclusive)?;
    }
    if tool == Tool::Import {
        flags.need(&["query"], &["target-dir", "hive-table", "hcatalog-table"])?;
    }
    if tool == Tool::ImportAllTables && (flags.has("hive-table") || flags.has("hcatalog-table")) {
        bail!(Invalid, "import-all-tables cannot name one table to write to");
    }
    flags.need(&["incremental"], &["check-column"])?;
    flags.need(&["check-column", "last-value"], &["incremental"])?;
    flags.settings(flags.format()?.unwrap_or("text"))?;
    flags.wants_sqoop_types()?;
    incremental::Mode::of(flags)?;
    partition(flags).map(drop)
}

fn is_to_table(flags: &Flags) -> bool {
    flags.has("hive-import") || flags.has("hcatalog-table")
}

pub(super) async fn run(run: &Run, table: Option<&str>, job: Option<&Saved>) -> Result<u64> {
    let target = match is_to_table(&run.flags) {
        true => table_name(run, table)?.to_string(),
        false => directory::path(&run.flags, table)?,
    };
    let source = table.or(run.flags.get("query")).unwrap_or_default();
    let entry = Entry::start(run, job, source, &target).await?;
    let outcome = import(run, table, job, &entry).await;
    entry.end(run, outcome).await
}

async fn import(
    run: &Run,
    table: Option<&str>,
    job: Option<&Saved>,
    entry: &std::sync::Arc<Entry>,
) -> Result<u64> {
    let database = run.database().await?;
    let mut link = database.connect().await?;
    let source = Source::of(run, &mut *link, table).await?;
    let keys = source.merge_keys(run)?;
    let mut conditions = Vec::new();
    let mut last_value = None;
    if let Some(mode) = incremental::Mode::of(&run.flags)? {
        let Some(step) =
            incremental::step(run, &mut *link, &source, mode, !keys.is_empty(), database.zone)
                .await?
        else {
            run.note("No new rows detected since last import.");
            return Ok(0);
        };
        (conditions, last_value) = step;
    }
    let split::Readers { readers, estimate, count } =
        split::open(run, &database, link, &source, conditions).await?;
    let Plan { types, shaper, request, finish, afterwards, undo } = match is_to_table(&run.flags) {
        true => table::plan(run, &source, keys).await?,
        false => directory::plan(run, &source, keys).await?,
    };
    let meter = Meter::new(&run.report, estimate);
    let writing = async {
        source.fields.iter().zip(&types).try_for_each(|(field, ty)| check_mapping(field, ty))?;
        let streams = readers.into_iter().map(|split::Reader { link, select, subject }| {
            let columns = source.fields.iter().cloned().zip(types.clone()).collect();
            let (mut shaper, meter) = (shaper.clone().reading(&subject, &types), meter.clone());
            let rows = Reading { select, subject, columns, zone: database.zone, remedy: REMEDY }
                .start(link);
            let shaped = rows.map(move |batch| {
                let batch = batch?;
                meter.add(batch.num_rows(), batch.num_rows() as u64);
                shaper.shape(batch)
            });
            shaped.boxed()
        });
        let rows = Bound::Rows { columns: shaper.columns(&types), streams: streams.collect() };
        let advance = job.cloned().zip(last_value.clone());
        // Where statements follow, no one commit is the import's.
        if let Some(rider) = run.rider.as_ref().filter(|_| !afterwards.is_empty()) {
            rider.before_outside_effect().await?;
        }
        let finish = Finish {
            also: run.rider.clone().filter(|_| afterwards.is_empty()),
            run: Some((entry.clone(), meter.clone())),
            advance,
            expected_rows: count,
            ..finish
        };
        if !run
            .connection
            .request(request.bind("source", rows).carrying(finish.clone()))
            .await?
            .carried
        {
            // A storage handler has the rows already, so the rest can only follow them.
            finish.commit_alone(&*run.connection).await?;
        }
        Ok(())
    };
    let written: Result<()> = writing.await;
    if let Some(undo) = undo.filter(|_| written.is_err()) {
        _ = run.connection.request(Request::generated(undo)).await;
    }
    written?;
    for statement in afterwards {
        run.connection.request(Request::generated(statement)).await?;
    }
    shaper.lookalikes().into_iter().for_each(|warning| run.note(warning));
    meter.finish("Retrieved");
    if count.is_some() {
        run.note("Data successfully validated");
    }
    if let Some(value) = last_value {
        run.note(match job {
            Some(job) => format!("Saved the last value of job {}: {value}", job.name),
            None => format!("To import what follows these rows, give\n  --last-value {value}"),
        });
    }
    Ok(meter.rows())
}

/// Each table is an import of its own, and the first that fails ends the command.
pub(super) async fn all_tables(run: &Run) -> Result<u64> {
    let mut tables =
        run.database().await?.connect().await?.tables(run.flags.schema()?, false).await?;
    for name in run.flags.list("exclude-tables") {
        position(tables.iter(), name).map(|at| tables.remove(at));
    }
    let mut rows = 0;
    for table in &tables {
        run.note(format!("Importing {table}"));
        rows += self::run(run, Some(table), None)
            .await
            .map_err(|error| error.context(format!("Table {table}")))?;
    }
    Ok(rows)
}

/// The tools `create-hive-table` and `codegen`, which need only the source's columns.
pub(super) async fn define(run: &Run) -> Result<()> {
    let source =
        Source::of(run, &mut *run.database().await?.connect().await?, run.flags.get("table"))
            .await?;
    if run.tool == Tool::CreateHiveTable {
        return table::create(run, &source).await;
    }
    let (key, layout) = layout(run, &source)?;
    let transaction = run.connection.metastore().begin().await?;
    transaction.put_record(LAYOUTS, &key, &layout).await?;
    transaction.commit().await
}

/// The layout of the source's rows as text, and the key under which `merge` looks for it.
fn layout(run: &Run, source: &Source) -> Result<(String, Layout)> {
    let class = run.flags.get("class-name").or(source.name.as_deref()).unwrap_or("QueryResult");
    let names = source.fields.iter().map(|field| field.name.clone()).collect();
    let key = key_of(&run.connection.context().user, class.rsplit('.').next().unwrap_or(class));
    Ok((key, Layout { names, delimiters: run.flags.delimiters(false)? }))
}

/// The columns `c0`, `c1`... of these types.
fn numbered_columns(types: &[HiveType]) -> Vec<Column> {
    types.iter().enumerate().map(|(at, ty)| Column::new(format!("c{at}"), ty.clone())).collect()
}
