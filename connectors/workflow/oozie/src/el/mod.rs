//! The JSP 2.0 expression language, in which Oozie's files write `${...}`.

mod evaluate;
mod functions;
mod parse;
mod value;

pub use evaluate::{Scope, Variables};
pub(crate) use functions::Library;
use parse::{Expr, Part};
use skep_model::{Error, Properties, Result, bail, error};
pub use value::Value;

use crate::xml::MAX_FILE_BYTES;

pub(crate) fn undefined(name: &str) -> Error {
    error!(NotFound, "variable {name} is not defined")
        .with_hint("give it a value in job.properties or with -D")
}

/// The text with each expression replaced by its value.
pub fn expand(text: &str, scope: &dyn Scope) -> Result<String> {
    let mut expanded = String::new();
    for part in parse::template(text)? {
        match part {
            Part::Text(text) => expanded += text,
            Part::Expr(expr) => expanded += &evaluate::evaluate(&expr, scope)?.text(),
        }
        check_length(expanded.len())?;
    }
    Ok(expanded)
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        bail!(Limit, "an expression's value is over {MAX_FILE_BYTES} bytes");
    }
    Ok(())
}

/// Checks the syntax and the functions without evaluating anything. Given `properties`, it also
/// checks each variable that every evaluation would read.
pub(crate) fn check(text: &str, library: Library, properties: Option<&Properties>) -> Result<()> {
    parse::template(text)?.iter().try_for_each(|part| match part {
        Part::Text(_) => Ok(()),
        Part::Expr(expr) => check_expr(expr, library, properties),
    })
}

fn check_expr(expr: &Expr, library: Library, properties: Option<&Properties>) -> Result<()> {
    let always = |expr| check_expr(expr, library, properties);
    let sometimes = |expr| check_expr(expr, library, None);
    match expr {
        Expr::Literal(_) => Ok(()),
        Expr::Variable(_) => match properties {
            Some(properties) => evaluate::evaluate(expr, &Variables(properties)).map(drop),
            None => Ok(()),
        },
        Expr::Call(name, arguments) => {
            library.check(name, arguments.len())?;
            arguments.iter().try_for_each(always)
        }
        Expr::Unary(_, operand) => always(operand),
        Expr::Binary("&&" | "||", left, right) => always(left).and(sometimes(right)),
        Expr::Binary(_, left, right) => always(left).and(always(right)),
        Expr::Choice(test, yes, no) => always(test).and(sometimes(yes)).and(sometimes(no)),
    }
}
