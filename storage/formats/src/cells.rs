//! Cuts the stored bytes of rows and nested values into those of their parts, a column at a time.

use arrow::array::{ArrayRef, Int8Array, NullBufferBuilder};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use skep_model::{Column, HiveType, Result, error};

use crate::arrays::{self, Repeated};
use crate::scan::in_column;

/// The stored bytes of one value, or NULL.
pub(crate) type Cell<'a> = Option<&'a [u8]>;

/// Gathers the cells of the wanted fields of rows or structs.
pub(crate) struct Columns<'a, 'w> {
    wanted: &'w [usize],
    row: Vec<Cell<'a>>,
    columns: Vec<Vec<Cell<'a>>>,
}

impl<'a, 'w> Columns<'a, 'w> {
    pub fn new(width: usize, wanted: &'w [usize], rows: usize) -> Self {
        let columns = wanted.iter().map(|_| Vec::with_capacity(rows)).collect();
        Self { wanted, row: vec![None; width], columns }
    }

    /// `split` finds the first `width` fields of a row. Those that it leaves alone are NULL.
    #[inline]
    pub fn push(&mut self, split: impl FnOnce(&mut [Cell<'a>]) -> Result<()>) -> Result<()> {
        split(&mut self.row)?;
        for (column, &index) in self.columns.iter_mut().zip(self.wanted) {
            column.push(self.row[index].take());
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Vec<Cell<'a>>> {
        self.columns
    }
}

/// The cells of the `wanted` fields, as [`Columns`] gathers them. Those of a NULL are NULL.
#[inline]
pub(crate) fn fields<'a>(
    parents: impl ExactSizeIterator<Item = Cell<'a>>,
    width: usize,
    wanted: &[usize],
    mut split: impl FnMut(&'a [u8], &mut [Cell<'a>]) -> Result<()>,
) -> Result<Vec<Vec<Cell<'a>>>> {
    let mut columns = Columns::new(width, wanted, parents.len());
    for parent in parents {
        columns.push(|row| parent.map_or(Ok(()), |bytes| split(bytes, row)))?;
    }
    Ok(columns.finish())
}

/// The `wanted` columns of some records. `split` is asked for no field after the last of them.
#[inline]
pub(crate) fn rows<'a>(
    records: &[&'a [u8]],
    columns: &[Column],
    wanted: &[usize],
    split: impl FnMut(&'a [u8], &mut [Cell<'a>]) -> Result<()>,
    parse: impl Fn(&[Cell<'a>], &HiveType) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    let width = wanted.last().map_or(0, |last| last + 1);
    let cells = fields(records.iter().copied().map(Some), width, wanted, split)?;
    let column = |(cells, &index): (&Vec<_>, &usize)| {
        let Column { name, ty, .. } = &columns[index];
        parse(cells, ty).map_err(|error| in_column(error, name))
    };
    cells.iter().zip(wanted).map(column).collect()
}

/// A column of the struct type `ty`, whose fields are found by `split` and parsed by `parse`.
pub(crate) fn structs<'a>(
    cells: &[Cell<'a>],
    ty: &HiveType,
    split: impl FnMut(&'a [u8], &mut [Cell<'a>]) -> Result<()>,
    parse: impl Fn(&[Cell<'a>], &HiveType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let HiveType::Struct(types) = ty else { return Err(error!(Internal, "{ty} is no struct")) };
    let all: Vec<_> = (0..types.len()).collect();
    let columns = fields(cells.iter().copied(), all.len(), &all, split)?;
    let columns = columns.iter().zip(types).map(|(cells, (_, ty))| parse(cells, ty));
    arrays::structs(ty, columns.collect::<Result<_>>()?, nulls(cells), cells.len())
}

pub(crate) fn nulls(cells: &[Cell]) -> Option<NullBuffer> {
    cells.contains(&None).then(|| cells.iter().map(Option::is_some).collect())
}

/// A column of the union type `ty`, from the tag and the cell of each row.
pub(crate) fn unions<'a>(
    tagged: &[Option<(u8, Cell<'a>)>],
    ty: &HiveType,
    parse: impl Fn(&[Cell<'a>], &HiveType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let HiveType::Union(choices) = ty else { return Err(error!(Internal, "{ty} is no union")) };
    let known = |(tag, _)| i8::try_from(tag).ok().filter(|&tag| (tag as usize) < choices.len());
    let tags: Int8Array = tagged.iter().map(|row| row.and_then(known)).collect();
    let choice = |(own, ty)| {
        let cells = tagged.iter().map(|row| row.filter(|&(tag, _)| usize::from(tag) == own)?.1);
        parse(&cells.collect::<Vec<_>>(), ty)
    };
    arrays::unions(ty, tags, choices.iter().enumerate().map(choice).collect::<Result<_>>()?)
}

/// The items of all of a column's arrays, or the entries of its maps.
pub(crate) struct Collections<T> {
    items: Vec<T>,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
}

impl<T> Collections<T> {
    /// `split` appends the items of one cell.
    pub fn split<'a>(
        cells: &[Cell<'a>],
        mut split: impl FnMut(&'a [u8], &mut Vec<T>) -> Result<()>,
    ) -> Result<Self> {
        let (mut items, mut offsets) = (Vec::new(), vec![0]);
        let mut nulls = NullBufferBuilder::new(cells.len());
        for cell in cells {
            if let Some(bytes) = cell {
                split(bytes, &mut items)?;
            }
            let too_many = |_| error!(Limit, "a batch of arrays or maps has over 2^31 items");
            offsets.push(items.len().try_into().map_err(too_many)?);
            nulls.append(cell.is_some());
        }
        Ok(Self { items, offsets: OffsetBuffer::new(offsets.into()), nulls: nulls.finish() })
    }

    pub fn into_list(self, parse: impl FnOnce(&[T]) -> Result<ArrayRef>) -> Result<ArrayRef> {
        arrays::list(self.offsets, parse(&self.items)?, self.nulls)
    }
}

impl<T> Collections<(T, T)> {
    pub fn into_map(
        self,
        repeated: Repeated,
        parse_keys: impl FnOnce(&[T]) -> Result<ArrayRef>,
        parse_values: impl FnOnce(&[T]) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let (keys, values): (Vec<_>, Vec<_>) = self.items.into_iter().unzip();
        arrays::map(
            self.offsets,
            [parse_keys(&keys)?, parse_values(&values)?],
            self.nulls,
            repeated,
        )
    }
}
