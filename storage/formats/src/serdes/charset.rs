//! `serialization.encoding`: records in a charset other than UTF-8.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use encoding_rs::{EncoderResult, Encoding, UTF_8};
use skep_model::{Result, bail};

use super::{EndOfRecord, Serde};
use crate::arrays::utf8;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug)]
enum Charset {
    /// ASCII or ISO-8859-1, by its last byte. The web, and so `encoding_rs`, reads both as
    /// windows-1252.
    FirstOfUnicode(u8),
    Other(&'static Encoding),
}

/// `serde`, reading and writing in the table's charset.
pub(super) fn around(serde: Arc<dyn Serde>, settings: &Settings) -> Result<Arc<dyn Serde>> {
    let Some(name) = settings.property("serialization.encoding") else { return Ok(serde) };
    let label = name.trim().to_ascii_lowercase();
    let charset = match label.replace(['-', '_'], "").as_str() {
        "usascii" | "ascii" => Charset::FirstOfUnicode(0x7F),
        "iso88591" | "88591" | "latin1" | "l1" => Charset::FirstOfUnicode(0xFF),
        _ => {
            let labels = [label.clone(), label.replace('_', "-"), label.replace("cp936", "gbk")];
            match labels.iter().find_map(|label| Encoding::for_label(label.as_bytes())) {
                Some(encoding) if encoding == UTF_8 => return Ok(serde),
                // In the others, such as UTF-16, a newline is not one byte.
                Some(encoding) if encoding.is_ascii_compatible() => Charset::Other(encoding),
                _ => bail!(Unsupported, "serialization.encoding {name} is not supported"),
            }
        }
    };
    Ok(Arc::new(Encoded { serde, charset }))
}

impl Charset {
    fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::FirstOfUnicode(last) => {
                let character = |&byte| if byte <= last { char::from(byte) } else { '\u{FFFD}' };
                if bytes.is_ascii() { utf8(bytes) } else { bytes.iter().map(character).collect() }
            }
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }

    /// As in Java, a character that the charset lacks becomes `?`.
    fn encode(self, mut text: &str, out: &mut Vec<u8>) {
        match self {
            Self::FirstOfUnicode(last) => {
                let byte = |character| u8::try_from(character).ok().filter(|&byte| byte <= last);
                out.extend(text.chars().map(|character| byte(character).unwrap_or(b'?')));
            }
            Self::Other(encoding) => {
                let mut encoder = encoding.new_encoder();
                while !text.is_empty() {
                    out.reserve(text.len() + 4);
                    let (outcome, read) =
                        encoder.encode_from_utf8_to_vec_without_replacement(text, out, true);
                    out.extend(matches!(outcome, EncoderResult::Unmappable(_)).then_some(b'?'));
                    text = &text[read..];
                }
            }
        }
    }
}

#[derive(Debug)]
struct Encoded {
    serde: Arc<dyn Serde>,
    charset: Charset,
}

impl Serde for Encoded {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let texts: Vec<_> = records.iter().map(|record| self.charset.decode(record)).collect();
        self.serde.decode(&Vec::from_iter(texts.iter().map(|text| text.as_bytes())), wanted)
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        self.serde.encode(batch, &mut Vec::new(), &mut |record| {
            self.charset.encode(&utf8(record), out);
            record.clear();
            end(out);
        })
    }
}
