//! A run of joins, as relations and the conditions between them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator};

use super::{columns, conditions, reorder};
use crate::optimizer::estimate::{ColumnEstimate, Estimate};
use crate::optimizer::selectivity;

/// Relations, one to a bit.
pub(super) type Set = u64;

/// A longer run is ordered in pieces.
const MAX_RELATIONS: usize = 48;

pub(super) struct Relation {
    pub plan: Arc<LogicalPlan>,
    pub estimate: Estimate,
    pub attachment: Option<Attachment>,
}

/// How the right side of a left, semi or anti join is joined: by itself, to rows that have all
/// that its conditions read. So it may move among inner joins freely.
pub(super) struct Attachment {
    pub kind: JoinType,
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
    owners: HashMap<Column, usize>,
}

fn is_rename(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_rename(&alias.expr),
        other => matches!(other, Expr::Column(_)),
    }
}

/// Whether `plan` is a join that can move, under nothing but filters and choices of columns.
pub(super) fn starts_at(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => &filter.input,
            LogicalPlan::Projection(list) if list.expr.iter().all(is_rename) => &list.input,
            LogicalPlan::Join(join) => {
                use JoinType::{Inner, Left, LeftAnti, LeftSemi};
                return matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti)
                    && !conditions(join).iter().any(Expr::is_volatile);
            }
            _ => return false,
        };
    }
}

/// Restates `expr`, which is over `schema`, in the `values` of that schema's columns.
fn restate(expr: Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let restated = expr.transform_up(|part| match &part {
        Expr::Column(column) => {
            Ok(Transformed::yes(values[schema.index_of_column(column)?].clone()))
        }
        _ => Ok(Transformed::no(part)),
    });
    Ok(restated?.data)
}

impl Graph {
    /// The graph, and the plan's columns in terms of the relations'.
    pub fn of(plan: LogicalPlan) -> Result<(Self, Vec<Expr>)> {
        let (mut graph, mut pending) = (Self::default(), Vec::new());
        let outputs = graph.take_apart(plan, 0, &mut pending)?;
        for condition in pending {
            graph.add_condition(condition)?;
        }
        Ok((graph, outputs))
    }

