//! A run of joins, as relations and the conditions between them.

use datafusion::common::{HashMap, Result};
use datafusion::logical_expr::{Expr, Operator};

use super::Orderer;
use crate::columns::{Columns, Id};
use crate::estimate::ColumnEstimate;
use crate::expression::reads;
use crate::node::{Join, JoinKind, Node, Op};
use crate::selectivity;

/// Relations, one to a bit.
pub(super) type Set = u64;

/// A longer run is ordered in pieces.
const MAX_RELATIONS: usize = 48;

pub(super) struct Relation {
    pub node: Node,
    pub attachment: Option<Attachment>,
}

/// How the right side of a left, semi, anti or mark join is joined: by itself, to rows that have all
/// that its conditions read. So it may move among inner joins freely.
pub(super) struct Attachment {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    pub needs: Set,
}

/// An expression over one relation.
pub(super) struct Member {
    pub relation: Set,
    pub expr: Expr,
    pub estimate: ColumnEstimate,
}

#[derive(Default)]
pub(super) struct Graph {
    pub relations: Vec<Relation>,
    /// The members of a class are all equal, and each is over a different relation.
    pub classes: Vec<Vec<Member>>,
    /// The other conditions, with the relations that they read.
    pub conditions: Vec<(Expr, Set)>,
    owners: HashMap<Id, usize>,
}

/// Whether `node` is a join that can move, under nothing but filters.
pub(super) fn starts_at(mut node: &Node) -> bool {
    let is_steady = |conditions: &[Expr]| !conditions.iter().any(Expr::is_volatile);
    loop {
        node = match &node.op {
            Op::Filter(conditions) if is_steady(conditions) => &node.inputs[0],
            Op::Join(join) => return join.kind != JoinKind::Full && is_steady(&join.on),
            _ => return false,
        };
    }
}

impl Graph {
    pub fn of<'a>(node: Node, orderer: &'a mut Orderer) -> Result<(Self, &'a Columns)> {
        let (mut graph, mut pending) = (Self::default(), Vec::new());
        graph.take_apart(node, 0, &mut pending, orderer)?;
        pending.into_iter().for_each(|condition| graph.add_condition(condition, orderer.columns));
        Ok((graph, orderer.columns))
    }

    /// `waiting` counts the relations that are yet to come, to the right of `node`.
    #[recursive::recursive]
    fn take_apart(
        &mut self,
        mut node: Node,
        waiting: usize,
        pending: &mut Vec<Expr>,
        orderer: &mut Orderer,
    ) -> Result<()> {
        if !starts_at(&node) || self.relations.len() + waiting >= MAX_RELATIONS {
            return self.add_relation(node, orderer);
        }
        let (first, left) = (self.relations.len(), node.inputs.remove(0));
        self.take_apart(left, waiting + node.inputs.len(), pending, orderer)?;
        match node.op {
            Op::Filter(conditions) => pending.extend(conditions),
            Op::Join(Join { kind: JoinKind::Inner, on, .. }) => {
                self.take_apart(node.inputs.remove(0), waiting, pending, orderer)?;
                pending.extend(on);
            }
            Op::Join(Join { kind, on: conditions, .. }) => {
                let last = self.relations.len();
                self.add_relation(node.inputs.remove(0), orderer)?;
                if let JoinKind::Mark(mark) = kind {
                    self.owners.insert(mark, last);
                    orderer.columns.set_estimate(mark, ColumnEstimate::unknown(2.0));
                }
                let left: Set = (first..last).map(|index| 1 << index).sum();
                let read = conditions.iter().fold(0, |set, c| set | self.reads(c)) & left;
                let needs = if read == 0 { left } else { read };
                self.relations[last].attachment = Some(Attachment { kind, conditions, needs });
            }
            _ => unreachable!("a run has only filters and joins"),
        }
        Ok(())
    }

    fn add_relation(&mut self, node: Node, orderer: &mut Orderer) -> Result<()> {
        let (node, index) = (orderer.order(node)?, self.relations.len());
        self.owners.extend(node.visible().into_iter().map(|column| (column, index)));
        self.relations.push(Relation { node, attachment: None });
        Ok(())
    }

    fn reads(&self, expr: &Expr) -> Set {
        let owners = reads(expr).into_iter().filter_map(|column| self.owners.get(&column));
        owners.fold(0, |set, index| set | 1 << index)
    }

    pub fn relation(&self, single: Set) -> &Relation {
        &self.relations[single.trailing_zeros() as usize]
    }

    fn member(&self, expr: &Expr, columns: &Columns) -> Option<Member> {
        let relation = Some(self.reads(expr)).filter(|set| set.is_power_of_two())?;
        let estimate = ColumnEstimate::of(expr, self.relation(relation).node.rows, columns);
        Some(Member { relation, expr: expr.clone(), estimate })
    }

    /// The two sides of an equality between two relations.
    pub fn sides(
        &self,
        condition: &Expr,
        operators: &[Operator],
        columns: &Columns,
    ) -> Option<[Member; 2]> {
        let Expr::BinaryExpr(binary) = condition else { return None };
        operators.contains(&binary.op).then_some(())?;
        let [a, b] = [self.member(&binary.left, columns)?, self.member(&binary.right, columns)?];
        (a.relation != b.relation).then_some([a, b])
    }

    fn is_inner(&self, single: Set) -> bool {
        self.relation(single).attachment.is_none()
    }

    fn add_condition(&mut self, condition: Expr, columns: &mut Columns) {
        match self.sides(&condition, &[Operator::Eq], columns) {
            Some([a, b]) if self.is_inner(a.relation) && self.is_inner(b.relation) => {
                self.equate(a, b, columns);
            }
            _ => self.add_other_condition(condition, columns),
        }
    }

    fn add_other_condition(&mut self, condition: Expr, columns: &mut Columns) {
        // The first relation is never an attached one, so a constant condition can go there.
        let reads = self.reads(&condition).max(1);
        if !(reads.is_power_of_two() && self.is_inner(reads)) {
            return self.conditions.push((condition, reads));
        }
        let node = &mut self.relations[reads.trailing_zeros() as usize].node;
        let conditions = vec![condition];
        let rows = selectivity::filtered(node.rows, &conditions, columns);
        *node = Node { rows, ..std::mem::take(node).filtered(conditions) };
    }

    fn equate(&mut self, a: Member, b: Member, columns: &mut Columns) {
        let holds =
            |class: &Vec<Member>| class.iter().any(|m| m.expr == a.expr || m.expr == b.expr);
        let known: Vec<_> = self.classes.extract_if(.., |class| holds(class)).flatten().collect();
        let mut class: Vec<Member> = Vec::new();
        for member in known.into_iter().chain([a, b]) {
            match class.iter().find(|other| other.relation == member.relation) {
                None => class.push(member),
                Some(other) if other.expr == member.expr => {}
                Some(other) => {
                    self.add_other_condition(other.expr.clone().eq(member.expr), columns)
                }
            }
        }
        self.classes.push(class);
    }
}
