//! The forms of SHOW that give a row for each object.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_extension::SYSTEM_DATABASE;
use skep_metastore::Snapshot;
use skep_model::secrets::{redact, redact_properties};
use skep_model::{Database, Properties, Result, Table, TableKind, error};
use skep_syntax::ast::{Ident, ShowTables, TableType};
use skep_syntax::quote_string;

use super::{Pattern, Row, joined, row};
use crate::context::Context;
use crate::ddl::{self, Functions};
use crate::settings::{self, Values};
use crate::temporary::visible_name;

pub(super) fn names(names: impl IntoIterator<Item = String>, pattern: &Pattern) -> Vec<Row> {
    names.into_iter().filter(|name| pattern.matches(name)).map(|name| vec![name]).collect()
}

pub(super) async fn database(snapshot: &Snapshot, name: &Ident) -> Result<Arc<Database>> {
    let found = ddl::find_database(snapshot, &name.name).await;
    let mut database = found.map_err(|error| error.at(name.position))?;
    redact_properties(&mut Arc::make_mut(&mut database).properties);
    Ok(database)
}

/// The tables and views of a database, by default the current one, whose names match.
pub(super) async fn matching_tables(
    context: &Context,
    snapshot: &Snapshot,
    name: Option<&Ident>,
    pattern: Option<&str>,
) -> Result<Vec<Arc<Table>>> {
    let name = name.map_or(&context.query.database, |name| &name.name);
    if name != SYSTEM_DATABASE {
        ddl::find_database(snapshot, name).await?;
    }
    let pattern = Pattern::of_names(pattern, context.query.version)?;
    let mut tables = context.session.tables(name).await?;
    tables.extend(context.handled_tables(snapshot, name, None).await?);
    tables.retain(|table| pattern.matches(&table.name.name));
    Ok(tables)
}

pub(super) async fn tables(
    context: &Context,
    snapshot: &Snapshot,
    show: &ShowTables,
) -> Result<Vec<Row>> {
    let tables =
        matching_tables(context, snapshot, show.database.as_ref(), show.pattern.as_deref()).await?;
    let kind = |table: &Table| match table.kind {
        TableKind::Managed => TableType::Managed,
        TableKind::External => TableType::External,
        TableKind::View(_) => TableType::View,
        TableKind::MaterializedView(_) => TableType::MaterializedView,
    };
    let tables = tables.iter().filter(|table| show.kind.is_none_or(|wanted| wanted == kind(table)));
    Ok(tables.map(|table| row([&table.name.name, table.type_name()])).collect())
}

pub(super) async fn functions(
    context: &Context,
    snapshot: &Snapshot,
    pattern: &Pattern,
) -> Result<Vec<Row>> {
    let built_in = skep_functions::all().flat_map(|function| function.names());
    let built_in = built_in.filter(|name| skep_functions::is_hives(name));
    let mut all: BTreeSet<_> = built_in.map(str::to_owned).collect();
    all.extend(Functions::fetch(context, snapshot).await?.classes.into_keys());
    all.extend(context.session.state().macros.keys().cloned());
    Ok(names(all, pattern))
}

pub(super) fn properties(table: &Table, parameters: &Properties, key: Option<&str>) -> Vec<Row> {
    let Some(key) = key else {
        return parameters.iter().map(|(key, value)| row([key, value])).collect();
    };
    let missing = || format!("Table {} does not have property: {key}", visible_name(&table.name));
    vec![vec![parameters.get(key).cloned().unwrap_or_else(missing)]]
}

pub(super) fn indexes(table: &Table, with_header: bool) -> Vec<Row> {
    let header = row(["idx_name", "tab_name", "col_names", "idx_tab_name", "idx_type", "comment"]);
    let indexes = table.declared.indexes.iter().map(|index| {
        let (columns, comment) =
            (index.columns.join(", "), index.comment.as_deref().unwrap_or_default());
        row([&index.name, &table.name.name, &columns, "", &index.kind, comment])
    });
    with_header.then_some(header).into_iter().chain(indexes).collect()
}

pub(super) fn extensions(context: &Context) -> Vec<Row> {
    let mut rows = Vec::new();
    for extension in context.extensions().extensions() {
        let parts = extension.parts();
        rows.extend(parts.iter().map(|(kind, name)| row([&extension.name, kind, name])));
        rows.extend(parts.is_empty().then(|| row([&extension.name])));
    }
    rows
}

pub(super) async fn bindings(snapshot: &Snapshot) -> Result<Vec<Row>> {
    let rows = ddl::bindings(snapshot).await?.into_iter().map(|(class, binding)| {
        let parameters = binding.parameters.iter().map(|p| format!("{} {}", p.name, p.ty));
        let body = match binding.body {
            ddl::Body::Expression { text, .. } => format!("AS {text}"),
            ddl::Body::Program { command } => format!("USING {}", quote_string(&command)),
        };
        vec![class, joined(parameters, ", "), binding.returns.to_string(), redact(&body).into()]
    });
    Ok(rows.collect())
}

pub(super) fn setting(key: &str) -> Result<Vec<Row>> {
    let setting = settings::find(key)
        .ok_or_else(|| error!(NotFound, "{key} is not a setting that has an effect"))?;
    let ty = match setting.values {
        Values::Flag => "BOOLEAN",
        Values::Count => "INT",
        _ => "STRING",
    };
    Ok(vec![row([setting.default, ty, setting.description])])
}