    /// `waiting` counts the relations that are yet to come, to the right of `plan`.
    #[recursive::recursive]
    fn take_apart(
        &mut self,
        plan: LogicalPlan,
        waiting: usize,
        pending: &mut Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        if !starts_at(&plan) || self.relations.len() + waiting >= MAX_RELATIONS {
            return self.add_relation(plan);
        }
        let own = Arc::unwrap_or_clone;
        match plan {
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                let schema = Arc::clone(input.schema());
                let values = self.take_apart(own(input), waiting, pending)?;
                pending.extend(split_conjunction_owned(restate(predicate, &schema, &values)?));
                Ok(values)
            }
            LogicalPlan::Projection(projection) => {
                let schema = Arc::clone(projection.input.schema());
                let values = self.take_apart(own(projection.input), waiting, pending)?;
                let renamed = projection.expr.into_iter().map(|expr| expr.unalias_nested().data);
                renamed.map(|expr| restate(expr, &schema, &values)).collect()
            }
            LogicalPlan::Join(join) => {
                let (on, first) = (conditions(&join), self.relations.len());
                let schema = join.left.schema().join(join.right.schema())?;
                let mut values = self.take_apart(own(join.left), waiting + 1, pending)?;
                let left: Set = (first..self.relations.len()).map(|index| 1 << index).sum();
                values.extend(match join.join_type {
                    JoinType::Inner => self.take_apart(own(join.right), waiting, pending)?,
                    _ => self.add_relation(own(join.right))?,
                });
                let on = on.into_iter().map(|condition| restate(condition, &schema, &values));
                let conditions = on.collect::<Result<Vec<_>>>()?;
                if join.join_type == JoinType::Inner {
                    pending.extend(conditions);
                } else {
                    let read = conditions.iter().fold(0, |set, c| set | self.reads(c)) & left;
                    let needs = if read == 0 { left } else { read };
                    let attachment = Attachment { kind: join.join_type, conditions, needs };
                    let last = self.relations.len() - 1;
                    self.relations[last].attachment = Some(attachment);
                }
                values.truncate(join.schema.fields().len());
                Ok(values)
            }
            other => self.add_relation(other),
        }
    }

    fn add_relation(&mut self, plan: LogicalPlan) -> Result<Vec<Expr>> {
        let (mut plan, estimate) = reorder(plan)?;
        // One subquery may stand in a run twice, with the same names for its columns.
        if plan.schema().columns().iter().any(|column| self.owners.contains_key(column)) {
            let renamed = (plan.schema().columns().into_iter().enumerate())
                .map(|(index, column)| {
                    let name = format!("{}#{}.{index}", column.name, self.relations.len());
                    Expr::Column(column).alias(name)
                })
                .collect();
            let projection = datafusion::logical_expr::Projection::try_new(renamed, plan.into())?;
            plan = LogicalPlan::Projection(projection);
        }
        let index = self.relations.len();
        self.owners.extend(plan.schema().columns().into_iter().map(|column| (column, index)));
        let values = columns(plan.schema());
        self.relations.push(Relation { plan: Arc::new(plan), estimate, attachment: None });
        Ok(values)
    }

    pub fn reads(&self, expr: &Expr) -> Set {
        let owners = expr.column_refs().into_iter().filter_map(|column| self.owners.get(column));
        owners.fold(0, |set, index| set | 1 << index)
    }

    pub fn relation(&self, single: Set) -> &Relation {
        &self.relations[single.trailing_zeros() as usize]
    }

    fn member(&self, expr: &Expr) -> Option<Member> {
        let relation = Some(self.reads(expr)).filter(|set| set.is_power_of_two())?;
        let Relation { plan, estimate, .. } = self.relation(relation);
        Some(Member {
            relation,
            expr: expr.clone(),
            estimate: estimate.of_expr(expr, plan.schema()),
        })
    }

    /// The two sides of an equality between two relations.
    pub fn sides(&self, condition: &Expr, operators: &[Operator]) -> Option<[Member; 2]> {
        let Expr::BinaryExpr(binary) = condition else { return None };
        let [a, b] = [self.member(&binary.left)?, self.member(&binary.right)?];
        (operators.contains(&binary.op) && a.relation != b.relation).then_some([a, b])
    }

    fn is_inner(&self, single: Set) -> bool {
        self.relation(single).attachment.is_none()
    }

    fn add_condition(&mut self, condition: Expr) -> Result<()> {
        match self.sides(&condition, &[Operator::Eq]) {
            Some([a, b]) if self.is_inner(a.relation) && self.is_inner(b.relation) => {
                self.equate(a, b)
            }
            _ => self.add_other_condition(condition),
        }
    }

    fn add_other_condition(&mut self, condition: Expr) -> Result<()> {
        // The first relation is never an attached one, so a constant condition can go there.
        let reads = self.reads(&condition).max(1);
        if !(reads.is_power_of_two() && self.is_inner(reads)) {
            self.conditions.push((condition, reads));
            return Ok(());
        }
        let relation = &mut self.relations[reads.trailing_zeros() as usize];
        relation.estimate =
            selectivity::filtered(&relation.estimate, [&condition], relation.plan.schema());
        let filter = Filter::try_new(condition, Arc::clone(&relation.plan))?;
        relation.plan = Arc::new(LogicalPlan::Filter(filter));
        Ok(())
    }

    fn equate(&mut self, a: Member, b: Member) -> Result<()> {
        let holds =
            |class: &Vec<Member>| class.iter().any(|m| m.expr == a.expr || m.expr == b.expr);
        let known: Vec<_> = self.classes.extract_if(.., |class| holds(class)).flatten().collect();
        let mut class: Vec<Member> = Vec::new();
        for member in known.into_iter().chain([a, b]) {
            match class.iter().find(|other| other.relation == member.relation) {
                None => class.push(member),
                Some(other) if other.expr == member.expr => {}
                Some(other) => self.add_other_condition(other.expr.clone().eq(member.expr))?,
            }
        }
        self.classes.push(class);
        Ok(())
    }
}
