//! ADD, REPLACE and CHANGE COLUMN. They change no file: old files are read under the new columns.

use skep_model::{Column, HiveType, Result, Table, bail, error};
use skep_syntax::ast::{AlterTable, ChangeColumn, ColumnPlace};

use super::define::{
    TRANSACTIONAL, add_constraints, apply_serde, check_columns, column_index, is_orc,
};
use super::{Edit, constraint};
use crate::context::Context;
use crate::scan;

/// In the names of both of Hive's binary SerDes.
pub(crate) const BINARY_SERDE: &str = "LazyBinary";
const DISALLOW_INCOMPATIBLE: &str = "hive.metastore.disallow.incompatible.col.type.changes";

/// Whether Hive holds the table to ORC's rule that columns keep their places.
pub(super) fn evolves_by_position(context: &Context, table: &Table) -> bool {
    is_orc(&table.format)
        && (context.query.flag("hive.exec.schema.evolution", true) || table.flag(TRANSACTIONAL))
}

impl Edit<'_> {
    pub(super) async fn alter_columns(&self, table: &mut Table, action: &AlterTable) -> Result<()> {
        let context = self.context;
        let columns = altered(context, table, &table.columns, action)?;
        let cascades = matches!(
            action,
            AlterTable::AddColumns { cascade: true, .. }
                | AlterTable::ReplaceColumns { cascade: true, .. }
                | AlterTable::UpdateColumns { cascade: true }
                | AlterTable::ChangeColumn(ChangeColumn { cascade: true, .. })
        );
        if context.query.flag(DISALLOW_INCOMPATIBLE, true) {
            check_compatible(&table.columns, &columns)?;
            self.check_still_readable(table, &columns, cascades).await?;
        }
        if !columns.starts_with(&table.columns) {
            self.forget_column_statistics(table).await?;
        }
        table.columns = columns;
        if table.storage_handler.is_none() {
            apply_serde(context, self.transaction.view(), table).await?;
        }
        if let AlterTable::ChangeColumn(change) = action {
            self.rename_column(table, &change.old_name.name, &change.column.name).await?;
            add_constraints(context, self.transaction.view(), table, &change.constraints).await?;
        }
        constraint::follow_columns(context, table)?;

        if !cascades {
            return Ok(());
        }
        let mut partitions = self.transaction.partitions(&table.name, &[]).await?;
        partitions.iter_mut().for_each(|partition| partition.columns = table.columns.clone());
        self.transaction.put_partitions(&table.name, &partitions).await
    }

    /// Hive's binary rows do not say what types they hold, and would be garbage as any other.
    async fn check_still_readable(
        &self,
        table: &Table,
        new: &[Column],
        cascades: bool,
    ) -> Result<()> {
        let relabelled = match table.partition_columns.is_empty() {
            true if table.format.serde.contains(BINARY_SERDE) => vec![scan::whole_table(table)?],
            false if cascades => self.transaction.partitions(&table.name, &[]).await?,
            _ => vec![],
        };
        for stored in relabelled.iter().filter(|stored| stored.format.serde.contains(BINARY_SERDE))
        {
            let mut pairs = stored.columns.iter().zip(new);
            if let Some((old, new)) = pairs.find(|(old, new)| !is_stored_alike(&old.ty, &new.ty))
                && !self.transaction.view().data_files(&stored.location.parse()?).await?.is_empty()
            {
                let (name, from, to) = (&new.name, &old.ty, &new.ty);
                return Err(error!(
                    TypeMismatch,
                    "The binary files of {} hold {name} as {from}, and cannot be read as {to}",
                    table.name
                )
                .with_hint("copy the rows into a new table with CREATE TABLE ... AS SELECT"));
            }
        }
        Ok(())
    }

    /// Renames a column wherever a definition mentions it.
    async fn rename_column(&self, table: &mut Table, old: &str, new: &str) -> Result<()> {
        let declared = &mut table.declared;
        let mentions = (table.buckets.iter_mut())
            .flat_map(|buckets| {
                let sorted = buckets.sorted_by.iter_mut().map(|column| &mut column.name);
                buckets.columns.iter_mut().chain(sorted)
            })
            .chain(table.access.grants.iter_mut().flat_map(|grant| &mut grant.column))
            .chain(declared.skew.iter_mut().flat_map(|skew| &mut skew.columns))
            .chain(declared.indexes.iter_mut().flat_map(|index| &mut index.columns))
            .chain(declared.constraints.iter_mut().flat_map(|constraint| &mut constraint.columns));
        mentions.filter(|name| *name == old).for_each(|name| *name = new.into());
        self.rename_referenced_column(table, old, new).await
    }
}

