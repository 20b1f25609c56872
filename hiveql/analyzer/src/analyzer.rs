//! The entry points, and the state that lasts for a whole statement.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use datafusion::common::{Column as ColumnRef, ScalarValue};
use datafusion::logical_expr::{LogicalPlan, Projection};
use skep_expr::{Rules, Typed};
use skep_model::{Column, HiveType, Principal, QueryContext, Result, bail, error};
use skep_syntax::ast;

use crate::bind::Outer;
use crate::query::{Placement, VisibleCtes};
use crate::scope::Rows;
use crate::{Environment, Parameter};

/// The most query blocks and tables in a statement, counting a view or CTE again at each use.
const MAX_RELATIONS: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Analyzed {
    /// Its fields match `columns` in order and type, not in name.
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
    /// For each column that came from a `*`, the table's alias, which HiveServer2 puts in labels.
    pub qualifiers: Vec<Option<String>>,
}

impl From<Rows> for Analyzed {
    fn from(Rows { plan, scope }: Rows) -> Self {
        let (columns, qualifiers) = (scope.columns.into_iter())
            .map(|column| (Column::new(column.name, column.value.ty), column.table))
            .unzip();
        Self { plan: Arc::unwrap_or_clone(plan), columns, qualifiers }
    }
}

impl Analyzed {
    /// The result as a client is to see it: Hive 2 gives a constant decimal the scale of its value.
    pub fn shown(mut self, context: &QueryContext) -> Result<Self> {
        let LogicalPlan::Projection(projection) = &self.plan else { return Ok(self) };
        if !Rules::of(context).trimmed_constants {
            return Ok(self);
        }
        let mut exprs = projection.expr.clone();
        for ((expr, column), (_, field)) in
            exprs.iter_mut().zip(&mut self.columns).zip(projection.schema.iter())
        {
            let value = Typed::new(expr.clone(), column.ty.clone()).folded().trimmed();
            if value.ty != column.ty {
                (*expr, column.ty) = (value.expr.alias(field.name()), value.ty);
            }
        }
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, projection.input.clone())?);
        Ok(self)
    }
}

/// Analyzes one statement.
pub struct Analyzer<'a> {
    pub(crate) environment: &'a dyn Environment,
    pub(crate) context: &'a QueryContext,
    pub(crate) rules: Rules,
    pub(crate) parameters: RefCell<Vec<Parameter>>,
    pub(crate) relations: Cell<usize>,
    /// How many tables have been read with rights that a view lends.
    pub(crate) borrowed_reads: Cell<usize>,
    names: Cell<usize>,
    user: [Principal; 1],
}

impl<'a> Analyzer<'a> {
    pub fn new(
        environment: &'a dyn Environment,
        context: &'a QueryContext,
        parameters: &[Parameter],
    ) -> Self {
        Self {
            environment,
            context,
            rules: Rules::of(context),
            parameters: RefCell::new(parameters.to_vec()),
            relations: Cell::new(0),
            borrowed_reads: Cell::new(0),
            names: Cell::new(0),
            user: [Principal::user(&context.user)],
        }
    }

    pub fn query(&self, query: &ast::Query) -> Result<Analyzed> {
        Ok(self.planner().query(query, Placement::Top)?.into())
    }

    /// The query of a materialized view that belongs to `owner`.
    pub fn stored_query(&self, query: &ast::Query, owner: Principal) -> Result<Analyzed> {
        let readers = [self.user[0].clone(), owner];
        Ok(self.planner().reading_as(&readers).query(query, Placement::Top)?.into())
    }

    /// The value of an expression that reads no table, converted as on insert.
    pub fn constant(&self, expr: &ast::Expr, ty: &HiveType) -> Result<ScalarValue> {
        self.planner().constant(expr, ty)
    }

    /// Checks an expression over `columns`, such as a macro's body or a CHECK constraint.
    pub fn expression_type(&self, expr: &ast::Expr, columns: &[Column]) -> Result<HiveType> {
        let arguments = columns.iter().map(|column| {
            let unknown = ColumnRef::new_unqualified(&column.name);
            (column.name.clone(), Typed::new(unknown.into(), column.ty.clone()))
        });
        Ok(self.planner().expression(expr, arguments)?.ty)
    }

    /// The types of the parameters: as declared, or else as the analyzed statement uses them.
    pub fn parameter_types(&self) -> Vec<HiveType> {
        let parameters = self.parameters.borrow();
        parameters.iter().map(|p| p.ty.clone().unwrap_or(HiveType::String)).collect()
    }

    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner {
            analyzer: self,
            context: self.context,
            database: &self.context.database,
            ctes: None,
            outer: None,
            expansions: 0,
            inside_macro: None,
            readers: &self.user,
            sees_session: true,
        }
    }
}

/// The analyzer at one place in a statement, with all that is visible from there.
#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    pub analyzer: &'a Analyzer<'a>,
    pub context: &'a QueryContext,
    /// The database of unqualified table names.
    pub database: &'a str,
    pub ctes: Option<VisibleCtes<'a>>,
    pub outer: Option<&'a Outer<'a>>,
    /// How many views and macros this place is inside.
    pub expansions: usize,
    /// In its own body, a macro's name means the built-in function that it hides.
    pub inside_macro: Option<&'a str>,
    /// These two are as [`Environment`] takes them.
    pub readers: &'a [Principal],
    pub sees_session: bool,
}

impl Planner<'_> {
    /// A name that nothing else in the statement has.
    pub fn fresh_name(&self, hint: &str) -> String {
        let number = self.analyzer.names.replace(self.analyzer.names.get() + 1);
        format!("{}#{number}", hint.split('#').next().unwrap_or_default())
    }

    pub fn fresh_column(&self, hint: &str) -> ColumnRef {
        ColumnRef::new_unqualified(self.fresh_name(hint))
    }

    pub fn count_relations(&self, count: usize) -> Result<()> {
        self.analyzer.relations.set(self.analyzer.relations.get() + count);
        if self.analyzer.relations.get() > MAX_RELATIONS {
            bail!(
                Limit,
                "the statement has more than {MAX_RELATIONS} tables, subqueries and macro calls, \
                 counting each use of a view or CTE"
            );
        }
        Ok(())
    }

    /// The planner for the text of a view or macro, which sees nothing of the query around it.
    pub fn expanding(&self, name: impl std::fmt::Display) -> Result<Self> {
        const MAX_EXPANSIONS: usize = 200;
        if self.expansions == MAX_EXPANSIONS {
            bail!(Limit, "{name} refers to itself, or is nested over {MAX_EXPANSIONS} deep");
        }
        self.count_relations(1)?;
        Ok(Self { ctes: None, outer: None, expansions: self.expansions + 1, ..*self })
    }

    pub fn assign(&self, value: Typed, ty: &HiveType) -> Result<Typed> {
        skep_expr::assign(value, ty, self.context)
    }

    pub fn constant(&self, expr: &ast::Expr, ty: &HiveType) -> Result<ScalarValue> {
        self.expect_parameter(expr, ty);
        let value = self.assign(self.expression(expr, [])?, ty).and_then(|value| value.constant());
        value
            .and_then(|value| value.ok_or_else(|| error!(Invalid, "expected a constant")))
            .map_err(|error| error.at(expr.position))
    }
}
