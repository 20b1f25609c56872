//! Finds the rows of a block that pass a scan's filters, decoding as little as it can.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{ArrowNativeTypeOp, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr, Literal};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};

use super::selection::Selection;
use crate::batch;
use crate::cache::{Block, Codes, Packed, Rows, with_codes};
use crate::integers::{self, Integer};
use crate::key_set::{Bitmap, KeyFilter, KeySet};

/// The blocks of the same rows, by position in the table. Columns that are not read have none.
pub(super) struct Chunk {
    pub blocks: Vec<Option<Arc<Block>>>,
    pub rows: usize,
}

impl Chunk {
    fn block(&self, column: usize) -> &Block {
        self.blocks[column].as_ref().expect("every column in use is read")
    }

    pub fn read(&self, columns: &[usize], rows: &Rows) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.block(column).read(rows)).collect()
    }
}

impl Selection {
    fn retain_between(&mut self, packed: &Packed, (low, high): Bounds) {
        if low > packed.min || high < packed.max {
            let (low, high) = (low.max(packed.min) - packed.min, high.min(packed.max) - packed.min);
            with_codes!(&packed.codes, codes => self.retain_from(codes, low, high - low));
        }
        self.retain_valid(packed.nulls.as_ref());
    }

    /// In the codes' own type, of which a vector holds the most.
    fn retain_from<C: Integer + ArrowNativeTypeOp>(&mut self, codes: &[C], low: i128, width: i128) {
        let (low, width) = (C::narrow(low), C::narrow(width));
        self.retain_codes(codes, true, move |code| code.sub_wrapping(low) <= width);
    }

    /// The block's bounds must overlap the bitmap's.
    fn retain_members(&mut self, packed: &Packed, bitmap: &Bitmap) {
        let (shift, end) = (packed.min.wrapping_sub(bitmap.min) as u64, bitmap.end() as u64);
        let words = bitmap.words.as_slice();
        match &packed.codes {
            // Only these can be far enough apart to wrap around into the bitmap.
            Codes::U64(codes) => self.retain_codes(codes, false, |code| {
                bitmap.has_position(bitmap.position(packed.min.wrapping_add(code.widen())))
            }),
            // A byte for each code is quicker to look up than a bit.
            Codes::U8(codes) => self.retain_marked(codes, &bitmap.marks::<256>(packed)),
            Codes::U16(codes) if packed.max - packed.min < self.len() as i128 / 4 => {
                self.retain_marked(codes, &bitmap.marks::<{ 1 << 14 }>(packed));
            }
            codes => with_codes!(codes, codes => self.retain_codes(codes, false, move |code| {
                let position = (code.widen() as u64).wrapping_add(shift).min(end) as usize;
                words[position / 64] >> (position % 64) & 1 == 1
            })),
        }
        self.retain_valid(packed.nulls.as_ref());
    }

    /// `passes` has a bit for each entry of a dictionary.
    fn retain_entries(&mut self, codes: &Codes, passes: &BooleanBuffer) {
        let mut runs = passes.set_slices();
        match (runs.next(), runs.next()) {
            (None, _) => *self = Self::all(0),
            (Some((start, end)), None) => with_codes!(codes, codes => {
                self.retain_from(codes, start as i128, (end - 1 - start) as i128);
            }),
            _ => {
                let passes: Vec<_> = passes.iter().collect();
                let passes = passes.as_slice();
                with_codes!(codes, codes => {
                    self.retain_codes(codes, false, move |code| passes[code.widen() as usize]);
                });
            }
        }
    }

    /// `N` is a power of two. Only a NULL's code may be as great.
    fn retain_marked<C: Integer, const N: usize>(&mut self, codes: &[C], marks: &[bool; N]) {
        self.retain_codes(codes, false, |code| marks[code.widen() as usize % N]);
    }
}

