//! Operators.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{BinaryOperator as Op, Expr};

use super::cast::common_type;
use super::expr::negated;
use super::{Binder, Typed, known, to_text, unsupported};
use crate::run::{Eval, Row, Run};
use crate::types::*;
use crate::value::Value;

/// The operands of a chain of `op`, which may be just `expr`.
pub fn terms<'e>(expr: &'e Expr, op: &Op) -> Vec<&'e Expr> {
    let (mut pending, mut terms) = (vec![expr], Vec::new());
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op: found, right } if found == op => {
                pending.extend([&**right, left])
            }
            Expr::Nested(inner) => pending.push(inner),
            _ => terms.push(next),
        }
    }
    terms
}

/// OR of `tests` if `decisive` is true, and AND if it is false.
fn decide(tests: impl Iterator<Item = Result<Value>>, decisive: bool) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    for test in tests {
        match test? {
            Value::Null => result = Value::Null,
            truth if truth.is_true() == decisive => return Ok(truth),
            _ => {}
        }
    }
    Ok(result)
}

pub(super) fn connective(terms: Vec<Typed>, is_or: bool) -> Typed {
    Typed::new(BOOL, move |run| decide(terms.iter().map(|term| (term.eval)(run)), is_or))
}

/// An operator that gives NULL if either operand is.
fn strict(
    ty: Type,
    [left, right]: [Typed; 2],
    apply: impl Fn(&mut Run, Value, Value) -> Result<Value> + 'static,
) -> Typed {
    left.map(ty, move |run, left| match (right.eval)(run)? {
        Value::Null => Ok(Value::Null),
        right => apply(run, left, right),
    })
}

impl Binder {
    pub(super) fn unify_pair(&mut self, left: Typed, right: Typed) -> Result<[Typed; 2]> {
        let ty = known(common_type([left.ty, right.ty])?);
        Ok([self.cast(left, ty), self.cast(right, ty)])
    }

    pub(super) fn binary(&mut self, left: Typed, op: &Op, right: Typed) -> Result<Typed> {
        let accepts: fn(Ordering) -> bool = match op {
            Op::Eq => Ordering::is_eq,
            Op::NotEq => Ordering::is_ne,
            Op::Lt => Ordering::is_lt,
            Op::LtEq => Ordering::is_le,
            Op::Gt => Ordering::is_gt,
            Op::GtEq => Ordering::is_ge,
            _ => return self.non_comparison(left, op, right),
        };
        let sides = self.unify_pair(left, right)?;
        Ok(strict(BOOL, sides, move |_, left, right| Ok(accepts(left.cmp(&right)).into())))
    }

    fn non_comparison(&mut self, left: Typed, op: &Op, right: Typed) -> Result<Typed> {
        match op {
            Op::StringConcat => self.concatenate(left, right),
            Op::PGRegexMatch | Op::PGRegexIMatch | Op::PGRegexNotMatch | Op::PGRegexNotIMatch => {
                let any_case = matches!(op, Op::PGRegexIMatch | Op::PGRegexNotIMatch);
                let test = self.matches(left, right, any_case, str::to_owned)?;
                Ok(negated(test, matches!(op, Op::PGRegexNotMatch | Op::PGRegexNotIMatch)))
            }
            Op::PGLikeMatch | Op::PGILikeMatch | Op::PGNotLikeMatch | Op::PGNotILikeMatch => {
                let any_case = matches!(op, Op::PGILikeMatch | Op::PGNotILikeMatch);
                let test = self.like(left, right, Some('\\'), any_case)?;
                Ok(negated(test, matches!(op, Op::PGNotLikeMatch | Op::PGNotILikeMatch)))
            }
            Op::ArrowAt => self.non_comparison(right, &Op::AtArrow, left),
            Op::AtArrow | Op::PGOverlap => {
                let (sides, all) = (self.unify_pair(left, right)?, *op == Op::AtArrow);
                if sides[0].ty.element().is_none() {
                    bail!(TypeMismatch, "operator {op} takes arrays, not {}", sides[0].ty);
                }
                Ok(strict(BOOL, sides, move |_, left, right| {
                    let held: HashSet<_> = left.list().iter().filter(|it| !it.is_null()).collect();
                    let mut found = right.list().iter().map(|item| held.contains(item));
                    Ok(if all { found.all(|is| is) } else { found.any(|is| is) }.into())
                }))
            }
            _ => self.arithmetic(left, op, right),
        }
    }

    fn arithmetic(&mut self, left: Typed, op: &Op, right: Typed) -> Result<Typed> {
        type Whole = fn(i64, i64) -> Option<i64>;
        type Real = fn(f64, f64) -> f64;
        let (whole, real): (Whole, Option<Real>) = match op {
            Op::Plus => (i64::checked_add, Some(|a, b| a + b)),
            Op::Minus => (i64::checked_sub, Some(|a, b| a - b)),
            Op::Multiply => (i64::checked_mul, Some(|a, b| a * b)),
            Op::Divide => (i64::checked_div, Some(|a, b| a / b)),
            Op::Modulo => (i64::checked_rem, None),
            Op::BitwiseAnd => (|a, b| Some(a & b), None),
            Op::BitwiseOr => (|a, b| Some(a | b), None),
            Op::PGBitwiseShiftLeft => (|a, b| a.checked_shl(b.try_into().ok()?), None),
            Op::PGBitwiseShiftRight => (|a, b| a.checked_shr(b.try_into().ok()?), None),
            _ => return Err(unsupported(format_args!("The operator {op}"))),
        };
        let sides = self.unify_pair(left, right)?;
        let (ty, divides) = (sides[0].ty, matches!(op, Op::Divide | Op::Modulo));
        if ty.category() != "N" || (ty.is_real() && real.is_none()) {
            bail!(TypeMismatch, "operator does not exist: {ty} {op} {ty}");
        }
        Ok(strict(ty, sides, move |_, left, right| match real {
            _ if divides && right.real() == 0.0 => bail!(Data, "division by zero"),
            Some(real) if ty.is_real() => Ok(real(left.real(), right.real()).into()),
            _ => Value::integer(
                ty,
                whole(left.int(), right.int()).ok_or_else(|| error!(Data, "{ty} out of range"))?,
            ),
        }))
    }

