//! Views and materialized views.

use std::collections::HashSet;
use std::sync::Arc;

use skep_metastore::Snapshot;
use skep_model::{Column, Result, Table, TableKind, TableName, View, bail, error};
use skep_syntax::ast::{CreateTable, CreateView, Ident, ObjectName, Query, Written};

use super::define::{blank_table, check_columns, with_distinct_names};
use super::partition::same_columns;
use super::{Edit, create_table, define_table, find_database, table};
use crate::context::Context;
use crate::environment::parse_view;
use crate::{temporary, write};

/// The records that hold, under each materialized view's name, the tables that it reads.
const SOURCES: &str = "materialized view sources";

pub(super) async fn create(context: &Context, create: &CreateView) -> Result<()> {
    let name = create.name.resolve(&context.query.database);
    let snapshot = context.snapshot().await?;
    find_database(&snapshot, &name.database).await.map_err(|e| e.at(create.name.position))?;
    if create.if_not_exists && snapshot.table(&name).await?.is_some() {
        return Ok(());
    }
    context.require_create(&name)?;
    let mut view = blank_table(context, name)?;
    view.properties.extend(create.properties.clone());
    view.properties.extend(create.comment.clone().map(|comment| ("comment".into(), comment)));
    define(context, &mut view, &create.query, &create.columns, &create.partitioned_on).await?;

    let edit = Edit::begin(context).await?;
    match edit.transaction.table(&view.name).await? {
        Some(_) if create.if_not_exists => Ok(()),
        Some(old) if create.or_replace => edit.replace_view(&old, view).await,
        _ => {
            edit.transaction.create_table(&view).await.map_err(|e| e.at(create.name.position))?;
            edit.commit().await
        }
    }
}

pub(super) async fn redefine(
    context: &Context,
    name: &ObjectName,
    query: &Written<Query>,
) -> Result<()> {
    let mut view = Table::clone(&*context.own_table(&*context.snapshot().await?, name).await?);
    define(context, &mut view, query, &[], &[]).await?;
    let edit = Edit::begin(context).await?;
    let old = edit.table(name).await?;
    edit.replace_view(&old, view).await
}

/// Gives `view` its query and its columns.
async fn define(
    context: &Context,
    view: &mut Table,
    query: &Written<Query>,
    names: &[(Ident, Option<String>)],
    partitioned_on: &[Ident],
) -> Result<()> {
    let columns = context.analyze(&query.tree).await?.columns;
    let definition = definition(context, query, &columns);
    let mut columns = with_distinct_names(columns);
    tables_beneath(context, &*context.snapshot().await?, &view.name, &definition).await?;
    if !names.is_empty() && names.len() != columns.len() {
        bail!(
            Invalid,
            "The view names {} columns, and its query has {}",
            names.len(),
            columns.len()
        );
    }
    for (column, (name, comment)) in columns.iter_mut().zip(names) {
        (column.name, column.comment) = (name.name.clone(), comment.clone());
    }
    let partition_columns = columns.split_off(columns.len().saturating_sub(partitioned_on.len()));
    let wanted = partitioned_on.iter().map(|column| &column.name);
    if columns.is_empty() || !wanted.eq(partition_columns.iter().map(|column| &column.name)) {
        bail!(
            Invalid,
            "PARTITIONED ON must name the view's last columns, in order, and not all of them"
        );
    }
    check_columns(&columns, &partition_columns)?;
    (view.columns, view.partition_columns) = (columns, partition_columns);
    view.kind = TableKind::View(definition);
    Ok(())
}

fn definition(context: &Context, query: &Written<Query>, columns: &[Column]) -> View {
    View {
        text: query.text.clone(),
        quoting: context.quoting,
        database: context.query.database.clone(),
        query_columns: columns.iter().map(|column| column.name.clone()).collect(),
    }
}

/// The tables that a new view reads, through any other views. None may be temporary, or itself.
async fn tables_beneath(
    context: &Context,
    snapshot: &Snapshot,
    name: &TableName,
    view: &View,
) -> Result<Vec<TableName>> {
    let (mut pending, mut seen, mut tables) = (vec![view.clone()], HashSet::new(), Vec::new());
    while let Some(view) = pending.pop() {
        let (query, sources) = parse_view(&view)?;
        let is_cte = |source: &ObjectName| {
            source.database.is_none()
                && query.with.iter().any(|cte| cte.alias.name.name == source.name)
        };
        for source in sources.iter().filter(|source| !is_cte(source)) {
            let source = source.resolve(&view.database);
            let Some(table) = context.find_table(snapshot, &source).await? else { continue };
            if source == *name {
                bail!(Invalid, "View {name} would read itself");
            }
            match &table.kind {
                _ if temporary::is_hidden(&table.name.database) => {
                    bail!(Invalid, "A view cannot read the temporary table {source}")
                }
                _ if !seen.insert(source.clone()) => {}
                TableKind::View(inner) => pending.push(inner.clone()),
                _ => tables.push(source),
            }
        }
    }
    Ok(tables)
}

