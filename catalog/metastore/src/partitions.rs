//! Partitions, kept in the order of their values so that a few are found without reading all.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Column, Partition, Result, StorageFormat, TableName, error};
use sqlx::{QueryBuilder, query, query_as};

use crate::store::{ROWS_PER_STATEMENT, decode, encode};
use crate::{Snapshot, Transaction};

/// One value for each partition column, as in [`Partition::values`].
pub type PartitionValues = Vec<Option<String>>;

type Layout = (StorageFormat, Vec<Column>);
type Row = (String, String, i64, i64);

const SELECT: &str = "SELECT partition_key, location, layout_id, created FROM partitions";

/// The key of leading values is a prefix of the key of all the values.
fn key(values: &[Option<String>]) -> Result<String> {
    values.iter().map(|value| Ok(encode(value)? + ",")).collect()
}

fn values(key: &str) -> Result<PartitionValues> {
    decode(&format!("[{}]", key.trim_end_matches(',')))
}

/// The range of keys that start with these values. Every value starts with `"` or `n`.
fn key_range(leading: &[Option<String>]) -> Result<(String, String)> {
    let start = key(leading)?;
    let end = format!("{start}z");
    Ok((start, end))
}

impl Snapshot {
    /// The values of all of a table's partitions: cached, and much cheaper than the partitions.
    /// To prune, filter these and fetch the rest with [`Self::partitions_by_values`].
    pub async fn partition_values(&self, table: &TableName) -> Result<Arc<[PartitionValues]>> {
        let load = async {
            let id = self.table_id(table).await?;
            let Some(cache) = &self.cache else { return self.load_values(id).await.map(Some) };
            let sql = "SELECT partitions_changed FROM tables WHERE id = $1";
            let (changed,) = self.row(query_as(sql).bind(id)).await?.unwrap_or_default();
            if let Some(values) = cache.partition_lists.get(id, changed) {
                return Ok(Some(values));
            }
            let values = self.load_values(id).await?;
            cache.partition_lists.put(id, changed, values.clone());
            Ok(Some(values))
        };
        Ok(self.cached(|cache| &cache.partition_values, table, load).await?.unwrap_or_default())
    }

    async fn load_values(&self, table_id: i64) -> Result<Arc<[PartitionValues]>> {
        // As one text, since each row costs a message between threads. JSON has no line break.
        let sql = "SELECT string_agg(partition_key, '\n') FROM partitions WHERE table_id = $1";
        let row: Option<(Option<String>,)> = self.row(query_as(sql).bind(table_id)).await?;
        let text = row.and_then(|(text,)| text).unwrap_or_default();
        let mut keys: Vec<_> = text.lines().collect();
        keys.sort_unstable();
        keys.into_iter().map(values).collect()
    }

    /// The partitions whose first columns have the values `leading`: all of them if it is empty.
    /// The time taken depends on the number found, not on the number that the table has.
    pub async fn partitions(
        &self,
        table: &TableName,
        leading: &[Option<String>],
    ) -> Result<Vec<Partition>> {
        let id = self.table_id(table).await?;
        let (start, end) = key_range(leading)?;
        let mut sql = QueryBuilder::new(SELECT);
        sql.push(" WHERE table_id = ").push_bind(id);
        sql.push(" AND partition_key >= ").push_bind(start);
        sql.push(" AND partition_key < ").push_bind(end).push(" ORDER BY 1");
        let rows = self.rows(sql.build_query_as()).await?;
        self.assemble(id, rows).await
    }

    pub async fn partition(
        &self,
        table: &TableName,
        values: &[Option<String>],
    ) -> Result<Option<Partition>> {
        Ok(self.partitions_by_values(table, &[values.to_vec()]).await?.pop())
    }

    /// Those of the wanted partitions that exist, in the order asked for.
    pub async fn partitions_by_values(
        &self,
        table: &TableName,
        wanted: &[PartitionValues],
    ) -> Result<Vec<Partition>> {
        let id = self.table_id(table).await?;
        let mut rows = Vec::new();
        for chunk in wanted.chunks(ROWS_PER_STATEMENT) {
            let keys = chunk.iter().map(|values| key(values)).collect::<Result<Vec<_>>>()?;
            let mut sql = QueryBuilder::new(SELECT);
            sql.push(" WHERE table_id = ").push_bind(id).push(" AND partition_key IN (");
            let mut list = sql.separated(", ");
            for key in &keys {
                list.push_bind(key);
            }
            sql.push(")");
            let found: Vec<Row> = self.rows(sql.build_query_as()).await?;
            let mut found: HashMap<_, _> = found.into_iter().map(|r| (r.0.clone(), r)).collect();
            rows.extend(keys.iter().filter_map(|key| found.remove(key)));
        }
        self.assemble(id, rows).await
    }

