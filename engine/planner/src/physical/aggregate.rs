//! Aggregates, in one grouping or in two.
//!
//! Grouping sets first group by all their keys, and each set then merges those groups. DISTINCT
//! calls first group by their argument too, which makes its values distinct. The other calls pass
//! their states from the first grouping to the second.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{HashMap, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use skep_operators::{self as operators, CallInput, GroupCall, GroupSpec};

use super::Builder;
use super::rows::{Rows, Scope};
use crate::columns::Id;
use crate::estimate::{ColumnEstimate, groups};
use crate::expression::without_repeats;
use crate::node::{Aggregate, Definition, GroupingSets};

/// Fewer groups than this are passed on in one partition.
const FEW_GROUPS: f64 = 2_000.0;

/// With fewer rows, or more sets, one grouping takes a copy of each row for each set.
const MANY_ROWS: f64 = 20_000.0;
const MOST_CASCADED_SETS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gives {
    States,
    Results,
    /// No two rows have the same keys.
    ResultOfEachRow,
}

#[derive(Clone)]
pub(super) enum Call {
    OfRows(AggregateFunction),
    OfStates(Arc<AggregateFunctionExpr>, Vec<Id>, SchemaRef),
}

/// A grouping that is yet to be added.
pub(super) struct Stage {
    pub input: Rows,
    pub input_rows: f64,
    pub keys: Vec<Id>,
    pub calls: Vec<(Id, Call)>,
}

pub(super) fn function(
    call: &AggregateFunction,
    name: &str,
    scope: &Scope,
) -> Result<Arc<AggregateFunctionExpr>> {
    if !call.params.order_by.is_empty() {
        return not_impl_err!("ORDER BY in a call of {}", call.func.name());
    }
    let function =
        AggregateExprBuilder::new(Arc::clone(&call.func), scope.exprs(&call.params.args)?)
            .schema(Arc::clone(scope.schema.inner()))
            .alias(name)
            .with_distinct(call.params.distinct)
            .with_ignore_nulls(call.params.null_treatment == Some(NullTreatment::IgnoreNulls));
    Ok(Arc::new(function.build()?))
}

/// The column whose distinct values a call takes, if a grouping may make them distinct for it.
fn distinct_column(call: &Call) -> Option<Id> {
    let Call::OfRows(AggregateFunction { func, params }) = call else { return None };
    // A set of values keeps them in the order in which they came.
    let is_plain = params.distinct && params.filter.is_none() && func.name() != "collect";
    let (value, constants) = params.args.split_first()?;
    Id::of(value).filter(|_| is_plain && constants.iter().all(|arg| arg.as_literal().is_some()))
}

