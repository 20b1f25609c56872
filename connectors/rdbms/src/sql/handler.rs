//! `STORED BY 'org.apache.hive.storage.jdbc.JdbcStorageHandler'`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt};
use skep_extension::{Connection, StorageHandler};
use skep_model::{Column, Error, Result, Table, bail, error, secrets};

use super::scan::RemoteTable;
use super::{PASSWORD, SCHEMA, TOKEN, USER, check_properties};
use crate::db::{Database, Field, Link, Login, Mode, Relation, Target, position};
use crate::decode::check_mapping;
use crate::encode;
use crate::vault::Vault;

const CLASS: &str = "org.apache.hive.storage.jdbc.JdbcStorageHandler";
const URL: &str = "hive.sql.jdbc.url";
const TABLE: &str = "hive.sql.table";
const QUERY: &str = "hive.sql.query";

pub(crate) struct JdbcHandler;

fn property<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    table.properties.get(key).map(String::as_str)
}

/// All that decides which rows a table shows.
fn purpose(table: &Table) -> [Option<&str>; 5] {
    [URL, USER, SCHEMA, TABLE, QUERY].map(|key| property(table, key))
}

fn stored_login(table: &Table, connection: &dyn Connection) -> Result<Login> {
    let opened =
        Vault::of(connection)?.open(property(table, TOKEN).unwrap_or_default(), &purpose(table));
    opened.map_err(|error| error.context(&table.name))
}

/// Leaves no password among a table's properties.
fn seal(table: &mut Table, login: &Login, connection: &dyn Connection) -> Result<()> {
    table.properties.remove(PASSWORD);
    table.properties.insert(URL.into(), secrets::redact(&login.url).into());
    let token = Vault::of(connection)?.seal(login, &purpose(table))?;
    table.properties.insert(TOKEN.into(), token);
    Ok(())
}

fn columns_of(fields: &[Field]) -> Vec<Column> {
    fields.iter().map(|field| Column::new(field.name.to_lowercase(), field.ty.clone())).collect()
}

/// Makes `table` one that shows a database's.
pub(super) fn stand_for(
    table: &mut Table,
    remote: Relation,
    fields: &[Field],
    login: &Login,
    connection: &dyn Connection,
) -> Result<()> {
    (table.storage_handler, table.columns) = (Some(CLASS.into()), columns_of(fields));
    table.properties.insert(TABLE.into(), remote.name);
    table.properties.extend(remote.schema.map(|schema| (SCHEMA.into(), schema)));
    seal(table, login, connection)
}

/// Takes the login from a table's properties, for a user who may reach its database.
async fn define(table: &mut Table, connection: &dyn Connection) -> Result<()> {
    // Hive takes them as SERDEPROPERTIES too.
    table.properties.extend(
        table.format.serde_properties.extract_if(.., |key, _| key.starts_with("hive.sql.")),
    );
    check_properties(&table.properties)?;
    let (Some(url), Some(_)) =
        (property(table, URL), property(table, TABLE).or(property(table, QUERY)))
    else {
        bail!(Invalid, "Table {} needs the properties {URL}, and {TABLE} or {QUERY}", table.name);
    };
    let [user, password] = [USER, PASSWORD].map(|key| property(table, key).map(String::from));
    let login = match stored_login(table, connection) {
        Ok(_) if password.is_none() => return Ok(()),
        Ok(login) => Login { password, ..login },
        Err(_) => Login { url: url.into(), user, password, ..Login::default() },
    };
    Database::authorized(&login, connection).await?;
    seal(table, &login, connection)
}

/// What a table stands for.
struct Remote {
    database: Database,
    link: Box<dyn Link>,
    /// `None` for a query.
    relation: Option<Relation>,
    /// What follows FROM.
    from: String,
    /// One for each of the table's columns.
    fields: Vec<Field>,
}

impl Remote {
    async fn of(table: &Table, connection: &dyn Connection) -> Result<Self> {
        let database = Database::stored(&stored_login(table, connection)?, connection)?;
        let mut link = database.connect().await?;
        let (relation, from, fields) = match property(table, QUERY) {
            Some(query) => {
                let query = query.trim_end().trim_end_matches(';');
                (None, format!("({query}\n) hive_query"), link.describe(query).await?)
            }
            None => {
                let (relation, fields) = link
                    .table(property(table, SCHEMA), property(table, TABLE).unwrap_or_default())
                    .await?;
                (Some(relation.clone()), link.dialect().table(&relation), fields)
            }
        };
        let fields = matched(table, fields).map_err(|error| error.context(&table.name))?;
        Ok(Self { database, link, relation, from, fields })
    }
}

/// Columns are found by name if all can be, and else by their order.
fn matched(table: &Table, fields: Vec<Field>) -> Result<Vec<Field>> {
    let named = |column: &Column| {
        let place = position(fields.iter().map(|field| &field.name), &column.name);
        place
            .map(|at| fields[at].clone())
            .ok_or_else(|| error!(UnknownColumn, "the database has no column {}", column.name))
    };
    let fields = match table.columns.iter().map(named).collect::<Result<Vec<_>>>() {
        _ if table.columns.is_empty() => fields,
        Err(_) if fields.len() == table.columns.len() => fields,
        named => named?,
    };
    fields
        .iter()
        .zip(&table.columns)
        .try_for_each(|(field, column)| check_mapping(field, &column.ty))?;
    if fields.is_empty() {
        bail!(Invalid, "it has no columns");
    }
    Ok(fields)
}

#[async_trait]
impl StorageHandler for JdbcHandler {
    fn names(&self) -> Vec<&str> {
        vec![CLASS, "jdbc"]
    }

    async fn create(&self, table: &mut Table, connection: Arc<dyn Connection>) -> Result<()> {
        // Another table's token is no right to make this one.
        table.properties.remove(TOKEN);
        define(table, &*connection).await?;
        let remote = Remote::of(table, &*connection).await?;
        if table.columns.is_empty() {
            table.columns = columns_of(&remote.fields);
        }
        Ok(())
    }

    async fn alter(&self, table: &mut Table, connection: Arc<dyn Connection>) -> Result<()> {
        define(table, &*connection).await
    }

    async fn scan(
        &self,
        table: &Table,
        connection: Arc<dyn Connection>,
    ) -> Result<Arc<dyn TableProvider>> {
        let Remote { database, link, from, fields, .. } = Remote::of(table, &*connection).await?;
        Ok(Arc::new(RemoteTable {
            dialect: link.dialect(),
            database,
            from,
            fields,
            table: table.clone(),
        }))
    }

    async fn insert(
        &self,
        table: &Table,
        rows: SendableRecordBatchStream,
        overwrite: bool,
        connection: Arc<dyn Connection>,
    ) -> Result<()> {
        if overwrite {
            bail!(Unsupported, "As in Hive, INSERT OVERWRITE is not supported for {}", table.name);
        }
        let Remote { database, mut link, relation, fields, .. } =
            Remote::of(table, &*connection).await?;
        let Some(relation) = relation else {
            bail!(Invalid, "Table {} is a query, and cannot be written to", table.name)
        };
        let types = table.columns.iter().map(|column| column.ty.clone()).collect();
        let rows = encode::rows(
            rows.map_err(Error::from).boxed(),
            "the insert".into(),
            types,
            fields.clone(),
            database.zone,
        );
        link.begin().await?;
        link.store(&Target { table: relation, fields, mode: Mode::Insert, keys: Vec::new() }, rows)
            .await?;
        link.commit().await
    }
}