impl Bitmap {
    /// Whether it has the number that each code stands for.
    fn marks<const N: usize>(&self, packed: &Packed) -> [bool; N] {
        let mut marks = [false; N];
        for value in packed.min.max(self.min)..=packed.max.min(self.max) {
            marks[(value - packed.min) as usize] = self.has_position((value - self.min) as usize);
        }
        marks
    }
}

/// Both ends belong to it.
type Bounds = (i128, i128);

enum Check {
    /// Over the test's columns alone. With bounds, it says no more than that they hold.
    Expression {
        expr: Arc<dyn PhysicalExpr>,
        schema: SchemaRef,
        bounds: Option<Bounds>,
    },
    Keys(KeyFilter),
}

struct Test {
    columns: Vec<usize>,
    check: Check,
    tested: AtomicU64,
    passed: AtomicU64,
}

/// The whole numbers that a comparison of a column with a constant lets pass.
fn bounds_of(expr: &Arc<dyn PhysicalExpr>) -> Option<Bounds> {
    if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
        return test.arg().is::<Column>().then_some((i128::MIN, i128::MAX));
    }
    let comparison =
        expr.downcast_ref::<BinaryExpr>().filter(|binary| binary.left().is::<Column>())?;
    let value = integers::of_scalar(comparison.right().downcast_ref::<Literal>()?.value())?;
    Some(match comparison.op() {
        Operator::Eq => (value, value),
        Operator::Lt => (i128::MIN, value.checked_sub(1)?),
        Operator::LtEq => (i128::MIN, value),
        Operator::Gt => (value.checked_add(1)?, i128::MAX),
        Operator::GtEq => (value, i128::MAX),
        _ => return None,
    })
}

impl Test {
    fn new(columns: Vec<usize>, check: Check) -> Self {
        Self { columns, check, tested: AtomicU64::new(0), passed: AtomicU64::new(0) }
    }

    fn bounds(&self) -> Option<Bounds> {
        match &self.check {
            Check::Expression { bounds, .. } => *bounds,
            Check::Keys(filter) => match filter.get()? {
                KeySet::Exact(bitmap) => Some((bitmap.min, bitmap.max)),
                KeySet::Hashed(_) => None,
            },
        }
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match &self.check {
            Check::Keys(filter) => match filter.get() {
                Some(keys) => keys.may_contain(&columns[0]),
                None => Ok(BooleanBuffer::new_set(rows)),
            },
            Check::Expression { expr, schema, .. } => {
                batch::passing(expr, &batch::new(schema, columns, rows)?)
            }
        }
    }

    fn only_block<'a>(&self, chunk: &'a Chunk) -> Option<&'a Block> {
        let [column] = self.columns[..] else { return None };
        chunk.blocks[column].as_deref()
    }

    /// Whether a zone map or a partition's value shows that no row passes.
    fn rules_out(&self, chunk: &Chunk) -> Result<bool> {
        Ok(match (self.only_block(chunk), self.bounds()) {
            (Some(Block::Packed(packed)), Some((low, high))) => {
                low.max(packed.min) > high.min(packed.max)
            }
            (Some(Block::Constant(value)), _) => {
                !self.evaluate(vec![Arc::clone(value)], 1)?.value(0)
            }
            _ => false,
        })
    }

    fn pass_rate(&self) -> f64 {
        (self.passed.load(Relaxed) + 1) as f64 / (self.tested.load(Relaxed) + 2) as f64
    }

    /// A join checks its keys again, so a filter that drops few rows is better left out.
    fn is_useful(&self) -> bool {
        const TRIAL_ROWS: u64 = 1 << 16;
        let Check::Keys(filter) = &self.check else { return true };
        filter.get().is_some() && (self.tested.load(Relaxed) < TRIAL_ROWS || self.pass_rate() < 0.9)
    }

    /// The work for each row that it drops: lowest goes first.
    fn rank(&self, chunk: &Chunk) -> f64 {
        let work = match (self.only_block(chunk), self.bounds()) {
            (Some(Block::Packed(_)), Some(_)) if matches!(self.check, Check::Keys(_)) => 1.0,
            (Some(Block::Packed(_)), Some(_)) => 0.25,
            (Some(Block::Dictionary { .. }), _) => 0.75,
            (Some(Block::Plain(strings)), None) if strings.as_string_view_opt().is_some() => 16.0,
            _ => 4.0 * self.columns.len() as f64,
        };
        work / (1.0 - self.pass_rate())
    }

    fn apply(&self, chunk: &Chunk, selection: &mut Selection) -> Result<()> {
        match (self.only_block(chunk), &self.check) {
            (Some(Block::Constant(_)), _) => {}
            (Some(Block::Packed(packed)), Check::Expression { bounds: Some(bounds), .. }) => {
                selection.retain_between(packed, *bounds);
            }
            (Some(Block::Packed(packed)), Check::Keys(filter))
                if let Some(KeySet::Exact(bitmap)) = filter.get() =>
            {
                selection.retain_members(packed, bitmap);
            }
            (Some(Block::Dictionary { values, codes }), _) if values.len() < selection.len() => {
                let passes = self.evaluate(vec![Arc::clone(values)], values.len())?;
                selection.retain_entries(codes, &passes);
            }
            _ => {
                selection.list();
                let columns = chunk.read(&self.columns, &selection.slice(0, selection.len()))?;
                selection.retain(&self.evaluate(columns, selection.len())?);
            }
        }
        Ok(())
    }
}

