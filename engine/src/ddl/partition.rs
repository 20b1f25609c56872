//! Adding, dropping, renaming and exchanging partitions.

use std::collections::{BTreeMap, HashSet};

use skep_fs::Location;
use skep_metastore::PartitionValues;
use skep_model::{Column, Error, Partition, Result, Table, TableKind, bail, error};
use skep_syntax::ast::{ObjectName, PartitionFilter, PartitionSpec};

use super::selection::{Selection, typed_value};
use super::table::{directories, directory, owns_files};
use super::{Edit, absent};
use crate::partitions;

impl Edit<'_> {
    pub(super) fn partition_name(&self, table: &Table, values: &[Option<String>]) -> String {
        partitions::name(&self.context.query, &table.partition_columns, values)
    }

    /// A partition in its table's present format, in its default directory.
    pub(super) fn new_partition(
        &self,
        table: &Table,
        values: PartitionValues,
    ) -> Result<Partition> {
        let location = match table.is_view() {
            true => String::new(),
            false => directory(table)?.join(&self.partition_name(table, &values)).into(),
        };
        let (format, columns) = (table.format.clone(), table.columns.clone());
        let created = self.context.query.now.timestamp();
        Ok(Partition { values, location, format, columns, created })
    }

    pub(super) async fn check_is_new(
        &self,
        table: &Table,
        values: &[Option<String>],
    ) -> Result<()> {
        match self.transaction.partition(&table.name, values).await? {
            Some(_) => Err(self.partition_exists(table, values)),
            None => Ok(()),
        }
    }

    fn partition_exists(&self, table: &Table, values: &[Option<String>]) -> Error {
        let name = self.partition_name(table, values);
        error!(AlreadyExists, "Partition {name} of {} already exists", table.name)
    }

    pub(super) async fn add_partitions(
        &mut self,
        table: &Table,
        specs: &[(PartitionSpec, Option<String>)],
        if_not_exists: bool,
    ) -> Result<()> {
        let values =
            specs.iter().map(|(spec, _)| Selection::of(self.context, table, spec)?.values());
        let values = values.collect::<Result<Vec<_>>>()?;
        let existing = self.transaction.partitions_by_values(&table.name, &values).await?;
        let mut taken: HashSet<_> =
            existing.into_iter().map(|partition| partition.values).collect();
        let mut added = Vec::new();
        for (values, (_, location)) in values.into_iter().zip(specs) {
            if !taken.insert(values.clone()) {
                if if_not_exists {
                    continue;
                }
                return Err(self.partition_exists(table, &values));
            }
            let mut partition = self.new_partition(table, values)?;
            if let Some(text) = location {
                partition.location = self.claim(self.partition_location(table, text)?).await?;
            }
            added.push(partition);
        }
        if !table.is_view() {
            self.transaction.mkdirs(&directories(&added)?).await?;
        }
        self.transaction.put_partitions(&table.name, &added).await
    }

    /// As in Hive, a relative LOCATION of a partition starts at its table's directory.
    fn partition_location(&self, table: &Table, text: &str) -> Result<Location> {
        let (base, first) = (directory(table)?, text.split('/').next().unwrap_or_default());
        let is_relative = !first.is_empty() && !first.ends_with(':');
        match is_relative {
            true => self.context.locate(&base.join(text).to_string()),
            false => self.context.locate(text),
        }
    }

    pub(super) async fn drop_matching_partitions(
        &mut self,
        table: &Table,
        filters: &[Vec<PartitionFilter>],
        if_exists: bool,
    ) -> Result<()> {
        let mut doomed = BTreeMap::new();
        for filter in filters {
            let selection = Selection::filtered(self.context, table, filter)?;
            let found = selection.matching(&self.transaction).await?;
            if found.is_empty() {
                absent(self.context, if_exists, selection.not_found())?;
            }
            doomed.extend(found.into_iter().map(|partition| (partition.values.clone(), partition)));
        }
        let doomed: Vec<_> = doomed.into_values().collect();
        self.drop_partitions(table, &doomed).await
    }

    pub(super) async fn drop_partitions(
        &mut self,
        table: &Table,
        doomed: &[Partition],
    ) -> Result<()> {
        for partition in doomed {
            self.transaction.drop_partitions(&table.name, &partition.values).await?;
            let name = self.partition_name(table, &partition.values);
            self.context.monitor.log(format!("Dropped the partition {name}"));
        }
        self.forget_statistics(table, doomed).await?;
        if owns_files(table) && !table.is_view() {
            let (root, mut locations) = (directory(table)?, directories(doomed)?);
            locations.retain(|location| !location.contains(&root));
            self.delete_directories(locations.clone(), crate::trash::keeper(self.context, table))
                .await?;
            self.remove_empty_parents(&root, locations).await?;
        }
        Ok(())
    }

    /// So that `day=1/` goes with the last of its hours.
    async fn remove_empty_parents(
        &mut self,
        root: &Location,
        emptied: Vec<Location>,
    ) -> Result<()> {
        let mut parents: std::collections::BTreeSet<_> =
            emptied.iter().filter_map(Location::parent).collect();
        while let Some(parent) = parents.pop_last() {
            let is_beneath = parent != *root && root.contains(&parent);
            if is_beneath && self.transaction.view().list(&parent).await?.is_empty() {
                self.transaction.delete(&parent).await?;
                parents.extend(parent.parent());
            }
        }
        Ok(())
    }

    pub(super) async fn rename_partition(
        &mut self,
        table: &Table,
        from: &PartitionSpec,
        to: &PartitionSpec,
    ) -> Result<()> {
        let partition = Selection::of(self.context, table, from)?.one(&self.transaction).await?;
        let values = Selection::of(self.context, table, to)?.values()?;
        let moves_files = table.kind == TableKind::Managed;
        self.move_partition(table, partition, table, values, moves_files).await
    }

    async fn move_partition(
        &mut self,
        source: &Table,
        mut partition: Partition,
        target: &Table,
        values: PartitionValues,
        moves_files: bool,
    ) -> Result<()> {
        self.check_is_new(target, &values).await?;
        self.transaction.drop_partitions(&source.name, &partition.values).await?;
        self.forget_statistics(source, std::slice::from_ref(&partition)).await?;
        if moves_files {
            let from: Location = partition.location.parse()?;
            partition.location = self.new_partition(target, values.clone())?.location;
            self.move_directory(&from, &partition.location.parse()?).await?;
            self.remove_empty_parents(&directory(source)?, vec![from]).await?;
        }
        partition.values = values;
        self.transaction.put_partitions(&target.name, &[partition]).await
    }

    pub(super) async fn exchange_partitions(
        &mut self,
        target: &Table,
        spec: &PartitionSpec,
        source: &ObjectName,
    ) -> Result<()> {
        let source = self.table(source).await?;
        directory(&source)?;
        if !same_columns(&source.columns, &target.columns)
            || !same_columns(&source.partition_columns, &target.partition_columns)
        {
            bail!(Invalid, "{} and {} do not have the same columns", source.name, target.name);
        }
        let selection = Selection::of(self.context, &source, spec)?;
        if selection.leading_values().len() != spec.len() {
            bail!(Invalid, "EXCHANGE PARTITION needs values for the leading partition columns");
        }
        for partition in selection.existing(&self.transaction).await? {
            let values = partition.values.clone();
            self.move_partition(&source, partition, target, values, true).await?;
        }
        Ok(())
    }

    /// Every partition's value must be one of the new type.
    pub(super) async fn retype_partition_column(
        &self,
        table: &mut Table,
        new: &Column,
    ) -> Result<()> {
        let index = table.partition_columns.iter().position(|column| column.name == new.name);
        let (name, ty) = (&new.name, &new.ty);
        let index = index.ok_or_else(|| {
            error!(UnknownColumn, "{name} is not a partition column of {}", table.name)
        })?;
        let comment = new.comment.clone().or(table.partition_columns[index].comment.take());
        table.partition_columns[index] = Column { comment, ..new.clone() };
        super::define::check_table(table)?;
        for values in self.transaction.partition_values(&table.name).await?.iter() {
            if let Some(text) = &values[index]
                && typed_value(self.context, ty, text)?.is_null()
            {
                bail!(
                    TypeMismatch,
                    "Partition column {name} has the value '{text}', which is not {ty}"
                );
            }
        }
        Ok(())
    }
}

pub(super) fn same_columns(left: &[Column], right: &[Column]) -> bool {
    left.iter().map(|column| (&column.name, &column.ty)).eq(right.iter().map(|c| (&c.name, &c.ty)))
}
