//! EXPORT and IMPORT. An export is a directory with a `_metadata` file, and beside it the table's
//! files in `data`, or each partition's in a directory named for it.

use std::io::Write;

use bytes::Bytes;
use futures::TryStreamExt;
use skep_fs::{Location, Snapshot, StagedFile};
use skep_model::{Partition, Privilege, Result, Table, TableKind, TableName, bail, error};
use skep_syntax::ast::{Import, ObjectName, PartitionSpec};

use super::define::{EXTERNAL, PURGE, apply_serde, blank_table, check_table, default_location};
use super::partition::same_columns;
use super::selection::Selection;
use super::statistics::COMPUTED_PROPERTIES;
use super::table::directory;
use super::{Edit, create_table, export_format, find_database};
use crate::context::Context;
use crate::partitions;

const METADATA: &str = "_metadata";
const DATA: &str = "data";

/// Copies of files, each with the place that it is meant for.
#[derive(Default)]
struct Copies(Vec<(Location, StagedFile)>);

impl Copies {
    async fn add(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        from: &Location,
        to: &Location,
    ) -> Result<()> {
        for file in snapshot.data_files(from).await? {
            let path = file.location.relative_to(from).filter(|path| !path.is_empty());
            let target = to.join(path.unwrap_or(file.location.name()));
            self.0.push((target, context.fs().stage_copy(&file, to).await?));
        }
        Ok(())
    }

    async fn place(self, edit: &mut Edit<'_>) -> Result<()> {
        for (target, file) in self.0 {
            edit.transaction.add_file_at(&target, file).await?;
        }
        Ok(())
    }
}

async fn check_empty(snapshot: &Snapshot, location: &Location) -> Result<()> {
    if !snapshot.data_files(location).await?.is_empty() {
        bail!(AlreadyExists, "{location} already has files");
    }
    Ok(())
}

pub(super) async fn export(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    path: &str,
) -> Result<()> {
    let target = context.locate(path)?;
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, name).await?;
    context.require_whole(&[Privilege::Select], &table)?;
    context.check_write(&snapshot, &target).await?;
    let source = directory(&table)?;
    if !snapshot.list(&target).await?.is_empty() {
        bail!(AlreadyExists, "Cannot export to {target}, which is not empty");
    }
    let partitions = Selection::of(context, &table, spec)?.existing(&snapshot).await?;

    let (mut copies, mut directories) = (Copies::default(), Vec::new());
    if table.partition_columns.is_empty() {
        directories.push((source, target.join(DATA)));
    }
    for partition in &partitions {
        let name = partitions::name(&context.query, &table.partition_columns, &partition.values);
        directories.push((partition.location.parse()?, target.join(&name)));
    }
    for (from, to) in &directories {
        copies.add(context, &snapshot, from, to).await?;
    }
    let mut metadata = context.fs().create(&target)?;
    let text = export_format::write(
        &crate::show::without_secrets(context, &table),
        &partitions,
        partitions::default_name(&context.query),
    );
    metadata.write_all(text.as_bytes())?;
    copies.0.push((target.join(METADATA), metadata.finish(METADATA).await?));

    let mut edit = Edit::begin(context).await?;
    for (_, to) in &directories {
        edit.transaction.mkdir(to).await?;
    }
    copies.place(&mut edit).await?;
    edit.commit().await
}

async fn read_metadata(
    context: &Context,
    snapshot: &Snapshot,
    source: &Location,
) -> Result<(Table, Vec<Partition>)> {
    let location = source.join(METADATA);
    let file = snapshot.status(&location).await?;
    let file =
        file.ok_or_else(|| error!(NotFound, "{source} is not an export: it has no {METADATA}"))?;
    let chunks: Vec<Bytes> = context.fs().read(&file)?.try_collect().await?;
    export_format::read(&chunks.concat(), partitions::default_name(&context.query))
        .map_err(|e| e.context(location))
}

