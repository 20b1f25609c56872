//! Which filters a database may apply: only those that keep every row that Hive would.
//!
//! Whole numbers compare alike everywhere. Text does not, since a collation may ignore case and
//! trailing blanks, so only equality is sent, and the rows are filtered again. Floats, with their
//! NaN and their rounding, are never sent.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use skep_expr::print;
use skep_expr::time::from_days;
use skep_model::{HiveType, TIMESTAMP};

use super::scan::RemoteTable;
use crate::db::{Class, Dialect, Field};
use crate::decode::time;

/// More than this is filtered here. Oracle takes no longer list.
const MAX_TERMS: usize = 1000;

pub(super) struct Condition {
    pub sql: String,
    /// Whether it keeps no more rows than the filter does.
    pub is_exact: bool,
}

impl RemoteTable {
    pub(super) fn translate(&self, filter: &Expr) -> Option<Condition> {
        self.condition(filter, &mut { MAX_TERMS })
    }

    fn condition(&self, filter: &Expr, room: &mut usize) -> Option<Condition> {
        *room = room.checked_sub(1)?;
        match filter {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                let (left, right) = (self.condition(left, room)?, self.condition(right, room)?);
                Some(Condition {
                    sql: format!("({}) {op} ({})", left.sql, right.sql),
                    is_exact: left.is_exact && right.is_exact,
                })
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self
                .comparison(left, *op, right)
                .or_else(|| self.comparison(right, op.swap()?, left)),
            Expr::InList(InList { expr, list, negated: false })
                if (1..=MAX_TERMS).contains(&list.len()) =>
            {
                let (name, field) = self.column(expr)?;
                let values = list
                    .iter()
                    .map(|value| self.literal(field, Operator::Eq, value))
                    .collect::<Option<Vec<_>>>()?;
                Some(Condition {
                    sql: format!("{name} IN ({})", values.join(", ")),
                    is_exact: field.ty.is_integer(),
                })
            }
            Expr::IsNull(value) | Expr::IsNotNull(value) => {
                let ((name, field), is_null) =
                    (self.column(value)?, matches!(filter, Expr::IsNull(_)));
                // MySQL's zero dates can be NULL to it, or to us. A row of NULLs is one to PostgreSQL.
                let is_plain = field.ty.is_numeric() || field.class == Class::Characters;
                let sql = format!("{name} IS {}NULL", if is_null { "" } else { "NOT " });
                (is_plain || (field.is_temporal() && self.dialect == Dialect::Postgres))
                    .then_some(Condition { sql, is_exact: true })
            }
            _ => None,
        }
    }

    fn comparison(&self, column: &Expr, op: Operator, value: &Expr) -> Option<Condition> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let (name, field) =
            self.column(column).filter(|_| matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq))?;
        let (value, op) = (self.literal(field, op, value)?, op.to_string().replace("!=", "<>"));
        Some(Condition { sql: format!("{name} {op} {value}"), is_exact: field.ty.is_integer() })
    }

    /// A column whose values are the same here as in the database.
    fn column(&self, expr: &Expr) -> Option<(String, &Field)> {
        let column = match expr {
            Expr::Column(column) => column,
            Expr::Cast(cast) if cast.field.data_type() == &HiveType::BigInt.to_arrow() => {
                return self.column(&cast.expr).filter(|(_, field)| field.ty.is_integer());
            }
            _ => return None,
        };
        let at = self.table.columns.iter().position(|own| own.name == column.name)?;
        let (field, declared) = (&self.fields[at], &self.table.columns[at].ty);
        let is_same = field.ty == *declared || (field.ty.is_integer() && declared.is_integer());
        is_same.then(|| (self.dialect.name(&field.name), field))
    }

    fn literal(&self, field: &Field, op: Operator, value: &Expr) -> Option<String> {
        const NANOS_PER_MICRO: i128 = 1000;
        let value = value.as_literal().filter(|value| !value.is_null())?;
        // MySQL's dates start with the year 1000. Of what ODBC reaches, nothing is known.
        let time = |wall: i128| {
            let text = Some(time::text(wall))
                .filter(|text| text.as_str() >= "1000" && text.find('-') == Some(4));
            text.filter(|_| {
                wall % NANOS_PER_MICRO == 0 && !matches!(self.dialect, Dialect::Odbc(_))
            })
        };
        let text = match (&field.ty, value) {
            (ty, _) if ty.is_integer() && value.data_type().is_integer() => value.to_string(),
            (HiveType::Decimal(..), &ScalarValue::Decimal128(Some(digits), _, scale @ 0..)) => {
                let mut text = String::new();
                print::decimal(digits, scale as u8, &mut text);
                text
            }
            (HiveType::Date, &ScalarValue::Date32(Some(days))) => {
                time(from_days(days))?[..10].into()
            }
            (HiveType::Timestamp, &ScalarValue::Decimal128(Some(wall), ..))
                if value.data_type() == TIMESTAMP =>
            {
                time(wall)?
            }
            // A column's character set may not have other characters, and then the query fails.
            (HiveType::String, ScalarValue::Utf8View(Some(text)))
                if op == Operator::Eq && field.class == Class::Characters && text.is_ascii() =>
            {
                text.clone()
            }
            _ => return None,
        };
        self.dialect.literal(field, &text).ok()
    }
}
