//! CREATE, DROP, RENAME and TRUNCATE of tables, and what becomes of their directories.

use skep_extension::SYSTEM_DATABASE;
use skep_fs::{Location, PRIVATE_MODE, Snapshot, Transaction};
use skep_model::{HiveVersion, Partition, Result, Table, TableKind, TableName, bail, error};
use skep_syntax::ast::{CreateTable, ObjectKind, ObjectName, PartitionSpec};

use super::database::database_directories;
use super::define::{PURGE, check_name, default_location};
use super::selection::Selection;
use super::{Edit, absent, define_table, find_database};
use crate::context::Context;
use crate::{temporary, trash};

/// Whether the table's files go when it, or one of its partitions, is dropped.
pub(super) fn owns_files(table: &Table) -> bool {
    table.kind != TableKind::External || table.flag(PURGE)
}

/// The directory of a table that must have one.
pub(super) fn directory(table: &Table) -> Result<Location> {
    let kind = if table.is_view() { "a view" } else { "kept by a storage handler" };
    let missing = || error!(Invalid, "{} is {kind}, and has no files", table.name);
    table.location.as_ref().ok_or_else(missing)?.parse()
}

pub(super) fn directories(partitions: &[Partition]) -> Result<Vec<Location>> {
    // A view's partition is only a name.
    let stored = partitions.iter().filter(|partition| !partition.location.is_empty());
    stored.map(|partition| partition.location.parse()).collect()
}

/// Whether CREATE has nothing to do. A temporary table and a permanent one may share a name.
pub(crate) async fn can_skip(context: &Context, create: &CreateTable) -> Result<bool> {
    let mut name = create.name.resolve(&context.query.database);
    if create.temporary {
        let hidden = context.session.temporaries().existing_database(&name.database);
        let Some(hidden) = hidden else { return Ok(false) };
        name.database = hidden;
    }
    match context.snapshot().await?.table(&name).await? {
        Some(_) if !create.if_not_exists => {
            Err(error!(AlreadyExists, "Table {name} already exists").at(create.name.position))
        }
        existing => Ok(existing.is_some()),
    }
}

pub(super) async fn create(context: &Context, create: &CreateTable) -> Result<()> {
    if can_skip(context, create).await? {
        return Ok(());
    }
    let mut table = define_table(context, create, None).await?;
    if let Some(class) = &table.storage_handler {
        let handler = context.extensions().storage_handler(class)?;
        handler.create(&mut table, context.session.connection()).await?;
    }
    let mut edit = Edit::begin(context).await?;
    if create.if_not_exists && edit.transaction.table(&table.name).await?.is_some() {
        return Ok(());
    }
    create_table(context, &mut edit.transaction, &table).await?;
    edit.commit().await
}

/// Adds a table to the catalog, and makes its directory. Grants open that to others, and its mode
/// keeps it closed once the table is gone or in a snapshot.
pub(crate) async fn create_table(
    context: &Context,
    transaction: &mut Transaction,
    table: &Table,
) -> Result<()> {
    if transaction.table(&table.name).await?.is_none() {
        claim_directory(context, transaction.view(), table).await?;
    }
    transaction.create_table(table).await?;
    match &table.location {
        Some(location) => transaction.mkdir_with(&location.parse()?, PRIVATE_MODE).await,
        None => Ok(()),
    }
}

/// Refuses a new table a directory that is not the user's to take.
pub(super) async fn claim_directory(
    context: &Context,
    snapshot: &Snapshot,
    table: &Table,
) -> Result<()> {
    let Some(location) = &table.location else { return Ok(()) };
    let (location, database) = (location.parse()?, snapshot.database(&table.name.database).await?);
    match database.map(|database| default_location(&database, table)).transpose()? {
        Some(default) if default == location => context.claim_default(snapshot, &location).await,
        _ => context.claim(snapshot, &location).await,
    }
}