/// The columns of a table, or of one of its partitions, after an action.
pub(super) fn altered(
    context: &Context,
    table: &Table,
    old: &[Column],
    action: &AlterTable,
) -> Result<Vec<Column>> {
    let keeps_places = evolves_by_position(context, table);
    let mut columns = old.to_vec();
    match action {
        AlterTable::AddColumns { columns: added, .. } => columns.extend(added.clone()),
        AlterTable::ReplaceColumns { columns: new, .. } => {
            if keeps_places && new.len() < old.len() {
                bail!(Invalid, "REPLACE COLUMNS cannot drop columns of ORC table {}", table.name);
            }
            columns = new.clone();
        }
        AlterTable::ChangeColumn(ChangeColumn { old_name, column, place, .. }) => {
            if keeps_places && place.is_some() {
                bail!(Invalid, "The columns of ORC table {} cannot be reordered", table.name);
            }
            let index = column_index(old, &old_name.name).map_err(|e| e.at(old_name.position))?;
            let comment = column.comment.clone().or(columns.remove(index).comment);
            let index = match place {
                None => index,
                Some(ColumnPlace::First) => 0,
                Some(ColumnPlace::After(other)) => {
                    column_index(&columns, &other.name).map_err(|e| e.at(other.position))? + 1
                }
            };
            columns.insert(index, Column { comment, ..column.clone() });
        }
        _ => {}
    }
    check_columns(&columns, &table.partition_columns)?;
    Ok(columns)
}

fn check_compatible(old: &[Column], new: &[Column]) -> Result<()> {
    match old.iter().zip(new).find(|(old, new)| !is_compatible(&old.ty, &new.ty)) {
        Some((old, new)) => Err(error!(
            TypeMismatch,
            "Column {} of type {} cannot take the place of one of type {}",
            new.name,
            new.ty,
            old.ty
        )
        .with_hint(format!("SET {DISALLOW_INCOMPATIBLE}=false to allow it"))),
        None => Ok(()),
    }
}

fn is_stored_alike(old: &HiveType, new: &HiveType) -> bool {
    use HiveType::*;
    match (old, new) {
        (Int, BigInt) | (Decimal(..), Decimal(..)) => true,
        (Array(old), Array(new)) => is_stored_alike(old, new),
        (Map(a, b), Map(c, d)) => is_stored_alike(a, c) && is_stored_alike(b, d),
        (Struct(old), Struct(new)) => {
            old.iter().zip(new.iter()).all(|(a, b)| is_stored_alike(&a.1, &b.1))
        }
        _ => old == new || (old.is_text() && new.is_text()),
    }
}

/// The metastore's rule, which looks at neither sizes nor the insides of nested types.
fn is_compatible(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    let width = |ty: &HiveType| {
        let order = [TinyInt, SmallInt, Int, BigInt, Decimal(0, 0), Float, Double];
        order.iter().position(|other| std::mem::discriminant(other) == std::mem::discriminant(ty))
    };
    match (width(from), width(to)) {
        _ if std::mem::discriminant(from) == std::mem::discriminant(to) => true,
        (Some(from), Some(to)) => from < to,
        _ if to.is_text() => {
            from.is_text() || from.is_numeric() || matches!(from, Date | Timestamp)
        }
        _ => *from == Void || (from.is_text() && matches!(to, Double | Decimal(..))),
    }
}