    async fn layouts(&self, table_id: i64) -> Result<HashMap<i64, Layout>> {
        let sql = "SELECT id, definition FROM layouts WHERE table_id = $1";
        let rows: Vec<(i64, String)> = self.rows(query_as(sql).bind(table_id)).await?;
        rows.iter().map(|(id, definition)| Ok((*id, decode(definition)?))).collect()
    }

    async fn assemble(&self, table_id: i64, rows: Vec<Row>) -> Result<Vec<Partition>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let layouts = self.layouts(table_id).await?;
        let partition = |(key, location, layout, created): Row| {
            let layout = layouts.get(&layout).cloned();
            let (format, columns) =
                layout.ok_or_else(|| error!(Corrupt, "metastore: {location} has no layout"))?;
            Ok(Partition { values: values(&key)?, location, format, columns, created })
        };
        rows.into_iter().map(partition).collect()
    }
}

impl Transaction {
    /// Adds partitions, replacing any that have the same values.
    pub async fn put_partitions(&self, table: &TableName, partitions: &[Partition]) -> Result<()> {
        let id = self.table_id(table).await?;
        let mut layouts = self.layouts(id).await?;
        for chunk in partitions.chunks(ROWS_PER_STATEMENT) {
            let mut rows = Vec::with_capacity(chunk.len());
            for partition in chunk {
                let layout = self.layout_id(id, &mut layouts, partition).await?;
                rows.push((key(&partition.values)?, layout, partition));
            }
            let insert = |on_conflict| {
                let mut sql = QueryBuilder::new("INSERT INTO partitions ");
                sql.push_values(&rows, |mut row, (key, layout, partition)| {
                    row.push_bind(id).push_bind(key).push_bind(&partition.location);
                    row.push_bind(*layout).push_bind(partition.created);
                });
                sql.push(" ON CONFLICT (table_id, partition_key) DO ").push(on_conflict);
                sql
            };
            let added = self.execute(insert("NOTHING").build()).await?;
            self.note_partition_changes(id, added).await?;
            if added < chunk.len() as u64 {
                let replace = "UPDATE SET location = excluded.location, \
                    layout_id = excluded.layout_id, created = excluded.created";
                self.execute(insert(replace).build()).await?;
            }
        }
        Ok(())
    }

    /// Drops the partitions whose first columns have the values `leading`, and counts them.
    pub async fn drop_partitions(
        &self,
        table: &TableName,
        leading: &[Option<String>],
    ) -> Result<u64> {
        let id = self.table_id(table).await?;
        let (start, end) = key_range(leading)?;
        let sql = "DELETE FROM partitions \
            WHERE table_id = $1 AND partition_key >= $2 AND partition_key < $3";
        let dropped = self.execute(query(sql).bind(id).bind(start).bind(end)).await?;
        self.note_partition_changes(id, dropped).await?;
        Ok(dropped)
    }

    async fn note_partition_changes(&self, table_id: i64, count: u64) -> Result<()> {
        if count > 0 {
            let sql = "UPDATE tables SET partitions_changed = $2 WHERE id = $1";
            self.execute(query(sql).bind(table_id).bind(self.generation())).await?;
        }
        Ok(())
    }

    async fn layout_id(
        &self,
        table_id: i64,
        layouts: &mut HashMap<i64, Layout>,
        Partition { format, columns, .. }: &Partition,
    ) -> Result<i64> {
        if let Some((id, _)) = layouts.iter().find(|(_, l)| l.0 == *format && l.1 == *columns) {
            return Ok(*id);
        }
        let (id, layout) = (layouts.len() as i64, (format.clone(), columns.clone()));
        let sql = "INSERT INTO layouts VALUES ($1, $2, $3)";
        self.execute(query(sql).bind(table_id).bind(id).bind(encode(&layout)?)).await?;
        layouts.insert(id, layout);
        Ok(id)
    }
}
