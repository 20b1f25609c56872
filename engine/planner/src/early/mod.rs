//! Moves work beneath joins, to where estimates say that it meets fewer rows.

mod aggregates;
mod values;

use datafusion::common::Result;

use crate::Rewrites;
use crate::columns::Columns;
use crate::node::{Node, Query};

/// Fewer rows take too little time to matter.
const FEW_ROWS: f64 = 10_000.0;

pub(crate) fn move_work_down(query: &mut Query, rewrites: Rewrites) -> Result<()> {
    for part in &mut query.parts {
        if rewrites.early_values {
            top_down(&mut part.root, &mut query.columns, values::compute_early)?;
        }
        if rewrites.early_aggregates {
            top_down(&mut part.root, &mut query.columns, aggregates::aggregate_early)?;
        }
    }
    Ok(())
}

/// `change` sees each node that reads many rows.
fn top_down(
    root: &mut Node,
    columns: &mut Columns,
    change: fn(&mut Node, &mut Columns) -> Result<()>,
) -> Result<()> {
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        if node.inputs.first().is_some_and(|input| input.rows > FEW_ROWS) {
            change(node, columns)?;
        }
        pending.extend(&mut node.inputs);
    }
    Ok(())
}
