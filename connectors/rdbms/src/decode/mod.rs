//! From a database's rows to batches of Hive's types. A value that its type cannot hold is an
//! error that names its row, and never a NULL.

mod column;
pub(crate) mod time;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt, stream};
use skep_expr::Zone;
use skep_extension::Batches;
use skep_model::{Column, Error, HiveType, Result, bail, error};

use self::column::Builder;
pub(crate) use self::column::boolean;
use crate::db::{Field, Link};

pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// Refuses a type that no value of `field` can be given.
pub(crate) fn check_mapping(field: &Field, to: &HiveType) -> Result<()> {
    use HiveType::*;
    let is_possible = match (&field.ty, to) {
        (_, Void | IntervalDayTime | IntervalYearMonth) => false,
        (_, to) if to.is_nested() => false,
        (String, _) | (_, String | Varchar(_) | Char(_)) | (Binary, Binary) => true,
        (_, Date | Timestamp | TimestampLocalTz) => field.is_temporal(),
        (Binary, _) | (_, Binary) => false,
        (Boolean, to) => to.is_integer() || *to == Boolean,
        (_, to) => !field.is_temporal() || *to == BigInt,
    };
    if !is_possible {
        bail!(TypeMismatch, "Column {} is {}, and cannot be read as {to}", field.name, field.ty);
    }
    Ok(())
}

/// The start of a value, for a message.
pub(crate) fn excerpt(value: &[u8]) -> String {
    const LONGEST: usize = 60;
    let start = String::from_utf8_lossy(&value[..value.len().min(LONGEST)]);
    format!("'{}{}'", start.escape_debug(), if value.len() > LONGEST { "..." } else { "" })
}

/// One query, and what its rows are to become.
#[derive(Clone)]
pub(crate) struct Reading {
    pub select: String,
    /// Names the rows in an error.
    pub subject: String,
    pub columns: Vec<(Field, HiveType)>,
    pub zone: Zone,
    /// What to do about a value that does not fit, with `{}` for its column.
    pub remedy: &'static str,
}

impl Reading {
    /// The query runs while the stream is polled, and ends if it is dropped.
    pub fn start(self, mut link: Box<dyn Link>) -> Batches {
        let Self { select, subject, columns, zone, remedy } = self;
        let named: Vec<_> =
            columns.iter().map(|(field, ty)| Column::new(&field.name, ty.clone())).collect();
        let builders =
            columns.into_iter().map(|(field, ty)| Builder::new(field, ty, zone)).collect();
        let (sender, batches) = mpsc::channel(0);
        let schema = Column::schema(&named);
        let (next, rows, bytes, before, first_cell) = Default::default();
        let feed = Feed {
            builders,
            schema,
            subject,
            remedy,
            sender,
            next,
            rows,
            bytes,
            before,
            first_cell,
        };
        let reading = async move { link.read(&select, feed).await.err().map(Err) };
        stream::select(batches.map(Ok), reading.into_stream().flat_map(stream::iter)).boxed()
    }
}

/// Where a driver puts rows, a cell at a time.
pub(crate) struct Feed {
    builders: Vec<Builder>,
    schema: SchemaRef,
    subject: String,
    remedy: &'static str,
    sender: mpsc::Sender<RecordBatch>,
    /// The column of the next cell.
    next: usize,
    rows: usize,
    bytes: usize,
    /// How many rows have been sent.
    before: usize,
    /// That of the current row. It is most often the key.
    first_cell: Vec<u8>,
}

impl Feed {
    /// Whether the next cell is of a binary column.
    pub fn wants_bytes(&self) -> bool {
        self.builders.get(self.next).is_some_and(|builder| builder.from.ty == HiveType::Binary)
    }

    /// With no column wanted, the query has one whose cells are dropped.
    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) -> Result<()> {
        let value = cell.unwrap_or(b"NULL");
        if self.next == 0 {
            self.first_cell.clear();
            self.first_cell.extend_from_slice(&value[..value.len().min(64)]);
        }
        if self.builders.get_mut(self.next).is_some_and(|builder| builder.push(cell).is_none()) {
            return Err(self.misfit(value));
        }
        self.next += 1;
        self.bytes += value.len();
        Ok(())
    }

    #[cold]
    fn misfit(&self, value: &[u8]) -> Error {
        let (Builder { from: Field { name, .. }, to, .. }, key) =
            (&self.builders[self.next], &self.builders[0].from.name);
        let (row, subject, first) =
            (self.before + self.rows + 1, &self.subject, excerpt(&self.first_cell));
        let place = format!("Row {row} of {subject}, where {key} is {first}");
        if to.is_text() && str::from_utf8(value).is_err() {
            return error!(
                Data,
                "{place}: column {name} has {}, which is not UTF-8",
                excerpt(value)
            );
        }
        error!(Data, "{place}: column {name} has {}, which {to} cannot hold", excerpt(value))
            .with_hint(self.remedy.replace("{}", name))
    }

    /// Tells whether it is time to [`send`](Self::send).
    #[inline]
    pub fn end_row(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.next) != self.builders.len().max(1) {
            bail!(Data, "The columns of {} changed while it was being read", self.subject);
        }
        self.rows += 1;
        Ok(self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES)
    }

    /// Says how far the rows had come when the database failed.
    pub fn broken(&self, error: Error) -> Error {
        error.context(format!(
            "Reading {} failed after {} rows",
            self.subject,
            self.before + self.rows
        ))
    }

    /// Hands on the rows so far. Call it at the end as well.
    pub async fn send(&mut self) -> Result<()> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let columns = self.builders.iter_mut().map(Builder::finish).collect();
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        (self.before, self.rows, self.bytes) = (self.before + self.rows, 0, 0);
        self.sender
            .send(batch)
            .await
            .map_err(|_| error!(Cancelled, "The rows are no longer wanted"))
    }
}
