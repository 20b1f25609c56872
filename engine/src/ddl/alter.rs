//! ALTER TABLE and ALTER VIEW.

use skep_formats::Format;
use skep_model::{
    ErrorKind, Partition, Properties, Result, StorageFormat, Table, TableKind, bail, error,
};
use skep_syntax::ast::{AlterTable, ObjectName, PartitionSpec};

use super::define::{
    EXTERNAL, TRANSACTIONAL, add_constraints, apply_serde, check_table, define_skew, file_format,
    is_orc,
};
use super::selection::Selection;
use super::statistics::{COMPUTED_PROPERTIES, Subject};
use super::{Edit, columns, constraint, rewrite, table};
use crate::context::Context;

pub(super) async fn run(
    context: &Context,
    name: &ObjectName,
    as_view: bool,
    spec: &PartitionSpec,
    action: &AlterTable,
) -> Result<()> {
    alter(context, name, as_view, spec, action).await.map_err(|error| error.at(name.position))
}

async fn alter(
    context: &Context,
    name: &ObjectName,
    as_view: bool,
    spec: &PartitionSpec,
    action: &AlterTable,
) -> Result<()> {
    use AlterTable::{AddPartitions, DropPartitions};
    let new_name = match action {
        AlterTable::Compact => return rewrite::compact(context, name, spec).await,
        AlterTable::Rename(to) => Some(table::new_name(context, name, to).await?),
        _ => None,
    };
    let mut edit = Edit::begin(context).await?;
    let mut table = edit.table(name).await?;
    check_applies(&table, as_view, action)?;
    if spec.is_empty() && !matches!(action, AddPartitions { .. } | DropPartitions { .. }) {
        let (user, time) = (context.query.user.clone(), context.query.now.timestamp().to_string());
        table
            .properties
            .extend([("last_modified_by".into(), user), ("last_modified_time".into(), time)]);
    }
    if let Some(new_name) = new_name.filter(|new_name| *new_name != table.name) {
        return table::rename(edit, table, new_name).await;
    }
    if spec.is_empty() {
        edit.alter_table(&mut table, action).await?;
        check_table(&table)?;
    } else {
        edit.alter_partitions(&table, spec, action).await?;
    }
    edit.save(table).await
}

fn check_applies(table: &Table, as_view: bool, action: &AlterTable) -> Result<()> {
    use AlterTable::*;
    let name = &table.name;
    let is_of_metadata =
        matches!(action, Rename(_) | SetProperties(_) | UnsetProperties { .. } | SetOwner(_));
    match &table.kind {
        TableKind::View(_) if !as_view && !matches!(action, SetOwner(_)) => {
            Err(error!(Invalid, "{name} is a view").with_hint("use ALTER VIEW"))
        }
        TableKind::Managed | TableKind::External if as_view => {
            Err(error!(Invalid, "{name} is a table").with_hint("use ALTER TABLE"))
        }
        _ if is_of_metadata => Ok(()),
        TableKind::View(_) if matches!(action, AddPartitions { .. } | DropPartitions { .. }) => {
            Ok(())
        }
        TableKind::View(_) | TableKind::MaterializedView(_) => {
            bail!(Invalid, "{name} is a view, and cannot be altered in this way")
        }
        _ if table.storage_handler.is_some()
            && !matches!(action, AddColumns { .. } | SetSerdeProperties(_)) =>
        {
            bail!(Invalid, "{name} is kept by a storage handler, and cannot be altered in this way")
        }
        _ => Ok(()),
    }
}