pub(super) async fn import(context: &Context, import: &Import) -> Result<()> {
    let source = context.locate(&import.path)?;
    let location = import.location.as_deref().map(|text| context.locate(text)).transpose()?;
    let snapshot = context.snapshot().await?;
    context.check_read(&snapshot, &source).await?;
    if let Some(place) = location.as_ref().or(import.external.then_some(&source)) {
        context.claim(&snapshot, place).await?;
    }
    let (exported, mut partitions) = read_metadata(context, &snapshot, &source).await?;
    let name = match &import.table {
        Some(name) => name.resolve(&context.query.database),
        None => TableName::new(&context.query.database, &exported.name.name),
    };
    if !import.partition.is_empty() {
        let selection = Selection::of(context, &exported, &import.partition)?;
        let wanted = selection.values()?;
        partitions.retain(|partition| partition.values == wanted);
        if partitions.is_empty() {
            return Err(selection.not_found().context(&source));
        }
    }

    // An external table that is given no place of its own reads the export's files where they are.
    let is_in_place = import.external && location.is_none();
    let data =
        if exported.partition_columns.is_empty() { source.join(DATA) } else { source.clone() };
    let existing = context.find_table(&snapshot, &name).await?;
    let table = match &existing {
        Some(table) => {
            context.note_object(&name);
            context.require_owner(table)?;
            check_fits(table, &exported, import).map(|()| Table::clone(table))?
        }
        None => {
            let location = location.clone().or(is_in_place.then(|| data.clone()));
            new_table(context, &snapshot, name, exported, import.external, location).await?
        }
    };

    let root = location.map_or_else(|| directory(&table), Ok)?;
    let mut moves = Vec::new();
    if table.partition_columns.is_empty() {
        moves.push((data, directory(&table)?));
    }
    for partition in &mut partitions {
        let name = partitions::name(&context.query, &table.partition_columns, &partition.values);
        let (from, to) =
            (source.join(&name), if is_in_place { &source } else { &root }.join(&name));
        partition.location = to.to_string();
        moves.push((from, to));
    }
    moves.retain(|(from, to)| from != to);
    let mut copies = Copies::default();
    for (from, to) in &moves {
        copies.add(context, &snapshot, from, to).await?;
    }

    let mut edit = Edit::begin(context).await?;
    if existing.is_none() {
        create_table(context, &mut edit.transaction, &table).await?;
    } else if edit.transaction.table(&table.name).await? != existing {
        bail!(Conflict, "{} was changed by another statement meanwhile", table.name);
    }
    for partition in &partitions {
        edit.check_is_new(&table, &partition.values).await?;
    }
    for (_, to) in &moves {
        check_empty(edit.transaction.view(), to).await?;
        edit.transaction.mkdir(to).await?;
    }
    edit.transaction.put_partitions(&table.name, &partitions).await?;
    copies.place(&mut edit).await?;
    edit.commit().await
}

async fn new_table(
    context: &Context,
    snapshot: &Snapshot,
    name: TableName,
    exported: Table,
    external: bool,
    location: Option<Location>,
) -> Result<Table> {
    let database = find_database(snapshot, &name.database).await?;
    context.require_create(&name)?;
    let blank = blank_table(context, name)?;
    let mut table =
        Table { name: blank.name, owner: blank.owner, created: blank.created, ..exported };
    table.properties.extend(blank.properties);
    table.properties.retain(|key, _| {
        key != EXTERNAL && key != PURGE && !COMPUTED_PROPERTIES.contains(&key.as_str())
    });
    if external {
        table.kind = TableKind::External;
        table.properties.insert(EXTERNAL.into(), "TRUE".into());
    }
    table.location = Some(location.map_or_else(|| default_location(&database, &table), Ok)?.into());
    apply_serde(context, snapshot, &mut table).await?;
    check_table(&table)?;
    Ok(table)
}

fn check_fits(table: &Table, exported: &Table, import: &Import) -> Result<()> {
    directory(table)?;
    let is_whole = table.partition_columns.is_empty();
    let difference = if !same_columns(&table.columns, &exported.columns)
        || !same_columns(&table.partition_columns, &exported.partition_columns)
    {
        "its columns differ"
    } else if table.format != exported.format {
        "its format differs"
    } else if table.buckets != exported.buckets {
        "its buckets differ"
    } else if import.external != (table.kind == TableKind::External)
        && (import.external || is_whole)
    {
        "only one of them is external"
    } else if is_whole && (import.external || import.location.is_some()) {
        "it has a location already"
    } else {
        return Ok(());
    };
    bail!(Invalid, "The export does not fit the existing table {}: {difference}", table.name)
}
