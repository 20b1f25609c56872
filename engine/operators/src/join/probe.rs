//! Joins one batch of the probe side with the table.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::table::{NO_ROW, Pairs, Table};
use super::{JoinSpec, drops_unmatched_probe_rows};
use crate::batch;

/// Some rows of one input.
struct Side<'a> {
    batch: &'a RecordBatch,
    rows: UInt32Array,
    is_whole: bool,
}

impl<'a> Side<'a> {
    fn new(batch: &'a RecordBatch, rows: Vec<u32>) -> Self {
        let is_whole =
            rows.len() == batch.num_rows() && rows.iter().copied().eq(0..rows.len() as u32);
        Self { batch, rows: rows.into(), is_whole }
    }

    fn column(&self, index: usize) -> Result<ArrayRef> {
        let column = self.batch.column(index);
        Ok(if self.is_whole { Arc::clone(column) } else { take(column, &self.rows, None)? })
    }
}

/// Rows of the output. A side that is absent has NULLs.
struct Rows<'a> {
    build: Option<Side<'a>>,
    probe: Option<Side<'a>>,
    marks: Option<BooleanArray>,
}

impl Rows<'_> {
    fn batch(&self, schema: &SchemaRef, sources: &[ColumnIndex]) -> Result<RecordBatch> {
        let count = self.build.as_ref().or(self.probe.as_ref()).map_or(0, |side| side.rows.len());
        let columns = sources.iter().zip(schema.fields()).map(|(source, field)| {
            match (source.side, &self.build, &self.probe, &self.marks) {
                (JoinSide::Left, Some(side), ..) | (JoinSide::Right, _, Some(side), _) => {
                    side.column(source.index)
                }
                (JoinSide::None, .., Some(marks)) => Ok(Arc::new(marks.clone()) as ArrayRef),
                _ => Ok(new_null_array(field.data_type(), count)),
            }
        });
        batch::new(schema, columns.collect::<Result<_>>()?, count)
    }
}

/// Those of one side's `rows` that the join emits alone, by whether each was matched.
fn lone_rows(
    kind: JoinType,
    rows: std::ops::Range<usize>,
    matched: impl Fn(usize) -> bool,
) -> (Vec<u32>, Option<BooleanArray>) {
    if matches!(kind, JoinType::LeftMark | JoinType::RightMark) {
        let marks: Vec<_> = rows.clone().map(matched).collect();
        return (rows.map(|row| row as u32).collect(), Some(marks.into()));
    }
    let wanted = matches!(kind, JoinType::LeftSemi | JoinType::RightSemi);
    (rows.filter(|&row| matched(row) == wanted).map(|row| row as u32).collect(), None)
}

/// The output for some of the table's rows, once all probing is done.
pub(super) fn build_rows(
    spec: &JoinSpec,
    table: &Table,
    rows: std::ops::Range<usize>,
) -> Result<RecordBatch> {
    let (rows, marks) = lone_rows(spec.kind, rows, |row| table.matched[row].load(Relaxed));
    let rows = Rows { build: Some(Side::new(&table.rows, rows)), probe: None, marks };
    rows.batch(&spec.schema, &spec.outputs)
}

/// Gives the output for one probe batch, in pieces of bounded size.
pub(super) struct Probe<'a> {
    spec: &'a JoinSpec,
    table: &'a Table,
    batch: RecordBatch,
    /// The pairs from `done` on are yet to be followed along their chains.
    pending: Pairs,
    done: usize,
    /// For each probe row, if the join emits probe rows alone.
    matched: Option<Vec<bool>>,
}

impl<'a> Probe<'a> {
    pub fn new(spec: &'a JoinSpec, table: &'a Table, batch: RecordBatch) -> Result<Self> {
        let keys = batch::evaluate(&spec.probe_keys, &batch)?;
        let pending = table.first_matches(&keys, batch.num_rows(), spec.nulls_equal)?;
        let is_tracked = spec.kind == JoinType::RightSemi || !drops_unmatched_probe_rows(spec.kind);
        let matched = is_tracked.then(|| vec![false; batch.num_rows()]);
        Ok(Self { spec, table, batch, pending, done: 0, matched })
    }

    /// The next piece, which may be empty.
    pub fn next(&mut self, batch_size: usize) -> Result<Option<RecordBatch>> {
        let JoinSpec { schema, outputs, residual, .. } = self.spec;
        if self.done >= self.pending.probe.len() {
            let Some(matched) = self.matched.take() else { return Ok(None) };
            let (rows, marks) = lone_rows(self.spec.kind, 0..matched.len(), |row| matched[row]);
            let rows = Rows { build: None, probe: Some(Side::new(&self.batch, rows)), marks };
            return rows.batch(schema, outputs).map(Some);
        }
        let mut pairs = self.next_pairs(batch_size);
        if let Some(residual) = residual {
            pairs = self.passing(residual, pairs)?;
        }
        if let Some(matched) = &mut self.matched {
            pairs.probe.iter().for_each(|&row| matched[row as usize] = true);
        }
        if self.spec.tracks_build_rows() {
            for matched in pairs.build.iter().map(|&row| &self.table.matched[row as usize]) {
                // Reading first keeps the cores from fighting over rows that are matched often.
                if !matched.load(Relaxed) {
                    matched.store(true, Relaxed);
                }
            }
        }
        if !self.spec.emits_pairs() {
            return Ok(Some(RecordBatch::new_empty(Arc::clone(schema))));
        }
        self.rows(pairs).batch(schema, outputs).map(Some)
    }

    fn rows(&self, Pairs { probe, build }: Pairs) -> Rows<'_> {
        let (build, probe) = (Side::new(&self.table.rows, build), Side::new(&self.batch, probe));
        Rows { build: Some(build), probe: Some(probe), marks: None }
    }

    fn next_pairs(&mut self, batch_size: usize) -> Pairs {
        let (spec, table) = (self.spec, self.table);
        let only_probe_rows = !spec.emits_pairs() && !spec.tracks_build_rows();
        if table.next.is_empty() || (only_probe_rows && spec.residual.is_none()) {
            return std::mem::take(&mut self.pending);
        }
        let only_marks_chains = !spec.emits_pairs() && spec.residual.is_none();
        let mut pairs =
            Pairs { probe: Vec::with_capacity(batch_size), build: Vec::with_capacity(batch_size) };
        while self.done < self.pending.probe.len() && pairs.probe.len() < batch_size {
            let (probe, mut build) = (self.pending.probe[self.done], self.pending.build[self.done]);
            // Whoever marked a row of this chain goes on to mark the rest.
            let is_settled = (only_marks_chains && table.matched[build as usize].load(Relaxed))
                || (only_probe_rows && self.matched.as_ref().is_some_and(|m| m[probe as usize]));
            while !is_settled && build != NO_ROW && pairs.probe.len() < batch_size {
                pairs.probe.push(probe);
                pairs.build.push(build);
                build = table.next[build as usize];
            }
            self.pending.build[self.done] = build;
            self.done += usize::from(is_settled || build == NO_ROW);
        }
        pairs
    }

    fn passing(&self, residual: &JoinFilter, pairs: Pairs) -> Result<Pairs> {
        let rows = self.rows(pairs);
        let inputs = rows.batch(residual.schema(), residual.column_indices())?;
        let passes = batch::passing(residual.expression(), &inputs)?;
        let kept = |side: Option<Side>| {
            side.map_or(vec![], |side| passes.set_indices().map(|at| side.rows.value(at)).collect())
        };
        Ok(Pairs { probe: kept(rows.probe), build: kept(rows.build) })
    }
}
