//! Aggregate functions, and the sorting that they share with windows and ORDER BY.

use std::cmp::Ordering;
use std::collections::HashSet;

use skep_model::{Result, bail, error};
use sqlparser::ast::{self, DuplicateTreatment, FunctionArgumentClause, OrderByExpr};

use super::call::arguments;
use super::{Binder, Typed, evals, known, unsupported};
use crate::functions::to_json;
use crate::run::{Eval, Row, Run};
use crate::types::*;
use crate::value::Value;

const NAMES: &[&str] = &[
    "count",
    "min",
    "max",
    "sum",
    "avg",
    "bool_and",
    "every",
    "bool_or",
    "array_agg",
    "string_agg",
    "json_agg",
];

pub fn is_aggregate(name: &str) -> bool {
    NAMES.contains(&name)
}

/// A place in a row to sort by.
#[derive(Clone, Copy)]
pub struct SortKey {
    index: usize,
    descending: bool,
    nulls_first: bool,
}

impl SortKey {
    pub fn new(index: usize, item: &OrderByExpr) -> Self {
        let descending = item.options.asc == Some(false);
        Self { index, descending, nulls_first: item.options.nulls_first.unwrap_or(descending) }
    }
}

pub fn compare(keys: &[SortKey], left: &[Value], right: &[Value]) -> Ordering {
    let by = |key: &SortKey| {
        let (left, right) = (&left[key.index], &right[key.index]);
        let reversed =
            if left.is_null() || right.is_null() { key.nulls_first } else { key.descending };
        if reversed { right.cmp(left) } else { left.cmp(right) }
    };
    keys.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Takes the arguments of each row in order.
type Fold = Box<dyn Fn(&mut Run, &[&[Value]]) -> Result<Value>>;

pub struct Aggregate {
    pub ty: Type,
    /// The arguments, and then what they are sorted by.
    inputs: Vec<Eval>,
    order: Vec<SortKey>,
    filter: Option<Eval>,
    is_distinct: bool,
    fold: Fold,
}

impl Aggregate {
    pub fn over(&self, run: &mut Run, slots: &[usize], rows: &[Vec<Row>]) -> Result<Value> {
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for row in rows {
            run.load(slots, row)?;
            if self.filter.as_ref().map_or(Ok(true.into()), |filter| filter(run))?.is_true() {
                let values = run.record(&self.inputs)?;
                if !self.is_distinct || seen.insert(values.clone()) {
                    inputs.push(values);
                }
            }
        }
        // PostgreSQL finds distinct values by sorting them, and clients have come to expect it.
        match self.is_distinct && self.order.is_empty() {
            true => inputs.sort(),
            false => inputs.sort_by(|left, right| compare(&self.order, left, right)),
        }
        let value = (self.fold)(run, &inputs.iter().map(|row| &**row).collect::<Vec<_>>())?;
        run.made(value)
    }
}

/// The first argument of each row, unless it is NULL.
fn present<'a>(rows: &[&'a [Value]]) -> impl Iterator<Item = &'a Value> {
    rows.iter().map(|row| &row[0]).filter(|value| !value.is_null())
}

fn all(rows: &[&[Value]]) -> Value {
    (!rows.is_empty()).then(|| rows.iter().map(|row| row[0].clone()).collect::<Value>()).into()
}

impl Binder {
    pub(super) fn aggregate_call(
        &mut self,
        name: &str,
        function: &ast::Function,
        list: &ast::FunctionArgumentList,
    ) -> Result<Typed> {
        let aggregate = self.before_grouping(|binder| binder.aggregate(name, function, list))?;
        let (ty, outputs) = (aggregate.ty, self.outputs("aggregate functions")?);
        let (slot, index) = outputs.aggregates.add(aggregate);
        Ok(self.output(ty, slot, index))
    }

    pub(super) fn aggregate(
        &mut self,
        name: &str,
        function: &ast::Function,
        list: &ast::FunctionArgumentList,
    ) -> Result<Aggregate> {
        let mut inputs = self.exprs(arguments(&list.args)?)?;
        let types: Vec<_> = inputs.iter().map(|input| known(input.ty)).collect();
        let (ty, fold): (Type, Fold) = match (name, &types[..]) {
            ("count", []) => (INT8, Box::new(|_, rows| Ok(rows.len().into()))),
            ("count", [_]) => (INT8, Box::new(|_, rows| Ok(present(rows).count().into()))),
            ("min", &[ty]) | ("bool_and" | "every", &[ty @ BOOL]) => {
                (ty, Box::new(|_, rows| Ok(present(rows).min().cloned().into())))
            }
            ("max", &[ty]) | ("bool_or", &[ty @ BOOL]) => {
                (ty, Box::new(|_, rows| Ok(present(rows).max().cloned().into())))
            }
            ("sum", &[ty]) if ty.is_real() => (
                ty,
                Box::new(|_, rows| Ok(present(rows).map(Value::real).reduce(|a, b| a + b).into())),
            ),
            ("sum", [ty]) if ty.category() == "N" => (
                INT8,
                Box::new(|_, rows| {
                    let sum =
                        present(rows).map(|value| i128::from(value.int())).reduce(|a, b| a + b);
                    Ok(sum
                        .map(i64::try_from)
                        .transpose()
                        .map_err(|_| error!(Data, "bigint out of range"))?
                        .into())
                }),
            ),
            ("avg", [ty]) if ty.category() == "N" => (
                FLOAT8,
                Box::new(|_, rows| {
                    let sum = present(rows).map(Value::real).reduce(|a, b| a + b);
                    Ok(sum.map(|sum| sum / present(rows).count() as f64).into())
                }),
            ),
            ("array_agg", [ty]) => (ty.array(), Box::new(|_, rows| Ok(all(rows)))),
            ("json_agg", &[ty]) => (
                JSON,
                Box::new(move |run, rows| {
                    Ok((!rows.is_empty())
                        .then(|| to_json(run, &all(rows), ty.array()))
                        .transpose()?
                        .into())
                }),
            ),
            ("string_agg", [text, separator]) if text.is_text() && separator.is_text() => (
                TEXT,
                Box::new(|_, rows| {
                    let rows = rows.iter().filter(|row| !row[0].is_null());
                    let parts: Vec<_> =
                        rows.flat_map(|row| [row[1].text(), row[0].text()]).collect();
                    Ok(parts.get(1..).map(<[_]>::concat).into())
                }),
            ),
            _ => {
                bail!(UnknownFunction, "there is no aggregate function {name} for these arguments")
            }
        };
        let mut order = Vec::new();
        for clause in &list.clauses {
            let FunctionArgumentClause::OrderBy(items) = clause else {
                return Err(unsupported(clause));
            };
            order = self.sort_inputs(items, &mut inputs)?;
        }
        let filter = function.filter.as_ref().map(|test| self.condition(test)).transpose()?;
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        Ok(Aggregate {
            ty,
            inputs: evals(inputs),
            order,
            filter: filter.map(|it| it.eval),
            is_distinct,
            fold,
        })
    }

    /// Adds the values that `items` sort by to `inputs`.
    pub(super) fn sort_inputs(
        &mut self,
        items: &[OrderByExpr],
        inputs: &mut Vec<Typed>,
    ) -> Result<Vec<SortKey>> {
        let key = |item: &OrderByExpr| {
            inputs.push(self.expr(&item.expr)?);
            Ok(SortKey::new(inputs.len() - 1, item))
        };
        items.iter().map(key).collect()
    }
}
