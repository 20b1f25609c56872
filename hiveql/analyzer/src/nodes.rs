//! Logical operators that DataFusion lacks. The engine plans them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore,
};
use skep_model::Column;
use skep_syntax::ast;

use crate::plan::Plan;

pub(crate) fn extension(node: impl UserDefinedLogicalNodeCore) -> Plan {
    Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
}

/// A sort inside a query. DataFusion's rules would drop one that no operator above asks for, but
/// scripts count on it to order the input of `collect_list` or of a TRANSFORM program.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct KeepOrder {
    pub input: Plan,
    pub keys: Vec<SortExpr>,
}

impl UserDefinedLogicalNodeCore for KeepOrder {
    fn name(&self) -> &str {
        "KeepOrder"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.expr.clone()).collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        HashSet::new()
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(SortExpr::to_string).collect();
        write!(f, "KeepOrder: {}", keys.join(", "))
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let keys = self.keys.iter().zip(exprs).map(|(key, expr)| key.with_expr(expr)).collect();
        Ok(Self { input: Arc::new(inputs.remove(0)), keys })
    }
}

/// Stands over rows from which some have been taken that the user may not see. An expression that
/// was moved beneath it could tell of those, by failing or by what it gives to a program.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Barrier {
    pub input: Plan,
}

impl UserDefinedLogicalNodeCore for Barrier {
    fn name(&self) -> &str {
        "Barrier"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Barrier")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: Arc::new(inputs.remove(0)) })
    }
}

/// Streams every column of `input` through a program.
#[derive(Clone, Debug)]
pub struct Transform {
    pub input: Plan,
    pub input_columns: Vec<Column>,
    /// With no `columns`, the output is `key`, up to the first tab, and `value`, the rest.
    pub program: ast::Transform,
    pub output_columns: Vec<Column>,
    pub schema: DFSchemaRef,
}

// The schema's names are unique in the statement, so they stand for the program.
impl PartialEq for Transform {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema && self.input == other.input
    }
}

impl Eq for Transform {}

impl Hash for Transform {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.schema, &self.input).hash(state);
    }
}

impl PartialOrd for Transform {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Transform {
    fn name(&self) -> &str {
        "Transform"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Transform: {}", self.program.command)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: Arc::new(inputs.remove(0)), ..self.clone() })
    }
}
