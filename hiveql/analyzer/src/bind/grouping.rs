//! GROUP BY, grouping sets and the aggregates over them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, Operator, binary_expr, cast, lit};
use skep_expr::Typed;
use skep_model::{HiveType, HiveVersion, Result, bail, error};
use skep_syntax::ast::{self, ExprKind};

use super::call::any_part;
use super::clause::position_alias;
use super::{Binder, Clause};
use crate::analyzer::Planner;
use crate::plan::{self, Named, Plan};
use crate::subquery::Subquery;

/// GROUPING__ID has a bit for each key.
const MAX_KEYS_IN_SETS: usize = 64;
const MAX_SETS: usize = 4096;

struct Key {
    /// Over the input's columns.
    value: Typed,
    /// Where it is after grouping.
    column: Column,
}

pub(super) struct Grouping {
    keys: Vec<Key>,
    /// The kinds of expression, other than names, that a key has: only these can match one.
    key_kinds: Vec<Discriminant<ExprKind>>,
    /// Positions in `keys`.
    sets: Option<Vec<Vec<usize>>>,
    /// Holds DataFusion's id of a row's set.
    set_id: Column,
    /// A subquery in HAVING may add to these, while it sees the rest.
    aggregates: RefCell<Aggregates>,
}

#[derive(Default)]
struct Aggregates {
    calls: Vec<Named>,
    columns: HashMap<Expr, Column>,
    /// Those in keys and in the arguments of aggregates.
    subqueries: Vec<Subquery>,
}

impl Grouping {
    fn position(&self, value: &Typed) -> Option<usize> {
        self.keys.iter().position(|key| key.value == *value)
    }

    /// The key that equals `value`, as clauses after grouping see it.
    pub fn key(&self, value: &Typed) -> Option<Typed> {
        let key = &self.keys[self.position(value)?];
        Some(Typed::new(key.column.clone().into(), key.value.ty.clone()))
    }

    fn add_key(&mut self, planner: &Planner, value: Typed) -> usize {
        self.position(&value).unwrap_or_else(|| {
            let name = value.expr.try_as_col().map_or("key", |column| &column.name);
            self.keys.push(Key { column: planner.fresh_column(name), value });
            self.keys.len() - 1
        })
    }

    /// Sets aside the aggregate calls in `value`, and returns what is left of it.
    pub fn add_aggregates(
        &self,
        planner: &Planner,
        value: Typed,
        subqueries: Vec<Subquery>,
    ) -> Result<Typed> {
        let Aggregates { calls, columns, subqueries: all } = &mut *self.aggregates.borrow_mut();
        all.extend(subqueries);
        let rest = value.expr.transform_up(|node| {
            let Expr::AggregateFunction(call) = &node else { return Ok(Transformed::no(node)) };
            let column = columns.entry(node.clone()).or_insert_with(|| {
                let column = planner.fresh_column(call.func.name());
                calls.push((node.clone(), column.clone()));
                column
            });
            Ok(Transformed::yes(column.clone().into()))
        })?;
        Ok(Typed::new(rest.data, value.ty))
    }

    /// Whether `column` is a key or an aggregate of these groups.
    pub fn has_column(&self, column: &Column) -> bool {
        self.keys.iter().any(|key| key.column == *column)
            || self.aggregates.borrow().calls.iter().any(|(_, result)| result == column)
    }

    /// The keys that are in some set, in the order of the bits of DataFusion's id.
    fn keys_in_sets(&self) -> Vec<usize> {
        let mut order = Vec::new();
        for &key in self.sets.iter().flatten().flatten() {
            if !order.contains(&key) {
                order.push(key);
            }
        }
        order
    }

    /// A number with a bit for each of `keys`, the last lowest, set where the row's set lacks it.
    fn bits(&self, keys: &[usize]) -> Typed {
        if self.sets.is_none() {
            return Typed::bigint(0);
        }
        let order = self.keys_in_sets();
        let bits = keys.iter().rev().enumerate().map(|(place, key)| {
            let bit = match order.iter().rev().position(|other| other == key) {
                Some(shift) => {
                    let id = Expr::from(self.set_id.clone());
                    cast((id >> lit(shift as u64)) & lit(1_u64), DataType::Int64)
                }
                None => lit(1_i64),
            };
            bit << lit(place as i64)
        });
        let number = bits.reduce(|a, b| binary_expr(a, Operator::BitwiseOr, b));
        Typed::new(number.unwrap_or(lit(0_i64)), HiveType::BigInt)
    }

