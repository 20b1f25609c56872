//! Numbers the different rows of keys, one column after another.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewArray, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, i256};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

use super::level::{Direct, Hashed, Level};
use super::pairs::Coded;
use super::values::{Fixed, Text, Values};
use super::views::ByView;
use crate::integers::with_integer_type;

/// How a column is brought into a form that a level can store.
enum Form {
    Itself,
    Cast(DataType),
    Rows(RowConverter),
}

struct Key {
    data_type: DataType,
    form: Form,
    level: Box<dyn Level>,
}

fn hashed<V: Values>(is_first: bool) -> Box<dyn Level> {
    match is_first {
        true => Box::<Hashed<V, true>>::default(),
        false => Box::<Hashed<V, false>>::default(),
    }
}

fn level(data_type: &DataType, is_first: bool) -> Box<dyn Level> {
    if is_first {
        with_integer_type!(data_type,
            T => return Box::<Direct<<T as ArrowPrimitiveType>::Native>>::default(),
            _ => ());
    }
    match data_type.primitive_width() {
        Some(1) => hashed::<Fixed<i8>>(is_first),
        Some(2) => hashed::<Fixed<i16>>(is_first),
        Some(4) => hashed::<Fixed<i32>>(is_first),
        Some(8) => hashed::<Fixed<i64>>(is_first),
        Some(16) => hashed::<Fixed<i128>>(is_first),
        Some(_) => hashed::<Fixed<i256>>(is_first),
        None if is_first => Box::<ByView>::default(),
        None => hashed::<Text>(is_first),
    }
}

/// A later level that suits a column with these first rows.
fn later_level(sample: &ArrayRef) -> Box<dyn Level> {
    let (mut values, rows) = (level(sample.data_type(), true), sample.len().min(2048));
    values.intern(&sample.slice(0, rows), &mut vec![0; rows], 1);
    match values.is_direct() || values.len() <= rows / 2 {
        true => Box::new(Coded::new(values)),
        false => level(sample.data_type(), false),
    }
}

impl Key {
    fn new(data_type: &DataType, is_first: bool) -> Result<Self> {
        let form = match data_type {
            _ if data_type.is_primitive() => Form::Itself,
            DataType::Utf8View => Form::Itself,
            DataType::Boolean => Form::Cast(DataType::Int8),
            DataType::Binary => Form::Cast(DataType::BinaryView),
            _ => Form::Rows(RowConverter::new(vec![SortField::new(data_type.clone())])?),
        };
        let level = level(form.stored_type(data_type), is_first);
        Ok(Self { data_type: data_type.clone(), form, level })
    }
}

impl Form {
    fn stored_type<'a>(&'a self, own: &'a DataType) -> &'a DataType {
        match self {
            Self::Itself => own,
            Self::Cast(stored) => stored,
            Self::Rows(_) => &DataType::BinaryView,
        }
    }

    fn store(&self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::Itself => Arc::clone(column),
            Self::Cast(stored) => cast(column, stored)?,
            Self::Rows(converter) => {
                let rows = converter.convert_columns(std::slice::from_ref(column))?;
                Arc::new(BinaryViewArray::from_iter_values(rows.iter().map(|row| row.data())))
            }
        })
    }

    fn restore(&self, stored: ArrayRef, own: &DataType) -> Result<ArrayRef> {
        Ok(match self {
            Self::Itself => stored,
            Self::Cast(_) => cast(&stored, own)?,
            Self::Rows(converter) => {
                let (parser, rows) = (converter.parser(), stored.as_binary_view().iter().flatten());
                converter.convert_rows(rows.map(|row| parser.parse(row)))?.remove(0)
            }
        })
    }
}

/// It is fastest with the key that has the most values first.
pub(crate) struct Keys(Vec<Key>);

impl Keys {
    /// Ids must stay below this, which leaves room for a batch.
    pub const MAX_GROUPS: usize = 1 << 31;

    pub fn new<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        let keys = types.into_iter().enumerate().map(|(at, ty)| Key::new(ty, at == 0));
        Ok(Self(keys.collect::<Result<_>>()?))
    }

    /// Fills `ids` with the group of each row. Groups are numbered as they first appear.
    pub fn intern(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        ids: &mut Vec<usize>,
    ) -> Result<()> {
        ids.clear();
        ids.resize(rows, 0);
        let mut parents = 1;
        for (at, (key, column)) in self.0.iter_mut().zip(columns).enumerate() {
            let column = key.form.store(column)?;
            if at > 0 && key.level.len() == 0 {
                key.level = later_level(&column);
            }
            key.level.intern(&column, ids, parents);
            parents = key.level.len();
        }
        Ok(())
    }

    /// Without keys there is one group, even of no rows.
    pub fn groups(&self) -> usize {
        self.0.last().map_or(1, |key| key.level.len())
    }

    pub fn is_direct(&self) -> bool {
        self.0.first().is_some_and(|key| key.level.is_direct())
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|key| key.level.bytes()).sum()
    }

    /// The keys of all groups.
    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        let groups = self.groups();
        let (mut columns, mut rows) = (Vec::new(), None::<UInt32Array>);
        for Key { data_type, form, level } in self.0.into_iter().rev() {
            let (stored, parents) = level.finish(form.stored_type(&data_type))?;
            let (values, parents) = (form.restore(stored, &data_type)?, UInt32Array::from(parents));
            // A level with as many pairs as there are groups has them in the same order.
            let picked = rows.filter(|_| values.len() < groups);
            rows = Some(match &picked {
                Some(rows) if !parents.is_empty() => {
                    take(&parents, rows, None)?.as_primitive().clone()
                }
                _ => parents,
            });
            columns
                .push(picked.map_or(Ok(Arc::clone(&values)), |rows| take(&values, &rows, None))?);
        }
        columns.reverse();
        Ok(columns)
    }
}
