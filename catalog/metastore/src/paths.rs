//! Which tables a path belongs to, so that a file is no way around its table's grants.

use skep_model::{Privilege, Result, Table};
use sqlx::QueryBuilder;

use crate::store::decode;
use crate::{Rights, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathAccess {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// One file or directory.
    Entry,
    /// With all that is beneath it.
    Tree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// No grant covers the path, so the file system's own permissions decide.
    Unsaid,
}

/// Whether `inner` is the location `outer`, or lies beneath it.
pub(crate) fn contains(outer: &str, inner: &str) -> bool {
    let rest = inner.strip_prefix(outer);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || outer.ends_with('/'))
}

/// A location as tables store it, where a bare path is one of the namespace.
fn stored_form(location: &str) -> String {
    if location.starts_with('/') { format!("hdfs://{location}") } else { location.into() }
}

impl Snapshot {
    /// The tables whose directory, or a partition's, is `location` or holds it.
    async fn tables_above(&self, location: &str) -> Result<Vec<Table>> {
        let path = location.find("://").map_or(0, |scheme| scheme + 3);
        let slashes = location.match_indices('/').map(|(at, _)| at).filter(|at| *at >= path);
        let mut above: Vec<_> = slashes.map(|at| &location[..at]).collect();
        // A root keeps its slash.
        above.extend(above.first().map(|root| &location[..=root.len()]));
        above.push(location);
        self.tables_where(|sql| {
            let mut list = sql.push("location IN (").separated(", ");
            above.iter().for_each(|location| _ = list.push_bind(*location));
            list.push_unseparated(")");
        })
        .await
    }

    async fn tables_beneath(&self, location: &str) -> Result<Vec<Table>> {
        let directory = location.strip_suffix('/').unwrap_or(location);
        self.tables_where(|sql| {
            sql.push("location > ").push_bind(format!("{directory}/"));
            sql.push(" AND location < ").push_bind(format!("{directory}0"));
        })
        .await
    }

    async fn tables_where(
        &self,
        condition: impl Fn(&mut QueryBuilder<sqlx::Sqlite>),
    ) -> Result<Vec<Table>> {
        let mut sql = QueryBuilder::new(
            "SELECT definition FROM tables WHERE id IN (SELECT id FROM tables WHERE ",
        );
        condition(&mut sql);
        condition(sql.push(" UNION SELECT table_id FROM partitions WHERE "));
        let rows: Vec<(String,)> = self.rows(sql.push(")").build_query_as()).await?;
        rows.iter().map(|(definition,)| decode(definition)).collect()
    }

    /// The tables that would share files with one kept at `location`.
    pub async fn tables_overlapping(&self, location: &str) -> Result<Vec<Table>> {
        let mut tables = self.tables_above(location).await?;
        tables.extend(self.tables_beneath(location).await?);
        Ok(tables)
    }
}

impl Rights {
    /// Fails if a table that has files there forbids the access. `location` is a normal path of
    /// the namespace, or a URI as tables store it.
    pub async fn on_path(
        &self,
        snapshot: &Snapshot,
        location: &str,
        access: PathAccess,
        extent: Extent,
    ) -> Result<Verdict> {
        if self.is_admin() {
            return Ok(Verdict::Granted);
        }
        let (verb, needed) = match access {
            PathAccess::Read => ("reading", &[Privilege::Select][..]),
            PathAccess::Write => ("changing", &[Privilege::Insert, Privilege::Delete][..]),
        };
        let stored = stored_form(location);
        let mut tables = snapshot.tables_above(&stored).await?;
        let is_granted = !tables.is_empty()
            || needed.iter().all(|privilege| self.holds_on(&stored, *privilege, false));
        if extent == Extent::Tree {
            tables.extend(snapshot.tables_beneath(&stored).await?);
        }
        for table in &tables {
            self.require_whole(needed, table, format_args!("{verb} {location}"))?;
        }
        Ok(if is_granted { Verdict::Granted } else { Verdict::Unsaid })
    }
}
