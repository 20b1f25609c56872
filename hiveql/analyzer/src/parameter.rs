//! Bound parameters.

use skep_expr::Typed;
use skep_model::{HiveType, Result, bail, error};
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
            && match ty {
                HiveType::Array(element) => !element.is_nested(),
                _ => !(ty.is_text() || ty.is_nested() || *ty == HiveType::Void),
            }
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
        let value = self.read_value(&text, &ty);
        value.ok_or_else(|| error!(Data, "parameter {number} is not a valid {ty}: '{text}'"))
    }

    /// The elements of an array parameter, which are of type `element` unless it has a type.
    pub fn array_parameter(&self, index: usize, element: HiveType) -> Result<Option<Vec<Typed>>> {
        let mut parameters = self.analyzer.parameters.borrow_mut();
        let Some(Parameter { ty, text }) = parameters.get_mut(index) else {
            bail!(Invalid, "parameter {} has no value", index + 1);
        };
        let element = match ty.get_or_insert(HiveType::array(element.clone())) {
            HiveType::Array(declared) => (**declared).clone(),
            _ => element,
        };
        text.as_deref().map(|text| self.elements(text, &element)).transpose()
    }

    /// Reads an array as PostgreSQL writes one.
    pub fn elements(&self, text: &str, ty: &HiveType) -> Result<Vec<Typed>> {
        let element = |text: &Option<String>| match text {
            Some(text) => self.read_value(text, ty),
            None => Some(Typed::null(ty.clone())),
        };
        let elements =
            skep_syntax::array_elements(text).and_then(|all| all.iter().map(element).collect());
        elements.ok_or_else(|| error!(Data, "'{text}' is not an array of {ty}"))
    }

    /// Drivers that do not bind write `'\x00ff'` for bytes and `'f'` for false, with no cast.
    pub fn postgres_literal(&self, value: &Typed, ty: &HiveType) -> Option<Typed> {
        let quoting = self.context.setting("skep.quoting")?;
        let text = value.as_literal()?.try_as_str()??;
        match ty {
            _ if !quoting.eq_ignore_ascii_case("standard") => None,
            HiveType::Binary => self.read_value(text.strip_prefix("\\x")?, ty),
            HiveType::Boolean => self.read_value(text, ty),
            _ => None,
        }
    }

    fn read_value(&self, text: &str, ty: &HiveType) -> Option<Typed> {
        let value = self.read_parameter(text, ty)?;
        (!value.constant().ok()?.is_some_and(|value| value.is_null())).then_some(value)
    }

    /// Stricter than CAST, which would round a number or take any word for true.
    fn read_parameter(&self, text: &str, ty: &HiveType) -> Option<Typed> {
        let value = match ty {
            HiveType::Decimal(..) => {
                return skep_expr::number_literal(&format!("{}BD", text.trim().to_uppercase()))
                    .ok();
            }
            HiveType::Boolean => Typed::boolean(skep_syntax::postgres_boolean(text)?),
            HiveType::Array(element) => {
                self.call("array", self.elements(text, element).ok()?).ok()?
            }
            HiveType::Binary => self.call("unhex", vec![Typed::string(text)]).ok()?,
            _ if ty.is_integer() => Typed::string(text.trim().parse::<i64>().ok()?.to_string()),
            _ => Typed::string(text),
        };
        Some(self.assign(value, ty).ok()?.folded())
    }
}
