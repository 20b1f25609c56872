//! Moves filters through a join, and carries them from one side to the other.

use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::push_filters::{Demand, Pusher};
use crate::columns::{Id, Ids};
use crate::expression::{
    bounded_column, equated, not_null_under, reads, substitute, without_repeats,
};
use crate::node::{Join, JoinKind, Node, Op};

struct Side {
    node: Node,
    columns: Ids,
    demand: Demand,
}

impl Side {
    fn new(node: Node, above: &Demand) -> Self {
        let columns = node.visible();
        let not_null = above.not_null.iter().copied().filter(|id| columns.contains(id)).collect();
        Self { node, columns, demand: Demand { filters: vec![], not_null } }
    }

    fn is_never_padding(&self) -> bool {
        !self.demand.not_null.is_empty()
    }
}

impl Pusher<'_> {
    pub(super) fn push_into_join(&mut self, node: Node, mut demand: Demand) -> Result<Node> {
        let (Op::Join(Join { mut kind, mut on, .. }), Ok(inputs)) =
            (node.op, <[Node; 2]>::try_from(node.inputs))
        else {
            unreachable!("the node is a join");
        };
        let [mut left, mut right] = inputs.map(|input| Side::new(input, &demand));
        if kind == JoinKind::Full && (left.is_never_padding() || right.is_never_padding()) {
            if !left.is_never_padding() {
                std::mem::swap(&mut left, &mut right);
            }
            kind = JoinKind::Left;
        }
        if kind == JoinKind::Left && right.is_never_padding() {
            kind = JoinKind::Inner;
        }
        if kind == JoinKind::Inner {
            on.append(&mut demand.filters);
        }
        let drops_left_rows = matches!(kind, JoinKind::Inner | JoinKind::Semi);
        let (mut staying, mut on) = (demand.filters, without_repeats(on));
        if kind != JoinKind::Full {
            self.take_own(&mut staying, &mut left, false);
            if drops_left_rows {
                self.take_own(&mut on, &mut left, true);
            }
            self.take_own(&mut on, &mut right, true);
        }

        let equalities =
            on.iter().filter_map(equated).filter(|_| self.derives && kind != JoinKind::Full);
        let keys: Vec<_> = equalities
            .map(|[a, b]| if left.columns.contains(&a) { [a, b] } else { [b, a] })
            .filter(|[a, b]| left.columns.contains(a) && right.columns.contains(b))
            .collect();
        for &[own, other] in keys.iter().filter(|_| drops_left_rows) {
            let mut known = bounds_on(&right.node, other);
            known.extend(right.demand.filters.iter().filter(|f| bounded_column(f) == Some(other)));
            left.demand.add(self.restated(known, own)?);
        }
        let left = self.push(left.node, left.demand)?;
        for [other, own] in keys {
            right.demand.add(self.restated(bounds_on(&left, other), own)?);
        }
        let right = self.push(right.node, right.demand)?;
        Ok(Node::join(kind, on, left, right).filtered(staying))
    }

    /// Gives `side` those of `conditions` that read it alone, and what follows from the others.
    fn take_own(&self, conditions: &mut Vec<Expr>, side: &mut Side, are_on: bool) {
        let is_own = |condition: &mut Expr| {
            reads(condition).iter().all(|id| side.columns.contains(id)) && !condition.is_volatile()
        };
        side.demand.add(conditions.extract_if(.., is_own).collect());
        for condition in conditions {
            side.demand.add(self.derived(condition, &side.columns));
            if are_on {
                side.demand.not_null.extend(not_null_under(condition));
            }
        }
    }

    fn restated(&self, bounds: Vec<&Expr>, column: Id) -> Result<Vec<Expr>> {
        const MOST_COPIES: usize = 8;
        let restate = |bound: &Expr| substitute(bound.clone(), |_| Some(self.columns.expr(column)));
        bounds.into_iter().take(MOST_COPIES).map(restate).collect()
    }
}

/// Comparisons with constants that `column` has passed, unless it is NULL.
fn bounds_on(node: &Node, column: Id) -> Vec<&Expr> {
    let (mut bounds, mut pending) = (Vec::new(), vec![node]);
    while let Some(Node { op, inputs, .. }) = pending.pop() {
        if let Op::Scan(_) | Op::Filter(_) = op {
            bounds
                .extend(op.expressions().into_iter().filter(|f| bounded_column(f) == Some(column)));
        }
        if !matches!(op, Op::Union(_) | Op::Custom { .. }) {
            pending.extend(inputs);
        }
    }
    bounds
}
