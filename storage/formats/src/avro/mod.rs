//! Avro's container files, as `AvroSerDe` reads and writes them.
//!
//! A file has the schema that it was written with, and is read under the table's: the one in
//! `avro.schema.literal`, or else one made from the table's columns.

mod codec;
mod read;
mod schema;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use skep_model::{Column, Result, bail};

use self::codec::BlockCodec;
use self::read::Reader;
use self::schema::{Field, Schema};
use self::write::{put_bytes, put_record};
use crate::arrays::utf8;
use crate::calendar::{Clock, LEGACY_ZONE_CONVERSION, WRITER_ZONE};
use crate::containers::{BATCH_BYTES, Marker, Segments, new_marker};
use crate::evolution::{Matching, convert};
use crate::file::{File, FileReader, check_length, damaged};
use crate::scan::{Container, Decoder, Request};
use crate::settings::Settings;
use crate::values::Values;
use crate::varint::{put_signed, take_signed};
use crate::writer::Encoder;
use crate::{AVRO_SCHEMA_LITERAL, cells};

pub(crate) const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA: &str = "avro.schema";
const CODEC: &str = "avro.codec";
const PROLEPTIC: &str = "writer.proleptic";

/// The columns of a table that has this schema, or else those that it declares as Avro holds them.
pub(crate) fn columns(literal: Option<&str>, declared: &[Column]) -> Result<Vec<Column>> {
    let column = |Field { name, schema, doc, .. }: &Field| Column {
        name: name.to_lowercase(),
        ty: schema.ty.clone(),
        comment: doc.clone(),
    };
    Ok(Schema::parse(schema_text(literal, declared)?.as_bytes())?
        .fields()
        .iter()
        .map(column)
        .collect())
}

pub(crate) fn stored_columns(file: &File) -> Result<Vec<Column>> {
    columns(Some(written_schema(&read_metadata(&mut file.reader(0))?)?), &[])
}

fn written_schema(metadata: &HashMap<String, String>) -> Result<&str> {
    metadata.get(SCHEMA).map(String::as_str).ok_or_else(|| damaged("its header has no schema"))
}

fn schema_text(literal: Option<&str>, columns: &[Column]) -> Result<String> {
    match literal.filter(|literal| *literal != "none") {
        Some(literal) => Ok(literal.into()),
        None => schema::text_of(columns),
    }
}

#[derive(Debug)]
pub(crate) struct Avro {
    pub settings: Settings,
}

impl Avro {
    fn schema_text(&self, columns: &[Column]) -> Result<String> {
        schema_text(self.settings.property(AVRO_SCHEMA_LITERAL), columns)
    }

    fn clock(&self, metadata: &HashMap<String, String>) -> Result<Clock> {
        let get = |key: &str| metadata.get(key).map(String::as_str);
        let context = &self.settings.context;
        let is_proleptic = match (get(PROLEPTIC), get("org.apache.spark.version")) {
            (Some(label), _) => label == "true",
            (_, Some(spark)) => {
                !spark.starts_with("2.") && get("org.apache.spark.legacyDateTime").is_none()
            }
            _ => context.flag("hive.avro.proleptic.gregorian.default", false),
        };
        if get(WRITER_ZONE).is_none() && context.flag("hive.avro.timestamp.skip.conversion", false)
        {
            return Ok(Clock::wall(!is_proleptic));
        }
        let is_legacy = context.flag("hive.avro.timestamp.legacy.conversion.enabled", true);
        Clock::labelled(!is_proleptic, get, self.settings.options.zone, is_legacy)
    }
}

fn read_bytes(input: &mut FileReader) -> Result<Bytes> {
    let length = input.number(take_signed)?;
    input.bytes(check_length(length)?)
}

fn read_metadata(input: &mut FileReader) -> Result<HashMap<String, String>> {
    if input.array::<4>()? != MAGIC {
        return Err(damaged("it does not start as an Avro file does"));
    }
    let text = |input: &mut FileReader| read_bytes(input).map(|bytes| utf8(&bytes).into_owned());
    let mut metadata = HashMap::new();
    loop {
        let count = input.number(take_signed)?;
        match count {
            0 => return Ok(metadata),
            ..0 => _ = input.number(take_signed)?,
            _ => {}
        }
        for _ in 0..count.unsigned_abs() {
            metadata.insert(text(input)?, text(input)?);
        }
    }
}

