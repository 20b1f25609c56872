//! A first level of text that knows a value by its view, without reading its bytes.
//!
//! Rows that come from a dictionary or from a join's table share the views of their values.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::level::{Hashed, Level};
use super::values::{Text, Values};

/// No text is as long as this says.
const NO_VIEW: [u64; 2] = [u64::MAX; 2];
const MOST_VALUES: usize = 1 << 15;
/// The batches to let pass after one whose views did not repeat.
const PAUSE: usize = 32;

#[derive(Default)]
pub(super) struct ByView {
    level: Hashed<Text, true>,
    /// Views and their ids. A newer one takes the place of an older.
    known: Vec<([u64; 2], u32)>,
    /// What the known views point into. They are held so that their addresses are not used again.
    buffers: Vec<Buffer>,
    pause: usize,
}

impl Level for ByView {
    fn intern(&mut self, column: &ArrayRef, ids: &mut [usize], parents: usize) {
        self.pause = self.pause.saturating_sub(1);
        if self.pause > 0 || self.len() > MOST_VALUES || ids.len() < 256 {
            return self.level.intern(column, ids, parents);
        }
        let input = &Text::input(column);
        let size = (8 * self.len()).clamp(256, 2 * MOST_VALUES).next_power_of_two();
        let buffers = input.data_buffers();
        let is_same = self.buffers.len() == buffers.len()
            && self.buffers.iter().zip(buffers.iter()).all(|(a, b)| a.ptr_eq(b));
        if !is_same || size != self.known.len() {
            self.known.clear();
            self.known.resize(size, (NO_VIEW, 0));
            self.buffers = buffers.to_vec();
        }
        let (known, views, mut misses) = (self.known.as_mut_slice(), &input.views()[..], 0);
        self.level.each_row(
            column,
            ids,
            #[inline(always)]
            |level, _, row| {
                let view = [views[row] as u64, (views[row] >> 64) as u64];
                let mixed = (view[0] ^ view[1].rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
                let entry = &mut known[(mixed >> 40) as usize & (size - 1)];
                if entry.0 != view {
                    misses += 1;
                    *entry = (view, level.id_of_row(input, row));
                }
                entry.1 as usize
            },
        );
        if misses > ids.len() / 10 * 9 {
            (self.pause, self.buffers, self.known) = (PAUSE, vec![], vec![]);
        }
    }

    fn len(&self) -> usize {
        self.level.len()
    }

    fn hashed(&self) -> usize {
        self.level.hashed()
    }

    fn bytes(&self) -> usize {
        self.level.bytes() + size_of_val(self.known.as_slice())
    }

    fn finish(self: Box<Self>, data_type: &DataType) -> Result<(ArrayRef, Vec<u32>)> {
        Box::new(self.level).finish(data_type)
    }
}
