//! What planning has read of one generation of the warehouse.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use skep_model::{Database, Principal, Result, Table, TableName};

use crate::{Entry, PartitionValues, Rights, Snapshot};

/// This is how the lists of dropped tables go.
const UNUSED_LIST_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Cache {
    pub generation: i64,
    pub databases: Memo<String, Arc<Database>>,
    pub tables: Memo<TableName, (i64, Arc<Table>)>,
    /// By database.
    pub table_lists: Memo<String, Vec<Arc<Table>>>,
    pub partition_values: Memo<TableName, Arc<[PartitionValues]>>,
    pub partition_lists: Arc<PartitionLists>,
    /// The keys and encoded values of a namespace.
    pub records: Memo<String, Arc<[(String, String)]>>,
    pub rights: Memo<Principal, Rights>,
    pub trees: Memo<String, Arc<[Entry]>>,
}

pub(crate) type Memo<K, V> = RwLock<HashMap<K, V>>;

impl Cache {
    pub fn successor(&self, generation: i64) -> Self {
        Self { generation, partition_lists: self.partition_lists.clone(), ..Self::default() }
    }
}

/// Partition values by table id. They are slow to load and most commits leave them as they are,
/// so they outlive a generation.
#[derive(Default)]
pub(crate) struct PartitionLists(Mutex<HashMap<i64, PartitionList>>);

struct PartitionList {
    /// The commit that last added or dropped a partition.
    changed: i64,
    values: Arc<[PartitionValues]>,
    last_used: Instant,
}

impl PartitionLists {
    pub fn get(&self, table_id: i64, changed: i64) -> Option<Arc<[PartitionValues]>> {
        let mut lists = self.0.lock();
        let list = lists.get_mut(&table_id).filter(|list| list.changed == changed)?;
        list.last_used = Instant::now();
        Some(list.values.clone())
    }

    pub fn put(&self, table_id: i64, changed: i64, values: Arc<[PartitionValues]>) {
        let mut lists = self.0.lock();
        lists.retain(|_, list| list.last_used.elapsed() < UNUSED_LIST_LIFETIME);
        lists.insert(table_id, PartitionList { changed, values, last_used: Instant::now() });
    }
}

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
