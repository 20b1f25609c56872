//! Changing the file system's [namespace](crate::namespace).

use std::collections::{BTreeMap, BTreeSet};

use skep_model::{Result, bail};
use sqlx::{QueryBuilder, query, query_as};

use crate::namespace::{attributes, in_tree, key};
use crate::quotas::Charge;
use crate::store::ROWS_PER_STATEMENT;
use crate::{Entry, Transaction, is_in_snapshot, now, split_path};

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

impl Transaction {
    /// Whether another commit after `generation` changed anything from `path` down.
    pub async fn tree_changed_since(&self, path: &str, generation: i64) -> Result<bool> {
        self.any_since(select_changes!("entries"), &key(path), generation).await
    }

    /// The same for a path outside the warehouse, as far as commits have recorded.
    pub async fn outside_changed_since(&self, path: &str, generation: i64) -> Result<bool> {
        self.any_since(select_changes!("outside_changes"), path, generation).await
    }

    /// Makes directories and those above them, unless they exist, and tells which it made. Each
    /// gets its parent's group, and from `describe` its owner and mode.
    pub async fn create_directories(
        &self,
        paths: &[&str],
        describe: impl Fn(&str) -> Result<(String, u16)>,
    ) -> Result<Vec<Entry>> {
        let mut missing = BTreeSet::new();
        for mut path in paths.iter().copied() {
            while !path.is_empty() && missing.insert(path) {
                path = split_path(path).0;
            }
        }
        let mut groups = BTreeMap::new();
        for entry in self.entries(&Vec::from_iter(missing.clone())).await? {
            if entry.file.is_some() {
                bail!(AlreadyExists, "{} is a file, not a directory", entry.path);
            }
            missing.remove(entry.path.as_str());
            groups.insert(entry.path, entry.group);
        }
        let (mut made, time) = (Vec::new(), now());
        for &path in &missing {
            let ((owner, mode), group) = (describe(path)?, groups[split_path(path).0].clone());
            groups.insert(path.into(), group.clone());
            let path = path.into();
            made.push(Entry {
                path,
                owner,
                group,
                mode,
                modified: time,
                accessed: time,
                file: None,
            });
        }
        self.insert_entries(&made).await?;
        let parents: BTreeSet<_> = missing.iter().map(|path| split_path(path).0).collect();
        for parent in parents.difference(&missing) {
            self.touch(parent).await?;
        }
        Ok(made)
    }

    /// Puts files in a directory that exists and has none of their names. Their segments are the
    /// caller's to record.
    pub async fn create_files(&self, directory: &str, files: &[Entry]) -> Result<()> {
        self.insert_entries(files).await?;
        if files.is_empty() { Ok(()) } else { self.touch(directory).await }
    }

    /// Stores what has changed of an entry. Its segments are the caller's to count.
    pub async fn update_entry(&self, old: &Entry, entry: &Entry) -> Result<()> {
        self.charge(&[(&entry.path, Charge { names: 0, space: space(entry) - space(old) })])
            .await?;
        let sql = concat!(
            "UPDATE entries SET (",
            attributes!(),
            ") = ($2, $3, $4, $5, $6, $7, $8, $9, $10), \
             generation = CASE WHEN spans <> $7 THEN $11 ELSE generation END WHERE path = $1"
        );
        let Entry { path, owner, group, mode, modified, accessed, file } = entry;
        let update = query(sql).bind(key(path)).bind(owner).bind(group).bind(mode).bind(modified);
        let update = update.bind(accessed).bind(file.as_ref().map(|file| &file.spans));
        let update = sizes(entry).into_iter().fold(update, |update, size| update.bind(size));
        self.execute(update.bind(self.generation())).await.map(drop)
    }

