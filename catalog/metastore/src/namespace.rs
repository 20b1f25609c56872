//! The file system's tree of names, for `skep-fs`.
//!
//! Entries are keyed by their whole path, so that a subtree is one range of keys. Paths are
//! absolute and normal: no `.`, `..`, doubled or trailing slash. Every entry's parent exists and
//! is a directory.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use skep_model::{Result, bail};
use sqlx::{QueryBuilder, query, query_as};

use crate::store::ROWS_PER_STATEMENT;
use crate::{Snapshot, Transaction};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub owner: String,
    /// Milliseconds since the Unix epoch.
    pub modified: i64,
    /// `None` for a directory.
    pub file: Option<StoredFile>,
}

/// A file's contents, which never change: `size` bytes in blocks that are named after `id`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredFile {
    pub id: String,
    pub size: u64,
    pub block_size: u64,
}

/// Contents that snapshots of `generation` and later cannot reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DroppedFile {
    pub file: StoredFile,
    pub generation: i64,
}

type Row = (String, String, i64, Option<String>, i64, i64);

/// Paths from a root down, by default from `$1`. `0` is the character after `/`.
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

macro_rules! select_entries {
    ($condition:expr) => {
        concat!(
            "SELECT path, owner, modified, file_id, size, block_size FROM entries WHERE ",
            $condition
        )
    };
}

macro_rules! select_changes {
    ($table:literal) => {
        concat!(
            "SELECT generation FROM ",
            $table,
            " WHERE generation > $2 AND generation < $3 AND ",
            in_tree!(),
            " LIMIT 1"
        )
    };
}

fn stored_file(id: String, size: i64, block_size: i64) -> StoredFile {
    StoredFile { id, size: size as u64, block_size: block_size as u64 }
}

fn entry((path, owner, modified, id, size, block_size): Row) -> Entry {
    Entry { path, owner, modified, file: id.map(|id| stored_file(id, size, block_size)) }
}

/// A path's parent and name. Both are empty for the root.
pub fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", "")) | None => ("", ""),
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
    }
}

pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}

impl Snapshot {
    pub async fn entry(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.row(query_as(select_entries!("path = $1")).bind(path)).await?.map(entry))
    }

    /// What a directory holds, by name.
    pub async fn children(&self, path: &str) -> Result<Vec<Entry>> {
        let sql = select_entries!("parent = $1 ORDER BY path");
        Ok(self.rows(query_as(sql).bind(path)).await?.into_iter().map(entry).collect())
    }

    /// The names alone, in any order, which is much quicker for a large directory.
    pub async fn child_names(&self, path: &str) -> Result<HashSet<String>> {
        let sql = "SELECT string_agg(substr(path, length(rtrim($1, '/')) + 2), '/') \
            FROM entries WHERE parent = $1";
        let row: Option<(Option<String>,)> = self.row(query_as(sql).bind(path)).await?;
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
                row.push(n).push_bind(paths[index]);
            });
            sql.push(concat!(
                ") SELECT n, path, owner, modified, file_id, size, block_size \
                 FROM wanted CROSS JOIN entries WHERE ",
                in_tree!("root")
            ));
            let mut found = vec![Vec::new(); chunk.len()];
            let rows: Vec<(i64, _, _, _, _, _, _)> = self.rows(sql.build_query_as()).await?;
            for (n, path, owner, modified, id, size, block_size) in rows {
                found[n as usize].push(entry((path, owner, modified, id, size, block_size)));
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

    /// Contents that have no name left.
    pub async fn dropped_files(&self) -> Result<Vec<DroppedFile>> {
        let sql = "SELECT file_id, size, block_size, generation FROM dropped_files";
        let dropped = |(id, size, block_size, generation)| DroppedFile {
            file: stored_file(id, size, block_size),
            generation,
        };
        Ok(self.rows(query_as(sql)).await?.into_iter().map(dropped).collect())
    }

    /// The ids that start with `prefix` and were ever committed, unless they are collected.
    pub async fn committed_file_ids(&self, prefix: &str) -> Result<Vec<String>> {
        let sql = "SELECT file_id FROM entries WHERE file_id >= $1 AND file_id < $1 || '~' \
            UNION SELECT file_id FROM dropped_files WHERE file_id >= $1 AND file_id < $1 || '~'";
        let rows: Vec<(String,)> = self.rows(query_as(sql).bind(prefix)).await?;
        Ok(rows.into_iter().map(|(id,)| id).collect())
    }
}

impl Transaction {
    /// Whether another commit after `generation` changed anything from `path` down.
    pub async fn tree_changed_since(&self, path: &str, generation: i64) -> Result<bool> {
        self.any_since(select_changes!("entries"), path, generation).await
    }

    /// The same for a path outside the warehouse, as far as commits have recorded.
    pub async fn outside_changed_since(&self, path: &str, generation: i64) -> Result<bool> {
        self.any_since(select_changes!("outside_changes"), path, generation).await
    }

