//! `value = ANY (array)`, which is how PostgreSQL's drivers bind a list.

use skep_expr::Typed;
use skep_model::{HiveType, Result, bail, error};
use skep_syntax::ast::{self, ExprKind, Literal};

use super::Binder;

impl Binder<'_> {
    pub(super) fn equals_any(&mut self, args: &[ast::Expr]) -> Result<Typed> {
        let [value, array] = args else { bail!(Internal, "ANY needs a value and an array") };
        let value = self.bind(value)?;
        let (array, element) = match &array.kind {
            ExprKind::Cast(inner, HiveType::Array(element)) => (&**inner, (**element).clone()),
            _ if value.ty.is_text() || value.ty == HiveType::Void => (array, HiveType::String),
            _ => (array, value.ty.clone()),
        };
        let items = match &array.kind {
            ExprKind::Call(call) if call.name == "array" => Some(
                call.args.iter().map(|item| self.bind_as(item, &element)).collect::<Result<_>>()?,
            ),
            ExprKind::Literal(Literal::String(text)) => {
                Some(self.planner.elements(text, &element)?)
            }
            ExprKind::Parameter(index) => self.planner.array_parameter(*index, element)?,
            _ => {
                let error =
                    error!(Unsupported, "ANY takes a subquery, a parameter or a literal array");
                return Err(error.with_hint("use array_contains").at(array.position));
            }
        };
        match items {
            None => Ok(Typed::null(HiveType::Boolean)),
            Some(items) if items.is_empty() => Ok(Typed::boolean(false)),
            Some(items) => skep_expr::in_list(value, items, self.planner.context),
        }
    }
}