    /// Moves an entry and all beneath it, snapshots included, to a free path in an existing
    /// directory outside itself.
    pub async fn move_tree(&self, from: &str, to: &str) -> Result<()> {
        self.move_quotas(from, Some(to)).await?;
        let sql = concat!(
            "UPDATE entries SET generation = $4, path = $2 || substr(path, length($1) + 1), \
             parent = CASE WHEN path = $1 THEN $3 ELSE $2 || substr(parent, length($1) + 1) END \
             WHERE ",
            in_tree!()
        );
        for mark in if key(from) == from { &["", "@"][..] } else { &["@"] } {
            let [from, to, parent] = [from, to, split_path(to).0].map(|p| format!("{mark}{p}"));
            self.execute(query(sql).bind(from).bind(to).bind(parent).bind(self.generation()))
                .await?;
        }
        self.touch(split_path(from).0).await?;
        self.touch(split_path(to).0).await
    }

    /// Makes a snapshot at `to` that shares the segments of the tree at `from`.
    pub async fn copy_tree(&self, from: &str, to: &str) -> Result<()> {
        let sql = concat!(
            "INSERT INTO entries SELECT \
             CASE WHEN path = $1 THEN $2 ELSE $2 || substr(path, length(rtrim($1, '/')) + 1) END, \
             CASE WHEN path = $1 THEN $3 WHEN parent = $1 THEN $2 \
             ELSE $2 || substr(parent, length(rtrim($1, '/')) + 1) END, $4, ",
            attributes!(),
            " FROM entries WHERE ",
            in_tree!()
        );
        let copy = query(sql).bind(from).bind(key(to)).bind(key(split_path(to).0));
        self.execute(copy.bind(self.generation())).await?;
        self.change_holders(self.spans_in(from).await?, 1).await
    }

    /// Removes an entry and all beneath it, and tells whether it existed. Not for the root.
    pub async fn remove_tree(&self, path: &str) -> Result<bool> {
        self.move_quotas(path, None).await?;
        self.change_holders(self.spans_in(path).await?, -1).await?;
        let sql = concat!("DELETE FROM entries WHERE ", in_tree!());
        let existed = self.execute(query(sql).bind(key(path))).await? > 0;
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

    async fn spans_in(&self, path: &str) -> Result<Vec<String>> {
        let sql = concat!("SELECT spans FROM entries WHERE size > 0 AND ", in_tree!());
        let rows: Vec<(String,)> = self.rows(query_as(sql).bind(key(path))).await?;
        Ok(rows.into_iter().map(|(spans,)| spans).collect())
    }

    async fn any_since(&self, sql: &'static str, path: &str, generation: i64) -> Result<bool> {
        let changes = query_as(sql).bind(path).bind(generation).bind(self.generation());
        Ok(self.row::<(i64,)>(changes).await?.is_some())
    }

    async fn insert_entries(&self, entries: &[Entry]) -> Result<()> {
        let live = entries.iter().filter(|entry| !is_in_snapshot(&entry.path));
        let charges = live.map(|entry| (&*entry.path, Charge { names: 1, space: space(entry) }));
        self.charge(&Vec::from_iter(charges)).await?;
        for chunk in entries.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("INSERT INTO entries ");
            sql.push_values(chunk, |mut row, entry| {
                let key = key(&entry.path).into_owned();
                // Nothing lists a `.snapshot` directory, as no directory has its parent's key.
                let parent = split_path(&key).0.to_owned();
                row.push_bind(key).push_bind(parent).push_bind(self.generation());
                row.push_bind(&entry.owner).push_bind(&entry.group).push_bind(entry.mode);
                row.push_bind(entry.modified).push_bind(entry.accessed);
                row.push_bind(entry.file.as_ref().map(|file| &file.spans));
                sizes(entry).into_iter().for_each(|size| _ = row.push_bind(size));
            });
            self.execute(sql.build()).await?;
        }
        Ok(())
    }

    async fn touch(&self, directory: &str) -> Result<()> {
        let sql = "UPDATE entries SET modified = $2, generation = $3 WHERE path = $1";
        let touch = query(sql).bind(key(directory)).bind(now()).bind(self.generation());
        self.execute(touch).await.map(drop)
    }
}

fn sizes(entry: &Entry) -> [i64; 3] {
    let file = entry.file.as_ref();
    file.map_or([0; 3], |f| [f.size as i64, f.block_size as i64, f.replication.into()])
}

fn space(entry: &Entry) -> i64 {
    let [size, _, replication] = sizes(entry);
    size * replication
}
