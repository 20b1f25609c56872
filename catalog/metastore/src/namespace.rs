//! The file system's tree of names, for `skep-fs`.
//!
//! Entries are keyed by their whole path, so that a subtree is one range of keys. Paths are
//! absolute and normal: no `.`, `..`, doubled or trailing slash. Every entry's parent exists and
//! is a directory. A path through `.snapshot` has an `@` before it in its key, which keeps it out
//! of the range of the directory above.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use skep_model::Result;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, QueryBuilder, Row, query_as};

use crate::Snapshot;
use crate::store::ROWS_PER_STATEMENT;

/// The name under which a directory keeps its snapshots, if it may have any.
pub const SNAPSHOTS: &str = ".snapshot";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub owner: String,
    pub group: String,
    pub mode: u16,
    /// Milliseconds since the Unix epoch.
    pub modified: i64,
    /// The time of creation, unless another is set: reading does not change it.
    pub accessed: i64,
    /// `None` for a directory.
    pub file: Option<StoredFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredFile {
    /// The text of its [`Spans`](crate::Spans).
    pub spans: String,
    pub size: u64,
    pub block_size: u64,
    pub replication: u16,
}

/// What a tree holds, counting its root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub directories: u64,
    pub files: u64,
    pub bytes: u64,
    /// The bytes of every copy that the files ask for.
    pub space: u64,
}

/// Keys from a root down, by default from `$1`. `0` is the character after `/`.
macro_rules! in_tree {
    () => {
        in_tree!("$1")
    };
    ($root:literal) => {
        concat!(
            "(path = ",
            $root,
            " OR (path > rtrim(",
            $root,
            ", '/') || '/' AND path < rtrim(",
            $root,
            ", '/') || '0'))"
        )
    };
}

/// All of an entry but its place.
macro_rules! attributes {
    () => {
        "owner, group_name, mode, modified, accessed, spans, size, block_size, replication"
    };
}

pub(crate) use {attributes, in_tree};

macro_rules! select_entries {
    ($($condition:expr),+) => {
        concat!("SELECT path, ", attributes!(), " FROM entries WHERE ", $($condition),+)
    };
}

impl FromRow<'_, SqliteRow> for Entry {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        let file = |spans| -> sqlx::Result<_> {
            let (size, block_size) = (row.try_get(7)?, row.try_get(8)?);
            Ok(StoredFile { spans, size, block_size, replication: row.try_get(9)? })
        };
        Ok(Self {
            path: row.try_get::<&str, _>(0)?.trim_start_matches('@').to_owned(),
            owner: row.try_get(1)?,
            group: row.try_get(2)?,
            mode: row.try_get(3)?,
            modified: row.try_get(4)?,
            accessed: row.try_get(5)?,
            file: row.try_get::<Option<String>, _>(6)?.map(file).transpose()?,
        })
    }
}

/// An entry, and which of the wanted trees it is in.
struct Numbered(usize, Entry);

impl FromRow<'_, SqliteRow> for Numbered {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self(row.try_get::<u32, _>(10)? as usize, Entry::from_row(row)?))
    }
}

/// A path's parent and name. Both are empty for the root.
pub fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", "")) | None => ("", ""),
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
    }
}

/// A path, then each directory above it.
pub(crate) fn ancestry(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(split_path(path).0).filter(|up| !up.is_empty()))
}

pub fn is_in_snapshot(path: &str) -> bool {
    path.split('/').any(|name| name == SNAPSHOTS)
}

pub(crate) fn key(path: &str) -> Cow<'_, str> {
    if is_in_snapshot(path) { format!("@{path}").into() } else { path.into() }
}

/// Milliseconds since the Unix epoch.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}

impl Snapshot {
    pub async fn entry(&self, path: &str) -> Result<Option<Entry>> {
        self.row(query_as(select_entries!("path = $1")).bind(key(path))).await
    }

