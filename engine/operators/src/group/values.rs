//! The stored values of one key column.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayData, ArrayRef, AsArray, BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN, make_array,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;
use datafusion::common::hash_utils::RandomState;

const HASHER: RandomState = RandomState::with_seed(0x6b65_7973);

pub(super) trait Values: Default + Send + 'static {
    /// A column of a batch.
    type Input;

    fn input(array: &ArrayRef) -> Self::Input;
    fn hash(parent: u32, input: &Self::Input, row: usize) -> u64;
    fn equals(&self, id: usize, input: &Self::Input, row: usize) -> bool;
    fn push(&mut self, input: &Self::Input, row: usize);
    /// Holds the place of a NULL.
    fn push_blank(&mut self);
    fn bytes(&self) -> usize;
    fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

/// Values of any type that is as wide as `T`, compared by their bits.
#[derive(Default)]
pub(super) struct Fixed<T>(pub Vec<T>);

impl<T: ArrowNativeType + Eq + Hash> Values for Fixed<T> {
    type Input = ScalarBuffer<T>;

    fn input(array: &ArrayRef) -> ScalarBuffer<T> {
        crate::integers::bits(array)
    }

    #[inline(always)]
    fn hash(parent: u32, input: &ScalarBuffer<T>, row: usize) -> u64 {
        HASHER.hash_one((input[row], parent))
    }

    #[inline(always)]
    fn equals(&self, id: usize, input: &ScalarBuffer<T>, row: usize) -> bool {
        self.0[id] == input[row]
    }

    #[inline(always)]
    fn push(&mut self, input: &ScalarBuffer<T>, row: usize) {
        self.0.push(input[row]);
    }

    fn push_blank(&mut self) {
        self.0.push(T::default());
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<T>()
    }

    fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(self.0.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(self.0)).build()?))
    }
}

/// Strings or byte strings, laid out as Arrow's views.
#[derive(Default)]
pub(super) struct Text {
    views: Vec<u128>,
    buffers: Vec<Vec<u8>>,
    buffer_bytes: usize,
}

impl Text {
    fn store(&mut self, bytes: &[u8]) -> (u32, u32) {
        let has_room = |buffer: &Vec<u8>| buffer.capacity() - buffer.len() >= bytes.len();
        if !self.buffers.last().is_some_and(has_room) {
            let capacity = self.buffer_bytes.clamp(1 << 12, 1 << 21).max(bytes.len());
            self.buffers.push(Vec::with_capacity(capacity));
            self.buffer_bytes += capacity;
        }
        let index = self.buffers.len() - 1;
        let offset = self.buffers[index].len();
        self.buffers[index].extend_from_slice(bytes);
        (index as u32, offset as u32)
    }
}

impl Values for Text {
    type Input = BinaryViewArray;

    fn input(array: &ArrayRef) -> BinaryViewArray {
        match array.as_string_view_opt() {
            Some(strings) => strings.clone().to_binary_view(),
            None => array.as_binary_view().clone(),
        }
    }

    #[inline(always)]
    fn hash(parent: u32, input: &BinaryViewArray, row: usize) -> u64 {
        let view = input.views()[row];
        match view as u32 {
            // The length needs few of its bits.
            ..=MAX_INLINE_VIEW_LEN => HASHER.hash_one(view ^ u128::from(parent.rotate_left(4))),
            _ => HASHER.hash_one((input.value(row), parent)),
        }
    }

    #[inline(always)]
    fn equals(&self, id: usize, input: &BinaryViewArray, row: usize) -> bool {
        let (own, other) = (self.views[id], input.views()[row]);
        if own as u32 <= MAX_INLINE_VIEW_LEN {
            return own == other;
        }
        let ByteView { length, buffer_index, offset, .. } = own.into();
        own as u64 == other as u64
            && self.buffers[buffer_index as usize][offset as usize..][..length as usize]
                == *input.value(row)
    }

    #[inline]
    fn push(&mut self, input: &BinaryViewArray, row: usize) {
        let mut view = input.views()[row];
        if view as u32 > MAX_INLINE_VIEW_LEN {
            let (buffer_index, offset) = self.store(input.value(row));
            view = ByteView { buffer_index, offset, ..view.into() }.into();
        }
        self.views.push(view);
    }

    fn push_blank(&mut self) {
        self.views.push(0);
    }

    fn bytes(&self) -> usize {
        self.views.capacity() * size_of::<u128>() + self.buffer_bytes
    }

    #[expect(unsafe_code, reason = "the checked constructors would read all the text again")]
    fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let buffers: Vec<_> = self.buffers.into_iter().map(Buffer::from_vec).collect();
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        // SAFETY: each view is empty, or is that of a valid row of a column of this type, and
        // `push` made it point to a copy of the row's bytes.
        Ok(unsafe {
            let bytes = BinaryViewArray::new_unchecked(self.views.into(), buffers, nulls);
            match data_type {
                DataType::Utf8View => Arc::new(bytes.to_string_view_unchecked()),
                _ => Arc::new(bytes),
            }
        })
    }
}
