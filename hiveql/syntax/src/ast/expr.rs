//! Expressions.

use skep_model::{HiveType, Position};

use super::{Ident, OrderItem, Query};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    /// Where an error about this expression points: its operator, or else its first token.
    pub position: Position,
}

/// Parentheses leave no node. Forms that Hive defines by a function (`x RLIKE y`, `EXTRACT`,
/// `FLOOR(x TO DAY)`, `SUBSTRING(x FROM y)`, `TRIM(LEADING ...)`, `CURRENT_DATE`, `x IS TRUE`,
/// and `(a, b)`, which is `struct(a, b)`) are calls of it. A negated form such as `NOT LIKE` or
/// `IS NOT NULL` is `Not` around the plain one.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `$1` or `?`, numbered from 0.
    Parameter(usize),
    /// A column, or the first part of a dotted name: `t.c.f` is two `Field`s around `Name(t)`.
    Name(String),
    Field(Box<Expr>, String),
    Subscript(Box<Expr>, Box<Expr>),
    /// `*`, `t.*` or `db.t.*`, in a select list or as a function's argument.
    Star(Vec<String>),
    /// `DEFAULT` in VALUES.
    Default,
    Negate(Box<Expr>),
    BitNot(Box<Expr>),
    Not(Box<Expr>),
    /// A chain of any length is one flat node.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Binary(Box<Expr>, BinaryOp, Box<Expr>),
    IsNull(Box<Expr>),
    Between {
        value: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    /// `LIKE ANY (...)` and `LIKE ALL (...)` are an `Or` and an `And` of these.
    Like {
        value: Box<Expr>,
        pattern: Box<Expr>,
    },
    InList(Box<Expr>, Vec<Expr>),
    InSubquery(Box<Expr>, Box<Query>),
    /// `x op ANY (query)` or `x op ALL (query)`.
    Quantified {
        value: Box<Expr>,
        op: BinaryOp,
        all: bool,
        query: Box<Query>,
    },
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Cast(Box<Expr>, HiveType),
    /// `INTERVAL '1-2' YEAR TO MONTH`, `INTERVAL (n) DAY`, `3 days`.
    Interval(Box<Expr>, IntervalUnit),
    Call(Box<Call>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// As written, in upper case, with any suffix: `1`, `1.5E3`, `2Y`, `3.0BD`. A minus sign
    /// before a number is `Negate`.
    Number(String),
    String(String),
    /// `DATE '2024-02-29'`, `TIMESTAMP '...'` or `TIMESTAMPLOCALTZ '...'`.
    Typed(HiveType, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`
    IntegerDivide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
    /// `||`
    Concat,
    Eq,
    /// `<=>` and `IS NOT DISTINCT FROM`
    NullSafeEq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalUnit {
    YearToMonth,
    DayToSecond,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    pub distinct: bool,
    pub args: Vec<Expr>,
    pub ignore_nulls: bool,
    /// `WITHIN GROUP (ORDER BY ...)`
    pub within_group: Vec<OrderItem>,
    pub over: Option<WindowSpec>,
}

/// `DISTRIBUTE BY`, `SORT BY` and `CLUSTER BY` in a window are read as these same clauses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowSpec {
    /// A window of the WINDOW clause, which supplies the parts that this one leaves out.
    pub base: Option<Ident>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// ROWS, as opposed to RANGE.
    pub rows: bool,
    pub start: FrameBound,
    pub end: FrameBound,
}

/// An offset of `None` is UNBOUNDED.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBound {
    Preceding(Option<u64>),
    CurrentRow,
    Following(Option<u64>),
}