/// All the conditions of a scan. It learns which drop the most rows, and tries those first.
pub(super) struct Filter {
    tests: Vec<Test>,
}

impl Filter {
    pub fn new(
        filters: &[Arc<dyn PhysicalExpr>],
        key_filters: &[(usize, KeyFilter)],
        table: &SchemaRef,
    ) -> Result<Self> {
        let mut tests: Vec<Test> = Vec::new();
        for filter in filters {
            let mut columns: Vec<_> = collect_columns(filter).iter().map(Column::index).collect();
            columns.sort_unstable();
            columns.dedup();
            let schema = Arc::new(table.project(&columns)?);
            let expr = reassign_expr_columns(Arc::clone(filter), &schema)?;
            let bounds = bounds_of(&expr);
            let bounded = |test: &&mut Test| test.columns == columns && test.bounds().is_some();
            if let Some((low, high)) = bounds
                && let Some(test) = tests.iter_mut().find(bounded)
                && let Check::Expression { expr: both, bounds: Some(bounds), .. } = &mut test.check
            {
                *bounds = (low.max(bounds.0), high.min(bounds.1));
                *both = Arc::new(BinaryExpr::new(Arc::clone(both), Operator::And, expr));
            } else {
                tests.push(Test::new(columns, Check::Expression { expr, schema, bounds }));
            }
        }
        let keys = key_filters.iter().map(|(column, keys)| (vec![*column], keys.clone()));
        tests.extend(keys.map(|(columns, keys)| Test::new(columns, Check::Keys(keys))));
        Ok(Self { tests })
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.tests.iter().flat_map(|test| test.columns.iter().copied())
    }

    /// Whether no row can pass, going by the blocks that the chunk has so far.
    pub fn rules_out(&self, chunk: &Chunk) -> Result<bool> {
        self.tests.iter().try_fold(false, |out, test| Ok(out || test.rules_out(chunk)?))
    }

    pub fn select(&self, chunk: &Chunk) -> Result<Selection> {
        let mut selection = Selection::all(if self.rules_out(chunk)? { 0 } else { chunk.rows });
        let useful = self.tests.iter().filter(|test| test.is_useful());
        let mut tests: Vec<_> = useful.map(|test| (test.rank(chunk), test)).collect();
        tests.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (_, test) in tests {
            if selection.len() == 0 {
                break;
            }
            test.tested.fetch_add(selection.len() as u64, Relaxed);
            test.apply(chunk, &mut selection)?;
            test.passed.fetch_add(selection.len() as u64, Relaxed);
        }
        selection.list();
        Ok(selection)
    }
}
