//! Calls of functions.

use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TrimWhereField,
};

use super::{Binder, Typed, aggregate, at, evals, known, name_parts, unsupported};
use crate::functions::{self, Call, Function};
use crate::types::*;
use crate::value::Value;

/// The expressions among a call's arguments. `count(*)` has none.
pub fn arguments(args: &[FunctionArg]) -> Result<Vec<&Expr>> {
    let expr = |arg| match arg {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Some(Ok(expr)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if args.len() == 1 => None,
        _ => Some(Err(unsupported(format_args!("The argument {arg}")))),
    };
    args.iter().filter_map(expr).collect()
}

/// A function's name, without its schema if that is one of the catalogs'.
pub fn function_name(name: &ast::ObjectName) -> String {
    let name = name_parts(name).join(".");
    name.strip_prefix("information_schema.").unwrap_or(&name).into()
}

impl Binder {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Typed> {
        let name = function_name(&function.name);
        let bound = match &function.args {
            FunctionArguments::Subquery(query) if name == "array" => self.array_of_rows(query),
            FunctionArguments::Subquery(_) => Err(unsupported(function)),
            FunctionArguments::None => self.call(&name, Vec::new()),
            FunctionArguments::List(list) => match &function.over {
                Some(window) => self.window_call(&name, function, list, window),
                None if aggregate::is_aggregate(&name) => {
                    self.aggregate_call(&name, function, list)
                }
                None if function.filter.is_some()
                    || list.duplicate_treatment.is_some()
                    || !list.clauses.is_empty() =>
                {
                    Err(error!(Invalid, "{name} is not an aggregate function"))
                }
                None => arguments(&list.args).and_then(|args| {
                    let (args, reads) = self.tracked(|binder| binder.exprs(args))?;
                    match functions::find(&name, args.len()) {
                        Some(found) if found.returns_set => {
                            let (_, values) = self.apply(&name, args)?;
                            self.set_in_select_list(values, &reads)
                        }
                        _ => self.call(&name, args),
                    }
                }),
            },
        };
        bound.map_err(|error| match function.name.0.first().and_then(|part| part.as_ident()) {
            Some(ident) => at(error, ident),
            None => error,
        })
    }

    /// The calls that SQL writes with keywords.
    pub(super) fn special_form(&mut self, expr: &Expr) -> Result<Typed> {
        let (name, args) = match expr {
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let mut args =
                    self.exprs([&**expr].into_iter().chain(substring_from.as_deref()))?;
                args.resize(2, Typed::constant(INT4, 1));
                args.extend(self.exprs(substring_for.as_deref())?);
                let is_pattern = args.len() == 2 && args[1].ty.is_text();
                (if is_pattern { "substring" } else { "substr" }, args)
            }
            Expr::Position { expr, r#in } => ("strpos", self.exprs([&**r#in, expr])?),
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                let trimmed =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, self.exprs([&**expr].into_iter().chain(trimmed))?)
            }
            _ => return Err(unsupported(expr)),
        };
        self.call(name, args)
    }

    pub(super) fn call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        match (name, &args[..]) {
            ("coalesce", [_, ..]) => {
                let (ty, args) = self.unify(args)?;
                Ok(Typed::new(ty, move |run| {
                    let mut values = args.iter().map(|arg| (arg.eval)(run));
                    values.find(|it| !matches!(it, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
                }))
            }
            ("nullif", [value, other]) => self.reusing(value.clone(), |binder, value| {
                let is_same =
                    binder.binary(value.clone(), &BinaryOperator::Eq, other.clone())?.eval;
                Ok(value.clone().map(known(value.ty), move |run, value| {
                    Ok((!is_same(run)?.is_true()).then_some(value).into())
                }))
            }),
            ("greatest" | "least", [_, ..]) => {
                let ((ty, args), is_greatest) = (self.unify(args)?, name == "greatest");
                let args = evals(args);
                Ok(Typed::new(ty, move |run| {
                    let values = run.values(&args)?.into_iter().filter(|value| !value.is_null());
                    Ok(if is_greatest { values.max() } else { values.min() }.into())
                }))
            }
            _ => Ok(self.apply(name, args)?.1),
        }
    }

    /// Calls a function of the table. One that returns a set gives a list of values of its type.
    pub(super) fn apply(
        &mut self,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(&'static Function, Typed)> {
        let Some(function) = functions::find(name, args.len()) else {
            let types: Vec<_> = args.iter().map(|arg| arg.ty.to_string()).collect();
            let error =
                error!(UnknownFunction, "function {name}({}) does not exist", types.join(", "));
            return Err(
                error.with_hint("a query of the catalogs has PostgreSQL's functions, not Hive's")
            );
        };
        self.reads_warehouse |= function.reads_warehouse;
        let array = match args.first().map(|arg| arg.ty) {
            Some(UNKNOWN) | None => TEXTS,
            Some(ty) => ty,
        };
        let element = array.element().unwrap_or(array);
        let concrete = |ty| match ty {
            ANYARRAY => array,
            ANYELEMENT => element,
            _ => ty,
        };
        let mut bound = Vec::new();
        for (index, arg) in args.into_iter().enumerate() {
            bound.push(match function.parameter(index) {
                ANYARRAY if array.element().is_none() => {
                    bail!(TypeMismatch, "{name} takes an array, not {array}")
                }
                ANY => {
                    self.note_conversion(arg.ty, TEXT);
                    arg
                }
                TEXT if arg.ty.is_named_oid() => self.cast(arg, TEXT),
                ty => self.coerce(arg, concrete(ty)).map_err(|error| error.context(name))?,
            });
        }
        let types: Rc<[Type]> = bound.iter().map(|arg| arg.ty).collect();
        let args = evals(bound);
        let value = Typed::new(concrete(function.result), move |run| {
            let values = run.values(&args)?;
            if !function.takes_nulls && values.iter().any(Value::is_null) {
                return Ok(Value::Null);
            }
            let value = (function.body)(&mut Call { run, values: &values, types: &types })?;
            run.made(value)
        });
        Ok((function, value))
    }
}