pub(super) async fn drop(
    context: &Context,
    kind: ObjectKind,
    name: &ObjectName,
    if_exists: bool,
    purges: bool,
) -> Result<()> {
    let resolved = name.resolve(&context.query.database);
    let mut edit = Edit { purges, ..Edit::begin(context).await? };
    if context.find_table(&edit.transaction, &resolved).await?.is_none() {
        let error = error!(UnknownTable, "Table not found '{resolved}'").at(name.position);
        return absent(context, if_exists, error);
    }
    let table = edit.visible_table(name).await?;
    if !context.rights.owns_database(&table.name.database) {
        context.require_owner(&table).map_err(|error| error.at(name.position))?;
    }
    let (actual, words) = match table.kind {
        TableKind::View(_) => (ObjectKind::View, "VIEW"),
        TableKind::MaterializedView(_) => (ObjectKind::MaterializedView, "MATERIALIZED VIEW"),
        _ => (ObjectKind::Table, "TABLE"),
    };
    if actual != kind {
        let error = error!(Invalid, "{resolved} is a {}", words.to_lowercase());
        let error = error.at(name.position).with_hint(format!("use DROP {words}"));
        return if if_exists { Ok(()) } else { Err(error) };
    }
    edit.check_unread(&table).await?;
    edit.drop_table(&table, owns_files(&table)).await?;
    edit.commit().await?;
    notify_handler_of_drop(context, &table).await
}

/// A table can be dropped even if its handler is no longer installed.
pub(super) async fn notify_handler_of_drop(context: &Context, table: &Table) -> Result<()> {
    let class = table.storage_handler.as_ref();
    match class.and_then(|class| context.extensions().storage_handler(class).ok()) {
        Some(handler) => {
            skep_extension::StorageHandler::drop(&**handler, table, context.session.connection())
                .await
        }
        None => Ok(()),
    }
}

pub(super) async fn truncate(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    force: bool,
) -> Result<()> {
    let mut edit = Edit::begin(context).await?;
    let table = edit.table(name).await?;
    check_truncatable(&table, force).map_err(|error| error.at(name.position))?;
    let selection = Selection::of(context, &table, spec)?;
    let partitions = match context.query.version {
        HiveVersion::V2 => selection.matching(&edit.transaction).await?,
        _ => selection.any(&edit.transaction).await?,
    };
    let emptied = match table.partition_columns.is_empty() {
        true => vec![directory(&table)?],
        false => directories(&partitions)?,
    };
    edit.forget_statistics(&table, &partitions).await?;
    for location in edit.deletable(emptied).await? {
        if let Some(keeper) = trash::keeper(context, &table) {
            edit.transaction.discard_contents(&location, keeper).await?;
        }
        edit.transaction.clear(&location, None).await?;
    }
    edit.commit().await
}

pub(super) fn check_truncatable(table: &Table, force: bool) -> Result<()> {
    directory(table)?;
    if matches!(table.kind, TableKind::MaterializedView(_)) {
        bail!(Invalid, "{} is a materialized view, and cannot be truncated", table.name);
    }
    if !owns_files(table) && !force {
        let error = error!(Invalid, "Cannot truncate non-managed table {}", table.name);
        return Err(error.with_hint("add FORCE, or set external.table.purge to true"));
    }
    Ok(())
}

pub(super) async fn rename(mut edit: Edit<'_>, mut table: Table, to: TableName) -> Result<()> {
    check_name("table", &to.name)?;
    edit.context.require_create(&to)?;
    edit.redirect_references(&mut table, Some(&to)).await?;
    edit.move_sources(&table, Some(&to)).await?;
    let old = table.clone();
    table.name = to;
    edit.transaction.alter_table(&old.name, &table).await?;

    // Only a managed table that lies where its database put it has its directory renamed too.
    let old_place = edit.default_location(&old).await?;
    if table.kind != TableKind::External && old.location == Some(old_place.to_string()) {
        let new_place = edit.default_location(&table).await?;
        if old_place.is_beside(&new_place) {
            edit.context.claim_default(edit.transaction.view(), &new_place).await?;
            edit.move_directory(&old_place, &new_place).await?;
            let mut partitions = edit.transaction.partitions(&table.name, &[]).await?;
            for partition in &mut partitions {
                if let Some(path) = partition.location.parse::<Location>()?.relative_to(&old_place)
                {
                    partition.location = new_place.join(path).into();
                }
            }
            edit.transaction.put_partitions(&table.name, &partitions).await?;
            table.location = Some(new_place.into());
        }
    }
    edit.save(table).await
}