impl Container for Avro {
    fn name(&self) -> &'static str {
        "avro"
    }

    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>> {
        let mut input = file.reader(0);
        let metadata = read_metadata(&mut input)?;
        let written = written_schema(&metadata)?;
        let table = Schema::parse(self.schema_text(&request.columns)?.as_bytes())?;
        let names: Vec<_> =
            request.projection.iter().map(|&it| &*request.columns[it].name).collect();
        let fields: Vec<_> = table.fields().iter().map(|field| &*field.name).collect();
        Ok(Box::new(AvroDecoder {
            segments: Segments::new(input, &request.range)?,
            codec: BlockCodec::named(metadata.get(CODEC).map_or("null", String::as_str))?,
            reader: Reader { clock: self.clock(&metadata)?, options: self.settings.options },
            written: Schema::parse(written.as_bytes())?,
            wanted: Matching::Name.places(&names, &fields),
            table,
            request,
        }))
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        let Settings { columns, context, .. } = &self.settings;
        let text = self.schema_text(columns)?;
        let schema = Schema::parse(text.as_bytes())?;
        let types = schema.fields().iter().map(|field| &field.schema.ty);
        if !types.eq(columns.iter().map(|column| &column.ty)) {
            bail!(Invalid, "the columns are not those of the table's Avro schema, {}", schema.ty);
        }
        let codec = match context.flag("hive.exec.compress.output", false) {
            true => self.settings.get("avro.output.codec").unwrap_or("deflate"),
            false => "null",
        };
        let is_hybrid = self.settings.writes_hybrid_calendar("hive.avro.proleptic.gregorian");
        let (clock, marker) = (self.settings.clock(is_hybrid), new_marker());
        let metadata = [
            (SCHEMA, text),
            (CODEC, codec.into()),
            (PROLEPTIC, (!is_hybrid).to_string()),
            (WRITER_ZONE, clock.zone().to_string()),
            (LEGACY_ZONE_CONVERSION, "true".into()),
        ];
        let mut header = MAGIC.to_vec();
        put_signed(metadata.len() as i64, &mut header);
        for text in metadata.iter().flat_map(|(key, value)| [*key, value]) {
            put_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(marker);
        let (codec, columns) = (BlockCodec::named(codec)?, columns.clone());
        Ok(Box::new(AvroEncoder { header, marker, codec, schema, columns, clock }))
    }
}

struct AvroDecoder {
    request: Request,
    segments: Segments,
    codec: BlockCodec,
    reader: Reader,
    written: Arc<Schema>,
    table: Arc<Schema>,
    /// For each column to read, its field in the table's schema.
    wanted: Vec<Option<usize>>,
}

impl Decoder for AvroDecoder {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut blocks, mut rows, mut size) = (Vec::new(), 0, 0);
        while self.segments.has_more() && rows < self.request.batch_size && size < BATCH_BYTES {
            let input = &mut self.segments.input;
            let count = check_length(input.number(take_signed)?)?;
            let block = self.codec.decompress(read_bytes(input)?)?;
            self.segments.read_marker()?;
            if count > block.len() {
                return Err(read::malformed());
            }
            (rows, size) = (rows + count, size + block.len());
            blocks.push((count, block));
        }
        if blocks.is_empty() {
            return Ok(None);
        }
        let written = self.written.fields();
        let wanted: Vec<_> =
            self.wanted.iter().flatten().map(|&it| &self.table.fields()[it]).collect();
        let places = read::places(&wanted, written);
        let stored: Vec<_> = places.iter().flatten().copied().collect();
        let mut columns = cells::Columns::new(written.len(), &stored, rows);
        for (count, block) in &blocks {
            let mut rest = &block[..];
            for _ in 0..*count {
                columns.push(|row| read::take_record(&mut rest, written, row))?;
            }
            if !rest.is_empty() {
                return Err(read::malformed());
            }
        }
        let fields = wanted.iter().copied().zip(places);
        let arrays =
            self.reader.fields(&vec![Some(&[][..]); rows], columns.finish(), written, fields)?;

        let (mut arrays, mut is_known) = (arrays.into_iter().zip(&wanted), self.wanted.iter());
        let batch = self.request.batch(rows, |_, column| {
            let array = is_known.next().copied().flatten().and_then(|_| arrays.next());
            let convert = |(array, field): (_, &&Field)| {
                convert(array, &field.schema.ty, &column.ty, Matching::Name, &self.reader.options)
            };
            array.map(convert).transpose()
        });
        batch.map(Some)
    }
}

/// Writes a block for each batch.
struct AvroEncoder {
    /// Empty once it has been written.
    header: Vec<u8>,
    marker: Marker,
    codec: BlockCodec,
    schema: Arc<Schema>,
    columns: Arc<[Column]>,
    clock: Clock,
}

impl Encoder for AvroEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let (values, mut block) = (Values::of_batch(batch, &self.columns), Vec::new());
        for row in 0..batch.num_rows() {
            put_record(self.schema.fields(), &values, row, &self.clock, &mut block)?;
        }
        out.append(&mut self.header);
        // Java's reader stops at a block of no rows.
        if batch.num_rows() > 0 {
            put_signed(batch.num_rows() as i64, out);
            put_bytes(&self.codec.compress(block)?, out);
            out.extend(self.marker);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.header);
        Ok(())
    }
}
