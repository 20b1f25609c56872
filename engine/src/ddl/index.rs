//! The indexes of Hive 2 and before. They never changed an answer, so only their names are kept.

use skep_model::{Error, ErrorKind, Index, Result, Table, bail, error};
use skep_syntax::ast::{CreateIndex, Ident, ObjectName};

use super::define::column_index;
use super::{Edit, absent, table};
use crate::context::Context;

pub(super) async fn create(context: &Context, create: &CreateIndex) -> Result<()> {
    let edit = Edit::begin(context).await?;
    let mut table = edit.table(&create.table).await?;
    table::directory(&table)?;
    if find(&table, &create.name).is_ok() {
        bail!(AlreadyExists, "{} already has an index {}", table.name, create.name.name);
    }
    for Ident { name, position } in &create.columns {
        column_index(&table.columns, name).map_err(|error| error.at(*position))?;
    }
    table.declared.indexes.push(Index {
        name: create.name.name.clone(),
        columns: create.columns.iter().map(|column| column.name.clone()).collect(),
        kind: create.kind.to_lowercase(),
        comment: create.comment.clone(),
    });
    edit.save(table).await
}

pub(super) async fn check_exists(
    context: &Context,
    name: &Ident,
    table: &ObjectName,
) -> Result<()> {
    find(&*context.own_table(&*context.snapshot().await?, table).await?, name).map(|_| ())
}

pub(super) async fn drop(
    context: &Context,
    name: &Ident,
    table: &ObjectName,
    if_exists: bool,
) -> Result<()> {
    let edit = Edit::begin(context).await?;
    let found =
        edit.table(table).await.and_then(|table| Ok::<_, Error>((find(&table, name)?, table)));
    match found {
        Ok((index, mut table)) => {
            table.declared.indexes.remove(index);
            edit.save(table).await
        }
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::UnknownTable) => {
            absent(context, if_exists, error)
        }
        Err(error) => Err(error),
    }
}

fn find(table: &Table, Ident { name, position }: &Ident) -> Result<usize> {
    let index = table.declared.indexes.iter().position(|index| index.name == *name);
    index.ok_or_else(|| error!(NotFound, "{} has no index {name}", table.name).at(*position))
}
