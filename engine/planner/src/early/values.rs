//! Computes what depends on a small table alone once for each of its rows, before it is joined.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{HashMap, Result};
use datafusion::logical_expr::Expr;

use crate::columns::{Columns, Id, Ids};
use crate::estimate::ColumnEstimate;
use crate::expression::{each_part, guards, has_subquery, reads, size};
use crate::node::{Join, JoinKind, Node, Op};

/// A table is small if the joins above it have this many rows for each of its own.
const REPEATS: f64 = 4.0;
/// Every part is searched whole, which is too slow for larger expressions.
const MOST_PARTS: usize = 300;

struct Small<'a> {
    node: &'a mut Node,
    columns: Ids,
    values: HashMap<Expr, Id>,
}

/// The small inputs beneath `node` whose rows are never padded with NULLs on their way up.
fn small_inputs(node: &mut Node) -> Vec<Small<'_>> {
    let (most_rows, mut found, mut pending) = (node.rows / REPEATS, Vec::new(), vec![node]);
    while let Some(node) = pending.pop() {
        let unpadded = match &node.op {
            _ if node.rows < most_rows => {
                found.push(Small { columns: node.visible(), node, values: HashMap::new() });
                continue;
            }
            Op::Join(Join { kind: JoinKind::Inner, .. }) => 2,
            Op::Join(Join { kind: JoinKind::Full, .. }) => 0,
            Op::Join(_) | Op::Filter(_) | Op::Compute(_) => 1,
            _ => 0,
        };
        pending.extend(&mut node.inputs[..unpadded]);
    }
    found
}

/// Whether computing it takes longer than to carry its result through a join. It must not fail
/// either, since it will also see rows that the join drops.
fn is_worth_moving(value: &Expr, columns: &Columns) -> bool {
    let (mut is_costly, mut may_fail) = (false, false);
    each_part(value, |part| match part {
        Expr::ScalarFunction(call) => {
            (is_costly, may_fail) = (true, may_fail || !call.func.is_strict())
        }
        _ => {
            is_costly |=
                Id::of(part).is_some_and(|id| !columns.field(id).data_type().is_primitive())
        }
    });
    is_costly && !may_fail && !value.is_volatile() && !has_subquery(value)
}

pub(super) fn compute_early(node: &mut Node, columns: &mut Columns) -> Result<()> {
    let Op::Compute(definitions) = &mut node.op else { return Ok(()) };
    if !matches!(node.inputs[0].op, Op::Join(_) | Op::Filter(_)) {
        return Ok(());
    }
    let mut inputs = small_inputs(&mut node.inputs[0]);
    for (_, value) in definitions.iter_mut().filter(|(_, value)| size(value) <= MOST_PARTS) {
        let moved = std::mem::take(value).transform_down(|part| {
            let ids = reads(&part);
            let source =
                inputs.iter_mut().find(|input| ids.iter().all(|id| input.columns.contains(id)));
            let Some(source) = source.filter(|_| {
                !ids.is_empty() && Id::of(&part).is_none() && is_worth_moving(&part, columns)
            }) else {
                let next = if guards(&part) {
                    TreeNodeRecursion::Jump
                } else {
                    TreeNodeRecursion::Continue
                };
                return Ok(Transformed::new(part, false, next));
            };
            if !source.values.contains_key(&part) {
                let id = columns.add_for("early", &part)?;
                columns.set_estimate(id, ColumnEstimate::of(&part, source.node.rows, columns));
                source.values.insert(part.clone(), id);
            }
            Ok(Transformed::yes(columns.expr(source.values[&part])))
        });
        *value = moved?.data;
    }
    for Small { node, values, .. } in inputs {
        let mut definitions: Vec<_> = values.into_iter().map(|(value, id)| (id, value)).collect();
        definitions.sort_unstable_by_key(|definition| definition.0);
        *node = std::mem::take(node).computing(definitions);
    }
    Ok(())
}
