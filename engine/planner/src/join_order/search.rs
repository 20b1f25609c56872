//! Finds the cheapest tree of joins for a graph: greedily while there are many relations, then by
//! trying every way to split each subset of those that remain.

use std::rc::Rc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Operator};

use super::graph::{Graph, Member, Set};
use crate::columns::Columns;
use crate::estimate::ColumnEstimate;
use crate::node::{Join, JoinKind, Node, Op};
use crate::selectivity::UNKNOWN;

const EXHAUSTIVE_UP_TO: usize = 9;
// The work for a row, next to that of one row of output.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.3;
/// For each row found by several keys, which cannot be looked up by position.
const HASH_COST: f64 = 4.0;
const PAIR_COST: f64 = 1.0;

struct Tree {
    set: Set,
    rows: f64,
    cost: f64,
    /// An attached relation is the second.
    sides: Option<[Rc<Tree>; 2]>,
}

/// An equality between two relations.
type Key = [(Set, ColumnEstimate); 2];

struct Search {
    graph: Graph,
    attached: Set,
    /// For each attached relation, the equalities among its conditions.
    attachment_keys: Vec<Vec<Key>>,
    /// For each of the graph's other conditions, whether it is an equality.
    condition_keys: Vec<Option<Key>>,
}

pub(super) fn best_plan((graph, columns): (Graph, &Columns)) -> Result<Node> {
    let key = |condition: &Expr| {
        let sides =
            graph.sides(condition, &[Operator::Eq, Operator::IsNotDistinctFrom], columns)?;
        Some(sides.map(|side| (side.relation, side.estimate)))
    };
    let (mut attached, mut attachment_keys, mut trees) = (0, Vec::new(), Vec::new());
    for (index, relation) in graph.relations.iter().enumerate() {
        let conditions = relation.attachment.iter().flat_map(|attachment| &attachment.conditions);
        attachment_keys.push(conditions.filter_map(key).collect());
        attached |= Set::from(relation.attachment.is_some()) << index;
        let rows = relation.node.rows;
        trees.push(Rc::new(Tree { set: 1 << index, rows, cost: 0.0, sides: None }));
    }
    let condition_keys = graph.conditions.iter().map(|(condition, _)| key(condition)).collect();
    let mut search = Search { graph, attached, attachment_keys, condition_keys };

    while trees.len() > EXHAUSTIVE_UP_TO && search.join_best_pair(&mut trees) {}
    let best =
        search.exhaustive(&trees).ok_or_else(|| internal_datafusion_err!("no join order"))?;
    Ok(search.plan(&best))
}

/// By how much equalities divide the number of pairs of rows.
fn divisor(keys: impl Iterator<Item = [ColumnEstimate; 2]>) -> Option<f64> {
    let (mut product, mut largest, mut table_rows) = (1.0, 0.0_f64, [0.0_f64; 2]);
    for [a, b] in keys {
        let values = a.distinct.max(b.distinct).max(a.domain.min(b.domain));
        product *= values;
        largest = largest.max(values);
        table_rows = [table_rows[0].max(a.table_rows), table_rows[1].max(b.table_rows)];
    }
    // The parts of a compound key are not independent: together they pick one row of a table.
    (largest > 0.0).then(|| product.min(table_rows[0].min(table_rows[1]).max(largest)))
}

/// The member of a class that stands for it among `set`.
fn representative(class: &[Member], set: Set) -> Option<&Member> {
    let members = class.iter().filter(|member| member.relation & set != 0);
    members.min_by(|a, b| a.estimate.distinct.total_cmp(&b.estimate.distinct))
}

impl Search {
    fn is_attached(&self, set: Set) -> bool {
        set.is_power_of_two() && set & self.attached != 0
    }

    fn class_keys(&self, a: Set, b: Set) -> impl Iterator<Item = [&Member; 2]> {
        (self.graph.classes.iter())
            .filter_map(move |class| Some([representative(class, a)?, representative(class, b)?]))
    }

    /// The positions of the conditions that can be checked once `a` and `b` are joined, and not
    /// before.
    fn new_conditions(&self, a: Set, b: Set) -> impl Iterator<Item = usize> {
        let checked = |reads: Set, side: Set| reads & !side == 0 && !self.is_attached(side);
        (self.graph.conditions.iter().enumerate())
            .filter(move |&(_, &(_, reads))| {
                reads & !(a | b) == 0 && !checked(reads, a) && !checked(reads, b)
            })
            .map(|(index, _)| index)
    }

