//! Limits on what a directory holds. Each keeps its own running count, so that a change costs the
//! same however large the directory is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_model::{Result, bail};
use sqlx::{QueryBuilder, query, query_as};

use crate::namespace::{ancestry, in_tree};
use crate::store::ROWS_PER_STATEMENT;
use crate::{Snapshot, Transaction, Usage, is_in_snapshot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    /// Of files and directories, counting the directory itself.
    pub names: Option<u64>,
    /// Of bytes, counting every copy.
    pub space: Option<u64>,
}

/// Names and bytes that come to a path, or go from it if they are negative.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Charge {
    pub names: i64,
    pub space: i64,
}

impl Charge {
    fn of(usage: Usage, sign: i64) -> Self {
        let names = (usage.directories + usage.files) as i64;
        Self { names: sign * names, space: sign * usage.space as i64 }
    }
}

/// Its limits, then its counts.
type Row = (String, Option<i64>, Option<i64>, i64, i64);

impl Snapshot {
    pub async fn quota(&self, path: &str) -> Result<Quota> {
        let sql = "SELECT names, space FROM quotas WHERE path = $1";
        let (names, space) = self.row(query_as(sql).bind(path)).await?.unwrap_or_default();
        Ok(Quota { names, space })
    }

    /// The bytes that the quotas above a path have left.
    pub async fn space_left(&self, path: &str) -> Result<Option<u64>> {
        let left = |(_, _, limit, _, used): Row| Some((limit? - used).max(0) as u64);
        Ok(self.quotas_above(&[path]).await?.into_iter().filter_map(left).min())
    }

    async fn quotas_above(&self, paths: &[&str]) -> Result<Vec<Row>> {
        let live = paths.iter().filter(|path| !is_in_snapshot(path));
        let above: BTreeSet<_> = live.flat_map(|path| ancestry(path).skip(1)).collect();
        let mut found = Vec::new();
        for chunk in Vec::from_iter(above).chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("SELECT * FROM quotas WHERE path IN ");
            sql.push_tuples(chunk, |mut row, path| _ = row.push_bind(path));
            found.extend(self.rows::<Row>(sql.build_query_as()).await?);
        }
        Ok(found)
    }
}

impl Transaction {
    /// Sets a directory's quota, even if it holds more than that already.
    pub async fn set_quota(&self, path: &str, quota: Quota) -> Result<()> {
        self.execute(query("DELETE FROM quotas WHERE path = $1").bind(path)).await?;
        if quota != Quota::default() {
            let [names, space] = [quota.names, quota.space].map(|n| n.map(|n| n as i64));
            let used = Charge::of(self.usage(path).await?, 1);
            let insert = query("INSERT INTO quotas VALUES ($1, $2, $3, $4, $5)").bind(path);
            self.execute(insert.bind(names).bind(space).bind(used.names).bind(used.space)).await?;
        }
        Ok(())
    }

    /// Counts changes against the quotas above their paths. One that is over its limit may shrink.
    pub(crate) async fn charge(&self, charges: &[(&str, Charge)]) -> Result<()> {
        let quotas = self.quotas_above(&Vec::from_iter(charges.iter().map(|it| it.0))).await?;
        let mut sums: BTreeMap<_, _> = quotas.iter().map(|q| (&*q.0, Charge::default())).collect();
        for (path, charge) in charges.iter().filter(|_| !quotas.is_empty()) {
            for directory in ancestry(path).skip(1) {
                if let Some(sum) = sums.get_mut(directory) {
                    sum.names += charge.names;
                    sum.space += charge.space;
                }
            }
        }
        for (path, most_names, most_space, names, space) in &quotas {
            let sum = sums[path.as_str()];
            let (names, space) = (names + sum.names, space + sum.space);
            if let Some(most) = most_names.filter(|&most| sum.names > 0 && names > most) {
                bail!(
                    Limit,
                    "The NameSpace quota (directories and files) of directory {path} is exceeded: \
                     quota={most} file count={names}"
                );
            }
            if let Some(most) = most_space.filter(|&most| sum.space > 0 && space > most) {
                bail!(
                    Limit,
                    "The DiskSpace quota of {path} is exceeded: quota = {most} B \
                     but diskspace consumed = {space} B"
                );
            }
            let sql = "UPDATE quotas SET used_names = $2, used_space = $3 WHERE path = $1";
            self.execute(query(sql).bind(path).bind(names).bind(space)).await?;
        }
        Ok(())
    }

    /// For a tree that is about to move, or else to go. Its own quotas follow it.
    pub(crate) async fn move_quotas(&self, from: &str, to: Option<&str>) -> Result<()> {
        let ends = Vec::from_iter([from].into_iter().chain(to));
        if !self.quotas_above(&ends).await?.is_empty() {
            let usage = self.usage(from).await?;
            let charges = ends.into_iter().zip([-1, 1].map(|sign| Charge::of(usage, sign)));
            self.charge(&Vec::from_iter(charges)).await?;
        }
        let moved = concat!(
            "UPDATE quotas SET path = $2 || substr(path, length($1) + 1) WHERE ",
            in_tree!()
        );
        let change = match to {
            Some(to) => query(moved).bind(from).bind(to),
            None => query(concat!("DELETE FROM quotas WHERE ", in_tree!())).bind(from),
        };
        self.execute(change).await.map(drop)
    }
}