/// The name that a table gets from RENAME TO. This may commit, so hold no transaction.
pub(super) async fn new_name(
    context: &Context,
    from: &ObjectName,
    to: &ObjectName,
) -> Result<TableName> {
    let snapshot = context.snapshot().await?;
    let table = context.table(&snapshot, from).await?;
    let mut name = to.resolve(&context.query.database);
    if name.database == SYSTEM_DATABASE {
        bail!(AlreadyExists, "Table {} cannot be renamed to {name}", table.name);
    }
    find_database(&snapshot, &name.database).await.map_err(|error| error.at(to.position))?;
    if temporary::is_hidden(&table.name.database) {
        let hidden = context.session.temporaries().database(&name.database, &table.owner).await?;
        name.database = hidden.name.clone();
    }
    Ok(name)
}

impl Edit<'_> {
    /// A LOCATION as it is stored, if it is the user's to take.
    pub(super) async fn claim(&self, location: Location) -> Result<String> {
        self.context.claim(self.transaction.view(), &location).await?;
        Ok(location.into())
    }

    async fn default_location(&self, table: &Table) -> Result<Location> {
        let database = self.transaction.database(&table.name.database).await?;
        default_location(&*database.ok_or_else(|| error!(Internal, "no database"))?, table)
    }

    pub(super) async fn drop_table(&mut self, table: &Table, with_files: bool) -> Result<()> {
        if let Some(location) = table.location.as_ref().filter(|_| with_files) {
            let location: Location = location.parse()?;
            let mut doomed = directories(&self.transaction.partitions(&table.name, &[]).await?)?;
            doomed.retain(|partition| !location.contains(partition));
            doomed.push(location);
            self.delete_directories(doomed, trash::keeper(self.context, table)).await?;
        }
        super::statistics::forget_all(&self.transaction, table).await?;
        self.redirect_references(&mut table.clone(), None).await?;
        self.move_sources(table, None).await?;
        self.transaction.drop_table(&table.name).await
    }

    /// By way of the trash of `keeper`, if there is one.
    pub(super) async fn delete_directories(
        &mut self,
        locations: Vec<Location>,
        keeper: Option<&str>,
    ) -> Result<()> {
        for location in self.deletable(locations).await? {
            match keeper.filter(|_| !self.purges) {
                Some(keeper) => _ = self.transaction.discard(&location, keeper).await?,
                None => _ = self.transaction.delete(&location).await?,
            }
        }
        Ok(())
    }

    /// Leaves out what a careless LOCATION would cost too dearly: a whole database's directory.
    async fn deletable(&self, locations: Vec<Location>) -> Result<Vec<Location>> {
        let homes = database_directories(&self.transaction).await?;
        let (kept, deletable): (Vec<_>, Vec<_>) = (locations.into_iter())
            .partition(|location| homes.iter().any(|home| location.contains(home)));
        for location in kept {
            self.context.monitor.log(format!("{location} is kept, as it holds a database"));
        }
        Ok(deletable)
    }

    /// The target may be an empty directory, and the source may be missing.
    pub(super) async fn move_directory(&mut self, from: &Location, to: &Location) -> Result<()> {
        if from == to {
            return Ok(());
        }
        if let Some(existing) = self.transaction.view().status(to).await? {
            if !existing.is_directory() || !self.transaction.view().list(to).await?.is_empty() {
                bail!(AlreadyExists, "Cannot move {from} to {to}, which already has files");
            }
            self.transaction.delete(to).await?;
        }
        match self.transaction.view().status(from).await? {
            Some(_) => self.transaction.rename(from, to).await,
            None => self.transaction.mkdir_with(to, PRIVATE_MODE).await,
        }
    }
}
