//! Checks that can only be made while a statement runs.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::logical_expr::Expr;
use skep_expr::{Args, Typed, Udf, udf};
use skep_model::{HiveType, Result, bail};

// Volatile, so that the optimizer does not move it to rows that the statement never reaches.
const GUARD: Udf = udf!("$guard", guard_kernel).volatile();

/// `value`, except that a row in which `violated` is true fails the statement.
pub(crate) fn guard(value: Typed, violated: Expr, message: impl Into<String>) -> Typed {
    let ty = value.ty.clone();
    GUARD.call([value, Typed::new(violated, HiveType::Boolean), Typed::string(message)], ty)
}

fn guard_kernel(args: &Args) -> Result<ArrayRef> {
    if args.array(1)?.as_boolean().true_count() > 0 {
        bail!(Data, "{}", args.text(2).value(0));
    }
    args.array(0)
}

pub(crate) fn is_guard(expr: &Expr) -> bool {
    GUARD.args_of(expr).is_some()
}
