//! An expression and its Hive type.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, Volatility, lit};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::execution_props::ExecutionProps;
use skep_model::{HiveType, Result};

use crate::decimal;

/// The Arrow type of `expr` is always `ty.to_arrow()`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Typed {
    pub expr: Expr,
    pub ty: HiveType,
}

impl Typed {
    pub fn new(expr: Expr, ty: HiveType) -> Self {
        Self { expr, ty }
    }

    pub fn literal(value: ScalarValue, ty: HiveType) -> Self {
        Self::new(Expr::Literal(value, None), ty)
    }

    /// A bare NULL is `Typed::null(HiveType::Void)`.
    pub fn null(ty: HiveType) -> Self {
        let value = ScalarValue::try_new_null(&ty.to_arrow());
        Self::literal(value.expect("every Hive type has a NULL"), ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::new(lit(value), HiveType::Boolean)
    }

    pub fn int(value: i32) -> Self {
        Self::new(lit(value), HiveType::Int)
    }

    pub fn bigint(value: i64) -> Self {
        Self::new(lit(value), HiveType::BigInt)
    }

    pub fn double(value: f64) -> Self {
        Self::new(lit(value), HiveType::Double)
    }

    pub fn string(value: impl Into<String>) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(value.into())), HiveType::String)
    }

    /// Days from 1970-01-01.
    pub fn date(days: i32) -> Self {
        Self::literal(ScalarValue::Date32(Some(days)), HiveType::Date)
    }

    /// A DECIMAL from its unscaled digits; a timestamp or a day-time interval from nanoseconds.
    pub fn wide(value: i128, ty: HiveType) -> Self {
        let arrow::datatypes::DataType::Decimal128(precision, scale) = ty.to_arrow() else {
            panic!("{ty} is not held in 128 bits");
        };
        Self::literal(ScalarValue::Decimal128(Some(value), precision, scale), ty)
    }

    /// The value, if the expression is a literal already.
    pub fn as_literal(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// The value, if the expression reads no row and gives the same answer every time.
    pub fn constant(&self) -> Result<Option<ScalarValue>> {
        constant_value(&self.expr)
    }

    /// A decimal literal in the narrowest type that holds it. Anything else stays as it is.
    pub fn trimmed(self) -> Self {
        match (self.as_literal(), &self.ty) {
            (Some(&ScalarValue::Decimal128(Some(digits), ..)), &HiveType::Decimal(_, scale)) => {
                let (digits, scale) = decimal::trim(digits, scale);
                Self::wide(digits, HiveType::Decimal(decimal::precision_of(digits, scale), scale))
            }
            _ => self,
        }
    }

    /// A literal if the expression is constant. One that fails is kept, to fail only if it runs.
    pub fn folded(self) -> Self {
        match self.constant() {
            Ok(Some(value)) => Self::literal(value, self.ty),
            _ => self,
        }
    }
}

/// As [`Typed::constant`].
pub fn constant_value(expr: &Expr) -> Result<Option<ScalarValue>> {
    if let Some(value) = expr.as_literal() {
        return Ok(Some(value.clone()));
    }
    if expr.exists(|node| Ok(!is_constant_node(node)))? {
        return Ok(None);
    }
    let physical = create_physical_expr(
        expr,
        &DFSchema::empty(),
        &ExecutionProps::new(),
        &Default::default(),
    )?;
    let one_row = arrow::array::RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one_row)?;
    Ok(Some(ScalarValue::try_from_array(&physical.evaluate(&batch)?.into_array(1)?, 0)?))
}

fn is_constant_node(node: &Expr) -> bool {
    match node {
        Expr::ScalarFunction(call) => call.func.signature().volatility == Volatility::Immutable,
        Expr::Literal(..)
        | Expr::Alias(_)
        | Expr::BinaryExpr(_)
        | Expr::Like(_)
        | Expr::Not(_)
        | Expr::IsNotNull(_)
        | Expr::IsNull(_)
        | Expr::IsTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotTrue(_)
        | Expr::IsNotFalse(_)
        | Expr::IsNotUnknown(_)
        | Expr::Negative(_)
        | Expr::Between(_)
        | Expr::Case(_)
        | Expr::Cast(_)
        | Expr::TryCast(_)
        | Expr::InList(_) => true,
        _ => false,
    }
}
