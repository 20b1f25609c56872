//! Answers `count`, `min` and `max` of whole files from their exact statistics.

use datafusion::common::stats::Precision::Exact;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::logical_expr::{Expr, lit};

use crate::Host;
use crate::columns::Id;
use crate::node::{Aggregate, Node, Op, Query, Scan};
use crate::physical::exact_filters;

enum Total {
    Rows,
    /// Each with the column's position in the table.
    Count(usize),
    Min(usize),
    Max(usize),
}

impl Total {
    fn of(call: &Expr, scan: &Scan) -> Option<Self> {
        let Expr::AggregateFunction(call) = call else { return None };
        let [value] = &call.params.args[..] else { return None };
        let position =
            || Some(scan.columns.iter().find(|column| Some(column.0) == Id::of(value))?.1);
        Some(match call.func.name() {
            _ if call.params.distinct || call.params.filter.is_some() => return None,
            "count" if value.as_literal().is_some_and(|constant| !constant.is_null()) => Self::Rows,
            "count" => Self::Count(position()?),
            "min" => Self::Min(position()?),
            "max" => Self::Max(position()?),
            _ => return None,
        })
    }

    fn value(&self, known: &Statistics) -> Option<ScalarValue> {
        let Exact(rows) = known.num_rows else { return None };
        let column = |&at: &usize| known.column_statistics.get(at);
        let bound = match self {
            Self::Rows => return Some((rows as i64).into()),
            Self::Count(at) => {
                let Exact(nulls) = column(at)?.null_count else { return None };
                return Some((rows.checked_sub(nulls)? as i64).into());
            }
            Self::Min(at) => &column(at)?.min_value,
            Self::Max(at) => &column(at)?.max_value,
        };
        if let Exact(value) = bound { Some(value.clone()) } else { None }
    }
}

pub(crate) async fn use_known_totals(query: &mut Query, host: &dyn Host) -> Result<()> {
    let mut pending: Vec<_> = query.parts.iter_mut().map(|part| &mut part.root).collect();
    while let Some(node) = pending.pop() {
        if let Op::Aggregate(Aggregate { keys, sets: None, calls, .. }) = &node.op
            && let Op::Scan(scan) = &node.inputs[0].op
            && keys.is_empty()
            && scan.fetch.is_none()
            && let Some(totals) =
                calls.iter().map(|call| Total::of(&call.1, scan)).collect::<Option<Vec<_>>>()
            && let Some(filters) = exact_filters(scan)
            && let Some(known) = host.exact_statistics(scan.table.as_ref(), &filters).await?
        {
            let values = totals.iter().zip(calls).map(|(total, (id, _))| {
                let is_of_type = |value: &ScalarValue| {
                    value.data_type() == *query.columns.field(*id).data_type()
                };
                total.value(&known).filter(is_of_type).map(lit)
            });
            if let Some(row) = values.collect() {
                let columns = calls.iter().map(|call| call.0).collect();
                *node = Node::new(Op::Values { columns, rows: vec![row] }, vec![]);
            }
        }
        pending.extend(&mut node.inputs);
    }
    Ok(())
}