impl Edit<'_> {
    async fn alter_table(&mut self, table: &mut Table, action: &AlterTable) -> Result<()> {
        use AlterTable::*;
        let (context, name) = (self.context, table.name.clone());
        let not_bucketed = || error!(Invalid, "{name} has no buckets");
        match action {
            SetProperties(_) | UnsetProperties { .. } => {
                self.alter_properties(table, action).await?
            }
            SetOwner(owner) => {
                context.check_new_owner(&self.transaction, owner).await?;
                (table.owner, table.access.owner_kind) = (owner.name.clone(), owner.kind);
            }
            SetLocation(text) => table.location = Some(self.claim(context.locate(text)?).await?),
            SetSerde { .. }
            | SetSerdeProperties(_)
            | UnsetSerdeProperties(_)
            | SetFileFormat(_) => {
                table.format = self.altered_format(table, &table.format, action).await?;
                apply_serde(context, self.transaction.view(), table).await?;
            }
            SetBuckets(buckets) => table.buckets = buckets.clone(),
            SetBucketCount(count) => {
                table.buckets.as_mut().ok_or_else(not_bucketed)?.count = *count
            }
            NotSorted => table.buckets.iter_mut().for_each(|buckets| buckets.sorted_by.clear()),
            SetSkew(skew) => {
                let skew = skew.as_ref().map(|skew| define_skew(context, table, skew));
                table.declared.skew = skew.transpose()?;
            }
            NotStoredAsDirectories => match &mut table.declared.skew {
                Some(skew) => skew.stored_as_directories = false,
                None => bail!(Invalid, "{name} is not a skewed table"),
            },
            SetSkewedLocations => {
                bail!(
                    Unsupported,
                    "SET SKEWED LOCATION is not supported: skewed values have no directories"
                )
            }
            AddConstraint(constraint) => {
                let constraints = std::slice::from_ref(constraint);
                add_constraints(context, self.transaction.view(), table, constraints).await?;
            }
            DropConstraint(name) => constraint::drop(table, name)?,
            AddColumns { .. } | ReplaceColumns { .. } | ChangeColumn(_) | UpdateColumns { .. } => {
                self.alter_columns(table, action).await?;
            }
            ChangePartitionColumn(column) => self.retype_partition_column(table, column).await?,
            AddPartitions { if_not_exists, partitions } => {
                self.add_partitions(table, partitions, *if_not_exists).await?;
            }
            DropPartitions { if_exists, filters, purge } => {
                self.purges = *purge;
                self.drop_matching_partitions(table, filters, *if_exists).await?;
            }
            ExchangePartition { partition, source } => {
                self.exchange_partitions(table, partition, source).await?;
            }
            UpdateStatistics { column, values } => {
                let subject = Subject { table, partition: None };
                self.update_statistics(subject, column.as_ref(), values).await?;
            }
            Touch | Rename(_) => {}
            RenamePartition(_) | Compact => {
                bail!(Internal, "{action:?} has its own path")
            }
        }
        Ok(())
    }

    async fn alter_partitions(
        &mut self,
        table: &Table,
        spec: &PartitionSpec,
        action: &AlterTable,
    ) -> Result<()> {
        use AlterTable::*;
        if let RenamePartition(to) = action {
            return self.rename_partition(table, spec, to).await;
        }
        let selection = Selection::of(self.context, table, spec)?;
        let mut partitions = match action {
            SetLocation(_) | UpdateStatistics { .. } => {
                vec![selection.one(&self.transaction).await?]
            }
            _ => selection.existing(&self.transaction).await?,
        };
        for partition in &mut partitions {
            self.alter_partition(table, partition, action).await?;
        }
        self.transaction.put_partitions(&table.name, &partitions).await
    }

    async fn alter_partition(
        &self,
        table: &Table,
        partition: &mut Partition,
        action: &AlterTable,
    ) -> Result<()> {
        use AlterTable::*;
        match action {
            SetLocation(text) => {
                partition.location = self.claim(self.context.locate(text)?).await?
            }
            SetSerde { .. }
            | SetSerdeProperties(_)
            | UnsetSerdeProperties(_)
            | SetFileFormat(_) => {
                partition.format = self.altered_format(table, &partition.format, action).await?;
            }
            AddColumns { .. } | ReplaceColumns { .. } | ChangeColumn(_) => {
                partition.columns =
                    columns::altered(self.context, table, &partition.columns, action)?;
            }
            UpdateColumns { .. } => partition.columns = table.columns.clone(),
            UpdateStatistics { column, values } => {
                let subject = Subject { table, partition: Some(partition) };
                self.update_statistics(subject, column.as_ref(), values).await?;
            }
            // No read relies on how a partition's rows are bucketed or sorted.
            Touch | SetBuckets(_) | SetBucketCount(_) | NotSorted => {}
            _ => bail!(Invalid, "This ALTER applies to a whole table, not to a partition"),
        }
        Ok(())
    }

    async fn alter_properties(&self, table: &mut Table, action: &AlterTable) -> Result<()> {
        let was_transactional = table.flag(TRANSACTIONAL);
        match action {
            AlterTable::SetProperties(properties) => table.properties.extend(properties.clone()),
            AlterTable::UnsetProperties { keys, if_exists } => {
                let stored = keys.iter().filter(|key| !COMPUTED_PROPERTIES.contains(&key.as_str()));
                remove_keys(&mut table.properties, stored, *if_exists)?;
            }
            _ => {}
        }
        if was_transactional && !table.flag(TRANSACTIONAL) {
            bail!(Invalid, "{} cannot stop being transactional", table.name);
        }
        if matches!(table.kind, TableKind::Managed | TableKind::External) {
            table.kind =
                if table.flag(EXTERNAL) { TableKind::External } else { TableKind::Managed };
            apply_serde(self.context, self.transaction.view(), table).await?;
        }
        Ok(())
    }

    async fn altered_format(
        &self,
        table: &Table,
        old: &StorageFormat,
        action: &AlterTable,
    ) -> Result<StorageFormat> {
        let mut format = old.clone();
        match action {
            AlterTable::SetSerde { class, properties } => {
                check_serde_exists(self.context, class)?;
                format.serde = class.clone();
                format.serde_properties.extend(properties.clone());
            }
            AlterTable::SetSerdeProperties(properties) => {
                format.serde_properties.extend(properties.clone());
            }
            AlterTable::UnsetSerdeProperties(keys) => {
                remove_keys(&mut format.serde_properties, keys, true)?;
            }
            AlterTable::SetFileFormat(file) => {
                let classes = file_format(file, &self.context.query)?;
                format = StorageFormat { serde_properties: format.serde_properties, ..classes };
            }
            _ => {}
        }

        let leaves_orc = is_orc(old) && (!is_orc(&format) || format.serde != old.serde);
        if leaves_orc && columns::evolves_by_position(self.context, table) {
            bail!(Invalid, "The format of {} cannot be changed from ORC", table.name);
        }
        Ok(format)
    }
}

/// It need not suit the table's files yet: SET FILEFORMAT may follow.
fn check_serde_exists(context: &Context, class: &str) -> Result<()> {
    let text = skep_formats::stored_as("textfile", &context.query)?;
    let storage = StorageFormat { serde: class.into(), ..text };
    match Format::resolve(&storage, &Properties::new(), &[], &context.query) {
        Err(error) if error.kind == ErrorKind::Unsupported => Err(error),
        _ => Ok(()),
    }
}

fn remove_keys<'a>(
    properties: &mut Properties,
    keys: impl IntoIterator<Item = &'a String>,
    if_exists: bool,
) -> Result<()> {
    for key in keys {
        if properties.remove(key).is_none() && !if_exists {
            bail!(NotFound, "There is no property {key}");
        }
    }
    Ok(())
}
