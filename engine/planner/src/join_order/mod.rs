//! Estimates every node, and chooses the order of joins and the side of each that is held in memory.
//!
//! A run of joins other than full ones is taken apart into a [`Graph`] of relations and
//! conditions, and put together again in the order with the least estimated work.

mod graph;
mod search;

use datafusion::common::Result;

use self::graph::Graph;
use crate::Rewrites;
use crate::columns::Columns;
use crate::estimate::estimate;
use crate::node::{Node, Op, Part, Query};

pub(crate) fn order_joins(query: &mut Query, rewrites: Rewrites) -> Result<()> {
    for index in 0..query.parts.len() {
        let root = std::mem::take(&mut query.parts[index].root);
        let earlier = &query.parts[..index];
        let mut orderer = Orderer { columns: &mut query.columns, earlier, rewrites };
        query.parts[index].root = orderer.order(root)?;
    }
    Ok(())
}

struct Orderer<'a> {
    columns: &'a mut Columns,
    earlier: &'a [Part],
    rewrites: Rewrites,
}

impl Orderer<'_> {
    #[recursive::recursive]
    fn order(&mut self, mut node: Node) -> Result<Node> {
        if self.rewrites.join_order && graph::starts_at(&node) {
            return search::best_plan(Graph::of(node, self)?);
        }
        for input in &mut node.inputs {
            *input = self.order(std::mem::take(input))?;
        }
        if let Op::Join(join) = &mut node.op {
            join.builds_left =
                self.rewrites.join_order && node.inputs[0].rows < node.inputs[1].rows;
        }
        estimate(&mut node, self.columns, self.earlier);
        Ok(node)
    }
}
