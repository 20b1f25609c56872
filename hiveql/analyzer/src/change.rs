//! UPDATE, DELETE and MERGE.
//!
//! Files are immutable, so a change is two queries: one finds the files with a row to change, and
//! one gives the rows that replace all of theirs.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, Operator, lit, when};
use skep_expr::Typed;
use skep_model::{Column, DEFAULT_PARTITION, HiveVersion, Result, Table, bail, error};
use skep_syntax::ast::{self, JoinConstraint, JoinKind, MergeAction};

use crate::access::deny;
use crate::analyzer::Planner;
use crate::bind::{Binder, Clause};
use crate::guard::guard;
use crate::insert::Destination;
use crate::scope::{Rows, Scope};
use crate::{Analyzed, Analyzer, Relation, plan};

/// The virtual column that tells which file a row is in.
pub const FILE_NAME_COLUMN: &str = "input__file__name";

#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Update(&'a ast::Update),
    Delete(&'a ast::Delete),
    Merge(&'a ast::Merge),
}

impl<'a> Change<'a> {
    pub fn table(self) -> &'a ast::ObjectName {
        match self {
            Self::Update(ast::Update { table, .. })
            | Self::Delete(ast::Delete { table, .. })
            | Self::Merge(ast::Merge { table, .. }) => table,
        }
    }

    fn alias(self) -> Option<&'a ast::Ident> {
        match self {
            Self::Update(ast::Update { alias, .. })
            | Self::Delete(ast::Delete { alias, .. })
            | Self::Merge(ast::Merge { alias, .. }) => alias.as_ref(),
        }
    }

    fn ctes(self) -> &'a [ast::Cte] {
        if let Self::Merge(merge) = self { &merge.with } else { &[] }
    }
}

/// What to do with the rows for which `condition` is true: set columns, or else delete them.
struct Rule<'a> {
    condition: Option<&'a ast::Expr>,
    assignments: Option<&'a [(ast::Ident, ast::Expr)]>,
}

fn rules(change: Change<'_>) -> Vec<Rule<'_>> {
    match change {
        Change::Update(update) => {
            vec![Rule { condition: update.filter.as_ref(), assignments: Some(&update.assignments) }]
        }
        Change::Delete(delete) => {
            vec![Rule { condition: delete.filter.as_ref(), assignments: None }]
        }
        Change::Merge(merge) => (merge.clauses.iter())
            .filter_map(|clause| {
                let assignments = match &clause.action {
                    MergeAction::Update(assignments) => Some(assignments.as_slice()),
                    MergeAction::Delete => None,
                    MergeAction::Insert { .. } => return None,
                };
                Some(Rule { condition: clause.condition.as_ref(), assignments })
            })
            .collect(),
    }
}

impl Analyzer<'_> {
    /// A plan of each [`FILE_NAME_COLUMN`] value among the rows that may change, with their count.
    pub fn touched_files(&self, change: Change) -> Result<LogicalPlan> {
        self.planner().with(change.ctes(), |planner| {
            let target = planner.target(change, None)?;
            let Some(file) = target.scope.find(&[], FILE_NAME_COLUMN)?.cloned() else {
                bail!(Unsupported, "{} is not kept in files", change.table().name);
            };
            let touched = match (change, &rules(change)[..]) {
                (_, []) => plan::filter(target.plan, vec![lit(false)])?,
                (Change::Merge(merge), _) => {
                    let (source, on) = (planner.merge_source(merge)?, merge.on.clone());
                    planner.join(target, source, JoinKind::LeftSemi, &JoinConstraint::On(on))?.plan
                }
                (_, [rule, ..]) => planner.filter(target, rule.condition)?.plan,
            };
            let names = planner.output(touched, vec![file])?.plan;
            let count = (count_udaf().call(vec![lit(1_i64)]), planner.fresh_column("rows"));
            let files = plan::aggregate(names.clone(), plan::columns(&names), vec![count])?;
            Ok(Arc::unwrap_or_clone(files))
        })
    }

    /// The rows that replace those of `touched`, with those that MERGE inserts. They have all the
    /// table's columns.
    pub fn changed_rows(
        &self,
        change: Change,
        touched: Arc<dyn TableProvider>,
    ) -> Result<Analyzed> {
        let rows = self.planner().with(change.ctes(), |planner| {
            let destination = planner.destination(change.table())?;
            let old = planner.target(change, Some(touched))?;
            let Change::Merge(merge) = change else {
                return planner.apply(&destination, &old.scope.clone(), old, lit(true), change);
            };
            let own = old.scope.clone();
            let (pairs, matched) = planner.pair_with_source(old, merge)?;
            let mut branches = vec![planner.apply(&destination, &own, pairs, matched, change)?];
            branches.extend(planner.merge_inserts(&destination, merge)?);
            let columns: Vec<_> = destination.table.all_columns().cloned().collect();
            planner.concatenate(&columns, branches)
        });
        Ok(rows.map_err(|error| error.at(change.table().position))?.into())
    }
}

