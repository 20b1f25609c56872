//! Expressions.

use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Expr, Ident, Subscript, UnaryOperator};

use super::operator::{connective, terms};
use super::{Binder, Origin, Plan, Typed, at, evals, name_of, unsupported};
use crate::run::Eval;
use crate::types::*;
use crate::value::Value;

/// Functions that are called without parentheses, and that sqlparser takes for columns.
const NILADIC: &[&str] = &["current_schema", "current_role"];

impl Binder {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Typed> {
        if self.scope().outputs.as_ref().is_some_and(|outputs| outputs.is_group_key(expr)) {
            return self.before_grouping(|binder| binder.expr(expr));
        }
        Ok(match expr {
            Expr::Nested(inner) => self.expr(inner)?,
            Expr::Identifier(name) => self.column(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(parts) => self.column(parts)?,
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Expr::Value(literal) => self.literal(&literal.value)?,
            Expr::TypedString(typed) => {
                let text = self.literal(&typed.value.value)?;
                self.cast(text, data_type(&typed.data_type)?)
            }
            Expr::Cast { expr, data_type: to, .. } => {
                let value = self.expr(expr)?;
                self.cast(value, data_type(to)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => negated(self.condition(expr)?, true),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.expr(expr)?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let value = self.expr(expr)?;
                self.binary(Typed::constant(INT2, 0), &BinaryOperator::Minus, value)?
            }
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let terms = terms(expr, op).into_iter().map(|term| self.condition(term));
                connective(terms.collect::<Result<_>>()?, *op == BinaryOperator::Or)
            }
            Expr::BinaryOp { left, op, right } => {
                let (left, right) = (self.expr(left)?, self.expr(right)?);
                self.binary(left, op, right)?
            }
            Expr::IsNull(value) | Expr::IsUnknown(value) => self.is(value, Value::Null, true)?,
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => {
                self.is(value, Value::Null, false)?
            }
            Expr::IsTrue(value) => self.is(value, true.into(), true)?,
            Expr::IsNotTrue(value) => self.is(value, true.into(), false)?,
            Expr::IsFalse(value) => self.is(value, false.into(), true)?,
            Expr::IsNotFalse(value) => self.is(value, false.into(), false)?,
            Expr::IsDistinctFrom(left, right) => negated(self.is_same(left, right)?, true),
            Expr::IsNotDistinctFrom(left, right) => self.is_same(left, right)?,
            Expr::Between { expr, negated: not, low, high } => {
                let (value, low, high) = (self.expr(expr)?, self.expr(low)?, self.expr(high)?);
                self.reusing(value, |binder, value| {
                    let above = binder.binary(value.clone(), &BinaryOperator::GtEq, low)?;
                    let below = binder.binary(value, &BinaryOperator::LtEq, high)?;
                    Ok(negated(connective(vec![above, below], false), *not))
                })?
            }
            Expr::InList { expr, list, negated: not } => {
                let value = self.expr(expr)?;
                let array = |binder: &mut Self| binder.array(list, value.ty);
                negated(self.quantified(value.clone(), &BinaryOperator::Eq, false, array)?, *not)
            }
            Expr::InSubquery { expr, subquery, negated: not } => {
                let value = self.expr(expr)?;
                let array = |binder: &mut Self| binder.array_of_rows(subquery);
                negated(self.quantified(value, &BinaryOperator::Eq, false, array)?, *not)
            }
            Expr::AnyOp { left, compare_op, right, .. }
            | Expr::AllOp { left, compare_op, right } => {
                let (value, all) = (self.expr(left)?, matches!(expr, Expr::AllOp { .. }));
                self.quantified(value, compare_op, all, |binder| match &**right {
                    Expr::Subquery(query) => binder.array_of_rows(query),
                    array => binder.expr(array),
                })?
            }
            Expr::Like { negated: not, any: false, expr: value, pattern, escape_char }
            | Expr::ILike { negated: not, any: false, expr: value, pattern, escape_char } => {
                let escape = match escape_char {
                    Some(escape) => {
                        escape.value.clone().into_string().and_then(|it| it.chars().next())
                    }
                    None => Some('\\'),
                };
                let (value, pattern) = (self.expr(value)?, self.expr(pattern)?);
                negated(
                    self.like(value, pattern, escape, matches!(expr, Expr::ILike { .. }))?,
                    *not,
                )
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let case = |binder: &mut Self, operand| {
                    binder.case(operand, conditions, else_result.as_deref())
                };
                match operand.as_deref().map(|operand| self.expr(operand)).transpose()? {
                    Some(operand) => self.reusing(operand, |binder, it| case(binder, Some(it)))?,
                    None => case(self, None)?,
                }
            }
            Expr::Exists { subquery, negated: not } => {
                let (rows, not) = (self.query(subquery)?.rows, *not);
                Typed::new(BOOL, move |run| Ok((rows(run)?.is_empty() == not).into()))
            }
            Expr::Subquery(query) => self.scalar_subquery(query)?,
            Expr::Array(array) => self.array(&array.elem, UNKNOWN)?,
            Expr::Tuple(fields) => list(RECORD, self.exprs(fields)?),
            Expr::Function(function) => self.function(function)?,
            _ => self.special_form(expr)?,
        })
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn typed(&mut self, expr: &Expr, ty: Type) -> Result<Typed> {
        let value = self.expr(expr)?;
        self.coerce(value, ty)
    }

    pub(super) fn condition(&mut self, expr: &Expr) -> Result<Typed> {
        self.typed(expr, BOOL)
    }

    fn column(&mut self, parts: &[Ident]) -> Result<Typed> {
        let mut names = parts.iter().rev().map(name_of);
        let (name, table) = (names.next().unwrap_or_default(), names.next());
        match self.find_column(table.as_deref(), &name).map_err(|error| at(error, &parts[0]))? {
            Some((depth, column)) => Ok(self.read(depth, column)),
            None if table.is_none() && NILADIC.contains(&name.as_str()) => self.call(&name, vec![]),
            None => {
                let table = table.map(|table| table + ".").unwrap_or_default();
                Err(at(error!(UnknownColumn, "column {table}{name} does not exist"), &parts[0]))
            }
        }
    }

    fn literal(&mut self, literal: &ast::Value) -> Result<Typed> {
        Ok(match literal {
            ast::Value::Null => Typed::constant(UNKNOWN, ()),
            ast::Value::Boolean(truth) => Typed::constant(BOOL, *truth),
            ast::Value::Number(digits, _) => match digits.parse::<i64>() {
                Ok(number) => {
                    Typed::constant(if number > i32::MAX.into() { INT8 } else { INT4 }, number)
                }
                Err(_) => Typed::constant(FLOAT8, Value::from_text(FLOAT8, digits)?),
            },
            ast::Value::Placeholder(name) => self.parameter(name)?,
            _ => Typed::constant(
                UNKNOWN,
                literal.clone().into_string().ok_or_else(|| unsupported(literal))?,
            ),
        })
    }

    fn parameter(&mut self, name: &str) -> Result<Typed> {
        let Some(number @ 1..) = name.strip_prefix('$').and_then(|n| n.parse::<u16>().ok()) else {
            bail!(Syntax, "there is no parameter {name}");
        };
        let index = usize::from(number) - 1;
        self.parameters.resize(self.parameters.len().max(index + 1), UNKNOWN);
        let text = Typed::new(UNKNOWN, move |run| match run.parameters.get(index) {
            Some(text) => Ok(text.as_deref().into()),
            None => bail!(Invalid, "parameter {number} has no value"),
        });
        let text = Typed { origin: Origin::Parameter(index), ..text };
        // Drivers call whatever they were given as a string `varchar`.
        let ty = self.parameters[index];
        Ok(if ty.is_text() { text } else { self.cast(text, ty) })
    }

    /// `t.c[1]`, `(value).field` and `schema.function(x)`.
    fn access(&mut self, root: &Expr, mut chain: &[AccessExpr]) -> Result<Typed> {
        let mut value = match root {
            Expr::Identifier(first) => {
                let mut parts = vec![first.clone()];
                while let [AccessExpr::Dot(Expr::Identifier(next)), rest @ ..] = chain {
                    parts.push(next.clone());
                    chain = rest;
                }
                self.column(&parts)?
            }
            _ => self.expr(root)?,
        };
        // Two steps are the most that any value here has: an element, and its field.
        if chain.len() > 2 {
            return Err(unsupported("An array of several dimensions"));
        }
        for step in chain {
            value = match step {
                AccessExpr::Subscript(subscript) => self.subscript(value, subscript)?,
                // The one record with named fields is that of `_pg_expandarray`.
                AccessExpr::Dot(Expr::Identifier(field)) if value.ty == RECORD => {
                    let index = ["x", "n"].iter().position(|name| *name == name_of(field));
                    let index = index
                        .ok_or_else(|| error!(UnknownColumn, "the record has no field {field}"))?;
                    value.map(INT4, move |_, record| Ok(record.list().get(index).cloned().into()))
                }
                AccessExpr::Dot(field) => bail!(TypeMismatch, "{} has no field {field}", value.ty),
            };
        }
        Ok(value)
    }

    fn subscript(&mut self, array: Typed, subscript: &Subscript) -> Result<Typed> {
        let (ty, first) = (array.ty, array.ty.lower_bound());
        let element =
            ty.element().ok_or_else(|| error!(TypeMismatch, "cannot subscript type {ty}"))?;
        let mut bound = |bound: Option<&Expr>, default: i64| -> Result<Eval> {
            Ok(bound.map_or(Ok(Typed::constant(INT8, default)), |it| self.typed(it, INT8))?.eval)
        };
        Ok(match subscript {
            Subscript::Index { index } => {
                let index = bound(Some(index), 0)?;
                array.map(element, move |run, array| {
                    let Value::Int(index) = index(run)? else { return Ok(Value::Null) };
                    let index = usize::try_from(index.saturating_sub(first)).ok();
                    Ok(index.and_then(|index| array.list().get(index)).cloned().into())
                })
            }
            Subscript::Slice { lower_bound, upper_bound, .. } => {
                let bounds =
                    [bound(lower_bound.as_ref(), first)?, bound(upper_bound.as_ref(), i64::MAX)?];
                array.map(element.array(), move |run, array| {
                    let [Value::Int(low), Value::Int(high)] = run.values(&bounds)?[..] else {
                        return Ok(Value::Null);
                    };
                    let within =
                        (first..).zip(array.list()).filter(|(at, _)| (low..=high).contains(at));
                    run.made(within.map(|(_, item)| item.clone()).collect())
                })
            }
        })
    }

    fn is(&mut self, value: &Expr, tested: Value, is: bool) -> Result<Typed> {
        let value = if tested.is_null() { self.expr(value) } else { self.condition(value) }?.eval;
        Ok(Typed::new(BOOL, move |run| Ok(((value(run)? == tested) == is).into())))
    }

    fn is_same(&mut self, left: &Expr, right: &Expr) -> Result<Typed> {
        let values = self.exprs([left, right])?;
        let sides = evals(self.unify(values)?.1);
        Ok(Typed::new(BOOL, move |run| Ok((sides[0](run)? == sides[1](run)?).into())))
    }

    fn case(
        &mut self,
        operand: Option<Typed>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Typed> {
        let mut tests = Vec::new();
        for branch in branches {
            let test = match &operand {
                Some(operand) => {
                    let value = self.expr(&branch.condition)?;
                    self.binary(operand.clone(), &BinaryOperator::Eq, value)?
                }
                None => self.condition(&branch.condition)?,
            };
            tests.push(test.eval);
        }
        let results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let (ty, results) = self.unify(results)?;
        Ok(Typed::new(ty, move |run| {
            for (index, result) in results.iter().enumerate() {
                if tests.get(index).map_or(Ok(true.into()), |test| test(run))?.is_true() {
                    return (result.eval)(run);
                }
            }
            Ok(Value::Null)
        }))
    }

    /// Its elements take the type that they share with `beside`.
    fn array(&mut self, items: &[Expr], beside: Type) -> Result<Typed> {
        let mut items = self.exprs(items)?;
        items.push(Typed::constant(beside, ()));
        let (element, mut items) = self.unify(items)?;
        items.pop();
        if element.element().is_some() {
            return Err(unsupported("An array of several dimensions"));
        }
        Ok(list(element.array(), items))
    }

    /// A subquery's values, or its rows as records if it has several columns.
    pub(super) fn array_of_rows(&mut self, query: &ast::Query) -> Result<Typed> {
        let Plan { columns, rows } = self.query(query)?;
        let element = if let [(_, only)] = columns[..] { only } else { RECORD };
        Ok(Typed::new(element.array(), move |run| {
            let item = |row: &Rc<[Value]>| match &row[..] {
                [only] => only.clone(),
                fields => fields.iter().cloned().collect(),
            };
            let array = rows(run)?.iter().map(item).collect();
            run.made(array)
        }))
    }

    fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let Plan { columns, rows } = self.query(query)?;
        let [(_, ty)] = columns[..] else { bail!(Invalid, "subquery must return only one column") };
        Ok(Typed::new(ty, move |run| match &rows(run)?[..] {
            [] => Ok(Value::Null),
            [only] => Ok(only[0].clone()),
            _ => bail!(Data, "more than one row returned by a subquery used as an expression"),
        }))
    }
}

fn list(ty: Type, items: Vec<Typed>) -> Typed {
    let items = evals(items);
    Typed::new(ty, move |run| {
        let list = run.values(&items)?.into_iter().collect();
        run.made(list)
    })
}

pub(super) fn negated(test: Typed, is_negated: bool) -> Typed {
    if is_negated { test.map(BOOL, |_, truth| Ok((!truth.is_true()).into())) } else { test }
}

pub(super) fn data_type(written: &ast::DataType) -> Result<Type> {
    use ast::{ArrayElemTypeDef::SquareBracket, DataType::Array};
    let mut element = written;
    while let Array(SquareBracket(inner, _)) = element {
        element = inner;
    }
    let ty = Type::named(&element.to_string());
    let ty = ty.ok_or_else(|| error!(NotFound, "type \"{element}\" does not exist"))?;
    Ok(if matches!(written, Array(SquareBracket(..))) { ty.array() } else { ty })
}
