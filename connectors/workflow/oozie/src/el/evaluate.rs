//! Computing an expression's value.

use std::cmp::Ordering;

use skep_model::{Properties, Result, bail, error};

use super::parse::Expr;
use super::{Library, Value, functions, undefined};

/// The variables and functions of one place in a job.
pub trait Scope {
    fn variable(&self, name: &str) -> Option<Value>;

    /// Called with the right number of arguments, for all but the basic functions.
    fn call(&self, function: &str, _arguments: &[Value]) -> Result<Value> {
        bail!(Invalid, "{function} cannot be used here")
    }
}

/// Properties, constants and the basic functions alone.
pub struct Variables<'a>(pub &'a Properties);

impl Scope for Variables<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        self.0.get(name).map(|text| text.as_str().into())
    }
}

pub(super) fn evaluate(expr: &Expr, scope: &dyn Scope) -> Result<Value> {
    let value = |expr| evaluate(expr, scope);
    Ok(match expr {
        Expr::Literal(value) => value.clone(),
        Expr::Variable(name) => scope
            .variable(name)
            .or_else(|| functions::constant(name))
            .ok_or_else(|| undefined(name))?,
        Expr::Call(name, arguments) => {
            Library::All.check(name, arguments.len())?;
            let arguments = arguments.iter().map(value).collect::<Result<Vec<_>>>()?;
            functions::basic(name, &arguments)?.map_or_else(|| scope.call(name, &arguments), Ok)?
        }
        Expr::Unary("-", operand) => arithmetic("*", &Value::Int(-1), &value(operand)?)?,
        Expr::Unary("empty", operand) => Value::Bool(match value(operand)? {
            Value::Map(map) => map.is_empty(),
            other => other.text().is_empty(),
        }),
        Expr::Unary(_, operand) => Value::Bool(!value(operand)?.boolean()?),
        Expr::Choice(test, yes, no) => value(if value(test)?.boolean()? { yes } else { no })?,
        Expr::Binary("&&", a, b) => Value::Bool(value(a)?.boolean()? && value(b)?.boolean()?),
        Expr::Binary("||", a, b) => Value::Bool(value(a)?.boolean()? || value(b)?.boolean()?),
        Expr::Binary("[", map, key) => index(value(map)?, &value(key)?.text())?,
        Expr::Binary(operator @ ("+" | "-" | "*" | "/" | "%"), a, b) => {
            arithmetic(operator, &value(a)?, &value(b)?)?
        }
        Expr::Binary(operator, a, b) => {
            let order = compare(&value(a)?, &value(b)?)?;
            Value::Bool(match *operator {
                "==" => order.is_some_and(Ordering::is_eq),
                "!=" => order.is_none_or(Ordering::is_ne),
                "<" => order.is_some_and(Ordering::is_lt),
                "<=" => order.is_some_and(Ordering::is_le),
                ">" => order.is_some_and(Ordering::is_gt),
                _ => order.is_some_and(Ordering::is_ge),
            })
        }
    })
}

fn index(map: Value, key: &str) -> Result<Value> {
    match map {
        Value::Null => Ok(Value::Null),
        Value::Map(mut map) => Ok(map.remove(key).into()),
        Value::Counters(mut map) => {
            map.remove(key).ok_or_else(|| error!(Unsupported, "the counter {key} is not kept"))
        }
        other => bail!(TypeMismatch, "'{}' has no part {key}", other.text()),
    }
}

fn arithmetic(operator: &str, a: &Value, b: &Value) -> Result<Value> {
    if operator == "/" || a.is_fractional() || b.is_fractional() {
        let (a, b) = (a.float()?, b.float()?);
        return Ok(Value::Float(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => a % b,
        }));
    }
    let (a, b) = (a.int()?, b.int()?);
    Ok(Value::Int(match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        _ => a.checked_rem(b).ok_or_else(|| error!(Data, "{a} mod {b} has no value"))?,
    }))
}

fn compare(a: &Value, b: &Value) -> Result<Option<Ordering>> {
    use Value::{Bool, Float, Int, Null};
    Ok(match (a, b) {
        (Null, Null) => Some(Ordering::Equal),
        (Null, _) | (_, Null) => None,
        (Float(_), _) | (_, Float(_)) => a.float()?.partial_cmp(&b.float()?),
        (Int(_), _) | (_, Int(_)) => Some(a.int()?.cmp(&b.int()?)),
        (Bool(_), _) | (_, Bool(_)) => Some(a.boolean()?.cmp(&b.boolean()?)),
        _ => Some(a.text().cmp(&b.text())),
    })
}
