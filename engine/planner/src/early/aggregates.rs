//! Aggregates a join's large input first, by the columns that are read of it above.
//!
//! The join then repeats or drops a group's state just as it would each of the group's rows, and the
//! aggregate above merges the states.

use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::columns::{Columns, Id, Ids};
use crate::estimate::groups;
use crate::expression::reads;
use crate::node::{Aggregate, JoinKind, Node, Op};

/// The work for a row, next to that of looking up a key that is a number.
const TEXT_KEY_COST: f64 = 3.0;
const GROUP_COST: f64 = 10.0;
/// The share of the work that may be left. Estimates are rough.
const MOST_WORK: f64 = 0.75;

/// A place to aggregate.
struct Place {
    /// The input to take at each step down.
    path: Vec<usize>,
    keys: Vec<Id>,
    /// The arguments that are computed above it.
    arguments: Ids,
    groups_per_row: f64,
}

fn cost_of<'a>(keys: impl IntoIterator<Item = &'a Id>, columns: &Columns) -> f64 {
    let cost = |&id| if columns.field(id).data_type().is_primitive() { 1.0 } else { TEXT_KEY_COST };
    keys.into_iter().map(cost).sum()
}

fn best_place(aggregate: &Aggregate, input: &Node, columns: &Columns) -> Option<Place> {
    let mut needed: Ids = aggregate.keys.iter().copied().collect();
    let mut args: Ids = aggregate.calls.iter().flat_map(|(_, call)| reads(call)).collect();
    // For each row that reaches the aggregate, from the current node on.
    let calls = aggregate.calls.len() as f64;
    let mut above = cost_of(&aggregate.keys, columns) + calls;
    let (mut best, mut saved) = (None, 0.0);
    let (mut node, mut path, mut arguments) = (input, vec![0], Ids::new());
    while !node.op.expressions().iter().any(|expr| expr.is_volatile()) {
        let step = match &node.op {
            Op::Compute(definitions) => {
                for (id, value) in definitions {
                    match (args.remove(id), needed.contains(id)) {
                        (true, true) => return best,
                        (true, false) => {
                            arguments.insert(*id);
                            args.extend(reads(value));
                        }
                        _ => needed.extend(reads(value)),
                    }
                }
                0
            }
            Op::Filter(_) => {
                needed.extend(node.op.reads());
                0
            }
            Op::Join(join)
                if join.kind == JoinKind::Inner
                    || (join.kind != JoinKind::Full && !join.builds_left) =>
            {
                let built = node.inputs[usize::from(!join.builds_left)].visible();
                above += 1.0 + cost_of(needed.intersection(&built), columns);
                needed.extend(node.op.reads());
                usize::from(join.builds_left)
            }
            _ => break,
        };
        let is_below_join = matches!(node.op, Op::Join(_));
        node = &node.inputs[step];
        path.push(step);
        if !is_below_join {
            continue;
        }
        let visible = node.visible();
        let mut keys: Vec<_> = needed.intersection(&visible).copied().collect();
        keys.sort_unstable();
        let is_plain = |&id: &Id| !columns.field(id).data_type().is_nested();
        if !args.is_subset(&visible) {
            break;
        }
        let groups_per_row = groups(&keys, node.rows, columns) / node.rows;
        // Joins that drop rows hand their keys to the scan.
        let work = node.rows.min(2.0 * input.rows) * (cost_of(&keys, columns) + calls)
            + groups_per_row * input.rows * (above + GROUP_COST);
        let saving = MOST_WORK * input.rows * above - work;
        if saving > saved && !keys.is_empty() && keys.iter().all(is_plain) {
            let (path, arguments) = (path.clone(), arguments.clone());
            (best, saved) = (Some(Place { path, keys, arguments, groups_per_row }), saving);
        }
    }
    best
}

pub(super) fn aggregate_early(node: &mut Node, columns: &mut Columns) -> Result<()> {
    // `collect` keeps its values in the order in which they came.
    let can_merge = |call: &Expr| matches!(call, Expr::AggregateFunction(call) if !call.params.distinct && call.func.name() != "collect");
    let Op::Aggregate(aggregate) = &mut node.op else { return Ok(()) };
    if aggregate.gives_states || !aggregate.calls.iter().all(|(_, call)| can_merge(call)) {
        return Ok(());
    }
    let Some(place) = best_place(aggregate, &node.inputs[0], columns) else { return Ok(()) };
    let mut calls = Vec::new();
    for (result, call) in &mut aggregate.calls {
        let state = columns.add_like(*result);
        calls.push((state, std::mem::replace(call, columns.expr(state))));
    }
    let (mut node, mut moved) = (&mut node.inputs[0], Vec::new());
    for &step in &place.path[1..] {
        if let Op::Compute(definitions) = &mut node.op {
            moved
                .push(definitions.extract_if(.., |(id, _)| place.arguments.contains(id)).collect());
        }
        node.rows = (node.rows * place.groups_per_row).max(1.0);
        node = &mut node.inputs[step];
    }
    let input = moved.into_iter().rfold(std::mem::take(node), Node::computing);
    let rows = (input.rows * place.groups_per_row).max(1.0);
    let early = Aggregate { keys: place.keys, sets: None, calls, gives_states: true };
    *node = Node { rows, ..input.over(Op::Aggregate(early)) };
    Ok(())
}
