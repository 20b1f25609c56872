//! The partitions that a PARTITION clause means.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use skep_metastore::{PartitionValues, Snapshot};
use skep_model::{Column, Error, HiveType, Partition, Result, Table, bail, error};
use skep_syntax::ast::{BinaryOp, Expr, Ident, PartitionFilter, PartitionSpec};

use super::first_repeat;
use crate::context::Context;
use crate::environment::Environment;
use crate::partitions;
use crate::show::Pattern;

/// Conditions on a table's partition columns. Values are compared as their columns' types, so
/// `hour=1` finds the directory `hour=01`.
pub(crate) struct Selection<'a> {
    context: &'a Context,
    table: &'a Table,
    conditions: Vec<(usize, Condition)>,
}

enum Condition {
    /// A value of `None` is the default partition.
    Compare(BinaryOp, Option<(String, ScalarValue)>),
    Like(Pattern),
}

impl<'a> Selection<'a> {
    /// A column without a value selects all of its values.
    pub fn of(context: &'a Context, table: &'a Table, spec: &PartitionSpec) -> Result<Self> {
        if let Some(name) = first_repeat(spec.iter().map(|(column, _)| &column.name)) {
            bail!(Invalid, "PARTITION names {name} twice");
        }
        let mut selection = Self { context, table, conditions: Vec::new() };
        for (column, value) in spec {
            let index = selection.index_of(column)?;
            if let Some(value) = value {
                selection.compare(index, BinaryOp::Eq, value)?;
            }
        }
        Ok(selection)
    }

    pub fn filtered(
        context: &'a Context,
        table: &'a Table,
        filters: &[PartitionFilter],
    ) -> Result<Self> {
        let mut selection = Self { context, table, conditions: Vec::new() };
        for PartitionFilter { column, op, value } in filters {
            let index = selection.index_of(column)?;
            match op {
                Some(op) => selection.compare(index, *op, value)?,
                None => {
                    let pattern = Pattern::like(&text_of(context, value)?.unwrap_or_default())?;
                    selection.conditions.push((index, Condition::Like(pattern)));
                }
            }
        }
        Ok(selection)
    }

    fn index_of(&self, Ident { name, position }: &Ident) -> Result<usize> {
        let index = self.table.partition_columns.iter().position(|column| column.name == *name);
        let table = &self.table.name;
        index.ok_or_else(|| {
            error!(Invalid, "{name} is not a partition column of {table}").at(*position)
        })
    }

    fn compare(&mut self, index: usize, op: BinaryOp, expr: &Expr) -> Result<()> {
        let column = &self.table.partition_columns[index];
        let is_default = text_of(self.context, expr)?.as_deref()
            == Some(partitions::default_name(&self.context.query));
        let text = match is_default {
            true => None,
            false => {
                // The text that an insert into this partition would give it.
                let table =
                    Arc::new(Table { partition_columns: vec![column.clone()], ..Table::default() });
                let spec = vec![(
                    Ident { name: column.name.clone(), position: expr.position },
                    Some(expr.clone()),
                )];
                Environment::empty(self.context)
                    .analyzer()
                    .static_partition(&table, &spec)?
                    .remove(0)
            }
        };
        if text.is_none() && !matches!(op, BinaryOp::Eq | BinaryOp::NotEq) {
            let error = error!(Invalid, "The default partition can only be compared by = or !=");
            return Err(error.at(expr.position));
        }
        let value = text.map(|text| Ok::<_, Error>((text.clone(), self.typed(index, &text)?)));
        self.conditions.push((index, Condition::Compare(op, value.transpose()?)));
        Ok(())
    }

    fn typed(&self, index: usize, text: &str) -> Result<ScalarValue> {
        typed_value(self.context, &self.table.partition_columns[index].ty, text)
    }

    /// The value that an `=` gives to a column.
    fn fixed(&self, index: usize) -> Option<Option<String>> {
        self.conditions.iter().find_map(|(column, condition)| match condition {
            Condition::Compare(BinaryOp::Eq, value) if *column == index => {
                Some(value.as_ref().map(|(text, _)| text.clone()))
            }
            _ => None,
        })
    }

    /// The values of the leading columns that have one.
    pub fn leading_values(&self) -> PartitionValues {
        (0..self.table.partition_columns.len()).map_while(|index| self.fixed(index)).collect()
    }

