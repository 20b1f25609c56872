//! The numbered columns of a query.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Column, ExprSchema, HashSet, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::estimate::ColumnEstimate;

/// One place in the tree defines a column, and every node above may read it, up to an aggregate
/// that does not group by it or a union.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(u32);

pub(crate) type Ids = HashSet<Id>;

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// In an expression, a column's name ends in `#` and its number.
    pub fn named(name: &str) -> Self {
        let digits = &name.as_bytes()[name.rfind('#').map_or(0, |at| at + 1)..];
        Self(digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        expr.try_as_col().map(|column| Self::named(&column.name))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Columns {
    fields: Vec<FieldRef>,
    estimates: Vec<ColumnEstimate>,
}

impl Columns {
    pub fn add(&mut self, hint: &str, data_type: &DataType) -> Id {
        let id = self.fields.len();
        let name = format!("{}#{id}", hint.split('#').next().unwrap_or_default());
        self.fields.push(Arc::new(Field::new(name, data_type.clone(), true)));
        self.estimates.push(ColumnEstimate::unknown(f64::MAX));
        Id(id as u32)
    }

    pub fn add_field(&mut self, field: &Field) -> Id {
        self.add(field.name(), field.data_type())
    }

    /// A new column with the name, type and estimate of `id`.
    pub fn add_like(&mut self, id: Id) -> Id {
        let new = self.add_field(&Arc::clone(self.field(id)));
        self.estimates[new.index()] = self.estimates[id.index()];
        new
    }

    pub fn add_for(&mut self, hint: &str, value: &Expr) -> Result<Id> {
        Ok(self.add(hint, &value.get_type(self)?))
    }

    pub fn set_type(&mut self, id: Id, data_type: &DataType) {
        self.fields[id.index()] =
            Arc::new(Field::new(self.field(id).name(), data_type.clone(), true));
    }

    pub fn count(&self) -> usize {
        self.fields.len()
    }

    pub fn field(&self, id: Id) -> &FieldRef {
        &self.fields[id.index()]
    }

    pub fn expr(&self, id: Id) -> Expr {
        Expr::Column(Column::new_unqualified(self.field(id).name()))
    }

    pub fn schema(&self, ids: &[Id]) -> SchemaRef {
        Arc::new(Schema::new(ids.iter().map(|&id| Arc::clone(self.field(id))).collect::<Vec<_>>()))
    }

    /// As of the highest node that has been estimated.
    pub fn estimate(&self, id: Id) -> ColumnEstimate {
        self.estimates[id.index()]
    }

    pub fn set_estimate(&mut self, id: Id, estimate: ColumnEstimate) {
        self.estimates[id.index()] = estimate;
    }
}

impl ExprSchema for Columns {
    fn field_from_column(&self, column: &Column) -> Result<&FieldRef> {
        Ok(self.field(Id::named(&column.name)))
    }
}
