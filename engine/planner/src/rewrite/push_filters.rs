//! Moves filters and limits toward the scans.

use datafusion::common::{HashMap, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use skep_expr::balanced;

use crate::Rewrites;
use crate::columns::{Columns, Id, Ids};
use crate::expression::{
    conjuncts, each_part, has_subquery, implied, not_null_under, reads, reads_only, simplify, size,
    strict_in, substitute, without_repeats,
};
use crate::node::{Definition, Node, Op, Query, Window};

/// A filter is not restated in a definition that makes it larger than this.
const MOST_PARTS: usize = 48;

pub(crate) fn push_filters(query: &mut Query, rewrites: Rewrites) -> Result<()> {
    let wanted = vec![Vec::new(); query.parts.len()];
    let mut pusher =
        Pusher { columns: &query.columns, derives: rewrites.derived_filters, rewrites, wanted };
    for (index, part) in query.parts.iter_mut().enumerate().rev() {
        // A shared part need only have the rows that one of its readers wants.
        let wanted = std::mem::take(&mut pusher.wanted[index]);
        let mut demand = Demand::default();
        if pusher.derives
            && !wanted.is_empty()
            && wanted.iter().map(size).sum::<usize>() < 10 * MOST_PARTS
        {
            demand.add(conjuncts(simplify(balanced(Operator::Or, wanted))?));
        }
        part.root = pusher.push(std::mem::take(&mut part.root), demand)?;
    }
    Ok(())
}

/// What the nodes above want of a node's rows.
#[derive(Default)]
pub(super) struct Demand {
    /// To be applied. None is volatile.
    pub filters: Vec<Expr>,
    /// Rows with a NULL in one of these are dropped above anyway.
    pub not_null: Ids,
}

impl Demand {
    pub fn add(&mut self, filters: Vec<Expr>) {
        self.not_null.extend(filters.iter().flat_map(not_null_under));
        self.filters.extend(filters);
    }

    fn of(filters: Vec<Expr>) -> Self {
        let mut demand = Self::default();
        demand.add(filters);
        demand
    }
}

pub(super) struct Pusher<'a> {
    pub columns: &'a Columns,
    pub derives: bool,
    rewrites: Rewrites,
    /// For each shared part, the condition of each of its readers.
    wanted: Vec<Vec<Expr>>,
}

impl Pusher<'_> {
    #[recursive::recursive]
    pub fn push(&mut self, mut node: Node, mut demand: Demand) -> Result<Node> {
        // A condition that is true is never kept, so a constant one lets no row pass.
        if demand.filters.iter().any(|filter| filter.as_literal().is_some()) {
            let columns = node.visible().into_iter().collect();
            return Ok(Node::new(Op::Values { columns, rows: vec![] }, vec![]));
        }
        let (below, staying) = match &mut node.op {
            Op::Join(_) => return self.push_into_join(node, demand),
            Op::Union(_) => return self.push_into_union(node, demand),
            Op::Filter(conditions) => {
                let (volatile, movable) = conditions.drain(..).partition(Expr::is_volatile);
                let later = std::mem::take(&mut demand.filters);
                demand.add(movable);
                demand.filters.extend(later);
                return Ok(self.push(node.inputs.remove(0), demand)?.filtered(volatile));
            }
            Op::Scan(scan) => {
                scan.filters.extend(self.with_single_column_filters(demand.filters));
                return Ok(node);
            }
            Op::Values { .. } => return Ok(node.filtered(demand.filters)),
            Op::Shared { part, columns } => {
                let sources: HashMap<_, _> = columns.iter().copied().collect();
                let all = balanced(Operator::And, demand.filters.clone());
                let source = |id| sources.get(&id).map(|&source| self.columns.expr(source));
                // A scalar subquery may itself read the shared part.
                let wanted = match has_subquery(&all) {
                    true => balanced(Operator::And, vec![]),
                    false => substitute(all, source)?,
                };
                self.wanted[*part].push(wanted);
                return Ok(node.filtered(demand.filters));
            }
            Op::Compute(definitions) => self.through_definitions(definitions, demand)?,
            Op::Sort { .. } => (demand, vec![]),
            Op::Barrier => {
                let (below, staying) = demand.filters.into_iter().partition(only_compares);
                (Demand { filters: below, ..demand }, staying)
            }
            Op::Aggregate(aggregate) if aggregate.sets.is_none() && !aggregate.keys.is_empty() => {
                self.on_keys(&aggregate.keys, demand)
            }
            Op::Window(window) => {
                window.top =
                    top_ranks(window, &demand.filters).filter(|_| self.rewrites.window_top);
                self.on_keys(&window.partition_by, demand)
            }
            Op::Unnest { element, .. } => {
                let (staying, below) =
                    demand.filters.into_iter().partition(|f| reads(f).contains(element));
                (Demand { filters: below, ..demand }, staying)
            }
            Op::Aggregate(_) | Op::Limit { .. } | Op::Custom { .. } => {
                (Demand::default(), demand.filters)
            }
        };
        let mut input = self.push(node.inputs.remove(0), below)?;
        if let Op::Limit { skip, fetch: Some(fetch) } = node.op {
            push_limit(&mut input, skip.saturating_add(fetch));
        }
        Ok(input.over(node.op).filtered(without_repeats(staying)))
    }

    /// Conditions on `ids` that follow from `filter`, which reads other columns too.
    pub fn derived(&self, filter: &Expr, ids: &Ids) -> Vec<Expr> {
        let implied = self.derives.then(|| implied(filter, ids)).flatten();
        implied.map(conjuncts).unwrap_or_default()
    }

    /// A scan tests one column at a time without decoding it.
    fn with_single_column_filters(&self, mut filters: Vec<Expr>) -> Vec<Expr> {
        let mut more = Vec::new();
        for filter in &filters {
            let ids = reads(filter);
            if (2..=4).contains(&ids.len()) {
                more.extend(ids.into_iter().flat_map(|id| self.derived(filter, &Ids::from([id]))));
            }
        }
        filters.extend(more);
        without_repeats(filters)
    }

    /// For a node whose groups of rows with equal `keys` have no effect on one another.
    fn on_keys(&self, keys: &[Id], mut demand: Demand) -> (Demand, Vec<Expr>) {
        let keys: Ids = keys.iter().copied().collect();
        let (mut below, staying): (Vec<_>, Vec<_>) =
            demand.filters.into_iter().partition(|filter| reads_only(filter, &keys));
        below.extend(staying.iter().flat_map(|filter| self.derived(filter, &keys)));
        demand.not_null.retain(|id| keys.contains(id));
        (Demand { filters: below, ..demand }, staying)
    }

    fn through_definitions(
        &self,
        definitions: &[Definition],
        demand: Demand,
    ) -> Result<(Demand, Vec<Expr>)> {
        let values: HashMap<_, _> = definitions.iter().map(|(id, value)| (*id, value)).collect();
        let (mut below, mut staying) = (Demand::default(), Vec::new());
        for id in demand.not_null {
            below.not_null.extend(values.get(&id).map_or(vec![id], |value| strict_in(value)));
        }
        for filter in demand.filters {
            let used: Vec<_> = reads(&filter).iter().filter_map(|id| values.get(id)).collect();
            let growth: usize = used.iter().map(|value| size(value) - 1).sum();
            if used.is_empty() {
                below.filters.push(filter);
            } else if used.iter().any(|value| value.is_volatile())
                || (growth > 0 && growth + size(&filter) > MOST_PARTS)
            {
                staying.push(filter);
            } else {
                let restated = substitute(filter, |id| values.get(&id).copied().cloned())?;
                below.add(conjuncts(simplify(restated)?));
            }
        }
        Ok((below, staying))
    }

    fn push_into_union(&mut self, mut node: Node, demand: Demand) -> Result<Node> {
        let Op::Union(columns) = &mut node.op else { unreachable!("the node is a union") };
        let positions: HashMap<_, _> =
            columns.iter().map(|column| column.0).zip(0_usize..).collect();
        let mut inputs = Vec::new();
        for (branch, input) in std::mem::take(&mut node.inputs).into_iter().enumerate() {
            let source = |id| Some(self.columns.expr(columns[*positions.get(&id)?].1[branch]));
            let filters = demand.filters.iter().map(|filter| substitute(filter.clone(), source));
            inputs.push(self.push(input, Demand::of(filters.collect::<Result<_>>()?))?);
        }
        if !inputs.iter().all(has_no_rows) {
            let kept: Vec<_> = inputs.iter().map(|input| !has_no_rows(input)).collect();
            for (_, sources) in columns {
                let mut kept = kept.iter();
                sources.retain(|_| kept.next() == Some(&true));
            }
            inputs.retain(|input| !has_no_rows(input));
        }
        Ok(Node { inputs, ..node })
    }
}

