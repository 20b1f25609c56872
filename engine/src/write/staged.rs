//! Files that are written, and the commit that makes them part of a table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use skep_fs::{FileStatus, Location, ReadLease, StagedFile, Transaction};
use skep_metastore::PartitionValues;
use skep_model::{Error, Result, Table, bail, error};

use super::sink::Place;
use crate::context::Context;
use crate::ddl::database_directories;
use crate::ddl::statistics::{Extent, Statistics, Subject};

/// What becomes of the files that are there already.
#[derive(Clone)]
pub(super) enum Mode {
    Append,
    /// Those of each directory that is written to go.
    Overwrite,
    /// These go.
    Replace(Arc<[Location]>),
}

/// Whose the directories are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// The table that has this id.
    Table(i64),
    /// A table that the committing transaction creates, or a materialized view.
    NewTable,
    /// The statement names a directory.
    Nobody,
}

pub(crate) struct Staged {
    table: Arc<Table>,
    owner: Owner,
    mode: Mode,
    /// That of the snapshot that the statement read.
    lease: ReadLease,
    places: BTreeMap<PartitionValues, (Arc<Place>, Vec<StagedFile>)>,
    /// Files to move into the one place.
    pub(super) moved: Vec<FileStatus>,
    pub rows: u64,
}

impl Staged {
    pub(super) fn new(table: Arc<Table>, owner: Owner, mode: Mode, lease: ReadLease) -> Self {
        Self { table, owner, mode, lease, places: BTreeMap::new(), moved: Vec::new(), rows: 0 }
    }

    pub(super) fn add(&mut self, place: Arc<Place>, file: Option<StagedFile>) {
        let values = place.partition.values.clone();
        self.places.entry(values).or_insert((place, Vec::new())).1.extend(file);
    }

    /// Puts the files in place. A table that is new must be in the transaction already.
    pub async fn apply(self, context: &Context, transaction: &mut Transaction) -> Result<()> {
        apply_all(context, vec![self], transaction).await
    }

    fn directories(&self) -> impl Iterator<Item = &Location> {
        self.places.values().map(|(place, _)| &place.directory)
    }

    /// Fails if another statement has changed what this one relied on.
    async fn check(&self, context: &Context, transaction: &Transaction) -> Result<()> {
        self.check_definitions(transaction).await?;
        let read = context.read.lock().clone();
        let was_read = |directory: &&Location| {
            read.iter().any(|read| read.contains(directory) || directory.contains(read))
        };
        let relied_on: Vec<_> = match &self.mode {
            Mode::Append => Vec::new(),
            Mode::Overwrite => self.directories().filter(was_read).cloned().collect(),
            // MERGE decides what to insert from all of the table.
            Mode::Replace(_) => {
                let mut directories = vec![crate::partitions::table_directory(&self.table)?];
                let is_apart = |file: &&Location| !directories[0].contains(file);
                let apart: Vec<_> = self.removed().iter().filter(is_apart).cloned().collect();
                directories.extend(apart.iter().filter_map(Location::parent));
                directories
            }
        };
        for directory in &relied_on {
            transaction.check_unchanged(directory, &self.lease).await?;
        }
        if matches!(self.mode, Mode::Append) && self.table.flag("immutable") {
            for (place, _) in self.places.values() {
                if !transaction.view().data_files(&place.directory).await?.is_empty() {
                    bail!(Invalid, "Table {} is immutable and has rows there", self.table.name);
                }
            }
        }
        Ok(())
    }

    async fn check_definitions(&self, transaction: &Transaction) -> Result<()> {
        let Owner::Table(id) = self.owner else { return Ok(()) };
        let name = &self.table.name;
        let same_table = transaction.table(name).await?.is_some_and(|now| {
            let then = &self.table;
            // The columns that an Avro schema's file gives are not stored.
            let has_schema_file =
                skep_formats::avro_schema_url(&now.format, &now.properties).is_some();
            let columns = if has_schema_file { &then.columns } else { &now.columns };
            (columns, &now.partition_columns, &now.location, &now.format, &now.buckets)
                == (
                    &then.columns,
                    &then.partition_columns,
                    &then.location,
                    &then.format,
                    &then.buckets,
                )
                && now.declared.constraints == then.declared.constraints
        });
        if !same_table || transaction.table_id(name).await? != id {
            return Err(self.altered());
        }
        if self.table.partition_columns.is_empty() {
            return Ok(());
        }
        let wanted: Vec<_> = self.places.keys().cloned().collect();
        for now in transaction.partitions_by_values(name, &wanted).await? {
            // Another insert may have made the same partition, or brought it up to date.
            let place = &self.places[&now.values].0;
            let mut expected = place.found.iter().chain([&place.partition]);
            let layout = (&now.location, &now.format, &now.columns);
            if !expected.any(|then| layout == (&then.location, &then.format, &then.columns)) {
                return Err(self.altered());
            }
        }
        Ok(())
    }

