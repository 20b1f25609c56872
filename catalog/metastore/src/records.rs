//! Values by namespace and key, kept as JSON: macros, functions, and extensions' rows.

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_model::Result;
use sqlx::{query, query_as};

use crate::store::{decode, encode};
use crate::{Snapshot, Transaction};

impl Snapshot {
    pub async fn record<T: DeserializeOwned>(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<T>> {
        let sql = "SELECT value FROM records WHERE namespace = $1 AND name = $2";
        let row: Option<(String,)> = self.row(query_as(sql).bind(namespace).bind(key)).await?;
        row.map(|(value,)| decode(&value)).transpose()
    }

    /// A namespace's keys and values, by key.
    pub async fn records<T: DeserializeOwned>(&self, namespace: &str) -> Result<Vec<(String, T)>> {
        let load = async {
            let sql = "SELECT name, value FROM records WHERE namespace = $1 ORDER BY name";
            Ok(Some(self.rows(query_as(sql).bind(namespace)).await?.into()))
        };
        let rows = self.cached(|cache| &cache.records, &namespace.to_owned(), load).await?;
        rows.unwrap_or_default()
            .iter()
            .map(|(key, value)| Ok((key.clone(), decode(value)?)))
            .collect()
    }
}

impl Transaction {
    /// Adds a record, or replaces the one with that key.
    pub async fn put_record(
        &self,
        namespace: &str,
        key: &str,
        value: &impl Serialize,
    ) -> Result<()> {
        let sql = "INSERT INTO records VALUES ($1, $2, $3) \
            ON CONFLICT (namespace, name) DO UPDATE SET value = excluded.value";
        let insert = query(sql).bind(namespace).bind(key).bind(encode(value)?);
        self.execute(insert).await.map(drop)
    }

    /// Tells whether there was such a record.
    pub async fn delete_record(&self, namespace: &str, key: &str) -> Result<bool> {
        let sql = "DELETE FROM records WHERE namespace = $1 AND name = $2";
        Ok(self.execute(query(sql).bind(namespace).bind(key)).await? > 0)
    }
}