impl Builder<'_> {
    pub(super) fn aggregate(
        &mut self,
        aggregate: Aggregate,
        input: Rows,
        input_rows: f64,
    ) -> Result<Rows> {
        let Aggregate { keys, sets, calls, gives_states } = aggregate;
        let calls = calls.into_iter().map(|(id, call)| match call {
            Expr::AggregateFunction(call) => Ok((id, Call::OfRows(call))),
            other => match Id::of(&other).and_then(|states| self.merges.remove(&states)) {
                Some(merge) => Ok((id, merge)),
                None => not_impl_err!("the aggregate {other}"),
            },
        });
        let mut stage = Stage { input, input_rows, keys, calls: calls.collect::<Result<_>>()? };
        if gives_states {
            return self.early_grouping(stage);
        }
        let has_distinct = stage.calls.iter().any(|(_, call)| distinct_column(call).is_some());
        if let Some(sets) = &sets {
            if !has_distinct {
                if self.rewrites.cascaded_sets
                    && !self.rewrites.for_cluster
                    && input_rows > MANY_ROWS
                    && sets.sets.len() <= MOST_CASCADED_SETS
                {
                    return self.cascade(stage, sets);
                }
                stage = self.first_grouping(stage, vec![])?;
            }
            stage = self.for_each_set(stage, sets)?;
        }
        if has_distinct {
            stage = self.with_distinct_values(stage)?;
        }
        Ok(self.group(stage, Gives::Results, sets.as_ref())?.0)
    }

    /// Gives each call's state in the call's own column.
    fn early_grouping(&mut self, stage: Stage) -> Result<Rows> {
        let (mut rows, merges) = self.group(stage, Gives::States, None)?;
        rows.columns.truncate(rows.columns.len() - merges.len());
        for (id, mut merge) in merges {
            let Call::OfStates(_, states, _) = &mut merge else { unreachable!("it merges states") };
            let [state] = &mut states[..] else {
                return not_impl_err!("a state of several columns");
            };
            self.columns.set_type(id, &self.columns.field(*state).data_type().clone());
            *state = id;
            rows.columns.push(id);
            self.merges.insert(id, merge);
        }
        Ok(rows)
    }

    /// Also gives the calls that merge the states, if it gives those.
    pub(super) fn group(
        &mut self,
        Stage { input, input_rows, mut keys, calls }: Stage,
        gives: Gives,
        sets: Option<&GroupingSets>,
    ) -> Result<(Rows, Vec<(Id, Call)>)> {
        keys = without_repeats(keys);
        // Whole numbers are the quickest to look up, and the later keys often follow from them.
        let weight = |&key: &Id| {
            let is_integer = self.columns.field(key).data_type().is_integer();
            self.columns.estimate(key).distinct.min(input_rows) * if is_integer { 2.0 } else { 1.0 }
        };
        keys.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let scope = self.scope(&input.columns)?;
        let (gives_states, has_unique_keys) =
            (gives == Gives::States, gives == Gives::ResultOfEachRow);
        let mut spec = GroupSpec { gives_states, has_unique_keys, ..GroupSpec::default() };
        spec.keys = keys.iter().map(|&key| scope.position(key)).collect::<Result<_>>()?;
        spec.certain_groups = sets.map_or(Ok(None), |sets| self.empty_sets(sets, &keys))?;
        for (id, call) in &calls {
            spec.calls.push(match call {
                Call::OfRows(call) => {
                    let function = function(call, self.columns.field(*id).name(), &scope)?;
                    let filter = call.params.filter.as_ref().map(|f| scope.expr(f)).transpose()?;
                    GroupCall {
                        input: CallInput::Values { args: function.expressions(), filter },
                        function,
                    }
                }
                Call::OfStates(function, states, over) => {
                    let start = scope.position(states[0])?;
                    let input = CallInput::States(start..start + states.len(), Arc::clone(over));
                    GroupCall { function: Arc::clone(function), input }
                }
            });
        }
        let partitions = match groups(&keys, input_rows, &self.columns) < FEW_GROUPS {
            _ if has_unique_keys => operators::partition_count(&input.plan),
            true => 1,
            false => self.threads,
        };
        let (mut columns, mut merges) = (keys, Vec::new());
        for ((id, _), call @ GroupCall { function, .. }) in calls.into_iter().zip(&spec.calls) {
            if gives_states {
                let fields = function.state_fields()?;
                let states: Vec<_> =
                    fields.iter().map(|field| self.columns.add_field(field)).collect();
                columns.extend(&states);
                merges.push((
                    id,
                    Call::OfStates(Arc::clone(function), states, call.reads(&input.plan)),
                ));
            } else {
                columns.push(id);
            }
        }
        let group =
            if self.rewrites.for_cluster { super::cluster::group } else { operators::group };
        let plan = group(input.plan, spec, partitions)?;
        Ok((Rows { plan, columns }, merges))
    }

    /// Groups by `more` keys too, and gives the stage that merges those groups.
    fn first_grouping(&mut self, mut stage: Stage, more: Vec<Id>) -> Result<Stage> {
        let keys = stage.keys.clone();
        stage.keys.extend(more);
        let input_rows = groups(&stage.keys, stage.input_rows, &self.columns);
        let (input, calls) = self.group(stage, Gives::States, None)?;
        Ok(Stage { input, input_rows, keys, calls })
    }

    fn null(&self, id: Id) -> Result<Expr> {
        Ok(lit(ScalarValue::try_new_null(self.columns.field(id).data_type())?))
    }

    fn set_number(&self, sets: &GroupingSets, number: u64) -> Result<ScalarValue> {
        ScalarValue::from(number).cast_to(self.columns.field(sets.number).data_type())
    }

    /// The keys and the number of one set's rows.
    pub(super) fn set_columns(
        &self,
        sets: &GroupingSets,
        sources: &[Id],
        number: u64,
        present: &[bool],
    ) -> Result<Vec<Definition>> {
        let mut list = Vec::new();
        for ((&key, &source), &present) in sets.keys.iter().zip(sources).zip(present) {
            list.push((key, if present { self.columns.expr(source) } else { self.null(key)? }));
        }
        list.push((sets.number, lit(self.set_number(sets, number)?)));
        Ok(list)
    }

    fn for_each_set(&mut self, stage: Stage, sets: &GroupingSets) -> Result<Stage> {
        let mut lists = Vec::new();
        for (number, present) in &sets.sets {
            let own = self.set_columns(sets, &stage.keys, *number, present)?;
            lists.push([self.unchanged(stage.input.columns.clone()), own].concat());
        }
        Ok(Stage {
            input: self.project(stage.input, &lists)?,
            input_rows: stage.input_rows * lists.len() as f64,
            keys: sets.keys.iter().copied().chain([sets.number]).collect(),
            calls: stage.calls,
        })
    }

    /// A set without keys has its one row even if the input has none.
    fn empty_sets(&self, sets: &GroupingSets, keys: &[Id]) -> Result<Option<RecordBatch>> {
        let empty = sets.sets.iter().filter(|(_, present)| !present.contains(&true));
        let numbers = empty.map(|(number, _)| self.set_number(sets, *number));
        let numbers = numbers.collect::<Result<Vec<_>>>()?;
        if numbers.is_empty() {
            return Ok(None);
        }
        let columns = keys.iter().map(|&key| match key == sets.number {
            true => ScalarValue::iter_to_array(numbers.clone()),
            false => Ok(datafusion::arrow::array::new_null_array(
                self.columns.field(key).data_type(),
                numbers.len(),
            )),
        });
        Ok(Some(RecordBatch::try_new(self.columns.schema(keys), columns.collect::<Result<_>>()?)?))
    }

    fn with_distinct_values(&mut self, mut stage: Stage) -> Result<Stage> {
        let distinct: Vec<_> =
            stage.calls.extract_if(.., |(_, call)| distinct_column(call).is_some()).collect();
        let mut values: Vec<_> =
            distinct.iter().filter_map(|(_, call)| distinct_column(call)).collect();
        values.sort_unstable();
        values.dedup();
        let copies = match values.len() {
            1 => values.clone(),
            _ => self.apart(&mut stage, &values)?,
        };
        let mut stage = self.first_grouping(stage, copies.clone())?;
        let copies: HashMap<_, _> = values.into_iter().zip(copies).collect();
        for (id, mut call) in distinct {
            if let (Some(value), Call::OfRows(call)) = (distinct_column(&call), &mut call) {
                (call.params.args[0], call.params.distinct) =
                    (self.columns.expr(copies[&value]), false);
            }
            stage.calls.push((id, call));
        }
        Ok(stage)
    }

    /// Repeats each row for each of `values`, with a copy of that value and NULL for the other
    /// copies, so that groups add up rather than multiply. The stage's calls see one of the repeats.
    fn apart(&mut self, stage: &mut Stage, values: &[Id]) -> Result<Vec<Id>> {
        let copies: Vec<_> = values.iter().map(|&value| self.columns.add_like(value)).collect();
        let is_first = self.columns.add_for("first", &lit(true))?;
        self.columns.set_estimate(is_first, ColumnEstimate::unknown(2.0));
        let mut lists: Vec<Vec<Definition>> = Vec::new();
        for &own in values {
            let mut list = self.unchanged(stage.input.columns.clone());
            for (&copy, &value) in copies.iter().zip(values) {
                list.push((
                    copy,
                    if value == own { self.columns.expr(own) } else { self.null(copy)? },
                ));
            }
            list.push((is_first, lit(lists.is_empty())));
            lists.push(list);
        }
        for (_, call) in &mut stage.calls {
            if let Call::OfRows(AggregateFunction { params, .. }) = call {
                let conditions = params.filter.take().map(|filter| *filter).into_iter();
                params.filter =
                    Some(Box::new(conditions.fold(self.columns.expr(is_first), Expr::and)));
            }
        }
        let input =
            Rows { plan: Arc::clone(&stage.input.plan), columns: stage.input.columns.clone() };
        stage.input = self.project(input, &lists)?;
        stage.input_rows *= values.len() as f64;
        Ok(copies)
    }
}