    /// The values of the one partition that is meant, which need not exist.
    pub fn values(&self) -> Result<PartitionValues> {
        let (values, name) = (self.leading_values(), &self.table.name);
        if let Some(Column { name: column, .. }) = self.table.partition_columns.get(values.len()) {
            bail!(Invalid, "PARTITION gives no value to {column}, a partition column of {name}");
        }
        if values.iter().flatten().any(String::is_empty) {
            bail!(Invalid, "A partition value of {name} cannot be empty");
        }
        Ok(values)
    }

    pub fn matches(&self, values: &[Option<String>]) -> Result<bool> {
        for (index, condition) in &self.conditions {
            let holds = match (condition, &values[*index]) {
                (Condition::Like(pattern), text) => {
                    text.as_ref().is_some_and(|t| pattern.matches(t))
                }
                (Condition::Compare(op, None), text) => text.is_none() == (*op == BinaryOp::Eq),
                (Condition::Compare(..), None) => false,
                (Condition::Compare(op, Some((_, wanted))), Some(text)) => {
                    let value = self.typed(*index, text)?;
                    !value.is_null() && value.partial_cmp(wanted).is_some_and(|o| satisfies(o, *op))
                }
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The values of the partitions that match, which may be none.
    pub async fn matching_values(&self, snapshot: &Snapshot) -> Result<Vec<PartitionValues>> {
        let mut found = Vec::new();
        for values in snapshot.partition_values(&self.table.name).await?.iter() {
            if self.matches(values)? {
                found.push(values.clone());
            }
        }
        Ok(found)
    }

    /// The partitions that match, which may be none.
    pub async fn matching(&self, snapshot: &Snapshot) -> Result<Vec<Partition>> {
        // Text has one spelling, so the metastore can find it without reading every partition.
        let columns = self.table.partition_columns.iter();
        let mut leading = self.leading_values();
        leading.truncate(columns.take_while(|column| column.ty == HiveType::String).count());
        let mut found = Vec::new();
        for partition in snapshot.partitions(&self.table.name, &leading).await? {
            if self.matches(&partition.values)? {
                found.push(partition);
            }
        }
        Ok(found)
    }

    /// The partitions that match. If the clause gives any value, there must be one.
    pub async fn existing(&self, snapshot: &Snapshot) -> Result<Vec<Partition>> {
        let found = self.matching(snapshot).await?;
        if found.is_empty() && !self.conditions.is_empty() {
            return Err(self.not_found());
        }
        Ok(found)
    }

    /// The partitions that match. If the clause gives every column a value, there must be one.
    pub async fn any(&self, snapshot: &Snapshot) -> Result<Vec<Partition>> {
        match self.values() {
            Ok(_) => self.existing(snapshot).await,
            Err(_) => self.matching(snapshot).await,
        }
    }

    /// The one partition that is meant, which must exist.
    pub async fn one(&self, snapshot: &Snapshot) -> Result<Partition> {
        match snapshot.partition(&self.table.name, &self.values()?).await? {
            Some(partition) => Ok(partition),
            None => {
                self.matching(snapshot).await?.into_iter().next().ok_or_else(|| self.not_found())
            }
        }
    }

    pub fn not_found(&self) -> Error {
        let columns = self.table.partition_columns.iter().enumerate();
        let (columns, values): (Vec<_>, Vec<_>) = columns
            .filter_map(|(index, column)| Some((column.clone(), self.fixed(index)?)))
            .unzip();
        let name = partitions::name(&self.context.query, &columns, &values);
        error!(NotFound, "Partition not found in {}: {name}", self.table.name)
    }
}

fn satisfies(order: Ordering, op: BinaryOp) -> bool {
    match op {
        BinaryOp::NotEq => order.is_ne(),
        BinaryOp::Lt => order.is_lt(),
        BinaryOp::LtEq => order.is_le(),
        BinaryOp::Gt => order.is_gt(),
        BinaryOp::GtEq => order.is_ge(),
        _ => order.is_eq(),
    }
}

/// A partition's value as its column's type: NULL if it is not one.
pub(super) fn typed_value(context: &Context, ty: &HiveType, text: &str) -> Result<ScalarValue> {
    let columns = [Column::new("value", ty.clone())];
    let batch =
        partitions::values_batch(&context.query, &columns, [vec![Some(text.to_owned())]].iter())?;
    Ok(ScalarValue::try_from_array(batch.column(0), 0)?)
}

/// A constant as text.
pub(super) fn text_of(context: &Context, expr: &Expr) -> Result<Option<String>> {
    let value = context.constant(expr, &HiveType::String)?;
    Ok(value.try_as_str().flatten().map(str::to_owned))
}
