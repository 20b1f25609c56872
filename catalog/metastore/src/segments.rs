//! Which runs of blocks exist, and how many files hold each.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use skep_model::{Error, Result, error};
use sqlx::{QueryBuilder, query_as};

use crate::store::ROWS_PER_STATEMENT;
use crate::{Snapshot, Transaction};

/// Bytes that one writer wrote and that never change, in blocks that are named after `id`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Segment {
    pub id: String,
    pub size: u64,
    pub block_size: u64,
}

/// The first `len` bytes of a segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub segment: Segment,
    pub len: u64,
}

/// A file's bytes. Its text form is all that a reader needs to find them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(pub Vec<Span>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentRecord {
    pub segment: Segment,
    pub replication: u16,
    pub created: i64,
    /// Snapshots of this generation and later cannot reach it.
    pub released: Option<i64>,
}

impl SegmentRecord {
    pub fn is_held_at(&self, generation: i64) -> bool {
        self.created <= generation && self.released.is_none_or(|released| generation < released)
    }
}

impl Spans {
    pub fn size(&self) -> u64 {
        self.0.iter().map(|span| span.len).sum()
    }

    /// The pieces of segments that make up a range of the file, in order.
    pub fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (&Segment, Range<u64>)> {
        let mut end = 0;
        self.0.iter().filter_map(move |Span { segment, len }| {
            let start = end;
            end += len;
            let part = range.start.saturating_sub(start)..range.end.saturating_sub(start).min(*len);
            (!part.is_empty()).then_some((segment, part))
        })
    }

    pub fn truncate(&mut self, mut size: u64) {
        self.0.retain_mut(|span| {
            span.len = span.len.min(size);
            size -= span.len;
            span.len > 0
        });
    }
}

impl From<Segment> for Spans {
    fn from(segment: Segment) -> Self {
        Self(Vec::from_iter((segment.size > 0).then_some(Span { len: segment.size, segment })))
    }
}

impl fmt::Display for Spans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (n, Span { segment: Segment { id, size, block_size }, len }) in
            self.0.iter().enumerate()
        {
            write!(f, "{}{id}_{size}_{block_size}_{len}", if n == 0 { "" } else { "-" })?;
        }
        Ok(())
    }
}

impl FromStr for Spans {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let span = |text: &str| {
            let mut parts = text.split('_');
            let id = parts.next().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            let mut number = || parts.next()?.parse().ok().filter(|&number| number > 0);
            let segment = Segment { id: id.into(), size: number()?, block_size: number()? };
            Some(Span { segment, len: number()? })
        };
        let spans: Option<_> = text.split_terminator('-').map(span).collect();
        spans.map(Self).ok_or_else(|| error!(Corrupt, "metastore: unreadable segments: {text}"))
    }
}

type Row = (String, i64, i64, u16, i64, Option<i64>);

fn record((id, size, block_size, replication, created, released): Row) -> SegmentRecord {
    let segment = Segment { id, size: size as u64, block_size: block_size as u64 };
    SegmentRecord { segment, replication, created, released }
}

macro_rules! select_segments {
    ($condition:literal) => {
        concat!(
            "SELECT id, size, block_size, replication, created, released FROM segments WHERE ",
            $condition
        )
    };
}

impl Snapshot {
    /// Those whose ids start with `prefix` and that were ever committed, unless they are collected.
    pub async fn segments(&self, prefix: &str) -> Result<Vec<SegmentRecord>> {
        let sql = select_segments!("id >= $1 AND id < $1 || '~'");
        Ok(self.rows(query_as(sql).bind(prefix)).await?.into_iter().map(record).collect())
    }

    /// Those that no file holds any longer.
    pub async fn released_segments(&self) -> Result<Vec<SegmentRecord>> {
        let sql = select_segments!("released IS NOT NULL");
        Ok(self.rows(query_as(sql)).await?.into_iter().map(record).collect())
    }

    pub async fn has_segments(&self) -> Result<bool> {
        Ok(self.row::<(i64,)>(query_as("SELECT 1 FROM segments LIMIT 1")).await?.is_some())
    }
}

impl Transaction {
    /// Records new segments, each with the number of copies that it wants and one holder.
    pub async fn add_segments(&self, segments: &[(&Segment, u16)]) -> Result<()> {
        for chunk in segments.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("INSERT INTO segments ");
            sql.push_values(chunk, |mut row, (segment, replication)| {
                row.push_bind(&segment.id).push_bind(segment.size as i64);
                row.push_bind(segment.block_size as i64).push_bind(replication);
                row.push("1").push_bind(self.generation()).push("NULL");
            });
            self.execute(sql.build()).await?;
        }
        Ok(())
    }

    /// Counts a holder more, or with a `change` of -1 one less, for each span in the texts.
    pub async fn change_holders(
        &self,
        spans: impl IntoIterator<Item = impl AsRef<str>>,
        change: i64,
    ) -> Result<()> {
        let mut changes = BTreeMap::<_, i64>::new();
        for text in spans {
            for span in text.as_ref().parse::<Spans>()?.0 {
                *changes.entry(span.segment.id).or_default() += change;
            }
        }
        for chunk in Vec::from_iter(changes).chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("WITH changes (segment, change) AS (");
            sql.push_values(chunk, |mut row, (id, change)| _ = row.push_bind(id).push_bind(change));
            sql.push(") UPDATE segments SET holders = holders + change, ");
            sql.push("released = CASE WHEN holders + change = 0 THEN ")
                .push_bind(self.generation());
            sql.push(" END FROM changes WHERE id = segment");
            self.execute(sql.build()).await?;
        }
        Ok(())
    }

    pub async fn set_replication(&self, spans: &Spans, replication: u16) -> Result<()> {
        for chunk in spans.0.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("UPDATE segments SET replication = ");
            sql.push_bind(replication).push(" WHERE id IN ");
            sql.push_tuples(chunk, |mut row, span| _ = row.push_bind(&span.segment.id));
            self.execute(sql.build()).await?;
        }
        Ok(())
    }

    /// Forgets released segments, once their blocks are gone.
    pub async fn forget_segments(&self, segments: &[SegmentRecord]) -> Result<()> {
        for chunk in segments.chunks(ROWS_PER_STATEMENT) {
            let mut sql = QueryBuilder::new("DELETE FROM segments WHERE id IN ");
            sql.push_tuples(chunk, |mut row, record| _ = row.push_bind(&record.segment.id));
            self.execute(sql.build()).await?;
        }
        Ok(())
    }
}
