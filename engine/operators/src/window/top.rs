//! Drops, before they are sorted, rows that cannot be among the first of their window partition.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};

use crate::batch;
use crate::exec::{Batches, Exec, Memory, Operator, Plan, Task, listed, partition_count};
use crate::group::keys::Keys;

/// Keeps at least every row whose rank in its partition is at most `count`.
pub fn top_candidates(
    input: Plan,
    partition_by: Vec<PhysicalExprRef>,
    order_by: Vec<PhysicalSortExpr>,
    count: usize,
) -> Plan {
    let (schema, partitions) = (input.schema(), partition_count(&input));
    Exec::plan(Top { partition_by, order_by, count }, vec![input], schema, partitions)
}

#[derive(Debug)]
pub(crate) struct Top {
    pub partition_by: Vec<PhysicalExprRef>,
    pub order_by: Vec<PhysicalSortExpr>,
    pub count: usize,
}

/// The start of a row's sort keys, as bytes that sort alike.
type Prefix = [u128; 2];

/// The first sort keys met so far in each partition.
struct Best {
    keys: Keys,
    converter: RowConverter,
    /// For each partition a heap of `count` prefixes, the last in order on top.
    heaps: Vec<Prefix>,
    seen: usize,
    kept: usize,
}

fn prefix(key: &[u8]) -> Prefix {
    let mut padded = [0; size_of::<Prefix>()];
    let bytes = key.first_chunk().unwrap_or_else(|| {
        padded[..key.len()].copy_from_slice(key);
        &padded
    });
    [0, 1].map(|half| u128::from_be_bytes(bytes.as_chunks().0[half]))
}

fn replace_top(heap: &mut [Prefix], new: Prefix) {
    let mut at = 0;
    while let Some(child) =
        (2 * at + 1..heap.len().min(2 * at + 3)).max_by_key(|&child| heap[child])
        && heap[child] > new
    {
        (heap[at], at) = (heap[child], child);
    }
    heap[at] = new;
}

impl Best {
    fn new(top: &Top, schema: &Schema) -> Result<Self> {
        let types = top.partition_by.iter().map(|key| key.data_type(schema));
        let fields = (top.order_by.iter())
            .map(|key| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options)));
        Ok(Self {
            keys: Keys::new(&types.collect::<Result<Vec<_>>>()?)?,
            converter: RowConverter::new(fields.collect::<Result<_>>()?)?,
            heaps: Vec::new(),
            seen: 0,
            kept: 0,
        })
    }

    /// `None` once it is better to give up.
    fn candidates(
        &mut self,
        top: &Top,
        rows: &RecordBatch,
        memory: &Memory,
    ) -> Result<Option<BooleanArray>> {
        const MOST_PREFIXES: usize = 1 << 23;
        let mut ids = Vec::new();
        self.keys.intern(&batch::evaluate(&top.partition_by, rows)?, rows.num_rows(), &mut ids)?;
        let prefixes = self.keys.groups() * top.count;
        let bytes = self.keys.bytes() + 2 * prefixes * size_of::<Prefix>();
        if !self.pays() || prefixes > MOST_PREFIXES || memory.try_resize(bytes).is_err() {
            return Ok(None);
        }
        self.heaps.resize(prefixes, [u128::MAX; 2]);
        // A pass of its own lets the processor wait for many heaps at once.
        std::hint::black_box(ids.iter().fold(0, |all, id| all ^ self.heaps[id * top.count][0]));
        let order: Vec<_> = top.order_by.iter().map(|key| Arc::clone(&key.expr)).collect();
        let order = self.converter.convert_columns(&batch::evaluate(&order, rows)?)?;
        let passes = BooleanBuffer::collect_bool(ids.len(), |row| {
            let heap = &mut self.heaps[ids[row] * top.count..][..top.count];
            let key = prefix(order.row(row).data());
            let place = key.cmp(&heap[0]);
            if place.is_lt() {
                replace_top(heap, key);
            }
            place.is_le()
        });
        self.seen += passes.len();
        self.kept += passes.count_set_bits();
        Ok(Some(passes.into()))
    }

    /// The more rows it has seen, the more it should drop.
    fn pays(&self) -> bool {
        const TRIAL_ROWS: usize = 1 << 17;
        let dropped = (self.seen - self.kept) as f64 / self.seen as f64;
        self.seen < TRIAL_ROWS || dropped > (0.015 * self.seen as f64 / TRIAL_ROWS as f64).min(0.3)
    }
}

impl fmt::Display for Top {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (partition_by, order_by) = (listed(&self.partition_by), listed(&self.order_by));
        write!(f, "{}, partition_by=[{partition_by}], order_by=[{order_by}]", self.count)
    }
}

impl Operator for Top {
    const NAME: &str = "TopCandidates";
    type Run = ();

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        self.partition_by.iter().chain(self.order_by.iter().map(|key| &key.expr)).collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        let (this, memory) = (Arc::clone(&exec.operator), task.memory("a window", true));
        let mut state = Some(Best::new(&this, &task.schema)?);
        task.map(&exec.inputs[0], move |_, rows| {
            let Some(best) = &mut state else { return Ok(rows) };
            let Some(passes) = best.candidates(&this, &rows, &memory)? else {
                state = None;
                memory.resize(0);
                return Ok(rows);
            };
            Ok(filter_record_batch(&rows, &passes)?)
        })
    }
}