pub(super) async fn create_materialized(
    context: &Context,
    create: &CreateTable,
    query: &Written<Query>,
) -> Result<()> {
    if table::can_skip(context, create).await? {
        return Ok(());
    }
    let rows = context.analyze(&query.tree).await?;
    let mut create = create.clone();
    if create.format == Default::default() {
        let orc = Ident { name: "orc".into(), position: create.name.position };
        create.format.file = Some(skep_syntax::ast::FileFormat::Named(orc));
    }
    let mut table = define_table(context, &create, Some(&rows.columns)).await?;
    table::directory(&table)?;
    let view = definition(context, query, &rows.columns);
    let sources = tables_beneath(context, &*context.snapshot().await?, &table.name, &view).await?;
    table.kind = TableKind::MaterializedView(view);

    let table = Arc::new(table);
    let staged = write::stage_table(context, table.clone(), rows).await?;
    let mut edit = Edit::begin(context).await?;
    create_table(context, &mut edit.transaction, &table).await?;
    edit.transaction.put_record(SOURCES, &table.name.to_string(), &sources).await?;
    staged.apply(context, &mut edit.transaction).await?;
    edit.commit().await
}

/// A materialized view that must exist.
pub(super) async fn materialized(
    context: &Context,
    name: &ObjectName,
) -> Result<(Arc<Table>, View)> {
    let table = context.own_table(&*context.snapshot().await?, name).await?;
    match &table.kind {
        TableKind::MaterializedView(view) => Ok((table.clone(), view.clone())),
        _ => Err(error!(Invalid, "{} is not a materialized view", table.name).at(name.position)),
    }
}

pub(super) async fn rebuild(context: &Context, name: &ObjectName) -> Result<()> {
    let (table, view) = materialized(context, name).await?;
    let rows = context.analyze_view(&view, table.owner()).await?;
    let staged = write::stage_table(context, table.clone(), rows).await?;
    let mut edit = Edit::begin(context).await?;
    if edit.table(name).await? != *table {
        bail!(Conflict, "{} was changed by another statement meanwhile", table.name);
    }
    if !table.partition_columns.is_empty() {
        let old = edit.transaction.partitions(&table.name, &[]).await?;
        edit.drop_partitions(&table, &old).await?;
    }
    staged.apply(context, &mut edit.transaction).await?;
    edit.commit().await
}

impl Edit<'_> {
    async fn replace_view(self, old: &Table, mut view: Table) -> Result<()> {
        self.context.require_owner(old)?;
        if !old.is_view() {
            bail!(Invalid, "{} exists, and is not a view", old.name);
        }
        if !same_columns(&old.partition_columns, &view.partition_columns)
            && !self.transaction.partition_values(&old.name).await?.is_empty()
        {
            bail!(Invalid, "View {} has partitions, so its partition columns must stay", old.name);
        }
        view.properties = old.properties.clone().into_iter().chain(view.properties).collect();
        let Table { owner, access, created, .. } = old.clone();
        self.save(Table { owner, access, created, ..view }).await
    }

    /// Refuses to let a table go while a materialized view reads it.
    pub(super) async fn check_unread(&self, table: &Table) -> Result<()> {
        for (view, sources) in self.transaction.records::<Vec<TableName>>(SOURCES).await? {
            if sources.contains(&table.name) {
                let error = error!(Invalid, "{} is read by materialized view {view}", table.name);
                return Err(error.with_hint("drop the materialized view first"));
            }
        }
        Ok(())
    }

    /// Keeps a materialized view's sources under its new name, or with none, forgets them.
    pub(super) async fn move_sources(&self, table: &Table, to: Option<&TableName>) -> Result<()> {
        if !matches!(table.kind, TableKind::MaterializedView(_)) {
            return Ok(());
        }
        let key = table.name.to_string();
        let sources: Option<Vec<TableName>> = self.transaction.record(SOURCES, &key).await?;
        self.transaction.delete_record(SOURCES, &key).await?;
        match to.zip(sources) {
            Some((to, sources)) => {
                self.transaction.put_record(SOURCES, &to.to_string(), &sources).await
            }
            None => Ok(()),
        }
    }
}
