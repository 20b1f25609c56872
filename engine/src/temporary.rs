//! Temporary tables.
//!
//! They are ordinary tables in a hidden database, one for each database in which a session has
//! made some, so every statement works on them unchanged. The hidden name holds the ids of the
//! process and the session, by which the tables are dropped when either ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use skep_fs::{FileSystem, Location};
use skep_model::{Database, Error, Properties, Result, TableKind, TableName};

use crate::Engine;
use crate::scratch::Scratch;

/// Comes between a database's name and `PROCESS-SESSION`.
const MARK: &str = "#temporary-";
const OWNER_LENGTH: usize = 2 * uuid::fmt::Simple::LENGTH + 1;
const DIRECTORY: &str = "/tmp/hive";

/// Whether this is the name of a hidden database.
pub(crate) fn is_hidden(database: &str) -> bool {
    database.contains(MARK)
}

/// The name that users know a table by.
pub(crate) fn visible_name(name: &TableName) -> TableName {
    let database = name.database.split_once(MARK).map_or(&*name.database, |(visible, _)| visible);
    TableName::new(database, &name.name)
}

/// Takes hidden names out of a message.
pub(crate) fn with_visible_names(mut error: Error) -> Error {
    while let Some(start) = error.message.find(MARK) {
        let end = error.message.ceil_char_boundary(start + MARK.len() + OWNER_LENGTH);
        error.message.replace_range(start..end, "");
    }
    error
}

/// One session's hidden databases.
pub(crate) struct Temporaries {
    engine: Engine,
    owner: String,
    databases: Mutex<BTreeSet<String>>,
}

impl Temporaries {
    pub fn new(engine: Engine) -> Self {
        let owner = format!("{}-{}", engine.scratch().id(), uuid::Uuid::new_v4().simple());
        Self { engine, owner, databases: Mutex::default() }
    }

    fn hidden_name(&self, database: &str) -> String {
        format!("{database}{MARK}{}", self.owner)
    }

    /// The hidden database behind `database`, if the session has needed one.
    pub fn existing_database(&self, database: &str) -> Option<String> {
        self.databases.lock().contains(database).then(|| self.hidden_name(database))
    }

    pub async fn drop_all(&self) -> Result<()> {
        if !self.databases.lock().is_empty() {
            drop_databases(self.engine.file_system(), |owner| owner == self.owner).await?;
            self.databases.lock().clear();
        }
        Ok(())
    }

    /// The hidden database behind `database`. It may commit, so hold no transaction.
    pub async fn database(&self, database: &str, user: &str) -> Result<Arc<Database>> {
        let name = self.hidden_name(database);
        if let Some(existing) = self.engine.metastore().snapshot().await?.database(&name).await? {
            return Ok(existing);
        }
        let directory = format!("{DIRECTORY}/{}", uuid::Uuid::new_v4().simple());
        let hidden = Database {
            name,
            comment: None,
            location: Location::in_namespace(&directory).into(),
            managed_location: None,
            owner: user.into(),
            access: <_>::default(),
            properties: Properties::new(),
        };
        self.databases.lock().insert(database.into());
        let transaction = self.engine.metastore().begin().await?;
        transaction.create_database(&hidden).await?;
        transaction.commit().await?;
        Ok(Arc::new(hidden))
    }
}

impl Drop for Temporaries {
    fn drop(&mut self) {
        if !self.databases.get_mut().is_empty() {
            let (fs, owner) = (self.engine.file_system().clone(), self.owner.clone());
            self.engine.runtime().spawn(async move { drop_databases_of(&fs, &owner).await });
        }
    }
}

/// Drops the temporary tables of a process or a session.
pub(crate) async fn drop_databases_of(fs: &FileSystem, id: &str) {
    if let Err(error) = drop_databases(fs, |owner| owner.starts_with(id)).await {
        tracing::debug!(%error, "temporary tables are left for the next start to drop");
    }
}

/// Drops the temporary tables of processes that have ended.
pub(crate) async fn drop_abandoned(fs: &FileSystem, scratch: &Scratch) -> Result<()> {
    let is_dead = |owner: &str| owner.split_once('-').is_some_and(|(id, _)| !scratch.is_alive(id));
    drop_databases(fs, is_dead).await
}

async fn drop_databases(fs: &FileSystem, has_ended: impl Fn(&str) -> bool) -> Result<()> {
    let mut databases = fs.metastore().snapshot().await?.databases().await?;
    databases.retain(|db| db.name.split_once(MARK).is_some_and(|(_, owner)| has_ended(owner)));
    for database in databases {
        let mut transaction = fs.begin(&database.owner).await?;
        if transaction.database(&database.name).await?.is_none() {
            continue;
        }
        for table in transaction.tables(&database.name).await? {
            crate::ddl::statistics::forget_all(&transaction, &table).await?;
            transaction.drop_table(&table.name).await?;
            if let (TableKind::Managed, Some(location)) = (&table.kind, &table.location) {
                transaction.delete(&location.parse()?).await?;
            }
        }
        transaction.delete(&database.location.parse()?).await?;
        transaction.drop_database(&database.name).await?;
        transaction.commit().await?;
    }
    Ok(())
}