/// Whether a filter can do nothing with a row but keep or drop it.
fn only_compares(filter: &Expr) -> bool {
    let mut compares = true;
    each_part(filter, |part| {
        compares &= match part {
            Expr::BinaryExpr(BinaryExpr { op, .. }) => {
                op.is_logic_operator() || op.negate().is_some()
            }
            Expr::Column(_) | Expr::Literal(..) | Expr::InList(_) | Expr::Not(_) => true,
            // The analyzer uses DataFusion's casts only to widen.
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Cast(_) => true,
            _ => false,
        }
    });
    compares
}

fn has_no_rows(mut node: &Node) -> bool {
    while matches!(node.op, Op::Compute(_) | Op::Filter(_)) {
        node = &node.inputs[0];
    }
    node.is_empty()
}

#[recursive::recursive]
fn push_limit(node: &mut Node, rows: usize) {
    let lower = |fetch: &mut Option<usize>| *fetch = Some(fetch.map_or(rows, |own| own.min(rows)));
    match &mut node.op {
        Op::Sort { fetch, .. } => lower(fetch),
        Op::Scan(scan) => lower(&mut scan.fetch),
        Op::Compute(_) | Op::Union(_) | Op::Barrier => {
            node.inputs.iter_mut().for_each(|i| push_limit(i, rows))
        }
        _ => {}
    }
}

/// The greatest rank that `filters` keep, if the window has only calls that rank.
fn top_ranks(window: &Window, filters: &[Expr]) -> Option<usize> {
    const MOST_RANKS: usize = 10_000;
    let ranks = |(_, call): &Definition| matches!(call, Expr::WindowFunction(call) if matches!(call.fun.name(), "row_number" | "rank"));
    if window.order_by.is_empty() || !window.calls.iter().all(ranks) {
        return None;
    }
    let bound = |filter: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
        let (Expr::Cast(cast), &ScalarValue::Int32(Some(bound))) = (&**left, right.as_literal()?)
        else {
            return None;
        };
        let rank = Id::of(&cast.expr)?;
        let is_bounded = matches!(op, Operator::Eq | Operator::Lt | Operator::LtEq);
        (is_bounded && window.calls.iter().any(|call| call.0 == rank))
            .then_some(bound.max(1) as usize)
    };
    filters.iter().filter_map(bound).min().filter(|&ranks| ranks <= MOST_RANKS)
}
