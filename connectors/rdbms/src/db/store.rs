//! Rows on their way into a database, and writing them with INSERT and UPDATE.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use skep_model::{Error, Result};

use super::{Dialect, Field, Parameter, Relation};

/// Rows are handed on once they take this much. MySQL's packets may be limited to 4 MiB.
const CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct Target {
    pub table: Relation,
    /// One for each cell of a row.
    pub fields: Vec<Field>,
    pub mode: Mode,
    /// The places of the columns that find the row to update.
    pub keys: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Insert,
    /// A row that matches none is left out.
    Update,
    Upsert,
}

/// Consecutive rows of one file or query.
pub(crate) struct Rows {
    pub origin: Origin,
    /// What is appended here becomes the next cell.
    pub bytes: Vec<u8>,
    /// Where each cell ends, and whether it has a value.
    cells: Vec<(usize, bool)>,
    width: usize,
}

#[derive(Clone)]
pub(crate) struct Origin {
    pub name: Arc<str>,
    /// How many of its rows came before these.
    pub before: u64,
}

impl Origin {
    /// Names a row, counted from 0 among these, in an error about it.
    pub fn blame(&self, row: u64, error: Error) -> Error {
        error.context(format!("Row {} of {}", self.before + row + 1, self.name))
    }
}

impl Rows {
    pub fn new(name: Arc<str>, width: usize) -> Self {
        Self { origin: Origin { name, before: 0 }, bytes: Vec::new(), cells: Vec::new(), width }
    }

    #[inline]
    pub fn end_cell(&mut self, has_value: bool) {
        self.cells.push((self.bytes.len(), has_value));
    }

    /// The number of whole rows.
    pub fn len(&self) -> usize {
        self.cells.len() / self.width
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.cells.len() >= CHUNK_BYTES
    }

    /// Hands on these rows, and leaves room for those that follow them.
    pub fn take(&mut self) -> Self {
        let before = self.origin.before + self.len() as u64;
        let next = Self {
            origin: Origin { name: self.origin.name.clone(), before },
            bytes: Vec::with_capacity(self.bytes.len().min(2 * CHUNK_BYTES)),
            cells: Vec::with_capacity(self.cells.len()),
            width: self.width,
        };
        std::mem::replace(self, next)
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> Option<&[u8]> {
        let index = row * self.width + column;
        let start = index.checked_sub(1).map_or(0, |before| self.cells[before].0);
        let (end, has_value) = self.cells[index];
        has_value.then(|| &self.bytes[start..end])
    }
}

/// A connection that runs statements with parameters.
#[async_trait]
pub(super) trait Statements: Send {
    /// Gives the number of rows that the statement matched.
    async fn execute(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<u64>;
}

impl Target {
    pub(super) fn key_fields(&self) -> impl Iterator<Item = &Field> {
        self.keys.iter().map(|&key| &self.fields[key])
    }

    /// The places of the columns that an update sets. With none but keys, it sets those.
    pub(super) fn assigned(&self) -> Vec<usize> {
        let others: Vec<_> = (0..self.fields.len()).filter(|at| !self.keys.contains(at)).collect();
        if others.is_empty() { self.keys.clone() } else { others }
    }

    fn insert(&self, dialect: Dialect, rows: usize) -> String {
        let (table, names) = (dialect.table(&self.table), dialect.names(&self.fields));
        let row = format!("({})", vec!["?"; self.fields.len()].join(", "));
        format!("INSERT INTO {table} ({names}) VALUES {}", vec![row; rows].join(", "))
    }

    /// An UPDATE, and the column of each of its parameters.
    fn update(&self, dialect: Dialect) -> (String, Vec<usize>) {
        let equate = |places: &[usize], separator| {
            let each =
                places.iter().map(|&at| format!("{} = ?", dialect.name(&self.fields[at].name)));
            each.collect::<Vec<_>>().join(separator)
        };
        let (table, assigned) = (dialect.table(&self.table), self.assigned());
        let (values, matches) = (equate(&assigned, ", "), equate(&self.keys, " AND "));
        (
            format!("UPDATE {table} SET {values} WHERE {matches}"),
            [assigned, self.keys.clone()].concat(),
        )
    }

    fn parameters<'a>(
        &'a self,
        rows: &'a Rows,
        range: Range<usize>,
        columns: &[usize],
    ) -> Vec<Parameter<'a>> {
        let row = |row| columns.iter().map(move |&at| (&self.fields[at], rows.cell(row, at)));
        range.flat_map(row).collect()
    }
}

/// Inserts up to `most` rows a statement, each of which ends with `suffix`.
pub(super) async fn insert(
    link: &mut dyn Statements,
    dialect: Dialect,
    target: &Target,
    mut input: BoxStream<'_, Result<Rows>>,
    (most, suffix): (usize, &str),
) -> Result<u64> {
    const MAX_PARAMETERS: usize = 30_000;
    let all: Vec<_> = (0..target.fields.len()).collect();
    let most = most.min(MAX_PARAMETERS / all.len()).max(1);
    // With powers of two, few statements are prepared.
    let statements: Vec<_> =
        (0..=most.ilog2()).map(|n| target.insert(dialect, 1 << n) + suffix).collect();
    let mut count = 0;
    while let Some(rows) = input.try_next().await? {
        let mut start = 0;
        while start < rows.len() {
            let power = most.min(rows.len() - start).ilog2() as usize;
            let range = start..start + (1 << power);
            start = range.end;
            let parameters = target.parameters(&rows, range.clone(), &all);
            let Err(error) = link.execute(&statements[power], &parameters).await else { continue };
            if power == 0 {
                return Err(rows.origin.blame(range.start as u64, error));
            }
            // The transaction will be rolled back, so its rows may be tried one by one.
            for row in range {
                let parameters = target.parameters(&rows, row..row + 1, &all);
                let tried = link.execute(&statements[0], &parameters).await;
                tried.map_err(|error| rows.origin.blame(row as u64, error))?;
            }
            return Err(error);
        }
        count += rows.len() as u64;
    }
    Ok(count)
}

/// Updates a row at a time, and for [`Mode::Upsert`] inserts those that match none.
pub(super) async fn update(
    link: &mut dyn Statements,
    dialect: Dialect,
    target: &Target,
    mut input: BoxStream<'_, Result<Rows>>,
) -> Result<u64> {
    let (insert, all) = (target.insert(dialect, 1), Vec::from_iter(0..target.fields.len()));
    let ((update, columns), mut count) = (target.update(dialect), 0);
    while let Some(rows) = input.try_next().await? {
        for row in 0..rows.len() {
            let blame = |error| rows.origin.blame(row as u64, error);
            let parameters = target.parameters(&rows, row..row + 1, &columns);
            if link.execute(&update, &parameters).await.map_err(blame)? == 0
                && target.mode == Mode::Upsert
            {
                let parameters = target.parameters(&rows, row..row + 1, &all);
                link.execute(&insert, &parameters).await.map_err(blame)?;
            }
        }
        count += rows.len() as u64;
    }
    Ok(count)
}
