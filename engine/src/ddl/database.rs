//! CREATE, ALTER and DROP DATABASE.

use std::sync::Arc;

use skep_extension::SYSTEM_DATABASE;
use skep_fs::Location;
use skep_metastore::{Snapshot, WAREHOUSE_DIRECTORY};
use skep_model::{DEFAULT_DATABASE, Database, Result, Table, bail, error};
use skep_syntax::ast::{AlterDatabase, CreateDatabase, Ident};

use super::define::{check_name, default_location, directory_name};
use super::{Edit, table};
use crate::context::Context;
use crate::temporary;

/// A database that must exist.
pub(crate) async fn find_database(snapshot: &Snapshot, name: &str) -> Result<Arc<Database>> {
    let database = snapshot.database(name).await?.filter(|_| !temporary::is_hidden(name));
    database.ok_or_else(|| error!(UnknownDatabase, "Database does not exist: {name}"))
}

/// No statement on a table or a directory may remove one of these.
pub(crate) async fn database_directories(snapshot: &Snapshot) -> Result<Vec<Location>> {
    let databases = snapshot.databases().await?;
    let homes = databases.iter().flat_map(|it| it.managed_location.iter().chain([&it.location]));
    homes.map(|home| home.parse()).collect()
}

fn default_directory(name: &str) -> Location {
    Location::in_namespace(WAREHOUSE_DIRECTORY).join(&format!("{}.db", directory_name(name)))
}

pub(super) async fn create(context: &Context, create: &CreateDatabase) -> Result<()> {
    let Ident { name, position } = &create.name;
    check_name("database", name).map_err(|error| error.at(*position))?;
    if name == SYSTEM_DATABASE || temporary::is_hidden(name) {
        return Err(error!(Invalid, "The database name {name} is reserved").at(*position));
    }
    let mut edit = Edit::begin(context).await?;
    if create.if_not_exists && edit.transaction.database(name).await?.is_some() {
        return Ok(());
    }
    let locate =
        |text: &Option<String>| text.as_deref().map(|text| context.locate(text)).transpose();
    let location = locate(&create.location)?.unwrap_or_else(|| default_directory(name));
    let database = Database {
        name: name.clone(),
        comment: create.comment.clone(),
        location: location.to_string(),
        managed_location: locate(&create.managed_location)?.map(String::from),
        owner: context.query.user.clone(),
        access: <_>::default(),
        properties: create.properties.clone(),
    };
    edit.transaction.create_database(&database).await.map_err(|error| error.at(*position))?;
    context.note_object(format_args!("database {name}"));
    let has_files = !context.rights.is_admin()
        && create.location.is_none()
        && !edit.transaction.view().list(&location).await?.is_empty();
    if create.location.is_some() || has_files {
        edit.claim(location.clone()).await?;
    }
    if let Some(managed) = &database.managed_location {
        edit.claim(managed.parse()?).await?;
    }
    edit.transaction.mkdir(&location).await?;
    edit.commit().await
}

pub(super) async fn alter(context: &Context, name: &Ident, action: &AlterDatabase) -> Result<()> {
    let edit = Edit::begin(context).await?;
    let found = find_database(&edit.transaction, &name.name).await;
    let mut database = Arc::unwrap_or_clone(found.map_err(|error| error.at(name.position))?);
    context.require_database_owner(&database.name)?;
    match action {
        AlterDatabase::SetProperties(properties) => database.properties.extend(properties.clone()),
        AlterDatabase::SetOwner(owner) => {
            context.check_new_owner(&edit.transaction, owner).await?;
            (database.owner, database.access.owner_kind) = (owner.name.clone(), owner.kind);
        }
        AlterDatabase::SetLocation(text) => {
            database.location = edit.claim(context.locate(text)?).await?
        }
        AlterDatabase::SetManagedLocation(text) => {
            database.managed_location = Some(edit.claim(context.locate(text)?).await?);
        }
    }
    edit.transaction.alter_database(&database).await?;
    edit.commit().await
}

pub(super) async fn drop(
    context: &Context,
    Ident { name, position }: &Ident,
    if_exists: bool,
    cascade: bool,
) -> Result<()> {
    if name == DEFAULT_DATABASE {
        bail!(Invalid, "The default database cannot be dropped");
    }
    let mut edit = Edit::begin(context).await?;
    if if_exists && edit.transaction.database(name).await?.is_none() {
        return Ok(());
    }
    let database = find_database(&edit.transaction, name).await.map_err(|e| e.at(*position))?;
    context.require_database_owner(name)?;
    let mut tables = edit.transaction.tables(name).await?;
    if let Some(hidden) = context.session.temporaries().existing_database(name) {
        tables.extend(edit.transaction.tables(&hidden).await?);
    }
    let functions = edit.functions_of(name).await?;
    if !cascade && (!tables.is_empty() || !functions.is_empty()) {
        let error = error!(Invalid, "Database {name} is not empty");
        return Err(error.with_hint("add CASCADE to drop its tables and functions too"));
    }
    edit.drop_functions(&functions).await?;

    let mut spared = Vec::new();
    for table in &tables {
        // As in Hive, a table that lies where the database put it goes with the database.
        let placed = table.location == Some(default_location(&database, table)?.into());
        if !placed && !table::owns_files(table) {
            spared.push(table.clone());
        }
        edit.drop_table(table, placed || table::owns_files(table)).await?;
    }
    edit.transaction.drop_database(name).await?;
    edit.remove_directory_of(&database, spared).await?;
    edit.commit().await?;
    for table in &tables {
        table::notify_handler_of_drop(context, table).await?;
    }
    Ok(())
}

impl Edit<'_> {
    /// A directory that the user chose, or that some table still lies in, may hold files that are
    /// not the database's, so it goes only if it is empty.
    async fn remove_directory_of(
        &mut self,
        database: &Database,
        mut survivors: Vec<Arc<Table>>,
    ) -> Result<()> {
        let directory: Location = database.location.parse()?;
        for other in self.transaction.databases().await? {
            survivors.extend(self.transaction.tables(&other.name).await?);
        }
        let mut is_shared = directory != default_directory(&database.name);
        for location in survivors.iter().filter_map(|table| table.location.as_ref()) {
            is_shared |= directory.contains(&location.parse()?);
        }
        let is_empty = self.transaction.view().list(&directory).await?.is_empty();
        if !is_shared || is_empty {
            let keeper = (!is_empty).then_some(self.context.query.user.as_str());
            self.delete_directories(vec![directory], keeper).await?;
        }
        Ok(())
    }
}
