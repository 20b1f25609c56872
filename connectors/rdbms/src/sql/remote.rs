//! Remote databases, whose tables are those that a connector's database has at the moment.

use std::sync::Arc;

use async_trait::async_trait;
use skep_extension::{Connection, DATABASE_HANDLER, DatabaseHandler};
use skep_metastore::Snapshot;
use skep_model::{Access, Database, Properties, Result, Table, TableKind, TableName};

use super::connector::Connector;
use super::{SCHEMA, TOKEN, handler};
use crate::db::{self, Address, Relation};
use crate::vault::Vault;

const NAME: &str = "remote";
const CONNECTOR: &str = "skep.connector";
const REMOTE_NAME: &str = "connector.remoteDbName";

/// All that decides which tables a database shows.
fn purpose<'a>(name: &'a str, properties: &'a Properties) -> (&'a str, [Option<&'a String>; 3]) {
    (name, [CONNECTOR, REMOTE_NAME, SCHEMA].map(|key| properties.get(key)))
}

/// Makes `properties` those of a database that shows a connector's tables.
pub(super) fn bind(
    name: &str,
    connector: &Connector,
    properties: &mut Properties,
    connection: &dyn Connection,
) -> Result<()> {
    properties.extend([
        (DATABASE_HANDLER.into(), NAME.into()),
        (CONNECTOR.into(), connector.name.clone()),
    ]);
    let token = Vault::of(connection)?.seal(&connector.name, &purpose(name, properties))?;
    properties.insert(TOKEN.into(), token);
    Ok(())
}

fn connector_name(database: &Database, connection: &dyn Connection) -> Result<String> {
    let token = database.properties.get(TOKEN).map_or("", String::as_str);
    Vault::of(connection)?.open(token, &purpose(&database.name, &database.properties))
}

/// A database that uses the connector, if any does.
pub(super) async fn user_of(
    connector: &str,
    snapshot: &Snapshot,
    connection: &dyn Connection,
) -> Result<Option<String>> {
    let uses_it = |database: &Arc<Database>| {
        database.properties.contains_key(TOKEN)
            && connector_name(database, connection).is_ok_and(|name| name == connector)
    };
    Ok(snapshot.databases().await?.into_iter().find(uses_it).map(|database| database.name.clone()))
}

pub(crate) struct RemoteDatabases;

#[async_trait]
impl DatabaseHandler for RemoteDatabases {
    fn name(&self) -> &str {
        NAME
    }

    async fn tables(
        &self,
        database: &Database,
        only: Option<&str>,
        connection: Arc<dyn Connection>,
    ) -> Result<Vec<Table>> {
        let name = connector_name(database, &*connection)
            .map_err(|error| error.context(&database.name))?;
        let mut login = Connector::find(&connection.metastore().snapshot().await?, &name)
            .await?
            .login(&*connection)?;
        let remote = database.properties.get(REMOTE_NAME);
        login.database = remote.cloned();
        let schema = match Address::of(&login)? {
            // There the remote name is a database if the URL has none, and else a schema.
            Address::Postgres(server) => remote.filter(|name| **name != server.database),
            Address::Sqlite(_) => None,
            Address::MySql(_) | Address::Odbc(_) => remote,
        };
        let schema = database.properties.get(SCHEMA).or(schema).cloned();
        let mut link = db::Database::stored(&login, &*connection)?.connect().await?;
        let mut names = link.tables(schema.as_deref(), true).await?;
        if let Some(only) = only {
            names = Vec::from_iter(db::position(names.iter(), only).map(|at| names[at].clone()));
        }
        let mut tables = Vec::new();
        for name in names {
            let mut table = Table {
                name: TableName::new(&database.name, name.to_lowercase()),
                kind: TableKind::External,
                owner: database.owner.clone(),
                access: Access { owner_kind: database.access.owner_kind, ..Access::default() },
                ..Table::default()
            };
            let relation = Relation { schema: schema.clone(), name };
            match link.describe(&link.dialect().all_columns(&relation)).await {
                Ok(fields) => {
                    handler::stand_for(&mut table, relation, &fields, &login, &*connection)?
                }
                // A broken view does not keep the others from being listed.
                Err(_) if only.is_none() => {}
                Err(error) => return Err(error),
            }
            tables.push(table);
        }
        Ok(tables)
    }
}
