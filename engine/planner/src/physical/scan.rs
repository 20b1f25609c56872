//! Tables and lists of values.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_empty_array};
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::{Column, HashMap, Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as Support};
use datafusion::physical_plan::union::UnionExec;
use skep_operators::{self as operators, Refinement};

use super::rows::Rows;
use super::{Builder, KeyFilters};
use crate::columns::Id;
use crate::estimate::table_rows;
use crate::expression::{has_subquery, substitute};
use crate::node::{Op, Query, Scan};

/// A query of tables with fewer rows than this runs on one thread, which is quicker for so few and
/// keeps them in the order of their files.
const FEW_ROWS: f64 = 30_000.0;

pub(super) fn is_small(query: &Query) -> bool {
    let (mut rows, mut shows_first_rows) = (0.0, true);
    for node in query.parts.iter().flat_map(|part| part.root.walk()) {
        match &node.op {
            Op::Scan(scan) => {
                rows += table_rows(scan);
                shows_first_rows &= scan.fetch.is_some() && exact_filters(scan).is_some();
            }
            Op::Compute(_) | Op::Limit { .. } | Op::Barrier => {}
            _ => shows_first_rows = false,
        }
    }
    // `SELECT * FROM t LIMIT 10` is expected to show the first rows of the first file.
    rows < FEW_ROWS || shows_first_rows
}

/// The filters in the table's own names, if it applies them all by itself.
pub(crate) fn exact_filters(scan: &Scan) -> Option<Vec<Expr>> {
    let exact = |(filter, support)| (support == Support::Exact).then_some(filter);
    offered(scan).ok()?.into_iter().map(exact).collect()
}

/// Each filter in the table's own names, with what the table can do with it.
fn offered(scan: &Scan) -> Result<Vec<(Expr, Support)>> {
    let (schema, positions): (_, HashMap<_, _>) =
        (scan.table.schema(), scan.columns.iter().copied().collect());
    let name = |id| Some(Column::new_unqualified(schema.field(*positions.get(&id)?).name()).into());
    let filters = scan.filters.iter().map(|filter| substitute(filter.clone(), name));
    let filters = filters.collect::<Result<Vec<_>>>()?;
    let support = scan.table.supports_filters_pushdown(&filters.iter().collect::<Vec<_>>())?;
    let offered =
        filters.into_iter().zip(support).map(|(filter, support)| match has_subquery(&filter) {
            true => (filter, Support::Unsupported),
            false => (filter, support),
        });
    Ok(offered.collect())
}

/// Asks every table for its operator, which is the one step of planning that waits.
pub(super) async fn open_all(query: &mut Query, session: &dyn Session) -> Result<()> {
    let mut pending: Vec<_> = query.parts.iter_mut().map(|part| &mut part.root).collect();
    while let Some(node) = pending.pop() {
        pending.extend(&mut node.inputs);
        let Op::Scan(scan) = &mut node.op else { continue };
        let (offered, mut taken) = (offered(scan)?, Vec::new());
        for (own, (named, support)) in std::mem::take(&mut scan.filters).into_iter().zip(offered) {
            scan.filters.extend((support != Support::Exact).then_some(own));
            taken.extend((support != Support::Unsupported).then_some(named));
        }
        let positions = scan.columns.iter().map(|column| column.1).collect();
        let limit = scan.fetch.filter(|_| scan.filters.is_empty());
        scan.opened = Some(scan.table.scan(session, Some(&positions), &taken, limit).await?);
    }
    Ok(())
}

impl Builder<'_> {
    pub(super) fn scan(&mut self, scan: Scan, key_filters: KeyFilters) -> Result<Rows> {
        let opened = scan.opened.ok_or_else(|| internal_datafusion_err!("the scan is not open"))?;
        let all: Vec<_> = scan.columns.iter().map(|column| column.0).collect();
        let scope = self.scope(&all)?;
        let on_own = |(id, filter)| Some((scope.position(id).ok()?, filter));
        let own = key_filters.into_iter().filter(|(id, _)| all.contains(id));
        let refinement = Refinement {
            filters: scope.exprs(&scan.filters)?,
            key_filters: own.filter_map(on_own).collect(),
            kept: self.read_among(&all),
            partitions: self.threads,
        };
        let columns: Vec<_> = refinement.kept.iter().map(|&at| all[at]).collect();
        // A table whose partitions differ in format has a scan for each format.
        let scans = if opened.is::<UnionExec>() { opened.children() } else { vec![&opened] };
        let mut plans = Vec::new();
        for plan in scans {
            plans.push(match refinement.apply(plan.as_ref())? {
                Some(refined) => refined,
                None => {
                    let rows = Rows { plan: Arc::clone(plan), columns: all.clone() };
                    self.exactly(self.filter(rows, scan.filters.clone())?, &columns)?.plan
                }
            });
        }
        let plan = match plans.len() {
            1 => plans.remove(0),
            _ => operators::union(plans, self.columns.schema(&columns), self.threads),
        };
        Ok(Rows { plan, columns })
    }

    pub(super) fn values(&self, all: Vec<Id>, rows: &[Vec<Expr>]) -> Result<Rows> {
        let batch = |schema, columns, rows| {
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(schema, columns, &options)
        };
        let (scope, one_row) = (self.scope(&[])?, batch(Arc::new(Schema::empty()), vec![], 1)?);
        let value = |cell: &Expr| match cell.as_literal() {
            Some(value) => Ok(value.clone()),
            None => ScalarValue::try_from_array(
                &scope.expr(cell)?.evaluate(&one_row)?.into_array(1)?,
                0,
            ),
        };
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for at in self.read_among(&all) {
            let values = rows.iter().map(|row| value(&row[at])).collect::<Result<Vec<_>>>()?;
            columns.push(all[at]);
            arrays.push(match rows {
                [] => new_empty_array(self.columns.field(all[at]).data_type()),
                _ => ScalarValue::iter_to_array(values)?,
            });
        }
        let schema = self.columns.schema(&columns);
        let batches = vec![batch(Arc::clone(&schema), arrays, rows.len())?];
        Ok(Rows { plan: MemorySourceConfig::try_new_exec(&[batches], schema, None)?, columns })
    }
}
