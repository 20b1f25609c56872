//! Calls of functions and macros.

use skep_expr::Typed;
use skep_functions::{Call, Function, Kind, SortKey};
use skep_model::{Error, Result, bail, error};
use skep_syntax::ast::{self, ExprKind};

use super::name::from_outside;
use super::{Binder, Clause, Outer};
use crate::analyzer::Planner;
use crate::{Macro, MacroBody};

pub(crate) fn function_kind(name: &str) -> Option<Kind> {
    skep_functions::lookup(name).map(Function::kind)
}

fn function(name: &str) -> Result<&'static Function> {
    skep_functions::lookup(name).ok_or_else(|| error!(UnknownFunction, "Invalid function {name}"))
}

/// Whether `test` holds for any part of `expr`, the insides of subqueries aside.
#[recursive::recursive]
pub(super) fn any_part(expr: &ast::Expr, test: &dyn Fn(&ast::Expr) -> bool) -> bool {
    let within = |part: &ast::Expr| any_part(part, test);
    test(expr)
        || match &expr.kind {
            ExprKind::Literal(_)
            | ExprKind::Parameter(_)
            | ExprKind::Name(_)
            | ExprKind::Star(_)
            | ExprKind::Default
            | ExprKind::Exists(_)
            | ExprKind::Subquery(_) => false,
            ExprKind::Field(value, _)
            | ExprKind::Negate(value)
            | ExprKind::BitNot(value)
            | ExprKind::Not(value)
            | ExprKind::IsNull(value)
            | ExprKind::InSubquery(value, _)
            | ExprKind::Quantified { value, .. }
            | ExprKind::Cast(value, _)
            | ExprKind::Interval(value, _) => within(value),
            ExprKind::Subscript(a, b)
            | ExprKind::Binary(a, _, b)
            | ExprKind::Like { value: a, pattern: b } => within(a) || within(b),
            ExprKind::Between { value, low, high } => within(value) || within(low) || within(high),
            ExprKind::And(terms) | ExprKind::Or(terms) => terms.iter().any(within),
            ExprKind::InList(value, list) => within(value) || list.iter().any(within),
            ExprKind::Case { operand, branches, otherwise } => {
                operand.iter().chain(otherwise).any(|part| within(part))
                    || branches.iter().any(|(when, then)| within(when) || within(then))
            }
            ExprKind::Call(call) => {
                call.args.iter().any(within)
                    || call.over.as_ref().is_some_and(|over| {
                        over.partition_by.iter().any(within)
                            || over.order_by.iter().any(|key| within(&key.expr))
                    })
            }
        }
}

fn is_aggregate(call: &ast::Call) -> bool {
    call.over.is_none()
        && (function_kind(&call.name) == Some(Kind::Aggregate) || !call.within_group.is_empty())
}

pub(crate) fn contains_aggregate(expr: &ast::Expr) -> bool {
    any_part(expr, &|part| matches!(&part.kind, ExprKind::Call(call) if is_aggregate(call)))
}

pub(super) fn contains_window(expr: &ast::Expr) -> bool {
    any_part(expr, &|part| matches!(&part.kind, ExprKind::Call(call) if call.over.is_some()))
}

