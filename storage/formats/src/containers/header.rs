//! The header of a SequenceFile, and its shorter form in an RCFile.

use bytes::Bytes;
use skep_model::{Properties, Result};

use super::Marker;
use crate::arrays::utf8;
use crate::compression::Codec;
use crate::file::{FileReader, check_length, damaged};
use crate::varint;

pub(crate) const SEQUENCE_MAGIC: &[u8] = b"SEQ\x06";
pub(crate) const RC_MAGIC: &[u8] = b"RCF\x01";

#[derive(Default)]
pub(super) struct Header {
    /// Those of keys and of values. An RCFile names none, unless it is from before Hive 0.9.
    pub classes: Option<[String; 2]>,
    pub codec: Option<Codec>,
    /// Whether many records are compressed together.
    pub has_blocks: bool,
    pub metadata: Properties,
}

impl Header {
    /// Stops before the marker.
    pub fn read(input: &mut FileReader) -> Result<Self> {
        let text = |input: &mut FileReader| read_text(input).map(|it| utf8(&it).into_owned());
        let classes = match &input.array::<4>()?[..] {
            SEQUENCE_MAGIC => Some([text(input)?, text(input)?]),
            RC_MAGIC => None,
            _ => return Err(damaged("it does not start as a SequenceFile or an RCFile does")),
        };
        let is_compressed = input.array()? != [0];
        let has_blocks = classes.is_some() && input.array()? != [0];
        let codec = if is_compressed { Some(Codec::of_class(&text(input)?)?) } else { None };
        let pairs = 0..check_length(i32::from_be_bytes(input.array()?))?;
        let metadata = pairs.map(|_| Ok((text(input)?, text(input)?))).collect::<Result<_>>()?;
        Ok(Self { classes, codec, has_blocks, metadata })
    }

    pub fn to_bytes(&self, marker: &Marker) -> Vec<u8> {
        let mut out = Vec::from(if self.classes.is_some() { SEQUENCE_MAGIC } else { RC_MAGIC });
        for class in self.classes.iter().flatten() {
            varint::put_text(class.as_bytes(), &mut out);
        }
        out.push(self.codec.is_some().into());
        out.extend(self.classes.is_some().then_some(u8::from(self.has_blocks)));
        if let Some(codec) = self.codec {
            varint::put_text(codec.class().as_bytes(), &mut out);
        }
        out.extend((self.metadata.len() as u32).to_be_bytes());
        for text in self.metadata.iter().flat_map(|(key, value)| [key, value]) {
            varint::put_text(text.as_bytes(), &mut out);
        }
        out.extend(marker);
        out
    }
}

pub(super) fn read_text(input: &mut FileReader) -> Result<Bytes> {
    let length = input.number(varint::take_hadoop)?;
    input.bytes(check_length(length)?)
}
