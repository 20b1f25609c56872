//! The DDL that writes a table's files anew.

use skep_analyzer::Change;
use skep_formats::class;
use skep_model::{Result, bail};
use skep_syntax::ast::{
    BinaryOp, Expr, ExprKind, Ident, Literal, ObjectName, PartitionSpec, Update,
};

use super::define::column_index;
use super::selection::Selection;
use super::table::check_truncatable;
use crate::context::Context;
use crate::write;

/// COMPACT and CONCATENATE.
pub(super) async fn compact(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
) -> Result<()> {
    let snapshot = context.snapshot().await?;
    let table = context.own_table(&snapshot, name).await?;
    let partitions = Selection::of(context, &table, spec)?.existing(&snapshot).await?;
    drop(snapshot);
    write::compact(context, &table, partitions).await
}

/// TRUNCATE ... COLUMNS is an UPDATE that sets them to NULL.
pub(super) async fn truncate_columns(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    columns: &[Ident],
    force: bool,
) -> Result<()> {
    let snapshot = context.snapshot().await?;
    let table = context.own_table(&snapshot, name).await?;
    check_truncatable(&table, force)?;
    if table.format.input_format != class::RC_INPUT {
        bail!(Invalid, "Only the columns of an RCFile table can be truncated");
    }
    for Ident { name, position } in columns {
        column_index(&table.columns, name).map_err(|error| error.at(*position))?;
    }
    Selection::of(context, &table, spec)?.existing(&snapshot).await?;
    drop(snapshot);

    let node = |kind| Expr { kind, position: name.position };
    let mut tests = vec![node(ExprKind::Literal(Literal::Boolean(true)))];
    for (column, value) in spec {
        let column = Box::new(node(ExprKind::Name(column.name.clone())));
        tests.extend(
            value.clone().map(|v| node(ExprKind::Binary(column, BinaryOp::Eq, Box::new(v)))),
        );
    }
    let to_null = |column: &Ident| (column.clone(), node(ExprKind::Literal(Literal::Null)));
    let update = Update {
        table: name.clone(),
        alias: None,
        assignments: columns.iter().map(to_null).collect(),
        filter: Some(node(ExprKind::And(tests))),
    };
    write::change(context, Change::Update(&update)).await.map(drop)
}
