//! SequenceFile: pairs of a key and a value, of which Hive reads only the value.

use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_model::{Result, bail};

use super::header::{Header, read_text};
use super::segments::MARKER_FOLLOWS;
use super::{BATCH_BYTES, Marker, Segments, new_marker};
use crate::compression::Codec;
use crate::file::{File, check_length, damaged, truncated};
use crate::scan::{Container, Decoder, Request};
use crate::serdes::{Records, Serde};
use crate::settings::Settings;
use crate::varint;
use crate::writer::Encoder;

const TEXT: &str = "org.apache.hadoop.io.Text";
const BYTES: &str = "org.apache.hadoop.io.BytesWritable";
/// A `BytesWritable` of no bytes.
const EMPTY_KEY: [u8; 4] = [0; 4];

#[derive(Clone, Debug)]
pub(crate) struct SequenceFile {
    pub serde: Arc<dyn Serde>,
    pub settings: Settings,
}

impl Container for SequenceFile {
    fn name(&self) -> &'static str {
        "sequencefile"
    }

    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>> {
        let mut input = file.reader(0);
        let Header { classes, codec, has_blocks, .. } = Header::read(&mut input)?;
        let unwrap = match classes.as_ref().map(|[_, value]| value.as_str()) {
            Some(TEXT) => varint::take_text,
            Some(BYTES) => varint::take_sized,
            Some(class) => bail!(Unsupported, "its values are of class {class}, not text or bytes"),
            None => return Err(damaged("it is an RCFile")),
        };
        Ok(Box::new(SequenceDecoder {
            segments: Segments::new(input, &request.range)?,
            format: self.clone(),
            request,
            codec,
            has_blocks,
            unwrap,
            values: Records::default(),
        }))
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        let (codec, marker) = (Codec::of_output(&self.settings.context)?, new_marker());
        let classes = [BYTES, if self.serde.is_binary() { BYTES } else { TEXT }].map(String::from);
        let header =
            Header { classes: Some(classes), codec, has_blocks: codec.is_some(), ..<_>::default() };
        let header = header.to_bytes(&marker);
        Ok(Box::new(SequenceEncoder { serde: self.serde.clone(), codec, marker, header }))
    }
}

struct SequenceDecoder {
    format: SequenceFile,
    request: Request,
    segments: Segments,
    codec: Option<Codec>,
    has_blocks: bool,
    /// Finds the SerDe's record in a value.
    unwrap: for<'a> fn(&mut &'a [u8]) -> Option<&'a [u8]>,
    values: Records,
}

impl SequenceDecoder {
    fn read_record(&mut self) -> Result<()> {
        let Some(length) = self.segments.record_length()? else { return Ok(()) };
        let input = &mut self.segments.input;
        let key_length = check_length(i32::from_be_bytes(input.array()?))?;
        input.with_bytes(length, |record| {
            let value = record.get(key_length..).ok_or_else(truncated)?;
            match self.codec {
                Some(codec) => self.values.push(&codec.decompress(value)?),
                None => self.values.push(value),
            }
            Ok(())
        })?
    }

    fn read_block(&mut self, codec: Codec) -> Result<()> {
        if !self.segments.enter_block()? {
            return Ok(());
        }
        let input = &mut self.segments.input;
        let count = input.number(varint::take_hadoop)?;
        let _keys_and_their_lengths = (read_text(input)?, read_text(input)?);
        let lengths = codec.decompress(&read_text(input)?)?;
        let values = codec.decompress(&read_text(input)?)?;
        let (mut lengths, mut values) = (&lengths[..], &values[..]);
        for _ in 0..count {
            let length = check_length(varint::take_hadoop(&mut lengths).ok_or_else(truncated)?)?;
            self.values.push(values.split_off(..length).ok_or_else(truncated)?);
        }
        if values.is_empty() { Ok(()) } else { Err(damaged("a block has more than its records")) }
    }
}

impl Decoder for SequenceDecoder {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.values.clear();
        while self.segments.has_more()
            && self.values.len() < self.request.batch_size
            && self.values.bytes.len() < BATCH_BYTES
        {
            match self.codec {
                Some(codec) if self.has_blocks => self.read_block(codec)?,
                _ => self.read_record()?,
            }
        }
        let unwrap = |mut value| (self.unwrap)(&mut value).filter(|_| value.is_empty());
        let records: Option<Vec<_>> = self.values.iter().map(unwrap).collect();
        let records = records.ok_or_else(|| damaged("a value is not of its stated length"))?;
        if records.is_empty() {
            return Ok(None);
        }
        let SequenceFile { serde, settings } = &self.format;
        let decode = |wanted: &[usize]| serde.decode(&records, wanted);
        self.request.batch_by_position(records.len(), settings, decode).map(Some)
    }
}

/// Puts a marker before each batch. A compressed batch is one block, whatever
/// `mapred.output.compression.type` says: records compressed singly are larger and slower.
struct SequenceEncoder {
    serde: Arc<dyn Serde>,
    codec: Option<Codec>,
    marker: Marker,
    /// Empty once it has been written.
    header: Vec<u8>,
}

impl Encoder for SequenceEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        out.append(&mut self.header);
        out.extend(MARKER_FOLLOWS.to_be_bytes());
        out.extend(self.marker);
        let (is_binary, mut values) = (self.serde.is_binary(), Records::default());
        self.serde.encode(batch, &mut Vec::new(), &mut |record| {
            match is_binary {
                true => values.bytes.extend((record.len() as u32).to_be_bytes()),
                false => varint::put_hadoop(record.len() as i64, &mut values.bytes),
            }
            values.push(record);
            record.clear();
        })?;
        let Some(codec) = self.codec else {
            out.reserve(values.bytes.len() + 12 * rows);
            for value in values.iter() {
                out.extend(((EMPTY_KEY.len() + value.len()) as u32).to_be_bytes());
                out.extend((EMPTY_KEY.len() as u32).to_be_bytes());
                out.extend(EMPTY_KEY);
                out.extend_from_slice(value);
            }
            return Ok(());
        };
        let mut lengths = Vec::new();
        values.iter().for_each(|value| varint::put_hadoop(value.len() as i64, &mut lengths));
        varint::put_hadoop(rows as i64, out);
        let (key_lengths, keys) = (vec![EMPTY_KEY.len() as u8; rows], EMPTY_KEY.repeat(rows));
        for part in [key_lengths, keys, lengths, values.bytes] {
            varint::put_text(&codec.compress(&part)?, out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.header);
        Ok(())
    }
}
