//! RCFile: groups of rows, in which each column's cells lie together.
//!
//! A group's key gives its number of rows and, for each column, its size and the lengths of its
//! cells. Among those lengths, a negative number repeats the one before it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::{Buf, Bytes};
use skep_model::{Error, Result};

use super::header::Header;
use super::segments::MARKER_FOLLOWS;
use super::{Marker, Segments, new_marker};
use crate::class;
use crate::compression::Codec;
use crate::file::{File, check_length, damaged};
use crate::scan::{Container, Decoder, Request, in_column};
use crate::serdes::{ColumnSerde, resolve_columnar};
use crate::settings::Settings;
use crate::values::Values;
use crate::varint::{put_hadoop, put_text, take_hadoop, take_text};
use crate::writer::Encoder;

const COLUMN_COUNT: &str = "hive.io.rcfile.column.number";
/// As in Hive.
const GROUP_BYTES: usize = 4 << 20;
const SAMPLED_ROWS: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct RcFile {
    pub serde: Arc<dyn ColumnSerde>,
    pub settings: Settings,
}

impl RcFile {
    fn open(&self, file: &File, range: &Range<u64>, wanted: Vec<usize>) -> Result<Groups> {
        let mut input = file.reader(0);
        let Header { codec, metadata, .. } = Header::read(&mut input)?;
        let width = metadata.get(COLUMN_COUNT).and_then(|count| count.parse().ok());
        let width = width.ok_or_else(|| damaged("its header does not count its columns"))?;
        let segments = Segments::new(input, range)?;
        Ok(Groups { segments, codec, width, wanted, rows: 0, columns: Vec::new() })
    }

    /// Whether a file's first numbers are text, and cannot be what the table's SerDe wrote.
    ///
    /// A file does not name its SerDe, and Hive changed its default from text to binary. So
    /// `STORED AS RCFILE` meets both kinds, and Hive reads one of them as nonsense.
    fn holds_text(&self, file: &File) -> Result<bool> {
        let columns = &self.settings.columns;
        let numbers = (0..columns.len()).filter(|&index| columns[index].ty.is_numeric());
        let numbers: Vec<_> = numbers.collect();
        let mut groups = self.open(file, &(0..u64::MAX), numbers.clone())?;
        let Some((_, sample)) = groups.next(SAMPLED_ROWS)? else { return Ok(false) };
        let is_text = |cell: &&[u8]| cell.iter().all(u8::is_ascii_graphic);
        let is_unreadable = |(cells, &at): (&Vec<_>, &usize)| {
            self.serde.decode_cells(cells, &columns[at].ty).is_err()
        };
        Ok(sample.iter().flatten().all(is_text) && sample.iter().zip(&numbers).any(is_unreadable))
    }
}

impl Container for RcFile {
    fn name(&self) -> &'static str {
        "rcfile"
    }

    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>> {
        let mut format = self.clone();
        if self.holds_text(&file)? {
            format.serde = resolve_columnar(class::COLUMNAR_SERDE, &self.settings)?;
        }
        let groups = self.open(&file, &request.range, request.projection.clone())?;
        Ok(Box::new(RcDecoder { format, request, groups }))
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        let (codec, marker) = (Codec::of_output(&self.settings.context)?, new_marker());
        let width = self.settings.columns.len();
        let metadata = [(COLUMN_COUNT.into(), width.to_string())].into();
        Ok(Box::new(RcEncoder {
            header: Header { codec, metadata, ..Header::default() }.to_bytes(&marker),
            format: self.clone(),
            codec,
            marker,
            rows: 0,
            columns: vec![WrittenColumn::default(); width],
        }))
    }
}

struct RcDecoder {
    format: RcFile,
    request: Request,
    groups: Groups,
}

struct Groups {
    segments: Segments,
    codec: Option<Codec>,
    width: usize,
    /// In ascending order.
    wanted: Vec<usize>,
    /// What is left of the current group: its rows, and the wanted columns that the file has.
    rows: usize,
    columns: Vec<StoredColumn>,
}

struct StoredColumn {
    cells: Bytes,
    /// How many bytes of `cells` have been handed out.
    taken: usize,
    lengths: Bytes,
    length: usize,
    repeats: u64,
}

fn bad_key() -> Error {
    damaged("the lengths in a group of rows do not add up")
}

impl StoredColumn {
    /// `is_last` if no rows of the group come after these.
    fn take(&mut self, rows: usize, is_last: bool) -> Option<Vec<&[u8]>> {
        let (mut lengths, mut rest) = (&self.lengths[..], &self.cells[self.taken..]);
        let mut cells = Vec::with_capacity(rows);
        while cells.len() < rows {
            if self.repeats == 0 {
                match take_hadoop(&mut lengths)? {
                    run @ ..0 => self.repeats = !run as u64,
                    length => (self.length, self.repeats) = (length as usize, 1),
                }
                continue;
            }
            self.repeats -= 1;
            cells.push(rest.split_off(..self.length)?);
        }
        self.taken = self.cells.len() - rest.len();
        self.lengths.advance(self.lengths.len() - lengths.len());
        (!is_last || rest.is_empty() && self.repeats == 0).then_some(cells)
    }
}

type Cells<'a> = Vec<&'a [u8]>;

