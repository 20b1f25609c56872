//! Drops the columns, and the parts of a query, that nothing reads.

use datafusion::common::HashSet;
use datafusion::logical_expr::{Expr, Subquery};

use crate::columns::Id;
use crate::expression::each_part;
use crate::node::{Join, JoinKind, Node, Op, Query, Role};

pub(crate) fn prune(query: &mut Query) {
    let mut used = Used {
        columns: vec![false; query.columns.count()],
        parts: vec![false; query.parts.len()],
        scalars: HashSet::new(),
    };
    for (index, part) in query.parts.iter_mut().enumerate().rev() {
        match &part.role {
            Role::Shared(_) if used.parts[index] => {
                part.outputs.retain(|&id| used.has(id));
                part.outputs.sort_unstable();
                part.outputs.dedup();
            }
            Role::Scalar(stand_in) if used.scalars.contains(stand_in) => used.add(&part.outputs),
            Role::Result => used.add(&part.outputs),
            _ => (part.role, part.root) = (Role::Unused, Node::default()),
        }
        used.prune(&mut part.root);
    }
}

struct Used {
    columns: Vec<bool>,
    parts: Vec<bool>,
    scalars: HashSet<Subquery>,
}

impl Used {
    fn has(&self, id: Id) -> bool {
        self.columns[id.index()]
    }

    fn add(&mut self, ids: &[Id]) {
        ids.iter().for_each(|id| self.columns[id.index()] = true);
    }

    /// Whether the node is left with nothing to do.
    fn drop_unused(&mut self, op: &mut Op) -> bool {
        match op {
            Op::Compute(definitions) => {
                definitions.retain(|&(id, _)| self.has(id));
                return definitions.is_empty();
            }
            Op::Window(window) => {
                window.calls.retain(|&(id, _)| self.has(id));
                return window.calls.is_empty();
            }
            Op::Join(Join { kind: JoinKind::Mark(mark), .. }) => return !self.has(*mark),
            Op::Aggregate(aggregate) => aggregate.calls.retain(|&(id, _)| self.has(id)),
            Op::Union(columns) => columns.retain(|&(id, _)| self.has(id)),
            Op::Shared { part, columns } => {
                columns.retain(|&(id, _)| self.has(id));
                columns.iter().for_each(|&(_, source)| self.add(&[source]));
                self.parts[*part] = true;
            }
            _ => {}
        }
        false
    }

    #[recursive::recursive]
    fn prune(&mut self, node: &mut Node) {
        while self.drop_unused(&mut node.op) {
            *node = node.inputs.swap_remove(0);
        }
        self.add(&node.op.reads());
        for expr in node.op.expressions() {
            each_part(expr, |part| {
                if let Expr::ScalarSubquery(stand_in) = part {
                    self.scalars.insert(stand_in.clone());
                }
            });
        }
        if let Op::Scan(scan) = &mut node.op {
            scan.columns.retain(|&(id, _)| self.has(id));
        }
        node.inputs.iter_mut().for_each(|input| self.prune(input));
    }
}
