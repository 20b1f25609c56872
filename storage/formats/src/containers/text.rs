//! `TextInputFormat`: a record on each line.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_model::{Result, error};

use super::Lines;
use crate::compression::{Codec, Compressor};
use crate::file::File;
use crate::scan::{Container, Decoder, Request};
use crate::serdes::{Serde, separator};
use crate::settings::Settings;
use crate::writer::Encoder;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Debug)]
pub(crate) struct TextFile {
    serde: Arc<dyn Serde>,
    settings: Settings,
    header_lines: usize,
    footer_lines: usize,
    delimiter: Option<Vec<u8>>,
}

impl TextFile {
    pub fn new(serde: Arc<dyn Serde>, settings: &Settings) -> Result<Self> {
        let delimiter =
            settings.get("textinputformat.record.delimiter").filter(|it| !it.is_empty());
        Ok(Self {
            serde,
            settings: settings.clone(),
            header_lines: settings.number("skip.header.line.count")?.unwrap_or(0),
            footer_lines: settings.number("skip.footer.line.count")?.unwrap_or(0),
            delimiter: delimiter.map(Vec::from),
        })
    }

    fn lines(&self, file: &File, codec: Option<Codec>, start: u64) -> Result<FileLines> {
        let input = match codec {
            Some(codec) => codec.reader(file.reader(start))?,
            None => Box::new(file.reader(start)),
        };
        Ok(Lines::new(input, start, self.delimiter.clone()))
    }
}

type FileLines = Lines<Box<dyn Read + Send>>;

impl Container for TextFile {
    fn name(&self) -> &'static str {
        "text"
    }

    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>> {
        let codec = Codec::of_file(file.meta.location.as_ref())?;
        let can_split = codec.is_none() && self.footer_lines == 0 && self.delimiter.is_none();
        let (start, mut end) = (request.range.start, request.range.end);
        if !can_split && start < end {
            // The range that has the first byte reads it all.
            end = if start == 0 { u64::MAX } else { 0 };
        }
        let mut lines = self.lines(&file, codec, 0)?;
        if start < end {
            lines.skip(self.header_lines)?;
            if start > lines.position() {
                lines = self.lines(&file, None, start - 1)?;
                lines.skip(1)?;
            }
        } else {
            end = 0;
        }
        Ok(Box::new(TextDecoder { format: self.clone(), request, lines, end }))
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        let codec = Codec::of_output(&self.settings.context)?;
        let ending = vec![separator(self.settings.property("line.delim"), b'\n')];
        let ending = self.delimiter.clone().unwrap_or(ending);
        Ok(Box::new(TextEncoder {
            serde: self.serde.clone(),
            compressor: codec.map(Codec::compressor).transpose()?,
            pending: Vec::new(),
            ending,
        }))
    }

    fn extension(&self) -> &'static str {
        Codec::of_output(&self.settings.context).ok().flatten().map_or("", Codec::extension)
    }
}

struct TextDecoder {
    format: TextFile,
    request: Request,
    lines: FileLines,
    end: u64,
}

impl Decoder for TextDecoder {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let TextFile { serde, settings, footer_lines, .. } = &self.format;
        let is_first = self.lines.position() == 0;
        let mut lines = self.lines.read(self.request.batch_size, self.end, *footer_lines)?;
        match lines.first_mut() {
            None => return Ok(None),
            Some(line) if is_first => *line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line),
            Some(_) => {}
        }
        let decode = |wanted: &[usize]| serde.decode(&lines, wanted);
        self.request.batch_by_position(lines.len(), settings, decode).map(Some)
    }
}

struct TextEncoder {
    serde: Arc<dyn Serde>,
    compressor: Option<Compressor>,
    ending: Vec<u8>,
    pending: Vec<u8>,
}

impl TextEncoder {
    fn emit(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match &mut self.compressor {
            Some(compressor) => compressor.write(&self.pending, out)?,
            None if out.is_empty() => {
                out.reserve(self.pending.len() + self.pending.len() / 8);
                std::mem::swap(out, &mut self.pending);
            }
            None => out.extend(&self.pending),
        }
        self.pending.clear();
        Ok(())
    }
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let (is_binary, mut start, mut is_broken) = (self.serde.is_binary(), 0, false);
        self.serde.encode(batch, &mut self.pending, &mut |out| {
            is_broken |= is_binary && memchr::memchr2(b'\n', b'\r', &out[start..]).is_some();
            out.extend_from_slice(&self.ending);
            start = out.len();
        })?;
        if is_broken {
            let error = error!(Data, "a row in binary holds the byte that ends a line");
            return Err(error.with_hint("give the table STORED AS SEQUENCEFILE"));
        }
        self.emit(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.compressor.take().map_or(Ok(()), |compressor| compressor.finish(out))
    }

    fn buffered_bytes(&self) -> usize {
        self.pending.capacity()
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.emit(out)?;
        self.pending = Vec::new();
        Ok(())
    }
}
