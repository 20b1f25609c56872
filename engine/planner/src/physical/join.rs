//! Joins, and the filters that they hand to scans.

use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use skep_expr::balanced;
use skep_operators::{self as operators, JoinSpec, KeyFilter, drops_unmatched_probe_rows};

use super::rows::Rows;
use super::{Builder, KeyFilters};
use crate::columns::{Id, Ids};
use crate::expression::{equated, operands, reads};
use crate::node::{Join, JoinKind, Node};

/// A join's conditions, by how the operator checks them.
#[derive(Default)]
struct Conditions {
    /// Over the build side and over the probe side.
    keys: Vec<[Expr; 2]>,
    nulls_equal: bool,
    others: Vec<Expr>,
}

impl Conditions {
    fn new(on: Vec<Expr>, build: &Ids) -> Self {
        let is_over = |expr: &Expr, is_build: bool| {
            let ids = reads(expr);
            !ids.is_empty() && ids.iter().all(|id| build.contains(id) == is_build)
        };
        let key = |condition: &Expr, equality| {
            let [a, b] = operands(condition, equality).filter(|_| !condition.is_volatile())?;
            let mut orders = [[a, b], [b, a]].into_iter();
            orders
                .find(|[a, b]| is_over(a, true) && is_over(b, false))
                .map(|key| key.map(Expr::clone))
        };
        let (mut conditions, mut plain) = (Self::default(), Vec::new());
        for condition in on {
            if let Some(key) = key(&condition, Operator::Eq) {
                plain.push(key);
            } else if let Some(key) = key(&condition, Operator::IsNotDistinctFrom) {
                conditions.keys.push(key);
            } else {
                conditions.others.push(condition);
            }
        }
        conditions.nulls_equal = !conditions.keys.is_empty();
        if conditions.nulls_equal {
            conditions.others.extend(plain.iter().map(|[_, probe]| probe.clone().is_not_null()));
        }
        conditions.keys.extend(plain);
        conditions
    }
}

/// The filters from above for the left and the right input. One on a key goes to both sides: the
/// rows that it takes from the right could have matched only rows that it takes from the left.
fn filters_for_inputs(join: &Join, left: &Ids, above: KeyFilters) -> [KeyFilters; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    for (id, filter) in above {
        let is_left = left.contains(&id);
        if join.kind == JoinKind::Full || (!is_left && join.kind != JoinKind::Inner) {
            continue;
        }
        let equal = join.on.iter().filter_map(equated).filter(|pair| pair.contains(&id)).flatten();
        let others = equal.filter(|other| left.contains(other) != is_left);
        sides[usize::from(is_left)].extend(others.map(|other| (other, filter.clone())));
        sides[usize::from(!is_left)].push((id, filter));
    }
    sides
}

impl Builder<'_> {
    pub(super) fn join(
        &mut self,
        join: Join,
        mut inputs: Vec<Node>,
        read: &[Id],
        above: KeyFilters,
    ) -> Result<Rows> {
        let mut filters = filters_for_inputs(&join, &inputs[0].visible(), above);
        let (mut kind, mark) = match join.kind {
            JoinKind::Inner => (JoinType::Inner, None),
            JoinKind::Left => (JoinType::Left, None),
            JoinKind::Full => (JoinType::Full, None),
            JoinKind::Semi => (JoinType::LeftSemi, None),
            JoinKind::Anti => (JoinType::LeftAnti, None),
            JoinKind::Mark(mark) => (JoinType::LeftMark, Some(mark)),
        };
        if !join.builds_left {
            kind = kind.swap();
            inputs.reverse();
            filters.reverse();
        }
        let (probe, build, [build_filters, mut probe_filters]) =
            (inputs.remove(1), inputs.remove(0), filters);
        let Conditions { keys, nulls_equal, others } = Conditions::new(join.on, &build.visible());
        let mut key_filters = Vec::new();
        if self.rewrites.join_filters
            && !self.rewrites.for_cluster
            && drops_unmatched_probe_rows(kind)
        {
            for (position, id) in
                keys.iter().enumerate().filter_map(|(at, key)| Some((at, Id::of(&key[1])?)))
            {
                let filter = KeyFilter::default();
                probe_filters.push((id, filter.clone()));
                key_filters.push((position, filter));
            }
        }
        let mut build = self.reading(read, |this| this.node(build, build_filters))?;
        let mut probe = self.reading(read, |this| this.node(probe, probe_filters))?;
        key_filters.retain(|(_, filter)| filter.is_used());

        let sources = |ids: &[Id], side| {
            let source = move |(index, &id)| (id, ColumnIndex { index, side });
            ids.iter().enumerate().map(source).collect::<Vec<_>>()
        };
        let mut all =
            [sources(&build.columns, JoinSide::Left), sources(&probe.columns, JoinSide::Right)]
                .concat();
        all.extend(mark.map(|mark| (mark, ColumnIndex { index: 0, side: JoinSide::None })));
        let picked = |is_wanted: &dyn Fn(Id) -> bool| -> (Vec<_>, Vec<_>) {
            all.iter().filter(|(id, _)| is_wanted(*id)).cloned().unzip()
        };
        let residual = match others.is_empty() {
            true => None,
            false => {
                let condition = balanced(Operator::And, others);
                let read = reads(&condition);
                let (ids, sources) = picked(&|id| read.binary_search(&id).is_ok());
                let condition = self.scope(&ids)?.expr(&condition)?;
                Some(JoinFilter::new(condition, sources, self.columns.schema(&ids)))
            }
        };
        let (columns, outputs) = picked(&|id| self.is_read(id));
        let spec = JoinSpec {
            kind,
            build_keys: self.scope(&build.columns)?.exprs(keys.iter().map(|key| &key[0]))?,
            probe_keys: self.scope(&probe.columns)?.exprs(keys.iter().map(|key| &key[1]))?,
            schema: self.columns.schema(&columns),
            nulls_equal,
            residual,
            outputs,
            key_filters,
            is_partitioned: self.rewrites.for_cluster,
        };
        if spec.is_partitioned {
            build = build.dealt_out(&spec.build_keys, self.threads)?;
            probe = probe.dealt_out(&spec.probe_keys, self.threads)?;
        }
        Ok(Rows { plan: operators::join(build.plan, probe.plan, spec), columns })
    }
}
