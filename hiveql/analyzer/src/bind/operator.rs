//! Literals, operators and subquery expressions.

use datafusion::logical_expr::{Expr, Operator};
use skep_expr::{ArithmeticOp, CompareOp, Typed};
use skep_model::{HiveType, Result, bail};
use skep_syntax::ast::{self, BinaryOp, ExprKind, Literal};

use super::name::dotted_name;
use super::{Binder, Clause};
use crate::analyzer::Planner;
use crate::query::Placement;
use crate::subquery::{Subquery, Test};

fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, HiveType::Boolean)
}

impl Binder<'_> {
    pub(super) fn bind_kind(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let context = self.planner.context;
        if let Some((parts, position)) = dotted_name(expr) {
            return self.name(&parts).map_err(|error| error.at(position));
        }
        match &expr.kind {
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Parameter(index) => self.planner.parameter(*index),
            ExprKind::Name(name) => self.name(&[name]),
            ExprKind::Field(base, name) => skep_expr::field(self.bind(base)?, name),
            ExprKind::Subscript(base, index) => {
                skep_expr::subscript(self.bind(base)?, self.bind(index)?, context)
            }
            ExprKind::Star(_) => bail!(Invalid, "* is not allowed here"),
            ExprKind::Default => bail!(Invalid, "DEFAULT is allowed only as a value to write"),
            ExprKind::Negate(operand) => match &operand.kind {
                ExprKind::Literal(Literal::Number(digits)) => {
                    skep_expr::number_literal(&format!("-{digits}"))
                }
                _ => skep_expr::negate(self.bind(operand)?, context),
            },
            ExprKind::BitNot(operand) => skep_expr::bit_not(self.bind(operand)?),
            ExprKind::Not(operand) => Ok(boolean(Expr::Not(self.condition(operand)?.into()))),
            ExprKind::And(terms) => self.chain(Operator::And, terms),
            ExprKind::Or(terms) => self.chain(Operator::Or, terms),
            ExprKind::Binary(left, op, right) => self.binary(left, *op, right),
            ExprKind::IsNull(operand) => Ok(boolean(self.bind(operand)?.expr.is_null())),
            ExprKind::Between { value, low, high } => {
                let [value, low, high] = self.alike([value, low, high])?;
                skep_expr::between(value, low, high, context)
            }
            ExprKind::Like { value, pattern } => {
                skep_expr::like(self.bind(value)?, self.bind(pattern)?, context)
            }
            ExprKind::InList(value, list) => {
                let value = self.bind(value)?;
                let list = list.iter().map(|item| self.bind_as(item, &value.ty));
                skep_expr::in_list(value.clone(), list.collect::<Result<_>>()?, context)
            }
            ExprKind::InSubquery(value, query) => self.any(value, CompareOp::Eq, query, expr),
            ExprKind::Quantified { value, op, all, query } => {
                let Some(op) = comparison(*op).filter(|op| *op != CompareOp::NullSafeEq) else {
                    bail!(Invalid, "ANY and ALL need one of =, <>, <, <=, > and >=");
                };
                if !all {
                    return self.any(value, op, query, expr);
                }
                Ok(boolean(Expr::Not(self.any(value, opposite(op), query, expr)?.expr.into())))
            }
            ExprKind::Exists(query) => self.subquery(Test::Exists, query, expr),
            ExprKind::Subquery(query) => self.subquery(Test::Scalar, query, expr),
            ExprKind::Case { operand, branches, otherwise } => {
                let operand = operand.as_deref().map(|operand| self.bind(operand)).transpose()?;
                let branches = (branches.iter())
                    .map(|(when, then)| Ok((self.bind(when)?, self.bind(then)?)))
                    .collect::<Result<_>>()?;
                let otherwise = otherwise.as_deref().map(|value| self.bind(value)).transpose()?;
                skep_expr::case(operand, branches, otherwise, context)
            }
            ExprKind::Cast(value, ty) => skep_expr::cast(self.bind_as(value, ty)?, ty, context),
            ExprKind::Interval(value, unit) => {
                skep_expr::interval(self.bind(value)?, interval_unit(*unit))
            }
            ExprKind::Call(call) => self.call(call),
        }
    }

    fn literal(&self, literal: &Literal) -> Result<Typed> {
        match literal {
            Literal::Null => Ok(Typed::null(HiveType::Void)),
            Literal::Boolean(value) => Ok(Typed::boolean(*value)),
            Literal::Number(text) => skep_expr::number_literal(text),
            Literal::String(text) => Ok(Typed::string(text)),
            Literal::Typed(ty, text) => skep_expr::typed_literal(ty, text, self.planner.context),
        }
    }

    /// Binds `expr`, which takes the type `ty` if it is a parameter without one.
    pub fn bind_as(&mut self, expr: &ast::Expr, ty: &HiveType) -> Result<Typed> {
        self.planner.expect_parameter(expr, ty);
        self.bind(expr)
    }

    /// Binds operands, of which a parameter without a type takes that of another.
    fn alike<const N: usize>(&mut self, operands: [&ast::Expr; N]) -> Result<[Typed; N]> {
        let mut bound = [(); N].map(|()| Typed::null(HiveType::Void));
        let mut order: [usize; N] = std::array::from_fn(|index| index);
        order.sort_by_key(|&index| self.planner.is_untyped_parameter(operands[index]));
        for index in order {
            bound[index] = self.bind_as(operands[index], &bound[order[0]].ty)?;
        }
        Ok(bound)
    }

    fn chain(&mut self, operator: Operator, terms: &[ast::Expr]) -> Result<Typed> {
        let terms = terms.iter().map(|term| self.condition(term)).collect::<Result<_>>()?;
        Ok(boolean(skep_expr::balanced(operator, terms)))
    }

    fn binary(&mut self, left: &ast::Expr, op: BinaryOp, right: &ast::Expr) -> Result<Typed> {
        let context = self.planner.context;
        if op == BinaryOp::Concat {
            let args = vec![self.bind(left)?, self.bind(right)?];
            return self.planner.call("concat", args);
        }
        let [left, right] = self.alike([left, right])?;
        let op = match op {
            BinaryOp::Add => ArithmeticOp::Add,
            BinaryOp::Subtract => ArithmeticOp::Subtract,
            BinaryOp::Multiply => ArithmeticOp::Multiply,
            BinaryOp::Divide => ArithmeticOp::Divide,
            BinaryOp::IntegerDivide => ArithmeticOp::IntegerDivide,
            BinaryOp::Modulo => ArithmeticOp::Modulo,
            BinaryOp::BitAnd => ArithmeticOp::BitAnd,
            BinaryOp::BitOr => ArithmeticOp::BitOr,
            BinaryOp::BitXor => ArithmeticOp::BitXor,
            _ => {
                let Some(op) = comparison(op) else { bail!(Internal, "unknown operator {op:?}") };
                self.planner.check_comparable(&left, &right)?;
                return skep_expr::compare(op, left, right, context);
            }
        };
        skep_expr::arithmetic(op, left, right, context)
    }

    fn any(
        &mut self,
        value: &ast::Expr,
        op: CompareOp,
        query: &ast::Query,
        whole: &ast::Expr,
    ) -> Result<Typed> {
        let values = match &value.kind {
            ExprKind::Call(tuple) if tuple.name == "struct" => self.arguments(&tuple.args)?,
            _ => vec![self.bind(value)?],
        };
        self.subquery(Test::Any(op, values), query, whole)
    }

    fn subquery(&mut self, test: Test, query: &ast::Query, whole: &ast::Expr) -> Result<Typed> {
        if self.clause == Clause::Constant {
            bail!(Unsupported, "a subquery is not allowed here");
        }
        let outer = self.as_outer();
        let rows =
            Planner { outer: Some(&outer), ..self.planner }.query(query, Placement::Inner)?;
        let (value, pending) = Subquery::new(&self.planner, test, rows, whole.position)?;
        self.subqueries.extend(pending);
        Ok(value)
    }
}

