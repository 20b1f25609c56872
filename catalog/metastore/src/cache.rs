//! What planning has read of one generation of the warehouse.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::RwLock;
use skep_model::{Database, Result, Table, TableName};

use crate::{Entry, PartitionValues, Snapshot};

#[derive(Default)]
pub(crate) struct Cache {
    pub generation: i64,
    pub databases: Memo<String, Arc<Database>>,
    pub tables: Memo<TableName, (i64, Arc<Table>)>,
    pub partition_values: Memo<TableName, Arc<[PartitionValues]>>,
    pub trees: Memo<String, Arc<[Entry]>>,
}

pub(crate) type Memo<K, V> = RwLock<HashMap<K, V>>;

impl Snapshot {
    /// Answers from the cache, or else from `load`. What is missing is not remembered, so the
    /// cache grows with the warehouse and not with the names that are asked for.
    pub(crate) async fn cached<K: Clone + Eq + Hash, V: Clone>(
        &self,
        memo: fn(&Cache) -> &Memo<K, V>,
        key: &K,
        load: impl Future<Output = Result<Option<V>>>,
    ) -> Result<Option<V>> {
        let Some(memo) = self.cache.as_deref().map(memo) else { return load.await };
        if let Some(value) = memo.read().get(key) {
            return Ok(Some(value.clone()));
        }
        let value = load.await?;
        if let Some(value) = &value {
            memo.write().insert(key.clone(), value.clone());
        }
        Ok(value)
    }
}