    /// Makes directories and those above them, unless they exist.
    pub async fn create_directories(&self, paths: &[&str], owner: &str) -> Result<()> {
        let mut missing = BTreeSet::new();
        for mut path in paths.iter().copied() {
            while !path.is_empty() && missing.insert(path) {
                path = split_path(path).0;
            }
        }
        for chunk in Vec::from_iter(missing.clone()).chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("SELECT path, file_id FROM entries WHERE path IN ");
            sql.push_tuples(chunk, |mut row, path| _ = row.push_bind(path));
            for (path, file) in self.rows::<(String, Option<String>)>(sql.build_query_as()).await? {
                if file.is_some() {
                    bail!(AlreadyExists, "{path} is a file, not a directory");
                }
                missing.remove(path.as_str());
            }
        }
        let entries: Vec<_> = missing.iter().map(|&path| (path, None)).collect();
        self.insert_entries(&entries, owner).await?;
        let parents: BTreeSet<_> = missing.iter().map(|path| split_path(path).0).collect();
        for parent in parents.difference(&missing) {
            self.touch(parent).await?;
        }
        Ok(())
    }

    /// Puts files, given by their paths, in a directory that exists and has none of those names.
    pub async fn create_files(
        &self,
        directory: &str,
        files: &[(&str, &StoredFile)],
        owner: &str,
    ) -> Result<()> {
        let entries: Vec<_> = files.iter().map(|&(path, file)| (path, Some(file))).collect();
        self.insert_entries(&entries, owner).await?;
        if files.is_empty() { Ok(()) } else { self.touch(directory).await }
    }

    /// Moves an entry and all beneath it to a free path in an existing directory outside itself.
    pub async fn move_tree(&self, from: &str, to: &str) -> Result<()> {
        let sql = concat!(
            "UPDATE entries SET generation = $4, path = $2 || substr(path, length($1) + 1), \
             parent = CASE WHEN path = $1 THEN $3 ELSE $2 || substr(parent, length($1) + 1) END \
             WHERE ",
            in_tree!()
        );
        let parent = split_path(to).0;
        self.execute(query(sql).bind(from).bind(to).bind(parent).bind(self.generation())).await?;
        self.touch(split_path(from).0).await?;
        self.touch(parent).await
    }

    /// Removes an entry and all beneath it, and tells whether it existed. Not for the root.
    pub async fn remove_tree(&self, path: &str) -> Result<bool> {
        let sql = concat!(
            "INSERT INTO dropped_files SELECT file_id, size, block_size, $2 FROM entries \
             WHERE block_size > 0 AND ",
            in_tree!()
        );
        self.execute(query(sql).bind(path).bind(self.generation())).await?;
        let sql = concat!("DELETE FROM entries WHERE ", in_tree!());
        let existed = self.execute(query(sql).bind(path)).await? > 0;
        if existed {
            self.touch(split_path(path).0).await?;
        }
        Ok(existed)
    }

    /// Records that this commit changes a directory outside the warehouse.
    pub async fn note_outside_change(&self, path: &str) -> Result<()> {
        let sql = "INSERT INTO outside_changes VALUES ($1, $2) \
            ON CONFLICT (path) DO UPDATE SET generation = excluded.generation";
        self.execute(query(sql).bind(path).bind(self.generation())).await.map(drop)
    }

    /// Forgets the files dropped up to `generation`, once their blocks are gone.
    pub async fn forget_dropped_files(&self, generation: i64) -> Result<()> {
        let sql = "DELETE FROM dropped_files WHERE generation <= $1";
        self.execute(query(sql).bind(generation)).await.map(drop)
    }

    async fn any_since(&self, sql: &'static str, path: &str, generation: i64) -> Result<bool> {
        let changes = query_as(sql).bind(path).bind(generation).bind(self.generation());
        Ok(self.row::<(i64,)>(changes).await?.is_some())
    }

    async fn insert_entries(
        &self,
        entries: &[(&str, Option<&StoredFile>)],
        owner: &str,
    ) -> Result<()> {
        for chunk in entries.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("INSERT INTO entries ");
            sql.push_values(chunk, |mut row, &(path, file)| {
                row.push_bind(path).push_bind(split_path(path).0).push_bind(owner);
                row.push_bind(now()).push_bind(self.generation());
                row.push_bind(file.map(|file| &file.id));
                row.push_bind(file.map_or(0, |file| file.size as i64));
                row.push_bind(file.map_or(0, |file| file.block_size as i64));
            });
            self.execute(sql.build()).await?;
        }
        Ok(())
    }

    async fn touch(&self, directory: &str) -> Result<()> {
        let sql = "UPDATE entries SET modified = $2, generation = $3 WHERE path = $1";
        self.execute(query(sql).bind(directory).bind(now()).bind(self.generation())).await.map(drop)
    }
}