    fn concatenate(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        if left.ty.element().or(right.ty.element()).is_none() {
            let sides = [self.cast(left, TEXT), self.cast(right, TEXT)];
            return Ok(strict(TEXT, sides, |run, left, right| {
                run.made([left.text(), right.text()].concat().into())
            }));
        }
        let as_array = |side: Typed| match side.ty.element() {
            None if side.ty != UNKNOWN => Typed::new(side.ty.array(), move |run| {
                Ok([(side.eval)(run)?].into_iter().collect())
            }),
            _ => side,
        };
        let [left, right] = self.unify_pair(as_array(left), as_array(right))?;
        Ok(Typed::new(left.ty, move |run| match ((left.eval)(run)?, (right.eval)(run)?) {
            (Value::Null, other) | (other, Value::Null) => Ok(other),
            (left, right) => run.made(left.list().iter().chain(right.list()).cloned().collect()),
        }))
    }

    pub(super) fn like(
        &mut self,
        value: Typed,
        pattern: Typed,
        escape: Option<char>,
        any_case: bool,
    ) -> Result<Typed> {
        self.matches(value, pattern, any_case, move |pattern| {
            let (mut regex, mut chars) = (String::from("^"), pattern.chars());
            while let Some(next) = chars.next() {
                match next {
                    _ if Some(next) == escape => {
                        regex += &regex::escape(&chars.next().unwrap_or(next).to_string());
                    }
                    '%' => regex += ".*",
                    '_' => regex += ".",
                    _ => regex += &regex::escape(&next.to_string()),
                }
            }
            regex + "$"
        })
    }

    fn matches(
        &mut self,
        value: Typed,
        pattern: Typed,
        any_case: bool,
        to_regex: impl Fn(&str) -> String + 'static,
    ) -> Result<Typed> {
        let (flags, ty) = (if any_case { "(?i)" } else { "" }, value.ty);
        let value = if ty.is_named_oid() {
            value.map(TEXT, move |run, oid| Ok(to_text(run, &oid, ty)?.into()))
        } else {
            self.coerce(value, TEXT)?
        };
        let last = std::cell::RefCell::new(None);
        Ok(strict(BOOL, [value, self.coerce(pattern, TEXT)?], move |run, value, pattern| {
            let (pattern, regex) = match last.take().filter(|(known, _)| *known == pattern) {
                Some(compiled) => compiled,
                None => {
                    let regex = run.regex(&format!("{flags}{}", to_regex(pattern.text())))?;
                    (pattern, regex)
                }
            };
            let is_match = regex.is_match(value.text());
            last.replace(Some((pattern, regex)));
            Ok(is_match.into())
        }))
    }

    /// `value op ANY (array)` or `value op ALL (array)`.
    pub(super) fn quantified(
        &mut self,
        value: Typed,
        op: &Op,
        all: bool,
        array: impl FnOnce(&mut Self) -> Result<Typed>,
    ) -> Result<Typed> {
        let (array, reads) = self.tracked(array)?;
        let element = match array.ty {
            UNKNOWN => UNKNOWN,
            ty => ty
                .element()
                .ok_or_else(|| error!(TypeMismatch, "ANY and ALL need an array, not {ty}"))?,
        };
        let ty = known(common_type([value.ty, element])?);
        let (value, array) = (self.cast(value, ty).eval, self.cast(array, ty.array()).eval);
        if reads.is_empty() && matches!((op, all), (Op::Eq, false) | (Op::NotEq, true)) {
            return Ok(negated(self.is_in_set(value, array)?, all));
        }
        // The operator is bound once, over a row that holds each pair in turn.
        let slot = self.new_slot()?;
        let test = self.binary(Typed::field(ty, slot, 0), op, Typed::field(ty, slot, 1))?.eval;
        Ok(Typed::new(BOOL, move |run| {
            let (value, Value::List(items)) = (value(run)?, array(run)?) else {
                return Ok(Value::Null);
            };
            let tests = items.iter().map(|item| {
                run.load(&[slot], &[Row::Computed(Rc::new([value.clone(), item.clone()]))])?;
                test(run)
            });
            decide(tests, !all)
        }))
    }

    fn is_in_set(&mut self, value: Eval, array: Eval) -> Result<Typed> {
        let set = self.shared(|_| {
            Ok(Rc::new(move |run| {
                let array = Some(array(run)?).filter(|array| !array.is_null());
                Ok(array.map(|it| Rc::new(it.list().iter().cloned().collect::<HashSet<_>>())))
            }))
        })?;
        Ok(Typed::new(BOOL, move |run| {
            let (value, Some(set)) = (value(run)?, set(run)?) else { return Ok(Value::Null) };
            let is_found = !value.is_null() && set.contains(&value);
            let is_unknown = !set.is_empty() && (value.is_null() || set.contains(&Value::Null));
            Ok((is_found || !is_unknown).then_some(is_found).into())
        }))
    }
}