impl Planner<'_> {
    /// Calls a scalar or table function.
    pub fn call(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        function(name)?.bind(args, self.context)
    }

    fn call_macro(&self, name: &str, definition: &Macro, args: Vec<Typed>) -> Result<Typed> {
        let (expected, given) = (definition.parameters.len(), args.len());
        if expected != given {
            bail!(Invalid, "{name} takes {expected} arguments, not {given}");
        }
        let args = (definition.parameters.iter().zip(args))
            .map(|(parameter, arg)| Ok((parameter.name.clone(), self.assign(arg, &parameter.ty)?)))
            .collect::<Result<Vec<_>>>()?;
        match &definition.body {
            MacroBody::Sql(body) => {
                let planner = Planner { inside_macro: Some(name), ..self.expanding(name)? };
                planner.expression(body, args).map_err(|error| Error { position: None, ..error })
            }
            MacroBody::Native(function, ty) => {
                let args = args.into_iter().map(|(_, arg)| arg.expr).collect();
                Ok(Typed::new(function.call(args), ty.clone()))
            }
        }
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Call) -> Result<Typed> {
        let name = call.name.as_str();
        if name == "grouping" {
            return self.grouping_call(&call.args);
        }
        if name == skep_syntax::EQUALS_ANY {
            return self.equals_any(&call.args);
        }
        if self.planner.inside_macro != Some(name)
            && let Some(definition) = self.planner.analyzer.environment.sql_macro(
                name,
                self.planner.database,
                self.planner.sees_session,
            )?
        {
            if call.over.is_some() || call.distinct {
                bail!(Invalid, "{name} is not an aggregate function");
            }
            let args = self.arguments(&call.args)?;
            return self.planner.call_macro(name, &definition, args);
        }
        let function = function(name)?;
        match (function.kind(), &call.over) {
            (Kind::Table, _) => {
                let error =
                    error!(Invalid, "table function {name} is not allowed in an expression");
                Err(error.with_hint("use LATERAL VIEW"))
            }
            (Kind::Scalar, Some(_)) => bail!(Invalid, "{name} is not a window function"),
            (Kind::Scalar, None) => self.apply(function, call),
            (_, Some(window)) => self.window_call(function, call, window),
            _ if is_aggregate(call) => self.aggregate_call(function, call),
            _ => self.call_without_over(function, call),
        }
    }

    pub(super) fn apply(&mut self, function: &Function, call: &ast::Call) -> Result<Typed> {
        let counts_rows = function.name == "count"
            && !call.distinct
            && matches!(call.args.as_slice(), [ast::Expr { kind: ExprKind::Star(_), .. }]);
        let args = if counts_rows { vec![] } else { self.arguments(&call.args)? };
        let within_group = (call.within_group.iter())
            .map(|item| {
                let (ascending, nulls_first) = self.direction(item);
                Ok(SortKey { value: self.bind(&item.expr)?, ascending, nulls_first })
            })
            .collect::<Result<_>>()?;
        let ast::Call { distinct, ignore_nulls, .. } = *call;
        function.bind(Call { args, distinct, within_group, ignore_nulls }, self.planner.context)
    }

    /// A `*` among them stands for all its columns.
    pub fn arguments(&mut self, args: &[ast::Expr]) -> Result<Vec<Typed>> {
        let mut values = Vec::with_capacity(args.len());
        for arg in args {
            match &arg.kind {
                ExprKind::Star(qualifier) => {
                    let columns = self.star(qualifier).map_err(|error| error.at(arg.position))?;
                    values.extend(columns.into_iter().map(|column| column.value));
                }
                _ => values.push(self.bind(arg)?),
            }
        }
        Ok(values)
    }

    fn aggregate_call(&mut self, function: &Function, call: &ast::Call) -> Result<Typed> {
        if self.groups().is_none() {
            if let Some(value) = self.outer_aggregate(function, call)? {
                return Ok(value);
            }
            let place = self.clause.description();
            bail!(Invalid, "aggregate function {} is not allowed {place}", call.name);
        }
        let (value, subqueries) =
            self.before_grouping(Clause::AggregateArgument, |binder| binder.apply(function, call));
        let Some(groups) = self.groups() else { bail!(Internal, "no groups") };
        groups.add_aggregates(&self.planner, value?, subqueries)
    }

    /// An aggregate in a subquery's WHERE is one of the grouped query around it, if it can be.
    fn outer_aggregate(&self, function: &Function, call: &ast::Call) -> Result<Option<Typed>> {
        let Some(Outer { scope, groups: Some(groups), around }) = self.planner.outer else {
            return Ok(None);
        };
        if !matches!(self.clause, Clause::Where | Clause::On) {
            return Ok(None);
        }
        let planner = Planner { outer: *around, ..self.planner };
        let mut binder = Binder::new(planner, scope, Clause::AggregateArgument);
        let Ok(value) = binder.apply(function, call) else { return Ok(None) };
        let value = groups.add_aggregates(&planner, value, binder.take_subqueries())?;
        from_outside(value).map(Some)
    }
}