impl Planner<'_> {
    /// The rows of the table to change: all, or those of `part`.
    fn target(&self, change: Change, part: Option<Arc<dyn TableProvider>>) -> Result<Rows> {
        self.destination(change.table())?;
        let Relation::Table { table, provider } = self.relation(change.table())? else {
            bail!(Internal, "a view was taken for a table");
        };
        let rows = self.table(change.table(), &table, part.unwrap_or(provider))?;
        let mut rows = deny(rows, &self.analyzer.environment.allowance_to_change(&table)?);
        if let Some(name) = change.alias() {
            rows.scope.alias(&ast::TableAlias { name: name.clone(), columns: vec![] })?;
        }
        Ok(rows)
    }

    fn merge_source(&self, merge: &ast::Merge) -> Result<Rows> {
        self.shared(self.source(&merge.source)?)
    }

    /// Each old row beside its source row, and whether it has one.
    fn pair_with_source(&self, mut old: Rows, merge: &ast::Merge) -> Result<(Rows, Expr)> {
        let [id, found, copies] = ["row", "found", "copies"].map(|name| self.fresh_column(name));
        old.plan = plan::window(old.plan, vec![(row_number(), id.clone())])?;
        let mut source = self.merge_source(merge)?;
        source.plan = plan::extend(source.plan, [(lit(true), found.clone())])?;
        let on = JoinConstraint::On(merge.on.clone());
        let mut pairs = self.join(old, source, JoinKind::Left, &on)?;

        let count = Expr::from(WindowFunction::new(count_udaf(), vec![lit(1_i64)]));
        let count = count.partition_by(vec![id.into()]).build()?;
        pairs.plan = plan::window(pairs.plan, vec![(count, copies.clone())])?;
        let matched = Typed::new(Expr::from(found).is_not_null(), skep_model::HiveType::Boolean);
        let message = format!("MERGE matches a row of {} more than once", merge.table.name);
        Ok((pairs, guard(matched, Expr::from(copies).gt(lit(1_i64)), message).expr))
    }

    /// Applies the first rule that holds to each `matched` row. `old` names the table's columns.
    fn apply(
        &self,
        destination: &Destination,
        old: &Scope,
        input: Rows,
        matched: Expr,
        change: Change,
    ) -> Result<Rows> {
        let rules = rules(change);
        let mut binder = Binder::new(*self, &input.scope, Clause::Where);
        let mut choice = when(Expr::Not(matched.into()), lit(-1));
        let chosen = self.fresh_column("rule");
        let mut kept = Vec::new();
        let mut values: Vec<_> = destination.table.all_columns().zip(old.values()).collect();
        for (number, rule) in (0..).zip(&rules) {
            let condition = rule.condition.map(|condition| binder.condition(condition));
            let mut condition = condition.transpose()?.unwrap_or(lit(true));
            if !matches!(change, Change::Merge(_)) {
                condition = self.as_in_pruning(condition, &destination.table, old)?;
            }
            choice = choice.when(condition, lit(number));
            let applies = Expr::from(chosen.clone()).eq(lit(number));
            let Some(assignments) = rule.assignments else {
                kept.push(Expr::Not(applies.into()));
                continue;
            };
            let names: Vec<_> = assignments.iter().map(|(name, _)| name.clone()).collect();
            for (column, (name, expr)) in
                destination.listed_columns(&names, 0)?.into_iter().zip(assignments)
            {
                check_settable(destination, column).map_err(|error| error.at(name.position))?;
                let new =
                    destination.or_default(column, expr, |e| binder.bind_as(e, &column.ty))?;
                let new = destination.convert(column, new)?.expr;
                for (_, value) in values.iter_mut().filter(|(known, _)| *known == column) {
                    value.expr =
                        when(applies.clone(), new.clone()).otherwise(value.expr.clone())?;
                }
            }
        }
        let plan = self.attach_subqueries(input.plan, binder.take_subqueries())?;
        let is_changed = Expr::from(chosen.clone()).gt_eq(lit(0));
        let plan = plan::extend(plan, [(choice.otherwise(lit(-1))?, chosen)])?;
        destination.rows(plan::filter(plan, kept)?, values, is_changed)
    }

    /// The default partition of a text column reads as its name, yet `IS NULL` selects it when
    /// partitions are chosen. So it must select the same rows once their files are read.
    fn as_in_pruning(&self, condition: Expr, table: &Table, old: &Scope) -> Result<Expr> {
        let context = self.analyzer.context;
        let keys: Vec<_> =
            old.values().skip(table.columns.len()).take(table.partition_columns.len()).collect();
        let default =
            context.setting("hive.exec.default.partition.name").unwrap_or(DEFAULT_PARTITION);
        let is_key = |column| keys.iter().any(|key| key.expr.try_as_col() == Some(column));
        let by_name = |part: &Expr| match part {
            Expr::IsNull(value) if keys.iter().any(|k| k.ty.is_text() && k.expr == **value) => {
                Some(value.as_ref().clone().eq(Typed::string(default).expr))
            }
            _ => None,
        };
        let terms = split_conjunction(&condition).into_iter().map(|term| {
            match context.version > HiveVersion::V2 && term.column_refs().into_iter().all(is_key) {
                true => plan::replace(term.clone(), by_name),
                false => Ok(term.clone()),
            }
        });
        Ok(skep_expr::balanced(Operator::And, terms.collect::<Result<_>>()?))
    }

    fn merge_inserts(&self, destination: &Destination, merge: &ast::Merge) -> Result<Option<Rows>> {
        let mut inserts = merge.clauses.iter().filter_map(|clause| match &clause.action {
            MergeAction::Insert { columns, values } => Some((&clause.condition, columns, values)),
            _ => None,
        });
        let Some((condition, names, exprs)) = inserts.next() else { return Ok(None) };
        if inserts.next().is_some() {
            bail!(Invalid, "MERGE takes one WHEN NOT MATCHED clause");
        }
        let columns = destination.listed_columns(names, 0)?;
        if columns.len() != exprs.len() {
            bail!(Invalid, "INSERT has {} values for {} columns", exprs.len(), columns.len());
        }
        let (source, target) =
            (self.merge_source(merge)?, self.target(Change::Merge(merge), None)?);
        let on = JoinConstraint::On(merge.on.clone());
        let unmatched = self.join(source, target, JoinKind::LeftAnti, &on)?;
        let unmatched = self.filter(unmatched, condition.as_ref())?;

        let mut binder = Binder::new(*self, &unmatched.scope, Clause::Where);
        let values = (columns.into_iter().zip(exprs))
            .map(|(column, expr)| {
                Ok((
                    column,
                    destination.or_default(column, expr, |e| binder.bind_as(e, &column.ty))?,
                ))
            })
            .collect::<Result<_>>()?;
        let plan = self.attach_subqueries(unmatched.plan, binder.take_subqueries())?;
        destination.rows(plan, values, lit(true)).map(Some)
    }
}

/// A row may not move to another partition or bucket.
fn check_settable(destination: &Destination, column: &Column) -> Result<()> {
    let table = &destination.table;
    let kind = if table.partition_columns.contains(column) {
        "partition"
    } else if table.buckets.as_ref().is_some_and(|buckets| buckets.columns.contains(&column.name)) {
        "bucketing"
    } else {
        return Ok(());
    };
    Err(error!(Invalid, "{kind} column {} cannot be updated", column.name))
}