impl Groups {
    /// A count of up to `limit` rows, and their cells in each wanted column that the file has.
    fn next(&mut self, limit: usize) -> Result<Option<(usize, Vec<Cells<'_>>)>> {
        while self.rows == 0 {
            let Some(length) = self.segments.record_length()? else { return Ok(None) };
            self.read_group(length)?;
        }
        let rows = self.rows.min(limit);
        self.rows -= rows;
        let columns = self.columns.iter_mut().map(|column| column.take(rows, self.rows == 0));
        Ok(Some((rows, columns.collect::<Option<_>>().ok_or_else(bad_key)?)))
    }

    fn read_group(&mut self, record_length: usize) -> Result<()> {
        let input = &mut self.segments.input;
        let plain_key_length = check_length(i32::from_be_bytes(input.array()?))?;
        let key_length = check_length(i32::from_be_bytes(input.array()?))?;
        let plain = |bytes: Bytes| match self.codec {
            Some(codec) => codec.decompress(&bytes),
            None => Ok(bytes),
        };
        let key = plain(input.bytes(key_length)?)?;
        let mut values =
            input.bytes(record_length.checked_sub(plain_key_length).ok_or_else(bad_key)?)?;

        let mut rest = &key[..];
        let count = |rest: &mut &[u8]| check_length(take_hadoop(rest).ok_or_else(bad_key)?);
        self.rows = count(&mut rest)?;
        self.columns.clear();
        for index in 0..self.width {
            let (size, _plain_size) = (count(&mut rest)?, count(&mut rest)?);
            let lengths = take_text(&mut rest).filter(|_| size <= values.len());
            let lengths = key.slice_ref(lengths.ok_or_else(bad_key)?);
            let cells = values.split_to(size);
            if self.wanted.binary_search(&index).is_ok() {
                let cells = plain(cells)?;
                self.columns.push(StoredColumn { cells, taken: 0, lengths, length: 0, repeats: 0 });
            }
        }
        if values.is_empty() { Ok(()) } else { Err(bad_key()) }
    }
}

impl Decoder for RcDecoder {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some((rows, columns)) = self.groups.next(self.request.batch_size)? else {
            return Ok(None);
        };
        let RcFile { serde, settings } = &self.format;
        let decode = |(cells, &index): (&Cells, &usize)| {
            let column = &settings.columns[index];
            serde.decode_cells(cells, &column.ty).map_err(|error| in_column(error, &column.name))
        };
        let decode = |wanted: &[usize]| columns.iter().zip(wanted).map(decode).collect();
        self.request.batch_by_position(rows, settings, decode).map(Some)
    }
}

struct RcEncoder {
    format: RcFile,
    codec: Option<Codec>,
    marker: Marker,
    /// Empty once it has been written.
    header: Vec<u8>,
    rows: usize,
    columns: Vec<WrittenColumn>,
}

#[derive(Clone, Default)]
struct WrittenColumn {
    cells: Vec<u8>,
    lengths: Vec<u8>,
    length: Option<usize>,
    repeats: i64,
}

impl WrittenColumn {
    #[inline]
    fn add_length(&mut self, length: usize) {
        if self.length.replace(length) == Some(length) {
            self.repeats += 1;
        } else {
            self.end_run();
            put_hadoop(length as i64, &mut self.lengths);
        }
    }

    #[inline]
    fn end_run(&mut self) {
        if self.repeats > 0 {
            put_hadoop(!std::mem::take(&mut self.repeats), &mut self.lengths);
        }
    }
}

impl Encoder for RcEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let RcFile { serde, settings } = &self.format;
        let values = Values::of_batch(batch, &settings.columns);
        for ((written, values), column) in
            self.columns.iter_mut().zip(values).zip(&*settings.columns)
        {
            for row in 0..batch.num_rows() {
                let start = written.cells.len();
                let encoded = serde.encode_cell(&values, row, &mut written.cells);
                encoded.map_err(|error| in_column(error, &column.name))?;
                written.add_length(written.cells.len() - start);
            }
        }
        self.rows += batch.num_rows();
        // Columns of NULLs take no room, yet a count of rows has only 31 bits.
        if self.buffered_bytes().max(self.rows) >= GROUP_BYTES { self.flush(out) } else { Ok(()) }
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.header);
        if self.rows == 0 {
            return Ok(());
        }
        let stored = |plain: Vec<u8>| match self.codec {
            Some(codec) => codec.compress(&plain),
            None => Ok(plain),
        };
        let (mut key, mut values) = (Vec::new(), Vec::new());
        put_hadoop(std::mem::take(&mut self.rows) as i64, &mut key);
        for mut column in self.columns.iter_mut().map(std::mem::take) {
            column.end_run();
            let (plain_size, cells) = (column.cells.len(), stored(column.cells)?);
            put_hadoop(cells.len() as i64, &mut key);
            put_hadoop(plain_size as i64, &mut key);
            put_text(&column.lengths, &mut key);
            values.push(cells);
        }
        let (plain_key_length, key) = (key.len(), stored(key)?);
        let record_length = plain_key_length + values.iter().map(Vec::len).sum::<usize>();
        out.reserve(record_length + 64);
        out.extend(MARKER_FOLLOWS.to_be_bytes());
        out.extend(self.marker);
        for length in [record_length, plain_key_length, key.len()] {
            out.extend((length as u32).to_be_bytes());
        }
        out.extend(key);
        values.into_iter().for_each(|cells| out.extend(cells));
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.cells.len() + column.lengths.len()).sum()
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)
    }
}