    fn altered(&self) -> Error {
        error!(Conflict, "Table {} was altered or dropped by another statement", self.table.name)
            .with_hint("nothing was written: run the statement again")
    }

    fn removed(&self) -> &[Location] {
        if let Mode::Replace(files) = &self.mode { files } else { &[] }
    }

    async fn remove_old(&self, context: &Context, transaction: &mut Transaction) -> Result<()> {
        for file in self.removed() {
            transaction.delete(file).await?;
        }
        if matches!(self.mode, Mode::Overwrite) {
            let homes = database_directories(transaction).await?;
            let keeper = match self.owner {
                Owner::Nobody => Some(context.query.user.as_str()),
                _ => crate::trash::keeper(context, &self.table),
            };
            for directory in self.directories() {
                if homes.iter().any(|home| directory.contains(home)) {
                    bail!(Invalid, "{directory} holds a database, and cannot be overwritten");
                }
                if let Some(keeper) = keeper {
                    transaction.discard_contents(directory, keeper).await?;
                }
                transaction.clear(directory, None).await?;
            }
        }
        Ok(())
    }

    async fn add_new(self, context: &Context, transaction: &mut Transaction) -> Result<()> {
        let mut partitions = Vec::new();
        let counts = self.owner != Owner::Nobody
            && !matches!(self.mode, Mode::Replace(_))
            && context.flag("hive.stats.autogather");
        for (place, mut files) in self.places.into_values() {
            // Files that were loaded as they are have no count.
            let rows = place.rows.load(Ordering::Relaxed);
            if counts && rows > 0 && !place.format.skips_lines() {
                let extent = Extent::of(files.iter().map(StagedFile::size));
                let written = Statistics { extent, rows: Some(rows), ..Statistics::default() };
                let subject = Subject { table: &self.table, partition: Some(&place.partition) };
                subject
                    .note_insert(transaction, written, matches!(self.mode, Mode::Overwrite))
                    .await?;
            }
            files.sort_by(|a, b| a.name().cmp(b.name()));
            let count = files.len() + self.moved.len();
            context.monitor.log(format!("Loading {count} files into {}", place.directory));
            transaction.add_files(&place.directory, files).await?;
            if !self.moved.is_empty() {
                transaction.move_into(&self.moved, &place.directory).await?;
            }
            partitions.push(place.partition.clone());
        }
        if !self.table.partition_columns.is_empty() {
            transaction.put_partitions(&self.table.name, &partitions).await?;
        }
        Ok(())
    }
}

/// Each step is taken for every write before the next, so that no branch of a statement sees or
/// removes what another has added.
pub(super) async fn apply_all(
    context: &Context,
    writes: Vec<Staged>,
    transaction: &mut Transaction,
) -> Result<()> {
    let mut overwritten = std::collections::HashSet::new();
    for write in &writes {
        if matches!(write.mode, Mode::Overwrite) {
            if let Some(twice) = write.directories().find(|place| overwritten.contains(place)) {
                bail!(Invalid, "The statement overwrites {twice} more than once");
            }
            overwritten.extend(write.directories());
        }
        write.check(context, transaction).await?;
    }
    for write in &writes {
        write.remove_old(context, transaction).await?;
    }
    for write in writes {
        write.add_new(context, transaction).await?;
    }
    Ok(())
}

pub(super) async fn commit(context: &Context, writes: Vec<Staged>) -> Result<()> {
    if writes.is_empty() {
        return Ok(());
    }
    let mut transaction = context.begin().await?;
    apply_all(context, writes, &mut transaction).await?;
    context.commit(transaction).await
}