    /// Those of the paths that exist, in any order.
    pub async fn entries(&self, paths: &[&str]) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        for chunk in paths.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new(select_entries!("path IN "));
            sql.push_tuples(chunk, |mut row, path| _ = row.push_bind(key(path)));
            found.extend(self.rows(sql.build_query_as()).await?);
        }
        Ok(found)
    }

    /// The entries from the root down to a path, as far as they exist.
    pub async fn trail(&self, path: &str) -> Result<Vec<Entry>> {
        let mut trail = self.entries(&Vec::from_iter(ancestry(path))).await?;
        trail.sort_by_key(|entry| entry.path.len());
        Ok(trail)
    }

    /// What a directory holds, by name.
    pub async fn children(&self, path: &str) -> Result<Vec<Entry>> {
        self.children_after(path, "", u32::MAX).await
    }

    /// The first `limit` of a directory's entries whose names sort after `name`.
    pub async fn children_after(&self, path: &str, name: &str, limit: u32) -> Result<Vec<Entry>> {
        let sql = select_entries!(
            "parent = $1 AND path > rtrim($1, '/') || '/' || $2 ORDER BY path LIMIT $3"
        );
        self.rows(query_as(sql).bind(key(path)).bind(name).bind(limit)).await
    }

    pub async fn child_count(&self, path: &str, after: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM entries \
            WHERE parent = $1 AND path > rtrim($1, '/') || '/' || $2";
        let row: Option<(u64,)> = self.row(query_as(sql).bind(key(path)).bind(after)).await?;
        Ok(row.map_or(0, |(count,)| count))
    }

    /// The names alone, in any order, which is much quicker for a large directory.
    pub async fn child_names(&self, path: &str) -> Result<HashSet<String>> {
        let sql = "SELECT string_agg(substr(path, length(rtrim($1, '/')) + 2), '/') \
            FROM entries WHERE parent = $1";
        let row: Option<(Option<String>,)> = self.row(query_as(sql).bind(key(path))).await?;
        let names = row.and_then(|(names,)| names).unwrap_or_default();
        Ok(names.split_terminator('/').map(str::to_owned).collect())
    }

    /// For each path, its entry and all beneath it, by path. Empty where there is none.
    pub async fn trees(&self, paths: &[&str]) -> Result<Vec<Arc<[Entry]>>> {
        let memo = self.cache.as_ref().map(|cache| &cache.trees);
        let mut trees: Vec<_> = paths.iter().map(|path| memo?.read().get(*path).cloned()).collect();
        let missing: Vec<_> = (0..paths.len()).filter(|&n| trees[n].is_none()).collect();
        for chunk in missing.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("WITH wanted (n, root) AS (");
            sql.push_values(chunk.iter().enumerate(), |mut row, (n, &index)| {
                row.push(n).push_bind(key(paths[index]));
            });
            sql.push(concat!(") SELECT path, ", attributes!(), ", n FROM wanted "));
            sql.push(concat!("CROSS JOIN entries WHERE ", in_tree!("root")));
            let mut found = vec![Vec::new(); chunk.len()];
            for Numbered(n, entry) in self.rows(sql.build_query_as()).await? {
                found[n].push(entry);
            }
            for (&index, mut entries) in chunk.iter().zip(found) {
                entries.sort_by(|a, b| a.path.cmp(&b.path));
                let tree = trees[index].insert(entries.into());
                if let Some(memo) = memo.filter(|_| !tree.is_empty()) {
                    memo.write().insert(paths[index].to_owned(), tree.clone());
                }
            }
        }
        Ok(trees.into_iter().flatten().collect())
    }

    /// Goes through an entry and all beneath it, by path, without holding them all at once.
    pub async fn visit_tree(
        &self,
        path: &str,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        const PAGE: u32 = 10_000;
        let Some(root) = self.entry(path).await? else { return Ok(()) };
        visit(root)?;
        let root = key(path).trim_end_matches('/').to_owned();
        let mut after = format!("{root}/");
        loop {
            let sql = select_entries!("path < $1 || '0' AND path > $2 ORDER BY path LIMIT $3");
            let page: Vec<Entry> =
                self.rows(query_as(sql).bind(&root).bind(after).bind(PAGE)).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = key(&last.path).into_owned();
            page.into_iter().try_for_each(&mut visit)?;
        }
    }

    pub async fn usage(&self, path: &str) -> Result<Usage> {
        let sql = concat!(
            "SELECT count(*) - count(spans), count(spans), coalesce(sum(size), 0), \
             coalesce(sum(size * replication), 0) FROM entries WHERE ",
            in_tree!()
        );
        let row = self.row(query_as(sql).bind(key(path))).await?;
        let (directories, files, bytes, space) = row.unwrap_or_default();
        Ok(Usage { directories, files, bytes, space })
    }

    /// The `.snapshot` directories from `path` down.
    pub async fn snapshot_directories(&self, path: &str) -> Result<Vec<Entry>> {
        let sql = select_entries!(in_tree!(), " AND substr(path, -10) = '/.snapshot'");
        self.rows(query_as(sql).bind(format!("@{path}"))).await
    }
}