    fn join(&self, a: &Rc<Tree>, b: &Rc<Tree>) -> Option<Tree> {
        let (a, b) = if self.is_attached(a.set) { (b, a) } else { (a, b) };
        let oriented = |[x, y]: Key| if x.0 & a.set != 0 { [x.1, y.1] } else { [y.1, x.1] };
        let conditions = || self.new_conditions(a.set, b.set).map(|at| self.condition_keys[at]);
        let (rows, divisor) = if self.is_attached(b.set) {
            let attachment = self.graph.relation(b.set).attachment.as_ref()?;
            if self.is_attached(a.set) || attachment.needs & !a.set != 0 {
                return None;
            }
            let keys = &self.attachment_keys[b.set.trailing_zeros() as usize];
            let divisor = divisor(keys.iter().copied().map(oriented));
            let matches = b.rows / divisor.unwrap_or(1.0);
            let rows = match attachment.kind {
                JoinKind::Left => a.rows * matches.max(1.0),
                JoinKind::Semi => a.rows * matches.min(0.9),
                JoinKind::Mark(_) => a.rows,
                _ => a.rows * (1.0 - matches).max(0.5),
            };
            (rows * UNKNOWN.powi(conditions().count() as i32), divisor)
        } else {
            let keys = self.class_keys(a.set, b.set).map(|pair| pair.map(|m| m.estimate));
            let divisor = divisor(keys.chain(conditions().flatten().map(oriented)));
            let others = conditions().filter(Option::is_none).count();
            (a.rows * b.rows / divisor.unwrap_or(1.0) * UNKNOWN.powi(others as i32), divisor)
        };
        let has_several_keys = self.class_keys(a.set, b.set).nth(1).is_some();
        let hashing = if has_several_keys { HASH_COST * rows.min(a.rows.max(b.rows)) } else { 0.0 };
        let work = hashing
            + match divisor {
                Some(_) => BUILD_COST * a.rows.min(b.rows) + PROBE_COST * a.rows.max(b.rows),
                // An estimate of one row may be far off, and then a product is ruinous.
                None => PAIR_COST * (a.rows + 10.0) * (b.rows + 10.0),
            };
        let rows = rows.clamp(1.0, 1e30);
        let (set, cost) = (a.set | b.set, a.cost + b.cost + work + rows);
        Some(Tree { set, rows, cost, sides: Some([Rc::clone(a), Rc::clone(b)]) })
    }

    fn join_best_pair(&self, trees: &mut Vec<Rc<Tree>>) -> bool {
        let pairs = trees.iter().enumerate().flat_map(|(index, a)| {
            trees[..index].iter().filter_map(move |b| {
                let tree = self.join(a, b)?;
                // Joins that drop rows come first, whatever their size.
                let growth = tree.rows / a.rows.max(b.rows);
                Some(((growth > 1.01, tree.cost - a.cost - b.cost), tree))
            })
        });
        let best = pairs.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let Some((_, best)) = best else { return false };
        trees.retain(|tree| tree.set & best.set == 0);
        trees.push(Rc::new(best));
        true
    }

    fn exhaustive(&self, trees: &[Rc<Tree>]) -> Option<Rc<Tree>> {
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << trees.len()];
        for subset in 1..best.len() {
            if subset.is_power_of_two() {
                best[subset] = Some(Rc::clone(&trees[subset.trailing_zeros() as usize]));
                continue;
            }
            let next = |&part: &usize| Some((part - 1) & subset).filter(|&next| next > subset / 2);
            best[subset] = std::iter::successors(next(&subset), next)
                .filter_map(|part| self.join(best[subset ^ part].as_ref()?, best[part].as_ref()?))
                .min_by(|a, b| a.cost.total_cmp(&b.cost))
                .map(Rc::new);
        }
        best.pop()?
    }

    fn plan(&mut self, tree: &Tree) -> Node {
        let Some([a, b]) = &tree.sides else {
            return std::mem::take(
                &mut self.graph.relations[tree.set.trailing_zeros() as usize].node,
            );
        };
        let mut later: Vec<_> = self
            .new_conditions(a.set, b.set)
            .map(|at| self.graph.conditions[at].0.clone())
            .collect();
        let (kind, on) = match &self.graph.relation(b.set).attachment {
            Some(attachment) if self.is_attached(b.set) => {
                (attachment.kind, attachment.conditions.clone())
            }
            _ => {
                let keys = self.class_keys(a.set, b.set);
                let keys = keys.map(|[a, b]| a.expr.clone().eq(b.expr.clone()));
                (JoinKind::Inner, keys.chain(later.drain(..)).collect())
            }
        };
        let op = Op::Join(Join { kind, on, builds_left: a.rows < b.rows });
        Node { op, inputs: vec![self.plan(a), self.plan(b)], rows: tree.rows }.filtered(later)
    }
}
