//! Extensions' tables in the database `sys`.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use skep_extension::{SYSTEM_DATABASE, SystemTable};
use skep_model::{Column, Result, Table, TableKind, TableName};

use crate::context::Context;

pub(crate) fn definition(table: &dyn SystemTable) -> Arc<Table> {
    Arc::new(Table {
        name: TableName::new(SYSTEM_DATABASE, table.name()),
        kind: TableKind::External,
        columns: table.columns(),
        ..Table::default()
    })
}

pub(crate) async fn provider(
    context: &Context,
    table: &dyn SystemTable,
) -> Result<Arc<dyn TableProvider>> {
    let rows = table.rows(context.session.connection()).await?;
    Ok(Arc::new(MemTable::try_new(Column::schema(&table.columns()), vec![rows])?))
}