    /// GROUPING__ID.
    pub fn id(&self, planner: &Planner) -> Result<Typed> {
        sized(planner, self.bits(&(0..self.keys.len()).collect::<Vec<_>>()))
    }

    fn plan(self, planner: &Planner, input: Plan) -> Result<Plan> {
        let Aggregates { mut calls, subqueries, .. } = self.aggregates.take();
        let input = planner.attach_subqueries(input, subqueries)?;
        let in_sets = self.keys_in_sets();
        let (mut computed, mut absent) = (Vec::new(), Vec::new());
        for (index, Key { value, column }) in self.keys.iter().enumerate() {
            if self.sets.is_none() || in_sets.contains(&index) {
                computed.push((skep_expr::grouping_key(value.clone()).expr, column.clone()));
            } else {
                absent.push((Typed::null(value.ty.clone()).expr, column.clone()));
            }
        }
        let mut keys: Vec<Expr> = computed.iter().map(|(_, key)| key.clone().into()).collect();
        if keys.is_empty() && calls.is_empty() {
            calls.push((count_all().unalias(), planner.fresh_column("count")));
        }
        if let Some(sets) = self.sets.as_ref().filter(|_| !in_sets.is_empty()) {
            let column = |&key: &usize| Expr::from(self.keys[key].column.clone());
            let sets = sets.iter().map(|set| set.iter().map(column).collect()).collect();
            keys = vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))];
        }
        let grouped = plan::aggregate(plan::extend(input, computed)?, keys, calls)?;
        if in_sets.is_empty() {
            return plan::extend(grouped, absent);
        }
        // Every aggregate node calls its id by the same name, so it must not get past this one.
        let id = Expr::Column(Column::new_unqualified(Aggregate::INTERNAL_GROUPING_ID));
        let mut kept = plan::columns(&grouped);
        kept.retain(|column| *column != id);
        kept.push(cast(id, DataType::UInt64).alias(self.set_id.name));
        plan::extend(plan::select(grouped, kept)?, absent)
    }
}

/// Grouping numbers are INT in Hive 2 and BIGINT since.
fn sized(planner: &Planner, number: Typed) -> Result<Typed> {
    match planner.context.version {
        HiveVersion::V2 => planner.assign(number, &HiveType::Int),
        _ => Ok(number),
    }
}

