//! Databases and tables. Their directories are the file system's business.

use std::sync::Arc;

use skep_model::{Database, Error, Result, Table, TableName, bail, error};
use sqlx::{query, query_as};

use crate::store::{decode, encode};
use crate::{Snapshot, Transaction};

impl Snapshot {
    pub async fn database(&self, name: &str) -> Result<Option<Arc<Database>>> {
        let load = async {
            let sql = "SELECT definition FROM databases WHERE name = $1";
            let row: Option<(String,)> = self.row(query_as(sql).bind(name)).await?;
            row.map(|(definition,)| decode(&definition)).transpose()
        };
        self.cached(|cache| &cache.databases, &name.to_owned(), load).await
    }

    /// Every database, by name.
    pub async fn databases(&self) -> Result<Vec<Arc<Database>>> {
        let sql = "SELECT definition FROM databases ORDER BY name";
        let rows: Vec<(String,)> = self.rows(query_as(sql)).await?;
        rows.iter().map(|(definition,)| decode(definition)).collect()
    }

    /// A table or a view.
    pub async fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        Ok(self.table_and_id(name).await?.map(|(_, table)| table))
    }

    /// The names of a database's tables and views, in order.
    pub async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM tables WHERE database_name = $1 ORDER BY name";
        let rows: Vec<(String,)> = self.rows(query_as(sql).bind(database)).await?;
        Ok(rows.into_iter().map(|(name,)| name).collect())
    }

    /// A database's tables and views, by name.
    pub async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let load = async {
            let sql = "SELECT definition FROM tables WHERE database_name = $1 ORDER BY name";
            let rows: Vec<(String,)> = self.rows(query_as(sql).bind(database)).await?;
            let tables = rows.iter().map(|(definition,)| decode(definition));
            Ok(Some(tables.collect::<Result<Vec<_>>>()?).filter(|tables| !tables.is_empty()))
        };
        let tables = self.cached(|cache| &cache.table_lists, &database.to_owned(), load).await?;
        Ok(tables.unwrap_or_default())
    }

    /// A number that a table keeps when it is altered or renamed, and that no other ever gets.
    pub async fn table_id(&self, name: &TableName) -> Result<i64> {
        Ok(self.table_and_id(name).await?.ok_or_else(|| unknown_table(name))?.0)
    }

    async fn table_and_id(&self, name: &TableName) -> Result<Option<(i64, Arc<Table>)>> {
        let load = async {
            let sql = "SELECT id, definition FROM tables WHERE database_name = $1 AND name = $2";
            let row: Option<(i64, String)> =
                self.row(query_as(sql).bind(&name.database).bind(&name.name)).await?;
            row.map(|(id, definition)| Ok((id, decode(&definition)?))).transpose()
        };
        self.cached(|cache| &cache.tables, name, load).await
    }
}

impl Transaction {
    pub async fn create_database(&self, database: &Database) -> Result<()> {
        let sql = "INSERT INTO databases VALUES ($1, $2) ON CONFLICT DO NOTHING";
        if self.execute(query(sql).bind(&database.name).bind(encode(database)?)).await? == 0 {
            bail!(AlreadyExists, "Database {} already exists", database.name);
        }
        Ok(())
    }

    /// Replaces the definition of the database of this name.
    pub async fn alter_database(&self, database: &Database) -> Result<()> {
        let sql = "UPDATE databases SET definition = $2 WHERE name = $1";
        match self.execute(query(sql).bind(&database.name).bind(encode(database)?)).await? {
            0 => Err(unknown_database(&database.name)),
            _ => Ok(()),
        }
    }

    /// Drops a database that has no tables.
    pub async fn drop_database(&self, name: &str) -> Result<()> {
        if !self.table_names(name).await?.is_empty() {
            bail!(Invalid, "Database {name} is not empty. One or more tables exist");
        }
        match self.execute(query("DELETE FROM databases WHERE name = $1").bind(name)).await? {
            0 => Err(unknown_database(name)),
            _ => Ok(()),
        }
    }

    pub async fn create_table(&self, table: &Table) -> Result<()> {
        self.check_name_is_free(&table.name).await?;
        // Ids start afresh with each generation, so that a dropped table's is not used again.
        let sql = "INSERT INTO tables \
            SELECT coalesce(max(id) + 1, $1), $2, $3, $4, 0, $5 FROM tables WHERE id >= $1";
        let insert = query(sql)
            .bind(self.generation() << 20)
            .bind(&table.name.database)
            .bind(&table.name.name)
            .bind(encode_table(table)?)
            .bind(&table.location);
        self.execute(insert).await.map(drop)
    }

    /// Replaces the definition of table `name`, and renames it if `table.name` differs. Its
    /// partitions stay with it, unchanged.
    pub async fn alter_table(&self, name: &TableName, table: &Table) -> Result<()> {
        let id = self.table_id(name).await?;
        if *name != table.name {
            self.check_name_is_free(&table.name).await?;
        }
        let sql = "UPDATE tables \
            SET database_name = $2, name = $3, definition = $4, location = $5 WHERE id = $1";
        let update = query(sql)
            .bind(id)
            .bind(&table.name.database)
            .bind(&table.name.name)
            .bind(encode_table(table)?)
            .bind(&table.location);
        self.execute(update).await.map(drop)
    }

    /// Drops a table and its partitions.
    pub async fn drop_table(&self, name: &TableName) -> Result<()> {
        let id = self.table_id(name).await?;
        self.execute(query("DELETE FROM tables WHERE id = $1").bind(id)).await.map(drop)
    }

    async fn check_name_is_free(&self, name: &TableName) -> Result<()> {
        if self.database(&name.database).await?.is_none() {
            return Err(unknown_database(&name.database));
        }
        if self.table(name).await?.is_some() {
            bail!(AlreadyExists, "Table {name} already exists");
        }
        Ok(())
    }
}

/// Refuses a definition that could not be read back, as the table could then never be dropped.
fn encode_table(table: &Table) -> Result<String> {
    let definition = encode(table)?;
    serde_json::from_str::<Table>(&definition)
        .map_err(|e| error!(Limit, "the definition of {} cannot be stored: {e}", table.name))?;
    Ok(definition)
}

fn unknown_database(name: &str) -> Error {
    error!(UnknownDatabase, "Database does not exist: {name}")
}

fn unknown_table(name: &TableName) -> Error {
    error!(UnknownTable, "Table not found {name}")
}
