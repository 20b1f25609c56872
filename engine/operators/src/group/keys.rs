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
    position: usize,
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

/// What the first rows tell of a column.
struct Sample {
    /// A first level of their values.
    values: Box<dyn Level>,
    rows: usize,
    /// An estimate of how many values there are.
    variety: usize,
}

impl Sample {
    fn of(column: &ArrayRef) -> Self {
        const ROWS: usize = 1024;
        let (mut values, rows) = (level(column.data_type(), true), column.len().min(ROWS));
        let column = column.slice(0, rows);
        values.intern(&column, &mut vec![0; rows], 1);
        // Among `n` draws from `d` values, about `n² / 2d` are repeats.
        let repeats = (rows - column.null_count()).saturating_sub(values.len());
        let variety = values.len().max(values.len().pow(2) / (2 * repeats + 1));
        // Whole numbers are the quickest to look up, and often an id from which other keys follow.
        let variety = if column.data_type().is_integer() { 4 * variety } else { variety };
        Self { values, rows, variety }
    }

    fn later_level(self, data_type: &DataType) -> Box<dyn Level> {
        match self.values.is_direct() || self.values.len() <= self.rows / 2 {
            true => Box::new(Coded::new(self.values)),
            false => level(data_type, false),
        }
    }
}

impl Key {
    fn new(position: usize, data_type: &DataType) -> Result<Self> {
        let form = match data_type {
            _ if data_type.is_primitive() => Form::Itself,
            DataType::Utf8View => Form::Itself,
            DataType::Boolean => Form::Cast(DataType::Int8),
            DataType::Binary => Form::Cast(DataType::BinaryView),
            _ => Form::Rows(RowConverter::new(vec![SortField::new(data_type.clone())])?),
        };
        let level = level(form.stored_type(data_type), true);
        Ok(Self { position, data_type: data_type.clone(), form, level })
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

/// It is fastest with the key that has the most values first, and the first rows may overrule that.
pub(crate) struct Keys(Vec<Key>);

impl Keys {
    /// Ids must stay below this, which leaves room for a batch.
    pub const MAX_GROUPS: usize = 1 << 31;

    pub fn new<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        let keys = types.into_iter().enumerate().map(|(at, ty)| Key::new(at, ty));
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
        if self.0.len() > 1 && self.groups() == 0 {
            self.arrange(columns)?;
        }
        for key in &mut self.0 {
            key.level.intern(&key.form.store(&columns[key.position])?, ids, parents);
            parents = key.level.len();
        }
        Ok(())
    }

    /// Brings forward a key that has far more values than those before it, and chooses the levels.
    fn arrange(&mut self, columns: &[ArrayRef]) -> Result<()> {
        const FAR_MORE: usize = 8;
        let mut keys = Vec::new();
        for key in std::mem::take(&mut self.0) {
            keys.push((Sample::of(&key.form.store(&columns[key.position])?), key));
        }
        while let Some(most) = keys.iter().map(|(sample, _)| sample.variety).max() {
            let next = keys.iter().position(|(sample, _)| FAR_MORE * sample.variety >= most);
            let (sample, mut key) = keys.remove(next.unwrap_or(0));
            let stored = key.form.stored_type(&key.data_type);
            key.level =
                if self.0.is_empty() { level(stored, true) } else { sample.later_level(stored) };
            self.0.push(key);
        }
        Ok(())
    }

    /// Without keys there is one group, even of no rows.
    pub fn groups(&self) -> usize {
        self.0.last().map_or(1, |key| key.level.len())
    }

    /// Whether the first key is looked up by position.
    pub fn is_direct(&self) -> bool {
        self.0.first().is_some_and(|key| key.level.is_direct())
    }

    /// Whether most groups took a look-up in a hash table.
    pub fn is_mostly_hashed(&self) -> bool {
        2 * self.0.iter().map(|key| key.level.hashed()).sum::<usize>() > self.groups()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|key| key.level.bytes()).sum()
    }

    /// The keys of all groups.
    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        let groups = self.groups();
        let (mut columns, mut rows) = (Vec::new(), None::<UInt32Array>);
        for Key { position, data_type, form, level } in self.0.into_iter().rev() {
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
            let values =
                picked.map_or(Ok(Arc::clone(&values)), |rows| take(&values, &rows, None))?;
            columns.push((position, values));
        }
        columns.sort_unstable_by_key(|column| column.0);
        Ok(columns.into_iter().map(|column| column.1).collect())
    }
}
