//! Bound parameters.

use skep_expr::Typed;
use skep_model::{HiveType, Result, bail};
use skep_syntax::ast;

use crate::analyzer::Planner;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameter {
    /// Without one, it takes the type of what it is compared with or stored in, or else STRING.
    pub ty: Option<HiveType>,
    /// As CAST reads it, but in hexadecimal for BINARY. `None` is NULL.
    pub text: Option<String>,
}

impl Planner<'_> {
    pub fn is_untyped_parameter(&self, expr: &ast::Expr) -> bool {
        let parameters = self.analyzer.parameters.borrow();
        matches!(expr.kind, ast::ExprKind::Parameter(index)
            if parameters.get(index).is_some_and(|parameter| parameter.ty.is_none()))
    }

    /// Gives `expr` the type `ty`, if it is a parameter that has none yet.
    pub fn expect_parameter(&self, expr: &ast::Expr, ty: &HiveType) {
        if let ast::ExprKind::Parameter(index) = expr.kind
            && self.is_untyped_parameter(expr)
            && !(ty.is_text() || ty.is_nested() || *ty == HiveType::Void)
        {
            self.analyzer.parameters.borrow_mut()[index].ty = Some(ty.clone());
        }
    }

    pub fn parameter(&self, index: usize) -> Result<Typed> {
        let number = index + 1;
        let Some(Parameter { ty, text }) = self.analyzer.parameters.borrow().get(index).cloned()
        else {
            bail!(Invalid, "parameter {number} has no value");
        };
        let ty = ty.unwrap_or(HiveType::String);
        let Some(text) = text else { return Ok(Typed::null(ty)) };
        match self.read_parameter(&text, &ty) {
            Some(value) if !value.constant()?.is_some_and(|value| value.is_null()) => Ok(value),
            _ => bail!(Data, "parameter {number} is not a valid {ty}: '{text}'"),
        }
    }

    /// Stricter than CAST, which would round a number or take any word for true.
    fn read_parameter(&self, text: &str, ty: &HiveType) -> Option<Typed> {
        let value = match ty {
            HiveType::Decimal(..) => {
                return skep_expr::number_literal(&format!("{}BD", text.trim().to_uppercase()))
                    .ok();
            }
            HiveType::Boolean => Typed::boolean(match text.trim().to_lowercase().as_str() {
                "t" | "true" | "y" | "yes" | "on" | "1" => true,
                "f" | "false" | "n" | "no" | "off" | "0" => false,
                _ => return None,
            }),
            HiveType::Binary => self.call("unhex", vec![Typed::string(text)]).ok()?,
            _ if ty.is_integer() => Typed::string(text.trim().parse::<i64>().ok()?.to_string()),
            _ => Typed::string(text),
        };
        Some(self.assign(value, ty).ok()?.folded())
    }
}
