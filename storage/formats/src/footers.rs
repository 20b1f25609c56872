//! Parsed footers of ORC and Parquet files, kept between queries.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::cache::default_cache::DefaultCache;
use datafusion::execution::cache::{Cache, CacheKey, CacheValue};
use object_store::ObjectMeta;
use object_store::path::Path;

/// A bounded cache that drops the least recently used. Clones share it.
///
/// A file is known by its path, size, time and entity tag, so a replaced file is read afresh.
#[derive(Clone)]
pub struct FooterCache(Arc<DefaultCache<FileIdentity, Footer>>);

impl FooterCache {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(DefaultCache::new(bytes)))
    }

    pub fn files(&self) -> HashSet<Path> {
        self.0.list_entries().into_keys().map(|file| file.path).collect()
    }

    pub fn forget(&self, files: &HashSet<Path>) {
        for file in self.0.list_entries().keys().filter(|file| files.contains(&file.path)) {
            self.0.remove(file);
        }
    }

    pub(crate) fn get<T: Any + Send + Sync>(&self, file: &ObjectMeta) -> Option<Arc<T>> {
        self.0.get(&file.into())?.parsed.downcast().ok()
    }

    pub(crate) fn put<T: Any + Send + Sync>(
        &self,
        file: &ObjectMeta,
        footer: T,
        bytes: usize,
    ) -> Arc<T> {
        let footer = Arc::new(footer);
        self.0.put(&file.into(), Footer { parsed: footer.clone(), bytes });
        footer
    }
}

impl Default for FooterCache {
    fn default() -> Self {
        Self::new(128 << 20)
    }
}

impl fmt::Debug for FooterCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FooterCache({} bytes)", self.0.memory_used())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct FileIdentity {
    path: Path,
    size: u64,
    modified: i64,
    tag: Option<String>,
}

impl From<&ObjectMeta> for FileIdentity {
    fn from(file: &ObjectMeta) -> Self {
        Self {
            path: file.location.clone(),
            size: file.size,
            modified: file.last_modified.timestamp_micros(),
            tag: file.e_tag.clone(),
        }
    }
}

impl CacheKey for FileIdentity {
    fn size(&self) -> usize {
        size_of::<Self>() + self.path.as_ref().len() + self.tag.as_ref().map_or(0, String::len)
    }

    fn table_ref(&self) -> Option<&TableReference> {
        None
    }
}

#[derive(Clone)]
struct Footer {
    parsed: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

impl CacheValue for Footer {
    fn size(&self) -> usize {
        self.bytes
    }
}
