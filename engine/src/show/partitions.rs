//! SHOW PARTITIONS.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::datasource::MemTable;
use skep_analyzer::{Allowance, Analyzer, Environment, Relation};
use skep_metastore::{PartitionValues, Snapshot};
use skep_model::{
    Column, HiveType, Principal, Privilege, Quoting, Result, Table, TableName, error,
    partition_part,
};
use skep_syntax::ast::{
    BinaryOp, Expr, ExprKind, Literal, OrderItem, Query, QueryBody, ShowPartitions, Statement,
};

use super::{Row, joined};
use crate::context::Context;
use crate::ddl::selection::Selection;
use crate::partitions;

/// No real column's name has a colon.
const NAME_COLUMN: &str = "partition:name";

pub(super) async fn list(
    context: &Context,
    snapshot: &Snapshot,
    show: &ShowPartitions,
) -> Result<Vec<Row>> {
    let table = context.table(snapshot, &show.table).await?;
    context.require_whole(&[Privilege::Select], &table)?;
    if table.partition_columns.is_empty() {
        return Err(
            error!(Invalid, "Table {} is not partitioned", table.name).at(show.table.position)
        );
    }
    let values = Selection::of(context, &table, &show.partition)?.matching_values(snapshot).await?;
    let name = |values: &PartitionValues| {
        partitions::name(&context.query, &table.partition_columns, values)
    };
    let mut names: Vec<_> = values.iter().map(name).collect();
    if show.filter.is_some() || !show.order_by.is_empty() {
        names = queried(context, &table, &values, names, show).await?;
    } else {
        names.sort();
    }
    names.truncate(show.limit.map_or(usize::MAX, |limit| limit as usize));
    let decodes = context.flag("hive.decode.partition.name");
    Ok(names.into_iter().map(|name| vec![if decodes { decoded(&name) } else { name }]).collect())
}

fn decoded(name: &str) -> String {
    let parts = name.split('/').filter_map(partition_part);
    joined(parts.map(|(column, value)| format!("{column}={value}")), "/")
}

/// A table with a row for each partition.
struct Listing(Relation);

impl Environment for Listing {
    fn relation(&self, name: &TableName, _: bool) -> Option<Relation> {
        (name.name == NAME_COLUMN).then(|| self.0.clone())
    }

    fn allowance(&self, _: &[Principal], _: &Table) -> Result<Allowance> {
        Ok(Allowance::default())
    }
}

/// WHERE and ORDER BY, as a query over the partitions' values.
async fn queried(
    context: &Context,
    table: &Table,
    values: &[PartitionValues],
    names: Vec<String>,
    show: &ShowPartitions,
) -> Result<Vec<String>> {
    let typed = partitions::values_batch(&context.query, &table.partition_columns, values.iter())?;
    let mut arrays = Vec::new();
    for (index, array) in typed.columns().iter().enumerate() {
        let texts: StringViewArray = values.iter().map(|values| values[index].as_deref()).collect();
        arrays.push(nullif(array, &is_null(&texts)?)?);
    }
    arrays.push(Arc::new(StringViewArray::from(names)));
    let mut columns = table.partition_columns.clone();
    columns.push(Column::new(NAME_COLUMN, HiveType::String));
    let batch = RecordBatch::try_new(Column::schema(&columns), arrays)?;
    let listing = Listing(Relation::Table {
        provider: Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?),
        table: Arc::new(Table { name: table.name.clone(), columns, ..Table::default() }),
    });

    let query = listing_query(show, partitions::default_name(&context.query))?;
    let plan = Analyzer::new(&listing, &context.query, &context.parameters).query(&query)?.plan;
    let batches = context.collect(plan).await?;
    let names = batches.iter().flat_map(|batch| batch.column(0).as_string_view().iter().flatten());
    Ok(names.map(str::to_owned).collect())
}

fn listing_query(show: &ShowPartitions, default_name: &str) -> Result<Query> {
    let text = format!("SELECT `{NAME_COLUMN}` FROM `{NAME_COLUMN}` ORDER BY `{NAME_COLUMN}`");
    let Statement::Query(mut query) = skep_syntax::parse(&text, Quoting::Hive)?.statement else {
        return Err(error!(Internal, "{text} is not a query"));
    };
    // The default partition sorts as the largest.
    let placed = |item: &OrderItem| OrderItem {
        nulls_first: item.nulls_first.or(Some(item.descending)),
        ..item.clone()
    };
    query.order_by.splice(0..0, show.order_by.iter().map(placed));
    if let QueryBody::Select(select) = &mut query.body {
        select.filter = show.filter.clone();
        select.filter.iter_mut().for_each(|filter| test_for_null(filter, default_name));
    }
    Ok(*query)
}

/// Here a comparison with the default partition's name finds it, whatever the column's type.
#[recursive::recursive]
fn test_for_null(expr: &mut Expr, default_name: &str) {
    match &mut expr.kind {
        ExprKind::And(terms) | ExprKind::Or(terms) => {
            terms.iter_mut().for_each(|term| test_for_null(term, default_name));
        }
        ExprKind::Not(inner) => test_for_null(inner, default_name),
        ExprKind::Binary(column, op @ (BinaryOp::Eq | BinaryOp::NotEq), value)
            if value.kind == ExprKind::Literal(Literal::String(default_name.into())) =>
        {
            let test = Expr { kind: ExprKind::IsNull(column.clone()), position: expr.position };
            expr.kind = if *op == BinaryOp::Eq { test.kind } else { ExprKind::Not(Box::new(test)) };
        }
        _ => {}
    }
}
