//! Drops, before they are sorted, rows that cannot be among the first of their window partition.

use std::collections::BinaryHeap;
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
use crate::exec::{Batches, Exec, Operator, Plan, Task, listed, partition_count};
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

/// The first sort keys met so far in each partition, as bytes that sort alike.
struct Best {
    keys: Keys,
    converter: RowConverter,
    heaps: Vec<BinaryHeap<Box<[u8]>>>,
    heap_bytes: usize,
    seen: usize,
    kept: usize,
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
            heap_bytes: 0,
            seen: 0,
            kept: 0,
        })
    }

    fn candidates(&mut self, top: &Top, rows: &RecordBatch) -> Result<BooleanArray> {
        const BYTES_PER_ENTRY: usize = 64;
        let mut ids = Vec::new();
        self.keys.intern(&batch::evaluate(&top.partition_by, rows)?, rows.num_rows(), &mut ids)?;
        self.heaps.resize_with(self.keys.groups(), BinaryHeap::new);
        let order: Vec<_> = top.order_by.iter().map(|key| Arc::clone(&key.expr)).collect();
        let order = self.converter.convert_columns(&batch::evaluate(&order, rows)?)?;
        let passes = BooleanBuffer::collect_bool(ids.len(), |row| {
            let (heap, key) = (&mut self.heaps[ids[row]], order.row(row).data());
            if heap.len() < top.count {
                self.heap_bytes += key.len() + BYTES_PER_ENTRY;
                heap.push(key.into());
                return true;
            }
            let Some(mut last) = heap.peek_mut() else { return false };
            let place = key.cmp(&last);
            if place.is_lt() {
                *last = key.into();
            }
            place.is_le()
        });
        self.seen += passes.len();
        self.kept += passes.count_set_bits();
        Ok(passes.into())
    }

    fn pays(&self) -> bool {
        const TRIAL_ROWS: usize = 1 << 17;
        self.seen < TRIAL_ROWS || self.kept < self.seen / 2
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
            let passes = best.candidates(&this, &rows)?;
            if !best.pays() || memory.try_resize(best.keys.bytes() + best.heap_bytes).is_err() {
                state = None;
                memory.resize(0);
            }
            Ok(filter_record_batch(&rows, &passes)?)
        })
    }
}
