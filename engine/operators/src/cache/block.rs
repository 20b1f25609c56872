//! A run of one column's rows, in a compact form from which any of them can be read.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, UInt32Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::integers::{Integer, with_integer_type};

/// A number for each row, in the narrowest type that holds them all.
#[derive(Debug)]
pub(crate) enum Codes {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

/// Evaluates `$then` with `$codes` as a slice of its own type.
macro_rules! with_codes {
    ($value:expr, $codes:ident => $then:expr) => {
        match $value {
            Codes::U8($codes) => $then,
            Codes::U16($codes) => $then,
            Codes::U32($codes) => $then,
            Codes::U64($codes) => $then,
        }
    };
}

pub(crate) use with_codes;

/// Whole numbers, each as its distance from the least. The bounds are the block's zone map.
#[derive(Debug)]
pub(crate) struct Packed {
    pub data_type: DataType,
    pub min: i128,
    pub max: i128,
    /// That of a NULL is any number.
    pub codes: Codes,
    pub nulls: Option<NullBuffer>,
}

#[derive(Debug)]
pub(crate) enum Block {
    Packed(Packed),
    /// Strings, each as its position among the different ones. NULL may be one of those.
    Dictionary {
        values: ArrayRef,
        codes: Codes,
    },
    /// The one value of a partition column, for any number of rows.
    Constant(ArrayRef),
    Plain(ArrayRef),
}

/// The rows to read, in ascending order.
#[derive(Clone)]
pub(crate) enum Rows<'a> {
    Range(Range<usize>),
    Listed(&'a [u32]),
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    #[inline(always)]
    fn map<C: Copy, T>(&self, codes: &[C], decode: impl Fn(C) -> T) -> Vec<T> {
        match self {
            Self::Range(range) => codes[range.clone()].iter().map(|&code| decode(code)).collect(),
            Self::Listed(rows) => rows.iter().map(|&row| decode(codes[row as usize])).collect(),
        }
    }

    fn nulls(&self, nulls: &NullBuffer) -> Option<NullBuffer> {
        let selected = match self {
            Self::Range(range) => nulls.slice(range.start, range.len()),
            Self::Listed(rows) => {
                BooleanBuffer::collect_bool(rows.len(), |at| nulls.is_valid(rows[at] as usize))
                    .into()
            }
        };
        (selected.null_count() > 0).then_some(selected)
    }
}

impl Packed {
    fn read<T: ArrowPrimitiveType<Native: Integer>>(&self, rows: &Rows) -> ArrayRef {
        let min = self.min;
        let values = with_codes!(&self.codes, codes => {
            rows.map(codes, |code| T::Native::narrow(min.wrapping_add(code.widen())))
        });
        let nulls = self.nulls.as_ref().and_then(|nulls| rows.nulls(nulls));
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.data_type.clone()),
        )
    }
}

impl Block {
    /// `None` for a constant.
    pub fn len(&self) -> Option<usize> {
        match self {
            Self::Packed(Packed { codes, .. }) | Self::Dictionary { codes, .. } => {
                Some(with_codes!(codes, codes => codes.len()))
            }
            Self::Constant(_) => None,
            Self::Plain(array) => Some(array.len()),
        }
    }

    pub fn bytes(&self) -> usize {
        let of_codes = |codes: &Codes| with_codes!(codes, codes => size_of_val(codes.as_slice()));
        size_of::<Self>()
            + match self {
                Self::Packed(Packed { codes, nulls, .. }) => {
                    of_codes(codes) + nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity())
                }
                Self::Dictionary { values, codes } => {
                    of_codes(codes) + values.get_array_memory_size()
                }
                Self::Constant(array) | Self::Plain(array) => array.get_array_memory_size(),
            }
    }

    pub fn read(&self, rows: &Rows) -> Result<ArrayRef> {
        let picked = |array: &ArrayRef, rows: Vec<u32>| take(array, &UInt32Array::from(rows), None);
        Ok(match (self, rows) {
            (Self::Packed(packed), _) => with_integer_type!(&packed.data_type,
                T => packed.read::<T>(rows),
                _ => unreachable!("only whole numbers are packed")),
            (Self::Dictionary { values, codes }, _) => {
                picked(values, with_codes!(codes, codes => rows.map(codes, |c| c.widen() as u32)))?
            }
            (Self::Constant(value), _) => picked(value, vec![0; rows.len()])?,
            (Self::Plain(array), Rows::Range(range)) => array.slice(range.start, range.len()),
            (Self::Plain(array), Rows::Listed(rows)) => picked(array, rows.to_vec())?,
        })
    }
}