fn comparison(op: BinaryOp) -> Option<CompareOp> {
    Some(match op {
        BinaryOp::Eq => CompareOp::Eq,
        BinaryOp::NullSafeEq => CompareOp::NullSafeEq,
        BinaryOp::NotEq => CompareOp::NotEq,
        BinaryOp::Lt => CompareOp::Lt,
        BinaryOp::LtEq => CompareOp::LtEq,
        BinaryOp::Gt => CompareOp::Gt,
        BinaryOp::GtEq => CompareOp::GtEq,
        _ => return None,
    })
}

fn opposite(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Eq | CompareOp::NullSafeEq => CompareOp::NotEq,
        CompareOp::NotEq => CompareOp::Eq,
        CompareOp::Lt => CompareOp::GtEq,
        CompareOp::LtEq => CompareOp::Gt,
        CompareOp::Gt => CompareOp::LtEq,
        CompareOp::GtEq => CompareOp::Lt,
    }
}

fn interval_unit(unit: ast::IntervalUnit) -> skep_expr::IntervalUnit {
    use skep_expr::IntervalUnit as Unit;
    match unit {
        ast::IntervalUnit::YearToMonth => Unit::YearToMonth,
        ast::IntervalUnit::DayToSecond => Unit::DayToSecond,
        ast::IntervalUnit::Year => Unit::Year,
        ast::IntervalUnit::Month => Unit::Month,
        ast::IntervalUnit::Week => Unit::Week,
        ast::IntervalUnit::Day => Unit::Day,
        ast::IntervalUnit::Hour => Unit::Hour,
        ast::IntervalUnit::Minute => Unit::Minute,
        ast::IntervalUnit::Second => Unit::Second,
    }
}
