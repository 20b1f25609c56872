//! SHOW and DESCRIBE. Tools read these rows by position, so they keep to Hive's layout.

mod create;
mod describe;
mod lists;
mod partitions;
mod pattern;
mod summary;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use skep_model::secrets::{redact, redact_properties};
use skep_model::{Column, Error, HiveType, HiveVersion, QueryContext, Result, Table, TableKind};
use skep_syntax::ast::{Describe, Detail, Show};

use crate::context::Context;
use crate::control;
use crate::ddl::statistics::Subject;
pub(crate) use pattern::Pattern;

/// A cell that a row lacks is NULL.
type Row = Vec<String>;

fn row<const N: usize>(cells: [&str; N]) -> Row {
    cells.map(str::to_owned).into()
}

/// One row for each line of a text.
fn lines(text: &str) -> Vec<Row> {
    text.lines().map(|line| row([line])).collect()
}

pub(crate) fn command(show: &Show) -> &'static str {
    match show {
        Show::Describe(_) | Show::DescribeDatabase { .. } | Show::DescribeFunction { .. } => {
            "DESCRIBE"
        }
        _ => "SHOW",
    }
}

pub(crate) fn columns(show: &Show, query: &QueryContext) -> Vec<Column> {
    let names = match show {
        Show::Databases { .. } => "database_name",
        Show::Tables(tables) if tables.extended => "tab_name table_type",
        Show::Tables(_)
        | Show::TableStatus { .. }
        | Show::Functions { .. }
        | Show::DescribeFunction { .. } => "tab_name",
        Show::Partitions(_) => "partition",
        Show::Columns { .. } => "field",
        Show::TableProperties { .. } => "prpt_name prpt_value",
        Show::CreateTable(_) => "createtab_stmt",
        Show::CreateDatabase(_) => "createdb_stmt",
        Show::Indexes { .. } => "idx_name tab_name col_names idx_tab_name idx_type comment",
        Show::Control(show) => control::column_names(show),
        Show::Extensions => "extension kind name",
        Show::Bindings => "class parameters returns definition",
        Show::Conf(_) => "default type desc",
        Show::Locks => "tab_name mode",
        Show::Compactions => "compactionid dbname tabname partname type state",
        Show::Transactions => "txnid state startedtime lastheartbeattime user host",
        Show::Describe(Describe { detail: Detail::Formatted, column, .. })
            if !column.is_empty() =>
        {
            "column_property value"
        }
        Show::Describe(_) => "col_name data_type comment",
        Show::DescribeDatabase { .. } if query.version < HiveVersion::V4 => {
            "db_name comment location owner_name owner_type parameters"
        }
        Show::DescribeDatabase { extended: false, .. } => {
            "db_name comment location managedlocation owner_name owner_type connector_name remote_dbname"
        }
        Show::DescribeDatabase { .. } => {
            "db_name comment location managedlocation owner_name owner_type connector_name remote_dbname \
             parameters"
        }
    };
    names.split(' ').map(|name| Column::new(name, HiveType::String)).collect()
}

pub(crate) async fn run(context: &Context, show: &Show) -> Result<(Vec<Column>, RecordBatch)> {
    let rows = rows(context, show).await?;
    let columns = columns(show, &context.query);
    // Hive's command line prints a blank for a missing cell, where its server sends NULL.
    let missing = context.is_command_line().then_some(" ");
    let arrays = (0..columns.len()).map(|index| {
        let cells = rows.iter().map(|row| row.get(index).map(String::as_str).or(missing));
        Arc::new(cells.collect::<StringViewArray>()) as ArrayRef
    });
    let batch = RecordBatch::try_new(Column::schema(&columns), arrays.collect())?;
    Ok((columns, batch))
}

async fn rows(context: &Context, show: &Show) -> Result<Vec<Row>> {
    let snapshot = context.snapshot().await?;
    let table = async |name| {
        Ok::<_, Error>(Arc::new(without_secrets(context, &*context.table(&snapshot, name).await?)))
    };
    let pattern = |text: &Option<String>| Pattern::of_names(text.as_deref(), context.query.version);
    match show {
        Show::Databases { pattern: text } => {
            Ok(lists::names(context.session.databases().await?, &pattern(text)?))
        }
        Show::Tables(tables) => lists::tables(context, &snapshot, tables).await,
        Show::TableStatus { database, pattern, partition } => {
            summary::table_status(context, &snapshot, database.as_ref(), pattern, partition).await
        }
        Show::Partitions(partitions) => partitions::list(context, &snapshot, partitions).await,
        Show::Columns { table: name, pattern: text, sorted } => {
            let mut names: Vec<_> =
                table(name).await?.all_columns().map(|c| c.name.clone()).collect();
            if *sorted {
                names.sort();
            }
            let mut rows = lists::names(names, &pattern(text)?);
            if context.is_command_line() {
                rows.iter_mut().for_each(|row| row[0] = describe::padded(&row[0]));
            }
            Ok(rows)
        }
        Show::Functions { pattern: text } => {
            lists::functions(context, &snapshot, &pattern(text)?).await
        }
        Show::TableProperties { table: name, key } => {
            let subject = Subject { table: &*table(name).await?, partition: None };
            let parameters = subject.parameters(&snapshot, context.query.version).await?;
            Ok(lists::properties(subject.table, &parameters, key.as_deref()))
        }
        Show::CreateTable(name) => {
            Ok(lines(&create::table(&*table(name).await?, name.database.is_some())))
        }
        Show::CreateDatabase(name) => {
            Ok(lines(&create::database(&*lists::database(&snapshot, name).await?)))
        }
        Show::Indexes { table: name, formatted } => {
            Ok(lists::indexes(&*table(name).await?, *formatted))
        }
        Show::Control(show) => control::show(context, &snapshot, show).await,
        Show::Extensions => Ok(lists::extensions(context)),
        Show::Bindings => lists::bindings(&snapshot).await,
        Show::Conf(key) => lists::setting(key),
        // A statement holds no lock that outlasts it, and compacts at once.
        Show::Locks | Show::Compactions | Show::Transactions => Ok(Vec::new()),
        Show::Describe(describe) => describe::table(context, &snapshot, describe).await,
        Show::DescribeDatabase { name, extended } => {
            Ok(describe::database(context, &*lists::database(&snapshot, name).await?, *extended))
        }
        Show::DescribeFunction { name, extended } => {
            describe::function(context, &snapshot, name, *extended).await
        }
    }
}

impl Context {
    /// Only `skep sql` offers its caller's files.
    fn is_command_line(&self) -> bool {
        self.has_caller_files()
    }
}

/// A table's definition as it may be shown.
pub(crate) fn without_secrets(context: &Context, table: &Table) -> Table {
    let (is_own, mut table) = (context.rights.owns(table), table.clone());
    if let (TableKind::View(view) | TableKind::MaterializedView(view), false) =
        (&mut table.kind, is_own)
    {
        view.text = redact(&view.text).into_owned();
    }
    redact_properties(&mut table.properties);
    redact_properties(&mut table.format.serde_properties);
    table
}

/// `{a=1, b=2}`, as Java prints a map.
fn java_map(properties: &skep_model::Properties) -> String {
    let entries: Vec<_> = properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
    format!("{{{}}}", entries.join(", "))
}

/// `[a, b]`, as Java prints a list.
fn java_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", joined(items, ", "))
}

fn joined(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(separator)
}