impl Binder<'_> {
    /// Makes the clauses after WHERE see groups. Without GROUP BY, all rows are one group.
    pub fn group_by(
        &mut self,
        group_by: Option<&ast::GroupBy>,
        items: &[ast::SelectItem],
    ) -> Result<()> {
        let mut grouping = Grouping {
            keys: Vec::new(),
            key_kinds: Vec::new(),
            sets: None,
            set_id: self.planner.fresh_column("set"),
            aggregates: RefCell::default(),
        };
        if let Some(group_by) = group_by {
            let mut bind_keys = |exprs: &[ast::Expr]| -> Result<Vec<usize>> {
                exprs.iter().map(|expr| self.group_key(&mut grouping, expr, items)).collect()
            };
            let keys = bind_keys(&group_by.keys)?;
            let sets: Option<Vec<Vec<usize>>> = match &group_by.grouping {
                ast::Grouping::Plain => None,
                ast::Grouping::Rollup => {
                    Some((0..=keys.len()).rev().map(|count| keys[..count].to_vec()).collect())
                }
                ast::Grouping::Cube => Some(subsets(&keys)?),
                ast::Grouping::Sets(sets) => {
                    let bound = sets.iter().map(|set| bind_keys(set));
                    let bound = bound.collect::<Result<Vec<_>>>()?;
                    let mut members = sets.iter().flatten().zip(bound.iter().flatten());
                    if let Some((expr, _)) = members.find(|(_, key)| !keys.contains(key))
                        && !keys.is_empty()
                    {
                        let error = error!(Invalid, "a grouping set has a key that GROUP BY lacks");
                        return Err(error.at(expr.position));
                    }
                    Some(bound)
                }
            };
            if let Some(mut sets) = sets {
                if grouping.keys.len() > MAX_KEYS_IN_SETS || sets.len() > MAX_SETS {
                    bail!(Limit, "at most {MAX_SETS} grouping sets of {MAX_KEYS_IN_SETS} keys");
                }
                for set in &mut sets {
                    set.sort_unstable();
                    set.dedup();
                }
                // Hive gives the rows of a repeated set once.
                let mut seen = HashSet::new();
                sets.retain(|set| seen.insert(set.clone()));
                grouping.sets = Some(sets);
            }
        }
        self.grouping = Some(grouping);
        Ok(())
    }

    fn group_key(
        &mut self,
        grouping: &mut Grouping,
        expr: &ast::Expr,
        items: &[ast::SelectItem],
    ) -> Result<usize> {
        let context = self.planner.context;
        let by_position = context.flag("hive.groupby.position.alias", false)
            || context.flag("hive.groupby.orderby.position.alias", false);
        let position = if by_position { position_alias(expr, items.len())? } else { None };
        let expr = position.map_or(expr, |index| &items[index].expr);
        let (value, subqueries) = self.before_grouping(Clause::GroupBy, |binder| binder.bind(expr));
        grouping.aggregates.get_mut().subqueries.extend(subqueries);
        if !matches!(expr.kind, ExprKind::Name(_)) {
            grouping.key_kinds.push(discriminant(&expr.kind));
        }
        Ok(grouping.add_key(&self.planner, value?))
    }

    /// Binds over the rows before grouping, and gives the subqueries met there.
    pub(super) fn before_grouping<T>(
        &mut self,
        clause: Clause,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> (T, Vec<Subquery>) {
        let after_grouping = self.take_subqueries();
        let bound = self.in_clause(clause, bind);
        (bound, std::mem::replace(&mut self.subqueries, after_grouping))
    }

    /// The key that `expr` repeats, if it repeats one that is more than a name.
    pub(super) fn as_group_key(&mut self, expr: &ast::Expr) -> Option<Typed> {
        let groups = self.groups()?;
        // A constant is itself in every group, unless some sets leave it out.
        let is_constant = matches!(expr.kind, ExprKind::Literal(_)) && groups.sets.is_none();
        if is_constant || !groups.key_kinds.contains(&discriminant(&expr.kind)) {
            return None;
        }
        let value = self.over_input(expr).ok()?;
        self.groups()?.key(&value)
    }

    fn over_input(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let has_subquery = any_part(expr, &|part| {
            use ExprKind::{Exists, InSubquery, Quantified, Subquery};
            matches!(part.kind, Exists(_) | InSubquery(..) | Quantified { .. } | Subquery(_))
        });
        if has_subquery {
            bail!(Unsupported, "an expression with a subquery cannot repeat a GROUP BY key");
        }
        let aliases = std::mem::take(&mut self.aliases);
        let value = self.in_clause(Clause::GroupBy, |binder| binder.bind(expr));
        self.aliases = aliases;
        value
    }

    /// `grouping(a, b)`.
    pub(super) fn grouping_call(&mut self, args: &[ast::Expr]) -> Result<Typed> {
        let values = args.iter().map(|arg| self.over_input(arg)).collect::<Result<Vec<_>>>()?;
        let Some(groups) = self.groups() else {
            bail!(Invalid, "grouping is not allowed {}", self.clause.description());
        };
        let keys = (values.iter().zip(args))
            .map(|(value, arg)| {
                groups.position(value).ok_or_else(|| {
                    error!(Invalid, "an argument of grouping must be in GROUP BY").at(arg.position)
                })
            })
            .collect::<Result<Vec<_>>>()?;
        if !(1..=MAX_KEYS_IN_SETS).contains(&keys.len()) {
            bail!(Invalid, "grouping takes 1 to {MAX_KEYS_IN_SETS} arguments");
        }
        sized(&self.planner, groups.bits(&keys))
    }

    /// Adds the aggregation, once every clause that may hold an aggregate is bound.
    pub fn plan_grouping(&mut self, input: Plan) -> Result<Plan> {
        match self.grouping.take() {
            Some(grouping) => grouping.plan(&self.planner, input),
            None => Ok(input),
        }
    }
}

fn subsets(keys: &[usize]) -> Result<Vec<Vec<usize>>> {
    if keys.len() > MAX_SETS.ilog2() as usize {
        bail!(Limit, "CUBE takes at most {} keys", MAX_SETS.ilog2());
    }
    let subset = |left_out: usize| {
        let kept = keys.iter().enumerate().filter(|(bit, _)| left_out >> bit & 1 == 0);
        kept.map(|(_, &key)| key).collect()
    };
    Ok((0..1 << keys.len()).map(subset).collect())
}
